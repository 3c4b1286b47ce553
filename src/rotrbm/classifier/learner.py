"""Learning from a set's features once, and then from its labels as often as they change."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass, field
from functools import cached_property
from typing import NamedTuple

import numpy as np
import pandas as pd
from scipy.linalg import cholesky, solve_triangular
from sklearn.preprocessing import normalize

from .._neighbours import neighbour_graph, same_as, spectrum
from . import regression
from .predictor import N_NEIGHBOURS, Neighbours, Predictor, measure_limits
from .regression import (
    PENALTY,
    Examples,
    Kernel,
    LowRankRidge,
    Points,
    Ridge,
    calibrate,
    calibrated,
    one_hot,
    tune,
)
from .validation import Training

_MOST_NODES = 6_000
_MOST_CANDIDATES = 1_500
_MOST_COPIES = 1_000
_COPIES_EACH = 3
# With more labels than this, one fit gives all folds, and the kernel's few weights are chosen once.
_MOST_REFITTED = 500
# A label may be of an odd image, or simply wrong, so it is taken to tell less than the fit assumes.
_LABEL_NOISE = 0.3


class Earlier(NamedTuple):
    """What a saved classifier has learned from, for a new fit to build on."""

    classes: np.ndarray
    arrays: dict[str, np.ndarray]
    network: dict | None = None


class _Fit(NamedTuple):
    predictor: Predictor
    ridge: Ridge
    #: Which of the examples were learned from.
    used: np.ndarray
    training: Training


class SemiSupervised:
    """All that is known of a set before its labels.

    Parameters
    ----------
    features : ndarray of shape (n, n_features)
    blocks : list of slice
        Groups of the features' columns, which the labels weigh.
    seed : int
    earlier : Earlier, optional
        A classifier of the same features, whose labels and images every fit keeps.
    disturb : callable, optional
        Gives the features of a new disturbed copy of each of some rows.
    originals : ndarray of int, shape (n,), optional
        A number below n for each image, which the files that show one image share.
    """

    def __init__(
        self,
        features: np.ndarray,
        blocks: list[slice],
        seed: int,
        earlier: Earlier | None = None,
        disturb: Callable[[np.ndarray], np.ndarray] | None = None,
        originals: np.ndarray | None = None,
    ) -> None:
        self.blocks = [part for part in blocks if features[:, part].size]
        self.seed = seed
        self._earlier = earlier
        self._disturb = disturb
        self._originals = np.arange(len(features)) if originals is None else originals

        pool = features
        if earlier is not None:
            old_nodes = earlier.arrays["nodes"] + earlier.arrays["mean"]
            pool = np.concatenate([features, old_nodes[same_as(old_nodes, features) < 0]])
        self.mean = pool.mean(axis=0, dtype=np.float64).astype(np.float32)
        sample = np.sort(np.random.default_rng(seed).permutation(len(pool))[:_MOST_NODES])
        self.nodes = np.asarray(pool[sample] - self.mean, np.float32)
        variance = max(float(np.mean(np.sum(self.nodes**2, axis=1))), 1e-12)
        self.kernel = Kernel(np.full(len(self.mean), 0.5 / variance, np.float32))
        self.embedding = _embed(self.nodes, seed)

        centred = np.asarray(pool - self.mean, np.float32)
        neighbours = Neighbours.of(centred, self.nodes)
        self._arrays = {"mean": self.mean, "nodes": self.nodes, "embedding": self.embedding}
        self._arrays |= measure_limits(self.nodes, neighbours.take(sample), self.blocks)
        own = slice(len(features))
        self._neighbours = neighbours.take(own)
        self.points = Points(centred[own], self._neighbours.places(self.embedding))
        self._kept = None if earlier is None else self._recall(earlier.arrays, features)

    def fit(self, labels: np.ndarray, renamed: Mapping[str, str] | None = None) -> "Learned":
        """``labels`` are text, with "" for none. ``renamed`` renames earlier classes, and "" drops one."""
        rows = np.flatnonzero(labels != "")
        return self.fit_rows(rows, labels[rows], renamed)

    def fit_rows(
        self, rows: np.ndarray, labels: np.ndarray, renamed: Mapping[str, str] | None = None
    ) -> "Learned":
        classes, examples = self._examples(rows, labels, renamed or {})
        fit = self._solve(examples, len(classes)) if len(classes) > 1 else None
        return self._learned(classes, rows, examples, fit)

    def cross_validate(
        self, rows: np.ndarray, labels: np.ndarray, folds: np.ndarray
    ) -> tuple["Learned", np.ndarray]:
        """The fit to all labels, and each row's probabilities from a fit without its fold.

        A row whose fold is -1 is always learned from, and its probabilities are zeros.
        """
        classes, examples = self._examples(rows, labels, {})
        whole = self._solve(examples, len(classes))
        fold_of_origin = np.full(examples.origins.max() + 1, -1)
        fold_of_origin[self._originals[rows]] = folds
        fold_of = fold_of_origin[examples.origins]
        fold_of[: len(rows)] = folds

        refit = np.sum(~examples.is_copy) <= _MOST_REFITTED
        scores = None if refit else whole.ridge.left_out(fold_of[whole.used])
        chances = np.zeros((len(rows), len(classes)))
        for fold in np.unique(folds[folds >= 0]):
            test = np.flatnonzero(folds == fold)
            if scores is None:
                chances[test] = self._refit(examples.take(fold_of != fold), rows[test], len(classes))
            else:
                known = (fold_of != fold)[whole.used] & examples.take(whole.used).testable()
                calibration = calibrate(whole.training.scores[known], examples.codes[whole.used][known])
                chances[test] = calibrated(scores[test], calibration, known.sum())
        return self._learned(classes, rows, examples, whole), chances

    def _refit(self, examples: Examples, rows: np.ndarray, n_classes: int) -> np.ndarray:
        """The probabilities of ``rows``, from examples that may lack some of the classes."""
        present, codes = np.unique(examples.codes, return_inverse=True)
        chances = np.zeros((len(rows), n_classes))
        if len(present) < 2:
            chances[:, present] = 0.5
        else:
            predictor = self._solve(examples._replace(codes=codes), len(present)).predictor
            chances[:, present] = predictor.probabilities(self.points.take(rows))
        return chances

    def _locate(self, features: np.ndarray) -> Points:
        centred = np.asarray(features - self.mean, np.float32)
        return Points(centred, Neighbours.of(centred, self.nodes).places(self.embedding))

    def _as_new(self, rows: np.ndarray) -> Points:
        """``rows`` as if they were not in the set. An image's own node would flatter its place."""
        places = self._neighbours.take(rows).others(N_NEIGHBOURS).places(self.embedding)
        return Points(self.points.features[rows], places)

    def _recall(self, arrays: dict[str, np.ndarray], features: np.ndarray) -> Examples:
        """An earlier classifier's examples. One that is in this set too takes that image's origin."""
        old = np.concatenate([arrays["centre_features"], arrays["other_features"]]) + arrays["mean"]
        _, origins = np.unique(arrays["origins"], return_inverse=True)
        numbers = len(features) + np.arange(origins.max() + 1)
        same = same_as(old, features)
        is_here = (same >= 0) & ~arrays["is_copy"]
        numbers[origins[is_here]] = self._originals[same[is_here]]
        return Examples(*self._locate(old), arrays["codes"], numbers[origins], arrays["is_copy"])

    def _examples(
        self, rows: np.ndarray, labels: np.ndarray, renamed: Mapping[str, str]
    ) -> tuple[np.ndarray, Examples]:
        """The classes, and the examples: first ``rows``, then their copies, then the earlier ones."""
        rng = np.random.default_rng(self.seed)
        origins = self._originals[rows]
        # Until the classes are known, the examples' codes are their labels.
        parts = [Examples(*self.points.take(rows), labels, origins, np.zeros(len(rows), bool))]
        if self._disturb is not None and len(rows):
            chosen = np.sort(np.tile(_by_turns(labels, rng), _COPIES_EACH)[:_MOST_COPIES])
            copies = self._locate(self._disturb(rows[chosen]))
            parts.append(Examples(*copies, labels[chosen], origins[chosen], np.ones(len(chosen), bool)))
        if self._earlier is not None and self._kept is not None:
            names = np.array([renamed.get(str(name), name) for name in self._earlier.classes.tolist()])
            kept = self._kept._replace(codes=names[self._kept.codes])
            # An image that is labelled again takes its new label.
            parts.append(kept.take((kept.codes.astype(str) != "") & ~np.isin(kept.origins, origins)))
        examples = Examples(*map(np.concatenate, zip(*parts, strict=True)))
        surplus = rng.permutation(np.flatnonzero(examples.is_copy))[_MOST_COPIES:]
        examples = examples.take(np.delete(np.arange(len(examples.codes)), surplus))
        classes, codes = np.unique(examples.codes, return_inverse=True)
        return classes, examples._replace(codes=codes)

    def _solve(self, examples: Examples, n_classes: int) -> _Fit:
        rng = np.random.default_rng(self.seed)
        kernel, keep_copies = tune(self.kernel, examples, n_classes, self.blocks, rng)
        used = np.flatnonzero(~examples.is_copy | keep_copies)
        examples = examples.take(used)
        targets = one_hot(examples.codes, n_classes)
        if np.sum(~examples.is_copy) <= regression.MOST_CENTRES:
            stored = examples
            centres = examples.points
            ridge = Ridge(kernel(centres, centres), targets, examples.penalties)
        else:  # rare classes keep most of their images
            sizes = np.bincount(examples.codes)
            stored = examples.take(np.argsort(rng.random(len(used)) * np.sqrt(sizes[examples.codes])))
            centres = stored.points.take(slice(regression.MOST_CENTRES))
            ridge = LowRankRidge(kernel, examples, centres, targets)
        scores = ridge.left_out(examples.origins)
        tested = examples.testable()
        # Classes that are hardly ever confused lie far apart, and take a larger step to be confused.
        mistakes = np.sum(scores[tested].argmax(axis=1) != examples.codes[tested])
        fragility = min(1, np.sqrt((mistakes + 1) / (tested.sum() + 2) / 0.07))
        arrays = self._arrays | {
            "caution": fragility * self._arrays["caution"],
            "centre_features": centres.features,
            "centre_places": centres.places,
            "other_features": stored.features[len(centres.features) :].astype(np.float32),
            "codes": stored.codes,
            "origins": stored.origins,
            "is_copy": stored.is_copy,
            "gammas": kernel.gammas,
            "graph_weight": np.array([kernel.graph_weight]),
            "weights": ridge.weights.astype(np.float32),
            "calibration": calibrate(scores[tested], examples.codes[tested]),
            "n_tested": np.array([tested.sum()]),
        }
        return _Fit(Predictor(arrays), ridge, used, Training(examples, kernel, scores))

    def _learned(
        self, classes: np.ndarray, rows: np.ndarray, examples: Examples, fit: _Fit | None
    ) -> "Learned":
        codes = examples.codes[: len(rows)]
        known = examples.points.take(~examples.is_copy)
        if fit is None:
            return Learned(self, classes, rows, codes, None, np.ones((len(rows), len(classes))), known, None)
        left_out = fit.predictor.calibrated(fit.training.scores[: len(rows)])
        return Learned(self, classes, rows, codes, fit.predictor, left_out, known, fit.training)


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
    #: All labelled images, with those of an earlier classifier.
    known: Points = field(repr=False)
    _training: Training | None = field(repr=False)

    @cached_property
    def probabilities(self) -> np.ndarray:
        """Of every image of the set."""
        if self.predictor is None:
            return np.ones((len(self.source.points.features), len(self.classes)), np.float32)
        return self.predictor.probabilities(self.source.points).astype(np.float32)

    @cached_property
    def taught(self) -> np.ndarray:
        """Each image's place in ``classes`` if the predictor has learned from it, now or earlier, or -1."""
        if self._training is None:
            return np.full(len(self.source.points.features), -1)
        positions = self._training.find(self.source._originals)
        return np.where(positions >= 0, self._training.examples.codes[positions], -1)

    def guesses(self, rows: np.ndarray) -> np.ndarray:
        """The probabilities of ``rows``, each with its own label left out. It needs two classes."""
        assert self.predictor is not None and self._training is not None
        chances = self.predictor.probabilities(self.source.points.take(rows))
        positions = self._training.find(self.source._originals[rows])
        scores = self._training.scores[positions[positions >= 0]]
        chances[positions >= 0] = self.predictor.calibrated(scores)
        return chances

    def held_out(self, rows: np.ndarray) -> np.ndarray:
        """Like `guesses`, for rows that were all taught. It is slower, and does not flatter."""
        assert self._training is not None
        positions = self._training.find(self.source._originals[rows])
        return self._training.held_out(positions, self.source._as_new(rows))

    def suggest(self, count: int) -> np.ndarray:
        """Unlabelled rows, the most useful first."""
        points = self.source.points
        rng = np.random.default_rng([self.source.seed, len(self.rows)])
        free = rng.permutation(np.setdiff1d(np.arange(len(points.features)), self.rows))
        if not len(free):
            return free
        doubt = np.ones(len(free), np.float32)
        if self.predictor is not None:
            second, first = np.sort(self.probabilities[free], axis=1)[:, -2:].T
            # Where classes overlap, the most doubtful images teach little, so sure ones count too.
            doubt = second / first + 0.15
        # Half of the candidates are the most doubtful images, and half are a random sample.
        half = max(_MOST_CANDIDATES // 2, count)
        pool = np.union1d(np.argsort(-doubt, kind="stable")[:half], np.arange(min(half, len(free))))
        known = self.known.take(rng.permutation(len(self.known.features))[:_MOST_CANDIDATES])
        chosen = _most_informative(self.source.kernel, known, points.take(free[pool]), doubt[pool], count)
        return free[pool[chosen]]

    def doubted(self, count: int) -> np.ndarray:
        """Labelled rows that the other labels would put in another class, the most clearly so first."""
        if self.predictor is None:
            return self.rows[:0]
        odds = self.left_out.max(axis=1) / self.left_out[np.arange(len(self.codes)), self.codes]
        odds[np.bincount(self.codes)[self.codes] < 3] = 1
        worst = np.argsort(-odds, kind="stable")[:count]
        return self.rows[worst[odds[worst] > 2]]


def _by_turns(labels: np.ndarray, rng: np.random.Generator) -> np.ndarray:
    """A random order in which the classes take turns."""
    shuffled = rng.permutation(len(labels))
    turns = pd.Series(shuffled).groupby(labels[shuffled]).cumcount()
    return shuffled[np.argsort(turns.to_numpy(), kind="stable")]


def _embed(nodes: np.ndarray, seed: int) -> np.ndarray:
    """Unit vectors whose products are the leading part of the graph's diffusion kernel (I − 0.97 W)⁻²."""
    if len(nodes) < 3:
        return np.zeros((len(nodes), 1), np.float32)
    graph = neighbour_graph(nodes, min(N_NEIGHBOURS, max(2, len(nodes) // 10)))
    values, vectors = spectrum(graph, min(150, len(nodes) - 1), seed, padding=0)
    vectors = vectors / np.sqrt(graph.sum(axis=1))[:, None] / (1 - 0.97 * values)
    return normalize(vectors - vectors.mean(axis=0)).astype(np.float32)


def _most_informative(
    kernel: Kernel, labelled: Points, candidates: Points, doubt: np.ndarray, count: int
) -> list[int]:
    """Greedily, the candidates whose labels would tell most about the candidates that are in ``doubt``.

    Ridge regression is a Gaussian process, whose covariance needs no labels. A candidate is worth the
    variance that it would take from the others, so it is typical of many images and unlike those already
    labelled or chosen. A group of images that has no label yet is therefore found early.
    """
    covariance = kernel(candidates, candidates)
    if len(labelled.features):
        factor = cholesky(kernel(labelled, labelled) + PENALTY * np.eye(len(labelled.features)), lower=True)
        explained = solve_triangular(factor.astype(np.float32), kernel(labelled, candidates), lower=True)
        covariance -= explained.T @ explained
    variance = covariance.diagonal().copy()
    reach = covariance**2 @ doubt
    # Each choice takes one row's outer product off the covariance. Keeping the rows spares rewriting it.
    taken = np.zeros((min(count, len(doubt)), len(doubt)), np.float32)
    chosen: list[int] = []
    for number in range(len(taken)):
        worth = doubt * reach / (variance + _LABEL_NOISE)
        worth[chosen] = -np.inf
        best = int(worth.argmax())
        chosen.append(best)
        earlier = taken[:number]
        row = (covariance[best] - earlier[:, best] @ earlier) / np.sqrt(max(variance[best], 0) + PENALTY)
        through = covariance @ (doubt * row) - (earlier @ (doubt * row)) @ earlier
        reach += row * (row * (doubt @ row**2) - 2 * through)
        variance -= row**2
        taken[number] = row
    return chosen
