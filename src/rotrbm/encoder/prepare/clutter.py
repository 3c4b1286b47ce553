"""Finding what is no part of an image's object: marks that were drawn on it, and things that lie apart.

Both label connected pixels, so they run in NumPy and SciPy on every back end.
"""

import math

import numpy as np
from scipy import ndimage

from ..._border import border
from ...geometry.frame import centred_grid
from ...kernels import fused
from ..recipe import Recipe
from .prepared import Levels


def pure_pixels(levels: Levels, recipe: Recipe, images: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Which pixels are black in every channel, and which are white, where the background is neither."""
    above_black = np.subtract(levels.background, levels.black)
    below_white = np.subtract(levels.white, levels.background)
    span = levels.white - levels.black
    clear = 3 * levels.noise / np.abs(levels.gain) + 0.02 * span
    darkest = (levels.black + recipe.ink_tolerance * above_black).astype(np.float32)
    lightest = (levels.white - recipe.ink_tolerance * below_white).astype(np.float32)
    none = np.zeros(images.shape[:3], bool)
    black = _all_beyond(images, darkest, -1) if np.any(above_black > clear) else none
    white = _all_beyond(images, lightest, 1) if np.any(below_white > clear + 0.1 * span) else none
    return black, white


@fused("locating")
def _all_beyond(images: np.ndarray, limits: np.ndarray, sign: int) -> np.ndarray:
    """Whether each of a pixel's channels is at its limit or further, in the direction of ``sign``."""
    return np.all(sign * images >= sign * limits, axis=3)


def find_marks(levels: Levels, recipe: Recipe, images: np.ndarray) -> np.ndarray:
    """Scale bars, footers and the black corners that a rotation leaves, with a halo: (n, side, side)."""
    marks = np.zeros(images.shape[:3], bool)
    if levels.solid:
        return marks
    side = levels.side
    shortest = recipe.shortest_mark * side
    halo = max(2, round(recipe.ink_halo * side))  # resizing smears a mark
    off_centre = np.abs(centred_grid(side)) > recipe.ink_clearance * side
    for is_black, ink in zip((True, False), pure_pixels(levels, recipe, images), strict=True):
        for row in np.flatnonzero(ink.any(axis=(1, 2))):
            if np.count_nonzero(ink[row]) < shortest:
                continue
            labels = ndimage.label(ink[row], np.ones((3, 3)))[0]
            for number, box in enumerate(ndimage.find_objects(labels), 1):
                short, long = sorted(axis.stop - axis.start for axis in box)
                if long < shortest:
                    continue
                own = labels[box] == number
                at_edge = any(axis.start == 0 or axis.stop == side for axis in box)
                is_bar = long >= recipe.bar_elongation * short and own.mean() > recipe.bar_fill
                is_bar = is_bar and _surroundings(levels, images[row], box, halo) < recipe.bar_surroundings
                if (is_bar or (is_black and at_edge)) and off_centre[box][own].all():
                    marks[row][box] |= own
    for row in np.flatnonzero(marks.any(axis=(1, 2))):
        marks[row] = ndimage.maximum_filter(marks[row], 2 * halo + 1)
        # Beside large marks there is background. Without any, the image is inverted, and is left to look odd.
        rest = np.abs((images[row][~marks[row]] - levels.background) * levels.gain).mean(axis=1)
        n_empty = np.count_nonzero(rest < 0.15 + levels.noise)
        marks[row] &= marks[row].mean() < 0.3 or n_empty > 0.4 * len(rest)
    return marks


def _surroundings(levels: Levels, image: np.ndarray, box: tuple[slice, ...], halo: int) -> float:
    """How far the pixels around ``box`` are from the background, where 1 is as far as those inside it.

    A highlight within an object can look like a bar too, but the object lies around it.
    """
    around = image[tuple(slice(max(0, axis.start - halo), axis.stop + halo) for axis in box)]
    outside = np.abs(border(around[None]) - levels.background).mean(axis=-1)
    inside = np.abs(image[box] - levels.background).mean(axis=-1)
    return float(np.quantile(outside, 0.6) / np.median(inside))


@fused("locating")
def standing_out(small: np.ndarray, backgrounds: np.ndarray, opposite: np.ndarray) -> np.ndarray:
    """How far each pixel lies above its image's ``backgrounds``, or ``opposite`` times as far below them.

    It is the mean over the channels of (n, channels, side, side).
    """
    values = small - backgrounds[:, :, None, None]
    return np.maximum(values, -opposite[:, None, None] * values).mean(axis=1)


@fused("locating")
def strays(
    mass: np.ndarray,
    cores: np.ndarray,
    distance: np.ndarray,
    centrality: np.ndarray,
    beyond: float,
    radii: float,
) -> np.ndarray:
    """The connected parts of ``cores`` that reach out ``beyond``, or lie ``radii`` from the main one."""
    dropped = np.zeros_like(cores)
    grid = centred_grid(len(distance)).ravel()
    for own, core, out in zip(mass, cores, dropped, strict=True):
        labels, count = ndimage.label(core)
        if count < 2:
            continue
        pixels = np.flatnonzero(labels)
        parts = labels.ravel()[pixels] - 1
        weights = own.ravel()[pixels]
        main = np.bincount(parts, weights * centrality.ravel()[pixels]).argmax()
        of_main = weights * (parts == main)
        offset = np.abs(grid[pixels] - np.average(grid[pixels], weights=of_main))
        radius = math.sqrt(np.average(offset**2, weights=of_main))
        apart = np.bincount(parts, weights * offset) / np.bincount(parts, weights)
        reaches_out = np.bincount(parts, distance.ravel()[pixels] > beyond) > 0
        stray = reaches_out | (apart > radii * radius)
        stray[main] = False
        out[...] = np.append(False, stray)[labels]
    return dropped


def centroid_and_radius(mass: np.ndarray, fallback: np.ndarray) -> np.ndarray:
    """The row, the column and the radius of gyration of each ``mass``, or of ``fallback`` if it is blank."""
    ones = np.ones(mass.shape[1], np.float32)  # products sum short rows far quicker than `sum` does
    profiles = np.stack([mass @ ones, ones @ mass], axis=1).astype(float)
    profiles += 1e-12 * fallback.sum(axis=1)
    shares = profiles / profiles.sum(axis=2, keepdims=True)
    axis = np.arange(mass.shape[1])
    centroid = shares @ axis
    variance = np.sum(shares * (axis - centroid[:, :, None]) ** 2, axis=(1, 2))
    return np.column_stack([centroid, np.sqrt(variance + 1 / 6)])  # a pixel has a radius of its own
