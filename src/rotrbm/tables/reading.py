"""Tables as people, spreadsheets and other programs save them, read into DataFrames of text."""

import csv
import io
import os
import re
import zipfile
from collections import Counter
from collections.abc import Callable, Collection, Mapping, Sequence
from pathlib import Path
from typing import Any, TypeAlias

import chardet
import numpy as np
import pandas as pd

from .._errors import InputError, require
from .._messages import option, some
from ..formats import without_suffix
from .plate_maps import from_grids, has_grid, wells_of
from .text import LENGTH_UNIT, clean, decimal_marks, heading, parse_number, plain_digits, plain_heading
from .workbooks import read_workbook

TableLike: TypeAlias = str | os.PathLike[str] | Mapping[str, Any] | pd.DataFrame

FILE_HEADINGS = (
    *("filename", "file", "image", "imagename", "imagefile", "img"),
    *("path", "filepath", "imagepath", "micrograph", "imgfilename"),
)
IMAGE_HEADINGS = (*FILE_HEADINGS, "name", "id", "imageid")
WELL_HEADINGS = ("well", "wellid", "wellname", "wellposition")
PLATE_HEADINGS = ("plate", "plateid", "platename", "barcode", "platebarcode")
ROW_HEADINGS = ("row", "wellrow", "platerow")
COLUMN_HEADINGS = ("column", "col", "wellcolumn", "wellcol", "platecolumn", "platecol")
#: In three groups, from the surest to the least sure.
LABEL_HEADINGS = (
    ("label", "labels"),
    (
        "class",
        "classname",
        "classlabel",
        "labelname",
        "category",
        "classification",
        "objectannotationcategory",
    ),
    ("type", "celltype", "species", "taxon", "phenotype", "kind", "target", "annotation"),
)
REMARK_HEADINGS = ("remark", "remarks", "note", "notes", "comment", "comments", "date", "time")
SUMMARY_HEADINGS = ("total", "sum", "mean", "average")

_KNOWN_HEADINGS = {*IMAGE_HEADINGS, *WELL_HEADINGS, *ROW_HEADINGS, *COLUMN_HEADINGS}.union(*LABEL_HEADINGS)
_SEPARATORS = "\t;|, "  # of two that fit equally, the one that is rarer in plain text comes first
_ENCODINGS = [
    "utf-8",
    "utf-8-sig",
    "utf-16",
    "utf-16-le",
    "utf-16-be",
    "utf-32",
    "cp1252",
    "mac-roman",
    "cp1251",
]
_ECOTAXA_TYPES = ("[t]", "[f]", "")  # its second row says which columns are text
_HEADER_WITHIN = 200
_MOST_BYTES = 2 * 10**9
_FEATURE_TABLE = re.compile(rb"id,(.*,)?f0,f1,")

_Rows = dict[int, list[str]]  # by line, each without the empty cells at its end
_NamesImage = Callable[[str], object]


def read_table(
    source: TableLike,
    expected: Sequence[str] = (),
    *,
    key_column: str | None = None,
    encoding: str | None = None,
    names_image: _NamesImage | None = None,
) -> pd.DataFrame:
    """Read a table as text, so that the well ``01`` stays apart from the well ``1``.

    Parameters
    ----------
    source : path, DataFrame, or dict of columns
        A file is CSV or its kin, an ``.xlsx`` workbook, or Parquet.
    expected : sequence of str
        Headings that help to tell the header from the titles above it. Of the features ``f0``, ``f1``...
        of a feature table, only these are read.
    key_column : str, optional
        The heading or the number of the column that `join` is to use. Of several with commas between them,
        it is the first that the table has.
    encoding : str, optional
        By default it is detected.
    names_image : callable, optional
        Says whether a cell names an image. With it, a table needs no header.

    Returns
    -------
    DataFrame
        Indexed by line, with "" for a missing value. A column whose heading is empty or repeated has its
        place added, as in ``dose (column 4)``. A plate map has a column of wells, whatever its layout.
    """
    keys = [] if key_column is None else [str(key_column), *map(str.strip, str(key_column).split(","))]
    if isinstance(source, str | os.PathLike):
        name = os.fspath(source)
        try:
            table = _read_file(Path(source).expanduser(), expected, keys, encoding, names_image)
        except OSError as error:
            raise InputError(f"{name} cannot be read ({error.strerror}); give a table's path.") from error
    else:
        name = "The table"
        table = _from_columns(source, expected)
    if table.empty:
        raise InputError(f"{name} has no rows under its header; give a row for each image, object or well.")
    table.attrs["name"] = name
    table = _with_wells(table)
    if keys:
        table.attrs["key"] = _key_column(table, keys)
    return table


