"""A learned variance for Gaussian units: one σ per channel, which commutes with every rotation.

The machine keeps its unit variance and sees u = x / σ, so log p(x) = −F(u) − log Z − Σ log σ. Z does not
depend on σ, and the gradient needs no samples.
"""

import math

import numpy as np

from ..backend import Array
from .divergence import Phases
from .machine import Machine
from .parameters import Gradient

# Without a floor, a channel that the model predicts perfectly would take its σ to zero.
_LEAST_DEVIATION = 0.05


def variances(machine: Machine) -> np.ndarray:
    """σ² of each channel."""
    return np.exp(-2 * machine.backend.to_numpy(machine.parameters.log_gain)[0])


def rescale(machine: Machine, images: Array, out: Array) -> Array:
    """u = x / σ, for flat images; ``images`` themselves if the variance is not learned."""
    lib, log_gain = machine.backend.lib, machine.parameters.log_gain
    if not (channels := log_gain.shape[1]):
        return images
    lib.multiply(images.reshape(-1, channels), lib.exp(log_gain), out=out.reshape(-1, channels))
    return out


def add_variance_gradient(machine: Machine, phases: Phases, gradient: Gradient) -> None:
    """∂ log p / ∂(−log σ) = Σ_k 1 − u_k (u_k − E[c + W h | u]_k), divided by the number of pixels."""
    channels = gradient.log_gain.shape[1]
    terms = machine.visible_mean(phases.data_hidden, phases.s, machine.scratch("terms", *phases.data.shape))
    terms -= phases.data
    terms *= phases.data
    terms += 1
    by_image = machine.backend.lib.sum(terms.reshape(terms.shape[0], -1, channels), 1)
    gradient.add_to_bias(gradient.log_gain, by_image, None, channels / machine.n_units)


def limit_variance(machine: Machine) -> None:
    log_gain = machine.parameters.log_gain
    if log_gain.shape[1]:
        machine.backend.lib.clip(log_gain, None, -math.log(_LEAST_DEVIATION), out=log_gain)
