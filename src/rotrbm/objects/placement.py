"""Refuse a mask or outlines that do not lie where the image's objects or tissue are."""

import math
from collections.abc import Mapping, Sequence

import numpy as np

from .._errors import InputError
from ..formats import Annotation, Pages, label_image
from .cutouts import colours, field_of
from .glass import share_on_glass
from .registration import misplacement

_REGION = 0.02  # of a field: larger than a cell
_OVERVIEW_SIDE = 512
_MOST_PIXELS = 2**24  # a slide whose smallest level is larger is only sampled
_SAMPLES = 48  # along its longer side, but no closer than `_SAMPLE_STEP`
_SAMPLE_STEP = 512
_SAMPLE_SIDE = 32


class PlacementCheck:
    """Shown the mask ``name`` page by page, it refuses one that is flipped, turned or shifted.

    A mask that several pages share need fit only one of them, since the objects of a movie drift.
    """

    def __init__(self, name: str, pages: Pages) -> None:
        self._name = name
        self._pages = pages
        self._labels: np.ndarray | None = None
        self._refusal: InputError | None = None

    def look(self, page: int, labels: np.ndarray) -> None:
        is_shared = self._labels is not None and np.array_equal(labels, self._labels)
        if is_shared and self._refusal is None:
            return
        if not is_shared:
            self.finish()
        self._labels = labels
        fault = misplacement(colours(field_of(self._pages, page))[0], labels) if labels.any() else None
        if fault is None:
            self._refusal = None
        elif self._refusal is None:
            self._refusal = _misplaced(self._name, self._pages, page, fault)

    def finish(self) -> None:
        if self._refusal is not None:
            raise self._refusal


def are_regions_of_tissue(drawn: Sequence[Annotation], labels: np.ndarray, channels: int) -> bool:
    """Whether outlines are large areas of several classes in a colour picture, which glass cannot be."""
    classes = {one.label for one in drawn} - {""}
    return channels >= 3 and len(classes) > 1 and float(np.mean(labels > 0)) > _REGION * len(drawn)


def check_regions(name: str, pages: Pages, drawn: Mapping[int, Sequence[Annotation]]) -> None:
    """Refuse the outlines of these pages of a slide, if they lie on its glass or fit better elsewhere."""
    refusals: dict[tuple[Annotation, ...], InputError | None] = {}
    for page, annotations in drawn.items():
        outlines = tuple(annotations)
        # As with a mask, outlines that several pages share need fit only one.
        fits_already = outlines in refusals and refusals[outlines] is None
        if outlines and not fits_already:
            refusals[outlines] = _refusal(name, pages, page, outlines)
    for refusal in filter(None, refusals.values()):
        raise refusal


def _refusal(name: str, pages: Pages, page: int, drawn: Sequence[Annotation]) -> InputError | None:
    pixels, scale = _overview(pages, page)
    outlines = {one.number: [[ring / scale for ring in part] for part in one.outline] for one in drawn}
    labels = label_image(outlines, pixels.shape[:2])
    if not labels.any():
        return None
    fault = misplacement(pixels, labels, float(scale.mean()))
    bare = share_on_glass(pixels, labels, {one.number: one.label for one in drawn})
    if bare is not None:
        return InputError(
            f"The outlines of {name} miss the tissue of {_title(pages, page)}: {bare:.0%} of their area is "
            f"bare glass, and they seem to be {fault or 'shifted or flipped'}; export them again from this "
            "very file, uncropped, or name the class Background if glass is what you meant."
        )
    return None if fault is None else _misplaced(name, pages, page, fault)


def _overview(pages: Pages, page: int) -> tuple[np.ndarray, np.ndarray]:
    """A small picture of a page, and the width and height of its pixel in full-size pixels."""
    levels = pages.levels(page)
    height, width = levels[0]
    if math.prod(levels[-1]) <= _MOST_PIXELS:
        pixels = colours(pages.thumbnail(page, _OVERVIEW_SIDE))[0]
    else:
        pixels = _sampled(pages, page)
    return pixels, np.array([width / pixels.shape[1], height / pixels.shape[0]])


def _sampled(pages: Pages, page: int) -> np.ndarray:
    """The mean of a small patch in the middle of each cell of a grid."""
    level = len(pages.levels(page)) - 1
    shape = pages.levels(page)[level]
    step = max(_SAMPLE_STEP, max(shape) / _SAMPLES)
    starts = []
    for length in shape:
        count = math.ceil(length / step)
        middles = (np.arange(count) + 0.5) * length / count
        starts.append(np.maximum(middles - _SAMPLE_SIDE / 2, 0).astype(int).tolist())
    rows = []
    for top in starts[0]:
        if pages.field(page).tiled:
            regions = [pages.region(page, top, left, _SAMPLE_SIDE, _SAMPLE_SIDE, level) for left in starts[1]]
            patches = [colours(region)[0] for region in regions]
        else:  # whole rows would be decoded for each patch
            band = colours(pages.region(page, top, 0, _SAMPLE_SIDE, shape[1], level))[0]
            patches = [band[:, left : left + _SAMPLE_SIDE] for left in starts[1]]
        rows.append([patch.mean(axis=(0, 1)) for patch in patches])
    return np.array(rows)


def _misplaced(name: str, pages: Pages, page: int, fault: str) -> InputError:
    return InputError(
        f"The mask {name} does not fit the image {_title(pages, page)}: it is {fault}; "
        "save it again from this very image, uncropped and the same way up."
    )


def _title(pages: Pages, page: int) -> str:
    return f"{pages.name}#{page}" if pages.stacked else pages.name
