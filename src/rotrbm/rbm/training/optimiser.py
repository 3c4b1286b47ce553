"""Eq. 8, with the momentum and weight decay of Remark 3."""

from ..parameters import Gradient, Parameters

_LEAST_UNIT = 1e-4


class Momentum:
    """velocity ← α velocity + η (mean gradient − decay · W), then Θ ← Θ + velocity.

    Gradients are added straight into the velocity, between ``begin`` and ``apply``. It is stored in a unit
    that shrinks by α each step, which spares a pass over it.
    """

    def __init__(self, parameters: Parameters, weight_decay: float) -> None:
        self._parameters, self._weight_decay = parameters, weight_decay
        self._learning_rate, self._unit = 0.0, 1.0
        self._stored = Gradient(parameters.layout, parameters.backend)

    def velocity(self) -> Parameters:
        """The velocity in the units of Θ, to read or to overwrite between steps."""
        self.settle()
        return self._stored

    def settle(self) -> None:
        """Go back to the unit 1. Runs that do so at the same steps round alike."""
        self._stored.flat *= self._unit
        self._unit = 1.0

    def begin(self, learning_rate: float, momentum: float, batch_size: int, weight: float = 1) -> Gradient:
        self._learning_rate = learning_rate
        self._unit *= momentum
        if self._unit < _LEAST_UNIT:
            self.settle()
        self._stored.scale = learning_rate / batch_size * weight / self._unit
        return self._stored

    def apply(self) -> None:
        parameters, backend = self._parameters, self._parameters.backend
        if self._weight_decay:
            decay = self._learning_rate * self._weight_decay / self._unit
            backend.axpy(-decay, parameters.weights, self._stored.weights)
        backend.axpy(self._unit, self._stored.flat, parameters.flat)
