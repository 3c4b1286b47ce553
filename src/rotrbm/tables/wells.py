"""Plates, wells and sites, as tables and the file names of screening microscopes spell them."""

import re
import string
from collections import defaultdict
from collections.abc import Collection, Iterable, Sequence
from functools import cache

import pandas as pd

from .._errors import InputError
from ..formats.byproducts import GUID

#: The rows of a 1536-well plate. Smaller plates have the first few.
ROW_NAMES = (*string.ascii_uppercase, "AA", "AB", "AC", "AD", "AE", "AF")
_MOST_COLUMNS = 48
_ROWS_OF_384 = 16

# B3, B03, B-03, "B - 03" (IN Cell), WellB03 (Nikon), B03f01 (Cellomics) and r02c03 (Opera, Operetta).
_WELL = re.compile(
    r"(?<![a-z\d])(?P<word>well[-_ ]?)?"
    r"(?:r(?P<number>\d\d)c|(?P<letters>a[a-f]|[a-z])(?: - |[-_ ])?)"
    r"(?P<column>\d{1,3})(?=f\d|[^a-z\d]|$)",
    re.IGNORECASE,
)
# What follows the well: _s1 (MetaXpress), f01, "(fld 1" (IN Cell), _T0001F001 (Yokogawa), --W00015--P00001
# (ScanR) and -Site_0 (Micro-Manager).
_SITE = re.compile(r"[-_ /(]*(?:s|f|fld|field|site|t\d{4}f|w\d{5}--p)[-_ ]?(\d{1,6})(?!\d)", re.IGNORECASE)
# Words that tell apart the images of one well, and so name no plate.
_WITHIN_WELL = re.compile(
    r"(?<![a-z\d])((channel|ch|c|w|timepoint|time|t|day|zstep|z|site|s|field|f|tile|cell)[-_ ]?\d{1,4}|\d+h"
    r"|dapi|hoechst|dna|e?[cgry]fp|fitc|tritc|cy[357]|mcherry|txred|brightfield|bf|dic|phase)(?![a-z\d])",
    re.IGNORECASE,
)
_PLATE = re.compile(r"(?<![a-z])plate[-_ ]?\d", re.IGNORECASE)
# A plate's folder may also hold a few other images, such as an overview.
_LEAST_SHARE = 0.8

_Matches = dict[int, re.Match[str]]  # from the number of a name to the well in it


def well_name(text: str) -> str:
    """A well's usual spelling, such as ``B03`` for ``b3`` or ``r02c03``, or "" if the text is no well."""
    match = _WELL.fullmatch(text.strip())
    return _name(match) if match else ""


def well_position(well: str) -> tuple[int, int]:
    """The row and the column of a well such as ``B03``, counted from 1."""
    return ROW_NAMES.index(well[:-2]) + 1, int(well[-2:])


def locate(file_names: Sequence[str], wells: Collection[str] = ()) -> pd.DataFrame:
    """Find where on a plate each image was taken, from its path alone.

    Parameters
    ----------
    file_names : sequence of str
        Paths with ``/`` between folders.
    wells : collection of str, optional
        The wells of a plate map. With them, the well is the part of the names that fits them best. Without
        them, a part is the well only if it is written as microscopes write wells, or varies as wells do.

    Returns
    -------
    DataFrame
        A row for each name, with those of the columns ``plate``, ``well`` and ``site`` that the names give.

    Examples
    --------
    >>> locate(["Assay_B03_s1.tif", "Assay_B03_s2.tif"]).to_dict("list")
    {'well': ['B03', 'B03'], 'site': [1, 2]}
    """
    # MetaXpress ends each name with a GUID, whose parts can look like wells.
    names = [GUID.sub("", name) for name in file_names]
    found = pd.DataFrame(index=pd.RangeIndex(len(names)))
    matches = _best_fit(names, set(wells)) if wells else _most_like_wells(names)
    if not matches:
        return found

    plates = _plates(matches)
    if plates.ne("").any():
        found["plate"] = plates.reindex(found.index, fill_value="")
    found["well"] = [_name(matches[number]) if number in matches else "" for number in found.index]
    sites = {number: int(site[1]) for number, match in matches.items() if (site := _site(match))}
    if sites:
        found["site"] = pd.Series(sites, dtype="Int64")
    return found


def find_mentions(paths: Sequence[str], values: Iterable[str]) -> list[str]:
    """Which of a table's plates or wells each path holds as a word of its own, or "" if it holds none."""
    by_spelling = {_spelling(value): value for value in values if _spelling(value)}
    words = [value for value in by_spelling.values() if not value.isdecimal()]
    forms = (r"[\W_]*".join(re.findall(r"[^\W_]+", word)) for word in sorted(words, key=len, reverse=True))
    # A number could be anything, unless it is a folder or is said to be a plate.
    pattern = re.compile(
        rf"(?<![^\W_])(?:({'|'.join(forms) or '(?!)'})(?![^\W_])|(?<![^/])(\d+)/|(?:plate|p)[-_ ]?(\d+))",
        re.IGNORECASE,
    )

    @cache
    def mention(path: str) -> str:
        found = (_spelling("".join(groups)) for groups in pattern.findall(path))
        return next((by_spelling[word] for word in found if word in by_spelling), "")

    return [mention(path) for path in paths]


