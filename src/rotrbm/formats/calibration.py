"""The size of a pixel, the names of the channels and the wells, where a file states them."""

import math
import re
import unicodedata
from collections import Counter
from collections.abc import Collection, Iterable
from itertools import accumulate

from .field import Field, PixelSize

# Inches are missing on purpose: they are what a printer's dpi becomes.
_SPELLINGS = {
    "Å": "å|a|angstroms?|ångströms?",
    "pm": "pm",
    "nm": "nm|nanomet(er|re)s?",
    "µm": "[μu]m|microns?|micromet(er|re)s?",
    "mm": "mm|millimet(er|re)s?",
    "cm": "cm|centimet(er|re)s?",
    "m": "m|met(er|re)s?",
}
METRES = {"Å": 1e-10, "pm": 1e-12, "nm": 1e-9, "µm": 1e-6, "mm": 1e-3, "cm": 1e-2, "m": 1.0}
_SCREENS = (0.0254 / 72, 0.0254 / 96)  # metres
# Leica's Navigator has a folder for each row, and in it one for each column: TileScan 1/B/2/R1.
_WELL_FOLDERS = re.compile(r"(?<![^/])([A-Z]|A[A-F])/\d{1,2}(?![^/])")


def unit_of(word: str) -> str | None:
    """The symbol of a unit of length. ImageJ writes what is not ASCII as ``\\u00B5``."""
    word = re.sub(r"\\u([0-9A-Fa-f]{4})", lambda code: chr(int(code[1], 16)), word)
    word = unicodedata.normalize("NFKC", word).strip().casefold()
    return next((unit for unit, spelling in _SPELLINGS.items() if re.fullmatch(spelling, word)), None)


def decimal(text: str | None) -> float:
    """A number that a program wrote with its computer's decimal mark, a point or a comma; or else 0."""
    try:
        return float((text or "").replace(",", "."))
    except ValueError:
        return 0.0


def stated(x: float, y: float, unit: str, y_unit: str | None = None) -> PixelSize | None:
    """A pixel size, unless it is what programs write when they know none: 0, 1 or a screen's."""
    return None if x == y == 1 else pixel_size(x, y, unit, y_unit)


def pixel_size(x: float, y: float, unit: str, y_unit: str | None = None) -> PixelSize | None:
    """A pixel size in a format that leaves out the unit when it knows none, so that 1 means 1."""
    across = unit_of(unit)
    down = unit_of(y_unit or unit)
    if across is None or down is None or not (0 < x < math.inf and 0 < y < math.inf):
        return None
    if any(math.isclose(x * METRES[across], screen, rel_tol=2e-3) for screen in _SCREENS):
        return None
    # Files hold fractions or float32, whose further digits are noise.
    return PixelSize(float(f"{x:.7g}"), float(f"{y * METRES[down] / METRES[across]:.7g}"), across)


def distinct(names: Iterable[object]) -> tuple[str, ...] | None:
    """The names, if there are any and they tell the channels apart."""
    found = tuple(" ".join(str(name or "").split()) for name in names)
    return found if found and all(found) and len(set(found)) == len(found) else None


def well_named(name: str) -> str | None:
    """The well that a name starts with: B03 for ``B3``, ``B/3/R1`` or ``B03_0001``."""
    found = re.match(r"([A-Z]|A[A-F])[/-]?(\d{1,2})(?![A-Za-z\d])", name)
    return f"{found[1]}{int(found[2]):02}" if found and int(found[2]) else None


def well_at(row: int, column: int) -> str:
    """The well in a row and a column that are counted from 0."""
    return f"{'A' * (row // 26)}{chr(ord('A') + row % 26)}{column + 1:02}"


def wells_in_names(fields: list[Field]) -> list[Field]:
    """Take wells from the positions' names, if those are in a plate's folders or all start with a well."""
    folders = [_WELL_FOLDERS.search(field.name) for field in fields]
    wells = [found and well_named(found[0]) for found in folders]
    if not any(wells):
        wells = [well_named(field.name) for field in fields]
        is_count = {str(well)[0] for well in wells} in ({"P"}, {"R"}, {"S"})  # as in P1, P2, P3
        if is_count or not all(wells):
            return fields
    for field, well in zip(fields, wells, strict=True):
        field.well = well
    return fields


def number_acquisitions(samples: Collection[tuple[object, int, int]]) -> list[tuple[int, int | None]]:
    """The site and first time point of each image of a plate, from its well, acquisition and time points.

    Each acquisition visits a well's sites in the same order. With only one, no time is given.
    """
    lengths: dict[int, int] = {}
    for _, acquisition, length in samples:
        lengths[acquisition] = max(length, lengths.get(acquisition, 0))
    order = sorted(lengths)
    starts = dict(zip(order, accumulate(map(lengths.__getitem__, order), initial=0), strict=False))
    seen: Counter[tuple[object, int]] = Counter()
    found = []
    for well, acquisition, _ in samples:
        found.append((seen[well, acquisition], starts[acquisition] if len(order) > 1 else None))
        seen[well, acquisition] += 1
    return found


def number_sites(fields: list[Field]) -> list[Field]:
    """Count the positions of each well from 0, if there is more than one position or a well."""
    seen: Counter[str | None] = Counter()
    for field in fields:
        if len(fields) > 1 or field.well:
            field.site = seen[field.well]
            seen[field.well] += 1
    return fields
