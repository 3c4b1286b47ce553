"""The finite set of orientations that a model knows."""

import math
from dataclasses import dataclass

import numpy as np


@dataclass(frozen=True)
class Group:
    """S equally spaced rotations and, optionally, their mirror images.

    Element ``m * S + s`` mirrors left to right if ``m`` is 1, then turns by ``360 s / S`` degrees.
    """

    n_rotations: int = 1
    reflections: bool = False

    def __len__(self) -> int:
        return self.n_rotations * (2 if self.reflections else 1)

    @property
    def angles(self) -> np.ndarray:
        return np.arange(len(self)) % self.n_rotations * (360 / self.n_rotations)

    @property
    def mirrored(self) -> np.ndarray:
        return np.arange(len(self)) >= self.n_rotations

    @property
    def period(self) -> int:
        """The number of steps between two elements that differ by quarter turns alone."""
        return self.n_rotations // math.gcd(self.n_rotations, 4)

    @property
    def exact(self) -> bool:
        """Whether every element only permutes pixels."""
        return self.period == 1

    def nearest(self, angles: np.ndarray) -> np.ndarray:
        """The unmirrored element closest to each angle."""
        return np.floor(np.asarray(angles) * self.n_rotations / 360 + 0.5).astype(np.int64) % self.n_rotations
