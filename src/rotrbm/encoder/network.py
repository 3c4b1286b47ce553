"""The encoder's forward pass, from images to features."""

from dataclasses import dataclass, replace
from typing import Any

import numpy as np
from array_api_compat import array_namespace

from .._allocator import keep_freed_memory
from ..backend import Array, Backend
from .branches import BRANCHES, Axes, Described, Measurements
from .filters import projected
from .orbits import unit_length
from .prepare.prepared import Batch, Preparer
from .prepare.views import Statistics, TwoViews
from .recipe import Recipe
from .saved.first import FirstPreparer
from .saved.flat import is_flat, recipe_from_flat
from .saved.second import Scene, ScenePreparer

_CHUNK_VALUES = 2**21


def recipe_from(values: dict[str, Any]) -> Recipe:
    """The inverse of ``asdict``."""
    if is_flat(values):
        return recipe_from_flat(values)
    branches = tuple(BRANCHES[own["kind"]](**own) for own in values["branches"])
    return replace(Recipe(**values), branches=branches)


def preparer_from(levels: dict[str, Any], recipe: Recipe) -> Preparer:
    if recipe.version == 1:
        return FirstPreparer(Scene(**levels), recipe)
    if recipe.version == 2:
        return ScenePreparer(Scene(**levels), recipe)
    return TwoViews(Statistics(**levels), recipe)


def learned_arrays(recipe: Recipe) -> Axes:
    """The names and axes of all that a network of this recipe learns."""
    axes: Axes = {"templates": ("code",), "pictures": ("side", "side")}
    for branch in recipe.branches:
        values = f"{branch.kind}_values"
        output: Axes = {f"{branch.kind}_mean": (values,)}
        output[f"{branch.kind}_axes"] = (values, f"{branch.kind}_features")
        for name, own in (branch.state | output).items():
            axes[branch.prefix + name] = tuple(branch.prefix + axis for axis in own)
        if isinstance(branch, Measurements):
            axes["far"] = ()
    if recipe.version > 2:  # earlier recipes have their shares among their constants
        axes["shares"] = ("branches",)
    return axes


def joined(blocks: list[Array], shares: Array, recipe: Recipe) -> Array:
    """The features, from each branch's whitened block and its share of their squared length."""
    xp = array_namespace(shares)
    parts = []
    for number, (branch, block) in enumerate(zip(recipe.branches, blocks, strict=True)):
        if branch.normalises:
            block = unit_length(block)
        parts.append(xp.sqrt(shares[number]) * block)
    features = xp.concat(parts, axis=1)
    return features if recipe.version == 1 else unit_length(features)


@dataclass(frozen=True)
class Network:
    """A preparation, then the recipe's branches. ``arrays`` holds their filters and all that is learned."""

    preparer: Preparer
    recipe: Recipe
    arrays: dict[str, Array]

    @classmethod
    def build(cls, levels: dict[str, Any], recipe: Recipe, learned: dict[str, np.ndarray]) -> "Network":
        keep_freed_memory()
        preparer = preparer_from(levels, recipe)
        return cls(preparer, recipe, preparer.constants()).having(learned)

    def having(self, learned: dict[str, np.ndarray]) -> "Network":
        arrays = self.arrays | learned
        for branch in self.recipe.branches:
            arrays |= branch.named(branch.constants(branch.own(arrays)))
        return replace(self, arrays=arrays)

    def on(self, backend: Backend) -> "Network":
        moved = {
            name: backend.asarray(array) if array.dtype.kind == "f" else backend.indices(array)
            for name, array in self.arrays.items()
        }
        return replace(self, arrays=moved)

    def chunk_size(self, backend: Backend) -> int:
        """Enough images to repay a chunk's hundreds of calls, or to fill a GPU."""
        if not backend.on_host:
            return 256
        levels = self.preparer.levels
        fitting = _CHUNK_VALUES // (levels.side**2 * len(levels.gain))
        return min(max(fitting // 16, 1), 8) * 16  # the kernels pool 16 images at a time

    def batch(self, images: np.ndarray, scales: np.ndarray | None, backend: Backend) -> Batch:
        """``scales`` are relative to a typical training image's, which is assumed without them."""
        scales = np.ones(len(images)) if scales is None else scales
        found = tuple(map(backend.asarray, self.preparer.locate(images)))
        return Batch(backend.asarray(images), backend.asarray(scales), found)

    def windows(self, images: np.ndarray) -> np.ndarray:
        """The row and column of each window's centre, and half its side, as (n, 3)."""
        return np.column_stack(self.preparer.window(self.arrays, self.batch(images, None, Backend())))

    def encode(self, batch: Batch) -> Described:
        """The features, and the code that gives the angles."""
        prepared = self.preparer.prepare(self.arrays, batch)
        blocks = []
        codes = {}
        for branch in self.recipe.branches:
            arrays = branch.own(self.arrays)
            descriptors = branch.describe(arrays, prepared[branch.view])
            values, codes[branch.name] = branch.activate(arrays, descriptors)
            blocks.append(projected(values - arrays[f"{branch.kind}_mean"], arrays[f"{branch.kind}_axes"]))
        return Described(joined(blocks, self.arrays["shares"], self.recipe), codes["shape"])

    def code(self, batch: Batch) -> Array:
        """The second half of ``encode``, which takes only the object view's shape branch."""
        shape = self.recipe.shape
        prepared = self.preparer.prepare(self.arrays, batch, outline_only=True)
        return shape.code(self.arrays, shape.describe(self.arrays, prepared["object"]))
