"""Logistic regression on the network's embeddings."""

import numpy as np
from scipy.optimize import minimize
from scipy.special import log_softmax

# The network has learned its own labels by heart, so their embeddings look cleaner than new images' are.
_PENALTY = 1.0
_SMOOTHING = 0.05


def fit_head(embeddings: np.ndarray, codes: np.ndarray, n_classes: int) -> np.ndarray:
    """A (width + 1, classes) matrix, whose last row is a bias. A class need not have an image."""
    mean = embeddings.mean(axis=0)
    spread = np.sqrt(embeddings.var(axis=0).sum()) + 1e-12
    inputs = np.column_stack([(embeddings - mean) / spread, np.ones(len(codes))])
    truth = (1 - _SMOOTHING) * np.eye(n_classes)[codes] + _SMOOTHING / n_classes
    shape = (inputs.shape[1], n_classes)
    penalty = _PENALTY / n_classes

    def loss(flat: np.ndarray) -> tuple[float, np.ndarray]:
        chances = log_softmax(inputs @ flat.reshape(shape), axis=1)
        slope = inputs.T @ (np.exp(chances) - truth)
        return -np.sum(truth * chances) + penalty * flat @ flat / 2, slope.ravel() + penalty * flat

    best = minimize(loss, np.zeros(shape).ravel(), jac=True, method="L-BFGS-B", options={"maxiter": 200})
    weights = best.x.reshape(shape)[:-1] / spread
    return np.vstack([weights, best.x.reshape(shape)[-1] - mean @ weights])


def head_scores(head: np.ndarray, embeddings: np.ndarray) -> np.ndarray:
    """The logarithms of the classes' probabilities."""
    return log_softmax(embeddings @ head[:-1] + head[-1], axis=1)
