"""Contrastive divergence: eqs. 3 to 5, and through them eq. 13."""

from dataclasses import dataclass

from ..backend import Array, Noise
from .machine import Machine
from .parameters import Gradient


@dataclass(frozen=True)
class Phases:
    """The data's and the model's side of one batch.

    ``rows`` and ``hidden`` stack the positive phase on the negative one, and the negative hidden means
    are negated, so that ``hidden.T @ rows`` is all of eq. 3 in one product.
    """

    s: Array | None
    data: Array
    fantasy: Array
    rows: Array
    hidden: Array
    difference: Array  # data − fantasy

    @property
    def data_hidden(self) -> Array:
        return self.hidden[: self.hidden.shape[0] // 2]


def positive_phase(machine: Machine, data: Array, s: Array | None, known: Array | None = None) -> Phases:
    """The data's side of eqs. 3 to 5, with room for the model's. ``known`` is h(x), if it is at hand."""
    scratch, half = machine.scratch, data.shape[0] * machine.n_pooled
    rows, hidden = scratch("rows", 2 * half, machine.n_visible), scratch("hidden", 2 * half, machine.n_hidden)
    machine.expand(data, rows[:half])
    if known is None:
        machine.hidden_mean(rows[:half], s, hidden[:half])
    else:
        hidden[:half] = known
    # Unless units pool, a fantasy is its own row, and is made where the gradient will want it.
    fantasy = scratch("fantasy", *data.shape) if machine.pools else rows[half:]
    return Phases(s, data, fantasy, rows, hidden, scratch("difference", *data.shape))


def negative_phase_from_data(machine: Machine, phases: Phases, noise: Noise, steps: int) -> Array:
    """CD-k, on the visible means as Hinton's practical guide advises. Returns the squared error."""
    _sample_down(machine, phases, phases.data_hidden, noise)
    error, hidden = _compare(machine, phases), _infer_up(machine, phases)
    for _ in range(steps - 1):
        _sample_down(machine, phases, hidden, noise)
        _compare(machine, phases)
        _infer_up(machine, phases)
    hidden *= -1
    return error


def negative_phase_from_chains(
    machine: Machine, phases: Phases, chains: Array, noise: Noise, steps: int
) -> Array:
    """Persistent CD, whose chains sample the visible units too. Returns the data's squared error."""
    machine.visible_mean(phases.data_hidden, phases.s, phases.fantasy)
    error = _compare(machine, phases)
    phases.fantasy[...] = chains
    hidden = _infer_up(machine, phases)
    for _ in range(steps):
        machine.sample_visible(_sample_down(machine, phases, hidden, noise), noise)
        _infer_up(machine, phases)
    _compare(machine, phases)
    hidden *= -1
    return error


def _sample_down(machine: Machine, phases: Phases, hidden: Array, noise: Noise) -> Array:
    sample = machine.sample_hidden(hidden, noise, machine.scratch("sample", *hidden.shape))
    return machine.visible_mean(sample, phases.s, phases.fantasy)


def _infer_up(machine: Machine, phases: Phases) -> Array:
    half = phases.hidden.shape[0] // 2
    rows = machine.expand(phases.fantasy, phases.rows[half:])
    return machine.hidden_mean(rows, phases.s, phases.hidden[half:])


def _compare(machine: Machine, phases: Phases) -> Array:
    machine.backend.lib.subtract(phases.data, phases.fantasy, out=phases.difference)
    return machine.backend.squared_norms(phases.difference.reshape(-1))


def add_cd_gradient(machine: Machine, phases: Phases, gradient: Gradient) -> None:
    """Eqs. 3 to 5 and 13, summed over the batch: ∇W = ⟨h xᵀ⟩_data − ⟨h xᵀ⟩_model.

    Eq. 13 turns each orientation's gradient back and adds them up. The rows are already turned back, so
    with tied slices that sum is this one product.
    """
    both = stacked_orientations(machine, phases)
    gradient.add_to_weights(phases.hidden, phases.rows, both)
    add_bias_gradients(phases, both, gradient)


def stacked_orientations(machine: Machine, phases: Phases) -> Array | None:
    """The orientation of each of ``phases.rows``."""
    return None if phases.s is None else machine.backend.xp.concat([phases.s, phases.s])


def add_bias_gradients(phases: Phases, both: Array | None, gradient: Gradient) -> None:
    """Eqs. 4 and 5."""
    gradient.add_to_bias(gradient.hidden_bias, phases.hidden, both)
    gradient.add_to_bias(gradient.visible_bias, phases.difference, phases.s)
