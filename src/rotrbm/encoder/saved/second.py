"""Recipe 2's preparation, which sorted a set into one kind of scene, and where its branches differ."""

import math
from dataclasses import dataclass
from functools import lru_cache
from typing import NamedTuple

import numpy as np
from array_api_compat import array_namespace

from ...backend import Array
from ...geometry.frame import centred_grid, disc
from ..branches import Axes, Described, Measurements, Patch
from ..filters import Window, gaussian_derivatives, mixed, rectify, resample, signed_power, smooth
from ..prepare.clutter import centroid_and_radius, find_marks, strays
from ..prepare.prepared import Batch, Levels, Prepared, View, levelled, like
from ..recipe import Recipe


@dataclass(frozen=True, kw_only=True)
class Scene(Levels):
    """What recipes 1 and 2 decided about a set. Lengths are in input pixels."""

    #: Whether a channel is transmitted light, in which only the ratio to the background counts.
    transmitted: tuple[bool, ...] = ()
    #: Whether the channels show different things, as separate dyes do and red, green and blue do not.
    distinct_channels: bool = False
    #: Without ``centre``, how far off centre an object may be before it is moved all the same.
    slack: float | None = None
    #: Half the side of the window, unless ``rescale`` finds it for each image.
    reach: float = 0.0
    #: Whether an object lies near the middle among others that touch it, and so cannot be cut free.
    crowded: bool = False
    #: Whether only the inscribed disc is looked at, since the corners hold little and a turn loses them.
    disc_only: bool = False
    #: Whether a full frame's content lies on one side of its usual level, as faults on a wafer do.
    one_sided: bool = False
    #: Whether the background tilts, and each image's tilt is taken off.
    sloped: bool = False
    #: In a full frame of transmitted light, the usual level of the brightest pixels.
    brightest: tuple[float, ...] | None = None

    @property
    def luma(self) -> tuple[float, ...] | None:
        """For a colour photograph, the mix of its signal's planes that is its brightness."""
        if len(self.gain) != 3 or (self.distinct_channels and not all(self.transmitted)):
            return None
        weights = [share / abs(gain) for share, gain in zip((0.299, 0.587, 0.114), self.gain, strict=True)]
        return tuple(weight / sum(weights) for weight in weights)

    def describe(self, least_blur: float) -> str:
        if self.full_frame:
            steps = ["full-frame images, left in place (the inscribed disc is used)"]
        else:
            polarities = sorted({"bright" if gain > 0 else "dark" for gain in self.gain})
            among = " among neighbours or in noise" if self.crowded else ""
            centre = "object nearest the middle" if self.crowded else "centroid"
            steps = [
                f"{' or '.join(polarities)} objects{among}",
                "a sloping background taken off" if self.sloped else "the background taken off",
                f"centred on the {centre}" if self.centre else "not moved",
                "scaled to one size" if self.rescale else "sizes kept",
            ]
        if any(self.transmitted):
            steps.append("exposure evened out, as for transmitted light")
        if self.blur > least_blur:
            steps.append(f"noise smoothed by {self.blur:.1f} px")
        if self.mixing:
            steps.append(f"{len(self.gain)} channels reduced to {len(self.mixing)}")
        return ", ".join(steps)


class LumaPatch(Patch):
    def planes(self, arrays: dict[str, Array], view: View) -> list[Array]:
        """In a colour photograph, the finest scale sees only brightness."""
        colours = mixed(arrays["patch_colours"], view.detail)
        return [mixed(arrays["luma"], view.detail) if "luma" in arrays else colours, colours, colours]


class GrainMeasurements(Measurements):
    @property
    def state(self) -> Axes:
        return super().state | {"measurements_grain": ()}

    def activate(self, arrays: dict[str, Array], descriptors: Array) -> Described:
        """The last measurement is the grain, which counts only beyond all that training showed."""
        excess = rectify(descriptors[:, -1:] - arrays["measurements_grain"])
        return super().activate(arrays, array_namespace(excess).concat([descriptors[:, :-1], excess], axis=1))


