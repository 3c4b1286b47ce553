"""The terms of a step's gradient: contrastive divergence, centring, the variance and the regularisers.

Each ``add_`` function adds its sum over the batch to what the others have added.
"""

from dataclasses import dataclass

from ..backend import Array, Noise
from .machine import Machine, Search, orientation_posterior
from .parameters import Gradient

# The share of the centring offsets that one step keeps.
_MEMORY = 0.99
# Keeps 1 / r̄ of eq. 19 finite when an orientation gets nothing of a batch.
_LEAST_SHARE = 1e-6


@dataclass(frozen=True)
class Phases:
    """The data's and the model's side of one batch.

    ``rows`` and ``hidden`` stack the positive phase on the negative one, and the negative hidden means
    are negated, so that ``hidden.T @ rows`` is all of eq. 3 in one product.
    """

    s: Array | None
    stacked_s: Array | None  # the orientation of each of ``rows``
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
    half = data.shape[0] * machine.n_pooled
    rows = machine.scratch("rows", 2 * half, machine.n_visible)
    hidden = machine.scratch("hidden", 2 * half, machine.n_hidden)
    machine.expand(data, rows[:half])
    if known is None:
        machine.hidden_mean(rows[:half], s, hidden[:half])
    else:
        hidden[:half] = known
    # Unless units pool, a fantasy is its own row, and is made where the gradient will want it.
    fantasy = machine.scratch("fantasy", *data.shape) if machine.pools else rows[half:]
    stacked_s = None if s is None else machine.backend.xp.concat([s, s])
    return Phases(s, stacked_s, data, fantasy, rows, hidden, machine.scratch("difference", *data.shape))


def negative_phase_from_data(machine: Machine, phases: Phases, noise: Noise, steps: int) -> Array:
    """CD-k, on the visible means as Hinton's practical guide advises. Returns the squared error."""
    _sample_down(machine, phases, phases.data_hidden, noise)
    error = _compare(machine, phases)
    hidden = _infer_up(machine, phases)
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
    return machine.backend.subtract(phases.data, phases.fantasy, phases.difference).sum()


def add_cd_gradient(phases: Phases, gradient: Gradient) -> None:
    """Eqs. 3 to 5 and 13: ∇W = ⟨h xᵀ⟩_data − ⟨h xᵀ⟩_model.

    Eq. 13 turns each orientation's gradient back and adds them up. The rows are already turned back, so
    with tied slices that sum is this one product.
    """
    gradient.add_to_weights(phases.hidden, phases.rows, phases.stacked_s)
    add_bias_gradients(phases, gradient)


def add_bias_gradients(phases: Phases, gradient: Gradient) -> None:
    """Eqs. 4 and 5."""
    gradient.add_to_bias(gradient.hidden_bias, phases.hidden, phases.stacked_s)
    gradient.add_to_bias(gradient.visible_bias, phases.difference, phases.s)


def follow_offsets(machine: Machine, phases: Phases, offsets: Array, weight: float = 1) -> None:
    """Update centring's ``offsets``: fading sums of the data's rows, of their hidden means, and of ones."""
    half = phases.data_hidden.shape[0]
    offsets *= _MEMORY
    offsets[: machine.n_visible] += weight * phases.rows[:half].sum(0)
    offsets[machine.n_visible : -1] += weight * phases.data_hidden.sum(0)
    offsets[-1:] += weight * half


def add_centred_gradient(machine: Machine, phases: Phases, offsets: Array, gradient: Gradient) -> None:
    """Eqs. 3 to 5 with the centring trick (Montavon and Müller 2012), for the uncentred parameters.

    With offsets μ and λ the energy reads −(h − λ)ᵀ W (x − μ) − b'ᵀh − c'ᵀx, which is the usual one with
    b = b' − W μ and c = c' − Wᵀ λ. A plain gradient step in (W, b', c') is therefore

        ΔW = ⟨(h − λ)(x − μ)ᵀ⟩_data − ⟨(h − λ)(x − μ)ᵀ⟩_model,   Δb = Δb' − ΔW μ,   Δc = Δc' − ΔWᵀ λ.
    """
    backend = machine.backend
    half = phases.data_hidden.shape[0]
    mu = offsets[: machine.n_visible] / offsets[-1:]
    lam = offsets[machine.n_visible : -1] / offsets[-1:]
    rows = backend.lib.subtract(phases.rows, mu, out=machine.scratch("centred rows", *phases.rows.shape))
    hidden = machine.scratch("centred hidden", *phases.hidden.shape)
    backend.lib.subtract(phases.hidden[:half], lam, out=hidden[:half])
    backend.lib.add(phases.hidden[half:], lam, out=hidden[half:])  # the model's side is negated
    gradient.add_to_weights(hidden, rows, phases.stacked_s)
    add_bias_gradients(phases, gradient)

    n_slices = machine.parameters.layout.weights[0]
    slices = backend.arange(n_slices) if n_slices > 1 else None
    members = 1 if slices is None else slices[:, None] == phases.stacked_s

    def through_weights(offset: Array, near: Array, far: Array) -> Array:  # ΔW μ, without forming ΔW
        overlap = backend.gemm(offset[None, :], near.T, backend.zeros(1, near.shape[0]))
        return backend.gemm(overlap * members, far, backend.zeros(n_slices, far.shape[1]))

    gradient.add_to_bias(gradient.hidden_bias, through_weights(mu, rows, hidden), slices, -1)
    in_every_view = backend.xp.concat([through_weights(lam, hidden, rows)] * machine.n_pooled)
    gradient.add_to_bias(gradient.visible_bias, machine.fold(in_every_view), slices, -1)


