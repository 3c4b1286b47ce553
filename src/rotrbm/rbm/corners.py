"""Training without the pixels outside the inscribed disc, if the images are blank there.

They are a fifth of the work. The machine that comes back still covers the whole frame: at the corners it
has no weights, and a bias that gives their mean.
"""

import math
from dataclasses import dataclass, replace

import numpy as np

from ..geometry.frame import disc
from .machine import Machine
from .parameters import Parameters

_MOST_INTENSITY = 2e-3  # the corners' share of all


@dataclass(frozen=True)
class BlankCorners:
    """``kept`` lists the other entries of a flat image; ``bias`` is that of a corner's Bernoulli unit."""

    kept: np.ndarray
    bias: float

    @classmethod
    def of(cls, images: np.ndarray) -> "BlankCorners | None":
        """The corners of (n, side, side, channels) images in [0, 1], unless something is there."""
        inside = disc(images.shape[1])
        corners = images[:, ~inside]
        lit = float(corners.sum())
        if not corners.size or lit >= _MOST_INTENSITY * float(images.sum()):
            return None
        kept = np.flatnonzero(np.repeat(inside, images.shape[3]))
        return cls(kept, math.log((max(lit, 0) + 1) / (corners.size - lit + 1)))

    def cut_from(self, whole: Machine) -> Machine:
        """A copy of ``whole`` that takes only the kept entries. Its views must be permutations."""
        backend, old, size = whole.backend, whole.parameters, len(self.kept)
        biases = old.layout.visible_bias[0]
        layout = replace(old.layout, weights=(*old.layout.weights[:2], size), visible_bias=(biases, size))
        new, kept = Parameters(layout, backend), backend.indices(self.kept)
        new.weights[...] = old.weights[..., kept]
        new.hidden_bias[...] = old.hidden_bias
        new.visible_bias[...] = old.visible_bias[..., kept]
        return Machine(whole.action.restricted(self.kept), new, gaussian=False)

    def put_back(self, cut: Machine, whole: Machine) -> None:
        """Overwrite ``whole`` with what ``cut`` has learned."""
        old, new, kept = whole.parameters, cut.parameters, whole.backend.indices(self.kept)
        old.weights[...], old.visible_bias[...] = 0, self.bias
        old.weights[..., kept] = new.weights
        old.hidden_bias[...] = new.hidden_bias
        old.visible_bias[..., kept] = new.visible_bias
