"""One column of a table of results, matched to the images by their ids."""

import csv
import os
import re
from collections.abc import Iterable, Mapping
from pathlib import Path
from typing import Any

import numpy as np

from .._errors import InputError, require
from .._messages import option, some, warn
from ..tables.reading import unescape
from .imageset import ImageSet
from .label_table import labels_from_table

TableLike = str | os.PathLike[str] | Mapping[str, Any]

_MISSING = {"None", "nan", "<NA>"}
_FEATURE_TABLE = re.compile(rb"id,.*,f0,f1,.*")


def read_column(table: TableLike, column: str, stack: ImageSet) -> np.ndarray:
    """Each image's value as text, with "" where the table gives none."""
    if not isinstance(table, str | os.PathLike):
        _check_names("The table", list(table), column)
        return _by_id("The table", zip(table["id"], table[column], strict=True), stack)
    path = Path(table).expanduser()
    with path.open("rb") as file:
        first_line = file.readline(2**20)
    if first_line.startswith(b"PAR1"):
        return _by_id(str(path), _parquet_pairs(path, column), stack)
    if path.suffix.lower() in (".npy", ".h5ad"):
        raise InputError(f"{path} is no CSV or Parquet table; write the table as one of those.")
    if _FEATURE_TABLE.match(first_line):
        return _by_id(str(path), _streamed_pairs(path, column), stack)
    try:
        return labels_from_table(path, column, stack.reader.catalog)
    except InputError as error:
        raise InputError(str(error).replace(option("label_column"), option("column"))) from error


def _parquet_pairs(path: Path, column: str) -> Iterable[tuple[object, object]]:
    parquet = require("pyarrow.parquet", "formats", f"Reading {path}")
    try:
        file = parquet.ParquetFile(path)
        _check_names(str(path), file.schema_arrow.names, column)
        columns = file.read(["id", column]).to_pydict()
    except InputError:
        raise
    except ValueError as error:
        raise InputError(f"{path} cannot be read ({error}); write it again.") from error
    return zip(columns["id"], columns[column], strict=True)


def _streamed_pairs(path: Path, column: str) -> Iterable[tuple[str, str]]:
    """A feature table has a thousand numbers a row, which the reader of label tables would hold as text."""
    with path.open(encoding="utf-8", errors="replace", newline="") as file:
        rows = csv.reader(file)
        _check_names(str(path), header := next(rows), column)
        place = header.index(column)
        try:
            for row in filter(any, rows):
                yield unescape(row[0].strip()), unescape(row[place].strip())
        except (IndexError, csv.Error):
            raise InputError(f"{path}, line {rows.line_num} is cut short; write the table again.") from None


def _check_names(name: str, names: list[str], column: str) -> None:
    for needed in ("id", column):
        if needed not in names:
            raise InputError(f"{name} has no column {needed!r}; its columns are {some(names, limit=12)}.")


def _by_id(name: str, pairs: Iterable[tuple[object, object]], stack: ImageSet) -> np.ndarray:
    rows = {own: row for row, own in enumerate(stack.ids.tolist())}
    found: dict[int, str] = {}
    strangers = []
    for own, value in pairs:
        text = "" if str(value) in _MISSING else str(value)
        if (row := rows.get(str(own))) is None:
            strangers.append(own)
        elif found.setdefault(row, text) != text:
            raise InputError(f"{name} gives {own} both {found[row]!r} and {text!r}; keep one row.")
    if not found:
        raise InputError(
            f"{name} names none of the images: its ids are like {some(strangers, 1)!r}, and theirs like "
            f"{str(stack.ids[0])!r}; give the images, and the masks or points, that the table was made from."
        )
    if strangers:
        warn(f"{len(strangers):,} of the rows of {name} match no image: {some(strangers)}.")
    return np.array([found.get(row, "") for row in range(len(rows))])
