"""The square frame that images turn in."""

import numpy as np
from array_api_compat import array_namespace

from .._border import border
from ..backend import Array


def centred_grid(side: int) -> np.ndarray:
    """Each pixel's position as x + iy about the centre, with y pointing up as displayed."""
    axis = np.arange(side) - (side - 1) / 2
    return axis[None, :] - 1j * axis[:, None]


def disc(side: int) -> np.ndarray:
    """The pixels that stay in the frame at every angle."""
    return np.abs(centred_grid(side)) <= side / 2


def border_value(images: Array) -> Array:
    """The median of the outermost pixels: (n, h, w, c) to (n, 1, 1, c)."""
    ordered = array_namespace(images).sort(border(images), axis=1, stable=False)
    count = ordered.shape[1]
    return (ordered[:, (count - 1) // 2] / 2 + ordered[:, count // 2] / 2)[:, None, None]


def pad_to_square(images: Array) -> Array:
    """Centre floating (n, h, w, c) images in a square of their own border value.

    An odd margin cannot be split evenly, and a lopsided one would not commute with quarter turns.
    The two nearest placements are then averaged, which centres the image exactly.
    """
    height, width = images.shape[1:3]
    if height == width:
        return images
    side = max(height, width)
    fill = border_value(images)
    first, second = (array_namespace(images).tile(fill, (1, side, side, 1)) for _ in range(2))
    for canvas, window in zip((first, second), _placements(height, width), strict=True):
        canvas[window] = images
    return (first + second) / 2


def undo_padding(images: np.ndarray, height: int, width: int) -> np.ndarray:
    """Cut the frame of ``pad_to_square``'s input out again."""
    if images.shape[1:3] == (height, width):
        return images
    first, second = _placements(height, width)
    return (images[first] + images[second]) / 2


def _placements(height: int, width: int) -> list[tuple[slice, ...]]:
    side = max(height, width)
    corners = [((side - height + up) // 2, (side - width + up) // 2) for up in (0, 1)]
    return [(slice(None), slice(top, top + height), slice(left, left + width)) for top, left in corners]
