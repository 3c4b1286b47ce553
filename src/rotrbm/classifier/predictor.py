"""The classifier's kernel, and what is kept of a fit: enough to classify new images."""

from typing import NamedTuple

import numpy as np
from scipy.special import softmax
from sklearn.neighbors import KNeighborsRegressor
from sklearn.preprocessing import normalize
from sklearn.utils import gen_batches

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
CHUNK = 2_000
N_NEIGHBOURS = 10
GRAPH_WEIGHT = 0.3
_NEAREST_LABELS = 3


class Points(NamedTuple):
    """Images as centred features, and as places on the graph of nearest neighbours."""

    features: np.ndarray
    places: np.ndarray

    def take(self, rows: np.ndarray | slice) -> "Points":
        return Points(self.features[rows], self.places[rows])


class Kernel(NamedTuple):
    """exp(−Σ_j γ_j (a_j − b_j)²) + ``graph_weight`` × the product of the places."""

    gammas: np.ndarray
    graph_weight: float = GRAPH_WEIGHT

    def __call__(self, a: Points, b: Points) -> np.ndarray:
        on_graph = a.places @ (np.float32(self.graph_weight) * b.places.T)
        return gaussian(squared_distances(a.features, b.features, self.gammas)) + on_graph


def gaussian(squares: np.ndarray) -> np.ndarray:
    # Without the bound, far pairs give subnormal numbers, on which matrix products are very slow.
    return np.exp(-np.minimum(squares, 30))


def squared_distances(a: np.ndarray, b: np.ndarray, weights: np.ndarray) -> np.ndarray:
    """Weighted by column, which scikit-learn's are not."""
    distances = a @ (-2 * weights * b).T
    distances += np.einsum("ij,ij,j->i", a, a, weights)[:, None]
    distances += np.einsum("ij,ij,j->i", b, b, weights)
    return np.maximum(distances, 0, out=distances)


def place(features: np.ndarray, nodes: np.ndarray, embedding: np.ndarray) -> np.ndarray:
    """Any image's place on the graph: the mean of its nearest nodes', whether or not it is one of them."""

    def weights(distances: np.ndarray) -> np.ndarray:
        ranks = np.arange(1, distances.shape[1] + 1)
        return 1 / ranks / (distances + 0.3 * distances[:, -1:] + 1e-12)

    neighbours = KNeighborsRegressor(min(N_NEIGHBOURS, len(nodes)), weights=weights, algorithm="brute")
    return normalize(neighbours.fit(nodes, embedding).predict(features)).astype(np.float32)


def calibrated(scores: np.ndarray, calibration: np.ndarray, n_tested: int) -> np.ndarray:
    """Probabilities. No class is surer than ``n_tested`` right answers could show (Laplace's rule)."""
    doubt = 1 / (n_tested + 2)
    chances = softmax(scores @ calibration[:-1] + calibration[-1], axis=1)
    return (1 - doubt) * chances + doubt / scores.shape[1]


class Predictor:
    """A fitted classifier of features. ``arrays`` are those of ``STATE``."""

    def __init__(self, arrays: dict[str, np.ndarray]) -> None:
        self.arrays = arrays
        self.kernel = Kernel(arrays["gammas"], float(arrays["graph_weight"][0]))
        self.centres = Points(arrays["centre_features"], arrays["centre_places"])

    def points(self, features: np.ndarray) -> Points:
        centred = (features - self.arrays["mean"]).astype(np.float32)
        places = place(centred, self.arrays["nodes"], self.arrays["embedding"])
        # In double precision, the other rows of a batch cannot change how a row is rounded.
        return Points(centred.astype(float), places.astype(float))

    def probabilities(self, points: Points) -> np.ndarray:
        chunks = (points.take(rows) for rows in gen_batches(len(points.features), CHUNK))
        scores = np.concatenate([self.kernel(part, self.centres) @ self.arrays["weights"] for part in chunks])
        return calibrated(scores, self.arrays["calibration"], int(self.arrays["n_tested"][0]))

    def novelty(self, points: Points) -> np.ndarray:
        """How far each image is from the nearest labelled ones, where a typical training image has 1."""
        similarity = Kernel(self.kernel.gammas)(points, self.centres)
        nearest = np.sort(similarity, axis=1)[:, -_NEAREST_LABELS:].mean(axis=1)
        return np.maximum(1 + GRAPH_WEIGHT - nearest, 0) / self.arrays["typical_gap"][0]