def add_variance_gradient(machine: Machine, phases: Phases, gradient: Gradient) -> None:
    """∂ log p / ∂(−log σ) = Σ_k 1 − u_k (u_k − E[c + W h | u]_k), divided by the number of pixels.

    The machine keeps its unit variance and sees u = x / σ, so log p(x) = −F(u) − log Z − Σ log σ. Z does
    not depend on σ, so the gradient needs no samples. One σ per channel commutes with every rotation.
    """
    channels = gradient.log_gain.shape[1]
    terms = machine.visible_mean(phases.data_hidden, phases.s, machine.scratch("terms", *phases.data.shape))
    terms -= phases.data
    terms *= phases.data
    terms += 1
    by_image = terms.reshape(terms.shape[0], -1, channels).sum(1)
    gradient.add_to_bias(gradient.log_gain, by_image, None, channels / machine.n_units)


def add_sparsity(machine: Machine, phases: Phases, target: float, weight: float, gradient: Gradient) -> None:
    """Footnote 2: pull each unit's mean activation to ``target``, through the hidden bias alone."""
    share = target / machine.n_pooled
    gradient.add_to_bias(gradient.hidden_bias, phases.data_hidden, phases.s, -weight, less=share)


def add_pooled_sparsity(machine: Machine, phases: Phases, pull: Array, gradient: Gradient) -> None:
    """Sohn and Lee's sparsity, which moves the weights too. ``pull`` is λ (target − mean), for each unit.

    It descends the squared gap between the two, with each orientation's slope taken as h (1 − h), as in the
    authors' program. The exact slope, h (1 − Σ h), vanishes on the saturated units that most need it.
    """
    hidden = phases.data_hidden
    slopes = machine.backend.lib.subtract(hidden, 1, out=machine.scratch("slopes of sparsity", *hidden.shape))
    slopes *= hidden
    slopes *= -pull
    gradient.add_to_weights(slopes, phases.rows[: hidden.shape[0]], None)
    gradient.add_to_bias(gradient.hidden_bias, slopes, None)


def prior_slopes(machine: Machine, errors: Array, prior: Array) -> Array:
    """The derivative of eq. 19, Σ_s p_s ln(p_s / r̄_s), with respect to each reconstruction error.

    An argmin has no gradient, so r̄ is the batch's mean of the relaxed assignments.
    """
    posterior = orientation_posterior(machine, errors)
    demand = prior / (posterior.mean(0) + _LEAST_SHARE) / errors.shape[0]
    return posterior * (demand - (posterior * demand).sum(1)[:, None])


def keep_steepest(machine: Machine, slopes: Array) -> Array:
    """Zero all but as many slopes as there are images.

    An image has a slope only at orientations that nearly tie for it, so the rest are close to zero, and
    leaving them out makes the prior cost three matrix products rather than 3 S.
    """
    least = machine.backend.xp.sort(abs(slopes).reshape(-1))[-slopes.shape[0]]
    return slopes * (abs(slopes) >= least)


def add_error_gradient(machine: Machine, search: Search, slopes: Array, n: int, gradient: Gradient) -> None:
    """Add the gradient of Σ slopes · errors, back-propagated from the ``n`` steepest views."""
    backend = machine.backend
    slopes = slopes.reshape(-1)
    chosen = backend.xp.argsort(-abs(slopes))[:n]
    n = chosen.shape[0]
    s = search.elements[chosen]
    # ∂e/∂W = h ⊗ δ_visible + δ_hidden ⊗ x, so the two pairs are stacked for one product.
    left = machine.scratch("left", 2 * n, machine.n_hidden)
    right = machine.scratch("right", 2 * n, machine.n_visible)
    hidden = backend.take(search.hidden, chosen, 0, left[:n])
    visible_delta = backend.take(search.residual, chosen, 0, right[:n])
    view = backend.take(search.views, chosen, 0, right[n:])

    if not machine.gaussian:
        rebuilt = backend.lib.add(visible_delta, view, out=machine.scratch("reconstruction", *view.shape))
        _times_sigmoid_slope(machine, visible_delta, rebuilt)
    visible_delta *= 2 * slopes[chosen][:, None]
    hidden_delta = backend.product(visible_delta, machine.parameters.weights.mT, s, left[n:])
    _times_sigmoid_slope(machine, hidden_delta, hidden)

    gradient.add_to_weights(left, right, backend.xp.concat([s, s]))
    gradient.add_to_bias(gradient.hidden_bias, hidden_delta, s)
    gradient.add_to_bias(gradient.visible_bias, visible_delta, s)


def _times_sigmoid_slope(machine: Machine, delta: Array, output: Array) -> None:
    delta *= output
    delta -= machine.backend.lib.multiply(delta, output, out=machine.scratch("slope", *delta.shape))
