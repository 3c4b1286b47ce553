"""Rows of CSV, fast: the feature matrix is spelled out by table look-ups, never number by number."""

import re
from collections.abc import Sequence
from functools import cache

import numpy as np

from ._table import escape

_NEEDS_QUOTES = re.compile(r'[,;"\t\r\n]|^\s|\s$')
_LEAST_EXPONENT = -46


def text_cell(text: str) -> str:
    text = escape(text)
    return '"' + text.replace('"', '""') + '"' if _NEEDS_QUOTES.search(text) else text


def csv_rows(columns: Sequence[np.ndarray], features: np.ndarray | None) -> bytes:
    cells = [_cells(column) for column in columns]
    starts = [",".join(row).encode("utf-8", "backslashreplace") for row in zip(*cells, strict=True)]
    if features is None or not features.shape[1]:
        return b"".join((start or b'""') + b"\n" for start in starts)
    ends = _feature_lines(features)
    if not columns:
        return b"".join(end[1:] for end in ends)
    return b"".join(piece for pair in zip(starts, ends, strict=True) for piece in pair)


def _cells(column: np.ndarray) -> list[str]:
    if column.dtype.kind in "biuf":
        return column.astype(str).tolist()
    return ["" if value is None else text_cell(str(value)) for value in column.tolist()]


@cache
def _words() -> dict[str, np.ndarray]:
    """Pieces of text as 4-byte words, padded with NUL."""

    def words(pieces: list[str]) -> np.ndarray:
        return np.array(pieces, "S4").view(np.uint32)

    digits = [f"{number:04d}" for number in range(10_000)]
    exponents = range(_LEAST_EXPONENT, 40)
    return {
        "lead": words([f",{sign}{digit}." for sign in ("", "-") for digit in range(10)]),
        "middle": words(digits + [text.rstrip("0") or "0" for text in digits]),
        "tail": words([text.rstrip("0") for text in digits]),
        "exponent": words([f"e{exponent:+03d}" if exponent else "" for exponent in exponents]),
        "multiplier": np.array([10.0 ** (8 - exponent) for exponent in exponents]),
        "newline": words(["\n"]),
    }


def _feature_lines(features: np.ndarray) -> list[bytes]:
    """Each row as ``,1.25e-01,...`` and a newline. Nine significant digits restore any float32."""
    words = _words()
    finite = np.isfinite(features)
    size = np.abs(np.where(finite, features, 0), dtype=np.float64)
    exponent = np.floor(np.log10(np.where(size > 0, size, 1))).astype(np.intp) - _LEAST_EXPONENT
    mantissa = np.rint(size * words["multiplier"][exponent]).astype(np.int32)
    carried = mantissa >= 10**9
    mantissa[carried] //= 10
    exponent += carried
    head, tail = np.divmod(mantissa, 10_000)
    lead, middle = np.divmod(head, 10_000)
    text = np.zeros((len(features), features.shape[1] + 1, 4), np.uint32)
    text[:, :-1, 0] = words["lead"][lead + 10 * np.signbit(features)]
    text[:, :-1, 1] = words["middle"][middle + 10_000 * (tail == 0)]
    text[:, :-1, 2] = words["tail"][tail]
    text[:, :-1, 3] = words["exponent"][exponent]
    text[:, -1, 0] = words["newline"]
    if not finite.all():
        spelled = np.array([f",{value}" for value in features[~finite].tolist()], "S16")
        text[:, :-1][~finite] = spelled.view(np.uint32).reshape(-1, 4)
    return text.tobytes().translate(None, b"\0").splitlines(keepends=True)
