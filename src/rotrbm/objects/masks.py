"""Find the objects of label masks."""

import math
from collections import Counter
from dataclasses import dataclass

import numpy as np

from .._border import border
from .._errors import InputError
from .._messages import blame, option, some, warn
from ..formats import Batch, File, Hints, Pages, PixelSize, as_stored, open_file
from .cutouts import Objects, Opener, colours, window_around
from .pairing import Pairs

_MARGIN = 0.1  # of an object's longer side, at each side of its cut-out
_FRAGMENT = 0.25  # a patch with less than this share of the largest is a splinter, and no other object
_NEIGHBOURS = np.ones((3, 3))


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
        """The label image of one page, in the order that its image is stored."""
        labels = _read_labels(self.file, opener(self.file, self.hints), page)
        return as_stored(labels[None], self.orientation)[0]


class Masks:
    """The masks of a set of images. Called on an open image, it finds the objects."""

    def __init__(self, pairs: Pairs, box: int | None, limits: Limits) -> None:
        self._pairs = pairs
        self._box = box
        self._limits = limits
        self._shared: dict[str, np.ndarray] = {}
        self._filled: set[str] = set()

    def warn_of_doubts(self) -> None:
        """Once for all the masks that have been seen."""
        if self._shared:
            name = min(self._shared)
            warn(
                f"In {some(sorted(self._shared))}, numbers are shared by separate objects (in {name}: "
                f"{some(self._shared[name].tolist())}), which are cut out as one. Give each object its own "
                "number, in 16 bits if there are over 255."
            )
        if self._filled:
            warn(f"No pixel is 0, the background, in {some(sorted(self._filled))}, so all is one object.")

    def __call__(self, image: File, pages: Pages) -> Objects:
        file = self._pairs.mask_of(image)
        hints = Hints(axes="NYX" if pages.count > 1 else None, indices=True)
        with blame(file.name):
            planes = open_file(file, hints)
        if planes.count != pages.count:
            raise InputError(
                f"{file.name} has {planes.count} pages and {image.name} has {pages.count}; "
                f"if the image's pages are channels, pass {option('axes', 'CYX')}."
            )
        orientation = 1
        found = []
        for page in range(pages.count):
            labels = _read_labels(file, planes, page)
            field = pages.page(page)
            shape = field.pixels.shape[1:3]
            if labels.shape != shape and field.orientation > 4:  # it can only be of the picture as shown
                orientation = field.orientation
            labels = as_stored(labels[None], orientation)[0]
            if labels.shape != shape:
                raise InputError(
                    f"{file.name} is {labels.shape[1]} × {labels.shape[0]} and {image.name} is "
                    f"{shape[1]} × {shape[0]}; save the mask at the size of its image."
                )
            found.append(self._objects(labels, page, image.name, file.name, pages.pixel_size))
        in_page, numbers, centres, windows = map(np.concatenate, zip(*found, strict=True))
        return Objects("obj", in_page, numbers, centres, windows, MaskFile(file, hints, orientation))

    def _objects(
        self, labels: np.ndarray, page: int, image: str, mask: str, size: PixelSize | None
    ) -> tuple[np.ndarray, ...]:
        """The pages, numbers, centres and windows of the objects that the limits keep."""
        from scipy.ndimage import find_objects

        # The numbers can run to billions, with gaps, so the work is done on their ranks.
        rows, columns = np.nonzero(labels)
        numbers, owners, counts = np.unique(labels[rows, columns], return_inverse=True, return_counts=True)
        ranks = np.zeros(labels.shape, np.int32)
        ranks[rows, columns] = owners + 1
        if len(shared := numbers[_shared_ranks(ranks) - 1]):
            self._shared.setdefault(mask, shared)
        if counts.tolist() == [labels.size]:
            self._filled.add(mask)

        centres = np.column_stack([np.bincount(owners, columns), np.bincount(owners, rows)]) / counts[:, None]
        windows = np.array([self._window(*box) for box in find_objects(ranks)], np.int64).reshape(-1, 4)
        at_edge = np.isin(numbers, border(labels[None, :, :, None]))
        kept = self._limits.keeps(image, counts, at_edge, size)
        return np.full(kept.sum(), page), numbers[kept].astype(np.int64), centres[kept], windows[kept]

    def _window(self, rows: slice, columns: slice) -> tuple[int, int, int, int]:
        longer = max(rows.stop - rows.start, columns.stop - columns.start)
        margin = max(2, round(_MARGIN * longer))
        return window_around(rows, columns, self._box or longer + 2 * margin)


def _shared_ranks(ranks: np.ndarray) -> np.ndarray:
    """Those of the values that several patches of some size hold."""
    from skimage.measure import label

    patches = label(ranks).ravel()
    sizes = np.bincount(patches)
    owners = np.zeros(len(sizes), np.intp)
    owners[patches] = ranks.ravel()
    largest = np.zeros(owners.max() + 1, np.intp)
    np.maximum.at(largest, owners, sizes)
    return np.flatnonzero(np.bincount(owners[sizes >= _FRAGMENT * largest[owners]]) > 1)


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
