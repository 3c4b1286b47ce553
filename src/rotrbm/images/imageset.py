"""Images in memory, and images that are read as they are asked for."""

import operator
import threading
from collections import defaultdict
from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import Any, NamedTuple

import numpy as np

from .._border import border
from .._errors import InputError
from .._messages import Skipped, option, warn
from .._progress import Advance, progress
from ..formats import Batch
from ..objects.points import Points
from .catalog import Catalog, Result
from .intensity import range_for
from .prepare import ChannelError, backgrounds, flatten, may_be_trimmed, prepare, spanned, window
from .settings import Settings

_SCALES_AT_ONCE = 1024
_KEPT_BYTES, _KEPT_AT_ONCE = 128_000_000, 8
_ORIGINAL_PIXELS_AT_ONCE = 1 << 22


@dataclass(frozen=True, eq=False, repr=False)
class Images:
    """What `read_images` returns.

    Attributes
    ----------
    images : ndarray of shape (n, s, s) or (n, s, s, c)
        float32 in [0, 1].
    ids : ndarray of str, shape (n,)
        The path relative to the source, then ``#3`` for a page, ``#obj7`` for an object of a mask or
        ``#pt7`` for a row of a coordinate table.
    labels : ndarray of str, shape (n,), or None
        ``""`` for an image without a label.
    scales : ndarray of shape (n,)
        Pixels of the file to one pixel of the array.
    skipped : list of Skipped
        The files that ``skip_bad`` left out.
    settings : Settings
        Pass it as ``like=`` to read more images in the same way.
    """

    images: np.ndarray
    ids: np.ndarray
    labels: np.ndarray | None
    scales: np.ndarray
    settings: Settings
    skipped: list[Skipped] = field(default_factory=list)
    # The way back to the files. `dataclasses.replace` drops it, since the rows may then be others.
    _stack: "ImageStack | None" = field(default=None, init=False)

    def __len__(self) -> int:
        return len(self.images)

    def __repr__(self) -> str:
        return f"Images(shape={self.images.shape}, labelled={self.labels is not None})"


class Original(NamedTuple):
    """One image or cut-out as its file holds it, after EXIF orientation and the crop.

    Attributes
    ----------
    pixels : ndarray of shape (h, w) or (h, w, c)
    background : ndarray of shape () or (c,)
        In the dtype and units of ``pixels``.
    alpha : bool
        The last channel is opacity.
    """

    pixels: np.ndarray
    background: np.ndarray
    alpha: bool


