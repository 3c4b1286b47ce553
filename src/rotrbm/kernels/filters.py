"""Filters and tone curves for whole planes."""

import numpy as np

from .compiling import check, inlined, kernel, kernel_for
from .products import ROWS, aligned, bands_of, contiguous, copy, filter_columns, filter_rows, transpose
from .vectors import LANES, absolute, load, maximum, minimum, power, splat, store

_IN_CACHE = 2**16  # values, which the second-level cache holds beside their source


@kernel_for(contiguous(4), contiguous(3), contiguous(3))
def separable(planes: np.ndarray, rows: np.ndarray, columns: np.ndarray) -> np.ndarray:
    n, count, _, width = planes.shape
    check(len(rows) == len(columns) and (len(rows) == 1 or len(rows) == n))
    out = np.empty((n, count, rows.shape[1], columns.shape[1]), np.float32)
    between = aligned(rows.shape[1], width)
    transposed = aligned(columns.shape[2], columns.shape[1])
    for own in range(len(rows)):
        down, across = bands_of(rows[own], ROWS), bands_of(columns[own], LANES)
        transpose(columns[own], transposed)
        for image in range(own, n, len(rows)):
            for plane in range(count):
                filter_columns(rows[own], down, planes[image, plane], between)
                filter_rows(between, transposed, across, out[image, plane])
    return out


@kernel
def cubic_weights(targets: np.ndarray, widths: np.ndarray, length: int) -> np.ndarray:
    check(len(targets) == len(widths))
    weights = np.zeros((len(targets), targets.shape[1], length), np.float32)
    sources = np.empty((1, length), np.float32)
    for source in range(length):
        sources[0, source] = source
    for image in range(len(targets)):
        width = widths[image]
        own = weights[image]
        for target in range(targets.shape[1]):
            place = targets[image, target]
            first, stop = max(0.0, place - 2 * width), min(float(length), place + 2 * width + 1)
            for at in range(int(first), int(stop), LANES) if first < stop else range(0):
                distance = absolute(place - load(sources, 0, at)) / width
                outer, inner = maximum(2 - distance, 0), maximum(1 - distance, 0)
                cubic = outer * outer * (outer - 1) - inner * inner * (4 * inner - 2)
                store(own, target, at, cubic * (0.5 / width))
    return weights


@kernel
def compress(values: np.ndarray, exponent: float, knee: float, limit: float) -> np.ndarray:
    out = np.empty((1, values.shape[1]), np.float32)
    for at in range(0, values.shape[1], LANES):
        value = load(values, 0, at)
        value *= power(absolute(value) + knee, exponent - 1)
        store(out, 0, at, minimum(maximum(value, -limit), limit))
    return out


@kernel
def weighted_sums(matrix: np.ndarray, planes: np.ndarray) -> np.ndarray:
    n, count, size = planes.shape
    check(matrix.shape[1] == count)
    out = aligned(n * len(matrix), size).reshape(n, len(matrix), size)
    for image in range(n):
        given, own = planes[image], out[image]
        for row in range(len(matrix)):
            for at in range(0, size, LANES):
                total = splat(0)
                for plane in range(count):
                    total += matrix[row, plane] * load(given, plane, at)
                store(own, row, at, total)
    return out


@inlined
def _level(
    values: np.ndarray, step: int, level: float, gain: float, keep: np.ndarray, out: np.ndarray
) -> None:
    for at in range(np.uintp(len(out))):
        out[at] = (values[at * np.uintp(step)] - level) * gain * keep[at]


@kernel_for(contiguous(4), contiguous(2), contiguous(2), contiguous(3))
def levelled(images: np.ndarray, level: np.ndarray, gain: np.ndarray, keep: np.ndarray) -> np.ndarray:
    n, height, width, channels = images.shape
    check(level.shape == gain.shape == (n, channels) and keep.shape == (n, height, width))
    planes = aligned(n * channels, height * width)
    pixels, kept = images.reshape(n, -1), keep.reshape(n, -1)
    for image in range(n):
        for channel in range(channels):
            values = pixels[image, channel:]
            rest = (
                level[image, channel],
                gain[image, channel],
                kept[image],
                planes[image * channels + channel],
            )
            # LLVM vectorises the loop only if it knows the step, so grey and colour have their own calls.
            if channels == 1:
                _level(values, 1, *rest)
            elif channels == 3:
                _level(values, 3, *rest)
            else:
                _level(values, channels, *rest)
    return planes.reshape(n, channels, height, width)


@kernel
def levelled_and_filtered(
    images: np.ndarray,
    level: np.ndarray,
    gain: np.ndarray,
    keep: np.ndarray,
    rows: np.ndarray,
    columns: np.ndarray,
) -> np.ndarray:
    n, height, width, channels = images.shape
    check(len(rows) == 1 or len(rows) == n)
    out = np.empty((n, channels, rows.shape[1], columns.shape[1]), np.float32)
    step = max(1, _IN_CACHE // (height * width * channels))
    for start in range(0, n, step):
        stop = start + step
        planes = levelled(images[start:stop], level[start:stop], gain[start:stop], keep[start:stop])
        first = start if len(rows) > 1 else 0
        copy(separable(planes, rows[first : first + step], columns[first : first + step]), out[start:stop])
    return out
