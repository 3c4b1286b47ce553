"""The centring trick (Montavon and Müller 2012), as a gradient for the usual, uncentred parameters.

With offsets μ and λ the energy reads −(h − λ)ᵀ W (x − μ) − b'ᵀh − c'ᵀx, which is the usual one with
b = b' − W μ and c = c' − Wᵀ λ. A plain gradient step in (W, b', c') is therefore

    ΔW = ⟨(h − λ)(x − μ)ᵀ⟩_data − ⟨(h − λ)(x − μ)ᵀ⟩_model,   Δb = Δb' − ΔW μ,   Δc = Δc' − ΔWᵀ λ.
"""

from ..backend import Array
from .divergence import Phases, add_bias_gradients, stacked_orientations
from .machine import Machine
from .parameters import Gradient

_MEMORY = 0.99


class Offsets:
    """μ and λ: moving averages of the data's rows and of their hidden means."""

    def __init__(self, machine: Machine) -> None:
        self._backend = machine.backend
        #: The fading sums of both, then the fading count of their rows.
        self.flat = self._backend.zeros(machine.n_visible + machine.n_hidden + 1)
        self._visible, self._hidden = self.flat[: machine.n_visible], self.flat[machine.n_visible : -1]

    def follow(self, phases: Phases, weight: float = 1) -> None:
        half = phases.data_hidden.shape[0]
        self.flat *= _MEMORY
        self._visible += weight * self._backend.lib.sum(phases.rows[:half], 0)
        self._hidden += weight * self._backend.lib.sum(phases.data_hidden, 0)
        self.flat[-1:] += weight * half

    def means(self) -> tuple[Array, Array]:
        return self._visible / self.flat[-1:], self._hidden / self.flat[-1:]


def add_centred_gradient(machine: Machine, phases: Phases, offsets: Offsets, gradient: Gradient) -> None:
    """The centred form of eqs. 3 to 5, summed over the batch, without forming ΔW on its own."""
    backend, scratch, half = machine.backend, machine.scratch, phases.data_hidden.shape[0]
    mu, lam = offsets.means()
    rows = backend.lib.subtract(phases.rows, mu, out=scratch("centred rows", *phases.rows.shape))
    hidden = scratch("centred hidden", *phases.hidden.shape)
    backend.lib.subtract(phases.hidden[:half], lam, out=hidden[:half])
    backend.lib.add(phases.hidden[half:], lam, out=hidden[half:])  # the model's side is negated

    both = stacked_orientations(machine, phases)
    gradient.add_to_weights(hidden, rows, both)
    add_bias_gradients(phases, both, gradient)

    n_slices = machine.parameters.layout.weights[0]
    slices = backend.xp.arange(n_slices, device=backend.device) if n_slices > 1 else None
    members = 1 if slices is None else slices[:, None] == both

    def through_weights(offset: Array, near: Array, far: Array) -> Array:
        overlap = backend.gemm(offset[None, :], near.T, backend.zeros(1, near.shape[0]))
        return backend.gemm(overlap * members, far, backend.zeros(n_slices, far.shape[1]))

    gradient.add_to_bias(gradient.hidden_bias, through_weights(mu, rows, hidden), slices, -1)
    in_every_view = backend.xp.concat([through_weights(lam, hidden, rows)] * machine.n_pooled)
    gradient.add_to_bias(gradient.visible_bias, machine.fold(in_every_view), slices, -1)
