"""What a recipe's preparation offers, and what it hands to the branches."""

from typing import NamedTuple, Protocol

import numpy as np
from array_api_compat import array_namespace, device

from ...backend import Array
from ...kernels import fused
from ..filters import rectify, separable
from .scene import Scene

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
    def decided(self) -> Scene: ...

    def constants(self) -> dict[str, np.ndarray]: ...

    def locate(self, images: np.ndarray) -> tuple[np.ndarray, ...]:
        """Whatever must be found in NumPy before ``prepare`` runs on a back end."""

    def prepare(self, arrays: dict[str, Array], batch: Batch, outline_only: bool = False) -> Prepared: ...

    def window(self, arrays: dict[str, Array], batch: Batch) -> Window:
        """Where it looks in each image."""

    def windowed(self, arrays: dict[str, Array], batch: Batch, side: int, rescale: bool = True) -> Array:
        """The images centred and scaled, with their intensities and their layout as they came."""


def resample(planes: Array, window: Window, side: int) -> Array:
    """Cut each image's ``window`` out at ``side`` pixels, by antialiased cubic interpolation."""
    xp = array_namespace(planes)
    row, column, reach = window
    step = (2 * reach / side)[:, None]
    widths = xp.maximum(step, xp.ones_like(step))[:, 0]
    offsets = step * (xp.arange(side, dtype=planes.dtype, device=device(planes)) - (side - 1) / 2)
    weights = (
        _cubic_weights(centre[:, None] + offsets, widths, planes.shape[-1]) for centre in (row, column)
    )
    return separable(planes, *weights)


@fused("filters")
def _cubic_weights(targets: Array, widths: Array, length: int) -> Array:
    """(n, targets, length): Keys' kernel about each target, stretched by its image's width."""
    xp, width = array_namespace(targets), widths[:, None, None]
    sources = xp.arange(length, dtype=targets.dtype, device=device(targets))
    distance = xp.abs(targets[:, :, None] - sources) / width
    outer, inner = rectify(2 - distance), rectify(1 - distance)
    return (outer * outer * (outer - 1) - inner * inner * (4 * inner - 2)) * (0.5 / width)


def like(images: Array, planes: Array) -> Array:
    """Resampled ``planes`` in the layout of ``images``, and within their range."""
    xp = array_namespace(images)
    low, high = (limit(images, axis=(1, 2), keepdims=True) for limit in (xp.min, xp.max))
    return xp.minimum(xp.maximum(xp.permute_dims(planes, (0, 2, 3, 1)), low), high)
