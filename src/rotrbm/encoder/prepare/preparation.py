"""Bringing each image's object to a standard place, size and contrast, whichever way it points."""

import math
from dataclasses import dataclass

import numpy as np
from array_api_compat import array_namespace

from ...backend import Array
from ...geometry.frame import centred_grid
from ...kernels import fused
from ..filters import gaussian_derivatives, mixed, signed_power, smooth
from ..recipe import PatchRecipe
from .locating import Found, locate, ramps
from .prepared import Batch, Prepared, Window, like, resample
from .scene import Scene


@dataclass(frozen=True)
class ScenePreparer:
    decided: Scene
    recipe: PatchRecipe

    def constants(self) -> dict[str, np.ndarray]:
        scene, recipe, side = self.decided, self.recipe, self.decided.side
        arrays = {
            "ramps": ramps(side),
            "denoising": gaussian_derivatives(side, scene.blur),
            "shrinking": gaussian_derivatives(
                recipe.patch_side,
                0.5 * recipe.patch_side / recipe.measurement_side,
                recipe.patch_side // recipe.measurement_side,
            ),
            "disc": np.clip(side / 2 + 1 - np.abs(centred_grid(side)), 0, 1).astype(np.float32),
            "outline_mix": np.array([scene.luma] if scene.luma else scene.outline_mix, np.float32),
        }
        arrays |= {"luma": np.array([scene.luma], np.float32)} if scene.luma else {}
        return arrays | ({"mixing": np.array(scene.mixing, np.float32)} if scene.mixing else {})

    def locate(self, images: np.ndarray) -> Found:
        return locate(self.decided, self.recipe, images)

    def prepare(self, arrays: dict[str, Array], batch: Batch, outline_only: bool = False) -> Prepared:
        scene, recipe = self.decided, self.recipe
        planes, window = self._signal(arrays, batch, scene.disc_only), self._window(batch)
        planes = mixed(arrays["mixing"], planes) if scene.mixing else planes
        sharp = mixed(arrays["outline_mix"], planes)
        soft = smooth(sharp, arrays["denoising"])
        outline = resample(self._toned(soft), window, recipe.shape_side)
        if outline_only:
            return Prepared(outline)
        planes = smooth(planes, arrays["denoising"]) if scene.blur > recipe.least_blur else planes
        linear = resample(planes, self._window(batch, scene.slack is not None), recipe.patch_side)
        pixel = (2 * window[2] * batch.scales / recipe.measurement_side)[:, None]
        grain = array_namespace(sharp).mean((sharp - soft) ** 2, axis=(2, 3))
        detail = self._toned(linear, recipe.brightest_detail)
        return Prepared(outline, detail, smooth(linear, arrays["shrinking"]), pixel, grain)

    def window(self, arrays: dict[str, Array], batch: Batch) -> Window:
        return self._window(batch)

    def windowed(self, arrays: dict[str, Array], batch: Batch, side: int, rescale: bool = True) -> Array:
        found, (row, column, reach) = Found(*batch.found), self._window(batch)
        reach = reach if rescale else 0 * reach + self.decided.side / 2
        cut = resample(self._signal(arrays, batch), (row, column, reach), side)
        return like(batch.images, cut / found.gain[:, :, None, None] + found.level[:, :, None, None])

    def _signal(self, arrays: dict[str, Array], batch: Batch, disc_only: bool = False) -> Array:
        """(n, channels, side, side), with nothing at 0 and a contrast of about 1."""
        xp, found = array_namespace(batch.images), Found(*batch.found)
        images, keep = batch.images, found.keep * arrays["disc"] if disc_only else found.keep
        if self.decided.sloped:
            images = images - xp.reshape((found.tilt @ arrays["ramps"]).mT, images.shape)
        return _levelled(images, found.level, found.gain, keep)

    def _window(self, batch: Batch, centre: bool = False) -> Window:
        xp, scene, place = array_namespace(batch.images), self.decided, Found(*batch.found).place
        middle = (scene.side - 1) / 2
        shift = place[:, :2] - middle
        if not (scene.centre or centre):
            # An object that is further off centre than the training ones is drawn in all the same.
            distance = xp.sqrt(xp.sum(shift * shift, axis=1, keepdims=True))
            shift = shift * (0 if scene.slack is None else xp.clip(2 * distance / scene.slack - 2, 0, 1))
        if scene.rescale:
            reach = self.recipe.reach * place[:, 2]
        else:  # the window has one size in the file's pixels
            reach = scene.reach / (xp.ones_like(batch.scales) if scene.full_frame else batch.scales)
        return middle + shift[:, 0], middle + shift[:, 1], reach

    def _toned(self, planes: Array, limit: float = math.inf) -> Array:
        xp, scene = array_namespace(planes), self.decided
        if scene.full_frame:
            return xp.clip(planes, 0 if scene.one_sided else -limit, limit)
        knee = 0.02 + min(2 * scene.noise, 0.3)  # below it the curve is linear, and leaves noise small
        return signed_power(planes, self.recipe.compression, knee, limit)


@fused("filters")
def _levelled(images: Array, level: Array, gain: Array, keep: Array) -> Array:
    planes = array_namespace(images).permute_dims(images, (0, 3, 1, 2)) - level[:, :, None, None]
    return planes * gain[:, :, None, None] * keep[:, None]
