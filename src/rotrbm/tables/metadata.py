"""A table that describes the images, as text, with its columns found by name."""

import os
import re
import unicodedata
from collections.abc import Collection, Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from .._errors import InputError
from .._messages import some
from .reading import IMAGE_HEADINGS, Row, heading, read_rows
from .text import _MISSING

MetadataLike = str | os.PathLike[str] | Mapping[str, Any]

WELL_HEADINGS = ("well", "wellid", "wellname", "wellposition")
PLATE_HEADINGS = ("plate", "plateid", "platename", "barcode", "platebarcode")
_HEADER_WITHIN = 100


def plain_heading(cell: str) -> str:
    """A column's `heading`, without the prefixes of CellProfiler and pycytominer."""
    return re.sub(r"^(image(?=metadata|filename.|pathname|url))?(metadata(?=.))?", "", heading(cell))


@dataclass(frozen=True)
class Metadata:
    """``name`` is what messages call the table."""

    name: str
    header: Row
    rows: list[Row]

    def column(self, asked: str) -> int:
        if len(found := _columns_called(self.header, asked)) > 1:
            raise InputError(f"{self.name} has {len(found)} columns named {asked!r}; rename all but one.")
        if not found:
            choices = some([cell for cell in self.header.cells if cell], limit=12)
            raise InputError(f"{self.name} has no column {asked!r}; its columns are {choices}.")
        return found[0]

    def has(self, asked: str) -> bool:
        return bool(_columns_called(self.header, asked))

    def headed(self, headings: Collection[str]) -> list[int]:
        return [column for column, cell in enumerate(self.header.cells) if plain_heading(cell) in headings]

    def values(self, column: int) -> list[str]:
        """With "" for one that is missing."""
        cells = (row.cell(column) for row in self.rows)
        return ["" if cell in _MISSING else unicodedata.normalize("NFC", cell) for cell in cells]


def read_metadata(source: MetadataLike, needed: str) -> Metadata:
    """The table in a file or a mapping of columns. Its header is the row that names the column ``needed``."""
    if not isinstance(source, str | os.PathLike):
        return _from_columns(source)
    rows = read_rows(Path(source).expanduser(), lambda rows: _merit(_header(rows, needed), needed)[0])
    header = _header(rows, needed)
    body = [row for row in rows if row.line > header.line and row.cells != header.cells]
    table = Metadata(os.fspath(source), header, body)
    table.column(needed)
    if not table.rows:
        raise InputError(f"{source} has no rows under its header; give a row for each image or well.")
    return table


def _from_columns(columns: Mapping[str, Any]) -> Metadata:
    try:
        named = {str(name): list(values) for name, values in columns.items()}
        cells = list(zip(*named.values(), strict=True))
    except (AttributeError, TypeError, ValueError):
        raise InputError(
            "metadata must be a path, a DataFrame, or a dict of columns of one length."
        ) from None
    rows = [Row(line, _as_text(row)) for line, row in enumerate(cells, 1)]
    return Metadata("The metadata", Row(0, list(named)), rows)


def _as_text(values: Sequence[object]) -> list[str]:
    return ["" if value is None else str(value).strip() for value in values]


def _columns_called(header: Row, asked: str) -> list[int]:
    for form in (str, heading, plain_heading):
        if found := [k for k, cell in enumerate(header.cells) if form(cell) == form(asked) != ""]:
            return found
    return []


def _header(rows: list[Row], needed: str) -> Row:
    return max(rows[:_HEADER_WITHIN], key=lambda row: _merit(row, needed), default=Row(0, []))


def _merit(row: Row, needed: str) -> tuple[int, int]:
    """How much ``row`` looks like the header. A title above it has fewer known words, or fewer cells."""
    known = any(plain_heading(cell) in (*IMAGE_HEADINGS, *WELL_HEADINGS) for cell in row.cells)
    return (len(row.cells) > 1) * (2 * bool(_columns_called(row, needed)) + known), len(row.cells)
