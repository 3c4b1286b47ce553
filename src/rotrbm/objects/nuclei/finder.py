"""Find the nuclei of a field, fluorescent or stained, with the network that comes with the package.

A first look at a part of the field tells the nuclei's size and contrast. The field is then brought to the
scale that the network knows best, and outlined a window at a time.
"""

import math
from collections.abc import Mapping, Sequence
from functools import cache, lru_cache
from importlib import resources
from typing import NamedTuple

import numpy as np
from safetensors.numpy import load

from ..._messages import counted, option
from ..._parallel import ordered_map
from ...convnet import FixedLayers
from ..lighting import is_coloured, is_transmitted, sample_of
from .contrast import WORKING_DIAMETER, network_input, peaks_of
from .instances import separate
from .patches import Patch, Patches, patch_of
from .unet import unet
from .windows import Window, windows_of

_SMALLEST_FIELD = 16  # pixels; a smaller one has no room for a nucleus and its background
_OUTLINED_DIAMETERS = (15, 20)  # nuclei outside this range are resampled to its nearer end
_LARGEST_ZOOM = 3  # more would cost much, and show nothing new
_TOLD_DIAMETERS = (6, 60)  # the network tells the size of these well
_FIRST_ZOOMS = (0.5, 1, 0.125)  # each is tried if those before it show no nucleus
_WIDEST = 0.45  # of the field; a wider blob is its lighting
_SURVEY_SIDE = 192
_SURVEYED_WINDOWS = 6  # at most
_SURVEYED_SHARE = 0.25  # of the windows, at least
_ENOUGH_NUCLEI = 25
# Middles are about a quarter of nuclei. With far fewer, the network is unsure what it sees, and of its size.
_LEAST_MIDDLES = 0.08
_LEAST_DENSITY = 0.25  # a stain is never taken to be fainter than this, or glass would show nuclei
_LEAST_DEVIATIONS = 4  # of the noise


class Segmentation(NamedTuple):
    """The nuclei of one field."""

    patches: Patches
    #: In pixels, as given or estimated. It is NaN if nothing was there to estimate it from.
    diameter: float
    #: Why the outlines are implausible, in words that follow the field's name, or None.
    doubt: str | None

    @property
    def labels(self) -> np.ndarray:
        """(h, w), drawn anew: 0 for the background, and 1, 2, 3... for the nuclei, from the top down."""
        return self.patches.labels(0, self.patches.shape[0])


class _Survey(NamedTuple):
    diameter: float  # of a typical nucleus, in the field's pixels; NaN if none was seen
    level: float  # its contrast


def find_nuclei(
    pixels: np.ndarray, diameter: float | None = None, transmitted: bool | None = None
) -> Segmentation:
    """The nuclei in one channel, (h, w), or in an RGB picture, (h, w, 3), of any dtype and range.

    ``diameter`` is a typical one's, in pixels. ``transmitted`` says whether they are dark on light, as
    stained nuclei are. Both are judged from the field if they are not given.
    """
    pixels = np.atleast_3d(pixels)
    shape = pixels.shape[:2]
    if min(shape) < _SMALLEST_FIELD or (diameter or 0) > max(shape):
        return _nothing(shape)
    if transmitted is None:
        transmitted = is_transmitted(pixels)
    white = None
    in_colour = True
    if transmitted:
        values = sample_of(pixels).reshape(-1, pixels.shape[2])
        values = values[np.isfinite(values).all(axis=1)]
        white = float(np.percentile(values, 99)) if len(values) else 0
        if white <= 0:
            return _nothing(shape)
        in_colour = is_coloured(values)

    survey = _survey(pixels, white, _zoom_for(diameter)) if diameter else _search(pixels, white)
    diameter = diameter or survey.diameter
    if math.isnan(diameter) or not survey.level:
        return _nothing(shape)

    def outline(window: Window) -> Patch:
        return _outline(pixels, white, window, _Survey(diameter, survey.level))

    patches = list(ordered_map(outline, windows_of(shape, _zoom_for(diameter))))
    count = sum(len(patch.numbers) for patch in patches)
    if not count:
        return _nothing(shape)
    doubted = [patch for patch in patches if patch.doubt]
    doubt = doubted[0].doubt if 2 * sum(len(patch.numbers) for patch in doubted) > count else None
    return Segmentation(Patches(patches, shape), diameter, doubt if in_colour else "looks like bright field")


def implausible(doubts: Mapping[str, str], n_fields: int) -> str | None:
    """What to tell the user of the ``doubts`` that some of ``n_fields`` have, by their names."""
    if not doubts:
        return None
    name, doubt = next(iter(doubts.items()))
    return (
        f"The outlines are implausible in {len(doubts):,} of {counted(n_fields, 'field')}: {name} {doubt}. "
        f"For a stain, give the colour picture with {option('find', 'all')}. Bright field and whole cells "
        f"need a network that was trained on them, such as Cellpose, whose masks {option('masks')} reads."
    )


@cache
def _layers() -> FixedLayers:
    return FixedLayers(load((resources.files(__package__) / "weights.safetensors").read_bytes()))


def _nothing(shape: tuple[int, ...]) -> Segmentation:
    return Segmentation(Patches([], shape), math.nan, None)


