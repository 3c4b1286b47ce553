"""Matrix products for matrices that fit the cache, where BLAS would spend its time on repacking them."""

import numpy as np
from numba import types

from .compiling import check, inlined, kernel_for
from .vectors import (
    LANES,
    WIDE,
    Vector,
    absolute,
    load,
    load_whole,
    nonzero_lanes,
    splat,
    store,
    transpose_eight,
)

#: Five rows of a vector each keep a processor's multipliers busy, and fit the 16 registers of AVX2.
ROWS = 5

GIVEN = types.Array(types.float32, 2, "A", readonly=True)
RESULT = types.float32[:, :]
_BANDS = types.intp[:, ::1]


def contiguous(ndim: int, kind: types.Type = types.float32) -> types.Array:
    """The type of what ``fused`` hands over. A kernel's own arrays pass for it too."""
    return types.Array(kind, ndim, "C", readonly=True)


@kernel_for(types.intp, types.intp)
def aligned(rows: int, columns: int) -> np.ndarray:
    """An empty matrix that starts on a cache line. A vector across two lines takes twice as long to load."""
    flat = np.empty(rows * columns + LANES, np.float32)
    start = np.intp(-np.intp(flat.ctypes.data) // 4 % LANES)
    return flat[start : start + rows * columns].reshape(rows, columns)


@inlined
def aligned_zeros(rows: int, columns: int) -> np.ndarray:
    matrix = aligned(rows, columns)
    matrix[:] = 0
    return matrix


@inlined
def copy(source: np.ndarray, out: np.ndarray) -> None:
    """``out[...] = source`` for contiguous arrays. Numba's own assignment takes seconds to compile."""
    check(source.shape == out.shape)
    values, room = source.reshape(1, -1), out.reshape(1, -1)
    for at in range(0, values.shape[1], LANES):
        store(room, 0, at, load(values, 0, at))


@inlined
def _put(out: np.ndarray, row: int, column: int, value: Vector, add: bool) -> None:
    if row < len(out):
        store(out, row, column, value + load(out, row, column) if add else value)


@inlined
def _put_tile(out: np.ndarray, row: int, column: int, sums: tuple[Vector, ...], add: bool) -> None:
    _put(out, row, column, sums[0], add)
    _put(out, row + 1, column, sums[1], add)
    _put(out, row + 2, column, sums[2], add)
    _put(out, row + 3, column, sums[3], add)
    _put(out, row + 4, column, sums[4], add)


@inlined
def _tile(
    a: np.ndarray, b: np.ndarray, i: int, j: int, first: int, stop: int, whole: bool
) -> tuple[Vector, ...]:
    last = len(a) - 1
    i1, i2, i3, i4 = min(i + 1, last), min(i + 2, last), min(i + 3, last), min(i + 4, last)
    s0 = s1 = s2 = s3 = s4 = splat(0)
    for k in range(np.uintp(first), np.uintp(stop)):  # unsigned indices need no test for wrapping
        row = load_whole(b, k, j) if whole else load(b, k, j)
        s0 += a[i, k] * row
        s1 += a[i1, k] * row
        s2 += a[i2, k] * row
        s3 += a[i3, k] * row
        s4 += a[i4, k] * row
    return s0, s1, s2, s3, s4


@inlined
def _double_tile(a: np.ndarray, b: np.ndarray, i: int, j: int, first: int, stop: int) -> tuple[Vector, ...]:
    """Two tiles side by side, one after the other in the result. AVX-512 needs as many sums to keep busy."""
    last = len(a) - 1
    i1, i2, i3, i4 = min(i + 1, last), min(i + 2, last), min(i + 3, last), min(i + 4, last)
    s0 = s1 = s2 = s3 = s4 = t0 = t1 = t2 = t3 = t4 = splat(0)
    for k in range(np.uintp(first), np.uintp(stop)):
        left, right = load_whole(b, k, j), load_whole(b, k, j + LANES)
        s0, t0 = s0 + a[i, k] * left, t0 + a[i, k] * right
        s1, t1 = s1 + a[i1, k] * left, t1 + a[i1, k] * right
        s2, t2 = s2 + a[i2, k] * left, t2 + a[i2, k] * right
        s3, t3 = s3 + a[i3, k] * left, t3 + a[i3, k] * right
        s4, t4 = s4 + a[i4, k] * left, t4 + a[i4, k] * right
    return s0, s1, s2, s3, s4, t0, t1, t2, t3, t4


@kernel_for(GIVEN, GIVEN, RESULT, types.intp, types.intp, types.boolean)
def multiply_within(a: np.ndarray, b: np.ndarray, out: np.ndarray, first: int, stop: int, add: bool) -> None:
    """``out = a[:, first:stop] @ b[first:stop]``, or ``+=``. Rows of ``b`` and ``out`` are contiguous."""
    check(out.shape == (len(a), b.shape[1]) and a.shape[1] == len(b) >= stop)
    doubled = b.shape[1] // (2 * LANES) * 2 * LANES if WIDE else 0
    for i in range(0, len(a), ROWS):
        for j in range(0, doubled, 2 * LANES):
            sums = _double_tile(a, b, i, j, first, stop)
            _put_tile(out, i, j, sums[:5], add)
            _put_tile(out, i, j + LANES, sums[5:], add)
        for j in range(doubled, b.shape[1], LANES):
            if j + LANES <= b.shape[1]:
                sums_of_one = _tile(a, b, i, j, first, stop, True)
            else:
                sums_of_one = _tile(a, b, i, j, first, stop, False)
            _put_tile(out, i, j, sums_of_one, add)


@inlined
def multiply(a: np.ndarray, b: np.ndarray, out: np.ndarray, add: bool) -> None:
    multiply_within(a, b, out, 0, len(b), add)


@kernel_for(GIVEN, RESULT)
def transpose(matrix: np.ndarray, out: np.ndarray) -> None:
    """``out = matrix.T``. The rows of both are contiguous."""
    check(out.shape == matrix.shape[::-1])
    height, width = len(matrix) // 8 * 8, matrix.shape[1] // 8 * 8
    for i in range(0, height, 8):
        for j in range(0, width, 8):
            transpose_eight(matrix, i, j, out)
    for i in range(len(matrix)):
        for j in range(width if i < height else 0, matrix.shape[1]):
            out[j, i] = matrix[i, j]


@kernel_for(GIVEN, types.intp)
def bands_of(filters: np.ndarray, step: int) -> np.ndarray:
    """For each run of ``step`` rows, the first column that is not 0 in them, and the one after the last."""
    bands = np.empty((-(-len(filters) // step), 2), np.intp)
    for run in range(len(bands)):
        first, stop = filters.shape[1], 0
        for at in range(0, filters.shape[1], LANES):
            sizes = splat(0)
            for row in range(run * step, min((run + 1) * step, len(filters))):
                sizes += absolute(load(filters, row, at))
            used = nonzero_lanes(sizes)
            for lane in range(LANES if used else 0):
                if used >> np.uint64(lane) & np.uint64(1):
                    first, stop = min(first, at + lane), at + lane + 1
        bands[run, 0], bands[run, 1] = first, stop
    return bands


@kernel_for(GIVEN, _BANDS, GIVEN, RESULT)
def filter_columns(filters: np.ndarray, bands: np.ndarray, plane: np.ndarray, out: np.ndarray) -> None:
    """``out = filters @ plane``, given ``bands_of(filters, ROWS)``."""
    for run in range(len(bands)):
        rows = slice(run * ROWS, (run + 1) * ROWS)
        multiply_within(filters[rows], plane, out[rows], bands[run, 0], bands[run, 1], False)


@kernel_for(GIVEN, GIVEN, _BANDS, RESULT)
def filter_rows(plane: np.ndarray, transposed: np.ndarray, bands: np.ndarray, out: np.ndarray) -> None:
    """``out = plane @ filters.T``, given that transpose and ``bands_of(filters, LANES)``."""
    for run in range(len(bands)):
        columns = slice(run * LANES, (run + 1) * LANES)
        multiply_within(plane, transposed[:, columns], out[:, columns], bands[run, 0], bands[run, 1], False)
