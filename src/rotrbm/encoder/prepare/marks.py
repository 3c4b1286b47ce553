"""Finding what was drawn on an image: scale bars, footers, and the black corners that a rotation leaves."""

import numpy as np
from scipy import ndimage

from ..._border import border
from ...geometry.frame import centred_grid
from ..recipe import PatchRecipe
from .scene import Scene

_EIGHT = np.ones((3, 3), bool)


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
            labels = ndimage.label(ink[row], _EIGHT)[0]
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
