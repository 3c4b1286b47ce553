"""Zeiss CZI, through pylibCZIrw. Each scene is a field, with the tiles of a mosaic put together."""

import threading
from contextlib import ExitStack
from typing import Any
from xml.etree import ElementTree
from xml.etree.ElementTree import Element

import numpy as np

from ..._errors import require
from ..calibration import distinct, number_sites, pixel_size, well_named
from ..field import Field, Hints, LazyArray, PixelSize, stack_of_planes
from ..files import File

_DTYPES = {
    "Gray8": "u1",
    "Gray16": "u2",
    "Gray32Float": "f4",
    "Bgr24": "u1",
    "Bgr48": "u2",
    "Bgr96Float": "f4",
}
_CACHE_BYTES = 64 << 20


def read(file: File, hints: Hints, resources: ExitStack) -> list[Field]:
    czi = require("pylibCZIrw.czi", "microscopy", f"Reading {file.name}")
    cache = czi.CacheOptions(max_memory_usage=_CACHE_BYTES)
    document = _Document(resources.enter_context(czi.open_czi(file.on_disk(resources), cache_options=cache)))
    metadata = ElementTree.fromstring(document.reader.raw_metadata)
    dimensions = "Metadata/Information/Image/Dimensions"
    names = distinct(channel.get("Name") for channel in metadata.findall(f"{dimensions}/Channels/Channel"))
    described = {scene.get("Index"): scene for scene in metadata.findall(f"{dimensions}/S/Scenes/Scene")}
    factors = document.pyramid_factors() if hints.regions else []
    scenes = document.reader.scenes_bounding_rectangle_no_pyramid
    fields = []
    for scene, box in (scenes or {None: document.reader.total_bounding_rectangle_no_pyramid}).items():
        field = Field(
            document.array(scene, box, 1), document.axes, pixel_size=_pixel_size(metadata), tiled=True
        )
        field.levels = tuple(document.array(scene, box, n) for n in factors if n <= min(box.w, box.h))
        if "S" not in field.axes and len(names or ()) == field.channels:
            field.channel_names = names
        element = described.get(str(scene), Element("Scene"))
        field.name = element.get("Name", "")
        # On a plate, a scene's shape is its well.
        shape = element.find("Shape[RowIndex]")
        field.well = (
            None if shape is None else well_named(shape.get("Name") or element.findtext("ArrayName", ""))
        )
        fields.append(field)
    return number_sites(fields)


def _pixel_size(metadata: Element) -> PixelSize | None:
    metres = (metadata.findtext(f"Metadata/Scaling/Items/Distance[@Id='{axis}']/Value") for axis in "XY")
    x, y = (1e6 * float(value or 0) for value in metres)
    return pixel_size(x, y, "µm") if x < 1e6 else None  # an image with no scaling has pixels of one metre


class _Document:
    def __init__(self, reader: Any) -> None:
        self.reader = reader
        self._lock = threading.Lock()
        kinds = set(reader.pixel_types.values())
        if len(kinds) != 1 or not kinds <= _DTYPES.keys():
            raise ValueError(f"its channels hold pixels of type {' and '.join(sorted(kinds))}")
        (kind,) = kinds
        self._dtype = np.dtype(_DTYPES[kind])
        self._colour = kind.startswith("Bgr")
        ranges = reader.total_bounding_box_no_pyramid
        self._sizes = {axis: ranges[axis][1] for axis in "BVIHRTCZ" if ranges.get(axis, (0, 1))[1] > 1}
        self.axes = "".join(self._sizes) + ("YXS" if self._colour else "YX")

    def pyramid_factors(self) -> list[int]:
        """How many times smaller each stored level is."""
        factors = set()

        def note(index: int, block: Any) -> bool:
            factors.add(round(block.logicalRect.w / block.physicalSize.w))
            return True

        self.reader.enumerate_subblocks(note)
        # Narrow blocks at a level's edge round to factors that no level has.
        step = min(factors - {1}, default=0)
        return [step**power for power in range(1, 16) if step and step**power in factors]

    def array(self, scene: int | None, box: Any, factor: int) -> LazyArray:
        height = box.h // factor
        width = box.w // factor
        # Gaps in a mosaic are empty glass: white in a colour picture, and black in fluorescence.
        gaps = (1.0, 1.0, 1.0) if self._colour else (0.0, 0.0, 0.0)

        def read_plane(number: int, key: tuple[slice, ...]) -> np.ndarray:
            indices = np.unravel_index(number, tuple(self._sizes.values())) if self._sizes else ()
            plane = dict(zip(self._sizes, map(int, indices), strict=True))
            rows = range(height)[key[0]]
            columns = range(width)[key[1]]
            # The library rounds a scaled size down, so it is asked for a little more than is needed.
            spare = factor // 2
            corner = box.x + columns.start * factor, box.y + rows.start * factor
            roi = (*corner, len(columns) * factor + spare, len(rows) * factor + spare)
            with self._lock:
                pixels = self.reader.read(roi, plane, scene, 1 / factor, background_pixel=gaps)
            pixels = pixels[: len(rows), : len(columns)]
            return pixels[..., ::-1] if self._colour else pixels[..., 0]

        shape = (*self._sizes.values(), height, width, *([3] if self._colour else []))
        return stack_of_planes(shape, self._dtype, len(self._sizes), read_plane)
