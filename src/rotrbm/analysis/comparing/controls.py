"""Which wells are the controls, and of which other wells."""

import re
from typing import NamedTuple

import pandas as pd

from ... import tables
from ..._errors import InputError
from ..._messages import option, some
from .names import equal, joined, natural


class Controls(NamedTuple):
    """Each image's ``group``, ``role`` and ``stratum``, and the names of the two controls."""

    rows: pd.DataFrame
    negative: str | None
    positive: str | None


def find_controls(
    found: tables.Join, groups: pd.Series, by: pd.DataFrame, control: object, positive: object
) -> Controls:
    """Make each control a group of its own, in each stratum. ``by`` has the columns of the ``groups``."""
    asked = {"control": control, "positive": positive}
    members = {
        role: _members(found, groups, list(by), role, str(value).strip())
        for role, value in asked.items()
        if value is not None
    }
    if len(members) == 2 and (members["control"] & members["positive"]).any():
        raise InputError(
            f"{option('control', control)} and {option('positive', positive)} name some of the same wells."
        )
    roles = pd.Series("", groups.index, dtype=object)
    names: dict[str, str] = {}
    for role, is_member in members.items():
        taken = set(groups[~is_member])
        text = str(asked[role]).strip()
        value = text.partition("=")[2]
        # The first choice keeps the name of a group that is the control as a whole.
        choices = [groups[is_member].max()] if groups[is_member].nunique() == 1 else []
        choices = [value, *choices] if re.fullmatch(r"[^\W\d][^=]*", value) else choices
        names[role] = next(
            name for name in (*choices, text, f"{text} ({role})") if name and name not in taken
        )
        groups = groups.mask(is_member, names[role])
        roles = roles.mask(is_member, "negative" if role == "control" else role)
    strata = _strata(by, roles, groups != "", control)
    groups = groups.where(roles == "", joined([groups, strata]))
    rows = pd.DataFrame({"group": groups, "role": roles, "stratum": strata})
    return Controls(rows, names.get("control"), names.get("positive"))


def _strata(by: pd.DataFrame, roles: pd.Series, has_group: pd.Series, control: object) -> pd.Series:
    """Each image's cell line, time point or the like, if those have controls of their own, or else "".

    Such a column varies among the controls, and they have most of its values. The column of drugs is none,
    even if the controls are both DMSO and water.
    """
    is_negative = roles == "negative"
    is_treated = has_group & (roles == "")
    shared = []
    for name, cells in by.items():
        of_controls = set(cells[is_negative])
        of_others = set(cells[is_treated])
        if (
            len(of_controls) > 1
            and "" not in of_controls
            and 2 * len(of_others & of_controls) > len(of_others)
        ):
            shared.append(name)
    if not 0 < len(shared) < by.shape[1]:
        return pd.Series("", roles.index, dtype=object)
    strata = joined([by[name] for name in shared])
    if bare := sorted(set(strata[has_group]) - set(strata[is_negative]), key=natural):
        heading = " / ".join(map(str, shared))
        raise InputError(
            f"Each {heading} is set against its own control, and {option('control', control)} matches no "
            f"well of the {heading} {some([name or 'that is left empty' for name in bare])}; leave that out "
            "of the table, or name one group as the control of all."
        )
    return strata


def _members(found: tables.Join, groups: pd.Series, by: list[str], role: str, asked: str) -> pd.Series:
    """The images that a control names: as a group, as ``COLUMN=VALUE``, or by a value of one column."""
    if (is_member := equal(groups, asked)).any():
        return is_member
    source = tables.table_name(found.table)
    if "=" in asked[1:]:
        is_member = pd.Series(True, groups.index)
        for condition in re.split(r",(?=[^,=]+=)", asked):
            name, _, value = condition.partition("=")
            cells = found.column(tables.find_column(found.table, name.strip()))
            choices = some(sorted(set(cells[is_member]) - {""}, key=natural), 12)
            is_member &= equal(cells, value)
            if not is_member.any():
                raise InputError(f"{option(role, asked)} matches no well; the {cells.name} is {choices}.")
        return is_member
    holders = [name for name, cells in found.rows.items() if equal(cells, asked).any()]
    holders = [name for name in holders if name in by] or holders
    if len(holders) == 1:
        return equal(found.column(holders[0]), asked)
    if holders:
        raise InputError(
            f"{source} has {asked} as {some(holders)}; give {option(role, f'{holders[0]}={asked}')}."
        )
    names = sorted(set(groups) - {""}, key=natural)
    raise InputError(f"{option(role, asked)} is no group; they are {some(names, 12)}.")
