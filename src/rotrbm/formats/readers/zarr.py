"""OME-Zarr up to version 0.5, through zarr: an image, a well, a plate, or the series of bioformats2raw."""

import math
import os
import re
import zipfile
from collections import defaultdict
from collections.abc import Callable, Iterator
from contextlib import ExitStack
from dataclasses import replace
from functools import lru_cache, partial
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np

from ..._errors import require
from ..axes import array_field
from ..calibration import (
    distinct,
    number_acquisitions,
    number_sites,
    pixel_size,
    well_at,
    well_named,
    wells_in_names,
)
from ..coverage import boxes_of_grid
from ..field import Field, Hints, PixelSize
from ..files import File, without_suffix
from ..series import not_specimens

_LETTERS = {"t": "T", "c": "C", "z": "Z", "y": "Y", "x": "X", "time": "T", "channel": "C"}
_CHUNK = re.compile(r"(c[./])?\d+([./]\d+)*")
_CHUNKS_SAMPLED = 4
_SAMPLE_SIDE = 256
_COMMON = 0.01  # the share of the pixels at which the fill value is one of the image's own


class _Image(NamedTuple):
    field: Field
    title: str  # the name that the image states. The field's is its path.
    acquisition: int = 0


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
    images = list(_images(root, "", hints))
    if not images:
        raise ValueError("it holds no OME-Zarr image, well or plate")
    left_out = not_specimens(file.name, [image.title for image in images], is_slide=True)
    images = [image for number, image in enumerate(images) if number not in left_out]
    fields = [image.field for image in images]
    fields[0].left_out = tuple(left_out.values())
    metadata = _metadata(root)
    if "plate" in metadata or "well" in metadata:
        _place_on_plate(file, images, metadata.get("plate"))
    else:
        if len(images) > 1:  # a conversion keeps the names that the microscope gave
            named = wells_in_names([replace(image.field, name=image.title) for image in images])
            for field, twin in zip(fields, named, strict=True):
                field.well = twin.well
        number_sites(fields)
    if hints.indices:  # a mask's absent chunks are its zeros
        return fields
    keys = _key_lister(file)
    fields = [_with_gaps(field, keys(field.pixels.path)) for field in fields]
    if not any(field.count for field in fields):
        raise ValueError("it holds no chunks of pixels")
    return fields


def _metadata(group: Any) -> dict[str, Any]:
    attributes = group.attrs.asdict()
    return attributes.get("ome", attributes)  # version 0.5 moved them


def _images(group: Any, path: str, hints: Hints, acquisition: int = 0) -> Iterator[_Image]:
    metadata = _metadata(group)
    if "multiscales" in metadata:
        title = str(metadata["multiscales"][0].get("name") or "")
        yield _Image(_image(group, path, metadata, hints), title, acquisition)
        return
    if "plate" in metadata:
        children = metadata["plate"]["wells"]
    elif "well" in metadata:
        children = metadata["well"]["images"]
    else:
        children = [{"path": key} for key in sorted(filter(str.isdecimal, group.group_keys()), key=int)]
    for child in children:
        name = f"{path}/{child['path']}".lstrip("/")
        yield from _images(_member(group, child["path"], name), name, hints, child.get("acquisition") or 0)


def _member(group: Any, key: str, name: str) -> Any:
    member = group.get(key)
    if member is None:
        raise ValueError(f"its part {name} is missing")
    return member


def _place_on_plate(file: File, images: list[_Image], plate: dict[str, Any] | None) -> None:
    """Give the images of a plate, or of a well on its own, their wells, sites and times."""
    wells = {well["path"]: _well(well, plate) for well in plate["wells"]} if plate else {}
    samples = []
    for field, _, acquisition in images:
        folder = field.name.rpartition("/")[0]
        field.well = wells.get(folder)
        field.plate = without_suffix(file.name).removesuffix(".ome") if plate else None
        length = field.pixels.shape[field.axes.index("T")] if "T" in field.axes else 1
        samples.append((folder, acquisition, length))
    if plate or len(images) > 1:
        for image, place in zip(images, number_acquisitions(samples), strict=True):
            image.field.site, image.field.time = place


def _well(well: dict[str, Any], plate: dict[str, Any]) -> str | None:
    """A path such as B/3 comes first, since the indices count only the rows and columns that are listed."""
    named = well_named(well["path"].upper())
    if named:
        return named
    indices: list[Any] = []
    for kind, name in zip(("row", "column"), well["path"].split("/"), strict=False):
        names = [entry.get("name") for entry in plate.get(f"{kind}s", ())]
        # Before version 0.4 a well had only its path.
        indices.append(well.get(f"{kind}Index", names.index(name) if name in names else None))
    return well_at(*indices) if len(indices) == 2 and None not in indices else None


