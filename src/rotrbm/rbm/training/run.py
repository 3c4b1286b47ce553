"""A whole fit: a trainer, its data, its stopping rule and its history."""

from collections.abc import Iterator
from typing import Any

import numpy as np

from .batches import TrainingData
from .loop import Trainer
from .stopping import EarlyStopping


class Run:
    """``state()`` and ``history`` are all that an identical run needs to go on from an epoch's end."""

    def __init__(self, trainer: Trainer, data: TrainingData, stopping: EarlyStopping | None = None) -> None:
        self.trainer, self.data, self._stopping = trainer, data, stopping
        self.history: list[dict[str, Any]] = []

    def until(self, n_epochs: int) -> Iterator[dict[str, Any]]:
        """Train until the history has ``n_epochs`` records, yielding each but one that stops it early."""
        stopping = self._stopping
        for record in self.trainer.epochs(self.data, n_epochs - len(self.history)):
            if stopping is not None:
                record["validation_error"] = stopping.watch()
            self.history.append(record)
            if stopping is not None and stopping.exhausted:
                break
            yield record
        if stopping is not None:
            stopping.rewind()

    def state(self) -> dict[str, np.ndarray]:
        trainer = self.trainer
        state = trainer.state() | {
            "parameters": trainer.backend.to_numpy(trainer.machine.parameters.flat).copy()
        }
        if trainer.orientations is not None:
            state["orientations"] = trainer.orientations
        return state if self._stopping is None else state | self._stopping.state()

    def restore(self, state: dict[str, np.ndarray], history: list[dict[str, Any]]) -> None:
        trainer = self.trainer
        trainer.restore(state)
        trainer.machine.parameters.flat[...] = trainer.backend.asarray(state["parameters"])
        trainer.orientations = state.get("orientations")
        if self._stopping is not None:
            self._stopping.restore(state)
        self.history = list(history)
