"""ERI-RBM's source of orientations: a histogram of gradient directions."""

import numpy as np
from scipy import ndimage

from .frame import centred_grid, disc
from .group import Group

SMOOTHING = (
    1 / 5
)  # of the side; the best of 1/28 to 1/5 on the validation splits of mnist-rot and fashion-rot


def gradient_histogram(images: np.ndarray, group: Group) -> np.ndarray:
    """The share of gradient magnitude in each direction of ``group``: (n, side, side, c) to (n, len(group)).

    Bin ``s`` is centred on ``360 s / S`` degrees. A gradient is split linearly between its two
    nearest bins, so one that lies on a boundary, as many do in a binary image, favours neither.
    With reflections, a direction's share goes to its mirrored element if the edges lean to its right.
    """
    (n, side), n_bins = images.shape[:2], group.n_rotations
    grey, inside = images.mean(axis=3), disc(side)
    sigma = max(0.5, side * SMOOTHING)
    right = ndimage.gaussian_filter(grey, sigma, order=(0, 1), axes=(1, 2), mode="nearest")[:, inside]
    up = -ndimage.gaussian_filter(grey, sigma, order=(1, 0), axes=(1, 2), mode="nearest")[:, inside]
    magnitude = np.hypot(right, up)
    # Mirroring is left to right, so with reflections the upright direction must be one that it keeps.
    zero = np.pi / 2 if group.reflections else 0.0
    position = (np.arctan2(up, right) - zero) * (n_bins / (2 * np.pi))
    below = np.floor(position)
    histogram = np.full(n * n_bins, 1e-12)  # a blank image gets a flat histogram
    for step, share in enumerate((1 - (position - below), position - below)):
        bins = (below.astype(np.int64) + step) % n_bins + n_bins * np.arange(n)[:, None]
        histogram += np.bincount(bins.ravel(), (magnitude * share).ravel(), n * n_bins)
    counts = histogram.reshape(n, n_bins)
    shares = (counts / counts.sum(axis=1, keepdims=True)).astype(np.float32)
    if not group.reflections:
        return shares
    # A third moment, because the first is zero for an object centred on its centroid.
    across = (centred_grid(side)[inside, None] * np.exp(-1j * np.radians(group.angles[:n_bins]))).real
    mirrored = magnitude @ across**3 > 0
    return np.concatenate([shares * ~mirrored, shares * mirrored], axis=1)
