"""Finding each image's background and its object, whichever way that points.

This part of the preparation labels connected pixels, so it runs in NumPy and SciPy on every back end.
"""

import math
from functools import lru_cache
from typing import NamedTuple

import numpy as np
from scipy import ndimage

from ..._border import border
from ...backend import Array
from ...geometry.frame import centred_grid, disc
from ...kernels import fused
from ..filters import gaussian_derivatives, smooth
from ..recipe import PatchRecipe
from .scene import Scene


class Found(NamedTuple):
    """What is known of each image. Its signal is ``(image - level - tilt · position) * gain * keep``."""

    level: Array  # (n, channels)
    tilt: Array  # (n, channels, 2)
    gain: Array  # (n, channels)
    keep: Array  # (n, side, side)
    place: Array  # (n, 3): the object's row, its column and its radius of gyration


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


def rim(side: int) -> np.ndarray:
    """The flat indices of the outer ring of the inscribed disc."""
    distance = np.abs(centred_grid(side))
    return np.flatnonzero((distance <= side / 2) & (distance > side / 2 - max(1.5, side / 24)))


def brightest_levels(planes: np.ndarray) -> np.ndarray:
    """The level of the brightest pixels in the inscribed disc: (n, channels, side, side) to (n, channels)."""
    inside = planes.reshape(*planes.shape[:2], -1).compress(disc(planes.shape[2]).ravel(), axis=2)
    rank = int(0.98 * inside.shape[2])
    return np.partition(inside, rank, axis=2)[:, :, rank:].mean(axis=2)


def locate(scene: Scene, recipe: PatchRecipe, images: np.ndarray) -> Found:
    """``images`` are (n, side, side, channels)."""
    n, side, _, channels = images.shape
    keep = ~find_marks(scene, recipe, images)
    planes = np.ascontiguousarray(np.moveaxis(images, 3, 1)).reshape(n, channels, -1)
    tilt = np.zeros((n, channels, 2), np.float32)
    if scene.sloped:
        tilt = _tilt(planes, keep.reshape(n, -1), side)
        planes = planes - tilt @ ramps(side)
    level, gain = _background(scene, recipe, planes, keep.reshape(n, -1))
    place = np.tile(
        np.array([(side - 1) / 2, (side - 1) / 2, scene.reach / recipe.reach], np.float32), (n, 1)
    )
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
    scene: Scene, recipe: PatchRecipe, planes: np.ndarray, keep: np.ndarray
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


def _isolate(scene: Scene, recipe: PatchRecipe, brightness: np.ndarray, keep: np.ndarray) -> np.ndarray:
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
    dropped = _strays(mass, cores, distance, centrality, recipe.stray_beyond, recipe.stray_radii)
    if len(rows := np.flatnonzero(dropped.any(axis=(1, 2)))):  # each faint pixel goes with the nearest part
        parts = np.stack([dropped[rows], cores[rows] & ~dropped[rows]]).astype(np.float32)
        keep[rows] &= np.less_equal(*smooth(parts, spread))
    mass *= keep
    profiles = np.stack([mass.sum(axis=2), mass.sum(axis=1)], axis=1).astype(float)
    profiles += 1e-12 * (distance < 0.5).sum(axis=1)  # a blank image falls back on the disc
    axis, shares = np.arange(side), profiles / profiles.sum(axis=2, keepdims=True)
    centroid = shares @ axis
    variance = np.sum(shares * (axis - centroid[:, :, None]) ** 2, axis=(1, 2))
    return np.column_stack([centroid, np.sqrt(variance + 1 / 6)])


