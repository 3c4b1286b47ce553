"""The compiled convolution, whichever way it takes, gives what the array function gives."""

import numpy as np
import pytest
from numpy.testing import assert_allclose

from rotrbm import kernels
from rotrbm.convnet.layers import correlate


@pytest.mark.parametrize(
    ("shape", "outputs", "side", "stride"),
    [
        ((1, 24, 28, 32), 32, 3, 1),
        ((3, 13, 18, 20), 5, 3, 1),  # ragged tiles, channels and blocks of tiles
        ((2, 5, 5, 16), 33, 3, 1),
        ((2, 4, 9, 16), 8, 3, 1),
        ((1, 8, 10, 4), 32, 4, 2),
    ],
)
@pytest.mark.parametrize("floor", [0.0, -np.inf])
def test_convolution(shape, outputs, side, stride, floor):
    rng = np.random.default_rng(0)
    maps = rng.normal(size=shape).astype(np.float32)
    filters = rng.normal(0, 0.05, (side, side, shape[3], outputs)).astype(np.float32)
    bias = rng.normal(size=outputs).astype(np.float32)
    with kernels.array_path():
        expected = correlate(maps, filters, bias, stride, floor)
    assert_allclose(correlate(maps, filters, bias, stride, floor), expected, atol=5e-5)
