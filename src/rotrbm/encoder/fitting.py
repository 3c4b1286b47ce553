"""Learning the encoder's layers, one after the other, from a sample of the images."""

from dataclasses import replace
from typing import TYPE_CHECKING, NamedTuple

import numpy as np
from scipy.fft import dct

from .._parallel import ordered_map
from ..backend import Array, Backend
from ..geometry import Group, turn
from ..geometry.frame import centred_grid
from .branches import Branch, Fitting, Measurements
from .disturbing import disturbed
from .filters import resample
from .network import Network, joined
from .orbits import orbit, unit_length
from .orientation import best_poses, fit_templates
from .prepare.prepared import Prepared
from .prepare.views import Statistics
from .recipe import Recipe

if TYPE_CHECKING:
    from ..images import ImageSet

_STARTING_IMAGES = 100
_TEMPLATE_IMAGES = 3_000
_COPIES_AT_ONCE = 16
_N_PICTURES = 32
_PICTURE_MEMBERS = 6
_PICTURE_SIDE = 32


class Seen(NamedTuple):
    """The ``rows`` that a fit has taken through every branch, with what ``Network.encode`` gives of them."""

    rows: np.ndarray
    features: np.ndarray
    codes: np.ndarray


def learn(
    network: Network, images: "ImageSet", order: np.ndarray, fitting: Fitting
) -> tuple[dict[str, np.ndarray], Seen]:
    """All that ``network`` learns from the images at ``order``, which is random, and what it has seen."""
    recipe = network.recipe
    backend = fitting.backend
    learned: dict[str, np.ndarray] = {}
    few = _prepare(network, images, np.sort(order[:_STARTING_IMAGES]))
    for branch in recipe.branches:
        learned |= branch.named(branch.start(branch.own(network.arrays), few[branch.view], fitting))
    network = network.having(learned)

    # Images are read in their own order. Those whose place in the random one is under n are a sample of n.
    places = np.argsort(order)
    rows = order[places]
    described = _describe(network, backend, images.take(rows), "Describing")
    copied = np.flatnonzero(places < recipe.n_copies)
    copies = _describe(network, backend, images.take(rows[copied]), "Disturbing", fitting.seed)
    codes = np.empty(0)

    def fit_branch(number: int) -> tuple[dict[str, np.ndarray], np.ndarray]:
        """What one branch learns, and its features. Each draws its own numbers, so they can run at once."""
        nonlocal codes
        branch = recipe.branches[number]
        rng = np.random.default_rng([fitting.seed, number])
        own = branch.fit(described[branch.name], fitting._replace(rng=rng))
        if branch is recipe.shape:
            codes = recipe.shape.code(own, described[branch.name])
        alone = replace(network, arrays=own | branch.constants(own)).on(backend)
        # Descriptors are the bulk of a fit's memory, so each is let go of once it has served.
        values = _activate(branch, alone, backend, described.pop(branch.name))
        changed = _activate(branch, alone, backend, copies.pop(branch.name))
        changes = changed - backend.xp.take(values, backend.indices(copied), axis=0)
        sample = backend.indices(np.flatnonzero(places < branch.most_images))
        mean, axes = _output_layer(branch, backend.xp.take(values, sample, axis=0), changes, backend)
        output = {f"{branch.name}_mean": mean, f"{branch.name}_axes": axes}
        return branch.named(own) | output, (backend.to_numpy(values) - mean) @ axes

    claims = {}
    fixed_shares = {}
    blocks = []
    with images.progress("Learning", len(recipe.branches) + 1) as advance:
        fits = ordered_map(fit_branch, range(len(recipe.branches)), backend.lib is np, at_once=2)
        for branch, (own, features) in zip(recipe.branches, fits, strict=True):
            learned |= own
            blocks.append(features)
            if isinstance(branch, Measurements):
                fixed_shares[branch.name] = _measured_share(branch, network)
                learned["far"] = _far(features, fixed_shares[branch.name])
            else:
                # A branch in which no image is like any other, as the outline of tissue, adds only noise.
                likeness = max(_likeness(features[places < recipe.likeness_images]), recipe.least_likeness)
                claims[branch.name] = branch.weight * likeness**recipe.likeness_power
            advance()

        rest = 1 - sum(fixed_shares.values())
        shares = fixed_shares | {name: claim / sum(claims.values()) * rest for name, claim in claims.items()}
        learned["shares"] = np.array([shares[branch.name] for branch in recipe.branches], np.float32)
        some = fitting.rng.permutation(len(codes))[:_TEMPLATE_IMAGES]
        elongations = described["moments"][some] @ np.array([1, 1j])
        learned["templates"] = fit_templates(
            codes[some], elongations, learned["frequencies"], recipe, fitting.rng, backend
        )
        learned["pictures"] = _unit_pictures(network, learned, codes[:_TEMPLATE_IMAGES], images.take(rows))
        advance()
    features = joined(blocks, learned["shares"], recipe)
    return learned, Seen(rows, features, codes)


