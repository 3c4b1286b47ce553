"""The design of an experiment: each image's replicate, and each replicate's group, plate and dose."""

import re
import unicodedata
from collections.abc import Iterator, Sequence
from dataclasses import dataclass

import numpy as np
import pandas as pd

from ... import tables
from ..._errors import InputError
from ..._messages import option, some, warn
from ...images import ImageSet
from ...images.groups import levels
from ...images.joining import aliases_of, read_and_join

Columns = str | Sequence[str]

#: What a table may call the things that were treated on their own, if they are not wells.
_SUBJECTS = ("animal", "mouse", "patient", "donor", "subject", "specimen", "sample", "slide", "dish")
_UNIT_HEADINGS = ("unit", "units", "doseunit", "doseunits", "concentrationunit", "concentrationunits")
_MOLAR = {"pM": 1e-12, "nM": 1e-9, "uM": 1e-6, "µM": 1e-6, "μM": 1e-6, "mM": 1e-3, "M": 1.0}
_DOSE = re.compile(r"^(.*\d)\s*((?:[^\W\d]|[%/])+)$")


@dataclass(frozen=True, eq=False)
class Replicates:
    """The wells or fields that are compared, in the order of their groups, doses and names."""

    #: The headings of the groups and of the dose, and the word for one replicate, such as "well".
    by: str
    dose: str | None
    noun: str
    #: The groups that are the negative and the positive control.
    control: str | None
    positive: str | None
    #: Indexed by name: ``group``, ``plate`` and ``well`` (or ""), ``dose`` (or NaN) and ``dose_unit``, the
    #: number of ``images``, and that of the ``fields`` they were cut from (or NaN).
    table: pd.DataFrame
    #: The user's columns that have one value in each replicate.
    metadata: pd.DataFrame
    #: For each image, the number of its replicate, or -1 if it is left out. The same for each field, by id.
    of_image: np.ndarray
    of_field: pd.Series
    #: The warnings that were given.
    notes: list[str]

    @property
    def groups(self) -> np.ndarray:
        return self.table["group"].to_numpy(object)

    @property
    def levels(self) -> list[str]:
        return self.table["group"].unique().tolist()

    @property
    def plates(self) -> np.ndarray:
        """Each replicate's plate, as a number from 0."""
        return pd.factorize(self.table["plate"], sort=True)[0]

    def mean(self, values: pd.DataFrame) -> pd.DataFrame:
        """Each replicate's mean of ``values``, which have a row for each image. It is NaN without images."""
        return values.groupby(self.of_image).mean().reindex(range(len(self.table)))


