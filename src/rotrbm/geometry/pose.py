"""Which way images point: a histogram of their gradients, a ``Pose``, and turning them by any angle."""

from dataclasses import dataclass

import numpy as np
from numpy.typing import ArrayLike
from scipy import ndimage

from ..kernels import fused
from .action import Group
from .frame import border_value, centred_grid, disc

# A share of the side: the best of 1/28 to 1/5 on the validation splits of mnist-rot and fashion-rot.
_SMOOTHING = 1 / 5


@dataclass(frozen=True)
class Pose:
    """Each image is the model's upright, mirrored left to right if ``mirrored``, then turned by ``angle``.

    Attributes
    ----------
    angle : ndarray of shape (n,)
        Degrees in [0, 360), counter-clockwise as displayed.
    confidence : ndarray of shape (n,)
        From 0, if another angle fits as well, to 1.
    mirrored : ndarray of bool, shape (n,)
        Never true for a model without ``reflections``.
    """

    angle: np.ndarray
    confidence: np.ndarray
    mirrored: np.ndarray

    def undo(self, rows: slice | np.ndarray, images: np.ndarray) -> np.ndarray:
        """Turn ``images``, (m, side, side, channels), upright by the poses at ``rows``."""
        upright = turn(images, -self.angle[rows])
        mirrored = self.mirrored[rows]
        upright[mirrored] = upright[mirrored][:, :, ::-1]
        return upright


def turn(images: np.ndarray, angles: ArrayLike, order: int = 3) -> np.ndarray:
    """Turn square (n, side, side, c) images about their centres, each by its own angle.

    Quarter turns are exact. The rest is splines of ``order``, clipped to each image's own range.
    Corners are filled with the image's border value.
    """
    degrees = np.broadcast_to(np.asarray(angles, float), len(images))
    quarters = np.floor(degrees / 90 + 0.5).astype(int)
    rests = np.radians(degrees - 90 * quarters)
    turned = np.empty(images.shape, np.result_type(images.dtype, np.float32))
    for i, count in enumerate(quarters):
        turned[i] = np.rot90(images[i], count)
    rows = np.flatnonzero(np.abs(rests) >= 1e-9)
    if len(rows):
        # NumPy is very slow to reduce planes whose channels are interleaved.
        planes = np.ascontiguousarray(np.moveaxis(turned[rows], 3, 1))
        level = np.moveaxis(border_value(images)[rows], 3, 1).astype(turned.dtype)
        low = np.minimum(planes.min(axis=(2, 3), keepdims=True), level)
        high = np.maximum(planes.max(axis=(2, 3), keepdims=True), level)
        smooth = _interpolated(planes - level, rests[rows].tolist(), order) + level
        turned[rows] = np.moveaxis(np.clip(smooth, low, high), 1, 3)
    return turned


@fused("turning")
def _interpolated(planes: np.ndarray, radians: list[float], order: int) -> np.ndarray:
    """Turn (n, channels, side, side), with 0 all around, by linear (``order`` 1) or cubic splines."""
    centre = np.full(2, (planes.shape[2] - 1) / 2)
    turned = np.empty_like(planes)
    for image, angle, out in zip(planes, radians, turned, strict=True):
        matrix = np.array([[np.cos(angle), np.sin(angle)], [-np.sin(angle), np.cos(angle)]])
        offset = centre - matrix @ centre
        for plane, result in zip(image, out, strict=True):
            ndimage.affine_transform(plane, matrix, offset, None, result, order, "grid-constant")
    return turned


def gradient_filters(side: int) -> tuple[np.ndarray, np.ndarray]:
    """A Gaussian and its derivative, as matrices that filter a column."""
    sigma = max(0.5, side * _SMOOTHING)
    smooth = ndimage.gaussian_filter1d(np.eye(side), sigma, axis=0, mode="nearest")
    slope = ndimage.gaussian_filter1d(np.eye(side), sigma, axis=0, order=1, mode="nearest")
    return smooth, slope


def lean_weights(side: int, group: Group) -> np.ndarray:
    """Each disc pixel's offset across each direction, cubed: a centred object has no first moment."""
    directions = np.exp(-1j * np.radians(group.angles[: group.n_rotations]))
    return (centred_grid(side)[disc(side), None] * directions).real ** 3


def gradient_histogram(images: np.ndarray, group: Group) -> np.ndarray:
    """The share of gradient magnitude in each direction of ``group``: (n, side, side, c) to (n, len(group)).

    Bin ``s`` is centred on ``360 s / S`` degrees. A gradient is split linearly between its two
    nearest bins, so one that lies on a boundary, as many do in a binary image, favours neither.
    With reflections, a direction's share goes to its mirrored element if the edges lean to its right.
    """
    n, side = images.shape[:2]
    n_bins = group.n_rotations
    grey = images.mean(axis=3, dtype=np.float64)
    grey -= grey[:, :1, :1]  # so that a blank image has no gradient, not even by rounding
    smooth, slope = gradient_filters(side)
    inside = disc(side).ravel()
    right = (smooth @ grey @ slope.T).reshape(n, -1).compress(inside, axis=1).astype(np.float32)
    up = (-slope @ grey @ smooth.T).reshape(n, -1).compress(inside, axis=1).astype(np.float32)
    magnitude = np.hypot(right, up)
    # Mirroring is left to right, so with reflections the upright direction must be one that it keeps.
    zero = np.pi / 2 if group.reflections else 0.0
    position = (np.arctan2(up, right) - zero) * (n_bins / (2 * np.pi))
    below = np.floor(position)
    # Counted over the turn below zero and the turn above, which are then added.
    bins = below.astype(np.int64) + n_bins * (2 * np.arange(n)[:, None] + 1)
    counts = np.full((n, n_bins), 1e-12)  # a blank image gets a flat histogram
    for step, share in enumerate((1 - (position - below), position - below)):
        turns = np.bincount(bins.ravel(), (magnitude * share).ravel(), 2 * n * n_bins).reshape(n, 2, n_bins)
        counts += np.roll(turns.sum(axis=1), step, axis=1)
    shares = (counts / counts.sum(axis=1, keepdims=True)).astype(np.float32)
    if not group.reflections:
        return shares
    mirrored = magnitude @ lean_weights(side, group) > 0
    return np.concatenate([shares * ~mirrored, shares * mirrored], axis=1)
