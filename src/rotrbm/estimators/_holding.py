"""What the estimators that hold an encoder share."""

import copy

import numpy as np
from sklearn.base import clone

from .._errors import InputError
from .._rows import ImageRows
from ..images import ImageSet
from ._encoder import InvariantEncoder
from ._rbm import BaseRBM
from .protocols import Encoder, ImagesLike


def check_encoder(encoder: Encoder | None, reflections: bool) -> None:
    if not isinstance(encoder, InvariantEncoder | BaseRBM | None):
        raise InputError(f"encoder must be one of rotrbm's models; got {type(encoder).__name__}.")
    if reflections and encoder is not None and not encoder.get_params().get("reflections"):
        raise InputError("reflections=True needs an encoder that has reflections=True itself.")


def fitted_encoder(
    encoder: Encoder | None, X: ImagesLike, images: ImageRows, reflections: bool, seed: int, verbose: bool
) -> InvariantEncoder | BaseRBM:
    """``images`` are the rows of ``X``, which is passed on itself if it knows how it was read."""
    given = X if isinstance(X, ImageSet) else images
    if not isinstance(encoder, InvariantEncoder | BaseRBM):
        return InvariantEncoder(reflections=reflections, random_state=seed, verbose=verbose).fit(given)
    if not encoder.__sklearn_is_fitted__():
        return clone(encoder).fit(given)
    encoder._rows(given)  # which says if they were read otherwise than its own
    return copy.copy(encoder)  # so that fitting the original again changes nothing here


def encoded(encoder: Encoder, images: ImageRows, rows: np.ndarray, features: np.ndarray | None) -> np.ndarray:
    """The features of ``rows``, from those of all ``images`` if they are known."""
    if features is None:
        return np.asarray(encoder.transform(images.subset(rows)), np.float32)
    if len(features) != len(images):
        raise InputError(f"features has {len(features)} rows for {len(images)} images.")
    return np.asarray(features, np.float32)[rows]
