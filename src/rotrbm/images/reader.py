"""Read the images of a catalog by some settings, as arrays or as their files hold them."""

from collections.abc import Iterator
from functools import cached_property
from typing import Any, NamedTuple

import numpy as np

from .._border import border
from .._errors import InputError
from .._messages import AND_OTHERS, option, warn
from .._progress import Advance
from ..formats import Batch
from .catalog import Catalog, runs, stacked
from .colours.maps import Matching
from .intensity import range_for
from .prepare import MismatchError, backgrounds, flatten, may_be_trimmed, prepare, spanned
from .settings import Options, Settings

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

        self.catalog.visit(rows, self.settings, store, advance)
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
        """Keep the images that are read from now on in a temporary file, and use them again."""
        self.catalog.keeps_images = True

    def originals(self, rows: np.ndarray) -> Iterator[tuple[np.ndarray, Batch]]:
        """Positions in ``rows`` and their stored pixels after the crop, in bounded batches of one shape."""
        areas = np.square(self.catalog.sides[rows], dtype=np.int64)
        for part in runs(np.arange(len(rows)), np.cumsum(areas) // _ORIGINAL_PIXELS_AT_ONCE):
            found = self.catalog.visit(rows[part], self.settings, lambda *placed: placed)
            for positions, batch in stacked(found):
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
