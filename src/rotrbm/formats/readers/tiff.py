"""TIFF through tifffile, which keeps every bit and knows the axes of ImageJ and OME files."""

import math
import re
from collections.abc import Iterator
from contextlib import ExitStack
from dataclasses import replace
from functools import partial
from typing import Any, NamedTuple
from xml.etree import ElementTree

import numpy as np
import tifffile
from PIL.TiffImagePlugin import TiffImageFile
from tifffile import COMPRESSION, EXTRASAMPLE, PHOTOMETRIC, RESUNIT

from ..._errors import MissingExtraError, require
from ..axes import FEW, ambiguous, array_field, fits_shape
from ..calibration import decimal, distinct, number_sites, pixel_size, stated, wells_in_names
from ..field import Batch, Field, Hints, PixelSize, Window, opaque
from ..files import File
from ..limits import check_field
from ..series import not_specimens
from . import ome
from .pillow import Frames, look_up
from .tiff_planes import Planes, quietly

_BUILT_IN_COMPRESSIONS = {1, 8, 32773, 32946, 34925}  # none, Deflate, PackBits, Deflate, LZMA
_FINER_THAN_PRINT = 1000  # pixels to the centimetre


class _Run(NamedTuple):
    """Pages that are alike."""

    levels: list[Any]  # their array, and its smaller copies
    axes: str
    page: Any  # the one whose tags describe them
    name: str = ""
    pages: Any = ()  # all of them, at full size


@quietly()
def read(file: File, hints: Hints, resources: ExitStack) -> list[Field]:
    tiff: Any = resources.enter_context(tifffile.TiffFile(file.seekable()))
    _check_chain(tiff)
    tiff, described = ome.images(file, tiff, hints, resources)
    if described == []:  # its planes belong to an image that another file gives
        return []
    if _lacks_pages(tiff):
        raise ValueError("it is cut short or damaged")
    is_slide = tiff.is_svs or tiff.is_philips or any(series.is_pyramidal for series in tiff.series)
    fields = []
    pages = []
    planes = Planes(file, tiff, resources)
    runs = list(_runs(tiff, planes, hints))
    left_out = not_specimens(file.name, [run.name for run in runs], is_slide)
    for number, run in enumerate(runs):
        if number in left_out:
            continue
        field = _field(file.name, hints, run)
        if field.tiled and not hints.indices:  # a mask's absent tiles are its zeros
            field.areas = planes.areas(run.pages, field)
        if described and tiff.series[0].kind == "ome" and len(described) == len(tiff.series):
            field = replace(field, **described[number])
        elif described:  # the series are not known to be the images, so only what all of those share holds
            field = replace(
                field, **{k: v for k, v in described[0].items() if all(d[k] == v for d in described)}
            )
        if len(field.channel_names or ()) != field.channels:
            field.channel_names = None
        fields.append(field)
        pages.append(run.page)
    if len(runs) > 1 and not any(field.well for field in fields):
        wells_in_names(fields)  # a conversion keeps the names that the microscope gave
        if left_out or any(field.well for field in fields):
            fields[0].site = None
            number_sites(fields)
    fields[0].left_out = tuple(left_out.values())
    _choose_decoder(file, hints, fields, pages, resources)
    return fields


def _check_chain(tiff: Any) -> None:
    """Each page points to the next, and the last to 0. tifffile stops without an error at a break."""
    if not len(tiff.pages):
        raise ValueError("it has no pages")
    tiff.filehandle.seek(tiff.pages.next_page_offset)
    ends = tiff.filehandle.read(tiff.tiff.offsetsize) == bytes(tiff.tiff.offsetsize)
    if not ends and not tiff.is_scanimage:  # whose pages tifffile counts by the file's size
        raise ValueError("it is cut short or damaged")


