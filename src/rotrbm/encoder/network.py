"""The encoder's forward pass, from images to features."""

from dataclasses import dataclass, replace
from typing import Any

import numpy as np
from array_api_compat import array_namespace

from ..backend import Array, Backend
from .branches import Branch, Described, Measurements, Patch, Shape
from .orbits import unit_length
from .prepare.preparation import ScenePreparer
from .prepare.prepared import Batch, Preparer
from .prepare.scene import Scene
from .recipe import PatchRecipe, Recipe
from .saved.first import FirstPreparer, Texture

BRANCHES: dict[str, type[Branch]] = {branch.name: branch for branch in (Shape, Texture, Patch, Measurements)}


@dataclass(frozen=True)
class Network:
    """A preparation, then a list of branches. ``arrays`` holds their filters and all that is learned."""

    preparer: Preparer
    recipe: Recipe
    branches: list[Branch]
    arrays: dict[str, Array]

    @classmethod
    def build(cls, decided: dict[str, Any], recipe: Recipe, learned: dict[str, np.ndarray]) -> "Network":
        preparer: Preparer
        if isinstance(recipe, PatchRecipe):
            preparer = ScenePreparer(Scene(**decided), recipe)
            shares = list(recipe.shares)
        else:
            preparer = FirstPreparer(Scene(**decided), recipe)
            shares = [1 - recipe.texture_share, recipe.texture_share]
        branches = [BRANCHES[name](recipe) for name in recipe.branches]
        arrays = {"shares": np.array(shares, np.float32)} | preparer.constants()
        return cls(preparer, recipe, branches, arrays).having(learned)

    def having(self, learned: dict[str, np.ndarray]) -> "Network":
        arrays = self.arrays | learned
        for branch in self.branches:
            arrays |= branch.constants(arrays)
        return replace(self, arrays=arrays)

    def on(self, backend: Backend) -> "Network":
        moved = {
            name: backend.asarray(array) if array.dtype.kind == "f" else backend.indices(array)
            for name, array in self.arrays.items()
        }
        return replace(self, arrays=moved)

    def chunk_size(self, backend: Backend) -> int:
        """Few enough images that their filter maps stay in a CPU's cache, or enough to fill a GPU."""
        return 16 if backend.on_host else 256  # the kernels pool 16 images at a time

    def batch(self, images: np.ndarray, scales: np.ndarray | None, backend: Backend) -> Batch:
        """``scales`` are relative to a typical training image's, which is assumed without them."""
        found = tuple(map(backend.asarray, self.preparer.locate(images)))
        return Batch(
            backend.asarray(images),
            backend.asarray(np.ones(len(images)) if scales is None else scales),
            found,
        )

    def windows(self, images: np.ndarray) -> np.ndarray:
        """The row and column of each window's centre, and half its side, as (n, 3)."""
        return np.column_stack(self.preparer.window(self.arrays, self.batch(images, None, Backend())))

    def encode(self, batch: Batch) -> Described:
        """The features, and the code that gives the angles."""
        xp, arrays = array_namespace(batch.images), self.arrays
        prepared, parts, code = self.preparer.prepare(arrays, batch), [], None
        for number, branch in enumerate(self.branches):
            values, own_code = branch.activate(arrays, branch.describe(arrays, prepared))
            whitened = (values - arrays[f"{branch.name}_mean"]) @ arrays[f"{branch.name}_axes"]
            parts.append(
                xp.sqrt(arrays["shares"][number]) * (unit_length(whitened) if branch.normalises else whitened)
            )
            code = code if own_code is None else own_code
        features = xp.concat(parts, axis=1)
        return Described(features if self.recipe.version == 1 else unit_length(features), code)

    def code(self, batch: Batch) -> Array:
        """The second half of ``encode``, which takes only the shape branch."""
        shape, prepared = Shape(self.recipe), self.preparer.prepare(self.arrays, batch, outline_only=True)
        return shape.code(self.arrays, shape.describe(self.arrays, prepared))


def learned_arrays(recipe: Recipe) -> dict[str, tuple[str, ...]]:
    """The names and axes of all that a network of this recipe learns."""
    axes: dict[str, tuple[str, ...]] = {"templates": ("code",), "pictures": ("side", "side")}
    for name in recipe.branches:
        axes |= BRANCHES[name].state
        axes |= {f"{name}_mean": (f"{name}_values",), f"{name}_axes": (f"{name}_values", f"{name}_features")}
    return axes | ({"far": ()} if Measurements.name in recipe.branches else {})
