"""Free energies by orientation, and log Z by enumeration."""

import math
from collections.abc import Sequence

import numpy as np
from scipy.special import logsumexp

from ..backend import Array
from .machine import Machine

_VALUES_PER_BLOCK = 2**19


def free_energies(machine: Machine, images: Array, elements: Sequence[int | None]) -> Array:
    """F(x, s) of flat images, with a column for each of ``elements``."""
    each = (machine.repeated(element, images.shape[0]) for element in elements)
    return machine.backend.xp.stack(
        [machine.free_energy(machine.upright(images, s), s) for s in each], axis=1
    )


def count_states(machine: Machine) -> int:
    """How many terms the exact Z has: the states of the layer that has fewer."""
    hidden = (machine.n_pooled + 1) ** machine.n_hidden
    return hidden if machine.gaussian else min(hidden, 2**machine.n_units)


def exact_log_partition(machine: Machine, element: int | None) -> float:
    """log Z of one orientation, by listing one layer's states and summing the other layer out."""
    count = count_states(machine)
    over_visible = not machine.gaussian and count == 2**machine.n_units
    log_masses = _log_masses_of_visible if over_visible else _log_masses_of_hidden
    size = max(1, _VALUES_PER_BLOCK // (machine.n_pooled * max(machine.n_units, machine.n_hidden)))
    blocks = []
    for start in range(0, count, size):
        numbers = np.arange(start, min(start + size, count))
        masses = log_masses(machine, numbers, machine.repeated(element, len(numbers)))
        blocks.append(logsumexp(machine.backend.to_numpy(masses).astype(np.float64)))
    return float(logsumexp(blocks))


def _digits(numbers: np.ndarray, base: int, width: int) -> np.ndarray:
    return numbers[:, None] // base ** np.arange(width) % base


def _log_masses_of_visible(machine: Machine, numbers: np.ndarray, s: Array | None) -> Array:
    return -machine.free_energy(machine.backend.asarray(_digits(numbers, 2, machine.n_units)), s)


def _log_masses_of_hidden(machine: Machine, numbers: np.ndarray, s: Array | None) -> Array:
    """log Σ_x exp(−E(x, h)). A unit's digit is 0 if it is off, or else the view in which it is on."""
    backend, views = machine.backend, np.arange(1, machine.n_pooled + 1)
    on = _digits(numbers, machine.n_pooled + 1, machine.n_hidden)[:, None, :] == views[:, None]
    hidden = backend.asarray(on.reshape(-1, machine.n_hidden))
    inputs = machine.visible_input(hidden, s, backend.zeros(len(numbers), machine.n_units))
    if machine.gaussian:
        squares = backend.squared_norms(inputs) - backend.squared_norms(machine.visible_bias(s))
        visible = (squares + machine.n_units * math.log(2 * math.pi)) / 2
    else:
        visible = backend.xp.sum(backend.softplus(inputs), axis=1)
    return visible + machine.hidden_bias_term(hidden, s)
