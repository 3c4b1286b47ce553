"""Free energy and log-likelihood, with the orientation summed out."""

import math
from dataclasses import dataclass
from typing import Any

import numpy as np
from scipy.special import logsumexp, softmax

from .._errors import InputError
from ..core.annealing import annealed_log_partition
from ..core.likelihood import count_states, exact_log_partition, free_energies
from ..core.machine import Machine
from ._checks import check_choice, check_count, draw_seed
from ._generative import spread_angles
from ._machines import MachineRBM

_FEW_STATES, _MOST_STATES = 2**16, 2**26


@dataclass(frozen=True)
class LogLikelihood:
    """Natural logarithms of the images' probabilities, or for Gaussian units of their densities.

    Attributes
    ----------
    values : ndarray of shape (n,)
    error : float
        The standard error that the estimate of log Z gives ``mean``; 0 if it is exact. All images share
        it, so it does not shrink with their number. Past about 0.5 a few chains carry all the weight, and
        the values are probably too high by more than it says: raise ``n_steps``.
    exact : bool
        Whether Z was enumerated.
    """

    values: np.ndarray
    error: float
    exact: bool

    @property
    def mean(self) -> float:
        return float(self.values.mean())


class ScoringRBM(MachineRBM):
    """``free_energy`` and ``log_likelihood``."""

    def free_energy(self, X: Any, angles: Any = None) -> np.ndarray:
        """−log of the mean over orientations of exp(−F(x, s)): (n,), lower for likelier images.

        With ``angles``, one number or one per image, it is F(x, s) at the nearest orientation.
        """
        X = self._check_images(X)
        if angles is not None:
            self._require_orientation()
            degrees = spread_angles(angles, len(X))
            return self._apply(X, Machine.free_energy, degrees).astype(np.float64)
        energies = self._free_energies(self._machine(), X)
        return math.log(energies.shape[1]) - logsumexp(-energies, axis=1)

    def log_likelihood(
        self,
        X: Any,
        *,
        method: str = "auto",
        n_chains: int = 100,
        n_steps: int = 5000,
        random_state: Any = None,
    ) -> LogLikelihood:
        """log p(x), where p is the even mixture of the model's orientations.

        It is a true probability of binary images, or with Gaussian units a true density in the images' own
        units (uint8 counts as [0, 1]). There are two exceptions. A non-square image is scored as its padded
        square. And unless ``n_rotations`` is 1, 2 or 4, each orientation scores its own smoothed view of
        the inscribed disc, so the result ranks images but cannot be compared with that of a model that
        sees other views; ``TransformationInvariantRBM`` and ``DominantRBM`` stay exact.

        Parameters
        ----------
        X : array of images
        method : {"auto", "exact", "ais"}, default="auto"
            How to find Z. "auto" enumerates up to 2¹⁶ states, and otherwise uses annealed importance
            sampling.
        n_chains, n_steps : int, default=100 and 5000
            The number of annealing runs, and of temperatures in each.
        random_state : int, RandomState, Generator or None, default=None
            By default the model's seed, so every call finds the same Z.

        Returns
        -------
        LogLikelihood
            ``values`` for each image, their ``mean``, its standard ``error``, and whether it is ``exact``.
        """
        X = self._check_images(X)
        check_count("n_chains", n_chains, 2)
        check_count("n_steps", n_steps)
        machine = self._machine()
        exact, energies = _enumerates(machine, method), self._free_energies(machine, X)

        tied = machine.parameters.layout.tied
        elements = self._elements()[: 1 if tied else None]
        noise = machine.backend.noise(self.seed_ if random_state is None else draw_seed(random_state), 0, 4)
        log_partitions, errors = np.transpose(
            [
                (exact_log_partition(machine, element), 0.0)
                if exact
                else annealed_log_partition(machine, element, n_chains, n_steps, noise)
                for element in elements
            ]
        )
        joint = -energies - log_partitions - math.log(energies.shape[1])
        shares = 1 if tied else softmax(joint, axis=1).mean(axis=0)
        # Standardising divides each unit by its channel's scale; for Bernoulli units that is 1.
        log_jacobian = -machine.n_units * np.log(self.pixel_scale_, dtype=np.float64).mean()
        return LogLikelihood(
            logsumexp(joint, axis=1) + log_jacobian, float(np.linalg.norm(shares * errors)), exact
        )

    def _free_energies(self, machine: Machine, X: Any) -> np.ndarray:
        def on_chunk(place: slice, images: np.ndarray) -> np.ndarray:
            rows = machine.backend.asarray(self._to_rows(images))
            return machine.backend.to_numpy(free_energies(machine, rows, self._elements()))

        return self._map(X, on_chunk, self._chunk_size(machine)).astype(np.float64)


def _enumerates(machine: Machine, method: str) -> bool:
    check_choice("method", method, ("auto", "exact", "ais"))
    count = count_states(machine)
    if method == "exact" and count > _MOST_STATES:
        raise InputError(
            f"The exact likelihood of this model is a sum of 2^{math.log2(count):.0f} terms; the limit is "
            f'2^{math.log2(_MOST_STATES):.0f}. Use method="ais".'
        )
    return method == "exact" or (method == "auto" and count <= _FEW_STATES)