class Found(NamedTuple):
    """What is known of each image. Its signal is ``(image - level - tilt · position) * gain * keep``."""

    level: Array  # (n, channels)
    tilt: Array  # (n, channels, 2)
    gain: Array  # (n, channels)
    keep: Array  # (n, side, side)
    place: Array  # (n, 3): the object's row, its column and its radius of gyration


@dataclass(frozen=True)
class ScenePreparer:
    levels: Scene
    recipe: Recipe

    def constants(self) -> dict[str, np.ndarray]:
        scene, recipe, side = self.levels, self.recipe, self.levels.side
        shrinkage = recipe.object_side / recipe.small_side
        arrays = {
            "shares": np.array([branch.weight for branch in recipe.branches], np.float32),
            "ramps": ramps(side),
            "denoising": gaussian_derivatives(side, scene.blur),
            "shrinking": gaussian_derivatives(recipe.object_side, shrinkage / 2, int(shrinkage)),
            "disc": np.clip(side / 2 + 1 - np.abs(centred_grid(side)), 0, 1).astype(np.float32),
            "outline_mix": np.array([scene.luma] if scene.luma else scene.outline_mix, np.float32),
        }
        arrays |= {"luma": np.array([scene.luma], np.float32)} if scene.luma else {}
        return arrays | ({"mixing": np.array(scene.mixing, np.float32)} if scene.mixing else {})

    def locate(self, images: np.ndarray) -> Found:
        return _locate(self.levels, self.recipe, images)

    def prepare(self, arrays: dict[str, Array], batch: Batch, outline_only: bool = False) -> Prepared:
        scene, recipe = self.levels, self.recipe
        planes, window = self._signal(arrays, batch, scene.disc_only), self.window(arrays, batch)
        planes = mixed(arrays["mixing"], planes) if scene.mixing else planes
        sharp = mixed(arrays["outline_mix"], planes)
        soft = smooth(sharp, arrays["denoising"])
        outline = resample(self._toned(soft), window, recipe.shape.side)
        if outline_only:
            return {"object": View(outline)}
        planes = smooth(planes, arrays["denoising"]) if scene.blur > recipe.least_blur else planes
        linear = resample(planes, self.window(arrays, batch, scene.slack is not None), recipe.object_side)
        pixel = (2 * window[2] * batch.scales / recipe.small_side)[:, None]
        xp = array_namespace(sharp)
        grain = xp.log(xp.mean((sharp - soft) ** 2, axis=(2, 3)) + 1e-5)
        detail = self._toned(linear, recipe.brightest_detail)
        return {"object": View(outline, detail, smooth(linear, arrays["shrinking"]), pixel, grain)}

    def windowed(self, arrays: dict[str, Array], batch: Batch, side: int, rescale: bool = True) -> Array:
        found, (row, column, reach) = Found(*batch.found), self.window(arrays, batch)
        reach = reach if rescale else 0 * reach + self.levels.side / 2
        cut = resample(self._signal(arrays, batch), (row, column, reach), side)
        return like(batch.images, cut / found.gain[:, :, None, None] + found.level[:, :, None, None])

    def describe(self) -> str:
        return self.levels.describe(self.recipe.least_blur)

    def _signal(self, arrays: dict[str, Array], batch: Batch, disc_only: bool = False) -> Array:
        """(n, channels, side, side), with nothing at 0 and a contrast of about 1."""
        xp, found = array_namespace(batch.images), Found(*batch.found)
        images, keep = batch.images, found.keep * arrays["disc"] if disc_only else found.keep
        if self.levels.sloped:
            images = images - xp.reshape((found.tilt @ arrays["ramps"]).mT, images.shape)
        return levelled(images, found.level, found.gain, keep)

    def window(self, arrays: dict[str, Array], batch: Batch, centre: bool = False) -> Window:
        xp, scene, place = array_namespace(batch.images), self.levels, Found(*batch.found).place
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
        xp, scene = array_namespace(planes), self.levels
        if scene.full_frame:
            return xp.clip(planes, 0 if scene.one_sided else -limit, limit)
        knee = 0.02 + min(2 * scene.noise, 0.3)  # below it the curve is linear, and leaves noise small
        return signed_power(planes, self.recipe.compression, knee, limit)


