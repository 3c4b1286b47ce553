"""Whether the regions that were outlined on a slide have missed its tissue.

Such outlines are loose, and follow no edge that `registration` could match.
"""

import re
from collections.abc import Mapping

import numpy as np

from .._border import border
from .registration import TURNS, correlation, turned

# Classes that are drawn on glass on purpose, or that look like it from afar.
_BLANK_CLASS = re.compile(r"glas|back|\bbg\b|blank|empty|white|ignore|fat|adip|lumen|muc", re.IGNORECASE)
_TOLERANCE = (0.005, 0.03)  # glass varies by its noise, within these shares of the brightest level
_GAP = 1 / 24  # of the slide's side: a narrower gap, such as a fat cell, belongs to the tissue
_ON_TISSUE = 0.75


def share_on_glass(pixels: np.ndarray, labels: np.ndarray, classes: Mapping[int, str]) -> float | None:
    """How much of the outlined area is bare glass, if most classes lie there and not on the tissue; or None.

    ``pixels``, (h, w, c), is a small picture of the slide, and ``labels`` has the numbers of ``classes``.
    """
    from scipy.ndimage import maximum_filter, minimum_filter

    tissue = _tissue(pixels)
    if tissue is None:
        return None
    rims = maximum_filter(labels, 3) != minimum_filter(labels, 3)
    numbers, owners = np.unique(labels, return_inverse=True)
    owners = owners.reshape(labels.shape)
    count = len(numbers)
    areas = np.bincount(owners.ravel())
    within = np.bincount(owners[tissue], minlength=count) / areas
    rim_lengths = np.bincount(owners[rims], minlength=count)
    along_rim = np.bincount(owners[rims & tissue], minlength=count) / np.maximum(rim_lengths, 1)
    # An outline that is drawn wide round a biopsy is mostly glass too, but keeps clear of the tissue.
    surrounds = (within > 0.01) & (along_rim < within / 2)
    names = np.array([classes.get(number, "") for number in numbers.tolist()])
    judged = (numbers > 0) & [not _BLANK_CLASS.search(name) for name in names]
    astray = judged & (within < 0.5) & ~surrounds

    _, kinds = np.unique(names[judged], return_inverse=True)
    class_astray = 2 * np.bincount(kinds, (areas * astray)[judged]) > np.bincount(kinds, areas[judged])
    if 2 * class_astray.sum() <= len(class_astray):
        return None
    # Scattered cells leave any outline mostly bare, wherever it is put.
    body = astray[owners].astype(np.float32)
    elsewhere = [correlation(tissue, body).max(), *(np.sum(turned(body, turn)[tissue]) for turn in TURNS)]
    if max(elsewhere) < _ON_TISSUE * body.sum():
        return None
    return float(np.mean(~tissue[labels > 0]))


def _tissue(pixels: np.ndarray) -> np.ndarray | None:
    """What differs from the glass, or the dark, that lines most of a picture's edge; None if nothing does."""
    from scipy.ndimage import grey_closing

    values = np.nan_to_num(pixels.astype(np.float32), posinf=0, neginf=0)
    edge = border(values[None])[0]
    level = np.median(edge, axis=0)
    noise = 1.5 * np.median(np.abs(edge - level), axis=0)
    darkest, brightest = np.percentile(values, [1, 99], axis=(0, 1))
    tolerance = np.clip(5 * noise, *np.outer(_TOLERANCE, np.abs(brightest)))
    differs = np.any(np.abs(values - level) > tolerance, axis=2)
    is_extreme = np.all(level >= 0.9 * brightest) or np.all(level <= darkest + tolerance)
    if not is_extreme or border(differs[None, :, :, None]).mean() > 0.5:
        return None
    gap = int(_GAP * max(differs.shape)) | 1
    return np.asarray(grey_closing(differs, size=(gap, gap)))
