"""Early stopping on the reconstruction error of held-out images."""

import math

import numpy as np

from ..._errors import InputError
from ...backend import Array
from ..inference import reconstruction_errors
from ..machine import Machine
from ..variance import rescale, variances
from .batches import Batches, TrainingData
from .hyperparameters import Hyperparameters, Orientation

# An epoch counts as progress if it lowers the error of the last one that did by this share.
_TOLERANCE = 1e-3


def hold_out(data: TrainingData, fraction: float, seed: int) -> tuple[TrainingData, TrainingData]:
    """Split the images at random into those to train on and those to watch."""
    if data.n_rows < 2:
        raise InputError("early_stopping needs at least two images, to hold one out. Turn it off.")
    count = min(max(1, round(fraction * data.n_rows)), data.n_rows - 1)
    order = np.random.default_rng([seed, 0, 3]).permutation(data.n_rows)
    return data.subset(np.sort(order[count:])), data.subset(np.sort(order[:count]))


class EarlyStopping:
    """Scores each epoch, remembers the best one's Θ, and says when ``patience`` has run out."""

    def __init__(
        self, machine: Machine, settings: Hyperparameters, held_out: TrainingData, patience: int
    ) -> None:
        self._machine, self._settings, self._data, self._patience = machine, settings, held_out, patience
        self._batches = Batches(held_out, machine.action.n_inputs, settings.batch_size, machine.backend)
        self._best = self._snapshot()
        self._least, self._to_beat, self._waited = math.inf, math.inf, 0

    @property
    def exhausted(self) -> bool:
        return self._waited >= self._patience

    def watch(self) -> float:
        """Note the end of an epoch, and return its held-out error."""
        error = self._error()
        if error < self._least:
            self._least, self._best = error, self._snapshot()
        if error < self._to_beat:
            self._to_beat, self._waited = error * (1 - _TOLERANCE), 0
        else:
            self._waited += 1
        return error

    def rewind(self) -> None:
        """Give the machine the best epoch's Θ."""
        self._machine.parameters.flat[...] = self._machine.backend.asarray(self._best)

    def state(self) -> dict[str, np.ndarray]:
        return {"best": self._best, "standing": np.array([self._least, self._to_beat, self._waited])}

    def restore(self, state: dict[str, np.ndarray]) -> None:
        self._least, self._to_beat, waited = state["standing"].tolist()
        self._best, self._waited = state["best"], int(waited)

    def _snapshot(self) -> np.ndarray:
        return self._machine.backend.to_numpy(self._machine.parameters.flat).copy()

    def _error(self) -> float:
        machine, backend = self._machine, self._machine.backend
        learned = machine.parameters.layout.variances > 0
        total = backend.zeros(1)
        for place, images in self._batches.in_order(np.arange(self._data.n_rows)):
            total += backend.xp.sum(self._errors(place, rescale(machine, images, images)))
        error = float(total[0]) / (self._data.n_rows * machine.n_units)
        return error * float(variances(machine).mean()) if learned else error

    def _errors(self, place: slice, images: Array) -> Array:
        machine, orientation = self._machine, self._settings.orientation
        if orientation is Orientation.INFERRED:
            return machine.backend.xp.min(reconstruction_errors(machine, images).errors, axis=1)
        if self._data.orientations is not None:
            s = machine.backend.indices(self._data.orientations[place])
        else:
            s = machine.repeated(0 if orientation is Orientation.RANDOM else None, images.shape[0])
        visible = machine.upright(images, s)
        return machine.backend.squared_norms(
            machine.visible_mean(machine.hidden_from(visible, s), s) - visible
        )
