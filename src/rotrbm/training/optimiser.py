"""Eq. 8, with the momentum and weight decay of Remark 3."""

from ..core.parameters import Gradient, Parameters


class Momentum:
    """velocity ← α velocity + η (mean gradient − decay · W), then Θ ← Θ + velocity.

    Gradients are added straight into ``velocity``, between ``begin`` and ``apply``.
    """

    def __init__(self, parameters: Parameters, weight_decay: float) -> None:
        self._parameters, self._weight_decay = parameters, weight_decay
        self._learning_rate = 0.0
        self.velocity = Gradient(parameters.layout, parameters.backend)

    def begin(self, learning_rate: float, momentum: float, batch_size: int, weight: float = 1) -> Gradient:
        self._learning_rate = learning_rate
        self.velocity.begin(keep=momentum, scale=learning_rate / batch_size * weight)
        return self.velocity

    def apply(self) -> None:
        backend = self._parameters.backend
        if self._weight_decay:
            backend.axpy(
                -self._learning_rate * self._weight_decay, self._parameters.weights, self.velocity.weights
            )
        backend.axpy(1, self.velocity.flat, self._parameters.flat)
