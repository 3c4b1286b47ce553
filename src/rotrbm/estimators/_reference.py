"""The sample of training features that a model keeps, and the outlier score that is measured against it."""

from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np

from .._neighbours import nearest
from .protocols import BlockEncoder, Encoder

REFERENCE_SIZE = 2_000
# Enough that the ten members of a rare kind are not all one another's neighbours.
_N_NEIGHBOURS = 30
_FIRST_RELEASE = {"neighbours": 5, "measured": 0}
# A reference image this close, as a share of the typical distance, is the image itself.
_SAME = 0.05
# Distances in the measurements are far more spread out than the others, so a little weight is enough.
_MEASURED_WEIGHT = 0.1
_N_COMPARED = 5


@dataclass
class Sample:
    """Training features, less their ``mean``. The last ``n_measured`` columns are measurements.

    A classifier lends its encoder the features that it holds anyway, so its file has one sample and not two.
    """

    features: np.ndarray
    mean: np.ndarray | float
    n_measured: int

    @cached_property
    def reference(self) -> dict[str, Any]:
        count = min(REFERENCE_SIZE, len(self.features))
        rows = np.sort(np.random.default_rng(0).choice(len(self.features), count, replace=False))
        sample = self.features[rows] + self.mean
        # Centred and scaled, half precision is enough, and halves the model file.
        mean = sample.mean(axis=0)
        scale = float(np.abs(sample - mean).max()) or 1.0
        points = ((sample - mean) / scale).astype(np.float16)
        reference: dict[str, Any] = {"points": points, "mean": mean, "scale": scale, "typical": 1.0}
        reference["neighbours"] = max(5, min(_N_NEIGHBOURS, len(points) // 10))
        reference["measured"] = self.n_measured
        overall, *in_measurements = _distances(points, reference, itself=True)
        reference["typical"] = _typical(overall)
        if in_measurements:
            reference["typical_measured"] = _typical(in_measurements[0])
        return reference


def columns_of(model: Encoder | None) -> dict[str, slice]:
    """Where each block lies in a fitted model's features. Most models have one."""
    return model.feature_blocks() if isinstance(model, BlockEncoder) else {"features": slice(None)}


def set_reference(model: Encoder, features: np.ndarray) -> None:
    """Measure ``model``'s outlier scores against ``features`` from now on."""
    lend_sample(model, features, 0.0)
    vars(model)["reference_"] = vars(model).pop("_sample").reference


def lend_sample(model: Encoder, features: np.ndarray, mean: np.ndarray | float) -> None:
    """The same with ``features + mean``, which another model stores. It costs nothing until it is used."""
    measured = columns_of(model).get("measurements", slice(0, 0))
    vars(model).pop("reference_", None)
    vars(model)["_sample"] = Sample(features, mean, measured.stop - measured.start)


def reference_of(model: object) -> dict[str, Any] | None:
    """What outlier scores are measured against, if the model has that."""
    held = vars(model)
    if isinstance(held.get("_sample"), Sample):
        return held["_sample"].reference
    return held.get("reference_")


def scores_against(reference: dict[str, Any], features: np.ndarray) -> np.ndarray:
    queries = (features - reference["mean"]) / np.float32(reference["scale"])
    overall, *in_measurements = _distances(queries, _FIRST_RELEASE | reference)
    scores = overall / reference["typical"]
    if in_measurements:  # features have unit length, so by themselves even junk is never very far away
        scores += _MEASURED_WEIGHT * (in_measurements[0] / reference["typical_measured"] - scores)
    return scores


def shift_against(reference: dict[str, Any], features: np.ndarray) -> float:
    """The mean product of two images' offsets from their nearest reference images, in typical distances."""
    queries = ((features - reference["mean"]) / reference["scale"]).astype(np.float32)
    points = reference["points"].astype(np.float32)
    neighbours = nearest(queries, points, min(_N_COMPARED, len(points)))[0]
    offsets = (queries - points[neighbours].mean(axis=1)).astype(float) / reference["typical"]
    n_pairs = max(len(offsets) * (len(offsets) - 1), 1)
    return float(np.sum(offsets.sum(axis=0) ** 2) - np.sum(offsets**2)) / n_pairs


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
