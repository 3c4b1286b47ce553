"""Crop, pad and resize about the exact centre, so that all three commute with quarter turns."""

from functools import lru_cache

import numpy as np


def central(pixels: np.ndarray, side: int | None) -> np.ndarray:
    """The central ``side`` pixels of ``(n, h, w, c)``, or one more where they would be off centre."""
    if side is None:
        return pixels
    height, width = pixels.shape[1:3]
    top, left = max(0, (height - side) // 2), max(0, (width - side) // 2)
    return pixels[:, top : height - top, left : width - left]


@lru_cache(maxsize=256)
def _weights(length: int, size: int, scale: float) -> np.ndarray:
    """The ``(size, length)`` matrix of a triangle filter; what its rows lack of 1 falls on padding.

    No weight is negative, so nothing overshoots.
    """
    half_frame = size * scale / 2
    padding = max(0, int(np.ceil(half_frame - length / 2)))
    sources = np.arange(-padding, length + padding) - (length - 1) / 2
    targets = (np.arange(size) - (size - 1) / 2) * scale
    weights = np.maximum(0, 1 - np.abs(targets[:, None] - sources) / max(scale, 1))
    weights[:, np.abs(sources) > half_frame + 1e-6] = 0
    weights /= weights.sum(axis=1, keepdims=True)
    return weights[:, padding : padding + length].astype(np.float32)


def resample(pixels: np.ndarray, shape: tuple[int, ...], scale: float, background: np.ndarray) -> np.ndarray:
    """Centre ``(n, h, w, c)`` on ``background`` ``(n, c)``, with ``scale`` pixels to each new one."""
    level = background[:, :, None, None]
    planes = np.subtract(pixels.transpose(0, 3, 1, 2), level, order="C")
    rows, columns = _weights(pixels.shape[1], shape[0], scale), _weights(pixels.shape[2], shape[1], scale)
    return np.clip(rows @ planes @ columns.T + level, 0, 1).transpose(0, 2, 3, 1)
