"""Recipe 1's texture branch: two layers of fixed oriented filters, in the manner of a scattering transform.

The second layer differentiates along and across each first-layer filter's direction. Averaging over that
common direction, and over rings about the centre, leaves what does not change when the image turns.
"""

import numpy as np
from array_api_compat import array_namespace

from ...backend import Array
from ...geometry.frame import centred_grid
from ..filters import directions, edge_steering, gaussian_derivatives, jet, rectify, ridge_steering, smooth
from ..prepare.prepared import Prepared
from ..recipe import Recipe
from .base import Branch

# The first layer's families among its 16 maps: edges, valleys, ridges.
_FAMILIES = (slice(0, 8), slice(8, 12), slice(12, 16))


class Texture(Branch):
    name = "texture"
    standardises = True

    def __init__(self, recipe: Recipe) -> None:
        super().__init__(recipe)
        self.side = recipe.texture_side
        self.n_features, self.whitening = recipe.n_texture_features, recipe.texture_whitening
        self._n_scales = 4 if self.side >= 48 else 3

    def constants(self, learned: dict[str, np.ndarray]) -> dict[str, np.ndarray]:
        recipe, angles = self.recipe, directions(_FAMILIES[0].stop)
        first = np.zeros((16, 6), np.float32)
        first[:8, :2], first[8:, 2:5] = edge_steering(angles), ridge_steering(angles[:4])
        own = np.concatenate([angles, angles[:4], angles[:4]])
        families = np.zeros((3, 16), np.float32)
        for row, members in zip(families, _FAMILIES, strict=True):
            row[members] = 1 / len(row[members])
        # A mirror swaps the two diagonal directions, so with reflections they are averaged.
        averaged = np.array([[1, 0, 0, 0], [0, 0, 1, 0], [0, 0.5, 0, 0.5]])
        relative = averaged if recipe.reflections else np.eye(4)
        arrays = {
            "first_steering": first,
            "second_steering": edge_steering(own[:, None] + angles[:4]),
            "first_average": families,
            "second_average": np.kron(families, relative).astype(np.float32),
            "levels": np.array(recipe.levels, np.float32)[:, None],
        }
        for scale in range(self._n_scales):
            side = self.side >> scale
            sigma = recipe.texture_scale * 2**scale
            arrays[f"first_{scale}"] = gaussian_derivatives(self.side, sigma, 2**scale)
            arrays[f"second_{scale}"] = gaussian_derivatives(side, recipe.second_scale)
            arrays[f"halve_{scale}"] = gaussian_derivatives(side, 0.9, 2)
            arrays[f"rings_{scale}"] = _rings(side, recipe.texture_rings)
        return arrays

    def describe(self, arrays: dict[str, Array], prepared: Prepared) -> Array:
        xp, recipe, planes = array_namespace(prepared.detail), self.recipe, prepared.detail

        def pool(maps: Array, scale: int) -> Array:
            pooled = xp.reshape(maps, (-1, maps.shape[-1])) @ arrays[f"rings_{scale}"]
            return xp.reshape(pooled, (*maps.shape[:-1], -1))

        parts = []
        for scale in range(self._n_scales):
            derivatives = jet(planes, arrays[f"first_{scale}"], 2)
            maps = rectify(arrays["first_steering"] @ derivatives)
            excess = rectify(derivatives[:, :, 5:] - arrays["levels"])
            parts += [
                pool(excess / (excess + 0.06), scale),  # the share of the area above each brightness
                arrays["first_average"] @ pool(maps, scale),
                xp.sqrt(arrays["first_average"] @ pool(maps * maps, scale)),
            ]
            side = self.side >> scale
            maps = xp.reshape(maps, (*maps.shape[:3], side, side))
            for coarser in range(max(scale, 1), self._n_scales):
                if coarser > scale:
                    maps = smooth(maps, arrays[f"halve_{coarser - 1}"])
                gradients = jet(maps, arrays[f"second_{coarser}"], 1)
                second = pool(xp.abs(arrays["second_steering"] @ gradients), coarser)
                second = xp.reshape(second, (*second.shape[:2], -1, second.shape[-1]))
                parts.append(arrays["second_average"] @ second)
        amounts = xp.reshape(xp.concat(parts, axis=2), (planes.shape[0], -1))
        return (amounts + recipe.texture_floor) ** recipe.texture_power


def _rings(side: int, count: int) -> np.ndarray:
    radius = np.abs(centred_grid(side)).reshape(-1, 1) / (side / 2)
    distance = (radius - np.linspace(0.1, 0.85, count)) / (0.45 / count)
    weights = np.where(np.abs(distance) < 5, np.exp(-(distance**2) / 2), 0) * np.clip(
        (1.1 - radius) / 0.1, 0, 1
    )
    return (weights / weights.sum(axis=0)).astype(np.float32)
