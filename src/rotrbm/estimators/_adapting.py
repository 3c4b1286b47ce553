"""Any transformer of images, or any matrix of features, as an encoder."""

import copy
import math
from typing import Any, ClassVar, Self

import numpy as np
import pandas as pd
from scipy import sparse
from sklearn.base import BaseEstimator, clone
from sklearn.exceptions import NotFittedError
from sklearn.frozen import FrozenEstimator
from sklearn.pipeline import FeatureUnion, Pipeline
from sklearn.utils import get_tags
from sklearn.utils.validation import check_is_fitted, validate_data

from .._errors import InputError
from ..images import Features, ImageSet, as_image_set
from ._base import ImageEstimator
from .protocols import Encoder, ImagesLike, ModelLike, PoseEstimator

_MOST_FITTED = 10_000


def as_encoder(model: ModelLike, X: ImagesLike, seed: int = 0) -> Encoder:
    """A fitted encoder of the images ``X``. ``model`` itself is never changed."""
    if isinstance(model, np.ndarray | pd.DataFrame | Features) or sparse.issparse(model):
        return Precomputed().of(model, as_image_set(X))
    check_transformer(model)
    transformer = unfrozen(model)
    is_ready = is_fitted(model)
    if not is_ready:
        transformer = _seeded_clone(transformer, seed)
    if isinstance(transformer, ImageEstimator | PoseEstimator):
        unadapted: Any = transformer
        return unadapted if is_ready else unadapted.fit(X)
    return Adapter(transformer).attach(X, fit=not is_ready)


def check_transformer(model: ModelLike) -> None:
    if isinstance(model, type):
        raise InputError(f"Expected a model, and got the class itself. Pass {model.__name__}().")
    if isinstance(model, str):
        raise InputError(
            f"Expected a model, and got the text {model!r}. Pass what rotrbm.load gives, a transformer, a "
            "PretrainedEncoder, or the matrix of features itself."
        )
    if not isinstance(unfrozen(model), Encoder):
        raise InputError(
            f"{type(model).__name__} has no transform method, so it gives no features. Pass a transformer, "
            "such as a classifier's encoder_, or a function wrapped in scikit-learn's FunctionTransformer."
        )
    if isinstance(model, FrozenEstimator):
        check_is_fitted(model.estimator)


def unfrozen(model: ModelLike | None) -> Any:
    return model.estimator if isinstance(model, FrozenEstimator) else model


def is_fitted(transformer: Any) -> bool:
    """Unlike scikit-learn, this asks every step of a pipeline, and not only the last."""
    if steps := _steps(transformer):
        return all(map(is_fitted, steps))
    if isinstance(transformer, FrozenEstimator) or not hasattr(transformer, "fit"):
        return True
    if not isinstance(transformer, BaseEstimator):
        return any(name.endswith("_") for name in vars(transformer))
    try:
        check_is_fitted(transformer)
    except NotFittedError:
        return False
    return True


def snapshot(transformer: Any) -> Any:
    """A copy that another fit of the original leaves alone. It shares the weights, which may be large."""
    if isinstance(transformer, FrozenEstimator):
        return transformer
    twin = copy.copy(transformer)
    if isinstance(twin, Pipeline):
        twin.steps = [(name, snapshot(step)) for name, step in twin.steps]
    if isinstance(twin, FeatureUnion):
        twin.transformer_list = [(name, snapshot(part)) for name, part in twin.transformer_list]
    return twin


def _steps(transformer: Any) -> list[Any]:
    named = []
    if isinstance(transformer, Pipeline):
        named = transformer.steps
    if isinstance(transformer, FeatureUnion):
        named = transformer.transformer_list
    return [step for _, step in named if not isinstance(step, str | None)]


def _first_steps(transformer: Any) -> list[Any]:
    """The steps that get the images themselves."""
    steps = _steps(unfrozen(transformer))
    if isinstance(unfrozen(transformer), Pipeline):
        steps = steps[:1]
    return [first for step in steps for first in _first_steps(step)] or [unfrozen(transformer)]


def _takes_only_tables(step: Any) -> bool:
    # Only scikit-learn's own tags can be trusted, since few users set theirs.
    return type(step).__module__.startswith("sklearn.") and not get_tags(step).no_validation


def _seeded_clone(transformer: Any, seed: int) -> Any:
    """With the seed, two fits on the same images give features that compare."""
    twin = clone(transformer, safe=False)
    if isinstance(twin, BaseEstimator):
        unset = [name for name, value in twin.get_params().items() if value is None]
        twin.set_params(**{name: seed for name in unset if name.endswith("random_state")})
    return twin


def as_matrix(values: Any, source: str) -> np.ndarray:
    """Finite float32 (n, n_features), from an array, a DataFrame, a sparse matrix or a tensor."""
    if sparse.issparse(values):
        values = values.toarray()
    if hasattr(values, "detach"):
        values = values.detach().cpu().float().numpy()
    try:
        with np.errstate(over="ignore"):
            matrix = np.asarray(values, np.float32)
    except (TypeError, ValueError) as error:
        raise InputError(f"{source} must be numbers, equally many for each image ({error}).") from error
    if not matrix.ndim or not matrix.size:
        raise InputError(f"{source} must have a row for each image, and have the shape {matrix.shape}.")
    matrix = matrix.reshape(len(matrix), -1)
    if not np.isfinite(matrix).all():
        raise InputError(f"{source} contain NaN or infinity. Fill those in, for example with SimpleImputer.")
    return matrix


