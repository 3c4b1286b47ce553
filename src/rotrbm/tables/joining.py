"""Which images each row of a metadata table describes."""

import re
from collections import Counter, defaultdict
from collections.abc import Sequence
from functools import cache
from typing import NamedTuple

import numpy as np

from .._errors import InputError
from .._messages import some
from ..formats import File
from .metadata import PLATE_HEADINGS, WELL_HEADINGS, Metadata, plain_heading
from .names import Match, Names, fold
from .old_wells import files_by_well, mentions, well_of
from .reading import IMAGE_HEADINGS, Row

_SUFFIX = re.compile(r"(#\d+)?(#(obj|pt)\d+)?$")
_FOLDER_HEADINGS = ("folder", "directory", "dir")
_OBJECT_HEADINGS = ("object", "objectnumber", "objectid", "obj")
_NUMBERED_HEADINGS = (*IMAGE_HEADINGS, "page", "index", "field", *WELL_HEADINGS)
_TRIAL_ROWS = 2000


class Join(NamedTuple):
    """The column ``key`` names things of a ``kind``: file, well or folder."""

    kind: str
    key: int
    #: For each row of the table, the images that it describes.
    images: list[np.ndarray]


def join(table: Metadata, ids: list[str], by: int, files: Sequence[File]) -> Join:
    """By file names if a column has them, or else by wells in the names, or else by folders.

    ``files`` are those of the ``ids``, if they are known. They tell the names of channels that come apart.
    """
    images = _Images(ids, files)
    found = _by_file(table, images, by) or _by_well(table, images) or _by_folder(table, images)
    if found is None or not any(map(len, found.images)):
        example = some(table.rows[0].cells if table.rows else [], limit=6)
        raise InputError(
            f"{table.name} names none of the images: it has rows like {example!r}, and the ids are like "
            f"{ids[0]!r}; give it a column of file names, wells or folders."
        )
    return found


def file_of(name: str) -> str:
    """An id without its page and object."""
    return _SUFFIX.sub("", name, count=1)


class _Images:
    """The rows of each file, and of its pages and objects."""

    def __init__(self, ids: list[str], files: Sequence[File]) -> None:
        rows: dict[str, list[int]] = defaultdict(list)
        for row, name in enumerate(ids):
            rows[file_of(name)].append(row)
        self.files, self._ids, self._rows = list(rows), ids, list(rows.values())
        self._names = Names.of(files) if [file.name for file in files] == self.files else Names(self.files)
        self._parts: dict[int, dict[str, list[int]]] = {}
        first = ids[0][len(self.files[0]) :]
        self.paged, self.masked = bool(re.match(r"#\d", first)), "#obj" in first

    def find(self, cell: str) -> Match | None:
        if len(self.files) == 1 and self.paged and cell.isdecimal():
            return Match([0], f"#{cell.lstrip('0') or 0}", 1)
        return self._names.find(cell) if cell else None

    def rows(self, files: list[int], suffix: str = "") -> np.ndarray:
        found = (self._of_parts(file).get(suffix, []) if suffix else self._rows[file] for file in files)
        return np.array([row for rows in found for row in rows], int)

    def _of_parts(self, file: int) -> dict[str, list[int]]:
        if file not in self._parts:
            self._parts[file] = defaultdict(list)
            for row in self._rows[file]:
                own = self._ids[row][len(self.files[file]) :]
                for form in {own, own.rpartition("#")[0]}:  # a page stands for all its objects
                    self._parts[file][form].append(row)
        return self._parts[file]


