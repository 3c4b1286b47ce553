"""Learning from a set's features once, and then from its labels as often as they change.

The method is kernel ridge regression on one-hot labels, whose leave-one-out scores come for free.
"""

from dataclasses import dataclass
from functools import cached_property

import numpy as np
from scipy.linalg import cho_solve, cholesky, eigh, lapack, solve_triangular
from scipy.optimize import minimize, minimize_scalar
from scipy.special import log_softmax
from sklearn.preprocessing import normalize
from sklearn.utils import gen_batches

from .._neighbours import neighbour_graph, spectrum
from .predictor import (
    CHUNK,
    GRAPH_WEIGHT,
    N_NEIGHBOURS,
    Kernel,
    Points,
    Predictor,
    calibrated,
    gaussian,
    place,
    squared_distances,
)

_MOST_NODES = 6_000
# Of more labelled images, this many carry the kernel (Nyström's method), and all of them set its weights.
_MOST_CENTRES = 4_000
_MOST_TUNED = 1_200
_MOST_CANDIDATES = 1_500
_PENALTY = 0.05
# With few labels the sharpness stays near this. On the benchmarks' training splits it settles at 7 to 11.
_USUAL_SHARPNESS = 10.0
# A label may be of an odd image, or simply wrong, so it is taken to tell less than the fit assumes.
_LABEL_NOISE = 0.3


