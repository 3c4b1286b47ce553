"""How large the object in an image is."""

import numpy as np
from scipy import ndimage

_BLUR = 0.7
_LEAST_CONTRAST = 0.08  # of the image's strongest; low, so that a transparent body counts beside a dark eye
_LEAST_DEVIATIONS = 5


def major_axes(squares: np.ndarray, backgrounds: np.ndarray) -> np.ndarray:
    """The long axis, in pixels, of the ellipse with the same second moments as each object; 0 if blank.

    The object is whatever stands out from the background and from the noise along the border.
    """
    side = squares.shape[1]
    foreground = squares - backgrounds
    strength = np.abs(ndimage.gaussian_filter(foreground, _BLUR, axes=(1, 2))).max(axis=3)
    edge = np.concatenate([strength[:, 0], strength[:, -1], strength[:, :, 0], strength[:, :, -1]], axis=1)
    peak, noise = strength.max(axis=(1, 2)), np.median(edge, axis=1) / 0.6745
    floor = np.clip(_LEAST_DEVIATIONS * noise, _LEAST_CONTRAST * peak, peak / 2)
    # The blurred image keeps specks of noise out, and the sharp one keeps the outline from growing.
    mask = (np.minimum(strength, np.abs(foreground).max(axis=3)) > floor[:, None, None]).astype(np.float32)

    powers = (np.arange(side) - (side - 1) / 2) ** np.arange(3)[:, None]
    moments = powers @ (mask @ powers.T.astype(np.float32))  # entry (i, j) sums row**i * column**j
    area = moments[:, 0, 0]
    m = moments / np.maximum(area, 1)[:, None, None]
    down, across = m[:, 2, 0] - m[:, 1, 0] ** 2, m[:, 0, 2] - m[:, 0, 1] ** 2
    both = m[:, 1, 1] - m[:, 1, 0] * m[:, 0, 1]
    largest = (down + across) / 2 + np.hypot((down - across) / 2, both)
    return np.where(area > 0, 4 * np.sqrt(largest + 1 / 12), 0)
