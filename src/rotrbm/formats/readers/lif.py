"""Leica LIF, through liffile. Each image series is a field, and so is each tile of a tile scan."""

import threading
from contextlib import ExitStack
from functools import cache
from typing import Any

import numpy as np

from ..._errors import require
from ..._messages import Skipped
from ..calibration import distinct, number_sites, pixel_size, wells_in_names
from ..field import Field, Hints, LazyArray, PixelSize
from ..files import File
from ..limits import check_unpacked
from ..series import not_specimens


def read(file: File, hints: Hints, resources: ExitStack) -> list[Field]:
    liffile = require("liffile", "microscopy", f"Reading {file.name}")
    source = resources.enter_context(liffile.LifFile(file.on_disk(resources)))
    lock = threading.Lock()
    fields = []
    copies = not_specimens(file.name, [image.path for image in source.images])
    left_out = list(copies.values())
    for number, image in enumerate(source.images):
        if number in copies:
            continue
        if isinstance(image, liffile.LifFlimImage) or not {"Y", "X"} <= image.sizes.keys():
            left_out.append(
                Skipped(f"{file.name}: {image.path}", "it is a line scan, a side view or raw FLIM data")
            )
            continue
        axes = "".join(label[0] for label in image.sizes)  # a second axis of channels is called C1
        for pixels in _tiles(file, image, axes, lock):
            field = Field(pixels, axes.replace("M", ""), pixel_size=_pixel_size(image), name=image.path)
            dyes = _dyes(image)
            field.channel_names = dyes if len(dyes or ()) == field.channels else None
            fields.append(field)
    if not fields:
        raise ValueError("it holds no image with rows and columns")
    fields[0].left_out = tuple(left_out)
    return number_sites(wells_in_names(fields))


def _tiles(file: File, image: Any, axes: str, lock: Any) -> list[Any]:
    """The pixels of each position of a tile scan, or of the one image."""

    def split(array: np.ndarray) -> np.ndarray:
        return np.moveaxis(array, axes.index("M"), 0) if "M" in axes else array[None]

    if "S" not in axes:
        return list(split(image.asarray(out="memmap")))
    # liffile puts colours in order as it loads them, so these cannot be mapped.
    check_unpacked(file.name, image.nbytes)
    load = cache(image.asarray)

    def lazy(tile: int) -> LazyArray:
        def read(key: tuple[slice, ...]) -> np.ndarray:
            with lock:
                return split(load())[tile][key]

        return LazyArray(tuple(n for axis, n in image.sizes.items() if axis != "M"), image.dtype, read)

    return [lazy(tile) for tile in range(image.sizes.get("M", 1))]


def _pixel_size(image: Any) -> PixelSize | None:
    if not {"X", "Y"} <= image.coords.keys():
        return None
    x, y = (1e6 * abs(image.coords[axis][1] - image.coords[axis][0]) for axis in "XY")
    return pixel_size(x, y, "µm") if x < 1e5 else None  # an image with no scaling is measured in pixels


def _dyes(image: Any) -> tuple[str, ...] | None:
    channels = image.xml_element.findall("Data/Image/ImageDescription/Channels/ChannelDescription")
    channels.sort(key=lambda channel: int(channel.get("BytesInc", 0)))
    names = (channel.findtext("ChannelProperty[Key='DyeName']/Value", "") for channel in channels)
    return distinct(name.removeprefix("Leica/") for name in names)
