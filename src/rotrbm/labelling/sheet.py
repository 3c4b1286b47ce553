"""The table of labels, which people open in a spreadsheet and save again, perhaps much later.

Each row names the version of the history that it was written at. A saved table is compared with that
version, and not with the present labels, so what it merely lacks is told from what the user changed.
"""

import re
from collections import defaultdict
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import NamedTuple

from .._errors import InputError
from .._messages import some
from ..images.identity import Identity
from ..tables import read_table
from ..tables.history import Step, Tables
from ..tables.text import clean, text_cell

_COLUMNS = ("id", "label", "x", "y", "content", "version")
_ONLY_HEADER = re.compile(rb"\W*id\W+label[^\r\n]*[\s,;]*")


class Row(NamedTuple):
    id: str
    label: str
    #: These two are "" in a row that was typed in, and in a table of an earlier release.
    content: str
    version: str


def sheet_bytes(labelled: Sequence[tuple[Identity, str]], version: str) -> bytes:
    """The table. Cut-outs have their centres, by which --labels can tell that a mask was renumbered."""
    has_centres = any(image.x for image, _ in labelled)
    lines = ["id,label,x,y,content,version" if has_centres else "id,label,content,version"]
    cells = {label: text_cell(label) for label in {label for _, label in labelled}}
    for image, label in sorted(labelled):
        centre = f"{image.x},{image.y}," if has_centres else ""
        lines.append(f"{text_cell(image.id)},{cells[label]},{centre}{text_cell(image.content)},{version}")
    return "\n".join([*lines, ""]).encode()


def read_sheet(path: Path, read_only: bool = False) -> list[Row]:
    """The rows of a table. Unless ``read_only``, one that writing again would harm is refused."""
    if _ONLY_HEADER.fullmatch(path.read_bytes()):  # as it is once the last label is taken off
        return []
    table = read_table(path, _COLUMNS)
    if not {"id", "label"} <= set(table.columns):
        raise InputError(f"{path} must have the columns id and label; put them back, or move the file away.")
    others = [name for name in table.columns if name not in _COLUMNS and table[name].any()]
    if others and not read_only:
        raise InputError(
            f"{path} has columns that would be lost ({some(others)}); save a copy of it under another name, "
            "and delete them here."
        )
    rows = map(Row._make, table.reindex(columns=Row._fields, fill_value="").to_numpy().tolist())
    return [row for row in rows if row.id]


def edits_in(labels: Mapping[str, str], opened: Tables, current: Mapping[str, str]) -> dict[str, str | None]:
    """What the user changed in a table that showed the state ``opened``, and now holds ``labels``."""
    edits: dict[str, str | None] = {}
    for key, label in labels.items():
        if label and not _same_label(label, opened["labels"].get(key, "")):
            edits[key] = label
    for key, label in opened["labels"].items():
        was_shown = Identity(*opened["images"][key]).id and clean(label)
        # To delete a row takes off the label that it showed, and never one that was given since.
        if was_shown and not labels.get(key) and current.get(key) == label:
            edits[key] = None
    return edits


def news_in(labels: Mapping[str, str], steps: Sequence[Step]) -> dict[str, str | None]:
    """The edits of a table that names no version: emptied cells, and labels that their images never had."""
    former = defaultdict(set)
    for step in steps:
        for key, label in step.patch.get("labels", {}).items():
            former[key].add(label or "")
    edits: dict[str, str | None] = {}
    for key, label in labels.items():
        if not label:
            edits[key] = None
        elif not any(_same_label(label, other) for other in former[key]):
            edits[key] = label
    return edits


def _same_label(saved: str, written: str) -> bool:
    """Whether a spreadsheet may have made ``saved`` of ``written`` unasked, as it makes 1 of 01."""
    if saved in (written, clean(written)):
        return True
    if saved in ("TRUE", "FALSE"):
        return saved == written.upper()
    try:
        return float(saved.replace(",", ".")) == float(written)
    except ValueError:
        return False
