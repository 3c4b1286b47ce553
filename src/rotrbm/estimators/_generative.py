"""Drawing images, and repairing them."""

import numpy as np
from numpy.typing import ArrayLike
from sklearn.utils import gen_batches

from .._checks import check_number
from .._errors import InputError
from .._rows import ImageRows
from ..backend import Array, Noise
from ..geometry import turn
from ..rbm import repair
from ..rbm.annealing import draw
from ._single_layer import SingleLayer

_CHAINS_AT_ONCE = 4096


def sample(
    layer: SingleLayer, n: int, angles: np.ndarray | None, n_steps: int, mean: bool, noise: Noise
) -> np.ndarray:
    machine, backend = layer.machine, layer.machine.backend
    elements, group = layer.variant.elements, layer.variant.group
    if angles is None:
        chosen = (backend.to_numpy(noise.uniform(backend.zeros(n))) * len(elements)).astype(np.int64)
        angles = group.angles[chosen]
    else:
        chosen = group.nearest(angles)
    visible = np.empty((n, machine.n_units), np.float32)
    sources = np.zeros_like(chosen) if machine.parameters.layout.tied else chosen
    for source in np.unique(sources):
        mine = np.flatnonzero(sources == source)
        for rows in np.split(mine, range(_CHAINS_AT_ONCE, len(mine), _CHAINS_AT_ONCE)):
            means = draw(machine, elements[source], len(rows), n_steps, noise)
            visible[rows] = backend.to_numpy(means if mean else machine.sample_visible(means, noise))
    return layer.to_images(visible if elements == [None] else layer.posed(visible, chosen, angles))


def redraw(layer: SingleLayer, images: ImageRows, angles: np.ndarray) -> np.ndarray:
    machine, backend, group = layer.machine, layer.machine.backend, layer.variant.group
    if not layer.variant.turns:
        raise InputError(
            "DominantRBM cannot redraw: each orientation has hidden units of its own. "
            "Use OrientedRBM or RotationInvariantRBM."
        )

    def on_chunk(place: slice, chunk: np.ndarray) -> np.ndarray:
        rows = backend.asarray(layer.to_rows(chunk))
        s = layer.orientation_proba(chunk, rows).argmax(1)
        if machine.pools:  # the units reconstruct the image as it lies, so that is turned by the difference
            content = backend.to_numpy(machine.visible_mean(machine.hidden_from(rows, None), None))
            return turn(content.reshape(chunk.shape), angles[place] - group.angles[backend.to_numpy(s)])
        targets = group.nearest(angles[place]) + group.n_rotations * group.mirrored[backend.to_numpy(s)]
        hidden = machine.hidden_from(machine.upright(rows, s), s)
        content = machine.visible_mean(hidden, backend.indices(targets))
        return layer.posed(backend.to_numpy(content), targets, angles[place])

    return layer.to_images(images.map(on_chunk, layer.chunk_size))


def denoise(layer: SingleLayer, images: ImageRows, noise: float | None, n_steps: int) -> np.ndarray:
    machine, backend = layer.machine, layer.machine.backend
    if noise is not None:
        check_number("noise", noise, below=np.inf if machine.gaussian else 0.5)

    def on_chunk(place: slice, chunk: np.ndarray, observed: Array) -> Array:
        if machine.gaussian:
            variance = np.broadcast_to((1 if noise is None else noise / layer.scale) ** 2, layer.shape)
            evidence = repair.jittered(observed, backend.asarray(variance.ravel()))
        else:
            observed = backend.lib.clip(observed, 0, 1)
            evidence = repair.flipped(observed, 0.1 if noise is None else float(noise))
        return repair.denoise(machine, observed, evidence, layer.variant.elements, n_steps)

    return layer.to_images(layer.map(images, on_chunk, "Denoising"))


def inpaint(
    layer: SingleLayer, images: ImageRows, mask: ArrayLike | None, n_steps: int, seed: int
) -> np.ndarray:
    source, backend = images.source, layer.machine.backend
    masks = None if mask is None else _spread_mask(np.asarray(mask), source.shape)
    shape, result = images.geometry.unpadded(source.shape[1:]), np.empty(source.shape, np.float32)
    for place in gen_batches(len(source), layer.chunk_size):
        given = np.asarray(source[place])
        missing = np.isnan(given) if masks is None else masks[place]
        filled = _fill_neutrally(given.reshape(-1, *shape), missing.reshape(-1, *shape), layer.mean)
        filled = filled.reshape(given.shape)
        observed = backend.asarray(layer.to_rows(images.conform(filled)))
        unknown = images.geometry.pad(missing.reshape(-1, *shape).astype(np.float32))
        seen = backend.asarray(unknown.reshape(len(given), -1) == 0)
        means = repair.inpaint(layer.machine, observed, seen, layer.variant.elements, n_steps, seed)
        rows = backend.to_numpy(means)
        result[place] = np.where(missing, images.with_own_shape(layer.to_images(rows)), filled)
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
