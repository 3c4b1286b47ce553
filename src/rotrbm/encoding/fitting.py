"""Learning the encoder's layers, one after the other, from first-layer descriptors."""

import math
from collections.abc import Callable
from dataclasses import dataclass

import numpy as np

from .._parallel import ordered_map
from ..backend import Backend
from ..geometry import Group, border_value, turn
from ..geometry.frame import disc
from . import orbits
from .harmonics import fit_harmonics
from .network import Network
from .orientation import fit_templates
from .preparation import Preparation
from .recipe import Recipe
from .shape import filter_families
from .whitening import damp_changes, fit_whitening

N_STAGES = 4
_TEMPLATE_IMAGES = 3_000
_CHUNK = 32


def adapt(
    preparation: Preparation, width: float, n_images: int, n_features: int | None, reflections: bool
) -> Recipe:
    """Size the layers for ``n_images`` whose prepared frames span about ``width`` input pixels."""
    coarse = width < 40
    planes = preparation.n_planes
    n_texture = max(1, min((40 if coarse else 100) + 10 * (planes - 1), n_images // 4))
    n_shape = max(1, min(700, n_images // 2))
    if n_features is not None:
        n_texture = min(150, n_features // 5)
        n_shape = n_features - n_texture
    return Recipe(
        reflections=reflections,
        shape_side=32 if coarse else 48,
        edge_scales=(0.6,) if coarse else (0.7, 2.0),
        edge_powers=(0.8,) if coarse else (0.6, 1.2),
        n_units=min(2_000, n_images),
        n_shape_features=n_shape,
        texture_side=32 if coarse else 48 if width < 56 else 64,
        texture_scale=1.0 if coarse else 0.7,
        n_texture_features=n_texture,
        # A small object has little texture beyond what the shape branch sees; a full frame is mostly texture.
        texture_share=(0.5 if preparation.full_frame else 0.05 if coarse else 0.25) * (n_texture > 0),
    )


@dataclass(frozen=True)
class Descriptions:
    """What the fixed layers make of some images, and the images' second circular moments."""

    shapes: np.ndarray
    textures: np.ndarray
    elongations: np.ndarray


def resampled_pairs(images: np.ndarray, rng: np.random.Generator, order: int) -> np.ndarray:
    """Each image, then a copy at a random angle. Both lose their corners, so only resampling parts them."""
    background = border_value(images)
    inside = np.where(disc(images.shape[1])[:, :, None], images, background)
    turned = turn(inside, rng.uniform(0, 360, len(images)), background, order)
    return np.stack([inside, turned], axis=1).reshape(-1, *images.shape[1:])


def learn(
    network: Network,
    sample: Descriptions,
    pairs: Descriptions,
    *,
    cd_epochs: int,
    seed: int,
    backend: Backend,
    done: Callable[[], None],
) -> dict[str, np.ndarray]:
    """All that a ``Network`` learns, from a sample and from ``resampled_pairs`` of some of it.

    ``done`` is called after each of ``N_STAGES``.
    """
    recipe, rng = network.recipe, np.random.default_rng(seed)
    group = Group(recipe.n_rotations, recipe.reflections)

    harmonics = fit_harmonics(sample.shapes, filter_families(recipe), recipe)
    learned, frequencies = dict(vars(harmonics)), harmonics.frequencies
    code = Network.build(network.preparation, recipe, learned).code
    codes = code(sample.shapes)
    done()

    centres = orbits.orbit_kmeans(codes, frequencies, group, recipe.n_units, recipe.kmeans_rounds, rng)
    weights, bias = orbits.kernel_units(centres, group, recipe.temperature)
    if cd_epochs:
        machine = orbits.pooled_machine(weights, bias, frequencies, group, backend)
        weights, bias = orbits.refine(machine, codes / math.sqrt(recipe.temperature), cd_epochs, seed)
    learned |= {"weights": weights, "bias": bias}
    done()

    so_far = Network.build(network.preparation, recipe, learned).on(backend)

    def activations(of: np.ndarray) -> np.ndarray:
        chunks = np.split(of, range(_CHUNK, len(of), _CHUNK))
        parts = ordered_map(
            lambda chunk: so_far.activations(backend.asarray(chunk)), chunks, backend.lib is np
        )
        return np.concatenate([backend.to_numpy(part) for part in parts])

    for name, values, paired, count, power in (
        (
            "shape",
            activations(codes),
            activations(code(pairs.shapes)),
            recipe.n_shape_features,
            recipe.shape_whitening,
        ),
        ("texture", sample.textures, pairs.textures, recipe.n_texture_features, recipe.texture_whitening),
    ):
        mean, axes = fit_whitening(values, count, power, standardise=name == "texture")
        changes = (paired[1::2] - paired[::2]) @ axes
        learned[f"{name}_mean"] = mean
        learned[f"{name}_axes"] = damp_changes(
            axes, (values - mean) @ axes, changes, recipe.resampling_tolerance
        )
    done()

    some = rng.permutation(len(codes))[:_TEMPLATE_IMAGES]
    learned["templates"] = fit_templates(
        codes[some], sample.elongations[some], frequencies, recipe.reflections, rng
    )
    done()
    return learned
