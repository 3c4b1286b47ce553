"""What a branch of the encoder offers."""

from abc import ABC, abstractmethod
from typing import ClassVar, NamedTuple

import numpy as np

from ...backend import Array, Backend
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
    ``constants`` and what ``fit`` returned. The network whitens what ``activate`` gives, and joins the
    results.
    """

    name: ClassVar[str]
    #: The names and axes of the arrays that ``fit`` returns. A model file is checked against them.
    state: ClassVar[dict[str, tuple[str, ...]]] = {}
    #: Those of them that keep the features invariant whatever their values, so that torch may train them.
    trainable: ClassVar[tuple[str, ...]] = ()
    #: Whether each value is brought to about one variance before the whitening.
    standardises: ClassVar[bool] = False

    #: The side of the planes that it describes.
    side: int
    #: Its share of a feature vector's squared length, its number of features, and their whitening's power.
    share: float
    n_features: int
    whitening: float

    def __init__(self, recipe: Recipe) -> None:
        self.recipe = recipe

    @abstractmethod
    def constants(self, learned: dict[str, np.ndarray]) -> dict[str, np.ndarray]:
        """The arrays that follow from the recipe, and from whatever has been learned so far."""

    @abstractmethod
    def describe(self, arrays: dict[str, Array], planes: Array) -> Array:
        """(n, planes, side, side) to descriptors, (n, size), by the fixed layers."""

    def fit(self, descriptors: np.ndarray, fitting: Fitting) -> dict[str, np.ndarray]:
        """Learn the layers that follow the fixed ones."""
        return {}

    def activate(self, arrays: dict[str, Array], descriptors: Array) -> Described:
        """Descriptors through the learned layers."""
        return Described(descriptors)
