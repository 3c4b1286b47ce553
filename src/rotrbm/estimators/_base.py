"""What all single-layer models share: their settings, their parameters and their use of the one loop."""

import math
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import KW_ONLY, dataclass
from typing import Any, ClassVar, Self

import numpy as np

from .._errors import InputError
from .._progress import progress
from ..backend import Array, Backend, get_backend
from ..core.machine import Machine
from ..core.parameters import Layout, Parameters, glorot
from ..core.pseudolikelihood import pseudo_likelihood
from ..geometry import Action, Group, pixel_action, undo_padding
from ..training import Orientation, Settings, Trainer, TrainingData
from ..training.schedules import SCHEDULES
from ._checks import check_angles, check_choice, check_count, check_number, draw_seed
from ._images import ImageTransformer

_PAPER_SETTINGS = {
    "n_components": 500,
    "n_iter": 100,
    "batch_size": 200,  # not given; chosen on validation data
    "learning_rate": 0.003,
    "schedule": "constant",
    "momentum": 0.9,
    "initial_momentum": 0.5,
    "weight_decay": 0.0,
    "sparsity_target": 0.1,
    "sparsity_weight": 0.003,
    "n_rotations": 4,
    "kl_weight": 100.0,
    "inference": "every_step",
}
_VALUES_PER_CHUNK = 2**20


