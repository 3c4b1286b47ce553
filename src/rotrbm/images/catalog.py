"""Which file, page or object each image is, and the way from there to its stored pixels."""

import math
import os
import threading
from collections import Counter, defaultdict
from collections.abc import Callable, Iterable, Iterator
from contextlib import suppress
from dataclasses import dataclass, replace
from functools import cached_property, lru_cache, partial
from itertools import repeat
from typing import Any, TypeVar

import numpy as np
import pandas as pd

from .._errors import InputError, MissingExtraError
from .._messages import Skipped, UnreadableError, blame
from .._parallel import ordered_map
from .._progress import Advance, progress
from .._spreading import spread
from ..formats import Batch, File, Hints, Pages, PixelSize, Spool, open_file, paths_of, upright
from ..objects.cutouts import Objects
from ..tables.wells import locate
from .prepare import central
from .settings import Settings, same_size

Result = TypeVar("Result")
Finder = Callable[[File, Pages], Objects]
#: Some images, and their positions among the rows that were asked for.
Placed = tuple[np.ndarray, Batch]

_OPEN_FILES = 8
_TASK_PIXELS = 1 << 20
_STACK_PIXELS = 1 << 17  # small images are prepared together, as long as they fit the processor's cache
_LEAST_PIXELS = 1 << 12  # opening a file is as much work as this many
_THUMBNAIL_SIDE = 2400
#: The columns of ``obs`` that come from the files, in their order.
COLUMNS = ["file", "page", "field", "object", "x", "y", "plate", "well", "site", "time", "z", "pixel_size"]
COLUMNS += ["outline"]


@dataclass(frozen=True, slots=True)
class Entry:
    """What the header of one file says, and the objects that are cut out of it."""

    file: File
    hints: Hints
    n_pages: int
    page_sides: np.ndarray  # the longer side of each page, or one value for all
    signature: str  # equal for files that store pixels alike
    stacked: bool  # ids carry a page number
    used_axes: bool
    projected: bool
    channel_names: tuple[str, ...] | None
    pixel_size: PixelSize | None
    microns: np.ndarray  # the side of a pixel in µm, or NaN, for each page or for all
    linked: tuple[str, ...]  # sorted, since a set would pickle differently in each run
    coordinates: dict[str, np.ndarray]  # columns such as time and z, with a value for each page
    objects: Objects | None

    @property
    def count(self) -> int:
        """How many images the file gives."""
        return self.n_pages if self.objects is None else len(self.objects)

    @property
    def image_microns(self) -> np.ndarray:
        """The side of a pixel in µm, or NaN, for each image."""
        if self.objects is None or len(self.microns) == 1:
            return np.broadcast_to(self.microns, self.count)
        return self.microns[self.objects.pages]


def scan(
    files: list[File], hints: Hints, finder: Finder | None, skip_bad: bool, verbose: bool
) -> tuple[list[Entry], list[Skipped]]:
    """Read each file's header, and with ``skip_bad`` its pixels too, so that no image can fail later."""
    files = _without_linked(files, hints)
    look = partial(_look, files, hints, finder, skip_bad)
    numbers = range(len(files))
    # Parsing headers is pure Python, which threads or tasks would only slow down.
    looked: Iterator[Entry | Skipped | None] = map(look, numbers)
    if skip_bad or finder is not None:
        looked = spread("Checking files", look, numbers, threads=True)
    entries = []
    skipped = []
    with progress("Checking files", len(files), verbose and len(files) > 1) as advance:
        for found in looked:
            if isinstance(found, Skipped):
                skipped.append(found)
            elif found is not None:
                entries.append(found)
            advance()
    return entries, skipped


def _look(
    files: list[File], hints: Hints, finder: Finder | None, skip_bad: bool, number: int
) -> Entry | Skipped | None:
    file = files[number]
    try:
        with blame(file.name):
            return _entry(file, hints, finder, skip_bad)
    except (InputError, MissingExtraError) as error:
        if not skip_bad:
            raise
        return Skipped(file.name, error.reason if isinstance(error, UnreadableError) else str(error))


