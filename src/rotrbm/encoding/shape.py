"""The shape branch's first layer: fixed oriented filters, pooled in windows on a polar grid.

The filters and the windows are both spaced by a sixteenth of a turn, so turning the image by that much
only permutes the descriptor. It is computed once, and never on a turned image.
"""

from collections.abc import Iterator

import numpy as np
from array_api_compat import array_namespace

from ..backend import Array
from ..geometry.frame import centred_grid
from .filters import directions, edge_steering, gaussian_derivatives, jet, rectify, ridge_steering
from .recipe import Recipe

N_ANGLES = 16


def constants(recipe: Recipe) -> dict[str, np.ndarray]:
    side, radii = recipe.shape_side, np.array(recipe.ring_radii)
    centres = radii[:, None] * 1j * np.exp(1j * directions(N_ANGLES))
    distance = np.abs(centred_grid(side).reshape(-1, 1, 1) / (side / 2) - centres) / recipe.window
    windows = np.where(distance < 5, np.exp(-(distance**2) / 2), 0)
    windows *= radii[:, None] / windows.sum(axis=0)  # inner windows overlap more, so each counts for less
    return {
        "windows": windows.reshape(side * side, -1).astype(np.float32),
        "edge_filters": np.stack([gaussian_derivatives(side, scale) for scale in recipe.edge_scales]),
        "ridge_filters": gaussian_derivatives(side, recipe.ridge_scale),
        "edge_steering": edge_steering(directions(N_ANGLES)),
        "ridge_steering": recipe.ridge_weight * ridge_steering(directions(N_ANGLES)[: N_ANGLES // 2]),
    }


def responses(recipe: Recipe, arrays: dict[str, Array], planes: Array) -> Iterator[Array]:
    """Maps of shape (n, planes, filters, pixels), in the order of ``filter_families``."""
    xp = array_namespace(planes)
    for scale, power in enumerate(recipe.edge_powers):
        gradient = jet(planes, arrays["edge_filters"][scale], 1)
        energy = gradient[:, :, :1] ** 2 + gradient[:, :, 1:] ** 2 + 1e-8
        # The cube sharpens the tuning to direction; the magnitude is set to end at its own power.
        along = rectify(arrays["edge_steering"] @ (gradient * xp.exp((power / 3 - 1) / 2 * xp.log(energy))))
        yield along * along * along
    derivatives = jet(planes, arrays["ridge_filters"], 2)
    yield rectify(arrays["ridge_steering"] @ derivatives[:, :, 2:5])
    yield recipe.intensity_weight * N_ANGLES * xp.abs(derivatives[:, :, 5:])


def filter_families(recipe: Recipe) -> list[int]:
    """How many orientations each family of filters has: edges, then valleys, ridges and brightness."""
    return [N_ANGLES] * len(recipe.edge_scales) + [N_ANGLES // 2, N_ANGLES // 2, 1]


def describe(recipe: Recipe, arrays: dict[str, Array], planes: Array) -> Array:
    """(n, planes, side, side) to unit vectors, laid out as (planes, filters, rings, angles)."""
    xp = array_namespace(planes)
    pooled = [
        xp.reshape(xp.reshape(maps, (-1, maps.shape[3])) @ arrays["windows"], (*maps.shape[:3], -1))
        for maps in responses(recipe, arrays, planes)
    ]
    # The small constant blunts the square root's infinite slope, which would magnify rounding errors.
    amounts = xp.reshape(xp.concat(pooled, axis=2), (planes.shape[0], -1)) + 1e-6
    amounts = amounts + recipe.shape_floor * xp.mean(amounts, axis=1, keepdims=True)
    return xp.sqrt(amounts / xp.sum(amounts, axis=1, keepdims=True))
