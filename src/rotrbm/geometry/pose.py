"""Which way images point."""

from dataclasses import dataclass

import numpy as np

from .turning import turn


@dataclass(frozen=True)
class Pose:
    """Each image is the model's upright, mirrored left to right if ``mirrored``, then turned by ``angle``.

    Attributes
    ----------
    angle : ndarray of shape (n,)
        Degrees in [0, 360), counter-clockwise as displayed.
    confidence : ndarray of shape (n,)
        From 0, if another angle fits as well, to 1.
    mirrored : ndarray of bool, shape (n,)
        Never true for a model without ``reflections``.
    """

    angle: np.ndarray
    confidence: np.ndarray
    mirrored: np.ndarray

    def undo(self, rows: slice | np.ndarray, images: np.ndarray) -> np.ndarray:
        """Turn ``images``, (m, side, side, channels), upright by the poses at ``rows``."""
        upright = turn(images, -self.angle[rows])
        mirrored = self.mirrored[rows]
        upright[mirrored] = upright[mirrored][:, :, ::-1]
        return upright
