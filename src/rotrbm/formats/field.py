"""What every format gives: a `Field`, which is a lazily read array with named axes."""

import math
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np

from .._messages import Skipped
from .coverage import background_level, covered
from .spool import Spool

_BATCH_VALUES = 1 << 20


class Batch(NamedTuple):
    """Images of one shape, in the file's own dtype and order of rows and columns."""

    pixels: np.ndarray  # (n, h, w, c)
    alpha: bool = False  # the last channel is opacity
    orientation: int = 1  # how a viewer would turn them, as EXIF and TIFF number the ways


class PixelSize(NamedTuple):
    """The width and height of a pixel, as stored."""

    x: float
    y: float
    unit: str  # "Å", "pm", "nm", "µm", "mm", "cm" or "m"


@dataclass(frozen=True)
class Hints:
    """What the user has said about how to read the files."""

    axes: str | None = None
    key: str | None = None
    key_required: bool = False  # a key that a model remembers need not be in every new file
    may_be_flat: bool = False  # a lone matrix could hold one image a row
    indices: bool = False  # a label mask: the stored numbers matter, and how they look does not
    channels: tuple[int | str, ...] | None = None  # the only ones to read
    project: str | None = None  # how a z-stack becomes one image: one of `PROJECTIONS`
    regions: bool = False  # only regions will be read, so find the pyramid's levels and allow any size
    pixel_size: float | None = None  # in µm, in place of what the file states
    spool: Spool | None = None  # where whole pages are kept once they are decoded


class Window(NamedTuple):
    """Rows and columns of one level of a pyramid. Level 0 is the full size."""

    rows: slice = slice(None)
    columns: slice = slice(None)
    level: int = 0


WHOLE = Window()


@dataclass(frozen=True)
class LazyArray:
    """An array that is read as it is sliced. Its key has one slice for each axis."""

    shape: tuple[int, ...]
    dtype: np.dtype
    read: Callable[[tuple[slice, ...]], np.ndarray]

    def __getitem__(self, key: tuple[slice, ...]) -> np.ndarray:
        return self.read(key)


def stack_of_planes(
    shape: tuple[int, ...],
    dtype: np.dtype,
    lead: int,
    read_plane: Callable[[int, tuple[slice, ...]], np.ndarray],
) -> LazyArray:
    """An array whose first ``lead`` axes count planes, read by their number and a key for the other axes."""
    numbers = np.arange(math.prod(shape[:lead])).reshape(shape[:lead])

    def read(key: tuple[slice, ...]) -> np.ndarray:
        wanted = np.asarray(numbers[key[:lead]])
        planes = [read_plane(number, key[lead:]) for number in wanted.ravel().tolist()]
        return np.stack(planes).reshape(wanted.shape + planes[0].shape)

    return LazyArray(shape, dtype, read)


