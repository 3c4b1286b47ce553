"""The objects of one file, and how each is cut out of its field."""

import math
from collections import Counter
from collections.abc import Callable, Iterator
from dataclasses import dataclass, replace
from functools import cache
from itertools import groupby
from typing import NamedTuple, Protocol, Self

import numpy as np

from .._border import border
from ..formats import Batch, File, Hints, Pages

#: Opens a file, or gives the one that is open already.
Opener = Callable[[File, Hints], Pages]


class Mask(Protocol):
    def labels(self, page: int, opener: Opener) -> np.ndarray:
        """The label image of one page, in the order of rows and columns that its image is stored in."""


class Tally(NamedTuple):
    """How many objects of a page the limits left out for each reason, and the unit of their areas."""

    unit: str
    left_out: Counter[str]


@dataclass(frozen=True, eq=False)
class Objects:
    """The objects of one file, with a row for each, in order of page and then of number."""

    #: What stands before an object's number in its id: "obj" for a mask's, "pt" for a point, or "tile".
    kind: str
    pages: np.ndarray
    numbers: np.ndarray
    #: x and y, in pixels of the field as it is stored.
    centres: np.ndarray
    #: The top, left, height and width of each cut-out, which may reach past the field's edge.
    windows: np.ndarray
    mask: Mask | None = None
    #: A second mask, of the cells around the objects of the first.
    cells: Mask | None = None
    #: The label that an annotation gives each object, or "".
    names: np.ndarray | None = None
    #: With a mask, the top, left, height and width of each object itself.
    boxes: np.ndarray | None = None
    #: With a mask, that of each page.
    tallies: tuple[Tally, ...] = ()
    #: For tiles that outlines select, the number of the outline that each lies in.
    outlines: np.ndarray | None = None

    def __len__(self) -> int:
        return len(self.numbers)

    @property
    def sides(self) -> np.ndarray:
        return self.windows[:, 2:].max(axis=1)

    def downsample(self, page: int) -> float:
        """How many of the file's full-size pixels a pixel of a cut-out spans."""
        return 1.0

    def resized(self, sides: np.ndarray, shrink: bool) -> Self:
        """The same objects, in windows of ``sides`` about the same centres; or larger, unless ``shrink``."""
        margins = (sides[:, None] - self.windows[:, 2:] + 1) // 2
        if not shrink:
            margins = np.maximum(0, margins)
        return replace(self, windows=self.windows + np.hstack([-margins, 2 * margins]))

    def cut(self, pages: Pages, rows: np.ndarray, opener: Opener) -> Iterator[Batch]:
        """The cut-outs at ``rows``, each as a batch of one."""
        for page, group in groupby(rows.tolist(), self.pages.__getitem__):
            # Threads share the open file's last field, so each holds on to its own.
            field = field_of(pages, int(page))
            pixels = field.pixels[0]
            if self.mask is None:
                cutouts: Iterator[np.ndarray] = (
                    _cut_box(pixels, self.windows[row].tolist()) for row in group
                )
            else:
                labels = self.mask.labels(int(page), opener)
                cutouts = _cut_masked(
                    pixels, labels, [(self.numbers[row], self.windows[row]) for row in group]
                )
            for cutout in cutouts:
                yield field._replace(pixels=cutout[None])


def field_of(pages: Pages, page: int) -> Batch:
    """One page as it is stored, kept decoded while its objects are cut out one by one."""
    last = pages.last_field
    if last is None or last[0] != page:
        last = pages.last_field = page, pages.page(page)
    return last[1]


def colours(batch: Batch) -> np.ndarray:
    """The pixels without their opacity."""
    return batch.pixels[..., :-1] if batch.alpha else batch.pixels


def window_around(rows: slice, columns: slice, side: int) -> tuple[int, int, int, int]:
    """Top, left, height and width. Opposite margins are equal, so one side may be a pixel longer."""
    height = rows.stop - rows.start
    width = columns.stop - columns.start
    above = math.ceil((side - height) / 2)
    before = math.ceil((side - width) / 2)
    return rows.start - above, columns.start - before, height + 2 * above, width + 2 * before


def excerpt(array: np.ndarray, top: int, left: int, height: int, width: int) -> tuple[np.ndarray, np.ndarray]:
    """A copy of a window that may reach past the edge, and which of its pixels lie inside."""
    rows = slice(max(top, 0), min(top + height, array.shape[0]))
    columns = slice(max(left, 0), min(left + width, array.shape[1]))
    target = np.s_[rows.start - top : rows.stop - top, columns.start - left : columns.stop - left]
    window = np.zeros((height, width, *array.shape[2:]), array.dtype)
    window[target] = array[rows, columns]
    inside = np.zeros((height, width), bool)
    inside[target] = True
    return window, inside


def _cut_box(field: np.ndarray, window: list[int]) -> np.ndarray:
    """What lies past the field's edge gets the median of the border of what does not."""
    pixels, inside = excerpt(field, *window)
    if not inside.all():
        seen = pixels[inside.any(axis=1)][:, inside.any(axis=0)]
        pixels[~inside] = _median(border(seen[None])[0])
    return pixels


def _cut_masked(
    field: np.ndarray, labels: np.ndarray, objects: list[tuple[int, np.ndarray]]
) -> Iterator[np.ndarray]:
    """Other objects, and what lies past the field's edge, get the median of the nearby background."""

    @cache
    def far_background() -> np.ndarray | None:
        return None if labels.all() else _median(field[labels == 0])

    for number, window in objects:
        pixels, inside = excerpt(field, *window.tolist())
        owners, _ = excerpt(labels, *window.tolist())
        hidden = ~inside | ((owners != 0) & (owners != number))
        if hidden.any():
            # This is several times as fast as indexing, which copies each pixel's few channels by a call.
            nearby = pixels.reshape(owners.size, -1).compress((inside & (owners == 0)).ravel(), axis=0)
            level = _median(nearby) if len(nearby) else far_background()  # as in packed tissue
            pixels[hidden] = np.fmin.reduce(pixels[inside], axis=0) if level is None else level
        yield pixels


def _median(pixels: np.ndarray) -> np.ndarray:
    """The median of ``(k, c)`` pixels, in their dtype, leaving NaN aside."""
    finite = pixels
    if pixels.dtype.kind == "f":
        finite = pixels[np.isfinite(pixels).all(axis=1)]
    if not len(finite):
        return pixels[0]
    # A stable sort of a camera's integers is a radix sort. Wider values have a vectorised one.
    return np.sort(finite, axis=0, stable=pixels.itemsize <= 2)[len(finite) // 2]
