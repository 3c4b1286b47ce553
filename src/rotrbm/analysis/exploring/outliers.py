"""Outlier scores: how far an image lies from its nearest training images."""

from typing import Any

import numpy as np

from ..._errors import InputError
from ..._neighbours import nearest
from ...estimators import Encoder, ImagesLike, InvariantEncoder, columns_of, reference_of, set_reference
from ...images import as_image_set
from ..encoding import encode

_REFERENCE_SIZE = 2_000
# Enough that the ten members of a rare kind are not all one another's neighbours.
_N_NEIGHBOURS = 30
_FIRST_RELEASE = {"neighbours": 5, "measured": 0}
# A reference image this close, as a share of the typical distance, is the image itself.
_SAME = 0.05
# Distances in the measurements are far more spread out than the others, so a little weight is enough.
_MEASURED_WEIGHT = 0.1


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
    images = as_image_set(images)
    if len(images) < 2:
        raise InputError("Outlier scores need at least 2 images to compare with.")
    rows = images.sample(_REFERENCE_SIZE)
    label = "Sampling for outlier scores"
    sample = encode(model, images, rows, label, verbose) if features is None else features[rows]
    # Centred and scaled, half precision is enough, and halves the model file.
    mean = sample.mean(axis=0)
    scale = float(np.abs(sample - mean).max()) or 1.0
    points = ((sample - mean) / scale).astype(np.float16)
    measured = columns_of(model).get("measurements") if isinstance(model, InvariantEncoder) else None
    reference: dict[str, Any] = {"points": points, "mean": mean, "scale": scale, "typical": 1.0}
    reference["neighbours"] = max(5, min(_N_NEIGHBOURS, len(points) // 10))
    reference["measured"] = 0 if measured is None else measured.stop - measured.start
    overall, *in_measurements = _distances(points, reference, itself=True)
    reference["typical"] = _typical(overall)
    if in_measurements:
        reference["typical_measured"] = _typical(in_measurements[0])
    set_reference(model, reference)


def outlier_scores(model: Encoder, features: np.ndarray) -> np.ndarray:
    """Each image's mean distance to its 30 nearest reference images, over the median of that among them.

    A tenth of the score is that ratio in the encoder's measurements alone, where blank and junk images stand
    out. A typical training image scores 1, and an odd one more. An image is never its own neighbour.

    Parameters
    ----------
    model : fitted model
        With a reference, from `keep_reference` or ``rotrbm fit``.
    features : ndarray of shape (n, n_features)
    """
    if (reference := reference_of(model)) is None:
        raise InputError("The model holds no reference images. Call keep_reference(model, images) first.")
    queries = (np.asarray(features, np.float32) - reference["mean"]) / np.float32(reference["scale"])
    overall, *in_measurements = _distances(queries, _FIRST_RELEASE | reference)
    scores = overall / reference["typical"]
    if in_measurements:  # features have unit length, so by themselves even junk is never very far away
        scores += _MEASURED_WEIGHT * (in_measurements[0] / reference["typical_measured"] - scores)
    return scores


def _distances(queries: np.ndarray, reference: dict[str, Any], itself: bool = False) -> list[np.ndarray]:
    """Each query's mean distance to its neighbours: in all features, then in any measurements."""
    queries = queries.astype(np.float32)
    points = reference["points"].astype(np.float32)
    count = min(reference["neighbours"] + 1, len(points))
    found = [nearest(queries, points, count)[1]]
    if reference["measured"]:
        found.append(nearest(_measurements(queries, reference), _measurements(points, reference), count)[1])
    same = itself | (found[0][:, :1] < _SAME * reference["typical"])
    return [np.where(same, distances[:, 1:], distances[:, :-1]).mean(axis=1) for distances in found]


def _measurements(points: np.ndarray, reference: dict[str, Any]) -> np.ndarray:
    """The last features, as they were before the whole vector was brought to unit length."""
    last = slice(-reference["measured"], None)
    shrunk = points[:, last] * reference["scale"] + reference["mean"][last]
    return shrunk / np.sqrt(np.maximum(1 - np.sum(shrunk**2, axis=1, keepdims=True), 1e-3))


def _typical(distances: np.ndarray) -> float:
    apart = distances[distances > 1e-3 * distances.max()]  # copies of one image would make it zero
    return float(np.median(apart)) if len(apart) else 1.0
