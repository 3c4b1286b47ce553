"""The shape and the intensities of regions, as ``skimage.measure.regionprops`` defines them.

The objects of a label mask go through scikit-image. A stack of images with one region each is measured at
once, to the same values and several times as fast.
"""

from typing import Any, NamedTuple

import numpy as np
from scipy.optimize import isotonic_regression

_ON_THE_HULL = 1e-6


class Regions(NamedTuple):
    """An entry for each region, in pixels."""

    area: np.ndarray
    centroid: np.ndarray  # (n, 2): row and column
    covariance: np.ndarray  # (n, 2, 2)
    solidity: np.ndarray
    total: np.ndarray  # (n, channels), of the values that are not missing
    mean: np.ndarray


def labelled_regions(labels: np.ndarray, values: np.ndarray) -> Regions:
    """The regions 1, 2, 3... of (h, w) ``labels``, over (h, w, channels) ``values``."""
    from skimage.measure import regionprops

    def measured(region: Any) -> Regions:
        inside = values[region.slice][region.image].astype(np.float64)
        total, mean = _intensities(np.ones((1, len(inside))), inside[None])
        covariance = _covariance(region.inertia_tensor)
        return Regions(region.num_pixels, region.centroid, covariance, region.solidity, total[0], mean[0])

    return Regions(*map(np.array, zip(*map(measured, regionprops(labels)), strict=True)))


def labelled_covariances(labels: np.ndarray) -> np.ndarray:
    from skimage.measure import regionprops

    return np.array([_covariance(region.inertia_tensor) for region in regionprops(labels)])


def _covariance(inertia: np.ndarray) -> np.ndarray:
    return np.trace(inertia) * np.eye(2) - inertia


def stacked_regions(masks: np.ndarray, values: np.ndarray) -> Regions:
    """The one region in each of (n, h, w) ``masks``, over (n, h, w, channels) ``values``."""
    weights = masks.astype(np.float64)
    count, centroid, covariance = moments(weights)
    total, mean = _intensities(
        weights.reshape(len(masks), -1), values.reshape(len(masks), -1, values.shape[3])
    )
    solidity = np.where(count > 0, count / np.maximum(_convex_counts(masks), 1), np.nan)
    return Regions(count, centroid, covariance, solidity, total, mean)


def moments(masks: np.ndarray) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """The count, the centroid and the covariance of each mask's pixels. An empty one is at the middle."""
    middle = (np.array(masks.shape[1:]) - 1) / 2
    down, across = ((np.arange(n) - (n - 1) / 2) ** np.arange(3)[:, None] for n in masks.shape[1:])
    sums = down @ masks @ across.T  # entry (i, j) sums row**i * column**j
    count = np.rint(sums[:, 0, 0]).astype(np.int64)
    means = sums / np.maximum(count, 1)[:, None, None]
    centroid, second = means[:, [1, 0], [0, 1]], means[:, [[2, 1], [1, 0]], [[0, 1], [1, 2]]]
    return count, centroid + middle, second - centroid[:, :, None] * centroid[:, None]


def axes_of(covariance: np.ndarray) -> np.ndarray:
    """The minor and major axes, (n, 2), of the ellipses with these second moments."""
    return 4 * np.sqrt(np.maximum(np.linalg.eigvalsh(covariance), 0))


def _intensities(weights: np.ndarray, values: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """The totals and means of (n, pixels, channels) ``values`` where (n, pixels) ``weights`` are 1."""
    count = weights.sum(axis=1, keepdims=True)
    if values.dtype.kind == "f" and not (known := np.isfinite(values)).all():
        values, count = np.where(known, values, 0), (weights[:, None] @ known)[:, 0]
    total = (weights[:, None] @ values)[:, 0]
    return total, np.where(count > 0, total / np.maximum(count, 1), np.nan)


def _convex_counts(masks: np.ndarray) -> np.ndarray:
    """How many pixels lie in each mask's convex hull."""
    width, occupied = masks.shape[2], masks.max(axis=2)
    if not occupied.any():
        return np.zeros(len(masks))
    left, right = (
        np.ceil(_hull_margins(np.where(occupied, side.argmax(axis=2), np.inf), width) - _ON_THE_HULL)
        for side in (masks, masks[:, :, ::-1])
    )
    spanned = occupied.cumsum(axis=1).astype(bool) & occupied[:, ::-1].cumsum(axis=1)[:, ::-1].astype(bool)
    return np.where(spanned, width - left - right, 0).sum(axis=1)


def _hull_margins(margins: np.ndarray, width: int) -> np.ndarray:
    """From where each row's region starts, (n, h), to where the hull does: the greatest convex minorant.

    Its slopes are the isotonic regression of the margins' slopes. As in scikit-image, the hull goes through
    the middles of the pixels' sides, so there are points on the rows and between them.
    """
    n, height = margins.shape
    points = np.full((n, 2 * height + 1), np.inf)
    points[:, 1::2], points[:, :-1:2] = margins - 0.5, margins
    points[:, 2::2] = np.minimum(points[:, 2::2], margins)
    places = np.flatnonzero(np.isfinite(points))
    values, image, steps = points.ravel()[places], places // points.shape[1], np.diff(places)
    slopes, within = np.diff(values) / steps, image[1:] == image[:-1]
    lift = 4.0 * width * image[1:][within]  # each image's slopes lie above all of the one before
    slopes[within] = isotonic_regression(slopes[within] + lift, weights=steps[within]).x - lift
    hull = values[0] + np.append(0, np.cumsum(slopes * steps))
    return np.interp(np.arange(points.size).reshape(points.shape)[:, 1::2], places, hull)
