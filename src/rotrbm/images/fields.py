"""Pixels as their files hold them: whole fields with their objects, and the size of a pixel."""

from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import NamedTuple

import numpy as np
from scipy.ndimage import find_objects

from .._errors import InputError
from .._messages import blame, warn
from ..formats import METRES, Batch, PixelSize, upright
from ..objects.cutouts import colours, field_of
from ..objects.masks import MaskFile
from .catalog import runs
from .imageset import ImageSet

_LUMA = (0.299, 0.587, 0.114)


@dataclass(frozen=True, eq=False)
class FieldObjects:
    """One image or page with some of its objects, in the order of rows and columns that its file stores."""

    name: str
    #: A batch of one.
    image: Batch
    #: The objects that were asked for: their rows in the set, and their numbers in the mask or the table.
    rows: np.ndarray
    numbers: np.ndarray
    #: Each one's top, left, height and width: of its mask, or of its point's box, which may pass the edge.
    boxes: np.ndarray
    #: With a mask, which of these objects each pixel belongs to, from 1, or else 0.
    labels: np.ndarray | None
    #: Without a mask, the cut-outs.
    cutouts: Batch | None
    #: With a mask, its own numbers of all the field's objects, those that were not asked for too.
    mask: np.ndarray | None

    @property
    def shape(self) -> tuple[int, ...]:
        return self.image.pixels.shape[1:3]

    def upright(self, plane: np.ndarray) -> np.ndarray:
        """An array of the field's shape, turned as a viewer would show the file."""
        return upright(plane[None], self.image.orientation)[0]

    def upright_boxes(self) -> np.ndarray:
        """``boxes`` in the upright field, as shares of its height and width."""
        corners = self.upright(np.array([[(0, 0), (0, 1)], [(1, 0), (1, 1)]]))
        origin = corners[0, 0]
        axes = np.stack([corners[1, 0] - origin, corners[0, 1] - origin], axis=1)
        sides = self.boxes[:, 2:] / self.shape
        centres = (self.boxes[:, :2] / self.shape + sides / 2 - origin) @ axes
        return np.hstack([centres - sides @ np.abs(axes) / 2, sides @ np.abs(axes)])


class Calibration(NamedTuple):
    """The one unit of a set's lengths, and the height and width of a pixel in each image, (n, 2)."""

    unit: str
    spacing: np.ndarray


def read_fields(images: ImageSet, rows: np.ndarray) -> Iterator[FieldObjects]:
    """The fields that hold the cut-outs at ``rows``, one at a time and in the order of the files."""
    catalog = images.reader.catalog
    own, first = np.unique(images.catalog_rows(rows), return_index=True)
    names = catalog.obs(own)["field"]
    for group in runs(np.arange(len(own)), names.factorize()[0]):
        number = int(catalog.file_numbers(own[group[0]]))
        entry = catalog.entries[number]
        objects = entry.objects
        assert objects is not None
        in_file = own[group] - catalog.starts[number]
        page = int(objects.pages[in_file[0]])
        numbers = objects.numbers[in_file]
        boxes = objects.windows[in_file]
        labels = cutouts = mask = None
        with blame(entry.file.name):
            pages = catalog.open(entry.file, catalog.hints)
            image = field_of(pages, page)
            if objects.mask is None:
                batches = objects.cut(pages, in_file, catalog.open)
                cutouts = image._replace(pixels=np.concatenate([batch.pixels for batch in batches]))
            else:
                mask = objects.mask.labels(page, catalog.open)
                labels = _renumbered(mask, numbers)
                boxes = np.array(
                    [(y.start, x.start, y.stop - y.start, x.stop - x.start) for y, x in find_objects(labels)]
                )
        yield FieldObjects(
            names.iloc[group[0]], image, rows[first[group]], numbers, boxes, labels, cutouts, mask
        )


def _renumbered(stored: np.ndarray, numbers: np.ndarray) -> np.ndarray:
    """The ascending ``numbers`` become 1, 2, 3..., and the rest 0. A mask's own can run to billions."""
    labels = np.zeros(stored.shape, np.int32)
    occupied = stored != 0
    found = stored[occupied].astype(np.int64)
    ranks = np.minimum(np.searchsorted(numbers, found), len(numbers) - 1)
    labels[occupied] = np.where(numbers[ranks] == found, ranks + 1, 0)
    return labels


def check_not_read(targets: Iterable[Path], images: ImageSet, inputs: Sequence[Path] = ()) -> None:
    """Refuse to replace a file of ``images`` or of other ``inputs``, even through a link."""
    masks = (entry.objects.mask for entry in images.reader.catalog.entries if entry.objects is not None)
    mask_paths = [mask.file.location for mask in masks if isinstance(mask, MaskFile)]
    taken = {Path(path).resolve() for path in (*images.paths, *mask_paths, *map(str, inputs))}
    folders = [path.resolve() for path in inputs if path.is_dir()]
    for target in filter(Path.exists, targets):
        real = target.resolve()
        if real in taken or any(map(real.is_relative_to, folders)):
            raise InputError(f"{target} is an input, and would be overwritten; give another output.")


def channel_values(batch: Batch, channels: int) -> np.ndarray:
    """The stored values, (n, h, w, channels), unscaled. Channels are merged as they are for a model."""
    pixels = colours(batch)
    if pixels.shape[3] in (1, channels):
        return np.broadcast_to(pixels, (*pixels.shape[:3], channels))
    weights = _LUMA if pixels.shape[3] == 3 else np.full(pixels.shape[3], 1 / pixels.shape[3])
    return (pixels @ np.asarray(weights))[..., None]


def calibration_of(images: ImageSet) -> Calibration:
    """Lengths are in the first file's unit if every file states a pixel size, and otherwise in pixels."""
    catalog = images.reader.catalog
    parts = catalog.entries
    first_with: dict[PixelSize | None, str] = {}
    for part in parts:
        first_with.setdefault(part.pixel_size, part.file.name)
    stated = {size: name for size, name in first_with.items() if size is not None}
    if None in first_with:
        if stated:
            warn(
                f"{next(iter(stated.values()))} states a pixel size and {first_with[None]} does not, so all "
                "lengths are in pixels; compare them only if the magnification is the same."
            )
        return Calibration("px", np.broadcast_to(1.0, (len(images), 2)))
    unit = next(iter(stated)).unit
    spacings = {size: np.array([size.y, size.x]) * (METRES[size.unit] / METRES[unit]) for size in stated}
    (first, usual), *others = spacings.items()
    if other := next((size for size, spacing in others if not np.allclose(spacing, usual, 1e-3, 0)), None):
        warn(
            f"A pixel is {first.x:g} {first.unit} wide in {stated[first]} and {other.x:g} {other.unit} in "
            f"{stated[other]}. Lengths and areas are all in {unit} and {unit}², but a total is a sum over "
            "pixels, and so cannot be compared between such files."
        )
    each = [spacings[part.pixel_size] for part in parts if part.pixel_size]
    return Calibration(unit, np.array(each)[catalog.file_numbers(images.catalog_rows(slice(None)))])
