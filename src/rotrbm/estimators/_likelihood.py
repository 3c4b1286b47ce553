"""Free energy and log-likelihood, with the orientation summed out."""

import math
from dataclasses import dataclass

import numpy as np
from scipy.special import logsumexp, softmax

from .._checks import check_choice
from .._errors import InputError
from .._rows import ImageRows
from ..rbm.annealing import annealed_log_partition
from ..rbm.likelihood import count_states, exact_log_partition, free_energies
from ..rbm.machine import Machine
from ._single_layer import SingleLayer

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


def energies_by_orientation(layer: SingleLayer, images: ImageRows) -> np.ndarray:
    machine, elements = layer.machine, layer.variant.elements
    return layer.map(images, lambda place, chunk, rows: free_energies(machine, rows, elements)).astype(float)


def log_likelihood(
    layer: SingleLayer, images: ImageRows, method: str, n_chains: int, n_steps: int, seed: int
) -> LogLikelihood:
    machine, tied = layer.machine, layer.machine.parameters.layout.tied
    exact, energies = _enumerates(machine, method), energies_by_orientation(layer, images)
    elements, noise = layer.variant.elements[: 1 if tied else None], machine.backend.noise(seed, 0, 4)
    if exact:
        estimates = [(exact_log_partition(machine, element), 0.0) for element in elements]
    else:
        estimates = [annealed_log_partition(machine, one, n_chains, n_steps, noise) for one in elements]
    log_partitions, errors = np.transpose(estimates)
    joint = -energies - log_partitions - math.log(energies.shape[1])
    shares = 1 if tied else softmax(joint, axis=1).mean(axis=0)
    # Standardising divides each unit by its channel's scale; for Bernoulli units that is 1.
    log_jacobian = -machine.n_units * np.log(layer.scale, dtype=np.float64).mean()
    error = float(np.linalg.norm(shares * errors))
    return LogLikelihood(logsumexp(joint, axis=1) + log_jacobian, error, exact)


def _enumerates(machine: Machine, method: str) -> bool:
    check_choice("method", method, ("auto", "exact", "ais"))
    count = count_states(machine)
    if method == "exact" and count > _MOST_STATES:
        raise InputError(
            f"The exact likelihood of this model is a sum of 2^{math.log2(count):.0f} terms; the limit is "
            f'2^{math.log2(_MOST_STATES):.0f}. Use method="ais".'
        )
    return method == "exact" or (method == "auto" and count <= _FEW_STATES)
