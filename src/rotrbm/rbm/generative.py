"""A machine as a distribution over images: its samples, its partition function Z, and repairs.

An ``element`` is the one orientation that all rows of a call have, or ``None`` if the model has none.
"""

import math
from collections.abc import Callable, Sequence

import numpy as np
from scipy.special import logit, logsumexp

from ..backend import Array, Noise
from .machine import Machine, orientation_posterior

# The short run that finds where annealing starts, and the least chance that it gives a pixel.
_PILOT_CHAINS = 64
_PILOT_STEPS = 50
_LEAST_RATE = 0.01
_VALUES_PER_BLOCK = 2**19
_MOST_FLIPPED_PIXELS = 128
# Without it, a pixel that the model and the image are sure of in opposite ways would be 0 / 0.
_DOUBT = 1e-7


class AnnealedChains:
    """``n`` chains that cool from independent pixels to the model (Neal 2001).

    At inverse temperature β they follow p_β(x, h) ∝ exp(−β E(x, h) − (1 − β) E_0(x)). E_0 is the energy of
    independent pixels with biases ``base``. The nearer those are to the model's means, the shorter the
    path, so a pilot run of the model finds them.
    """

    def __init__(self, machine: Machine, element: int | None, n: int, noise: Noise) -> None:
        self.machine = machine
        self.noise = noise
        self._start(element, _PILOT_CHAINS, np.zeros((1, machine.n_units)))
        for _ in range(_PILOT_STEPS):
            self._gibbs_step(machine.inputs_from(machine.sample_visible(self.mean, noise), self.s), 1)
        rates = machine.backend.to_numpy(self.mean).mean(axis=0, keepdims=True)
        self._start(
            element, n, rates if machine.gaussian else logit(rates.clip(_LEAST_RATE, 1 - _LEAST_RATE))
        )

    def draw(self, steps: int) -> Array:
        """The chains' last visible means. They cool for the first half of ``steps``."""
        for step in range(1, steps + 1):
            visible = self.machine.sample_visible(self.mean, self.noise)
            self._gibbs_step(self.machine.inputs_from(visible, self.s), min(1, 2 * step / steps))
        return self.mean

    def log_partition(self, steps: int) -> tuple[float, float]:
        """log Z by annealed importance sampling, and its standard error by the delta method."""
        machine = self.machine
        n = self.mean.shape[0]
        log_weights = np.zeros(n)
        for step in range(steps):
            beta = (step + 1) / steps
            visible = machine.sample_visible(self.mean, self.noise)
            inputs = machine.inputs_from(visible, self.s)
            gain = machine.log_hidden_sum(beta * inputs) - machine.log_hidden_sum(step / steps * inputs)
            own_energy = machine.visible_energy(visible, machine.visible_bias(self.s))
            gain += (machine.visible_energy(visible, self.base) - own_energy) / steps
            log_weights += machine.backend.to_numpy(gain)
            self._gibbs_step(inputs, beta)

        log_mean = logsumexp(log_weights) - math.log(n)
        error = np.std(np.exp(log_weights - log_mean), ddof=1) / math.sqrt(n)
        log_base = machine.n_hidden * math.log(1 + machine.n_pooled)
        if machine.gaussian:
            log_base += machine.n_units * math.log(2 * math.pi) / 2
        else:
            log_base += np.logaddexp(0, machine.backend.to_numpy(self.base).astype(np.float64)).sum()
        return float(log_base + log_mean), float(error)

    def _start(self, element: int | None, n: int, base: np.ndarray) -> None:
        self.s = self.machine.repeated(element, n)
        self.base = self.machine.backend.asarray(base)
        self.mean = self.machine.activate_visible(self.machine.backend.asarray(base.repeat(n, axis=0)))

    def _gibbs_step(self, inputs: Array, beta: float) -> None:
        """From hidden ``inputs``, sample h under p_β and keep the means of x given h."""
        inputs *= beta
        hidden = self.machine.sample_hidden(self.machine.activate_hidden(inputs), self.noise)
        self.machine.visible_input(hidden, self.s, self.mean)
        if beta < 1:
            self.mean *= beta
            self.mean += (1 - beta) * self.base
        self.machine.activate_visible(self.mean)


