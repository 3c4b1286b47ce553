"""Bringing each image's object to a standard place, size and contrast, whichever way it points.

Every step uses only rotation-invariant statistics: a median on a circle, a centroid, a radius of gyration.
"""

import math
from dataclasses import dataclass

import numpy as np
from array_api_compat import array_namespace

from ...backend import Array
from ...geometry.frame import centred_grid
from ..filters import gaussian_derivatives, rectify, smooth
from ..prepare.prepared import Batch, Prepared, Window, like, resample
from ..recipe import Recipe


@dataclass(frozen=True)
class Preparation:
    """What was decided at fit time. Sequences have one entry per channel; lengths are in input pixels."""

    side: int
    full_frame: bool
    #: The set's level for "nothing here"; None if the images do not share one.
    background: tuple[float, ...] | None
    #: Multiplies the image less its background: polarity over contrast.
    gain: tuple[float, ...]
    #: The background's deviation, after ``gain``.
    noise: float
    blur: float
    centre: bool
    rescale: bool
    #: Half the side of the window, unless ``rescale`` finds it for each image.
    reach: float
    #: Whether a full frame's content lies on one side of its usual level, as faults on a wafer do.
    one_sided: bool = False
    #: Whether the background tilts, and each image's tilt is taken off.
    sloped: bool = False
    #: Rows of a projection that reduces many channels to a few.
    mixing: tuple[tuple[float, ...], ...] | None = None

    @property
    def n_planes(self) -> int:
        channels = len(self.mixing or self.gain)
        return 2 * channels if self.splits_signs else channels

    @property
    def splits_signs(self) -> bool:
        """What lies above and below a full frame's usual level become two planes, if both are there."""
        return self.full_frame and not self.one_sided and len(self.mixing or self.gain) <= 3

    def describe(self, recipe: Recipe) -> str:
        if self.full_frame:
            steps = ["full-frame images, left in place (the inscribed disc is used)"]
        else:
            signs = {gain > 0 for gain in self.gain}
            polarity = "bright or dark" if len(signs) > 1 else "bright" if True in signs else "dark"
            steps = [
                f"{polarity} objects",
                "a sloping background taken off" if self.sloped else "the background taken off",
                "centred on the centroid" if self.centre else "not moved",
                "scaled to one size" if self.rescale else "sizes kept",
            ]
        if self.blur > recipe.least_blur:
            steps.append(f"noise smoothed by {self.blur:.1f} px")
        if self.mixing:
            steps.append(f"{len(self.gain)} channels reduced to {len(self.mixing)}")
        return ", ".join(steps)


def rim(side: int) -> np.ndarray:
    """The flat indices of the outer ring of the inscribed disc."""
    distance = np.abs(centred_grid(side))
    return np.flatnonzero((distance <= side / 2) & (distance > side / 2 - max(1.5, side / 24)))


def locating_blur(side: int) -> float:
    return max(0.7, side / 48)


def constants(preparation: Preparation) -> dict[str, np.ndarray]:
    side = preparation.side
    arrays = {
        "gain": np.array(preparation.gain, np.float32)[:, None, None],
        **rim_constants(side),
        "axis": np.arange(side, dtype=np.float32),
        "locating": gaussian_derivatives(side, locating_blur(side)),
        "denoising": gaussian_derivatives(side, preparation.blur),
        "disc": np.clip(side / 2 + 1 - np.abs(centred_grid(side)), 0, 1).astype(np.float32),
    }
    if preparation.background is not None:
        arrays["background"] = np.array(preparation.background, np.float32)[:, None, None]
    if preparation.mixing:
        arrays["mixing"] = np.array(preparation.mixing, np.float32)
    return arrays


def signal(preparation: Preparation, arrays: dict[str, Array], images: Array) -> Array:
    """(n, side, side, channels) to (n, channels, side, side), with nothing at 0 and contrast about 1."""
    xp = array_namespace(images)
    planes = xp.permute_dims(images, (0, 3, 1, 2))
    if preparation.full_frame:
        return (planes - arrays["background"]) * arrays["gain"]
    planes = (without_slope(arrays, planes) if preparation.sloped else planes) * arrays["gain"]
    ring = xp.sort(_on_rim(arrays, planes), axis=2)
    low, own = (ring[:, :, int(share * ring.shape[2]), None, None] for share in (0.1, 0.5))
    if preparation.background is None:
        return planes - own
    # Where the set has one background, an image's rim corrects it only if no object seems to cover that rim.
    usual = arrays["background"] * arrays["gain"]
    clear = (own - low <= 0.02 + 3 * preparation.noise) & (own - usual < 0.5)
    return planes - xp.where(clear, own, usual)


def without_slope(arrays: dict[str, Array], planes: Array) -> Array:
    """Take off the tilted plane that fits the rim best, as uneven lighting makes."""
    xp = array_namespace(planes)
    tilt = _on_rim(arrays, planes) @ arrays["tilt_of_rim"]
    return planes - xp.reshape(tilt @ arrays["ramps"], planes.shape)


