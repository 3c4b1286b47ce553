"""Cut out a box around each row of a coordinate table."""

import math
import os
import re
import unicodedata
from collections import defaultdict
from collections.abc import Iterator
from dataclasses import dataclass

import numpy as np

from .._border import border
from .._errors import InputError
from ._catalog import Opener
from ._cutout import excerpt, field_of, typical
from ._messages import some, warn
from ._names import Names
from ._pages import Batch, Pages
from ._table import IMAGE_HEADINGS, SUMMARY_HEADINGS, Row, columns_named, heading, read_rows
from .files import File

# The headings of x and y, best first: plain, Fiji, CellProfiler, QuPath, photutils, scikit-image, napari...
_PAIRS = [
    *(
        (form.format("x"), form.format("y"))
        for form in (
            *("{}", "{}px", "{}pixel", "{}pixels", "{}m", "locationcenter{}", "areashapecenter{}"),
            *("centroid{}", "centroid{}px", "{}centroid", "center{}", "centre{}", "{}center", "{}centre"),
            *("position{}", "{}position", "pos{}", "{}pos", "{}coord", "{}coordinate", "coordinate{}"),
            "{}image",
        )
    ),
    ("centroid1", "centroid0"),
    ("axis1", "axis0"),
    ("col", "row"),
    ("column", "row"),
]
_LENGTH_UNIT = re.compile(r"(?<![a-z])([µμunmc]m|microns?|deg|arcsec|å)(?![a-z])", re.IGNORECASE)
_PIXEL_UNIT = re.compile(r"[(\[]?(px|pix|pixels?|-)[)\]]?", re.IGNORECASE)
_GROUPING = re.compile(r"(?<=\d)[ '’\u202f](?=\d{3})")


def _find_header(rows: list[Row]) -> tuple[int, int, int] | None:
    """The header's position among the rows, and the columns of x and y."""
    for position, row in enumerate(rows[:100]):
        headings = [heading(cell) for cell in row.cells]
        for x, y in _PAIRS:
            if x in headings and y in headings:
                return position, headings.index(x), headings.index(y)
    return None


