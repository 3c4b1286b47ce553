"""Rows of CSV."""

import re
from collections.abc import Sequence

import numpy as np
import orjson

from .text import escape

_NEEDS_QUOTES = re.compile(r'[,;"\t\r\n]|^\s|\s$')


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


def _feature_lines(features: np.ndarray) -> list[bytes]:
    """Each row as ``,0.125,...`` and a newline, in the fewest digits that restore each float32."""
    if np.isfinite(features).all():
        rows = orjson.dumps(np.ascontiguousarray(features), option=orjson.OPT_SERIALIZE_NUMPY)
        return [b",%b\n" % row for row in rows[2:-2].split(b"],[")]
    return [f",{','.join(row)}\n".encode() for row in features.astype(str)]  # JSON has no NaN
