"""Outlier scores: how far an image lies from its nearest training images."""

import numpy as np

from .._errors import InputError
from .._neighbours import nearest
from ..estimators import Encoder, ImagesLike, reference_of, set_reference
from .collection import collect, encode

_REFERENCE_SIZE = 2_000
_N_NEIGHBOURS = 5
# A reference image this close, as a share of the typical distance, is the image itself.
_SAME = 0.05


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
    collection = collect(images)
    if len(collection) < 2:
        raise InputError("Outlier scores need at least 2 images to compare with.")
    rows = collection.sample(_REFERENCE_SIZE)
    label = "Sampling for outlier scores"
    sample = encode(model, collection, rows, label, verbose) if features is None else features[rows]
    # Centred and scaled, half precision is enough, and halves the model file.
    mean = sample.mean(axis=0)
    scale = float(np.abs(sample - mean).max()) or 1.0
    points = ((sample - mean) / scale).astype(np.float16)
    spacing = _distances(points.astype(np.float32), points)[:, 1:].mean(axis=1)
    apart = spacing[spacing > 1e-3 * spacing.max()]  # copies of one image would make it zero
    typical = float(np.median(apart)) if len(apart) else 1.0
    set_reference(model, {"points": points, "mean": mean, "scale": scale, "typical": typical})


def outlier_scores(model: Encoder, features: np.ndarray) -> np.ndarray:
    """Each image's mean distance to its 5 nearest reference images, over the median of that among them.

    A typical training image scores 1, and an odd one more. An image is never its own neighbour.

    Parameters
    ----------
    model : fitted model
        With a reference, from `keep_reference` or ``rotrbm fit``.
    features : ndarray of shape (n, n_features)
    """
    if (reference := reference_of(model)) is None:
        raise InputError("The model holds no reference images. Call keep_reference(model, images) first.")
    queries = (np.asarray(features, np.float32) - reference["mean"]) / np.float32(reference["scale"])
    distances = _distances(queries, reference["points"]) / reference["typical"]
    others = np.where(distances[:, :1] < _SAME, distances[:, 1:], distances[:, :-1])
    return others.mean(axis=1)


def _distances(queries: np.ndarray, points: np.ndarray) -> np.ndarray:
    count = min(_N_NEIGHBOURS + 1, len(points))
    return nearest(queries, points.astype(np.float32), count)[1]
