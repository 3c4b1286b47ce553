"""Denoising and inpainting: the mean of the clean image, given an observed one.

Both take flat images as they lie, so a mask is never interpolated. They repair an image in each of
``elements``, and average the repairs by eq. 18 over the pixels that were seen.
"""

from collections.abc import Callable, Sequence

from ..backend import Array, Backend, Noise
from .inference import orientation_posterior
from .machine import Machine

#: Takes what the hidden units expect of each pixel, and returns its mean given the observation too.
Evidence = Callable[[Array], Array]

# Without it, a pixel that the model and the image are sure of in opposite ways would be 0 / 0.
_DOUBT = 1e-7


def flipped(observed: Array, chance: float) -> Evidence:
    """Bayes' rule for binary pixels that were each flipped with that ``chance``."""
    if_on = chance + (1 - 2 * chance) * observed

    def posterior(expected: Array) -> Array:
        on, off = (expected + _DOUBT) * if_on, (1 - expected + _DOUBT) * (1 - if_on)
        return on / (on + off)

    return posterior


def jittered(observed: Array, variance: Array) -> Evidence:
    """Bayes' rule for pixels of unit variance that were given normal noise of that ``variance``."""
    return lambda expected: (observed + variance * expected) / (1 + variance)


def denoise(
    machine: Machine, observed: Array, evidence: Evidence, elements: Sequence[int | None], steps: int
) -> Array:
    """Mean-field inference, which suffices because every pixel has evidence."""
    repairs, misfits = [], []
    for element in elements:
        s, image = machine.repeated(element, observed.shape[0]), observed
        for _ in range(steps):
            hidden = machine.hidden_from(machine.upright(image, s), s)
            expected = machine.oriented(machine.visible_mean(hidden, s), s)
            image = evidence(expected)
        repairs.append(image)
        misfits.append(expected - observed)
    return _blend(machine, repairs, misfits)


def inpaint(
    machine: Machine, observed: Array, seen: Array, elements: Sequence[int | None], steps: int, seed: int
) -> Array:
    """Gibbs sampling, clamped where ``seen`` is 1. Mean field would settle on one way to fill a hole."""
    repairs = [
        _clamped_mean(machine, observed, seen, element, steps, _SharedNoise(machine.backend, (seed, 0, 5)))
        for element in elements
    ]
    return _blend(machine, repairs, [seen * (expected - observed) for expected in repairs])


def _clamped_mean(
    machine: Machine, observed: Array, seen: Array, element: int | None, steps: int, noise: Noise
) -> Array:
    """The average of E[x | h] along a clamped chain. Step t has weight t, so the start fades."""
    s = machine.repeated(element, observed.shape[0])
    # A permutation is applied once, around the chain. An interpolation has to be applied at every step.
    once, always = (s, None) if machine.action.plan.interpolation is None else (None, s)
    image, seen = machine.upright(observed, once), machine.upright(seen, once)
    given, missing = seen * image, 1 - seen
    total = machine.backend.zeros(observed.shape[0], machine.n_units)
    for step in range(1, steps + 1):
        hidden = machine.sample_hidden(machine.hidden_from(machine.upright(image, always), s), noise)
        mean = machine.visible_mean(hidden, s)
        machine.backend.axpy(2 * step / (steps * (steps + 1)), mean, total)
        image = given + missing * machine.oriented(machine.sample_visible(mean, noise), always)
    return machine.oriented(total, s)


def _blend(machine: Machine, repairs: list[Array], misfits: list[Array]) -> Array:
    errors = machine.backend.xp.stack([machine.backend.squared_norms(misfit) for misfit in misfits], axis=1)
    weights = orientation_posterior(machine, errors)
    return sum(weights[:, k, None] * image for k, image in enumerate(repairs))


class _SharedNoise(Noise):
    """The same numbers for every row, so that an image's repair does not depend on its batch."""

    def __init__(self, backend: Backend, key: tuple[int, ...]) -> None:
        self._backend, self._source = backend, backend.noise(*key)

    def uniform(self, out: Array) -> Array:
        out[1:] = self._source.uniform(out[:1])
        return out

    def normal(self, out: Array) -> Array:
        out[1:] = self._source.normal(out[:1])
        return out
