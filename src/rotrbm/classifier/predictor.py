"""What is kept of a fit: enough to classify new images."""

from typing import NamedTuple

import numpy as np
from sklearn.utils import gen_batches

from . import graph
from .calibration import probabilities
from .ridge import CHUNK, Kernel, Points

#: The arrays of a predictor, and their axes. The last three hold one number each.
STATE = {
    "mean": ("features",),
    "nodes": ("nodes", "features"),
    "embedding": ("nodes", "places"),
    "centre_features": ("centres", "features"),
    "centre_places": ("centres", "places"),
    "gammas": ("features",),
    "weights": ("centres", "classes"),
    "calibration": ("classes",),
    "graph_weight": ("one",),
    "n_tested": ("one",),
    "typical_gap": ("one",),
}
_NEAREST_LABELS = 3


class Predictor(NamedTuple):
    arrays: dict[str, np.ndarray]

    @property
    def kernel(self) -> Kernel:
        return Kernel(self.arrays["gammas"], float(self.arrays["graph_weight"][0]))

    @property
    def centres(self) -> Points:
        return Points(self.arrays["centre_features"], self.arrays["centre_places"])

    def points(self, features: np.ndarray) -> Points:
        centred = (features - self.arrays["mean"]).astype(np.float32)
        places = graph.place(centred, self.arrays["nodes"], self.arrays["embedding"])
        return Points(centred.astype(float), places.astype(float))  # so that a row's batch does not round it

    def probabilities(self, points: Points) -> np.ndarray:
        weights, parts = self.arrays["weights"], gen_batches(len(points.features), CHUNK)
        scores = np.concatenate([self.kernel(points.take(rows), self.centres) @ weights for rows in parts])
        return probabilities(scores, self.arrays["calibration"], int(self.arrays["n_tested"][0]))

    def novelty(self, points: Points) -> np.ndarray:
        """How far each image is from the nearest labelled ones, where a typical training image has 1."""
        similarity = self.kernel._replace(graph_weight=0.3)(points, self.centres)
        nearest = np.sort(similarity, axis=1)[:, -_NEAREST_LABELS:].mean(axis=1)
        return np.maximum(1.3 - nearest, 0) / self.arrays["typical_gap"][0]
