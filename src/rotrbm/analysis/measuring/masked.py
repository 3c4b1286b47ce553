"""What the objects of masks are, decided once for a set, and the windows that a field is measured in."""

from collections.abc import Iterator

import numpy as np

from ...formats import File, Pages
from ...images import ImageSet
from ...images.fields import FieldObjects, read_fields
from ...objects.cutouts import colours
from ...objects.finding import lighting_of
from ...objects.lighting import Lighting
from ...objects.runs import Runs
from .compartments import RING_WIDTH
from .regions import Regions, axes_of, concatenated, labelled_regions

Window = tuple[slice, slice]

_CORE = 2560  # pixels: a longer field is measured in windows, each with a background of its own
_LEAST_MARGIN = 64
_PLACES = 6  # in the set, at each of which a few objects show whether they are nuclei
_OBJECTS_AT_A_PLACE = 10
# The median nucleus lies well within these limits, and the median worm, neuron or embryo well outside one.
_LEAST_SOLIDITY = 0.75
_MOST_ELONGATION = 4
_WIDEST = 60  # µm


def regions_of(field: FieldObjects) -> Regions:
    """The shapes of the objects that were asked for. Their intensities mean nothing."""
    assert field.mask is not None
    return labelled_regions(field.mask, field.mask[..., None], field.numbers, field.boxes)


def are_nuclei(images: ImageSet) -> bool:
    """What the user said of the objects of the masks, or else what their shape says.

    All subsets of a set get one answer, and so the same columns.
    """
    options = images.reader.options
    if options.nuclei is not None:
        return options.nuclei
    if options.has("find") or options.has("cell_masks"):
        return True
    whole = ImageSet(images.reader)
    starts = np.arange(_PLACES) * len(whole) // _PLACES
    rows = np.unique(np.minimum(starts[:, None] + np.arange(_OBJECTS_AT_A_PLACE), len(whole) - 1))
    regions = concatenated(map(regions_of, read_fields(whole, rows)))
    minor, major = axes_of(regions.covariance).T
    # A pixel has a width of its own.
    if (
        np.median((major + 1) / (minor + 1)) > _MOST_ELONGATION
        or np.median(regions.solidity) < _LEAST_SOLIDITY
    ):
        return False
    microns = images.reader.catalog.microns[rows]
    return not np.median(minor * microns) > _WIDEST


def lighting_of_fields(images: ImageSet) -> Lighting:
    catalog = images.reader.catalog
    objects = {entry.file.name: entry.objects for entry in catalog.entries}

    def read(file: File, pages: Pages, page: int) -> list[np.ndarray]:
        own = objects[file.name]
        assert own is not None and own.mask is not None
        return [colours(pages.page(page))[0], own.mask.labels(page, catalog.open)]

    return lighting_of([(entry.file, entry.hints) for entry in catalog.entries], read)


def windows_of(field: FieldObjects) -> Iterator[tuple[np.ndarray, Window, Window]]:
    """Some of the field's objects, a window that holds them with their cytoplasm, and its core within it.

    The cores are fixed, and divide the field among them.
    """
    shape = np.array(field.shape)
    counts = -(-shape // _CORE)
    if counts.max() == 1:
        everything = slice(0, field.shape[0]), slice(0, field.shape[1])
        yield np.arange(len(field.rows)), everything, everything
        return
    assert field.mask is not None
    side = -(-shape // counts)
    corners = field.boxes[:, :2]
    sizes = field.boxes[:, 2:]
    # Neighbours compete for a ring's pixels from twice as far as it reaches.
    reach = _LEAST_MARGIN + np.ceil(3 * RING_WIDTH * sizes.max(axis=1, keepdims=True)).astype(int)
    cells = None if field.cells is None else Runs(field.cells).extents()
    places, owners = np.unique((corners + sizes // 2) // side, axis=0, return_inverse=True)
    for number, place in enumerate(places):
        own = np.flatnonzero(owners == number)
        core = np.array([place * side, np.minimum((place + 1) * side, shape)])
        start = np.minimum(core[0] - _LEAST_MARGIN, (corners - reach)[own].min(axis=0)).clip(0)
        stop = np.maximum(core[1] + _LEAST_MARGIN, (corners + sizes + reach)[own].max(axis=0))
        if cells is not None and field.cells is not None:
            window = _window(start, stop)
            under = field.cells[window][np.isin(field.mask[window], field.numbers[own])]
            boxes = cells.boxes[np.isin(cells.numbers, np.unique(under))]
            start = np.vstack([start, boxes[:, :2]]).min(axis=0)
            stop = np.vstack([stop, boxes[:, :2] + boxes[:, 2:]]).max(axis=0)
        yield own, _window(start, np.minimum(stop, shape)), _window(*(core - start))


def _window(start: np.ndarray, stop: np.ndarray) -> Window:
    return slice(int(start[0]), int(stop[0])), slice(int(start[1]), int(stop[1]))
