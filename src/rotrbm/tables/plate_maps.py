"""Plate maps that give a well by its row and column, or that are drawn as the plate itself."""

import itertools
import re
from collections.abc import Collection, Iterator
from typing import NamedTuple

import pandas as pd

from .._errors import InputError
from .text import plain_heading
from .wells import ROW_NAMES, well_name

_MOST_CELLS = 10**6  # of a sheet that may hold grids
_LEAST_COLUMNS = 3  # of a 6-well plate
_PLATE = re.compile(r"plate[\W_]*(\d+|(?<=[\W_])[a-z])", re.IGNORECASE)
# What stands in a grid's corner, or on a sheet's tab, without naming a variable.
_NO_NAME = re.compile(
    r"(rows?|wells?)?(col|columns?)?|(plate)?(map|layout)|plate|(sheet|tabelle|feuil|hoja|foglio|blad|лист)\d*"
)


class _Grid(NamedTuple):
    sheet: str
    corner: str
    title: str
    values: dict[str, str]  # by well


def wells_of(rows: pd.Series, columns: pd.Series) -> pd.Series:
    """The well at each row, a letter or a number, and column; "" where those give none."""
    letters = rows.replace({str(number): name for number, name in enumerate(ROW_NAMES, 1)})
    numbers = columns.str.replace(r"[.,]0+$", "", regex=True)
    return (letters + numbers).map(well_name).astype(object)


def has_grid(cells: pd.DataFrame) -> bool:
    return any(_grids("", cells))


def from_grids(source: object, sheets: dict[str, pd.DataFrame], expected: Collection[str]) -> pd.DataFrame:
    """A table with a row for each well that has a value, and a column for each variable that has a grid."""
    grids = [grid for sheet, cells in sheets.items() for grid in _grids(sheet, cells)]
    per_sheet = pd.Series([grid.sheet for grid in grids]).value_counts()
    wanted = set(map(plain_heading, expected))
    named = [_names(grid, wanted, alone=per_sheet[grid.sheet] == 1) for grid in grids]
    if len(set(named)) < len(named):  # the sheets repeat their variables, so each is a plate
        named = [(plate or grid.sheet, name) for grid, (plate, name) in zip(grids, named, strict=True)]
    if len(set(named)) < len(named):
        raise InputError(f"{source} has several grids under one name; write what each holds in its corner.")

    plates = list(dict.fromkeys(plate for plate, _ in named if plate))
    # A lone grid needs no name, since it can only hold what is asked for.
    default = next(iter(expected), "value") if len({name for _, name in named}) == 1 else "value"
    columns: dict[str, dict[tuple[str, str], str]] = {}
    for grid, (own, name) in zip(grids, named, strict=True):
        for plate in [own] if own else plates or [""]:  # a grid of no plate holds for them all
            values = {(plate, well): value for well, value in grid.values.items() if value}
            columns.setdefault(name or default, {}).update(values)
    places = sorted(set().union(*columns.values()))
    table = {"plate": [plate for plate, _ in places]} if plates else {}
    table["well"] = [well for _, well in places]
    table |= {name: [values.get(place, "") for place in places] for name, values in columns.items()}
    # A well has a line in each grid, so messages speak of the "line for B03".
    return pd.DataFrame(table, ["for " + " ".join(place).strip() for place in places], dtype=object)


def _names(grid: _Grid, wanted: set[str], alone: bool) -> tuple[str, str]:
    """The plate and the variable of a grid, each "" if nothing names it."""
    names = [grid.corner, grid.sheet, grid.title] if alone else [grid.corner, grid.title, grid.sheet]
    plate = next(filter(_PLATE.fullmatch, names), "")
    names = [
        name for name in names if not _PLATE.fullmatch(name) and not _NO_NAME.fullmatch(plain_heading(name))
    ]
    asked = [name for name in names if plain_heading(name) in wanted]
    return plate, next(iter(asked + names), "")


def _grids(sheet: str, cells: pd.DataFrame) -> Iterator[_Grid]:
    """Each block that has the numbers of columns along its top, and the letters of rows down its side."""
    rows = cells.to_numpy().tolist() if cells.size <= _MOST_CELLS else []
    for top, (row, below) in enumerate(itertools.pairwise(rows)):
        for left, cell in enumerate(below):
            if cell.upper() not in ROW_NAMES or row[left].upper() in ROW_NAMES:
                continue
            numbers = _run([number.lstrip("0") for number in row[left + 1 :]], [str(n) for n in range(1, 49)])
            letters = _run([one[left].upper() for one in rows[top + 1 : top + 33]], list(ROW_NAMES))
            if len(numbers) < _LEAST_COLUMNS or len(letters) < 2:
                continue
            values = {
                well_name(letter + number): rows[top + down][left + across]
                for down, letter in enumerate(letters, 1)
                for across, number in enumerate(numbers, 1)
            }
            # A title stands alone over its grid, unlike the last row of a grid above.
            above = set(rows[top - 1][left : left + len(numbers) + 1]) - {""} if top else set()
            title = above.pop() if len(above) == 1 else ""
            yield _Grid(sheet, row[left], "" if title in ROW_NAMES else title.rstrip(":"), values)


def _run(cells: list[str], order: list[str]) -> list[str]:
    """The first cells, as far as they follow each other in ``order``."""
    if not cells or cells[0] not in order:
        return []
    pairs = zip(cells, order[order.index(cells[0]) :], strict=False)
    return [cell for cell, _ in itertools.takewhile(lambda pair: pair[0] == pair[1], pairs)]
