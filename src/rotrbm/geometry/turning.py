"""Turning whole pictures by any angle, for people to look at and for measuring invariance."""

import numpy as np
from numpy.typing import ArrayLike
from scipy import ndimage

from .frame import border_value


def turn(images: np.ndarray, angles: ArrayLike, fill: np.ndarray | None = None, order: int = 3) -> np.ndarray:
    """Turn square (n, side, side, c) images about their centres, each by its own angle.

    Quarter turns are exact. The rest is splines of ``order``, clipped to each image's own range.
    Corners are filled with ``fill``, (n, 1, 1, c), by default the image's border value.
    """
    degrees = np.broadcast_to(np.asarray(angles, float), len(images))
    quarters = np.floor(degrees / 90 + 0.5).astype(int)
    fill = border_value(images) if fill is None else fill
    centre = np.full(2, (images.shape[1] - 1) / 2)
    turned = np.empty(images.shape, np.result_type(images.dtype, np.float32))
    for i, rest in enumerate(np.radians(degrees - 90 * quarters)):
        turned[i] = image = np.rot90(images[i], quarters[i])
        if abs(rest) < 1e-9:
            continue
        matrix = np.array([[np.cos(rest), np.sin(rest)], [-np.sin(rest), np.cos(rest)]])
        for channel, outside in enumerate(fill[i, 0, 0]):
            plane = image[:, :, channel].astype(np.float64)
            offset, level = centre - matrix @ centre, float(outside)
            smooth = ndimage.affine_transform(
                plane, matrix, offset, order=order, mode="grid-constant", cval=level
            )
            turned[i, :, :, channel] = np.clip(smooth, min(plane.min(), outside), max(plane.max(), outside))
    return turned
