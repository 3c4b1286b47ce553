"""The formats of electron microscopy: MRC and SPIDER."""

import struct
from typing import Any

import numpy as np

from .._errors import require
from .calibration import stated
from .files import File
from .pages import PixelSize
from .raw import gunzipped, mappable, raw_array

_IMOD_STAMP, _IMOD_SIGNED, _IMOD_HALF_BYTES = 1146047817, 1, 16
# Where SPIDER's header keeps each value, under its documentation's names, counted from 1.
_SPIDER = {"nz": 1, "ny": 2, "iform": 5, "nx": 12, "labbyt": 22, "istack": 24, "maxim": 26, "pixsiz": 38}


def read_mrc(file: File) -> tuple[np.ndarray, PixelSize | None]:
    mrcfile = require("mrcfile", "formats", f"Reading {file.name}")
    with file.open() as packed, gunzipped(packed) as stream:
        # The header is taken by itself: microscopes often leave out the stamps that mrcfile insists on.
        content = stream.read(1024)
        if len(content) < 1024:
            raise ValueError("it is cut short")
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
        array = raw_array(file.name, stream, shape, dtype, path=mappable(file) if stream is packed else None)
    lone = len(array) == 1 and not file.name.lower().endswith(".mrcs")
    return array[0] if lone else array, _pixel_size(header)


def _unsigned(header: Any, stamp: int, flags: int) -> bool:
    """MRC2014's bytes are signed. IMOD says which its own are, and older files show it by their maximum."""
    if stamp != _IMOD_STAMP:
        return bool(header["dmin"] >= 0 and 127 < header["dmax"] <= 255)
    if flags & _IMOD_HALF_BYTES:
        raise ValueError("it packs two pixels into a byte")
    return not flags & _IMOD_SIGNED


def _pixel_size(header: Any) -> PixelSize | None:
    """The cell's length over its number of samples, along the axes that columns and rows stand for."""
    axes = [{1: "x", 2: "y", 3: "z"}.get(int(header[key]), a) for key, a in (("mapc", "x"), ("mapr", "y"))]
    x, y = (float(header["cella"][a]) / int(header[f"m{a}"]) if header[f"m{a}"] else 0.0 for a in axes)
    return stated(x, y, "Å")


def read_spider(file: File) -> tuple[np.ndarray, PixelSize | None]:
    """An image, a volume, or a stack in which each of those has a header of its own."""
    with file.open() as stream:
        content = stream.read(1024)
        if len(content) < 1024:
            raise ValueError("it is cut short")
        for dtype in map(np.dtype, ("<f4", ">f4")):
            words = np.frombuffer(content, dtype)
            header = {name: float(words[place - 1]) for name, place in _SPIDER.items()}
            if header["iform"] in (1, 3) and header["istack"] >= 0:
                break
        else:
            raise ValueError("it is not a SPIDER image, volume or plain stack")
        nz, ny, nx, start = (abs(int(header[name])) for name in ("nz", "ny", "nx", "labbyt"))
        count, skip = (int(header["maxim"]), start // 4) if header["istack"] else (1, 0)
        stream.seek(start)
        records = raw_array(file.name, stream, (count, skip + nz * ny * nx), dtype, path=mappable(file))
    shape = [length for length in (count, nz) if length != 1]
    return records[:, skip:].reshape(*shape, ny, nx), stated(header["pixsiz"], header["pixsiz"], "Å")
