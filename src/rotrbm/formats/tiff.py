"""TIFF through tifffile, which keeps every bit and knows the axes of ImageJ and OME files."""

import logging
import math
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from contextvars import ContextVar
from dataclasses import replace
from typing import Any
from xml.etree.ElementTree import ParseError

import numpy as np
import tifffile
from PIL.TiffImagePlugin import TiffImageFile

from .._errors import MissingExtraError, require
from .axes import ArrayPages, ambiguous, fits_shape, guess_axes
from .calibration import imagej_channel_names, ome_channel_names, ome_pixel_size, tiff_pixel_size
from .files import File
from .limits import check_unpacked
from .ome import OmeMetadata
from .pages import Batch, Hints, Pages, look_up, opaque
from .pillow import PillowPages
from .raw import in_memory

_WHITE_IS_ZERO, _RGB, _PALETTE, _CMYK, _YCBCR, _LAB = 0, 2, 3, 5, 6, 8
_PREMULTIPLIED, _ALPHA = 1, 2
_JPEG = 7
_BUILT_IN_COMPRESSIONS = {1, 8, 32773, 32946, 34925}  # none, Deflate, PackBits, Deflate, LZMA
_reading = ContextVar("reading_a_tiff", default=False)


def _is_anothers(record: logging.LogRecord) -> bool:
    return not _reading.get()


@contextmanager
def _quietly() -> Iterator[None]:
    """tifffile logs what it works round. What matters of that is checked here, and becomes an error."""
    logging.getLogger("tifffile").addFilter(_is_anothers)
    token = _reading.set(True)
    try:
        yield
    finally:
        _reading.reset(token)


class _LazyPlanes:
    """TIFF pages as one array, decoded as they are sliced."""

    def __init__(self, planes: Any, shape: tuple[int, ...], dtype: np.dtype) -> None:
        self._planes, self.shape, self.dtype = planes, shape, dtype
        self._lead = next(i for i in range(len(shape)) if math.prod(shape[:i]) == len(planes))
        self._numbers = np.arange(len(planes)).reshape(shape[: self._lead])

    def __getitem__(self, key: tuple[slice, ...]) -> np.ndarray:
        numbers = np.asarray(self._numbers[key[: self._lead]])
        with _quietly():
            planes = [self._planes[int(i)].asarray(maxworkers=1) for i in numbers.flat]
        block = np.stack([plane.reshape(self.shape[self._lead :])[key[self._lead :]] for plane in planes])
        return block.reshape(numbers.shape + block.shape[1:])


