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
    count = max(1, min(count, len(values) - 1))
    wide = len(centred) < centred.shape[1]
    variances, axes = eigh(
        (centred @ centred.T if wide else centred.T @ centred) / len(centred), driver="evd"
    )
    variances, axes = np.abs(variances[::-1][:count]), axes[:, ::-1][:, :count]
    floor = 1e-6 * variances[0] + 1e-6
    if wide:  # those were the axes of the rows; these are the columns'
        axes = centred.T @ axes / np.sqrt(len(centred) * (variances + floor))
    return mean, (axes * (variances + floor) ** -power / scale[:, None]).astype(np.float32)
