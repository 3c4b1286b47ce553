"""What all estimators share: how they take images, and how they are saved."""

import copy
import math
import os
from collections.abc import Iterator
from contextlib import contextmanager
from functools import wraps
from typing import Any, ClassVar, TypeVar

import numpy as np
from scipy import sparse
from sklearn.base import BaseEstimator
from sklearn.utils import Tags, check_random_state
from sklearn.utils.validation import check_array, check_is_fitted, validate_data

from .._allocator import reusing_freed_memory
from .._checks import Seed
from .._errors import InputError, require
from ..images import ImageSet, ImageShape
from ..images.colours.sampling import with_reference
from ..io import Settings
from . import _files
from ._origin import steps_to_save
from ._reference import reference_of, shift_against
from ._schema import Optional, Schema, Tensor, validate
from .protocols import Encoder, ImagesLike

_OF_ONE_RUN = ("device", "checkpoint")  # settings that mean nothing on another machine
_REFERENCE: Schema = {
    "points": Tensor(("features",)),
    "mean": Tensor(("features",)),
    "scale": float,
    "typical": float,
    "neighbours": Optional(int),
    "measured": Optional(int),
    "typical_measured": Optional(float),
}


class ImageEstimator(BaseEstimator):
    """An estimator of images, which may be memory-mapped or lazy and are never copied whole."""

    image_shape_: tuple[int, ...]
    verbose: bool

    _takes_any_rows: ClassVar[bool] = False
    _schema: ClassVar[Schema] = {
        "image_shape_": tuple,
        "n_features_in_": int,
        "feature_names_in_": Optional(Tensor(("inputs",))),
        "reading_": Optional(dict),
        "reference_": Optional(_REFERENCE),
        "provenance_": Optional(list),
    }

    def save(self, path: str | os.PathLike[str]) -> None:
        """Write the fitted model to one safetensors file, which ``rotrbm.load`` opens.

        An existing file is replaced only once the new one is complete.
        """
        check_is_fitted(self)
        record = self._record()
        if (reference := reference_of(self)) is not None:  # a classifier's encoder only borrows one
            record.fitted["reference_"] = reference
        record.fitted["provenance_"] = steps_to_save(self)
        _files.write(path, record)

    def shift(self, X: ImagesLike) -> float:
        """How far the images ``X`` have moved, as a whole, from the training images.

        It is the squared length of their mean offset from their nearest training images, in units of the
        usual distance between those. It is about 0 for more images of the same kind, in any mix of classes,
        and NaN for a model that has no outlier scores.
        """
        encoder = vars(self).get("encoder_", self)
        if (reference := reference_of(encoder)) is None:
            return math.nan
        return shift_against(reference, np.asarray(quiet(encoder).transform(X)))

    def __sklearn_tags__(self) -> Tags:
        tags = super().__sklearn_tags__()
        tags.input_tags.three_d_array = True
        return tags

    def _record(self) -> _files.Record:
        cls = next(base for base in type(self).__mro__ if base.__module__.startswith(__package__))
        values = {k: v._record() if isinstance(v, ImageEstimator) else v for k, v in vars(self).items()}
        settings = {key: values[key] for key in cls().get_params(deep=False) if key not in _OF_ONE_RUN}
        if isinstance(settings.get("random_state"), np.random.RandomState | np.random.Generator):
            settings["random_state"] = None  # seed_ records what was drawn from it
        fitted = {key: values.pop(key) for key in self._schema if key in values}
        extra = {key: value for key, value in values.items() if key.endswith("_")}
        return _files.Record(cls.__name__, settings, fitted, extra)

    def _validate_state(self, fitted: dict[str, Any]) -> None:
        validate(self._schema, fitted)

    def _rows(self, X: ImagesLike, *, reset: bool = False) -> ImageSet:
        """Check what can be checked of ``X`` without reading it."""
        if not reset:
            check_is_fitted(self)
        if isinstance(X, ImageSet) and X.settings is not None:
            self._note_reading(with_reference(X) if reset else X.settings, reset)
        array = self._sliceable(X.images if isinstance(X, ImageSet) and not X.lazy else X)
        shape = array.shape
        if len(shape) < 2 or len(shape) > 4 or 0 in shape[:2]:
            if len(shape) <= 2:
                check_array(array)  # raises in scikit-learn's usual words
            raise InputError(
                f"Expected one or more images as (n, h, w), (n, h, w, channels) or (n, h*w); got {shape}."
            )
        if not reset and len(shape) == 2 and shape == self.image_shape_:
            raise InputError(f"X has the shape of a single image, {shape}. Pass X[None].")
        if reset or len(shape) == 2:
            flat = X if hasattr(X, "columns") else np.empty((1, math.prod(shape[1:])), np.float32)
            validate_data(self, flat, reset=reset, skip_check_array=True)
        if reset:
            self._conform(np.asarray(array[:1]), reset=True)
        images = X if isinstance(X, ImageSet) else ImageSet(array)
        return images.conformed(array, ImageShape(self.image_shape_), self._conform, bool(self.verbose))

    def _note_reading(self, settings: Settings, reset: bool) -> None:
        if reset:
            self.reading_ = settings.to_dict()
        elif "reading_" in vars(self) and (
            difference := settings.difference(Settings.from_dict(self.reading_))
        ):
            raise InputError(
                f"These images were read with another {difference} than the training images, so their "
                "features would not compare. Read them with like=model."
            )

    def _sliceable(self, given: Any) -> Any:
        if isinstance(given, str | os.PathLike):
            raise InputError(f"Expected images, got {type(given).__name__}. Pass rotrbm.read_images(path).")
        if is_dask(given) and any(map(math.isnan, given.shape)):
            raise InputError("The Dask array's chunk sizes are unknown. Call X.compute_chunk_sizes() first.")
        if getattr(given, "lazy", False) or is_dask(given):
            return given
        if type(given) in (np.ndarray, np.memmap) and given.dtype.kind in "buif":
            return given
        if hasattr(given, "detach"):
            given = given.detach().cpu().numpy()
        if isinstance(given, list | tuple) and len({np.shape(image) for image in given}) > 1:
            raise InputError("The images differ in shape. rotrbm.read_images brings files to one size.")
        if not (sparse.issparse(given) or hasattr(given, "columns")):
            given = np.asarray(given)
        return check_array(given, allow_nd=True, ensure_all_finite=False, estimator=self, input_name="X")

    def _conform(self, images: np.ndarray, *, reset: bool = False) -> np.ndarray:
        """The one hook for shape and range: rows as given become float32 (n, side, side, channels)."""
        if reset:
            self.image_shape_ = ImageShape.infer(images.shape[1:], self._takes_any_rows).given
        geometry = ImageShape(self.image_shape_)
        shaped = images.reshape(len(images), *geometry.unpadded(images.shape[1:]))
        with np.errstate(over="ignore"):
            pixels = shaped / np.float32(255) if shaped.dtype == np.uint8 else np.asarray(shaped, np.float32)
        low, high = float(pixels.min()), float(pixels.max())
        if not (math.isfinite(low) and math.isfinite(high)):
            raise InputError(
                "The images contain NaN or infinity. Replace those with the background value, "
                "for example with np.nan_to_num."
            )
        self._check_range(low, high)
        return geometry.pad(pixels)

    def _check_range(self, low: float, high: float) -> None:
        """Refuse values that this model cannot take. Any finite ones will do here."""

    def _check_settings(self) -> None:
        """Refuse settings that cannot be fitted."""

    @contextmanager
    def _fitting(self, fresh: bool = True) -> Iterator[None]:
        """Leave the model as it was if fitting fails or is interrupted. A fresh fit starts from nothing."""
        self._check_settings()
        before = dict(self.__dict__)
        if fresh:
            self.__dict__ = {name: value for name, value in before.items() if not name.endswith("_")}
        try:
            yield
        except BaseException:
            self.__dict__ = before
            raise

    def _transform_lazily(self, array: Any) -> Any:
        """A Dask array of features, with the chunks of rows that ``array`` has."""
        dask = require("dask", "dask", "A Dask array")
        self._rows(array).geometry.unpadded(array.shape[1:])
        snapshot = copy.copy(self).set_params(verbose=False)  # fitting again must not change the result
        vars(snapshot).pop("_trainer_state", None)
        return array.rechunk(dict.fromkeys(range(1, array.ndim), -1)).map_blocks(
            _transform_block,
            dask.delayed(snapshot, pure=False),  # one copy in the graph, not one for each block
            self._n_features_out,
            drop_axis=list(range(2, array.ndim)),
            chunks=(array.chunks[0], (self._n_features_out,)),
            meta=np.empty((0, 0), np.float32),
        )