class TiffPages(Pages):
    def __init__(self, file: File, hints: Hints) -> None:
        super().__init__()
        self._file, self._hints = file, hints
        self._pillow: PillowPages | None = None
        self._ome: OmeMetadata | None = None
        with _quietly():
            source = in_memory(file) if file.archive else file.location
            self._tiff: Any = self.resources.enter_context(tifffile.TiffFile(source))
            self._tiff.filehandle.set_lock(True)
            self._check_chain()
            with suppress(ParseError):  # the pages can still be read as any TIFF's
                self._ome = OmeMetadata(file, self._tiff) if self._tiff.is_ome else None
            arrays = list(
                self._spread_arrays(self._ome) if self._ome and self._ome.spread else self._arrays()
            )
        self._runs = [self._run(*run) for run in arrays]
        counts = [pages.count for pages, _ in self._runs]
        self._starts = np.cumsum([0, *counts])
        self.count = sum(counts)
        self.stacked = self.count > 1
        self.sides = np.repeat([pages.sides[0] for pages, _ in self._runs], counts)
        self.signature = " ".join(sorted({f"{run.signature} {page.photometric}" for run, page in self._runs}))
        self.used_axes = any(pages.used_axes for pages, _ in self._runs)
        self.mapped = all(pages.mapped for pages, _ in self._runs)
        self._choose_decoder()
        self._calibrate()

    def _check_chain(self) -> None:
        """Each page points to the next, and the last to 0. tifffile stops without an error at a break."""
        tiff = self._tiff
        if not len(tiff.pages):
            raise ValueError("it has no pages")
        tiff.filehandle.seek(tiff.pages.next_page_offset)
        ends = tiff.filehandle.read(tiff.tiff.offsetsize) == bytes(tiff.tiff.offsetsize)
        if not ends and not tiff.is_scanimage:  # whose pages tifffile counts by the file's size
            raise ValueError("it is cut short or damaged")

    def _spread_arrays(self, ome: OmeMetadata) -> Iterator[tuple[Any, str, Any]]:
        images = list(ome.images())
        ome.pixels = [image.pixels for image in images]
        self.linked = frozenset(file.location for file in ome.linked if not file.archive)
        for planes, sizes, page, _ in images:
            shape = (*sizes.values(), *page.shape)
            yield _LazyPlanes(planes, shape, page.dtype), "".join(sizes) + page.axes, page

    def _calibrate(self) -> None:
        if self._ome is not None and self._ome.pixels:
            images = self._ome.pixels
            sizes, names = set(map(ome_pixel_size, images)), set(map(ome_channel_names, images))
        else:
            imagej = self._tiff.imagej_metadata or {}
            sizes = {tiff_pixel_size(page, imagej) for _, page in self._runs}
            names = {imagej_channel_names(imagej)}
        self.pixel_size = sizes.pop() if len(sizes) == 1 else None
        if (
            len(names) == 1
            and (found := names.pop())
            and all(r.channels == len(found) for r, _ in self._runs)
        ):
            self.channel_names = found

    def _arrays(self) -> Iterator[tuple[Any, str, Any]]:
        """Runs of like pages: an array, its axes, and the page whose tags describe it."""
        series = self._tiff.series
        if self._lacks_pages(series):
            raise ValueError("it is cut short or damaged")
        described = any(
            run.kind not in ("generic", "uniform") and run.ndim > run.keyframe.ndim for run in series
        )
        if described or len(self._tiff.pages) == 1:
            for run in series:
                if run is series[0] or not run.keyframe.is_reduced:
                    yield self._series_array(run), run.axes, run.keyframe
            return
        # Without metadata tifffile groups pages by shape, which would change their order.
        pages = [page.aspage() for page in self._tiff.pages]
        pages = [page for page in pages if not page.is_reduced] or pages
        alike = len({(page.shape, page.dtype, page.photometric) for page in pages}) == 1
        if alike and len(pages) > 1 and pages[0].photometric != _PALETTE:
            first = pages[0]
            yield _LazyPlanes(pages, (len(pages), *first.shape), first.dtype), "I" + first.axes, first
        else:
            for page in pages:
                yield _LazyPlanes([page], page.shape, page.dtype), page.axes, page

    def _lacks_pages(self, series: list[Any]) -> bool:
        """Whether a description promises more than there is. tifffile then goes by the pages alone."""
        if series[0].kind == "shaped":
            shapes = (tuple(entry["shape"]) for entry in self._tiff.shaped_metadata)
            return any(
                math.prod(shape) > run.size and shape[-run.keyframe.ndim :] == run.keyframe.shape
                for shape, run in zip(shapes, series, strict=False)
            )
        return bool(series[0].kind == "generic" and self._tiff.is_imagej and not self._ome)

    def _series_array(self, series: Any) -> Any:
        if (
            series.dataoffset is not None
            and self._file.archive is None
            and series.keyframe.parent is self._tiff
        ):
            dtype = series.dtype.newbyteorder(self._tiff.byteorder)
            if series.dataoffset + series.nbytes > self._tiff.filehandle.size:
                raise ValueError("it is cut short")
            return np.memmap(self._file.location, dtype, "r", series.dataoffset, series.shape)
        if series.is_truncated:  # one page's tags stand for all of them
            check_unpacked(self._file.name, series.nbytes)
            return series.asarray()
        if series.kind == "ome" and (missing := sum(page is None for page in series)):
            raise ValueError(f"{missing:,} of its {len(series):,} planes are missing")
        if len(series) * series.keyframe.size != series.size:
            raise ValueError("its pages are not those that it describes")
        return _LazyPlanes(series, series.shape, series.dtype)

    def _run(self, array: Any, axes: str, page: Any) -> tuple[ArrayPages, Any]:
        name, shape, hints = self._file.name, tuple(array.shape), self._hints
        unnamed = [i for i, letter in enumerate(axes) if letter in "IQ" and shape[i] > 1]
        plain = axes.endswith("YX") and not {"C", "S"} & set(axes)
        # The tags fix where rows and columns are, unless the file is just an array that tifffile saved.
        movable = "Q" in axes
        if not movable and hints.axes and [hints.axes.find(a) for a in "YX"] != [axes.find(a) for a in "YX"]:
            hints = replace(hints, axes=None)
        if unnamed and plain and not fits_shape(hints.axes, shape):
            if movable:
                axes = guess_axes(name, shape, hints)
            elif shape[0] <= 4:
                raise ambiguous(name, shape, {"NYX": f"{shape[0]} images", "CYX": f"{shape[0]} channels"})
        pages = ArrayPages(name, array, hints, axes)
        if self._tiff.is_shaped and _has_alpha(pages, page) and not pages.used_axes:
            # tifffile tags the last of any four channels as alpha, unless it is told otherwise.
            last = pages.page(0).pixels[..., -1]
            solid = last == opaque(last.dtype)
            if not solid.any() or np.mean(solid | (last == 0)) < 0.5:
                named = axes.replace("Q", "N").replace("I", "N")
                raise ambiguous(
                    name, shape, {named.replace("S", "C"): "channels", named: "colour with alpha"}
                )
        return pages, page

    def _choose_decoder(self) -> None:
        """Use Pillow where tifffile lacks a colour space or a codec, if that loses nothing."""
        tags = [page for _, page in self._runs]
        refusal: Exception | None = None
        if any(p.photometric == _LAB or (p.photometric == _YCBCR and p.compression != _JPEG) for p in tags):
            refusal = ValueError("Lab and YCbCr colour are read only at 8 bits")
        elif any(map(_needs_codecs, tags)):
            try:
                require("imagecodecs", "formats", f"Reading the compression of {self._file.name}")
            except MissingExtraError as error:
                refusal = error
            if refusal is None and any(page.compression not in tifffile.TIFF.DECOMPRESSORS for page in tags):
                refusal = ValueError("its kind of compression is not supported")
        if refusal is None:
            return
        if (
            (self._ome and self._ome.linked)
            or self.count != len(self._tiff.pages)
            or not all(map(_pillow_is_lossless, tags))
        ):
            raise refusal
        hints = replace(self._hints, indices=self._hints.indices or all(map(self._only_for_display, tags)))
        self._pillow, self.mapped = PillowPages(self._file, TiffImageFile, hints), False

    def _only_for_display(self, page: Any) -> bool:
        """Whether the photometric tag stands for a look-up table over values that were measured."""
        if page.photometric == _PALETTE:
            return bool(self._tiff.is_imagej or self._tiff.is_ome or self._tiff.is_stk)
        return bool(page.photometric == _WHITE_IS_ZERO and self._tiff.is_imagej)

    def read(self, pages: np.ndarray) -> Iterator[Batch]:
        if self._pillow is not None:
            yield from self._pillow.read(pages)
            return
        runs = np.searchsorted(self._starts, pages, side="right") - 1
        for group in np.split(np.arange(len(pages)), np.flatnonzero(np.diff(runs)) + 1):
            number = runs[group[0]]
            run, page = self._runs[number]
            for batch in run.read(pages[group] - self._starts[number]):
                stored = self._hints.indices or self._only_for_display(page)
                pixels = batch.pixels if stored else self._colours(batch.pixels, run, page)
                orientation = int(page.tags.valueof("Orientation", 1))
                yield Batch(pixels, _has_alpha(run, page), orientation)

    def _colours(self, pixels: np.ndarray, run: ArrayPages, page: Any) -> np.ndarray:
        """Stored samples as grey or RGB, with zero for black."""
        if page.photometric == _PALETTE and pixels.shape[3] == 1:
            palette = page.colormap.T
            if palette.max() < 256:
                palette = palette.astype(np.uint8)
            elif np.all((palette % 257 == 0) | (palette % 256 == 0)):  # 8-bit colours, widened
                palette = (palette >> 8).astype(np.uint8)
            return look_up(pixels[..., 0].astype(np.intp), palette)
        bits, dtype = page.bitspersample, pixels.dtype
        if dtype == np.uint8 and isinstance(bits, int) and bits < 8:
            pixels = np.rint(pixels * (255 / (2**bits - 1))).astype(np.uint8)
        alpha = _has_alpha(run, page)
        colour, white = (pixels[..., :-1] if alpha else pixels), opaque(dtype)
        if page.photometric == _WHITE_IS_ZERO and dtype.kind != "f":
            colour = ~colour if dtype.kind != "u" or bits <= 8 else dtype.type(2**bits - 1) - colour
        elif page.photometric == _CMYK and colour.shape[3] == 4 and "S" in run.axes:
            colour = _cast((white - colour[..., :3]) * (1 - colour[..., 3:] / white), dtype)
        if not alpha:
            return colour
        if page.extrasamples[0] == _PREMULTIPLIED:
            opacity = pixels[..., -1:] / white
            colour = _cast(np.minimum(colour / np.where(opacity > 0, opacity, 1), white), dtype)
        return np.concatenate([colour, pixels[..., -1:]], axis=3)


def _cast(values: np.ndarray, dtype: np.dtype) -> np.ndarray:
    return (values if dtype.kind == "f" else np.rint(values)).astype(dtype)


def _has_alpha(run: ArrayPages, page: Any) -> bool:
    tagged = tuple(page.extrasamples) in ((_PREMULTIPLIED,), (_ALPHA,))
    return tagged and "S" in run.axes and "C" not in run.axes


def _needs_codecs(page: Any) -> bool:
    packed = page.bitspersample not in (1, 8, 16, 32, 64)
    return packed or page.compression not in _BUILT_IN_COMPRESSIONS or page.predictor not in (1, 2)


def _pillow_is_lossless(page: Any) -> bool:
    if page.dtype in (np.uint8, bool):
        colours = {_RGB: 3, _YCBCR: 3, _LAB: 3, _CMYK: 4}.get(page.photometric, 1)
        return page.samplesperpixel == colours + (tuple(page.extrasamples) == (_ALPHA,))
    native = page.parent.byteorder == "<"
    deep = page.dtype == np.uint16 or (native and page.dtype in (np.int16, np.int32, np.float32))
    return deep and page.samplesperpixel == 1 and page.photometric == 1