def locating_blur(side: int) -> float:
    return max(0.7, side / 48)


@lru_cache(maxsize=8)
def ramps(side: int) -> np.ndarray:
    """Each pixel's x and y, as shares of the side: (2, pixels)."""
    grid = centred_grid(side).ravel() / side
    return np.stack([grid.real, grid.imag]).astype(np.float32)


@lru_cache(maxsize=8)
def surround(side: int) -> np.ndarray:
    """The flat indices of a band around the inscribed circle, where the background is looked for."""
    return np.flatnonzero(np.abs(np.abs(centred_grid(side)) / side - 0.5) <= max(0.06, 1.5 / side))


def brightest_levels(planes: np.ndarray) -> np.ndarray:
    """The level of the brightest pixels in the inscribed disc: (n, channels, side, side) to (n, channels)."""
    inside = planes.reshape(*planes.shape[:2], -1).compress(disc(planes.shape[2]).ravel(), axis=2)
    rank = int(0.98 * inside.shape[2])
    return np.partition(inside, rank, axis=2)[:, :, rank:].mean(axis=2)


def _locate(scene: Scene, recipe: Recipe, images: np.ndarray) -> Found:
    """``images`` are (n, side, side, channels)."""
    n, side, _, channels = images.shape
    keep = ~find_marks(scene, recipe, images)
    planes = np.ascontiguousarray(np.moveaxis(images, 3, 1)).reshape(n, channels, -1)
    tilt = np.zeros((n, channels, 2), np.float32)
    if scene.sloped:
        tilt = _tilt(planes, keep.reshape(n, -1), side)
        planes = planes - tilt @ ramps(side)
    level, gain = _background(scene, recipe, planes, keep.reshape(n, -1))
    place = np.full((n, 3), [(side - 1) / 2, (side - 1) / 2, scene.reach / recipe.reach], np.float32)
    if not scene.full_frame:
        signal = (gain[:, None] @ planes - np.sum(gain * level, axis=1)[:, None, None]).reshape(keep.shape)
        blur = gaussian_derivatives(side, locating_blur(side))
        brightness = smooth(signal * keep / np.float32(channels), blur)
        brightness = brightness * disc(side) if scene.disc_only else brightness
        if scene.crowded:
            place[:, :2] = _nearest_mode(brightness, recipe.search_radius * side)
        else:
            place[:] = _isolate(scene, recipe, brightness, keep)
    return Found(level, tilt, gain, keep.astype(np.float32), place)


def _tilt(planes: np.ndarray, keep: np.ndarray, side: int) -> np.ndarray:
    """The slope of each surround, by least squares that give ever less weight to what lies on it."""
    band = surround(side)
    design, values = np.vstack([ramps(side)[:, band], np.ones(len(band))]), planes[:, :, band]
    weights = keep[:, None, band] + 1e-6
    for _ in range(6):
        fit = np.linalg.solve((weights * design) @ design.T, (weights * design) @ values.mT).mT
        misfit = np.abs(values - fit @ design).mean(axis=1, keepdims=True)
        usual = 2 * np.median(misfit, axis=2, keepdims=True) + 1e-12
        weights = keep[:, None, band] / (1 + (misfit / usual) ** 2) ** 2 + 1e-6
    return fit[:, :, :2].astype(np.float32)


