"""Files of arrays: .npy, .npz, IDX, PFM, FITS, and through their own modules MRC, SPIDER and HDF5.

Nothing is ever unpickled.
"""

import math
import re
import struct
import zipfile
from contextlib import ExitStack
from typing import IO, Any

import numpy as np

from .._errors import InputError, require
from .axes import ArrayPages
from .cryoem import read_mrc, read_spider
from .files import File
from .hdf5 import read_hdf5
from .keys import choose_key
from .limits import check_unpacked
from .pages import Hints, Pages
from .raw import gunzipped, in_memory, mappable, raw_array

_BOTTOM_UP = 4
_IDX_DTYPES = {0x08: "u1", 0x09: "i1", 0x0B: ">i2", 0x0C: ">i4", 0x0D: ">f4", 0x0E: ">f8"}


def open_array(file: File, hints: Hints) -> Pages:
    with ExitStack() as resources:
        declared, pixel_size, linked = None, None, frozenset[str]()
        match file.format:
            case "npy":
                array = read_npy(file)
            case "npz":
                array = _npz(file, hints)
            case "idx":
                array = read_idx(file)
                declared = "NYX" if array.ndim == 3 else None
            case "mrc" | "spider":
                array, pixel_size = (read_mrc if file.format == "mrc" else read_spider)(file)
                declared = "TZYX"[-array.ndim :]
            case "fits":
                array = _fits(file, hints, resources)
                declared = "YX" if len(array.shape) == 2 else None
            case "hdf5":
                array, linked = read_hdf5(file, hints, resources)
            case _:
                array, declared = _colour_pfm(file), "YXC"
        pages = ArrayPages(file.name, array, hints, declared)
        pages.orientation = _BOTTOM_UP if file.format == "fits" else 1
        pages.pixel_size, pages.linked = pixel_size, linked
        pages.resources.push(resources.pop_all())
        return pages


def read_npy(file: File) -> np.ndarray:
    with file.open() as stream:
        return raw_array(file.name, stream, *_npy_header(file.name, stream), path=mappable(file))


def read_idx(file: File) -> np.ndarray:
    with file.open() as packed, gunzipped(packed) as stream:
        zero, code, ndim = struct.unpack(">HBB", stream.read(4))
        if zero or code not in _IDX_DTYPES:
            raise ValueError("not an IDX file")
        shape = struct.unpack(f">{ndim}I", stream.read(4 * ndim))
        path = mappable(file) if stream is packed else None
        return raw_array(file.name, stream, shape, np.dtype(_IDX_DTYPES[code]), path=path)


def _colour_pfm(file: File) -> np.ndarray:
    """Pillow reads only the grey kind. The scale's sign gives the byte order, and rows run upwards."""
    with file.open() as stream:
        if not (header := re.match(rb"PF\s+(\d+)\s+(\d+)\s+(\S+)\s", stream.read(256))):
            raise ValueError("not a PFM file")
        stream.seek(header.end())
        shape, dtype = (int(header[2]), int(header[1]), 3), np.dtype("<f4" if float(header[3]) < 0 else ">f4")
        return raw_array(file.name, stream, shape, dtype, path=mappable(file))[::-1]


def _npy_header(name: str, stream: IO[bytes]) -> tuple[tuple[int, ...], np.dtype, bool]:
    npy = np.lib.format
    read = npy.read_array_header_1_0 if npy.read_magic(stream) == (1, 0) else npy.read_array_header_2_0
    shape, fortran, dtype = read(stream)
    if dtype.hasobject:
        cure = "export the masks as PNG or TIFF" if name.endswith("_seg.npy") else "save a plain array"
        raise InputError(f"{name} holds pickled Python objects, which could run code if loaded; {cure}.")
    return shape, dtype, fortran


def _npz(file: File, hints: Hints) -> np.ndarray:
    with in_memory(file) if file.archive else file.open() as outer, zipfile.ZipFile(outer) as archive:
        shapes, refusal = {}, None
        for member in archive.infolist():
            if member.filename.endswith(".npy"):
                try:
                    with archive.open(member) as stream:
                        shapes[member.filename[:-4]] = _npy_header(file.name, stream)[0]
                except InputError as error:  # pickled metadata beside the images does no harm, unread
                    refusal = error
        if refusal and all(len(shape) < 2 for shape in shapes.values()):
            raise refusal
        member = archive.getinfo(choose_key(file.name, shapes, hints) + ".npy")
        outer.seek(member.header_offset + 26)  # the lengths of the local header's two variable fields
        start = member.header_offset + 30 + sum(struct.unpack("<HH", outer.read(4)))
        path = mappable(file) if member.compress_type == zipfile.ZIP_STORED else None
        with archive.open(member) as stream:
            return raw_array(file.name, stream, *_npy_header(file.name, stream), path=path, start=start)


def _fits(file: File, hints: Hints, resources: ExitStack) -> Any:
    fits = require("astropy.io.fits", "formats", f"Reading {file.name}")
    units = resources.enter_context(fits.open(in_memory(file) if file.archive else file.location))
    names = [unit.name for unit in units]
    images = {
        unit.name if unit.name and names.count(unit.name) == 1 else str(number): unit
        for number, unit in enumerate(units)
        if unit.is_image
    }
    # Observatories call the picture SCI, and without one the standard's primary array is it.
    default = "SCI" if "SCI" in names else next(iter(images), None) if units[0].is_image else None
    unit = images[choose_key(file.name, {key: unit.shape for key, unit in images.items()}, hints, default)]
    scaled = any(card in unit.header for card in ("BZERO", "BSCALE", "BLANK"))
    if scaled or file.name.lower().endswith(".gz") or isinstance(unit, fits.CompImageHDU):
        check_unpacked(file.name, math.prod(unit.shape) * abs(unit.header["BITPIX"]) // 8)
    return unit.data
