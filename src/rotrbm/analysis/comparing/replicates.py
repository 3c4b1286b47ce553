"""The design of an experiment: each image's replicate, and each replicate's group, plate and dose."""

import re
from collections.abc import Iterator
from dataclasses import dataclass, replace
from typing import NamedTuple

import numpy as np
import pandas as pd

from ... import tables
from ..._errors import InputError
from ..._messages import option, some, warn
from ...images import ImageSet
from ...images.groups import levels
from ...images.joining import aliases_of, read_and_join
from .controls import find_controls
from .doses import find_doses
from .names import Columns, find_columns, joined, listed, natural, one_spelling, split_headings

#: What a table may call the things that were treated on their own, if they are not wells.
_SUBJECTS = ("animal", "mouse", "patient", "donor", "subject", "specimen", "sample", "slide", "dish")
#: The words for a replicate that are trusted to take an s. Any other may be any heading of the user's.
_USUAL_NOUNS = (
    "field well folder stack outline image slide plate sample animal patient donor subject specimen"
)
#: Fewer negative controls than this give no robust z.
LEAST_CONTROLS = 3


class Profiles(NamedTuple):
    """Each replicate's measures and mean features. What a replicate without objects lacks is NaN."""

    measures: pd.DataFrame
    features: np.ndarray

    def matrix(self) -> np.ndarray:
        """The measures and the features, side by side."""
        return np.hstack([self.measures.to_numpy(float), self.features])

    def like(self, matrix: np.ndarray) -> "Profiles":
        """The profiles whose `matrix` this is."""
        width = self.measures.shape[1]
        return Profiles(pd.DataFrame(matrix[:, :width], columns=self.measures.columns), matrix[:, width:])


