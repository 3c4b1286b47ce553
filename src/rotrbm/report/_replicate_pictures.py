"""The pictures of one replicate, in the room that it was given: its fields, and a sheet of its cells."""

import math
from collections.abc import Iterator
from dataclasses import dataclass
from functools import cached_property
from typing import Any, NamedTuple

import numpy as np

from .._border import border
from ..formats import upright
from ..images import ImageSet
from ..images.fields import FieldObjects, channel_values
from ..objects.cutouts import excerpt
from ._labels import labels_under, object_labels
from ._packing import Picture, Scale, own_pixels, packed, runs_of, scaled, size_of

#: With less room than this for each channel, they are blended.
_LEAST_FOR_CHANNEL = 3_000
#: The bytes that a pixel of one plane takes in a shrunk picture, and at the very least in a whole field.
USUAL_COST = 0.3
_LEAST_COST = 0.06
#: In pixels: the side of a field's picture, and the side under which one more field is not worth showing.
_FIELD_SIDES = (48, 2048)
_USEFUL_FIELD = 384
#: Outlines are left off a field's picture if the usual cut-out spans fewer pixels there.
_LEAST_OUTLINED = 12
_LEAST_TILE = 32
_LARGEST_CUTOUT = 96
_LARGEST_IMAGE = 1024
#: A sheet's tiles shrink so that it can hold so many, and it never holds more than so many, or pixels.
_USEFUL_COUNT = 8
_MOST_TILES = 256
_MOST_PIXELS = 2**22
_COLUMNS = 16


class Request(NamedTuple):
    """What is to be shown of one replicate. A cell's rank is its place in ``rows``."""

    allowance: int
    rows: np.ndarray
    ids: np.ndarray
    scores: np.ndarray | None
    #: The ranks of the cells that the page shows elsewhere too, and so must hold.
    needed: np.ndarray
    #: Each field's name, its place in the catalog and its cells' ranks, from the one most worth showing.
    fields: list[tuple[str, tuple[int, int], np.ndarray]]

    def cells(self, ranks: np.ndarray, boxes: np.ndarray) -> dict[str, Any]:
        """What the page knows of some cells. A box is a centre and a side, in pixels of the picture."""
        ids = [name.encode("utf-8", "backslashreplace").decode() for name in self.ids[ranks].tolist()]
        cells = {"ids": ids, "ranks": ranks.tolist(), "boxes": boxes.round().astype(int).T.tolist()}
        return cells if self.scores is None else cells | {"scores": self.scores[ranks].round(2).tolist()}


@dataclass
class _Field:
    """A field as a viewer would show it. Only a slide's ``pixels`` are fewer than its file's."""

    images: ImageSet
    name: str
    place: tuple[int, int]
    ranks: np.ndarray
    objects: FieldObjects | None

    @cached_property
    def pixels(self) -> np.ndarray:
        reader = self.images.reader
        batch = reader.catalog.page(*self.place)[1] if self.objects is None else self.objects.image
        values = channel_values(batch, reader.settings.channels, reader.settings)
        return upright(values, batch.orientation)[0]

    @cached_property
    def boxes(self) -> np.ndarray:
        """The x and y of each object's centre and the side of its cut-out, in ``pixels``."""
        assert self.objects is not None
        top, left, height, width = self.objects.upright_boxes().T
        n_rows, n_columns = self.pixels.shape[:2]
        sides = np.maximum(height * n_rows, width * n_columns)
        if self.images.cutouts == "masks":
            sides = self.images.reader.catalog.sides[self.images.catalog_rows(self.objects.rows)]
        return np.column_stack([(left + width / 2) * n_columns, (top + height / 2) * n_rows, sides])

    @cached_property
    def _stored_labels(self) -> tuple[np.ndarray, int]:
        assert self.objects is not None
        return object_labels(self.objects, self.images.cutouts)

    def labels(self, size: tuple[int, int]) -> np.ndarray:
        assert self.objects is not None
        return labels_under(self.objects, *self._stored_labels, size)


class _Tile(NamedTuple):
    pixels: np.ndarray
    #: Which of them are the cell's own, if it has an outline.
    inside: np.ndarray | None = None


