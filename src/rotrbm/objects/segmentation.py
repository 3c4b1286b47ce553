"""Find the nuclei of a field, fluorescent or stained, by a local threshold and a watershed.

Every length is a share of the nuclei's diameter, and every level a share of their contrast, so one set of
constants serves any magnification, exposure and bit depth. Each result depends on its field alone.
"""

import math
from collections.abc import Mapping
from typing import NamedTuple

import numpy as np
from PIL import Image
from scipy import ndimage

from .._messages import counted, option

_SMALLEST_FIELD = 16  # pixels; a smaller one has no room for a nucleus and its background
_WORKING_DIAMETER = 20  # pixels; a field of larger nuclei is shrunk, which saves time and loses nothing
_DIAMETERS_PER_SIGMA = 2.9  # at the scale where a disc's difference of Gaussians has most energy

# In diameters.
_FINE_BLUR = 0.03
_COARSE_BLUR = 0.12
_BACKGROUND_WIDTH = 2.5
_PEAK_WIDTH = 0.8
_DISTANCE_BLUR = 0.05
_LEAST_NECK = 0.04  # how much narrower than a nucleus its link to another must be, to be cut
_VALLEY_WEIGHT = 0.1  # what a dark line between two nuclei adds to that
_LARGEST_HOLE = 0.3  # squared

# A pixel must pass all four of these.
_OF_PEAK = 0.4  # of the nearest peak, so that dim and bright nuclei are both cut near half their height
_OF_TYPICAL_PEAK = 0.2
_OF_BACKGROUND = 0.2  # a bright background is uneven in proportion
_DEVIATIONS = 4  # of the noise

# An object must have these shares of a typical one's.
_LEAST_TOTAL = 0.06
_LEAST_SLOPE = 0.4  # at its edge
_LEAST_SHARPNESS = 0.6  # that slope over its brightness, which is low for debris that is out of focus
# And whatever the others are like:
_LEAST_AREA = 0.05  # in diameters squared
_LEAST_STEEPNESS = 1.5  # its brightness to a diameter at the edge; a nucleus has about 3, and shading 1

# Outlines beyond these are not to be trusted.
_MOST_CONTACT = 0.25  # the share of all outlines that runs between two objects
_LEAST_FILL = 0.9  # of the ellipse with its second moments, or an object is ragged
_MOST_RAGGED = 0.35  # of all objects' area


class Segmentation(NamedTuple):
    """The nuclei of one field."""

    #: (h, w): 0 for the background, and 1, 2, 3... for the nuclei, from the top down.
    labels: np.ndarray
    #: In pixels, as given or estimated. It is NaN if nothing was there to estimate it from.
    diameter: float
    #: Why the outlines are implausible, in words that follow the field's name, or None.
    doubt: str | None


def find_nuclei(pixels: np.ndarray, diameter: float | None = None) -> Segmentation:
    """The nuclei in one channel, (h, w), or in an RGB picture, (h, w, 3), of any dtype and range.

    They may be bright on dark, or stained on light. ``diameter`` is a typical one's, in pixels.
    """
    nothing = Segmentation(np.zeros(pixels.shape[:2], np.int32), math.nan, None)
    if min(pixels.shape[:2]) < _SMALLEST_FIELD:
        return nothing
    plane, is_bright_field = _bright_on_dark(pixels)
    diameter = diameter or estimate_diameter(plane)
    if math.isnan(diameter) or diameter > max(plane.shape):
        return nothing
    zoom = min(1, max(_WORKING_DIAMETER / diameter, _SMALLEST_FIELD / min(plane.shape)))
    small = _resized(plane, np.rint(zoom * np.array(plane.shape)), Image.Resampling.BILINEAR)
    labels = _outline(small, zoom * diameter)
    if not labels.any():
        return nothing
    doubt = "looks like bright field" if is_bright_field else _doubt(labels)
    return Segmentation(_numbered(_enlarged(labels, plane.shape)), diameter, doubt)


def implausible(doubts: Mapping[str, str], n_fields: int) -> str | None:
    """What to tell the user of the ``doubts`` that some of ``n_fields`` have, by their names."""
    if not doubts:
        return None
    name, doubt = next(iter(doubts.items()))
    return (
        f"The outlines are implausible in {len(doubts):,} of {counted(n_fields, 'field')}: {name} {doubt}. "
        "Bright field and crowded cells need a trained network such as Cellpose, whose masks "
        f"{option('masks')} reads."
    )


