"""What the estimators that hold an encoder share."""

import copy
from typing import Self

import numpy as np
import pandas as pd
from scipy import sparse
from sklearn.utils.validation import check_is_fitted

from .._errors import InputError
from ..images import ImageSet, Sliceable
from ._adapting import (
    Adapter,
    Precomputed,
    as_encoder,
    as_matrix,
    check_transformer,
    is_fitted,
    snapshot,
    unfrozen,
)
from ._base import ImageEstimator
from ._encoder import InvariantEncoder
from ._files import Record
from .protocols import Encoder, ImagesLike


class HoldsEncoder(ImageEstimator):
    """An estimator whose ``encoder`` setting may be any transformer, fitted or not, or "precomputed"."""

    encoder: Encoder | str | None
    encoder_: Encoder
    reflections: bool

    def __sklearn_clone__(self) -> Self:
        """A fitted encoder is used as it is, so cross-validation must not be handed an unfitted one."""
        if not is_fitted(self.encoder):
            return super().__sklearn_clone__()
        bare = copy.copy(self)
        bare.encoder = None  # cloning it would copy all its weights, for nothing
        twin = ImageEstimator.__sklearn_clone__(bare)
        twin.encoder = snapshot(self.encoder)
        return twin

    def _record(self) -> Record:
        plain = copy.copy(self)
        plain.encoder = unfrozen(self.encoder)
        foreign = self.encoder_.transformer if isinstance(self.encoder_, Adapter) else self.encoder_
        if not isinstance(foreign, ImageEstimator):
            raise InputError(
                f"This model cannot be saved, because its encoder is a {type(foreign).__name__}: a model "
                "file holds no code, and nothing is pickled. Keep the transformer yourself, and save a model "
                'that was fitted on its features with encoder="precomputed".'
            )
        return ImageEstimator._record(plain)

    def _check_settings(self) -> None:
        if isinstance(self.encoder, np.ndarray | pd.DataFrame):
            raise InputError('Set encoder="precomputed", and give the matrix of features to fit.')
        if self.encoder is None or self.encoder == "precomputed":
            return
        if isinstance(self.encoder, str):
            raise InputError(f'encoder must be a transformer or "precomputed"; got {self.encoder!r}.')
        check_transformer(self.encoder)
        model = unfrozen(self.encoder)
        if self.reflections and isinstance(model, ImageEstimator) and not vars(model).get("reflections"):
            raise InputError("reflections=True needs an encoder that has reflections=True itself.")

    def _first_rows(self, X: ImagesLike, features: Sliceable | None) -> ImageSet:
        """The set to fit on. Precomputed features are ``X`` itself, unless they are given beside images."""
        if self.encoder != "precomputed" or features is not None:
            return self._rows(X, reset=True)
        self.encoder_ = encoder = Precomputed()
        rows = encoder._rows(X, reset=True)
        self.image_shape_ = encoder.image_shape_
        self.n_features_in_ = encoder.n_features_in_
        return rows

    def _new_rows(self, X: ImagesLike) -> ImageSet:
        check_is_fitted(self)
        return self.encoder_._rows(X) if isinstance(self.encoder_, Precomputed) else self._rows(X)

    def _fit_encoder(self, X: ImagesLike, images: ImageSet, features: Sliceable | None, seed: int) -> None:
        """``images`` are the rows of ``X``, which is passed on itself if it knows how it was read."""
        model = snapshot(unfrozen(self.encoder))  # so that fitting the original again changes nothing here
        given = X if isinstance(X, ImageSet) else images
        if model is None:
            model = InvariantEncoder(reflections=self.reflections, random_state=seed, verbose=self.verbose)
        if isinstance(model, str):
            if features is not None:
                self.encoder_ = Precomputed().fit(features[:1])
        elif isinstance(model, Precomputed):
            self.encoder_ = model
        elif isinstance(model, ImageEstimator):
            if is_fitted(model):
                model._rows(given)  # which checks that they were read as its own were
            self.encoder_ = as_encoder(model, given, seed)
        else:
            self.encoder_ = as_encoder(model, X, seed)


def encoded(encoder: Encoder, images: ImageSet, rows: np.ndarray, features: Sliceable | None) -> np.ndarray:
    """The features of ``rows``, from those of all ``images`` if they are known."""
    if features is None:
        return np.asarray(encoder.transform(images.take(rows)), np.float32)
    if isinstance(features, pd.DataFrame) or sparse.issparse(features):  # which take no rows by number
        features = as_matrix(features, "The features")
    if len(features) != len(images):
        raise InputError(f"features has {len(features)} rows for {len(images)} images.")
    return as_matrix(features[rows], "The features")
