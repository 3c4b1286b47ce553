"""Θ = {W, b, c}, and sums of gradients with respect to it."""

import math
from dataclasses import dataclass

import numpy as np

from ..backend import Array, Backend, Workspace


@dataclass(frozen=True)
class Layout:
    """The shapes of Θ. Each leading size is 1 if orientations share that part, or else their number."""

    weights: tuple[int, int, int]  # slices, hidden, visible
    hidden_bias: tuple[int, int]
    visible_bias: tuple[int, int]
    #: The number of channels whose variance is learned.
    variances: int = 0

    @property
    def tied(self) -> bool:
        """Whether orientations share all of Θ, and so one upright distribution and one Z."""
        return self.weights[0] == self.hidden_bias[0] == self.visible_bias[0] == 1


class Parameters:
    """W, b and c as windows on one flat array, so that an update is a single pass.

    ``log_gain``, one row of −log σ per channel, is empty unless the variance is learned.
    """

    def __init__(self, layout: Layout, backend: Backend) -> None:
        self.layout, self.backend = layout, backend
        first = math.prod(layout.weights)
        second = first + math.prod(layout.hidden_bias)
        third = second + math.prod(layout.visible_bias)
        self.flat = backend.zeros(third + layout.variances)
        self.weights = self.flat[:first].reshape(layout.weights)
        self.hidden_bias = self.flat[first:second].reshape(layout.hidden_bias)
        self.visible_bias = self.flat[second:third].reshape(layout.visible_bias)
        self.log_gain = self.flat[third:].reshape(1, layout.variances)


def glorot(rng: np.random.Generator, shape: tuple[int, int, int]) -> np.ndarray:
    """Section VI-A: normal weights of variance 2 / (V + H)."""
    return rng.normal(0, math.sqrt(2 / (shape[1] + shape[2])), shape).astype(np.float32)


class Gradient(Parameters):
    """A running sum of ascent directions.

    ``s`` gives each row's orientation, and matters only to the parts of Θ that orientations do not share.
    """

    def __init__(self, layout: Layout, backend: Backend) -> None:
        super().__init__(layout, backend)
        #: Multiplies whatever is added.
        self.scale = 1.0
        self._scratch = Workspace(backend)

    def add_to_weights(self, hidden: Array, visible: Array, s: Array | None) -> None:
        """Add Σ hidden ⊗ visible over the rows."""
        for k, weights in enumerate(self.weights):
            left, right = hidden, visible
            if len(self.weights) > 1:
                mine: Array = s == k
                on_host = self.backend.on_host and bool(mine.any())
                left, right = (hidden[mine], visible[mine]) if on_host else (hidden * mine[:, None], visible)
            self.backend.add_outer(left, right, weights, self.scale)

    def add_to_bias(
        self, bias: Array, rows: Array, s: Array | None, weight: float = 1.0, less: float = 0.0
    ) -> None:
        """Add ``weight`` × Σ (``rows`` − ``less``) to one of the biases; without ``s``, to all of it."""
        backend = self.backend
        if bias.shape[0] == 1 or s is None:
            total = rows.sum(0)
            bias += weight * self.scale * (total - less * rows.shape[0] if less else total)
            return
        members = self._scratch("members", bias.shape[0], rows.shape[0])
        members[...] = backend.xp.arange(bias.shape[0], device=backend.device)[:, None] == s
        backend.gemm(members, rows, bias, weight * self.scale, 1.0)
        if less:
            bias -= weight * self.scale * less * members.sum(1)[:, None]
