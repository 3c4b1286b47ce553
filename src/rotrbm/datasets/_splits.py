"""What a loader returns."""

from dataclasses import dataclass

import numpy as np


@dataclass(frozen=True)
class Split:
    """Float32 ``images`` (n, h, w) in [0, 1], their ``labels``, and their true ``angles`` if known."""

    images: np.ndarray
    labels: np.ndarray
    angles: np.ndarray | None = None

    def __len__(self) -> int:
        return len(self.images)

    def __getitem__(self, rows: slice | np.ndarray) -> "Split":
        return Split(self.images[rows], self.labels[rows], None if self.angles is None else self.angles[rows])


@dataclass(frozen=True)
class Dataset:
    """A named set of splits. ``validation`` is ``None`` where the set defines none."""

    name: str
    train: Split
    validation: Split | None
    test: Split


def alternate(labels: np.ndarray) -> np.ndarray:
    """A mask of each class's members number 0, 2, 4…"""
    mask = np.zeros(len(labels), bool)
    for label in np.unique(labels):
        mask[np.flatnonzero(labels == label)[::2]] = True
    return mask
