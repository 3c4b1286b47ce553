"""Small images for tests."""

import numpy as np
from scipy.ndimage import gaussian_filter


def blobs(n=60, side=8, channels=None, seed=0):
    """Smooth random images in [0, 1], none of them symmetric."""
    shape = (n, side, side) if channels is None else (n, side, side, channels)
    smooth = gaussian_filter(np.random.default_rng(seed).normal(size=shape), side / 8, axes=(1, 2))
    return (1 / (1 + np.exp(-3 * smooth / smooth.std()))).astype(np.float32)


def quarter_turn(images, k=1):
    return np.rot90(images, k, axes=(1, 2))
