"""Turning planes by spline interpolation, as SciPy does it in its "grid-constant" mode."""

import math
from functools import lru_cache

import numpy as np
from scipy import ndimage

from . import read_only
from .compiling import inlined, kernel
from .filters import separable

_MARGIN = 12  # SciPy's: a cubic spline's coefficients have died away this far outside the image


def interpolated(planes: np.ndarray, radians: list[float], order: int) -> np.ndarray:
    if order not in (1, 3):
        raise ValueError(f"Images are turned by splines of order 1 or 3, not {order}.")
    prefilter = _prefilter(planes.shape[2], order)
    return _sampled(separable(planes, prefilter, prefilter), np.array(radians), order == 3)


@lru_cache(maxsize=8)
def _prefilter(side: int, order: int) -> np.ndarray:
    """The matrix that takes a row of pixels to the coefficients of its spline."""
    matrix = np.eye(side + 2 * _MARGIN, side, -_MARGIN)
    matrix = ndimage.spline_filter1d(matrix, order, axis=0, mode="grid-constant") if order > 1 else matrix
    return read_only(np.where(np.abs(matrix) < 1e-9, 0, matrix).astype(np.float32)[None])


@inlined
def _taps(t: float, cubic: bool) -> tuple[float, float, float, float]:
    if not cubic:
        return 0.0, 1 - t, t, 0.0
    u = 1 - t
    return u * u * u / 6, (t * t * (t - 2) * 3 + 4) / 6, (u * u * (u - 2) * 3 + 4) / 6, t * t * t / 6


@kernel
def _sampled(coefficients: np.ndarray, radians: np.ndarray, cubic: bool) -> np.ndarray:
    n, channels, size, _ = coefficients.shape
    side = size - 2 * _MARGIN
    out, middle = np.zeros((n, channels, side, side), np.float32), (side - 1) / 2
    for image in range(n):
        cos, sin = math.cos(radians[image]), math.sin(radians[image])
        for row in range(side):
            for column in range(side):
                y = _MARGIN + middle + cos * (row - middle) + sin * (column - middle)
                x = _MARGIN + middle - sin * (row - middle) + cos * (column - middle)
                if not (1 <= y < size - 2 and 1 <= x < size - 2):
                    continue
                top, left = int(y) - 1, int(x) - 1
                down, across = _taps(y - top - 1, cubic), _taps(x - left - 1, cubic)
                for channel in range(channels):
                    total = 0.0
                    for i in range(4):
                        for j in range(4):
                            value = coefficients[image, channel, np.uintp(top + i), np.uintp(left + j)]
                            total += down[i] * across[j] * value
                    out[image, channel, row, column] = total
    return out
