"""Zeiss CZI, through pylibCZIrw. Each scene is a field, with the tiles of a mosaic put together."""

import math
import threading
from collections import defaultdict
from contextlib import ExitStack
from functools import partial
from typing import Any
from xml.etree import ElementTree
from xml.etree.ElementTree import Element

import numpy as np

from ..._errors import require
from ..calibration import decimal, distinct, number_sites, pixel_size, well_at, well_named
from ..field import Field, Hints, LazyArray, PixelSize, stack_of_planes
from ..files import File
from ..limits import MAX_IMAGES

_DTYPES = {
    "Gray8": "u1",
    "Gray16": "u2",
    "Gray32Float": "f4",
    "Bgr24": "u1",
    "Bgr48": "u2",
    "Bgr96Float": "f4",
}
_CACHE_BYTES = 64 << 20
_AXES = "BVIHRTCZ"
_COLOURS = ("red", "green", "blue")

#: For the indices along `_AXES` of each plane of a scene, its tiles' top, left, bottom and right.
Scene = dict[tuple[int, ...], list[tuple[int, int, int, int]]]


def read(file: File, hints: Hints, resources: ExitStack) -> list[Field]:
    czi = require("pylibCZIrw.czi", "microscopy", f"Reading {file.name}")
    cache = czi.CacheOptions(max_memory_usage=_CACHE_BYTES)
    document = _Document(resources.enter_context(czi.open_czi(file.on_disk(resources), cache_options=cache)))
    metadata = ElementTree.fromstring(document.reader.raw_metadata)
    dimensions = "Metadata/Information/Image/Dimensions"
    names = [channel.get("Name") for channel in metadata.findall(f"{dimensions}/Channels/Channel")]
    described = {scene.get("Index"): scene for scene in metadata.findall(f"{dimensions}/S/Scenes/Scene")}
    factors = document.pyramid_factors() if hints.regions else []
    fields = []
    for scene in sorted(document.scenes):
        field = document.field(scene, factors)
        field.pixel_size = _pixel_size(metadata)
        field.channel_names = document.channel_names(names)
        element = described.get(str(scene), Element("Scene"))
        field.name = element.get("Name", "")
        field.well = _well(element)
        fields.append(field)
    return number_sites(fields)


def _well(scene: Element) -> str | None:
    """On a plate, a scene's shape is its well. Its row and column count from 1."""
    shape = scene.find("Shape[RowIndex]")
    if shape is None:
        return None
    named = well_named(shape.get("Name") or scene.findtext("ArrayName", ""))
    row, column = (int(decimal(shape.findtext(tag))) for tag in ("RowIndex", "ColumnIndex"))
    if named is None and min(row, column) > 0:
        return well_at(row - 1, column - 1)
    return named


def _pixel_size(metadata: Element) -> PixelSize | None:
    metres = (metadata.findtext(f"Metadata/Scaling/Items/Distance[@Id='{axis}']/Value") for axis in "XY")
    x, y = (1e6 * decimal(value) for value in metres)
    return pixel_size(x, y, "µm") if x < 1e6 else None  # an image with no scaling has pixels of one metre


