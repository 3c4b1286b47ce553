"""Pixels as their files hold them: whole fields with their objects, and the size of a pixel."""

import os
from collections.abc import Iterable, Iterator
from functools import cached_property
from pathlib import Path

import numpy as np
import pandas as pd

from .._errors import InputError
from .._messages import blame
from ..formats import METRES, Batch, Pages, PixelSize, find_annotations, find_files, paths_of, upright
from ..formats.field import Window
from ..objects.cutouts import Mask, colours, field_of
from ..objects.finding import FoundNuclei
from ..objects.tiles import Tiles
from .catalog import Catalog, runs
from .imageset import ImageSet
from .intensity import range_for
from .settings import Options, Settings

_LUMA = (0.299, 0.587, 0.114)


class FieldObjects:
    """One image or page with some of its objects. Its arrays are read on first use, and are as stored."""

    def __init__(self, catalog: Catalog, name: str, rows: np.ndarray, catalog_rows: np.ndarray) -> None:
        self._catalog = catalog
        self._number = int(catalog.file_numbers(catalog_rows[0]))
        self._entry = catalog.entries[self._number]
        assert self._entry.objects is not None
        self._objects = self._entry.objects
        self._in_file = catalog_rows - catalog.starts[self._number]
        self.name = name
        self.page = int(self._objects.pages[self._in_file[0]])
        #: The objects that were asked for: their rows in the set, and their numbers in the mask or the table.
        self.rows = rows
        self.numbers = self._objects.numbers[self._in_file]

    @property
    def _pages(self) -> Pages:
        return self._catalog.open(self._entry.file, self._entry.hints)

    @property
    def shape(self) -> tuple[int, int]:
        return self._pages.levels(self.page)[0]

    @cached_property
    def image(self) -> Batch:
        """A batch of one. One that is cut into tiles may be too large for that, and gives a thumbnail."""
        if isinstance(self._objects, Tiles):
            return self._catalog.thumbnail(self._number, self.page)
        with blame(self.name):
            return field_of(self._pages, self.page)

    @cached_property
    def mask(self) -> np.ndarray | None:
        """The mask's own numbers of all the field's objects, those that were not asked for too."""
        return self._labels_of(self._objects.mask)

    @cached_property
    def cells(self) -> np.ndarray | None:
        """The same for the mask of the cells around them."""
        return self._labels_of(self._objects.cells)

    @cached_property
    def labels(self) -> np.ndarray | None:
        """With a mask, which of the objects that were asked for each pixel belongs to, from 1, or else 0."""
        return None if self.mask is None else _renumbered(self.mask, self.numbers)

    @cached_property
    def boxes(self) -> np.ndarray:
        """Each object's top, left, height and width: of its mask, or of its box, which may pass the edge."""
        boxes = self._objects.windows if self._objects.boxes is None else self._objects.boxes
        return boxes[self._in_file]

    @cached_property
    def cutouts(self) -> Batch | None:
        """Without a mask, the cut-outs. One pixel of them spans ``downsample`` of the field's."""
        if self._objects.mask is not None:
            return None
        with blame(self.name):
            batches = list(self._objects.cut(self._pages, self._in_file, self._catalog.open))
        # A window may be a pixel longer than the others, to stay centred.
        side = min(min(batch.pixels.shape[1:3]) for batch in batches)
        return batches[0]._replace(
            pixels=np.concatenate([batch.pixels[:, :side, :side] for batch in batches])
        )

    @property
    def transmitted(self) -> bool | None:
        """Whether the finder took the field for transmitted light, or None if no finder saw it."""
        mask = self._objects.mask
        return mask.transmitted[self.page] if isinstance(mask, FoundNuclei) else None

    def scanned(self, rows: slice, columns: slice) -> np.ndarray | None:
        """Where the file has data in a window, or None if it has everywhere."""
        return self._pages.scanned(self.page, Window(rows, columns))

    @property
    def downsample(self) -> float:
        return self._objects.downsample(self.page)

    def _labels_of(self, mask: Mask | None) -> np.ndarray | None:
        with blame(self.name):
            return None if mask is None else mask.labels(self.page, self._catalog.open)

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