def _on_rim(arrays: dict[str, Array], planes: Array) -> Array:
    xp = array_namespace(planes)
    return xp.take(xp.reshape(planes, (*planes.shape[:2], -1)), arrays["rim"], axis=2)


def rim_constants(side: int) -> dict[str, np.ndarray]:
    grid = centred_grid(side).ravel() / side
    ramps = np.stack([grid.real, grid.imag]).astype(np.float32)
    return {"rim": rim(side), "ramps": ramps, "tilt_of_rim": np.linalg.pinv(ramps[:, rim(side)])}


def locate(preparation: Preparation, arrays: dict[str, Array], planes: Array) -> Window:
    """The row and column of each object's centroid, and its radius of gyration."""
    xp, axis = array_namespace(planes), arrays["axis"]
    brightness = smooth(xp.mean(planes, axis=1), arrays["locating"])
    noise = preparation.noise / (2 * math.sqrt(math.pi) * locating_blur(preparation.side))
    floor = 0.03 * rectify(xp.max(brightness, axis=(1, 2), keepdims=True)) + 3 * noise
    # The square root lets a transparent body count beside a dark eye. A blank image falls back on the disc.
    mass = xp.sqrt(rectify(brightness - floor)) + 1e-12 * arrays["disc"]
    centroid, variance = [], 0
    for profile in (xp.sum(mass, axis=2), xp.sum(mass, axis=1)):
        shares = profile / xp.sum(profile, axis=1, keepdims=True)
        centroid.append(xp.sum(shares * axis, axis=1))
        variance = variance + xp.sum(shares * (axis - centroid[-1][:, None]) ** 2, axis=1)
    return centroid[0], centroid[1], xp.sqrt(variance + 1 / 6)


def window(preparation: Preparation, recipe: Recipe, arrays: dict[str, Array], planes: Array) -> Window:
    xp = array_namespace(planes)
    ones = xp.ones_like(planes[:, 0, 0, 0])
    row = column = ones * ((preparation.side - 1) / 2)
    reach = ones * preparation.reach
    if preparation.centre or preparation.rescale:
        found = locate(preparation, arrays, planes)
        row, column = found[:2] if preparation.centre else (row, column)
        reach = recipe.reach * found[2] if preparation.rescale else reach
    return row, column, reach


def tone(preparation: Preparation, recipe: Recipe, arrays: dict[str, Array], planes: Array) -> Array:
    """The planes that the first layer sees, not yet cut to their windows."""
    xp = array_namespace(planes)
    if preparation.mixing:
        mixed = arrays["mixing"] @ xp.reshape(planes, (*planes.shape[:2], -1))
        planes = xp.reshape(mixed, (*mixed.shape[:2], *planes.shape[2:]))
    planes = smooth(planes, arrays["denoising"])
    if preparation.full_frame:
        planes = planes * arrays["disc"]
        if preparation.one_sided:
            return rectify(planes)
        return xp.concat([rectify(planes), rectify(-planes)], axis=1) if preparation.splits_signs else planes
    knee = 0.02 + min(2 * preparation.noise, 0.3)  # below it the curve is linear, and leaves noise small
    return planes * xp.exp((recipe.compression - 1) * xp.log(xp.abs(planes) + knee))


@dataclass(frozen=True)
class FirstPreparer:
    decided: Preparation
    recipe: Recipe

    def constants(self) -> dict[str, np.ndarray]:
        return constants(self.decided)

    def locate(self, images: np.ndarray) -> tuple[np.ndarray, ...]:
        return ()

    def prepare(self, arrays: dict[str, Array], batch: Batch, outline_only: bool = False) -> Prepared:
        recipe, planes = self.recipe, signal(self.decided, arrays, batch.images)
        cut = window(self.decided, recipe, arrays, planes)
        planes = tone(self.decided, recipe, arrays, planes)
        outline = resample(planes, cut, recipe.shape_side)
        if outline_only or recipe.texture_side == recipe.shape_side:
            return Prepared(outline, outline)
        return Prepared(outline, resample(planes, cut, recipe.texture_side))

    def window(self, arrays: dict[str, Array], batch: Batch) -> Window:
        return window(self.decided, self.recipe, arrays, signal(self.decided, arrays, batch.images))

    def windowed(self, arrays: dict[str, Array], batch: Batch, side: int, rescale: bool = True) -> Array:
        xp, images = array_namespace(batch.images), batch.images
        planes = signal(self.decided, arrays, images)
        background = xp.mean(
            xp.permute_dims(images, (0, 3, 1, 2)) - planes / arrays["gain"], axis=(2, 3), keepdims=True
        )
        row, column, reach = window(self.decided, self.recipe, arrays, planes)
        reach = reach if rescale else xp.ones_like(reach) * (self.decided.side / 2)
        return like(images, resample(planes, (row, column, reach), side) / arrays["gain"] + background)

    def describe(self) -> str:
        return self.decided.describe(self.recipe)
