"""Products with a matrix that is copied a panel at a time to where the first-level cache holds it."""

import numpy as np
from numba import types

from .compiling import kernel_for
from .layers import add_sigmoid
from .products import GIVEN, RESULT, multiply, transpose
from .tiles import JOB, Job, claim, share_of
from .vectors import LANES, load, load_whole, padded, store

#: A panel's columns and rows.
PANEL, DEPTH = 4 * LANES, 100


@kernel_for(types.intp, types.intp)
def aligned(rows: int, columns: int) -> np.ndarray:
    """Zeros that start on a cache line. A vector that straddles two lines takes twice as long to load."""
    flat = np.zeros(rows * columns + LANES, np.float32)
    start = np.intp(-np.intp(flat.ctypes.data) // 4 % LANES)
    return flat[start : start + rows * columns].reshape(rows, columns)


@kernel_for(GIVEN, types.float32[:, ::1])
def pack(block: np.ndarray, panel: np.ndarray) -> None:
    """Copy a block, whose rows or whose columns are contiguous, to the panel's corner."""
    if block.strides[1] == 4:
        for k in range(len(block)):
            for at in range(0, PANEL, LANES):
                store(panel, k, at, load(block, k, at))
    else:
        transpose(block.T, panel[: len(block), : block.shape[1]])


@kernel_for(JOB, GIVEN, GIVEN, RESULT, types.float64, types.float64, GIVEN)
def panel_product(
    job: Job, a: np.ndarray, b: np.ndarray, out: np.ndarray, alpha: float, beta: float, bias: np.ndarray
) -> None:
    """``layers.dense_product`` without BLAS, with a tile for each panel."""
    panel, sums = aligned(DEPTH, PANEL), aligned(len(out), PANEL)
    tile = claim(job, -1)
    while tile >= 0:
        part = share_of(job, tile, out.shape[1], PANEL)
        own = out[:, part]
        width = padded(own.shape[1])
        for start in range(0, len(b), DEPTH):
            block = b[start : start + DEPTH, part]
            pack(block, panel)
            multiply(a[:, start : start + DEPTH], panel[: len(block), :width], sums[:, :width], start > 0)
        for row in range(len(own)):
            for at in range(0, width, LANES):
                value = alpha * load_whole(sums, row, at)
                store(own, row, at, value + beta * load(own, row, at) if beta else value)
        if len(bias):
            add_sigmoid(own, bias[:, part], own)
        tile = claim(job, tile)
