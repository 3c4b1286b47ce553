"""Text in figures, measured so that no label is printed over another."""

import textwrap
import unicodedata
from collections.abc import Sequence
from functools import lru_cache

import numpy as np
from matplotlib.font_manager import FontProperties
from matplotlib.textpath import text_to_path

#: In points. A line is so many times as high as its letters' size.
SIZE = 8.0
LEADING = 1.25


@lru_cache(4096)
def _width_of_letter(letter: str) -> float:
    """In units of the font's size. The font lacks the wide scripts, for which a viewer finds another."""
    if unicodedata.east_asian_width(letter) in "WF":
        return 1.0
    font = FontProperties(size=100)
    pair, bars = (
        text_to_path.get_text_width_height_descent(text, font, False)[0] for text in (f"|{letter}|", "||")
    )
    return (pair - bars) / 100


def width_of(text: str, size: float = SIZE) -> float:
    """The inches of its longest line."""
    return max(sum(map(_width_of_letter, line)) for line in text.split("\n")) * size / 72


def height_of(text: str, size: float = SIZE) -> float:
    return (text.count("\n") + 1) * LEADING * size / 72


def wrapped(text: str, inches: float, size: float = SIZE, most_lines: int = 3) -> str:
    """``text`` in lines of at most ``inches``. What is too long loses its middle, as names differ at ends."""
    text = " ".join(text.split())
    for length in range(min(len(text), 200), 3, -1):
        lines = textwrap.wrap(text, length)
        if len(lines) > most_lines:
            kept = length // 2
            lines[most_lines - 1 :] = [f"{lines[most_lines - 1][: length - kept - 1]}…{text[-kept:]}"]
        if width_of("\n".join(lines), size) <= inches:
            return "\n".join(lines)
    return text[:3]


def spaced(places: Sequence[float] | np.ndarray, labels: Sequence[str], size: float = SIZE) -> list[str]:
    """Every first, second, third... label, whichever leaves room at ``places`` in inches. The rest are ""."""
    halves = np.array([width_of(label, size) for label in labels]) / 2
    for step in range(1, len(labels) + 1):
        gaps = np.diff(places[::step]) - halves[::step][1:] - halves[::step][:-1]
        if (gaps >= 0.4 * size / 72).all():
            break
    return [label if number % step == 0 else "" for number, label in enumerate(labels)]
