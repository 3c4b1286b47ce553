"""Algorithm 1, for every model of the family: its settings, its loop, and early stopping."""

import math
from collections.abc import Iterator
from dataclasses import dataclass
from enum import Enum, auto
from typing import Any

import numpy as np

from .._errors import DivergenceError, InputError
from ..backend import Array, Noise
from . import gradients
from .batches import Batches, NoiseOfOneRank, ProcessGroup, TrainingData
from .generative import tempered_step
from .gradients import Phases
from .machine import Machine, Search, dominant_orientation, reconstruction_errors
from .parameters import Gradient, Momentum

#: The share of the learning rate that is left when a share of the epochs is done.
SCHEDULES = {
    "constant": lambda done: 1.0,
    "linear": lambda done: 1 - done,
    "cosine": lambda done: (1 + math.cos(math.pi * done)) / 2,
}
_WARM_UP_EPOCHS = 5
# Far past anything that healthy training reaches: a sigmoid saturates at 20, and pixels have unit scale.
_LARGEST_PARAMETER = 1e3
_LARGEST_ERROR = 1e2
# Without a floor, a channel that the model predicts perfectly would take its learned σ to zero.
_LEAST_DEVIATION = 0.05
# An epoch counts as progress if it lowers the validation error of the last one that did by this share.
_TOLERANCE = 1e-3


class Orientation(Enum):
    """Where an image's orientation comes from in training."""

    NONE = auto()  # it has none
    POOLED = auto()  # each hidden unit pools over its own
    GIVEN = auto()  # it comes with the data: known, or from a gradient histogram
    RANDOM = auto()  # it is drawn anew at each visit, which is data augmentation
    INFERRED = auto()  # eq. 18


@dataclass(frozen=True, kw_only=True)
class Hyperparameters:
    """The estimators' settings with every "auto" resolved, and their defaults. Epochs count from 0."""

    orientation: Orientation
    n_epochs: int
    batch_size: int
    learning_rate: float
    seed: int
    schedule: str = "constant"
    momentum: float = 0.9
    initial_momentum: float = 0.5
    weight_decay: float = 0.0
    sparsity: str = "bias"
    sparsity_target: float = 0.1
    sparsity_weight: float = 0.0
    cd_steps: int = 1
    persistent: bool = False
    n_temperatures: int = 1
    centred: bool = False
    kl_weight: float = 0.0
    prior: tuple[float, ...] | None = None
    inference: str = "lazy"

    def momentum_at(self, epoch: int) -> float:
        """Section VI-A: low for five epochs, then high."""
        return self.initial_momentum if epoch < _WARM_UP_EPOCHS else self.momentum

    def learning_rate_at(self, epoch: int) -> float:
        """The scheduled rate. Epochs past the planned number keep the last one's."""
        planned = max(self.n_epochs, 1)
        return self.learning_rate * SCHEDULES[self.schedule](min(epoch, planned - 1) / planned)

    def searches_at(self, epoch: int) -> bool:
        """Orientations settle as training goes on, so lazy inference searches for them ever less often."""
        due = 0
        while due < epoch:
            due += 1 + due // 5
        return due == epoch or self.inference != "lazy"