def find_replicates(
    images: ImageSet,
    metadata: tables.TableLike,
    by: Columns,
    unit: Columns | None = None,
    control: object = None,
    positive: object = None,
    dose: str | None = None,
    key_column: str | None = None,
) -> Replicates:
    """Join ``metadata`` to the images. The arguments are those of ``compare``."""
    if positive is not None and control is None:
        raise InputError(
            f"{option('positive', positive)} needs the negative control too, as {option('control')}."
        )
    asked = [*_listed(by), *_listed(dose or [])]
    asked += re.findall(r"([^,=]+)=", f"{control},{positive}")
    found = read_and_join(images, metadata, asked, key_column)
    obs = _with_empty_fields(images)
    if len(obs) > len(images):
        found = tables.join(found.table, obs, aliases=aliases_of(images))
    by_columns = _columns(found.table, by)
    dose = None if dose is None else tables.find_column(found.table, dose)
    # The doses of one drug make one curve, so they are not groups of their own.
    by_columns = [name for name in by_columns if name != dose] or by_columns
    heading = " / ".join(by_columns)

    groups = _joined([_one_spelling(found, found.column(name)) for name in by_columns])
    if by_columns == [dose]:
        groups = groups.where(groups == "", dose)
    groups, control, positive = _with_controls(found, groups, by_columns, control, positive)
    rows = pd.DataFrame({"group": groups, "plate": _plates(found, obs), "well": _wells(found, obs)})
    has_group = (groups != "").to_numpy()
    if groups[has_group].nunique() < (2 if dose is None else 1):
        state = f"every image the {heading} {groups.max()!r}" if has_group.any() else f"no image a {heading}"
        raise InputError(f"{tables.table_name(found.table)} gives {state}; a comparison needs two groups.")
    rows["dose"], rows["dose_unit"] = _doses(found, dose, groups, [control, positive])

    if unit is None:
        noun, names = _default_units(found, obs, rows, has_group)
    else:
        noun, names = _named_units(found, obs, rows, unit)
    notes = list(_left_out(found, obs, {heading: groups, noun: names}))
    kept = has_group & (names != "").to_numpy()
    rows = rows.assign(name=names, field=obs.get("field"), image=np.arange(len(obs)) < len(images))[kept]
    _check_nested(rows, noun, f"{','.join(by_columns)},{','.join(_listed(unit or noun))}")
    table = _table_of_replicates(rows)
    if images.cutouts == "tiles":  # their number says only how much tissue was scanned
        table["fields"] = np.nan
    table["plate"] = _checked_plates(table, heading, control, dose, chosen=unit is not None)
    if positive is not None:
        _check_controls(table, noun, [control, positive])
    elif alone := [f"{group} ({name})" for name, group in table["group"].drop_duplicates(keep=False).items()]:
        notes.append(f"Not tested, as a group needs more than one {noun}: {some(alone, 8)}.")
    for note in notes:
        warn(note)

    numbers = np.full(len(obs), -1)
    numbers[kept] = table.index.get_indexer(rows["name"].to_numpy())
    columns = found.columns()[kept].groupby(numbers[kept])
    shared = columns.first().loc[:, columns.nunique().max() == 1]
    of_field = pd.Series(numbers, obs.get("field", obs.index))[kept]
    of_field = of_field[~of_field.index.duplicated()]
    return Replicates(
        heading, dose, noun, control, positive, table, shared, numbers[: len(images)], of_field, notes
    )


def _with_empty_fields(images: ImageSet) -> pd.DataFrame:
    """``obs``, and after it a row for each field that holds no object."""
    if images.cutouts in (None, "tiles"):
        return images.obs
    fields = images.fields
    empty = fields[~fields.index.isin(images.obs["field"])]
    return pd.concat([images.obs, empty.assign(field=empty.index)]) if len(empty) else images.obs


def _table_of_replicates(rows: pd.DataFrame) -> pd.DataFrame:
    replicates = rows.groupby("name")
    table = replicates[["group", "plate", "well", "dose", "dose_unit"]].first()
    for place in ("plate", "well"):  # an animal's fields may lie in several
        table.loc[replicates[place].nunique() > 1, place] = ""
    table["images"] = replicates["image"].sum()
    table["fields"] = replicates["field"].nunique()
    if rows.groupby("field")["name"].nunique().max() != 1:  # whole images, or replicates divide fields
        table["fields"] = np.nan
    keys = zip(
        map(_natural, table["group"]), table["dose"].fillna(0), map(_natural, table.index), strict=True
    )
    return table.loc[[name for *_, (_, name) in sorted(keys)]]


def _left_out(found: tables.Join, obs: pd.DataFrame, needed: dict[str, pd.Series]) -> Iterator[str]:
    source = tables.table_name(found.table)
    if found.unmatched_rows:
        yield f"No image or object matches these rows of {source}: {some(found.unmatched_rows, 8)}."
    reasons = {"has no row": found.matched} | {
        f"gives no {name}": cells != "" for name, cells in needed.items()
    }
    fields = obs.get("field", obs.index.to_series())
    kept = np.ones(len(obs), bool)
    for reason, is_given in reasons.items():
        if len(lost := fields[kept & ~np.asarray(is_given)].unique()):
            yield f"Left out, as {source} {reason} for them: {some(lost, 8)}."
        kept &= np.asarray(is_given)


# Groups and controls.


def _with_controls(
    found: tables.Join, groups: pd.Series, by: list[str], control: object, positive: object
) -> tuple[pd.Series, str | None, str | None]:
    """Make each control a group of its own, and give their names."""
    asked = {"control": control, "positive": positive}
    members = {
        role: _members(found, groups, by, role, str(value).strip())
        for role, value in asked.items()
        if value is not None
    }
    if len(members) == 2 and (members["control"] & members["positive"]).any():
        raise InputError(
            f"{option('control', control)} and {option('positive', positive)} name some of the same wells."
        )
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
    return groups, names.get("control"), names.get("positive")


