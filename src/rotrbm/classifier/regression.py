"""Kernel ridge regression on one-hot labels, the weights of its kernel, and its probabilities.

Ridge regression gives each example's scores, had it been left out, without fitting again. Everything that is
chosen here is chosen on those scores.
"""

from typing import NamedTuple

import numpy as np
import pandas as pd
from scipy.linalg import cho_solve, cholesky, lapack
from scipy.optimize import minimize, minimize_scalar
from scipy.special import log_softmax, softmax
from sklearn.utils import gen_batches

CHUNK = 2_000
GRAPH_WEIGHT = 0.3
PENALTY = 0.05
#: Of more labelled images, this many carry the kernel (Nyström's method), and all of them set its weights.
MOST_CENTRES = 4_000
_MOST_TUNED = 1_000
# A disturbed copy may have lost what its label rests on, so it is fitted less closely than an image.
_COPY_PENALTY = 0.5
# A weight changes only if the loss falls by this much, and by a hundredth. A smaller gain is as likely to be
# chance, or to rest on a detail of the training images that new ones lack.
_LEAST_GAIN = 0.005
# With few labels the sharpness stays near this. On the benchmarks' training splits it settles at 7 to 11.
_USUAL_SHARPNESS = 10.0


class Points(NamedTuple):
    """Images as centred features, and as places on the graph of nearest neighbours."""

    features: np.ndarray
    places: np.ndarray

    def take(self, rows: np.ndarray | slice) -> "Points":
        return Points(self.features[rows], self.places[rows])


class Examples(NamedTuple):
    """Labelled images and disturbed copies of them. An image and its copies share one of the ``origins``."""

    features: np.ndarray
    places: np.ndarray
    codes: np.ndarray
    origins: np.ndarray
    is_copy: np.ndarray

    @property
    def points(self) -> Points:
        return Points(self.features, self.places)

    @property
    def penalties(self) -> np.ndarray:
        return np.where(self.is_copy, _COPY_PENALTY, PENALTY)

    def take(self, rows: np.ndarray) -> "Examples":
        return Examples(*(column[rows] for column in self))

    def testable(self) -> np.ndarray:
        """The images that can be right without themselves, because their class has another."""
        others = pd.Series(self.origins).groupby(self.codes).transform("nunique") > 1
        return others.to_numpy() & ~self.is_copy


class Kernel(NamedTuple):
    """exp(−Σ_j γ_j (a_j − b_j)²) + ``graph_weight`` × the product of the places."""

    gammas: np.ndarray
    graph_weight: float = GRAPH_WEIGHT

    def __call__(self, a: Points, b: Points) -> np.ndarray:
        values = _gaussian(squared_distances(a.features, b.features, self.gammas))
        if self.graph_weight:
            values += a.places @ (np.float32(self.graph_weight) * b.places.T)
        return values


def _gaussian(squares: np.ndarray) -> np.ndarray:
    """exp(−squares), written over ``squares``."""
    # Without the bound, far pairs give subnormal numbers, on which matrix products are very slow.
    np.minimum(squares, 30, out=squares)
    return np.exp(np.negative(squares, out=squares), out=squares)


def squared_distances(a: np.ndarray, b: np.ndarray, weights: np.ndarray) -> np.ndarray:
    """Weighted by column, which scikit-learn's are not."""
    distances = a @ (-2 * weights * b).T
    distances += np.einsum("ij,ij,j->i", a, a, weights)[:, None]
    distances += np.einsum("ij,ij,j->i", b, b, weights)
    return np.maximum(distances, 0, out=distances)


def one_hot(codes: np.ndarray, n_classes: int) -> np.ndarray:
    return np.eye(n_classes)[codes] - 1 / n_classes


