"""Open a file with its format's reader, and page through its fields."""

import importlib
import math
import weakref
from bisect import bisect_right
from collections.abc import Hashable, Iterator
from contextlib import ExitStack
from dataclasses import replace
from functools import partial
from itertools import accumulate
from typing import TypeVar

import numpy as np

from .._errors import InputError
from .._messages import Skipped, blame, option
from .._planes import block_means
from .calibration import METRES
from .channels import require_alike, stack_channels, with_channels
from .field import WHOLE, Batch, Field, Hints, PixelSize, Window
from .files import File, without_suffix
from .limits import check_field, check_image
from .projection import projected
from .spool import Spool

Fact = TypeVar("Fact")

_BLOCK_SIDE = 2048


class Pages:
    """An open file as a sequence of images: the pages of all its fields, end to end."""

    last_field: tuple[int, Batch] | None = None  # the page that objects are being cut out of

    def __init__(
        self, name: str, fields: list[Field], spool: Spool | None = None, key: Hashable = None
    ) -> None:
        """``key`` stands in the ``spool`` for this file, read in this way."""
        self.name = name
        self.spool = spool
        self._key = key
        self.fields = fields
        counts = [field.count for field in fields]
        self.starts = [0, *accumulate(counts)]
        self.count = sum(counts)
        self.stacked = self.count > 1 or any(field.numbered for field in fields)  # ids carry a page number
        sides = np.array([max(field.height, field.width) for field in fields], int)
        self.sides = sides if len(fields) == 1 else sides.repeat(counts)  # of each page, or one for all
        self.signature = " ".join(sorted({field.signature for field in fields}))
        self.used_axes = any(field.used_axes for field in fields)
        self.projected = any(field.projected for field in fields)
        self.linked = frozenset(path for field in fields for path in field.linked)
        self.left_out = [series for field in fields for series in field.left_out]
        # Once raw bytes have opened, nothing is left that could fail to decode.
        self.mapped = all(isinstance(field.pixels, np.ndarray) and not field.decode for field in fields)
        self.pixel_size = _shared({field.pixel_size for field in fields})
        self.channel_names = _shared({field.channel_names for field in fields})

    def field(self, page: int) -> Field:
        """The field that a page belongs to."""
        return self.fields[bisect_right(self.starts, page) - 1]

    def read(self, pages: np.ndarray) -> Iterator[Batch]:
        """The given pages, in the given order, a bounded batch at a time."""
        runs = [pages]
        if len(self.fields) > 1:
            owners = np.searchsorted(self.starts, pages, side="right")
            runs = np.split(pages, np.flatnonzero(np.diff(owners)) + 1)
        for run in runs if len(pages) else ():
            number = bisect_right(self.starts, run[0]) - 1
            field = self.fields[number]
            check_image(self.name, field.height, field.width, field.channels)
            yield from field.read(run - self.starts[number] if number else run)

    def page(self, page: int) -> Batch:
        """One whole page, which is decoded once if there is a spool with room."""
        spool = None if self.mapped else self.spool
        if spool is not None and (self._key, page) in spool:
            return Batch(*spool.get((self._key, page)))
        batch = next(self.read(np.array([page])))
        if spool is not None:
            spool.put((self._key, page), *batch)
        return batch

    def scanned(self, page: int, window: Window = WHOLE) -> np.ndarray | None:
        """Which pixels of a page hold data, (h, w) as it is stored, or None if all do. Nothing is decoded.

        The others lie in the gaps of a mosaic or a slide, and are read as the level of its background.
        """
        number = bisect_right(self.starts, page) - 1
        with blame(self.name):
            return self.fields[number].scanned(page - self.starts[number], window)

    def coordinates(self) -> dict[str, np.ndarray]:
        """Each page's ``time``, ``z``, ``site``, ``well`` and ``plate``, as far as the file states them.

        Numbers count from 0. A page that lacks a value which others have gets 0 or an empty text.
        """
        columns: dict[str, np.ndarray] = {}
        for field, start in zip(self.fields, self.starts, strict=False):
            found: dict[str, int | np.ndarray] = {} if field.site is None else {"site": field.site}
            for axis, indices in zip(
                field.page_axes, np.indices(field.page_shape, np.int32, True), strict=True
            ):
                name = {"T": "time", "Z": "z", "P": "site"}.get(field.axes[axis])
                if name and indices.size > 1:
                    found[name] = indices
            if field.time is not None:
                found["time"] = field.time + found.get("time", 0)
            places = field.places(np.arange(field.count)) if found else None
            for name, values in found.items():
                column = columns.setdefault(name, np.zeros(self.count, np.int32))
                column[start : start + field.count] = np.broadcast_to(values, field.page_shape).ravel()[
                    places
                ]
        counts = np.diff(self.starts)
        wells = [field.well or "" for field in self.fields]
        # Two files that each span several wells are two plates, whose B03 must not be taken for one well.
        own_name = without_suffix(self.name).removesuffix(".ome") if len(set(wells)) > 1 else ""
        plates = [field.plate or own_name for field in self.fields]
        for name, texts in (("well", wells), ("plate", plates)):
            if any(texts):
                columns[name] = np.repeat(texts, counts)
        return columns

    def pixel_sizes(self) -> np.ndarray:
        """Each page's pixel size in µm (the square root of a pixel's area), or NaN; or one for all."""
        stated = [field.pixel_size for field in self.fields]
        sides = [
            math.sqrt(size.x * size.y) * METRES[size.unit] * 1e6 if size else math.nan for size in stated
        ]
        sides = [float(f"{side:.7g}") for side in sides]
        return np.array(sides[:1]) if len(set(stated)) == 1 else np.repeat(sides, np.diff(self.starts))

    def levels(self, page: int) -> list[tuple[int, int]]:
        """The height and width of each level of a page's pyramid, full size first.

        The smaller ones are looked for only in a file that was opened with ``Hints(regions=True)``.
        """
        field = self.field(page)
        return [field.size(Window(level=level)) for level in range(1 + len(field.levels))]

    def region(self, page: int, top: int, left: int, height: int, width: int, level: int = 0) -> Batch:
        """Part of a page, in one level's pixels as they are stored. It ends where the image does."""
        number = bisect_right(self.starts, page) - 1
        field = self.fields[number]
        window = Window(slice(top, top + height), slice(left, left + width), level)
        if min(top, left) < 0 or 0 in field.size(window):
            raise IndexError(f"{window} does not start within {self.name}")
        check_image(self.name, *field.size(window), field.channels)
        with blame(self.name):
            return next(field.read(np.array([page - self.starts[number]]), window))

    def blocks(self, page: int, level: int = 0, multiple: int = 1) -> list[tuple[int, int, int, int]]:
        """Regions of a few million pixels that cover a level, in the shape and order that are quick to read.

        Each is ``(top, left, height, width)``, with all four a multiple of ``multiple``.
        """
        height, width = self.levels(page)[level]
        across = min(width, _BLOCK_SIDE) if self.field(page).tiled else width
        across = multiple * math.ceil(across / multiple)
        down = multiple * math.ceil(_BLOCK_SIDE**2 / across / multiple)
        return [
            (top, left, down, across) for top in range(0, height, down) for left in range(0, width, across)
        ]

    def thumbnail(self, page: int, side: int = 1024) -> Batch:
        """A whole page, averaged down by a whole factor until its longer side is at most ``side``."""
        levels = self.levels(page)
        level = max((number for number, size in enumerate(levels) if max(size) >= side), default=0)
        factor = math.ceil(max(levels[level]) / side)
        rows: dict[int, list[np.ndarray]] = {}
        for top, left, height, width in self.blocks(page, level, factor):
            batch = self.region(page, top, left, height, width, level)
            rows.setdefault(top, []).append(_averaged(batch.pixels[0], factor))
        pixels = np.concatenate([np.concatenate(row, axis=1) for row in rows.values()])
        return batch._replace(pixels=pixels[None])