@fused("locating")
def _strays(
    mass: np.ndarray,
    cores: np.ndarray,
    distance: np.ndarray,
    centrality: np.ndarray,
    beyond: float,
    radii: float,
) -> np.ndarray:
    """The connected parts of ``cores`` that reach out ``beyond``, or lie ``radii`` from the main one."""
    dropped, grid = np.zeros_like(cores), centred_grid(len(distance)).ravel()
    for own, core, out in zip(mass, cores, dropped, strict=True):
        labels, count = ndimage.label(core)
        if count < 2:
            continue
        pixels = np.flatnonzero(labels)
        parts, weights = labels.ravel()[pixels] - 1, own.ravel()[pixels]
        main = np.bincount(parts, weights * centrality.ravel()[pixels]).argmax()
        where, of_main = grid[pixels], weights * (parts == main)
        offset = np.abs(where - np.average(where, weights=of_main))
        radius = math.sqrt(np.average(offset**2, weights=of_main))
        apart = np.bincount(parts, weights * offset) / np.bincount(parts, weights)
        stray = (np.bincount(parts, distance.ravel()[pixels] > beyond) > 0) | (apart > radii * radius)
        stray[main] = False
        out[...] = np.append(False, stray)[labels]
    return dropped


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


def pure_pixels(scene: Scene, recipe: PatchRecipe, images: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Which pixels are black in every channel, and which are white, where the background is neither."""
    level, tolerance = np.array(scene.background), recipe.ink_tolerance
    clear = 3 * scene.noise / np.abs(scene.gain) + 0.02 * (scene.white - scene.black)
    black = np.full(images.shape[:3], np.any(level - scene.black > clear))
    white = np.full(images.shape[:3], np.any(scene.white - level > clear + 0.1 * (scene.white - scene.black)))
    for channel, plane in enumerate(np.moveaxis(images, 3, 0)):
        black &= plane <= scene.black + tolerance * (level[channel] - scene.black)
        white &= plane >= scene.white - tolerance * (scene.white - level[channel])
    return black, white


def find_marks(scene: Scene, recipe: PatchRecipe, images: np.ndarray) -> np.ndarray:
    """The pixels that are no part of the picture, with the halo that resizing gives them: (n, side, side)."""
    marks = np.zeros(images.shape[:3], bool)
    if scene.solid:
        return marks
    side, halo = scene.side, max(2, round(recipe.ink_halo * scene.side))
    off_centre = np.abs(centred_grid(side)) > recipe.ink_clearance * side
    for is_black, ink in zip((True, False), pure_pixels(scene, recipe, images), strict=True):
        for row in np.flatnonzero(ink.sum(axis=(1, 2)) >= side / 10):
            labels = ndimage.label(ink[row], np.ones((3, 3)))[0]
            for number, box in enumerate(ndimage.find_objects(labels), 1):
                short, long = sorted(axis.stop - axis.start for axis in box)
                if long < side / 10:
                    continue
                own = labels[box] == number
                at_edge = any(axis.start == 0 or axis.stop == side for axis in box)
                is_bar = long >= 3 * short and own.mean() > 0.85
                stands_alone = is_bar and _surroundings(scene, images[row], box, halo) < 0.35
                if (stands_alone or (is_black and at_edge)) and off_centre[box][own].all():
                    marks[row][box] |= own
    for row in np.flatnonzero(marks.any(axis=(1, 2))):
        marks[row] = ndimage.maximum_filter(marks[row], 2 * halo + 1)
        # Beside marks there is background. Without any, the image is inverted, and must not pass for sound.
        empty = (
            np.abs((images[row][~marks[row]] - scene.background) * scene.gain).mean(axis=1)
            < 0.15 + scene.noise
        )
        marks[row] &= marks[row].mean() < 0.3 or empty.sum() > 0.4 * len(empty)
    return marks


def _surroundings(scene: Scene, image: np.ndarray, box: tuple[slice, ...], halo: int) -> float:
    """How far the pixels around ``box`` are from the background, where 1 is as far as those inside it.

    A highlight within an object can look like a bar too, but the object lies around it.
    """
    around = image[tuple(slice(max(0, axis.start - halo), axis.stop + halo) for axis in box)]
    outside, inside = (np.abs(x - scene.background).mean(axis=-1) for x in (border(around[None]), image[box]))
    return float(np.quantile(outside, 0.6) / np.median(inside))
