"""What a branch of the encoder offers."""

import sys
from abc import ABC, abstractmethod
from typing import ClassVar, NamedTuple

import numpy as np

from ...backend import Array, Backend
from ..prepare.prepared import Prepared
from ..recipe import Recipe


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
    """One way to describe prepared images, whichever way they point.

    ``describe`` and ``activate`` are pure functions of NumPy or torch arrays, where ``arrays`` holds the
    ``constants`` and what has been learned. The network whitens what ``activate`` gives, and joins the
    results.
    """

    name: ClassVar[str]
    #: The names and axes of the arrays that ``start`` and ``fit`` return, for checking a model file.
    state: ClassVar[dict[str, tuple[str, ...]]] = {}
    #: Those of them that keep the features invariant whatever their values, so that torch may train them.
    trainable: ClassVar[tuple[str, ...]] = ()
    #: Whether its features are brought to unit length.
    normalises: ClassVar[bool] = True

    #: Its number of features, the power of their whitening, and the most images that it learns from.
    n_features: int
    whitening: float
    most_images: int = sys.maxsize

    def __init__(self, recipe: Recipe) -> None:
        self.recipe = recipe
        #: A direction of its features is halved if nuisances move it by this share of its variance.
        self.tolerance = recipe.resampling_tolerance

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