Model = TypeVar("Model", bound=Encoder)
Transformer = TypeVar("Transformer", bound=type[Any])


def keeps_dask_lazy(cls: Transformer) -> Transformer:
    """Give a Dask array back for a Dask array, even where scikit-learn is set to make data frames.

    scikit-learn wraps ``transform`` as the class is made, so this has to come afterwards.
    """
    eager = cls.transform

    @wraps(eager)
    def transform(self: ImageEstimator, X: ImagesLike, *more: Any, **named: Any) -> Any:
        if is_dask(X) and all(value is None for value in (*more, *named.values())):
            return self._transform_lazily(X)
        return eager(self, X, *more, **named)

    cls.transform = transform
    return cls


def check_settings(model: ImageEstimator) -> None:
    """Refuse bad settings now, as ``fit`` would later."""
    model._check_settings()


def draw_seed(random_state: Seed) -> int:
    """One integer from anything that scikit-learn takes as ``random_state``, or from a Generator."""
    if isinstance(random_state, np.random.Generator):
        return int(random_state.integers(2**31))
    return int(check_random_state(random_state).randint(2**31 - 1))


def quiet(model: Model) -> Model:
    """``model`` without its own progress display, which would start again for every chunk."""
    if isinstance(model, ImageEstimator) and model.verbose:
        return copy.copy(model).set_params(verbose=False)
    return model


def is_dask(X: object) -> bool:
    return hasattr(X, "map_blocks") and hasattr(X, "rechunk")


@reusing_freed_memory()
def _transform_block(images: np.ndarray, model: Encoder, width: int) -> np.ndarray:
    return np.asarray(model.transform(images)) if len(images) else np.empty((0, width), np.float32)
