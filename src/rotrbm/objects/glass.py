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
_ON_TISSUE = 0.75
_DUST = 1 / 16  # of the slide's side: anything narrower may be dust


def share_on_glass(tissue: np.ndarray, labels: np.ndarray, classes: Mapping[int, str]) -> float | None:
    """How much of the outlined area is bare glass, if most classes lie there and not on the tissue; or None.

    ``tissue``, (h, w), is a small map of the slide, and ``labels`` has the numbers of ``classes``.
    """
    from scipy.ndimage import grey_opening, maximum_filter, minimum_filter

    # In a picture from within a section, what is clear is fat or a lumen.
    if border(tissue[None, :, :, None]).mean() > 0.5:
        return None
    rims = maximum_filter(labels, 3) != minimum_filter(labels, 3)
    numbers, owners = np.unique(labels, return_inverse=True)
    owners = owners.reshape(labels.shape)
    count = len(numbers)
    areas = np.bincount(owners.ravel())
    within = np.bincount(owners[tissue], minlength=count) / areas
    rim_lengths = np.bincount(owners[rims], minlength=count)
    along_rim = np.bincount(owners[rims & tissue], minlength=count) / np.maximum(rim_lengths, 1)
    solid = grey_opening(tissue, size=max(3, int(_DUST * max(tissue.shape)) | 1))
    dust = np.sum(tissue & ~solid) / max(np.sum(~solid), 1)
    # An outline that is drawn wide round a biopsy is mostly glass too, but keeps clear of the tissue.
    surrounds = (within > 0.01 + 2 * dust) & (along_rim < within / 2)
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
