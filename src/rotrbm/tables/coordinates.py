"""Find the coordinates in a table, their unit, and the rows that are points."""

import itertools
import math
import os
import re
import unicodedata

import numpy as np

from .._errors import InputError
from .._messages import option
from ..formats import METRES, unit_of
from .reading import SUMMARY_HEADINGS, Row, columns_named, heading, read_rows

# The headings of x and y, best first: plain, Fiji, CellProfiler, QuPath, photutils, scikit-image, napari...
_PAIRS = [
    *(
        (form.format("x"), form.format("y"))
        for form in (
            *("{}", "{}px", "{}pixel", "{}pixels", "{}m", "locationcenter{}", "areashapecenter{}"),
            *("centroid{}", "centroid{}px", "{}centroid", "center{}", "centre{}", "{}center", "{}centre"),
            *("position{}", "{}position", "pos{}", "{}pos", "{}coord", "{}coordinate", "coordinate{}"),
            *("{}image", "{}winimage"),
        )
    ),
    ("centroid1", "centroid0"),
    ("axis1", "axis0"),
    ("col", "row"),
    ("column", "row"),
]
_FROM_ONE = ("ximage", "xwinimage")  # Source Extractor
# Fiji, TrackMate and Imaris head these columns alike, whether they hold pixels or the image's own unit.
_CALIBRATED = re.compile(r"XM?|POSITION_X|Position X")
_UNIT = re.compile(
    r"(?<![a-z])([µμunmc]m|microns?|(micro|nano|milli)met(er|re)s?|å|angstroms?|inch(es)?|deg|arcsec)(?![a-z])",
    re.IGNORECASE,
)
_PIXEL_UNIT = re.compile(r"(?<![a-z])(px|pix|pixels?)(?![a-z])", re.IGNORECASE)
_GROUPING = re.compile(r"(?<=\d)[ '’\u202f](?=\d{3})")
_STATISTICS = (*SUMMARY_HEADINGS, "sd", "std", "stdev", "stddev", "min", "max", "median", "count")


def _find_header(rows: list[Row]) -> tuple[int, int, int] | None:
    """The header's position among the rows, and the columns of x and y. Those in pixels come first."""
    for position, row in enumerate(rows[:100]):
        for clean in (lambda cell: "" if _UNIT.search(cell) else cell, lambda cell: _UNIT.sub("", cell)):
            headings = [heading(clean(cell)) for cell in row.cells]
            for x, y in _PAIRS:
                if x in headings and y in headings:
                    return position, headings.index(x), headings.index(y)
    return None


def parse_unit(word: str) -> str:
    """``"px"``, or the symbol of a unit of length."""
    if unit := "px" if _PIXEL_UNIT.fullmatch(word.strip()) else unit_of(word):
        return unit
    raise InputError(f"{option('points_unit', word)} is not understood; give px, µm, nm or another length.")


class CoordinateTable:
    """The rows that are points, and their ``centres`` in ``unit``, which is None if nothing states it."""

    def __init__(self, path: str | os.PathLike[str], unit: str | None) -> None:
        self.path = path
        rows = read_rows(path, lambda rows: _find_header(rows) is not None)
        if (found := _find_header(rows)) is None:
            raise InputError(
                f"{path} has no columns named x and y; add a header row, with coordinates in pixels."
            )
        position, x, y = found
        self.header, body = rows[position], rows[position + 1 :]
        if self.header.cells[0] == "#" and all(len(row.cells) < len(self.header.cells) for row in body):
            # NumPy writes the header as a comment, whose mark stands over no column.
            self.header, x, y = self.header._replace(cells=self.header.cells[1:]), x - 1, y - 1
        self.columns = x, y
        self._check_header()
        # Under the header may come the names again, in other words, and a row of units.
        captions = list(itertools.takewhile(self._is_caption, body))
        self.rows = _without_statistics([row for row in body[len(captions) :] if self._is_point(row)])
        if not self.rows:
            raise InputError(f"{path} has no rows under its header; give a row for each object.")
        self._check_widths()
        self.unit = self._stated_unit(captions) if unit is None else parse_unit(str(unit))
        self.centres = self.numbers([x, y]) - (heading(self.header.cells[x]) in _FROM_ONE)
        # A pixel's index and its centre are whole or half, which lengths hardly ever all are.
        fractional = bool(np.any(2 * self.centres % 1))
        self.may_be_calibrated = fractional and bool(_CALIBRATED.fullmatch(self.header.cells[x]))

    def _check_header(self) -> None:
        cells = self.header.cells
        for name in (cells[column] for column in self.columns):
            alike = (cells[column] for column in columns_named(self.header, [heading(name)]))
            if sum(bool(_UNIT.search(other)) == bool(_UNIT.search(name)) for other in alike) > 1:
                raise InputError(f"{self.path} has two columns named {name!r}; keep one.")
        by_axis = heading(cells[self.columns[0]]) in ("axis1", "centroid1")
        if by_axis and columns_named(self.header, ["axis2", "centroid2"]):
            raise InputError(f"{self.path} has three coordinates a point; name their columns page, y and x.")

    def _check_widths(self) -> None:
        for row in self.rows:
            if re.fullmatch(r"[+-]?\d[\d.,]*", row.cell(len(self.header.cells))):
                raise InputError(
                    f"{self.path}, line {row.line} has more cells than the header; "
                    "name every column, and write decimals with a point."
                )

    def _is_caption(self, row: Row) -> bool:
        def says(cell: str, axis: str) -> bool:
            return (
                cell == "-" or heading(cell) == axis or bool(_UNIT.search(cell) or _PIXEL_UNIT.search(cell))
            )

        cells = [row.cell(column) for column in self.columns]
        return all(map(says, cells, "xy")) and not re.search(r"\d", "".join(cells))

    def _is_point(self, row: Row) -> bool:
        """Not a comment, a note under the table or the header again."""
        if row.cells == self.header.cells or row.cells[0] == "#" or row.cells[0].startswith("# "):
            return False
        numeric = re.fullmatch(r"[\d.,+-]+", "".join(row.cell(column) for column in self.columns))
        return sum(map(bool, row.cells)) > 1 or bool(numeric)

    def _stated_unit(self, captions: list[Row]) -> str | None:
        """From the headings, a row of units or a column of them."""
        cells = {row.cell(column) for row in (self.header, *captions) for column in self.columns}
        cells |= {row.cell(c) for c in columns_named(self.header, ["unit", "units"]) for row in self.rows}
        found = (_UNIT.search(cell) or _PIXEL_UNIT.search(cell) for cell in cells)
        units = {unit_of(m[0]) or (m[0] if m.re is _UNIT else "px") for m in found if m}
        if len(units) > 1 or not units <= {"px", *METRES}:
            raise InputError(
                f"{self.path} gives coordinates in {' and '.join(sorted(units))}; convert them to pixels."
            )
        return next(iter(units), None)

    def numbers(self, columns: list[int]) -> np.ndarray:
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


def _without_statistics(rows: list[Row]) -> list[Row]:
    """Drop totals, and each run of rows such as Fiji's Mean, SD, Min and Max."""

    def statistic(row: Row) -> str | None:
        return next((word for word in map(heading, row.cells[:2]) if word in _STATISTICS), None)

    points = []
    for named, group in itertools.groupby(rows, lambda row: statistic(row) is not None):
        run = list(group)
        words = set(map(statistic, run))
        # Alone, one of these words in the second column may be a point's class.
        if not (named and len(words) == len(run) > 1 and words & set(SUMMARY_HEADINGS)):
            points += [row for row in run if heading(row.cells[0]) not in SUMMARY_HEADINGS]
    return points
