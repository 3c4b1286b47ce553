"""Notice cut-outs that show nothing, the usual sign of coordinates or masks that belong elsewhere."""

import math
from typing import NamedTuple

import numpy as np

from .._messages import blame, option, warn
from ..objects.cutouts import colours, field_of
from ..objects.lighting import data_of, sample_of
from .catalog import Catalog

_FIELDS = 5
_OBJECTS = 16
_GRID = 4
_ROWS = 32  # of a field, along which its noise is measured
_NOISE_RATIO = 4  # block means that vary this many times more than noise would make them show something
_STRAY_SIGMAS = 5
_FAINT = 0.15  # of the contrast of the field's objects


class _Contrast(NamedTuple):
    """For each channel of a field."""

    level: np.ndarray  # the median
    usual: np.ndarray  # how far from it a twentieth of the pixels are, which dirt does not cover
    clear: np.ndarray  # a pixel that is this far from it shows something
    is_flat: bool


def warn_if_blank(catalog: Catalog, cutouts: str) -> None:
    """Look at a few objects of a few fields."""
    blank = []
    entries = [entry for entry in catalog.entries if entry.count]
    for entry in entries[:: math.ceil(len(entries) / _FIELDS)]:
        assert entry.objects is not None
        # Of a stack only the first page is looked at, so that one field is decoded.
        page = int(entry.objects.pages[0])
        rows = np.flatnonzero(entry.objects.pages == page)
        with blame(entry.file.name):
            pages = catalog.open(entry.file, entry.hints)
            contrast = _contrast(colours(field_of(pages, page))[0])
            for cut in entry.objects.cut(pages, rows[:: math.ceil(len(rows) / _OBJECTS)], catalog.open):
                blank.append(_is_blank(colours(cut)[0], contrast))
    if 2 * sum(blank) > len(blank):
        cure = (
            f"x counts pixels from the left and y from the top, unless {option('points_unit')} gives a unit"
            if cutouts == "points"
            else "check that the masks belong to these images, the same way up"
        )
        warn(f"Most cut-outs are blank ({sum(blank)} of the {len(blank)} that were looked at); {cure}.")


def _contrast(field: np.ndarray) -> _Contrast:
    sample = sample_of(field)
    values = sample[data_of(sample)]
    if not len(values):
        values = np.zeros((1, field.shape[2]))
    level = np.median(values, axis=0)
    usual = np.percentile(np.abs(values - level), 95, axis=0)
    rows = np.nan_to_num(field[:: math.ceil(len(field) / _ROWS)].astype(float), posinf=0, neginf=0)
    noise = np.median(np.abs(rows - np.roll(rows, 1, axis=1)), axis=(0, 1))
    clear = np.maximum(usual / 2, _STRAY_SIGMAS * noise)
    # In a fine texture no pixel stands out that far. A stuck pixel cannot raise the bar.
    lowest, highest = (extreme.reduce(extreme.reduce(field)).astype(float) for extreme in (np.fmin, np.fmax))
    most = np.maximum(level - lowest, highest - level)
    return _Contrast(level, usual, np.minimum(clear, most / 2), not most.any())


def _is_blank(pixels: np.ndarray, field: _Contrast) -> bool:
    """Far fainter than the field's objects or, where those are few, nothing but noise on an even slope."""
    offsets = np.where(np.isfinite(pixels), pixels - field.level, 0)
    if field.is_flat or ((offsets != 0) & (np.abs(offsets) >= field.clear)).any():
        return False
    if (np.abs(offsets) <= _FAINT * field.usual).all():
        return True
    height, width = (side // _GRID for side in pixels.shape[:2])
    if not height * width:
        return not np.ptp(offsets, axis=(0, 1)).any()
    blocks = offsets[: _GRID * height, : _GRID * width].reshape(_GRID, height, _GRID, width, -1)
    means = blocks.mean(axis=(1, 3))
    means -= means.mean(axis=0)
    means -= means.mean(axis=1, keepdims=True)
    noise = np.mean(np.diff(offsets, axis=1) ** 2, axis=(0, 1)) / 2
    shaped = (means**2).sum(axis=(0, 1)) / (_GRID - 1) ** 2 * height * width > _NOISE_RATIO * noise
    spotted = (offsets - offsets.mean(axis=(0, 1))) ** 2 > _STRAY_SIGMAS**2 * offsets.var(axis=(0, 1))
    return not (shaped.any() or spotted.any())
