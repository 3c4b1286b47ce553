"""Read the images of a catalog by some settings, as arrays or as their files hold them."""

from collections import defaultdict
from collections.abc import Callable, Iterable, Iterator
from functools import cached_property
from typing import Any, NamedTuple

import numpy as np

from .._border import border
from .._errors import InputError
from .._messages import AND_OTHERS, option, warn
from .._progress import Advance
from ..formats import Batch
from .catalog import Catalog, Result, runs
from .colours.maps import Matching
from .intensity import range_for
from .prepare import MismatchError, backgrounds, flatten, may_be_trimmed, prepare, spanned
from .settings import Options, Settings

_KEPT_BYTES = 128_000_000
_KEPT_AT_ONCE = 8
_ORIGINAL_PIXELS_AT_ONCE = 1 << 22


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


class Reader:
    """All subsets of an image set share one. Rows are those of the catalog."""

    def __init__(
        self, catalog: Catalog, settings: Settings, options: Options, matching: Matching | None = None
    ) -> None:
        self.catalog = catalog
        self.settings = settings
        self.options = options
        self.matching = matching
        self._warned: set[str] = set()
        self._originals: dict[int, Batch] = {}
        self._room = 0  # in bytes, for originals

    def __reduce__(self) -> tuple[Any, ...]:
        return Reader, (self.catalog, self.settings, self.options, self.matching)

    def read(self, rows: np.ndarray, advance: Advance | None = None) -> np.ndarray:
        """Float32 arrays in [0, 1]."""
        shape = self.settings.image_shape
        try:
            images = np.empty((len(rows), *shape), np.float32)
        except MemoryError:
            raise InputError(
                f"{len(rows):,} images of shape {shape} do not fit in memory; "
                f"lower {option('size')}, or read them in parts with open_images."
            ) from None
        scales = self._scales
        complaints: list[tuple[int, str, str]] = []

        def store(positions: np.ndarray, batch: Batch) -> None:
            def complain(kind: str, image: int, words: str) -> None:
                complaints.append((int(rows[positions[image]]), kind, words))

            microns = float(self.catalog.microns[rows[positions[0]]])
            try:
                images[positions], scales[rows[positions]] = prepare(batch, self.settings, microns, complain)
            except MismatchError as error:
                raise InputError(f"{self.catalog.id(rows[positions[error.position]])} {error}") from None

        self._visit(rows, store, advance)
        if self.matching is not None:
            self.matching.apply(images, self.catalog.file_numbers(rows), self.settings.invert)
        for row, kind, words in sorted(complaints):
            if kind not in self._warned:
                self._warned.add(kind)
                warn(f"{self.catalog.id(row)} {AND_OTHERS} {words}")
        return images

    def scales(self, rows: np.ndarray) -> np.ndarray:
        """The settings' pixels to one pixel of each array. Images are read to find it, if need be."""
        unread = rows[np.isnan(self._scales[rows])]
        for start in range(0, len(unread), 1024):
            self.read(unread[start : start + 1024])
        return self._scales[rows]

    @cached_property
    def _scales(self) -> np.ndarray:
        """NaN until an image has been read, if its scale depends on its pixels."""
        settings = self.settings
        sides = spanned(self.catalog.sides, settings)
        resampled = self.catalog.zooms(slice(None), settings) != 1
        if settings.tiles:
            sides[:] = settings.tiles
        elif settings.frame:
            resampled |= sides != settings.frame
        return np.where(resampled | may_be_trimmed(sides, settings), np.nan, sides / settings.size)

    def keep_originals(self) -> None:
        """Keep what is decoded from now on, as far as there is room, and use that again."""
        if not self._originals:
            self._room = _KEPT_BYTES

    def originals(self, rows: np.ndarray) -> Iterator[tuple[np.ndarray, Batch]]:
        """Positions in ``rows`` and their stored pixels after the crop, in bounded batches of one shape."""
        areas = np.square(self.catalog.sides[rows], dtype=np.int64)
        for part in runs(np.arange(len(rows)), np.cumsum(areas) // _ORIGINAL_PIXELS_AT_ONCE):
            for positions, batch in _stacked(self._visit(rows[part], lambda *found: found)):
                yield part[positions], batch

    def original(self, row: int) -> Original:
        ((_, batch),) = self.originals(np.array([row]))
        unit = flatten(batch, self.settings)
        level = backgrounds(unit, self.settings.background)[0]
        # The border pixel that looks most like the background has it in the file's own terms.
        likest = np.abs(border(unit)[0] - level).sum(axis=1).argmin()
        background = border(batch.pixels)[0, likest]
        if not np.isfinite(background).all():
            low, high = range_for(background.dtype, self.settings.intensity)
            background = np.where(np.isfinite(background), background, low + level.mean() * (high - low))
        pixels = np.array(batch.pixels[0])
        background = background.astype(pixels.dtype)
        if pixels.shape[2] == 1:
            return Original(pixels[..., 0], background.reshape(()), False)
        return Original(pixels, background, batch.alpha)

    def _visit(
        self, rows: np.ndarray, use: Callable[[np.ndarray, Batch], Result], advance: Advance | None = None
    ) -> list[Result]:
        """`Catalog.visit`, without decoding again what has been kept."""
        is_kept = np.array([row in self._originals for row in rows.tolist()], bool)
        kept = np.flatnonzero(is_kept)
        results = []
        sizes = np.nan_to_num(self.catalog.microns[rows[kept]])
        for part in runs(kept, np.arange(len(kept)) // _KEPT_AT_ONCE, sizes):
            singles = [(np.array([position]), self._originals[rows[position]]) for position in part]
            results += [use(positions, batch) for positions, batch in _stacked(singles)]
            if advance is not None:
                advance(len(part))
        unread = np.flatnonzero(~is_kept)

        def keep_and_use(positions: np.ndarray, batch: Batch) -> Result:
            if batch.pixels.nbytes <= self._room:  # threads may overshoot it by a batch each
                self._room -= batch.pixels.nbytes
                for row, pixels in zip(rows[unread[positions]].tolist(), batch.pixels.copy(), strict=True):
                    self._originals[row] = batch._replace(pixels=pixels[None])
            return use(unread[positions], batch)

        return results + self.catalog.visit(rows[unread], self.settings, keep_and_use, advance)


def _stacked(found: Iterable[tuple[np.ndarray, Batch]]) -> Iterator[tuple[np.ndarray, Batch]]:
    """Batches of one shape and dtype, as one."""
    alike = defaultdict(list)
    for positions, batch in found:
        alike[batch.pixels.shape[1:], batch.pixels.dtype, batch.alpha].append((positions, batch.pixels))
    for (_, dtype, alpha), members in alike.items():
        places, pixels = zip(*members, strict=True)
        yield np.concatenate(places), Batch(np.concatenate(pixels, dtype=dtype), alpha)
