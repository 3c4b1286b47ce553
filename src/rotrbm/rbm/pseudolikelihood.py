"""A cheap, deterministic stand-in for the log-likelihood."""

import numpy as np

from ..backend import Array
from .machine import Machine

_MOST_PIXELS = 128


def pseudo_likelihood(machine: Machine, visible: Array, s: Array | None) -> Array:
    """Σ_k log p(x_k | the other pixels), for Bernoulli units.

    Past 128 visible units the sum is estimated from a fixed subset of them, so that an image's score
    depends neither on a seed nor on its batch.
    """
    backend, xp = machine.backend, machine.backend.xp
    n, width = visible.shape
    pixels = np.random.RandomState(0).permutation(width)[:_MOST_PIXELS].tolist()

    def without_bias(vectors: Array) -> Array:
        rows = machine.expand(vectors, backend.zeros(vectors.shape[0] * machine.n_pooled, machine.n_visible))
        out = backend.zeros(rows.shape[0], machine.n_hidden)
        return backend.product(rows, machine.parameters.weights.mT, s, out).reshape(-1, *inputs.shape[1:])

    inputs = machine.inputs_from(visible, s).reshape(n, machine.n_pooled, machine.n_hidden)
    present = machine.log_hidden_sum(inputs)
    bias = machine.visible_bias(s)
    total = backend.zeros(n)
    for pixel in pixels:
        unit = backend.zeros(1 if len(machine.parameters.weights) == 1 else n, width)
        unit[:, pixel] = 1
        flip = 1 - 2 * visible[:, pixel]
        flipped = machine.log_hidden_sum(inputs + flip[:, None, None] * without_bias(unit))
        total -= backend.softplus(flipped - present + flip * bias[:, pixel])
    return xp.astype(total * (width / len(pixels)), xp.float32)