def _runs(tiff: Any, planes: Planes, hints: Hints) -> Iterator[_Run]:
    if len(tiff.pages) == 1 or any(map(_is_described, tiff.series)):
        for series in tiff.series:
            if (
                series is tiff.series[0]
                or tiff.is_svs
                or series.kind == "ome"
                or not series.keyframe.is_reduced
            ):
                levels = series.levels if hints.regions else [series]
                # tifffile's P is a phase, and its R a position.
                axes = series.axes.replace("P", "N").replace("R", "P")
                arrays = [planes.of_series(level) for level in levels if level.axes == series.axes]
                yield _Run(arrays, axes, series.keyframe, series.name, series)
        return
    # Without metadata tifffile groups pages by shape, which would change their order.
    pages = [page.aspage() for page in tiff.pages]
    pages = [page for page in pages if not page.is_reduced] or pages
    first = pages[0]
    alike = len({(page.shape, page.dtype, page.photometric) for page in pages}) == 1
    if alike and len(pages) > 1 and first.photometric != PHOTOMETRIC.PALETTE:
        yield _Run([planes.of_pages(pages, (len(pages), *first.shape))], "I" + first.axes, first, pages=pages)
    else:
        for page in pages:
            yield _Run([planes.of_pages([page], page.shape)], page.axes, page, pages=[page])


def _is_described(series: Any) -> bool:
    """Whether more than the shapes of its pages make it a series."""
    # tifffile takes any pages of halving sizes for a pyramid.
    pyramid = series.is_pyramidal and (series.keyframe.is_tiled or series.levels[1].keyframe.is_reduced)
    stack = series.kind not in ("generic", "uniform") and series.ndim > series.keyframe.ndim
    return bool(pyramid or stack or series.kind in ("ome", "svs", "philips"))


def _lacks_pages(tiff: Any) -> bool:
    """Whether a description promises more than there is. tifffile then goes by the pages alone."""
    if tiff.series[0].kind == "shaped":
        shapes = (tuple(entry["shape"]) for entry in tiff.shaped_metadata)
        return any(
            math.prod(shape) > run.size and shape[-run.keyframe.ndim :] == run.keyframe.shape
            for shape, run in zip(shapes, tiff.series, strict=False)
        )
    return bool(tiff.series[0].kind == "generic" and tiff.is_imagej and not tiff.is_ome)


def _field(name: str, hints: Hints, run: _Run) -> Field:
    (array, *levels), axes, page, *_ = run
    tiff = page.parent
    shape = array.shape
    # The tags fix where rows and columns are, unless the file is just an array that tifffile saved.
    movable = "Q" in axes
    if not movable and hints.axes and [hints.axes.find(a) for a in "YX"] != [axes.find(a) for a in "YX"]:
        hints = replace(hints, axes=None)
    unnamed = any(letter in "IQ" and length > 1 for letter, length in zip(axes, shape, strict=True))
    doubtful = unnamed and axes.endswith("YX") and not {"C", "S"} & set(axes)
    if doubtful and not movable and shape[0] <= FEW and not fits_shape(hints.axes, shape):
        raise ambiguous(name, shape, {"NYX": f"{shape[0]} images", "CYX": f"{shape[0]} channels"})
    field = array_field(
        name, array, hints, None if doubtful and movable else axes, encoding=str(page.photometric)
    )
    field.numbered = False
    field.name = run.name
    field.levels = tuple(levels)
    field.tiled = page.is_tiled
    field.orientation = int(page.tags.valueof("Orientation", 1))
    tagged = tuple(page.extrasamples) in ((EXTRASAMPLE.ASSOCALPHA,), (EXTRASAMPLE.UNASSALPHA,))
    field.alpha = tagged and "S" in field.axes and "C" not in field.axes
    if tiff.is_shaped and field.alpha and not field.used_axes:
        _check_alpha(name, field, hints)
    if not hints.indices and not _only_for_display(page):
        field.finish = partial(_with_colours, page, "S" in field.axes)
    imagej = tiff.imagej_metadata or {}
    field.pixel_size = _pixel_size(page, imagej)
    field.channel_names = _imagej_channel_names(imagej, field.channels)
    return field


