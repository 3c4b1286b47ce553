"""A two-dimensional map of features, by t-SNE (van der Maaten and Hinton, 2008).

For the few thousand points of a map, a kernel that sums the exact repulsion over all pairs is about five
times as fast as openTSNE's tree, and its maps are as faithful. That is why no library is used here.
"""

from functools import partial

import numpy as np
from scipy import sparse
from sklearn.decomposition import PCA
from sklearn.neighbors import NearestNeighbors

from ..._neighbours import nearest
from ..._parallel import ordered_map
from ...kernels import fused

_DIMENSIONS = 64
_LEAST_FOR_TSNE = 8
_PERPLEXITY = 25
_EXAGGERATION = 12
_STEPS = 250  # with the exaggeration, and again without it
_PAIRS_AT_ONCE = 2**23  # fewer are not worth a thread
_CELLS_PER_POINT = 2.2


def embed(features: np.ndarray, *, max_samples: int = 5_000, random_state: int = 0) -> np.ndarray:
    """Positions in the unit square, (n, 2), at which alike images lie close together.

    It is t-SNE, so only nearness means something: not the axes, and not the gaps between groups.

    Parameters
    ----------
    features : ndarray of shape (n, n_features)
    max_samples : int, default=5_000
        Of more rows, a random sample is laid out. Each other row is put at its nearest in the sample.
    random_state : int, default=0
    """
    positions, owners = _lay_out(np.asarray(features, np.float32), max_samples, random_state)
    return positions[owners]


def shared_cells(features: np.ndarray, most: int, aspect: float, seed: int) -> np.ndarray:
    """A grid cell for each row. At most ``most`` rows have their own, and each other shares its nearest's."""
    positions, owners = _lay_out(features, most, seed)
    return to_cells(positions, aspect)[owners]


def to_cells(positions: np.ndarray, aspect: float = 1.0) -> np.ndarray:
    """A grid cell of its own for each position, as near to it as is free, so that no thumbnails overlap.

    The positions are stretched to fill a grid that is ``aspect`` (at least 1) times as wide as high.
    """
    spans = np.ptp(positions, axis=0)
    unit = (positions - positions.min(axis=0)) / np.where(spans > 0, spans, 1) / [1, aspect]
    side = int(np.ceil(np.sqrt(_CELLS_PER_POINT * aspect * len(unit))))
    steps = np.indices((2 * side + 1, 2 * side + 1)).reshape(2, -1).T - side
    steps = steps[np.argsort((steps**2).sum(axis=1), kind="stable")]
    taken = np.zeros((3 * side + 1, 3 * side + 1), bool)
    cells = np.rint(unit * side).astype(int) + side
    for row in np.random.default_rng(0).permutation(len(cells)):
        for reach in (64, len(steps)):  # most find a free cell nearby
            candidates = cells[row] + steps[:reach]
            free = np.flatnonzero(~taken[candidates[:, 0], candidates[:, 1]])
            if len(free):
                break
        cells[row] = candidates[free[0]]
        taken[tuple(cells[row])] = True
    return cells - cells.min(axis=0)


def _lay_out(features: np.ndarray, most: int, seed: int) -> tuple[np.ndarray, np.ndarray]:
    """The positions of at most ``most`` rows, and for every row the number of the nearest of those."""
    sample = features
    owners = np.arange(len(features))
    if len(features) > most:
        sample = features[np.random.default_rng(seed).choice(len(features), most, replace=False)]
        owners = nearest(features, sample, 1)[0][:, 0]
    if not np.ptp(sample, axis=0).any():
        return np.full((len(sample), 2), 0.5), owners
    pca = PCA(min(_DIMENSIONS, *sample.shape), random_state=seed).set_output(transform="default")
    points = pca.fit_transform(sample)
    points = np.pad(points / points[:, 0].std(), ((0, 0), (0, 1)))  # one feature gives one component
    positions = points[:, :2]
    if len(sample) >= _LEAST_FOR_TSNE:
        jitter = np.random.default_rng(seed).normal(0, 0.01, positions.shape)
        positions = _tsne(points, 1e-4 * (positions + jitter)).astype(float)
    return (positions - positions.min(axis=0)) / np.ptp(positions, axis=0).max(), owners


def _tsne(points: np.ndarray, start: np.ndarray) -> np.ndarray:
    """Positions (n, 2) for ``points``, from ``start``. The schedule is that of scikit-learn's ``TSNE``."""
    n = len(points)
    links = affinities(points, min(_PERPLEXITY, (n - 1) / 3))
    places = np.array(start.T, np.float32, order="C")
    rate = max(n / _EXAGGERATION / 4, 50)
    rows = max(1, _PAIRS_AT_ONCE // n)
    on_rows = partial(_forces, places, links.indptr, links.indices, links.data, rows)
    for exaggeration, momentum in ((_EXAGGERATION, 0.5), (1, 0.8)):
        velocity = np.zeros_like(places)
        gains = np.ones_like(places)
        for _ in range(_STEPS):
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
    distances, others = NearestNeighbors(n_neighbors=count, algorithm="brute").fit(points).kneighbors()
    squares = distances**2 - distances[:, :1] ** 2
    squares /= squares.mean(axis=1, keepdims=True) + 1e-30
    log_precision = np.zeros((n, 1))
    for step in 8 / 2 ** np.arange(20):  # bisection, until each row has the entropy that is asked for
        energies = squares * np.exp(log_precision)
        chances = np.exp(-energies)
        total = chances.sum(axis=1, keepdims=True)
        entropy = np.log(total) + (chances * energies).sum(axis=1, keepdims=True) / total
        log_precision += np.where(entropy > np.log(perplexity), step, -step)
    given = sparse.csr_array(((chances / total).ravel(), others.ravel(), np.arange(n + 1) * count), (n, n))
    return sparse.csr_array((given + given.T) / (2 * n), dtype=np.float32)


@fused("tsne")
def _forces(
    places: np.ndarray, starts: np.ndarray, others: np.ndarray, chances: np.ndarray, count: int, first: int
) -> np.ndarray:
    """For ``count`` points from ``first``: the attraction in x and y, the repulsion in both, and Σ_j q_ij."""
    rows = slice(first, first + count)
    apart = places[:, rows, None] - places[:, None]
    likeness = 1 / (1 + np.sum(apart**2, axis=0))
    linked = sparse.csr_array((chances, others, starts), (places.shape[1],) * 2)[rows].toarray()
    pull, push = (np.sum(apart * likeness * weights, axis=2) for weights in (linked, likeness))
    return np.vstack([pull, push, likeness.sum(axis=1) - 1])
