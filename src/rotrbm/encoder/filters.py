"""Smoothing, derivatives and resampling as matrices, and the oriented filters that are steered from them."""

import math
from functools import lru_cache

import numpy as np
from array_api_compat import array_namespace, device

from ..backend import Array
from ..geometry.frame import centred_grid
from ..kernels import fused

#: The row and column of the centre of the square that each image is cut to, and half its side.
Window = tuple[Array, Array, Array]


@lru_cache(maxsize=64)
def gaussian_derivatives(side: int, sigma: float, stride: int = 1) -> np.ndarray:
    """Smoothing, first and second derivative along one axis: (3, side // stride, side).

    Derivatives are in units of ``sigma``. Outputs sit symmetrically, so quarter turns stay exact.
    """
    centres = np.arange(side // stride) * stride + (stride - 1) / 2
    d = (centres[:, None] - np.arange(side)) / sigma
    bell = np.where(np.abs(d) < 5, np.exp(-d * d / 2), 0)
    middle = len(bell) // 2
    bell /= bell[middle].sum()
    curvature = (d * d - 1) * bell
    # Sampling leaves a narrow second derivative with a response to flat images, which is taken off.
    return np.stack([bell, -d * bell, curvature - bell * curvature[middle].sum()]).astype(np.float32)


@lru_cache(maxsize=64)
def gaussian_resizing(side: int, new_side: int, sigma: float) -> np.ndarray:
    """Smoothing along one axis that leaves a flat image flat, up to its edges: (1, new_side, side)."""
    centres = (np.arange(new_side) + 0.5) * side / new_side - 0.5
    d = (centres[:, None] - np.arange(side)) / sigma
    bell = np.where(np.abs(d) < 4.1, np.exp(-d * d / 2), 0)
    return (bell / bell.sum(axis=1, keepdims=True)).astype(np.float32)[None]


def along_rows(planes: Array, matrix: Array) -> Array:
    """Filter the last axis, as one product."""
    xp = array_namespace(planes)
    return xp.reshape(xp.reshape(planes, (-1, planes.shape[-1])) @ matrix.T, (*planes.shape[:-1], -1))


@fused("filters")
def separable(planes: Array, rows: Array, columns: Array) -> Array:
    """Filter (n, planes, h, w) along both axes, with a pair of matrices for each image or one for all."""
    return rows[:, None] @ planes @ columns[:, None].mT


def smooth(planes: Array, filters: Array) -> Array:
    xp = array_namespace(planes)
    smoothed = separable(xp.reshape(planes, (1, -1, *planes.shape[-2:])), filters[:1], filters[:1])
    return xp.reshape(smoothed, (*planes.shape[:-2], *smoothed.shape[2:]))


def resample(planes: Array, window: Window, side: int) -> Array:
    """Cut each image's ``window`` out at ``side`` pixels, by antialiased cubic interpolation."""
    return separable(planes, *resampling(window, planes.shape[-1], side))


def resampling(window: Window, side: int, new_side: int) -> tuple[Array, Array]:
    """The matrices with which ``resample`` filters each image's rows and columns."""
    row, column, reach = window
    xp = array_namespace(reach)
    step = 2 * reach / new_side
    widths = xp.maximum(step, xp.ones_like(step))
    places = xp.arange(new_side, dtype=reach.dtype, device=device(reach)) - (new_side - 1) / 2
    offsets = step[:, None] * places
    rows = _cubic_weights(row[:, None] + offsets, widths, side)
    columns = _cubic_weights(column[:, None] + offsets, widths, side)
    return rows, columns


@fused("filters")
def _cubic_weights(targets: Array, widths: Array, length: int) -> Array:
    """(n, targets, length): Keys' kernel about each target, stretched by its image's width."""
    xp = array_namespace(targets)
    width = widths[:, None, None]
    sources = xp.arange(length, dtype=targets.dtype, device=device(targets))
    distance = xp.abs(targets[:, :, None] - sources) / width
    outer = rectify(2 - distance)
    inner = rectify(1 - distance)
    return (outer * outer * (outer - 1) - inner * inner * (4 * inner - 2)) * (0.5 / width)


def jet(planes: Array, filters: Array, order: int) -> Array:
    """Derivatives of (..., side, side) planes, as (..., 2 or 6, pixels).

    For order 1 they are d/dx and d/dy. For order 2, d²/dx², d²/dxdy, d²/dy² and the smoothed plane
    follow. y points down, as rows do.
    """
    xp = array_namespace(planes)
    across = [along_rows(planes, filters[k]) for k in range(order + 1)]
    orders = [(1, 0), (0, 1)] if order == 1 else [(1, 0), (0, 1), (2, 0), (1, 1), (0, 2), (0, 0)]
    stacked = xp.stack([filters[y] @ across[x] for x, y in orders], axis=-3)
    return xp.reshape(stacked, (*stacked.shape[:-2], -1))


def radii(grid: int) -> np.ndarray:
    """How far each position is from the middle, where 1 is the inscribed circle."""
    return np.abs(centred_grid(grid)).ravel() / (grid / 2)


def directions(count: int) -> np.ndarray:
    """Equally spaced angles in radians, counter-clockwise from straight up."""
    return 2 * math.pi * np.arange(count) / count


def edge_steering(angles: np.ndarray) -> np.ndarray:
    """Rows that turn (d/dx, d/dy) into the derivative along each direction."""
    return np.stack([-np.sin(angles), -np.cos(angles)], axis=-1).astype(np.float32)


def ridge_steering(angles: np.ndarray) -> np.ndarray:
    """Rows that turn the three second derivatives into the one along each direction, then its negative."""
    x, y = edge_steering(angles).T
    rows = np.stack([x * x, 2 * x * y, y * y], axis=1)
    return np.concatenate([rows, -rows])


def rectify(values: Array) -> Array:
    xp = array_namespace(values)
    # NumPy vectorises the maximum with a row, but not with a scalar.
    return xp.maximum(values, xp.zeros_like(values[(0,) * (values.ndim - 1)]))


def signed_power(values: Array, exponent: float, knee: float, limit: float = math.inf) -> Array:
    """A signed power, which is linear below ``knee`` and level beyond ``limit``."""
    xp = array_namespace(values)
    return xp.reshape(_compress(xp.reshape(values, (1, -1)), exponent, knee, limit), values.shape)


@fused("filters")
def _compress(values: Array, exponent: float, knee: float, limit: float) -> Array:
    xp = array_namespace(values)
    return xp.clip(values * xp.exp((exponent - 1) * xp.log(xp.abs(values) + knee)), -limit, limit)


def mixed(matrix: Array, planes: Array) -> Array:
    """New planes, each a weighted sum of the (n, planes, side, side) ones."""
    xp = array_namespace(planes)
    sums = _weighted_sums(matrix, xp.reshape(planes, (*planes.shape[:2], -1)))
    return xp.reshape(sums, (*sums.shape[:2], *planes.shape[2:]))


@fused("filters")
def _weighted_sums(matrix: Array, planes: Array) -> Array:
    return matrix @ planes


@fused("panels")
def projected(rows: Array, matrix: Array) -> Array:
    """A few rows times a large matrix, which BLAS would spend much of its time repacking."""
    return rows @ matrix