def _members(found: tables.Join, groups: pd.Series, by: list[str], role: str, asked: str) -> pd.Series:
    """The images that a control names: as a group, as ``COLUMN=VALUE``, or by a value of one column."""
    if (is_member := _equal(groups, asked)).any():
        return is_member
    source = tables.table_name(found.table)
    if "=" in asked[1:]:
        is_member = pd.Series(True, groups.index)
        for condition in re.split(r",(?=[^,=]+=)", asked):
            name, _, value = condition.partition("=")
            cells = found.column(tables.find_column(found.table, name.strip()))
            choices = some(sorted(set(cells[is_member]) - {""}, key=_natural), 12)
            is_member &= _equal(cells, value)
            if not is_member.any():
                raise InputError(f"{option(role, asked)} matches no well; the {cells.name} is {choices}.")
        return is_member
    holders = [name for name, cells in found.rows.items() if _equal(cells, asked).any()]
    holders = [name for name in holders if name in by] or holders
    if len(holders) == 1:
        return _equal(found.column(holders[0]), asked)
    if holders:
        raise InputError(
            f"{source} has {asked} as {some(holders)}; give {option(role, f'{holders[0]}={asked}')}."
        )
    names = sorted(set(groups) - {""}, key=_natural)
    raise InputError(f"{option(role, asked)} is no group; they are {some(names, 12)}.")


def _check_controls(table: pd.DataFrame, noun: str, controls: list[str | None]) -> None:
    for name in controls:
        if (table.loc[table["group"] == name, "images"] > 0).sum() < 2:
            raise InputError(
                f"The control {name} needs more than one {noun} with images or objects, since each is scored "
                "by a fit to the others."
            )


def _doses(
    found: tables.Join, column: str | None, groups: pd.Series, controls: list[str | None]
) -> tuple[pd.Series, pd.Series]:
    """Each image's dose, and its unit, which is one for each group. The negative control has the dose 0."""
    doses = pd.Series(np.nan, groups.index)
    units = pd.Series("", groups.index, dtype=object)
    if column is None:
        return doses, units
    source = tables.table_name(found.table)
    cells = found.column(column)
    for name in tables.headed(found.table, _UNIT_HEADINGS)[:1]:
        units = found.column(name)
    dosed = groups.isin(groups[cells != ""]) & ~groups.isin(["", *controls])
    if len(lacking := groups[dosed & (cells == "")]):
        raise InputError(
            f"{source} gives no {column} for {lacking.index[0]}, as it does for other {lacking.iloc[0]}."
        )

    written = found.table.loc[found.table[column].isin(cells[dosed].unique()), [column]]
    digits = written.replace(_DOSE, r"\1", regex=True)
    digits.attrs = found.table.attrs
    numbers = dict(zip(written[column], tables.to_numbers(digits, [column])[:, 0], strict=True))
    if negative := [cell for cell, number in numbers.items() if number < 0]:
        raise InputError(f"{source} has the {column} {negative[0]!r}; give doses, not their logarithms.")
    doses = cells.where(dosed).map(numbers).astype(float)
    suffixes = {cell: match[2] for cell in numbers if (match := _DOSE.match(cell))}
    units = units.mask(cells.isin(list(suffixes)), cells.map(suffixes)).where(dosed, "")

    for group, own in units[doses > 0].groupby(groups[doses > 0]):
        usual = own.mode().iloc[0]
        if own.isin(list(_MOLAR)).all():
            doses[own.index] *= own.map(_MOLAR) / _MOLAR[usual]
        elif len(odd := own[own != usual]):
            raise InputError(
                f"{source} gives {group} the {column} {cells[odd.index[0]]!r} in another unit than "
                f"{cells[own.index[own == usual][0]]!r}; give numbers in one unit."
            )
        units[groups == group] = usual.replace("uM", "µM")
    # Rounding makes 0.1 µM the same dose as 100 nM.
    doses = doses.map(lambda dose: float(f"{dose:.12g}"))
    return doses.mask(groups == controls[0], 0.0), units


# Replicates and plates.


