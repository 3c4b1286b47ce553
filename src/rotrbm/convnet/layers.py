"""The steps that a network is written in, so that one function serves both training and use."""

import itertools
import math
from collections.abc import Mapping
from typing import Protocol

import numpy as np
from array_api_compat import array_namespace

from ..backend import Array
from ..geometry import Group
from ..kernels import fused
from .sharing import QUARTER_TURNS, turned_filters


class Layers(Protocol):
    """Steps on maps of shape (n, filters × orientations, h, w). They hold the weights, by their names."""

    def convolve(
        self,
        name: str,
        maps: Array,
        filters: int,
        *,
        kernel: int = 3,
        stride: int = 1,
        lifting: bool = False,
        activate: bool = True,
        pooled: bool = False,
    ) -> Array:
        """A `RotationEquivariantConv2d`, then a ReLU if ``activate``, and `pool` if ``pooled``."""

    def pool(self, maps: Array) -> Array:
        """The maximum of each 2 × 2 pixels."""

    def enlarge(self, maps: Array) -> Array:
        """Each pixel as 2 × 2."""


class FixedLayers:
    """`Layers` in NumPy, from the weights that `TrainableLayers` gave. Threads may share it.

    The maps that it returns have their channels last in memory, where the products want them.
    """

    def __init__(self, weights: Mapping[str, np.ndarray], reflections: bool = False) -> None:
        group = Group(QUARTER_TURNS, reflections)
        self._filters = {}
        self._biases = {}
        for name in {key.rpartition(".")[0] for key in weights}:
            filters = turned_filters(weights[f"{name}.weight"], group)
            self._filters[name] = np.ascontiguousarray(filters.transpose(2, 3, 1, 0))
            self._biases[name] = weights[f"{name}.bias"].repeat(len(group))

    def convolve(
        self,
        name: str,
        maps: np.ndarray,
        filters: int,
        *,
        kernel: int = 3,
        stride: int = 1,
        lifting: bool = False,
        activate: bool = True,
        pooled: bool = False,
    ) -> np.ndarray:
        floor = 0.0 if activate else -math.inf
        out = correlate(np.moveaxis(maps, 1, 3), self._filters[name], self._biases[name], stride, floor)
        maps = np.moveaxis(out, 3, 1)
        return self.pool(maps) if pooled else maps

    def pool(self, maps: np.ndarray) -> np.ndarray:
        rows = np.maximum(maps[:, :, ::2], maps[:, :, 1::2])
        return np.maximum(rows[..., ::2], rows[..., 1::2])

    def enlarge(self, maps: np.ndarray) -> np.ndarray:
        return np.moveaxis(np.moveaxis(maps, 1, 3).repeat(2, axis=2).repeat(2, axis=1), 3, 1)


@fused("convolution")
def correlate(maps: Array, filters: Array, bias: Array, stride: int, floor: float) -> Array:
    """(n, h, w, inputs) ``maps``, padded with zeros, under (k, k, inputs, outputs) ``filters``.

    Values under ``floor`` are raised to it.
    """
    xp = array_namespace(maps)
    count, height, width, inputs = maps.shape
    side = len(filters)
    margin = (side - stride) // 2
    padded = xp.zeros((count, height + side, width + side, inputs), dtype=maps.dtype, device=maps.device)
    padded[:, margin : margin + height, margin : margin + width] = maps
    total = bias
    for down, across in itertools.product(range(side), repeat=2):
        shifted = padded[:, down : down + height : stride, across : across + width : stride]
        total = total + shifted @ filters[down, across]
    return xp.clip(total, floor)
