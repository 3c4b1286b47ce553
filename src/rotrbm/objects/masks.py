"""Find the objects of label masks."""

import math
import zlib
from collections import Counter
from collections.abc import Callable
from dataclasses import dataclass
from functools import cache, lru_cache

import numpy as np

from .._border import border
from .._errors import InputError
from .._messages import blame, option, some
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
from .cutouts import Mask, Objects, Opener, colours, window_around
from .pairing import Pairs

_MARGIN = 0.1  # of an object's longer side, at each side of its cut-out
_FRAGMENT = 0.25  # a patch with less than this share of the largest is a splinter, and no other object
_SPECK = 20  # pixels: a patch that is larger than this, and far from the rest of its number, is an object
_MOST_CLASSES = 32
_BACKGROUND_EDGE = 0.6  # the share of a field's edge that only a background covers
_NEIGHBOURS = np.ones((3, 3))

MaskSource = Callable[[File, Pages], Mask]


class Limits:
    """Which objects are too small, too large or at the edge, and a tally of them. Threads may share it."""

    def __init__(self, min_area: float | None, max_area: float | None, exclude_edge: bool) -> None:
        self._least = min_area or 0
        self._most = math.inf if max_area is None else max_area
        self._exclude_edge = exclude_edge
        self._tallies: list[Counter[str]] = []
        self._units: dict[str, str] = {}  # a file for each unit of area

    def keeps(self, name: str, counts: np.ndarray, at_edge: np.ndarray, size: PixelSize | None) -> np.ndarray:
        """Which objects of the file ``name`` stay, given their numbers of pixels."""
        areas = counts if size is None else counts * (size.x * size.y)
        unit = "px" if size is None else f"{size.unit}²"
        self._units.setdefault(unit, name)
        reasons = {
            "at the edge": at_edge & self._exclude_edge,
            # A limit that was copied from a table keeps its object, however the product rounds.
            f"under {self._least:g} {unit}": areas * (1 + 1e-9) < self._least,
            f"over {self._most:g} {unit}": areas * (1 - 1e-9) > self._most,
        }
        kept = np.ones(len(counts), bool)
        for reason, applies in reasons.items():
            self._tallies.append(Counter({reason: int(np.sum(kept & applies))}))
            kept &= ~applies
        return kept

    def left_out(self) -> dict[str, int]:
        """How many objects went for each reason, once all fields have been seen."""
        by_area = self._least > 0 or self._most < math.inf
        if by_area and len(self._units) > 1:
            (one, first), (other, second), *_ = sorted(self._units.items())
            raise InputError(
                f"Areas are in {one} in {first} and in {other} in {second}, so no limit fits both; "
                "give the images one unit, or read them apart."
            )
        return dict(sorted(sum(self._tallies, Counter[str]()).items()))


@dataclass(frozen=True)
class MaskFile:
    file: File
    hints: Hints
    #: The orientation that the mask has had applied, and its image has not.
    orientation: int = 1

    def labels(self, page: int, opener: Opener) -> np.ndarray:
        labels = _read_labels(self.file, opener(self.file, self.hints), page)
        return as_stored(labels[None], self.orientation)[0]


class HeldMask:
    """Label images that no file holds. Compressed, they take a few kB each."""

    def __init__(self) -> None:
        self._pages: list[tuple[bytes, np.dtype, tuple[int, ...]]] = []
        #: The label of each page's objects, by their numbers, if they were drawn as annotations.
        self.names: list[dict[int, str]] = []

    def append(self, labels: np.ndarray) -> None:
        labels = np.ascontiguousarray(labels, np.min_scalar_type(labels.max()))
        self._pages.append((zlib.compress(labels.tobytes(), 1), labels.dtype, labels.shape))

    def labels(self, page: int, opener: Opener) -> np.ndarray:
        return _unpacked(*self._pages[page])


@lru_cache(maxsize=8)  # the objects of a field are cut out one by one, on a few threads
def _unpacked(content: bytes, dtype: np.dtype, shape: tuple[int, ...]) -> np.ndarray:
    return np.frombuffer(zlib.decompress(content), dtype).reshape(shape)


