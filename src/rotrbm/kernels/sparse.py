"""Products that skip zeros: those of a hidden sample, and those of an image's black background.

They have a module of their own so that a model that needs none of them does not wait for them to compile.
"""

import threading
from typing import Any

import numpy as np
from numba import types
from numba.core import cgutils

from .compiling import intrinsic, kernel_for
from .operations import (
    ALIGNED,
    CONTIGUOUS,
    JOB,
    PANEL,
    Job,
    add_product,
    add_scaled,
    aligned,
    claim,
    dense_product,
    fetch_ahead,
    finish_panel,
    pack,
    run,
    share_of,
)
from .products import GIVEN, RESULT, transpose
from .vectors import LANES, WIDE, load, load_line, nonzero_lanes, store, store_line

_MARKS = types.uint64[:, ::1]
_SCRATCH = threading.local()


def logistic(x: np.ndarray, matrix: np.ndarray, bias: np.ndarray, out: np.ndarray) -> np.ndarray:
    """``out = σ(x @ matrix + bias)``, for a sparse ``x``."""
    run(sparse_logistic, x, mark_entries(x), matrix, out, bias, columns=out.shape[1])
    return out


def add_outer(left: np.ndarray, right: np.ndarray, out: np.ndarray, alpha: float) -> None:
    """``out += alpha * left.T @ right``, where the first half of the rows of ``right`` is sparse."""
    half = len(right) // 2
    size = half * right.shape[1]
    if len(vars(_SCRATCH).get("values", ())) < size:
        _SCRATCH.values = np.empty(size, np.float32)
    by_pixel = _SCRATCH.values[:size].reshape(-1, half)
    transpose(right[:half], by_pixel)
    marks = mark_entries(by_pixel)
    stop = len(right) if WIDE else half  # without AVX-512, BLAS is quicker for the dense half
    run(add_transposed, by_pixel, marks, right[half:stop].T, left[:stop], out, float(alpha), columns=len(out))
    if not WIDE:
        dense_product(left[half:].T, right[half:], out, alpha, 1)


@intrinsic
def _lowest_bit(typing: Any, word: Any) -> Any:
    """The position of the lowest set bit of a word that is not 0."""

    def generate(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        return builder.cttz(values[0], cgutils.true_bit)

    return types.uint64(types.uint64), generate


@kernel_for(CONTIGUOUS)
def mark_entries(matrix: np.ndarray) -> np.ndarray:
    """A word for each block of ``PANEL`` columns and each row, with a bit for each entry that is not 0."""
    marks = np.zeros((-(-matrix.shape[1] // PANEL), len(matrix)), np.uint64)
    for row in range(np.uintp(len(matrix))):
        for at in range(0, matrix.shape[1], LANES):
            marks[at // PANEL, row] |= nonzero_lanes(load(matrix, row, at)) << np.uint64(at % PANEL)
    return marks


@kernel_for(CONTIGUOUS, _MARKS, types.uintp, ALIGNED, ALIGNED, GIVEN)
def _add_sparse(
    a: np.ndarray, marks: np.ndarray, block: int, panel: np.ndarray, sums: np.ndarray, ahead: np.ndarray
) -> None:
    """``sums += a @ panel``, for the marked entries in one block of the columns of ``a``."""
    for i in range(np.uintp(len(a))):
        fetch_ahead(ahead, i)
        left = marks[block, i]
        total = load_line(sums, i)
        while left:
            k = _lowest_bit(left)
            left &= left - np.uint64(1)
            total = add_scaled(total, a[i, block * np.uintp(PANEL) + k], load_line(panel, k))
        store_line(sums, i, total)


@kernel_for(JOB, CONTIGUOUS, _MARKS, GIVEN, RESULT, GIVEN)
def sparse_logistic(
    job: Job, a: np.ndarray, marks: np.ndarray, b: np.ndarray, out: np.ndarray, bias: np.ndarray
) -> None:
    """``out = σ(a @ b + bias)``, with a tile for each panel."""
    panel = aligned(PANEL, PANEL)
    sums = aligned(len(out), PANEL)
    tile = claim(job, -1)
    while tile >= 0:
        part = share_of(job, tile, out.shape[1], PANEL)
        sums[:] = 0
        for block in range(len(marks)):
            _add_sparse(a, marks, block, panel, sums, pack(b[:, part], block * PANEL, panel))
        finish_panel(sums, out[:, part], 1, 0, bias[:, part])
        tile = claim(job, tile)


@kernel_for(JOB, CONTIGUOUS, _MARKS, GIVEN, GIVEN, RESULT, types.float64)
def add_transposed(
    job: Job, a: np.ndarray, marks: np.ndarray, more: np.ndarray, b: np.ndarray, out: np.ndarray, alpha: float
) -> None:
    """``out += alpha * (hstack([a, more]) @ b).T`` for a sparse ``a``, with a tile for each panel."""
    panel = aligned(PANEL, PANEL)
    sums = aligned(out.shape[1], PANEL)
    strip = aligned(LANES, out.shape[1])
    tile = claim(job, -1)
    while tile >= 0:
        part = share_of(job, tile, len(out), PANEL)
        sums[:] = 0
        for block in range(len(marks)):
            _add_sparse(a, marks, block, panel, sums, pack(b[: a.shape[1], part], block * PANEL, panel))
        add_product(more, b[a.shape[1] :, part], panel, sums)
        for start in range(0, part.stop - part.start, LANES):
            transpose(sums[:, start : start + LANES], strip)
            for k in range(min(LANES, part.stop - part.start - start)):
                row = part.start + start + k
                for at in range(0, out.shape[1], LANES):
                    store(out, row, at, load(out, row, at) + alpha * load(strip, k, at))
        tile = claim(job, tile)
