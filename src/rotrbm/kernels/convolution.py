"""The twin of `rotrbm.convnet.layers.correlate`."""

import numpy as np
from numpy.lib.stride_tricks import as_strided

from .compiling import check, kernel
from .products import multiply


@kernel
def correlate(
    maps: np.ndarray, filters: np.ndarray, bias: np.ndarray, stride: int, floor: float
) -> np.ndarray:
    count, height, width, inputs = maps.shape
    side, _, _, outputs = filters.shape
    check(filters.shape[1] == side >= stride and filters.shape[2] == inputs and len(bias) == outputs)
    margin = (side - stride) // 2
    out = np.empty((count, height // stride, width // stride, outputs), np.float32)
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
    return out
