"""The poster's models, whose orientations come from a histogram of gradients: O-RBM, ERI-RBM and D-RBM."""

from dataclasses import KW_ONLY, dataclass, replace
from typing import Any, ClassVar

import numpy as np

from .._errors import InputError
from ..backend import Array, Backend
from ..core.machine import Machine
from ..core.parameters import Layout
from ..geometry import Action, gradient_histogram, stationary_action
from ..training import Orientation
from ._oriented import OneOrientationRBM


class _HistogramRBM(OneOrientationRBM):
    _orientation: ClassVar[Orientation] = Orientation.GIVEN

    def _orientation_proba(self, machine: Machine, images: np.ndarray, rows: Array) -> Array:
        return machine.backend.asarray(gradient_histogram(images, self._group()))

    def _training_orientations(self, X: Any) -> np.ndarray:
        return self._map(X, lambda place, images: gradient_histogram(images, self._group()).argmax(axis=1))


@dataclass(eq=False, repr=False)
class OrientedRBM(_HistogramRBM):
    """O-RBM: one RBM on images that are first turned back by their dominant gradient direction.

    It takes the settings of ``RBM``, ``n_rotations`` (default 4) and ``reflections`` (default False).
    """

    _: KW_ONLY
    reflections: bool = False


class ExplicitRotationRBM(OrientedRBM):
    """ERI-RBM: E(v, h; s) = −hᵀ W⁽ˢ⁾ v − cᵀ v − b⁽ˢ⁾ᵀ h, with filter gradients shared between slices.

    It takes the settings of ``OrientedRBM``. ``intercept_hidden_`` has a row per orientation, which is
    why the features are nearly, not exactly, invariant.
    """

    def _layout(self, n_views: int, n_visible: int, n_inputs: int) -> Layout:
        return replace(
            super()._layout(n_views, n_visible, n_inputs), hidden_bias=(n_views, self.n_components)
        )


class DominantRBM(_HistogramRBM):
    """D-RBM: a separate RBM for each dominant gradient direction, on the images as they are.

    Its features are not invariant. It takes the settings of ``RBM``, and ``n_rotations`` (default 4).
    ``components_`` and both intercepts have a leading axis of orientations.
    """

    def _action(self, backend: Backend) -> Action:
        return stationary_action(self.n_rotations, self._frame, backend)

    def _layout(self, n_views: int, n_visible: int, n_inputs: int) -> Layout:
        hidden = self.n_components
        return Layout((n_views, hidden, n_visible), (n_views, hidden), (n_views, n_visible))

    def _posed(
        self, machine: Machine, visible: np.ndarray, elements: np.ndarray, angles: np.ndarray
    ) -> np.ndarray:
        # Each RBM draws in its own direction already.
        return self._turned(visible, angles - self._group().angles[elements])

    def _redraw(self, machine: Machine, images: np.ndarray, angles: np.ndarray) -> np.ndarray:
        raise InputError(
            "DominantRBM cannot redraw: each orientation has hidden units of its own. "
            "Use OrientedRBM or RotationInvariantRBM."
        )
