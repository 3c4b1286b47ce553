"""OME-Zarr up to version 0.5, through zarr: an image, a well, a plate, or the series of bioformats2raw."""

import math
from collections.abc import Iterator
from contextlib import ExitStack
from pathlib import Path
from typing import Any

from ..._errors import require
from ..axes import array_field
from ..calibration import distinct, number_sites, pixel_size, well_named
from ..field import Field, Hints, PixelSize
from ..files import File, without_suffix

_LETTERS = {"t": "T", "c": "C", "z": "Z", "y": "Y", "x": "X", "time": "T", "channel": "C"}


def read(file: File, hints: Hints, resources: ExitStack) -> list[Field]:
    zarr = require("zarr", "microscopy", f"Reading {file.name}")
    if file.archive:
        store = zarr.storage.ZipStore(file.archive.path, mode="r")
        root = zarr.open(store, mode="r", path=file.location)
        resources.callback(store.close)
    else:
        root = zarr.open(Path(file.location), mode="r")  # text could be taken for an address
    if isinstance(root, zarr.Array):
        return [array_field(file.name, root, hints, tiled=True)]
    fields = list(_images(root, "", hints))
    if not fields:
        raise ValueError("it holds no OME-Zarr image, well or plate")
    if "plate" in _metadata(root):
        for field in fields:
            field.well = well_named(field.name.upper())
            field.plate = without_suffix(file.name).removesuffix(".ome")
    return number_sites(fields)


def _metadata(group: Any) -> dict[str, Any]:
    attributes = group.attrs.asdict()
    return attributes.get("ome", attributes)  # version 0.5 moved them


def _images(group: Any, path: str, hints: Hints) -> Iterator[Field]:
    metadata = _metadata(group)
    if "multiscales" in metadata:
        yield _image(group, path, metadata, hints)
        return
    if "plate" in metadata:
        children = [well["path"] for well in metadata["plate"]["wells"]]
    elif "well" in metadata:
        children = [image["path"] for image in metadata["well"]["images"]]
    else:
        children = sorted(filter(str.isdecimal, group.group_keys()), key=int)
    for child in children:
        name = f"{path}/{child}".lstrip("/")
        yield from _images(_member(group, child, name), name, hints)


def _member(group: Any, key: str, name: str) -> Any:
    member = group.get(key)
    if member is None:
        raise ValueError(f"its part {name} is missing")
    return member


def _image(group: Any, path: str, metadata: dict[str, Any], hints: Hints) -> Field:
    pyramid = metadata["multiscales"][0]
    # Before version 0.4 an axis was only a name, and before 0.3 there were always five.
    axes = [{"name": axis} if isinstance(axis, str) else axis for axis in pyramid.get("axes", "tczyx")]
    letters = "".join(
        _LETTERS.get(axis.get("type", "")) or _LETTERS.get(axis["name"].lower(), "N") for axis in axes
    )
    letters = letters[:-2] + "YX"  # the last two are rows and columns, whatever they are called
    keys = [level["path"] for level in pyramid["datasets"][: None if hints.regions else 1]]
    pixels, *levels = (_member(group, key, f"{path}/{key}".lstrip("/")) for key in keys)
    if len(letters) != pixels.ndim or letters.count("Y") + letters.count("X") != 2:
        raise ValueError(f"its axes {letters} do not fit an image of shape {pixels.shape}")
    field = Field(pixels, letters, pixel_size=_pixel_size(pyramid, axes), name=path, tiled=True)
    field.levels = tuple(level for level in levels if level.shape[:-2] == pixels.shape[:-2])
    names = distinct(channel.get("label") for channel in metadata.get("omero", {}).get("channels", ()))
    field.channel_names = names if len(names or ()) == field.channels else None
    return field


def _pixel_size(pyramid: dict[str, Any], axes: list[dict[str, str]]) -> PixelSize | None:
    """The full-size level's own scale, times the one that applies to all levels."""
    steps = [
        step
        for owner in (pyramid["datasets"][0], pyramid)
        for step in owner.get("coordinateTransformations", ())
    ]
    scales = [step["scale"] for step in steps if "scale" in step]
    x, y = (math.prod(scale[axis] for scale in scales) for axis in (-1, -2))
    return pixel_size(x, y, axes[-1].get("unit") or "", axes[-2].get("unit")) if scales else None
