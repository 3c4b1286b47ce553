"""What a branch of the encoder offers."""

import sys
from abc import ABC, abstractmethod
from typing import ClassVar, NamedTuple

import numpy as np

from ...backend import Array, Backend
from ..prepare.prepared import Prepared
from ..recipe import Recipe

Axes = dict[str, tuple[str, ...]]


class Described(NamedTuple):
    """A row for each image: the ``values`` that become features, and the ``code`` that gives its angle."""

    values: Array
    code: Array | None = None


class Fitting(NamedTuple):
    """What one fit gives every branch."""

    seed: int
    rng: np.random.Generator
    backend: Backend
    cd_epochs: int


class Branch(ABC):
    """One way to describe one view of the images, whichever way they point.

    ``describe`` and ``activate`` are pure functions of NumPy or torch arrays, where ``arrays`` holds the
    branch's ``own`` constants and what it has learned. The network whitens what ``activate`` gives, and joins
    the results. In the network, the names of the frame view's branches and arrays start with ``frame_``.
    """

    kind: ClassVar[str]
    #: Whether its features are brought to unit length.
    normalises: ClassVar[bool] = True

    def __init__(self, recipe: Recipe, of_frame: bool = False) -> None:
        self.recipe = recipe.of_frame() if of_frame else recipe
        self.of_frame = of_frame
        self.prefix = "frame_" if of_frame else ""
        self.name = self.prefix + self.kind

    @property
    def most_images(self) -> int:
        """That it learns from."""
        return sys.maxsize

    @property
    def state(self) -> Axes:
        """The names and axes of the arrays that ``start`` and ``fit`` return, for checking a model file."""
        return {}

    @property
    def trainable(self) -> list[str]:
        """Those of them that keep the features invariant whatever their values, so torch may train them."""
        return [name for name in self.state if name.endswith(("weights", "bias"))]

    def own(self, arrays: dict[str, Array]) -> dict[str, Array]:
        """The network's arrays under the names that this branch knows them by."""
        return {
            name.removeprefix(self.prefix): arrays[name] for name in arrays if name.startswith(self.prefix)
        }

    def named(self, arrays: dict[str, Array]) -> dict[str, Array]:
        """The inverse of ``own``."""
        return {self.prefix + name: array for name, array in arrays.items()}

    @abstractmethod
    def constants(self, learned: dict[str, np.ndarray]) -> dict[str, np.ndarray]:
        """The arrays that follow from the recipe, and from whatever has been learned so far."""

    def start(
        self, arrays: dict[str, np.ndarray], prepared: Prepared, fitting: Fitting
    ) -> dict[str, np.ndarray]:
        """Learn whatever ``describe`` needs, from a few prepared images."""
        return {}

    @abstractmethod
    def describe(self, arrays: dict[str, Array], prepared: Prepared) -> Array:
        """The images' descriptors, (n, size)."""

    def fit(self, descriptors: np.ndarray, fitting: Fitting) -> dict[str, np.ndarray]:
        """Learn the layers that follow ``describe``."""
        return {}

    def activate(self, arrays: dict[str, Array], descriptors: Array) -> Described:
        """Descriptors through the learned layers."""
        return Described(descriptors)
