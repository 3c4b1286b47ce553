"""The two views of an image: its frame as it is, and its object with position, size and contrast taken out.

Nothing in an unlabelled set says whether size, position and brightness are signal or nuisance, so the encoder
keeps both views. Every step uses only statistics that do not change when the image turns.
"""

import math
from dataclasses import dataclass, replace
from functools import cached_property
from typing import NamedTuple

import numpy as np
from array_api_compat import array_namespace
from scipy import ndimage

from ...backend import Array
from ...geometry.frame import centred_grid
from ..filters import Window, gaussian_derivatives, gaussian_resizing, mixed, resample, signed_power, smooth
from ..recipe import Recipe
from .clutter import centroid_and_radius, find_marks, pure_pixels, strays
from .prepared import Batch, Levels, Prepared, levelled, like

# These only word hints and reports, and shape no feature.
_STANDS_OUT = 2.2  # the middle's variance over the rim's, in an image of an object
_FIELD_SIDE = 200
_FIELD_OBJECTS = 8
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
    #: The usual level of each channel's brightest pixels, and the usual range of its logarithm about that.
    brightest: tuple[float, ...] = ()
    exposures: tuple[tuple[float, ...], ...] = ()
    #: The usual range of each channel's background, after ``gain``.
    drifts: tuple[tuple[float, ...], ...] = ()
    #: The contrast of what lies on a typical rim, and how empty that makes the background, from 0 to 1.
    clutter: float = 0.0
    emptiness: float = 0.0
    #: How far stray parts are dropped: 1 if images usually show one thing, and 0 if they show many.
    singleness: float = 1.0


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
        sigma = max(
            levels.blur * recipe.frame_side / levels.side, recipe.frame_side / recipe.measurement_side / 2
        )
        in_window = np.abs(centred_grid(recipe.patch_side)) <= recipe.patch_side / 2
        arrays = {
            "corners": self._corners(levels.side),
            "denoising": gaussian_derivatives(levels.side, levels.blur),
            "shrinking": gaussian_resizing(recipe.frame_side, recipe.measurement_side, sigma),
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
        drift = _unusual_part(own, levels.drifts, self.recipe.most_drift)
        mass, dropped = self.mass_and_strays(small - own[:, :, None, None])
        dropped *= levels.singleness
        place = centroid_and_radius(mass * (1 - dropped), self.distance < 0.5)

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

        def signal(level: Array) -> Array:
            planes = levelled(batch.images, level, found.gain, keep)
            return mixed(arrays["mixing"], planes) if levels.mixing else planes

        def toned(planes: Array) -> Array:
            return signed_power(planes, recipe.compression, recipe.knee, recipe.brightest_detail)

        def at_one_contrast(planes: Array) -> Array:
            squares = xp.sum(planes * planes * arrays["in_window"], axis=(2, 3), keepdims=True)
            floor = recipe.faintest_plane * xp.mean(squares, axis=1, keepdims=True) + 1e-4
            return planes * (recipe.object_contrast / xp.sqrt(squares + floor))

        planes = signal(found.object_level)
        if levels.blur > recipe.least_blur or levels.side <= recipe.patch_side:  # or shrinking smooths enough
            planes = smooth(planes, arrays["denoising"])
        cut = resample(planes, self.window(arrays, batch), recipe.patch_side)
        outline = toned(at_one_contrast(mixed(arrays["outline_mix"], cut)))
        if outline_only:
            return Prepared(outline)

        frame = signal(found.frame_level)
        window = self._window(batch, levels.centre_frame, levels.rescale_frame)
        if levels.centre_frame or levels.rescale_frame or levels.side != recipe.frame_side:
            frame = resample(frame, window, recipe.frame_side)
        linear = smooth(frame, arrays["shrinking"])
        return Prepared(
            outline,
            detail=toned(at_one_contrast(cut)),
            linear=linear,
            pixel=(2 * window[2] * batch.scales / recipe.measurement_side)[:, None],
            measured=xp.log(found.place[:, 2] * batch.scales)[:, None],
            frame_outline=toned(mixed(arrays["outline_mix"], linear)),
            frame_detail=frame.clip(-recipe.brightest_detail, recipe.brightest_detail),
        )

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
        background = np.tile(np.float32(levels.background), (len(images), 1))
        gain = np.tile(np.float32(levels.gain), (len(images), 1))
        shrinking = gaussian_resizing(levels.side, self.recipe.locating_side, self._locating_sigma)
        return smooth(levelled(images, background, gain, keep), shrinking)

    def brightest_levels(self, small: np.ndarray) -> np.ndarray:
        """Of each image and channel, in the images' own intensities."""
        values = np.sort(small[:, :, self.distance <= 0.5], axis=2)
        rank = int(self.recipe.bright_quantile * values.shape[2])
        brightest = np.where(np.array(self.levels.gain) > 0, values[:, :, rank], values[:, :, -1 - rank])
        return self.levels.background + brightest / self.levels.gain

    def exposures(self, small: np.ndarray) -> np.ndarray:
        """The factor to divide each image and channel by, which is 1 within the training images' range."""
        change = _log_ratio(self.brightest_levels(small), np.array(self.levels.brightest))
        return np.exp(_unusual_part(change, self.levels.exposures, math.log(self.recipe.most_exposure)))

    def exposed(self, small: np.ndarray, exposure: np.ndarray) -> np.ndarray:
        """What ``shrunk`` would have given for the images divided by their ``exposure``."""
        shift = (1 / exposure - 1) * self.levels.background * self.levels.gain
        return small / np.float32(exposure)[:, :, None, None] + np.float32(shift)[:, :, None, None]

    def own_backgrounds(self, small: np.ndarray) -> np.ndarray:
        """The level nearest to the set's background that is common on each image's rim."""
        values = np.sort(small[:, :, self.rim], axis=2)
        low, high = (values[:, :, int(share * values.shape[2])] for share in self.recipe.rim_quantiles)
        return np.clip(np.zeros_like(low), low, high)

    def strength(self, small: np.ndarray) -> np.ndarray:
        """How far each pixel stands out from the background, in all channels together."""
        opposite = np.float32(self.levels.opposite)[:, None, None]
        return np.maximum(small, -opposite * small).mean(axis=1)

    def mass_and_strays(self, small: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """How much each pixel counts as an object, and 1 where that is not the image's main object."""
        recipe = self.recipe
        strength = self.strength(small) * self._corners(recipe.locating_side)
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


def _log_ratio(levels: np.ndarray, usual: np.ndarray) -> np.ndarray:
    """0 where either is not positive, since such values are no amounts of light."""
    valid = (levels > 0) & (usual > 0)
    return np.log(np.where(valid, levels, 1) / np.where(valid, usual, 1))


def _unusual_part(changes: np.ndarray, ranges: tuple[tuple[float, ...], ...], most: float) -> np.ndarray:
    """None of a change within its usual range, and from twice as far out all of it, up to ``most``."""
    low, high = np.array(ranges).T
    excess = changes / np.where(changes < 0, low, high) - 1
    return np.clip(changes, -most, most) * np.clip(excess, 0, 1)


def _usual_ranges(changes: np.ndarray, recipe: Recipe) -> tuple[tuple[float, ...], ...]:
    low, high = np.quantile(changes, recipe.usual_quantiles, axis=0)
    return _rows(np.column_stack([low.clip(max=0) - recipe.usual_margin, high.clip(0) + recipe.usual_margin]))


def measure_set(
    images: np.ndarray,
    scales: np.ndarray | None,
    recipe: Recipe,
    *,
    framing: str,
    polarity: str,
    centre: bool | str,
    rescale: bool | str,
) -> Statistics:
    """The statistics of a sample of the training images, (n, side, side, channels)."""
    side = images.shape[1]
    channels = images.shape[3]
    levels = Statistics(
        side=side,
        background=(0.0,) * channels,
        gain=(1.0,) * channels,
        noise=0.0,
        blur=recipe.least_blur,
        full_frame=framing == "frame",
        centre=framing != "frame" and bool(centre),
        rescale=framing != "frame" and bool(rescale),
        centre_frame=centre != "auto" and bool(centre),
        rescale_frame=rescale != "auto" and bool(rescale),
        black=min(float(images.min()), 0.0),
        white=max(float(images.max()), 1.0) if images.min() >= 0 else float(images.max()),
    )
    if scales is not None:
        spread = np.ptp(np.percentile(np.log(scales), [5, 95]))
        levels = replace(levels, scale=float(np.median(scales)), scales_vary=bool(spread > 0.1))
    levels = _with_contrast(TwoViews(levels, recipe), images, polarity)
    black, white = pure_pixels(levels, recipe, images)
    ink = (black | white)[:, np.abs(centred_grid(side)) < 0.3 * side].mean(axis=1)
    views = TwoViews(replace(levels, solid=bool(np.median(ink) > recipe.solid_above)), recipe)

    small = views.shrunk(images, (~find_marks(views.levels, recipe, images)).astype(np.float32))
    brightest = views.brightest_levels(small)
    usual = np.median(brightest, axis=0)
    exposures = _usual_ranges(_log_ratio(brightest, usual), recipe)
    views = TwoViews(replace(views.levels, brightest=tuple(usual.tolist()), exposures=exposures), recipe)
    small = views.exposed(small, views.exposures(small))
    own = views.own_backgrounds(small)
    small -= own[:, :, None, None]

    clutter = float(
        np.median(np.quantile(views.strength(small)[:, views.rim], recipe.clutter_quantile, axis=1))
    )
    emptiness = float(np.clip(2 - clutter / recipe.empty_below, 0, 1))
    emptiness = {"auto": emptiness, "object": 1.0, "frame": 0.0}[framing]
    views = TwoViews(replace(views.levels, clutter=clutter, emptiness=emptiness), recipe)
    mass, stray = views.mass_and_strays(small)
    stray_share = np.mean(np.sum(mass * stray, axis=(1, 2)) / (np.sum(mass, axis=(1, 2)) + 1e-9))
    singleness = float(np.interp(stray_share, recipe.stray_shares, [1, 0]))
    pixels = np.moveaxis(small, 1, 3).reshape(-1, channels)
    mixing = _leading_axes(pixels, recipe.most_channels) if channels > recipe.most_channels else None
    return replace(
        views.levels,
        drifts=_usual_ranges(own, recipe),
        singleness=1.0 if framing == "object" else singleness,
        full_frame=levels.full_frame or (emptiness < 1 and not _middle_stands_out(views, small)),
        mixing=mixing,
        outline_mix=_leading_axes(pixels @ np.transpose(mixing) if mixing else pixels, 1),
    )


def _with_contrast(views: TwoViews, images: np.ndarray, polarity: str) -> Statistics:
    """Add each channel's background, contrast and polarity, and the noise."""
    recipe = views.recipe
    small = views.shrunk(images, np.ones(images.shape[:3], np.float32))
    background = np.median(small[:, :, views.rim], axis=(0, 2))
    small -= background[:, None, None]
    small -= views.own_backgrounds(small)[:, :, None, None]
    peaks = np.abs(small).max(axis=(2, 3))
    noise = _noise_of(images)
    contrast = np.maximum(np.quantile(peaks, recipe.contrast_quantile, axis=0), noise)
    if np.any(
        contrast > recipe.clear_signal * noise
    ):  # beside a clear channel, one of mere noise stays faint
        contrast = np.maximum(contrast, recipe.clear_signal * noise)
    # Smoothing leaves rounding errors in a flat channel, which must not pass for contrast.
    least = 1e-5 * np.abs(background)
    contrast = np.where(contrast > least, contrast, peaks.max(axis=0))
    contrast = np.where(contrast > least, contrast, np.abs(background) + 1)

    if polarity == "auto":  # each image has one vote, or a hot pixel could win
        cubes = (small[:, :, views.distance < 0.4] / contrast[:, None]) ** 3
        lean = np.mean(cubes.sum(axis=2) / (np.abs(cubes).sum(axis=2) + 1e-12), axis=0)
    else:
        lean = np.full(len(contrast), 1 if polarity == "bright" else -1)
    relative_noise = float(np.sqrt(np.mean((noise / contrast) ** 2)))
    blur = relative_noise / recipe.tolerable_noise / (2 * math.sqrt(math.pi))
    return replace(
        views.levels,
        background=tuple(background.tolist()),
        gain=tuple((np.where(lean < 0, -1, 1) / contrast).tolist()),
        opposite=tuple(np.clip(1 - np.abs(lean) / recipe.clear_polarity, 0, 1).tolist()),
        noise=relative_noise / math.sqrt(len(contrast)),
        blur=max(min(blur, recipe.most_blur * views.levels.side), recipe.least_blur),
    )


def _noise_of(images: np.ndarray) -> np.ndarray:
    """Each channel's noise deviation, from differences between nearby pixels on the border."""
    edges = np.concatenate([images[:, 0], images[:, -1], images[:, :, 0], images[:, :, -1]])
    # Two pixels apart, because resizing makes direct neighbours' noise alike.
    return np.median(np.abs(edges[:, 2:] - edges[:, :-2]), axis=(0, 1)) / (0.6745 * math.sqrt(2))


def _leading_axes(pixels: np.ndarray, count: int) -> tuple[tuple[float, ...], ...]:
    """The leading principal axes of the channels, scaled so that the first keeps a contrast of about 1."""
    axes = np.linalg.eigh(pixels.T @ pixels)[1][:, ::-1][:, :count].T
    signs = np.where(axes.sum(axis=1, keepdims=True) < 0, -1, 1)
    return _rows(signs * axes / np.abs(axes[0]).sum())


def _rows(matrix: np.ndarray) -> tuple[tuple[float, ...], ...]:
    return tuple(map(tuple, matrix.tolist()))


def _middle_stands_out(views: TwoViews, small: np.ndarray) -> bool:
    side = views.recipe.locating_side
    squares = views.strength(smooth(small, gaussian_resizing(side, side, side / 20))) ** 2
    middle = squares[:, views.distance < 0.28].mean(axis=1)
    rim = squares[:, views.rim].mean(axis=1)
    return bool(np.median(middle / (rim + 1e-12)) > _STANDS_OUT)


def objects_in_fields(images: np.ndarray, scale: float) -> int:
    """The usual number of blobs, if ``images`` are large and show many on an empty background, or else 0."""
    side = images.shape[1]
    if side * scale < _FIELD_SIDE:
        return 0
    counts = []
    for image in ndimage.gaussian_filter(images[:20].mean(axis=3), side / 200 + 0.5, axes=(1, 2)):
        difference = np.abs(image - np.median(image))
        present = difference > 0.25 * np.quantile(difference, 0.99)
        areas = np.bincount(ndimage.label(present)[0].ravel())[1:]
        scattered = len(areas) and present.mean() < 0.5 and areas.max() < 0.35 * areas.sum()
        counts.append(np.sum(areas > 0.1 * np.quantile(areas, 0.9)) if scattered else 0)
    usual = round(np.median(counts))
    return usual if usual >= _FIELD_OBJECTS else 0
