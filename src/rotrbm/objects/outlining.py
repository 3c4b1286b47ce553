"""Outline the one object of an image that has no mask, and tell such images from full frames.

Images are flattened to rows of pixels, so that each step is one call for a whole stack.
"""

from functools import lru_cache
from typing import NamedTuple

import numpy as np
from scipy import ndimage

_LEAST_CONTRAST = 0.08  # of the image's strongest; low, so that a transparent body counts beside a dark eye
_LEAST_DEVIATIONS = 4
_CLEARANCE = 1.25  # times the level of the neighbours that cross the border
_HIGHEST_THRESHOLD = 0.55  # of the object's own level
_LEAST_PART = 0.1  # of the main part's weight
_ONE_SIDED = 0.5  # how far the cubes of the contrast must lean one way, from 0 to 1
_SOME_NOISE = 0.0003  # over the image's strongest contrast: above it, holes are suspect
_HEAVY_NOISE = 0.12  # and above this, the image needs a wider blur
_BLUR = 0.215  # the weight of each neighbour
_WIDE_BLUR = 1 / 40  # of the side
_NORMAL_MAD = 0.6745  # the median absolute deviation of a standard normal variable
_SMALLEST_WITH_SURROUND = 6
_BLANK = 0.02  # of the object's level: a border that varies less is a plain background
_CROWDED = 0.22  # and one that varies more holds neighbours that compete with the object
_MOST_PARTS = 3  # an outline with more is of a field of objects
_STANDING_OUT = 2.2  # the middle's mean square contrast over the rim's


class _Frame(NamedTuple):
    """Places in a flattened image."""

    centrality: np.ndarray  # 1 in the middle, falling away outwards
    middle: np.ndarray
    ring: np.ndarray  # just inside the inscribed ellipse, for images whose corners were blanked
    border: np.ndarray


def framing(images: np.ndarray, levels: np.ndarray) -> str:
    """What most of the square ``images`` show: an "object" that stands clear, a "crowded" one, or a "frame".

    The outline of a crowded object depends on its neighbours: it follows the nucleus of one blood cell, and
    the cytoplasm of the next.
    """
    if images.shape[1] < _SMALLEST_WITH_SURROUND:
        return "frame"
    masks, planes = outline(images, levels)
    if not masks.any():  # even images have their intensities, and nothing to outline
        return "frame"
    n, side, _ = masks.shape
    frame = _frame(side, side)
    soft = ndimage.gaussian_filter(planes, _WIDE_BLUR * side, axes=(1, 2)).reshape(n, -1)
    level = np.vecdot(soft, masks.reshape(n, -1)) / np.maximum(masks.sum(axis=(1, 2)), 1)
    clutter = _quantile(soft[:, frame.border], 0.75) - _quantile(soft[:, frame.border], 0.1)
    squares = (soft - _quantile(soft[:, frame.ring])[:, None]) ** 2
    inner = squares[:, frame.centrality > 0.3].mean(axis=1)
    stands_out = inner > _STANDING_OUT * squares[:, frame.ring].mean(axis=1)
    is_one = np.array([ndimage.label(mask, np.ones((3, 3)))[1] <= _MOST_PARTS for mask in masks])
    if np.mean(is_one & (stands_out | (clutter <= _BLANK * level))) < 0.5:
        return "frame"
    return "crowded" if np.mean(clutter > _CROWDED * level) > 0.5 else "object"


