"""The two views of an image: its frame as it is, and its object with position, size and contrast taken out.

Nothing in an unlabelled set says whether size, position and brightness are signal or nuisance, so the encoder
keeps both views. Every step uses only statistics that do not change when the image turns.
"""

import math
from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import NamedTuple

import numpy as np
from array_api_compat import array_namespace

from ...backend import Array
from ...geometry.frame import centred_grid
from ..filters import (
    Window,
    along_rows,
    gaussian_derivatives,
    gaussian_resizing,
    mixed,
    resample,
    resampling,
    signed_power,
    smooth,
)
from ..recipe import Recipe
from .clutter import centroid_and_radius, find_marks, standing_out, strays
from .prepared import Batch, Levels, Prepared, View, levelled, levelled_and_filtered, like

# By whether the frame view, and the object view, takes each out.
_PLACES = {
    (False, False): "not moved",
    (False, True): "left in place in one view and centred in the other",
    (True, True): "centred on the centroid",
}
_SIZES = {
    (False, False): "sizes kept",
    (False, True): "sizes kept in one view and taken out in the other",
    (True, True): "scaled to one size",
}


@dataclass(frozen=True, kw_only=True)
class Statistics(Levels):
    """What was measured on the training images, and what the user said of them."""

    #: Whether the frame view too is centred, and scaled, because the user asked for that.
    centre_frame: bool
    rescale_frame: bool
    #: For each channel, how much contrast against the sign of ``gain`` counts as the object, from 0 to 1.
    opposite: tuple[float, ...] = ()
    #: For each channel, the quantile of an image that shows its exposure best, and its usual level.
    light_quantiles: tuple[float, ...] = ()
    light_levels: tuple[float, ...] = ()
    #: The matrix that takes the logarithms of the changes in those levels to those of the exposures.
    exposure_filter: tuple[tuple[float, ...], ...] = ()
    #: The same for the changes in the background, and its drift.
    drift_filter: tuple[tuple[float, ...], ...] = ()
    #: The contrast of what lies on a typical rim, and how empty that makes the background, from 0 to 1.
    clutter: float = 0.0
    emptiness: float = 0.0
    #: How far stray parts are dropped: 1 if images usually show one thing, and 0 if they show many.
    singleness: float = 1.0
    #: 1 if the main parts lie in the middle, as in cut-outs. Stray parts then never move the window.
    centredness: float = 0.0
    #: The effective number of channels: 1 if all show the same, and their number if they are uncorrelated.
    independent_channels: float = 1.0


class Found(NamedTuple):
    """What is known of each image. A view's signal is ``(image - its level) * gain * keep``."""

    frame_level: Array  # (n, channels)
    object_level: Array  # (n, channels)
    gain: Array  # (n, channels)
    keep: Array  # (n, side, side)
    place: Array  # (n, 3): the object's row, its column and its radius of gyration