def _shared(facts: set[Fact]) -> Fact | None:
    return facts.pop() if len(facts) == 1 else None


def _averaged(image: np.ndarray, factor: int) -> np.ndarray:
    """The mean of each square of ``factor`` pixels a side. The last row and column fill up their squares."""
    height, width, _ = image.shape
    padded = np.pad(image, ((0, -height % factor), (0, -width % factor), (0, 0)), "edge")
    means = block_means(padded, factor, axis=0, dtype=np.float64)
    return (means if image.dtype.kind == "f" else np.rint(means)).astype(image.dtype)


def open_file(file: File, hints: Hints) -> Pages:
    """Read the header and check it against the limits.

    The file closes when the result is dropped, so that threads and caches can share it.
    """
    with ExitStack() as resources:
        fields = (_joined_fields if file.channels else _fields)(file, hints, resources)
        chosen = hints.channels or _common_order(fields)
        if chosen:
            fields = [with_channels(file.name, field, chosen) for field in fields]
        if hints.project:
            fields = [projected(file.name, field, hints.project) for field in fields]
        key = None if hints.spool is None else (file, replace(hints, spool=None))
        pages = Pages(file.name, _with_pages(file.name, fields), hints.spool, key)
        weakref.finalize(pages, resources.pop_all().close)
    return pages


