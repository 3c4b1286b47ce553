"""Find the objects of label masks."""

import math
import zlib
from collections import Counter
from collections.abc import Callable, Iterator, Mapping
from dataclasses import dataclass, field
from functools import cache, lru_cache
from itertools import repeat

import numpy as np

from .._border import border
from .._errors import InputError
from .._messages import blame, option
from ..formats import (
    Annotation,
    Batch,
    File,
    Hints,
    Pages,
    PixelSize,
    annotations_on,
    as_objects,
    as_regions,
    as_stored,
    label_image,
    open_file,
    read_annotations,
)
from .cutouts import Mask, Objects, Opener, Tally, colours, window_around
from .numbering import Pieces, numbered
from .pairing import Pairs
from .placement import PlacementCheck, are_regions_of_tissue, check_regions
from .runs import Runs

_MARGIN = 0.1  # of an object's longer side, at each side of its cut-out
_LARGE = 2**23  # pixels

MaskSource = Callable[[File, Pages], Mask]


class Limits:
    """Which objects are too small, too large or at the edge."""

    def __init__(self, min_area: float | None, max_area: float | None, exclude_edge: bool) -> None:
        self._least = min_area or 0
        self._most = math.inf if max_area is None else max_area
        self._exclude_edge = exclude_edge

    def keeps(
        self, counts: np.ndarray, at_edge: np.ndarray, size: PixelSize | None
    ) -> tuple[np.ndarray, Tally]:
        """Which objects of a page stay, given their numbers of pixels."""
        areas = counts if size is None else counts * (size.x * size.y)
        unit = "px" if size is None else f"{size.unit}²"
        reasons = {
            "at the edge": at_edge & self._exclude_edge,
            # A limit that was copied from a table keeps its object, however the product rounds.
            f"under {self._least:g} {unit}": areas * (1 + 1e-9) < self._least,
            f"over {self._most:g} {unit}": areas * (1 - 1e-9) > self._most,
        }
        kept = np.ones(len(counts), bool)
        left_out = Counter[str]()
        for reason, applies in reasons.items():
            left_out[reason] = int(np.sum(kept & applies))
            kept &= ~applies
        return kept, Tally(unit, +left_out)

    def left_out(self, found: Mapping[str, Objects]) -> dict[str, int]:
        """How many objects went for each reason, from those that were ``found`` in each file."""
        total = Counter[str]()
        units: dict[str, str] = {}  # a file for each
        for name, objects in found.items():
            for tally in objects.tallies:
                total += tally.left_out
                units.setdefault(tally.unit, name)
        by_area = self._least > 0 or self._most < math.inf
        if by_area and len(units) > 1:
            (one, first), (other, second), *_ = sorted(units.items())
            raise InputError(
                f"Areas are in {one} in {first} and in {other} in {second}, so no limit fits both; "
                "give the images one unit, or read them apart."
            )
        return dict(sorted(total.items()))


@dataclass(frozen=True)
class MaskFile:
    file: File
    hints: Hints
    #: The orientation that the mask has had applied, and its image has not.
    orientation: int = 1
    #: For the pages that have any, the flat indices of the stray specks, which are read as background.
    strays: dict[int, np.ndarray] = field(default_factory=dict, compare=False)
    #: The pages whose images show nothing of their objects.
    unseen: list[int] = field(default_factory=list, compare=False)

    def labels(self, page: int, opener: Opener) -> np.ndarray:
        labels = _read_labels(self.file, opener(self.file, self.hints), page)
        labels = as_stored(labels[None], self.orientation)[0]
        if page in self.strays:
            labels = labels.copy()
            labels.flat[self.strays[page]] = 0
        return labels


