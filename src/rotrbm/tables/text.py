"""The text of a cell: headings, numbers, and the escape that keeps text from being a formula."""

import math
import re
import unicodedata
from collections.abc import Iterable

LENGTH_UNIT = re.compile(
    r"(?<![a-z])([µμunmc]m|microns?|(micro|nano|milli)met(er|re)s?|å|angstroms?|inch(es)?|deg|arcsec)(?![a-z])",
    re.IGNORECASE,
)

_MISSING = {"NA", "N/A", "n/a", "#N/A", "NaN", "nan", "NULL", "null", "<NA>"}
_FORMULA = re.compile(r"'*(\s*[=+\-@]|[\t\r])")
_SIGNED_NUMBER = re.compile(r"[+-]\d+(\.\d+)?")
_NEEDS_QUOTES = re.compile(r'[,;"\t\r\n]|^\s|\s$')
_SPACE_IN_NUMBER = re.compile(r"(?<=\d)[ '’](?=\d{3})")
_DECIMALS_OR_THOUSANDS = re.compile(r"[+-]?[1-9]\d{0,2}[.,]\d{3}")


def escape(text: str) -> str:
    """Put ``'`` before text that a spreadsheet would run, and before text that looks escaped already."""
    if _FORMULA.match(text) and not _SIGNED_NUMBER.fullmatch(text):
        return "'" + text
    return text


def unescape(text: str) -> str:
    return text[1:] if text.startswith("'") and _FORMULA.match(text, 1) else text


def text_cell(text: str) -> str:
    """Text as a cell of CSV. Semicolons are quoted too, since many spreadsheets split at them."""
    text = escape(text)
    return '"' + text.replace('"', '""') + '"' if _NEEDS_QUOTES.search(text) else text


def clean(cell: str) -> str:
    """A cell without what editors and spreadsheets add to it, and "" for a missing value."""
    if not cell.isascii():
        cell = unicodedata.normalize("NFC", cell).replace("\u00a0", " ")
    cell = cell.strip().strip("\ufeff\u200b\x1a").strip()
    if cell.startswith('="') and cell.endswith('"'):  # how exports keep Excel off leading zeros
        return cell[2:-1]
    return "" if cell in _MISSING else unescape(cell)


def heading(cell: str) -> str:
    """A column's name without case, spaces, punctuation or a remark in brackets."""
    name = unicodedata.normalize("NFKC", cell).casefold()
    return re.sub(r"[(\[].*[)\]]|[\W_]", "", name)


def plain_heading(cell: str) -> str:
    """A column's `heading`, without the prefixes of CellProfiler and pycytominer."""
    return re.sub(r"^(image(?=metadata|filename.|pathname|url))?(metadata(?=.))?", "", heading(cell))


def plain_digits(cell: str) -> str:
    """A number without typographic signs, and without spaces or apostrophes between its thousands."""
    return _SPACE_IN_NUMBER.sub("", unicodedata.normalize("NFKC", cell)).replace("−", "-")


def decimal_marks(cells: Iterable[str]) -> set[str]:
    """The decimal marks that some numbers show. ``1,234`` and ``1.234`` show none."""
    unambiguous = (cell for cell in cells if not _DECIMALS_OR_THOUSANDS.fullmatch(cell))
    return {mark for cell in unambiguous for mark in re.findall(r"([.,])[^.,]*$", cell)}


def parse_number(cell: str, marks: set[str]) -> float:
    """Read a number of a table that uses these decimal ``marks``. A ValueError says why it is none."""
    if "," in cell and len(marks) != 1 and _DECIMALS_OR_THOUSANDS.fullmatch(cell):
        raise ValueError("where the comma may mark decimals or thousands; use a decimal point")
    decimal_comma = marks == {","} or ("," in marks and "," in cell)
    thousands, decimal = ".," if decimal_comma else ",."
    if re.fullmatch(rf"[+-]?\d{{1,3}}([{thousands}]\d{{3}})+([{decimal}]\d*)?", cell):
        cell = cell.replace(thousands, "")
    try:
        number = float(cell.replace(",", "."))
    except ValueError:
        number = math.nan
    if not abs(number) < 1e15:
        raise ValueError("which is not a number; correct the row, or remove it")
    return number
