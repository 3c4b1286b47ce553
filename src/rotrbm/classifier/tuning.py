"""Learning, from many labels, how much each branch of the features and the graph should count."""

import numpy as np

from .calibration import sharpness
from .ridge import Kernel, Points, solve, squared_distances

GRAPH_WEIGHT = 0.3
_LEAST_LABELS, _LEAST_IN_A_CLASS, _MOST_LABELS = 120, 10, 1_200
_FACTOR = 3
_LEAST_GAIN = 0.01  # of the loss: less is as likely to be chance


def choose_kernel(
    points: Points, targets: np.ndarray, gamma: float, branches: list[slice], rng: np.random.Generator
) -> Kernel:
    """Change one weight at a time, for as long as that lowers the leave-one-out loss."""
    gammas = np.full(points.features.shape[1], gamma, np.float32)
    if len(targets) < max(_LEAST_LABELS, _LEAST_IN_A_CLASS * targets.shape[1]):
        return Kernel(gammas, GRAPH_WEIGHT)
    some = rng.permutation(len(targets))[:_MOST_LABELS]
    (features, places), targets = points.take(some), targets[some]
    distances = [squared_distances(features[:, part], features[:, part], gammas[part]) for part in branches]
    on_graph, codes = GRAPH_WEIGHT * places @ places.T, targets.argmax(axis=1)

    def loss(factors: np.ndarray) -> float:
        exponent = sum(factor * part for factor, part in zip(factors, distances, strict=False))
        return sharpness(
            solve(np.exp(-np.minimum(exponent, 30)) + factors[-1] * on_graph, targets)[1], codes
        )[1]

    factors = np.ones(len(branches) + 1, np.float32)
    least = loss(factors)
    for which in reversed(range(len(factors))):
        for step in (1 / _FACTOR, _FACTOR) if which < len(branches) else (1 / _FACTOR**2,):
            before = factors[which]
            for _ in range(2):
                trial = factors.copy()
                trial[which] *= step
                if (value := loss(trial)) > (1 - _LEAST_GAIN) * least:
                    break
                factors, least = trial, value
            if factors[which] != before:
                break
    for factor, part in zip(factors, branches, strict=False):
        gammas[part] *= factor
    return Kernel(gammas, GRAPH_WEIGHT * float(factors[-1]))
