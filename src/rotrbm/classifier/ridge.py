"""Kernel ridge regression on one-hot labels, whose leave-one-out scores come for free."""

from typing import NamedTuple

import numpy as np
from scipy.linalg import cho_factor, cho_solve, eigh, lapack
from sklearn.utils import gen_batches

PENALTY = 0.05
#: Of more labelled images, this many carry the kernel (Nyström's method), and all of them set its weights.
MOST_CENTRES = 4_000
CHUNK = 2_000


class Points(NamedTuple):
    """Images as centred features, and as places on the graph."""

    features: np.ndarray
    places: np.ndarray

    def take(self, rows: np.ndarray | slice) -> "Points":
        return Points(self.features[rows], self.places[rows])


class Kernel(NamedTuple):
    """exp(−Σ_j γ_j (a_j − b_j)²) + ``graph_weight`` × the product of the places."""

    gammas: np.ndarray
    graph_weight: float

    def __call__(self, a: Points, b: Points) -> np.ndarray:
        values = -squared_distances(a.features, b.features, self.gammas)
        np.exp(np.maximum(values, -30, out=values), out=values)
        return (
            values + a.places @ (np.float32(self.graph_weight) * b.places.T) if self.graph_weight else values
        )


def squared_distances(a: np.ndarray, b: np.ndarray, weights: np.ndarray) -> np.ndarray:
    """Weighted by column, which scikit-learn's are not."""
    distances = a @ (-2 * weights * b).T
    distances += np.einsum("ij,ij,j->i", a, a, weights)[:, None]
    distances += np.einsum("ij,ij,j->i", b, b, weights)
    return np.maximum(distances, 0, out=distances)


def solve(gram: np.ndarray, targets: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """The weights of the labelled images, and each one's scores had it been left out."""
    factor = cho_factor(gram.astype(float) + PENALTY * np.eye(len(gram)), lower=True, check_finite=False)
    weights = cho_solve(factor, targets, check_finite=False)
    inverse_diagonal = np.sum(np.tril(lapack.dtrtri(factor[0], lower=1)[0]) ** 2, axis=0)
    return weights, targets - weights / inverse_diagonal[:, None]


def solve_many(
    kernel: Kernel, points: Points, centres: Points, targets: np.ndarray
) -> tuple[np.ndarray, np.ndarray]:
    """The same with weights on ``centres`` alone, in memory that does not grow with the number of labels."""
    values, vectors = eigh(kernel(centres, centres), driver="evd")
    whiten = vectors[:, values > 1e-3] / np.sqrt(values[values > 1e-3])
    normal, right = PENALTY * np.eye(whiten.shape[1]), np.zeros((whiten.shape[1], targets.shape[1]))
    for rows in gen_batches(len(targets), CHUNK):
        basis = kernel(points.take(rows), centres) @ whiten
        normal += basis.T @ basis
        right += basis.T @ targets[rows]
    inverse = np.tril(lapack.dtrtri(cho_factor(normal, lower=True)[0], lower=1)[0])
    weights, to_leverage = whiten @ (inverse.T @ (inverse @ right)), (whiten @ inverse.T).astype(np.float32)
    left_out = np.empty_like(targets)
    for rows in gen_batches(len(targets), CHUNK):
        similarity = kernel(points.take(rows), centres)
        leverage = np.sum((similarity @ to_leverage) ** 2, axis=1, keepdims=True).clip(0, 0.999)
        left_out[rows] = (similarity @ weights - leverage * targets[rows]) / (1 - leverage)
    return weights, left_out
