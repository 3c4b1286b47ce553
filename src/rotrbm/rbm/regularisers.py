"""Line 10 of Algorithm 1: the sparsity term and the orientation prior."""

from ..backend import Array
from .divergence import Phases
from .inference import Search, orientation_posterior
from .machine import Machine
from .parameters import Gradient

# Keeps 1 / r̄ finite when an orientation gets nothing of a batch.
_LEAST_SHARE = 1e-6


def add_sparsity(machine: Machine, phases: Phases, target: float, weight: float, gradient: Gradient) -> None:
    """Pull each unit's mean activation to ``target``, through the hidden bias alone (footnote 2)."""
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
    xp = machine.backend.xp
    posterior = orientation_posterior(machine, errors)
    demand = prior / (xp.mean(posterior, axis=0) + _LEAST_SHARE) / errors.shape[0]
    return posterior * (demand - xp.sum(posterior * demand, axis=1, keepdims=True))


def keep_steepest(machine: Machine, slopes: Array) -> Array:
    """Zero all but as many slopes as there are images.

    An image has a slope only at orientations that nearly tie for it, so the rest are close to zero, and
    leaving them out makes the prior cost three matrix products rather than 3 S.
    """
    xp = machine.backend.xp
    size = xp.abs(slopes)
    return slopes * xp.astype(size >= xp.sort(size.reshape(-1))[-slopes.shape[0]], xp.float32)


def add_error_gradient(
    machine: Machine, search: Search, slopes: Array, count: int, gradient: Gradient
) -> None:
    """Add the gradient of Σ slopes · errors, back-propagated from the ``count`` steepest views."""
    backend, scratch = machine.backend, machine.scratch
    slopes = slopes.reshape(-1)
    chosen = backend.xp.argsort(-backend.xp.abs(slopes))[:count]
    count = chosen.shape[0]
    s = search.elements[chosen]
    # ∂e/∂W = h ⊗ δ_visible + δ_hidden ⊗ x, so the two pairs are stacked for one product.
    left, right = scratch("left", 2, count, machine.n_hidden), scratch("right", 2, count, machine.n_visible)
    hidden, hidden_delta = backend.take(search.hidden, chosen, 0, left[0]), left[1]
    visible_delta = backend.take(search.residual, chosen, 0, right[0])
    view = backend.take(search.views, chosen, 0, right[1])

    if not machine.gaussian:
        reconstruction = backend.lib.add(visible_delta, view, out=scratch("reconstruction", *view.shape))
        _times_sigmoid_slope(machine, visible_delta, reconstruction)
    visible_delta *= 2 * slopes[chosen][:, None]
    backend.product(visible_delta, machine.parameters.weights.mT, s, hidden_delta)
    _times_sigmoid_slope(machine, hidden_delta, hidden)

    gradient.add_to_weights(
        left.reshape(2 * count, -1), right.reshape(2 * count, -1), backend.xp.concat([s, s])
    )
    gradient.add_to_bias(gradient.hidden_bias, hidden_delta, s)
    gradient.add_to_bias(gradient.visible_bias, visible_delta, s)


def _times_sigmoid_slope(machine: Machine, delta: Array, output: Array) -> None:
    delta *= output
    delta -= machine.backend.lib.multiply(delta, output, out=machine.scratch("slope", *delta.shape))
