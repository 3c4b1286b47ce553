"""Where images lie on the graph of their nearest neighbours, which needs no labels."""

import numpy as np
from scipy import sparse

from .._neighbours import nearest, neighbour_graph, spectrum

MOST_NODES = 6_000
_N_NEIGHBOURS, _N_VECTORS = 10, 150
_DIFFUSION = 0.97


def embed_nodes(nodes: np.ndarray, seed: int) -> np.ndarray:
    """Unit vectors whose products are the leading part of the diffusion kernel (I − 0.97 W)⁻²."""
    if len(nodes) < 3:
        return np.zeros((len(nodes), 1), np.float32)
    graph = neighbour_graph(nodes, min(_N_NEIGHBOURS, max(2, len(nodes) // 10)))
    values, vectors = spectrum(graph, min(_N_VECTORS, len(nodes) - 1), seed, padding=0)
    vectors = vectors / np.sqrt(graph.sum(axis=1))[:, None] / (1 - _DIFFUSION * values)
    return _unit(vectors - vectors.mean(axis=0))


def place(features: np.ndarray, nodes: np.ndarray, embedding: np.ndarray) -> np.ndarray:
    """Any image's place: the mean of its nearest nodes', whether or not it is one of them itself."""
    found, distances = nearest(features, nodes, min(_N_NEIGHBOURS, len(nodes)))
    weights = 1 / np.arange(1, found.shape[1] + 1) / (distances + 0.3 * distances[:, -1:] + 1e-12)
    starts = np.arange(0, found.size + 1, found.shape[1])
    mixing = sparse.csr_array((weights.ravel(), found.ravel(), starts), (len(features), len(nodes)))
    return _unit(mixing @ embedding)


def _unit(vectors: np.ndarray) -> np.ndarray:
    return (vectors / (np.linalg.norm(vectors, axis=1, keepdims=True) + 1e-20)).astype(np.float32)
