"""Open a file with its format's reader, and page through its fields."""

import importlib
import weakref
from collections.abc import Iterator
from contextlib import ExitStack
from dataclasses import replace
from functools import partial
from itertools import accumulate
from typing import TypeVar

import numpy as np

from .._messages import blame
from .channels import channel_numbers, check_channels, require_alike, stack_channels
from .field import Batch, Field, Hints
from .files import File
from .limits import check_field

Fact = TypeVar("Fact")

_COORDINATES = {"time": "T", "z": "Z", "site": "P"}


class Pages:
    """An open file as a sequence of images: the pages of all its fields, end to end."""

    last_field: tuple[int, Batch] | None = None  # the page that objects are being cut out of

    def __init__(self, name: str, fields: list[Field], chosen: tuple[int | str, ...] | None = None) -> None:
        self.name = name
        self.fields = fields
        counts = [field.count for field in fields]
        self.starts = [0, *accumulate(counts)]
        self.count = sum(counts)
        self.stacked = self.count > 1 or any(field.numbered for field in fields)  # ids carry a page number
        sides = np.array([max(field.height, field.width) for field in fields], int)
        self.sides = sides if len(fields) == 1 else sides.repeat(counts)  # of each page, or one for all
        self.signature = " ".join(sorted({field.signature for field in fields}))
        self.used_axes = any(field.used_axes for field in fields)
        self.linked = frozenset(path for field in fields for path in field.linked)
        # Once raw bytes have opened, nothing is left that could fail to decode.
        self.mapped = all(isinstance(field.pixels, np.ndarray) and not field.decode for field in fields)
        self.pixel_size = _shared({field.pixel_size for field in fields})
        self.channel_names = names = _shared({field.channel_names for field in fields})
        self._chosen = None
        if chosen is not None and fields:
            self._chosen = channel_numbers(name, chosen, names or ())
            self.channel_names = names and tuple(names[number] for number in self._chosen)

    def read(self, pages: np.ndarray) -> Iterator[Batch]:
        """The given pages, in the given order, a bounded batch at a time."""
        if len(self.fields) == 1:
            yield from map(self._choose, self.fields[0].read(pages))
            return
        owners = np.searchsorted(self.starts, pages, side="right") - 1
        for run in np.split(np.arange(len(pages)), np.flatnonzero(np.diff(owners)) + 1):
            owner = owners[run[0]]
            yield from map(self._choose, self.fields[owner].read(pages[run] - self.starts[owner]))

    def page(self, page: int) -> Batch:
        return next(self.read(np.array([page])))

    def coordinates(self) -> dict[str, np.ndarray]:
        """Each page's ``time``, ``z`` and ``site``, counted from 0, as far as the file states them."""
        columns: dict[str, np.ndarray] = {}
        for field, start in zip(self.fields, self.starts, strict=False):
            letters = [field.axes[axis] for axis in field.page_axes]
            indices = dict(zip(letters, np.indices(field.page_shape, np.int32, sparse=True), strict=True))
            for name, letter in _COORDINATES.items():
                values = indices.get(letter, field.site if name == "site" else None)
                if values is not None:
                    column = columns.setdefault(name, np.zeros(self.count, np.int32))
                    column[start : start + field.count] = np.broadcast_to(values, field.page_shape).ravel()
        return columns

    def _choose(self, batch: Batch) -> Batch:
        if self._chosen is None:
            return batch
        opacity = [-1] if batch.alpha else []
        # A palette shows how many colours it has only now.
        check_channels(self.name, self._chosen, batch.pixels.shape[3] - len(opacity))
        return batch._replace(pixels=batch.pixels[..., self._chosen + opacity])


def _shared(facts: set[Fact]) -> Fact | None:
    return facts.pop() if len(facts) == 1 else None


def open_file(file: File, hints: Hints) -> Pages:
    """Read the header and check it against the limits.

    The file closes when the result is dropped, so that threads and caches can share it.
    """
    with ExitStack() as resources:
        fields = (_joined_fields if file.channels else _fields)(file, hints, resources)
        pages = Pages(file.name, fields, hints.channels)
        weakref.finalize(pages, resources.pop_all().close)
    return pages


def _fields(file: File, hints: Hints, resources: ExitStack) -> list[Field]:
    reader = importlib.import_module(f"{__package__}.readers.{file.format}")
    with blame(file.name):
        fields = reader.read(file, hints, resources)
    for field in fields:
        check_field(file.name, field)
    return fields


def _joined_fields(file: File, hints: Hints, resources: ExitStack) -> list[Field]:
    """The fields of an image that has a file for each channel."""
    members = [Pages(member.name, _fields(member, hints, resources)) for member in file.members]
    require_alike({member.name: f"a page count of {member.count}" for member in members})

    def decode(start: int, page: int) -> Batch:
        batches = {}
        for member in members:
            with blame(member.name):
                batches[member.name] = member.page(start + page)
        return stack_channels(batches)

    names = tuple(name for name, _ in file.channels)
    encoding = " ".join(member.signature for member in members)
    return [
        replace(field, channel_names=names, encoding=encoding, decode=partial(decode, start))
        for field, start in zip(members[0].fields, members[0].starts, strict=False)
    ]
