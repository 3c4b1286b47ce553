"""The names of columns and groups, as people write them."""

import re
import unicodedata
from collections.abc import Sequence

import numpy as np
import pandas as pd

from ... import tables
from ..._errors import InputError

Columns = str | Sequence[str]


def listed(columns: Columns) -> list[str]:
    return [name.strip() for name in (columns.split(",") if isinstance(columns, str) else map(str, columns))]


def split_headings(table: pd.DataFrame, asked: Columns) -> list[str]:
    """Several headings may be given with commas between, unless that is one heading."""
    return [asked] if isinstance(asked, str) and asked in table else listed(asked)


def find_columns(table: pd.DataFrame, asked: Columns) -> list[str]:
    return list(dict.fromkeys(tables.find_column(table, name) for name in split_headings(table, asked)))


def joined(parts: list[pd.Series]) -> pd.Series:
    """One name of the ``parts`` that are not empty, such as ``taxol / 10``."""
    numbers, distinct = pd.factorize(pd.MultiIndex.from_arrays(parts))
    names = np.array([" / ".join(filter(None, cells)) for cells in distinct], object)
    return pd.Series(names[numbers], parts[0].index)


def equal(cells: pd.Series, asked: str) -> pd.Series:
    return cells.isin([cell for cell in cells.unique() if cell and _spelling(cell) == _spelling(asked)])


def one_spelling(found: tables.Join, cells: pd.Series, numbers: bool = True) -> pd.Series:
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


def natural(name: str) -> tuple[list[object], str]:
    """A key that sorts 2 µM before 10 µM."""
    pieces = re.split(r"(\d+(?:\.\d+)?)", name.casefold())
    return [float(piece) if k % 2 else piece for k, piece in enumerate(pieces)], name
