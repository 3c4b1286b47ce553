"""What a branch of the encoder offers."""

import sys
from abc import ABC, abstractmethod
from dataclasses import dataclass, replace
from typing import ClassVar, NamedTuple, Self

import numpy as np

from ...backend import Array, Backend
from ..prepare.prepared import View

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


@dataclass(frozen=True, kw_only=True)
class Branch(ABC):
    """One way to describe one view of the images, whichever way they point, and its settings.

    ``describe`` and ``activate`` are pure functions of NumPy or torch arrays, where ``arrays`` holds the
    branch's ``own`` constants and what it has learned. The network whitens what ``activate`` gives, and joins
    the results.
    """

    #: Which of a ``View``'s planes it describes, and whether its features are brought to unit length.
    reads: ClassVar[str] = "detail"
    normalises: ClassVar[bool] = True

    kind: str
    #: It starts the names of the branch and its arrays, and so tells branches of one kind apart.
    prefix: str = ""
    view: str = "object"
    #: That of the planes that it reads. ``sized`` sets it.
    side: int = 0
    #: The most images that its output layer learns from.
    most_images: int = sys.maxsize
    #: Whether it ignores mirroring. The recipe sets it.
    reflections: bool = False
    #: Its claim to a share of the feature vector's squared length.
    weight: float = 1.0
    #: The output layer's number of features, the power of their whitening, and its tolerance. A direction of
    #: the features is halved if disturbances move it by the tolerance times its variance.
    n_features: int = 100
    whitening: float = 0.1
    tolerance: float = 1.0

    @property
    def name(self) -> str:
        return self.prefix + self.kind

    def sized(self, side: int, stretch: float, n_images: int) -> Self:
        """For ``n_images``, in planes of ``side`` pixels in which things are ``stretch`` times as large."""
        return replace(self, side=side)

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
        names = [name for name in arrays if name.startswith(self.prefix)]
        return {name.removeprefix(self.prefix): arrays[name] for name in names}

    def named(self, arrays: dict[str, Array]) -> dict[str, Array]:
        """The inverse of ``own``."""
        return {self.prefix + name: array for name, array in arrays.items()}

    @abstractmethod
    def constants(self, learned: dict[str, np.ndarray]) -> dict[str, np.ndarray]:
        """The arrays that follow from the settings, and from whatever has been learned so far."""

    def start(self, arrays: dict[str, np.ndarray], view: View, fitting: Fitting) -> dict[str, np.ndarray]:
        """Learn whatever ``describe`` needs, from a few prepared images."""
        return {}

    @abstractmethod
    def describe(self, arrays: dict[str, Array], view: View) -> Array:
        """The images' descriptors, (n, size)."""

    def fit(self, descriptors: np.ndarray, fitting: Fitting) -> dict[str, np.ndarray]:
        """Learn the layers that follow ``describe``."""
        return {}

    def activate(self, arrays: dict[str, Array], descriptors: Array) -> Described:
        """Descriptors through the learned layers."""
        return Described(descriptors)