def _key_column(table: pd.DataFrame, keys: list[str]) -> str:
    for key in keys:
        if columns_called(table, key):
            return find_column(table, key)
        if key.isdecimal() and 1 <= int(key) <= table.shape[1]:
            return str(table.columns[int(key) - 1])
    raise InputError(
        f"{table_name(table)} has no column {keys[0]!r}, but {some(list(table), 12)}; "
        f"give {option('key_column')} a column of each table, with commas between them."
    )


def table_name(table: pd.DataFrame) -> str:
    """What messages call a table."""
    return str(table.attrs.get("name", "The table"))


def headed(table: pd.DataFrame, headings: Collection[str]) -> list[str]:
    """The columns whose `plain_heading` is one of ``headings``."""
    return [name for name in table.columns if plain_heading(name) in headings]


def columns_called(table: pd.DataFrame, asked: str) -> list[str]:
    """The columns that a user may mean by ``asked``: those that are spelt most like it."""
    for spelling in (lambda name: name.partition(" (column ")[0], heading, plain_heading):
        if found := [name for name in table.columns if spelling(name) == spelling(asked) != ""]:
            return found
    return []


def find_column(table: pd.DataFrame, asked: str) -> str:
    """The one column that a user means by ``asked``."""
    found = columns_called(table, asked)
    if len(found) > 1:
        raise InputError(f"{table_name(table)} has {len(found)} columns named {asked!r}; rename all but one.")
    if not found:
        choices = some([name for name in table.columns if heading(name)], limit=12)
        raise InputError(f"{table_name(table)} has no column {asked!r}; its columns are {choices}.")
    return found[0]


def to_numbers(table: pd.DataFrame, columns: Sequence[str]) -> np.ndarray:
    """The numbers in some columns, of shape (rows, columns), with either decimal mark."""
    cells = table[list(columns)].to_numpy()
    plain = [plain_digits(cell) for cell in cells.flat]
    marks = decimal_marks(plain)
    numbers = np.empty(cells.shape)
    for (row, column), cell in zip(np.ndindex(cells.shape), plain, strict=True):
        try:
            numbers[row, column] = parse_number(cell, marks)
        except ValueError as error:
            where = f"{table_name(table)}, line {table.index[row]}"
            shown = repr(cells[row, column]) if cell else "a missing value"
            raise InputError(f"{where}: {columns[column]} is {shown}, {error}.") from None
    return numbers


def cells_past_header(table: pd.DataFrame) -> pd.Series:
    """What each row of a text file holds just past its header, as it does if a value holds the separator."""
    return table.get(table.attrs.get("past_header"), pd.Series("", table.index))


def _read_file(
    path: Path, values: Sequence[str], keys: list[str], encoding: str | None, names_image: _NamesImage | None
) -> pd.DataFrame:
    expected = [*values, *(key for key in keys if not key.isdecimal())]
    with path.open("rb") as file:
        start = file.readline(2**20)
    if start.startswith(b"PAR1"):
        return _read_parquet(path, expected)
    if path.suffix.lower() in (".npy", ".h5ad") or start.startswith(b"\xd0\xcf\x11\xe0"):
        raise InputError(f"{path} is no CSV, .xlsx or Parquet table; save it as CSV.")
    if _FEATURE_TABLE.match(start):
        return _read_features(path, expected)
    _check_size(path, path.stat().st_size)
    is_workbook = start.startswith(b"PK\x03\x04")
    sheets = _read_workbook(path) if is_workbook else {"": _read_text(path, expected, encoding)}
    sheets = {name: cells for name, cells in sheets.items() if not cells.empty}
    if not sheets:
        raise InputError(f"{path} is empty; give a table with a row for each image.")

    lists = {name: cells for name, cells in sheets.items() if not has_grid(cells)}
    merits = {name: _best_header(_first_rows(cells), expected)[0] for name, cells in lists.items()}
    # Beside a list of wells, a grid is only a picture of it. Beside notes, it is the table.
    if len(lists) < len(sheets) and max(merits.values(), default=0) < 2 + bool(values):
        return from_grids(path, sheets, values)
    best = [name for name in lists if merits[name] == max(merits.values())]
    tables = {name: _under_header(lists[name], expected, names_image, is_workbook) for name in best}
    return _stacked(path, tables)


