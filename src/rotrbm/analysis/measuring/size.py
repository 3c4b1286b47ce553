"""How large the object in an image is: the feature table's ``size``."""

import numpy as np

from ...images import ImageSet
from ...images.fields import read_fields
from .regions import axes_of, labelled_covariances, moments
from .segmentation import blocks, segment

# A pixel's own extent counts where there is no mask, since it may stand for many of the file's.
_PIXEL_VARIANCE = 1 / 12


def sizes(images: ImageSet, rows: np.ndarray, squares: np.ndarray) -> np.ndarray:
    """The major axis of each object at ``rows``, in the file's pixels; 0 if blank.

    Without a mask it is found in ``squares``, the images as a model gets them, so that no file is read again.
    """
    if images.cutouts == "masks":
        distinct, places = np.unique(rows % len(images), return_inverse=True)
        fields = read_fields(images, distinct)
        covariances = [labelled_covariances(field.labels) for field in fields if field.labels is not None]
        return axes_of(np.concatenate(covariances))[places, 1]
    levels = images.backgrounds(squares)[:, 0, 0]
    parts = blocks(np.arange(len(squares)), images.side**2)
    found = (moments(segment(squares[part], levels[part])) for part in parts)
    area, _, covariance = map(np.concatenate, zip(*found, strict=True))
    return (area > 0) * axes_of(covariance + _PIXEL_VARIANCE * np.eye(2))[:, 1] * images.scales_at(rows)


def measured_sizes(images: ImageSet, measurements: dict[str, np.ndarray]) -> np.ndarray | None:
    """What `sizes` would give for all images, if their ``measurements`` are of the very same pixels."""
    if not images.has_files or "major_axis" not in measurements or measurements["unit"][0] != "px":
        return None
    major = measurements["major_axis"]
    if images.cutouts == "masks":
        return major
    if np.any(images.scales_at(slice(None)) != 1):
        return None
    return (measurements["area"] > 0) * np.sqrt(major**2 + 4**2 * _PIXEL_VARIANCE)