def _with_pages(name: str, fields: list[Field]) -> list[Field]:
    """The fields that have a page in which each channel that is read was taken. The rest is noted."""
    if all(field.taken is None for field in fields):
        return fields
    kept = [field for field in fields if field.count]
    if not kept:
        raise InputError(
            f"{name} has no plane in which every channel was taken; choose some with {option('channels')}."
        )
    left_out = [series for field in fields for series in field.left_out]
    lost = sum(math.prod(field.page_shape) - field.count for field in fields)
    if lost:
        planes = f"{name}: {lost:,} of its planes"
        left_out.append(Skipped(planes, "they were never taken, or not in every channel that is read"))
    for field in kept:
        field.left_out = ()
    kept[0].left_out = tuple(left_out)
    return kept


def _common_order(fields: list[Field]) -> tuple[str, ...] | None:
    """The first field's channels, if the others hold the same ones in another order."""
    orders = {field.channel_names or () for field in fields}
    if len(orders) > 1 and len(set(map(frozenset, orders))) == 1:
        return fields[0].channel_names
    return None


def _fields(file: File, hints: Hints, resources: ExitStack) -> list[Field]:
    reader = importlib.import_module(f"{__package__}.readers.{file.format}")
    with blame(file.name):
        fields = reader.read(file, hints, resources)
    for field in fields:
        check_field(file.name, field, hints.regions)
        if hints.pixel_size:
            field.pixel_size = PixelSize(hints.pixel_size, hints.pixel_size, "µm")
    return fields


def _joined_fields(file: File, hints: Hints, resources: ExitStack) -> list[Field]:
    """The fields of an image that has a file for each channel."""
    members = [Pages(member.name, _fields(member, hints, resources)) for member in file.members]
    require_alike({member.name: f"a page count of {member.count}" for member in members})
    names = tuple(name for name, _ in file.channels)
    encoding = " ".join(member.signature for member in members)

    def decode(start: int, page: int, window: Window) -> Batch:
        batches = {}
        for member in members:
            number = bisect_right(member.starts, start + page) - 1
            with blame(member.name):
                pages = np.array([start + page - member.starts[number]])
                batches[member.name] = next(member.fields[number].read(pages, window))
        return stack_channels(batches)

    joined = []
    for field, start in zip(members[0].fields, members[0].starts, strict=False):
        if hints.regions:  # windows of like size would hide that the images differ
            require_alike({member.name: f"levels of {member.levels(start)} pixels" for member in members})
        field = replace(field, channel_names=names, encoding=encoding, alpha=False)
        if field.taken is not None:  # its columns are the first file's own channels
            field.taken = np.asarray(field.taken.all(axis=1, keepdims=True))
        joined.append(replace(field, decode=partial(decode, start), finish=None))
    return joined
