"""What changes from one epoch to the next. Epochs count from 0."""

import math

from .hyperparameters import Hyperparameters

_WARM_UP_EPOCHS = 5

SCHEDULES = {
    "constant": lambda done: 1.0,
    "linear": lambda done: 1 - done,
    "cosine": lambda done: (1 + math.cos(math.pi * done)) / 2,
}


def momentum(settings: Hyperparameters, epoch: int) -> float:
    """Section VI-A: low for five epochs, then high."""
    return settings.initial_momentum if epoch < _WARM_UP_EPOCHS else settings.momentum


def learning_rate(settings: Hyperparameters, epoch: int) -> float:
    """The scheduled rate. Epochs past the planned number keep the last one's."""
    planned = max(settings.n_epochs, 1)
    return settings.learning_rate * SCHEDULES[settings.schedule](min(epoch, planned - 1) / planned)


def infers_orientations(settings: Hyperparameters, epoch: int) -> bool:
    """Whether this epoch searches, or reuses the last orientations.

    Assignments settle as training goes on, so lazy inference widens the gap between searches in step.
    """
    if not settings.lazy_inference:
        return True
    due = 0
    while due < epoch:
        due += 1 + due // 5
    return due == epoch
