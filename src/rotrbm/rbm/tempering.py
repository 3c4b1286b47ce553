"""Parallel tempering (Desjardins et al. 2010).

Each chain is a ladder of states. The rung at inverse temperature β follows p_β(x, h) ∝ p_0(x) exp(β G),
where G = xᵀ(W h + c) + bᵀh and p_0 is uniform, or standard normal for Gaussian units. Rung 0 is the model.
"""

from ..backend import Array, Noise
from .machine import Machine


def tempered_step(machine: Machine, ladders: Array, s: Array | None, noise: Noise) -> Array:
    """Move ``ladders``, (n, rungs, visible), by one Gibbs step and a round of swaps. Count the swaps."""
    backend, scratch = machine.backend, machine.scratch
    xp, (n, rungs, width) = backend.xp, ladders.shape
    betas = 1 - xp.arange(rungs, dtype=xp.float32, device=backend.device) / rungs
    states = ladders.reshape(n * rungs, width)
    s = None if s is None else s[xp.arange(n * rungs, device=backend.device) // rungs]

    def cooled(inputs: Array, out: Array) -> Array:
        backend.lib.multiply(inputs.reshape(n, rungs, -1), betas[:, None], out=out.reshape(n, rungs, -1))
        return out

    shape = (n * rungs * machine.n_pooled, machine.n_hidden)
    inputs = machine.inputs_from(states, s, scratch("rung inputs", *shape))
    mean = machine.activate_hidden(cooled(inputs, inputs))
    hidden = machine.sample_hidden(mean, noise, scratch("rung hidden", *shape))
    field = machine.visible_input(hidden, s, scratch("rung field", *states.shape))
    moved = machine.activate_visible(cooled(field, scratch("rung visible", *states.shape)))
    machine.sample_visible(moved, noise)
    field *= moved
    goodness = backend.lib.sum(field, 1) + machine.hidden_bias_term(hidden, s)

    order, swaps = _swap(machine, goodness, betas, noise)
    backend.take(moved, order, 0, states)
    return swaps


def _swap(machine: Machine, goodness: Array, betas: Array, noise: Noise) -> tuple[Array, Array]:
    """Offer each pair of neighbouring rungs a Metropolis swap: first the even pairs, then the odd."""
    backend, xp, rungs = machine.backend, machine.backend.xp, betas.shape[0]
    order = xp.arange(goodness.shape[0], device=backend.device).reshape(-1, rungs)
    swaps = backend.zeros(1)
    for first in range(min(2, rungs - 1)):
        cold, hot = slice(first, rungs - 1, 2), slice(first + 1, rungs, 2)
        log_ratio = (betas[cold] - betas[hot]) * (goodness[order[:, hot]] - goodness[order[:, cold]])
        accepted = xp.log(1 - noise.uniform(backend.zeros(*log_ratio.shape))) < log_ratio
        shift = (order[:, hot] - order[:, cold]) * accepted
        order[:, cold] += shift
        order[:, hot] -= shift
        swaps += xp.sum(xp.astype(accepted, xp.float32))
    return order.reshape(-1), swaps
