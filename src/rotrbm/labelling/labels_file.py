"""``labels.csv``, which is read back exactly as it was written, with the rows of images that are absent."""

import csv
import io
from collections.abc import Mapping
from pathlib import Path

from .._atomic import atomic_path
from .._errors import InputError
from ..tables.csv_text import escape, text_cell


def as_written(text: str) -> str:
    """``text`` as it comes back from the file. A file's name may not be valid Unicode."""
    return text.encode("utf-8", "backslashreplace").decode()


def write_labels(path: Path, labels: Mapping[str, str]) -> None:
    cells = {label: text_cell(label) for label in set(labels.values())}
    rows = (f"{text_cell(name)},{cells[labels[name]]}\n" for name in sorted(labels))
    with atomic_path(path) as temporary:
        temporary.write_bytes(("id,label\n" + "".join(rows)).encode())


def read_labels(path: Path) -> dict[str, str]:
    """From each id to its label. A file that could not be written back without loss is refused."""
    try:
        text = path.read_bytes().decode("utf-8-sig")
        separator = ";" if text.startswith(("id;", '"id";')) else ","  # as some spreadsheets save it
        rows = list(csv.reader(io.StringIO(text, newline=""), delimiter=separator, strict=True))
    except (UnicodeError, csv.Error) as error:
        raise InputError(f'{path} cannot be read ({error}); save it as "CSV UTF-8".') from error
    if rows[:1] != [["id", "label"]] or any(any(row[2:]) for row in rows):
        raise InputError(
            f"{path} must have just the columns id and label; to start from it, give it as --labels, "
            "with another output folder."
        )
    labels: dict[str, str] = {}
    for name, label in ((_unescaped(row[0]), _unescaped(row[1]).strip()) for row in rows[1:] if len(row) > 1):
        if label and labels.setdefault(name, label) != label:
            raise InputError(f"{path} labels {name} both {labels[name]!r} and {label!r}; keep one.")
    return labels


def _unescaped(cell: str) -> str:
    return cell[1:] if escape(cell[1:]) == cell and cell.startswith("'") else cell
