"""Which axes of an array count images, which are channels, and which are rows and columns."""

import math
import re
from collections.abc import Iterator
from typing import Any

import numpy as np

from .._errors import InputError
from .._messages import option
from .limits import MAX_CHANNELS, MAX_IMAGES, check_image
from .pages import Batch, Hints, Pages

FEW = 4  # an axis this short could hold channels
_BATCH_VALUES = 1 << 20


def parse_axes(axes: str) -> str:
    letters = str(axes).upper().translate(str.maketrans("HW", "YX"))
    spatial = letters.count("Y") == letters.count("X") == 1
    if letters != "NF" and not (spatial and re.fullmatch("[NZTCSYX]+", letters)):
        raise InputError(
            f"{option('axes', axes)} is not understood; give one letter an axis: N, Z or T for images, "
            "C for channels, Y for rows and X for columns, as in NYX, CYX or NYXC."
        )
    return letters


def fits_shape(axes: str | None, shape: tuple[int, ...]) -> bool:
    """Whether the user's axes can be meant for this array; a folder may hold other kinds too."""
    if axes is None or len(axes) != len(shape):
        return False
    if axes == "NF":
        return math.isqrt(shape[1]) ** 2 == shape[1]
    shorter_side = min(shape[axes.index("Y")], shape[axes.index("X")])
    return shorter_side > FEW or shorter_side >= sorted(shape)[-2]


def ambiguous(name: str, shape: tuple[int, ...], readings: dict[str, str]) -> InputError:
    cures = ", or ".join(f"{option('axes', axes)} for {meaning}" for axes, meaning in readings.items())
    return InputError(f"{name} has shape {shape}, which can be read in more than one way; pass {cures}.")


def guess_axes(name: str, shape: tuple[int, ...], hints: Hints) -> str:
    """The axes of an array that does not name them, where only one reading is likely."""
    match shape:
        case (rows, width):
            side = math.isqrt(width)
            if hints.may_be_flat and side >= 8 and side * side == width != rows:
                raise ambiguous(name, shape, {"NF": f"{rows} images of {side} × {side}", "YX": "one image"})
            return "YX"
        case (first, middle, last):
            if last <= FEW < min(first, middle):
                return "YXC"
            if 1 < first <= FEW:
                raise ambiguous(name, shape, {"NYX": f"{first} images", "CYX": f"{first} channels"})
            if first == middle != last:
                readings = {"YXC": f"{last} channels", "YXN": f"{last} images", "NYX": f"{first} images"}
                raise ambiguous(name, shape, readings)
            return "NYX"
        case (_, first, middle, last):
            if last <= FEW < first or (first == middle != last):
                return "NYXC"
            if first <= FEW < last or (first != middle == last):
                return "NCYX"
            raise ambiguous(name, shape, {"NYXC": f"{last} channels", "NCYX": f"{first} channels"})
    if len(shape) < 2:
        raise InputError(f"{name} has shape {shape}, so it holds no images; give an array of (n, h, w).")
    raise InputError(f"{name} has shape {shape}; name each axis with {option('axes')}, as in TZCYX.")


class ArrayPages(Pages):
    """The images of an array, or of anything that has a shape and a dtype and can be sliced."""

    orientation = 1

    def __init__(self, name: str, array: Any, hints: Hints, declared: str | None = None) -> None:
        super().__init__()
        shape = tuple(int(length) for length in array.shape)
        if array.dtype.kind not in "biuf":
            raise InputError(f"{name} holds {array.dtype} values; save the images as integers or floats.")
        self.used_axes = fits_shape(hints.axes, shape)
        axes = str(hints.axes) if self.used_axes else declared or guess_axes(name, shape, hints)
        self.axes, self._array = axes, array
        self._page_axes = [i for i, letter in enumerate(axes) if letter not in "YXCSF"]
        self._page_shape = [shape[i] for i in self._page_axes]
        channel_axes = [i for i, letter in enumerate(axes) if letter in "CS"]
        channels = math.prod(shape[i] for i in channel_axes)
        if axes == "NF":
            self._order = [0, 1]
            height = width = math.isqrt(shape[1])
        else:
            self._order = [*self._page_axes, axes.index("Y"), axes.index("X"), *channel_axes]
            height, width = shape[axes.index("Y")], shape[axes.index("X")]
        self.count = math.prod(self._page_shape)
        if self.count == 0:
            raise InputError(f"{name} has shape {shape}, so it holds no images; remove it.")
        if self.count > MAX_IMAGES:
            raise InputError(
                f"{name} holds {self.count:,} images, over the limit of {MAX_IMAGES:,}; split it."
            )
        if channels > MAX_CHANNELS:
            raise InputError(
                f"{name}, read as {axes}, has {channels:,} channels, over the limit of {MAX_CHANNELS:,}; "
                f"say which axis counts images with {option('axes')}."
            )
        check_image(name, height, width, channels)
        self.channels, self._image_shape = channels, (height, width, channels)
        self.stacked = bool(self._page_axes)
        self.sides = np.array([max(height, width)])
        self.signature = f"{array.dtype.name} {channels}"
        self.mapped = isinstance(array, np.ndarray)

    def read(self, pages: np.ndarray) -> Iterator[Batch]:
        step = max(1, _BATCH_VALUES // math.prod(self._image_shape))
        for start in range(0, len(pages), step):
            pixels = self._take(pages[start : start + step]).reshape(-1, *self._image_shape)
            pixels = pixels.astype(pixels.dtype.newbyteorder("="), copy=False)
            yield Batch(pixels, False, self.orientation)

    def _take(self, pages: np.ndarray) -> np.ndarray:
        if isinstance(self._array, np.ndarray):
            array = np.asarray(self._array).transpose(self._order)
            if not self.stacked:
                return np.broadcast_to(array, (len(pages), *array.shape))
            return array[np.unravel_index(pages, self._page_shape)]
        # Datasets on disk are quick only when sliced, so neighbouring pages are fetched as one run.
        breaks = (np.diff(pages) != 1) | (len(self._page_axes) != 1)
        blocks = []
        for run in np.split(pages, np.flatnonzero(breaks) + 1):
            key = [slice(None)] * len(self.axes)
            first = np.unravel_index(run[0], self._page_shape) if self.stacked else ()
            for axis, start in zip(self._page_axes, first, strict=True):
                key[axis] = slice(int(start), int(start) + len(run))
            with self.lock:
                block = np.asarray(self._array[tuple(key)])
            blocks.append(block.transpose(self._order).reshape(-1, *self._image_shape))
        return np.concatenate(blocks)
