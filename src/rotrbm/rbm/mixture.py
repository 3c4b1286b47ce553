"""An RBM whose hidden units are one softmax group. With Gaussian visible units it is a Gaussian mixture."""

from ..backend import Array, Noise
from .machine import Machine


class SoftmaxMachine(Machine):
    """Exactly one hidden unit is on. Unit j stands for the Gaussian of mean c + W_j and unit variance."""

    def hidden_mean(self, rows: Array, s: Array | None, out: Array | None = None) -> Array:
        return self.activate_hidden(self.hidden_input(rows, s, out))

    def activate_hidden(self, inputs: Array) -> Array:
        """Eq. 6 for a softmax group: p(h_j = 1 | x) = exp(a_j) / Σ_k exp(a_k)."""
        inputs[...] = self.backend.softmax(inputs)
        return inputs

    def sample_hidden(self, mean: Array, noise: Noise, out: Array | None = None) -> Array:
        """Switch on the unit at which the running total of probability passes a uniform draw."""
        out = self._room(out, *mean.shape)
        draw = noise.uniform(self.scratch("draw", mean.shape[0], 1))
        chosen = (mean.cumsum(1)[:, :-1] <= draw).sum(1)
        out[...] = chosen[:, None] == self.backend.arange(self.n_hidden)
        return out

    def log_hidden_sum(self, inputs: Array) -> Array:
        return self.backend.logsumexp(inputs)