@dataclass(eq=False)
class Field:
    """One image series of a file.

    ``axes`` has a letter for each axis of ``pixels``: Y for rows, X for columns, C for channels and S for
    the samples of a colour. Every other axis counts pages: T for time, Z for depth, P for positions, and N
    or any other letter for images that have no such meaning.

    What was never scanned is missing. A plane that was not ``taken`` is no page, so pages are numbered
    without it. The pixels outside a page's ``areas`` are not `scanned`, and are read as its background.
    """

    pixels: Any  # an array, or anything with a shape and a dtype that takes a slice for each axis
    axes: str
    channel_names: tuple[str, ...] | None = None
    pixel_size: PixelSize | None = None
    alpha: bool = False
    orientation: int = 1
    name: str = ""  # the file's own name for the series
    site: int | None = None  # which position it is, of its well or else of its file
    time: int | None = None  # its first time point, if other fields show the same site at other times
    well: str | None = None  # as in B03
    plate: str | None = None
    levels: tuple[Any, ...] = ()  # the smaller copies of `pixels` in a pyramid, largest first
    tiled: bool = False  # it is stored in tiles, and not row by row
    projected: bool = False  # `decode` gives one page for each z-stack
    left_out: tuple[Skipped, ...] = ()  # the file's series that are no images of the sample
    encoding: str = ""  # what tells its pixel format from others of the same dtype and channels
    used_axes: bool = False  # the axes are the user's
    numbered: bool = False  # it is a stack, even if it has only one page
    linked: frozenset[str] = frozenset()  # the other files on disk that it is read from
    #: Reads a window of a page in place of slicing, as where only decoding shows its colours and opacity.
    decode: Callable[[int, Window], Batch] | None = None
    #: Applied to each batch that is read, as to turn a palette's indices into colours.
    finish: Callable[[Batch], Batch] | None = None
    #: Which planes were acquired, if not all: a row for each place along the pages' axes, and a column for
    #: each channel or one for all.
    taken: np.ndarray | None = None
    #: For a place along the pages' axes, the boxes that were scanned (see `coverage`), or None for all of it.
    areas: Callable[[int], np.ndarray | None] | None = None

    def __post_init__(self) -> None:
        shape = self.pixels.shape
        within_page = "YXCSZ" if self.projected else "YXCS"
        self.page_axes = [axis for axis, letter in enumerate(self.axes) if letter not in within_page]
        self.page_shape = [shape[axis] for axis in self.page_axes]
        self.channel_axes = [axis for axis, letter in enumerate(self.axes) if letter in "CS"]
        self.count = math.prod(self.page_shape)
        self._places = None
        if self.taken is not None:
            self._places = np.flatnonzero(self.taken.all(axis=1))
            self.count = len(self._places)
        self._backgrounds: dict[int, np.ndarray] = {}
        self.height = shape[self.axes.index("Y")]
        self.width = shape[self.axes.index("X")]
        self.channels = math.prod(shape[axis] for axis in self.channel_axes)
        #: Equal for fields that store pixels alike.
        self.signature = (
            f"{self.pixels.dtype.kind}{self.pixels.dtype.itemsize} {self.channels} {self.encoding}"
        )

    def size(self, window: Window) -> tuple[int, int]:
        """The height and width of a window, as far as it lies in the image."""
        shape = (self.pixels, *self.levels)[window.level].shape
        rows = range(shape[self.axes.index("Y")])[window.rows]
        columns = range(shape[self.axes.index("X")])[window.columns]
        return len(rows), len(columns)

    def places(self, pages: np.ndarray) -> np.ndarray:
        """Where pages lie along the pages' axes, as flat indices into ``page_shape``."""
        return pages if self._places is None else self._places[pages]

    def scanned(self, page: int, window: Window = WHOLE) -> np.ndarray | None:
        """Which pixels of a window of a page hold data, (h, w), or None if all do."""
        boxes = self._boxes(page)
        if boxes is None:
            return None
        # A smaller level's own tiles reach over the gaps, so the full size says where those are.
        height, width = self.size(Window(level=window.level))
        boxes = np.rint(boxes * ((height / self.height, width / self.width) * 2)).astype(int)
        inside = covered(boxes, range(height)[window.rows], range(width)[window.columns])
        return None if inside.all() else inside

    def _boxes(self, page: int) -> np.ndarray | None:
        boxes = self.areas(int(self.places(np.array(page)))) if self.areas else None
        return None if boxes is None else np.minimum(boxes, (self.height, self.width) * 2)

    def read(self, pages: np.ndarray, window: Window = WHOLE) -> Iterator[Batch]:
        """The given pages, in the given order, a bounded batch at a time."""
        if self.areas is None:
            return self._read(pages, window)
        return (self._filled(page, window) for page in pages.tolist())

    def _filled(self, page: int, window: Window) -> Batch:
        """Black or white in a gap would be an edge, an object, and the image's darkest or brightest value."""

        def read(window: Window) -> Batch:
            return next(self._read(np.array([page]), window))

        batch = read(window)
        scanned = self.scanned(page, window)
        boxes = self._boxes(page)
        if scanned is None or boxes is None or not len(boxes):
            return batch
        if page not in self._backgrounds:
            self._backgrounds[page] = background_level(boxes, lambda *part: read(Window(*part)).pixels[0])
        pixels = np.require(batch.pixels, requirements="W")
        pixels[0, ~scanned] = self._backgrounds[page]
        return batch._replace(pixels=pixels)

    def _read(self, pages: np.ndarray, window: Window) -> Iterator[Batch]:
        if self.decode is not None:
            batches = (self.decode(page, window) for page in pages.tolist())
        else:
            pages = self.places(pages)
            step = max(1, _BATCH_VALUES // (math.prod(self.size(window)) * self.channels))
            batches = (
                self._take(pages[start : start + step], window) for start in range(0, len(pages), step)
            )
        return batches if self.finish is None else map(self.finish, batches)

    def _take(self, pages: np.ndarray, window: Window) -> Batch:
        array = (self.pixels, *self.levels)[window.level]
        key = [{"Y": window.rows, "X": window.columns}.get(letter, slice(None)) for letter in self.axes]
        order = [*self.page_axes, self.axes.index("Y"), self.axes.index("X"), *self.channel_axes]
        shape = (-1, *self.size(window), self.channels)
        if not self.page_axes:
            page = np.asarray(array[tuple(key)]).transpose(order).reshape(shape)
            pixels = page if len(pages) == 1 else page.repeat(len(pages), axis=0)
        elif isinstance(array, np.ndarray):
            view = np.asarray(array)[tuple(key)].transpose(order)
            pixels = view[np.unravel_index(pages, self.page_shape)].reshape(shape)
        else:
            # Datasets on disk are quick only when sliced, so neighbouring pages are fetched as one run.
            breaks = (np.diff(pages) != 1) | (len(self.page_axes) != 1)
            blocks = []
            for run in np.split(pages, np.flatnonzero(breaks) + 1):
                for axis, first in zip(
                    self.page_axes, np.unravel_index(run[0], self.page_shape), strict=True
                ):
                    key[axis] = slice(int(first), int(first) + len(run))
                blocks.append(np.asarray(array[tuple(key)]).transpose(order).reshape(shape))
            pixels = np.concatenate(blocks)
        return Batch(pixels.astype(pixels.dtype.newbyteorder("="), copy=False), self.alpha, self.orientation)


def upright(pixels: np.ndarray, orientation: int) -> np.ndarray:
    """Apply an EXIF or TIFF orientation (1 to 8) to ``(n, h, w, c)``."""
    if orientation in (5, 6, 7, 8):
        pixels = pixels.swapaxes(1, 2)
    if orientation in (2, 3, 6, 7):
        pixels = pixels[:, :, ::-1]
    if orientation in (3, 4, 7, 8):
        pixels = pixels[:, ::-1]
    return pixels


def as_stored(pixels: np.ndarray, orientation: int) -> np.ndarray:
    """The inverse of `upright`."""
    return upright(pixels, {6: 8, 8: 6}.get(orientation, orientation))


def opaque(dtype: np.dtype) -> float:
    return float(np.iinfo(dtype).max) if dtype.kind in "iu" else 1.0