def _image(group: Any, path: str, metadata: dict[str, Any], hints: Hints) -> Field:
    pyramid = metadata["multiscales"][0]
    # Before version 0.4 an axis was only a name, and before 0.3 there were always five.
    axes = [{"name": axis} if isinstance(axis, str) else axis for axis in pyramid.get("axes", "tczyx")]
    letters = "".join(
        _LETTERS.get(axis.get("type", "")) or _LETTERS.get(axis["name"].lower(), "N") for axis in axes
    )
    if not {"Y", "X"} <= set(letters):  # then the last two are rows and columns, whatever they are called
        letters = letters[:-2] + "YX"
    keys = [level["path"] for level in pyramid["datasets"][: None if hints.regions else 1]]
    pixels, *levels = (_member(group, key, f"{path}/{key}".lstrip("/")) for key in keys)
    if len(letters) != pixels.ndim or letters.count("Y") + letters.count("X") != 2:
        raise ValueError(f"its axes {letters} do not fit an image of shape {pixels.shape}")
    field = Field(pixels, letters, pixel_size=_pixel_size(pyramid, axes, letters), name=path, tiled=True)
    others = [axis for axis, letter in enumerate(letters) if letter not in "YX"]
    field.levels = tuple(
        level for level in levels if all(level.shape[axis] == pixels.shape[axis] for axis in others)
    )
    names = distinct(channel.get("label") for channel in metadata.get("omero", {}).get("channels", ()))
    field.channel_names = names if len(names or ()) == field.channels else None
    return field


def _pixel_size(pyramid: dict[str, Any], axes: list[dict[str, str]], letters: str) -> PixelSize | None:
    """The full-size level's own scale, times the one that applies to all levels."""
    steps = [
        step
        for owner in (pyramid["datasets"][0], pyramid)
        for step in owner.get("coordinateTransformations", ())
    ]
    scales = [step["scale"] for step in steps if "scale" in step]
    across, down = (letters.index(letter) - len(letters) for letter in "XY")
    x, y = (math.prod(scale[axis] for scale in scales) for axis in (across, down))
    return pixel_size(x, y, axes[across].get("unit") or "", axes[down].get("unit")) if scales else None


def _key_lister(file: File) -> Callable[[str], list[str]]:
    """A function that gives the names of all that is stored under an array's path."""
    if not file.archive:
        return partial(_keys_on_disk, file.location)
    under = defaultdict(list)
    with zipfile.ZipFile(file.archive.path) as archive:
        for name in archive.namelist():
            for slash in re.finditer("/", name):
                under[name[: slash.start()]].append(name[slash.end() :])
    return under.__getitem__


def _keys_on_disk(root: str, path: str) -> list[str]:
    top = str(Path(root, path))
    keys = []
    for folder, _, names in os.walk(top, followlinks=True):
        start = folder[len(top) + 1 :].replace(os.sep, "/")
        keys += [f"{start}/{name}".lstrip("/") for name in names]
    return keys


def _with_gaps(field: Field, keys: list[str]) -> Field:
    """The field without the planes and areas for which no channel has a chunk."""
    array = field.pixels
    steps = np.array(array.shards or array.chunks)
    grid = -(-np.array(array.shape) // steps)
    chunks = [re.findall(r"\d+", key) for key in keys if _CHUNK.fullmatch(key)]
    if len(chunks) >= grid.prod():
        return field
    indices = np.array([chunk for chunk in chunks if len(chunk) == array.ndim], int).reshape(-1, array.ndim)
    indices = np.unique(indices[np.all(indices < grid, axis=1)], axis=0)
    if _holds_fill_value(field, indices * steps):
        return field
    down, across = (field.axes.index(letter) for letter in "YX")
    # Each page lies in one layer of chunks, which it may share with its neighbours.
    pages = np.indices(field.page_shape).reshape(len(field.page_shape), field.count).T
    layer_shape = grid[field.page_axes]
    strides = np.array([layer_shape[axis + 1 :].prod() for axis in range(len(layer_shape))], int)
    layer_of_page = (pages // steps[field.page_axes]) @ strides
    layer_of_chunk = indices[:, field.page_axes] @ strides

    @lru_cache
    def boxes(place: int) -> np.ndarray | None:
        own = indices[layer_of_chunk == layer_of_page[place]]
        stored = np.zeros(grid[[down, across]], bool)
        stored[own[:, down], own[:, across]] = True
        return boxes_of_grid(stored, steps[down], steps[across])

    return replace(field, taken=np.isin(layer_of_page, layer_of_chunk)[:, None], areas=boxes)


def _holds_fill_value(field: Field, corners: np.ndarray) -> bool:
    """Whether the fill value is common in the chunks at ``corners``, as 0 is in a thresholded image.

    Zarr also omits the chunks that hold nothing else, and those are data.
    """
    array = field.pixels
    sides = np.minimum(array.shards or array.chunks, [_SAMPLE_SIDE if a in "YX" else 1 for a in field.axes])
    for corner in corners[:: max(1, len(corners) // _CHUNKS_SAMPLED)]:
        sample = array[tuple(map(slice, corner.tolist(), (corner + sides).tolist()))]
        if np.mean(sample == (array.fill_value or 0)) > _COMMON:
            return True
    return False