def _check_alpha(name: str, field: Field, hints: Hints) -> None:
    """tifffile tags the last of any four channels as alpha, unless it is told otherwise."""
    check_field(name, field, hints.regions)
    corner = Window(slice(0, 4096), slice(0, 4096))
    last = next(field.read(np.array([0]), corner)).pixels[..., -1]
    solid = last == opaque(last.dtype)
    if not solid.any() or np.mean(solid | (last == 0)) < 0.5:
        axes = re.sub("[QI]", "N", field.axes)
        raise ambiguous(
            name, field.pixels.shape, {axes.replace("S", "C"): "channels", axes: "colour with alpha"}
        )


def _pixel_size(page: Any, imagej: dict[str, Any]) -> PixelSize | None:
    if page.is_svs:
        found = re.search(r"\|MPP *= *([\d.,eE+-]+)", page.description)
        return pixel_size(decimal(found[1]), decimal(found[1]), "µm") if found else None
    if page.is_philips:
        return _philips_pixel_size(page.description)
    tags = [page.tags.valueof(name) for name in ("XResolution", "YResolution")]
    if not all(isinstance(tag, tuple) and len(tag) == 2 and tag[0] for tag in tags):
        return None
    x, y = (length / pixels for pixels, length in tags)
    # Programs that convert for ImageJ state the resolution in centimetres, and only the unit to show as "um".
    per_centimetre = page.tags.valueof("ResolutionUnit") == RESUNIT.CENTIMETER
    if per_centimetre and (x < 1 / _FINER_THAN_PRINT or imagej.get("unit") == "um"):
        return stated(1e4 * x, 1e4 * y, "µm")
    return stated(x, y, str(imagej.get("unit", "")), str(imagej.get("yunit", "")))


def _philips_pixel_size(description: str) -> PixelSize | None:
    """The full-size level's spacing, or else the scanner's: between rows and between columns, in mm."""
    root = ElementTree.fromstring(description)
    spacing = "Attribute[@Name='DICOM_PIXEL_SPACING']"
    text = root.findtext(f".//DataObject[@ObjectType='PixelDataRepresentation']/{spacing}")
    text = text or root.findtext(f".//{spacing}", "")
    sides = [1e3 * decimal(side) for side in text.replace('"', " ").split()]
    return pixel_size(sides[1], sides[0], "µm") if len(sides) == 2 else None