def fit_whitening(values: Array, count: int, power: float, backend: Backend) -> tuple[Array, Array]:
    """A mean and ``count`` principal axes, each scaled by its variance to the ``-power``.

    Full whitening would be a power of 0.5. Stopping short keeps the strongest directions strongest.
    """
    xp = backend.xp
    n = len(values)
    mean = xp.astype(xp.sum(values, axis=0, dtype=backend.widest) / n, xp.float32)
    centred = values - mean
    scale = xp.mean(xp.sqrt(xp.mean(centred * centred, axis=0))) + 1e-7
    centred /= scale
    wide = n < centred.shape[1]
    moments = (centred @ centred.T if wide else centred.T @ centred) / n
    count = min(count, n - 1, len(moments))
    variances, axes = backend.leading_eigenvectors(moments, max(count, 1))
    variances = xp.abs(variances[:count]) + 1e-6 * variances[0] + 1e-6
    axes = axes[:, :count]
    if wide:  # those were the axes of the rows; these are the columns'
        axes = centred.T @ axes / xp.sqrt(n * variances)
    return mean, axes * variances**-power / scale


def damp_changes(axes: Array, features: Array, changes: Array, tolerance: float, backend: Backend) -> Array:
    """Shrink the directions of ``features`` (made by ``axes``) along which ``changes`` are large.

    This is a Wiener filter. Changes count in proportion to how much the images differ by themselves, so
    brightness is kept in a set where it varies much, and ignored in one where any change is an accident.
    """
    if not axes.shape[1]:
        return axes
    xp = backend.xp
    deviation = xp.std(features, axis=0) + 1e-7
    relative = xp.astype(changes / deviation, backend.widest)  # a constant feature makes it huge
    noise, directions = backend.leading_eigenvectors(relative.T @ relative / len(relative), axes.shape[1])
    damping = (directions / (1 + xp.abs(noise) / tolerance)) @ directions.T
    return axes @ xp.astype(damping / deviation[:, None] * deviation, xp.float32)


def _output_layer(
    branch: Branch, values: Array, changes: Array, backend: Backend
) -> tuple[np.ndarray, np.ndarray]:
    """Whiten a branch's ``values``, and damp the directions in which disturbances cause ``changes``."""
    mean, axes = fit_whitening(values, branch.n_features, branch.whitening, backend)
    axes = damp_changes(axes, values @ axes, changes @ axes, branch.tolerance, backend)
    if not branch.normalises:  # a typical length of 1 instead
        lengths = np.linalg.norm(backend.to_numpy((values - mean) @ axes), axis=1)
        return backend.to_numpy(mean), backend.to_numpy(axes) / (float(np.median(lengths)) + 1e-6)
    axes = backend.to_numpy(axes)
    # A fixed rotation changes no distance. It leaves every feature about as strong and as steady as the next,
    # so that standardising them, as many pipelines do, does not blow up the faint ones.
    return backend.to_numpy(mean), dct(axes, axis=1, norm="ortho") if axes.size else axes


def _likeness(features: np.ndarray) -> float:
    """The mean cosine between an image's features and its nearest neighbour's."""
    directions = unit_length(features)
    cosines = directions @ directions.T
    np.fill_diagonal(cosines, -1)
    return float(cosines.max(axis=1).mean())


def _measured_share(branch: Measurements, network: Network) -> float:
    levels = network.preparer.levels
    assert isinstance(levels, Statistics)
    return min(branch.weight * levels.independent_channels**branch.channel_power, branch.most_share)


def _far(measurements: np.ndarray, share: float) -> np.ndarray:
    """The length of a feature vector's measurements that few training images reach."""
    far = max(1.25 * np.quantile(np.linalg.norm(measurements, axis=1), 0.99), 3)
    return np.array([far * np.sqrt(share / (1 - share + share * far**2))], np.float32)


