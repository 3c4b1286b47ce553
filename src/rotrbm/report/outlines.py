"""What ``rotrbm segment`` writes: a label image of each file, and each field's outlines to check by eye."""

import io
import math
import zlib
from collections.abc import Callable, Sequence
from contextlib import closing
from functools import partial
from itertools import islice
from pathlib import Path
from typing import NamedTuple

import numpy as np
import pandas as pd
import tifffile
from PIL import Image

from .._atomic import atomic_path, write_file
from .._errors import InputError
from .._messages import some
from .._progress import progress
from .._runs import OutputFolder
from .._spreading import spread
from ..formats import Batch, File, Pages, upright, without_suffix
from ..images import ImageSet
from ..images.catalog import Catalog
from ..images.fields import files_read
from ..io import TableWriter, output_paths
from ..objects.finding import ALL_CHANNELS, find_in_set, lighting_of, nuclear_pixels
from ..objects.lighting import Lighting

_SOFTWARE = "rotrbm segment"
_SHORTEST_PICTURE = 600  # a smaller field is enlarged, so that the lines do not hide its nuclei
_LONGEST_PICTURE = 3072  # a larger one is shrunk, or no viewer would open it
_STRIP_ROWS = 256
_LINE = (255, 214, 0)
_LINE_ON_STAIN = (0, 150, 40)


class _Field(NamedTuple):
    """One field's results, compressed where they were found, so that the writer has little left to do."""

    strips: list[bytes]  # of the label image
    shape: tuple[int, ...]
    dtype: np.dtype
    picture: bytes  # a PNG
    row: tuple[int, float, str]


def write_outlines(
    folder: Path, images: ImageSet, find: str | None, diameter: float | None, verbose: bool = False
) -> pd.DataFrame:
    """Segment the whole fields ``images`` into ``folder``, and give the table that is written beside them."""
    settings = images.reader.settings
    catalog = images.reader.catalog
    entries = catalog.entries
    if find is None and (
        settings.channels not in (1, 3) or (settings.channels == 3 and settings.channel_names)
    ):
        raise InputError(
            f"Say which channel shows the nuclei with --find: {some(settings.channel_labels, 12)}."
        )
    masks = _mask_paths(folder / "masks", [entry.file.name for entry in entries])
    outlines = [folder / "outlines" / path for path in output_paths(images.ids)]
    output = OutputFolder(folder, "segment", [*masks, *outlines, folder / "fields.csv"], files_read(images))
    pictures = iter(outlines)
    nuclear = partial(_nuclear, settings.channel_names, find or ALL_CHANNELS)
    lighting = lighting_of(
        [(entry.file, entry.hints) for entry in entries],
        lambda file, pages, page: [nuclear(file, pages, pages.page(page))],
    )
    work = partial(_segmented, catalog, nuclear, lighting, diameter)
    fields = spread("Finding nuclei", work, catalog.places(), threads=True)

    rows = []
    with output.writing(), closing(fields), progress("Finding nuclei", len(images), verbose) as advance:
        for mask, entry in zip(masks, entries, strict=True):
            with atomic_path(mask) as temporary, tifffile.TiffWriter(temporary) as writer:
                for field in islice(fields, entry.n_pages):
                    writer.write(
                        iter(field.strips),
                        shape=field.shape,
                        dtype=field.dtype,
                        rowsperstrip=_STRIP_ROWS,
                        compression="zlib",
                        software=_SOFTWARE,
                        metadata=None,
                    )
                    write_file(next(pictures), field.picture)
                    rows.append(field.row)
                    advance()
        table = pd.DataFrame(rows, pd.Index(images.ids, name="field"), ["objects", "diameter", "doubt"])
        with TableWriter(folder / "fields.csv") as table_writer:
            table_writer.write(table)
    return table


def _nuclear(names: Sequence[str] | None, find: str, file: File, pages: Pages, field: Batch) -> np.ndarray:
    return nuclear_pixels(file.name, field, names or pages.channel_names or (), find)


def _segmented(
    catalog: Catalog,
    nuclear: Callable[[File, Pages, Batch], np.ndarray],
    lighting: Lighting,
    diameter: float | None,
    place: tuple[int, int],
) -> _Field:
    pages, field = catalog.page(*place)
    pixels = nuclear(catalog.entries[place[0]].file, pages, field)
    step = math.ceil(max(pixels.shape[:2]) / _LONGEST_PICTURE)
    picture = _stretched(pixels[::step, ::step])
    transmitted = lighting.is_transmitted(pixels)
    patches, used, doubt = find_in_set(pixels, diameter, transmitted)

    # A large field's whole label image would take more memory than its pixels, so it is drawn in bands.
    dtype = np.dtype(np.uint16 if patches.count < 2**16 else np.uint32)
    strips = []
    shrunk = []
    for top in range(0, patches.shape[0], step * _STRIP_ROWS):
        band = patches.labels(top, top + step * _STRIP_ROWS)
        shrunk.append(band[::step, ::step].copy())
        for strip in np.split(band, range(_STRIP_ROWS, len(band), _STRIP_ROWS)):
            strips.append(zlib.compress(strip.astype(dtype).tobytes()))

    shown = (upright(plane[None], field.orientation)[0] for plane in (picture, np.concatenate(shrunk)))
    png = io.BytesIO()
    _outlined(*shown, line=_LINE_ON_STAIN if transmitted else _LINE).save(png, "PNG", compress_level=1)
    return _Field(strips, patches.shape, dtype, png.getvalue(), (patches.count, round(used, 1), doubt or ""))


def _mask_paths(folder: Path, names: list[str]) -> list[Path]:
    """A mask is found by its image's name, so that name is kept exactly."""
    paths: dict[str, str] = {}
    for name in names:
        stem = without_suffix(name).casefold()
        if stem in paths:
            raise InputError(f"{paths[stem]} and {name} would share one mask; rename one of them.")
        paths[stem] = name
    # An archive's member may be named to lie outside of its folder.
    parts = ([part for part in without_suffix(name).split("/") if part not in ("", "..")] for name in names)
    return [folder.joinpath(*folders, f"{stem}.tif") for *folders, stem in parts]


def _stretched(pixels: np.ndarray) -> np.ndarray:
    """(h, w, c) bytes that show the field."""
    unit = np.nan_to_num(pixels.astype(np.float32), copy=False, posinf=0, neginf=0)
    low, middle, high = np.percentile(unit[::2, ::2], [0.1, 50, 99.9])
    unit -= low
    unit /= (high - low) or 1
    np.clip(unit, 0, 1, out=unit)
    if middle - low < high - middle:
        unit **= 0.6  # or a few bright nuclei would leave the others unseen
    unit *= 255
    return np.rint(unit, out=unit).astype(np.uint8)


def _outlined(picture: np.ndarray, labels: np.ndarray, *, line: tuple[int, int, int]) -> Image.Image:
    from skimage.segmentation import find_boundaries

    zoom = math.ceil(_SHORTEST_PICTURE / max(labels.shape))
    picture = np.broadcast_to(picture, (*labels.shape, 3))
    picture, labels = (plane.repeat(zoom, axis=0).repeat(zoom, axis=1) for plane in (picture, labels))
    picture[find_boundaries(labels, mode="inner")] = line
    return Image.fromarray(picture)
