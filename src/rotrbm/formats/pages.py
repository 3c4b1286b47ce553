"""What every decoder gives: an open file as a sequence of images."""

import threading
import weakref
from abc import ABC, abstractmethod
from collections.abc import Iterator
from contextlib import ExitStack
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np


class Batch(NamedTuple):
    """Images of one shape, in the file's own dtype and order of rows and columns."""

    pixels: np.ndarray  # (n, h, w, c)
    alpha: bool = False  # the last channel is opacity
    orientation: int = 1  # how a viewer would turn them, as EXIF and TIFF number the ways


class PixelSize(NamedTuple):
    """The width and height of a pixel, as stored."""

    x: float
    y: float
    unit: str  # "Å", "pm", "nm", "µm", "mm", "cm" or "m"


@dataclass(frozen=True)
class Hints:
    """What the user has said about files that do not describe themselves."""

    axes: str | None = None
    key: str | None = None
    key_required: bool = False  # a key that a model remembers need not be in every new file
    may_be_flat: bool = False  # a lone matrix could hold one image a row
    indices: bool = False  # a label mask: the stored numbers matter, and how they look does not
    channels: tuple[int | str, ...] | None = None  # the only ones to read


class Pages(ABC):
    """An open file. It closes when it is dropped, so that threads and caches can share it."""

    count: int
    sides: np.ndarray  # the longer side of each image, or one value for all
    signature: str  # equal for files that store pixels alike
    stacked: bool  # ids carry a page number
    used_axes = False
    pixel_size: PixelSize | None = None
    channel_names: tuple[str, ...] | None = None
    mapped = False  # raw bytes: once it has opened, nothing is left that could fail to decode
    linked: frozenset[str] = frozenset()  # the other files on disk that it reads from
    last_field: tuple[int, Batch] | None = None  # the page that objects are being cut out of

    def __init__(self) -> None:
        self.lock = threading.Lock()
        self.resources = ExitStack()
        weakref.finalize(self, self.resources.close)

    def resemble(self, other: "Pages") -> None:
        """Take the description of a file that this one reads through."""
        self.count, self.sides, self.stacked = other.count, other.sides, other.stacked
        self.signature, self.used_axes, self.mapped = other.signature, other.used_axes, other.mapped
        self.pixel_size, self.channel_names, self.linked = other.pixel_size, other.channel_names, other.linked

    @abstractmethod
    def read(self, pages: np.ndarray) -> Iterator[Batch]:
        """The given pages, in the given order, a bounded batch at a time."""

    def page(self, page: int) -> Batch:
        return next(self.read(np.array([page])))


def upright(pixels: np.ndarray, orientation: int) -> np.ndarray:
    """Apply an EXIF or TIFF orientation (1 to 8) to ``(n, h, w, c)``."""
    if orientation in (5, 6, 7, 8):
        pixels = pixels.swapaxes(1, 2)
    if orientation in (2, 3, 6, 7):
        pixels = pixels[:, :, ::-1]
    if orientation in (3, 4, 7, 8):
        pixels = pixels[:, ::-1]
    return pixels


def as_stored(pixels: np.ndarray, orientation: int) -> np.ndarray:
    """The inverse of `upright`."""
    return upright(pixels, {6: 8, 8: 6}.get(orientation, orientation))


def look_up(indices: np.ndarray, palette: np.ndarray) -> np.ndarray:
    """The colours of palette indices, in one channel if the palette is grey."""
    return (palette[:, :1] if (palette == palette[:, :1]).all() else palette).take(indices, axis=0)


def opaque(dtype: np.dtype) -> float:
    return float(np.iinfo(dtype).max) if dtype.kind in "iu" else 1.0
