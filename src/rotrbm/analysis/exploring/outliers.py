"""Outlier scores: how far an image lies from its nearest training images."""

import numpy as np

from ..._errors import InputError
from ...estimators import (
    REFERENCE_SIZE,
    Encoder,
    ImagesLike,
    as_encoder,
    as_matrix,
    is_fitted,
    reference_of,
    scores_against,
    set_reference,
)
from ...images import as_image_set
from ..encoding import encode


def keep_reference(
    model: Encoder, images: ImagesLike, *, features: np.ndarray | None = None, verbose: bool = False
) -> None:
    """Store the features of at most 2,000 of ``images`` as ``model.reference_``, which ``save`` keeps.

    Outlier scores are measured against them, so an image's score does not depend on its batch.

    Parameters
    ----------
    model : fitted model
    images : images
        Usually the training images.
    features : ndarray of shape (n, n_features), optional
        The features of all ``images``, if they are known already.
    verbose : bool, default=False
    """
    if not isinstance(model, Encoder) or not is_fitted(model):
        raise InputError("Only a fitted model can keep a reference. Fit it first.")
    whole = as_image_set(images)
    if len(whole) < 2:
        raise InputError("Outlier scores need at least 2 images to compare with.")
    rows = whole.sample(REFERENCE_SIZE)
    if features is None:
        sample = encode(as_encoder(model, images), whole, rows, "Sampling for outlier scores", verbose)
    else:
        sample = as_matrix(features, "The features")[rows]
    set_reference(model, sample)


def outlier_scores(model: Encoder, features: np.ndarray) -> np.ndarray:
    """Each image's mean distance to its 30 nearest reference images, over the median of that among them.

    A tenth of the score is that ratio in the encoder's measurements alone, where blank and junk images stand
    out. A typical training image scores 1, and an odd one more. An image is never its own neighbour.

    Parameters
    ----------
    model : fitted model
        With a reference, from `keep_reference` or ``rotrbm fit``. A classifier's ``encoder_`` has one.
    features : ndarray of shape (n, n_features)
    """
    if (reference := reference_of(model)) is None:
        raise InputError("The model holds no reference images. Call keep_reference(model, images) first.")
    return scores_against(reference, as_matrix(features, "The features"))