class HeldMask:
    """Label images that no file holds. Compressed, they take a few kB each."""

    def __init__(self) -> None:
        self._pages: list[tuple[bytes, np.dtype, tuple[int, ...]]] = []
        #: The label of each page's objects, by their numbers, if they were drawn as annotations.
        self.names: list[dict[int, str]] = []
        #: The pages whose images show nothing of those.
        self.unseen: list[int] = []

    def append(self, labels: np.ndarray) -> None:
        dtype = np.min_scalar_type(labels.max())
        packer = zlib.compressobj(1)
        bands = np.array_split(labels, 1 + labels.size // _LARGE)  # so that no copy of the whole is made
        content = b"".join(packer.compress(np.ascontiguousarray(band, dtype).data) for band in bands)
        self._pages.append((content + packer.flush(), dtype, labels.shape))

    def labels(self, page: int, opener: Opener) -> np.ndarray:
        unpack = _unpacked_large if math.prod(self._pages[page][2]) > _LARGE else _unpacked
        return unpack(*self._pages[page])


def _unpack(content: bytes, dtype: np.dtype, shape: tuple[int, ...]) -> np.ndarray:
    size = math.prod(shape) * dtype.itemsize  # or the buffer would be copied as it grows
    return np.frombuffer(zlib.decompress(content, bufsize=size), dtype).reshape(shape)


# The objects of a field are cut out one by one, on a few threads.
_unpacked = lru_cache(maxsize=8)(_unpack)
_unpacked_large = lru_cache(maxsize=1)(_unpack)


class MaskFiles:
    """Called on an open image, it gives that image's mask, having checked that the two fit."""

    def __init__(self, pairs: Pairs) -> None:
        self._pairs = pairs

    def __call__(self, image: File, pages: Pages) -> MaskFile:
        file = self._pairs.mask_of(image)
        hints = Hints(axes="NYX" if pages.count > 1 else None, indices=True, spool=pages.spool)
        planes = open_file(file, hints)
        if planes.count != pages.count:
            raise InputError(
                f"{file.name} has {planes.count} pages and {image.name} has {pages.count}; "
                f"if the image's pages are channels, pass {option('axes', 'CYX')}."
            )
        orientation = 1
        for page in range(pages.count):
            height, width = planes.levels(page)[0]
            shape = pages.levels(page)[0]
            if (height, width) == shape:
                continue
            # A mask with rows and columns swapped can only be of the picture as a viewer shows it.
            orientation = pages.page(page).orientation
            if orientation <= 4 or (width, height) != shape:
                raise InputError(
                    f"{file.name} is {width} × {height} and {image.name} is "
                    f"{shape[1]} × {shape[0]}; save the mask at the size of its image."
                )
        return MaskFile(file, hints, orientation)


class Annotations:
    """The outlines that were drawn in QuPath or Fiji. Called on an open image, it gives them as a mask."""

    def __init__(self, pairs: Pairs) -> None:
        self._pairs = pairs

    def regions(self, image: File, pages: Pages, side: int) -> list[list[Annotation]]:
        """For each page, the outlines that select and label its tiles of ``side`` pixels."""
        file = self._pairs.mask_of(image)
        drawn = annotations_on(file.name, as_regions(read_annotations(file), side), pages)
        check_regions(file.name, pages, dict(enumerate(drawn)))
        return drawn

    def __call__(self, image: File, pages: Pages) -> HeldMask:
        file = self._pairs.mask_of(image)
        mask = HeldMask()
        placement = PlacementCheck(file.name, pages, mask.unseen)
        regions = {}
        for page, drawn in enumerate(annotations_on(file.name, as_objects(read_annotations(file)), pages)):
            labels = label_image({one.number: one.outline for one in drawn}, pages.levels(page)[0])
            placement.look(page, labels)
            if are_regions_of_tissue(drawn, labels, pages.field(page).channels):
                regions[page] = drawn
            mask.append(labels)
            mask.names.append({one.number: one.label for one in drawn})
        check_regions(file.name, pages, regions)
        placement.finish()
        return mask


class Masked:
    """Called on an open image, it gives the objects of its mask, in cut-outs that leave each a margin.

    ``cells`` gives a second mask, whose cells the cut-outs then show whole. Without one, a ``surround`` of
    that many times an object's length is shown at each of its sides.
    """

    def __init__(
        self, masks: MaskSource, limits: Limits, cells: MaskSource | None = None, surround: float = _MARGIN
    ) -> None:
        self._masks = masks
        self._limits = limits
        self._cells = cells
        self._surround = surround if cells is None else _MARGIN

    def __call__(self, image: File, pages: Pages) -> Objects:
        mask = self._masks(image, pages)
        cells = None if self._cells is None else self._cells(image, pages)
        opener = cache(open_file)
        found = []
        tallies = []
        outer = repeat(None, pages.count) if cells is None else _checked(cells, pages, opener, of_cells=True)
        for page, (labels, around) in enumerate(zip(_checked(mask, pages, opener), outer, strict=True)):
            columns, tally = self._objects(labels, around, page, pages.field(page).pixel_size)
            found.append(columns)
            tallies.append(tally)
        in_page, numbers, centres, windows, boxes = map(np.concatenate, zip(*found, strict=True))
        names = None
        if isinstance(mask, HeldMask) and mask.names:
            names = np.array(
                [mask.names[page][number] for page, number in zip(in_page, numbers, strict=True)], str
            )
        return Objects("obj", in_page, numbers, centres, windows, mask, cells, names, boxes, tuple(tallies))

    def _objects(
        self, labels: np.ndarray, cells: np.ndarray | None, page: int, size: PixelSize | None
    ) -> tuple[tuple[np.ndarray, ...], Tally]:
        """The pages, numbers, centres, windows and boxes of the objects that the limits keep."""
        numbers, counts, centres, boxes = Runs(labels).extents()
        lengths = boxes[:, 2:].max(axis=1)
        if cells is not None:
            lengths = np.maximum(lengths, _cell_lengths(cells, centres))
        sides = lengths + 2 * np.maximum(2, np.rint(self._surround * lengths).astype(int))
        windows = [
            window_around(slice(top, top + height), slice(left, left + width), side)
            for (top, left, height, width), side in zip(boxes.tolist(), sides.tolist(), strict=True)
        ]
        at_edge = np.isin(numbers, border(labels[None, :, :, None]))
        kept, tally = self._limits.keeps(counts, at_edge, size)
        columns = (
            np.full(kept.sum(), page),
            numbers[kept],
            centres[kept],
            np.array(windows, int).reshape(-1, 4)[kept],
            boxes[kept],
        )
        return columns, tally


def _checked(mask: Mask, pages: Pages, opener: Opener, of_cells: bool = False) -> Iterator[np.ndarray]:
    """Each page of a mask. One from a file is checked on the way, and its stray specks are noted in it."""
    if not isinstance(mask, MaskFile):
        yield from (mask.labels(page, opener) for page in range(pages.count))
        return
    placement = PlacementCheck(mask.file.name, pages, mask.unseen)
    for page in range(pages.count):
        labels = mask.labels(page, opener)
        pieces = Pieces(labels)
        if not of_cells:  # only the cell under each object is used, so others may share its number
            pieces.check(mask.file.name)
        placement.look(page, labels)
        strays = pieces.strays()
        if len(strays):
            mask.strays[page] = strays
        yield mask.labels(page, opener)
    placement.finish()


def _cell_lengths(cells: np.ndarray, centres: np.ndarray) -> np.ndarray:
    """The side of the square about each of ``centres`` that holds the cell under it, or 0."""
    numbers, _, _, boxes = Runs(cells).extents()
    columns, rows = np.rint(centres).astype(int).T
    under = cells[rows, columns]
    top, left, height, width = boxes[np.searchsorted(numbers, under[under > 0])].T
    corners = np.column_stack([left, top, left + width - 1, top + height - 1])
    lengths = np.zeros(len(centres), int)
    lengths[under > 0] = np.ceil(2 * np.abs(corners - np.tile(centres[under > 0], 2)).max(axis=1) + 1)
    return lengths


def _read_labels(mask: File, planes: Pages, page: int) -> np.ndarray:
    """One page of a mask as whole numbers, in the order that it is stored."""
    last = planes.last_field  # a mask is kept decoded as its labels
    if last is not None and last[0] == page:
        return last[1].pixels
    with blame(mask.name):
        pixels = colours(planes.page(page))[0]
    labels = pixels[..., 0]
    if (pixels[..., 1:] != pixels[..., :1]).any():
        raise InputError(
            f"{mask.name} is a colour picture; save the mask as a 16-bit grey image of object numbers."
        )
    if labels.dtype.kind == "f" and not np.all(np.isfinite(labels) & (labels == np.rint(labels))):
        raise InputError(
            f"{mask.name} holds fractions or NaN; save the mask with a whole number for each object."
        )
    if labels.dtype.kind not in "iu":
        labels = labels.astype(np.int64)
    labels = numbered(mask.name, labels)
    planes.last_field = page, Batch(labels)
    return labels
