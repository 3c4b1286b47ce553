"""The design of an experiment: each image's replicate, each replicate's group, and its profile."""

import re
import unicodedata
from collections.abc import Iterator
from dataclasses import dataclass

import numpy as np
import pandas as pd
from sklearn.utils import gen_batches

from ... import tables
from ..._errors import InputError
from ..._messages import option, some, warn
from ...images import ImageSet
from ...images.joining import read_and_join


@dataclass(frozen=True, eq=False)
class Replicates:
    """The fields or wells that are compared, in the order of their groups and then of their names."""

    #: The word for one replicate, such as "well".
    noun: str
    #: Each replicate's group, indexed by its name, under the table's heading.
    groups: pd.Series
    #: For each image, the number of its replicate, or -1 if it is left out.
    of_image: np.ndarray
    #: The table's columns that have one value in each replicate.
    metadata: pd.DataFrame
    #: The warnings that were given.
    notes: list[str]

    @property
    def levels(self) -> list[str]:
        return self.groups.unique().tolist()

    def level(self, asked: str) -> str:
        """The group that the user means by ``asked``."""
        found = [name for name in self.levels if _spelling(name) == _spelling(asked)]
        if asked not in found and len(found) != 1:
            raise InputError(f"{option('control', asked)} is no group; they are {some(self.levels, 12)}.")
        return asked if asked in found else found[0]

    def mean(self, values: pd.DataFrame) -> pd.DataFrame:
        """Each replicate's mean of ``values``, which have a row for each image."""
        return values.groupby(self.of_image).mean().drop(-1, errors="ignore")

    def mean_features(self, features: np.ndarray) -> np.ndarray:
        """The same for ``features``, which may be on disk and are read in parts."""
        sums = np.zeros((len(self.groups) + 1, features.shape[1]))  # the last row takes what is left out
        for rows in gen_batches(len(features), 4096):
            part = pd.DataFrame(features[rows], dtype=float).groupby(self.of_image[rows]).sum()
            sums[part.index] += part.to_numpy()
        return sums[:-1] / self.counts[:, None]

    @property
    def counts(self) -> np.ndarray:
        return np.bincount(self.of_image[self.of_image >= 0])


def find_replicates(images: ImageSet, metadata: tables.TableLike, by: str, unit: str | None) -> Replicates:
    """Join ``metadata`` to the images. ``unit`` is a column, several with commas between, "field" or None."""
    found = read_and_join(images, metadata, [by])
    source = tables.table_name(found.table)
    column = tables.find_column(found.table, by)
    units = _unit_columns(found, unit)
    given = pd.DataFrame({name: found.column(name) for name in [column, *units]})
    kept = given.ne("").all(axis=1).to_numpy()
    notes = list(_left_out(found, given, images.obs))
    groups = given.loc[kept, column]
    if groups.nunique() < 2:
        state = f"gives every image the {by} {groups.iloc[0]!r}" if kept.any() else f"gives no image a {by}"
        raise InputError(" ".join([f"{source} {state}; a comparison needs two groups.", *notes]))

    if units:
        noun = _noun(found.table, units)
        names = given.loc[kept, units[0]].str.cat(given.loc[kept, units[1:]], sep=" / ")
        notes += _spellings(source, names)
    else:
        noun, names = _default_units(found, images.obs[kept], groups, unit)
        notes += [] if unit else _doubts(found, noun, names)
    _check_nested(noun, names, groups, f"{by},{unit}" if units else "")

    group_of = groups.groupby(names.to_numpy()).first()
    order = sorted(group_of.index, key=lambda name: (_natural(group_of[name]), _natural(name)))
    group_of = group_of.loc[order]
    of_image = np.full(len(kept), -1)
    of_image[kept] = group_of.index.get_indexer(names)
    columns = found.columns()[kept].groupby(of_image[kept])
    shared = columns.first().loc[:, columns.nunique().max() == 1]

    notes += _spellings(source, group_of)
    if alone := [f"{group} ({name})" for name, group in group_of.drop_duplicates(keep=False).items()]:
        notes.append(f"Not tested, as a group needs more than one {noun}: {some(alone, 8)}.")
    for note in notes:
        warn(note)
    return Replicates(noun, group_of, of_image, shared, notes)


