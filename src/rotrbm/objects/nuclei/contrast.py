"""What the finder's network is shown: how far each pixel stands out from the background near it.

Planes are (..., channels, h, w), with one channel or with red, green and blue. Each step treats the four
directions alike, so that a turned field gives turned planes.
"""

import numpy as np
from scipy import ndimage

from ..._planes import block_means, extreme_of_neighbours

#: The network knows nuclei of about this many pixels across best.
WORKING_DIAMETER = 18
#: The background is judged on squares of this many pixels a side, which averages the noise away.
BLOCK = 4
_BACKGROUND_BLOCKS = 25  # anything wider, about five nuclei, is background
_BLACK = 0.03  # of white; it keeps the noise of black pixels small in the logarithm


def without_stuck_pixels(planes: np.ndarray) -> np.ndarray:
    """No pixel is left above or below all four of its neighbours. Resampling would smear it into a blob."""
    capped = np.minimum(planes, extreme_of_neighbours(planes, np.maximum))
    return np.maximum(capped, extreme_of_neighbours(planes, np.minimum), out=capped)


def optical_density(planes: np.ndarray, white: float) -> np.ndarray:
    """Stains add up in optical density, and uneven light becomes a mere offset there."""
    return -np.log(np.maximum(planes, 0) / np.float32(white) + np.float32(_BLACK))


def above_background(planes: np.ndarray, data: np.ndarray | None = None) -> np.ndarray:
    """The planes less their opening, which follows shading and steps but passes under the nuclei.

    Where there is no ``data``, the result is 0, and the background is judged without those pixels.
    """
    if data is None or data.all():
        return planes - _opening(block_means(planes, BLOCK))
    means = block_means(np.where(data, planes, np.inf), BLOCK)
    contrast = planes - _opening(means)
    return np.where(data & np.isfinite(contrast), contrast, 0)


def _opening(means: np.ndarray) -> np.ndarray:
    """The background of block ``means``, which are infinite where they are unknown, for each pixel."""
    axes = (-2, -1)
    lowest = ndimage.minimum_filter(means, _BACKGROUND_BLOCKS, mode="nearest", axes=axes)
    lowest[np.isinf(means)] = -np.inf
    background = ndimage.maximum_filter(lowest, _BACKGROUND_BLOCKS, mode="nearest", axes=axes)
    background[np.isinf(background)] = 0
    background = ndimage.uniform_filter(background, 3, axes=axes)
    return background.repeat(BLOCK, axis=-1).repeat(BLOCK, axis=-2)


def peaks_of(contrast: np.ndarray, data: np.ndarray) -> tuple[np.ndarray, float]:
    """The heights of the local maxima of (channels, h, w) ``contrast``, and the deviation of its noise."""
    grey = contrast.mean(axis=0)
    means = block_means(grey, BLOCK)
    known = block_means(data, BLOCK) == 1
    if not known.any():
        return np.zeros(0), 0
    is_peak = known & (means == ndimage.maximum_filter(means, 5))
    # Noise is judged where the field is darker than usual, since nuclei have a grain of their own.
    quiet = known & (means <= np.median(means[known]))
    residual = grey - means.repeat(BLOCK, axis=1).repeat(BLOCK, axis=0)
    return means[is_peak], float(np.sqrt(np.median(block_means(residual**2, BLOCK)[quiet])))


def network_input(contrast: np.ndarray, level: float, stained: bool) -> np.ndarray:
    """Four planes of (channels, h, w) ``contrast``: its strength, two of its hue, and whether it is a stain.

    ``level`` is a typical nucleus's contrast. The scale is logarithmic above a quarter of that, so that
    dim nuclei show beside bright ones, and a wrong ``level`` does little harm.
    """
    compressed = np.arcsinh(contrast * np.float32(4 / level)) / 2
    np.clip(compressed, -3, 3, out=compressed)
    planes = np.zeros((4, *contrast.shape[1:]), np.float32)
    planes[0] = compressed.mean(axis=0)
    if len(contrast) == 3:
        planes[1] = 2 * (compressed[0] - compressed[1])
        planes[2] = 2 * (compressed[2] - compressed[1])
    planes[3] = stained
    return planes