@dataclass(frozen=True)
class Painter:
    """Call it on a `Request`. ``side`` is the one that most of the images fit."""

    images: ImageSet
    scale: Scale
    side: int

    def __call__(self, request: Request) -> list[Picture]:
        """A replicate's fields, and a sheet of some cells that those do not show at their full size."""
        if not request.allowance:
            return []
        half = request.allowance / 2
        side, ranks = self._plan(request, half if request.fields else request.allowance)
        is_cut = self.images.cutouts in ("masks", "points")
        n_shown = max(1, min(int(half / self._cost(request) / _USEFUL_FIELD**2), len(request.fields)))
        # Fields that all fit at their full size need no sheet, and may take its room.
        if_full = (request.allowance if n_shown == len(request.fields) else half) / n_shown

        pictures = []
        tiles: dict[int, _Tile] = {}
        for number, (name, place, own) in enumerate(request.fields):
            field = _Field(self.images, name, place, *self._objects(request, name, own))
            picture = self._field(field, request, if_full, half / n_shown) if number < n_shown else {}
            pictures += [picture] if picture else []
            if is_cut and not picture.get("full"):
                tiles.update(_cut(field, ranks, side))
        if not is_cut and len(ranks):
            tiles.update(self._whole(request, ranks, side))

        room = request.allowance - sum(map(size_of, pictures))
        ranks = np.array(sorted(tiles), int)
        while len(ranks):
            sheet = self._sheet([tiles[rank] for rank in ranks], ranks, request)
            others = np.setdiff1d(ranks, request.needed)
            if size_of(sheet) <= room or not len(others):
                return [*pictures, sheet]
            excess = math.ceil(len(ranks) * (1 - room / size_of(sheet)))
            ranks = np.union1d(np.setdiff1d(ranks, others), thinned(others, len(others) - excess))
        return pictures

    def _blends(self, request: Request) -> bool:
        return request.allowance < _LEAST_FOR_CHANNEL * max(self.scale.n_planes, 2)

    def _cost(self, request: Request) -> float:
        """The bytes that a pixel is likely to take."""
        return USUAL_COST * (1 if self._blends(request) else self.scale.n_planes)

    def _plan(self, request: Request, room: float) -> tuple[int, np.ndarray]:
        """The side of a tile, and the ranks of the cells, for a sheet of about ``room`` bytes."""
        count = len(request.rows)
        n_pixels = min(room / self._cost(request), _MOST_PIXELS)
        largest = _LARGEST_CUTOUT if self.images.cutouts in ("masks", "points") else _LARGEST_IMAGE
        affordable = math.sqrt(n_pixels / max(min(count, _USEFUL_COUNT), len(request.needed), 1))
        # Multiples of 8, so that no block of the JPEG spans two tiles.
        side = max(8 * min(math.ceil(min(self.side, largest) / 8), int(affordable / 8)), _LEAST_TILE)
        n_others = min(math.ceil(n_pixels / side**2), _MOST_TILES) - len(request.needed)
        others = np.setdiff1d(np.arange(count), request.needed)
        return side, np.union1d(request.needed, thinned(others, n_others))

    def _objects(
        self, request: Request, name: str, ranks: np.ndarray
    ) -> tuple[np.ndarray, FieldObjects | None]:
        """The objects of one field, with their ``ranks`` in the order that the field has them in."""
        if not len(ranks):
            return ranks, None
        own, first = np.unique(self.images.catalog_rows(request.rows[ranks]), return_index=True)
        return ranks[first], FieldObjects(self.images.reader.catalog, name, request.rows[ranks[first]], own)

    def _field(self, field: _Field, request: Request, if_full: float, if_shrunk: float) -> Picture:
        """The field at its full size if that takes at most ``if_full`` bytes, or else shrunk, or nothing."""
        height, width, _ = field.pixels.shape
        longest = max(height, width)
        least, most = min(_FIELD_SIDES[0], longest) / longest, min(_FIELD_SIDES[1], longest) / longest

        def at(zoom: float) -> Picture:
            size = max(1, round(zoom * width)), max(1, round(zoom * height))
            cells = {}
            if field.objects and (zoom == 1 or zoom * np.median(field.boxes[:, 2]) >= _LEAST_OUTLINED):
                cells = request.cells(field.ranks, zoom * field.boxes) | {"runs": runs_of(field.labels(size))}
                if field.objects.cells is not None:
                    cells["around"] = runs_of(labels_under(field.objects, field.objects.cells, 1, size))
            pixels = scaled(field.pixels, size)
            return packed(pixels, self.scale, self._blends(request), cells) | {"name": field.name}

        may_fit = most == 1 and height * width * self.scale.n_planes * _LEAST_COST <= if_full
        if may_fit and self.images.cutouts != "tiles" and size_of(picture := at(1)) <= if_full:
            return picture | {"full": True}
        zoom = min(max(math.sqrt(if_shrunk / self._cost(request) / (height * width)), least), most)
        while size_of(picture := at(zoom)) > if_shrunk:
            if zoom == least:
                return {}
            zoom = max(least, 0.95 * zoom * math.sqrt(if_shrunk / size_of(picture)))
        return picture

    def _whole(self, request: Request, ranks: np.ndarray, side: int) -> Iterator[tuple[int, _Tile]]:
        """Whole images as tiles. They keep their relative sizes, and margins take their borders' median."""
        for part in np.array_split(ranks, math.ceil(len(ranks) / _USEFUL_COUNT)):
            for rank, pixels in zip(part.tolist(), own_pixels(self.images, request.rows[part]), strict=True):
                zoom = side / max(self.side, *pixels.shape[:2])
                height, width = (max(1, round(zoom * length)) for length in pixels.shape[:2])
                small = scaled(pixels, (width, height))
                tile = np.tile(np.median(border(small[None])[0], axis=0), (side, side, 1))
                top, left = (side - height) // 2, (side - width) // 2
                tile[top : top + height, left : left + width] = small
                yield rank, _Tile(tile)

    def _sheet(self, tiles: list[_Tile], ranks: np.ndarray, request: Request) -> Picture:
        side = len(tiles[0].pixels)
        n_rows = math.ceil(len(tiles) / min(_COLUMNS, _FIELD_SIDES[1] // side))
        n_columns = math.ceil(len(tiles) / n_rows)
        pixels = np.tile(tiles[0].pixels[0, 0], (n_rows * side, n_columns * side, 1))
        labels = np.zeros(pixels.shape[:2], np.int32)
        tops, lefts = side * np.array(np.divmod(np.arange(len(tiles)), n_columns))
        for number, (tile, top, left) in enumerate(zip(tiles, tops, lefts, strict=True), 1):
            pixels[top : top + side, left : left + side] = tile.pixels
            if tile.inside is not None:
                labels[top : top + side, left : left + side] = number * tile.inside
        boxes = np.column_stack([lefts + side / 2, tops + side / 2, np.full(len(tiles), side)])
        cells = request.cells(ranks, boxes) | {"runs": runs_of(labels)}
        return packed(pixels, self.scale, self._blends(request), cells)


def _cut(field: _Field, ranks: np.ndarray, side: int) -> Iterator[tuple[int, _Tile]]:
    """The field's cells among ``ranks``, with their neighbours around them."""
    chosen = np.flatnonzero(np.isin(field.ranks, ranks))
    labels = field.labels(field.pixels.shape[1::-1]) if len(chosen) else np.empty(0)
    for number in chosen.tolist():
        x, y, span = field.boxes[number]
        window = round(y - span / 2), round(x - span / 2), round(span), round(span)
        pixels, is_seen = excerpt(field.pixels, *window)
        if is_seen.any():
            pixels[~is_seen] = pixels[is_seen].min(axis=0)
        under = ((np.arange(side) + 0.5) * window[2] / side).astype(int)
        inside = excerpt(labels, *window)[0][np.ix_(under, under)] == number + 1
        yield int(field.ranks[number]), _Tile(scaled(pixels, (side, side)), inside)


def thinned(values: np.ndarray, most: int) -> np.ndarray:
    """The middle one of each of at most ``most`` equal parts."""
    count = max(0, min(most, len(values)))
    return values[((np.arange(count) + 0.5) * len(values) / max(count, 1)).astype(int)]
