"""The recipe that made mnist-rot (Larochelle et al. 2007)."""

import numpy as np

from ..geometry.frame import centred_grid

_SIGMA = 0.3  # pixels
_CHUNK = 100


def rotate_like_larochelle(images: np.ndarray, angles: np.ndarray) -> np.ndarray:
    """Turn (n, side, side) images about their centres, interpolating with normalised Gaussian weights."""
    side = images.shape[1]
    grid = centred_grid(side).astype(np.complex64)
    margin = side // 2 + 2
    width = side + 2 * margin
    turned = np.zeros(images.shape, np.float32)
    for start in range(0, len(images), _CHUNK):
        rows = slice(start, start + _CHUNK)
        padded = np.pad(images[rows].astype(np.float32), ((0, 0), (margin, margin), (margin, margin)))
        source = grid * np.exp(-1j * np.radians(angles[rows])).astype(np.complex64)[:, None, None]
        y, y_weights = _taps((width - 1) / 2 - source.imag)
        x, x_weights = _taps((width - 1) / 2 + source.real)
        nearest = (np.arange(len(padded))[:, None, None] * width + y) * width + x
        for dy, dx in np.ndindex(3, 3):
            turned[rows] += y_weights[dy] * x_weights[dx] * padded.take(nearest + ((dy - 1) * width + dx - 1))
    return np.clip(turned, 0, 1, out=turned)


def _taps(position: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    nearest = np.rint(position)
    weights = np.exp(np.stack([(nearest + d - position) ** 2 for d in (-1, 0, 1)]) / (-2 * _SIGMA**2))
    weights[weights < 1e-6] = 0  # products of such weights would be denormal, and slow for ever after
    return nearest.astype(np.int64), weights / weights.sum(axis=0)
