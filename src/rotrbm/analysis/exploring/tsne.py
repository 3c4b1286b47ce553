"""t-SNE (van der Maaten and Hinton, 2008), with the exact repulsion.

For the few thousand points of a map, summing over all pairs in a kernel is quicker than walking a tree.
"""

from functools import partial

import numpy as np
from scipy import sparse

from ..._neighbours import nearest
from ..._parallel import ordered_map
from ...kernels import fused

_EXAGGERATION, _STEPS = 12, 250
_PAIRS_AT_ONCE = 2**23  # fewer are not worth a thread


def tsne(points: np.ndarray, start: np.ndarray, perplexity: float) -> np.ndarray:
    """Positions (n, 2) for ``points``, from ``start``. The schedule is that of scikit-learn's ``TSNE``."""
    n, links = len(points), affinities(points, perplexity)
    places, rate = np.array(start.T, np.float32, order="C"), max(n / _EXAGGERATION / 4, 50)
    rows = max(1, _PAIRS_AT_ONCE // n)
    for exaggeration, momentum in ((_EXAGGERATION, 0.5), (1, 0.8)):
        velocity, gains = np.zeros_like(places), np.ones_like(places)
        for _ in range(_STEPS):
            on_rows = partial(_forces, places, links.indptr, links.indices, links.data, rows)
            forces = np.concatenate(list(ordered_map(on_rows, range(0, n, rows))), axis=1)
            gradient = 4 * (exaggeration * forces[:2] - forces[2:4] / forces[4].sum())
            gains = np.maximum(np.where(velocity * gradient < 0, gains + 0.2, gains * 0.8), 0.01)
            velocity = momentum * velocity - rate * gains * gradient
            places += velocity
    return places.T


def affinities(points: np.ndarray, perplexity: float) -> sparse.csr_array:
    """The joint probabilities p_ij, among each point's 3 × ``perplexity`` nearest others."""
    n = len(points)
    count = min(n - 1, int(3 * perplexity + 1))
    found, distances = nearest(points, points, count + 1)
    others = np.argsort(found == np.arange(n)[:, None], axis=1, kind="stable")[:, :count]
    squares = np.take_along_axis(distances, others, axis=1) ** 2
    squares -= squares[:, :1]
    squares /= squares.mean(axis=1, keepdims=True) + 1e-30
    log_precision = np.zeros((n, 1))
    for step in 8 / 2 ** np.arange(20):  # bisection, until each row has the entropy that is asked for
        energies = squares * np.exp(log_precision)
        chances = np.exp(-energies)
        total = chances.sum(axis=1, keepdims=True)
        entropy = np.log(total) + (chances * energies).sum(axis=1, keepdims=True) / total
        log_precision += np.where(entropy > np.log(perplexity), step, -step)
    columns = np.take_along_axis(found, others, axis=1).ravel()
    given = sparse.csr_array(((chances / total).ravel(), columns, np.arange(n + 1) * count), (n, n))
    return sparse.csr_array((given + given.T) / (2 * n), dtype=np.float32)


@fused("tsne")
def _forces(
    places: np.ndarray, starts: np.ndarray, others: np.ndarray, chances: np.ndarray, count: int, first: int
) -> np.ndarray:
    """For ``count`` points from ``first``: the attraction in x and y, the repulsion in both, and Σ_j q_ij."""
    rows, n = slice(first, first + count), places.shape[1]
    apart = places[:, rows, None] - places[:, None]
    likeness = 1 / (1 + np.sum(apart**2, axis=0))
    linked = sparse.csr_array((chances, others, starts), (n, n))[rows].toarray()
    pull, push = (np.sum(apart * likeness * weights, axis=2) for weights in (linked, likeness))
    return np.vstack([pull, push, likeness.sum(axis=1) - 1])
