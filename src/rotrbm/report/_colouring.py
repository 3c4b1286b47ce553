"""From a column of a table to a number and a colour for each of its values."""

import re
from dataclasses import dataclass

import numpy as np

from .._errors import InputError
from ..analysis.exploring.pictures import palette

#: Whole numbers that span fewer steps than this are taken for categories, as clusters are.
_MOST_CATEGORIES = 50
COLOUR_MAP = "viridis"
NO_VALUE = (170, 170, 170)
_THOUSANDS = re.compile(r"[+-]?[1-9]\d{0,2}(,\d{3})*|0")


@dataclass(frozen=True)
class Colouring:
    """The distinct values, in order, have the numbers 1, 2, 3..., and 0 is no value."""

    values: np.ndarray
    numbers: np.ndarray  # of each object
    colours: np.ndarray  # uint8, of each number
    #: For a scale, the values at its two ends. Categories have none.
    ends: tuple[float, float] | None
    #: What the legend calls the number 0.
    absence: str = "no value"

    @property
    def counts(self) -> np.ndarray:
        return np.bincount(self.numbers, minlength=len(self.colours))

    def key(self) -> dict[str, np.ndarray]:
        return {
            "number": np.arange(1, len(self.colours)),
            "value": self.values,
            "colour": np.array(["#" + bytes(colour).hex() for colour in self.colours[1:]]),
            "objects": self.counts[1:],
        }


def colouring_of(cells: np.ndarray, column: str, kind: str) -> Colouring:
    """``cells`` are text, and ``kind`` is "auto", "categories" or "numbers"."""
    known = cells != ""
    if not known.any():
        raise InputError(f"The column {column!r} is empty for all of these objects.")
    given = cells[known]
    amounts = None if kind == "categories" and "," in "".join(given) else _as_numbers(given, column)
    if amounts is None and kind == "numbers":
        raise InputError(f"The column {column!r} holds text or infinities; leave out kind (--kind).")
    whole = amounts is not None and bool(np.all((amounts == np.rint(amounts)) & (np.abs(amounts) < 2**53)))
    values, places = np.unique(given if amounts is None else amounts, return_inverse=True)
    values = values.astype(np.int64) if whole else values
    numbers = np.zeros(len(cells), np.int64)
    numbers[known] = places + 1
    few = whole and np.ptp(values) < _MOST_CATEGORIES
    if amounts is None or kind == "categories" or (kind == "auto" and few):
        # A cluster has the colour that the report gives it, even if others are absent.
        as_clusters = few and 0 <= values[0] <= values[-1] < _MOST_CATEGORIES
        colours = palette(_MOST_CATEGORIES)[values] if as_clusters else palette(len(values))
        return Colouring(values, numbers, np.vstack([np.array(NO_VALUE, np.uint8), colours]), None)

    from matplotlib import colormaps

    low, high = np.percentile(amounts, [2, 98])  # or one wild object would leave the rest one colour
    if low == high:
        low, high = (values[0], values[-1]) if len(values) > 1 else (low - 0.5, high + 0.5)
    colours = colormaps[COLOUR_MAP](np.clip((values - low) / (high - low), 0, 1), bytes=True)[:, :3]
    return Colouring(values, numbers, np.vstack([np.array(NO_VALUE, np.uint8), colours]), (low, high))


def _as_numbers(cells: np.ndarray, column: str) -> np.ndarray | None:
    """None unless all are finite numbers. A comma marks decimals."""
    texts = cells.tolist()
    try:
        amounts = np.array([float(text.replace(",", ".").replace("_", " ")) for text in texts])
    except ValueError:
        return None
    if (unclear := next((t for t in texts if "," in t), None)) and all(map(_THOUSANDS.fullmatch, texts)):
        raise InputError(
            f"The column {column!r} holds {unclear}, where the comma may mark decimals or thousands; "
            "use a decimal point."
        )
    return amounts if np.isfinite(amounts).all() else None