def _spelling(word: str) -> str:
    return str(int(word)) if word.isdecimal() else "_".join(re.findall(r"[^\W\d_]+|\d+", word.casefold()))


def _name(match: re.Match[str]) -> str:
    row = int(match["number"]) if match["number"] else ROW_NAMES.index(match["letters"].upper()) + 1
    column = int(match["column"])
    if 1 <= row <= len(ROW_NAMES) and 1 <= column <= _MOST_COLUMNS:
        return f"{ROW_NAMES[row - 1]}{column:02}"
    return ""


def _site(match: re.Match[str]) -> re.Match[str] | None:
    return _SITE.match(match.string, match.end())


def _candidates(names: list[str]) -> list[_Matches]:
    """Each part of the names that could be the well. A site such as ``f01`` looks like a well too."""
    parts: dict[int, _Matches] = defaultdict(dict)
    for number, name in enumerate(names):
        # Counted from the end, since files may lie at several depths.
        for place, match in enumerate(reversed(list(_WELL.finditer(name)))):
            parts[place][number] = match
    return [{number: match for number, match in part.items() if _name(match)} for part in parts.values()]


def _best_fit(names: list[str], wells: set[str]) -> _Matches:
    candidates = _candidates(names)
    fits = [len(wells.intersection(map(_name, part.values()))) for part in candidates]
    best = [part for part, fit in zip(candidates, fits, strict=True) if fit and fit == max(fits)]
    if len({tuple(map(_name, part.values())) for part in best}) > 1:
        raise InputError(
            f"Two parts of names like {names[0]!r} could be the well; give the table a column of file names."
        )
    return best[0] if best else {}


def _most_like_wells(names: list[str]) -> _Matches:
    # What follows the well can vary, so a microscope's own form is looked for anywhere in the name.
    marked = {}
    for number, name in enumerate(names):
        for match in filter(_is_marked, _WELL.finditer(name)):
            marked[number] = match
    rows = {well_position(_name(match))[0] for match in marked.values()}
    is_counter = len(rows) == 1 and max(rows) > _ROWS_OF_384  # as in T01_s1 or Z01_s1
    if len(marked) >= _LEAST_SHARE * len(names) and not is_counter:
        return marked
    common = [part for part in _candidates(names) if len(part) >= _LEAST_SHARE * len(names)]
    grids = [part for part in common if _is_grid(part)]
    return grids[0] if len(grids) == 1 else {}


def _is_marked(match: re.Match[str]) -> bool:
    """Whether a well is called one, or is written in full and followed by its site."""
    in_full = len(match["column"]) > 1 and (match["number"] or match["letters"].isupper())
    return bool(_name(match) and (match["word"] or (in_full and _site(match))))


def _is_grid(part: _Matches) -> bool:
    """Whether the names run over neighbouring rows, as those of patients (P01) and controls (C01) do not."""
    if any(match["number"] for match in part.values()):  # r02c03 with no site is as often a montage's tile
        return False
    positions = {well_position(_name(match)) for match in part.values()}
    rows = {row for row, _ in positions}
    columns = {column for _, column in positions}
    capitals = all(match["letters"].isupper() for match in part.values())
    padded = all(len(match["column"]) > 1 for match in part.values())
    neighbours = any(row + 1 in rows for row in rows if row < _ROWS_OF_384)
    return neighbours and len(columns) > 1 and (capitals or padded)


def _plates(matches: _Matches) -> pd.Series:
    """The folders, or the start of the name, that tell apart images which are otherwise named alike."""
    wells = pd.Series({number: _name(match) for number, match in matches.items()})
    endings = pd.Series({number: match.string[match.start() :] for number, match in matches.items()})
    starts = pd.Series({number: match.string[: match.start()] for number, match in matches.items()})
    plates = pd.Series("", index=wells.index)
    for _, part in starts.str.split("/", expand=True).fillna("").items():
        part = part.map(lambda text: _WITHIN_WELL.sub("", text).strip("-_ "))
        tells_apart = part.groupby([plates, endings]).nunique().max() > 1
        is_called_plate = plates.eq("").all() and all(map(_PLATE.search, part))
        # A running number also tells images apart, but each of its values has only one well.
        if (tells_apart or is_called_plate) and wells.groupby(part).nunique().max() >= min(
            2, wells.nunique()
        ):
            plates = (plates + "/" + part).str.strip("/")
    return plates
