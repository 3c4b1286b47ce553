"""The orbit-pooled RBM: TI-RBM of Sohn and Lee (2012), with probabilistic max-pooling."""

from ..backend import Array, Noise
from .machine import Machine


class PooledMachine(Machine):
    """Each hidden unit is off, or on in one orientation of its own choosing.

    The visible vector is the image as it came. Hidden arrays have a row per image and view, image-major.
    The hidden bias is shared by a unit's orientations, which makes the pooled unit exactly invariant.
    """

    pools = True

    def expand(self, visible: Array, out: Array) -> Array:
        self.action.views(visible, out.reshape(-1, self.n_pooled, self.n_visible))
        return out

    def fold(self, rows: Array, out: Array | None = None) -> Array:
        return self.action.adjoint(rows.reshape(-1, self.n_pooled, self.n_visible), out)

    def hidden_mean(self, rows: Array, s: Array | None, out: Array | None = None) -> Array:
        return self.activate_hidden(self.hidden_input(rows, s, out))

    def activate_hidden(self, inputs: Array) -> Array:
        """p(h_js = 1 | v) = exp(a_js) / (1 + Σ_t exp(a_jt))."""
        lib = self.backend.lib
        units = self._by_view(inputs)
        peak = lib.amax(units, 1, out=self.scratch("peak", units.shape[0], self.n_hidden))
        lib.clip(peak, 0, None, out=peak)
        units -= peak[:, None, :]
        lib.exp(units, out=units)
        total = lib.sum(units, 1, out=self.scratch("total", *peak.shape))
        total += lib.exp(lib.negative(peak, out=peak), out=peak)
        units /= total[:, None, :]
        return inputs

    def visible_input(self, hidden: Array, s: Array | None, out: Array) -> Array:
        """Σ_js T_sᵀ w_j h_js + c."""
        upright = self.scratch("upright", hidden.shape[0], self.n_visible)
        self.fold(self.backend.product(hidden, self.parameters.weights, s, upright), out)
        out += self.parameters.visible_bias
        return out

    def sample_hidden(self, mean: Array, noise: Noise, out: Array | None = None) -> Array:
        """Switch on the view, if any, at which the running total of probability passes a uniform draw."""
        out = self._room(out, *mean.shape)
        chances = self._by_view(mean)
        passed = self._by_view(out)
        remaining = noise.uniform(self.scratch("draw", chances.shape[0], self.n_hidden))
        for view in range(self.n_pooled):
            self.backend.lib.less(remaining, chances[:, view], out=passed[:, view])
            remaining -= chances[:, view]
        for view in range(self.n_pooled - 1, 0, -1):
            passed[:, view] -= passed[:, view - 1]
        return out

    def log_hidden_sum(self, inputs: Array) -> Array:
        return super().log_hidden_sum(self.backend.logsumexp(self._by_view(inputs), axis=1))

    def _by_view(self, hidden: Array) -> Array:
        return hidden.reshape(-1, self.n_pooled, self.n_hidden)