class Trainer:
    """Trains a machine in place.

    Each epoch draws its order and its noise from streams named by the seed and the epoch's number. What
    carries over between epochs is therefore only Θ, ``state()`` and, for the same data, ``orientations``.
    """

    def __init__(self, machine: Machine, settings: Hyperparameters, ranks: ProcessGroup | None = None):
        self.machine = machine
        self.settings = settings
        self.backend = machine.backend
        self.ranks = ranks or ProcessGroup()
        if settings.batch_size < self.ranks.size:
            raise InputError(
                f"batch_size is the global one, so it must be at least {self.ranks.size}, the ranks."
            )
        self.optimiser = Momentum(machine.parameters, settings.weight_decay)
        self.epoch = 0
        #: Each training image's orientation in the last epoch.
        self.orientations: np.ndarray | None = None
        self._upright: Batches | None = None  # the data at ``orientations``, until the next search
        self._swaps = self.backend.zeros(1)
        n_views = machine.action.n_views
        self._prior = self.backend.asarray(settings.prior or np.full(n_views, 1 / n_views))
        # The arrays that carry over from step to step, by their names in a checkpoint.
        self._carried = {"velocity": self.optimiser.velocity().flat}
        if settings.centred:
            self._carried["offsets"] = self.backend.zeros(machine.n_visible + machine.n_hidden + 1)
        if settings.persistent or settings.n_temperatures > 1:
            # One chain for each place in a batch, and for each orientation with a distribution of its own.
            n_chains = machine.parameters.layout.hidden_bias[0] * settings.batch_size
            self._carried["chains"] = self.backend.zeros(n_chains, settings.n_temperatures * machine.n_units)

    def epochs(self, data: TrainingData, count: int) -> Iterator[dict[str, Any]]:
        """Run ``count`` more epochs, and yield the record of each."""
        whole = self.settings.batch_size
        own = len(range(whole)[self.ranks.rows(whole)])
        batches = Batches(data, self.machine.action.n_inputs, own, self.backend)
        self._upright = None
        for _ in range(count):
            with np.errstate(all="ignore"), self.backend.threads():  # divergence is reported once, by _check
                record = self._run_epoch(data, batches)
            self._check(record["error"])
            self.epoch += 1
            yield record

    def step(
        self, images: Array, s: Array | None, noise: Noise, infer: bool = False, n: int | None = None
    ) -> tuple[Array | None, Array]:
        """Algorithm 1, on one batch. Return its orientations and its summed squared reconstruction error.

        ``images`` are this rank's rows of a batch of ``n``.
        """
        n = n or images.shape[0]
        images = rescale(self.machine, images)
        search = reconstruction_errors(self.machine, images) if infer else None  # line 4: eq. 18
        phases = self._positive_phase(images, s, search)  # line 5: eq. 11
        error = self._negative_phase(phases, noise)  # line 5: eqs. 12 and 11

        rate = self.settings.learning_rate_at(self.epoch)
        gradient = self.optimiser.begin(rate, self.settings.momentum_at(self.epoch), n, self.ranks.weight(n))
        self._add_likelihood(phases, n, gradient)  # lines 5 to 8: eq. 13
        self._add_regularisers(phases, search, n, gradient)  # line 10: sparsity and eq. 19
        self.ranks.average(gradient.flat)
        self.optimiser.apply()  # line 9: eq. 8

        log_gain = self.machine.parameters.log_gain
        if log_gain.shape[1]:
            log_gain[...] = log_gain.clip(None, -math.log(_LEAST_DEVIATION))
        return phases.s, error * bool(self.ranks.weight(n))

    def choose_orientations(self, search: Search) -> Array:
        return dominant_orientation(search)

    def state(self) -> dict[str, np.ndarray]:
        """What, besides Θ, another trainer needs in order to go on from the end of this epoch."""
        arrays = {name: self.backend.to_numpy(array).copy() for name, array in self._carried.items()}
        return {"epoch": np.array([self.epoch]), **arrays}

    def restore(self, state: dict[str, np.ndarray]) -> None:
        self.epoch = int(state["epoch"][0])
        for name, array in self._carried.items():
            if name in state and state[name].shape == tuple(array.shape):
                array[...] = self.backend.asarray(state[name])

    def _positive_phase(self, images: Array, s: Array | None, search: Search | None) -> Phases:
        machine = self.machine
        n = images.shape[0]
        hidden = None
        if search is not None:  # it has already made the chosen views and their hidden means
            s = self.choose_orientations(search)
            chosen = self.backend.arange(n) * machine.action.n_views + s
            images = self.backend.take(search.views, chosen, 0, machine.scratch("data", n, machine.n_visible))
            hidden = self.backend.take(search.hidden, chosen, 0, machine.scratch("h", n, machine.n_hidden))
        elif s is not None and self._upright is None:
            images = machine.action.view(images, s, machine.scratch("data", n, machine.n_visible))
        return gradients.positive_phase(machine, images, s, hidden)

    def _negative_phase(self, phases: Phases, noise: Noise) -> Array:
        """Fill in the model's side of ``phases``, and return the batch's squared reconstruction error."""
        machine = self.machine
        steps = self.settings.cd_steps
        chains = self._carried.get("chains")
        if chains is None:
            return gradients.negative_phase_from_data(machine, phases, noise, steps)
        n = phases.data.shape[0]
        slots = self.backend.arange(n)
        if chains.shape[0] > self.settings.batch_size and phases.s is not None:
            slots += phases.s * self.settings.batch_size
        states = self.backend.take(chains, slots, 0, machine.scratch("states", n, chains.shape[1]))
        if self.settings.n_temperatures == 1:
            error = gradients.negative_phase_from_chains(machine, phases, states, noise, steps)
            chains[slots] = phases.fantasy
            return error
        ladders = states.reshape(n, self.settings.n_temperatures, -1)
        for _ in range(steps):
            self._swaps += tempered_step(machine, ladders, phases.s, noise)
        chains[slots] = states
        return gradients.negative_phase_from_chains(machine, phases, ladders[:, 0], noise, 0)

    def _add_likelihood(self, phases: Phases, n: int, gradient: Gradient) -> None:
        if self.settings.centred:
            offsets = self._carried["offsets"]
            gradients.follow_offsets(self.machine, phases, offsets, self.ranks.weight(n))
            self.ranks.average(offsets)
            gradients.add_centred_gradient(self.machine, phases, offsets, gradient)
        else:
            gradients.add_cd_gradient(phases, gradient)
        if self.machine.parameters.layout.variances:
            gradients.add_variance_gradient(self.machine, phases, gradient)

    def _add_regularisers(self, phases: Phases, search: Search | None, n: int, gradient: Gradient) -> None:
        machine = self.machine
        target = self.settings.sparsity_target
        weight = self.settings.sparsity_weight
        if weight and self.settings.sparsity == "bias":
            gradients.add_sparsity(machine, phases, target, weight, gradient)
        if weight and self.settings.sparsity == "weights":
            means = phases.data_hidden.sum(0) * (self.ranks.weight(n) / n)
            self.ranks.average(means)
            gradients.add_pooled_sparsity(machine, phases, weight * (target - means), gradient)
        if self.settings.kl_weight and search is not None:
            errors = self.ranks.all_gather(search.errors, n, self.backend)
            slopes = gradients.keep_steepest(machine, gradients.prior_slopes(machine, errors, self._prior))
            # The optimiser ascends and divides by n; eq. 19 is to be descended and is already a batch's.
            own = slopes[self.ranks.rows(n)] * (-self.settings.kl_weight * n)
            gradients.add_error_gradient(machine, search, own, n, gradient)

    def _run_epoch(self, data: TrainingData, batches: Batches) -> dict[str, Any]:
        settings = self.settings
        n_views = self.machine.action.n_views
        rng = np.random.default_rng([settings.seed, self.epoch, 0])
        noise = self.backend.noise(settings.seed, self.epoch, 1)
        order = self.ranks.share(rng.permutation(data.n_rows), settings.batch_size)

        before = self.orientations
        known = data.orientations
        infer = False
        if settings.orientation is Orientation.RANDOM:
            known = rng.integers(n_views, size=data.n_rows)
        elif settings.orientation is Orientation.INFERRED:
            infer = before is None or settings.searches_at(self.epoch)
            known = np.zeros(data.n_rows, np.int64) if before is None else before
        if infer or known is None or settings.orientation is Orientation.RANDOM:
            self._upright = None
        elif self._upright is None:
            self._upright = batches.upright(self.machine.action, known)

        elements = None if known is None else self.backend.indices(known[order])
        squared_error = self.backend.zeros(1)
        self._swaps[...] = 0
        for number, (place, images) in enumerate((self._upright or batches).in_order(order)):
            n = min(settings.batch_size, data.n_rows - number * settings.batch_size)
            own_noise = NoiseOfOneRank(self.backend, noise, self.ranks.rows(n), n)
            s = None if elements is None else elements[place]
            s, error = self.step(images, s, own_noise if self.ranks.size > 1 else noise, infer, n)
            squared_error += error
            if elements is not None:
                elements[place] = s
        self.optimiser.velocity()  # back in the units of Θ, so that a resumed run rounds alike

        self.ranks.all_reduce(squared_error)
        record = {"epoch": self.epoch + 1, "error": _mean_error(self.machine, squared_error, data.n_rows)}
        details: dict[str, Any] = {}
        if self.machine.parameters.layout.variances:
            details["variance"] = variances(self.machine).tolist()
        if settings.n_temperatures > 1:
            offered = len(order) * settings.cd_steps * (settings.n_temperatures - 1)
            details["swap_rate"] = float(self._swaps[0]) / offered
        if elements is not None and settings.orientation is not Orientation.RANDOM:
            own = slice(None) if self.ranks.weight(n) else slice(-1)  # less a stand-in row
            self.orientations = np.zeros(data.n_rows, np.int64)
            self.orientations[order[own]] = self.backend.to_numpy(elements)[own]
            self.ranks.all_reduce(self.orientations)
            details |= orientation_record(before if infer else None, self.orientations, n_views)
        return record | details

    def _check(self, error: float) -> None:
        flat = self.machine.parameters.flat
        largest = max(float(flat.max()), -float(flat.min()))
        if not (largest < _LARGEST_PARAMETER and error < _LARGEST_ERROR):
            raise DivergenceError(
                f"Training diverged in epoch {self.epoch + 1} (largest parameter {largest:.3g}, "
                f"error {error:.3g}). Lower learning_rate from {self.settings.learning_rate:g}, "
                "for example tenfold."
            )