class ImageStack:
    """What `open_images` returns: an array of images that are read as they are indexed.

    An integer, a slice or an array of integers gives float32 in [0, 1]. The stack pickles without its
    pixels, for any process that sees the same files. ``ids``, ``labels``, ``scales``, ``skipped`` and
    ``settings`` are those of `Images`.
    """

    lazy = True
    dtype = np.dtype(np.float32)

    def __init__(
        self, catalog: Catalog, settings: Settings, labels: np.ndarray | None, skipped: list[Skipped]
    ) -> None:
        self._catalog, self.settings, self.labels, self.skipped = catalog, settings, labels, skipped
        self._warned: set[str] = set()
        self._points: Points | None = None  # the coordinate table, which may also hold groups
        self._originals: dict[int, Batch] | None = None  # by row, if `keep_originals` asked for them
        self._room = _KEPT_BYTES

    def __reduce__(self) -> tuple[Any, ...]:
        return ImageStack, (self._catalog, self.settings, self.labels, self.skipped)

    def __repr__(self) -> str:
        return f"ImageStack(shape={self.shape}, labelled={self.labels is not None})"

    def __len__(self) -> int:
        return len(self._catalog)

    @property
    def shape(self) -> tuple[int, ...]:
        return (len(self), *self.settings.image_shape)

    @property
    def ndim(self) -> int:
        return len(self.shape)

    @cached_property
    def ids(self) -> np.ndarray:
        return self._catalog.ids()

    @property
    def scales(self) -> np.ndarray:
        """The images whose margins may be trimmed are read to find theirs."""
        for start in range(0, len(self), _SCALES_AT_ONCE):
            scales_of(self, slice(start, start + _SCALES_AT_ONCE))
        return self._scales

    @cached_property
    def _scales(self) -> np.ndarray:
        """NaN until an image has been read, if its scale depends on its pixels."""
        sides = spanned(self._catalog.sides, self.settings)
        return np.where(may_be_trimmed(sides, self.settings), np.nan, sides / self.settings.size)

    @property
    def paths(self) -> list[str]:
        """The files on disk that hold the images."""
        files = (file for part in self._catalog.parts for file in part.file.members)
        return list(dict.fromkeys(file.archive.path if file.archive else file.location for file in files))

    @property
    def left_out(self) -> dict[str, int]:
        """How many of the masks' objects the limits on area and the edge left out, for each reason."""
        return self._catalog.left_out

    def adjusted(self, *, size: int | None = None, invert: bool | None = None) -> "ImageStack":
        """The same images at another ``size``, or with black and white swapped, without a new scan."""
        changes: dict[str, Any] = {} if size is None else {"size": size, "shape": None}
        if invert is not None:
            changes["invert"] = invert
        stack = ImageStack(self._catalog, replace(self.settings, **changes), self.labels, self.skipped)
        stack._points = self._points
        return stack

    def __getitem__(self, index: Any) -> np.ndarray:
        if isinstance(index, tuple) and index:
            images = self[index[0]]
            return images[(slice(None),) * (images.ndim - self.ndim + 1) + index[1:]]
        rows = self._rows(index)
        return self._read(rows.ravel()).reshape(rows.shape + self.shape[1:])

    def __array__(self, dtype: Any = None, copy: bool | None = None) -> np.ndarray:
        return np.asarray(self[:], dtype)

    def load(self, verbose: bool = False) -> Images:
        """Read every image into memory, with a progress display if ``verbose``."""
        with progress("Reading images", len(self), verbose) as advance:
            images = self._read(np.arange(len(self)), advance)
        loaded = Images(images, self.ids, self.labels, self.scales, self.settings, self.skipped)
        object.__setattr__(loaded, "_stack", self)
        return loaded

    def original(self, index: int) -> Original:
        """Image ``index`` at its own resolution, dtype and channels, with its background."""
        ((_, batch),) = originals_of(self, self._rows([operator.index(index)]))
        unit = flatten(batch, self.settings)
        level = backgrounds(unit, self.settings.background)[0]
        # The border pixel that looks most like the background has it in the file's own terms.
        background = border(batch.pixels)[0, np.abs(border(unit)[0] - level).sum(axis=1).argmin()]
        if not np.isfinite(background).all():
            low, high = range_for(background.dtype, self.settings.intensity)
            background = np.where(np.isfinite(background), background, low + level.mean() * (high - low))
        pixels, background = np.array(batch.pixels[0]), background.astype(batch.pixels.dtype)
        if pixels.shape[2] == 1:
            return Original(pixels[..., 0], background.reshape(()), False)
        return Original(pixels, background, batch.alpha)

    def _rows(self, index: Any) -> np.ndarray:
        total = len(self)
        if isinstance(index, slice):
            return np.arange(*index.indices(total))
        rows = np.asarray(index)
        if rows.dtype == bool and rows.shape == (total,):
            return np.flatnonzero(rows)
        if rows.size and rows.dtype.kind not in "iu":
            raise IndexError("Index the images by an integer, a slice, integers, or one boolean an image.")
        rows = rows.astype(np.int64)
        if rows.size and not -total <= rows.min() <= rows.max() < total:
            raise IndexError(f"An index is out of range for {total} images.")
        return rows % total

    def _read(self, rows: np.ndarray, advance: Advance | None = None) -> np.ndarray:
        try:
            images = np.empty((len(rows), *self.shape[1:]), np.float32)
        except MemoryError:
            raise InputError(
                f"{len(rows):,} images of shape {self.shape[1:]} do not fit in memory; "
                f"lower {option('size')}, or read them in parts with open_images."
            ) from None
        complaints: dict[str, tuple[int, str]] = {}
        lock, scales = threading.Lock(), self._scales

        def store(positions: np.ndarray, batch: Batch) -> None:
            def complain(kind: str, image: int, words: str) -> None:
                found = int(rows[positions[image]]), words
                with lock:
                    complaints[kind] = min(found, complaints.get(kind, found))

            try:
                images[positions], scales[rows[positions]] = prepare(batch, self.settings, complain)
            except ChannelError as error:
                raise InputError(f"{self._catalog.id(rows[positions[0]])} {error}") from None

        self._visit(rows, store, advance)
        for kind in sorted(complaints.keys() - self._warned):
            self._warned.add(kind)
            warn(f"{self._catalog.id(complaints[kind][0])} (and perhaps others) {complaints[kind][1]}")
        return images

    def _visit(
        self, rows: np.ndarray, use: Callable[[np.ndarray, Batch], Result], advance: Advance | None = None
    ) -> list[Result]:
        """`Catalog.visit`, without decoding again what has been kept."""
        if (kept := self._originals) is None:
            return self._catalog.visit(rows, window(self.settings), use, advance)
        known = np.array([row in kept for row in rows.tolist()], bool)
        unread, results = np.flatnonzero(~known), []
        for part in np.split(at := np.flatnonzero(known), range(_KEPT_AT_ONCE, len(at), _KEPT_AT_ONCE)):
            results += [use(*found) for found in _joined((k, kept[int(rows[k[0]])]) for k in part[:, None])]
            if advance is not None:
                advance(len(part))

        def keep_and_use(at: np.ndarray, batch: Batch) -> Result:
            if batch.pixels.nbytes <= self._room:  # threads may overshoot it by a batch each
                self._room -= batch.pixels.nbytes
                for row, pixels in zip(rows[unread[at]].tolist(), batch.pixels.copy(), strict=True):
                    kept[row] = batch._replace(pixels=pixels[None])
            return use(unread[at], batch)

        return results + self._catalog.visit(rows[unread], window(self.settings), keep_and_use, advance)


