"""The terms of a step's gradient. Each adds its sum over the batch to what the others have added."""

from collections.abc import Callable
from functools import partial
from typing import NamedTuple

import numpy as np

from ...backend import Array
from .. import regularisers
from ..centring import Offsets, add_centred_gradient
from ..divergence import Phases, add_cd_gradient
from ..inference import Search
from ..machine import Machine
from ..parameters import Gradient
from ..variance import add_variance_gradient
from .hyperparameters import Hyperparameters
from .ranks import ProcessGroup


class Step(NamedTuple):
    """What a term is told. ``phases`` and ``search`` are of this rank's rows of a batch of ``n``."""

    machine: Machine
    settings: Hyperparameters
    ranks: ProcessGroup
    n: int
    phases: Phases
    search: Search | None


Term = Callable[[Step, Gradient], None]


def choose_terms(machine: Machine, settings: Hyperparameters, offsets: Offsets | None) -> list[Term]:
    terms: list[Term] = [likelihood if offsets is None else partial(centred_likelihood, offsets)]
    if machine.parameters.layout.variances:
        terms.append(variance)
    if settings.sparsity_weight:
        terms.append(pooled_sparsity if settings.sparsity_moves_weights else sparsity)
    if settings.kl_weight:
        prior = settings.prior or np.full(machine.action.n_views, 1 / machine.action.n_views)
        terms.append(partial(orientation_prior, machine.backend.asarray(prior)))
    return terms


def likelihood(step: Step, gradient: Gradient) -> None:
    add_cd_gradient(step.machine, step.phases, gradient)


def centred_likelihood(offsets: Offsets, step: Step, gradient: Gradient) -> None:
    offsets.follow(step.phases, step.ranks.weight(step.n))
    step.ranks.average(offsets.flat)
    add_centred_gradient(step.machine, step.phases, offsets, gradient)


def variance(step: Step, gradient: Gradient) -> None:
    add_variance_gradient(step.machine, step.phases, gradient)


def sparsity(step: Step, gradient: Gradient) -> None:
    target, weight = step.settings.sparsity_target, step.settings.sparsity_weight
    regularisers.add_sparsity(step.machine, step.phases, target, weight, gradient)


def pooled_sparsity(step: Step, gradient: Gradient) -> None:
    means = step.phases.data_hidden.sum(0) * (step.ranks.weight(step.n) / step.n)
    step.ranks.average(means)
    pull = step.settings.sparsity_weight * (step.settings.sparsity_target - means)
    regularisers.add_pooled_sparsity(step.machine, step.phases, pull, gradient)


def orientation_prior(prior: Array, step: Step, gradient: Gradient) -> None:
    """Eq. 19, in the steps that search for orientations."""
    machine, settings, ranks, n, _, search = step
    if search is not None:
        errors = ranks.all_gather(search.errors, n, machine.backend)
        slopes = regularisers.keep_steepest(machine, regularisers.prior_slopes(machine, errors, prior))
        # The optimiser ascends and divides by n; eq. 19 is to be descended and is already a batch's.
        own = slopes[ranks.rows(n)] * (-settings.kl_weight * n)
        regularisers.add_error_gradient(machine, search, own, n, gradient)