class EarlyStopping:
    """Scores each epoch on held-out images, and remembers the ``best`` one's Θ."""

    def __init__(self, trainer: Trainer, held_out: TrainingData, patience: int) -> None:
        self._machine = machine = trainer.machine
        self._orientation = trainer.settings.orientation
        self._data = held_out
        self._patience = patience
        self._batches = Batches(
            held_out, machine.action.n_inputs, trainer.settings.batch_size, machine.backend
        )
        self.best = machine.backend.to_numpy(machine.parameters.flat).copy()
        #: The least error, the error that would count as progress, and the epochs since the last progress.
        self.standing = np.array([math.inf, math.inf, 0])

    @property
    def exhausted(self) -> bool:
        return self.standing[2] >= self._patience

    def validate(self) -> float:
        """Note the end of an epoch, and return its held-out error."""
        machine = self._machine
        total = machine.backend.zeros(1)
        for place, images in self._batches.in_order(np.arange(self._data.n_rows)):
            total += self._errors(place, rescale(machine, images)).sum()
        error = _mean_error(machine, total, self._data.n_rows)

        least, to_beat, waited = self.standing
        if error < least:
            self.best = machine.backend.to_numpy(machine.parameters.flat).copy()
        if error < to_beat:
            self.standing = np.array([min(least, error), error * (1 - _TOLERANCE), 0])
        else:
            self.standing = np.array([min(least, error), to_beat, waited + 1])
        return error

    def _errors(self, place: slice, images: Array) -> Array:
        machine = self._machine
        if self._orientation is Orientation.INFERRED:
            return machine.backend.xp.min(reconstruction_errors(machine, images).errors, axis=1)
        if self._data.orientations is not None:
            s = machine.backend.indices(self._data.orientations[place])
        else:
            s = machine.repeated(0 if self._orientation is Orientation.RANDOM else None, images.shape[0])
        visible = machine.upright(images, s)
        return machine.backend.squared_norms(machine.reconstruct(visible, s) - visible)


