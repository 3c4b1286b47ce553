"""What all single-layer models can do."""

from typing import Any

import numpy as np

from ..backend import Array
from ..core.machine import Machine
from ..core.pseudolikelihood import pseudo_likelihood
from ._fitting import TrainableRBM
from ._generative import GenerativeRBM
from ._images import is_dask
from ._likelihood import ScoringRBM


class BaseRBM(TrainableRBM, GenerativeRBM, ScoringRBM):
    """Encoding, on top of training, generating and scoring."""

    def transform(self, X: Any) -> np.ndarray:
        """The hidden units' activation probabilities, float32 (n, n_components); lazily, of a Dask array."""
        if is_dask(X):
            return self._transform_lazily(X)
        return self._apply(self._check_images(X), self._features, label="Encoding")

    def reconstruct(self, X: Any) -> np.ndarray:
        """Each image as the model rebuilds it from its features, in the shape and orientation of ``X``.

        uint8 images come back in [0, 1]. Pixels that the model does not see come back as 0, or for
        Gaussian units as the mean.
        """

        def mean_field(machine: Machine, visible: Array, s: Array | None) -> Array:
            return machine.to_frame(machine.visible_mean(machine.hidden_from(visible, s), s), s)

        X = self._check_images(X)
        return self._as_images(self._apply(X, mean_field), X)

    def gibbs(self, X: Any) -> np.ndarray:
        """One step of Gibbs sampling from each image, at its own orientation. Each call draws new noise."""
        X = self._check_images(X)
        noise = self._fresh_noise()

        def step(machine: Machine, visible: Array, s: Array | None) -> Array:
            hidden = machine.sample_hidden(machine.hidden_from(visible, s), noise)
            return machine.sample_visible(machine.to_frame(machine.visible_mean(hidden, s), s), noise)

        return self._as_images(self._apply(X, step), X)

    def score_samples(self, X: Any) -> np.ndarray:
        """How well the model explains each image, at its own orientation; higher is better.

        For Bernoulli units this is the pseudo-likelihood, as in scikit-learn's ``BernoulliRBM`` but
        deterministic. For Gaussian units it is the negative free energy.
        """

        def score(machine: Machine, visible: Array, s: Array | None) -> Array:
            return (
                -machine.free_energy(visible, s)
                if machine.gaussian
                else pseudo_likelihood(machine, visible, s)
            )

        return self._apply(self._check_images(X), score)

    def _features(self, machine: Machine, visible: Array, s: Array | None) -> Array:
        return machine.hidden_from(visible, s)
