"""Nearest neighbours, and the sparse graph that they make."""

import numpy as np
from scipy import sparse
from scipy.sparse.linalg import eigsh
from sklearn.neighbors import NearestNeighbors

_MOST_SUGGESTED = 40


def nearest(queries: np.ndarray, reference: np.ndarray, count: int) -> tuple[np.ndarray, np.ndarray]:
    """The indices of each query's ``count`` nearest rows of ``reference``, and their distances."""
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
