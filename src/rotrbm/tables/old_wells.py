"""Wells and plates, as tables and microscopes' file names spell them."""

import re
from collections import defaultdict
from collections.abc import Sequence

from .._errors import InputError
from .names import fold

Well = tuple[int, int]

# B3, B03, "B - 03" (IN Cell), and r02c03 (Opera and Operetta).
_WELL = re.compile(r"(?<![a-z\d])(?:well)?(?:r(\d\d)c(\d\d)|([a-p])(?: - |[-_ ])?(\d{1,3}))(?!\d)")


def well_of(cell: str) -> Well | None:
    match = _WELL.fullmatch(fold(cell))
    return None if match is None else _numbers(match)


def files_by_well(files: Sequence[str], cells: Sequence[str]) -> dict[Well, list[int]]:
    """The files of each well. A site such as ``f01`` looks like a well too, so ``cells`` say which is it."""
    places: dict[int, dict[Well, list[int]]] = defaultdict(lambda: defaultdict(list))
    for number, name in enumerate(files):
        # Counted from the end, since folders may lie at several depths.
        for place, match in enumerate(reversed(list(_WELL.finditer(fold(name))))):
            places[place][_numbers(match)].append(number)
    wells = set(map(well_of, cells))
    most = max((len(wells & found.keys()) for found in places.values()), default=0)
    best = [found for found in places.values() if most and len(wells & found.keys()) == most]
    if any(found != best[0] for found in best):
        raise InputError(
            f"Two parts of names like {files[0]!r} could be the well; give the table a column of file names."
        )
    return dict(best[0]) if best else {}


def mentions(name: str, value: str) -> bool:
    """Whether a file's ``name`` holds a plate or folder's ``value``, as a word of its own."""
    value = fold(value)
    if value.isdecimal():  # which could be anything, unless it is a folder or is said to be a plate
        digits = value.lstrip("0")
        pattern = rf"(^|/)0*{digits}/|(?<![a-z])(plate|p)[-_ ]?0*{digits}(?!\d)"
    else:
        pattern = rf"(?<![^\W_]){re.escape(value)}(?![^\W_])"
    return bool(value and re.search(pattern, fold(name)))


def _numbers(match: re.Match[str]) -> Well:
    return (int(match[1]), int(match[2])) if match[1] else (ord(match[3]) - ord("a") + 1, int(match[4]))
