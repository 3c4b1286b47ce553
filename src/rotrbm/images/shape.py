"""The shape of a model's images."""

import math
from dataclasses import dataclass
from typing import Any, Protocol

import numpy as np

from .._errors import InputError
from ..geometry import pad_to_square, undo_padding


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

    def as_given(self, results: np.ndarray, shape: tuple[int, ...], padded: bool = False) -> np.ndarray:
        """Give (n, side, side, channels) results the axes of rows of ``shape``, and cut off their padding."""
        if not (padded or self.flat):
            results = undo_padding(results, *self.unpadded(shape)[:2])
        if len(shape) == 1 or self.flat:
            return results.reshape(len(results), *(shape if len(shape) > 1 else [-1]))
        return results[..., 0] if len(shape) == 2 else results
