"""Files that do not describe themselves: which array holds the images, and what its axes mean."""

import math
import re
from collections.abc import Mapping
from typing import Any

import numpy as np

from .._errors import InputError
from .._messages import option, some
from .field import Field, Hints, LazyArray

Shape = tuple[int, ...]

FEW = 4  # an axis this short could hold channels


def parse_axes(axes: str) -> str:
    letters = str(axes).upper().translate(str.maketrans("HW", "YX"))
    spatial = letters.count("Y") == letters.count("X") == 1
    if letters != "NF" and not (spatial and re.fullmatch("[NZTCSYX]+", letters)):
        raise InputError(
            f"{option('axes', axes)} is not understood; give one letter an axis: N, Z or T for images, "
            "C for channels, Y for rows and X for columns, as in NYX, CYX or NYXC."
        )
    return letters


def fits_shape(axes: str | None, shape: Shape) -> bool:
    """Whether the user's axes can be meant for this array; a folder may hold other kinds too."""
    if axes is None or len(axes) != len(shape):
        return False
    if axes == "NF":
        return math.isqrt(shape[1]) ** 2 == shape[1]
    shorter_side = min(shape[axes.index("Y")], shape[axes.index("X")])
    return shorter_side > FEW or shorter_side >= sorted(shape)[-2]


def ambiguous(name: str, shape: Shape, readings: dict[str, str]) -> InputError:
    cures = ", or ".join(f"{option('axes', axes)} for {meaning}" for axes, meaning in readings.items())
    return InputError(f"{name} has shape {shape}, which can be read in more than one way; pass {cures}.")


def guess_axes(name: str, shape: Shape, hints: Hints) -> str:
    """The axes of an array that does not name them, where only one reading is likely."""
    match shape:
        case (rows, width):
            side = math.isqrt(width)
            if hints.may_be_flat and side >= 8 and side * side == width != rows:
                raise ambiguous(name, shape, {"NF": f"{rows} images of {side} × {side}", "YX": "one image"})
            return "YX"
        case (first, middle, last):
            if last <= FEW < min(first, middle):
                return "YXC"
            if 1 < first <= FEW:
                raise ambiguous(name, shape, {"NYX": f"{first} images", "CYX": f"{first} channels"})
            if first == middle != last:
                readings = {"YXC": f"{last} channels", "YXN": f"{last} images", "NYX": f"{first} images"}
                raise ambiguous(name, shape, readings)
            return "NYX"
        case (_, first, middle, last):
            if last <= FEW < first or (first == middle != last):
                return "NYXC"
            if first <= FEW < last or (first != middle == last):
                return "NCYX"
            raise ambiguous(name, shape, {"NYXC": f"{last} channels", "NCYX": f"{first} channels"})
    if len(shape) < 2:
        raise InputError(f"{name} has shape {shape}, so it holds no images; give an array of (n, h, w).")
    raise InputError(f"{name} has shape {shape}; name each axis with {option('axes')}, as in TZCYX.")


def array_field(name: str, array: Any, hints: Hints, declared: str | None = None, **facts: Any) -> Field:
    """The field of an array, with the user's axes if they fit it, or else the format's or the likely ones."""
    used = fits_shape(hints.axes, array.shape)
    axes = str(hints.axes) if used else declared or guess_axes(name, array.shape, hints)
    if axes == "NF":
        array = _squares(array)
        axes = "NYX"
    return Field(array, axes, used_axes=used, numbered=bool(axes.strip("YXCS")), **facts)


def _squares(rows: Any) -> Any:
    """A matrix with one square image a row, as a stack."""
    side = math.isqrt(rows.shape[1])
    if isinstance(rows, np.ndarray):
        return rows.reshape(-1, side, side)
    shape = (rows.shape[0], side, side)
    return LazyArray(shape, rows.dtype, lambda key: rows[key[0], :].reshape(-1, side, side)[:, *key[1:]])


def choose_key(
    name: str, shapes: Mapping[str, Shape | None], hints: Hints, default: str | None = None
) -> str:
    """The user's array, the format's ``default``, or the only one that could be images.

    A shape is None for a link that leads nowhere, which may have led to anything.
    """
    for key in shapes:
        if hints.key is not None and key.strip("/") == hints.key.strip("/"):
            return key
    arrays = {key: shape for key, shape in shapes.items() if shape is None or len(shape) >= 2}
    if not arrays:
        raise InputError(f"{name} holds no array with two or more axes; give a file of images.")
    stacks = [shape for shape in arrays.values() if shape and len(shape) > 2]
    images = [key for key, shape in arrays.items() if shape is None or not _is_table(shape, stacks)]
    images = images or list(arrays)
    if default in arrays and not hints.key_required:
        return str(default)
    if len(images) == 1 and not hints.key_required:
        return images[0]
    listed = some([f"{key} {arrays[key] or '(a broken link)'}" for key in images], limit=8)
    missing = f"has no array {hints.key!r}, but " if hints.key_required else ""
    raise InputError(f"{name} {missing}holds {listed}; choose with {option('key', images[0])}.")


def _is_table(shape: Shape, stacks: list[Shape]) -> bool:
    """Too narrow for a picture, or a row for each image of a stack, as labels and positions are."""
    if len(shape) > 2:
        return False
    return min(shape) <= FEW or any(
        shape[0] == stack[0] and min(stack[1:3]) > FEW and shape not in (stack[:2], stack[1:3])
        for stack in stacks
    )
