"""How much the network counts beside the kernel.

The probabilities of the two are multiplied, each raised to a power. A power of 0 silences the network.
"""

import numpy as np
from scipy.optimize import minimize
from scipy.special import log_softmax, softmax

KERNEL_ALONE = np.array([1.0, 0.0])
_MOST_POWER = 2.0
# So that one confident mistake cannot rule a class out.
_LEAST_CHANCE = 1e-4
# It holds the powers near those of the kernel alone until the labels say otherwise.
_PENALTY = 1.0
_FOLDS = 10


def blend(chances: np.ndarray, scores: np.ndarray, powers: np.ndarray) -> np.ndarray:
    """Of the kernel's ``chances`` and the network's ``scores``, which are logarithms of probabilities."""
    return softmax(_evidence(chances, scores) @ powers, axis=1)


def choose_powers(chances: np.ndarray, scores: np.ndarray, codes: np.ndarray) -> np.ndarray:
    """Those under which the true ``codes`` of held-out images are likeliest."""
    evidence = _evidence(chances, scores)
    is_true = np.eye(chances.shape[1])[codes]

    def loss(powers: np.ndarray) -> tuple[float, np.ndarray]:
        blended = log_softmax(evidence @ powers, axis=1)
        slope = np.einsum("nc,ncp->p", np.exp(blended) - is_true, evidence)
        offset = powers - KERNEL_ALONE
        return -np.sum(is_true * blended) + _PENALTY * offset @ offset / 2, slope + _PENALTY * offset

    return minimize(loss, KERNEL_ALONE, jac=True, bounds=[(0, _MOST_POWER)] * 2).x


def cross_fitted(chances: np.ndarray, scores: np.ndarray, codes: np.ndarray) -> np.ndarray:
    """Each image's blend, with powers that other images chose."""
    folds = np.arange(len(codes)) % _FOLDS
    blended = np.empty_like(chances)
    for fold in np.unique(folds):
        own = folds == fold
        powers = choose_powers(chances[~own], scores[~own], codes[~own])
        blended[own] = blend(chances[own], scores[own], powers)
    return blended


def _evidence(chances: np.ndarray, scores: np.ndarray) -> np.ndarray:
    return np.stack([np.log(chances + _LEAST_CHANCE), scores], axis=2)
