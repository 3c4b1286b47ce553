"""Drawing, repairing and scoring images, with the orientation chosen or summed out."""

import math
from dataclasses import dataclass

import numpy as np
from numpy.typing import ArrayLike
from scipy.special import logsumexp, softmax
from sklearn.utils import gen_batches

from .._checks import check_choice, check_number
from .._errors import InputError
from ..backend import Array, Noise
from ..geometry import turn
from ..images import ImageSet
from ..rbm import generative
from ..rbm.generative import AnnealedChains
from ._single_layer import SingleLayer

_CHAINS_AT_ONCE = 4096
_FEW_STATES = 2**16
_MOST_STATES = 2**26
# Past this standard error of log Z, a few chains carry all the weight, and the estimate is too low.
_MOST_ERROR = 0.5


def sample(
    layer: SingleLayer, n: int, angles: np.ndarray | None, n_steps: int, mean: bool, noise: Noise
) -> np.ndarray:
    machine = layer.machine
    elements = layer.variant.elements
    if angles is None:
        uniform = machine.backend.to_numpy(noise.uniform(machine.backend.zeros(n)))
        chosen = (uniform * len(elements)).astype(np.int64)
        angles = layer.variant.group.angles[chosen]
    else:
        chosen = layer.variant.group.nearest(angles)
    visible = np.empty((n, machine.n_units), np.float32)
    sources = np.zeros_like(chosen) if machine.parameters.layout.tied else chosen
    for source in np.unique(sources):
        mine = np.flatnonzero(sources == source)
        for rows in np.split(mine, range(_CHAINS_AT_ONCE, len(mine), _CHAINS_AT_ONCE)):
            means = AnnealedChains(machine, elements[source], len(rows), noise).draw(n_steps)
            visible[rows] = machine.backend.to_numpy(means if mean else machine.sample_visible(means, noise))
    return layer.to_images(visible if elements == [None] else layer.posed(visible, chosen, angles))


def redraw(layer: SingleLayer, images: ImageSet, angles: np.ndarray) -> np.ndarray:
    machine = layer.machine
    backend = machine.backend
    group = layer.variant.group
    if not layer.variant.turns:
        raise InputError(
            "DominantRBM cannot redraw: each orientation has hidden units of its own. "
            "Use OrientedRBM or RotationInvariantRBM."
        )

    def on_chunk(place: slice, chunk: np.ndarray) -> np.ndarray:
        rows = backend.asarray(layer.to_rows(chunk))
        s = layer.orientation_proba(chunk, rows).argmax(1)
        if machine.pools:  # the units reconstruct the image as it lies, so that is turned by the difference
            content = backend.to_numpy(machine.reconstruct(rows, None))
            return turn(content.reshape(chunk.shape), angles[place] - group.angles[backend.to_numpy(s)])
        targets = group.nearest(angles[place]) + group.n_rotations * group.mirrored[backend.to_numpy(s)]
        hidden = machine.hidden_from(machine.upright(rows, s), s)
        content = machine.visible_mean(hidden, backend.indices(targets))
        return layer.posed(backend.to_numpy(content), targets, angles[place])

    return layer.to_images(images.map(on_chunk, layer.chunk_size))


def denoise(layer: SingleLayer, images: ImageSet, noise: float | None, n_steps: int) -> np.ndarray:
    machine = layer.machine
    if noise is not None:
        check_number("noise", noise, below=np.inf if machine.gaussian else 0.5)
    level: Array = 0.1 if noise is None else float(noise)
    if machine.gaussian:
        deviation = 1 if noise is None else noise / layer.scale
        level = machine.backend.asarray(np.broadcast_to(deviation**2, layer.shape).ravel())

    def on_chunk(place: slice, chunk: np.ndarray, observed: Array) -> Array:
        return generative.denoise(machine, observed, level, layer.variant.elements, n_steps)

    return layer.to_images(layer.map(images, on_chunk, "Denoising"))


def inpaint(
    layer: SingleLayer, images: ImageSet, mask: ArrayLike | None, n_steps: int, seed: int
) -> np.ndarray:
    source = images.source
    backend = layer.machine.backend
    masks = None if mask is None else _spread_mask(np.asarray(mask), source.shape)
    shape = (-1, *images.geometry.unpadded(source.shape[1:]))
    result = np.empty(source.shape, np.float32)
    for place in gen_batches(len(source), layer.chunk_size):
        given = np.asarray(source[place])
        missing = np.isnan(given) if masks is None else masks[place]
        filled = _fill_neutrally(given.reshape(shape), missing.reshape(shape), layer.mean).reshape(
            given.shape
        )
        observed = backend.asarray(layer.to_rows(images.conform(filled)))
        unknown = images.geometry.pad(missing.reshape(shape).astype(np.float32))
        seen = backend.asarray(unknown.reshape(len(given), -1) == 0)
        means = generative.inpaint(layer.machine, observed, seen, layer.variant.elements, n_steps, seed)
        rows = backend.to_numpy(means)
        result[place] = np.where(missing, images.as_given(layer.to_images(rows)), filled)
    return result


