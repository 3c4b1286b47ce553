"""Find the objects of label masks, and cut each one out."""

from collections.abc import Iterator
from dataclasses import dataclass, replace

import numpy as np

from .._border import border
from .._errors import InputError
from .._messages import blame, option, some, warn
from ..formats import Batch, File, Hints, Pages, as_stored, open_file
from ..images.catalog import Opener, Part
from .cutout import excerpt, field_of, typical
from .limits import ObjectFilter
from .pairing import Pairs

_MARGIN = 0.1
_FRAGMENT = 0.25  # a patch with less than this share of the largest is a splinter, and no other object


class Masks:
    """The masks of a set of images. Called on an open image, it finds the objects."""

    def __init__(self, pairs: Pairs, box: int | None, limits: ObjectFilter) -> None:
        self._pairs, self._box, self._limits = pairs, box, limits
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

    def __call__(self, image: File, pages: Pages) -> "MaskCutter":
        from scipy.ndimage import find_objects

        mask = self._pairs.mask_of(image)
        hints = Hints(axes="NYX" if pages.count > 1 else None, indices=True)
        windows = []
        with blame(mask.name):
            planes = open_file(mask, hints)
        if planes.count != pages.count:
            raise InputError(
                f"{mask.name} has {planes.count} pages and {image.name} has {pages.count}; "
                f"if the image's pages are channels, pass {option('axes', 'CYX')}."
            )
        turned = 1
        for page in range(pages.count):
            labels, field = mask_labels(mask, planes, page), pages.page(page)
            shape = field.pixels.shape[1:3]
            if labels.shape != shape and field.orientation > 4:  # it can only be of the picture as shown
                turned = field.orientation
            labels = as_stored(labels[None], turned)[0]
            if labels.shape != shape:
                raise InputError(
                    f"{mask.name} is {labels.shape[1]} × {labels.shape[0]} and {image.name} is "
                    f"{shape[1]} × {shape[0]}; save the mask at the size of its image."
                )
            numbers = np.union1d(labels[labels > 0], [0])  # they can run to billions, with gaps
            ranks = np.searchsorted(numbers, labels)
            at_edge = np.isin(numbers[1:], np.concatenate([labels[[0, -1]], labels[:, [0, -1]]], axis=None))
            kept = self._limits.keeps(image.name, np.bincount(ranks.ravel())[1:], at_edge, pages.pixel_size)
            if len(shared := numbers[_shared_ranks(ranks)]):
                self._shared.setdefault(mask.name, shared)
            if ranks.min() == len(numbers) - 1 == 1:
                self._filled.add(mask.name)
            for number, box, keep in zip(numbers[1:], find_objects(ranks), kept, strict=True):
                if keep:
                    windows.append((page, number, *self._window(*box)))
        return MaskCutter(mask, hints, pages.stacked, np.array(windows, np.int64).reshape(-1, 6), turned)

    def _window(self, rows: slice, columns: slice) -> tuple[int, int, int, int]:
        """Top, left, height and width. Opposite margins are equal, so one side may be a pixel longer."""
        height, width = rows.stop - rows.start, columns.stop - columns.start
        side = self._box or max(height, width) + 2 * max(2, round(_MARGIN * max(height, width)))
        above, before = -((height - side) // 2), -((width - side) // 2)
        return rows.start - above, columns.start - before, height + 2 * above, width + 2 * before


def _shared_ranks(ranks: np.ndarray) -> np.ndarray:
    """Those of the values that several patches of some size hold."""
    from skimage.measure import label

    patches = label(ranks).ravel()
    sizes, owners = np.bincount(patches), np.zeros(patches.max() + 1, np.intp)
    owners[patches] = ranks.ravel()
    largest = np.zeros(owners.max() + 1, np.intp)
    np.maximum.at(largest, owners, sizes)
    return np.flatnonzero(np.bincount(owners[sizes >= _FRAGMENT * largest[owners]]) > 1)


def widened(part: Part, least: int) -> Part:
    """The same objects, in windows of at least ``least`` pixels about the same centres."""
    if not isinstance(cutter := part.cutter, MaskCutter):
        return part
    margins = np.maximum(0, (least - cutter.windows[:, 4:] + 1) // 2)
    wider = cutter.windows + np.hstack([np.zeros_like(margins), -margins, 2 * margins])
    cutter = replace(cutter, windows=wider)
    return replace(part, cutter=cutter, sides=cutter.sides)


def mask_labels(mask: File, planes: Pages, page: int) -> np.ndarray:
    """One page of a mask as whole numbers, in the order that it is stored."""
    last = planes.last_field  # a mask is kept decoded as its labels
    if last is not None and last[0] == page:
        return last[1].pixels
    with blame(mask.name):
        batch = planes.page(page)
    pixels = batch.pixels[0, :, :, :-1] if batch.alpha else batch.pixels[0]
    labels = pixels[..., 0]
    if (pixels != pixels[..., :1]).any():
        raise InputError(
            f"{mask.name} is a colour picture; save the mask as a 16-bit grey image of object numbers."
        )
    if labels.dtype.kind == "f" and not np.all(np.isfinite(labels) & (labels == np.rint(labels))):
        raise InputError(
            f"{mask.name} holds fractions or NaN; save the mask with a whole number for each object."
        )
    labels = _numbered(mask, labels if labels.dtype.kind == "u" else labels.astype(np.int64))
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
    low, high = labels.min(), labels.max()
    if not high or not np.all((labels == low) | (labels == high)):
        return labels
    patches, count = label(labels == high, np.ones((3, 3)))
    if low in (0, high):
        return patches if count > 1 or high in (1, 255, 65535) else labels  # a lone object keeps its number
    # Neither value is 0, as in ilastik's export. A background lies along the edge, and is the less broken up.
    others, other_count = label(labels == low, np.ones((3, 3)))
    along_edge = np.mean(border(labels[None, :, :, None]) == low)
    if along_edge > 0.75 and other_count <= count:
        return np.asarray(patches)
    if along_edge < 0.25 and count <= other_count:
        return np.asarray(others)
    raise InputError(
        f"{mask.name} holds only {low} and {high}, and does not show which is the background; make that 0."
    )


@dataclass(frozen=True, eq=False)
class MaskCutter:
    mask: File
    hints: Hints
    stacked: bool
    windows: np.ndarray  # a row an object: page, number, top, left, height, width
    turned: int = 1  # the orientation that the mask has had applied, and its image has not

    def labels(self, planes: Pages, page: int) -> np.ndarray:
        """One page of the open mask, in the order that its image is stored."""
        return as_stored(mask_labels(self.mask, planes, page)[None], self.turned)[0]

    @property
    def sides(self) -> np.ndarray:
        return self.windows[:, 4:].max(axis=1)

    def suffix(self, row: int) -> str:
        page, number = self.windows[row, :2]
        return f"#{page}#obj{number}" if self.stacked else f"#obj{number}"

    def cut(self, pages: Pages, rows: np.ndarray, opener: Opener) -> Iterator[Batch]:
        planes = opener(self.mask, self.hints)
        for page, number, *window in self.windows[rows].tolist():
            field, labels = field_of(pages, page), self.labels(planes, page)
            pixels, inside = excerpt(field.pixels[0], *window)
            owners, _ = excerpt(labels, *window)
            blank = ~inside | ((owners != 0) & (owners != number))
            if blank.any():
                free = pixels[inside & (owners == 0)]
                if not len(free):  # packed tissue: look further afield
                    free = field.pixels[0][labels == 0]
                pixels[blank] = typical(free) if len(free) else np.fmin.reduce(pixels[inside], axis=0)
            yield field._replace(pixels=pixels[None])
