"""Labels from a table, whose columns are recognised by what they hold."""

import re
import unicodedata
from collections import Counter
from pathlib import Path

import numpy as np

from .._errors import InputError
from .._messages import option, some, warn
from ..objects.points import Points
from ..tables.names import Match, Names
from ..tables.reading import IMAGE_HEADINGS, SUMMARY_HEADINGS, Row, columns_named, heading, read_rows
from .catalog import Catalog

_LABEL_HEADINGS = (
    ("label", "labels"),
    ("class", "classname", "classlabel", "labelname", "category", "classification"),
    ("type", "celltype", "species", "taxon", "phenotype", "kind", "target", "annotation"),
)
_ALL_LABEL_HEADINGS = {name for group in _LABEL_HEADINGS for name in group}
_REMARK_HEADINGS = ("remark", "remarks", "note", "notes", "comment", "comments", "date", "time")
_OBJECT_HEADINGS = ("object", "objectnumber", "objectid", "obj")
_INDEX_HEADINGS = ("index", "page", "row")
_MISSING = {"NA", "N/A", "n/a", "#N/A", "NaN", "nan", "NULL", "null", "<NA>"}
_TRIAL_ROWS = 2000


class _Finder:
    """From a cell to the rows of the catalog that it names."""

    def __init__(self, catalog: Catalog) -> None:
        self.catalog = catalog
        self._names = Names.of([part.file for part in catalog.entries])
        self._rows: dict[int, dict[str, list[int]]] = {}
        self._ids = catalog.obs(np.arange(len(catalog))).index.tolist()
        first = catalog.entries[0]
        self.lone_stack = len(catalog.entries) == 1 and first.count > 1
        self._number_prefix = (
            re.sub(r"\d+$", "", catalog.id(0)[len(first.file.name) :])
            if first.objects and not first.stacked
            else "#"
        )

    def match(self, cell: str) -> Match | None:
        if self.lone_stack and cell.isdecimal():
            return Match([0], f"{self._number_prefix}{int(cell[:30])}", 1)
        return self._names.find(cell) if cell else None

    def rows(self, file: int, suffix: str) -> list[int]:
        part, start = self.catalog.entries[file], int(self.catalog.starts[file])
        if not suffix:
            return list(range(start, start + part.count))
        if file not in self._rows:
            table = self._rows.setdefault(file, {})
            for row in range(part.count):
                own = self._ids[start + row][len(part.file.name) :]
                for form in {own, own.rpartition("#")[0]} - {""}:  # a page stands for all its objects
                    table.setdefault(form, []).append(start + row)
        return self._rows[file].get(suffix, [])

    def scores(self, rows: list[Row]) -> Counter[int]:
        """For each column, how well its distinct cells name images."""
        scores: Counter[int] = Counter()
        for column, cell in {item for row in rows for item in enumerate(row.cells[:50])}:
            if match := self.match(cell):
                scores[column] += 10**match.quality
        return scores


def labels_from_table(path: Path, column: str | None, catalog: Catalog) -> np.ndarray:
    finder = _Finder(catalog)

    def score(rows: list[Row]) -> float:
        return max(finder.scores([row for row in rows if len(row.cells) > 1]).values(), default=0)

    rows = read_rows(path, score)
    scores = finder.scores(rows[:_TRIAL_ROWS]) or finder.scores(rows)
    if not scores:
        raise InputError(
            f"{path} names none of the images: it has rows like {some(rows[-1].cells)!r}, and the ids are "
            f"like {catalog.id(0)!r}; give a column of ids or file names, and a column of labels."
        )
    header, names = _header_and_name_column(path, rows, scores, finder)
    body = [row for row in rows if row.line > header.line and row.cells != header.cells]
    objects = columns_named(header, _OBJECT_HEADINGS if catalog.entries[0].objects else ())
    pages = columns_named(header, ["page"] if any(part.stacked for part in catalog.entries) else ())
    named = [row for row in body if finder.match(row.cell(names))]
    label = _label_column(path, header, named, {names, *objects, *pages}, column)

    labels = [""] * len(catalog)
    strangers = []
    for row in body:
        cell, value = row.cell(names), _label(row, label)
        match = finder.match(cell)
        if match is None:
            if value and heading(cell) not in SUMMARY_HEADINGS:
                strangers.append(cell or f"line {row.line}")
            continue
        if len(match.files) > 1:
            meant = some([catalog.entries[file].file.name for file in match.files])
            raise InputError(f"{path}, line {row.line}: {cell!r} could mean {meant}; write the whole path.")
        if len(row.cells) > len(header.cells) == label + 1:
            raise InputError(
                f"{path}, line {row.line} has more cells than the header; "
                "name every column, and put quotation marks round a label that holds the separator."
            )
        suffix = match.suffix or "".join(
            prefix + row.cell(found[0]) for prefix, found in (("#", pages), ("#obj", objects)) if found
        )
        targets = finder.rows(match.files[0], suffix)
        if not targets:
            strangers.append(cell if match.suffix else cell + suffix)
        for target in targets if value else ():
            if labels[target] not in ("", value):
                raise InputError(
                    f"{path}, line {row.line} labels {catalog.id(target)} {value!r}, and an earlier line "
                    f"labels it {labels[target]!r}; keep one."
                )
            labels[target] = value
    if not any(labels):
        raise InputError(f"{path} gives no image a label; its ids should be like {catalog.id(0)!r}.")
    if strangers:
        warn(f"{len(strangers):,} of the rows of {path} match no image: {some(strangers)}.")
    _check_spelling(path, labels)
    return np.array(labels)


