"""Pixels as their files hold them: whole fields with their objects, and the size of a pixel."""

from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import NamedTuple

import numpy as np
from scipy.ndimage import find_objects

from .._errors import InputError
from .._messages import blame, warn
from ..formats import METRES, PixelSize, upright
from ..formats import Batch as Batch
from ..objects.cutout import field_of
from ..objects.masks import MaskCutter
from ..objects.points import PointCutter
from .catalog import Catalog
from .imageset import ImageStack

_LUMA = (0.299, 0.587, 0.114)


@dataclass(frozen=True, eq=False)
class Field:
    """One image or page that objects are cut from, in the order of rows and columns that its file stores."""

    name: str
    #: A batch of one.
    image: Batch
    #: The objects that were asked for: their rows in the stack, and their numbers in the mask or the table.
    rows: np.ndarray
    numbers: np.ndarray
    #: Each one's top, left, height and width: of its mask, or of its point's box, which may pass the edge.
    boxes: np.ndarray
    #: With a mask, which of these objects each pixel belongs to, from 1, or else 0.
    labels: np.ndarray | None
    #: Without a mask, the cut-outs.
    cutouts: Batch | None

    @property
    def shape(self) -> tuple[int, ...]:
        return self.image.pixels.shape[1:3]

    def upright(self, plane: np.ndarray) -> np.ndarray:
        """An array of the field's shape, turned as a viewer would show the file."""
        return upright(plane[None], self.image.orientation)[0]

    def upright_boxes(self) -> np.ndarray:
        """``boxes`` in the upright field, as shares of its height and width."""
        corners = self.upright(np.array([[(0, 0), (0, 1)], [(1, 0), (1, 1)]]))
        origin, axes = (
            corners[0, 0],
            np.stack([corners[1, 0], corners[0, 1]], axis=1) - corners[0, 0, :, None],
        )
        sides = self.boxes[:, 2:] / self.shape
        centres = (self.boxes[:, :2] / self.shape + sides / 2 - origin) @ axes
        return np.hstack([centres - sides @ np.abs(axes) / 2, sides @ np.abs(axes)])


class Calibration(NamedTuple):
    """The one unit of a set's lengths, and the height and width of a pixel in each image, (n, 2)."""

    unit: str
    spacing: np.ndarray


def read_fields(stack: ImageStack, rows: np.ndarray) -> Iterator[Field]:
    """The fields that hold the cut-outs at ``rows``, one at a time and in the stack's order."""
    catalog, rows = stack._catalog, np.unique(rows)
    for in_file in _runs(rows, catalog.part_numbers(rows)):
        number = int(catalog.part_numbers(in_file[0]))
        cutter, local = catalog.parts[number].cutter, in_file - catalog.starts[number]
        assert isinstance(cutter, MaskCutter | PointCutter)
        pages = (cutter.windows if isinstance(cutter, MaskCutter) else cutter.boxes)[local, 0]
        for on_page in _runs(local, pages):
            yield _field(catalog, number, cutter, on_page)


def _runs(values: np.ndarray, keys: np.ndarray) -> list[np.ndarray]:
    return np.split(values, np.flatnonzero(np.diff(keys)) + 1) if len(values) else []


def _field(catalog: Catalog, number: int, cutter: MaskCutter | PointCutter, local: np.ndarray) -> Field:
    file = catalog.parts[number].file
    labels = cutouts = None
    with blame(file.name):
        pages = catalog._kept(file, catalog.hints)
        if isinstance(cutter, MaskCutter):
            table = cutter.windows[local]
            stored = cutter.labels(catalog._kept(cutter.mask, cutter.hints), int(table[0, 0]))
            labels = _renumbered(stored, table[:, 1])
            table[:, 2:] = [
                (y.start, x.start, y.stop - y.start, x.stop - x.start) for y, x in find_objects(labels)
            ]
        else:
            table = np.pad(cutter.boxes[local], ((0, 0), (0, 2)), constant_values=cutter.box)
            batches = list(cutter.cut(pages, local, catalog._kept))
            cutouts = batches[0]._replace(pixels=np.concatenate([batch.pixels for batch in batches]))
        image = field_of(pages, int(table[0, 0]))
    name = f"{file.name}#{table[0, 0]}" if cutter.stacked else file.name
    return Field(name, image, local + catalog.starts[number], table[:, 1], table[:, 2:], labels, cutouts)


def _renumbered(stored: np.ndarray, numbers: np.ndarray) -> np.ndarray:
    """The ascending ``numbers`` become 1, 2, 3..., and the rest 0. A mask's own can run to billions."""
    labels, occupied = np.zeros(stored.shape, np.int32), stored != 0
    found = stored[occupied].astype(np.int64)
    ranks = np.minimum(np.searchsorted(numbers, found), len(numbers) - 1)
    labels[occupied] = np.where(numbers[ranks] == found, ranks + 1, 0)
    return labels


def field_names(stack: ImageStack) -> np.ndarray:
    """The name of each cut-out's field, which is its id without the object's number."""
    return np.array([name.rpartition("#")[0] for name in stack.ids.tolist()])


def check_not_read(targets: Iterable[Path], stack: ImageStack, inputs: Sequence[Path] = ()) -> None:
    """Refuse to replace a file of ``stack`` or of other ``inputs``, even through a link."""
    cutters = (part.cutter for part in stack._catalog.parts)
    masks = [cutter.mask.location for cutter in cutters if isinstance(cutter, MaskCutter)]
    taken = {Path(path).resolve() for path in (*stack.paths, *masks, *map(str, inputs))}
    folders = [path.resolve() for path in inputs if path.is_dir()]
    for target in targets:
        if target.exists() and (
            (real := target.resolve()) in taken or any(map(real.is_relative_to, folders))
        ):
            raise InputError(f"{target} is an input, and would be overwritten; give another output.")


def channel_values(batch: Batch, channels: int) -> np.ndarray:
    """The stored values, (n, h, w, channels), unscaled. Channels are merged as they are for a model."""
    pixels = batch.pixels[..., :-1] if batch.alpha else batch.pixels
    if pixels.shape[3] in (1, channels):
        return np.broadcast_to(pixels, (*pixels.shape[:3], channels))
    weights = _LUMA if pixels.shape[3] == 3 else np.full(pixels.shape[3], 1 / pixels.shape[3])
    return (pixels @ np.asarray(weights))[..., None]


def calibration_of(stack: ImageStack) -> Calibration:
    """Lengths are in the first file's unit if every file states a pixel size, and otherwise in pixels."""
    parts = stack._catalog.parts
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
        return Calibration("px", np.broadcast_to(1.0, (len(stack), 2)))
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
    return Calibration(unit, np.repeat(each, [part.count for part in parts], axis=0))
