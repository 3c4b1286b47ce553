"""Images with their table, which carry the data from files to a model."""

import copy
import math
import operator
import posixpath
from collections.abc import Callable, Iterator, Sequence
from contextlib import AbstractContextManager, closing
from dataclasses import replace
from typing import Any, Self

import numpy as np
import pandas as pd
from numpy.typing import ArrayLike

from .._errors import InputError
from .._messages import Skipped
from .._parallel import ordered_map
from .._progress import Advance, progress
from ..formats import Batch, paths_of
from ..geometry import pad_to_square
from .joining import TableLike, joined_obs
from .prepare import backgrounds
from .reader import Original, Reader
from .settings import Settings
from .shape import ImageShape, Sliceable

Rows = slice | np.ndarray

_CHUNK_VALUES = 3 * 2**21
_MOST_ROWS = 1024
_MAPPED_VALUES = 2**21


class ImageSet:
    """Images of one shape, with a table that has a row for each.

    `open_images` gives one that reads its files as it is indexed, and pickles without its pixels.
    `read_images` gives one that is held in memory. Call the class to make one of an array.

    A boolean mask selects images: ``cells[cells.obs.well == "B03"]`` is an ImageSet again. An integer, a
    slice or an array of integers gives pixels, as an array's would.

    Parameters
    ----------
    images : ndarray of shape (n, h, w) or (n, h, w, c)
    ids : array of shape (n,), optional
        By default the row numbers.
    labels, scales : array of shape (n,), optional
    settings : Settings, optional
    skipped : list of Skipped, optional

    Attributes
    ----------
    obs : DataFrame
        A row for each image, indexed by id. It has ``file``, and where they apply ``page``, ``field``,
        ``object``, ``x``, ``y``, ``plate``, ``well``, ``site``, ``time``, ``z``, ``pixel_size``, ``label``
        and the columns that `join` added.
    fields : DataFrame
        The same for the images or pages that objects were cut out of, with those that hold no object.
    images : ndarray of shape (n, s, s) or (n, s, s, c)
        Float32 in [0, 1]. A set that is not held in memory reads all its files for this.
    ids : ndarray of str, shape (n,)
        The path relative to the source, then ``#3`` for a page, ``#obj7`` for an object of a mask,
        ``#pt7`` for a row of a coordinate table or ``#tile7`` for a tile.
    labels : ndarray of str, shape (n,), or None
        ``""`` for an image without a label.
    scales : ndarray of shape (n,)
        Pixels of the file to one pixel of the array.
    settings : Settings
        Pass it as ``like=`` to read more images in the same way.
    skipped : list of Skipped
        The files that ``skip_bad`` left out.
    left_out : dict of str to int
        How many objects the limits on area and the edge left out, for each reason.
    """

    #: The way back to the files, and the rows of its catalog that this set has, unless it has all.
    _reader: Reader | None = None
    _rows: np.ndarray | None = None
    #: Each of these three is None while it can be had from the reader.
    _pixels: np.ndarray | None = None
    _scales: np.ndarray | None = None
    _obs: pd.DataFrame | None = None
    _ids: np.ndarray | None = None
    _channels: list[int] | None = None
    #: A set that is `conformed` to a model reads its ``source``, or some rows of that, through ``conform``.
    source: Any = None
    _source_rows: np.ndarray | None = None
    conform: Callable[[np.ndarray], np.ndarray]
    geometry: ImageShape
    _verbose = False

    def __init__(
        self,
        images: np.ndarray | Reader,
        ids: ArrayLike | None = None,
        labels: ArrayLike | None = None,
        scales: ArrayLike | None = None,
        settings: Settings | None = None,
        skipped: Sequence[Skipped] = (),
    ) -> None:
        self.settings = settings
        self.skipped = list(skipped)
        self.left_out: dict[str, int] = {}
        if isinstance(images, Reader):
            self._reader = images
            self.settings = images.settings
            return
        self._pixels = images
        self._scales = np.ones(len(images)) if scales is None else np.asarray(scales)
        if ids is not None:
            self._obs = _obs_of(ids)
        if labels is not None:
            self.obs["label"] = labels

    def __repr__(self) -> str:
        return f"ImageSet(shape={self.shape}, labelled={self.labels is not None})"

    # The table.

    @property
    def obs(self) -> pd.DataFrame:
        # It is made on first use, so that a stack of millions opens at once, and is cheap to send to workers.
        if self._obs is None:
            rows = self.catalog_rows(slice(None))
            self._obs = self.reader.catalog.obs(rows) if self.has_files else _obs_of(rows)
        return self._obs

    @property
    def fields(self) -> pd.DataFrame:
        if not self.cutouts:
            return self.obs
        catalog = self.reader.catalog
        fields = catalog.fields()
        if self._rows is None:
            return fields
        # A selection keeps its own fields, and the empty ones that are in no place that it leaves out.
        is_empty = ~fields.index.isin(catalog.obs(np.arange(len(catalog)))["field"])
        places = fields.filter(["plate", "well", "site", "time", "z"])
        places = places.assign(folder=fields["file"].map(posixpath.dirname))
        is_own = fields.index.isin(self.obs["field"])
        within = np.ones(len(fields), bool)
        for _, place in places.items():
            if place[is_own].nunique() < place[within & ~is_empty].nunique():
                within &= place.isin(place[is_own]).to_numpy()
        return fields[is_own | (is_empty & within)]

    @property
    def ids(self) -> np.ndarray:
        if self._ids is None:
            self._ids = as_array(self.obs.index)
        return self._ids

    @property
    def labels(self) -> np.ndarray | None:
        if self._obs is None or "label" not in self._obs:
            return None
        return as_array(self._obs["label"])

    def names(self, rows: Rows = slice(None)) -> dict[str, np.ndarray]:
        """What every table of results starts with: ``id``, any ``label``, and the `centres_of_nuclei`."""
        part = self._sliced(row_numbers(rows, self))
        if part.labels is None:
            return {"id": part.ids} | part.centres_of_nuclei()
        return {"id": part.ids, "label": part.labels} | part.centres_of_nuclei()

    def centres_of_nuclei(self) -> dict[str, np.ndarray]:
        """``x`` and ``y`` under ``find``, whose numbers may change. They let a stored table be checked."""
        if not self.has_files or self.reader.settings.find is None:
            return {}
        return {axis: self.obs[axis].to_numpy().round(1) for axis in ("x", "y")}

    def join(self, table: TableLike, *, key_column: str | None = None, encoding: str | None = None) -> Self:
        """The same images, with the columns of ``table`` added to ``obs``.

        Parameters
        ----------
        table : path, DataFrame or dict of columns
            Its rows may name images, files, wells or folders.
        key_column : str, optional
            The column that names them, if the table does not make that plain.
        encoding : str, optional
            That of a text file, which by default is found from its bytes.
        """
        result = copy.copy(self)
        result._obs = joined_obs(self, table, key_column, encoding)
        return result

    # The pixels.

    def __len__(self) -> int:
        for held in (self._pixels, self._rows, self.source):
            if held is not None:
                return len(held)
        return len(self.reader.catalog)

    @property
    def lazy(self) -> bool:
        """Whether pixels are read from the files each time."""
        return self._pixels is None

    @property
    def shape(self) -> tuple[int, ...]:
        if self._pixels is not None:
            return self._pixels.shape
        if self.source is not None:
            return (len(self), *self.geometry.square)
        assert self.settings is not None
        return (len(self), *self.settings.image_shape)

    @property
    def ndim(self) -> int:
        return len(self.shape)

    @property
    def dtype(self) -> np.dtype:
        return np.dtype(np.float32) if self._pixels is None else self._pixels.dtype

    @property
    def images(self) -> np.ndarray:
        return self[:] if self._pixels is None else self._pixels

    def __array__(self, dtype: Any = None, copy: bool | None = None) -> np.ndarray:
        return np.array(self.images, dtype, copy=copy)

    def __getitem__(self, index: Any) -> Any:
        if isinstance(index, tuple):
            rows, *others = index
            if rows is Ellipsis:
                return self.images[index]
            # scikit-learn takes a fold as X[rows, ...], and the models need its scales and settings too.
            if len(others) == 1 and others[0] is Ellipsis and np.ndim(rows) == 1:
                return self.take(rows)
            images = np.asarray(self[rows])
            return images[(slice(None),) * (images.ndim - self.ndim + 1) + tuple(others)]
        if np.ndim(index) == 1 and pd.api.types.is_bool_dtype(getattr(index, "dtype", np.asarray(index))):
            return self.take(index)
        if self._pixels is not None:
            return self._pixels[index]
        if isinstance(index, slice) and self.source is not None and self._source_rows is None:
            return self.conform(np.asarray(self.source[index]))  # which need not be copied
        rows = row_numbers(index, self)
        return self._read(rows.ravel()).reshape(rows.shape + self.shape[1:])

    def take(self, rows: Any) -> Self:
        """The ImageSet of the images at ``rows``: a slice, integers, or a boolean for each image."""
        numbers = row_numbers(rows, self)
        part = self._sliced(numbers)
        if self._pixels is not None:
            part._pixels = self._pixels[numbers]
        return part

    def load(self, verbose: bool = False) -> Self:
        """The same set with every image in memory. ``verbose`` shows the progress."""
        loaded = copy.copy(self)
        if self._pixels is None:
            with progress("Reading images", len(self), verbose) as advance:
                loaded._pixels = self._read(np.arange(len(self)), advance)
        return loaded

    def chunk(self, rows: Rows, pixels: np.ndarray | None = None) -> Self:
        """The images at ``rows`` in memory as `squares`, or as ``pixels``, such as turned ones, instead."""
        part = self._sliced(row_numbers(rows, self))
        part._pixels = self.squares(rows) if pixels is None else pixels
        return part

    def with_channels(self, channels: list[int]) -> Self:
        """The same images without their other channels, to fit and encode."""
        result = copy.copy(self)
        if self.settings is not None:
            result.settings = self.settings.with_channels(channels)
        if self._pixels is None:
            result._channels = channels
        else:
            result._pixels = _only(self._pixels, channels)
        return result

    def adjusted(self, *, size: int | None = None, invert: bool | None = None) -> Self:
        """The same images at another ``size``, or with black and white swapped, without a new scan."""
        settings = self.reader.settings
        if size is not None:
            settings = replace(settings, size=size, shape=None)
        if invert is not None:
            settings = replace(settings, invert=invert)
        return self.read_by(Reader(self.reader.catalog, settings, self.reader.options, self.reader.matching))

    def read_by(self, reader: Reader) -> Self:
        """The same images from another reader of the same catalog."""
        result = copy.copy(self)
        result._reader = reader
        result.settings = reader.settings
        result._pixels = None
        return result

    @property
    def scales(self) -> np.ndarray:
        return self.scales_at(slice(None))

    def scales_at(self, rows: Rows) -> np.ndarray:
        """``scales[rows]``. Ask once the images are read, which may be what finds their scales."""
        if self._scales is not None:
            return self._scales[rows]
        own = self.catalog_rows(rows)
        return self.reader.scales(own) / self.reader.catalog.zooms(own, self.reader.settings)

    def model_scales(self, rows: Rows) -> np.ndarray:
        """The same in pixels of the training images, which differ from a file's if it was resampled."""
        if self._scales is not None:
            return self._scales[rows]
        return self.reader.scales(self.catalog_rows(rows))

    def _read(self, rows: np.ndarray, advance: Advance | None = None) -> np.ndarray:
        if self.source is not None:
            return self.conform(np.asarray(self.source[_chosen(self._source_rows, rows)]))
        images = self.reader.read(self.catalog_rows(rows), advance)
        return images if self._channels is None else _only(images, self._channels)

    # The files.

    @property
    def has_files(self) -> bool:
        return self._reader is not None

    @property
    def reader(self) -> Reader:
        if self._reader is None:
            raise InputError("This needs the images' files; pass what open_images or read_images gives.")
        return self._reader

    @property
    def paths(self) -> list[str]:
        """The files on disk that hold the images."""
        return paths_of(entry.file for entry in self.reader.catalog.entries)

    @property
    def cutouts(self) -> str | None:
        """How the images were cut out of fields that are at hand: "masks", "points", "tiles" or None."""
        return None if self._reader is None else self._reader.settings.cutouts

    def catalog_rows(self, rows: Rows) -> np.ndarray:
        return _chosen(self._rows, row_numbers(rows, self))

    def original(self, index: int) -> Original:
        """Image ``index`` at its own resolution, dtype and channels, with its background."""
        return self.reader.original(int(self.catalog_rows(np.asarray(operator.index(index)))))

    def originals(self, rows: np.ndarray) -> Iterator[tuple[np.ndarray, Batch]]:
        """Some of ``rows`` and their stored pixels after the crop, in bounded batches of one shape."""
        for positions, batch in self.reader.originals(self.catalog_rows(rows)):
            yield rows[positions], batch

    # Working through a set.

    @property
    def side(self) -> int:
        return max(self.shape[1:3])

    @property
    def chunk_size(self) -> int:
        return min(_MOST_ROWS, max(8, _CHUNK_VALUES // math.prod(self.shape[1:])))

    @property
    def inverted(self) -> bool:
        return self.settings is not None and self.settings.invert

    def squares(self, rows: Rows) -> np.ndarray:
        """The images at ``rows`` as float32 (m, side, side, channels), which every model takes."""
        block = np.asarray(self[row_numbers(rows, self)])
        if block.dtype == np.uint8:
            block = block / np.float32(255)
        return pad_to_square(block.astype(np.float32, copy=False).reshape(*block.shape[:3], -1))

    def backgrounds(self, squares: np.ndarray) -> np.ndarray:
        """The background of each of ``squares``, (m, 1, 1, channels)."""
        shared = None if self.settings is None else self.settings.background
        if shared is not None and self.inverted:
            shared = tuple(1 - level for level in shared)
        return backgrounds(squares, shared)[:, None, None]

    def sample(self, count: int, seed: int = 0) -> np.ndarray:
        """At most ``count`` random rows, in order."""
        return np.sort(np.random.default_rng(seed).choice(len(self), min(count, len(self)), replace=False))

    def walk(self, rows: Rows = slice(None), label: str = "", verbose: bool = False) -> Iterator[np.ndarray]:
        """``rows``, a chunk of row numbers at a time."""
        numbers = row_numbers(rows, self)
        if not len(numbers):
            raise InputError("The rows that were asked for hold no image.")
        with progress(label, len(numbers), verbose) as advance:
            for start in range(0, len(numbers), self.chunk_size):
                part = numbers[start : start + self.chunk_size]
                yield part
                advance(len(part))

    # As a model takes a set.

    def conformed(
        self,
        source: Sliceable,
        geometry: ImageShape,
        conform: Callable[[np.ndarray], np.ndarray],
        verbose: bool,
    ) -> Self:
        """The same set, whose pixels in ``source`` are checked and padded by ``conform`` as they are read.

        It gives float32 (m, side, side, channels), and to `take` some of it copies no pixels.
        """
        result = copy.copy(self)
        result._pixels = result._source_rows = None
        result.source = source
        result.geometry = geometry
        result.conform = conform
        result._verbose = verbose
        return result

    def as_given(self, results: np.ndarray, padded: bool = False) -> np.ndarray:
        """Images that a model made of a `conformed` set, in the shape that the set's own came in."""
        return self.geometry.as_given(results, self.source.shape[1:], padded)

    def spread_sample(self, n_values: int = 2**23) -> np.ndarray:
        count = min(len(self), max(16, n_values // math.prod(self.shape[1:])))
        return self[np.linspace(0, len(self) - 1, count).astype(int)]

    def progress(self, label: str, total: int) -> AbstractContextManager[Advance]:
        return progress(label, total, bool(self._verbose and label))

    def map(
        self, function: Callable[[slice, np.ndarray], np.ndarray], size: int = 0, label: str = ""
    ) -> np.ndarray:
        """Gather ``function(place, images)`` over chunks of ``size`` images."""
        return self.map_each(lambda place, images: [function(place, images)], size, label)[0]

    def map_each(
        self,
        function: Callable[[slice, np.ndarray], Sequence[np.ndarray]],
        size: int = 0,
        label: str = "",
        parallel: bool = False,
    ) -> list[np.ndarray]:
        """``map`` for a function that gives several arrays."""
        n, size = len(self), size or max(1, _MAPPED_VALUES // math.prod(self.shape[1:]))
        places = [slice(start, min(start + size, n)) for start in range(0, n, size)]
        results: list[np.ndarray] = []
        chunks = ordered_map(lambda place: function(place, self[place]), places, parallel)
        with self.progress(label, n) as advance, closing(chunks):
            for place, parts in zip(places, chunks, strict=True):
                results = results or [np.empty((n, *part.shape[1:]), part.dtype) for part in parts]
                for result, part in zip(results, parts, strict=True):
                    result[place] = part
                advance(len(parts[0]))
        return results

    def _sliced(self, numbers: np.ndarray) -> Self:
        """All but the pixels of some rows."""
        part = copy.copy(self)
        part._rows = self.catalog_rows(numbers)
        part._pixels = None
        part._ids = None
        if self.source is not None:
            part._source_rows = _chosen(self._source_rows, numbers)
        if self._scales is not None:
            part._scales = self._scales[numbers]
        if self._obs is not None:
            part._obs = self._obs.take(numbers)
        return part


def row_numbers(index: Any, owner: Any) -> np.ndarray:
    """The row numbers, from 0, that ``index`` chooses of an ImageSet or of Features."""
    total = len(owner)
    if isinstance(index, slice):
        return np.arange(*index.indices(total))
    if isinstance(index, pd.Series) and pd.api.types.is_bool_dtype(index):
        if index.index.name == "id" and not index.index.equals(owner.obs.index):
            index = index.reindex(owner.obs.index).astype("boolean")  # by id, as pandas would
        index = index.to_numpy(bool, na_value=False)
    rows = np.asarray(index)
    if rows.dtype == bool and rows.shape == (total,):
        return np.flatnonzero(rows)
    if rows.size and rows.dtype.kind not in "iu":
        raise IndexError("Index the images by an integer, a slice, integers, or one boolean an image.")
    if rows.size and not -total <= rows.min() <= rows.max() < total:
        raise IndexError(f"An index is out of range for {total} images.")
    return rows.astype(np.int64) % max(total, 1)


def as_image_set(images: object) -> ImageSet:
    """``images`` if they are an ImageSet, and otherwise one of that array, named by its row numbers."""
    if isinstance(images, ImageSet):
        return images
    pixels = np.asarray(images)
    if pixels.ndim == 2 and (side := math.isqrt(pixels.shape[1])) ** 2 == pixels.shape[1]:
        pixels = pixels.reshape(len(pixels), side, side)
    if pixels.ndim not in (3, 4) or not pixels.size or pixels.dtype.kind not in "buif":
        raise InputError(
            "Expected images as (n, h, w), (n, h, w, channels) or (n, side * side), or the result of "
            f"read_images or open_images; got {type(images).__name__} of shape {pixels.shape}."
        )
    return ImageSet(pixels)


def as_array(column: pd.Series | pd.Index) -> np.ndarray:
    """A column as NumPy has it, with text as ``str`` and "" for missing text."""
    if pd.api.types.infer_dtype(column) in ("string", "empty"):
        return np.array(column.fillna("").tolist(), str)
    return np.array(column)


def _obs_of(ids: ArrayLike) -> pd.DataFrame:
    index = pd.Index(ids, name="id")
    return pd.DataFrame({"file": index.astype(str)}, index)


def _chosen(held: np.ndarray | None, numbers: np.ndarray) -> np.ndarray:
    """Some of the rows that a set has ``held``, which are all if that is None."""
    return numbers if held is None else held[numbers]


def _only(images: np.ndarray, channels: list[int]) -> np.ndarray:
    return images[..., channels if len(channels) > 1 else channels[0]]
