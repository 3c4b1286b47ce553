"""What every format gives: a `Field`, which is a lazily read array with named axes."""

import math
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np

_BATCH_VALUES = 1 << 20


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
    """What the user has said about how to read the files."""

    axes: str | None = None
    key: str | None = None
    key_required: bool = False  # a key that a model remembers need not be in every new file
    may_be_flat: bool = False  # a lone matrix could hold one image a row
    indices: bool = False  # a label mask: the stored numbers matter, and how they look does not
    channels: tuple[int | str, ...] | None = None  # the only ones to read


@dataclass(frozen=True)
class LazyArray:
    """An array that is read as it is sliced. Its key has one slice for each axis."""

    shape: tuple[int, ...]
    dtype: np.dtype
    read: Callable[[tuple[slice, ...]], np.ndarray]

    def __getitem__(self, key: tuple[slice, ...]) -> np.ndarray:
        return self.read(key)


@dataclass(eq=False)
class Field:
    """One image series of a file.

    ``axes`` has a letter for each axis of ``pixels``: Y for rows, X for columns, C for channels and S for
    the samples of a colour. Every other axis counts pages: T for time, Z for depth, P for positions, and N
    or any other letter for images that have no such meaning.
    """

    pixels: Any  # an array, or anything with a shape and a dtype that takes a slice for each axis
    axes: str
    channel_names: tuple[str, ...] | None = None
    pixel_size: PixelSize | None = None
    alpha: bool = False
    orientation: int = 1
    site: int | None = None  # which of the file's positions it is
    encoding: str = ""  # what tells its pixel format from others of the same dtype and channels
    used_axes: bool = False  # the axes are the user's
    numbered: bool = False  # it is a stack, even if it has only one page
    linked: frozenset[str] = frozenset()  # the other files on disk that it is read from
    #: Turns stored samples, such as a palette's indices, into grey or RGB.
    colours: Callable[[np.ndarray], np.ndarray] | None = None
    #: Reads a page in place of slicing, where only decoding shows its colours, opacity and orientation.
    decode: Callable[[int], Batch] | None = None

    def __post_init__(self) -> None:
        shape = self.pixels.shape
        self.page_axes = [axis for axis, letter in enumerate(self.axes) if letter not in "YXCS"]
        self.page_shape = [shape[axis] for axis in self.page_axes]
        self.channel_axes = [axis for axis, letter in enumerate(self.axes) if letter in "CS"]
        self.count = math.prod(self.page_shape)
        self.height = shape[self.axes.index("Y")]
        self.width = shape[self.axes.index("X")]
        self.channels = math.prod(shape[axis] for axis in self.channel_axes)
        #: Equal for fields that store pixels alike.
        self.signature = (
            f"{self.pixels.dtype.kind}{self.pixels.dtype.itemsize} {self.channels} {self.encoding}"
        )

    def read(self, pages: np.ndarray) -> Iterator[Batch]:
        """The given pages, in the given order, a bounded batch at a time."""
        if self.decode is not None:
            yield from map(self.decode, pages.tolist())
            return
        step = max(1, _BATCH_VALUES // (self.height * self.width * self.channels))
        for start in range(0, len(pages), step):
            pixels = self._take(pages[start : start + step])
            pixels = pixels.astype(pixels.dtype.newbyteorder("="), copy=False)
            yield Batch(self.colours(pixels) if self.colours else pixels, self.alpha, self.orientation)

    def _take(self, pages: np.ndarray) -> np.ndarray:
        order = [*self.page_axes, self.axes.index("Y"), self.axes.index("X"), *self.channel_axes]
        shape = (-1, self.height, self.width, self.channels)
        if isinstance(self.pixels, np.ndarray):
            array = np.asarray(self.pixels).transpose(order)
            if not self.page_axes:
                return np.broadcast_to(array, (len(pages), *array.shape)).reshape(shape)
            return array[np.unravel_index(pages, self.page_shape)].reshape(shape)
        # Datasets on disk are quick only when sliced, so neighbouring pages are fetched as one run.
        breaks = (np.diff(pages) != 1) | (len(self.page_axes) != 1)
        blocks = []
        for run in np.split(pages, np.flatnonzero(breaks) + 1):
            key = [slice(None)] * len(self.axes)
            for axis, first in zip(self.page_axes, np.unravel_index(run[0], self.page_shape), strict=True):
                key[axis] = slice(int(first), int(first) + len(run))
            blocks.append(np.asarray(self.pixels[tuple(key)]).transpose(order).reshape(shape))
        return np.concatenate(blocks)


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


def opaque(dtype: np.dtype) -> float:
    return float(np.iinfo(dtype).max) if dtype.kind in "iu" else 1.0
