"""What the estimators that hold an encoder share."""

import copy
from typing import Self

import numpy as np
import pandas as pd
from sklearn.base import clone
from sklearn.frozen import FrozenEstimator
from sklearn.utils.validation import check_is_fitted

from .._errors import InputError
from ..images import ImageSet, Sliceable
from ._base import ImageEstimator
from ._encoder import InvariantEncoder
from ._files import Record
from ._rbm import BaseRBM
from .protocols import Encoder, ImagesLike


class HoldsEncoder(ImageEstimator):
    """An estimator whose ``encoder`` setting may be fitted already, or frozen."""

    encoder: Encoder | None

    def __sklearn_clone__(self) -> Self:
        """A fitted encoder is used as it is, so cross-validation must not be handed an unfitted one."""
        twin = super().__sklearn_clone__()
        if isinstance(self.encoder, InvariantEncoder | BaseRBM) and self.encoder.__sklearn_is_fitted__():
            twin.encoder = copy.copy(self.encoder)
        return twin

    def _record(self) -> Record:
        plain = copy.copy(self)
        plain.encoder = _unfrozen(self.encoder)
        return ImageEstimator._record(plain)


def _unfrozen(encoder: Encoder | None) -> Encoder | None:
    return encoder.estimator if isinstance(encoder, FrozenEstimator) else encoder


def check_encoder(encoder: Encoder | None, reflections: bool) -> None:
    model = _unfrozen(encoder)
    if not isinstance(model, InvariantEncoder | BaseRBM | None):
        raise InputError(f"encoder must be one of rotrbm's models; got {type(model).__name__}.")
    if model is not encoder:
        check_is_fitted(model)
    if reflections and isinstance(model, ImageEstimator) and not model.get_params().get("reflections"):
        raise InputError("reflections=True needs an encoder that has reflections=True itself.")


def fitted_encoder(
    encoder: Encoder | None, X: ImagesLike, images: ImageSet, reflections: bool, seed: int, verbose: bool
) -> InvariantEncoder | BaseRBM:
    """``images`` are the rows of ``X``, which is passed on itself if it knows how it was read."""
    given = X if isinstance(X, ImageSet) else images
    model = _unfrozen(encoder)
    if not isinstance(model, InvariantEncoder | BaseRBM):
        return InvariantEncoder(reflections=reflections, random_state=seed, verbose=verbose).fit(given)
    if not model.__sklearn_is_fitted__():
        return clone(model).fit(given)
    model._rows(given)  # which checks that they were read as its own were
    return copy.copy(model)  # so that fitting the original again changes nothing here


def encoded(encoder: Encoder, images: ImageSet, rows: np.ndarray, features: Sliceable | None) -> np.ndarray:
    """The features of ``rows``, from those of all ``images`` if they are known."""
    if features is None:
        return np.asarray(encoder.transform(images.take(rows)), np.float32)
    if len(features) != len(images):
        raise InputError(f"features has {len(features)} rows for {len(images)} images.")
    if isinstance(features, pd.DataFrame):  # as an encoder gives them after set_output
        features = features.to_numpy()
    return np.asarray(features[rows], np.float32)