def scales_of(network: Network, images: "ImageSet", rows: slice | np.ndarray) -> np.ndarray | None:
    """The scales of some images, relative to the training images'. Unless both are known, none count."""
    usual = network.preparer.levels.scale
    if not usual or images.settings is None:
        return None
    return images.model_scales(rows) / usual


def _prepare(network: Network, images: "ImageSet", rows: np.ndarray, outline_only: bool = False) -> Prepared:
    batch = network.batch(images[rows], scales_of(network, images, rows), Backend())
    return network.preparer.prepare(network.arrays, batch, outline_only)


def _describe(
    network: Network, backend: Backend, images: "ImageSet", label: str, seed: int | None = None
) -> dict[str, np.ndarray]:
    """Each branch's descriptors and the second circular ``moments``: with a ``seed``, of disturbed copies."""
    branches = network.recipe.branches
    network = network.on(backend)
    second_moment = (centred_grid(network.recipe.shape.side).reshape(-1, 1) ** 2).view(float)

    def on_chunk(place: slice, chunk: np.ndarray) -> list[np.ndarray]:
        if seed is not None:
            chunk = _copies(chunk, place.start, seed, network.recipe)
        batch = network.batch(chunk, scales_of(network, images, place), backend)
        with backend.turn:
            prepared = network.preparer.prepare(network.arrays, batch)
            parts = [one.describe(one.own(network.arrays), prepared[one.view]) for one in branches]
            parts = list(map(backend.to_numpy, parts))
            mass = np.abs(backend.to_numpy(prepared["object"].outline))
        return [*parts, mass.reshape(len(chunk), -1) @ second_moment]

    parts = images.map_each(on_chunk, network.chunk_size(backend), label, parallel=backend.shares_threads)
    names = [branch.name for branch in branches]
    return dict(zip([*names, "moments"], parts, strict=True))


def _copies(images: np.ndarray, first_row: int, seed: int, recipe: Recipe) -> np.ndarray:
    """Turned and disturbed. They are drawn a few at a time, so that they do not depend on a chunk's size."""
    parts = []
    for start in range(0, len(images), _COPIES_AT_ONCE):
        some = images[start : start + _COPIES_AT_ONCE]
        rng = np.random.default_rng([seed, first_row + start])
        order = 1 if (first_row + start) // _COPIES_AT_ONCE % 2 else 3  # programs interpolate in both ways
        turned = turn(some, rng.uniform(0, 360, len(some)), order=order)
        parts.append(disturbed(turned, rng, recipe.copy_strength, recipe.copy_chance, recipe))
    return np.concatenate(parts)


def _activate(branch: Branch, network: Network, backend: Backend, descriptors: np.ndarray) -> Array:
    def on_chunk(chunk: np.ndarray) -> Array:
        return branch.activate(network.arrays, backend.asarray(chunk)).values

    size = 4 * network.chunk_size(backend)
    chunks = np.split(descriptors, range(size, len(descriptors), size))
    return backend.xp.concat(list(ordered_map(on_chunk, chunks, backend.lib is np)))


def _unit_pictures(
    network: Network, learned: dict[str, np.ndarray], codes: np.ndarray, images: "ImageSet"
) -> np.ndarray:
    """For some pooled units, the average of the images that excite each most, aligned to its weights."""
    recipe = network.recipe
    frequencies = learned["frequencies"]
    group = Group(recipe.shape.n_rotations, recipe.reflections)

    def picture(template: np.ndarray) -> np.ndarray:
        inputs = codes @ orbit(template, frequencies, group)[0].T
        best = np.sort(np.argsort(-inputs.max(axis=1))[:_PICTURE_MEMBERS])
        outline = _prepare(network, images, best, outline_only=True)["object"].outline
        middle = np.full(len(best), (recipe.shape.side - 1) / 2, np.float32)
        planes = resample(outline, (middle, middle, middle + 0.5), _PICTURE_SIDE)[:, 0, :, :, None]
        pose = best_poses(codes[best], template, frequencies, recipe)
        return pose.undo(slice(None), planes).mean(axis=0)[..., 0]

    templates = unit_length(learned["weights"][:_N_PICTURES, None])
    return np.stack(list(ordered_map(picture, list(templates))))
