"""Notice cut-outs that show nothing, the usual sign of coordinates or masks that belong elsewhere."""

from typing import NamedTuple

import numpy as np

from .._messages import blame, option, warn
from ..formats import Batch
from .catalog import Catalog

_FIELDS, _OBJECTS = 5, 16
_GRID = 4
_NOISE_RATIO = 4  # block means that vary this many times more than noise would make them show something
_STRAY_SIGMAS = 5
_FAINT = 0.15  # of the contrast of the field's objects


class _Contrast(NamedTuple):
    """For each channel of a field."""

    level: np.ndarray  # the median
    usual: np.ndarray  # how far from it all but a few pixels stay
    most: np.ndarray  # and how far the farthest is


def warn_if_blank(catalog: Catalog, cutouts: str) -> None:
    """Look at a few objects of a few fields."""
    blank = []
    for part in catalog.parts[:: -(-len(catalog.parts) // _FIELDS)]:
        if part.cutter is None:
            continue
        with blame(part.file.name):
            pages = catalog._kept(part.file, catalog.hints)
            rows = np.arange(part.count)[:: 1 if part.stacked else -(-part.count // _OBJECTS)][:_OBJECTS]
            field, contrast = None, None
            for cut in part.cutter.cut(pages, rows, catalog._kept):
                if pages.last_field and pages.last_field is not field:
                    field = pages.last_field
                    contrast = _contrast(_colours(field[1]))
                blank.append(contrast is not None and _is_blank(_colours(cut), contrast))
    if 2 * sum(blank) > len(blank):
        cure = (
            f"x counts pixels from the left and y from the top, unless {option('points_unit')} gives a unit"
            if cutouts == "points"
            else "check that the masks belong to these images, the same way up"
        )
        warn(f"Most cut-outs are blank ({sum(blank)} of the {len(blank)} that were looked at); {cure}.")


def _colours(batch: Batch) -> np.ndarray:
    return batch.pixels[0, :, :, :-1] if batch.alpha else batch.pixels[0]


def _contrast(field: np.ndarray) -> _Contrast:
    thin = np.nan_to_num(field[:: -(-len(field) // 256), :: -(-field.shape[1] // 256)].astype(float))
    level = np.median(thin, axis=(0, 1))
    lowest, highest = (extreme.reduce(extreme.reduce(field)).astype(float) for extreme in (np.fmin, np.fmax))
    usual = np.percentile(np.abs(thin - level), 99.5, axis=(0, 1))
    return _Contrast(level, usual, np.maximum(level - lowest, highest - level))


def _is_blank(pixels: np.ndarray, field: _Contrast) -> bool:
    """Far fainter than the field's objects or, where those are few, nothing but noise on an even slope."""
    offsets = np.where(np.isfinite(pixels), pixels - field.level, 0)
    if not field.most.any() or (np.abs(offsets) > field.most / 2).any():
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
