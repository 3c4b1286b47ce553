"""Small images for tests."""

import numpy as np
from scipy.ndimage import gaussian_filter

from rotrbm.geometry.frame import centred_grid


def blobs(n=60, side=8, channels=None, seed=0):
    """Smooth random images in [0, 1], none of them symmetric."""
    shape = (n, side, side) if channels is None else (n, side, side, channels)
    smooth = gaussian_filter(np.random.default_rng(seed).normal(size=shape), side / 8, axes=(1, 2))
    return (1 / (1 + np.exp(-3 * smooth / smooth.std()))).astype(np.float32)


def flowers(n=60, seed=0, shift=9.0, sizes=(5, 11)):
    """Bright shapes of 2 to 5 petals at random places, sizes and angles, and their petal counts."""
    rng, petals = np.random.default_rng(seed), 2 + np.arange(n) % 4
    centres = (rng.uniform(-shift, shift, n) + 1j * rng.uniform(-shift, shift, n))[:, None, None]
    z = (centred_grid(48) - centres) * np.exp(2j * np.pi * rng.random((n, 1, 1)))
    outline = rng.uniform(*sizes, (n, 1, 1)) * (1 + 0.35 * np.cos(petals[:, None, None] * np.angle(z)))
    return np.clip(outline - np.abs(z), 0, 1).astype(np.float32), petals


def quarter_turn(images, k=1):
    return np.rot90(images, k, axes=(1, 2))