def _imagej_channel_names(imagej: dict[str, Any], channels: int) -> tuple[str, ...] | None:
    """Each plane has a label, channel first. It names a channel only if every frame repeats it."""
    labels = imagej.get("Labels", ())
    if channels < 2 or channels != imagej.get("channels") or len(labels) != imagej.get("images"):
        return None
    lines = [label.partition("\n")[0] for label in labels]
    counted = re.match(r"[czt]:\d+/\d+", lines[0])  # as Bio-Formats labels planes
    repeated = lines == lines[:channels] * (len(lines) // channels)
    return distinct(lines[:channels]) if repeated and not counted else None


def _only_for_display(page: Any) -> bool:
    """Whether the photometric tag stands for a look-up table over values that were measured."""
    tiff = page.parent
    if page.photometric == PHOTOMETRIC.PALETTE:
        return bool(tiff.is_imagej or tiff.is_ome or tiff.is_stk)
    return bool(page.photometric == PHOTOMETRIC.MINISWHITE and tiff.is_imagej)


def _with_colours(page: Any, samples: bool, batch: Batch) -> Batch:
    return batch._replace(pixels=_colours(page, batch.alpha, samples, batch.pixels))


def _colours(page: Any, alpha: bool, samples: bool, pixels: np.ndarray) -> np.ndarray:
    """Stored samples as grey or RGB, with zero for black."""
    if page.photometric == PHOTOMETRIC.PALETTE and pixels.shape[3] == 1:
        palette = page.colormap.T
        if palette.max() < 256:
            palette = palette.astype(np.uint8)
        elif np.all((palette % 257 == 0) | (palette % 256 == 0)):  # 8-bit colours, widened
            palette = (palette >> 8).astype(np.uint8)
        return look_up(pixels[..., 0].astype(np.intp), palette)
    bits = page.bitspersample
    dtype = pixels.dtype
    white = opaque(dtype)
    if dtype == np.uint8 and isinstance(bits, int) and bits < 8:
        pixels = _cast(pixels * (255 / (2**bits - 1)), dtype)
    colour = pixels[..., :-1] if alpha else pixels
    if page.photometric == PHOTOMETRIC.MINISWHITE and dtype.kind != "f":
        colour = ~colour if dtype.kind != "u" or bits <= 8 else dtype.type(2**bits - 1) - colour
    elif page.photometric == PHOTOMETRIC.SEPARATED and colour.shape[3] == 4 and samples:  # CMYK
        colour = _cast((white - colour[..., :3]) * (1 - colour[..., 3:] / white), dtype)
    if not alpha:
        return colour
    if page.extrasamples[0] == EXTRASAMPLE.ASSOCALPHA:  # the colours are premultiplied
        opacity = pixels[..., -1:] / white
        colour = _cast(np.minimum(colour / np.where(opacity > 0, opacity, 1), white), dtype)
    return np.concatenate([colour, pixels[..., -1:]], axis=3)


def _cast(values: np.ndarray, dtype: np.dtype) -> np.ndarray:
    return (values if dtype.kind == "f" else np.rint(values)).astype(dtype)


def _choose_decoder(
    file: File, hints: Hints, fields: list[Field], pages: list[Any], resources: ExitStack
) -> None:
    """Use Pillow where tifffile lacks a colour space or a codec, if that loses nothing."""
    try:
        for page in pages:
            _require_decoder(file.name, page)
    except (ValueError, MissingExtraError):
        one_frame_each = sum(field.count for field in fields) == len(pages[0].parent.pages)
        if (
            fields[0].linked
            or fields[0].levels
            or not one_frame_each
            or not all(map(_pillow_is_lossless, pages))
        ):
            raise
        stored = hints.indices or all(map(_only_for_display, pages))
        frames = Frames(file, resources.enter_context(file.open()), TiffImageFile, stored)
        start = 0
        for field in fields:
            field.decode = partial(lambda start, page, window: frames.decode(start + page, window), start)
            field.finish = None
            start += field.count


def _require_decoder(name: str, page: Any) -> None:
    subsampled = page.photometric == PHOTOMETRIC.YCBCR and page.compression != COMPRESSION.JPEG
    if subsampled or page.photometric == PHOTOMETRIC.CIELAB:
        raise ValueError("Lab and YCbCr colour are read only at 8 bits")
    packed = page.bitspersample not in (1, 8, 16, 32, 64)
    if packed or page.compression not in _BUILT_IN_COMPRESSIONS or page.predictor not in (1, 2):
        require(
            "imagecodecs", "microscopy" if page.is_svs else "formats", f"Reading the compression of {name}"
        )
        if page.compression not in tifffile.TIFF.DECOMPRESSORS:
            raise ValueError("its kind of compression is not supported")


def _pillow_is_lossless(page: Any) -> bool:
    if page.dtype in (np.uint8, bool):
        colours = {PHOTOMETRIC.RGB: 3, PHOTOMETRIC.YCBCR: 3, PHOTOMETRIC.CIELAB: 3, PHOTOMETRIC.SEPARATED: 4}
        opacity = 1 if tuple(page.extrasamples) == (EXTRASAMPLE.UNASSALPHA,) else 0
        return page.samplesperpixel == colours.get(page.photometric, 1) + opacity
    native = page.parent.byteorder == "<"
    deep = page.dtype == np.uint16 or (native and page.dtype in (np.int16, np.int32, np.float32))
    return deep and page.samplesperpixel == 1 and page.photometric == PHOTOMETRIC.MINISBLACK