def _zoom_for(diameter: float) -> float:
    return min(float(np.clip(diameter, *_OUTLINED_DIAMETERS)) / diameter, _LARGEST_ZOOM)


def _maps(contrast: np.ndarray, data: np.ndarray, level: float, stained: bool) -> np.ndarray:
    maps = unet(network_input(contrast, level, stained)[None], _layers())[0]
    maps[0, ~data] = -1
    return maps


def _search(pixels: np.ndarray, white: float | None) -> _Survey:
    """Survey the field at one zoom after another, until one shows nuclei of a possible size."""
    for zoom in _FIRST_ZOOMS:
        survey = _refined(pixels, white, zoom)
        if survey.diameter <= _WIDEST * min(pixels.shape[:2]):
            return survey
    return survey._replace(diameter=math.nan)


def _refined(pixels: np.ndarray, white: float | None, zoom: float) -> _Survey:
    """The survey at ``zoom``, or at a better one if the nuclei are too large or too small to size there."""
    survey = _survey(pixels, white, zoom)
    smallest, largest = _TOLD_DIAMETERS
    for _ in range(2):
        if math.isnan(survey.diameter) or smallest <= zoom * survey.diameter <= largest:
            break
        zoom = min(WORKING_DIAMETER / survey.diameter, 2)
        again = _survey(pixels, white, zoom)
        survey = survey if math.isnan(again.diameter) else again
    return survey


def _survey(pixels: np.ndarray, white: float | None, zoom: float) -> _Survey:
    """What the network sees at ``zoom``, in some typical windows."""
    windows = windows_of(pixels.shape, zoom, _SURVEY_SIDE, overlap=0)
    contrast_in = lru_cache(_SURVEYED_WINDOWS)(lambda window: window.contrast(pixels, white))
    peaks, noises = zip(*ordered_map(lambda window: peaks_of(*contrast_in(window)), windows), strict=True)
    least = _least_level(pixels, noises) if white is None else _LEAST_DENSITY
    level = _typical_peak(np.concatenate(peaks), least)
    if not level:
        return _Survey(math.nan, 0)

    diameters = np.zeros(0)  # these two have a value for each pixel in the middle of a nucleus
    levels = np.zeros(0)
    seen = 0.0
    covered = 0
    for count, row in enumerate(_typical_first(peaks, level)[:_SURVEYED_WINDOWS], 1):
        window = windows[row]
        contrast, data = contrast_in(window)
        inside, depth, size = _maps(contrast, data, level, white is not None)
        diameter = WORKING_DIAMETER * np.exp(size)
        middle = (inside > 0) & (depth > 0)
        diameters = np.append(diameters, diameter[middle] / math.sqrt(window.rows.zoom * window.columns.zoom))
        levels = np.append(levels, contrast.mean(axis=0)[middle])
        covered += int(np.count_nonzero(inside > 0))
        seen += np.sum(4 / np.pi / diameter[inside > 0] ** 2)
        if seen > _ENOUGH_NUCLEI and count >= _SURVEYED_SHARE * len(windows):
            break
    if len(diameters) <= _LEAST_MIDDLES * covered:
        return _Survey(math.nan, level)
    # By area, a piece of debris would outweigh the nuclei, and by count, so would specks.
    weights = diameters**-1.5
    level = max(_weighted_median(levels, weights), least)
    return _Survey(_weighted_median(diameters, weights), level)


def _typical_first(peaks: Sequence[np.ndarray], level: float) -> np.ndarray:
    """The windows that have these ``peaks``, in the order to look at them.

    The fullest may hold a heap of debris, and in a sparse field most hold nothing. So the first is the one
    in which the median peak lies, if the windows are ordered by how many they have.
    """
    fullness = np.array([np.minimum(heights / level, 1) @ (heights > level / 3) for heights in peaks])
    typical = _weighted_median(fullness, fullness) if fullness.any() else 0
    return np.argsort(np.abs(fullness - typical) + (fullness == 0) * typical, kind="stable")


def _least_level(pixels: np.ndarray, noises: Sequence[float]) -> float:
    """The faintest that a field's nuclei can be, or its noise would be magnified into nuclei."""
    noise = float(np.median([noise for noise in noises if noise] or [0]))
    if pixels.dtype.kind in "iu":
        noise = max(noise, 1)  # a smooth field still has the steps of its whole numbers
    return _LEAST_DEVIATIONS * noise


def _typical_peak(peaks: np.ndarray, least: float) -> float:
    """A first guess at a nucleus's contrast, which is no less than ``least``."""
    clear = peaks[peaks > least]
    if not len(clear):
        return least
    # By count, faint specks would outnumber the nuclei, and by height, some debris would outweigh them.
    return max(0.8 * _weighted_median(clear, np.sqrt(clear)), least)


def _outline(pixels: np.ndarray, white: float | None, window: Window, survey: _Survey) -> Patch:
    maps = _maps(*window.contrast(pixels, white), survey.level, white is not None)
    inside, depth = window.to_field(maps[:2])
    labels = separate(inside, depth, survey.diameter)
    return patch_of(labels, window, pixels.shape[1])


def _weighted_median(values: np.ndarray, weights: np.ndarray) -> float:
    return float(np.quantile(values, 0.5, weights=weights, method="inverted_cdf"))
