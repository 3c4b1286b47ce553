"""The patch branch. A vector's lanes are 16 neighbouring positions."""

import math

import numpy as np
from numba import types

from .compiling import check, helper, inlined, kernel, kernel_for
from .products import aligned, aligned_zeros, bands_of, contiguous, multiply, multiply_within, transpose
from .vectors import LANES, Vector, exp, load, maximum, padded, power, splat, sqrt, store

_BLOCK = 4 * LANES  # positions, so that all of their values stay in the first-level cache
_IMAGES = 8  # whose patches stay in the second-level cache


@inlined
def _flushed(value: Vector) -> Vector:
    """Rounded to about 1e-7. On a flat background, products would otherwise be denormal, and so slow."""
    return (value + 1) - 1


@helper
def _runs(inside: np.ndarray, grid: int) -> np.ndarray:
    """Where each run of up to 16 neighbours in a row starts: its place in ``inside``, its row and column."""
    runs = np.empty((len(inside), 3), np.intp)
    count = 0
    for at in range(len(inside)):
        row, column = divmod(inside[at], grid)
        check(0 <= row < grid)
        if not (at and column and inside[at] == inside[at - 1] + 1 and at - runs[count - 1, 0] < LANES):
            runs[count, 0], runs[count, 1], runs[count, 2] = at, row, column
            count += 1
    return runs[:count]


@helper
def _terms(mix: np.ndarray, count: int) -> tuple[np.ndarray, np.ndarray]:
    """The orders along y and x of each row's terms, and their number. Most of a mix is rounding errors."""
    orders = np.empty((len(mix), count * count, 2), np.intp)
    n_terms = np.zeros(len(mix), np.intp)
    for row in range(len(mix)):
        for column in range(count * count):
            if abs(mix[row, column]) > 1e-9:
                orders[row, n_terms[row], 0], orders[row, n_terms[row], 1] = divmod(column, count)
                n_terms[row] += 1
    return orders, n_terms


@kernel_for(contiguous(4), contiguous(2), contiguous(2), contiguous(1, types.int64))
def harmonics(planes: np.ndarray, filters: np.ndarray, mix: np.ndarray, inside: np.ndarray) -> np.ndarray:
    n, n_planes, side, _ = planes.shape
    count = int(math.sqrt(mix.shape[1]))
    grid = len(filters) // count
    check(mix.shape[1] == count * count and len(filters) == count * grid)
    out = np.empty((n, n_planes, len(mix), len(inside)), np.float32)
    bands = bands_of(filters, 1)
    runs = _runs(inside, grid)
    terms, n_terms = _terms(mix, count)
    # Rows are padded to whole vectors, which are quicker than parts of one.
    flipped = aligned_zeros(side, padded(side))
    across = aligned_zeros(padded(len(filters)), padded(side))
    along = aligned(side, len(across))
    products = aligned(len(filters), len(across))
    for image in range(n):
        for plane in range(n_planes):
            # Rows are filtered as columns, since only there does a product skip all of a filter's zeros.
            transpose(planes[image, plane], flipped[:, :side])
            for at in range(grid):
                orders = slice(at, len(filters), grid)
                multiply_within(filters[orders], flipped, across[orders], bands[at, 0], bands[at, 1], False)
            transpose(across[:, :side], along)
            for at in range(grid):
                multiply_within(
                    filters[at::grid], along, products[at::grid], bands[at, 0], bands[at, 1], False
                )
            own = out[image, plane]
            for k in range(len(mix)):
                for run in range(len(runs)):  # each one overwrites the lanes that the last had to spare
                    total = splat(0)
                    for term in range(n_terms[k]):
                        y, x = terms[k, term, 0], terms[k, term, 1]
                        product = load(products, y * grid + runs[run, 1], x * grid + runs[run, 2])
                        total += mix[k, y * count + x] * product
                    store(own, k, runs[run, 0], total)
    return out


@kernel_for(contiguous(4), types.intp, types.boolean, types.float64)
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


