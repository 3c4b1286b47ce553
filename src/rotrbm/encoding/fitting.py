"""Learning the encoder's layers, one after the other, from a sample of the images."""

from collections.abc import Callable
from typing import TYPE_CHECKING

import numpy as np

from .._parallel import ordered_map
from ..backend import Backend
from ..geometry import Group, border_value, turn
from ..geometry.frame import centred_grid, disc
from .branches import Branch, Fitting, Shape
from .harmonics import orbit
from .network import Network
from .orbits import unit_length
from .orientation import best_poses, fit_templates
from .whitening import damp_changes, fit_whitening

if TYPE_CHECKING:
    from .._rows import ImageRows

_TEMPLATE_IMAGES = 3_000
_CHUNK, _PAIR_CHUNK = 32, 8
_N_PICTURES, _PICTURE_MEMBERS = 32, 6


def learn(
    network: Network, images: "ImageRows", order: np.ndarray, fitting: Fitting
) -> dict[str, np.ndarray]:
    """All that ``network`` learns, from the images at ``order``, which is random."""
    recipe, backend, sample = network.recipe, fitting.backend, images.subset(np.sort(order))

    def pair_up(place: slice, chunk: np.ndarray) -> np.ndarray:
        rng = np.random.default_rng([fitting.seed, place.start])
        return _resampled_pairs(chunk, rng, order=1 if place.start // _PAIR_CHUNK % 2 else 3)

    *described, moments = _describe(network, backend, sample, "Describing")
    paired = images.subset(np.sort(order[: 1_500 if recipe.shape_side <= 32 else 600]))
    pairs = _describe(network, backend, paired, "Turning", pair_up)[:-1]
    learned: dict[str, np.ndarray] = {}
    with images.progress("Learning", len(network.branches) + 1) as advance:
        for branch, descriptors, of_pairs in zip(network.branches, described, pairs, strict=True):
            learned |= branch.fit(descriptors, fitting)
            so_far = Network.build(network.preparation, recipe, learned).on(backend)
            values, changed = (_activate(branch, so_far, backend, rows) for rows in (descriptors, of_pairs))
            mean, axes = fit_whitening(values, branch.n_features, branch.whitening, branch.standardises)
            changes = (changed[1::2] - changed[::2]) @ axes
            axes = damp_changes(axes, (values - mean) @ axes, changes, recipe.resampling_tolerance)
            learned |= {f"{branch.name}_mean": mean, f"{branch.name}_axes": axes}
            advance()

        codes = Shape(recipe).code(learned, described[recipe.branches.index(Shape.name)])
        some = fitting.rng.permutation(len(codes))[:_TEMPLATE_IMAGES]
        elongations = moments[some, 0] + 1j * moments[some, 1]
        frequencies = learned["frequencies"]
        learned["templates"] = fit_templates(codes[some], elongations, frequencies, recipe, fitting.rng)
        fitted = Network.build(network.preparation, recipe, learned)
        learned["pictures"] = _unit_pictures(fitted, codes[:_TEMPLATE_IMAGES], sample)
        advance()
    return learned


def _resampled_pairs(images: np.ndarray, rng: np.random.Generator, order: int) -> np.ndarray:
    """Each image, then a copy at a random angle. Both lose their corners, so only resampling parts them."""
    background = border_value(images)
    inside = np.where(disc(images.shape[1])[:, :, None], images, background)
    turned = turn(inside, rng.uniform(0, 360, len(images)), background, order)
    return np.stack([inside, turned], axis=1).reshape(-1, *images.shape[1:])


def _describe(
    network: Network,
    backend: Backend,
    images: "ImageRows",
    label: str,
    pair_up: Callable[[slice, np.ndarray], np.ndarray] | None = None,
) -> list[np.ndarray]:
    """Each branch's descriptors of the images or of their pairs, then their second circular moments."""
    network, side = network.on(backend), network.recipe.shape_side
    second_moment = (centred_grid(side).reshape(-1, 1) ** 2).view(float)

    def on_chunk(place: slice, chunk: np.ndarray) -> list[np.ndarray]:
        given = backend.asarray(pair_up(place, chunk) if pair_up else chunk)
        planes = network.prepare(given, *(branch.side for branch in network.branches))
        parts = [backend.to_numpy(one.describe(network.arrays, planes[one.side])) for one in network.branches]
        mass = np.abs(backend.to_numpy(planes[side])).sum(axis=1)
        parts.append(mass.reshape(len(given), -1) @ second_moment)
        return [part.reshape(len(chunk), -1, part.shape[1]) for part in parts]

    size = _PAIR_CHUNK if pair_up else network.chunk_size(backend)
    parts = images.map_each(on_chunk, size, label, parallel=backend.lib is np)
    return [part.reshape(-1, part.shape[2]) for part in parts]


def _activate(branch: Branch, network: Network, backend: Backend, descriptors: np.ndarray) -> np.ndarray:
    def on_chunk(chunk: np.ndarray) -> np.ndarray:
        return backend.to_numpy(branch.activate(network.arrays, backend.asarray(chunk)).values)

    chunks = np.split(descriptors, range(_CHUNK, len(descriptors), _CHUNK))
    return np.concatenate(list(ordered_map(on_chunk, chunks, backend.lib is np)))


def _unit_pictures(network: Network, codes: np.ndarray, images: "ImageRows") -> np.ndarray:
    """For some pooled units, the average of the images that excite each most, aligned to its weights."""
    frequencies, recipe, pictures = network.arrays["frequencies"], network.recipe, []
    for template in unit_length(network.arrays["weights"][:_N_PICTURES, None]):
        fit = codes @ orbit(template, frequencies, Group(recipe.n_rotations, recipe.reflections))[0].T
        best = np.sort(np.argsort(-fit.max(axis=1))[:_PICTURE_MEMBERS])
        planes = network.prepare(images[best], 32)[32][:, 0, :, :, None]
        pose = best_poses(codes[best], template, frequencies, recipe)
        pictures.append(pose.undo(slice(None), planes).mean(axis=0)[..., 0])
    return np.stack(pictures)