@dataclass(frozen=True, eq=False)
class Replicates:
    """The wells or fields that are compared, in the order of their groups, doses and names."""

    #: The headings of the groups and of the dose, and the word for one replicate, such as "well".
    by: str
    dose: str | None
    noun: str
    #: The names of the negative and the positive control. Each stratum has a group of each.
    control: str | None
    positive: str | None
    #: Indexed by name: ``group``, ``plate`` and ``well`` (or ""), ``dose`` (or NaN) and ``dose_unit``, the
    #: number of ``images``, and that of the ``fields`` they were cut from (or NaN). The ``role`` is
    #: "negative", "positive" or "". The ``stratum`` is the cell line or the like that has controls of its
    #: own, or "". ``failed`` says why a replicate's plate has failed, or is "".
    table: pd.DataFrame
    #: The user's columns that have one value in each replicate.
    metadata: pd.DataFrame
    #: For each image, the number of its replicate, or -1 if it is left out. The same for each field, by id.
    of_image: np.ndarray
    of_field: pd.Series
    #: The warnings that were given.
    notes: list[str]
    #: The word for the images, in the plural: "cells", "objects", "tiles" or "images".
    things: str = "images"

    @property
    def nouns(self) -> str:
        noun = self.noun.lower()
        if noun in _USUAL_NOUNS.split():
            return f"{noun}s"
        return {"mouse": "mice", "dish": "dishes"}.get(noun, "replicates")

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

    @property
    def strata(self) -> np.ndarray:
        return pd.factorize(self.table["stratum"], sort=True)[0]

    @property
    def blocks(self) -> np.ndarray:
        """Replicates of one plate and one stratum share their controls, and have one number, from 0."""
        return np.unique(self.plates * len(self.table) + self.strata, return_inverse=True)[1]

    @property
    def is_negative(self) -> np.ndarray:
        return (self.table["role"] == "negative").to_numpy()

    @property
    def is_positive(self) -> np.ndarray:
        return (self.table["role"] == "positive").to_numpy()

    @property
    def counts(self) -> np.ndarray:
        """Each replicate's number of images."""
        return self.table["images"].to_numpy()

    @property
    def failed_plates(self) -> dict[str, str]:
        """Each failed plate's name, and whether its controls are "swapped" or "alike"."""
        failed = self.table[self.table["failed"] != ""]
        return dict(sorted(zip(failed["plate"], failed["failed"], strict=True)))

    @property
    def is_used(self) -> np.ndarray:
        """False on a failed plate, unless that would leave nothing to show."""
        return (self.table["failed"] == "").to_numpy() | self.all_failed

    @property
    def all_failed(self) -> bool:
        return bool((self.table["failed"] != "").all())

    def with_failures(self, reasons: np.ndarray) -> "Replicates":
        return replace(self, table=self.table.assign(failed=reasons))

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
    asked = [*listed(by), *listed(dose or [])]
    asked += re.findall(r"([^,=]+)=", f"{control},{positive}")
    found = read_and_join(images, metadata, asked, key_column)
    obs = _with_empty_fields(images)
    if len(obs) > len(images):
        found = tables.join(found.table, obs, aliases=aliases_of(images))
    by_columns = find_columns(found.table, by)
    dose = None if dose is None else tables.find_column(found.table, dose)
    # The doses of one drug make one curve, so they are not groups of their own.
    by_columns = [name for name in by_columns if name != dose] or by_columns
    heading = " / ".join(by_columns)

    spelt = pd.DataFrame({name: one_spelling(found, found.column(name)) for name in by_columns})
    groups = joined([cells for _, cells in spelt.items()])
    if by_columns == [dose]:
        groups = groups.where(groups == "", dose)
    rows, control, positive = find_controls(found, groups, spelt, control, positive)
    rows = rows.assign(plate=_plates(found, obs), well=_wells(found, obs))
    groups = rows["group"]
    has_group = (groups != "").to_numpy()
    if groups[has_group].nunique() < (2 if dose is None else 1):
        state = f"every image the {heading} {groups.max()!r}" if has_group.any() else f"no image a {heading}"
        raise InputError(f"{tables.table_name(found.table)} gives {state}; a comparison needs two groups.")
    rows["dose"], rows["dose_unit"] = find_doses(found, dose, rows)

    if unit is None:
        noun, names = _default_units(found, obs, rows, has_group)
    else:
        noun, names = _named_units(found, obs, rows, unit)
    notes = list(_left_out(found, obs, {heading: groups, noun: names}))
    kept = has_group & (names != "").to_numpy()
    rows = rows.assign(name=names, field=obs.get("field"), image=np.arange(len(obs)) < len(images))[kept]
    _check_nested(rows, noun, f"{','.join(by_columns)},{','.join(listed(unit or noun))}")
    table = _table_of_replicates(rows)
    if images.cutouts == "tiles":  # their number says only how much tissue was scanned
        table["fields"] = np.nan
    table["plate"] = _checked_plates(table, heading, control, dose, chosen=unit is not None)
    alone = [f"{group} ({name})" for name, group in table["group"].drop_duplicates(keep=False).items()]
    if positive is not None:
        _check_controls(table, noun, {"negative": control, "positive": positive})
    elif alone and (table["role"] == "negative").sum() < LEAST_CONTROLS:  # else each may be a hit
        notes.append(f"Not tested, as a group needs more than one {noun}: {some(alone, 8)}.")
    for note in notes:
        warn(note)

    numbers = np.full(len(obs), -1)
    numbers[kept] = table.index.get_indexer(rows["name"].to_numpy())
    columns = found.columns()[kept].groupby(numbers[kept])
    shared = columns.first().loc[:, columns.nunique().max() == 1]
    of_field = pd.Series(numbers, obs.get("field", obs.index))[kept]
    of_field = of_field[~of_field.index.duplicated()]
    of_image = numbers[: len(images)]
    things = _things(images, noun)
    return Replicates(
        heading, dose, noun, control, positive, table, shared, of_image, of_field, notes, things
    )


def _things(images: ImageSet, noun: str) -> str:
    if images.cutouts in (None, "tiles"):
        return images.cutouts or "images"
    options = images.reader.options
    has_nuclei = images.reader.settings.find is not None or options.nuclei or options.cell_masks is not None
    return "cells" if has_nuclei or noun.lower() in ("well", "dish") else "objects"


