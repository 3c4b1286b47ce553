"""The way from an estimator's attributes to a machine, and from its images to visible vectors."""

from collections.abc import Callable
from dataclasses import replace
from typing import Any, ClassVar

import numpy as np

from .._errors import InputError
from ..backend import Array, Backend, Noise, get_backend
from ..core.machine import Machine
from ..core.parameters import Layout, Parameters, glorot
from ..geometry import Action, Group, pixel_action, undo_padding
from ..training import Orientation
from ._checks import check_angles
from ._settings import ConfiguredRBM

_VALUES_PER_CHUNK = 2**20


class MachineRBM(ConfiguredRBM):
    """A model is this class plus three choices: ``_orientation``, ``_layout`` and ``_machine_class``."""

    seed_: int
    pixel_mean_: np.ndarray
    pixel_scale_: np.ndarray

    _machine_class: ClassVar[type[Machine]] = Machine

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

    def _elements(self) -> list[int | None]:
        """The orientations that the model's distribution is a mixture of."""
        return [None]

    def _require_orientation(self) -> None:
        if self._orientation in (Orientation.NONE, Orientation.RANDOM):
            raise InputError(
                f"{type(self).__name__} gives an image no single orientation, so it takes no angles here. "
                "Leave them out, or use RotationInvariantRBM."
            )

    # Between the public attributes and a machine.

    def _structure(self) -> dict[str, Any]:
        """The settings that give the parameters their meaning."""
        names = ("n_components", "n_rotations", "reflections", "visible", "share_gradients")
        return {name: getattr(self, name) for name in names if hasattr(self, name)}

    def _blank_machine(self) -> Machine:
        backend = get_backend(self.device)
        action = self._action(backend)
        layout = self._layout(action.n_views, action.n_visible, action.n_inputs)
        layout = replace(layout, variances=self._frame[2] if self.learn_variance else 0)
        return self._machine_class(action, Parameters(layout, backend), self.visible == "gaussian")

    def _initial_machine(self) -> Machine:
        machine = self._blank_machine()
        weights = glorot(np.random.default_rng(self.seed_), machine.parameters.layout.weights)
        machine.parameters.weights[...] = machine.backend.asarray(weights)
        return machine

    def _machine(self) -> Machine:
        if changed := [name for name, value in self._structure().items() if value != self.structure_[name]]:
            raise InputError(f"{changed[0]} has changed since the model was fitted. Fit it again.")
        machine = self._blank_machine()
        parameters, support = machine.parameters, machine.action.plan.support
        for target, values, over_pixels in (
            (parameters.weights, self.components_, True),
            (parameters.hidden_bias, self.intercept_hidden_, False),
            (parameters.visible_bias, self.intercept_visible_, True),
        ):
            if over_pixels and target.shape[-1] != values.shape[-1]:
                values = values[..., support]
            target[...] = machine.backend.asarray(values.reshape(target.shape))
        return machine

    def _store(self, machine: Machine) -> None:
        def public(array: Array, over_pixels: bool) -> np.ndarray:
            values = machine.backend.to_numpy(array).copy()
            if over_pixels and values.shape[-1] != machine.action.n_inputs:
                seen, values = values, np.zeros((*values.shape[:-1], machine.action.n_inputs), np.float32)
                values[..., machine.action.plan.support] = seen
            return values[0] if len(values) == 1 else values

        self.structure_ = self._structure()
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

    def _fresh_noise(self) -> Noise:
        """A stream that the model's seed fixes, and that differs from call to call."""
        self._n_draws = getattr(self, "_n_draws", 0) + 1
        return get_backend(self.device).noise(self.seed_, self._n_draws, 2)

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
            return backend.to_numpy(function(machine, machine.upright(rows, s), s))

        return self._map(X, on_chunk, self._chunk_size(machine), label)
