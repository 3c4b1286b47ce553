"""The patch branch: the papers' model on patches of three sizes, pooled in rings."""

from collections.abc import Iterator
from typing import ClassVar

import numpy as np
from array_api_compat import array_namespace

from ...backend import Array
from .. import patch_layer
from ..filters import mixed
from ..orbits import unit_length
from ..patches import Patches, harmonics, patch_filters, radii, turn_upright
from ..prepare.prepared import Prepared
from ..recipe import PatchRecipe
from .base import Branch, Fitting

_SCALES = range(3)


class Patch(Branch):
    name = "patch"
    state: ClassVar = {"patch_colours": ("planes", "planes")} | {
        f"patch_{scale}_{name}": tuple(f"{axis}_{scale}" for axis in axes)
        for scale in _SCALES
        for name, axes in patch_layer.STATE.items()
    }
    trainable = tuple(f"patch_{scale}_{name}" for scale in _SCALES for name in ("weights", "bias"))
    recipe: PatchRecipe

    def __init__(self, recipe: PatchRecipe) -> None:
        super().__init__(recipe)
        self.n_features, self.whitening = recipe.n_patch_features, recipe.patch_whitening
        self.most_images, self.tolerance = recipe.most_patch_images, recipe.patch_tolerance

    def constants(self, learned: dict[str, np.ndarray]) -> dict[str, np.ndarray]:
        recipe = self.recipe
        arrays: dict[str, np.ndarray] = {}
        for scale, sigma, grid in zip(_SCALES, recipe.patch_scales, recipe.patch_grids, strict=True):
            filters, mix = patch_filters(recipe.patch_side, sigma, grid, recipe.patch_order)
            inside = np.flatnonzero(radii(grid) < 1)
            radius = radii(grid)[inside]
            rings = np.exp(-(((radius - np.array(recipe.patch_rings)[:, None]) / recipe.ring_width) ** 2) / 2)
            rings *= np.clip((1 - radius) / 0.12, 0, 1)
            rings = (rings / rings.sum(axis=1, keepdims=True)).astype(np.float32)
            own = {"filters": filters, "mix": mix, "inside": inside, "rings": rings}
            arrays |= {f"patch_{scale}_{name}": array for name, array in own.items()}
        return arrays

    def start(
        self, arrays: dict[str, np.ndarray], prepared: Prepared, fitting: Fitting
    ) -> dict[str, np.ndarray]:
        """Decorrelate the channels, and train an RBM on the patches of each scale."""
        pixels = np.moveaxis(prepared.detail[:, :, ::2, ::2], 1, 3).reshape(-1, prepared.detail.shape[1])
        values, vectors = np.linalg.eigh(np.atleast_2d(np.cov(pixels.T)))
        colours = (
            vectors * (np.abs(values) / (values[-1] + 1e-12) + 1e-4) ** -self.recipe.colour_whitening
        ).T[::-1]
        learned = {
            "patch_colours": (colours * np.where(colours.sum(axis=1) < 0, -1, 1)[:, None]).astype(np.float32)
        }
        for scale, patches in enumerate(self._patches(arrays | learned, prepared)):
            layer = patch_layer.fit_layer(patches, self.recipe, fitting.rng, fitting.backend)
            learned |= {f"patch_{scale}_{name}": array for name, array in layer.items()}
        return learned

    def describe(self, arrays: dict[str, Array], prepared: Prepared) -> Array:
        parts = []
        for scale, patches in enumerate(self._patches(arrays, prepared)):
            layer = {name: arrays[f"patch_{scale}_{name}"] for name in patch_layer.STATE}
            parts.append(
                unit_length(
                    patch_layer.statistics(layer, patches, arrays[f"patch_{scale}_rings"], self.recipe)
                )
            )
        return array_namespace(prepared.detail).concat(parts, axis=1)

    def _patches(self, arrays: dict[str, Array], prepared: Prepared) -> Iterator[Patches]:
        recipe, colours = self.recipe, mixed(arrays["patch_colours"], prepared.detail)
        for scale in _SCALES:
            # Cameras and JPEG keep no colour at the finest scale, so what is there tells only of them.
            planes = mixed(arrays["luma"], prepared.detail) if scale == 0 and "luma" in arrays else colours
            coefficients = harmonics(
                planes, *(arrays[f"patch_{scale}_{name}"] for name in ("filters", "mix", "inside"))
            )
            yield turn_upright(coefficients, recipe.patch_order, recipe.reflections, recipe.fade)
