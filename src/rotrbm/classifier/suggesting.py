"""Which images to label next."""

import numpy as np
from scipy.linalg import cholesky, solve_triangular

from .ridge import PENALTY, Kernel, Points

# A label may be of an odd image, or simply wrong, so it is taken to tell less than the fit assumes.
_LABEL_NOISE = 0.3


def most_informative(
    kernel: Kernel, labelled: Points, candidates: Points, doubt: np.ndarray, count: int
) -> list[int]:
    """Greedily, the candidates whose labels would tell most about the candidates that are in ``doubt``.

    Ridge regression is a Gaussian process, whose covariance needs no labels. A candidate is worth the
    variance that it would take from the others, so it is typical of many images and unlike those already
    labelled or chosen. A group of images that has no label yet is therefore found early.
    """
    covariance = kernel(candidates, candidates)
    if known := len(labelled.features):
        factor = cholesky(kernel(labelled, labelled) + PENALTY * np.eye(known), lower=True)
        explained = solve_triangular(factor.astype(np.float32), kernel(labelled, candidates), lower=True)
        covariance -= explained.T @ explained
    doubt = doubt.astype(np.float32)
    chosen: list[int] = []
    taken = np.zeros((count, len(doubt)), np.float32)  # the covariance less these rows' outer products
    variance, reach = covariance.diagonal().copy(), (covariance * covariance) @ doubt
    for number in range(count):
        worth = doubt * reach / (variance + _LABEL_NOISE)
        worth[chosen] = -np.inf
        chosen.append(best := int(worth.argmax()))
        earlier = taken[:number]
        row = (covariance[best] - earlier[:, best] @ earlier) / np.sqrt(max(variance[best], 0) + PENALTY)
        through = covariance @ (doubt * row) - (earlier @ (doubt * row)) @ earlier
        reach += row * (row * (doubt @ (row * row)) - 2 * through)
        variance -= row * row
        taken[number] = row
    return chosen
