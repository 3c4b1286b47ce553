"""Partial whitening, which ends each branch."""

import numpy as np
from scipy.linalg import eigh


def fit_whitening(
    values: np.ndarray, count: int, power: float, standardise: bool = False
) -> tuple[np.ndarray, np.ndarray]:
    """A mean and ``count`` principal axes, each scaled by its variance to the ``-power``.

    Full whitening would be a power of 0.5. Stopping short keeps the strongest directions strongest.
    """
    mean = values.mean(axis=0, dtype=np.float64).astype(np.float32)
    deviation = values.std(axis=0)
    scale = (
        deviation + 0.1 * deviation.mean() if standardise else np.full_like(mean, deviation.mean())
    ) + 1e-7
    centred = (values - mean) / scale
    count = min(count, len(values) - 1)
    wide = len(centred) < centred.shape[1]
    variances, axes = eigh(
        (centred @ centred.T if wide else centred.T @ centred) / len(centred), driver="evd"
    )
    floor = 1e-6 * variances[-1] + 1e-6
    variances, axes = np.abs(variances[::-1][:count]), axes[:, ::-1][:, :count]
    if wide:  # those were the axes of the rows; these are the columns'
        axes = centred.T @ axes / np.sqrt(len(centred) * (variances + floor))
    return mean, (axes * (variances + floor) ** -power / scale[:, None]).astype(np.float32)


def damp_changes(axes: np.ndarray, features: np.ndarray, changes: np.ndarray, tolerance: float) -> np.ndarray:
    """Shrink the directions of ``features`` (made by ``axes``) along which ``changes`` are large.

    Whitening magnifies faint directions, and some of those only tell how an image was interpolated.
    This is a Wiener filter against them.
    """
    deviation = features.std(axis=0) + 1e-7
    relative = changes / deviation
    noise, directions = np.linalg.eigh(relative.T @ relative / len(relative))
    damping = (directions / (1 + np.abs(noise) / tolerance)) @ directions.T
    return (axes @ (damping / deviation[:, None] * deviation)).astype(np.float32)
