"""The design of an experiment: each image's replicate, and each replicate's group."""

import re
import unicodedata
from collections import defaultdict
from collections.abc import Iterator
from dataclasses import dataclass

import numpy as np

from ..._errors import InputError
from ..._messages import option, some, warn
from ...images.groups import fields_of, is_cut_out
from ...images.imageset import ImageSet
from ...tables.joining import Join, file_of, join
from ...tables.metadata import PLATE_HEADINGS, WELL_HEADINGS, Metadata, read_metadata
from ...tables.metadata import MetadataLike as MetadataLike
from ...tables.reading import SUMMARY_HEADINGS, heading


@dataclass(frozen=True, eq=False)
class Replicates:
    """The fields or wells that are compared, in the order of their groups and then of their names."""

    #: The heading of the column of groups, and the word for one replicate, such as "well".
    by: str
    noun: str
    names: np.ndarray
    groups: np.ndarray
    #: For each image, the number of its replicate, or -1 if it is left out.
    of_image: np.ndarray
    #: The table's columns that have one value in each replicate.
    columns: dict[str, np.ndarray]
    #: The warnings that were given.
    notes: list[str]

    @property
    def levels(self) -> list[str]:
        return list(dict.fromkeys(self.groups.tolist()))

    def level(self, asked: str) -> str:
        """The group that the user means by ``asked``."""
        found = [name for name in self.levels if name == asked]
        found = found or [name for name in self.levels if _spelling(name) == _spelling(asked)]
        if len(found) != 1:
            raise InputError(f"{option('control', asked)} is no group; they are {some(self.levels, 12)}.")
        return found[0]


def find_replicates(
    ids: np.ndarray, metadata: MetadataLike, by: str, unit: str | None, stack: ImageSet | None = None
) -> Replicates:
    """Join ``metadata`` to the images. ``unit`` is a column, several with commas between, "field" or None."""
    table, ids = read_metadata(metadata, by), ids.astype(str)
    column, units = table.column(by), _unit_columns(table, unit)
    found = join(
        table,
        ids.tolist(),
        column,
        [] if stack is None else [part.file for part in stack.reader.catalog.entries],
    )
    if unit is None and found.kind == "well":
        units = [found.key]
    if set(units) & set(table.headed(WELL_HEADINGS)):  # A01 of another plate is another well
        plates = [k for k in table.headed(PLATE_HEADINGS) if len(set(table.values(k)) - {""}) > 1]
        units = list(dict.fromkeys([*plates[:1], *units]))

    rows, unsettled = _row_of_each(table, found, ids, [column, *units])
    notes = list(_unmatched(table, found, ids[rows < 0]))
    for needed in dict.fromkeys([column, *units]):
        if (blank := (rows >= 0) & (np.array(table.values(needed))[rows] == "")).any():
            name = table.header.cell(needed)
            notes.append(f"Left out, as {table.name} gives no {name} for them: {_listed(ids[blank])}.")
            rows[blank] = -1
    kept = rows >= 0
    ids, rows = ids[kept], rows[kept]
    groups = np.array(table.values(column))[rows]
    if len(levels := np.unique(groups).tolist()) < 2:
        state = f"gives every image the {by} {levels[0]!r}" if levels else f"leaves no image with a {by}"
        raise InputError(" ".join([f"{table.name} {state}; a comparison needs two groups.", *notes]))

    if units:
        noun = table.header.cell(units[-1]).removeprefix("Metadata_") if len(units) == 1 else "replicate"
        noun = "well" if units[-1] in table.headed(WELL_HEADINGS) else noun
        members = np.array([" / ".join(cells) for cells in zip(*map(table.values, units), strict=True)])[rows]
    elif unit == "field":
        noun, members = unit, fields_of(ids) if is_cut_out(ids[0]) else ids
    else:
        noun, members = _default_units(ids, groups, np.array(table.values(found.key))[rows], found.kind)
        notes += _doubts(table, noun, rows, members)
    if (split := _in_two_groups(members, groups)) is not None:
        cure = f", or if these only share a name, give {option('unit', f'{by},{unit}')}"
        raise InputError(
            f"The {noun} {split!r} falls in the groups {some(np.unique(groups[members == split]).tolist())}, "
            f"and a replicate must be in one; correct the table{cure if units else ''}."
        )

    names, first, numbers = np.unique(members, return_index=True, return_inverse=True)
    order = sorted(range(len(names)), key=lambda k: (_natural(groups[first[k]]), _natural(names[k])))
    of_image = np.full(len(kept), -1)
    of_image[kept] = np.argsort(order)[numbers]
    columns = _shared_columns(table, unsettled, rows, of_image[kept])
    notes += _spellings(table.name, levels) + _spellings(table.name, names.tolist() if units else [])
    notes += _groups_of_one(noun, names, groups[first])
    for note in notes:
        warn(note)
    by = table.header.cell(column)
    return Replicates(by, noun, names[order], groups[first[order]], of_image, columns, notes)


def _unit_columns(table: Metadata, unit: str | None) -> list[int]:
    if unit is None or (unit == "field" and not table.has(unit)):
        return []
    return [table.column(name.strip()) for name in ([unit] if table.has(unit) else unit.split(","))]


