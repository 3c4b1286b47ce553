"""The encoder's forward pass, from images to features."""

import math
from dataclasses import dataclass
from typing import Any

import numpy as np
from array_api_compat import array_namespace

from ..backend import Array
from ..geometry import Group
from . import orbits, shape, texture
from . import preparation as prepare
from .orbits import unit_length
from .preparation import Preparation
from .recipe import Recipe


@dataclass(frozen=True)
class Network:
    """Decisions, and the arrays that go with them, all on one back end.

    ``arrays`` holds the fixed filters and whatever has been learned so far.
    """

    preparation: Preparation
    recipe: Recipe
    arrays: dict[str, Array]

    @classmethod
    def build(cls, preparation: Preparation, recipe: Recipe, learned: dict[str, np.ndarray]) -> "Network":
        arrays = (
            prepare.constants(preparation) | shape.constants(recipe) | texture.constants(recipe) | learned
        )
        if "frequencies" in learned:
            arrays |= orbits.view_tables(
                learned["frequencies"], Group(recipe.n_rotations, recipe.reflections)
            )
        return cls(preparation, recipe, arrays)

    def on(self, backend: Any) -> "Network":
        moved = {
            name: backend.asarray(array) if array.dtype.kind == "f" else backend.indices(array)
            for name, array in self.arrays.items()
        }
        return Network(self.preparation, self.recipe, moved)

    def prepare(self, images: Array, *sides: int) -> list[Array]:
        """(n, side, side, channels) images as prepared planes, at each of ``sides``."""
        planes = prepare.signal(self.preparation, self.arrays, images)
        window = prepare.frame(self.preparation, self.arrays, planes)
        planes = prepare.tone(self.preparation, self.arrays, planes)
        at_side = {side: prepare.resample(planes, window, side) for side in set(sides)}
        return [at_side[side] for side in sides]

    def first_layers(self, images: Array) -> tuple[Array, Array, Array]:
        """The fixed part: prepared planes, their shape descriptor, and the invariant texture descriptor."""
        small, large = self.prepare(images, self.recipe.shape_side, self.recipe.texture_side)
        return small, self.shape_descriptor(small), texture.describe(self.recipe, self.arrays, large)

    def shape_descriptor(self, planes: Array) -> Array:
        return shape.describe(self.recipe, self.arrays, planes)

    def code(self, descriptor: Array) -> Array:
        return unit_length(descriptor @ self.arrays["projection"] - self.arrays["offset"])

    def activations(self, code: Array) -> Array:
        return unit_length(orbits.pooled_posterior(self.arrays, code / math.sqrt(self.recipe.temperature)))

    def join(self, activations: Array, textures: Array) -> Array:
        arrays, share = self.arrays, self.recipe.texture_share
        parts = [
            math.sqrt(1 - share) * unit_length((activations - arrays["shape_mean"]) @ arrays["shape_axes"]),
            math.sqrt(share) * unit_length((textures - arrays["texture_mean"]) @ arrays["texture_axes"]),
        ]
        return array_namespace(activations).concat(parts, axis=1)

    def features(self, images: Array) -> Array:
        _, descriptor, textures = self.first_layers(images)
        return self.join(self.activations(self.code(descriptor)), textures)

    def features_and_code(self, images: Array) -> Array:
        _, descriptor, textures = self.first_layers(images)
        code = self.code(descriptor)
        return array_namespace(code).concat([self.join(self.activations(code), textures), code], axis=1)

    def code_of(self, images: Array) -> Array:
        return self.code(self.shape_descriptor(self.prepare(images, self.recipe.shape_side)[0]))

    def framed(self, images: Array, side: int, rescale: bool = True) -> Array:
        """The images centred and scaled, with their intensities and their layout as they came."""
        xp = array_namespace(images)
        planes = prepare.signal(self.preparation, self.arrays, images)
        removed = xp.permute_dims(images, (0, 3, 1, 2)) - planes / self.arrays["gain"]
        background = xp.mean(removed, axis=(2, 3), keepdims=True)
        row, column, reach = prepare.frame(self.preparation, self.arrays, planes)
        reach = reach if rescale else xp.ones_like(reach) * (self.preparation.side / 2)
        cut = prepare.resample(planes, (row, column, reach), side)
        low, high = (limit(images, axis=(1, 2), keepdims=True) for limit in (xp.min, xp.max))
        return xp.minimum(
            xp.maximum(xp.permute_dims(cut / self.arrays["gain"] + background, (0, 2, 3, 1)), low), high
        )
