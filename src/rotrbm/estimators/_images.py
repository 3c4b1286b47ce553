"""The input side that all estimators share: shapes, values, and work in chunks."""

import copy
import math
import os
from collections.abc import Callable, Iterator
from contextlib import closing, contextmanager
from typing import Any

import numpy as np
from scipy import sparse
from sklearn.base import BaseEstimator, ClassNamePrefixFeaturesOutMixin, TransformerMixin
from sklearn.utils import Tags
from sklearn.utils.validation import check_array, check_is_fitted, validate_data

from .._errors import InputError, require
from .._parallel import ordered_map
from .._progress import progress
from ..geometry import pad_to_square

_CHUNK_VALUES = 2**21


def is_dask(X: Any) -> bool:
    return hasattr(X, "map_blocks") and hasattr(X, "rechunk")


class ImageEstimator(BaseEstimator):
    """An estimator of images, which may be memory-mapped or lazy and are never copied whole."""

    image_shape_: tuple[int, ...]
    verbose: bool

    def save(self, path: str | os.PathLike[str]) -> None:
        """Write the fitted model to one safetensors file, which ``rotrbm.load`` opens.

        An existing file is replaced only once the new one is complete.
        """
        from ._files import save

        check_is_fitted(self)
        save(self, path)

    def __sklearn_tags__(self) -> Tags:
        tags = super().__sklearn_tags__()
        tags.input_tags.three_d_array = True
        return tags

    def _check_images(self, X: Any, *, reset: bool = False) -> Any:
        """Return ``X`` as something to slice rows from. ``_conform`` checks the rows as they are used."""
        if not reset:
            check_is_fitted(self)
        if isinstance(X, str | os.PathLike) or hasattr(X, "images"):
            raise InputError(
                f"Expected an array of images, got {type(X).__name__}. Pass rotrbm.read_images(path).images."
            )
        if is_dask(X) and any(map(math.isnan, X.shape)):
            raise InputError("The Dask array's chunk sizes are unknown. Call X.compute_chunk_sizes() first.")
        table = X
        if not (
            getattr(X, "lazy", False)
            or is_dask(X)
            or (type(X) in (np.ndarray, np.memmap) and X.dtype.kind in "buif")
        ):
            X = self._as_array(X)
        if X.ndim < 2 or X.ndim > 4 or 0 in X.shape[:2]:
            if X.ndim <= 2:
                check_array(X)  # raises in scikit-learn's usual words
            raise InputError(
                f"Expected one or more images as (n, h, w), (n, h, w, channels) or (n, h*w); got {X.shape}."
            )
        if not reset and X.ndim == 2 and X.shape == self.image_shape_:
            raise InputError(f"X has the shape of a single image, {X.shape}. Pass X[None].")
        if reset or X.ndim == 2:
            flat = table if hasattr(table, "columns") else np.empty((1, math.prod(X.shape[1:])), np.float32)
            validate_data(self, flat, reset=reset, skip_check_array=True)
        if reset:
            self._conform(np.asarray(X[:1]), reset=True)
        return X

    def _as_array(self, X: Any) -> np.ndarray:
        if hasattr(X, "detach"):
            X = X.detach().cpu().numpy()
        if isinstance(X, list | tuple) and len({np.shape(image) for image in X}) > 1:
            raise InputError("The images differ in shape. rotrbm.read_images brings files to one size.")
        if not (sparse.issparse(X) or hasattr(X, "columns")):
            X = np.asarray(X)
        return check_array(X, allow_nd=True, ensure_all_finite=False, estimator=self, input_name="X")

    def _conform(self, images: np.ndarray, *, reset: bool = False) -> np.ndarray:
        """The one hook for shape and range: rows as given become float32 (n, side, side, channels)."""
        if reset:
            self.image_shape_ = self._infer_shape(images.shape[1:])
        shaped = images.reshape(len(images), *self._frame_of(images.shape[1:]))
        with np.errstate(over="ignore"):
            pixels = shaped / np.float32(255) if shaped.dtype == np.uint8 else np.asarray(shaped, np.float32)
        low, high = float(pixels.min()), float(pixels.max())
        if not (math.isfinite(low) and math.isfinite(high)):
            raise InputError(
                "The images contain NaN or infinity. Replace those with the background value, "
                "for example with np.nan_to_num."
            )
        self._check_range(low, high)
        return pad_to_square(pixels) if len(self.image_shape_) > 1 else pixels

    def _infer_shape(self, shape: tuple[int, ...]) -> tuple[int, ...]:
        if 0 in shape:
            raise InputError(f"The images are empty: each has shape {shape}.")
        if len(shape) == 3 and shape[0] < min(8, shape[1]) and 4 < shape[1] == shape[2]:
            raise InputError(f"Images of shape {shape} look channels-first. Pass np.moveaxis(X, 1, -1).")
        if len(shape) > 1:
            return shape
        side = math.isqrt(shape[0])
        if side * side != shape[0]:
            raise InputError(
                f"Rows of {shape[0]} values are not square grey images. "
                "Reshape X to (n, h, w) or (n, h, w, channels)."
            )
        return (side, side)

    def _frame_of(self, shape: tuple[int, ...]) -> tuple[int, ...]:
        """The (h, w, channels) of rows of ``shape``: as in training, or that turned or padded."""
        fitted = (*self.image_shape_, 1, 1)[:3]
        if len(shape) == 1 or (len(self.image_shape_) == 1 and math.prod(shape) == fitted[0]):
            return fitted
        given = (*shape, 1)[:3]
        if given not in (fitted, (fitted[1], fitted[0], fitted[2]), self._frame):
            raise InputError(
                f"The model was fitted on images of shape {self.image_shape_}, but these have shape {shape}. "
                "Bring them to that shape, for example with rotrbm.read_images(path, like=model)."
            )
        return given

    def _check_range(self, low: float, high: float) -> None:
        """Refuse values that this model cannot take. Any finite ones will do here."""

    @property
    def _frame(self) -> tuple[int, int, int]:
        """The shape of a conformed image."""
        height, width, channels = (*self.image_shape_, 1, 1)[:3]
        side = max(height, width)
        return (side, side, channels) if len(self.image_shape_) > 1 else (height, 1, 1)

    def _load(self, X: Any, rows: slice | np.ndarray) -> np.ndarray:
        return self._conform(np.asarray(X[rows]))

    def _map(
        self,
        X: Any,
        function: Callable[[slice, np.ndarray], np.ndarray],
        size: int | None = None,
        label: str = "",
        *,
        subset: np.ndarray | None = None,
        parallel: bool = False,
    ) -> np.ndarray:
        """Gather ``function(place in the result, conformed images)`` over chunks of a checked ``X``."""
        size = size or max(1, _CHUNK_VALUES // math.prod(self._frame))
        n = len(X if subset is None else subset)
        places = [slice(start, min(start + size, n)) for start in range(0, n, size)]

        def on_chunk(place: slice) -> np.ndarray:
            return function(place, self._load(X, place if subset is None else subset[place]))

        result: np.ndarray = np.empty(0)
        with (
            progress(label, n, bool(self.verbose and label)) as advance,
            closing(ordered_map(on_chunk, places, parallel)) as parts,
        ):
            for place, part in zip(places, parts, strict=True):
                if place.start == 0:
                    result = np.empty((n, *part.shape[1:]), part.dtype)
                result[place] = part
                advance(len(part))
        return result

    def _require_fit(self) -> None:
        check_is_fitted(self)

    @contextmanager
    def _all_or_nothing(self, fresh: bool = True) -> Iterator[None]:
        """Leave the model as it was if fitting fails or is interrupted. A fresh fit starts from nothing."""
        before = dict(self.__dict__)
        if fresh:
            self.__dict__ = {name: value for name, value in before.items() if not name.endswith("_")}
        try:
            yield
        except BaseException:
            self.__dict__ = before
            raise

    def _shaped_like(self, images: np.ndarray, X: Any) -> np.ndarray:
        """Give (n, h, w, channels) results the axes that ``X`` came with."""
        if X.ndim == 2:
            return images.reshape(len(images), -1)
        if len(self.image_shape_) == 1:
            return images.reshape(len(images), *X.shape[1:])
        return images[..., 0] if X.ndim == 3 else images


class ImageTransformer(ClassNamePrefixFeaturesOutMixin, TransformerMixin, ImageEstimator):
    """An estimator that turns images into float32 features."""

    def __sklearn_tags__(self) -> Tags:
        tags = super().__sklearn_tags__()
        tags.transformer_tags.preserves_dtype = ["float32"]
        return tags

    def _transform_lazily(self, X: Any) -> Any:
        """A Dask array of features, with the chunks of rows that ``X`` has."""
        dask = require("dask", "dask", "A Dask array")
        X = self._check_images(X).rechunk(dict.fromkeys(range(1, X.ndim), -1))
        self._frame_of(X.shape[1:])
        snapshot = copy.copy(self).set_params(verbose=False)  # fitting again must not change the result
        snapshot.__dict__.pop("_trainer_state", None)
        return X.map_blocks(
            _transform_block,
            dask.delayed(snapshot, pure=False),  # one copy in the graph, not one for each block
            drop_axis=list(range(2, X.ndim)),
            chunks=(X.chunks[0], (self._n_features_out,)),
            meta=np.empty((0, 0), np.float32),
        )


def _transform_block(images: np.ndarray, model: Any) -> np.ndarray:
    if not len(images):
        return np.empty((0, model._n_features_out), np.float32)
    return np.asarray(model.transform(images))