class Points:
    """A coordinate table. Called on an open image, it gives that image's boxes."""

    def __init__(self, path: str | os.PathLike[str], files: list[File], box: int) -> None:
        self.path, self._box = path, box
        rows = read_rows(path, lambda rows: _find_header(rows) is not None)
        if (found := _find_header(rows)) is None:
            raise InputError(
                f"{path} has no columns named x and y; add a header row, with coordinates in pixels."
            )
        position, x, y = found
        self.header = rows[position]
        for column in (x, y):
            name = self.header.cells[column]
            if _LENGTH_UNIT.search(name):
                raise InputError(
                    f"{path} gives {name!r} in a unit of length; convert the coordinates to pixels."
                )
            if len(columns_named(self.header, [heading(name)])) > 1:
                raise InputError(f"{path} has two columns named {name!r}; keep one.")
        if heading(self.header.cells[x]) in ("axis1", "centroid1") and columns_named(
            self.header, ["axis2", "centroid2"]
        ):
            raise InputError(f"{path} has three coordinates a point; name their columns page, y and x.")
        self.rows = [row for row in rows[position + 1 :] if self._is_point(row, x, y)]
        if not self.rows:
            raise InputError(f"{path} has no rows under its header; give a row for each object.")
        first = 1 if heading(self.header.cells[x]) == "ximage" else 0  # Source Extractor counts from 1
        self._centres = self._numbers([x, y]) - first
        self._pages = np.full(len(self.rows), -1)
        if paged := columns_named(self.header, ["page"]):
            self._pages = self._numbers(paged[:1])[:, 0].astype(int)
        self._by_file = self._assign(files, {x, y})
        self.images = [file for file in files if file in self._by_file]

    def _is_point(self, row: Row, x: int, y: int) -> bool:
        """Not a comment, a row of units, a total, a note under the table or the header again."""
        if row.cells == self.header.cells or row.cells[0].startswith("# "):
            return False
        if heading(row.cells[0]) in SUMMARY_HEADINGS:
            return False
        if row.line == self.header.line + 1 and all(_PIXEL_UNIT.fullmatch(row.cell(c)) for c in (x, y)):
            return False
        return sum(map(bool, row.cells)) > 1 or bool(re.fullmatch(r"[\d.,+-]+", row.cell(x) + row.cell(y)))

    def _numbers(self, columns: list[int]) -> np.ndarray:
        cells = [unicodedata.normalize("NFKC", row.cell(column)) for row in self.rows for column in columns]
        cells = [_GROUPING.sub("", cell).replace("−", "-") for cell in cells]
        # 1,234 and 1.234 settle nothing. Any other number with a mark in it shows the table's habit.
        unclear = re.compile(r"[+-]?[1-9]\d{0,2}[.,]\d{3}")
        marks = {
            m[1] for cell in cells if not unclear.fullmatch(cell) and (m := re.search(r"([.,])[^.,]*$", cell))
        }
        values = []
        for index, cell in enumerate(cells):
            row, column = self.rows[index // len(columns)], columns[index % len(columns)]
            where = f"{self.path}, line {row.line}: {self.header.cells[column]} is {row.cell(column)!r}"
            if unclear.fullmatch(cell) and len(marks) != 1 and "," in cell:
                raise InputError(
                    f"{where}, where the comma may mark decimals or thousands; use a decimal point."
                )
            comma = "," in cell if len(marks) > 1 else marks == {","}
            grouped = re.fullmatch(
                r"[+-]?\d{1,3}(\.\d{3})+(,\d*)?" if comma else r"[+-]?\d{1,3}(,\d{3})+(\.\d*)?", cell
            )
            if grouped:
                cell = cell.replace("." if comma else ",", "")
            try:
                values.append(float(cell.replace(",", ".")))
            except ValueError:
                values.append(math.nan)
            if not abs(values[-1]) < 1e15:
                raise InputError(f"{where}, which is not a number; correct the row, or remove it.")
        return np.reshape(values, (-1, len(columns)))

    def _assign(self, files: list[File], coordinates: set[int]) -> dict[File, list[int]]:
        """The rows of each image."""
        for row in self.rows:
            if len(row.cells) > len(self.header.cells) and row.cell(len(self.header.cells)).isdecimal():
                raise InputError(
                    f"{self.path}, line {row.line} has more cells than the header; "
                    "write decimals with a point."
                )
        names = Names([file.name for file in files])
        titled = columns_named(self.header, set(IMAGE_HEADINGS) - {"id", "name"})

        def merit(column: int) -> int:
            found = (names.find(cell) for cell in {row.cell(column) for row in self.rows})
            return sum(match.quality for match in found if match and (match.quality > 1 or column in titled))

        columns = [column for column in range(len(self.header.cells)) if column not in coordinates]
        column = max(columns, key=merit, default=None)
        if column is None or not merit(column):
            if titled:
                raise InputError(
                    f"{self.path} names none of the images: it has {self.rows[0].cell(titled[0])!r}, "
                    f"and they are named like {files[0].name!r}; correct the names."
                )
            if len(files) > 1:
                raise InputError(
                    f"{self.path} does not say which image each point is in; add a column named image."
                )
            return {files[0]: list(range(len(self.rows)))}
        by_file, strangers = defaultdict(list), []
        for index, row in enumerate(self.rows):
            match = names.find(row.cell(column))
            if not row.cell(column):
                raise InputError(f"{self.path}, line {row.line} names no image; fill in every row.")
            if match is None:
                strangers.append(row.cell(column))
                continue
            if len(match.files) > 1:
                meant = some([files[number].name for number in match.files])
                raise InputError(f"{self.path}, line {row.line} could mean {meant}; write the whole path.")
            if page := re.match(r"#(\d{1,15})", match.suffix):
                self._pages[index] = int(page[1])
            by_file[files[match.files[0]]].append(index)
        if strangers:
            examples = some(list(dict.fromkeys(strangers)))
            warn(f"{len(strangers):,} of the rows of {self.path} match no image: {examples}.")
        return by_file

    def __call__(self, image: File, pages: Pages) -> "PointCutter":
        boxes = []
        for index in sorted(self._by_file[image], key=lambda index: self._pages[index]):
            where = f"{self.path}, line {self.rows[index].line}"
            page = 0 if pages.count == 1 and self._pages[index] < 0 else int(self._pages[index])
            if not 0 <= page < pages.count:
                raise InputError(
                    f"{where}: {image.name} has {pages.count} pages; "
                    f"give one from 0 to {pages.count - 1} in a column named page."
                )
            height, width = field_of(pages, page).pixels.shape[1:3]
            x, y = self._centres[index]
            if not (-0.5 <= x <= width and -0.5 <= y <= height):
                raise InputError(
                    f"{where}: x = {x:g}, y = {y:g} is outside {image.name} ({width} × {height}); "
                    "x counts pixels across, and y counts rows."
                )
            top, left = (
                math.ceil(min(y, height - 1) - self._box / 2),
                math.ceil(min(x, width - 1) - self._box / 2),
            )
            top, left = max(top, 1 - self._box), max(left, 1 - self._box)
            boxes.append((page, index + 1, height - top - self._box if pages.bottom_up else top, left))
        return PointCutter(pages.stacked, self._box, np.array(boxes))


@dataclass(frozen=True, eq=False)
class PointCutter:
    stacked: bool
    box: int
    boxes: np.ndarray  # a row a point: page, number in the table, top, left

    @property
    def sides(self) -> np.ndarray:
        return np.full(len(self.boxes), self.box)

    def suffix(self, row: int) -> str:
        page, number = self.boxes[row, :2]
        return f"#{page}#pt{number}" if self.stacked else f"#pt{number}"

    def cut(self, pages: Pages, rows: np.ndarray, opener: Opener) -> Iterator[Batch]:
        for page, _, top, left in self.boxes[rows].tolist():
            field = field_of(pages, page)
            pixels, inside = excerpt(field.pixels[0], top, left, self.box, self.box)
            if not inside.all():
                seen = pixels[inside.any(axis=1)][:, inside.any(axis=0)]
                pixels[~inside] = typical(border(seen[None])[0])
            yield Batch(pixels[None], field.alpha)
