"""Text tables as people and spreadsheets save them, and the escape that keeps text from being a formula."""

import csv
import io
import itertools
import math
import os
import re
import unicodedata
from collections.abc import Callable, Collection, Iterator
from contextlib import suppress
from pathlib import Path
from typing import NamedTuple

import chardet

from .._errors import InputError

_FORMULA = re.compile(r"'*(\s*[=+\-@]|[\t\r])")
_NUMBER = re.compile(r"[+-]\d+(\.\d+)?")
_SEPARATORS = ",;\t| "
_ENCODINGS = ["utf-8", "utf-8-sig", "utf-16", "utf-16-le", "utf-16-be", "utf-32", "cp1252"]
_TRIAL_ROWS = 2000
_MOST_BYTES = 2 * 10**9

IMAGE_HEADINGS = (
    *("id", "imageid", "filename", "file", "image", "imagename", "imagefile", "img"),
    *("path", "filepath", "imagepath", "name", "micrograph"),
)
SUMMARY_HEADINGS = ("total", "sum", "mean", "average")


class Row(NamedTuple):
    line: int
    cells: list[str]

    def cell(self, column: int) -> str:
        return self.cells[column] if column < len(self.cells) else ""


def escape(text: str) -> str:
    """Put ``'`` before text that a spreadsheet would run, and before text that looks escaped already."""
    return "'" + text if _FORMULA.match(text) and not _NUMBER.fullmatch(text) else text


def unescape(text: str) -> str:
    return text[1:] if text.startswith("'") and _FORMULA.match(text, 1) else text


def heading(cell: str) -> str:
    """A column's name without case, spaces, punctuation or a remark in brackets."""
    return re.sub(
        r"[\W_]+", "", re.sub(r"[(\[].*[)\]]|\*", "", unicodedata.normalize("NFKC", cell).casefold())
    )


def columns_named(header: Row, names: Collection[str]) -> list[int]:
    return [column for column, cell in enumerate(header.cells) if heading(cell) in names]


def read_rows(path: str | os.PathLike[str], score: Callable[[list[Row]], float]) -> list[Row]:
    """The rows that are not empty, split by the separator whose first rows score best."""
    text = _with_plain_header(_read_text(path))
    separators = _SEPARATORS
    if declared := re.match(r'"?sep=(.)"?[,;\t]*\r?\n', text, re.IGNORECASE):
        separators, text = declared[1], "\n" + text[declared.end() :]

    def merit(separator: str) -> tuple[float, bool]:
        try:
            rows = list(itertools.islice(_split(text, separator), _TRIAL_ROWS))
        except csv.Error:
            return math.inf, False  # the cause is reported below
        several = sum(len(row.cells) > 1 for row in rows) > len(rows) / 2
        return score(rows), several

    try:
        rows = list(_split(text, max(separators, key=merit)))
    except csv.Error as error:
        raise InputError(f"{path} is not a table ({error}); look for a quotation mark left open.") from error
    if not rows:
        raise InputError(f"{path} is empty; give a table with a row for each image.")
    return rows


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


def _split(text: str, separator: str) -> Iterator[Row]:
    reader = csv.reader(io.StringIO(text, newline=None), delimiter=separator, skipinitialspace=True)
    unpaired_quote = text.count('"') % 2
    for cells in reader:
        if unpaired_quote and any("\n" in cell.rstrip() for cell in cells):
            raise csv.Error(f"a quoted cell runs on to line {reader.line_num}")
        cells = [_clean(cell) for cell in cells]
        while cells and not cells[-1]:
            cells.pop()
        if cells:
            yield Row(reader.line_num, cells)


def _clean(cell: str) -> str:
    cell = cell.replace("\u00a0", " ").strip().strip("\ufeff\u200b\x1a").strip()
    if literal := re.fullmatch(r'="([^"]*)"', cell):  # how exports keep Excel off leading zeros
        return literal[1]
    return unescape(cell)


def _read_text(path: str | os.PathLike[str]) -> str:
    try:
        if Path(path).stat().st_size > _MOST_BYTES:
            raise InputError(f"{path} is over the limit of 2 GB for a table; keep only the columns needed.")
        content = Path(path).read_bytes()
    except OSError as error:
        raise InputError(f"{path} cannot be read ({error.strerror}); give the path of a CSV file.") from error
    if content.startswith((b"PK\x03\x04", b"\xd0\xcf\x11\xe0", b"PAR1")):
        raise InputError(f"{path} is a workbook or another binary table; save it as CSV.")
    encoding = chardet.detect(content, max_bytes=len(content) + 1, include_encodings=_ENCODINGS)["encoding"]
    with suppress(UnicodeError):
        if encoding and "\0" not in (text := content.decode(encoding).rstrip("\0")):
            return text
    raise InputError(f'{path} is not text in UTF-8, UTF-16 or Windows-1252; save it as "CSV UTF-8".')
