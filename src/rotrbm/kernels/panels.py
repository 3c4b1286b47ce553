"""Products whose right-hand matrix outgrows the cache, and is copied into it a panel at a time."""

import numpy as np
from numba import types

from .compiling import check, inlined, kernel, kernel_for
from .products import GIVEN, RESULT, ROWS, aligned, aligned_zeros, multiply, transpose
from .vectors import (
    LANES,
    WIDE,
    Vector,
    load,
    load_line,
    load_whole,
    padded,
    prefetch,
    sigmoid,
    store,
    store_line,
)

#: The side of a panel, which takes half of the first-level cache.
PANEL = 4 * LANES
ALIGNED = types.float32[:, ::1]
#: Fewer rows than this do not repay the copying of a panel.
LEAST_ROWS = 16
# So many share the cost of BLAS's own packing, and it is then the quicker.
_MOST_ROWS = 1024


@kernel_for(GIVEN, types.intp, ALIGNED)
def pack(matrix: np.ndarray, start: int, panel: np.ndarray) -> np.ndarray:
    """Copy a block of rows to the panel's corner. Return the next block, as it lies in memory."""
    block = matrix[start : start + PANEL]
    ahead = matrix[start + PANEL : start + 2 * PANEL]
    if matrix.strides[1] != 4:
        transpose(block.T, panel[: len(block), : block.shape[1]])
        return ahead.T
    for k in range(len(block)):
        for at in range(0, PANEL, LANES):
            store(panel, k, at, load(block, k, at))
    return ahead


@kernel_for(ALIGNED, RESULT, types.float32, types.float32, GIVEN)
def finish_panel(sums: np.ndarray, out: np.ndarray, alpha: float, beta: float, bias: np.ndarray) -> None:
    """``out = alpha * sums + beta * out``; and if ``bias`` has a row, the sigmoid of that plus it."""
    for row in range(len(out)):
        for at in range(0, out.shape[1], LANES):
            value = alpha * load_whole(sums, row, at)
            if beta:
                value += beta * load(out, row, at)
            store(out, row, at, sigmoid(value + load(bias, 0, at)) if len(bias) else value)


@inlined
def add_scaled(sums: tuple[Vector, ...], x: float, row: tuple[Vector, ...]) -> tuple[Vector, ...]:
    return sums[0] + x * row[0], sums[1] + x * row[1], sums[2] + x * row[2], sums[3] + x * row[3]


@inlined
def fetch_ahead(block: np.ndarray, row: int) -> None:
    """Fetch a row of the next block while this one is multiplied, so that packing it need not wait."""
    if row < len(block):
        for at in range(0, PANEL + 1, LANES):
            prefetch(block, row, at)


@kernel_for(GIVEN, ALIGNED, ALIGNED, GIVEN)
def _add_dense(a: np.ndarray, panel: np.ndarray, sums: np.ndarray, ahead: np.ndarray) -> None:
    """``sums += a @ panel``, five rows at a time, whose 20 vectors stay in AVX-512's registers."""
    whole = len(a) // ROWS * ROWS
    for i in range(0, whole, ROWS):
        for row in range(i, i + ROWS):
            fetch_ahead(ahead, row)
        s0 = load_line(sums, i)
        s1 = load_line(sums, i + 1)
        s2 = load_line(sums, i + 2)
        s3 = load_line(sums, i + 3)
        s4 = load_line(sums, i + 4)
        for k in range(np.uintp(a.shape[1])):
            line = load_line(panel, k)
            s0 = add_scaled(s0, a[i, k], line)
            s1 = add_scaled(s1, a[i + 1, k], line)
            s2 = add_scaled(s2, a[i + 2, k], line)
            s3 = add_scaled(s3, a[i + 3, k], line)
            s4 = add_scaled(s4, a[i + 4, k], line)
        store_line(sums, i, s0)
        store_line(sums, i + 1, s1)
        store_line(sums, i + 2, s2)
        store_line(sums, i + 3, s3)
        store_line(sums, i + 4, s4)
    multiply(a[whole:], panel[: a.shape[1]], sums[whole:], True)


@kernel_for(GIVEN, GIVEN, ALIGNED, ALIGNED)
def add_product(a: np.ndarray, b: np.ndarray, panel: np.ndarray, sums: np.ndarray) -> None:
    """``sums += a @ b``, where ``b`` has at most ``PANEL`` columns."""
    width = padded(b.shape[1])
    for start in range(0, len(b), PANEL):
        block = a[:, start : start + PANEL]
        ahead = pack(b, start, panel)
        if width == PANEL:
            _add_dense(block, panel, sums, ahead)
        else:
            multiply(block, panel[: block.shape[1], :width], sums[:, :width], True)


def panels_pay(rows: int) -> bool:
    """Whether they are quicker than BLAS for a product with so many rows."""
    return WIDE and LEAST_ROWS <= rows <= _MOST_ROWS


@kernel
def _by_panels(a: np.ndarray, b: np.ndarray) -> np.ndarray:
    check(a.shape[1] == len(b))
    out = np.empty((len(a), b.shape[1]), np.float32)
    panel = aligned_zeros(PANEL, PANEL)
    sums = aligned(len(a), PANEL)
    for start in range(0, b.shape[1], PANEL):
        part = slice(start, start + PANEL)
        sums[:] = 0
        add_product(a, b[:, part], panel, sums)
        finish_panel(sums, out[:, part], 1, 0, out[:0])
    return out


def projected(rows: np.ndarray, matrix: np.ndarray) -> np.ndarray:
    return _by_panels(rows, matrix) if panels_pay(len(rows)) else rows @ matrix
