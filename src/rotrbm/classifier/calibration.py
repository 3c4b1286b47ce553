"""From ridge scores to probabilities, fitted on scores that did not see their own labels."""

import numpy as np
from scipy.optimize import minimize, minimize_scalar
from scipy.special import log_softmax, softmax

# With few labels the sharpness stays near this. On the benchmarks' training splits it settles at 7 to 11.
_USUAL_SHARPNESS, _PRIOR_WEIGHT = 10.0, 2.0
_LABELS_FOR_MIXING = 15  # a class
_MIXING_PENALTY = 3.0


def sharpness(scores: np.ndarray, codes: np.ndarray) -> tuple[float, float]:
    """The β for which softmax(β × scores) fits best, and its mean loss."""

    def loss(log_beta: float) -> float:
        chances = log_softmax(np.exp(log_beta) * scores, axis=1)[np.arange(len(codes)), codes]
        return -chances.sum() + _PRIOR_WEIGHT * (log_beta - np.log(_USUAL_SHARPNESS)) ** 2

    best = minimize_scalar(loss, bounds=(0, 4), method="bounded", options={"xatol": 0.01})
    return float(np.exp(best.x)), float(best.fun / max(len(codes), 1))


def calibrate(scores: np.ndarray, codes: np.ndarray) -> np.ndarray:
    """A (classes + 1, classes) matrix, whose last row is a bias, that turns scores into logits.

    With enough labels, classes may borrow from one another's scores. That wins back a class which lies
    between two others, as a phase of the cell cycle does, and which ridge regression alone would mask.
    """
    count = scores.shape[1]
    beta, start = sharpness(scores, codes)[0], np.eye(count + 1, count)
    if len(codes) < _LABELS_FOR_MIXING * count:
        return beta * start
    inputs, truth = np.column_stack([beta * scores, np.ones(len(scores))]), np.eye(count)[codes]

    def loss(flat: np.ndarray) -> tuple[float, np.ndarray]:
        change = flat.reshape(start.shape)
        chances = log_softmax(inputs @ (start + change), axis=1)
        slope = inputs.T @ (np.exp(chances) - truth) + 2 * _MIXING_PENALTY * count * change
        return -np.sum(truth * chances) + _MIXING_PENALTY * count * flat @ flat, slope.ravel()

    change = minimize(loss, np.zeros(start.size), jac=True, method="L-BFGS-B", options={"maxiter": 50}).x
    return (start + change.reshape(start.shape)) * np.append(np.full(count, beta), 1)[:, None]


def probabilities(scores: np.ndarray, calibration: np.ndarray, n_tested: int) -> np.ndarray:
    """No class is surer than ``n_tested`` right answers could show (Laplace's rule of succession)."""
    doubt = 1 / (n_tested + 2)
    chances = softmax(scores @ calibration[:-1] + calibration[-1], axis=1)
    return (1 - doubt) * chances + doubt / scores.shape[1]
