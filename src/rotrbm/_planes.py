"""Operations on pixels that several layers need. The rows are on ``axis``, and the columns on the next."""

from typing import Any

import numpy as np


def block_means(pixels: np.ndarray, side: int, axis: int = -2, dtype: Any = np.float32) -> np.ndarray:
    """The mean of each whole square of ``side`` pixels."""
    axis %= pixels.ndim
    before, after = pixels.shape[:axis], pixels.shape[axis + 2 :]
    down, across = (length // side for length in pixels.shape[axis : axis + 2])
    ahead = (slice(None),) * axis
    whole = pixels[*ahead, : down * side, : across * side]
    rows = whole.reshape(*before, down, side, across * side, *after).sum(axis=axis + 1, dtype=dtype)
    # Adding slices is several times as fast as a sum over a short axis.
    sums = rows[*ahead, :, ::side].copy()
    for start in range(1, side):
        sums += rows[*ahead, :, start::side]
    return sums / side**2


def extreme_of_neighbours(pixels: np.ndarray, extreme: np.ufunc, axis: int = -2) -> np.ndarray:
    """The ``np.maximum`` or ``np.minimum`` of each pixel's four neighbours. A stuck pixel lies beyond it."""
    axis %= pixels.ndim
    ahead = (slice(None),) * axis
    padded = np.pad(pixels, [(1, 1) if k - axis in (0, 1) else (0, 0) for k in range(pixels.ndim)], "reflect")
    down = extreme(padded[*ahead, :-2, 1:-1], padded[*ahead, 2:, 1:-1])
    across = extreme(padded[*ahead, 1:-1, :-2], padded[*ahead, 1:-1, 2:])
    return extreme(down, across, out=down)