def _row_of_each(
    table: Metadata, found: Join, ids: np.ndarray, essential: list[int]
) -> tuple[np.ndarray, set[int]]:
    """Each image's row or -1, and the columns in which two rows for one image disagree."""
    rows, unsettled, width = np.full(len(ids), -1), set[int](), len(table.header.cells)
    for number, (row, images) in enumerate(zip(table.rows, found.images, strict=True)):
        if len(images) and len(row.cells) > width:
            raise InputError(
                f"{table.name}, line {row.line} has more cells than the header; "
                "name every column, and put quotation marks round a value that holds the separator."
            )
        for earlier in set(rows[images].tolist()) - {-1}:
            other = table.rows[earlier]
            unsettled |= (differing := {k for k in range(width) if row.cell(k) != other.cell(k)})
            for k in differing.intersection(essential):
                name = file_of(ids[images[rows[images] == earlier][0]])
                raise InputError(
                    f"{table.name} gives {name} the {table.header.cell(k)} {other.cell(k)!r} on line "
                    f"{other.line}, and {row.cell(k)!r} on line {row.line}; keep one."
                )
        rows[images] = number
    return rows, unsettled


def _unmatched(table: Metadata, found: Join, without_row: np.ndarray) -> Iterator[str]:
    idle = [row for row, images in zip(table.rows, found.images, strict=True) if not len(images)]
    idle = [row for row in idle if row.cells[1:] and heading(row.cells[0]) not in SUMMARY_HEADINGS]
    if strangers := [f"{row.cell(found.key)} (line {row.line})".strip() for row in idle]:
        yield f"No image or object matches these rows of {table.name}: {some(strangers, 8)}."
    if len(without_row):
        yield f"Left out, as {table.name} has no row for them: {_listed(without_row)}."


def _listed(ids: np.ndarray) -> str:
    return some(list(dict.fromkeys((fields_of(ids) if is_cut_out(ids[0]) else ids).tolist())), 8)


def _default_units(
    ids: np.ndarray, groups: np.ndarray, keys: np.ndarray, kind: str
) -> tuple[str, np.ndarray]:
    """The largest things that lie within the groups and are not the groups themselves."""
    choices = [("folder", keys)] if kind == "folder" else []
    if is_cut_out(ids[0]):
        choices.append(("field", fields_of(ids)))
    else:
        files = np.array([file_of(name) for name in ids.tolist()])
        stacks = [] if np.array_equal(files, ids) else [("stack", files)]
        choices += [("folder", fields_of(ids)), *stacks, ("image", ids)]
    for noun, members in choices:
        if len(np.unique(members)) > len(np.unique(groups)) and _in_two_groups(members, groups) is None:
            return noun, members
    return choices[-1]


def _doubts(table: Metadata, noun: str, rows: np.ndarray, members: np.ndarray) -> Iterator[str]:
    """Why the replicates that were chosen for the user may not be independent."""
    wells = table.headed(WELL_HEADINGS)[:1]
    places = list(zip(*map(table.values, wells + table.headed(PLATE_HEADINGS)), strict=True))
    if wells and len({places[row] for row in np.unique(rows).tolist()}) < len(np.unique(members)):
        flag = option("unit", table.header.cell(wells[0]))
        yield f"Each {noun} counts as a replicate, but those of one well are alike; give {flag}."
    elif noun == "image":
        yield (
            "Each image counts as a replicate. If they are cells or tiles of a few fields, wells or slides, "
            f"p comes out far too small; name the column of those with {option('unit')}."
        )


def _in_two_groups(members: np.ndarray, groups: np.ndarray) -> str | None:
    _, first, numbers = np.unique(members, return_index=True, return_inverse=True)
    return next(iter(members[groups != groups[first][numbers]].tolist()), None)


def _shared_columns(
    table: Metadata, unsettled: set[int], rows: np.ndarray, numbers: np.ndarray
) -> dict[str, np.ndarray]:
    numbers, rows = np.unique(np.stack([numbers, rows]), axis=1)
    first, columns = np.unique(numbers, return_index=True)[1], {}
    for k, name in enumerate(table.header.cells):
        values = np.array(table.values(k))[rows]
        if name and k not in unsettled and values.tolist() == values[first][numbers].tolist():
            columns[name] = values[first]
    return columns


def _groups_of_one(noun: str, names: np.ndarray, groups: np.ndarray) -> list[str]:
    levels, first, sizes = np.unique(groups, return_index=True, return_counts=True)
    alone = [f"{level} ({names[k]})" for level, k in zip(levels[sizes == 1], first[sizes == 1], strict=True)]
    return [f"Not tested, as a group needs more than one {noun}: {some(alone, 8)}."] if alone else []


def _spellings(source: str, names: list[str]) -> list[str]:
    """Two spellings may be two things (mM and mm), so they are kept apart, and pointed out."""
    alike = defaultdict(list)
    for name in names:
        alike[_spelling(name)].append(name)
    return [
        f"{source} has both {forms[0]!r} and {forms[1]!r}, which count as two; "
        "spell them alike if they are one."
        for forms in alike.values()
        if len(forms) > 1
    ][:3]


def _spelling(name: str) -> object:
    plain = " ".join(unicodedata.normalize("NFKC", name).casefold().split())
    return float(plain) if re.fullmatch(r"[+-]?\d+(\.\d*)?", plain) else plain


def _natural(name: str) -> tuple[list[object], str]:
    """A key that sorts 2 µM before 10 µM."""
    pieces = re.split(r"(\d+(?:\.\d+)?)", name.casefold())
    return [float(piece) if k % 2 else piece for k, piece in enumerate(pieces)], name
