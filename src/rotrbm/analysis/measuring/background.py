"""The background under each object: a smooth surface through the parts of a field that show nothing.

Cells may cover nearly all of a field, so a low quantile of what lies near an object would be cytoplasm. The
background is known by being even, and is carried from there under the cells.
"""

import numpy as np
from scipy import ndimage

from ..._planes import block_means

_PATCH = 8  # the side of the squares whose means show the background, free of noise
_EMPTIEST = 0.05  # the quantile of the means that is background, if no part of a field is bare
_BARE = 0.3  # and that of the even squares, of which some are dim cytoplasm
_EVEN = 2.0  # times the roughness of the smoothest twentieth of the squares
_FEWEST = 24  # squares that can carry a surface
_MOST_FITTED = 1500
_ROUNDS = 20
_PENALTY = 0.004  # on slope and curvature, which keeps the surface flat where few places show it
_CLIPPED = 0.15  # of the background's pixels, at its lowest value
_NEARBY = 3  # squares


def backgrounds(plane: np.ndarray, is_free: np.ndarray, places: np.ndarray) -> np.ndarray:
    """The background of bright objects in an (h, w) ``plane``, at the rows and columns ``places``, (n, 2).

    Only the pixels where ``is_free`` is set count. Without any, the result is NaN.
    """
    means = block_means(np.where(is_free, plane, np.nan), _PATCH, dtype=np.float64)
    known = np.isfinite(means)
    if known.sum() < _FEWEST:
        values = means[known] if known.any() else plane[is_free]
        return np.full(len(places), np.quantile(values, _EMPTIEST) if len(values) else np.nan)
    surface = _through_bare_parts(means)
    if surface is None:
        surface = _quantile_surface(means, known, _EMPTIEST)
    surface -= _lift_of_clipping(plane, means <= surface + 1e-6 * np.abs(surface))
    return ndimage.map_coordinates(surface, (places.T + 0.5) / _PATCH - 0.5, order=1, mode="nearest")


def _patches(plane: np.ndarray) -> np.ndarray:
    """The whole squares, as (rows, side, columns, side)."""
    rows, columns = (side // _PATCH for side in plane.shape)
    return plane[: rows * _PATCH, : columns * _PATCH].reshape(rows, _PATCH, columns, _PATCH)


def _lift_of_clipping(plane: np.ndarray, bare: np.ndarray) -> float:
    """Noise that is cut off at 0 raises the mean of the ``bare`` squares, but not their median."""
    rows, columns = (axis[:: 1 + len(axis) // _MOST_FITTED] for axis in np.nonzero(bare))
    levels, counts = np.unique(_patches(plane)[rows, :, columns], return_counts=True)
    if not len(levels) or counts[0] < _CLIPPED * counts.sum():
        return 0
    median = np.interp(counts.sum() / 2, np.cumsum(counts) - counts / 2, levels)
    return max(0, float(np.average(levels, weights=counts) - median))


def _through_bare_parts(means: np.ndarray) -> np.ndarray | None:
    """The surface through the even squares, or None if those are too few, or lie above a third of all."""
    roughness = _roughness(means)
    judged = np.isfinite(roughness)
    if judged.sum() < _FEWEST:
        return None
    even = roughness <= _EVEN * np.quantile(roughness[judged], 0.05)
    surface = _quantile_surface(means, even, _BARE)
    residuals = means - surface
    tolerance = 3 * np.median(roughness[even]) + 1e-6 * np.abs(surface).max()
    tolerance = max(tolerance, 3 * np.median(np.abs(residuals[even])))
    bare = np.abs(residuals) <= tolerance
    # Even cytoplasm has little above it. A background has its cells, and may have a shadow or a pen's stroke.
    if np.sum(residuals < -tolerance) > np.sum(residuals >= -tolerance) / 2:
        return None
    # What a quadratic cannot follow, such as the frames of a mosaic, is taken from the squares nearby.
    weights = ndimage.gaussian_filter(1.0 * (bare & even), _NEARBY)
    sums = ndimage.gaussian_filter(np.where(bare & even, residuals, 0), _NEARBY)
    usual = np.median(residuals[bare & even])
    return surface + (sums + 0.02 * usual) / (weights + 0.02)


def _roughness(means: np.ndarray) -> np.ndarray:
    """How far each square's neighbours are from lying on a slope with it. It is NaN without neighbours."""
    padded = np.pad(means, 1, constant_values=np.nan)
    pairs = [
        padded[1:-1, :-2] + padded[1:-1, 2:],
        padded[:-2, 1:-1] + padded[2:, 1:-1],
        padded[:-2, :-2] + padded[2:, 2:],
        padded[:-2, 2:] + padded[2:, :-2],
    ]
    bends = np.abs(np.stack(pairs) / 2 - means)
    counts = np.isfinite(bends).sum(axis=0)
    return np.nansum(bends, axis=0) / np.where(counts > 1, counts, np.nan)


def _quantile_surface(means: np.ndarray, chosen: np.ndarray, share: float) -> np.ndarray:
    """The quadratic under which ``share`` of the ``chosen`` squares lie, by reweighted least squares."""
    y, x = np.meshgrid(*(np.linspace(-1, 1, side) for side in means.shape), indexing="ij")
    terms = np.stack([np.ones_like(x), x, y, x * x, x * y, y * y], axis=-1)
    step = 1 + chosen.sum() // _MOST_FITTED
    design = terms[chosen][::step]
    values = means[chosen][::step]
    level = np.quantile(values, share)
    spread = np.abs(values - level).mean()
    if not spread:
        return np.full(means.shape, level)
    residuals = values = (values - level) / spread
    coefficients = np.ones(6)
    for least in np.geomspace(0.3, 1e-3, _ROUNDS):
        weights = np.where(residuals > 0, share, 1 - share) / np.maximum(np.abs(residuals), least)
        penalties = _PENALTY * len(values) / np.maximum(np.abs(coefficients), least)
        penalties[0] = 0
        weighted = design.T * weights
        coefficients = np.linalg.solve(weighted @ design + np.diag(penalties), weighted @ values)
        residuals = values - design @ coefficients
    # Far from all the squares, a quadratic soon runs away.
    fitted = design @ coefficients
    room = np.ptp(fitted) / 2
    return level + spread * np.clip(terms @ coefficients, fitted.min() - room, fitted.max() + room)