def variances(machine: Machine) -> np.ndarray:
    """The learned σ² of each channel."""
    return np.exp(-2 * machine.backend.to_numpy(machine.parameters.log_gain)[0])


def rescale(machine: Machine, images: Array) -> Array:
    """u = x / σ, for flat images; ``images`` themselves if the variance is not learned."""
    channels = machine.parameters.layout.variances
    if not channels:
        return images
    gain = machine.backend.lib.exp(machine.parameters.log_gain)
    out = machine.scratch("rescaled", *images.shape)
    machine.backend.lib.multiply(images.reshape(-1, channels), gain, out=out.reshape(-1, channels))
    return out


def _mean_error(machine: Machine, squared_error: Array, n_images: int) -> float:
    error = float(squared_error[0]) / (n_images * machine.n_units)
    if machine.parameters.layout.variances:  # the error was measured in units of σ
        error *= float(variances(machine).mean(dtype=np.float64))
    return error


def count_transitions(before: np.ndarray, after: np.ndarray, n_orientations: int) -> np.ndarray:
    """Entry (s, t) counts the images that went from orientation s to orientation t."""
    pairs = before * n_orientations + after
    return np.bincount(pairs, minlength=n_orientations**2).reshape(n_orientations, n_orientations)


def orientation_record(before: np.ndarray | None, after: np.ndarray, n_orientations: int) -> dict[str, Any]:
    """Section V-C's measures. ``before`` is ``None`` if there is nothing new to compare."""
    counts = np.bincount(after, minlength=n_orientations)
    shares = counts[counts > 0] / counts.sum()
    entropy = float(np.sum(shares * np.log(1 / shares)))
    return {
        "change_probability": math.nan if before is None else float(np.mean(before != after)),
        "transitions": None if before is None else count_transitions(before, after, n_orientations).tolist(),
        "orientation_balance": entropy / math.log(n_orientations) if n_orientations > 1 else 1.0,
        "orientation_counts": counts.tolist(),
    }
