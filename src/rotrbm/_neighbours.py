"""Nearest neighbours, and the sparse graph that they make."""

import numpy as np
from scipy import sparse
from scipy.sparse.linalg import eigsh
from sklearn.utils import gen_batches

from ._parallel import ordered_map

_SETTLING_ROUNDS = 10
_MOST_SUGGESTED = 40
_SPARE = 4  # candidates
_ROUNDING = 2e-6  # of a squared length: how far a product in single precision may be off
_SCORES_AT_ONCE = 2**22
_LEAST_QUERIES = 64
_MOST_QUERIES = 256


def nearest(queries: np.ndarray, reference: np.ndarray, count: int) -> tuple[np.ndarray, np.ndarray]:
    """The indices of each query's ``count`` nearest rows of ``reference``, and their distances.

    A product in single precision finds a few more candidates than are asked for, and their differences from
    the query then rank them. That is nearly twice as fast as scikit-learn's search in double precision, and
    how a product is rounded, which depends on the other queries, does not reach the result.
    """
    queries, reference = np.asarray(queries), np.asarray(reference)
    wanted = count + _SPARE
    if not (queries.dtype == reference.dtype == np.float32 and len(queries) and wanted < len(reference)):
        return _in_double_precision(queries, reference, count)
    mean = reference.mean(axis=0)
    centred = reference - mean
    halves = np.einsum("ij,ij->i", centred, centred) / 2

    def search(rows: slice) -> tuple[np.ndarray, np.ndarray]:
        own = queries[rows]
        shifted = own - mean
        scores = shifted @ centred.T
        np.subtract(halves, scores, out=scores)  # half the squared distance, less a constant for each query
        candidates = np.argpartition(scores, wanted - 1, axis=1)[:, :wanted]
        squares = np.empty(candidates.shape)
        for column, others in enumerate(candidates.T):
            differences = reference[others]
            differences -= own
            squares[:, column] = np.einsum("ij,ij->i", differences, differences)
        order = np.lexsort((candidates, squares))
        squares = np.take_along_axis(squares, order, axis=1)
        found, distances = np.take_along_axis(candidates, order[:, :count], axis=1), squares[:, :count] ** 0.5
        # In a tight group far from the mean, rounding may have kept a nearer row from being a candidate.
        rounding = _ROUNDING * (np.einsum("ij,ij->i", shifted, shifted) + squares[:, -1])
        unsure = ~(squares[:, -1] - squares[:, count - 1] > rounding)
        if unsure.any():
            found[unsure], distances[unsure] = _in_double_precision(own[unsure], reference, count)
        return found, distances

    size = min(max(_SCORES_AT_ONCE // len(reference), _LEAST_QUERIES), _MOST_QUERIES)
    parts = ordered_map(search, list(gen_batches(len(queries), size)))
    found, distances = map(np.concatenate, zip(*parts, strict=True))
    return found, distances


def _in_double_precision(
    queries: np.ndarray, reference: np.ndarray, count: int
) -> tuple[np.ndarray, np.ndarray]:
    from sklearn.neighbors import NearestNeighbors

    distances, found = NearestNeighbors(algorithm="brute").fit(reference).kneighbors(queries, count)
    return found, distances


def same_as(queries: np.ndarray, features: np.ndarray) -> np.ndarray:
    """For each query the row of ``features`` that is the same image, or -1."""
    found, distances = nearest(queries, features, 1)
    spread = np.sqrt(queries.var(axis=0).sum())
    return np.where(distances[:, 0] <= 0.005 * spread, found[:, 0], -1)


def neighbour_graph(features: np.ndarray, n_neighbors: int) -> sparse.csr_array:
    """Edges to each row's nearest others, weaker with rank, and doubled where the choice is mutual."""
    n = len(features)
    count = min(n_neighbors, n - 1)
    neighbours = nearest(features, features, count + 1)[0][:, 1:]
    weights = np.tile(1 / np.sqrt(np.arange(1, count + 1)), n)
    graph = sparse.csr_array((weights, (np.repeat(np.arange(n), count), neighbours.ravel())), shape=(n, n))
    return graph + graph.T


def spectrum(
    graph: sparse.csr_array, count: int, seed: int, padding: float = 0.2
) -> tuple[np.ndarray, np.ndarray]:
    """The ``count`` leading eigenvalues and eigenvectors of the normalised adjacency matrix."""
    n = graph.shape[0]
    degrees = graph.sum(axis=1)
    # Padding the degrees keeps a few stray images, cut off from the rest, from claiming an eigenvector.
    scale = sparse.diags_array(1 / np.sqrt(degrees + padding * degrees.mean()))
    normalised = scale @ graph @ scale
    if n <= 2 * count + 20:  # too few rows for the iterative solver, and few enough for a direct one
        values, vectors = np.linalg.eigh(normalised.toarray())
    else:
        start = np.random.default_rng(seed).random(n)
        values, vectors = eigsh(normalised, count, which="LA", v0=start, tol=1e-5)
    order = np.argsort(-values)[:count]
    return values[order], vectors[:, order]


def most_suggested(n_rows: int) -> int:
    return max(2, min(_MOST_SUGGESTED, n_rows // 10))


def modularity(graph: sparse.csr_array, labels: np.ndarray) -> float:
    """The share of edge weight inside clusters, less what chance would put there."""
    edges = graph.tocoo()
    total = graph.sum()
    inside = edges.data[labels[edges.row] == labels[edges.col]].sum()
    return float(inside / total - np.sum((np.bincount(labels, graph.sum(axis=1)) / total) ** 2))


def merged(graph: sparse.csr_array, labels: np.ndarray, count: int) -> np.ndarray:
    """``labels`` as at most ``count`` clusters. Each step joins the pair that is best for modularity."""
    labels = np.unique(labels, return_inverse=True)[1]
    while labels.max() >= count:
        members = _members(labels)
        between = (members.T @ graph @ members).toarray() / graph.sum()
        gains = between - np.outer(between.sum(axis=0), between.sum(axis=0))
        np.fill_diagonal(gains, -np.inf)
        kept, gone = np.unravel_index(gains.argmax(), gains.shape)
        labels = np.unique(np.where(labels == gone, kept, labels), return_inverse=True)[1]
    return labels


def settled(graph: sparse.csr_array, labels: np.ndarray) -> np.ndarray:
    """Each row moves to the cluster where it adds most to the modularity, for as long as none is emptied."""
    degrees = graph.sum(axis=1)
    for _ in range(_SETTLING_ROUNDS):
        members = _members(labels)
        by_chance = np.outer(degrees, degrees @ members) / degrees.sum()
        moved = ((graph @ members).toarray() - by_chance).argmax(axis=1)
        if np.array_equal(moved, labels) or len(np.unique(moved)) <= labels.max():
            break
        labels = moved
    return labels


def _members(labels: np.ndarray) -> sparse.csr_array:
    return sparse.csr_array((np.ones(len(labels)), (np.arange(len(labels)), labels)))