def _under_header(
    cells: pd.DataFrame, expected: Sequence[str], names_image: _NamesImage | None, is_workbook: bool
) -> pd.DataFrame:
    rows = _first_rows(cells)
    line = _header_line(rows, expected, names_image)
    header = rows.get(line, [])
    body = cells.loc[line + 1 :]
    if header[:1] == ["#"] and body.iloc[:, len(header) - 1].eq("").all():
        header = header[1:]  # NumPy writes the header as a comment, whose mark stands over no column
    elif header:
        body = body[body.ne(cells.loc[line]).any(axis=1)]  # files that were joined repeat the header
    body = body[~body.isin(_ECOTAXA_TYPES).all(axis=1)]
    table = body.set_axis(_distinct(header + [""] * (body.shape[1] - len(header))), axis=1)
    if 0 < len(header) < table.shape[1] and not is_workbook:
        table.attrs["past_header"] = table.columns[len(header)]
    return table


def _stacked(path: Path, sheets: dict[str, pd.DataFrame]) -> pd.DataFrame:
    """The sheets that could each be the table, as one. Sheets of wells are plates."""
    first = max(sheets.values(), key=len)
    if len(sheets) == 1:
        return first
    if any(set(sheet) != set(first) for sheet in sheets.values()):
        raise InputError(
            f"{path} has several sheets that could be the table ({some(list(sheets))}); keep one."
        )
    are_plates = headed(first, (*WELL_HEADINGS, *ROW_HEADINGS)) and not headed(first, PLATE_HEADINGS)
    parts = []
    for name, sheet in sheets.items():
        part = sheet.set_axis([f"{line} of {name}" for line in sheet.index])
        parts.append(part.assign(plate=name) if are_plates else part)
    return pd.concat(parts)


def _with_wells(table: pd.DataFrame) -> pd.DataFrame:
    """Add the column ``well`` to a table that gives the row and the column of each."""
    rows = headed(table, ROW_HEADINGS)
    columns = headed(table, COLUMN_HEADINGS)
    if not rows or not columns or headed(table, WELL_HEADINGS):
        return table
    # Beside the names of files, numbered rows and columns are as often those of a slide's tiles.
    if headed(table, FILE_HEADINGS) and table[rows[0]].str.isdecimal().any():
        return table
    wells = wells_of(table[rows[0]], table[columns[0]])
    if 2 * wells.ne("").sum() >= len(table):
        table = table.assign(well=wells)
        table.attrs["added"] = ["well"]
    return table


def _check_size(path: Path, size: int) -> None:
    if size > _MOST_BYTES:
        raise InputError(f"{path} is over the limit of 2 GB for a table; keep only the columns needed.")


def _from_columns(columns: Mapping[str, Any] | pd.DataFrame, expected: Sequence[str]) -> pd.DataFrame:
    try:
        if not isinstance(columns, pd.DataFrame):
            columns = pd.DataFrame({name: list(values) for name, values in columns.items()}, dtype=object)
    except (AttributeError, TypeError, ValueError):
        raise InputError("A table must be a path, a DataFrame, or a dict of columns of one length.") from None
    if columns.index.name not in columns and (any(columns.index.names) or columns.index.dtype.kind == "O"):
        columns = columns.reset_index()
    columns = columns.set_axis(_distinct([str(name).strip() for name in columns]), axis=1)
    columns = columns[_without_features(list(columns), expected)]
    text = {name: [clean(str(value)) for value in values.array] for name, values in columns.items()}
    table = pd.DataFrame(text, index=range(1, len(columns) + 1), dtype=object)
    return table.mask(columns.isna().to_numpy(), "")


def _without_features(names: list[str], expected: Sequence[str]) -> list[str]:
    """A feature table has a thousand numbers a row, which must not be held as text to get one column."""
    if "f0" not in names:
        return names
    return [name for name in names if name in expected or not re.fullmatch(r"f\d+", name)]