def _by_file(table: Metadata, images: _Images, by: int) -> Join | None:
    if (key := _file_column(table, images, by)) is None:
        return None
    headings = list(map(plain_heading, table.header.cells))
    # CellProfiler keeps the folder of FileName_DNA in PathName_DNA.
    own = plain_heading(table.header.cell(key)).replace("filename", "pathname")
    folders = [k for k in table.headed([own, "pathname", "path", *_FOLDER_HEADINGS]) if k != key][:1]
    places = cache(lambda: _places(table, images, (*PLATE_HEADINGS, *WELL_HEADINGS)))
    parts = [("#", headings.index("page"))] if images.paged and "page" in headings else []
    parts += [("#obj", column) for column in table.headed(_OBJECT_HEADINGS)[:1] if images.masked]

    def described(row: Row) -> np.ndarray:
        cell = row.cell(key)
        longer = (images.find(f"{fold(row.cell(k)).rstrip('/')}/{cell}") for k in folders)
        if (match := next(filter(None, longer), None) or images.find(cell)) is None:
            return images.rows([])
        files = match.files if len(match.files) == 1 else _within(match.files, images, row, places())
        if len(files) > 1:
            meant = some([images.files[file] for file in files])
            raise InputError(
                f"{table.name}, line {row.line}: {cell!r} could mean {meant}; write the whole path."
            )
        return images.rows(files, match.suffix or "".join(mark + row.cell(k) for mark, k in parts))

    return Join("file", key, [described(row) for row in table.rows])


def _file_column(table: Metadata, images: _Images, by: int) -> int | None:
    """The column whose distinct cells name the images best."""
    scores, numbers = Counter[int](), set[int]()
    trial = table.rows[:: 1 + len(table.rows) // _TRIAL_ROWS]
    width, wells = len(table.header.cells), table.headed(WELL_HEADINGS)
    for column, cell in sorted({item for row in trial for item in enumerate(row.cells[:width])}):
        # The well F01 is not the file f01.tif that every well's folder has.
        if (match := images.find(cell)) and (column not in wells or len(match.files) == 1):
            if match.quality > 1:
                scores[column] += 10**match.quality
            else:
                numbers.add(column)
    if scores:
        return scores.most_common(1)[0][0]
    # A dose or a running count would match files that are named by numbers as well as their names do.
    numbers -= {by}
    headed = [k for name in _NUMBERED_HEADINGS for k in table.headed([name]) if k in numbers]
    if headed or not numbers or table.headed((*WELL_HEADINGS, *_FOLDER_HEADINGS)):
        return next(iter(headed), None)
    if len(numbers) > 1:
        raise InputError(f"{table.name} does not show which column names the images; head that column id.")
    return numbers.pop()


def _by_well(table: Metadata, images: _Images) -> Join | None:
    for key in table.headed(WELL_HEADINGS):
        if wells := files_by_well(images.files, table.values(key)):
            found = [wells.get(well, []) if (well := well_of(cell)) else [] for cell in table.values(key)]
            return Join("well", key, _on_their_plates(table, images, found))
    return None


def _by_folder(table: Metadata, images: _Images) -> Join | None:
    below: dict[str, list[int]] = defaultdict(list)
    for number, name in enumerate(images.files):
        for slash in re.finditer("/", name):
            below[name[: slash.start()]].append(number)
    names, contents = Names(list(below)), list(below.values())

    def files(cell: str) -> list[int]:
        match = names.find(cell.rstrip("/\\")) if cell else None
        return [] if match is None else sorted({file for folder in match.files for file in contents[folder]})

    # The innermost folders say the most, and there are the most of them.
    counts = [sum(bool(files(cell)) for cell in set(table.values(k))) for k in range(len(table.header.cells))]
    if not any(counts):
        return None
    expected = table.headed((*WELL_HEADINGS, *_FOLDER_HEADINGS))
    key = max(range(len(counts)), key=lambda k: (counts[k] > 0 and k in expected, counts[k]))
    kind = "well" if key in table.headed(WELL_HEADINGS) else "folder"
    return Join(kind, key, _on_their_plates(table, images, [files(cell) for cell in table.values(key)]))


def _on_their_plates(table: Metadata, images: _Images, files: list[list[int]]) -> list[np.ndarray]:
    plates = _places(table, images, PLATE_HEADINGS)
    return [
        images.rows(_within(found, images, row, plates)) for row, found in zip(table.rows, files, strict=True)
    ]


def _places(table: Metadata, images: _Images, headings: tuple[str, ...]) -> list[int]:
    """The columns of plates or wells that the files' names mention."""
    names = "\n/".join(images.files)
    columns = table.headed(headings)
    return [k for k in columns if any(mentions(names, value) for value in set(table.values(k)))]


def _within(files: list[int], images: _Images, row: Row, places: list[int]) -> list[int]:
    return [file for file in files if all(mentions(images.files[file], row.cell(k)) for k in places)]
