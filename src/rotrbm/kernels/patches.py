"""The patch branch. A vector's lanes are 16 neighbouring positions."""

import math

import numpy as np

from .compiling import check, inlined, kernel
from .products import bands_of, multiply, multiply_within, transpose
from .vectors import LANES, Vector, exp, load, maximum, power, splat, sqrt, store

_BLOCK = 4 * LANES  # positions, so that all of their values stay in the first-level cache


@inlined
def _flushed(value: Vector) -> Vector:
    """Rounded to about 1e-7. On a flat background, products would otherwise be denormal, and so slow."""
    return (value + 1) - 1


@kernel
def harmonics(planes: np.ndarray, filters: np.ndarray, mix: np.ndarray, inside: np.ndarray) -> np.ndarray:
    n, n_planes, side, _ = planes.shape
    count = int(math.sqrt(mix.shape[1]))
    grid = len(filters) // count
    out = np.empty((n, n_planes, len(mix), len(inside)), np.float32)
    bands = bands_of(filters, 1)
    flipped = np.empty((side, side), np.float32)
    across = np.empty((len(filters), side), np.float32)
    along = np.empty((side, len(filters)), np.float32)
    products = np.empty((count, len(filters)), np.float32)
    by_order = products.reshape(count * count, grid)
    for image in range(n):
        for plane in range(n_planes):
            # Rows are filtered as columns, since only there does a product skip all of a filter's zeros.
            transpose(planes[image, plane], flipped)
            for at in range(grid):
                multiply_within(
                    filters[at::grid], flipped, across[at::grid], bands[at, 0], bands[at, 1], False
                )
            transpose(across, along)
            start = 0
            while start < len(inside):  # a run of neighbouring positions in one row of the grid
                row, column = divmod(inside[start], grid)
                check(0 <= row < grid)
                length = 1
                while start + length < len(inside) and column + length < grid:
                    if inside[start + length] != inside[start] + length:
                        break
                    length += 1
                multiply_within(filters[row::grid], along, products, bands[row, 0], bands[row, 1], False)
                run = by_order[:, column : column + length]
                multiply(mix, run, out[image, plane, :, start : start + length], False)
                start += length
    return out


@kernel
def upright_patterns(
    coefficients: np.ndarray, order: int, reflections: bool, fade: float
) -> tuple[np.ndarray, np.ndarray]:
    n, n_planes, size, positions = coefficients.shape
    check(order >= 2 and size == (order + 1) * (order + 2) // 2)
    first = order // 2 + 1  # the first complex coefficient, whose imaginary part lies `apart` further on
    apart = (size - first) // 2
    patterns = np.empty((n, n_planes * (size - 1), positions), np.float32)
    contrast = np.empty((n, 1, positions), np.float32)
    for image in range(n):
        given, out, norms = coefficients[image].reshape(-1, positions), patterns[image], contrast[image]
        for at in range(0, positions, LANES):
            energy = splat(1e-8)
            for plane in range(n_planes):
                for k in range(1, size):
                    value = load(given, plane * size + k, at)
                    energy += value * value
                    if k < first:
                        store(out, plane * (size - 1) + k - 1, at, value)
            store(norms, 0, at, sqrt(energy))
            x, y = load(given, first, at), load(given, first + apart, at)
            length = sqrt(x * x + y * y + fade * fade * energy + 1e-8)
            x = _flushed(x / length)
            y = _flushed(y / length)
            flip = splat(1)
            if reflections:
                second = first + (order + 1) // 2
                lean = load(given, second + apart, at) * (x * x - y * y) - load(given, second, at) * 2 * x * y
                flip = lean / sqrt(lean * lean + fade * fade / 4 * energy + 1e-8)
            cos, sin, k = x, y, first
            for m in range(1, order + 1):
                for _ in range((order - m) // 2 + 1):
                    for plane in range(n_planes):
                        source, target = plane * size + k, plane * (size - 1) + k - 1
                        real, imaginary = load(given, source, at), load(given, source + apart, at)
                        store(out, target, at, real * cos + imaginary * sin)
                        store(out, target + apart, at, (imaginary * cos - real * sin) * flip)
                    k += 1
                cos, sin = _flushed(cos * x - sin * y), _flushed(sin * x + cos * y)
    return patterns, contrast


@kernel
def moments(
    means: np.ndarray,
    patterns: np.ndarray,
    contrast: np.ndarray,
    rings: np.ndarray,
    floor: np.ndarray,
    axes: np.ndarray,
    offset: np.ndarray,
    weights: np.ndarray,
    bias: np.ndarray,
    contrast_power: float,
) -> np.ndarray:
    n, n_patterns, positions = patterns.shape
    n_units, n_visible = weights.shape
    check(len(offset) == n_visible and len(bias) == n_units and rings.shape[1] == positions)
    n_powers = 1 + 2 * n_visible
    compressed = np.empty((n_patterns + means.shape[1], _BLOCK), np.float32)
    visible, hidden = np.empty((n_visible, _BLOCK), np.float32), np.empty((n_units, _BLOCK), np.float32)
    powers, by_position = (
        np.empty((len(rings) * n_powers, _BLOCK), np.float32),
        np.empty((_BLOCK, n_units), np.float32),
    )
    sums = np.empty((len(powers), n_units), np.float32)
    out = np.empty((n, len(rings), n_units, n_powers), np.float32)
    for image in range(n):
        own_means, own_patterns, own_contrast = means[image], patterns[image], contrast[image]
        for start in range(0, positions, _BLOCK):
            for at in range(0, _BLOCK, LANES):
                gain = power(load(own_contrast, 0, start + at) + floor[0], -contrast_power)
                for k in range(n_patterns):
                    store(compressed, k, at, _flushed(load(own_patterns, k, start + at) * gain))
                for k in range(len(own_means)):
                    store(compressed, n_patterns + k, at, load(own_means, k, start + at))
            multiply(axes, compressed, visible, False)
            for k in range(n_visible):
                for at in range(0, _BLOCK, LANES):
                    store(visible, k, at, load(visible, k, at) - offset[k, 0])
            multiply(weights, visible, hidden, False)
            for at in range(0, _BLOCK, LANES):
                peak, total = splat(-np.inf), splat(0)
                for unit in range(n_units):
                    peak = maximum(peak, load(hidden, unit, at) + bias[unit, 0])
                for unit in range(n_units):
                    odds = exp(maximum(load(hidden, unit, at) + bias[unit, 0] - peak, -30))
                    store(hidden, unit, at, odds)
                    total += odds
                strength = load(own_contrast, 0, start + at)
                share = strength / ((strength + floor[0]) * total)
                for ring in range(len(rings)):
                    weight, top = load(rings, ring, start + at) * share, ring * n_powers
                    store(powers, top, at, weight)
                    for k in range(n_visible):
                        value = load(visible, k, at)
                        store(powers, top + 1 + k, at, weight * value)
                        store(powers, top + 1 + n_visible + k, at, weight * value * value)
            transpose(hidden, by_position)
            multiply(powers, by_position, sums, start > 0)
        for ring in range(len(rings)):
            transpose(sums[ring * n_powers : (ring + 1) * n_powers], out[image, ring])
    return out
