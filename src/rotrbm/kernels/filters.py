"""Filters and tone curves for whole planes."""

import numpy as np

from .compiling import check, kernel
from .products import ROWS, bands_of, filter_columns, filter_rows, transpose
from .vectors import LANES, absolute, load, maximum, minimum, power, store


@kernel
def separable(planes: np.ndarray, rows: np.ndarray, columns: np.ndarray) -> np.ndarray:
    n, count, _, width = planes.shape
    check(len(rows) == len(columns) and (len(rows) == 1 or len(rows) == n))
    out = np.empty((n, count, rows.shape[1], columns.shape[1]), np.float32)
    between = np.empty((rows.shape[1], width), np.float32)
    transposed = np.empty((columns.shape[2], columns.shape[1]), np.float32)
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
    for image in range(len(targets)):
        width = widths[image]
        for target in range(targets.shape[1]):
            place = targets[image, target]
            first, stop = max(0.0, place - 2 * width), min(float(length), place + 2 * width + 1)
            for source in range(int(first), int(stop)) if first < stop else range(0):
                distance = abs(place - source) / width
                outer, inner = max(2 - distance, 0.0), max(1 - distance, 0.0)
                cubic = outer * outer * (outer - 1) - inner * inner * (4 * inner - 2)
                weights[image, target, source] = cubic * 0.5 / width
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
def levelled(images: np.ndarray, level: np.ndarray, gain: np.ndarray, keep: np.ndarray) -> np.ndarray:
    n, height, width, channels = images.shape
    check(level.shape == gain.shape == (n, channels) and keep.shape == (n, height, width))
    planes = np.empty((n, channels, height * width), np.float32)
    pixels, kept = images.reshape(n, -1, channels), keep.reshape(n, -1)
    for image in range(n):
        for channel in range(channels):
            own_level, own_gain = level[image, channel], gain[image, channel]
            for at in range(np.uintp(height * width)):
                value = (pixels[image, at, channel] - own_level) * own_gain
                planes[image, channel, at] = value * kept[image, at]
    return planes.reshape(n, channels, height, width)