class _Document:
    """A CZI file is a list of blocks, each with its own indices, place and type of pixel.

    The library's summary of them takes every index to start at 0, and every plane to be there.
    """

    def __init__(self, reader: Any) -> None:
        self.reader = reader
        self._lock = threading.Lock()
        self.scenes: dict[int, Scene] = defaultdict(partial(defaultdict, list))  # -1 in a file with none
        self._kinds: dict[int, str] = {}  # of each channel
        self._factors: set[int] = set()
        reader.enumerate_subblocks(self._note)
        if not self.scenes:
            raise ValueError("it holds no image at full size")
        kinds = set(self._kinds.values())
        if not kinds <= _DTYPES.keys():
            raise ValueError(f"its channels hold pixels of type {' and '.join(sorted(kinds))}")
        self._dtype = np.result_type(*(_DTYPES[kind] for kind in kinds))
        self._colour = all(kind.startswith("Bgr") for kind in kinds)
        # Beside grey channels, each colour of a picture is a channel of its own.
        self._channels: list[tuple[int, int | slice]] = []
        for channel, kind in sorted(self._kinds.items()):
            if self._colour:
                self._channels.append((channel, slice(None)))
            else:
                self._channels += [(channel, sample) for sample in range(3 if kind.startswith("Bgr") else 1)]
        indices = np.array([plane for scene in self.scenes.values() for plane in scene])
        self._first = indices.min(axis=0)
        self._varies = indices.max(axis=0) > self._first

    def _note(self, index: int, block: Any) -> bool:
        box = block.logicalRect
        size = block.physicalSize
        self._factors.add(round(box.w / size.w))
        if (box.w, box.h) == (size.w, size.h):
            indices = block.coordinate.to_dict()
            plane = tuple(indices.get(axis, 0) for axis in _AXES)
            self.scenes[indices.get("S", -1)][plane].append((box.y, box.x, box.y + box.h, box.x + box.w))
            self._kinds[indices.get("C", 0)] = block.pixelType.name
        return True

    def pyramid_factors(self) -> list[int]:
        """How many times smaller each stored level is."""
        # Narrow blocks at a level's edge round to factors that no level has.
        step = min(self._factors - {0, 1}, default=0)
        return [step**power for power in range(1, 16) if step and step**power in self._factors]

    def channel_names(self, listed: list[str | None]) -> tuple[str, ...] | None:
        """A file that was split off another lists either its own channels or all of that one's."""
        own = dict(enumerate(listed))
        if len(listed) == len(self._kinds):
            own = dict(zip(sorted(self._kinds), listed, strict=True))
        if self._colour or not all(map(own.get, self._kinds)):
            return None
        names = []
        for channel, kind in sorted(self._kinds.items()):
            endings = _COLOURS if kind.startswith("Bgr") else ("",)
            names += [f"{own[channel]} {ending}" for ending in endings]
        return distinct(names)

    def field(self, scene: int, factors: list[int]) -> Field:
        planes = self.scenes[scene]
        sizes = dict(zip(_AXES, (np.max(list(planes), axis=0) - self._first + 1).tolist(), strict=True))
        sizes["C"] = len(self._channels)
        if math.prod(sizes.values()) > MAX_IMAGES:
            raise ValueError(f"its blocks' indices span over {MAX_IMAGES:,} planes")
        boxes = np.concatenate(list(planes.values()))
        corner = boxes[:, :2].min(axis=0)
        frame = (*corner.tolist(), *(boxes[:, 2:].max(axis=0) - corner).tolist())
        sizes = {axis: n for (axis, n), varies in zip(sizes.items(), self._varies, strict=True) if varies}
        pixels, *levels = (self._array(scene, sizes, frame, n) for n in [1, *factors] if n <= min(frame[2:]))

        page_axes = [number for number, axis in enumerate(_AXES) if axis != "C" and axis in sizes]
        page_shape = [sizes[_AXES[number]] for number in page_axes]
        channels = np.array([channel for channel, _ in self._channels])
        taken = np.zeros((math.prod(page_shape), len(channels)), bool)
        tiles: dict[int, list[tuple[int, int, int, int]]] = defaultdict(list)
        for plane, own in planes.items():
            place = int(np.ravel_multi_index((plane - self._first)[page_axes], page_shape or ()))
            taken[place, channels == plane[_AXES.index("C")]] = True
            tiles[place] += own
        is_mosaic = bool((boxes != boxes[0]).any())
        areas = {
            place: np.unique(own, axis=0) - np.tile(corner, 2) for place, own in tiles.items() if is_mosaic
        }
        return Field(
            pixels,
            "".join(sizes) + ("YXS" if self._colour else "YX"),
            levels=tuple(levels),
            tiled=True,
            taken=None if taken.all() else taken.repeat(3 if self._colour else 1, axis=1),
            areas=partial(_area, areas) if is_mosaic else None,
        )

    def _array(self, scene: int, sizes: dict[str, int], frame: tuple[int, ...], factor: int) -> LazyArray:
        top, left, height, width = frame
        height //= factor
        width //= factor
        first = dict(zip(_AXES, self._first.tolist(), strict=True))

        def read_plane(number: int, key: tuple[slice, ...]) -> np.ndarray:
            indices = dict(zip(sizes, np.unravel_index(number, tuple(sizes.values())), strict=True))
            channel, samples = self._channels[indices.get("C", 0)]
            plane = {axis: first[axis] + int(index) for axis, index in indices.items()} | {"C": channel}
            rows = range(height)[key[0]]
            columns = range(width)[key[1]]
            # The library rounds a scaled size down, so it is asked for a little more than is needed.
            spare = factor // 2
            corner = left + columns.start * factor, top + rows.start * factor
            roi = (*corner, len(columns) * factor + spare, len(rows) * factor + spare)
            with self._lock:
                pixels = self.reader.read(
                    roi, plane, None if scene < 0 else scene, 1 / factor, self._kinds[channel]
                )
            red_first = pixels[: len(rows), : len(columns), ::-1]
            return red_first[..., samples].astype(self._dtype, copy=False)

        shape = (*sizes.values(), height, width, *([3] if self._colour else []))
        return stack_of_planes(shape, self._dtype, len(sizes), read_plane)


def _area(areas: dict[int, np.ndarray], place: int) -> np.ndarray:
    return areas.get(place, np.zeros((0, 4), int))