class SemiSupervised:
    """All that is known of a set before its labels. ``branches`` are groups of the features' columns."""

    def __init__(self, features: np.ndarray, branches: list[slice], seed: int) -> None:
        self.branches = [part for part in branches if features[:, part].size]
        self.seed = seed
        self.mean = features.mean(axis=0, dtype=np.float64).astype(np.float32)
        centred = np.asarray(features - self.mean, np.float32)
        sample = np.random.default_rng(seed).permutation(len(centred))[:_MOST_NODES]
        self.nodes = centred[np.sort(sample)]
        variance = max(float(np.mean(np.sum(self.nodes**2, axis=1))), 1e-12)
        self.kernel = Kernel(np.full(len(self.mean), 0.5 / variance, np.float32))
        self.embedding = _embed(self.nodes, seed)
        self.points = Points(centred, place(centred, self.nodes, self.embedding))

    def fit(self, labels: np.ndarray) -> "Learned":
        """``labels`` are text, with "" for an image without one."""
        rows = np.flatnonzero(labels != "")
        return self.fit_rows(rows, labels[rows])

    def fit_rows(self, rows: np.ndarray, labels: np.ndarray) -> "Learned":
        classes, codes, sizes = np.unique(labels, return_inverse=True, return_counts=True)
        if len(classes) < 2:
            return Learned(self, classes, rows, codes, None, np.ones((len(rows), len(classes))))
        rng = np.random.default_rng(self.seed)
        centres = labelled = self.points.take(rows)
        targets = np.eye(len(classes))[codes] - 1 / len(classes)
        kernel = _tune(self.kernel, labelled, targets, self.branches, rng)
        if len(rows) <= _MOST_CENTRES:
            weights, left_out = solve(kernel(labelled, labelled), targets)
        else:  # rare classes keep most of their images
            order = np.argsort(rng.random(len(rows)) * np.sqrt(sizes[codes]))
            centres = labelled.take(order[:_MOST_CENTRES])
            weights, left_out = solve_many(kernel, labelled, centres, targets)
        tested = sizes[codes] > 1  # the only image of its class cannot be right without itself
        calibration = _calibrate(left_out[tested], codes[tested])
        predictor = Predictor(
            {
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
        )
        some = self.points.take(rng.permutation(len(self.points.features))[:500])
        predictor.arrays["typical_gap"][0] = np.median(predictor.novelty(some)) + 1e-6
        return Learned(self, classes, rows, codes, predictor, calibrated(left_out, calibration, tested.sum()))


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
        points = self.source.points
        rng = np.random.default_rng([self.source.seed, len(self.rows)])
        free = rng.permutation(np.setdiff1d(np.arange(len(points.features)), self.rows))
        if not len(free):
            return free
        kernel = self.source.kernel
        doubt = np.ones(len(free), np.float32)
        if self.predictor is not None:
            second, first = np.sort(self.probabilities[free], axis=1)[:, -2:].T
            doubt = second / first + 1e-3
        # Half of the candidates are the most doubtful images, and half are a random sample.
        half = max(_MOST_CANDIDATES // 2, count)
        pool = np.union1d(np.argsort(-doubt, kind="stable")[:half], np.arange(min(half, len(free))))
        known = points.take(rng.permutation(self.rows)[:_MOST_CANDIDATES])
        return free[pool[_most_informative(kernel, known, points.take(free[pool]), doubt[pool], count)]]

    def doubted(self, count: int) -> np.ndarray:
        """Labelled rows that the other labels would put in another class, the most clearly so first."""
        if self.predictor is None:
            return self.rows[:0]
        odds = self.left_out.max(axis=1) / self.left_out[np.arange(len(self.codes)), self.codes]
        odds[np.bincount(self.codes)[self.codes] < 3] = 1
        worst = np.argsort(-odds, kind="stable")[:count]
        return self.rows[worst[odds[worst] > 2]]


def _embed(nodes: np.ndarray, seed: int) -> np.ndarray:
    """Unit vectors whose products are the leading part of the graph's diffusion kernel (I − 0.97 W)⁻²."""
    if len(nodes) < 3:
        return np.zeros((len(nodes), 1), np.float32)
    graph = neighbour_graph(nodes, min(N_NEIGHBOURS, max(2, len(nodes) // 10)))
    values, vectors = spectrum(graph, min(150, len(nodes) - 1), seed, padding=0)
    vectors = vectors / np.sqrt(graph.sum(axis=1))[:, None] / (1 - 0.97 * values)
    return normalize(vectors - vectors.mean(axis=0)).astype(np.float32)


def solve(gram: np.ndarray, targets: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """The weights of the labelled images, and each one's scores had it been left out."""
    factor = cholesky(gram + _PENALTY * np.eye(len(gram)), lower=True, check_finite=False)
    weights = cho_solve((factor, True), targets, check_finite=False)
    inverse_diagonal = np.sum(lapack.dtrtri(factor, lower=1)[0] ** 2, axis=0)
    return weights, targets - weights / inverse_diagonal[:, None]


def solve_many(
    kernel: Kernel, points: Points, centres: Points, targets: np.ndarray
) -> tuple[np.ndarray, np.ndarray]:
    """The same with weights on ``centres`` alone, in memory that does not grow with the number of labels."""
    values, vectors = eigh(kernel(centres, centres), driver="evd", check_finite=False)
    whiten = vectors[:, values > 1e-3] / np.sqrt(values[values > 1e-3])
    normal = _PENALTY * np.eye(whiten.shape[1])
    right = np.zeros((whiten.shape[1], targets.shape[1]))
    for rows in gen_batches(len(targets), CHUNK):
        basis = kernel(points.take(rows), centres) @ whiten
        normal += basis.T @ basis
        right += basis.T @ targets[rows]
    inverse = lapack.dtrtri(cholesky(normal, lower=True), lower=1)[0]
    weights = whiten @ (inverse.T @ (inverse @ right))
    to_leverage = (whiten @ inverse.T).astype(np.float32)
    left_out = np.empty_like(targets)
    for rows in gen_batches(len(targets), CHUNK):
        similarity = kernel(points.take(rows), centres)
        leverage = np.sum((similarity @ to_leverage) ** 2, axis=1, keepdims=True).clip(0, 0.999)
        left_out[rows] = (similarity @ weights - leverage * targets[rows]) / (1 - leverage)
    return weights, left_out


def _tune(
    kernel: Kernel, points: Points, targets: np.ndarray, branches: list[slice], rng: np.random.Generator
) -> Kernel:
    """Change the weight of the graph, then of each branch, for as long as the leave-one-out loss falls."""
    if len(targets) < max(120, 10 * targets.shape[1]):
        return kernel
    some = rng.permutation(len(targets))[:_MOST_TUNED]
    features, places = points.take(some)
    gammas = kernel.gammas.copy()
    distances = [squared_distances(features[:, part], features[:, part], gammas[part]) for part in branches]
    on_graph = GRAPH_WEIGHT * places @ places.T

    def loss(factors: np.ndarray) -> float:
        gram = gaussian(np.tensordot(factors[:-1], distances, 1)) + factors[-1] * on_graph
        return _sharpness(solve(gram, targets[some])[1], targets[some].argmax(axis=1))[1]

    factors = np.ones(len(branches) + 1, np.float32)
    least = loss(factors)
    moves = [(-1, 1 / 9)] + [(k, step) for k in reversed(range(len(branches))) for step in (1 / 3, 3)]
    for which, step in moves:
        for _ in range(2 if factors[which] == 1 else 0):
            trial = factors.copy()
            trial[which] *= step
            value = loss(trial)
            if value > 0.99 * least:  # a smaller gain is as likely to be chance
                break
            factors = trial
            least = value
    for factor, part in zip(factors, branches, strict=False):
        gammas[part] *= factor
    return Kernel(gammas, GRAPH_WEIGHT * float(factors[-1]))


def _sharpness(scores: np.ndarray, codes: np.ndarray) -> tuple[float, float]:
    """The β for which softmax(β × scores) fits best, and its mean loss."""

    def loss(log_beta: float) -> float:
        chances = log_softmax(np.exp(log_beta) * scores, axis=1)[np.arange(len(codes)), codes]
        return -chances.sum() + 2 * (log_beta - np.log(_USUAL_SHARPNESS)) ** 2

    best = minimize_scalar(loss, bounds=(0, 4), method="bounded", options={"xatol": 0.01})
    return float(np.exp(best.x)), float(best.fun / max(len(codes), 1))


def _calibrate(scores: np.ndarray, codes: np.ndarray) -> np.ndarray:
    """A (classes + 1, classes) matrix, whose last row is a bias, that turns scores into logits.

    With 15 labels a class, classes may borrow from one another's scores. That wins back a class which lies
    between two others, as a phase of the cell cycle does, and which ridge regression alone would mask.
    """
    count = scores.shape[1]
    beta = _sharpness(scores, codes)[0]
    start = np.eye(count + 1, count)
    if len(codes) < 15 * count:
        return beta * start
    inputs = np.column_stack([beta * scores, np.ones(len(scores))])
    truth = np.eye(count)[codes]

    def loss(flat: np.ndarray) -> tuple[float, np.ndarray]:
        chances = log_softmax(inputs @ (start + flat.reshape(start.shape)), axis=1)
        slope = inputs.T @ (np.exp(chances) - truth)
        return -np.sum(truth * chances) + 3 * count * flat @ flat, slope.ravel() + 6 * count * flat

    change = minimize(loss, np.zeros(start.size), jac=True, method="L-BFGS-B", options={"maxiter": 50}).x
    return (start + change.reshape(start.shape)) * np.append(np.full(count, beta), 1)[:, None]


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
        factor = cholesky(kernel(labelled, labelled) + _PENALTY * np.eye(len(labelled.features)), lower=True)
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
        row = (covariance[best] - earlier[:, best] @ earlier) / np.sqrt(max(variance[best], 0) + _PENALTY)
        through = covariance @ (doubt * row) - (earlier @ (doubt * row)) @ earlier
        reach += row * (row * (doubt @ row**2) - 2 * through)
        variance -= row**2
        taken[number] = row
    return chosen