class MaskFiles:
    """Called on an open image, it gives that image's mask, having checked that the two fit."""

    def __init__(self, pairs: Pairs) -> None:
        self._pairs = pairs

    def __call__(self, image: File, pages: Pages) -> MaskFile:
        file = self._pairs.mask_of(image)
        hints = Hints(axes="NYX" if pages.count > 1 else None, indices=True)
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
        return annotations_on(file.name, as_regions(read_annotations(file), side), pages)

    def __call__(self, image: File, pages: Pages) -> HeldMask:
        file = self._pairs.mask_of(image)
        mask = HeldMask()
        for page, drawn in enumerate(annotations_on(file.name, as_objects(read_annotations(file)), pages)):
            mask.append(label_image({one.number: one.outline for one in drawn}, pages.levels(page)[0]))
            mask.names.append({one.number: one.label for one in drawn})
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
        for page in range(pages.count):
            labels = mask.labels(page, opener)
            if isinstance(mask, MaskFile):
                _check_instances(mask.file.name, labels)
            around = None if cells is None else cells.labels(page, opener)
            found.append(self._objects(labels, around, page, image.name, pages.field(page).pixel_size))
        in_page, numbers, centres, windows = map(np.concatenate, zip(*found, strict=True))
        names = None
        if isinstance(mask, HeldMask) and mask.names:
            names = np.array(
                [mask.names[page][number] for page, number in zip(in_page, numbers, strict=True)], str
            )
        return Objects("obj", in_page, numbers, centres, windows, mask, cells, names)

    def _objects(
        self, labels: np.ndarray, cells: np.ndarray | None, page: int, name: str, size: PixelSize | None
    ) -> tuple[np.ndarray, ...]:
        """The pages, numbers, centres and windows of the objects that the limits keep."""
        from scipy.ndimage import find_objects

        numbers, ranks = _ranked(labels)
        rows, columns = np.nonzero(ranks)
        owners = ranks[rows, columns] - 1
        counts = np.bincount(owners)
        centres = np.column_stack([np.bincount(owners, columns), np.bincount(owners, rows)]) / counts[:, None]
        boxes = find_objects(ranks)
        lengths = np.array([max(axis.stop - axis.start for axis in box) for box in boxes], int)
        if cells is not None:
            lengths = np.maximum(lengths, _cell_lengths(cells, centres))
        sides = lengths + 2 * np.maximum(2, np.rint(self._surround * lengths).astype(int))
        windows = [
            window_around(rows, columns, side)
            for (rows, columns), side in zip(boxes, sides.tolist(), strict=True)
        ]
        at_edge = np.isin(numbers, border(labels[None, :, :, None]))
        kept = self._limits.keeps(name, counts, at_edge, size)
        return (
            np.full(kept.sum(), page),
            numbers[kept],
            centres[kept],
            np.array(windows, int).reshape(-1, 4)[kept],
        )


