"""The shape branch: fixed oriented filters pooled on a polar grid, then an orbit-pooled RBM.

The filters and the windows are both spaced by a sixteenth of a turn, so turning the image by that much
only permutes the descriptor. It is computed once, and never on a turned image.
"""

import math

import numpy as np
from array_api_compat import array_namespace

from ...backend import Array
from ...geometry import Group
from ...geometry.frame import centred_grid
from ...kernels import fused
from .. import orbits
from ..filters import (
    along_rows,
    directions,
    edge_steering,
    gaussian_derivatives,
    jet,
    rectify,
    ridge_steering,
)
from ..orbits import unit_length
from ..prepare.prepared import Prepared
from .base import Axes, Branch, Described, Fitting


class Shape(Branch):
    kind = "shape"

    @property
    def state(self) -> Axes:
        return {
            "projection": ("descriptor", "code"),
            "offset": ("code",),
            "frequencies": ("harmonics",),
            "weights": ("shape_values", "code"),
            "bias": ("shape_values",),
        }

    @property
    def _group(self) -> Group:
        return Group(self.recipe.n_rotations, self.recipe.reflections)

    def constants(self, learned: dict[str, np.ndarray]) -> dict[str, np.ndarray]:
        recipe = self.recipe
        side = recipe.shape_side
        angles = directions(recipe.n_directions)
        radii = np.array(recipe.ring_radii)
        centres = radii[:, None] * 1j * np.exp(1j * angles)
        distance = np.abs(centred_grid(side).reshape(-1, 1, 1) / (side / 2) - centres) / recipe.window
        windows = np.where(distance < 5, np.exp(-(distance**2) / 2), 0)
        windows *= radii[:, None] / windows.sum(axis=0)  # inner windows overlap more, so each counts for less
        views = orbits.view_tables(learned["frequencies"], self._group) if "frequencies" in learned else {}
        return views | {
            "windows": windows.reshape(side * side, -1).astype(np.float32),
            "edge_filters": np.stack([gaussian_derivatives(side, scale) for scale in recipe.edge_scales]),
            "ridge_filters": gaussian_derivatives(side, recipe.ridge_scale),
            "edge_steering": edge_steering(angles),
            "ridge_steering": recipe.ridge_weight * ridge_steering(angles[: len(angles) // 2]),
        }

    def describe(self, arrays: dict[str, Array], prepared: Prepared) -> Array:
        """Unit vectors, laid out as (planes, filters, rings, angles)."""
        recipe = self.recipe
        outline = prepared.frame_outline if self.of_frame else prepared.outline
        xp = array_namespace(outline)
        planes = xp.reshape(outline, (-1, recipe.shape_side, recipe.shape_side))
        windows = arrays["windows"]
        pooled = [
            _pooled_edges(planes, arrays["edge_filters"][scale], arrays["edge_steering"], windows, power)
            for scale, power in enumerate(recipe.edge_powers)
        ]
        intensity = recipe.intensity_weight * recipe.n_directions
        pooled.append(
            _pooled_ridges(planes, arrays["ridge_filters"], arrays["ridge_steering"], windows, intensity)
        )
        # The small constant blunts the square root's infinite slope, which would magnify rounding errors.
        amounts = xp.reshape(xp.concat(pooled, axis=1), (outline.shape[0], -1)) + 1e-6
        amounts = amounts + recipe.shape_floor * xp.mean(amounts, axis=1, keepdims=True)
        return xp.sqrt(amounts / xp.sum(amounts, axis=1, keepdims=True))

    def fit(self, descriptors: np.ndarray, fitting: Fitting) -> dict[str, np.ndarray]:
        recipe = self.recipe
        count = recipe.n_directions
        families = [count] * len(recipe.edge_scales) + [count // 2, count // 2, 1]
        learned = orbits.fit_harmonics(descriptors, families, recipe)
        codes = self.code(learned, descriptors)
        layer = learned["frequencies"], self._group
        centres = orbits.orbit_kmeans(
            codes, *layer, recipe.n_units, recipe.kmeans_rounds, fitting.rng, fitting.backend
        )
        # Each unit's odds of being on are a Gaussian kernel about its centre. The bias lets about one be on.
        scale = math.sqrt(recipe.temperature)
        learned["weights"] = centres / np.float32(scale)
        learned["bias"] = np.full(len(centres), -math.log(len(centres) * len(self._group)), np.float32)
        if fitting.cd_epochs:
            machine = orbits.pooled_machine(learned["weights"], learned["bias"], *layer, fitting.backend)
            learned |= orbits.refine(machine, codes / scale, fitting.cd_epochs, fitting.seed)
        return learned

    def code(self, arrays: dict[str, Array], descriptors: Array) -> Array:
        """The descriptors' circular harmonics, reduced so that turning an image only shifts their phases."""
        return unit_length(descriptors @ arrays["projection"] - arrays["offset"])

    def activate(self, arrays: dict[str, Array], descriptors: Array) -> Described:
        code = self.code(arrays, descriptors)
        posterior = orbits.pooled_posterior(arrays, code / math.sqrt(self.recipe.temperature))
        return Described(unit_length(posterior), code)


@fused("shape")
def _pooled_edges(planes: Array, filters: Array, steering: Array, windows: Array, power: float) -> Array:
    """(planes, side, side) to (planes, directions, windows)."""
    xp = array_namespace(planes)
    gradient = jet(planes, filters, 1)
    energy = gradient[:, :1] ** 2 + gradient[:, 1:] ** 2 + 1e-8
    # The cube sharpens the tuning to direction; the magnitude is set to end at its own power.
    along = rectify(steering @ (gradient * xp.exp((power / 3 - 1) / 2 * xp.log(energy))))
    return along_rows(along * along * along, windows.T)


@fused("shape")
def _pooled_ridges(planes: Array, filters: Array, steering: Array, windows: Array, intensity: float) -> Array:
    """The same for valleys and ridges, and last for the brightness."""
    xp = array_namespace(planes)
    derivatives = jet(planes, filters, 2)
    maps = [rectify(steering @ derivatives[:, 2:5]), intensity * xp.abs(derivatives[:, 5:])]
    return along_rows(xp.concat(maps, axis=1), windows.T)
