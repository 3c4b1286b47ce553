"""What ``rotrbm segment`` writes: a label image of each file, and each field's outlines to check by eye."""

import math
from collections.abc import Iterable, Iterator
from pathlib import Path
from typing import NamedTuple

import numpy as np
import pandas as pd
import tifffile
from PIL import Image

from .._atomic import atomic_path
from .._errors import InputError
from .._messages import blame, some
from .._parallel import ordered_map
from .._progress import progress
from .._runs import OutputFolder
from ..formats import Batch, File, Pages, open_file, upright, without_suffix
from ..images import ImageSet
from ..images.catalog import Entry
from ..images.fields import files_read
from ..io import TableWriter, output_paths
from ..objects.finding import ALL_CHANNELS, find_in_set, lighting_of, nuclear_pixels
from ..objects.nuclei import Segmentation

_SOFTWARE = "rotrbm segment"
_SHORTEST_PICTURE = 600  # a smaller field is enlarged, so that the lines do not hide its nuclei
_LONGEST_PICTURE = 4096  # a larger one is shrunk, or no viewer would open it
_LINE = (255, 214, 0)
_LINE_ON_STAIN = (0, 150, 40)


class _Field(NamedTuple):
    nuclei: Segmentation
    picture: Image.Image


def write_outlines(
    folder: Path, images: ImageSet, find: str | None, diameter: float | None, verbose: bool = False
) -> pd.DataFrame:
    """Segment the whole fields ``images`` into ``folder``, and give the table that is written beside them."""
    settings = images.reader.settings
    entries = images.reader.catalog.entries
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

    def nuclear(file: File, pages: Pages, field: Batch) -> np.ndarray:
        names = settings.channel_names or pages.channel_names or ()
        return nuclear_pixels(file.name, field, names, find or ALL_CHANNELS)

    lighting = lighting_of(
        [(entry.file, entry.hints) for entry in entries],
        lambda file, pages, page: [nuclear(file, pages, pages.page(page))],
    )

    def segmented(entry: Entry) -> Iterator[_Field]:
        with blame(entry.file.name):
            pages = open_file(entry.file, entry.hints)
        for page in range(pages.count):
            with blame(entry.file.name):
                field = pages.page(page)
            pixels = nuclear(entry.file, pages, field)
            step = math.ceil(max(pixels.shape[:2]) / _LONGEST_PICTURE)
            picture = _stretched(pixels[::step, ::step])
            transmitted = lighting.is_transmitted(pixels)
            nuclei = find_in_set(pixels, diameter, transmitted)
            orientation = field.orientation
            del field, pixels  # a large field takes as much memory as all the rest
            shown = (
                upright(plane[None], orientation)[0] for plane in (picture, nuclei.labels[::step, ::step])
            )
            yield _Field(nuclei, _outlined(*shown, line=_LINE_ON_STAIN if transmitted else _LINE))

    def work(entry: Entry) -> Iterable[_Field]:
        """Files of one field run side by side. A stack is not held in memory, but waits for its writer."""
        return list(segmented(entry)) if entry.n_pages == 1 else segmented(entry)

    rows = []
    with output.writing(), progress("Finding nuclei", len(images), verbose) as advance:
        for mask, fields in zip(masks, ordered_map(work, entries), strict=True):
            with atomic_path(mask) as temporary, tifffile.TiffWriter(temporary) as writer:
                for (labels, used, doubt), picture in fields:
                    stored = labels.astype(np.uint16) if labels.max() < 2**16 else labels.view(np.uint32)
                    writer.write(stored, compression="zlib", software=_SOFTWARE, metadata=None)
                    with atomic_path(next(pictures)) as file:
                        picture.save(file, compress_level=1)
                    rows.append((labels.max(), round(used, 1), doubt or ""))
                    advance()
        table = pd.DataFrame(rows, pd.Index(images.ids, name="field"), ["objects", "diameter", "doubt"])
        with TableWriter(folder / "fields.csv") as table_writer:
            table_writer.write(table)
    return table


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