class Adapter(ImageEstimator):
    """Gives a ``transformer`` images in the layout that the user has them in, and checks its features."""

    verbose = False

    def __init__(self, transformer: Any = None) -> None:
        self.transformer = transformer

    def __str__(self) -> str:
        return type(self.transformer).__name__

    def attach(self, X: ImagesLike, fit: bool) -> Self:
        """Take the layout from ``X``, and perhaps ``fit`` the transformer on a sample of it."""
        images = self._rows(X, reset=True)
        self._layout = images.source.shape[1:]
        self._dtype = np.asarray(images.source[:1]).dtype
        if all(map(_takes_only_tables, _first_steps(self.transformer))):
            self._layout = (math.prod(self._layout),)
        if fit:
            self.transformer.fit(self._as_given(images.chunk(images.sample(_MOST_FITTED))))
        elif hasattr(self.transformer, "reference_"):  # from keep_reference
            self.reference_ = self.transformer.reference_
        return self

    def fit(self, X: ImagesLike, y: object = None) -> Self:
        return self.attach(X, fit=True)

    def __sklearn_is_fitted__(self) -> bool:
        return "_layout" in vars(self)

    def transform(self, X: ImagesLike) -> np.ndarray:
        images = self._rows(X)
        height, width = self.image_shape_[:2]
        origin = X.source if isinstance(X, ImageSet) and X.source is not None else images.source
        if height != width and origin.shape[1:3] == (width, height):
            raise InputError(f"The transformer takes images of {height} × {width}, and these are turned.")
        source = f"The features of {self}"
        parts = []
        for rows in images.walk():
            part = as_matrix(self.transformer.transform(self._as_given(images.chunk(rows))), source)
            if len(part) != len(rows):
                raise InputError(f"{source} have {len(part):,} rows for {len(rows):,} images.")
            if part.shape[1] != self.__dict__.setdefault("_width", part.shape[1]):
                raise InputError(f"{source} must be equally many for every image, however many it is given.")
            parts.append(part)
        return np.concatenate(parts)

    def _as_given(self, chunk: ImageSet) -> np.ndarray | ImageSet:
        if all(isinstance(step, ImageEstimator) for step in _first_steps(self.transformer)):
            return chunk  # our own models also want each image's scale
        pixels = chunk.geometry.as_given(chunk.images, self._layout)
        if self._dtype == np.uint8:
            pixels = np.clip(255 * pixels, 0, 255)
        if self._dtype.kind != "f":
            pixels = np.rint(pixels)
        return pixels.astype(self._dtype)  # a copy, which the transformer may change


class Precomputed(ImageEstimator):
    """Stands in for an encoder where the features are given. It takes features, and hands them on."""

    verbose = False
    #: The features of one set's images, in the set's order, if this stands for that set.
    matrix: np.ndarray
    _SOURCE: ClassVar = "The precomputed features"

    def fit(self, X: ImagesLike, y: object = None) -> Self:
        self._rows(X, reset=True)
        return self

    def __str__(self) -> str:
        return "precomputed"

    def of(self, features: Any, images: ImageSet) -> Self:
        """Rows that have names are matched to ``images`` by id, and others are taken in their order."""
        rows = self._rows(features, reset=True)
        self.matrix = rows.images
        ids = rows.obs.index
        if rows.ids.dtype.kind == "U" and not ids.equals(images.obs.index):
            if not ids.is_unique or not images.obs.index.isin(ids).all():
                raise InputError(
                    f"The features' ids, such as {ids[0]}, do not name each image once; an image's id is "
                    f"{images.ids[0]}. To take the rows in their order, pass np.asarray(features)."
                )
            self.matrix = self.matrix[ids.get_indexer(images.obs.index)]
        if len(self.matrix) != len(images):
            raise InputError(f"{self._SOURCE} have {len(self.matrix):,} rows for {len(images):,} images.")
        return self

    def transform(self, X: ImagesLike) -> np.ndarray:
        return self._rows(X).images

    def _rows(self, X: ImagesLike, *, reset: bool = False) -> ImageSet:
        """A set whose "images" are rows of features, with the ids and the table that ``X`` has."""
        if isinstance(X, ImageSet) and X.ndim == 2:
            return X
        shape = np.shape(X.features if isinstance(X, Features) else X)
        if len(shape) != 2:
            raise InputError(
                "With precomputed features there is no encoder of images. Expected features as "
                f"(n, n_features), and got the shape {shape}."
            )
        matrix = as_matrix(X, self._SOURCE)
        if not reset and shape[1] != self.n_features_in_:
            raise InputError(f"Expected {self.n_features_in_} features for each image, and got {shape[1]}.")
        validate_data(self, X if isinstance(X, pd.DataFrame) else matrix, reset=reset, skip_check_array=True)
        self.image_shape_ = shape[1:]
        if not isinstance(X, Features):
            return ImageSet(matrix, X.index if isinstance(X, pd.DataFrame) else None)
        rows = ImageSet(matrix, X.obs.index)
        rows.obs[list(X.obs)] = X.obs
        return rows


def rows_for(encoder: Encoder, X: ImagesLike) -> ImageSet:
    """``X`` as a set: of images, or of rows of features if that is what ``encoder`` takes."""
    return encoder._rows(X) if isinstance(encoder, Precomputed) else as_image_set(X)
