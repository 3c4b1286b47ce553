"""Products that skip zeros: those of a hidden sample, and those of an image's black background.

They have a module of their own so that a model that needs none of them does not wait for them to compile.
"""

from typing import Any

import numpy as np
from numba import types
from numba.core import cgutils

from .compiling import intrinsic, kernel_for
from .operations import CONTIGUOUS, JOB, Job, claim, dense_product, run, share_of
from .panels import ALIGNED, PANEL, add_product, add_scaled, fetch_ahead, finish_panel, pack
from .products import GIVEN, RESULT, aligned, aligned_zeros, transpose
from .vectors import LANES, WIDE, load, load_line, nonzero_lanes, splat, store, store_line

_MARKS = types.uint64[:, ::1]


def logistic(x: np.ndarray, matrix: np.ndarray, bias: np.ndarray, out: np.ndarray) -> np.ndarray:
    """``out = σ(x @ matrix + bias)``, for a sparse ``x``."""
    run(sparse_logistic, x, mark_entries(x), matrix, out, bias, columns=out.shape[1])
    return out


def add_outer(left: np.ndarray, right: np.ndarray, out: np.ndarray, alpha: float) -> None:
    """``out += alpha * left.T @ right``, where the first half of the rows of ``right`` is sparse."""
    half = len(right) // 2
    marks = mark_columns(right[:half])
    stop = len(right) if WIDE else half  # without AVX-512, BLAS is quicker for the dense half
    arguments = right[:half].T, marks, right[half:stop].T, left[:stop], out, float(alpha)
    run(add_transposed, *arguments, columns=len(out))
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


@kernel_for(CONTIGUOUS)
def mark_columns(matrix: np.ndarray) -> np.ndarray:
    """``mark_entries`` of the transpose."""
    marks = np.zeros((-(-len(matrix) // PANEL), matrix.shape[1]), np.uint64)
    for row in range(len(matrix)):
        values, words = matrix[row], marks[row // PANEL]
        bit = np.uint64(1) << np.uint64(row % PANEL)
        for column in range(np.uintp(len(words))):
            words[column] |= bit if values[column] != 0 else np.uint64(0)
    return marks


@kernel_for(GIVEN, _MARKS, types.uintp, ALIGNED, ALIGNED, GIVEN)
def _add_sparse(
    a: np.ndarray, marks: np.ndarray, block: int, panel: np.ndarray, sums: np.ndarray, ahead: np.ndarray
) -> None:
    """``sums += a @ panel``, for the marked entries in one block of the columns of ``a``.

    Entries go to two sums in turn, since with one each addition would wait for the last.
    """
    first = block * np.uintp(PANEL)
    for i in range(np.uintp(len(a))):
        fetch_ahead(ahead, i)
        left = marks[block, i]
        total = load_line(sums, i)
        other = (splat(0), splat(0), splat(0), splat(0))
        while left:
            k = _lowest_bit(left)
            left &= left - np.uint64(1)
            total = add_scaled(total, a[i, first + k], load_line(panel, k))
            if not left:
                break
            k = _lowest_bit(left)
            left &= left - np.uint64(1)
            other = add_scaled(other, a[i, first + k], load_line(panel, k))
        store_line(sums, i, add_scaled(total, np.float32(1), other))


@kernel_for(JOB, CONTIGUOUS, _MARKS, GIVEN, RESULT, GIVEN)
def sparse_logistic(
    job: Job, a: np.ndarray, marks: np.ndarray, b: np.ndarray, out: np.ndarray, bias: np.ndarray
) -> None:
    """``out = σ(a @ b + bias)``, with a tile for each panel."""
    panel = aligned_zeros(PANEL, PANEL)
    sums = aligned(len(out), PANEL)
    tile = claim(job, -1)
    while tile >= 0:
        part = share_of(job, tile, out.shape[1], PANEL)
        sums[:] = 0
        for block in range(len(marks)):
            _add_sparse(a, marks, block, panel, sums, pack(b[:, part], block * PANEL, panel))
        finish_panel(sums, out[:, part], 1, 0, bias[:, part])
        tile = claim(job, tile)


@kernel_for(JOB, GIVEN, _MARKS, GIVEN, GIVEN, RESULT, types.float64)
def add_transposed(
    job: Job, a: np.ndarray, marks: np.ndarray, more: np.ndarray, b: np.ndarray, out: np.ndarray, alpha: float
) -> None:
    """``out += alpha * (hstack([a, more]) @ b).T`` for a sparse ``a``, with a tile for each panel."""
    panel = aligned_zeros(PANEL, PANEL)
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
