"""Patches as circular harmonics, and each of them turned upright by its own orientation.

A patch is the image under a Gaussian window, in the Laguerre-Gauss basis. Turning the patch by φ multiplies
its coefficients of frequency m by exp(imφ), and mirroring it conjugates them. The basis is a linear mix of
separable Hermite functions, so the patches of a whole image take three matrix products.
"""

import math
from functools import lru_cache
from typing import NamedTuple

import numpy as np
from array_api_compat import array_namespace
from scipy.special import eval_genlaguerre, eval_hermite

from ..backend import Array
from ..geometry.frame import centred_grid
from ..kernels import fused
from .filters import along_rows


class Patches(NamedTuple):
    """The last axis runs over the positions in the inscribed disc."""

    means: Array  # (n, planes, positions)
    patterns: Array  # (n, planes × the other coefficients, positions), upright
    contrast: Array  # (n, 1, positions): the norm of a pattern


def frequencies(order: int) -> list[int]:
    """The frequency of each complex coefficient of a patch."""
    return [m for m in range(order + 1) for _ in range((order - m) // 2 + 1)]


def _hermite(distances: np.ndarray, order: int) -> np.ndarray:
    bell = np.where(np.abs(distances) < 6, np.exp(-(distances**2) / 2), 0)
    scales = [math.sqrt(2**k * math.factorial(k) * math.sqrt(math.pi)) for k in range(order + 1)]
    return np.stack([eval_hermite(k, distances) * bell / scale for k, scale in enumerate(scales)])


@lru_cache(maxsize=32)
def patch_filters(side: int, sigma: float, grid: int, order: int) -> tuple[np.ndarray, np.ndarray]:
    """Hermite functions at ``grid`` symmetric places along an axis, and the mix that makes them harmonics.

    The mix gives the mean, the other real coefficients, then the real and the imaginary parts of the rest.
    """
    centres = (np.arange(grid) + 0.5) * side / grid - 0.5
    filters = _hermite((np.arange(side) - centres[:, None]) / sigma, order) / sigma
    step, ms = 0.25, frequencies(order)
    z = centred_grid(57) * step
    hermite, squares, rows = _hermite(z[0].real, order) * step, np.abs(z) ** 2, []
    for index, m in enumerate(ms):
        radial = index - ms.index(m)
        function = (-1) ** radial * z**m * eval_genlaguerre(radial, m, squares) * np.exp(-squares / 2)
        function *= (math.sqrt(2) if m else 1) / (step * np.linalg.norm(function))
        rows.append((hermite @ function @ hermite.T).ravel())
    mix = np.concatenate([np.real(rows), np.imag(rows)[ms.count(0) :]])
    # Only the first row may answer to a flat patch.
    sums = _hermite(z[0].real, order).sum(axis=1) * step
    flat = mix @ np.outer(sums, sums).ravel()
    mix /= flat[0]
    mix[1:] -= flat[1:, None] / flat[0] * mix[0]
    return filters.reshape(-1, side).astype(np.float32), mix.astype(np.float32)


def radii(grid: int) -> np.ndarray:
    """How far each position is from the middle, where 1 is the inscribed circle."""
    return np.abs(centred_grid(grid)).ravel() / (grid / 2)


@fused("patches")
def harmonics(planes: Array, filters: Array, mix: Array, inside: Array) -> Array:
    """(n, planes, side, side) to (n, planes, coefficients, positions ``inside``)."""
    xp, count = array_namespace(planes), math.isqrt(mix.shape[1])
    grid = filters.shape[0] // count
    products = xp.reshape(
        filters @ along_rows(planes, filters), (*planes.shape[:2], count, grid, count, grid)
    )
    products = xp.reshape(xp.permute_dims(products, (0, 1, 2, 4, 3, 5)), (*planes.shape[:2], count**2, -1))
    return xp.take(mix @ products, inside, axis=3)


def turn_upright(coefficients: Array, order: int, reflections: bool, fade: float) -> Patches:
    """Turn each patch, in all planes together, so that the first plane's gradient points one way.

    Where the gradient is under ``fade`` of the contrast, it gives no sure direction, and all that depends on
    a direction fades out. So rounding cannot flip a patch, and quarter turns stay exact.
    """
    return Patches(coefficients[:, :, 0], *_upright_patterns(coefficients, order, reflections, fade))


@fused("patches")
def _upright_patterns(coefficients: Array, order: int, reflections: bool, fade: float) -> tuple[Array, Array]:
    xp, ms = array_namespace(coefficients), frequencies(order)
    first, n_complex = ms.count(0), len(ms)
    real, imaginary = coefficients[:, :, first:n_complex], coefficients[:, :, n_complex:]
    energy = xp.sum(coefficients[:, :, 1:] ** 2, axis=(1, 2), keepdims=True) + 1e-8
    x, y = real[:, :1, :1], imaginary[:, :1, :1]
    length = xp.sqrt(x * x + y * y + fade**2 * energy + 1e-8)
    powers = [(x / length, y / length)]
    for _ in range(order - 1):
        (cos, sin), (c, s) = powers[-1], powers[0]
        powers.append((cos * c - sin * s, sin * c + cos * s))
    cos, sin = (xp.concat([powers[m - 1][part] for m in ms[first:]], axis=2) for part in (0, 1))
    real, imaginary = real * cos + imaginary * sin, imaginary * cos - real * sin
    if reflections:  # mirror it too, so that frequency 2 leans one way
        lean = imaginary[:, :1, ms.index(2) - first, None]
        imaginary = imaginary * (lean / xp.sqrt(lean * lean + (fade / 2) ** 2 * energy + 1e-8))
    patterns = xp.concat([coefficients[:, :, 1:first], real, imaginary], axis=2)
    patterns = xp.reshape(patterns, (patterns.shape[0], -1, patterns.shape[3]))
    return patterns, xp.sqrt(energy[:, 0])