@dataclass(frozen=True)
class TwoViews:
    levels: Statistics
    recipe: Recipe

    def constants(self) -> dict[str, np.ndarray]:
        levels = self.levels
        recipe = self.recipe
        sigma = max(levels.blur * recipe.frame_side / levels.side, recipe.frame_side / recipe.small_side / 2)
        in_window = np.abs(centred_grid(recipe.object_side)) <= recipe.object_side / 2
        arrays = {
            "corners": self._corners(levels.side),
            "denoising": gaussian_derivatives(levels.side, levels.blur),
            "shrinking": gaussian_resizing(recipe.frame_side, recipe.small_side, sigma),
            "in_window": (in_window / in_window.sum()).astype(np.float32),
            "outline_mix": np.array(levels.outline_mix, np.float32),
        }
        if levels.mixing:
            arrays["mixing"] = np.array(levels.mixing, np.float32)
        return arrays

    def locate(self, images: np.ndarray) -> Found:
        """``images`` are (n, side, side, channels)."""
        levels = self.levels
        keep = (~find_marks(levels, self.recipe, images)).astype(np.float32)
        small = self.shrunk(images, keep)
        exposure = self.exposures(small)
        small = self.exposed(small, exposure)
        own = self.own_backgrounds(small)
        drift = np.clip(own, -self.recipe.most_drift, self.recipe.most_drift) @ levels.drift_filter
        mass, dropped = self.mass_and_strays(self.strength(small, own))
        ignored = dropped * max(levels.singleness, levels.centredness)
        place = centroid_and_radius(mass * (1 - ignored), self.distance < 0.5)

        dropped *= levels.singleness
        dropped *= levels.emptiness  # among clutter, a hole would be no less of a disturbance
        rows = np.flatnonzero(dropped.any(axis=(1, 2)))
        if len(rows):
            enlarging = gaussian_resizing(self.recipe.locating_side, levels.side, 0.5)
            keep[rows] *= 1 - smooth(dropped[rows], enlarging)
        zoom = levels.side / self.recipe.locating_side
        place = (place + np.array([0.5, 0.5, 0])) * zoom - np.array([0.5, 0.5, 0])
        frame_level = exposure * (levels.background + drift / levels.gain)
        object_level = exposure * (levels.background + own / levels.gain)
        found = frame_level, object_level, levels.gain / exposure, keep, place
        return Found(*(np.asarray(part, np.float32) for part in found))

    def prepare(self, arrays: dict[str, Array], batch: Batch, outline_only: bool = False) -> Prepared:
        xp = array_namespace(batch.images)
        levels = self.levels
        recipe = self.recipe
        found = Found(*batch.found)
        keep = found.keep * arrays["corners"]

        def reduced(planes: Array) -> Array:
            return mixed(arrays["mixing"], planes) if levels.mixing else planes

        def toned(planes: Array) -> Array:
            return signed_power(planes, recipe.compression, recipe.knee, recipe.brightest_detail)

        def at_one_contrast(planes: Array) -> Array:
            flat = xp.reshape(planes, (*planes.shape[:2], -1))
            squares = ((flat * flat) @ xp.reshape(arrays["in_window"], (-1, 1)))[..., None]
            floor = recipe.faintest_plane * xp.mean(squares, axis=1, keepdims=True) + 1e-4
            return planes * (recipe.object_contrast / xp.sqrt(squares + floor))

        def pixel(window: Window, planes: Array) -> Array:
            return (2 * window[2] * batch.scales / planes.shape[-1])[:, None]

        window = self.window(arrays, batch)
        cutting = list(resampling(window, levels.side, recipe.object_side))
        # Unless images are noisy or small, shrinking smooths enough.
        if levels.blur > recipe.least_blur or levels.side <= recipe.object_side:
            cutting = [along_rows(matrix, arrays["denoising"][0].T) for matrix in cutting]
        cut = reduced(levelled_and_filtered(batch.images, found.object_level, found.gain, keep, *cutting))
        outline = toned(at_one_contrast(mixed(arrays["outline_mix"], cut)))
        if outline_only:
            return {"object": View(outline)}
        log_radius = xp.log(found.place[:, 2] * batch.scales)[:, None]
        detail = toned(at_one_contrast(cut)) if self._is_read("object", "detail") else None
        of_object = View(outline, detail, cut, pixel(window, cut), log_radius)

        frame = reduced(levelled(batch.images, found.frame_level, found.gain, keep))
        window = self._window(batch, levels.centre_frame, levels.rescale_frame)
        if levels.centre_frame or levels.rescale_frame or levels.side != recipe.frame_side:
            frame = resample(frame, window, recipe.frame_side)
        small = smooth(frame, arrays["shrinking"])
        outline = toned(mixed(arrays["outline_mix"], small)) if self._is_read("frame", "outline") else None
        detail = frame.clip(-recipe.brightest_detail, recipe.brightest_detail)
        return {"object": of_object, "frame": View(outline, detail, small, pixel(window, small), log_radius)}

    def window(self, arrays: dict[str, Array], batch: Batch) -> Window:
        return self._window(batch, self.levels.centre, self.levels.rescale)

    def windowed(self, arrays: dict[str, Array], batch: Batch, side: int, rescale: bool = True) -> Array:
        found = Found(*batch.found)
        window = self._window(batch, self.levels.centre, self.levels.rescale and rescale)
        cut = resample(levelled(batch.images, found.object_level, found.gain, found.keep), window, side)
        return like(batch.images, cut / found.gain[:, :, None, None] + found.object_level[:, :, None, None])

    def describe(self) -> str:
        levels = self.levels
        polarities = {"bright" if gain > 0 else "dark" for gain in levels.gain}
        if min(levels.opposite) > 0.5:
            polarities = {"bright", "dark"}
        steps = [
            f"{' or '.join(sorted(polarities))} objects",
            _PLACES[levels.centre_frame, levels.centre],
            _SIZES[levels.rescale_frame, levels.rescale],
        ]
        if levels.full_frame and not (levels.centre or levels.rescale):
            steps = ["full-frame images, left in place (the inscribed disc is used)"]
        if levels.blur > self.recipe.least_blur:
            steps.append(f"noise smoothed by {levels.blur:.1f} px")
        if levels.mixing:
            steps.append(f"{len(levels.gain)} channels reduced to {len(levels.mixing)}")
        return ", ".join(steps)

    @cached_property
    def distance(self) -> np.ndarray:
        """Of each pixel of the small copies from their middle, as a share of their side."""
        side = self.recipe.locating_side
        return (np.abs(centred_grid(side)) / side).astype(np.float32)

    @cached_property
    def rim(self) -> np.ndarray:
        inner = min(self.recipe.rim_from, 0.5 - 1 / self.recipe.locating_side)
        return (self.distance > inner) & (self.distance <= 0.5)

    @property
    def _locating_sigma(self) -> float:
        """The small copies' blur, in input pixels."""
        return max(self.levels.blur, self.recipe.locating_blur * self.levels.side / self.recipe.locating_side)

    def shrunk(self, images: np.ndarray, keep: np.ndarray) -> np.ndarray:
        """Small copies as (n, channels, side, side), less the set's background and times its gain."""
        levels = self.levels
        background = np.tile(np.array(levels.background, np.float32), (len(images), 1))
        gain = np.tile(np.array(levels.gain, np.float32), (len(images), 1))
        shrinking = gaussian_resizing(levels.side, self.recipe.locating_side, self._locating_sigma)
        return levelled_and_filtered(images, background, gain, keep, shrinking, shrinking)

    def quantiles(self, small: np.ndarray, shares: Sequence[float]) -> np.ndarray:
        """One quantile of each channel within the inscribed disc, in the images' own intensities."""
        values = _pixels(small, self.distance <= 0.5)
        ranks = (np.array(shares) * values.shape[2]).astype(int)
        ranks = np.where(np.array(self.levels.gain) > 0, ranks, -1 - ranks)
        for channel, rank in enumerate(ranks):
            values[:, channel].partition(rank)
        return self.levels.background + values[:, np.arange(len(ranks)), ranks] / self.levels.gain

    def exposures(self, small: np.ndarray) -> np.ndarray:
        """The factor to divide each image and channel by."""
        light = self.quantiles(small, self.levels.light_quantiles)
        usual = np.array(self.levels.light_levels)
        # A dark background that rises is the camera's offset, and adds as much to the light.
        is_dark = np.array(self.levels.background) < self.recipe.least_light * usual
        offset = is_dark * self.own_backgrounds(small) / self.levels.gain
        change = log_ratio(light - offset, usual)
        # A saturated channel cannot show more light, so it is taken to have gained what the others have.
        is_saturated = light > self.recipe.saturated_above * self.levels.white
        n_others = np.maximum(np.sum(~is_saturated, axis=1, keepdims=True), 1)
        of_others = np.sum(change * ~is_saturated, axis=1, keepdims=True) / n_others
        change = np.where(is_saturated, np.maximum(change, of_others), change)
        most = math.log(self.recipe.most_exposure)
        return np.exp(np.clip(change, -most, most) @ self.levels.exposure_filter)

    def exposed(self, small: np.ndarray, exposure: np.ndarray) -> np.ndarray:
        """What ``shrunk`` would have given for the images divided by their ``exposure``."""
        shift = ((1 / exposure - 1) * self.levels.background * self.levels.gain).astype(np.float32)
        return small / exposure.astype(np.float32)[:, :, None, None] + shift[:, :, None, None]

    def own_backgrounds(self, small: np.ndarray) -> np.ndarray:
        """The level nearest to the set's background that is common on each image's rim."""
        values = np.sort(_pixels(small, self.rim), axis=2)
        low, high = (values[:, :, int(share * values.shape[2])] for share in self.recipe.rim_quantiles)
        return np.clip(np.zeros_like(low), low, high)

    def strength(self, small: np.ndarray, backgrounds: np.ndarray) -> np.ndarray:
        """How far each pixel stands out from its image's own background, in all channels together."""
        return standing_out(small, backgrounds, np.array(self.levels.opposite, np.float32))

    def mass_and_strays(self, strength: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """How much each pixel counts as an object, and 1 where that is not the image's main object."""
        recipe = self.recipe
        strength = strength * self._corners(recipe.locating_side)
        peak = np.max(strength * (self.distance < recipe.peak_within), axis=(1, 2), keepdims=True)
        noise = self.levels.noise / (2 * math.sqrt(math.pi) * self._locating_sigma)
        level = max(recipe.clutter_factor * self.levels.clutter, recipe.noise_factor * noise)
        floor = np.minimum(level, recipe.highest_floor * peak) + 1e-3
        # The square root lets a transparent body count beside a dark eye.
        mass = np.sqrt(np.maximum(strength - (floor + recipe.faintest_level * peak), 0))
        # Parts are told apart at a higher level than that, at which the blur does not bridge narrow gaps.
        cores = strength > floor + recipe.core_level * peak
        centrality = np.exp(-((self.distance / recipe.search_radius) ** 2) / 2)
        stray = strays(mass, cores, self.distance, centrality, recipe.stray_beyond, recipe.stray_radii)

        dropped = np.zeros_like(mass)
        rows = np.flatnonzero(stray.any(axis=(1, 2)))
        if len(rows):  # each faint pixel goes with the nearest part
            parts = np.stack([stray[rows], cores[rows] & ~stray[rows]]).astype(np.float32)
            near_stray, near_object = smooth(parts, gaussian_derivatives(recipe.locating_side, 0.7))
            dropped[rows] = near_stray > near_object
        return mass, dropped

    def _is_read(self, view: str, planes: str) -> bool:
        return any((branch.view, branch.reads) == (view, planes) for branch in self.recipe.branches)

    def _corners(self, side: int) -> np.ndarray:
        """A turn loses the corners, so they count only where they hold nothing but the object."""
        in_disc = np.clip(side / 2 + 1 - np.abs(centred_grid(side)), 0, 1)
        return np.maximum(in_disc, self.levels.emptiness).astype(np.float32)

    def _window(self, batch: Batch, centre: bool, rescale: bool) -> Window:
        xp = array_namespace(batch.images)
        side = self.levels.side
        place = Found(*batch.found).place
        middle = place[:, :2] if centre else xp.full_like(place[:, :2], (side - 1) / 2)
        reach = xp.full_like(place[:, 2], side / 2)
        if rescale:  # without the corners there is nothing to see beyond the inscribed disc
            reach = xp.minimum(self.recipe.reach * place[:, 2], reach + side * self.levels.emptiness)
        return middle[:, 0], middle[:, 1], reach


def _pixels(planes: np.ndarray, chosen: np.ndarray) -> np.ndarray:
    """``planes[:, :, chosen]``, but with each plane's pixels side by side in memory, for sorting."""
    return np.take(planes.reshape(*planes.shape[:2], -1), np.flatnonzero(chosen), axis=2)


def log_ratio(levels: np.ndarray, usual: np.ndarray) -> np.ndarray:
    """0 where either is not positive, since such values are no amounts of light."""
    valid = (levels > 0) & (usual > 0)
    return np.log(np.where(valid, levels, 1) / np.where(valid, usual, 1))