@dataclass(eq=False, repr=False)
class BaseRBM(ImageTransformer):
    """A model is this class plus three choices: ``_orientation``, ``_layout`` and ``_machine_class``.

    ``RBM`` documents the settings.
    """

    n_components: int = 500
    _: KW_ONLY
    n_iter: int = 100
    batch_size: int | str = "auto"
    learning_rate: float | str = "auto"
    schedule: str = "constant"
    momentum: float = 0.9
    initial_momentum: float = 0.5
    weight_decay: float = 0.0
    sparsity_target: float = 0.1
    sparsity_weight: float = 0.003
    visible: str = "bernoulli"
    cd_steps: int = 1
    persistent: bool = False
    device: Any = None
    random_state: Any = None
    verbose: bool = False

    _orientation: ClassVar[Orientation] = Orientation.NONE
    _machine_class: ClassVar[type[Machine]] = Machine
    _trainer_class: ClassVar[type[Trainer]] = Trainer

    @classmethod
    def paper(cls, **overrides: Any) -> Self:
        """The model with the settings of the journal paper's section VI-A, then ``overrides``."""
        model = cls()
        own = {name: value for name, value in _PAPER_SETTINGS.items() if name in model.get_params()}
        return model.set_params(**(own | overrides))

    def fit(self, X: Any, y: Any = None) -> Self:
        """Learn from images ``X``: (n, h, w), (n, h, w, channels) or (n, h*w). ``y`` is ignored."""
        return self._fit(X, None, partial=False)

    def partial_fit(self, X: Any, y: Any = None) -> Self:
        """Make one more pass, over ``X`` alone, keeping the parameters and their momentum."""
        return self._fit(X, None, partial=True)

    def transform(self, X: Any) -> np.ndarray:
        """The hidden units' activation probabilities, float32 (n, n_components)."""
        return self._apply(self._check_images(X), self._features, label="Encoding")

    def reconstruct(self, X: Any) -> np.ndarray:
        """Each image as the model rebuilds it from its features, in the shape and orientation of ``X``.

        uint8 images come back in [0, 1]. Pixels that the model does not see come back as 0, or for
        Gaussian units as the mean.
        """

        def mean_field(machine: Machine, visible: Array, s: Array | None) -> Array:
            return self._to_frame(machine, machine.visible_mean(self._hidden(machine, visible, s), s), s)

        X = self._check_images(X)
        return self._as_images(self._apply(X, mean_field), X)

    def gibbs(self, X: Any) -> np.ndarray:
        """One step of Gibbs sampling from each image, at its own orientation. Each call draws new noise."""
        X = self._check_images(X)
        self._n_draws = getattr(self, "_n_draws", 0) + 1
        noise = get_backend(self.device).noise(self.seed_, self._n_draws, 2)

        def step(machine: Machine, visible: Array, s: Array | None) -> Array:
            hidden = machine.sample_hidden(self._hidden(machine, visible, s), noise)
            return machine.sample_visible(self._to_frame(machine, machine.visible_mean(hidden, s), s), noise)

        return self._as_images(self._apply(X, step), X)

    def score_samples(self, X: Any) -> np.ndarray:
        """How well the model explains each image, at its own orientation; higher is better.

        For Bernoulli units this is the pseudo-likelihood, as in scikit-learn's ``BernoulliRBM`` but
        deterministic. For Gaussian units it is the negative free energy.
        """

        def score(machine: Machine, visible: Array, s: Array | None) -> Array:
            return (
                -machine.free_energy(visible, s)
                if machine.gaussian
                else pseudo_likelihood(machine, visible, s)
            )

        return self._apply(self._check_images(X), score)

    def __sklearn_is_fitted__(self) -> bool:
        return hasattr(self, "components_")

    # What a model chooses.

    def _group(self) -> Group:
        return Group()

    def _action(self, backend: Backend) -> Action:
        return pixel_action(self._group(), self._frame, backend)

    def _layout(self, n_views: int, n_visible: int, n_inputs: int) -> Layout:
        return Layout((1, self.n_components, n_visible), (1, self.n_components), (1, n_visible))

    def _orient(self, machine: Machine, images: np.ndarray, rows: Array) -> Array | None:
        """The orientations of conformed ``images``, which are also given as visible ``rows``."""
        return None

    def _training_orientations(self, X: Any) -> np.ndarray | None:
        return None

    def _extra_settings(self) -> dict[str, Any]:
        return {}

    def _features(self, machine: Machine, visible: Array, s: Array | None) -> Array:
        return self._hidden(machine, visible, s)

    # Training.

    def _check_settings(self) -> None:
        for name, least in (("n_components", 1), ("n_iter", 0), ("cd_steps", 1)):
            check_count(name, getattr(self, name), least)
        check_count("batch_size", self.batch_size, auto=True)
        check_number("learning_rate", self.learning_rate, auto=True)
        for name in ("momentum", "initial_momentum", "sparsity_target"):
            check_number(name, getattr(self, name), below=1)
        for name in ("weight_decay", "sparsity_weight"):
            check_number(name, getattr(self, name))
        check_choice("visible", self.visible, ("bernoulli", "gaussian"))
        check_choice("schedule", self.schedule, SCHEDULES)
        check_choice("persistent", self.persistent, (False, True))

    def _check_range(self, low: float, high: float) -> None:
        if self.visible == "bernoulli" and (low < -1e-5 or high > 1 + 1e-5):
            raise InputError(
                f"Bernoulli units need values in [0, 1], but the images reach from {low:g} to {high:g}. "
                'Scale them, pass them as uint8, or use visible="gaussian".'
            )

    def _settings(self, n_images: int, n_visible: int, angles_known: bool) -> Settings:
        batch_size = min(100, max(10, n_images // 50)) if self.batch_size == "auto" else self.batch_size
        # Features classify best well before reconstruction stops improving, so longer runs step more gently.
        steps = max(self.n_iter, 1) * math.ceil(n_images / int(batch_size))
        rate = min(0.03, max(0.0015, 1500 / (steps * math.sqrt(n_images))))
        # A step moves a unit's input further the more pixels there are, and the wider their range.
        rate *= min(1.0, math.sqrt(784 / n_visible)) * (0.1 if self.visible == "gaussian" else 1)
        return Settings(
            orientation=Orientation.GIVEN if angles_known else self._orientation,
            n_epochs=self.n_iter,
            batch_size=int(batch_size),
            learning_rate=rate if self.learning_rate == "auto" else float(self.learning_rate),
            seed=self.seed_,
            schedule=self.schedule,
            momentum=float(self.momentum),
            initial_momentum=float(self.initial_momentum),
            weight_decay=float(self.weight_decay),
            sparsity_target=float(self.sparsity_target),
            sparsity_weight=float(self.sparsity_weight),
            cd_steps=self.cd_steps,
            persistent=bool(self.persistent),
            **self._extra_settings(),
        )

    def _fit(self, X: Any, angles: Any, *, partial: bool) -> Self:
        self._check_settings()
        fresh = not (partial and self.__sklearn_is_fitted__())
        with self._all_or_nothing(fresh):
            X = self._check_images(X, reset=fresh)
            if fresh:
                self.seed_ = draw_seed(self.random_state)
                self.history_: list[dict[str, Any]] = []
                self._measure_pixels(X)
            machine = self._initial_machine() if fresh else self._machine()
            trainer = self._trainer_class(
                machine, self._settings(len(X), machine.n_visible, angles is not None)
            )
            if not fresh:
                trainer.restore(getattr(self, "_trainer_state", {"epoch": np.array([len(self.history_)])}))
            if angles is None:
                orientations = self._training_orientations(X)
            else:
                orientations = self._group().nearest(check_angles(angles, len(X)))
            data = TrainingData(len(X), lambda rows: self._to_rows(self._load(X, rows)), orientations)

            count = 1 if partial else self.n_iter
            with progress("Training", count, bool(self.verbose)) as advance:
                for record in trainer.epochs(data, count):
                    self.history_ = [*self.history_, record]
                    advance(note=f"error {record['error']:.4f}")
            self._store(machine)
            self._trainer_state = trainer.state()
        return self

    @contextmanager
    def _all_or_nothing(self, fresh: bool) -> Iterator[None]:
        """Leave the model as it was if fitting fails or is interrupted."""
        before = dict(vars(self))
        if fresh:
            for name in before:
                if name.endswith("_") or name == "_n_draws":
                    delattr(self, name)
        try:
            yield
        except BaseException:
            vars(self).clear()
            vars(self).update(before)
            raise

    def _measure_pixels(self, X: Any) -> None:
        """Fix the offset and scale per channel that give Gaussian units unit variance."""
        channels = self._frame[2]
        self.pixel_mean_, self.pixel_scale_ = np.zeros(channels, np.float32), np.ones(channels, np.float32)
        if self.visible == "gaussian":
            count = min(len(X), max(16, 2**23 // math.prod(self._frame)))
            pixels = self._load(X, np.linspace(0, len(X) - 1, count).astype(int)).reshape(-1, channels)
            deviation = pixels.std(axis=0, dtype=np.float64)
            self.pixel_mean_ = pixels.mean(axis=0, dtype=np.float64).astype(np.float32)
            self.pixel_scale_ = np.where(deviation > 0, deviation, 1).astype(np.float32)

    # Between the public attributes and a machine.

    def _blank_machine(self) -> Machine:
        backend = get_backend(self.device)
        action = self._action(backend)
        layout = self._layout(action.n_views, action.n_visible, action.n_inputs)
        return self._machine_class(action, Parameters(layout, backend), self.visible == "gaussian")

    def _initial_machine(self) -> Machine:
        machine = self._blank_machine()
        weights = glorot(np.random.default_rng(self.seed_), machine.parameters.layout.weights)
        machine.parameters.weights[...] = machine.backend.asarray(weights)
        return machine

    def _machine(self) -> Machine:
        machine = self._blank_machine()
        parameters, support = machine.parameters, machine.action.plan.support
        for target, values, over_pixels in (
            (parameters.weights, self.components_, True),
            (parameters.hidden_bias, self.intercept_hidden_, False),
            (parameters.visible_bias, self.intercept_visible_, True),
        ):
            if over_pixels and target.shape[-1] != values.shape[-1]:
                values = values[..., support]
            if values.size != math.prod(target.shape):
                raise InputError("The model's settings have changed since it was fitted. Fit it again.")
            target[...] = machine.backend.asarray(values.reshape(target.shape))
        return machine

    def _store(self, machine: Machine) -> None:
        def public(array: Array, over_pixels: bool) -> np.ndarray:
            values = machine.backend.to_numpy(array).copy()
            if over_pixels and values.shape[-1] != machine.action.n_inputs:
                seen, values = values, np.zeros((*values.shape[:-1], machine.action.n_inputs), np.float32)
                values[..., machine.action.plan.support] = seen
            return values[0] if len(values) == 1 else values

        self.components_ = public(machine.parameters.weights, True)
        self.intercept_hidden_ = public(machine.parameters.hidden_bias, False)
        self.intercept_visible_ = public(machine.parameters.visible_bias, True)

    @property
    def _n_features_out(self) -> int:
        return self.components_.shape[-2]

    # Between images and visible vectors.

    def _to_rows(self, images: np.ndarray) -> np.ndarray:
        if self.visible == "gaussian":
            images = (images - self.pixel_mean_) / self.pixel_scale_
        return images.reshape(len(images), -1)

    def _as_images(self, rows: np.ndarray, X: Any) -> np.ndarray:
        images = rows.reshape(-1, *self._frame) * self.pixel_scale_ + self.pixel_mean_
        if len(self.image_shape_) > 1:
            images = undo_padding(images, *self._frame_of(X.shape[1:])[:2])
        return self._shaped_like(images, X)

    def _to_frame(self, machine: Machine, visible: Array, s: Array | None) -> Array:
        """Turn upright visible vectors to their orientations."""
        if s is None:
            return visible
        placed = machine.action.place(visible, s)
        return placed if machine.gaussian else machine.backend.lib.clip(placed, 0, 1)

    def _hidden(self, machine: Machine, visible: Array, s: Array | None) -> Array:
        rows = machine.scratch("expanded", visible.shape[0] * machine.n_pooled, machine.n_visible)
        return machine.hidden_mean(machine.expand(visible, rows), s)

    def _chunk_size(self, machine: Machine) -> int:
        per_image = machine.action.n_views * max(machine.n_visible, machine.n_hidden)
        return max(1, _VALUES_PER_CHUNK * (1 if machine.backend.on_host else 32) // per_image)

    def _apply(
        self,
        X: Any,
        function: Callable[[Machine, Array, Array | None], Array],
        angles: Any = None,
        label: str = "",
    ) -> np.ndarray:
        """Gather ``function(machine, upright visible vectors, orientations)`` over a checked ``X``."""
        machine = self._machine()
        backend = machine.backend
        known = None if angles is None else self._group().nearest(check_angles(angles, len(X)))

        def on_chunk(place: slice, images: np.ndarray) -> np.ndarray:
            rows = backend.asarray(self._to_rows(images))
            s = self._orient(machine, images, rows) if known is None else backend.indices(known[place])
            return backend.to_numpy(function(machine, rows if s is None else machine.action.view(rows, s), s))

        return self._map(X, on_chunk, self._chunk_size(machine), label)
