"""Algorithm 1, for every model of the family."""

from collections.abc import Iterator
from typing import Any

import numpy as np

from ..._errors import DivergenceError, InputError
from ...backend import Array, Noise, Workspace
from ..centring import Offsets
from ..divergence import Phases, positive_phase
from ..inference import Search, choose_rows, dominant_orientation, reconstruction_errors
from ..machine import Machine
from ..variance import limit_variance, rescale, variances
from . import schedules
from .batches import Batches, TrainingData
from .history import orientation_record
from .hyperparameters import Hyperparameters, Orientation
from .negative_phase import choose_negative_phase
from .optimiser import Momentum
from .ranks import ProcessGroup, SharedNoise
from .terms import Step, choose_terms

# Far past anything that healthy training reaches: a sigmoid saturates at 20, and pixels have unit scale.
_LARGEST_PARAMETER = 1e3
_LARGEST_ERROR = 1e2


class Trainer:
    """Trains a machine in place.

    Each epoch draws its order and its noise from streams named by the seed and the epoch's number. What
    carries over between epochs is therefore only Θ, ``state()`` and, for the same data, ``orientations``.
    """

    def __init__(
        self, machine: Machine, settings: Hyperparameters, ranks: ProcessGroup | None = None
    ) -> None:
        self.ranks = ranks or ProcessGroup()
        if settings.batch_size < self.ranks.size:
            raise InputError(
                f"batch_size is the global one, so it must be at least {self.ranks.size}, the ranks."
            )
        self.machine, self.settings, self.backend = machine, settings, machine.backend
        self.optimiser = Momentum(machine.parameters, settings.weight_decay)
        self.epoch = 0
        #: Each training image's orientation in the last epoch.
        self.orientations: np.ndarray | None = None
        self._scratch = Workspace(self.backend)
        self._upright: Batches | None = None  # the data at ``orientations``, until the next search
        self._negative_phase = choose_negative_phase(machine, settings)
        self._offsets = Offsets(machine) if settings.centred else None
        self._terms = choose_terms(machine, settings, self._offsets)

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
        self,
        images: Array,
        s: Array | None,
        noise: Noise,
        infer: bool = False,
        n: int | None = None,
        upright: bool = False,
    ) -> tuple[Array | None, Array]:
        """Algorithm 1, on one batch. Return its orientations and its summed squared reconstruction error.

        ``images`` are this rank's rows of a batch of ``n``. If ``upright``, they are already the views ``s``.
        """
        machine, settings, ranks, n = self.machine, self.settings, self.ranks, n or images.shape[0]
        images = rescale(machine, images, self._scratch("rescaled", *images.shape))

        search = reconstruction_errors(machine, images) if infer else None  # line 4: eq. 18
        phases = self._positive_phase(images, s, search, upright)  # line 5: eq. 11
        error = self._negative_phase.run(phases, noise)  # line 5: eqs. 12 and 11

        rate = schedules.learning_rate(settings, self.epoch)
        momentum = schedules.momentum(settings, self.epoch)
        gradient = self.optimiser.begin(rate, momentum, n, ranks.weight(n))
        for add_term in self._terms:  # lines 5 to 8: eq. 13; line 10: sparsity and eq. 19
            add_term(Step(machine, settings, ranks, n, phases, search), gradient)
        ranks.average(gradient.flat)

        self.optimiser.apply()  # line 9: eq. 8
        limit_variance(machine)
        return phases.s, error * bool(ranks.weight(n))

    def choose_orientations(self, search: Search) -> Array:
        return dominant_orientation(self.machine, search)

    def state(self) -> dict[str, np.ndarray]:
        """What, besides Θ, another trainer needs in order to go on from here."""
        arrays = {name: self.backend.to_numpy(array).copy() for name, array in self._carried().items()}
        return {"epoch": np.array([self.epoch]), **arrays}

    def restore(self, state: dict[str, np.ndarray]) -> None:
        self.epoch = int(state["epoch"][0])
        for name, array in self._carried().items():
            if name in state and state[name].shape == tuple(array.shape):
                array[...] = self.backend.asarray(state[name])

    def _positive_phase(self, images: Array, s: Array | None, search: Search | None, upright: bool) -> Phases:
        machine, n, hidden = self.machine, images.shape[0], None
        if search is not None:  # it has already made the chosen views and their hidden means
            s = self.choose_orientations(search)
            images = choose_rows(machine, search.views, s, self._scratch("data", n, machine.n_visible))
            hidden = choose_rows(machine, search.hidden, s, self._scratch("hidden", n, machine.n_hidden))
        elif s is not None and not upright:
            images = machine.action.view(images, s, self._scratch("data", n, machine.n_visible))
        return positive_phase(machine, images, s, hidden)

    def _carried(self) -> dict[str, Array]:
        arrays = {"velocity": self.optimiser.velocity().flat} | self._negative_phase.state
        if self._offsets is not None:
            arrays["offsets"] = self._offsets.flat
        return arrays

    def _run_epoch(self, data: TrainingData, batches: Batches) -> dict[str, Any]:
        settings, backend, n_views = self.settings, self.backend, self.machine.action.n_views
        rng = np.random.default_rng([settings.seed, self.epoch, 0])
        noise = backend.noise(settings.seed, self.epoch, 1)
        order = self.ranks.share(rng.permutation(data.n_rows), settings.batch_size)
        before = self.orientations
        infer = settings.orientation is Orientation.INFERRED and (
            before is None or schedules.infers_orientations(settings, self.epoch)
        )
        known = None
        if settings.orientation is Orientation.GIVEN:
            known = data.orientations
        elif settings.orientation is Orientation.RANDOM:
            known = rng.integers(n_views, size=data.n_rows)
        elif settings.orientation is Orientation.INFERRED:
            known = np.zeros(data.n_rows, np.int64) if before is None else before

        if infer or known is None or settings.orientation is Orientation.RANDOM:
            self._upright = None
        elif self._upright is None:
            self._upright = batches.upright(self.machine.action, known)

        elements = None if known is None else backend.indices(known[order])
        squared_error = backend.zeros(1)
        for number, (place, images) in enumerate((self._upright or batches).in_order(order)):
            n = min(settings.batch_size, data.n_rows - number * settings.batch_size)
            own_noise = SharedNoise(noise, self.ranks, n, backend) if self.ranks.size > 1 else noise
            s = None if elements is None else elements[place]
            s, error = self.step(images, s, own_noise, infer, n, self._upright is not None)
            squared_error += error
            if elements is not None:
                elements[place] = s

        self.optimiser.settle()
        self.ranks.all_reduce(squared_error)
        n_values = data.n_rows * self.machine.n_units
        record: dict[str, Any] = {"epoch": self.epoch + 1, "error": float(squared_error[0]) / n_values}
        if self.machine.parameters.layout.variances:
            record["variance"] = variances(self.machine).tolist()
            record["error"] *= float(np.mean(record["variance"]))  # the steps measured it in units of σ
        record |= self._negative_phase.end_epoch(len(order))
        if elements is not None and settings.orientation is not Orientation.RANDOM:
            own = slice(len(order) - (self.ranks.rank >= n))  # less a stand-in row
            self.orientations = np.zeros(data.n_rows, np.int64)
            self.orientations[order[own]] = backend.to_numpy(elements)[own]
            self.ranks.all_reduce(self.orientations)
            record |= orientation_record(before if infer else None, self.orientations, n_views)
        return record

    def _check(self, error: float) -> None:
        xp, flat = self.backend.xp, self.machine.parameters.flat
        largest = max(float(xp.max(flat)), -float(xp.min(flat)))
        if not (largest < _LARGEST_PARAMETER and error < _LARGEST_ERROR):
            raise DivergenceError(
                f"Training diverged in epoch {self.epoch + 1} (largest parameter {largest:.3g}, "
                f"error {error:.3g}). Lower learning_rate from {self.settings.learning_rate:g}, "
                "for example tenfold."
            )