def _read_parquet(path: Path, expected: Sequence[str]) -> pd.DataFrame:
    parquet = require("pyarrow.parquet", "formats", f"Reading {path}")
    try:
        names = _without_features(parquet.read_schema(path).names, expected)
        columns = parquet.read_table(path, columns=names).to_pandas(integer_object_nulls=True)
    except ValueError as error:
        raise InputError(f"{path} cannot be read ({error}); write it again.") from error
    return _from_columns(columns, expected)


def _read_features(path: Path, expected: Sequence[str]) -> pd.DataFrame:
    """A CSV file of `TableWriter`, which is streamed."""
    options = {"dtype": object, "na_filter": False, "encoding_errors": "replace", "index_col": False}
    try:
        names = list(pd.read_csv(path, nrows=0, **options))
        columns = pd.read_csv(path, usecols=[*_without_features(names, expected), names[-1]], **options)
    except ValueError as error:
        raise InputError(f"{path} cannot be read ({error}); write it again.") from error
    columns.index += 2
    columns = columns[columns["id"] != ""]
    if (cut := columns.index[columns[names[-1]] == ""]).size and names[-1].startswith("f"):
        raise InputError(f"{path}, line {cut[0]} is cut short; write the table again.")
    return columns[_without_features(names, expected)].map(clean)


def _read_workbook(path: Path) -> dict[str, pd.DataFrame]:
    try:
        with zipfile.ZipFile(path) as archive:
            _check_size(path, sum(member.file_size for member in archive.infolist()))
            sheets = read_workbook(path, archive)
    except InputError:
        raise
    except Exception as error:  # on a damaged or foreign archive, openpyxl raises nearly every type there is
        raise InputError(f"{path} cannot be read as a workbook ({error}); save it as CSV.") from error
    return {name: _cleaned(sheet) for name, sheet in sheets.items()}


def _read_text(path: Path, expected: Sequence[str], encoding: str | None) -> pd.DataFrame:
    text = _with_plain_header(re.sub(r"\r\n?", "\n", _decode(path, encoding)))
    separators = _SEPARATORS
    if declared := re.match(r'"?sep=(.)"?[,;\t]*(?=\n)', text, re.IGNORECASE):  # a line for Excel
        separators = declared[1]
        text = text[declared.end() :]
    lines = text.split("\n")
    try:
        separator = max(separators, key=lambda one: _fit(lines[:_HEADER_WITHIN], one, expected))
        # pandas must be told the greatest width, since a title or a note has fewer cells than a row.
        width = 1 + max(len(line.split()) if separator == " " else line.count(separator) for line in lines)
        if width * len(lines) > 100 * len(text) + 10**6:
            raise InputError(f"{path} is not a table, since its lines differ too much in length.")
        options = {"dtype": object, "na_filter": False, "skip_blank_lines": False, "skipinitialspace": True}
        cells = pd.read_csv(io.BytesIO(text.encode()), sep=separator, names=range(width), **options)
        if text.count('"') % 2 and any("\n" in cell.rstrip() for cell in cells.to_numpy().flat):
            raise csv.Error("a quoted cell runs over several lines")
    except (csv.Error, pd.errors.ParserError) as error:
        cause = str(error).strip()
        raise InputError(f"{path} is not a table ({cause}); look for a quotation mark left open.") from error
    return _cleaned(cells)


def _cells_beyond_ascii(content: bytes) -> bytes:
    """What shows a table's encoding. Its file names and numbers would drown a few accented words."""
    if b"\0" in content:  # UTF-16 cannot be cut at single bytes
        return content
    lines = (line for line in content.splitlines() if not line.isascii())
    cells = (cell for line in lines for cell in re.split(rb"[,;\t]", line) if not cell.isascii())
    return b" ".join(dict.fromkeys(cells)) + b" "


def _decode(path: Path, encoding: str | None) -> str:
    content = path.read_bytes()
    if encoding is None:
        sample = _cells_beyond_ascii(content)
        encoding = chardet.detect(sample, max_bytes=len(sample) + 1, include_encodings=_ENCODINGS)["encoding"]
    cure = f'save it as "CSV UTF-8", or name its encoding with {option("encoding")}'
    try:
        text = content.decode(encoding or "utf-8").removeprefix("\ufeff").rstrip("\0")
    except LookupError:
        raise InputError(f"{option('encoding', encoding)} is no encoding; give one such as cp1252.") from None
    except UnicodeError:
        raise InputError(f"{path} is not text in {encoding or 'a known encoding'}; {cure}.") from None
    if "\0" in text:
        raise InputError(f"{path} holds NUL characters, so it is damaged or is no text; {cure}.")
    return text


