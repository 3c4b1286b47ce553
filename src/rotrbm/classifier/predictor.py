"""What is kept of a fit: enough to classify new images, and to know which are unlike the training images."""

from typing import NamedTuple

import numpy as np
from sklearn.preprocessing import normalize
from sklearn.utils import gen_batches

from .._neighbours import nearest
from .network import blend
from .regression import CHUNK, PENALTY, Kernel, Points, calibrated

#: The arrays of a predictor, and their axes. Those with the axis "one" hold one number.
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
}
#: The arrays that files of the first two releases lack. The examples are the centres, then the others.
ADDED_STATE = {
    "other_features": ("others", "features"),
    "codes": ("examples",),
    "origins": ("examples",),
    "is_copy": ("examples",),
    "block_starts": ("blocks",),
    "limits": ("blocks",),
    "usual_distance": ("one",),
    "caution": ("one",),
}
N_NEIGHBOURS = 10
_N_SEARCHED = 20
_N_COMPARED = 5
# A neighbour is the image itself, or a copy, if it is this much closer than the last one that was searched.
_SAME = 0.2
# The share of the training images that would themselves be called unfamiliar.
_FALSE_ALARMS = 0.004
# An image keeps exp(−this) of its confidence if only a tenth of the training images are as far out.
_CAUTION = 0.38


class Neighbours(NamedTuple):
    """Each image's nearest nodes, from the nearest."""

    found: np.ndarray
    distances: np.ndarray

    @classmethod
    def of(cls, features: np.ndarray, nodes: np.ndarray) -> "Neighbours":
        return cls(*nearest(features, nodes, min(_N_SEARCHED, len(nodes))))

    def take(self, rows: np.ndarray | slice) -> "Neighbours":
        return Neighbours(self.found[rows], self.distances[rows])

    def places(self, embedding: np.ndarray) -> np.ndarray:
        """Any image's place on the graph: the mean of its nearest nodes', whether or not it is a node."""
        distances = self.distances[:, :N_NEIGHBOURS]
        weights = 1 / np.arange(1, distances.shape[1] + 1) / (distances + 0.3 * distances[:, -1:] + 1e-12)
        total = sum(
            weight[:, None] * embedding[rows] for weight, rows in zip(weights.T, self.found.T, strict=False)
        )
        return normalize(total).astype(np.float32)

    def others(self, count: int = _N_COMPARED) -> "Neighbours":
        """The nearest few that are neither the image itself nor a copy of it."""
        n_same = np.sum(self.distances < _SAME * self.distances[:, -1:], axis=1, keepdims=True)
        columns = np.minimum(n_same + np.arange(count), self.found.shape[1] - 1)
        return Neighbours(*(np.take_along_axis(part, columns, axis=1) for part in self))

    def offsets(self, features: np.ndarray, nodes: np.ndarray) -> np.ndarray:
        """From the mean of each image's neighbours to the image."""
        return features - sum(nodes[rows] for rows in self.found.T) / self.found.shape[1]


class _Familiarity(NamedTuple):
    """How some images stand to the training images."""

    #: The offset from the nearest training images, in the block where it is most unusual. 1 is the limit.
    strangeness: np.ndarray
    #: The distance to those images, over the median of that among the training images.
    farness: np.ndarray

    def temper(self, chances: np.ndarray, caution: float) -> np.ndarray:
        """Share a part of each image's probabilities evenly among the classes. No ``caution`` shares none."""
        if not caution:
            return chances
        trust = np.maximum(self.farness, 1) ** -caution / np.maximum(self.strangeness, 1) ** 2
        return trust[:, None] * chances + (1 - trust[:, None]) / chances.shape[1]


def measure_limits(nodes: np.ndarray, neighbours: Neighbours, blocks: list[slice]) -> dict[str, np.ndarray]:
    """How far the training images lie from one another. ``neighbours`` are those of the ``nodes``."""
    others = neighbours.others()
    starts = np.array([part.start or 0 for part in blocks])
    lengths = _block_lengths(others.offsets(nodes, nodes), starts)
    # Each block is put on the scale of its own far images, and then all share one limit.
    scales = np.quantile(lengths, 0.95, axis=0) + 1e-6
    limit = np.quantile(np.max(lengths / scales, axis=1), 1 - _FALSE_ALARMS)
    margin = 1 + 10 / len(nodes)  # a small set has not shown how far its kind can stray
    usual, far = np.quantile(others.distances.mean(axis=1), [0.5, 0.9]) + 1e-6
    spread = max(np.log(far / usual), 0.1)
    return {
        "block_starts": starts,
        "limits": max(limit, 1) * margin * scales,
        "usual_distance": np.array([usual]),
        # Where the training images' own distances vary very much, a large one says little.
        "caution": np.array([_CAUTION / spread * min(1, 0.25 / spread)]),
    }


