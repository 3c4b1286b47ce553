"""Turning whole pictures by any angle, for people to look at and for measuring invariance."""

import numpy as np
from numpy.typing import ArrayLike
from scipy import ndimage

from ..kernels import fused
from .frame import border_value


def turn(images: np.ndarray, angles: ArrayLike, fill: np.ndarray | None = None, order: int = 3) -> np.ndarray:
    """Turn square (n, side, side, c) images about their centres, each by its own angle.

    Quarter turns are exact. The rest is splines of ``order``, clipped to each image's own range.
    Corners are filled with ``fill``, (n, 1, 1, c), by default the image's border value.
    """
    degrees = np.broadcast_to(np.asarray(angles, float), len(images))
    quarters = np.floor(degrees / 90 + 0.5).astype(int)
    fill = border_value(images) if fill is None else fill
    rests = np.radians(degrees - 90 * quarters)
    turned = np.empty(images.shape, np.result_type(images.dtype, np.float32))
    for i, count in enumerate(quarters):
        turned[i] = np.rot90(images[i], count)
    if len(rows := np.flatnonzero(np.abs(rests) >= 1e-9)):
        planes, level = np.moveaxis(turned[rows], 3, 1), np.moveaxis(fill[rows], 3, 1).astype(turned.dtype)
        low, high = planes.min(axis=(2, 3), keepdims=True), planes.max(axis=(2, 3), keepdims=True)
        smooth = _interpolated(planes - level, rests[rows].tolist(), order) + level
        turned[rows] = np.moveaxis(np.clip(smooth, np.minimum(low, level), np.maximum(high, level)), 1, 3)
    return turned


@fused("turning")
def _interpolated(planes: np.ndarray, radians: list[float], order: int) -> np.ndarray:
    """Turn (n, channels, side, side), with 0 all around, by linear (``order`` 1) or cubic splines."""
    centre, turned = np.full(2, (planes.shape[2] - 1) / 2), np.empty_like(planes)
    for image, angle, out in zip(planes, radians, turned, strict=True):
        matrix = np.array([[np.cos(angle), np.sin(angle)], [-np.sin(angle), np.cos(angle)]])
        for plane, result in zip(image, out, strict=True):
            ndimage.affine_transform(
                plane, matrix, centre - matrix @ centre, None, result, order, "grid-constant"
            )
    return turned