def _with_empty_fields(images: ImageSet) -> pd.DataFrame:
    """``obs``, and after it a row for each field that holds no object."""
    if images.cutouts in (None, "tiles"):
        return images.obs
    fields = images.fields
    empty = fields[~fields.index.isin(images.obs["field"])]
    return pd.concat([images.obs, empty.assign(field=empty.index)]) if len(empty) else images.obs


def _table_of_replicates(rows: pd.DataFrame) -> pd.DataFrame:
    replicates = rows.groupby("name")
    table = replicates[["group", "plate", "well", "dose", "dose_unit", "role", "stratum"]].first()
    table["failed"] = ""
    for place in ("plate", "well"):  # an animal's fields may lie in several
        table.loc[replicates[place].nunique() > 1, place] = ""
    table["images"] = replicates["image"].sum()
    table["fields"] = replicates["field"].nunique()
    if rows.groupby("field")["name"].nunique().max() != 1:  # whole images, or replicates divide fields
        table["fields"] = np.nan
    keys = zip(map(natural, table["group"]), table["dose"].fillna(0), map(natural, table.index), strict=True)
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


def _check_controls(table: pd.DataFrame, noun: str, controls: dict[str, str | None]) -> None:
    for role, name in controls.items():
        if (table.loc[table["role"] == role, "images"] > 0).sum() < 2:
            raise InputError(
                f"The control {name} needs more than one {noun} with images or objects, since each is scored "
                "by a fit to the others."
            )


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
                else one_spelling(found, cells, numbers=False)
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
    for asked in split_headings(found.table, unit):
        if asked.lower() in known and not tables.columns_called(found.table, asked):
            parts[asked.lower()] = known[asked.lower()]
            continue
        name = tables.find_column(found.table, asked)
        if name in tables.headed(found.table, tables.WELL_HEADINGS):
            parts["well"] = rows["well"]
        else:
            parts[name] = one_spelling(found, found.column(name), numbers=False)
    is_complete = pd.concat(parts, axis=1).ne("").all(axis=1)
    if "well" in parts:  # A01 of another plate is another well
        others = [
            cells for name, cells in parts.items() if not cells.equals(rows["plate"]) and name != "plate"
        ]
        return "well", joined([rows["plate"], *others]).where(is_complete, "")
    noun = next(iter(parts)).removeprefix("Metadata_") if len(parts) == 1 else "replicate"
    return noun, joined(list(parts.values())).where(is_complete, "")


def _default_units(
    found: tables.Join, obs: pd.DataFrame, rows: pd.DataFrame, kept: np.ndarray
) -> tuple[str, pd.Series]:
    """The wells, or else the largest things that lie within the groups and are not the groups themselves."""
    groups = rows["group"][kept]
    has_well = rows["well"] != ""
    wells = joined([rows["plate"], rows["well"]]).where(has_well, "")
    if tables.headed(found.table, tables.WELL_HEADINGS) and has_well.any():
        return "well", wells
    if has_well[kept].all():  # by their paths, such as control_A01 and drug_A01
        has_one_group = groups.groupby(wells[kept]).nunique().max() == 1
        return "well", wells if has_one_group else joined([rows["group"], wells])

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
        return "stack", shared["stack"] if is_nested("stack") else joined([rows["group"], shared["stack"]])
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
        blocks = joined([plates, table["stratum"]])
        if bare := sorted(set(blocks) - set(blocks[table["role"] == "negative"])):
            raise InputError(
                f"The plate {some(bare)} has no well of the control {control}, so it cannot be normalised; "
                "compare it on its own, or leave it out of the table."
            )
    elif dose is not None and plates.groupby(table["group"]).nunique().max() > 1:
        raise InputError(
            f"A curve over several plates needs their controls, to normalise them; give {option('control')}."
        )
    return plates
