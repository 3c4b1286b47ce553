"""Partial whitening, which ends each branch."""

from ..backend import Array, Backend


def fit_whitening(
    values: Array, count: int, power: float, standardise: bool, backend: Backend
) -> tuple[Array, Array]:
    """A mean and ``count`` principal axes, each scaled by its variance to the ``-power``.

    Full whitening would be a power of 0.5. Stopping short keeps the strongest directions strongest.
    """
    xp, n = backend.xp, len(values)
    mean = xp.astype(xp.sum(values, axis=0, dtype=backend.widest) / n, xp.float32)
    centred = values - mean
    deviation = xp.sqrt(xp.mean(centred * centred, axis=0))
    scale = (deviation + 0.1 * xp.mean(deviation) if standardise else 0 * mean + xp.mean(deviation)) + 1e-7
    centred /= scale
    wide = n < centred.shape[1]
    moments = (centred @ centred.T if wide else centred.T @ centred) / n
    count = min(count, n - 1, len(moments))
    variances, axes = backend.leading_eigenvectors(moments, max(count, 1))
    floor = 1e-6 * variances[0] + 1e-6
    variances, axes = xp.abs(variances[:count]), axes[:, :count]
    if wide:  # those were the axes of the rows; these are the columns'
        axes = centred.T @ axes / xp.sqrt(n * (variances + floor))
    return mean, axes * (variances + floor) ** -power / scale[:, None]


def damp_changes(axes: Array, features: Array, changes: Array, tolerance: float, backend: Backend) -> Array:
    """Shrink the directions of ``features`` (made by ``axes``) along which ``changes`` are large.

    Whitening magnifies faint directions, and some of those only tell how an image was interpolated.
    This is a Wiener filter against them.
    """
    if not axes.shape[1]:
        return axes
    xp = backend.xp
    deviation = xp.std(features, axis=0) + 1e-7
    relative = xp.astype(changes / deviation, backend.widest)  # a constant feature makes it huge
    noise, directions = backend.leading_eigenvectors(relative.T @ relative / len(relative), axes.shape[1])
    damping = (directions / (1 + xp.abs(noise) / tolerance)) @ directions.T
    return axes @ xp.astype(damping / deviation[:, None] * deviation, xp.float32)