def estimate_diameter(plane: np.ndarray) -> float:
    """The size of the bright blobs in ``plane``, from the first clear peak of energy in its scale space.

    Noise has ever less energy at larger scales, so it makes no peak. Later peaks are of clumps and shading.
    """
    level = ndimage.gaussian_filter(plane, 1)
    energies = []
    while min(level.shape) >= 4:
        for sigma in (1, math.sqrt(2)):  # together they double the blur, so that half the pixels can go
            blurred = ndimage.gaussian_filter(level, sigma)
            energies.append(np.sqrt(np.mean(np.maximum(level - blurred, 0) ** 2)))
            level = blurred
        level = level[::2, ::2]
    energy = np.array(energies)
    before, top, after = energy[:-2], energy[1:-1], energy[2:]
    peaks = np.flatnonzero((top > before) & (top >= after))
    # The vertex of the parabola through three levels lies between them.
    offsets = (before - after)[peaks] / (2 * (before - 2 * top + after)[peaks])
    diameters = _DIAMETERS_PER_SIGMA * 2 ** ((peaks + 1 + offsets) / 2)
    # A blob of a third of the field is a tissue, unless nothing else is there. One of half is the lighting.
    for share in (0.3, 0.45):
        fits = diameters < share * min(plane.shape)
        if fits.any():
            heights = top[peaks[fits]]
            return float(diameters[fits][heights >= heights.max() / 2][0])
    return math.nan


def _bright_on_dark(pixels: np.ndarray) -> tuple[np.ndarray, bool]:
    """One plane of bright nuclei, and whether they were dark and colourless, as cells are in bright field."""
    values = np.atleast_3d(pixels).astype(np.float32)
    known = np.isfinite(values)
    if not known.all():
        values[~known] = np.median(values[known]) if known.any() else 0
    sample = values[::2, ::2]
    grey = sample.mean(axis=2)
    darkest, dark, middle, brightest = np.percentile(grey, [0.1, 10, 50, 99.9])
    is_coloured = np.ptp(sample, axis=2).mean() > 0.01 * brightest
    if is_coloured:  # even dense tissue lets light through, where fluorescence is mostly black
        is_lit = middle > 0.25 * brightest > 0
    else:  # the histogram's tail points to the objects, unless bright ones cover most of a black field
        is_lit = dark > 0.2 * brightest > 0 and middle - darkest > 1.5 * (brightest - middle)
    if not is_lit:
        return values.mean(axis=2), False
    # Stains add up in optical density. The offset keeps the noise of black pixels small.
    density = -np.log(np.maximum(values, 0) / brightest + 0.03, dtype=np.float32)
    return density.mean(axis=2), not is_coloured


def _outline(plane: np.ndarray, diameter: float) -> np.ndarray:
    from skimage.morphology import local_maxima, reconstruction
    from skimage.segmentation import watershed

    contrast, peak, mask = _foreground(plane, diameter)
    if not mask.any():
        return mask.astype(np.int32)
    distance = ndimage.distance_transform_edt(mask).astype(np.float32) / diameter
    brightness = np.clip(contrast / np.maximum(peak, 1e-30), 0, 1.2)
    height = _blurred(distance, _DISTANCE_BLUR * diameter)
    height += _VALLEY_WEIGHT * _blurred(brightness, 0.08 * diameter)
    height *= mask
    # Each hill that rises far enough above the pass to a higher one is a nucleus.
    hills = local_maxima(reconstruction(height - _LEAST_NECK, height)) & mask
    labels = watershed(-height, ndimage.label(hills, np.ones((3, 3)))[0], mask=mask)
    return _without_debris(labels, contrast, diameter)


def _foreground(plane: np.ndarray, diameter: float) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """Each pixel's height above the background, that of the peak near it, and whether it is in a nucleus."""
    fine = _blurred(plane, _FINE_BLUR * diameter)
    coarse = _blurred(plane, _COARSE_BLUR * diameter)
    background = ndimage.grey_opening(coarse, _odd(_BACKGROUND_WIDTH * diameter))
    background = ndimage.uniform_filter(background, _odd(diameter))
    low, middle = np.percentile(fine - background, [25, 50])
    noise = np.median(np.abs(fine - coarse)[fine - background <= middle]) / 0.6745
    background += low  # an opening runs along the noise's troughs
    fine -= background
    coarse -= background
    least = np.maximum(_DEVIATIONS * noise, _OF_BACKGROUND * (background - background.min()))
    peak = ndimage.maximum_filter(coarse, _odd(_PEAK_WIDTH * diameter))
    tops = coarse[(coarse == peak) & (coarse > least)]
    if not len(tops):
        return fine, peak, np.zeros(plane.shape, bool)
    # By count, faint specks would outnumber the nuclei, and by height, a few dead cells would outweigh them.
    typical = _weighted_median(tops, np.sqrt(tops))
    peak = ndimage.uniform_filter(peak, _odd(_PEAK_WIDTH * diameter / 2))
    mask = fine > np.maximum(_OF_PEAK * peak, np.maximum(least, _OF_TYPICAL_PEAK * typical))
    gaps = ndimage.label(~mask)[0]
    is_hole = np.bincount(gaps.ravel()) < _LARGEST_HOLE * diameter**2
    return fine, peak, mask | is_hole[gaps]


