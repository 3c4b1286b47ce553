"""A two-dimensional map of features."""

import numpy as np
from sklearn.decomposition import PCA

from ..._neighbours import nearest
from .tsne import tsne

_DIMENSIONS = 64
_LEAST_FOR_TSNE = 8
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
    features = np.asarray(features, np.float32)
    if len(features) <= max_samples:
        return _lay_out(features, random_state)
    sample = features[np.random.default_rng(random_state).choice(len(features), max_samples, replace=False)]
    return _lay_out(sample, random_state)[nearest(features, sample, 1)[0][:, 0]]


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
        for reach in (64, len(steps)):
            candidates = cells[row] + steps[:reach]
            free = np.flatnonzero(~taken[candidates[:, 0], candidates[:, 1]])
            if len(free):
                break
        cells[row] = candidates[free[0]]
        taken[tuple(cells[row])] = True
    return cells - cells.min(axis=0)


def shared_cells(features: np.ndarray, most: int, aspect: float, seed: int) -> np.ndarray:
    """A grid cell for each row. At most ``most`` rows have their own, and each other shares its nearest's."""
    if len(features) <= most:
        return to_cells(_lay_out(features, seed), aspect)
    sample = features[np.random.default_rng(seed).choice(len(features), most, replace=False)]
    return to_cells(_lay_out(sample, seed), aspect)[nearest(features, sample, 1)[0][:, 0]]


def _lay_out(features: np.ndarray, seed: int) -> np.ndarray:
    n = len(features)
    if not np.ptp(features, axis=0).any():
        return np.full((n, 2), 0.5)
    pca = PCA(min(_DIMENSIONS, *features.shape), random_state=seed).set_output(transform="default")
    points = pca.fit_transform(features)
    points = np.pad(points / points[:, 0].std(), ((0, 0), (0, 1)))
    if n < _LEAST_FOR_TSNE:
        return _to_unit_square(points[:, :2])
    start = 1e-4 * (points[:, :2] + np.random.default_rng(seed).normal(0, 0.01, (n, 2)))
    return _to_unit_square(tsne(points, start, min(25, (n - 1) / 3)).astype(float))


def _to_unit_square(positions: np.ndarray) -> np.ndarray:
    return (positions - positions.min(axis=0)) / (np.ptp(positions, axis=0).max() or 1)
