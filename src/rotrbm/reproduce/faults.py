"""IRI-RBM with orientation errors injected into its training."""

from collections.abc import Iterator
from typing import Any, Self

import numpy as np
from numpy.typing import ArrayLike

from ..backend import Array
from ..estimators import ImagesLike, RotationInvariantRBM, fit_with
from ..rbm.inference import Search
from ..rbm.training import Trainer, TrainingData

SHARE = 0.5


def faulty_epochs(n_epochs: int) -> range:
    """From a fifth to two fifths of the way through."""
    return range(max(1, n_epochs // 5), max(2, 2 * n_epochs // 5))


class _FaultyTrainer(Trainer):
    def epochs(self, data: TrainingData, count: int) -> Iterator[dict[str, Any]]:
        """Also record how many images have the orientation that they had just before the errors."""
        self._rng = np.random.default_rng(self.settings.seed)
        reference = None
        for record in super().epochs(data, count):
            if self.epoch == faulty_epochs(count).start:
                reference = self.orientations
            yield record | {
                "agreement": None if reference is None else float(np.mean(self.orientations == reference))
            }

    def choose_orientations(self, search: Search) -> Array:
        s = super().choose_orientations(search)
        if self.epoch not in faulty_epochs(self.settings.n_epochs):
            return s
        n, n_views = search.errors.shape
        shifts = self._rng.integers(1, n_views, n) * (self._rng.random(n) < SHARE)
        return (s + self.backend.indices(shifts)) % n_views


class FaultyRBM(RotationInvariantRBM):
    """Half of the images get a wrong orientation, drawn anew at each visit, during ``faulty_epochs``."""

    def fit(self, X: ImagesLike, y: object = None, angles: ArrayLike | None = None) -> Self:
        fit_with(self, X, angles, trainer=_FaultyTrainer)
        return self