def stack_of(source: Images | ImageStack) -> ImageStack | None:
    """The files that ``source`` was read from, if it was."""
    return source._stack if isinstance(source, Images) else source


def longest_side(stack: ImageStack) -> int:
    """Of the largest image as its file holds it, after the crop."""
    return int(min(stack._catalog.sides.max(), window(stack.settings) or np.inf))


def keep_originals(stack: ImageStack) -> None:
    """Have ``stack`` keep what it decodes from now on, as far as there is room, and use that again."""
    stack._originals = stack._originals or {}


def originals_of(stack: ImageStack, rows: np.ndarray) -> Iterator[tuple[np.ndarray, Batch]]:
    """Some of ``rows`` and their stored pixels after the crop, in bounded batches of one shape and dtype."""
    places = np.cumsum(np.square(stack._catalog.sides[rows], dtype=np.int64)) // _ORIGINAL_PIXELS_AT_ONCE
    for part in np.split(rows, np.flatnonzero(np.diff(places)) + 1):
        for at, batch in _joined(stack._visit(part, lambda *found: found)):
            yield part[at], batch


def _joined(found: Iterable[tuple[np.ndarray, Batch]]) -> Iterator[tuple[np.ndarray, Batch]]:
    """Batches that are alike, as one."""
    alike = defaultdict(list)
    for at, batch in found:
        alike[batch.pixels.shape[1:], batch.pixels.dtype, batch.alpha].append((at, batch.pixels))
    for (_, dtype, alpha), members in alike.items():
        places, pixels = zip(*members, strict=True)
        yield np.concatenate(places), Batch(np.concatenate(pixels, dtype=dtype), alpha)


def scales_of(source: Images | ImageStack, rows: slice | np.ndarray) -> np.ndarray:
    """``source.scales[rows]``, without reading other rows."""
    if isinstance(source, Images):
        return source.scales[rows]
    numbers = source._rows(rows)
    if len(unread := numbers[np.isnan(source._scales[numbers])]):
        source._read(unread)
    return source._scales[numbers]