class Ridge:
    """The exact solution, with a weight for each example. ``gram`` is overwritten."""

    def __init__(self, gram: np.ndarray, targets: np.ndarray, penalties: np.ndarray) -> None:
        gram[np.diag_indices_from(gram)] += penalties
        # The transpose is the same matrix, in the order that LAPACK can work on in place.
        factor = cholesky(gram.T, lower=True, overwrite_a=True, check_finite=False)
        self._root = _inverse(factor).T
        self.targets = targets
        self.weights = (self._root @ (self._root.T @ targets.astype(gram.dtype))).astype(float)
        self.residuals = self.weights

    def precision(self, rows: np.ndarray) -> np.ndarray:
        """The blocks of the inverse of the penalised kernel matrix, one for each row of ``rows``."""
        part = self._root[rows]
        return part @ part.transpose(0, 2, 1)

    def left_out(self, groups: np.ndarray) -> np.ndarray:
        """Each example's scores, had its whole group been left out. A group of -1 is given zeros."""
        scores = np.zeros_like(self.targets)
        order = np.argsort(groups, kind="stable")
        order = order[groups[order] >= 0]
        _, starts, sizes = np.unique(groups[order], return_index=True, return_counts=True)
        for size in np.unique(sizes):
            members = order[starts[sizes == size, None] + np.arange(size)]
            for batch in gen_batches(len(members), max(1, CHUNK // int(size))):
                rows = members[batch]
                scores[rows] = self.targets[rows] - np.linalg.solve(
                    self.precision(rows), self.residuals[rows]
                )
        return scores


class LowRankRidge(Ridge):
    """The solution with weights on ``centres`` alone, in memory that does not grow with the examples."""

    def __init__(self, kernel: Kernel, examples: Examples, centres: Points, targets: np.ndarray) -> None:
        self._kernel = kernel
        self._examples = examples
        self._centres = centres
        self.targets = targets
        # The small diagonal keeps the matrix definite where two centres are the same image.
        normal = kernel(centres, centres) + 1e-3 * np.eye(len(centres.features))
        right = np.zeros((len(normal), targets.shape[1]))
        deviations = np.sqrt(examples.penalties)[:, None]
        batches = list(gen_batches(len(targets), CHUNK))
        for rows in batches:
            basis = self._similarity(rows) / deviations[rows]
            normal += basis.T @ basis
            right += basis.T @ (targets[rows] / deviations[rows])
        factor = cholesky(normal, lower=True, check_finite=False)
        self.weights = cho_solve((factor, True), right, check_finite=False)
        self._root = _inverse(factor).T
        fitted = np.concatenate([self._similarity(rows) @ self.weights for rows in batches])
        self.residuals = (targets - fitted) / deviations**2

    def precision(self, rows: np.ndarray) -> np.ndarray:
        """By Woodbury's identity."""
        inverse_penalties = 1 / self._examples.penalties[rows][:, :, None]
        part = (self._similarity(rows.ravel()) @ self._root).reshape(*rows.shape, -1) * inverse_penalties
        return np.eye(rows.shape[1]) * inverse_penalties - part @ part.transpose(0, 2, 1)

    def _similarity(self, rows: np.ndarray | slice) -> np.ndarray:
        return self._kernel(self._examples.points.take(rows), self._centres)


def _inverse(lower: np.ndarray) -> np.ndarray:
    (invert,) = lapack.get_lapack_funcs(["trtri"], [lower])
    return invert(lower, lower=True, overwrite_c=True)[0]


def tune(
    kernel: Kernel, examples: Examples, n_classes: int, blocks: list[slice], rng: np.random.Generator
) -> tuple[Kernel, bool]:
    """The kernel with the weights that suit the labels, and whether to learn from the disturbed copies."""
    # Whole origins are drawn, so that an image comes with its copies.
    turn = rng.permutation(examples.origins.max() + 1)[examples.origins]
    sample = examples.take(np.argsort(turn, kind="stable")[:_MOST_TUNED])
    has_enough = np.sum(~examples.is_copy) >= max(120, 10 * n_classes)
    untuned = np.ones(len(blocks) + 1, np.float32)

    loss = _Loss(kernel, sample.take(~sample.is_copy), n_classes, blocks)
    factors = _search(loss, untuned) if has_enough else untuned
    keep_copies = False
    if sample.is_copy.any():
        loss_with_copies = _Loss(kernel, sample, n_classes, blocks)
        factors_with_copies = _search(loss_with_copies, untuned) if has_enough else untuned
        # Where brightness or size is what tells the classes apart, copies that change them are mislabelled.
        # They also hide which blocks matter, so each side is judged with its own weights.
        keep_copies = loss_with_copies(factors_with_copies, ~sample.is_copy) <= 1.05 * loss(factors) + 0.05
        if keep_copies:
            factors = factors_with_copies

    gammas = kernel.gammas.copy()
    for factor, part in zip(factors, blocks, strict=False):
        gammas[part] *= factor
    return Kernel(gammas, kernel.graph_weight * float(factors[-1])), keep_copies


def _search(loss: "_Loss", factors: np.ndarray) -> np.ndarray:
    """Change one factor at a time, the graph's first, for as long as the loss falls."""
    least = loss(factors)
    n_blocks = len(factors) - 1
    moves = [(-1, 1 / 9)] + [(k, step) for k in reversed(range(n_blocks)) for step in (1 / 3, 3)]
    for which, step in moves:
        if factors[which] != 1:
            continue
        for _ in range(2):
            trial = factors.copy()
            trial[which] *= step
            value = loss(trial)
            if value > least - max(0.01 * least, _LEAST_GAIN):
                break
            factors = trial
            least = value
    return factors


class _Loss:
    """The leave-one-out loss, as a function of a factor for each block of features and one for the graph."""

    def __init__(self, kernel: Kernel, examples: Examples, n_classes: int, blocks: list[slice]) -> None:
        features = examples.features
        self._examples = examples
        self._targets = one_hot(examples.codes, n_classes)
        self._distances = np.stack(
            [squared_distances(features[:, part], features[:, part], kernel.gammas[part]) for part in blocks]
        )
        self._on_graph = np.float32(kernel.graph_weight) * examples.places @ examples.places.T

    def __call__(self, factors: np.ndarray, scored: np.ndarray | slice = slice(None)) -> float:
        gram = _gaussian(np.tensordot(factors[:-1], self._distances, 1)) + factors[-1] * self._on_graph
        ridge = Ridge(gram, self._targets, self._examples.penalties)
        scores = ridge.left_out(self._examples.origins)[scored]
        return _discriminate(scores, self._examples.codes[scored])[1]


def calibrate(scores: np.ndarray, codes: np.ndarray) -> np.ndarray:
    """A (classes + 1, classes) matrix, whose last row is a bias, that turns scores into logits."""
    count = scores.shape[1]
    start = _discriminate(scores, codes)[0]
    if len(codes) < 15 * count:
        return start
    # There are labels enough for a logistic regression, which is held near that start.
    inputs = np.column_stack([scores, np.ones(len(scores))])
    units = np.append(np.full(count, _USUAL_SHARPNESS), 1)[:, None]
    truth = np.eye(count)[codes]

    def loss(change: np.ndarray) -> tuple[float, np.ndarray]:
        chances = log_softmax(inputs @ (start + units * change.reshape(start.shape)), axis=1)
        slope = units * (inputs.T @ (np.exp(chances) - truth))
        return -np.sum(truth * chances) + 3 * count * change @ change, slope.ravel() + 6 * count * change

    change = minimize(loss, np.zeros(start.size), jac=True, method="L-BFGS-B", options={"maxiter": 50}).x
    return start + units * change.reshape(start.shape)


def _discriminate(scores: np.ndarray, codes: np.ndarray) -> tuple[np.ndarray, float]:
    """Linear discriminant analysis of the scores, as `calibrate` gives it, and its mean loss.

    Ridge regression masks a class that lies between two others, as a phase of the cell cycle does: that
    class's score is never the highest. This wins it back (Hastie, Tibshirani and Buja, 1994).
    """
    count = scores.shape[1]
    ideal = one_hot(np.arange(count), count)
    sizes = np.bincount(codes, minlength=count)
    # A class with few labels is taken to score as the others do.
    typical = np.sum(scores * ideal[codes]) / max(len(codes), 1)
    means = (np.eye(count)[codes].T @ scores + typical * ideal) / (sizes[:, None] + 1)
    residuals = scores - means[codes]
    covariance = residuals.T @ residuals
    covariance += (5 * np.trace(covariance) / max(len(codes), 1) + 1e-6) * np.eye(count)
    # Leaving a label out counts against its class. With few labels that can turn a weak direction round.
    values, vectors = np.linalg.eigh((means + means.T) / 2)
    shortfall = np.maximum(count / max(len(codes), count) - values, 0)
    means += ideal @ (vectors * shortfall) @ vectors.T @ ideal
    directions = np.linalg.solve(covariance, means.T)
    directions *= np.trace(means) / np.trace(means @ directions)  # on the scale of the scores themselves
    matrix = np.vstack([directions, -np.diag(means @ directions) / 2])

    logits = scores @ matrix[:-1] + matrix[-1]
    priors = np.log(sizes + 1)

    def loss(log_sharpness: float) -> float:
        chances = log_softmax(np.exp(log_sharpness) * logits + priors, axis=1)[np.arange(len(codes)), codes]
        return -chances.sum() + 2 * (log_sharpness - np.log(_USUAL_SHARPNESS)) ** 2

    best = minimize_scalar(loss, bounds=(0, 4), method="bounded", options={"xatol": 0.01})
    matrix *= np.exp(best.x)
    matrix[-1] += priors
    return matrix, float(best.fun / max(len(codes), 1))


def calibrated(scores: np.ndarray, calibration: np.ndarray, n_tested: int) -> np.ndarray:
    """Probabilities. No class is surer than ``n_tested`` right answers could show (Laplace's rule)."""
    doubt = 1 / (n_tested + 2)
    chances = softmax(scores @ calibration[:-1] + calibration[-1], axis=1)
    return (1 - doubt) * chances + doubt / scores.shape[1]
