"""The shape branch: fixed oriented filters pooled on a polar grid, then an orbit-pooled RBM.

The filters and the windows are both spaced by a sixteenth of a turn, so turning the image by that much
only permutes the descriptor. It is computed once, and never on a turned image.
"""

import math
from collections.abc import Iterator
from typing import ClassVar

import numpy as np
from array_api_compat import array_namespace

from ...backend import Array
from ...geometry import Group
from ...geometry.frame import centred_grid
from .. import orbits
from ..filters import directions, edge_steering, gaussian_derivatives, jet, rectify, ridge_steering
from ..harmonics import fit_harmonics
from ..orbits import unit_length
from ..prepared import Prepared
from ..recipe import Recipe
from .base import Branch, Described, Fitting


class Shape(Branch):
    name = "shape"
    state: ClassVar = {
        "projection": ("descriptor", "code"),
        "offset": ("code",),
        "frequencies": ("harmonics",),
        "weights": ("shape_values", "code"),
        "bias": ("shape_values",),
    }
    trainable = ("weights", "bias")

    def __init__(self, recipe: Recipe) -> None:
        super().__init__(recipe)
        self.side = recipe.shape_side
        self.n_features, self.whitening = recipe.n_shape_features, recipe.shape_whitening
        self._group = Group(recipe.n_rotations, recipe.reflections)

    def constants(self, learned: dict[str, np.ndarray]) -> dict[str, np.ndarray]:
        recipe, angles = self.recipe, directions(self.recipe.n_directions)
        side, radii = self.side, np.array(recipe.ring_radii)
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
        xp, planes = array_namespace(prepared.outline), prepared.outline
        pooled = [
            xp.reshape(xp.reshape(maps, (-1, maps.shape[3])) @ arrays["windows"], (*maps.shape[:3], -1))
            for maps in self._responses(arrays, planes)
        ]
        # The small constant blunts the square root's infinite slope, which would magnify rounding errors.
        amounts = xp.reshape(xp.concat(pooled, axis=2), (planes.shape[0], -1)) + 1e-6
        amounts = amounts + self.recipe.shape_floor * xp.mean(amounts, axis=1, keepdims=True)
        return xp.sqrt(amounts / xp.sum(amounts, axis=1, keepdims=True))

    def fit(self, descriptors: np.ndarray, fitting: Fitting) -> dict[str, np.ndarray]:
        recipe, group, count = self.recipe, self._group, self.recipe.n_directions
        families = [count] * len(recipe.edge_scales) + [count // 2, count // 2, 1]
        learned = dict(vars(fit_harmonics(descriptors, families, recipe)))
        codes, frequencies = self.code(learned, descriptors), learned["frequencies"]
        units, rounds = recipe.n_units, recipe.kmeans_rounds
        centres = orbits.orbit_kmeans(codes, frequencies, group, units, rounds, fitting.rng)
        weights, bias = orbits.kernel_units(centres, group, recipe.temperature)
        if fitting.cd_epochs:
            machine = orbits.pooled_machine(weights, bias, frequencies, group, fitting.backend)
            visible = codes / math.sqrt(recipe.temperature)
            weights, bias = orbits.refine(machine, visible, fitting.cd_epochs, fitting.seed)
        return learned | {"weights": weights, "bias": bias}

    def code(self, arrays: dict[str, Array], descriptors: Array) -> Array:
        """The descriptors' circular harmonics, reduced so that turning an image only shifts their phases."""
        return unit_length(descriptors @ arrays["projection"] - arrays["offset"])

    def activate(self, arrays: dict[str, Array], descriptors: Array) -> Described:
        code = self.code(arrays, descriptors)
        posterior = orbits.pooled_posterior(arrays, code / math.sqrt(self.recipe.temperature))
        return Described(unit_length(posterior), code)

    def _responses(self, arrays: dict[str, Array], planes: Array) -> Iterator[Array]:
        """Maps of shape (n, planes, filters, pixels), for edges, then valleys and ridges, then brightness."""
        xp, recipe = array_namespace(planes), self.recipe
        for scale, power in enumerate(recipe.edge_powers):
            gradient = jet(planes, arrays["edge_filters"][scale], 1)
            energy = gradient[:, :, :1] ** 2 + gradient[:, :, 1:] ** 2 + 1e-8
            # The cube sharpens the tuning to direction; the magnitude is set to end at its own power.
            along = rectify(
                arrays["edge_steering"] @ (gradient * xp.exp((power / 3 - 1) / 2 * xp.log(energy)))
            )
            yield along * along * along
        derivatives = jet(planes, arrays["ridge_filters"], 2)
        yield rectify(arrays["ridge_steering"] @ derivatives[:, :, 2:5])
        yield recipe.intensity_weight * recipe.n_directions * xp.abs(derivatives[:, :, 5:])