def _spread_mask(mask: np.ndarray, shape: tuple[int, ...]) -> np.ndarray:
    if mask.dtype != bool and not np.isin(mask, (0, 1)).all():
        raise InputError("mask must be True or 1 where a pixel is missing, and False or 0 elsewhere.")
    if mask.shape not in (shape, shape[1:]):
        if len(shape) < 4 or mask.shape not in (shape[:3], shape[1:3]):
            raise InputError(
                f"mask has shape {mask.shape}. Give it the shape of X, {shape}, or of one image, {shape[1:]}."
            )
        mask = mask[..., None]
    return np.broadcast_to(mask.astype(bool, copy=False), shape)


def _fill_neutrally(images: np.ndarray, missing: np.ndarray, usual: np.ndarray) -> np.ndarray:
    """Float32 (n, h, w, channels), with each missing pixel at the mean of its channel's given ones."""
    pixels = np.where(missing, 0, images / np.float32(255) if images.dtype == np.uint8 else images)
    if not np.isfinite(pixels).all():
        raise InputError("The images contain NaN or infinity outside the mask. Add those pixels to it.")
    count = np.sum(~missing, axis=(1, 2), keepdims=True)
    average = pixels.sum(axis=(1, 2), keepdims=True, dtype=np.float64) / np.maximum(count, 1)
    return np.where(missing, np.where(count > 0, average, usual), pixels).astype(np.float32)


@dataclass(frozen=True)
class LogLikelihood:
    """Natural logarithms of the images' probabilities, or for Gaussian units of their densities.

    Attributes
    ----------
    values : ndarray of shape (n,)
    error : float
        The standard error that the estimate of log Z gives ``mean``; 0 if it is exact. All images share
        it, so it does not shrink with their number. It is at most 0.5.
    exact : bool
        Whether Z was enumerated.
    """

    values: np.ndarray
    error: float
    exact: bool

    @property
    def mean(self) -> float:
        return float(self.values.mean())


def energies_by_orientation(layer: SingleLayer, images: ImageSet) -> np.ndarray:
    """F(x, s), with a column for each orientation."""
    machine = layer.machine

    def on_chunk(place: slice, chunk: np.ndarray, rows: Array) -> Array:
        each = [machine.repeated(element, len(chunk)) for element in layer.variant.elements]
        return machine.backend.xp.stack(
            [machine.free_energy(machine.upright(rows, s), s) for s in each], axis=1
        )

    return layer.map(images, on_chunk).astype(float)


def log_likelihood(
    layer: SingleLayer, images: ImageSet, method: str, n_chains: int, n_steps: int, seed: int
) -> LogLikelihood:
    machine = layer.machine
    check_choice("method", method, ("auto", "exact", "ais"))
    count = generative.count_states(machine)
    if method == "exact" and count > _MOST_STATES:
        raise InputError(
            f"The exact likelihood of this model is a sum of 2^{math.log2(count):.0f} terms; the limit is "
            f'2^{math.log2(_MOST_STATES):.0f}. Use method="ais".'
        )
    exact = method == "exact" or (method == "auto" and count <= _FEW_STATES)
    energies = energies_by_orientation(layer, images)
    tied = machine.parameters.layout.tied
    elements = layer.variant.elements[:1] if tied else layer.variant.elements
    if exact:
        estimates = [(generative.exact_log_partition(machine, one), 0.0) for one in elements]
    else:
        noise = machine.backend.noise(seed, 0, 4)
        estimates = [_annealed(layer, one, n_chains, n_steps, noise) for one in elements]
    log_partitions, errors = np.transpose(estimates)
    joint = -energies - log_partitions - math.log(energies.shape[1])
    shares = 1 if tied else softmax(joint, axis=1).mean(axis=0)
    # Standardising divides each unit by its channel's scale; for Bernoulli units that is 1.
    log_jacobian = -machine.n_units * np.log(layer.scale, dtype=np.float64).mean()
    error = float(np.linalg.norm(shares * errors))
    return LogLikelihood(logsumexp(joint, axis=1) + log_jacobian, error, exact)


def _annealed(
    layer: SingleLayer, element: int | None, n_chains: int, n_steps: int, noise: Noise
) -> tuple[float, float]:
    """log Z and its standard error, annealed more slowly until the chains agree."""
    for steps in (n_steps, 4 * n_steps, 16 * n_steps):
        estimate, error = AnnealedChains(layer.machine, element, n_chains, noise).log_partition(steps)
        if error <= _MOST_ERROR:
            return estimate, error
    raise InputError(
        f"The annealing chains still disagree after {steps:,} temperatures, so the likelihood would come out "
        "too high. Raise n_steps or n_chains."
    )
