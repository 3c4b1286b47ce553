"""The shape of a model's images, and a set of them that is worked through in chunks."""

import math
from collections.abc import Callable, Sequence
from contextlib import AbstractContextManager, closing
from dataclasses import dataclass, replace
from typing import Any, Protocol

import numpy as np

from ._errors import InputError
from ._parallel import ordered_map
from ._progress import Advance, progress
from .geometry import pad_to_square, undo_padding

_CHUNK_VALUES = 2**21


class Sliceable(Protocol):
    """An array, a memory map, a Dask array or a lazy stack."""

    @property
    def shape(self) -> tuple[int, ...]: ...

    def __len__(self) -> int: ...

    def __getitem__(self, rows: Any, /) -> Any: ...


@dataclass(frozen=True)
class ImageShape:
    """The shape of one training image: (h, w), (h, w, channels), or (length,) for rows that are no images."""

    given: tuple[int, ...]

    @classmethod
    def infer(cls, shape: tuple[int, ...], any_length: bool) -> "ImageShape":
        if 0 in shape:
            raise InputError(f"The images are empty: each has shape {shape}.")
        if len(shape) == 3 and shape[0] < min(8, shape[1]) and 4 < shape[1] == shape[2]:
            raise InputError(f"Images of shape {shape} look channels-first. Pass np.moveaxis(X, 1, -1).")
        if len(shape) == 1 and (side := math.isqrt(shape[0])) ** 2 == shape[0]:
            return cls((side, side))
        if len(shape) == 1 and not any_length:
            raise InputError(
                f"Rows of {shape[0]} values are not square grey images. "
                "Reshape X to (n, h, w) or (n, h, w, channels)."
            )
        return cls(shape)

    @property
    def flat(self) -> bool:
        return len(self.given) == 1

    @property
    def square(self) -> tuple[int, int, int]:
        """The shape of an image once it is padded."""
        height, width, channels = (*self.given, 1, 1)[:3]
        return (height, 1, 1) if self.flat else (max(height, width), max(height, width), channels)

    def unpadded(self, shape: tuple[int, ...]) -> tuple[int, ...]:
        """The (h, w, channels) of rows of ``shape``: as in training, or that turned or padded."""
        fitted = (*self.given, 1, 1)[:3]
        if len(shape) == 1 or (self.flat and math.prod(shape) == fitted[0]):
            return fitted
        if (*shape, 1)[:3] not in (fitted, (fitted[1], fitted[0], fitted[2]), self.square):
            raise InputError(
                f"The model was fitted on images of shape {self.given}, but these have shape {shape}. "
                "Bring them to that shape, for example with rotrbm.read_images(path, like=model)."
            )
        return (*shape, 1)[:3]

    def pad(self, images: np.ndarray) -> np.ndarray:
        return images if self.flat else pad_to_square(images)


@dataclass(frozen=True)
class ImageRows:
    """Some ``rows`` of ``source``, which are checked and padded by ``conform`` only as they are read."""

    source: Sliceable
    geometry: ImageShape
    conform: Callable[[np.ndarray], np.ndarray]
    verbose: bool = False
    rows: np.ndarray | None = None
    #: Gives the file's pixels to one pixel of some of the source's rows, where that is known.
    scales_of: Callable[[slice | np.ndarray], np.ndarray] | None = None
    #: What ``scales`` are relative to.
    usual_scale: float = 1.0

    @property
    def shape(self) -> tuple[int, ...]:
        return (len(self), *self.geometry.square)

    def __len__(self) -> int:
        return len(self.source if self.rows is None else self.rows)

    def __getitem__(self, rows: slice | np.ndarray) -> np.ndarray:
        """Float32 (m, side, side, channels)."""
        return self.conform(np.asarray(self.source[rows if self.rows is None else self.rows[rows]]))

    def scales(self, rows: slice | np.ndarray) -> np.ndarray:
        if self.scales_of is None:
            return np.ones(len(range(len(self))[rows]) if isinstance(rows, slice) else len(rows))
        return self.scales_of(rows if self.rows is None else self.rows[rows]) / self.usual_scale

    def subset(self, rows: np.ndarray) -> "ImageRows":
        return replace(self, rows=rows if self.rows is None else self.rows[rows])

    def spread_sample(self, n_values: int = 2**23) -> np.ndarray:
        count = min(len(self), max(16, n_values // math.prod(self.geometry.square)))
        return self[np.linspace(0, len(self) - 1, count).astype(int)]

    def progress(self, label: str, total: int) -> AbstractContextManager[Advance]:
        return progress(label, total, bool(self.verbose and label))

    def map(
        self, function: Callable[[slice, np.ndarray], np.ndarray], size: int = 0, label: str = ""
    ) -> np.ndarray:
        """Gather ``function(place, images)`` over chunks of ``size`` images."""
        return self.map_each(lambda place, images: [function(place, images)], size, label)[0]

    def map_each(
        self,
        function: Callable[[slice, np.ndarray], Sequence[np.ndarray]],
        size: int = 0,
        label: str = "",
        parallel: bool = False,
    ) -> list[np.ndarray]:
        """``map`` for a function that gives several arrays."""
        n, size = len(self), size or max(1, _CHUNK_VALUES // math.prod(self.geometry.square))
        places = [slice(start, min(start + size, n)) for start in range(0, n, size)]
        results: list[np.ndarray] = []
        chunks = ordered_map(lambda place: function(place, self[place]), places, parallel)
        with self.progress(label, n) as advance, closing(chunks):
            for place, parts in zip(places, chunks, strict=True):
                results = results or [np.empty((n, *part.shape[1:]), part.dtype) for part in parts]
                for result, part in zip(results, parts, strict=True):
                    result[place] = part
                advance(len(parts[0]))
        return results

    def with_own_axes(self, images: np.ndarray) -> np.ndarray:
        """Give (n, h, w, channels) results the axes that the source came with."""
        own = self.source.shape[1:]
        if len(own) == 1 or self.geometry.flat:
            return images.reshape(len(images), *(own if len(own) > 1 else [-1]))
        return images[..., 0] if len(own) == 2 else images

    def with_own_shape(self, images: np.ndarray) -> np.ndarray:
        """The same, with the padding cut off."""
        height, width, _ = self.geometry.unpadded(self.source.shape[1:])
        return self.with_own_axes(images if self.geometry.flat else undo_padding(images, height, width))
