"""The encoder's forward pass, from images to features."""

import math
from dataclasses import dataclass, replace

import numpy as np
from array_api_compat import array_namespace

from ..backend import Array, Backend
from . import preparation as prepare
from .branches import BRANCHES, Branch, Described, Shape
from .orbits import unit_length
from .preparation import Preparation
from .recipe import Recipe


@dataclass(frozen=True)
class Network:
    """A preparation, then a list of branches. ``arrays`` holds their filters and all that is learned."""

    preparation: Preparation
    recipe: Recipe
    branches: list[Branch]
    arrays: dict[str, Array]

    @classmethod
    def build(cls, preparation: Preparation, recipe: Recipe, learned: dict[str, np.ndarray]) -> "Network":
        branches = [BRANCHES[name](recipe) for name in recipe.branches]
        arrays = prepare.constants(preparation)
        for branch in branches:
            arrays |= branch.constants(learned)
        return cls(preparation, recipe, branches, arrays | learned)

    def on(self, backend: Backend) -> "Network":
        moved = {
            name: backend.asarray(array) if array.dtype.kind == "f" else backend.indices(array)
            for name, array in self.arrays.items()
        }
        return replace(self, arrays=moved)

    def chunk_size(self, backend: Backend) -> int:
        """Few enough images that their filter maps stay in a CPU's cache, or enough to fill a GPU."""
        pixels = max(branch.side for branch in self.branches) ** 2 * self.preparation.n_planes
        return max(2, 2**16 // pixels) * (1 if backend.on_host else 32)

    def prepare(self, images: Array, *sides: int) -> dict[int, Array]:
        """(n, side, side, channels) images as prepared planes, at each of ``sides``."""
        planes = prepare.signal(self.preparation, self.arrays, images)
        window = prepare.window(self.preparation, self.recipe, self.arrays, planes)
        planes = prepare.tone(self.preparation, self.recipe, self.arrays, planes)
        return {side: prepare.resample(planes, window, side) for side in set(sides)}

    def encode(self, images: Array) -> Described:
        """The features of ``images``, and the code that gives their angles."""
        arrays, planes = self.arrays, self.prepare(images, *(branch.side for branch in self.branches))
        parts, code = [], None
        for branch in self.branches:
            values, own_code = branch.activate(arrays, branch.describe(arrays, planes[branch.side]))
            whitened = (values - arrays[f"{branch.name}_mean"]) @ arrays[f"{branch.name}_axes"]
            parts.append(math.sqrt(branch.share) * unit_length(whitened))
            code = code if own_code is None else own_code
        return Described(array_namespace(images).concat(parts, axis=1), code)

    def code(self, images: Array) -> Array:
        """The second half of ``encode``, which takes only the shape branch."""
        shape = Shape(self.recipe)
        planes = self.prepare(images, shape.side)[shape.side]
        return shape.code(self.arrays, shape.describe(self.arrays, planes))

    def windowed(self, images: Array, side: int, rescale: bool = True) -> Array:
        """The images centred and scaled, with their intensities and their layout as they came."""
        xp = array_namespace(images)
        planes = prepare.signal(self.preparation, self.arrays, images)
        removed = xp.permute_dims(images, (0, 3, 1, 2)) - planes / self.arrays["gain"]
        background = xp.mean(removed, axis=(2, 3), keepdims=True)
        row, column, reach = prepare.window(self.preparation, self.recipe, self.arrays, planes)
        reach = reach if rescale else xp.ones_like(reach) * (self.preparation.side / 2)
        cut = prepare.resample(planes, (row, column, reach), side)
        low, high = (limit(images, axis=(1, 2), keepdims=True) for limit in (xp.min, xp.max))
        restored = xp.permute_dims(cut / self.arrays["gain"] + background, (0, 2, 3, 1))
        return xp.minimum(xp.maximum(restored, low), high)


def learned_arrays(recipe: Recipe) -> dict[str, tuple[str, ...]]:
    """The names and axes of all that a network of this recipe learns."""
    axes: dict[str, tuple[str, ...]] = {"templates": ("code",), "pictures": ("side", "side")}
    for name in recipe.branches:
        axes |= BRANCHES[name].state
        axes |= {f"{name}_mean": (f"{name}_values",), f"{name}_axes": (f"{name}_values", f"{name}_features")}
    return axes