def _entry(file: File, hints: Hints, finder: Finder | None, decode: bool) -> Entry | None:
    pages = open_file(file, hints)
    if not pages.count:  # its planes belong to an image that another file gives
        return None
    if decode and hints.regions:  # a slide cannot be read whole
        for page in range(pages.count):
            pages.thumbnail(page, max(pages.levels(page)[0]) // 16 + 1)
    elif decode and finder is not None:
        for page in range(0 if pages.mapped else pages.count):
            pages.page(page)  # which any spool keeps for the finder
    elif decode and not pages.mapped:
        for _ in pages.read(np.arange(pages.count)):
            pass
    return Entry(
        file,
        hints,
        pages.count,
        pages.sides,
        pages.signature,
        pages.stacked,
        pages.used_axes,
        pages.projected,
        pages.channel_names,
        pages.pixel_size,
        pages.pixel_sizes(),
        tuple(sorted(pages.linked)),
        pages.coordinates(),
        None if finder is None else finder(file, pages),
    )


def paths_opened(files: list[File], hints: Hints) -> Iterator[str]:
    """Those of ``files`` that open, and the files that they refer to. The scan reports the others."""
    for file in files:
        with suppress(InputError, MissingExtraError), blame(file.name):
            linked = open_file(file, hints).linked
            yield from (*paths_of([file]), *sorted(linked))


def _without_linked(files: list[File], hints: Hints) -> list[File]:
    """Leave out the HDF5 files that are read through another one's links."""
    stacks = [file for file in files if not file.archive and file.format == "hdf5"]
    if len(stacks) < 2:
        return files
    linked: set[str] = set()
    for file in stacks:
        if os.path.realpath(file.location) not in linked:
            # The scan reports a failure, unless the file turns out to be linked.
            with suppress(InputError, MissingExtraError):
                linked |= open_file(file, hints).linked
    return [file for file in files if os.path.realpath(file.location) not in linked]


class Catalog:
    """The images of all files, end to end. It pickles as paths, without pixels or open files."""

    def __init__(self, entries: list[Entry]) -> None:
        self.entries = entries
        self.starts = np.cumsum([0, *(entry.count for entry in entries)])
        self._open = lru_cache(_OPEN_FILES)(open_file)
        self._lock = threading.Lock()
        # No bound method is kept, as that cycle would hold files open after the last set is gone.
        self._thumbnail = lru_cache(_OPEN_FILES)(Pages.thumbnail)
        self._kept = Spool()
        #: Whether the images that are read from now on are kept, as far as there is room, and used again.
        self.keeps_images = False

    def __reduce__(self) -> tuple[Any, ...]:
        return Catalog, (self.entries,)

    def __len__(self) -> int:
        return int(self.starts[-1])

    @cached_property
    def sides(self) -> np.ndarray:
        """The longer side of each image, as its file holds it."""
        sides = np.empty(len(self), np.int32)
        for entry, start in zip(self.entries, self.starts.tolist(), strict=False):
            own = entry.page_sides if entry.objects is None else entry.objects.sides
            sides[start : start + entry.count] = own
        return sides

    @cached_property
    def microns(self) -> np.ndarray:
        """The side of each image's pixel in µm, or NaN."""
        stated = np.unique(np.concatenate([entry.microns for entry in self.entries]))
        if len(stated) == 1:
            return np.broadcast_to(stated, len(self))
        return np.concatenate([entry.image_microns for entry in self.entries])

    def zooms(self, rows: np.ndarray | slice, settings: Settings) -> np.ndarray:
        """How many of the settings' pixels one of the file's spans: 1 unless both sizes are known."""
        ratios = self.microns[rows] / (settings.pixel_size or np.nan)
        return np.where(np.isnan(ratios) | same_size(ratios), 1.0, ratios)

    def with_windows(self, settings: Settings) -> "Catalog":
        """The same objects, in cut-outs of the settings' ``box``, or of at least their ``span``."""
        sides = np.ceil((settings.box or settings.span or 0) / self.zooms(slice(None), settings)).astype(int)
        entries = []
        for entry, own in zip(self.entries, np.split(sides, self.starts[1:-1]), strict=True):
            assert entry.objects is not None
            entries.append(replace(entry, objects=entry.objects.resized(own, settings.box is not None)))
        return Catalog(entries)

    def file_numbers(self, rows: np.ndarray) -> np.ndarray:
        return np.searchsorted(self.starts, rows, side="right") - 1

    # Tables.

    @cached_property
    def files(self) -> pd.DataFrame:
        """A row for each file: its name, its pixel size, and the plate, well and site that its path gives."""
        names = [entry.file.name for entry in self.entries]
        table = locate(names).reset_index(drop=True)
        table["file"] = names
        table["pixel_size"] = [entry.microns[0] for entry in self.entries]
        return table.dropna(axis="columns", how="all")

    def fields(self) -> pd.DataFrame:
        """A row for each page of each file, whether it holds objects or not."""
        counts = np.diff(self._page_starts)
        numbers = np.repeat(np.arange(len(counts)), counts)
        return self._pages(numbers, np.arange(len(numbers)) - self._page_starts[numbers])

    def obs(self, rows: np.ndarray) -> pd.DataFrame:
        """The table of the images at ``rows``. This is the one place where ids are made."""
        numbers = self.file_numbers(rows)
        if (first := self.entries[0].objects) is None:
            return self._pages(numbers, rows - self.starts[numbers])
        objects = self._objects.iloc[rows]
        table = self._pages(numbers, objects["page"].to_numpy())
        table["field"] = table.index
        for name, values in objects.drop(columns="page").items():
            table[name] = values.to_numpy()
        table.index = pd.Index(table["field"] + f"#{first.kind}" + table["object"].astype(str), name="id")
        return table.filter(COLUMNS)

    def annotated_labels(self) -> np.ndarray | None:
        """The labels that the objects were given where they were drawn, if any was."""
        found = [entry.objects for entry in self.entries if entry.objects is not None]
        labels = np.concatenate([[], *(objects.names for objects in found if objects.names is not None)])
        return labels.astype(str) if any(labels) else None

    def id(self, row: int) -> str:
        return str(self.obs(np.array([row])).index[0])

    def _pages(self, numbers: np.ndarray, pages: np.ndarray) -> pd.DataFrame:
        """The table of some ``pages`` of the files with these ``numbers``."""
        table = self.files.take(numbers).reset_index(drop=True)
        ids = table["file"].tolist()
        if self._stacked.any():
            table["page"] = pages
            for row in np.flatnonzero(self._stacked[numbers]).tolist():
                ids[row] += f"#{pages[row]}"
        for name, values in self._coordinates.items():
            stated = pd.Series(values.array[self._page_starts[numbers] + pages])
            table[name] = stated.fillna(table[name]) if name in table else stated
        table.index = pd.Index(ids, name="id")
        return table.filter(COLUMNS)

    @cached_property
    def _stacked(self) -> np.ndarray:
        return np.array([entry.stacked for entry in self.entries])

    @cached_property
    def _page_starts(self) -> np.ndarray:
        return np.cumsum([0, *(entry.n_pages for entry in self.entries)])

    @cached_property
    def _coordinates(self) -> pd.DataFrame:
        """What the files themselves state of each page. It overrides what their paths suggest."""
        if not any(entry.coordinates or len(entry.microns) > 1 for entry in self.entries):
            return pd.DataFrame()
        parts = [pd.DataFrame(entry.coordinates, range(entry.n_pages)) for entry in self.entries]
        table = pd.concat(parts).convert_dtypes(convert_string=False)
        sizes = [np.broadcast_to(entry.microns, entry.n_pages) for entry in self.entries]
        return table.assign(pixel_size=np.concatenate(sizes)).dropna(axis="columns", how="all")

    @cached_property
    def _objects(self) -> pd.DataFrame:
        found = [entry.objects for entry in self.entries if entry.objects is not None]
        table = pd.DataFrame(np.concatenate([objects.centres for objects in found]), columns=["x", "y"])
        table["page"] = np.concatenate([objects.pages for objects in found])
        table["object"] = np.concatenate([objects.numbers for objects in found])
        if outlines := [objects.outlines for objects in found if objects.outlines is not None]:
            table["outline"] = np.concatenate(outlines)
        return table

    # Pixels.

    def open(self, file: File, hints: Hints) -> Pages:
        """The last few stacks stay open: a compressed one would be unpacked again for every batch."""
        with self._lock:
            return self._open(file, hints)

    def page(self, number: int, page: int) -> tuple[Pages, Batch]:
        """The file ``number``, and one whole page as it is stored. Only a stack stays open."""
        entry = self.entries[number]
        opener = open_file if entry.n_pages == 1 else self.open
        with blame(entry.file.name):
            pages = opener(entry.file, entry.hints)
            if entry.objects is None and (row := int(self.starts[number]) + page) in self._kept:
                return pages, Batch(*self._kept.get(row))
            return pages, pages.page(page)

    def places(self) -> list[tuple[int, int]]:
        """The file's number and the page of each of the `fields`."""
        return [(number, page) for number, entry in enumerate(self.entries) for page in range(entry.n_pages)]

    def thumbnail(self, number: int, page: int) -> Batch:
        entry = self.entries[number]
        return self._thumbnail(self.open(entry.file, entry.hints), page, _THUMBNAIL_SIDE)

    def visit(
        self,
        rows: np.ndarray,
        settings: Settings,
        use: Callable[[np.ndarray, Batch], Result],
        advance: Advance | None = None,
    ) -> list[Result]:
        """Call ``use(positions in rows, upright and cropped pixels)`` on each batch, from several threads."""

        def run(positions: np.ndarray) -> list[Result]:
            crop = settings.window
            if crop is not None:
                crop = math.ceil(crop / self.zooms(rows[positions[0]], settings))
            shown = (
                (places, Batch(central(upright(batch.pixels, batch.orientation), crop), batch.alpha))
                for places, batch in self._stored(rows, positions)
            )
            return [use(places, batch) for places, batch in stacked(shown, _STACK_PIXELS)]

        tasks = self._tasks(rows)
        results = []
        for positions, outcome in zip(tasks, ordered_map(run, tasks), strict=True):
            results += outcome
            if advance is not None:
                advance(len(positions))
        return results

    def _tasks(self, rows: np.ndarray) -> list[np.ndarray]:
        """Positions in ``rows``, in the files' order. A task has one pixel size, and may have many files."""
        order = np.argsort(rows, kind="stable")
        ordered = rows[order]
        numbers = self.file_numbers(ordered)
        areas = np.square(self.sides[ordered], dtype=np.int64)
        firsts = np.searchsorted(numbers, numbers)
        before = np.cumsum(areas) - areas
        work = before[firsts] + _LEAST_PIXELS * np.cumsum(firsts == np.arange(len(firsts)))
        parts = (before - before[firsts]) // _TASK_PIXELS
        return runs(order, work // _STACK_PIXELS, parts, np.nan_to_num(self.microns[ordered]))

    def _stored(self, rows: np.ndarray, positions: np.ndarray) -> Iterator[Placed]:
        """The images at ``rows[positions]`` as their files hold them. Those that were kept are not read."""
        is_kept = np.array([row in self._kept for row in rows[positions].tolist()], bool)
        for position in positions[is_kept].tolist():
            yield np.array([position]), Batch(*self._kept.get(int(rows[position])))
        unread = positions[~is_kept]
        for own in runs(unread, self.file_numbers(rows[unread])):
            for batch, is_cheap in self._read(rows[own]):
                places, own = own[: len(batch.pixels)], own[len(batch.pixels) :]
                if self.keeps_images and not is_cheap:
                    for row, pixels in zip(rows[places].tolist(), batch.pixels, strict=True):
                        self._kept.put(row, pixels[None], *batch[1:])
                yield places, batch

    def _read(self, rows: np.ndarray) -> Iterator[tuple[Batch, bool]]:
        """``rows`` lie in one file. With each batch comes whether a kept copy would be no quicker to read."""
        number = int(self.file_numbers(rows[0]))
        entry = self.entries[number]
        rows = rows - self.starts[number]
        with blame(entry.file.name):
            read_once = entry.count == 1 and entry.objects is None
            pages = open_file(entry.file, entry.hints) if read_once else self.open(entry.file, entry.hints)
            if pages.count != entry.n_pages:
                raise InputError(f"{entry.file.name} has changed since it was opened; open the images again.")
            if entry.objects is None:
                yield from zip(pages.read(rows), repeat(pages.mapped and not read_once))
            else:
                yield from zip(entry.objects.cut(pages, rows, self.open), repeat(False))


def stacked(found: Iterable[Placed], most_pixels: float = math.inf) -> Iterator[Placed]:
    """Batches of one shape and dtype as one, which is given as soon as it has ``most_pixels``."""
    alike: dict[Any, list[Placed]] = defaultdict(list)
    sizes = Counter[Any]()

    def joined(kind: Any) -> Placed:
        del sizes[kind]
        places, batches = zip(*alike.pop(kind), strict=True)
        if len(batches) == 1:
            return places[0], batches[0]
        pixels = np.concatenate([batch.pixels for batch in batches], dtype=batches[0].pixels.dtype)
        return np.concatenate(places), batches[0]._replace(pixels=pixels)

    for places, batch in found:
        kind = batch.pixels.shape[1:], batch.pixels.dtype, batch.alpha
        alike[kind].append((places, batch))
        sizes[kind] += math.prod(batch.pixels.shape[:3])
        if sizes[kind] >= most_pixels:
            yield joined(kind)
    yield from map(joined, list(alike))


def runs(values: np.ndarray, *keys: np.ndarray) -> list[np.ndarray]:
    """``values``, split wherever one of ``keys`` changes."""
    if not len(values):
        return []
    return np.split(values, np.flatnonzero(np.diff(keys).any(axis=0)) + 1)
