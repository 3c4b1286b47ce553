"""One face for arrays, ``Images`` and lazy stacks."""

import copy
import math
from collections.abc import Iterator
from dataclasses import dataclass
from typing import TypeVar

import numpy as np

from .._errors import InputError
from .._progress import progress
from .._rows import Sliceable
from ..estimators import Encoder, ImagesLike, InvariantEncoder
from ..geometry import pad_to_square
from ..images.geometry import resample
from ..images.prepare import backgrounds
from ..io import Images, ImageStack, Settings, scales_of, stack_of

Rows = slice | np.ndarray
Model = TypeVar("Model", bound=Encoder)

_CHUNK_VALUES = 2**23
_MOST_ROWS = 1024


@dataclass(frozen=True, eq=False)
class Collection:
    """Images with their names. Those of a bare array are named by their row numbers."""

    #: As the models take them: an array, or ``Images`` or a stack, which know how they were read.
    source: ImagesLike
    pixels: Sliceable
    ids: np.ndarray
    labels: np.ndarray | None
    settings: Settings | None

    def __len__(self) -> int:
        return len(self.pixels)

    def __getitem__(self, rows: Rows) -> np.ndarray:
        """Float32 (m, side, side, channels), which every model takes."""
        block = np.asarray(self.pixels[rows])
        block = block / np.float32(255) if block.dtype == np.uint8 else block.astype(np.float32, copy=False)
        return pad_to_square(block.reshape(*block.shape[:3], -1))

    @property
    def shape(self) -> tuple[int, ...]:
        return self.pixels.shape

    @property
    def side(self) -> int:
        return max(self.shape[1:3])

    @property
    def chunk_size(self) -> int:
        return min(_MOST_ROWS, max(8, _CHUNK_VALUES // math.prod(self.pixels.shape[1:])))

    @property
    def inverted(self) -> bool:
        return self.settings is not None and self.settings.invert

    @property
    def stack(self) -> ImageStack | None:
        """The files that the images come from, if they do."""
        return stack_of(self.source) if isinstance(self.source, Images | ImageStack) else None

    def scales(self, rows: Rows) -> np.ndarray:
        """The file's pixels to one pixel of each image. Ask once the images are read, which may find it."""
        if isinstance(self.source, Images | ImageStack):
            return scales_of(self.source, rows)
        return np.ones(len(self))[rows]

    def for_model(self, model: Encoder | None, rows: Rows, squares: np.ndarray | None = None) -> ImagesLike:
        """The images at ``rows``, or ``squares`` instead, with their scales if ``model`` can use them."""
        squares = self[rows] if squares is None else squares
        if self.settings is None or not isinstance(model, InvariantEncoder):
            return squares
        return Images(squares, self.ids[rows], None, self.scales(rows), self.settings)

    def backgrounds(self, squares: np.ndarray) -> np.ndarray:
        """The background of each of ``squares``, (m, 1, 1, channels)."""
        shared = None if self.settings is None else self.settings.background
        if shared is not None and self.inverted:
            shared = tuple(1 - level for level in shared)
        return backgrounds(squares, shared)[:, None, None]

    def names(self, rows: Rows) -> dict[str, np.ndarray]:
        """The columns that every table starts with."""
        return {"id": self.ids[rows]} | ({} if self.labels is None else {"label": self.labels[rows]})

    def sample(self, count: int, seed: int = 0) -> np.ndarray:
        """At most ``count`` random rows, in order."""
        return np.sort(np.random.default_rng(seed).choice(len(self), min(count, len(self)), replace=False))

    def walk(self, rows: Rows = slice(None), label: str = "", verbose: bool = False) -> Iterator[np.ndarray]:
        """``rows``, a chunk of row numbers at a time."""
        numbers = np.arange(*rows.indices(len(self))) if isinstance(rows, slice) else np.asarray(rows)
        if numbers.dtype == bool:
            numbers = np.flatnonzero(numbers)
        if not len(numbers):
            raise InputError("The rows that were asked for hold no image.")
        with progress(label, len(numbers), verbose) as advance:
            for start in range(0, len(numbers), self.chunk_size):
                yield (part := numbers[start : start + self.chunk_size])
                advance(len(part))


def collect(images: ImagesLike) -> Collection:
    if isinstance(images, Collection):
        return images
    if isinstance(images, Images | ImageStack):
        pixels = images.images if isinstance(images, Images) else images
        return Collection(images, pixels, images.ids, images.labels, images.settings)
    pixels = np.asarray(images)
    if pixels.ndim == 2 and (side := math.isqrt(pixels.shape[1])) ** 2 == pixels.shape[1]:
        pixels = pixels.reshape(len(pixels), side, side)
    if pixels.ndim not in (3, 4) or not pixels.size or pixels.dtype.kind not in "buif":
        raise InputError(
            "Expected images as (n, h, w), (n, h, w, channels) or (n, side * side), or the result of "
            f"read_images or open_images; got {type(images).__name__} of shape {pixels.shape}."
        )
    return Collection(pixels, pixels, np.arange(len(pixels)), None, None)


def resized(squares: np.ndarray, side: int) -> np.ndarray:
    """Square ``squares`` of any range at another ``side``, antialiased."""
    if squares.shape[1] == side:
        return squares
    low, span = squares.min(), np.ptp(squares) or 1
    unit = (squares - low) / span
    return resample(unit, (side, side), squares.shape[1] / side, unit[:, 0, 0]) * span + low


def quiet(model: Model) -> Model:
    """``model`` without its own progress display, which would start again for every chunk."""
    if not model.verbose:
        return model
    return copy.copy(model).set_params(verbose=False)


def encode(
    model: Encoder,
    images: Collection,
    rows: Rows = slice(None),
    label: str = "Encoding",
    verbose: bool = False,
) -> np.ndarray:
    model = quiet(model)
    parts = images.walk(rows, label, verbose)
    return np.concatenate([np.asarray(model.transform(images.for_model(model, part))) for part in parts])