def _background(
    scene: Scene, recipe: Recipe, planes: np.ndarray, keep: np.ndarray
) -> tuple[np.ndarray, np.ndarray]:
    """Each image's level and gain. In transmitted light the gain undoes the exposure of each channel."""
    usual, gain = np.array(scene.background, np.float32), np.array(scene.gain, np.float32)
    level = np.tile(usual, (len(planes), 1))
    if scene.brightest:  # tissue has no background, so its clearest gaps stand for the light
        shown = (planes * keep[:, None]).reshape(*planes.shape[:2], scene.side, -1)
        level = level * brightest_levels(shown) / np.array(scene.brightest, np.float32)
    elif not scene.full_frame:
        band = surround(scene.side)
        ordered = np.sort(np.where(keep[:, None, band], planes[:, :, band] * gain[:, None], np.inf), axis=2)
        count = keep[:, band].sum(axis=1)
        low, median = (ordered[np.arange(len(planes)), :, (q * count).astype(int)] for q in (0.15, 0.5))
        # Objects pull the median up, and noise pulls the low quantile down, by about one deviation.
        own = np.minimum(median, low + scene.noise)
        covered = (own - usual * gain > 0.6) & (own - usual * gain < 1.1) & scene.solid
        level = np.where(covered | ~np.isfinite(own), usual, own / gain)
    exposure = np.clip(level / np.where(scene.transmitted, usual, 1), 1 / recipe.most_exposure, None)
    level = np.where(scene.transmitted, usual * exposure, level)
    return level.astype(np.float32), np.where(scene.transmitted, gain / exposure, gain).astype(np.float32)


def _isolate(scene: Scene, recipe: Recipe, brightness: np.ndarray, keep: np.ndarray) -> np.ndarray:
    """Clear ``keep`` wherever something lies apart from the main object, and return that object's place."""
    side = scene.side
    distance = (np.abs(centred_grid(side)) / side).astype(np.float32)
    centrality = np.exp(-((distance / recipe.search_radius) ** 2) / 2)
    spread = gaussian_derivatives(side, locating_blur(side) / 1.5)
    noise = 3 * scene.noise / (2 * math.sqrt(math.pi) * locating_blur(side))
    # The peak is looked for near the middle, so that a bright neighbour does not drown a faint object.
    peak = np.max(brightness * (distance < 0.35), axis=(1, 2), keepdims=True)
    # The square root lets a transparent body count beside a dark eye.
    mass = np.sqrt(np.maximum(brightness - (0.03 * peak + noise + 1e-3), 0))
    # Parts are told apart at a higher level than that, at which the blur does not bridge narrow gaps.
    cores = brightness > recipe.core_level * peak + noise + 1e-3
    dropped = strays(mass, cores, distance, centrality, recipe.stray_beyond, recipe.stray_radii)
    if len(rows := np.flatnonzero(dropped.any(axis=(1, 2)))):  # each faint pixel goes with the nearest part
        parts = np.stack([dropped[rows], cores[rows] & ~dropped[rows]]).astype(np.float32)
        keep[rows] &= np.less_equal(*smooth(parts, spread))
    mass *= keep
    return centroid_and_radius(mass, distance < 0.5)


def _nearest_mode(brightness: np.ndarray, radius: float, steps: int = 8) -> np.ndarray:
    """Mean shift from the middle: the row and column of the strong object that lies nearest to it."""
    mass, axis = np.maximum(brightness, 0) ** 2 + 1e-9, np.arange(brightness.shape[1], dtype=np.float32)
    centre = np.full((len(mass), 2, 1), axis.mean(), np.float32)
    for _ in range(steps):
        bell = np.exp(-(((axis - centre) / radius) ** 2) / 2)
        moments = np.stack([bell, bell * axis], axis=2)
        sums = moments[:, 0] @ mass @ moments[:, 1].mT
        centre = np.stack([sums[:, 1, 0], sums[:, 0, 1]], axis=1)[:, :, None] / sums[:, :1, :1]
    return centre[:, :, 0]