def _plates(found: tables.Join, obs: pd.DataFrame) -> pd.Series:
    """Each image's plate, by the table or else by its path, or "" if there is only one."""
    given = [found.column(name) for name in tables.headed(found.table, tables.PLATE_HEADINGS)[:1]]
    given += [obs["plate"].astype(object).fillna("")] if "plate" in obs else []
    several = [plates for plates in given if len(set(plates[found.matched]) - {""}) > 1]
    return several[0] if several else pd.Series("", obs.index)


def _wells(found: tables.Join, obs: pd.DataFrame) -> pd.Series:
    """Each image's well, by the table or else by its path, in the usual spelling if it has one."""
    for name in tables.headed(found.table, tables.WELL_HEADINGS):
        cells = found.column(name)
        usual = {cell: tables.well_name(cell) for cell in cells.unique() if cell}
        if usual:
            return (
                cells.map(usual).fillna("")
                if all(usual.values())
                else _one_spelling(found, cells, numbers=False)
            )
    return obs["well"].astype(object).fillna("") if "well" in obs else pd.Series("", obs.index)


def _named_units(
    found: tables.Join, obs: pd.DataFrame, rows: pd.DataFrame, unit: Columns
) -> tuple[str, pd.Series]:
    """The word for a replicate and each image's replicate, from the columns that the user names."""
    known = {place: rows[place] for place in ("plate", "well") if rows[place].ne("").any()}
    known["image"] = obs.index.to_series().astype(str)
    known = {"field": known["image"]} | levels(obs) | known
    parts = {}
    for asked in _split(found.table, unit):
        if asked.lower() in known and not tables.columns_called(found.table, asked):
            parts[asked.lower()] = known[asked.lower()]
            continue
        name = tables.find_column(found.table, asked)
        if name in tables.headed(found.table, tables.WELL_HEADINGS):
            parts["well"] = rows["well"]
        else:
            parts[name] = _one_spelling(found, found.column(name), numbers=False)
    is_complete = pd.concat(parts, axis=1).ne("").all(axis=1)
    if "well" in parts:  # A01 of another plate is another well
        others = [
            cells for name, cells in parts.items() if not cells.equals(rows["plate"]) and name != "plate"
        ]
        return "well", _joined([rows["plate"], *others]).where(is_complete, "")
    noun = next(iter(parts)).removeprefix("Metadata_") if len(parts) == 1 else "replicate"
    return noun, _joined(list(parts.values())).where(is_complete, "")


def _default_units(
    found: tables.Join, obs: pd.DataFrame, rows: pd.DataFrame, kept: np.ndarray
) -> tuple[str, pd.Series]:
    """The wells, or else the largest things that lie within the groups and are not the groups themselves."""
    groups = rows["group"][kept]
    has_well = rows["well"] != ""
    wells = _joined([rows["plate"], rows["well"]]).where(has_well, "")
    if tables.headed(found.table, tables.WELL_HEADINGS) and has_well.any():
        return "well", wells
    if has_well[kept].all():  # by their paths, such as control_A01 and drug_A01
        has_one_group = groups.groupby(wells[kept]).nunique().max() == 1
        return "well", wells if has_one_group else _joined([rows["group"], wells])

    choices = []
    for noun in _SUBJECTS:
        choices += [(noun, found.column(name)) for name in tables.headed(found.table, (noun, f"{noun}id"))]
    if found.by == "folder":
        choices.append(("folder", found.column(found.key)))
    if "field" not in obs:
        choices.append(("folder", obs["file"].str.rpartition("/")[0].replace("", ".")))
    shared = levels(obs)
    if "page" in obs and "stack" not in shared:
        choices.append(("stack", obs["file"]))
    for noun, names in choices:
        spread = groups.groupby(names[kept].to_numpy()).nunique()
        if len(spread) > groups.nunique() and spread.max() == 1 and "" not in spread:
            return noun, names

    def is_nested(noun: str) -> bool:
        return bool(groups.groupby(shared[noun][kept].to_numpy()).nunique().max() == 1)

    if "stack" in shared:  # the early frames of a film may be one group, and its late ones another
        return "stack", shared["stack"] if is_nested("stack") else _joined([rows["group"], shared["stack"]])
    if "field" not in shared:
        return "image", obs.index.to_series().astype(str)
    noun = "outline" if "outline" in shared and not is_nested("field") else "field"
    return noun, shared[noun]