def _unit_columns(found: tables.Join, unit: str | None) -> list[str]:
    table = found.table
    if unit is None:
        units = [found.key] if found.by == "well" else []
    elif tables.columns_called(table, unit):
        units = [tables.find_column(table, unit)]
    else:
        units = [tables.find_column(table, name.strip()) for name in unit.split(",") if unit != "field"]
    if tables.headed(table[units], tables.WELL_HEADINGS):  # A01 of another plate is another well
        plates = [name for name in tables.headed(table, tables.PLATE_HEADINGS) if len({*table[name], ""}) > 2]
        units = list(dict.fromkeys(plates[:1] + units))
    return units


def _noun(table: pd.DataFrame, units: list[str]) -> str:
    if units[-1] in tables.headed(table, tables.WELL_HEADINGS):
        return "well"
    return units[0].removeprefix("Metadata_") if len(units) == 1 else "replicate"


def _left_out(found: tables.Join, given: pd.DataFrame, obs: pd.DataFrame) -> Iterator[str]:
    source = tables.table_name(found.table)
    if found.unmatched_rows:
        yield f"No image or object matches these rows of {source}: {some(found.unmatched_rows, 8)}."
    reasons = {"has no row": ~found.matched}
    reasons |= {f"gives no {name}": found.matched & values.eq("") for name, values in given.items()}
    fields = obs.get("field", obs.index.to_series())
    for reason, rows in reasons.items():
        if rows.any():
            yield f"Left out, as {source} {reason} for them: {some(fields[rows].unique(), 8)}."


def _default_units(
    found: tables.Join, obs: pd.DataFrame, groups: pd.Series, unit: str | None
) -> tuple[str, pd.Series]:
    """The largest things that lie within the groups and are not the groups themselves."""
    smallest = ("field", obs["field"]) if "field" in obs else (unit or "image", obs.index.to_series())
    choices = [("folder", found.column(found.key)[obs.index])] if found.by == "folder" else []
    if "field" not in obs:
        choices.append(("folder", obs["file"].str.rpartition("/")[0].replace("", ".")))
        choices += [("stack", obs["file"])] if "page" in obs else []
    for noun, names in choices:
        if unit is None and names.nunique() > groups.nunique() and groups.groupby(names).nunique().max() == 1:
            return noun, names
    return smallest[0], smallest[1].astype(str)


def _doubts(found: tables.Join, noun: str, names: pd.Series) -> Iterator[str]:
    """Why the replicates that were chosen for the user may not be independent."""
    wells = tables.headed(found.table, tables.WELL_HEADINGS)[:1]
    places = wells + tables.headed(found.table, tables.PLATE_HEADINGS)
    if wells and len(found.rows[places].drop_duplicates()) < names.nunique():
        flag = option("unit", wells[0])
        yield f"Each {noun} counts as a replicate, but those of one well are alike; give {flag}."
    elif noun == "image":
        yield (
            "Each image counts as a replicate. If they are cells or tiles of a few fields, wells or slides, "
            f"p comes out far too small; name the column of those with {option('unit')}."
        )


def _check_nested(noun: str, names: pd.Series, groups: pd.Series, longer_unit: str) -> None:
    spread = groups.groupby(names.to_numpy()).nunique()
    if spread[name := spread.idxmax()] > 1:
        cure = f", or if these only share a name, give {option('unit', longer_unit)}" if longer_unit else ""
        raise InputError(
            f"The {noun} {name!r} falls in the groups {some(sorted({*groups[names == name]}))}, "
            f"and a replicate must be in one; correct the table{cure}."
        )


def _spellings(source: str, names: pd.Series) -> list[str]:
    """Two spellings may be two things (mM and mm), so they are kept apart, and pointed out."""
    distinct = pd.Series(sorted(set(names)))
    alike = [forms.tolist() for _, forms in distinct.groupby(distinct.map(_spelling)) if len(forms) > 1]
    message = "{} has both {!r} and {!r}, which count as two; spell them alike if they are one."
    return [message.format(source, *forms[:2]) for forms in alike[:3]]


def _spelling(name: str) -> str:
    plain = " ".join(unicodedata.normalize("NFKC", name).casefold().split())
    return str(float(plain)) if re.fullmatch(r"[+-]?\d+(\.\d*)?", plain) else plain


def _natural(name: str) -> tuple[list[object], str]:
    """A key that sorts 2 µM before 10 µM."""
    pieces = re.split(r"(\d+(?:\.\d+)?)", name.casefold())
    return [float(piece) if k % 2 else piece for k, piece in enumerate(pieces)], name
