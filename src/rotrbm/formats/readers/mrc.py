"""MRC, the format of electron microscopy."""

import struct
from contextlib import ExitStack
from typing import Any

import numpy as np

from ..._errors import require
from ..axes import array_field
from ..calibration import stated
from ..field import Field, Hints
from ..files import File
from .raw import gunzipped, raw_array, read_exactly

_IMOD_STAMP = 1146047817
_IMOD_SIGNED = 1
_IMOD_HALF_BYTES = 16


def read(file: File, hints: Hints, resources: ExitStack) -> list[Field]:
    mrcfile = require("mrcfile", "formats", f"Reading {file.name}")
    with file.open() as packed, gunzipped(packed) as stream:
        # The header is taken by itself: microscopes often leave out the stamps that mrcfile insists on.
        content = read_exactly(stream, 1024)
        little = np.frombuffer(content, mrcfile.dtypes.HEADER_DTYPE.newbyteorder("<"))[0]
        order = ">" if little["machst"][0] == 0x11 or not 0 <= little["mode"] < 256 else "<"
        header = np.frombuffer(content, mrcfile.dtypes.HEADER_DTYPE.newbyteorder(order))[0]
        shape = (int(header["nz"]), int(header["ny"]), int(header["nx"]))
        if min(shape) < 1 or header["nsymbt"] < 0:
            raise ValueError("not an MRC file")
        dtype = mrcfile.utils.dtype_from_mode(int(header["mode"])).newbyteorder(order)
        if dtype == np.int8 and _unsigned(header, *struct.unpack_from(f"{order}2i", content, 152)):
            dtype = np.dtype(np.uint8)
        stream.seek(1024 + int(header["nsymbt"]))
        array = raw_array(file.name, stream, shape, dtype)
    size = stated(_spacing(header, "mapc", "x"), _spacing(header, "mapr", "y"), "Å")
    particles = file.name.lower().endswith(".mrcs")
    if len(array) == 1 and not particles:
        return [array_field(file.name, array[0], hints, "YX", pixel_size=size)]
    volume = header["ispg"] > 0 and not particles  # a stack of images has no space group
    return [array_field(file.name, array, hints, "ZYX" if volume else "NYX", pixel_size=size)]


def _unsigned(header: Any, stamp: int, flags: int) -> bool:
    """MRC2014's bytes are signed. IMOD says which its own are, and older files show it by their maximum."""
    if stamp != _IMOD_STAMP:
        return bool(header["dmin"] >= 0 and 127 < header["dmax"] <= 255)
    if flags & _IMOD_HALF_BYTES:
        raise ValueError("it packs two pixels into a byte")
    return not flags & _IMOD_SIGNED


def _spacing(header: Any, mapping: str, usual: str) -> float:
    """The cell's length over its number of samples, along the axis that the columns or rows stand for."""
    axis = {1: "x", 2: "y", 3: "z"}.get(int(header[mapping]), usual)
    samples = int(header[f"m{axis}"])
    return float(header["cella"][axis]) / samples if samples else 0.0
