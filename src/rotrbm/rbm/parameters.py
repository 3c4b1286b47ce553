"""Θ = {W, b, c}, the sums of gradients with respect to it, and its update."""

import math
from dataclasses import dataclass

import numpy as np

from ..backend import Array, Backend, Workspace

_LEAST_UNIT = 1e-4


@dataclass(frozen=True)
class Layout:
    """The shapes of Θ. Each leading size is 1 if orientations share that part, or else their number."""

    weights: tuple[int, int, int]  # slices, hidden, visible
    hidden_bias: tuple[int, int]
    visible_bias: tuple[int, int]
    variances: int = 0  # the number of channels whose variance is learned

    @property
    def tied(self) -> bool:
        """Whether orientations share all of Θ, and so one upright distribution and one Z."""
        return self.weights[0] == self.hidden_bias[0] == self.visible_bias[0] == 1


class Parameters:
    """W, b and c as windows on one flat array, so that an update is a single pass.

    ``log_gain``, one row of −log σ per channel, is empty unless the variance is learned.
    """

    def __init__(self, layout: Layout, backend: Backend) -> None:
        self.layout = layout
        self.backend = backend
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
    """A running sum of ascent directions. ``scale`` multiplies whatever is added.

    ``s`` gives each row's orientation, and matters only to the parts of Θ that orientations do not share.
    """

    def __init__(self, layout: Layout, backend: Backend) -> None:
        super().__init__(layout, backend)
        self.scale = 1.0
        self._scratch = Workspace(backend)

    def add_to_weights(self, hidden: Array, visible: Array, s: Array | None) -> None:
        """Add Σ hidden ⊗ visible over the rows."""
        for k, weights in enumerate(self.weights):
            mine: Array = s == k
            if len(self.weights) == 1:
                self.backend.add_outer(hidden, visible, weights, self.scale)
            elif self.backend.on_host and mine.any():
                self.backend.add_outer(hidden[mine], visible[mine], weights, self.scale)
            else:  # selecting rows would make the host wait for the device
                self.backend.add_outer(hidden * mine[:, None], visible, weights, self.scale)

    def add_to_bias(
        self, bias: Array, rows: Array, s: Array | None, weight: float = 1.0, less: float = 0.0
    ) -> None:
        """Add ``weight`` × Σ (``rows`` − ``less``) to one of the biases; without ``s``, to all of it."""
        alpha = weight * self.scale
        if bias.shape[0] == 1 or s is None:
            counts = rows.shape[0]
            self.backend.add_rows(rows, bias, alpha)
        else:
            members = self._scratch("members", bias.shape[0], rows.shape[0])
            members[...] = self.backend.arange(bias.shape[0])[:, None] == s
            counts = members.sum(1)[:, None]
            self.backend.gemm(members, rows, bias, alpha, 1.0)
        if less:
            bias -= alpha * less * counts


class Momentum:
    """Eq. 8 and Remark 3: velocity ← α velocity + η (mean gradient − decay · W), then Θ ← Θ + velocity.

    Gradients are added straight into the velocity, between ``begin`` and ``apply``. The velocity is stored
    in a unit that shrinks by α each step, which spares a pass over it.
    """

    def __init__(self, parameters: Parameters, weight_decay: float) -> None:
        self._parameters = parameters
        self._weight_decay = weight_decay
        self._unit = 1.0
        self._stored = Gradient(parameters.layout, parameters.backend)

    def velocity(self) -> Parameters:
        """The velocity in the units of Θ, to read or to overwrite between steps."""
        self._stored.flat *= self._unit
        self._unit = 1.0
        return self._stored

    def begin(self, learning_rate: float, momentum: float, batch_size: int, weight: float = 1) -> Gradient:
        self._decay = learning_rate * self._weight_decay
        self._unit *= momentum
        if self._unit < _LEAST_UNIT:
            self.velocity()
        self._stored.scale = learning_rate / batch_size * weight / self._unit
        return self._stored

    def apply(self) -> None:
        backend = self._parameters.backend
        if self._decay:
            backend.axpy(-self._decay / self._unit, self._parameters.weights, self._stored.weights)
        backend.axpy(self._unit, self._stored.flat, self._parameters.flat)