def _judge(features: np.ndarray, neighbours: Neighbours, arrays: dict[str, np.ndarray]) -> _Familiarity:
    """``features`` are centred, and ``arrays`` hold the nodes and what `measure_limits` gave."""
    others = neighbours.others()
    lengths = _block_lengths(others.offsets(features, arrays["nodes"]), arrays["block_starts"])
    strangeness = np.max(lengths / arrays["limits"], axis=1)
    farness = others.distances.mean(axis=1) / arrays["usual_distance"]
    # However odd a training image is, it is no stranger.
    is_node = others.found[:, 0] != neighbours.found[:, 0]
    strangeness[is_node] = 0
    farness[is_node] = 1
    return _Familiarity(strangeness, farness)


def _block_lengths(offsets: np.ndarray, starts: np.ndarray) -> np.ndarray:
    return np.sqrt(np.add.reduceat(offsets**2, starts, axis=1))


class Assessment(NamedTuple):
    """All that a predictor says of some images."""

    chances: np.ndarray
    unfamiliar: np.ndarray
    #: Unit vectors from each image's nearest training images to it, and zeros for a training image.
    directions: np.ndarray
    #: How far each image lies from its nearest training images. Those above 1 are unfamiliar.
    strangeness: np.ndarray


class Opinion(NamedTuple):
    """What a network makes of some images, and the powers with which it is blended in."""

    scores: np.ndarray
    powers: np.ndarray


class Predictor:
    """A fitted classifier of features. ``arrays`` are those of ``STATE`` and ``ADDED_STATE``."""

    def __init__(self, arrays: dict[str, np.ndarray]) -> None:
        self.arrays = arrays
        self.kernel = Kernel(arrays["gammas"], float(arrays["graph_weight"][0]))
        self.caution = float(arrays["caution"][0])
        self.centres = Points(arrays["centre_features"], arrays["centre_places"])

    def assess(self, features: np.ndarray, opinion: Opinion | None = None) -> Assessment:
        parts = []
        for rows in gen_batches(len(features), CHUNK):
            own = None if opinion is None else Opinion(opinion.scores[rows], opinion.powers)
            parts.append(self._assess(features[rows], own))
        return Assessment(*map(np.concatenate, zip(*parts, strict=True)))

    def _assess(self, features: np.ndarray, opinion: Opinion | None) -> Assessment:
        nodes = self.arrays["nodes"]
        centred = (features - self.arrays["mean"]).astype(np.float32)
        neighbours = Neighbours.of(centred, nodes)
        familiarity = _judge(centred, neighbours, self.arrays)
        places = neighbours.places(self.arrays["embedding"])
        if self.caution:  # a stranger's nearest nodes say little of it, so its place on the graph fades
            places /= np.maximum(familiarity.strangeness, 1)[:, None] ** 6
        # In double precision, the other rows of a batch cannot change how a row is rounded.
        points = Points(centred.astype(float), places.astype(float))
        similarity = self.kernel(points, self.centres)
        chances = self.calibrated(similarity @ self.arrays["weights"])
        if opinion is not None:
            chances = blend(chances, *opinion)
        chances = familiarity.temper(chances, self.caution)
        others = neighbours.others()
        is_new = others.found[:, :1] == neighbours.found[:, :1]
        directions = is_new * normalize(others.offsets(centred, nodes))
        return Assessment(chances, familiarity.strangeness > 1, directions, familiarity.strangeness)

    def probabilities(self, points: Points) -> np.ndarray:
        """For images that are as familiar as the labelled ones."""
        chunks = (points.take(rows) for rows in gen_batches(len(points.features), CHUNK))
        scores = (self.kernel(part, self.centres) @ self.arrays["weights"] for part in chunks)
        return np.concatenate([self.calibrated(part) for part in scores])

    def calibrated(self, scores: np.ndarray) -> np.ndarray:
        return calibrated(scores, self.arrays["calibration"], int(self.arrays["n_tested"][0]))


def upgraded(arrays: dict[str, np.ndarray], blocks: list[slice]) -> dict[str, np.ndarray]:
    """The arrays of an older file, with those that it lacks. Its probabilities stay as they were."""
    arrays = arrays | {"caution": np.zeros(1)}
    predictor = Predictor(arrays)
    weights = arrays["weights"]
    # The weights solve (kernel + penalty) × weights = targets, so the labels can be read back from them.
    targets = predictor.kernel(predictor.centres, predictor.centres) @ weights
    if arrays["n_tested"][0] <= len(weights):
        targets += PENALTY * weights
    nodes = arrays["nodes"]
    examples = {
        "other_features": nodes[:0],
        "codes": targets.argmax(axis=1),
        "origins": np.arange(len(weights)),
        "is_copy": np.zeros(len(weights), bool),
    }
    return measure_limits(nodes, Neighbours.of(nodes, nodes), blocks) | examples | arrays
