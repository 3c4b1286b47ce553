"""Learning the encoder's layers, one after the other, from a sample of the images."""

import io
from collections.abc import Callable
from dataclasses import replace
from typing import TYPE_CHECKING

import numpy as np
from PIL import Image
from scipy.fft import dct

from .._parallel import ordered_map
from ..backend import Array, Backend
from ..geometry import Group, border_value, turn
from ..geometry.frame import centred_grid, disc
from .branches import Branch, Fitting, Measurements, Shape
from .network import Network
from .orbits import orbit, unit_length
from .orientation import best_poses, fit_templates
from .prepare.prepared import Prepared, resample
from .prepare.scene import Scene
from .recipe import PatchRecipe

if TYPE_CHECKING:
    from .._rows import ImageRows

_TEMPLATE_IMAGES, _STARTING_IMAGES = 3_000, 100
_CHUNK, _PAIR_CHUNK = 32, 8
_N_PICTURES, _PICTURE_MEMBERS, _PICTURE_SIDE = 32, 6, 32


def learn(
    network: Network, images: "ImageRows", order: np.ndarray, fitting: Fitting
) -> dict[str, np.ndarray]:
    """All that ``network`` learns, from the images at ``order``, which is random."""
    recipe = network.recipe
    assert isinstance(recipe, PatchRecipe)
    backend = fitting.backend
    learned: dict[str, np.ndarray] = {}
    few = _prepare(network, images, np.sort(order[:_STARTING_IMAGES]))
    for branch in network.branches:
        learned |= branch.start(network.arrays, few, fitting)
    network = network.having(learned)

    def pair_up(place: slice, chunk: np.ndarray) -> np.ndarray:
        parts = []
        for start in range(place.start, place.stop, _PAIR_CHUNK):  # so that every device gets the same pairs
            some, rng = (
                chunk[start - place.start :][:_PAIR_CHUNK],
                np.random.default_rng([fitting.seed, start]),
            )
            parts.append(_pairs(some, network.preparer.decided, recipe, rng, start // _PAIR_CHUNK))
        return np.concatenate(parts)

    rows, described = _describe_sample(network, backend, images, order)
    paired = images.subset(np.sort(order[: 1_500 if recipe.shape_side <= 32 else 600]))
    pairs = _describe(network, backend, paired, "Turning", pair_up)
    with images.progress("Learning", len(network.branches) + 1) as advance:
        for branch in network.branches:
            learned |= branch.fit(described[branch.name], fitting)
            if isinstance(branch, Shape):
                codes = branch.code(learned, described[branch.name])
            # Descriptors are the bulk of a fit's memory, so each is let go of once it has served.
            so_far = network.having(learned).on(backend)
            values, changed = (
                _activate(branch, so_far, backend, x.pop(branch.name)) for x in (described, pairs)
            )
            learned |= _output_layer(branch, values, changed[1::2] - changed[::2], backend)
            if isinstance(branch, Measurements):
                learned["far"] = _far(network.having(learned).arrays, backend.to_numpy(values))
            del values, changed
            advance()

        moments = described["moments"]
        some = fitting.rng.permutation(len(codes))[:_TEMPLATE_IMAGES]
        elongations, frequencies = moments[some, 0] + 1j * moments[some, 1], learned["frequencies"]
        learned["templates"] = fit_templates(
            codes[some], elongations, frequencies, recipe, fitting.rng, backend
        )
        learned["pictures"] = _unit_pictures(
            network.having(learned), codes[:_TEMPLATE_IMAGES], images.subset(rows)
        )
        advance()
    return learned


def _output_layer(branch: Branch, values: Array, changes: Array, backend: Backend) -> dict[str, np.ndarray]:
    """Whiten a branch's ``values``, and damp the directions in which turning an image ``changes`` them."""
    mean, axes = fit_whitening(values, branch.n_features, branch.whitening, backend)
    axes = damp_changes(axes, (values - mean) @ axes, changes @ axes, branch.tolerance, backend)
    if not branch.normalises:  # a typical length of 1 instead
        axes /= float(np.median(np.linalg.norm(backend.to_numpy((values - mean) @ axes), axis=1))) + 1e-6
    mean, axes = backend.to_numpy(mean), backend.to_numpy(axes)
    if branch.normalises and axes.size:
        # A fixed rotation changes no distance. It leaves every feature about as strong and as steady as the
        # next, so that standardising them, as many pipelines do, does not blow up the faint ones.
        axes = dct(axes, axis=1, norm="ortho")
    return {f"{branch.name}_mean": mean, f"{branch.name}_axes": axes}


def fit_whitening(values: Array, count: int, power: float, backend: Backend) -> tuple[Array, Array]:
    """A mean and ``count`` principal axes, each scaled by its variance to the ``-power``.

    Full whitening would be a power of 0.5. Stopping short keeps the strongest directions strongest.
    """
    xp, n = backend.xp, len(values)
    mean = xp.astype(xp.sum(values, axis=0, dtype=backend.widest) / n, xp.float32)
    centred = values - mean
    scale = xp.mean(xp.sqrt(xp.mean(centred * centred, axis=0))) + 1e-7
    centred /= scale
    wide = n < centred.shape[1]
    moments = (centred @ centred.T if wide else centred.T @ centred) / n
    count = min(count, n - 1, len(moments))
    variances, axes = backend.leading_eigenvectors(moments, max(count, 1))
    floor = 1e-6 * variances[0] + 1e-6
    variances, axes = xp.abs(variances[:count]), axes[:, :count]
    if wide:  # those were the axes of the rows; these are the columns'
        axes = centred.T @ axes / xp.sqrt(n * (variances + floor))
    return mean, axes * (variances + floor) ** -power / scale


def damp_changes(axes: Array, features: Array, changes: Array, tolerance: float, backend: Backend) -> Array:
    """Shrink the directions of ``features`` (made by ``axes``) along which ``changes`` are large.

    Whitening magnifies faint directions, and some of those only tell how an image was interpolated.
    This is a Wiener filter against them.
    """
    if not axes.shape[1]:
        return axes
    xp = backend.xp
    deviation = xp.std(features, axis=0) + 1e-7
    relative = xp.astype(changes / deviation, backend.widest)  # a constant feature makes it huge
    noise, directions = backend.leading_eigenvectors(relative.T @ relative / len(relative), axes.shape[1])
    damping = (directions / (1 + xp.abs(noise) / tolerance)) @ directions.T
    return axes @ xp.astype(damping / deviation[:, None] * deviation, xp.float32)


def _pairs(
    images: np.ndarray, scene: Scene, recipe: PatchRecipe, rng: np.random.Generator, number: int
) -> np.ndarray:
    """Each image of chunk ``number``, then a copy at a random angle. Both lose their corners.

    Transmitted light is mostly photographed with ordinary cameras, so there some copies are also compressed,
    and some are given more light than the range can hold.
    """
    background = border_value(images)
    inside = np.where(disc(images.shape[1])[:, :, None], images, background)
    copies = turn(inside, rng.uniform(0, 360, len(images)), background, order=1 if number % 2 else 3)
    if all(scene.transmitted):
        if number % 4 == 0 and images.shape[3] in (1, 3):
            copies = np.stack(
                [_compressed(copy / scene.white, rng.choice(recipe.jpeg_qualities)) for copy in copies]
            )
            copies *= scene.white
        elif number % 4 == 2:
            exposures = rng.uniform(1, recipe.overexposure, (len(images), 1, 1, 1))
            exposures = exposures * rng.uniform(0.97, 1.03, background.shape)
            copies = np.minimum(copies * exposures, scene.white).astype(np.float32)
    return np.stack([inside, copies], axis=1).reshape(-1, *images.shape[1:])


def _compressed(image: np.ndarray, quality: int) -> np.ndarray:
    file = io.BytesIO()
    Image.fromarray(np.rint(255 * image.clip(0, 1)).astype(np.uint8).squeeze()).save(
        file, "jpeg", quality=int(quality)
    )
    return np.asarray(Image.open(file), np.float32).reshape(image.shape) / 255


def _far(learned: dict[str, np.ndarray], measured: np.ndarray) -> np.ndarray:
    """The length of a feature vector's measurements that few training images reach."""
    lengths = np.linalg.norm((measured - learned["measurements_mean"]) @ learned["measurements_axes"], axis=1)
    share, far = learned["shares"][-1], max(1.25 * np.quantile(lengths, 0.99), 3)
    return np.array([far * np.sqrt(share / (1 - share + share * far**2))], np.float32)


def _prepare(network: Network, images: "ImageRows", rows: np.ndarray, outline_only: bool = False) -> Prepared:
    batch = network.batch(images[rows], images.scales(rows), Backend())
    return network.preparer.prepare(network.arrays, batch, outline_only)


def _describe_sample(
    network: Network, backend: Backend, images: "ImageRows", order: np.ndarray
) -> tuple[np.ndarray, dict[str, np.ndarray]]:
    """The rows of ``order`` as they were described, and as many descriptors as each branch wants."""
    first, rest = map(np.sort, np.split(order, [min(branch.most_images for branch in network.branches)]))
    described = _describe(network, backend, images.subset(first), "Describing")
    if len(rest):
        eager = replace(network, branches=[one for one in network.branches if one.most_images > len(first)])
        for name, more in _describe(eager, backend, images.subset(rest), "Describing more").items():
            described[name] = np.concatenate([described[name], more])
    return np.concatenate([first, rest]), described


def _describe(
    network: Network,
    backend: Backend,
    images: "ImageRows",
    label: str,
    pair_up: Callable[[slice, np.ndarray], np.ndarray] | None = None,
) -> dict[str, np.ndarray]:
    """Each branch's descriptors of the images or of their pairs, and their second circular ``moments``."""
    network = network.on(backend)
    second_moment = (centred_grid(network.recipe.shape_side).reshape(-1, 1) ** 2).view(float)

    def on_chunk(place: slice, chunk: np.ndarray) -> list[np.ndarray]:
        given, scales = pair_up(place, chunk) if pair_up else chunk, images.scales(place)
        batch = network.batch(given, scales.repeat(len(given) // len(chunk)), backend)
        with backend.turn:
            prepared = network.preparer.prepare(network.arrays, batch)
            parts = [backend.to_numpy(one.describe(network.arrays, prepared)) for one in network.branches]
            mass = np.abs(backend.to_numpy(prepared.outline)).sum(axis=1)
        parts.append(mass.reshape(len(given), -1) @ second_moment)
        return [part.reshape(len(chunk), -1, part.shape[1]) for part in parts]

    size = network.chunk_size(backend)
    size = _PAIR_CHUNK * (1 if backend.on_host else 8) if pair_up else size
    parts = images.map_each(on_chunk, size, label, parallel=backend.shares_threads)
    names = [*(branch.name for branch in network.branches), "moments"]
    return {name: part.reshape(-1, part.shape[2]) for name, part in zip(names, parts, strict=True)}


def _activate(branch: Branch, network: Network, backend: Backend, descriptors: np.ndarray) -> Array:
    def on_chunk(chunk: np.ndarray) -> Array:
        return branch.activate(network.arrays, backend.asarray(chunk)).values

    size = _CHUNK if backend.on_host else 32 * _CHUNK
    chunks = np.split(descriptors, range(size, len(descriptors), size))
    return backend.xp.concat(list(ordered_map(on_chunk, chunks, backend.lib is np)))


def _unit_pictures(network: Network, codes: np.ndarray, images: "ImageRows") -> np.ndarray:
    """For some pooled units, the average of the images that excite each most, aligned to its weights."""
    frequencies, recipe = network.arrays["frequencies"], network.recipe

    def picture(template: np.ndarray) -> np.ndarray:
        fit = codes @ orbit(template, frequencies, Group(recipe.n_rotations, recipe.reflections))[0].T
        best = np.sort(np.argsort(-fit.max(axis=1))[:_PICTURE_MEMBERS])
        outline = _prepare(network, images, best, outline_only=True).outline
        middle = np.full(len(best), (recipe.shape_side - 1) / 2, np.float32)
        planes = resample(outline, (middle, middle, middle + 0.5), _PICTURE_SIDE)[:, 0, :, :, None]
        pose = best_poses(codes[best], template, frequencies, recipe)
        return pose.undo(slice(None), planes).mean(axis=0)[..., 0]

    return np.stack(
        list(ordered_map(picture, list(unit_length(network.arrays["weights"][:_N_PICTURES, None]))))
    )