def _with_plain_header(text: str) -> str:
    """Turn Source Extractor's numbered list of columns into a header row, on the list's last line."""
    if not (listing := re.match(r"(# +\d+ [A-Z]\w*\b.*\n)+", text)):
        return text
    names = {int(place): name for place, name in re.findall(r"^# +(\d{1,4}) (\w+)", listing[0], re.MULTILINE)}
    body = text[listing.end() :]
    width = len(body.partition("\n")[0].split())
    if 1 not in names or max(names) > width:
        return text
    header = " ".join(names.get(place, "-") for place in range(1, width + 1))  # a vector spans several
    return "\n" * (listing[0].count("\n") - 1) + header + "\n" + body


def _fit(lines: list[str], separator: str, expected: Sequence[str]) -> tuple[bool, float]:
    """How well a separator splits the first lines: whether it gives a header, and how even the rows are."""
    split = csv.reader(lines, delimiter=separator, skipinitialspace=True)
    rows = {line: [clean(cell) for cell in cells] for line, cells in enumerate(split) if any(cells)}
    merit, header_line = _best_header(rows, expected)
    below = [len(cells) > 1 for line, cells in rows.items() if line >= header_line]
    has_header = merit > 0 and 2 * sum(below) > len(below)

    wide = [cells for cells in rows.values() if len(cells) > 1]
    even = max(Counter(map(len, wide)).values(), default=0)
    file_names = sum(any(without_suffix(cell) != cell for cell in cells) for cells in wide)
    # Spaces also stand between the words of titles, names and labels.
    weight = 0.5 if separator == " " else 1
    return has_header, weight * (even + file_names)


def _cleaned(cells: pd.DataFrame) -> pd.DataFrame:
    """Clean cells that are indexed by line, without empty rows, and without empty columns at the end."""
    cells = cells.map(clean).astype(object)
    cells.index += 1
    filled = cells.ne("")
    width = len(np.trim_zeros(filled.any().to_numpy(), "b"))
    return cells.loc[filled.any(axis=1)].iloc[:, :width]


def _first_rows(cells: pd.DataFrame) -> _Rows:
    rows = {line: values for line, *values in cells.head(_HEADER_WITHIN).itertuples(name=None)}
    for values in rows.values():
        while not values[-1]:
            values.pop()
    return rows


def _best_header(rows: _Rows, expected: Sequence[str]) -> tuple[int, int]:
    """The merit and the line of the row with the most headings that are known. Expected ones count double."""
    wanted = set(map(plain_heading, expected)) - {""}

    def merit(cells: list[str]) -> int:
        words = {plain_heading(form) for cell in cells for form in (cell, LENGTH_UNIT.sub("", cell))}
        return 2 * len(words & wanted) + len(words & _KNOWN_HEADINGS - wanted)

    merits = {line: (merit(cells), len(cells)) for line, cells in rows.items() if len(cells) > 1}
    line = max(merits, key=merits.__getitem__, default=0)
    return (merits[line][0] if merits else 0), line


def _header_line(rows: _Rows, expected: Sequence[str], names_image: _NamesImage | None) -> int:
    """The line of the header, or 0 if there is none."""
    merit, line = _best_header(rows, expected)
    if merit > 1 or names_image is None:
        return line or min(rows)

    # One known word may be a label, so the header must then stand above the first image.
    above: _Rows = {}
    column = 0
    for line, cells in rows.items():
        naming = [place for place, cell in enumerate(cells) if names_image(cell)]
        if naming and len(cells) > 1:
            column = naming[0]
            break
        above[line] = cells
    merit, line = _best_header(above, expected)
    if merit or len(above) == len(rows):
        return line
    # Rows for images that are not here look like file names. A header in any language does not.
    wordy = [
        line
        for line, cells in above.items()
        if len(cells) > max(1, column) and not re.search(r"\.\w{2,5}$|\d", cells[column])
    ]
    return max(wordy, default=0)


def _distinct(header: list[str]) -> list[str]:
    names: dict[str, None] = {}
    for place, name in enumerate(header, 1):
        names[name if name and name not in names else f"{name} (column {place})".lstrip()] = None
    return list(names)
