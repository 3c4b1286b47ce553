"""Nikon ND2, through nd2. Each stage position is a field."""

import math
import threading
from contextlib import ExitStack
from functools import partial
from typing import Any

import numpy as np

from ..._errors import require
from ..._messages import Skipped
from ..calibration import distinct, number_sites, stated, wells_in_names
from ..field import Field, Hints, stack_of_planes
from ..files import File


def read(file: File, hints: Hints, resources: ExitStack) -> list[Field]:
    nd2 = require("nd2", "microscopy", f"Reading {file.name}")
    source = resources.enter_context(nd2.ND2File(file.on_disk(resources)))
    loops = {axis: length for axis, length in source.sizes.items() if axis not in "CYXS"}
    frame = {axis: length for axis, length in source.sizes.items() if axis in "CYXS"}
    frames = _acquired(list(loops.values()), source.attributes.sequenceCount)
    lock = threading.Lock()

    def read_plane(numbers: np.ndarray, number: int, key: tuple[slice, ...]) -> np.ndarray:
        with lock:
            pixels = source.read_frame(numbers[number]).reshape(tuple(frame.values()))[key]
        # Colour is stored blue first, except in the old files, whose frames are JPEG 2000.
        return pixels[..., ::-1] if "S" in frame and not source.is_legacy else pixels

    positions = np.moveaxis(frames, list(loops).index("P"), 0) if "P" in loops else frames[None]
    axes = "".join([*loops, *frame]).replace("P", "")
    names = distinct(channel.channel.name for channel in source.metadata.channels or ())
    x, y, _ = source.voxel_size()
    size = stated(x, y, "µm")
    fields = []
    for numbers, name in zip(positions, _position_names(source, len(positions)), strict=True):
        shape = (*numbers.shape, *frame.values())
        pixels = stack_of_planes(shape, source.dtype, numbers.ndim, partial(read_plane, numbers.ravel()))
        field = Field(pixels, axes, pixel_size=size, name=name)
        if "S" not in axes and len(names or ()) == field.channels:
            field.channel_names = names
        fields.append(field)
    lost = math.prod(loops.values()) - frames.size
    if lost:
        reason = "the acquisition was stopped before their round was complete"
        fields[0].left_out = (Skipped(f"{file.name}: the last {lost:,} frames", reason),)
    return number_sites(wells_in_names(fields))


def _acquired(planned: list[int], count: int) -> np.ndarray:
    """The numbers of the frames, in whole rounds of the outer loop. nd2 would give zeros for the rest."""
    if count >= math.prod(planned):
        return np.arange(math.prod(planned)).reshape(planned)
    inner = math.prod(planned[1:])
    if count < inner:
        raise ValueError(f"it holds {count:,} of its {math.prod(planned):,} frames")
    return np.arange(count - count % inner).reshape(-1, *planned[1:])


def _position_names(source: Any, count: int) -> list[str]:
    points = [
        point for loop in source.experiment if loop.type == "XYPosLoop" for point in loop.parameters.points
    ]
    return [point.name or "" for point in points[:count]] if len(points) >= count else [""] * count
