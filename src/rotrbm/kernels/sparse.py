"""Products that skip zeros: those of a hidden sample, and those of an image's black background."""

import math
import threading

import numpy as np
from numba import types

from .compiling import kernel, kernel_for
from .layers import add_sigmoid
from .panels import DEPTH, PANEL, aligned, pack
from .products import GIVEN, RESULT, transpose
from .tiles import JOB, Job, claim, share_of
from .vectors import LANES, load, load_whole, splat, store

#: For each block of ``DEPTH`` columns and each row: the entries' values, their columns and their number.
Entries = tuple[np.ndarray, np.ndarray, np.ndarray]
_ENTRIES = types.Tuple((types.float32[:, :, ::1], types.uint8[:, :, ::1], types.uint8[:, ::1]))
_SCRATCH = threading.local()


def room_for(shape: tuple[int, ...]) -> Entries:
    """Room for a matrix's entries, which is this thread's until it asks again."""
    size = -(-shape[1] // DEPTH), shape[0], DEPTH
    count = math.prod(size)
    if len(vars(_SCRATCH).get("values", ())) < count:
        _SCRATCH.values, _SCRATCH.columns = np.empty(count, np.float32), np.empty(count, np.uint8)
    values, columns = _SCRATCH.values[:count].reshape(size), _SCRATCH.columns[:count].reshape(size)
    return values, columns, np.empty(size[:2], np.uint8)


@kernel
def density(matrix: np.ndarray) -> float:
    """The share of the entries that are not 0, in a few rows."""
    count, rows = 0, range(0, len(matrix), max(1, len(matrix) // 8))
    for row in rows:
        for column in range(np.uintp(matrix.shape[1])):
            count += matrix[row, column] != 0
    return count / (len(rows) * matrix.shape[1])


@kernel_for(JOB, GIVEN, _ENTRIES)
def list_entries(job: Job, matrix: np.ndarray, entries: Entries) -> None:
    values, columns, counts = entries
    tile = claim(job, -1)
    while tile >= 0:
        rows = share_of(job, tile, len(matrix), 1)
        for row in range(np.uintp(rows.start), np.uintp(rows.stop)):
            for block in range(len(counts)):
                count, start = np.uintp(0), np.uintp(block * DEPTH)
                for column in range(np.uintp(min(DEPTH, matrix.shape[1] - block * DEPTH))):
                    value = matrix[row, start + column]
                    values[block, row, count], columns[block, row, count] = value, column
                    count += np.uintp(value != 0)
                counts[block, row] = count
        tile = claim(job, tile)


@kernel_for(_ENTRIES, GIVEN, types.float32[:, ::1], types.float32[:, ::1])
def _panel_product(entries: Entries, dense: np.ndarray, panel: np.ndarray, out: np.ndarray) -> None:
    """``out = entries @ dense``, which has at most ``PANEL`` columns."""
    values, columns, counts = entries
    for block in range(len(counts)):
        pack(dense[block * DEPTH : (block + 1) * DEPTH], panel)
        for row in range(len(out)):
            s0 = s1 = s2 = s3 = splat(0)
            if block:
                s0, s1 = load_whole(out, row, 0), load_whole(out, row, LANES)
                s2, s3 = load_whole(out, row, 2 * LANES), load_whole(out, row, 3 * LANES)
            for entry in range(np.uintp(counts[block, row])):
                k, value = columns[block, row, entry], values[block, row, entry]
                s0 += value * load_whole(panel, k, 0)
                s1 += value * load_whole(panel, k, LANES)
                s2 += value * load_whole(panel, k, 2 * LANES)
                s3 += value * load_whole(panel, k, 3 * LANES)
            store(out, row, 0, s0)
            store(out, row, LANES, s1)
            store(out, row, 2 * LANES, s2)
            store(out, row, 3 * LANES, s3)


@kernel_for(JOB, _ENTRIES, GIVEN, RESULT, GIVEN)
def sparse_logistic(job: Job, entries: Entries, dense: np.ndarray, out: np.ndarray, bias: np.ndarray) -> None:
    """``out = σ(entries @ dense + bias)``, with a tile for each panel."""
    panel, sums = aligned(DEPTH, PANEL), aligned(len(out), PANEL)
    tile = claim(job, -1)
    while tile >= 0:
        part = share_of(job, tile, out.shape[1], PANEL)
        _panel_product(entries, dense[:, part], panel, sums)
        add_sigmoid(sums, bias[:, part], out[:, part])
        tile = claim(job, tile)


@kernel_for(JOB, _ENTRIES, GIVEN, RESULT, types.float64)
def add_transposed(job: Job, entries: Entries, dense: np.ndarray, out: np.ndarray, alpha: float) -> None:
    """``out += alpha * (entries @ dense).T``, with a tile for each panel."""
    panel, sums = aligned(DEPTH, PANEL), aligned(out.shape[1], PANEL)
    strip = aligned(LANES, out.shape[1])
    tile = claim(job, -1)
    while tile >= 0:
        part = share_of(job, tile, len(out), PANEL)
        _panel_product(entries, dense[:, part], panel, sums)
        for start in range(0, part.stop - part.start, LANES):
            transpose(sums[:, start : start + LANES], strip)
            for k in range(min(LANES, part.stop - part.start - start)):
                row = part.start + start + k
                for at in range(0, out.shape[1], LANES):
                    store(out, row, at, load(out, row, at) + alpha * load(strip, k, at))
        tile = claim(job, tile)
