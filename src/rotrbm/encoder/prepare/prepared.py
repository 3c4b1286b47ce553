"""What a recipe's preparation offers, and what it hands to the branches."""

from dataclasses import dataclass
from typing import NamedTuple, Protocol

import numpy as np
from array_api_compat import array_namespace

from ...backend import Array
from ...kernels import fused
from ..filters import Window, separable


@dataclass(frozen=True, kw_only=True)
class Levels:
    """What every recipe measures on the training images. Sequences have one entry for each channel."""

    side: int
    #: The set's usual level for "nothing here".
    background: tuple[float, ...]
    #: Multiplies the image less its background: polarity over contrast.
    gain: tuple[float, ...]
    #: The background's deviation, after ``gain``, and the blur in pixels that makes it tolerable.
    noise: float
    blur: float
    #: Whether the images have content everywhere, and no object whose size could be given.
    full_frame: bool
    #: Whether objects are moved to the middle, and brought to one size.
    centre: bool
    rescale: bool
    #: The ends of the images' range, at which scale bars, text and blank corners are drawn.
    black: float = 0.0
    white: float = 1.0
    #: Whether objects are themselves pure black or white, as silhouettes are.
    solid: bool = False
    #: The file's pixels to one input pixel, in a typical training image; None if that was not known.
    scale: float | None = None
    scales_vary: bool = False
    #: Rows of a projection that reduces many channels to a few.
    mixing: tuple[tuple[float, ...], ...] | None = None
    #: The mix of the planes that the shape branches see.
    outline_mix: tuple[tuple[float, ...], ...] = ()


class Batch(NamedTuple):
    """Some images, (n, side, side, channels), and what is known of each."""

    images: Array
    #: The file's pixels to one of theirs, over that of a typical training image.
    scales: Array
    #: What ``Preparer.locate`` gave.
    found: tuple[Array, ...]


class View(NamedTuple):
    """Images as (n, planes, side, side), with the background at 0 and a contrast of about 1."""

    #: One smoothed plane for shape branches, and all planes for patch branches.
    outline: Array
    detail: Array = None
    #: For the measurements: planes in proportion to the file's values, the width of one of their pixels,
    #: (n, 1), and the logarithm of whatever else the preparation measured, (n, 1).
    linear: Array = None
    pixel: Array = None
    measured: Array = None


#: The views by their names, which are "object" and "frame".
Prepared = dict[str, View]


class Preparer(Protocol):
    @property
    def levels(self) -> Levels: ...

    def constants(self) -> dict[str, np.ndarray]: ...

    def locate(self, images: np.ndarray) -> tuple[np.ndarray, ...]:
        """Whatever must be found in NumPy before ``prepare`` runs on a back end."""

    def prepare(self, arrays: dict[str, Array], batch: Batch, outline_only: bool = False) -> Prepared: ...

    def window(self, arrays: dict[str, Array], batch: Batch) -> Window:
        """Where the object view looks in each image."""

    def windowed(self, arrays: dict[str, Array], batch: Batch, side: int, rescale: bool = True) -> Array:
        """The images centred and scaled, with their intensities and their layout as they came."""

    def describe(self) -> str: ...


@fused("filters")
def levelled(images: Array, level: Array, gain: Array, keep: Array) -> Array:
    """``(images - level) * gain * keep``, as (n, channels, side, side)."""
    planes = array_namespace(images).permute_dims(images, (0, 3, 1, 2)) - level[:, :, None, None]
    return planes * gain[:, :, None, None] * keep[:, None]


@fused("filters")
def levelled_and_filtered(
    images: Array, level: Array, gain: Array, keep: Array, rows: Array, columns: Array
) -> Array:
    """One step, so that the kernel can filter each image while it is in the cache."""
    return separable(levelled(images, level, gain, keep), rows, columns)


def like(images: Array, planes: Array) -> Array:
    """Resampled ``planes`` in the layout of ``images``, and within their range."""
    xp = array_namespace(images)
    # One axis at a time, since NumPy is very slow to reduce two when a short axis of channels follows them.
    low = xp.min(xp.min(images, axis=1), axis=1)[:, :, None, None]
    high = xp.max(xp.max(images, axis=1), axis=1)[:, :, None, None]
    return xp.permute_dims(xp.minimum(xp.maximum(planes, low), high), (0, 2, 3, 1))