def tempered_step(machine: Machine, ladders: Array, s: Array | None, noise: Noise) -> Array:
    """Parallel tempering (Desjardins et al. 2010): one Gibbs step and a round of swaps, which it counts.

    ``ladders`` is (n, rungs, visible). The rung at inverse temperature β follows p_0(x) exp(β G), where
    G = xᵀ(W h + c) + bᵀh and p_0 is uniform, or standard normal for Gaussian units. Rung 0 is the model.
    """
    backend = machine.backend
    n, rungs, width = ladders.shape
    betas = 1 - backend.xp.astype(backend.arange(rungs), backend.xp.float32) / rungs
    states = ladders.reshape(n * rungs, width)
    s = None if s is None else s[backend.arange(n * rungs) // rungs]

    def cooled(inputs: Array, out: Array) -> Array:
        backend.lib.multiply(inputs.reshape(n, rungs, -1), betas[:, None], out=out.reshape(n, rungs, -1))
        return out

    shape = (n * rungs * machine.n_pooled, machine.n_hidden)
    inputs = machine.inputs_from(states, s, machine.scratch("rung inputs", *shape))
    mean = machine.activate_hidden(cooled(inputs, inputs))
    hidden = machine.sample_hidden(mean, noise, machine.scratch("rung hidden", *shape))
    field = machine.visible_input(hidden, s, machine.scratch("rung field", *states.shape))
    moved = machine.activate_visible(cooled(field, machine.scratch("rung visible", *states.shape)))
    field *= machine.sample_visible(moved, noise)
    goodness = field.sum(1) + machine.hidden_bias_term(hidden, s)

    # Each pair of neighbouring rungs is offered a Metropolis swap: first the even pairs, then the odd.
    order = backend.arange(n * rungs).reshape(n, rungs)
    swaps = backend.zeros(1)
    for first in range(min(2, rungs - 1)):
        cold = slice(first, rungs - 1, 2)
        hot = slice(first + 1, rungs, 2)
        log_ratio = (betas[cold] - betas[hot]) * (goodness[order[:, hot]] - goodness[order[:, cold]])
        accepted = backend.xp.log(1 - noise.uniform(backend.zeros(*log_ratio.shape))) < log_ratio
        shift = (order[:, hot] - order[:, cold]) * accepted
        order[:, cold] += shift
        order[:, hot] -= shift
        swaps += accepted.sum()
    backend.take(moved, order.reshape(-1), 0, states)
    return swaps


def count_states(machine: Machine) -> int:
    """How many terms the exact Z has: the states of the layer that has fewer."""
    hidden = (machine.n_pooled + 1) ** machine.n_hidden
    return hidden if machine.gaussian else min(hidden, 2**machine.n_units)


def exact_log_partition(machine: Machine, element: int | None) -> float:
    """log Z of one orientation, by listing one layer's states and summing the other layer out."""
    count = count_states(machine)
    size = max(1, _VALUES_PER_BLOCK // (machine.n_pooled * max(machine.n_units, machine.n_hidden)))
    blocks = []
    for start in range(0, count, size):
        numbers = np.arange(start, min(start + size, count))
        s = machine.repeated(element, len(numbers))
        if not machine.gaussian and count == 2**machine.n_units:
            masses = -machine.free_energy(machine.backend.asarray(_digits(numbers, 2, machine.n_units)), s)
        else:
            masses = _log_masses_of_hidden(machine, numbers, s)
        blocks.append(logsumexp(machine.backend.to_numpy(masses).astype(np.float64)))
    return float(logsumexp(blocks))


def _digits(numbers: np.ndarray, base: int, width: int) -> np.ndarray:
    return numbers[:, None] // base ** np.arange(width) % base


def _log_masses_of_hidden(machine: Machine, numbers: np.ndarray, s: Array | None) -> Array:
    """log Σ_x exp(−E(x, h)). A unit's digit is 0 if it is off, or else the view in which it is on."""
    backend = machine.backend
    views = np.arange(1, machine.n_pooled + 1)
    on = _digits(numbers, machine.n_pooled + 1, machine.n_hidden)[:, None, :] == views[:, None]
    hidden = backend.asarray(on.reshape(-1, machine.n_hidden))
    inputs = machine.visible_input(hidden, s, backend.zeros(len(numbers), machine.n_units))
    if machine.gaussian:
        squares = backend.squared_norms(inputs) - backend.squared_norms(machine.visible_bias(s))
        visible = (squares + machine.n_units * math.log(2 * math.pi)) / 2
    else:
        visible = backend.softplus(inputs).sum(1)
    return visible + machine.hidden_bias_term(hidden, s)


def pseudo_likelihood(machine: Machine, visible: Array, s: Array | None) -> Array:
    """Σ_k log p(x_k | the other pixels), for Bernoulli units.

    Past 128 visible units the sum is estimated from a fixed subset of them, so that an image's score
    depends neither on a seed nor on its batch.
    """
    backend = machine.backend
    weights = machine.parameters.weights
    n, width = visible.shape
    pixels = np.random.RandomState(0).permutation(width)[:_MOST_FLIPPED_PIXELS].tolist()
    inputs = machine.inputs_from(visible, s)
    present = machine.log_hidden_sum(inputs)
    bias = machine.visible_bias(s)
    total = backend.zeros(n)
    for pixel in pixels:
        # What this pixel alone adds to the hidden inputs. With tied weights that is the same for all images.
        unit = backend.zeros(1 if len(weights) == 1 else n, width)
        unit[:, pixel] = 1
        rows = machine.expand(unit, backend.zeros(len(unit) * machine.n_pooled, machine.n_visible))
        effect = backend.product(rows, weights.mT, s, backend.zeros(len(rows), machine.n_hidden))
        flip = 1 - 2 * visible[:, pixel]
        change = flip[:, None] * effect.reshape(len(unit), -1)
        with_flip = machine.log_hidden_sum(inputs + change.reshape(inputs.shape))
        total -= backend.softplus(with_flip - present + flip * bias[:, pixel])
    return total * (width / len(pixels))


def given_flips(observed: Array, chance: float, expected: Array) -> Array:
    """Bayes' rule for binary pixels that were each flipped with that ``chance``."""
    if_on = chance + (1 - 2 * chance) * observed
    on = (expected + _DOUBT) * if_on
    off = (1 - expected + _DOUBT) * (1 - if_on)
    return on / (on + off)


def given_normal_noise(observed: Array, variance: Array, expected: Array) -> Array:
    """Bayes' rule for pixels of unit variance that were given normal noise of that ``variance``."""
    return (observed + variance * expected) / (1 + variance)


def denoise(
    machine: Machine, observed: Array, level: Array, elements: Sequence[int | None], steps: int
) -> Array:
    """Mean-field inference, which suffices because every pixel has evidence.

    ``level`` is the chance of a flip, or for Gaussian units the noise's variance.
    """
    posterior: Callable[..., Array] = given_normal_noise
    if not machine.gaussian:
        posterior = given_flips
        observed = observed.clip(0, 1)
    repairs = []
    misfits = []
    for element in elements:
        s = machine.repeated(element, observed.shape[0])
        image = observed
        for _ in range(steps):
            expected = machine.oriented(machine.reconstruct(machine.upright(image, s), s), s)
            image = posterior(observed, level, expected)
        repairs.append(image)
        misfits.append(expected - observed)
    return _blend(machine, repairs, misfits)


def inpaint(
    machine: Machine, observed: Array, seen: Array, elements: Sequence[int | None], steps: int, seed: int
) -> Array:
    """Gibbs sampling, clamped where ``seen`` is 1. Mean field would settle on one way to fill a hole."""
    repairs = []
    for element in elements:
        noise = _NoiseOfOneRow(machine.backend.noise(seed, 0, 5))
        s = machine.repeated(element, observed.shape[0])
        # A permutation is applied once, around the chain. An interpolation has to be applied at every step.
        once, always = (s, None) if machine.action.plan.interpolation is None else (None, s)
        image = machine.upright(observed, once)
        missing = 1 - machine.upright(seen, once)
        given = (1 - missing) * image
        total = machine.backend.zeros(observed.shape[0], machine.n_units)
        for step in range(1, steps + 1):
            hidden = machine.sample_hidden(machine.hidden_from(machine.upright(image, always), s), noise)
            mean = machine.visible_mean(hidden, s)
            machine.backend.axpy(2 * step / (steps * (steps + 1)), mean, total)  # so that the start fades
            image = given + missing * machine.oriented(machine.sample_visible(mean, noise), always)
        repairs.append(machine.oriented(total, s))
    return _blend(machine, repairs, [seen * (expected - observed) for expected in repairs])


def _blend(machine: Machine, repairs: list[Array], misfits: list[Array]) -> Array:
    """Average the repairs that were made in each orientation, by eq. 18 over the pixels that were seen."""
    errors = machine.backend.xp.stack([machine.backend.squared_norms(misfit) for misfit in misfits], axis=1)
    weights = orientation_posterior(machine, errors)
    return sum(weights[:, k, None] * image for k, image in enumerate(repairs))


class _NoiseOfOneRow(Noise):
    """The same numbers for every row, so that an image's repair does not depend on its batch."""

    def __init__(self, source: Noise) -> None:
        self.backend = source.backend
        self._source = source

    def uniform(self, out: Array) -> Array:
        out[1:] = self._source.uniform(out[:1])
        return out

    def normal(self, out: Array) -> Array:
        out[1:] = self._source.normal(out[:1])
        return out
