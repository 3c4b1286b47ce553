"""Which file, page or object each row is, and the way from rows to stored pixels."""

import os
import threading
from collections.abc import Callable, Iterator
from contextlib import suppress
from dataclasses import dataclass
from functools import cached_property, lru_cache
from typing import Any, Protocol, TypeVar

import numpy as np

from .._errors import InputError, MissingExtraError
from .._messages import Skipped, blame
from .._parallel import ordered_map
from .._progress import Advance, progress
from ..formats import Batch, File, Hints, Pages, PixelSize, open_file, upright
from .geometry import central

Result = TypeVar("Result")
Opener = Callable[[File, Hints], Pages]

_OPEN_FILES = 8
_TASK_PIXELS = 1 << 22


class Cutter(Protocol):
    """The objects to cut out of one file."""

    @property
    def sides(self) -> np.ndarray: ...

    def suffix(self, row: int) -> str: ...

    def cut(self, pages: Pages, rows: np.ndarray, opener: Opener) -> Iterator[Batch]: ...


@dataclass(frozen=True, slots=True)
class Part:
    """The rows that come from one file."""

    file: File
    count: int
    sides: np.ndarray  # the longer side of each row, or one value for all
    signature: str
    stacked: bool
    used_axes: bool
    channel_names: tuple[str, ...] | None = None
    pixel_size: PixelSize | None = None
    linked: frozenset[str] = frozenset()
    cutter: Cutter | None = None
    field_pixels: int = 0  # what has to be decoded before any object can be cut out

    def suffix(self, row: int) -> str:
        if self.cutter is not None:
            return self.cutter.suffix(row)
        return f"#{row}" if self.stacked else ""


def without_linked(files: list[File], hints: Hints) -> list[File]:
    """Leave out the HDF5 files that are read through another one's links."""
    stacks = [file for file in files if not file.archive and file.format == "hdf5"]
    linked: set[str] = set()
    for file in stacks if len(stacks) > 1 else ():
        if os.path.realpath(file.location) not in linked:
            with suppress(
                InputError, MissingExtraError
            ):  # the scan reports it, unless the file turns out to be linked
                linked |= open_file(file, hints).linked
    return [file for file in files if os.path.realpath(file.location) not in linked] if linked else files


def scan(
    files: list[File],
    hints: Hints,
    find_objects: Callable[[File, Pages], Cutter] | None,
    skip_bad: bool,
    verbose: bool,
) -> tuple[list[Part], list[Skipped]]:
    """Read each file's header, and with ``skip_bad`` its pixels too, so that no row can fail later."""

    def look(file: File) -> Part | Skipped | None:
        try:
            with blame(file.name):
                pages = open_file(file, hints)
                if skip_bad and not pages.mapped:
                    for _ in pages.read(np.arange(pages.count)):
                        pass
                if not pages.count:  # its planes belong to an image that another file gives
                    return None
                facts = pages.signature, pages.stacked, pages.used_axes
                stated = pages.channel_names, pages.pixel_size, pages.linked
                if find_objects is None:
                    return Part(file, pages.count, pages.sides, *facts, *stated)
                cutter = find_objects(file, pages)
                return Part(
                    file, len(cutter.sides), cutter.sides, *facts, *stated, cutter, int(pages.sides[0]) ** 2
                )
        except (InputError, MissingExtraError) as error:
            if not skip_bad:
                raise
            reason = str(error).partition("; replace the file")[0]
            return Skipped(file.name, reason.removeprefix(file.name + " "))

    parts: list[Part] = []
    skipped: list[Skipped] = []
    with progress("Checking files", len(files), verbose and len(files) > 1) as advance:
        # Parsing headers is pure Python, which threads would only slow down.
        for found in ordered_map(look, files, skip_bad or find_objects is not None):
            if isinstance(found, Skipped):
                skipped.append(found)
            elif found and found.count:
                parts.append(found)
            advance()
    return parts, skipped


class Catalog:
    """The rows of all parts, end to end. It pickles as paths, without pixels or open files."""

    def __init__(self, parts: list[Part], hints: Hints, left_out: dict[str, int] | None = None) -> None:
        self.parts, self.hints = parts, hints
        self.left_out = left_out or {}  # how many objects a filter removed, for each reason
        self.starts = np.cumsum([0, *(part.count for part in parts)])
        self._open = lru_cache(_OPEN_FILES)(open_file)
        self._lock = threading.Lock()

    def __reduce__(self) -> tuple[Any, ...]:
        return Catalog, (self.parts, self.hints, self.left_out)

    def __len__(self) -> int:
        return int(self.starts[-1])

    @cached_property
    def sides(self) -> np.ndarray:
        sides = np.empty(len(self), np.int32)
        for part, start in zip(self.parts, self.starts.tolist(), strict=False):
            sides[start : start + part.count] = part.sides
        return sides

    def part_numbers(self, rows: np.ndarray) -> np.ndarray:
        return np.searchsorted(self.starts, rows, side="right") - 1

    def id(self, row: int) -> str:
        number = int(self.part_numbers(np.asarray(row)))
        return self.parts[number].file.name + self.parts[number].suffix(int(row - self.starts[number]))

    def ids(self) -> np.ndarray:
        return np.array(
            [part.file.name + part.suffix(row) for part in self.parts for row in range(part.count)]
        )

    def visit(
        self,
        rows: np.ndarray,
        crop: int | None,
        use: Callable[[np.ndarray, Batch], Result],
        advance: Advance | None = None,
    ) -> list[Result]:
        """Call ``use(positions in rows, upright and cropped pixels)`` on each batch, from several threads."""

        def run(positions: np.ndarray) -> list[Result]:
            results, done = [], 0
            for batch in self._read(rows[positions]):
                at = positions[done : done + len(batch.pixels)]
                pixels = central(upright(batch.pixels, batch.orientation), crop)
                results.append(use(at, Batch(pixels, batch.alpha)))
                done += len(at)
            return results

        tasks, results = self._tasks(rows), []
        for positions, outcome in zip(tasks, ordered_map(run, tasks), strict=True):
            results += outcome
            if advance is not None:
                advance(len(positions))
        return results

    def _tasks(self, rows: np.ndarray) -> list[np.ndarray]:
        """Positions in ``rows``, grouped by file and in the file's order."""
        order = np.argsort(rows, kind="stable")
        numbers = self.part_numbers(rows[order])
        tasks: list[np.ndarray] = []
        for group in np.split(order, np.flatnonzero(np.diff(numbers)) + 1) if len(rows) else []:
            step = max(1, _TASK_PIXELS // int(self.sides[rows[group[0]]]) ** 2)
            tasks += [group[start : start + step] for start in range(0, len(group), step)]
        return tasks

    def _read(self, rows: np.ndarray) -> Iterator[Batch]:
        number = int(self.part_numbers(rows[0]))
        part, local = self.parts[number], rows - self.starts[number]
        with blame(part.file.name):
            if part.cutter is not None:
                yield from part.cutter.cut(self._kept(part.file, self.hints), local, self._kept)
                return
            pages = (self._kept if part.count > 1 else open_file)(part.file, self.hints)
            if pages.count != part.count:
                raise InputError(f"{part.file.name} has changed since it was opened; open the images again.")
            yield from pages.read(local)

    def _kept(self, file: File, hints: Hints) -> Pages:
        """The last few stacks stay open: a compressed one would be unpacked again for every batch."""
        with self._lock:
            return self._open(file, hints)
