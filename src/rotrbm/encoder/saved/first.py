"""Recipe 1's preparation and texture branch.

The preparation uses only rotation-invariant statistics: a median on a circle, a centroid, a radius of
gyration. The texture branch is two layers of fixed oriented filters, in the manner of a scattering transform.
"""

import math
from dataclasses import dataclass

import numpy as np
from array_api_compat import array_namespace

from ...backend import Array
from ...geometry.frame import centred_grid
from .. import filters
from ..branches import Branch
from ..filters import Window, gaussian_derivatives, jet, rectify, resample, smooth
from ..prepare.prepared import Batch, Prepared, View, like
from ..recipe import Recipe
from .second import Scene, locating_blur, ramps

# The first layer's families among its 16 maps: edges, valleys, ridges.
_FAMILIES = (slice(0, 8), slice(8, 12), slice(12, 16))


@dataclass(frozen=True)
class FirstPreparer:
    levels: Scene
    recipe: Recipe

    def constants(self) -> dict[str, np.ndarray]:
        side = self.levels.side
        given = {"gain": self.levels.gain, "background": self.levels.background}
        arrays = {
            name: np.array(values, np.float32)[:, None, None] for name, values in given.items() if values
        }
        if self.levels.mixing:
            arrays["mixing"] = np.array(self.levels.mixing, np.float32)
        distance = np.abs(centred_grid(side))
        rim = np.flatnonzero((distance <= side / 2) & (distance > side / 2 - max(1.5, side / 24)))
        return arrays | {
            "shares": np.array([branch.weight for branch in self.recipe.branches], np.float32),
            "rim": rim,
            "ramps": ramps(side),
            "tilt_of_rim": np.linalg.pinv(ramps(side)[:, rim]),
            "axis": np.arange(side, dtype=np.float32),
            "locating": gaussian_derivatives(side, locating_blur(side)),
            "denoising": gaussian_derivatives(side, self.levels.blur),
            "disc": np.clip(side / 2 + 1 - distance, 0, 1).astype(np.float32),
        }

    def locate(self, images: np.ndarray) -> tuple[np.ndarray, ...]:
        return ()

    def prepare(self, arrays: dict[str, Array], batch: Batch, outline_only: bool = False) -> Prepared:
        planes = self._signal(arrays, batch.images)
        window = self._window(arrays, planes)
        planes = self._toned(arrays, planes)
        outline = resample(planes, window, self.recipe.shape.side)
        if outline_only:
            return {"object": View(outline)}
        return {"object": View(outline, resample(planes, window, self.recipe.object_side))}

    def window(self, arrays: dict[str, Array], batch: Batch) -> Window:
        return self._window(arrays, self._signal(arrays, batch.images))

    def windowed(self, arrays: dict[str, Array], batch: Batch, side: int, rescale: bool = True) -> Array:
        xp = array_namespace(batch.images)
        planes = self._signal(arrays, batch.images)
        removed = xp.permute_dims(batch.images, (0, 3, 1, 2)) - planes / arrays["gain"]
        background = xp.mean(removed, axis=(2, 3), keepdims=True)
        row, column, reach = self._window(arrays, planes)
        reach = reach if rescale else xp.full_like(reach, self.levels.side / 2)
        return like(batch.images, resample(planes, (row, column, reach), side) / arrays["gain"] + background)

    def describe(self) -> str:
        return self.levels.describe(self.recipe.least_blur)

    def _signal(self, arrays: dict[str, Array], images: Array) -> Array:
        """(n, side, side, channels) to (n, channels, side, side), with nothing at 0 and contrast about 1."""
        xp = array_namespace(images)
        planes = xp.permute_dims(images, (0, 3, 1, 2))
        if self.levels.full_frame:
            return (planes - arrays["background"]) * arrays["gain"]

        def on_rim(planes: Array) -> Array:
            return xp.take(xp.reshape(planes, (*planes.shape[:2], -1)), arrays["rim"], axis=2)

        if self.levels.sloped:
            tilt = on_rim(planes) @ arrays["tilt_of_rim"]
            planes = planes - xp.reshape(tilt @ arrays["ramps"], planes.shape)
        planes = planes * arrays["gain"]
        ring = xp.sort(on_rim(planes), axis=2)
        low, own = (ring[:, :, int(share * ring.shape[2]), None, None] for share in (0.1, 0.5))
        if not self.levels.background:
            return planes - own
        # An image's rim corrects the set's background only if no object seems to cover that rim.
        usual = arrays["background"] * arrays["gain"]
        clear = (own - low <= 0.02 + 3 * self.levels.noise) & (own - usual < 0.5)
        return planes - xp.where(clear, own, usual)

    def _window(self, arrays: dict[str, Array], planes: Array) -> Window:
        """About each object's centroid, and in proportion to its radius of gyration."""
        xp = array_namespace(planes)
        scene = self.levels
        brightness = smooth(xp.mean(planes, axis=1), arrays["locating"])
        noise = scene.noise / (2 * math.sqrt(math.pi) * locating_blur(scene.side))
        floor = 0.03 * rectify(xp.max(brightness, axis=(1, 2), keepdims=True)) + 3 * noise
        # The square root lets a transparent body count beside a dark eye. A blank image gets the disc.
        mass = xp.sqrt(rectify(brightness - floor)) + 1e-12 * arrays["disc"]
        profiles = xp.stack([xp.sum(mass, axis=2), xp.sum(mass, axis=1)])
        shares = profiles / xp.sum(profiles, axis=2, keepdims=True)
        centre = xp.sum(shares * arrays["axis"], axis=2)
        variance = xp.sum(shares * (arrays["axis"] - centre[:, :, None]) ** 2, axis=(0, 2))
        reach = self.recipe.reach * xp.sqrt(variance + 1 / 6)
        centre = centre if scene.centre else xp.full_like(centre, (scene.side - 1) / 2)
        return centre[0], centre[1], reach if scene.rescale else xp.full_like(reach, scene.reach)

    def _toned(self, arrays: dict[str, Array], planes: Array) -> Array:
        scene = self.levels
        planes = filters.mixed(arrays["mixing"], planes) if scene.mixing else planes
        planes = smooth(planes, arrays["denoising"])
        if not scene.full_frame:
            knee = 0.02 + min(2 * scene.noise, 0.3)  # below it the curve is linear, and leaves noise small
            return filters.signed_power(planes, self.recipe.compression, knee)
        planes = planes * arrays["disc"]
        if scene.one_sided:
            return rectify(planes)
        if planes.shape[1] > 3:
            return planes
        return array_namespace(planes).concat([rectify(planes), rectify(-planes)], axis=1)