def _ranked(labels: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """A mask's numbers, which can run to billions with gaps, and the mask with 1, 2, 3... in their place."""
    occupied = labels != 0
    numbers, owners = np.unique(labels[occupied], return_inverse=True)
    ranks = np.zeros(labels.shape, np.int32)
    ranks[occupied] = owners + 1
    return numbers.astype(np.int64), ranks


def _cell_lengths(cells: np.ndarray, centres: np.ndarray) -> np.ndarray:
    """The side of the square about each of ``centres`` that holds the cell under it, or 0."""
    from scipy.ndimage import find_objects

    _, ranks = _ranked(cells)
    corners = np.array([(x.start, y.start, x.stop - 1, y.stop - 1) for y, x in find_objects(ranks)])
    columns, rows = np.rint(centres).astype(int).T
    owners = ranks[rows, columns]
    lengths = np.zeros(len(centres), int)
    if owners.any():
        reach = np.abs(corners[owners - 1] - np.tile(centres, 2)).max(axis=1)
        lengths[owners > 0] = np.ceil(2 * reach + 1)[owners > 0]
    return lengths


def _check_instances(name: str, labels: np.ndarray) -> None:
    """Refuse a mask in which a number does not stand for one object."""
    numbers, ranks = _ranked(labels)
    if not len(numbers):
        return
    classes = (
        f"The values of {name} are classes, not objects ({{}}); give each object its own number and the "
        "background 0, or save one class alone as a mask of two values."
    )
    if ranks.all():
        edge = np.bincount(border(ranks[None, :, :, None]).ravel())
        if edge.max() > _BACKGROUND_EDGE * edge.sum():
            raise InputError(
                classes.format(f"no pixel is 0, and {numbers[edge.argmax() - 1]} lines the edge")
            )
    in_pieces, far_apart = _shared_ranks(ranks)
    if far_apart and numbers[-1] in (255, 65535) and len(numbers) > _MOST_CLASSES:
        raise InputError(
            f"{name} has more objects than its {int(numbers[-1]).bit_length()} bits can number, so distant "
            f"ones share numbers ({some(numbers[far_apart].tolist())}); save it in more bits."
        )
    if len(numbers) <= _MOST_CLASSES and 2 * len(in_pieces) > len(numbers) > 1:
        raise InputError(classes.format(f"separate objects share {some(numbers[in_pieces].tolist())}"))
    if far_apart:
        raise InputError(
            f"In {name}, distant objects share the numbers {some(numbers[far_apart].tolist())}, as if they "
            "were classes; give each object its own number."
        )


def _shared_ranks(ranks: np.ndarray) -> tuple[list[int], list[int]]:
    """The ranks, from 0, that are in several pieces of some size, and those whose pieces lie far apart.

    Pieces that lie close together are one object, which another has cut in two.
    """
    from scipy.ndimage import find_objects
    from skimage.measure import label

    patches = label(ranks)
    occupied = ranks != 0
    sizes = np.bincount(patches[occupied])
    owners = np.zeros(len(sizes), np.intp)
    owners[patches[occupied]] = ranks[occupied]
    boxes = np.array([(y.start, x.start, y.stop, x.stop) for y, x in find_objects(patches)])
    in_pieces = []
    far_apart = []
    for rank in np.flatnonzero(np.bincount(owners[1:]) > 1).tolist():
        pieces = np.flatnonzero(owners == rank)
        largest = pieces[sizes[pieces].argmax()]
        sizeable = sizes[pieces] >= _FRAGMENT * sizes[largest]
        if sizeable.sum() > 1:
            in_pieces.append(rank - 1)
        main = boxes[largest - 1]
        others = boxes[pieces[sizeable | (sizes[pieces] > _SPECK)] - 1]
        gap = np.maximum(others[:, :2] - main[2:], main[:2] - others[:, 2:]).max()
        if gap > (main[2:] - main[:2]).max():
            far_apart.append(rank - 1)
    return in_pieces, far_apart


def _read_labels(mask: File, planes: Pages, page: int) -> np.ndarray:
    """One page of a mask as whole numbers, in the order that it is stored."""
    last = planes.last_field  # a mask is kept decoded as its labels
    if last is not None and last[0] == page:
        return last[1].pixels
    with blame(mask.name):
        pixels = colours(planes.page(page))[0]
    labels = pixels[..., 0]
    if (pixels != pixels[..., :1]).any():
        raise InputError(
            f"{mask.name} is a colour picture; save the mask as a 16-bit grey image of object numbers."
        )
    if labels.dtype.kind == "f" and not np.all(np.isfinite(labels) & (labels == np.rint(labels))):
        raise InputError(
            f"{mask.name} holds fractions or NaN; save the mask with a whole number for each object."
        )
    if labels.dtype.kind != "u":
        labels = labels.astype(np.int64)
    labels = _numbered(mask, labels)
    planes.last_field = page, Batch(labels)
    return labels


def _numbered(mask: File, labels: np.ndarray) -> np.ndarray:
    """0 for the background and a number for each object. With two values, each patch is an object."""
    from scipy.ndimage import label

    if labels.min() < 0:
        if np.ptp(labels[labels < 0]):
            raise InputError(
                f"{mask.name} holds several negative numbers, as when they overflow; save it in more bits."
            )
        labels = np.maximum(labels, 0)
    low = labels.min()
    high = labels.max()
    if not high or not np.all((labels == low) | (labels == high)):
        return labels
    patches, count = label(labels == high, _NEIGHBOURS)
    if low in (0, high):
        is_binary = count > 1 or high in (1, 255, 65535)
        return patches if is_binary else labels  # a lone object keeps its number

    # Neither value is 0, as in ilastik's export. A background lies along the edge, and is the less broken up.
    others, other_count = label(labels == low, _NEIGHBOURS)
    along_edge = np.mean(border(labels[None, :, :, None]) == low)
    if along_edge > 0.75 and other_count <= count:
        return np.asarray(patches)
    if along_edge < 0.25 and count <= other_count:
        return np.asarray(others)
    raise InputError(
        f"{mask.name} holds only {low} and {high}, and does not show which is the background; make that 0."
    )
