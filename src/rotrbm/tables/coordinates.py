"""The points of a coordinate table: their columns, their rows and their unit."""

import re
from dataclasses import dataclass

import numpy as np
import pandas as pd

from .._errors import InputError
from .._messages import option
from ..formats import METRES, unit_of
from .reading import (
    SUMMARY_HEADINGS,
    TableLike,
    cells_past_header,
    headed,
    read_table,
    table_name,
    to_numbers,
)
from .text import LENGTH_UNIT, heading

# The headings of x and y, best first: plain, Fiji, CellProfiler, QuPath, photutils, scikit-image, napari...
_FORMS = (
    *("{}", "{}px", "{}pixel", "{}pixels", "{}m", "locationcenter{}", "areashapecenter{}"),
    *("centroid{}", "centroid{}px", "{}centroid", "center{}", "centre{}", "{}center", "{}centre"),
    *("position{}", "{}position", "pos{}", "{}pos", "{}coord", "{}coordinate", "coordinate{}"),
    *("{}image", "{}winimage"),
)
_PAIRS = [(form.format("x"), form.format("y")) for form in _FORMS]
_PAIRS += [("centroid1", "centroid0"), ("axis1", "axis0"), ("col", "row"), ("column", "row")]
_FROM_ONE = ("ximage", "xwinimage")  # Source Extractor
# Fiji, TrackMate and Imaris head these columns alike, whether they hold pixels or the image's own unit.
_CALIBRATED = re.compile(r"XM?|POSITION_X|Position X")
_PIXEL_UNIT = re.compile(r"(?<![a-z])(px|pix|pixels?)(?![a-z])", re.IGNORECASE)
_STATISTICS = (*SUMMARY_HEADINGS, "sd", "std", "stdev", "stddev", "min", "max", "median", "count")


@dataclass(frozen=True, eq=False)
class Coordinates:
    #: The rows that are points, without the columns of x and y.
    table: pd.DataFrame
    #: x and y in ``unit``, which is None if nothing states it.
    centres: np.ndarray
    unit: str | None
    #: Whether they may be lengths all the same.
    may_be_calibrated: bool


def read_coordinates(
    source: TableLike, unit: str | None, encoding: str | None, key_column: str | None = None
) -> Coordinates:
    """Read a table of points. A ``unit`` overrides the one that the table states."""
    table = read_table(
        source, [name for pair in _PAIRS for name in pair], key_column=key_column, encoding=encoding
    )
    path = table_name(table)
    table = table.drop(columns=table.attrs.get("added", []))  # a point's row and column are no well
    if (axes := _axes(table)) is None:
        raise InputError(
            f"{path} has no columns named x and y; add a header row, with coordinates in pixels."
        )
    # Under the header may come the names again, in other words, and a row of units.
    is_caption = table[axes].map(_is_caption).all(axis=1).cummin()
    captions = table.loc[is_caption, axes]
    table = _points(table[~is_caption], axes)
    if table.empty:
        raise InputError(f"{path} has no rows under its header; give a row for each object.")
    if (too_wide := cells_past_header(table).str.fullmatch(r"[+-]?\d[\d.,]*")).any():
        raise InputError(
            f"{path}, line {too_wide.idxmax()} has more cells than the header; "
            "name every column, and write decimals with a point."
        )

    if unit is None:
        units = table[headed(table, ["unit", "units"])]
        unit = _stated_unit(path, {*axes, *captions.to_numpy().flat, *units.to_numpy().flat})
    else:
        unit = _parse_unit(str(unit))
    centres = to_numbers(table, axes)
    if heading(axes[0]) in _FROM_ONE:
        centres -= 1
    # A pixel's index and its centre are whole or half, which lengths hardly ever all are.
    may_be_calibrated = bool(np.any(2 * centres % 1) and _CALIBRATED.fullmatch(axes[0]))
    return Coordinates(table.drop(columns=axes), centres, unit, may_be_calibrated)


def positions_in(table: pd.DataFrame) -> np.ndarray | None:
    """The x and y of each row, with NaN where they are missing; None if the table has no such columns."""
    try:
        axes = _axes(table)
        if axes is None or heading(axes[1]) == "row":  # which is more often a plate's
            return None
        given = table[axes].ne("").all(axis=1).to_numpy()
        positions = np.full((len(table), 2), np.nan)
        positions[given] = to_numbers(table[given], axes)
    except InputError:
        return None
    return positions


def _axes(table: pd.DataFrame) -> list[str] | None:
    """The columns of x and y. Those in pixels come before those in a unit of length."""
    for in_lengths in (False, True):
        names = [name for name in table.columns if bool(LENGTH_UNIT.search(name)) == in_lengths]
        headings = [heading(LENGTH_UNIT.sub("", name)) for name in names]
        for x, y in _PAIRS:
            if x not in headings or y not in headings:
                continue
            axes = [names[headings.index(x)], names[headings.index(y)]]
            if headings.count(x) + headings.count(y) > 2:
                raise InputError(f"{table_name(table)} has two columns for {' or '.join(axes)}; keep one.")
            if x in ("axis1", "centroid1") and {"axis2", "centroid2"} & set(headings):
                raise InputError(
                    f"{table_name(table)} has three coordinates a point; name their columns page, y and x."
                )
            return axes
    return None


def _is_caption(cell: str) -> bool:
    is_unit = cell == "-" or LENGTH_UNIT.search(cell) or _PIXEL_UNIT.search(cell)
    return bool(is_unit or heading(cell) in ("x", "y")) and not re.search(r"\d", cell)


def _points(table: pd.DataFrame, axes: list[str]) -> pd.DataFrame:
    """The rows that are not comments, notes, totals, or a run such as Fiji's Mean, SD, Min and Max."""
    first = table.iloc[:, 0]
    has_number = (table[axes[0]] + table[axes[1]]).str.fullmatch(r"[\d.,+-]+")
    is_note = table.ne("").sum(axis=1).le(1) & ~has_number
    table = table[~(is_note | first.str.match(r"#( |$)"))]

    first, second = (table.iloc[:, column].map(heading) for column in (0, 1))
    words = first.where(first.isin(_STATISTICS), second)
    is_statistic = words.isin(_STATISTICS)
    runs = (~is_statistic).cumsum()
    summary = set(table.index[first.isin(SUMMARY_HEADINGS)])
    for _, run in words[is_statistic].groupby(runs):
        # Alone, one of these words in the second column may be a point's class.
        if len(run) > 1 and run.is_unique and run.isin(SUMMARY_HEADINGS).any():
            summary.update(run.index)
    return table.drop(list(summary))


def _stated_unit(path: object, cells: set[str]) -> str | None:
    units = set()
    for cell in cells:
        if length := LENGTH_UNIT.search(cell):
            units.add(unit_of(length[0]) or length[0])
        elif _PIXEL_UNIT.search(cell):
            units.add("px")
    if len(units) > 1 or not units <= {"px", *METRES}:
        raise InputError(
            f"{path} gives coordinates in {' and '.join(sorted(units))}; convert them to pixels."
        )
    return next(iter(units), None)


def _parse_unit(word: str) -> str:
    unit = "px" if _PIXEL_UNIT.fullmatch(word.strip()) else unit_of(word)
    if not unit:
        raise InputError(
            f"{option('points_unit', word)} is not understood; give px, µm, nm or another length."
        )
    return unit
