"""What the network sees of an image: a turned grid of samples, which is finest in the middle."""

import math
from functools import cache
from typing import NamedTuple

import numpy as np
from array_api_compat import array_namespace, device
from scipy import sparse

from ...backend import Array
from ...encoder.filters import resample
from ...geometry import border_value

SIDE = 64
#: Larger images are shrunk to this first. The middle of a view then has about one sample for each pixel.
SOURCE_SIDE = 96
# The spacing of the samples in the middle, relative to that of an even grid.
_CENTRAL_SPACING = 0.65
# Training views are turned, and so softer than the image. A view off the pixel grid is as soft as they are,
# and at this angle the view of the mirror image lies halfway between two quarter turns of the first.
_ANGLE = math.pi / 8
# In deviations of the training images. It keeps a flat image's noise from being stretched without limit.
_LEAST_CONTRAST = 0.05


class Sources(NamedTuple):
    """Images that are ready to be sampled."""

    #: (n, channels, side, side), less the ``levels``, so that zeros stand for what lies outside.
    planes: Array
    #: (n, channels, 1, 1): the level of each border.
    levels: Array
    #: (n,): the logarithm of how much the reader shrank each image, or NaN if that is not known.
    log_scales: Array

    @classmethod
    def of(cls, squares: np.ndarray, scales: np.ndarray | None) -> "Sources":
        count, side = squares.shape[:2]
        levels = np.moveaxis(border_value(squares), 3, 1)
        planes = np.ascontiguousarray(np.moveaxis(squares, 3, 1) - levels)
        if side > SOURCE_SIDE:
            middle = np.full(count, (side - 1) / 2, np.float32)
            planes = resample(planes, (middle, middle, middle + 0.5), SOURCE_SIDE)
        log_scales = np.full(count, np.nan) if scales is None else np.log(scales)
        return cls(planes, levels, log_scales.astype(np.float32))

    def take(self, rows: Array) -> "Sources":
        return Sources(*(part[rows] for part in self))


def measure_inputs(sources: Sources) -> dict[str, np.ndarray]:
    """The statistics of the training images, by which `as_input` standardises every view."""
    means = sources.planes.mean(axis=(2, 3)) + sources.levels[:, :, 0, 0]
    variances = np.array([planes.var(axis=(1, 2)) for planes in sources.planes])
    deviation = np.sqrt(variances.mean(axis=0) + means.var(axis=0))
    log_scales = np.nan_to_num(sources.log_scales)
    # If the training images all had one scale, the network cannot know what another means.
    scale_gain = 1 / log_scales.std() if log_scales.std() > 0.05 else 0
    return {
        "mean": means.mean(axis=0),
        "deviation": np.where(deviation > 0, deviation, 1),
        "scale": np.array([log_scales.mean(), scale_gain], np.float32),
    }


def as_input(views: Array, log_scales: Array, statistics: dict[str, Array]) -> Array:
    """(n, channels, SIDE, SIDE) ``views`` as (n, 2 × channels + 2, SIDE, SIDE).

    Each channel comes as it is, since brightness may be the signal, and at its own contrast, since it may be
    a nuisance. The distance from the middle and the image's scale follow.
    """
    xp = array_namespace(views)
    plain = (views - statistics["mean"][:, None, None]) / statistics["deviation"][:, None, None]
    centred = plain - xp.mean(plain, axis=(2, 3), keepdims=True)
    contrast = xp.sqrt(xp.mean(centred * centred, axis=(2, 3), keepdims=True))
    usual, gain = statistics["scale"]
    scales = xp.where(xp.isnan(log_scales), 0, gain * (log_scales - usual))
    radius = xp.asarray(2 * np.linalg.norm(_even_grid(), axis=2) - 1.5, device=device(views))
    shape = (len(views), 1, SIDE, SIDE)
    context = [xp.broadcast_to(radius, shape), xp.broadcast_to(scales[:, None, None, None], shape)]
    return xp.concat([plain, centred / (contrast + _LEAST_CONTRAST), *context], axis=1)


def places(angles: np.ndarray, mirrored: np.ndarray, zooms: np.ndarray) -> np.ndarray:
    """(n, SIDE², 2): the x and y of each view's samples. The image reaches from -1 to 1."""
    even = _even_grid().reshape(-1, 2)
    squared_radius = np.minimum(np.sum(even**2, axis=1, keepdims=True), 1)
    grid = even * (_CENTRAL_SPACING + (1 - _CENTRAL_SPACING) * squared_radius)
    cos, sin = np.cos(angles) / zooms, np.sin(angles) / zooms
    hand = np.where(mirrored, -1, 1)
    turns = np.array([[hand * cos, sin], [-hand * sin, cos]], np.float32)
    return grid @ np.ascontiguousarray(np.moveaxis(turns, 2, 0))


def fixed_view(sources: Sources, mirrored: bool) -> np.ndarray:
    """(n, channels, SIDE, SIDE): the view that predictions use, of each image or of its mirror image."""
    count, channels, side, _ = sources.planes.shape
    samples = _sampling(side, mirrored) @ sources.planes.reshape(count * channels, -1).T
    return samples.T.reshape(count, channels, SIDE, SIDE) + sources.levels


@cache
def _even_grid() -> np.ndarray:
    axis = (2 * np.arange(SIDE, dtype=np.float32) + 1) / SIDE - 1
    return np.stack(np.meshgrid(axis, axis), axis=2)


@cache
def _sampling(side: int, mirrored: bool) -> sparse.csr_array:
    """Bilinear interpolation at the fixed view's places, as a matrix of samples by pixels."""
    (points,) = places(np.array([_ANGLE]), np.array([mirrored]), np.ones(1))
    pixels = ((points.astype(float) + 1) * side - 1) / 2
    corners = np.floor(pixels).astype(int) + np.array([[[0, 0]], [[0, 1]], [[1, 0]], [[1, 1]]])
    weights = np.prod(1 - np.abs(corners - pixels), axis=2).astype(np.float32)
    is_inside = np.all((corners >= 0) & (corners < side), axis=2)
    columns, rows = corners[is_inside].T
    entries = (np.nonzero(is_inside)[1], rows * side + columns)
    return sparse.csr_array((weights[is_inside], entries), shape=(len(points), side * side))