@dataclass(frozen=True, kw_only=True)
class Texture(Branch):
    rings: int
    power: float
    floor: float
    scale: float
    second_scale: float
    levels: tuple[float, ...]

    @property
    def _n_scales(self) -> int:
        return 4 if self.side >= 48 else 3

    def constants(self, learned: dict[str, np.ndarray]) -> dict[str, np.ndarray]:
        angles = filters.directions(_FAMILIES[0].stop)
        first = np.zeros((16, 6), np.float32)
        first[:8, :2], first[8:, 2:5] = filters.edge_steering(angles), filters.ridge_steering(angles[:4])
        own = np.concatenate([angles, angles[:4], angles[:4]])
        families = np.zeros((3, 16), np.float32)
        for row, members in zip(families, _FAMILIES, strict=True):
            row[members] = 1 / len(row[members])
        # A mirror swaps the two diagonal directions, so with reflections they are averaged.
        averaged = np.array([[1, 0, 0, 0], [0, 0, 1, 0], [0, 0.5, 0, 0.5]])
        relative = averaged if self.reflections else np.eye(4)
        arrays = {
            "first_steering": first,
            "second_steering": filters.edge_steering(own[:, None] + angles[:4]),
            "first_average": families,
            "second_average": np.kron(families, relative).astype(np.float32),
            "levels": np.array(self.levels, np.float32)[:, None],
        }
        for scale in range(self._n_scales):
            side = self.side >> scale
            sigma = self.scale * 2**scale
            arrays[f"first_{scale}"] = gaussian_derivatives(self.side, sigma, 2**scale)
            arrays[f"second_{scale}"] = gaussian_derivatives(side, self.second_scale)
            arrays[f"halve_{scale}"] = gaussian_derivatives(side, 0.9, 2)
            arrays[f"rings_{scale}"] = _rings(side, self.rings)
        return arrays

    def describe(self, arrays: dict[str, Array], view: View) -> Array:
        planes = view.detail
        xp = array_namespace(planes)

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
        return (amounts + self.floor) ** self.power


def _rings(side: int, count: int) -> np.ndarray:
    radius = np.abs(centred_grid(side)).reshape(-1, 1) / (side / 2)
    distance = (radius - np.linspace(0.1, 0.85, count)) / (0.45 / count)
    weights = np.where(np.abs(distance) < 5, np.exp(-(distance**2) / 2), 0)
    weights *= np.clip((1.1 - radius) / 0.1, 0, 1)
    return (weights / weights.sum(axis=0)).astype(np.float32)