@helper
def _moments(
    coefficients: np.ndarray,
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
    """(n, rings, 1 + 2 visible, units): the sums of h, h v and h v² over the patches of each ring."""
    n, n_patterns, positions = patterns.shape
    n_units, n_visible = weights.shape
    check(len(offset) == n_visible and len(bias) == n_units and rings.shape[1] == positions)
    n_powers = 1 + 2 * n_visible
    compressed = aligned_zeros(n_patterns + coefficients.shape[1], _BLOCK)
    visible = aligned(n_visible, _BLOCK)
    hidden = aligned(n_units, _BLOCK)
    powers = aligned(len(rings) * n_powers, _BLOCK)
    by_position = aligned(_BLOCK, n_units)
    sums = aligned(n * len(powers), n_units).reshape(n, len(powers), n_units)
    for image in range(n):
        own_means, own_patterns, own_contrast = coefficients[image, :, 0], patterns[image], contrast[image]
        for start in range(0, positions, _BLOCK):
            width = padded(min(_BLOCK, positions - start))
            for at in range(0, width, LANES):
                gain = power(load(own_contrast, 0, start + at) + floor[0], -contrast_power)
                for k in range(n_patterns):
                    store(compressed, k, at, _flushed(load(own_patterns, k, start + at) * gain))
                for k in range(len(own_means)):
                    store(compressed, n_patterns + k, at, load(own_means, k, start + at))
            multiply(axes, compressed[:, :width], visible[:, :width], False)
            for k in range(n_visible):
                for at in range(0, width, LANES):
                    store(visible, k, at, load(visible, k, at) - offset[k, 0])
            multiply(weights, visible[:, :width], hidden[:, :width], False)
            for at in range(0, width, LANES):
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
            transpose(hidden[:, :width], by_position[:width])
            multiply_within(powers, by_position, sums[image], 0, width, start > 0)
    return sums.reshape(n, len(rings), n_powers, n_units)


@helper
def _gradients(
    sums: np.ndarray, means: np.ndarray, usual: np.ndarray, usual_spread: float, out: np.ndarray
) -> None:
    """Fill ``out``, (n, rings, units, 1 + 2 visible), with the moments less what the model expects."""
    n, n_rings, n_powers, n_units = sums.shape
    n_visible = means.shape[1]
    check(len(means) == len(usual) == n_units and n_powers == 1 + 2 * n_visible and usual.shape[1] == 1)
    by_entry = aligned(n_visible, n_units)
    transpose(means, by_entry)
    expected = usual.reshape(1, n_units)
    gradient = aligned(n_powers, n_units)
    for image in range(n):
        for ring in range(n_rings):
            own = sums[image, ring]
            for at in range(0, n_units, LANES):
                counts = load(own, 0, at)
                scale = 1 / sqrt(load(expected, 0, at))
                store(gradient, 0, at, (counts - load(expected, 0, at)) * scale)
                for k in range(n_visible):
                    mean = load(by_entry, k, at)
                    first, second = load(own, 1 + k, at), load(own, 1 + n_visible + k, at)
                    spread = second - 2 * first * mean + counts * (mean * mean - usual_spread)
                    store(gradient, 1 + k, at, (first - counts * mean) * scale)
                    store(gradient, 1 + n_visible + k, at, spread * 0.5**0.5 * scale)
            transpose(gradient, out[image, ring])


@kernel
def pooled_gradients(
    planes: np.ndarray,
    filters: np.ndarray,
    mix: np.ndarray,
    inside: np.ndarray,
    rings: np.ndarray,
    floor: np.ndarray,
    axes: np.ndarray,
    offset: np.ndarray,
    weights: np.ndarray,
    bias: np.ndarray,
    usual: np.ndarray,
    order: int,
    reflections: bool,
    fade: float,
    contrast_power: float,
    usual_spread: float,
) -> np.ndarray:
    n_units, n_visible = weights.shape
    out = np.empty((len(planes), len(rings), n_units, 1 + 2 * n_visible), np.float32)
    for start in range(0, len(planes), _IMAGES):
        coefficients = harmonics(planes[start : start + _IMAGES], filters, mix, inside)
        patterns, contrast = upright_patterns(coefficients, order, reflections, fade)
        sums = _moments(
            coefficients, patterns, contrast, rings, floor, axes, offset, weights, bias, contrast_power
        )
        _gradients(sums, weights, usual, usual_spread, out[start : start + _IMAGES])
    return out.reshape(len(planes), -1)