def _without_debris(labels: np.ndarray, contrast: np.ndarray, diameter: float) -> np.ndarray:
    """Leave out shading, and the objects that are much smaller, fainter or more blurred than most."""
    areas = np.bincount(labels.ravel())
    totals = np.bincount(labels.ravel(), contrast.ravel())
    means = np.maximum(totals / np.maximum(areas, 1), 1e-30)
    edge = (labels > 0) & ~ndimage.binary_erosion(labels, border_value=1)
    lengths = np.bincount(labels[edge], minlength=len(areas))
    enclosed = lengths == 0  # by other nuclei, so that it has no edge to judge

    def slopes_of(plane: np.ndarray) -> np.ndarray:
        down, across = np.gradient(plane)
        return np.bincount(labels[edge], np.hypot(down[edge], across[edge]), len(areas)) / np.maximum(
            lengths, 1
        )

    keep = enclosed | (
        slopes_of(_blurred(contrast, _COARSE_BLUR * diameter)) >= _LEAST_STEEPNESS * means / diameter
    )
    keep &= areas >= _LEAST_AREA * diameter**2
    keep[0] = False
    if not keep.any():
        return np.zeros_like(labels)
    slopes = slopes_of(contrast)
    keep &= enclosed | (slopes / means >= _LEAST_SHARPNESS * np.median((slopes / means)[keep]))
    typical_slope = _weighted_median(slopes[keep], areas[keep])
    keep &= totals >= _LEAST_TOTAL * _weighted_median(totals[keep], areas[keep])
    keep &= enclosed | (slopes >= _LEAST_SLOPE * typical_slope)
    return np.where(keep[labels], labels, 0)


def _doubt(labels: np.ndarray) -> str | None:
    """Nuclei are roughly elliptical, and most of their outline borders on background."""
    one = np.concatenate([labels[1:], labels[:, 1:]], axis=None)
    other = np.concatenate([labels[:-1], labels[:, :-1]], axis=None)
    sides = np.sum(one > 0, where=one != other) + np.sum(other > 0, where=one != other)
    if 2 * np.sum((one != other) & (one > 0) & (other > 0)) > _MOST_CONTACT * sides:
        return "is crowded with objects that touch"
    rows, columns = np.nonzero(labels)
    _, owners, areas = np.unique(labels[rows, columns], return_inverse=True, return_counts=True)
    y, x = (places - (np.bincount(owners, places) / areas)[owners] for places in (rows, columns))
    yy, xx, xy = (np.bincount(owners, product) / areas for product in (y * y, x * x, y * x))
    ellipses = 4 * np.pi * np.sqrt((yy + 1 / 12) * (xx + 1 / 12) - xy**2)  # 1/12 is a pixel's own variance
    if np.average(areas < _LEAST_FILL * ellipses, weights=areas) > _MOST_RAGGED:
        return "has objects that are too ragged to be nuclei"
    return None


def _enlarged(labels: np.ndarray, shape: tuple[int, ...]) -> np.ndarray:
    """``labels`` at the field's own ``shape``, with smooth outlines."""
    if labels.shape == shape:
        return labels
    grown = np.where(labels > 0, labels, ndimage.maximum_filter(labels, 3)).astype(np.int32)
    inside = _resized((labels > 0).astype(np.float32), shape, Image.Resampling.BICUBIC) > 0.5
    return _resized(grown, shape, Image.Resampling.NEAREST) * inside


def _numbered(labels: np.ndarray) -> np.ndarray:
    """The same objects, numbered from 1 in the order of their first pixels."""
    numbers, first = np.unique(labels[labels > 0], return_index=True)
    lookup = np.zeros(labels.max() + 1, np.int32)
    lookup[numbers[np.argsort(first)]] = np.arange(1, len(numbers) + 1)
    return lookup[labels]


def _resized(plane: np.ndarray, shape: np.ndarray | tuple[int, ...], how: Image.Resampling) -> np.ndarray:
    return np.asarray(Image.fromarray(plane).resize((int(shape[1]), int(shape[0])), how))


def _blurred(plane: np.ndarray, sigma: float) -> np.ndarray:
    """A Gaussian blur that is at least wide enough to take the grain of single pixels away."""
    return ndimage.gaussian_filter(plane, max(sigma, 0.6), truncate=3)


def _odd(width: float) -> int:
    return 2 * int(width / 2) + 1


def _weighted_median(values: np.ndarray, weights: np.ndarray) -> float:
    return float(np.quantile(values, 0.5, weights=weights, method="inverted_cdf"))