def labels_from_points(points: Points, column: str | None, catalog: Catalog) -> np.ndarray:
    """The labels that stand beside the coordinates."""
    label = _label_column(Path(points.path), points.header, points.rows, set(), column)
    numbers = catalog.obs(np.arange(len(catalog)))["object"]
    labels = [_label(points.rows[number - 1], label) for number in numbers]
    _check_spelling(points.path, labels)
    return np.array(labels)


def _check_spelling(path: object, labels: list[str]) -> None:
    """Two spellings may be two classes (A and a), so they are kept apart, and pointed out."""
    seen: dict[object, str] = {}
    for label in sorted(set(labels)):
        plain = " ".join(unicodedata.normalize("NFKC", label).casefold().split()).rstrip(".")
        numeric = re.fullmatch(r"[+-]?\d+(\.\d*)?(e[+-]?\d+)?", plain)
        if (other := seen.setdefault(float(plain) if numeric else plain, label)) != label:
            warn(
                f"{path} has the labels {other!r} and {label!r}, which count as two; "
                "spell them alike if they are one."
            )
            return


def _label(row: Row, column: int) -> str:
    return "" if row.cell(column) in _MISSING else unicodedata.normalize("NFC", row.cell(column))


def _header(above: list[Row], names: int) -> Row:
    """The header among the rows above the first image, or an empty row at line 0."""
    above = [row for row in above if len(row.cells) > 1]
    known = {*IMAGE_HEADINGS, *_ALL_LABEL_HEADINGS}
    if titled := [row for row in above if columns_named(row, known)]:
        return max(reversed(titled), key=lambda row: len(columns_named(row, known)))
    # Rows for images that are not here look like file names; a header in any language does not.
    wordy = [row for row in above if not re.search(r"\.\w{2,5}$|\d", row.cell(names))]
    return wordy[-1] if wordy else Row(0, [])


def _header_and_name_column(
    path: Path, rows: list[Row], scores: Counter[int], finder: _Finder
) -> tuple[Row, int]:
    """The header and the column that names the images."""
    names = scores.most_common(1)[0][0]
    first = next(
        (i for i, row in enumerate(rows) if len(row.cells) > 1 and finder.match(row.cell(names))), -1
    )
    header = _header(rows[:first], names)
    match = finder.match(rows[first].cell(names))
    if match is None or match.quality > 1:
        return header, names
    # Bare numbers: a running count or a numbered class would match as well as the names do.
    labelled = columns_named(header, _ALL_LABEL_HEADINGS)
    candidates = [column for column in scores if column not in labelled]
    for headings in (IMAGE_HEADINGS[2:], IMAGE_HEADINGS, _INDEX_HEADINGS + _OBJECT_HEADINGS):
        if len(found := set(columns_named(header, headings)) & set(candidates)) == 1:
            return header, found.pop()
    best = [column for column in candidates if scores[column] == max(scores[c] for c in candidates)]
    if len(best) != 1:
        raise InputError(f"{path} does not show which column names the images; head that column id.")
    return header, best[0]


def _label_column(path: Path, header: Row, rows: list[Row], taken: set[int], asked: str | None) -> int:
    width = max((len(row.cells) for row in rows), default=0)
    filled = [c for c in range(width) if c not in taken and any(row.cell(c) for row in rows)]
    choices = some([header.cell(column) or column + 1 for column in filled], limit=8)
    if asked is not None:
        asked = str(asked)
        found = [c for c, cell in enumerate(header.cells) if cell == asked]
        found = found or columns_named(header, {heading(asked)} - {""})
        found = found or [column for column in filled if str(column + 1) == asked]
        if len(found) != 1:
            raise InputError(
                f"{path} has no single column {asked!r}; {option('label_column')} can be {choices}."
            )
        return found[0]
    for headings in _LABEL_HEADINGS:
        if found := [column for column in columns_named(header, headings) if column not in taken]:
            filled = found
            break
    else:
        filled = [column for column in filled if not _is_aside(header, rows, column)]
    if not filled:
        raise InputError(f"{path} names images but gives no labels; add a column named label.")
    if len(filled) > 1:
        raise InputError(
            f"{path} has several columns that could be labels ({choices}); "
            f"choose with {option('label_column')}."
        )
    return filled[0]


def _is_aside(header: Row, rows: list[Row], column: int) -> bool:
    """A column of remarks, or the running count that pandas and R write under an empty heading."""
    name = heading(header.cell(column))
    counts = bool(header.cells) and name in ("", "unnamed0", *_INDEX_HEADINGS)
    return name in _REMARK_HEADINGS or (counts and all(row.cell(column).isdecimal() for row in rows))
