"""Refuse a mask or outlines that do not lie where the image's objects or tissue are."""

import math
from collections.abc import Mapping, Sequence

import numpy as np

from .._errors import InputError
from ..formats import Annotation, Pages, label_image
from .cutouts import colours, field_of
from .glass import share_on_glass
from .registration import Fit, fit_of

_REGION = 0.02  # of a field: larger than a cell
_OVERVIEW_SIDE = 512
_TILE = 8  # pixels of the overview
_GAP = 2  # tiles
_MOST_PIXELS = 2**24  # a slide whose smallest level is larger is only sampled
_SAMPLES = 48  # along its longer side, but no closer than `_SAMPLE_STEP`
_SAMPLE_STEP = 512
_SAMPLE_SIDE = 32


class PlacementCheck:
    """Shown the mask ``name`` page by page, it refuses one that is flipped, turned or shifted.

    A mask that several pages share need fit only one of them, since the objects of a movie drift. The pages
    that show nothing of their masks are added to ``unseen``.
    """

    def __init__(self, name: str, pages: Pages, unseen: list[int]) -> None:
        self._name = name
        self._unseen = unseen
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
        fault, is_unseen = fit_of(colours(field_of(self._pages, page))[0], labels) if labels.any() else Fit()
        if is_unseen:
            self._unseen.append(page)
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
    pixels, tissue, scale = _overview(pages, page)
    outlines = {one.number: [[ring / scale for ring in part] for part in one.outline] for one in drawn}
    labels = label_image(outlines, pixels.shape[:2])
    if not labels.any():
        return None
    fault = fit_of(pixels, labels, float(scale.mean())).fault
    bare = share_on_glass(tissue, labels, {one.number: one.label for one in drawn})
    if bare is not None:
        return InputError(
            f"The outlines of {name} miss the tissue of {title_of(pages, page)}: {bare:.0%} of their area is "
            f"bare glass, and they seem to be {fault or 'shifted or flipped'}; export them again from this "
            "very file, uncropped, or name the class Background if glass is what you meant."
        )
    return None if fault is None else _misplaced(name, pages, page, fault)


def _overview(pages: Pages, page: int) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """A small picture of a page, where it shows tissue, and the width and height of its pixel."""
    levels = pages.levels(page)
    height, width = levels[0]
    if math.prod(levels[-1]) <= _MOST_PIXELS:
        pixels = colours(pages.thumbnail(page, _OVERVIEW_SIDE))[0]
        tissue = _tissue(pixels, _TILE, width / pixels.shape[1])
    else:
        patches = _sampled(pages, page)
        rows, side, columns, _, channels = patches.shape
        pixels = patches.mean(axis=(1, 3))
        mosaic = patches.reshape(rows * side, columns * side, channels)
        tissue = _tissue(mosaic, side, width / levels[-1][1])[::side, ::side]
    return pixels, tissue, np.array([width / pixels.shape[1], height / pixels.shape[0]])


def _tissue(pixels: np.ndarray, side: int, binned: float) -> np.ndarray:
    """Which of the (h, w, c) ``pixels`` lie in tiles of tissue, or in a narrow gap such as a fat cell."""
    from scipy.ndimage import grey_closing

    from .tissue import tissue_cover

    margins = [(0, -length % side) for length in pixels.shape[:2]]
    whole = np.pad(pixels.astype(np.float32), [*margins, (0, 0)], "symmetric")
    whole[~np.isfinite(whole).all(axis=2)] = np.nan
    grid = len(whole) // side, whole.shape[1] // side
    tiles = whole.reshape(grid[0], side, grid[1], side, -1).transpose(0, 2, 4, 1, 3)
    tiles = tiles.reshape(math.prod(grid), -1, side, side)
    cover = tissue_cover(lambda rows, _: iter([tiles[rows]]), grid, pixels.dtype, binned)
    tissue = grey_closing(cover.reshape(grid) > 0, size=_GAP)
    return np.asarray(tissue.repeat(side, axis=0).repeat(side, axis=1)[: len(pixels), : pixels.shape[1]])


def _sampled(pages: Pages, page: int) -> np.ndarray:
    """A small patch in the middle of each cell of a grid, as (rows, side, columns, side, channels)."""
    level = len(pages.levels(page)) - 1
    shape = pages.levels(page)[level]
    side = min(_SAMPLE_SIDE, *shape)
    step = max(_SAMPLE_STEP, max(shape) / _SAMPLES)
    starts = []
    for length in shape:
        count = math.ceil(length / step)
        middles = (np.arange(count) + 0.5) * length / count
        starts.append(np.maximum(middles - side / 2, 0).astype(int).tolist())
    rows = []
    for top in starts[0]:
        if pages.field(page).tiled:
            regions = [pages.region(page, top, left, side, side, level) for left in starts[1]]
            patches = [colours(region)[0] for region in regions]
        else:  # whole rows would be decoded for each patch
            band = colours(pages.region(page, top, 0, side, shape[1], level))[0]
            patches = [band[:, left : left + side] for left in starts[1]]
        rows.append(np.stack(patches, axis=1))
    return np.array(rows)


def _misplaced(name: str, pages: Pages, page: int, fault: str) -> InputError:
    return InputError(
        f"The mask {name} does not fit the image {title_of(pages, page)}: it is {fault}; "
        "save it again from this very image, uncropped and the same way up."
    )


def title_of(pages: Pages, page: int) -> str:
    return f"{pages.name}#{page}" if pages.stacked else pages.name