def _check_nested(rows: pd.DataFrame, noun: str, longer_unit: str) -> None:
    for column, state in (("group", "falls in the groups"), ("dose", "has the doses")):
        values = rows.groupby("name")[column].unique()
        for name, several in values[values.map(len) > 1].head(1).items():
            cure = f", or if these only share a name, give {option('unit', longer_unit)}"
            raise InputError(
                f"The {noun} {name!r} {state} {some(sorted(several))}, and a replicate must be in one; "
                f"correct the table{cure if column == 'group' else ''}."
            )


def _checked_plates(
    table: pd.DataFrame, heading: str, control: str | None, dose: str | None, chosen: bool
) -> pd.Series:
    """The plates within which replicates are compared. ``chosen`` says that the user named the replicates."""
    plates = table["plate"]
    if plates.nunique() == 1:
        return plates
    treatments = table.groupby(["group", "dose"], dropna=False).ngroup()
    if treatments.groupby(plates).nunique().max() == 1:
        if chosen or plates.is_unique:
            return pd.Series("", table.index)
        raise InputError(
            f"Each plate holds one {heading}, so a difference between the groups cannot be told from one "
            f"between plates; give {option('unit', 'plate')} to count plates, or {option('unit', 'well')} "
            "if they were grown, treated and imaged together."
        )
    if control is not None:
        if bare := sorted(set(plates) - set(plates[table["group"] == control])):
            raise InputError(
                f"The plate {some(bare)} has no well of the control {control}, so it cannot be normalised; "
                "compare it on its own, or leave it out of the table."
            )
    elif dose is not None and plates.groupby(table["group"]).nunique().max() > 1:
        raise InputError(
            f"A curve over several plates needs their controls, to normalise them; give {option('control')}."
        )
    return plates


# Text.


def _listed(columns: Columns) -> list[str]:
    return [name.strip() for name in (columns.split(",") if isinstance(columns, str) else map(str, columns))]


def _split(table: pd.DataFrame, asked: Columns) -> list[str]:
    """Several headings may be given with commas between, unless that is one heading."""
    return [asked] if isinstance(asked, str) and asked in table else _listed(asked)


def _columns(table: pd.DataFrame, asked: Columns) -> list[str]:
    return list(dict.fromkeys(tables.find_column(table, name) for name in _split(table, asked)))


def _joined(parts: list[pd.Series]) -> pd.Series:
    """One name of the ``parts`` that are not empty, such as ``taxol / 10``."""
    numbers, distinct = pd.factorize(pd.MultiIndex.from_arrays(parts))
    names = np.array([" / ".join(filter(None, cells)) for cells in distinct], object)
    return pd.Series(names[numbers], parts[0].index)


def _equal(cells: pd.Series, asked: str) -> pd.Series:
    return cells.isin([cell for cell in cells.unique() if cell and _spelling(cell) == _spelling(asked)])


def _one_spelling(found: tables.Join, cells: pd.Series, numbers: bool = True) -> pd.Series:
    """``Control`` and ``control`` become one. ``URA3`` and ``ura3``, or equal ``numbers``, may be two."""

    def look(cell: str) -> str:
        plain = unicodedata.normalize("NFKC", cell)
        lowered = re.sub(r"\b[^\W\d_]{3,}\b", lambda word: word[0][0].lower() + word[0][1:], plain)
        return "".join(lowered.split())

    commonest: dict[str, str] = {}
    merged = {}
    for cell in cells.value_counts().index:
        merged[cell] = commonest.setdefault(_spelling(cell, numbers), cell)
        if look(cell) != look(merged[cell]):
            raise InputError(
                f"{tables.table_name(found.table)} has both {merged[cell]!r} and {cell!r} as {cells.name}; "
                "spell them alike if they are one, or else rename one."
            )
    return cells.map(merged)


def _spelling(name: str, numbers: bool = True) -> str:
    plain = "".join(unicodedata.normalize("NFKC", name).casefold().split())
    return str(float(plain)) if numbers and re.fullmatch(r"[+-]?\d+(\.\d*)?", plain) else plain


def _natural(name: str) -> tuple[list[object], str]:
    """A key that sorts 2 µM before 10 µM."""
    pieces = re.split(r"(\d+(?:\.\d+)?)", name.casefold())
    return [float(piece) if k % 2 else piece for k, piece in enumerate(pieces)], name