def outline(images: np.ndarray, levels: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """The mask of each of (n, h, w, c) ``images``, and the plane that shows it.

    It is what stands out near the middle from the background ``levels``, the noise and the neighbours.
    """
    n, height, width, _ = images.shape
    frame = _frame(height, width)
    sharp = _contrast(images, levels, frame)
    soft = _blurred(sharp.reshape(n, height, width)).reshape(n, -1)
    middle = soft.take(frame.middle, axis=1)
    grain = _quantile(np.abs(sharp[:, frame.border] - soft[:, frame.border])) / _NORMAL_MAD
    noise = grain / np.maximum(np.abs(middle).max(axis=1), 1e-30)
    for row in np.flatnonzero(noise > _HEAVY_NOISE):
        wide = ndimage.gaussian_filter(sharp[row].reshape(height, width), _WIDE_BLUR * max(height, width))
        sharp[row] = soft[row] = wide.ravel()
        middle[row] = soft[row, frame.middle]

    # The dark halo around a bright particle is no part of it. Bright field shows an object both ways.
    squares = middle * middle
    lean = np.vecdot(squares, middle) / np.maximum(np.vecdot(squares, np.abs(middle)), 1e-30)
    for plane in (sharp, soft, middle):
        plane[lean < 0] *= -1
        plane[np.abs(lean) < _ONE_SIDED] = np.abs(plane[np.abs(lean) < _ONE_SIDED])

    # The blurred image keeps specks of noise out, and the sharp one keeps the outline from growing.
    noisy = noise > _SOME_NOISE
    threshold = _threshold(soft, middle, noisy, frame)
    masks = (np.minimum(sharp, soft) > threshold[:, None]).reshape(n, height, width)
    if noisy.any():
        gaps, _ = ndimage.label(~_on_one_sheet(masks[noisy]))
        masks[noisy] = (gaps != gaps[0, 0]).reshape(-1, height + 2, width + 2)[:, 1:-1, 1:-1]
    # Among neighbours the object is the strongest. On a blank background, a faint part is as much its own.
    strength = np.where(noisy[:, None], soft, np.float32(1))
    return _main_parts(masks, strength, frame), sharp.reshape(masks.shape)


@lru_cache(maxsize=16)
def _frame(height: int, width: int) -> _Frame:
    down, across = ((2 * np.arange(n, dtype=np.float32) + 1 - n) / n for n in (height, width))
    distance = np.hypot(down[:, None], across).ravel()  # 1 on the inscribed ellipse
    border = np.ones((height, width), bool)
    border[1:-1, 1:-1] = False
    ring = np.abs(distance - 0.85) <= max(0.04, 2 / min(height, width))
    return _Frame(np.exp(-4 * distance**2), np.flatnonzero(distance < 0.8), ring, border.ravel())


def _contrast(images: np.ndarray, levels: np.ndarray, frame: _Frame) -> np.ndarray:
    """The difference from the background, (n, pixels), along the colour that the middle has most of."""
    n, _, _, channels = images.shape
    planes = images.reshape(n, -1, channels).transpose(0, 2, 1)
    planes = np.subtract(planes, levels[:, :, None], dtype=np.float32, order="C")
    if channels == 1:
        return planes[:, 0]
    scatter = np.vecdot((planes * frame.centrality)[:, None], planes[:, :, None])
    colour = np.linalg.eigh(scatter).eigenvectors[:, None, :, -1]
    return (colour @ planes)[:, 0]


def _blurred(planes: np.ndarray) -> np.ndarray:
    """A Gaussian of 0.7 pixels, several times as fast as SciPy's on small images."""
    padded = np.pad(planes, ((0, 0), (1, 1), (1, 1)), "edge")
    down = _BLUR * (padded[:, 2:] + padded[:, :-2]) + (1 - 2 * _BLUR) * padded[:, 1:-1]
    return _BLUR * (down[:, :, 2:] + down[:, :, :-2]) + (1 - 2 * _BLUR) * down[:, :, 1:-1]


def _threshold(soft: np.ndarray, middle: np.ndarray, noisy: np.ndarray, frame: _Frame) -> np.ndarray:
    peak = middle.max(axis=1)
    peak = np.where(peak > 0, peak, soft.max(axis=1))  # the object may lie in a corner
    least = np.maximum(_LEAST_CONTRAST * peak, 0)
    ring = soft[:, frame.ring]
    level = _quantile(ring)
    noise = level + _LEAST_DEVIATIONS * _quantile(np.abs(ring - level[:, None])) / _NORMAL_MAD
    # On a perfectly blank background, what crosses the border is the object itself, tightly cropped.
    neighbours = np.where(noisy, _CLEARANCE * _quantile(soft[:, frame.border], 0.9), 0)
    highest = least
    for _ in range(3):  # Ridler and Calvard's iteration
        above = (middle > highest[:, None]).astype(np.float32)
        highest = _HIGHEST_THRESHOLD * (np.vecdot(middle, above) / np.maximum(above.sum(axis=1), 1))
    # Neighbours that are far fainter than the peak are cleared, even if they fill most of the middle.
    neighbours = np.where(neighbours < _HIGHEST_THRESHOLD * peak, neighbours, highest)
    return np.max([least, neighbours, np.minimum(noise, highest)], axis=0)


def _quantile(values: np.ndarray, share: float = 0.5) -> np.ndarray:
    """Of each row. Sorting short rows is several times as fast as ``np.quantile``."""
    return np.sort(values, axis=1)[:, int(share * values.shape[1])]


def _on_one_sheet(masks: np.ndarray) -> np.ndarray:
    """One below the other, each in a blank frame, so that one call labels them all."""
    return np.pad(masks, ((0, 0), (1, 1), (1, 1))).reshape(-1, masks.shape[2] + 2)


def _main_parts(masks: np.ndarray, strength: np.ndarray, frame: _Frame) -> np.ndarray:
    """The weightiest central part, with any others that are neither specks nor cut by the border."""
    sheet = _on_one_sheet(masks)
    labels, count = ndimage.label(sheet, np.ones((3, 3)))
    parts = labels[sheet].astype(np.intp)
    pixels = np.flatnonzero(masks)
    image, place = np.divmod(pixels, masks[0].size)
    weight = np.bincount(parts, frame.centrality[place] * strength.take(pixels) ** 2, count + 1)
    owner = np.zeros(count + 1, int)
    owner[parts] = image
    main = np.zeros(len(masks))
    np.maximum.at(main, owner, weight)
    keep = weight > _LEAST_PART * main[owner]
    keep[parts[frame.border[place]]] = False
    keep |= weight == main[owner]
    masks.flat[pixels[~keep[parts]]] = False
    return masks
