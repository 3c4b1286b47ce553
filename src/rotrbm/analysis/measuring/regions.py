"""The shape and the intensities of regions, as ``skimage.measure.regionprops`` defines them.

``regionprops`` visits one region at a time, and takes longer over a cell than the encoder does. Here a whole
stack is measured at once, to the same values and over ten times as fast.
"""

import math
from collections.abc import Iterable
from typing import NamedTuple

import numpy as np
from scipy.optimize import isotonic_regression

_ON_THE_HULL = 1e-6
_STEP = 16  # pixels between one size of stack and the next
_PIXELS_AT_ONCE = 2**17


class Regions(NamedTuple):
    """An entry for each region, in pixels."""

    area: np.ndarray
    centroid: np.ndarray  # (n, 2): row and column
    covariance: np.ndarray  # (n, 2, 2)
    solidity: np.ndarray
    total: np.ndarray  # (n, channels), of the values that are not missing
    mean: np.ndarray


def concatenated(parts: Iterable[Regions]) -> Regions:
    return Regions(*map(np.concatenate, zip(*parts, strict=True)))


def labelled_regions(
    labels: np.ndarray, values: np.ndarray, numbers: np.ndarray, boxes: np.ndarray
) -> Regions:
    """The regions of (h, w) ``labels`` that have these ``numbers``, over (h, w, channels) ``values``.

    ``boxes`` are their tops, lefts, heights and widths.
    """
    # Regions of about one size are measured together, in the corners of a stack's images.
    shapes, kinds = np.unique(-(-boxes[:, 2:] // _STEP) * _STEP, axis=0, return_inverse=True)
    parts = []
    order = []
    for kind, shape in enumerate(shapes.tolist()):
        alike = np.flatnonzero(kinds == kind)
        count = max(1, _PIXELS_AT_ONCE // math.prod(shape))
        for rows in np.split(alike, range(count, len(alike), count)):
            masks = np.zeros((len(rows), *shape), bool)
            stack = np.zeros((*masks.shape, values.shape[2]), values.dtype)
            for k, (top, left, height, width) in enumerate(boxes[rows].tolist()):
                box = np.s_[top : top + height, left : left + width]
                masks[k, :height, :width] = labels[box] == numbers[rows[k]]
                stack[k, :height, :width] = values[box]
            parts.append(stacked_regions(masks, stack))
            order.append(rows)
    places = np.argsort(np.concatenate(order))
    regions = Regions(*(column[places] for column in concatenated(parts)))
    return regions._replace(centroid=regions.centroid + boxes[:, :2])


def stacked_regions(masks: np.ndarray, values: np.ndarray) -> Regions:
    """The one region in each of (n, h, w) ``masks``, over (n, h, w, channels) ``values``."""
    weights = masks.astype(np.float64)
    area, centroid, covariance = moments(weights)
    weights = weights.reshape(len(masks), 1, -1)
    values = values.reshape(len(masks), -1, values.shape[3])
    count = area[:, None]
    if values.dtype.kind == "f":
        known = np.isfinite(values)
        values = np.where(known, values, 0)
        count = (weights @ known)[:, 0]
    total = (weights @ values)[:, 0]
    with np.errstate(invalid="ignore"):  # an empty region has NaN for its ratios
        return Regions(area, centroid, covariance, area / _convex_areas(masks), total, total / count)


def moments(masks: np.ndarray) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """The area, the centroid and the covariance of each mask's pixels. An empty one is at the middle."""
    middle = (np.array(masks.shape[1:]) - 1) / 2
    down, across = ((np.arange(n) - (n - 1) / 2) ** np.arange(3)[:, None] for n in masks.shape[1:])
    sums = down @ masks @ across.T  # entry (i, j) sums row**i * column**j
    area = np.rint(sums[:, 0, 0]).astype(np.int64)
    means = sums / np.maximum(area, 1)[:, None, None]
    first = means[:, [1, 0], [0, 1]]
    second = means[:, [[2, 1], [1, 0]], [[0, 1], [1, 2]]]
    return area, first + middle, second - first[:, :, None] * first[:, None]


def axes_of(covariance: np.ndarray) -> np.ndarray:
    """The minor and major axes, (n, 2), of the ellipses with these second moments."""
    return 4 * np.sqrt(np.maximum(np.linalg.eigvalsh(covariance), 0))


def _convex_areas(masks: np.ndarray) -> np.ndarray:
    """How many pixels lie in each mask's convex hull."""
    occupied = np.asarray(masks.any(axis=2))
    if not occupied.any():
        return np.zeros(len(masks))
    widths = masks.shape[2] - _hull_margins(masks, occupied) - _hull_margins(masks[:, :, ::-1], occupied)
    spanned = (occupied.cumsum(axis=1) > 0) & (occupied[:, ::-1].cumsum(axis=1)[:, ::-1] > 0)
    return np.sum(widths, axis=1, where=spanned)


def _hull_margins(masks: np.ndarray, occupied: np.ndarray) -> np.ndarray:
    """How many pixels of each row, (n, h), lie left of the hull.

    The hull's left side is the greatest convex minorant of the region's, so its slopes are the isotonic
    regression of the region's slopes. As in scikit-image, the hull goes through the middles of the pixels'
    sides, so there are points on the rows and between them.
    """
    n, height, width = masks.shape
    margins = np.where(occupied, masks.argmax(axis=2), np.inf)
    points = np.full((n, 2 * height + 1), np.inf)
    points[:, 1::2] = margins - 0.5
    points[:, :-1:2] = margins
    points[:, 2::2] = np.minimum(points[:, 2::2], margins)
    places = np.flatnonzero(np.isfinite(points))
    steps = np.diff(places)
    slopes = np.diff(points.flat[places]) / steps
    image = places // points.shape[1]
    within = image[1:] == image[:-1]
    lift = 4.0 * width * image[1:][within]  # so that one regression serves all images, and mixes none
    slopes[within] = isotonic_regression(slopes[within] + lift, weights=steps[within]).x - lift
    hull = points.flat[places[0]] + np.append(0, np.cumsum(slopes * steps))
    on_rows = np.interp(np.arange(points.size).reshape(points.shape)[:, 1::2], places, hull)
    return np.ceil(on_rows - _ON_THE_HULL)
