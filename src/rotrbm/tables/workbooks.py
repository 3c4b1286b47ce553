"""The cells of an .xlsx workbook, as text."""

import re
import warnings
import zipfile
from pathlib import Path
from typing import Any

import pandas as pd

from .._errors import InputError
from .._messages import some

# Programs that write formulas without computing them ask the spreadsheet to do so.
_NOT_COMPUTED = re.compile(rb'fullCalcOnLoad="(1|true)"')


def read_workbook(path: Path, archive: zipfile.ZipFile) -> dict[str, pd.DataFrame]:
    """The sheets that are not hidden. A formula gives the value that was saved with it."""
    sheets = _sheets(path, data_only=False)
    cells = (cell for sheet in sheets.values() for row in sheet.iter_rows() for cell in row)
    formulas = [(cell.parent.title, cell.coordinate) for cell in cells if cell.data_type == "f"]
    if formulas:
        sheets = _sheets(path, data_only=True)
        # In place of a value, openpyxl writes nothing, and XlsxWriter writes 0.
        placeholders = (None, 0) if _NOT_COMPUTED.search(archive.read("xl/workbook.xml")) else (None,)
        saved = {f"{title}!{place}": sheets[title][place] for title, place in formulas}
        lacking = [
            name for name, cell in saved.items() if cell.data_type == "n" and cell.value in placeholders
        ]
        if lacking:
            raise InputError(
                f"{path} has formulas without values, in {some(lacking, 8)}; open it in a spreadsheet, "
                "recalculate it, and save it again."
            )
    return {title: _as_text(sheet) for title, sheet in sheets.items()}


def _sheets(path: Path, data_only: bool) -> dict[str, Any]:
    import openpyxl

    with path.open("rb") as file, warnings.catch_warnings():
        warnings.simplefilter("ignore")  # of the styles and extensions that openpyxl leaves out
        book = openpyxl.load_workbook(file, data_only=data_only)
    return {sheet.title: sheet for sheet in book.worksheets if sheet.sheet_state == "visible"}


def _as_text(sheet: Any) -> pd.DataFrame:
    """Each cell is converted alone. pandas would make a column's 1 and TRUE the same."""
    rows = [list(map(_text, row)) for row in sheet.iter_rows()]
    # A drug's name is often merged across its wells, and then only the first cell holds it.
    for merged in sheet.merged_cells.ranges:
        is_title = merged.min_col == 1 and merged.max_col > 1
        if not is_title:
            for row, column in merged.cells:
                rows[row - 1][column - 1] = rows[merged.min_row - 1][merged.min_col - 1]
    return pd.DataFrame(rows, dtype=object)


def _text(cell: Any) -> str:
    if cell.value is None or cell.data_type == "e":  # an error, such as #DIV/0!, is a missing value
        return ""
    if isinstance(cell.value, float) and cell.value.is_integer():
        return str(int(cell.value))
    return str(cell.value)
