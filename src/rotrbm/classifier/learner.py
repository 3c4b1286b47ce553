"""Learning from a set's features once, and then from its labels as often as they change."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np

from . import graph, ridge
from .calibration import calibrate, probabilities
from .predictor import Predictor
from .ridge import Kernel, Points
from .suggesting import most_informative
from .tuning import GRAPH_WEIGHT, choose_kernel

_MOST_CANDIDATES, _MOST_KNOWN = 1_500, 1_500


class SemiSupervised:
    """All that is known of a set before its labels. ``branches`` are groups of the features' columns."""

    def __init__(self, features: np.ndarray, branches: list[slice], seed: int) -> None:
        self.branches, self.seed = [part for part in branches if features[:, part].size], seed
        self.mean = features.mean(axis=0, dtype=np.float64).astype(np.float32)
        centred = np.asarray(features - self.mean, np.float32)
        self.nodes = centred[
            np.sort(np.random.default_rng(seed).permutation(len(centred))[: graph.MOST_NODES])
        ]
        self.gamma = 0.5 / max(float(np.mean(np.sum(self.nodes**2, axis=1))), 1e-12)
        self.embedding = graph.embed_nodes(self.nodes, seed)
        self.points = Points(centred, graph.place(centred, self.nodes, self.embedding))

    def fit(self, labels: np.ndarray) -> "Learned":
        """``labels`` are text, with "" for an image without one."""
        rows = np.flatnonzero(labels != "")
        return self.fit_rows(rows, labels[rows])

    def fit_rows(self, rows: np.ndarray, labels: np.ndarray) -> "Learned":
        classes, codes, sizes = np.unique(labels, return_inverse=True, return_counts=True)
        if len(classes) < 2:
            return Learned(self, classes, rows, codes, None, np.ones((len(rows), len(classes))))
        rng, labelled = np.random.default_rng(self.seed), self.points.take(rows)
        targets = np.eye(len(classes))[codes] - 1 / len(classes)
        kernel = choose_kernel(labelled, targets, self.gamma, self.branches, rng)
        if len(rows) <= ridge.MOST_CENTRES:
            centres = labelled
            weights, left_out = ridge.solve(kernel(labelled, labelled), targets)
        else:  # rare classes keep most of their images
            order = np.argsort(rng.random(len(rows)) * np.sqrt(sizes[codes]))
            centres = labelled.take(order[: ridge.MOST_CENTRES])
            weights, left_out = ridge.solve_many(kernel, labelled, centres, targets)
        tested = sizes[codes] > 1  # the only image of its class cannot be right without itself
        calibration = calibrate(left_out[tested], codes[tested])
        arrays = {
            "mean": self.mean,
            "nodes": self.nodes,
            "embedding": self.embedding,
            "centre_features": centres.features,
            "centre_places": centres.places,
            "gammas": kernel.gammas,
            "weights": weights.astype(np.float32),
            "calibration": calibration,
            "graph_weight": np.array([kernel.graph_weight]),
            "n_tested": np.array([tested.sum()]),
            "typical_gap": np.ones(1),
        }
        some = self.points.take(rng.permutation(len(self.points.features))[:500])
        arrays["typical_gap"] = np.array([np.median(Predictor(arrays).novelty(some)) + 1e-6])
        return Learned(
            self, classes, rows, codes, Predictor(arrays), probabilities(left_out, calibration, tested.sum())
        )


@dataclass(frozen=True)
class Learned:
    """A fit to the labels ``classes[codes]`` of ``rows``. It takes two classes to make a predictor."""

    source: SemiSupervised
    classes: np.ndarray
    rows: np.ndarray
    codes: np.ndarray
    predictor: Predictor | None
    #: The probabilities of each labelled image, had its label been left out.
    left_out: np.ndarray

    @cached_property
    def probabilities(self) -> np.ndarray:
        """Of every image of the set."""
        if self.predictor is None:
            return np.ones((len(self.source.points.features), len(self.classes)), np.float32)
        return self.predictor.probabilities(self.source.points).astype(np.float32)

    def suggest(self, count: int) -> np.ndarray:
        """Unlabelled rows, the most useful first."""
        points, rng = self.source.points, np.random.default_rng([self.source.seed, len(self.rows)])
        free = rng.permutation(np.setdiff1d(np.arange(len(points.features)), self.rows))
        if not len(free):
            return free
        doubt = np.ones(len(free))
        kernel = Kernel(np.full(points.features.shape[1], self.source.gamma, np.float32), GRAPH_WEIGHT)
        if self.predictor is not None:
            second, first = np.sort(self.probabilities[free], axis=1)[:, -2:].T
            doubt = second / first + 1e-3
        # Half of the candidates are the most doubtful images, and half are a random sample.
        half = max(_MOST_CANDIDATES, 2 * count) // 2
        pool = np.union1d(np.argsort(-doubt, kind="stable")[:half], np.arange(min(half, len(free))))
        known = points.take(rng.permutation(self.rows)[:_MOST_KNOWN])
        return free[
            pool[most_informative(kernel, known, points.take(free[pool]), doubt[pool], min(count, len(pool)))]
        ]

    def doubted(self, count: int) -> np.ndarray:
        """Labelled rows that the other labels would put in another class, the most clearly so first."""
        if self.predictor is None:
            return self.rows[:0]
        odds = self.left_out.max(axis=1) / self.left_out[np.arange(len(self.codes)), self.codes]
        odds[np.bincount(self.codes)[self.codes] < 3] = 1
        worst = np.argsort(-odds, kind="stable")[:count]
        return self.rows[worst[odds[worst] > 2]]
