"""What a recipe's preparation offers, and what it hands to the branches."""

from typing import Any, NamedTuple, Protocol

import numpy as np
from array_api_compat import array_namespace, device

from ..backend import Array
from .filters import rectify

#: The row and column of the centre of the square that each image is cut to, and half its side.
Window = tuple[Array, Array, Array]


class Batch(NamedTuple):
    """Some images, (n, side, side, channels), and what is known of each."""

    images: Array
    #: The file's pixels to one of theirs, over that of a typical training image.
    scales: Array
    #: What ``Preparer.locate`` gave.
    found: tuple[Array, ...]


class Prepared(NamedTuple):
    """The images' windows as (n, planes, side, side), with the background at 0 and a contrast of about 1."""

    #: Smoothed, for the shape branch.
    outline: Array
    #: At the highest resolution, for the patch or texture branch.
    detail: Array = None
    #: Small and in proportion to the file's values, and the width of one of its pixels, (n, 1).
    linear: Array = None
    pixel: Array = None
    #: The variance of the finest detail of the whole image, (n, 1).
    grain: Array = None


class Preparer(Protocol):
    @property
    def decided(self) -> Any:
        """A dataclass of what was decided at fit time, with ``full_frame``, ``centre`` and ``n_planes``."""

    def constants(self) -> dict[str, np.ndarray]: ...

    def locate(self, images: np.ndarray) -> tuple[np.ndarray, ...]:
        """Whatever must be found in NumPy before ``prepare`` runs on a back end."""

    def prepare(self, arrays: dict[str, Array], batch: Batch, outline_only: bool = False) -> Prepared: ...

    def windowed(self, arrays: dict[str, Array], batch: Batch, side: int, rescale: bool = True) -> Array:
        """The images centred and scaled, with their intensities and their layout as they came."""

    def describe(self) -> str: ...


def resample(planes: Array, window: Window, side: int) -> Array:
    """Cut each image's ``window`` out at ``side`` pixels, by antialiased cubic interpolation."""
    xp = array_namespace(planes)
    row, column, reach = window
    step = (2 * reach / side)[:, None, None]
    width = xp.maximum(step, xp.ones_like(step))
    offsets = xp.arange(side, dtype=planes.dtype, device=device(planes))[:, None] - (side - 1) / 2
    sources = xp.arange(planes.shape[-1], dtype=planes.dtype, device=device(planes))

    def weights(centre: Array) -> Array:
        t = xp.abs((centre[:, None, None] + step * offsets) / width - sources / width)
        outer, inner = rectify(2 - t), rectify(1 - t)
        # Keys' kernel, as a sum of truncated powers.
        return ((outer * outer * (outer - 1) - inner * inner * (4 * inner - 2)) * (0.5 / width))[:, None]

    return weights(row) @ planes @ weights(column).mT


def like(images: Array, planes: Array) -> Array:
    """Resampled ``planes`` in the layout of ``images``, and within their range."""
    xp = array_namespace(images)
    low, high = (limit(images, axis=(1, 2), keepdims=True) for limit in (xp.min, xp.max))
    return xp.minimum(xp.maximum(xp.permute_dims(planes, (0, 2, 3, 1)), low), high)
