"""Chains that cool from independent pixels to the model: for samples, and for log Z (Neal 2001).

At inverse temperature β they follow p_β(x, h) ∝ exp(−β E(x, h) − (1 − β) E_0(x)). E_0 is the energy of
independent pixels with biases ``base``; the nearer those are to the model's means, the shorter the path.
All chains of a call have one orientation, ``element``.
"""

import math

import numpy as np
from scipy.special import logit, logsumexp

from ..backend import Array, Noise
from .machine import Machine

_PILOT_CHAINS, _PILOT_STEPS = 64, 50
_LEAST_RATE = 0.01


def draw(machine: Machine, element: int | None, n: int, steps: int, noise: Noise) -> Array:
    """The last visible means of ``n`` independent chains, which cool for the first half of ``steps``."""
    base, s = _base_biases(machine, element, noise), machine.repeated(element, n)
    mean = _independent_means(machine, base, n)
    for step in range(1, steps + 1):
        inputs = machine.inputs_from(machine.sample_visible(mean, noise), s)
        _gibbs_means(machine, inputs, s, min(1, 2 * step / steps), base, noise, mean)
    return mean


def annealed_log_partition(
    machine: Machine, element: int | None, n: int, steps: int, noise: Noise
) -> tuple[float, float]:
    """log Z by annealed importance sampling, and its standard error by the delta method."""
    backend = machine.backend
    base, s = _base_biases(machine, element, noise), machine.repeated(element, n)
    mean, log_weights = _independent_means(machine, base, n), np.zeros(n)
    for step in range(steps):
        before, beta = step / steps, (step + 1) / steps
        visible = machine.sample_visible(mean, noise)
        inputs = machine.inputs_from(visible, s)
        units = inputs.reshape(n, machine.n_pooled, machine.n_hidden)
        gain = machine.log_hidden_sum(beta * units) - machine.log_hidden_sum(before * units)
        gain += (_base_energy(machine, visible, base) - machine.visible_energy(visible, s)) / steps
        log_weights += backend.to_numpy(gain)
        _gibbs_means(machine, inputs, s, beta, base, noise, mean)

    log_mean = logsumexp(log_weights) - math.log(n)
    error = np.std(np.exp(log_weights - log_mean), ddof=1) / math.sqrt(n)
    return float(_base_log_partition(machine, base) + log_mean), float(error)


def _gibbs_means(
    machine: Machine, inputs: Array, s: Array | None, beta: float, base: Array, noise: Noise, out: Array
) -> None:
    """From hidden ``inputs``, sample h under p_β and write the means of x given h."""
    inputs *= beta
    machine.visible_input(machine.sample_hidden(machine.activate_hidden(inputs), noise), s, out)
    if beta < 1:
        out *= beta
        out += (1 - beta) * base
    machine.activate_visible(out)


def _base_biases(machine: Machine, element: int | None, noise: Noise) -> Array:
    """Independent pixels with roughly the model's means, from a short run of its own."""
    backend, s = machine.backend, machine.repeated(element, _PILOT_CHAINS)
    flat = backend.zeros(1, machine.n_units)
    mean = _independent_means(machine, flat, _PILOT_CHAINS)
    for _ in range(_PILOT_STEPS):
        _gibbs_means(
            machine, machine.inputs_from(machine.sample_visible(mean, noise), s), s, 1, flat, noise, mean
        )
    rates = backend.to_numpy(mean).mean(axis=0, keepdims=True)
    return backend.asarray(rates if machine.gaussian else logit(np.clip(rates, _LEAST_RATE, 1 - _LEAST_RATE)))


def _independent_means(machine: Machine, base: Array, n: int) -> Array:
    return machine.activate_visible(machine.backend.zeros(n, machine.n_units) + base)


def _base_energy(machine: Machine, visible: Array, base: Array) -> Array:
    if machine.gaussian:
        return machine.backend.squared_norms(visible - base) / 2
    return -machine.backend.xp.sum(visible * base, axis=1)


def _base_log_partition(machine: Machine, base: Array) -> float:
    hidden = machine.n_hidden * math.log(1 + machine.n_pooled)
    if machine.gaussian:
        return hidden + machine.n_units * math.log(2 * math.pi) / 2
    return hidden + float(np.logaddexp(0, machine.backend.to_numpy(base).astype(np.float64)).sum())
