"""The pages of a TIFF file as arrays, of which only the tiles or strips that are asked for are decoded."""

import logging
import math
from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager
from contextvars import ContextVar
from functools import lru_cache
from itertools import product
from typing import Any

import numpy as np
import tifffile

from ..coverage import boxes_of_grid
from ..field import Field, LazyArray, stack_of_planes
from ..files import File
from ..limits import check_image, check_unpacked

_CACHE_BYTES = 64 << 20
_PAGES_KEPT = 256
_reading = ContextVar("reading_a_tiff", default=False)
logging.getLogger("tifffile").addFilter(lambda record: not _reading.get())


@contextmanager
def quietly() -> Iterator[None]:
    """tifffile logs what it works round. What matters of that is checked here, and becomes an error."""
    token = _reading.set(True)
    try:
        yield
    finally:
        _reading.reset(token)


class Planes:
    """Reads the pixels of an open file, and of the other files of its OME set, from any thread."""

    def __init__(self, file: File, tiff: Any, resources: ExitStack) -> None:
        self._file = file
        self._tiff = tiff
        tiff.filehandle.set_lock(True)
        self._lock = tiff.filehandle.lock
        self._handles = tifffile.FileCache(lock=self._lock)  # a set may have thousands of files
        self._cached: Any = None
        resources.callback(self._close)

    def _close(self) -> None:
        self._handles.clear()
        self._cached = None

    def of_series(self, series: Any) -> Any:
        # tifffile would fill in zeros for these.
        missing = sum(page is None for page in series) if series.kind in ("ome", "mmstack") else 0
        if missing:
            raise ValueError(f"{missing:,} of its {len(series):,} planes are missing")
        on_disk = not self._file.archive and not series.is_multifile and series.keyframe.parent is self._tiff
        if on_disk and series.dataoffset:
            if series.dataoffset + series.nbytes > self._tiff.filehandle.size:
                raise ValueError("it is cut short")
            dtype = series.dtype.newbyteorder(self._tiff.byteorder)
            return np.memmap(self._file.location, dtype, "r", series.dataoffset, series.shape)
        if series.is_truncated:  # one page's tags stand for all of them
            check_unpacked(self._file.name, series.nbytes)
            return series.asarray()
        if len(series) * series.keyframe.size != series.size:
            raise ValueError("its pages are not those that it describes")
        return self.of_pages(series, series.shape)

    def of_pages(self, pages: Any, shape: tuple[int, ...]) -> LazyArray:
        """Like pages as one array, whose first axes count them."""
        lead = next(axis for axis in range(len(shape)) if math.prod(shape[:axis]) == len(pages))
        tags = pages[0].keyframe
        # Axes of length 1 may stand before a page's own.
        own = len(shape) - tags.ndim
        in_parts = shape[own:] == tags.shape and tags.imagedepth == 1

        @quietly()
        def read_plane(number: int, key: tuple[slice, ...]) -> np.ndarray:
            with self._lock:
                page = pages[number]
                if not in_parts or all(part == slice(None) for part in key):
                    self._handles.open(page.parent.filehandle)
                    try:
                        return page.asarray(maxworkers=1).reshape(shape[lead:])[key]
                    finally:
                        self._handles.close(page.parent.filehandle)
            parts = dict(zip(tags.axes, key[own - lead :], strict=True))
            return self._region(page, parts["Y"], parts["X"])[(None,) * (own - lead)]

        return stack_of_planes(shape, tags.dtype, lead, read_plane)

    def areas(self, pages: Any, field: Field) -> Callable[[int], np.ndarray | None] | None:
        """`Field.areas` of tiled pages. Scanners store no bytes for the tiles that they passed over."""
        tags = pages[0].keyframe
        shape = field.pixels.shape
        lead = next((axis for axis in range(len(shape)) if math.prod(shape[:axis]) == len(pages)), 0)
        if isinstance(field.pixels, np.ndarray) or field.count > len(pages) or field.used_axes:
            return None
        # The pages of the file that hold the channels of each page of the field.
        numbers = np.arange(len(pages)).reshape(shape[:lead])
        channels = [axis for axis in field.channel_axes if axis < lead]
        numbers = np.moveaxis(numbers, channels, range(-len(channels), 0)).reshape(field.count, -1)
        grid = math.ceil(tags.imagelength / tags.tilelength), math.ceil(tags.imagewidth / tags.tilewidth)
        lock = self._lock

        @lru_cache(_PAGES_KEPT)
        @quietly()
        def boxes(place: int) -> np.ndarray | None:
            with lock:
                sizes = np.array([pages[number].databytecounts for number in numbers[place].tolist()])
            if sizes.all():
                return None
            stored = np.asarray(sizes.reshape(-1, *grid).any(axis=0))
            return boxes_of_grid(stored, tags.tilelength, tags.tilewidth)

        return boxes

    def _region(self, page: Any, rows: slice, columns: slice) -> np.ndarray:
        """Every sample of some rows and columns of a page."""
        tags = page.keyframe
        planes, _, height, width, samples = tags.shaped
        top, bottom, _ = rows.indices(height)
        left, right, _ = columns.indices(width)
        tall = tags.tilelength or min(tags.rowsperstrip, height)
        wide = tags.tilewidth or width
        check_image(self._file.name, tall, wide, samples)
        if self._cached is None:
            # Neighbouring regions share tiles.
            fitting = _CACHE_BYTES // (tall * wide * samples * tags.dtype.itemsize)
            self._cached = lru_cache(max(planes, fitting))(self._segment)
        down = math.ceil(height / tall)
        across = math.ceil(width / wide)
        region = np.full((planes, bottom - top, right - left, samples), tags.nodata, tags.dtype)
        starts = range(top - top % tall, bottom, tall), range(left - left % wide, right, wide)
        for plane, y, x in product(range(planes), *starts):
            segment = self._cached(page, (plane * down + y // tall) * across + x // wide)
            if segment is not None:
                part = segment[0, max(top - y, 0) : bottom - y, max(left - x, 0) : right - x]
                region[plane, max(y - top, 0) :, max(x - left, 0) :][: len(part), : part.shape[1]] = part
        shape = [{"Y": bottom - top, "X": right - left}.get(axis, -1) for axis in tags.axes]
        return region.reshape(shape)

    def _segment(self, page: Any, index: int) -> np.ndarray | None:
        """One tile or strip, as (depth, rows, columns, samples)."""
        offset = page.dataoffsets[index]
        size = page.databytecounts[index]
        if not offset or not size:
            return None
        content = self._handles.read(page.parent.filehandle, offset, size)
        if len(content) < size:
            raise ValueError("it is cut short")
        tables = {"jpegtables": page.jpegtables, "jpegheader": page.keyframe.jpegheader}
        return page.keyframe.decode(content, index, **tables)[0]
