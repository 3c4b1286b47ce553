"""Learning the encoder's layers, one after the other, from first-layer descriptors."""

import math
from collections.abc import Callable

import numpy as np

from ..backend import Backend
from ..geometry import Group
from . import orbits
from .harmonics import fit_harmonics
from .network import Network
from .orientation import fit_templates
from .preparation import Preparation
from .recipe import Recipe
from .shape import filter_families
from .whitening import fit_whitening

N_STAGES = 4
_TEMPLATE_IMAGES = 3_000
_CHUNK = 64


def adapt(
    preparation: Preparation, width: float, n_images: int, n_features: int | None, reflections: bool
) -> Recipe:
    """Size the layers for ``n_images`` whose prepared frames span about ``width`` input pixels."""
    coarse = width < 40
    planes = preparation.n_planes
    n_texture = max(1, min(100 if planes <= 2 else 150, n_images // 4))
    n_shape = max(1, min(700, n_images // 2))
    if n_features is not None:
        n_texture = max(1, min(150, n_features // 5))
        n_shape = n_features - n_texture
    return Recipe(
        reflections=reflections,
        shape_side=32 if coarse else 48,
        edge_scales=(0.6,) if coarse else (0.7, 2.0),
        edge_powers=(0.7,) if coarse else (0.6, 1.2),
        n_units=min(2_000, n_images),
        n_shape_features=n_shape,
        texture_side=32 if coarse else 48 if width < 56 else 64,
        n_texture_features=n_texture,
        # A small object has little texture beyond what the shape branch sees; a full frame is mostly texture.
        texture_share=0.5 if preparation.full_frame else 0.05 if coarse else 0.25,
    )


def learn(
    network: Network,
    descriptors: np.ndarray,
    textures: np.ndarray,
    elongations: np.ndarray,
    *,
    cd_epochs: int,
    seed: int,
    backend: Backend,
    done: Callable[[], None],
) -> dict[str, np.ndarray]:
    """All that a ``Network`` learns. ``done`` is called after each of ``N_STAGES``."""
    recipe, rng = network.recipe, np.random.default_rng(seed)
    group = Group(recipe.n_rotations, recipe.reflections)

    harmonics = fit_harmonics(descriptors, filter_families(recipe), recipe)
    learned, frequencies = dict(vars(harmonics)), harmonics.frequencies
    codes = Network.build(network.preparation, recipe, learned).code(descriptors)
    done()

    centres = orbits.orbit_kmeans(codes, frequencies, group, recipe.n_units, recipe.kmeans_rounds, rng)
    weights, bias = orbits.kernel_units(centres, group, recipe.temperature)
    if cd_epochs:
        machine = orbits.pooled_machine(weights, bias, frequencies, group, backend)
        weights, bias = orbits.refine(machine, codes / math.sqrt(recipe.temperature), cd_epochs, seed)
    learned |= {"weights": weights, "bias": bias}
    done()

    so_far = Network.build(network.preparation, recipe, learned).on(backend)
    chunks = (backend.asarray(codes[start : start + _CHUNK]) for start in range(0, len(codes), _CHUNK))
    activations = np.concatenate([backend.to_numpy(so_far.activations(chunk)) for chunk in chunks])
    learned["shape_mean"], learned["shape_axes"] = fit_whitening(
        activations, recipe.n_shape_features, recipe.shape_whitening
    )
    learned["texture_mean"], learned["texture_axes"] = fit_whitening(
        textures, recipe.n_texture_features, recipe.texture_whitening, standardise=True
    )
    done()

    some = rng.permutation(len(codes))[:_TEMPLATE_IMAGES]
    learned["templates"] = fit_templates(codes[some], elongations[some], frequencies, recipe.reflections, rng)
    done()
    return learned
