"""Telling apart the microscopes of one folder by their light.

The light is the colour of the glass between the cells. No treatment and no class changes it, so a folder may
be divided by it, which it must not be by its stain.
"""

from dataclasses import dataclass

import numpy as np
from scipy.spatial.distance import cdist

from .maps import ColourMap

_BRIGHTEST = 0.95
# Pictures of one light lie this close to a few others, in units of white.
_NEAR = 0.04
_N_NEAR = 5


def lights_of(pixels: np.ndarray) -> np.ndarray:
    """The red, green and blue of the brightest part of each of (n, h, w, 3) ``pixels``."""
    return np.quantile(pixels.reshape(len(pixels), -1, 3), _BRIGHTEST, axis=1)


def by_light(lights: np.ndarray, least: int) -> list[np.ndarray]:
    """The rows of each cluster of at ``least`` so many ``lights``, which a gap sets apart from the others."""
    from sklearn.cluster import DBSCAN

    numbers = DBSCAN(_NEAR, min_samples=_N_NEAR).fit_predict(lights)
    clusters = [np.flatnonzero(numbers == number) for number in range(numbers.max() + 1)]
    return [rows for rows in clusters if len(rows) >= least]


@dataclass(frozen=True, eq=False)
class MapsByLight:
    """Gives an image the map of the sampled image whose light is nearest to its own."""

    maps: tuple[ColourMap, ...]
    lights: np.ndarray
    #: For each of the ``lights``, the number of its map, or -1 for none.
    numbers: np.ndarray

    def __call__(self, pixels: np.ndarray) -> np.ndarray:
        numbers = self.numbers[cdist(lights_of(pixels), self.lights).argmin(axis=1)]
        result = pixels.copy()
        for number in np.unique(numbers[numbers >= 0]):
            result[numbers == number] = self.maps[number](pixels[numbers == number])
        return result

    @property
    def share(self) -> float:
        """Of the sample, how much is changed."""
        return float(np.mean(self.numbers >= 0))
