"""The twin of `rotrbm.convnet.layers.correlate`.

Most filters are 3 × 3, and take Winograd's F(4 × 4, 3 × 3), which needs a quarter of the multiplications
(A. Lavin and S. Gray, "Fast Algorithms for Convolutional Neural Networks", CVPR, 2016).
"""

import numpy as np
from numpy.lib.stride_tricks import as_strided

from .compiling import check, inlined, kernel
from .products import multiply
from .vectors import LANES, Vector, load, maximum, splat, store

_TILE = 4  # pixels a side of the output
_SEEN = 6  # and of the input that they see
_TILES_AT_ONCE = 30  # their transforms stay in the second-level cache
_OF_TAPS = np.array([[6, 0, 0], [-4, -4, -4], [-4, 4, -4], [1, 2, 4], [1, -2, 4], [0, 0, 24]]) / 24
_OF_FILTERS = np.kron(_OF_TAPS, _OF_TAPS).astype(np.float32)


def correlate(
    maps: np.ndarray, filters: np.ndarray, bias: np.ndarray, stride: int, floor: float
) -> np.ndarray:
    count, height, width, inputs = maps.shape
    # NumPy asks the system for huge pages, which Numba does not.
    out = np.empty((count, height // stride, width // stride, filters.shape[3]), np.float32)
    # With few channels or pixels, the transforms cost more than they save.
    if filters.shape[:2] == (3, 3) and stride == 1 and inputs >= LANES and min(height, width) > _TILE:
        _by_tiles(maps, filters, bias, floor, out)
    else:
        _by_rows(maps, filters, bias, stride, floor, out)
    return out


@kernel
def _by_rows(
    maps: np.ndarray, filters: np.ndarray, bias: np.ndarray, stride: int, floor: float, out: np.ndarray
) -> None:
    count, height, width, inputs = maps.shape
    side, _, _, outputs = filters.shape
    check(filters.shape[1] == side >= stride and filters.shape[2] == inputs and len(bias) == outputs)
    margin = (side - stride) // 2
    # The rows that one row of the output sees are interleaved, so that each window is one run of memory.
    band = np.zeros((width + side, side, inputs), np.float32)
    windows = as_strided(band, (width // stride, side * side * inputs), (stride * band.strides[0], 4))
    matrix = np.ascontiguousarray(filters.transpose(1, 0, 2, 3)).reshape(-1, outputs)
    lowest = np.float32(floor)
    for image in range(count):
        for row in range(height // stride):
            for offset in range(side):
                source = row * stride + offset - margin
                if not 0 <= source < height:
                    band[:, offset] = 0
                    continue
                for column in range(width):
                    for channel in range(inputs):
                        band[column + margin, offset, channel] = maps[image, source, column, channel]
            sums = out[image, row]
            multiply(windows, matrix, sums, False)
            for column in range(len(sums)):
                for channel in range(outputs):
                    sums[column, channel] = max(sums[column, channel] + bias[channel], lowest)


@inlined
def _six(matrix: np.ndarray, first: int, step: int, channel: int) -> tuple[Vector, ...]:
    return (
        load(matrix, first, channel),
        load(matrix, first + step, channel),
        load(matrix, first + 2 * step, channel),
        load(matrix, first + 3 * step, channel),
        load(matrix, first + 4 * step, channel),
        load(matrix, first + 5 * step, channel),
    )


@inlined
def _forward(line: tuple[Vector, ...], out: np.ndarray, first: int, step: int, channel: int) -> None:
    """Store the transform of a ``line`` of six pixels in six rows of ``out``."""
    a, b, c, d, e, f = line
    store(out, first, channel, 4 * a - 5 * c + e)
    store(out, first + step, channel, (e - 4 * c) + (d - 4 * b))
    store(out, first + 2 * step, channel, (e - 4 * c) - (d - 4 * b))
    store(out, first + 3 * step, channel, (e - c) + 2 * (d - b))
    store(out, first + 4 * step, channel, (e - c) - 2 * (d - b))
    store(out, first + 5 * step, channel, 4 * b - 5 * d + f)


@inlined
def _backward(line: tuple[Vector, ...]) -> tuple[Vector, ...]:
    """The four pixels that a ``line`` of six products stands for."""
    a, b, c, d, e, f = line
    return a + (b + c) + (d + e), (b - c) + 2 * (d - e), (b + c) + 4 * (d + e), (b - c) + 8 * (d - e) + f


@kernel
def _by_tiles(maps: np.ndarray, filters: np.ndarray, bias: np.ndarray, floor: float, out: np.ndarray) -> None:
    count, height, width, inputs = maps.shape
    outputs = len(bias)
    check(filters.shape == (3, 3, inputs, outputs) and out.shape == (count, height, width, outputs))
    points = _SEEN**2
    weights = np.empty((points, inputs, outputs), np.float32)
    multiply(_OF_FILTERS, filters.reshape(9, -1), weights.reshape(points, -1), False)
    pixels = maps.reshape(-1, inputs)
    results = out.reshape(-1, outputs)
    biases = bias.reshape(1, -1)
    # A row for each point of the transform and each tile. With an odd step, points share no set of the cache.
    step = _TILES_AT_ONCE + 1
    given = np.empty((points * step, inputs), np.float32)
    products = np.empty((points * step, outputs), np.float32)
    tile = np.empty((points, LANES), np.float32)
    down, across = -(-height // _TILE), -(-width // _TILE)
    total = count * down * across
    for start in range(0, total, _TILES_AT_ONCE):
        tiles = min(_TILES_AT_ONCE, total - start)
        for k in range(tiles):
            image, place = divmod(start + k, down * across)
            top, left = _TILE * (place // across) - 1, _TILE * (place % across) - 1
            corner = (image * height + top) * width + left
            is_inside = 0 <= top <= height - _SEEN and 0 <= left <= width - _SEEN
            for channel in range(0, inputs, LANES):
                if is_inside:
                    for i in range(_SEEN):
                        _forward(_six(pixels, corner + i * width, 1, channel), tile, i * _SEEN, 1, 0)
                else:
                    for i in range(_SEEN):
                        for j in range(_SEEN):
                            exists = 0 <= top + i < height and 0 <= left + j < width
                            value = load(pixels, corner + i * width + j, channel) if exists else splat(0)
                            store(tile, i * _SEEN + j, 0, value)
                        _forward(_six(tile, i * _SEEN, 1, 0), tile, i * _SEEN, 1, 0)
                for j in range(_SEEN):
                    _forward(_six(tile, j, _SEEN, 0), given, j * step + k, _SEEN * step, channel)

        for point in range(points):
            rows = slice(point * step, point * step + tiles)
            multiply(given[rows], weights[point], products[rows], False)

        for k in range(tiles):
            image, place = divmod(start + k, down * across)
            top, left = _TILE * (place // across), _TILE * (place % across)
            corner = (image * height + top) * width + left
            for channel in range(0, outputs, LANES):
                for j in range(_SEEN):
                    column = _backward(_six(products, j * step + k, _SEEN * step, channel))
                    for i in range(_TILE):
                        store(tile, i * _SEEN + j, 0, column[i])
                offset = load(biases, 0, channel)
                for i in range(min(_TILE, height - top)):
                    row = _backward(_six(tile, i * _SEEN, 1, 0))
                    for j in range(_TILE):
                        if left + j < width:
                            store(results, corner + i * width + j, channel, maximum(row[j] + offset, floor))