def read_fields(images: ImageSet, rows: np.ndarray) -> Iterator[FieldObjects]:
    """The fields that hold the cut-outs at ``rows``, one at a time and in the order of the files."""
    catalog = images.reader.catalog
    rows = np.unique(rows)
    own = images.catalog_rows(rows)
    # A set may hold an object several times, as a bootstrap sample does. Each repeat is another pass.
    repeats = pd.Series(own).groupby(own).cumcount().to_numpy()
    order = np.lexsort((own, repeats))
    names = catalog.obs(own[order])["field"]
    for group in runs(np.arange(len(order)), names.factorize()[0], repeats[order]):
        yield FieldObjects(catalog, names.iloc[group[0]], rows[order[group]], own[order[group]])


def _renumbered(stored: np.ndarray, numbers: np.ndarray) -> np.ndarray:
    """The ascending ``numbers`` become 1, 2, 3..., and the rest 0. A mask's own can run to billions."""
    labels = np.zeros(stored.shape, np.int32)
    occupied = stored != 0
    found = stored[occupied].astype(np.int64)
    ranks = np.minimum(np.searchsorted(numbers, found), len(numbers) - 1)
    labels[occupied] = np.where(numbers[ranks] == found, ranks + 1, 0)
    return labels


def files_read(images: ImageSet) -> Iterator[Path]:
    """Every file on disk that ``images`` depend on: their own, and their masks, outlines and tables."""
    if images.has_files:
        linked = {path for entry in images.reader.catalog.entries for path in entry.linked}
        yield from files_behind([*images.paths, *sorted(linked)], images.reader.options)


def files_behind(images: Iterable[str], options: Options) -> Iterator[Path]:
    """The same from the paths of the ``images``, before they are opened."""
    paths = list(images)
    for table in (options.points, options.labels):
        # Unlike Path, os.path takes a pattern of `labels` that is no possible name.
        if isinstance(table, str | os.PathLike) and os.path.isfile(path := os.path.expanduser(table)):  # noqa: PTH111, PTH113
            paths.append(path)
    for place in filter(None, (options.masks, options.cell_masks)):
        paths += paths_of([file for _, file in find_annotations(place)] or find_files(place))
    for found in map(Path, paths):
        if found.is_dir():  # a Zarr store
            yield from sorted(filter(Path.is_file, found.rglob("*")))
        else:
            yield found


def channel_values(batch: Batch, channels: int, settings: Settings | None = None) -> np.ndarray:
    """The stored values, (n, h, w, channels). Channels are merged as they are for a model.

    With the ``settings`` of a set that mixes bit depths, all values are on the scale of the deepest.
    """
    pixels = colours(batch)
    if settings is not None and len(set(settings.intensity.values())) > 1:
        white = max(high for _, high in settings.intensity.values())
        pixels = pixels * (white / range_for(pixels.dtype, settings.intensity)[1])
    if pixels.shape[3] in (1, channels):
        return np.broadcast_to(pixels, (*pixels.shape[:3], channels))
    weights = _LUMA if pixels.shape[3] == 3 else np.full(pixels.shape[3], 1 / pixels.shape[3])
    return (pixels @ np.asarray(weights))[..., None]


def calibration_of(images: ImageSet) -> tuple[str, np.ndarray]:
    """The one unit of a set's lengths, and the height and width of a pixel in each image, (n, 2).

    Lengths are in the first file's unit if all files state a pixel size, and in pixels if none does.
    """
    catalog = images.reader.catalog
    rows = images.catalog_rows(slice(None))
    microns = catalog.microns[rows]
    stated = ~np.isnan(microns)
    if not stated.any():
        return "px", np.broadcast_to(1.0, (len(images), 2))
    if not stated.all():
        raise InputError(
            f"{catalog.id(rows[stated.argmax()])} states a pixel size and "
            f"{catalog.id(rows[stated.argmin()])} does not, so their lengths cannot be compared; "
            "calibrate both, or measure them apart."
        )
    # A file whose series differ in their pixels has no one size, and gives each page's in µm.
    sizes = [entry.pixel_size or PixelSize(np.nan, np.nan, "µm") for entry in catalog.entries]
    numbers = catalog.file_numbers(rows)
    unit = sizes[numbers[0]].unit
    of_files = np.array([np.array([size.y, size.x]) * (METRES[size.unit] / METRES[unit]) for size in sizes])
    spacing = of_files[numbers]
    return unit, np.where(np.isnan(spacing), microns[:, None] * (METRES["µm"] / METRES[unit]), spacing)
