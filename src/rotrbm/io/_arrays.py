"""Stack files: .npy, .npz, IDX, MRC, FITS and HDF5. Nothing is ever unpickled."""

import gzip
import io
import math
import struct
import zipfile
from collections.abc import Mapping
from contextlib import ExitStack
from typing import IO, Any, cast

import numpy as np

from .._errors import InputError, require
from ._axes import ArrayPages
from ._limits import check_unpacked
from ._messages import option, some
from ._pages import Hints, Pages
from .files import File

_IDX_DTYPES = {0x08: "u1", 0x09: "i1", 0x0B: ">i2", 0x0C: ">i4", 0x0D: ">f4", 0x0E: ">f8"}


def open_array(file: File, hints: Hints) -> Pages:
    with ExitStack() as resources:
        declared = None
        match file.format:
            case "npy":
                array = read_npy(file)
            case "npz":
                array = _npz(file, hints)
            case "idx":
                array = read_idx(file)
                declared = "NYX" if array.ndim == 3 else None
            case "mrc":
                array = _mrc(file)
                declared = "TZYX"[-array.ndim :]
            case "fits":
                array = _fits(file, hints, resources)
                declared = "YX" if len(array.shape) == 2 else None
            case _:
                array = _hdf5(file, hints, resources)
        pages = ArrayPages(file.name, array, hints, declared)
        pages.bottom_up = file.format == "fits"
        pages.resources.push(resources.pop_all())
        return pages


def read_npy(file: File) -> np.ndarray:
    with file.open() as stream:
        return _raw(file.name, stream, *_npy_header(file.name, stream), path=_mappable(file))


def read_idx(file: File) -> np.ndarray:
    with file.open() as packed, _gunzipped(packed) as stream:
        zero, code, ndim = struct.unpack(">HBB", stream.read(4))
        if zero or code not in _IDX_DTYPES:
            raise ValueError("not an IDX file")
        shape = struct.unpack(f">{ndim}I", stream.read(4 * ndim))
        path = _mappable(file) if stream is packed else None
        return _raw(file.name, stream, shape, np.dtype(_IDX_DTYPES[code]), False, path=path)


def in_memory(file: File) -> io.BytesIO:
    """A member of an archive, for decoders that jump about in a file."""
    with file.open() as stream:
        return io.BytesIO(stream.read())


def _mappable(file: File) -> str | None:
    return None if file.archive else file.location


def _gunzipped(stream: IO[bytes]) -> IO[bytes]:
    magic = stream.read(2)
    stream.seek(0)
    return cast(IO[bytes], gzip.GzipFile(fileobj=stream)) if magic == b"\x1f\x8b" else stream


def _npy_header(name: str, stream: IO[bytes]) -> tuple[tuple[int, ...], np.dtype, bool]:
    npy = np.lib.format
    read = npy.read_array_header_1_0 if npy.read_magic(stream) == (1, 0) else npy.read_array_header_2_0
    shape, fortran, dtype = read(stream)
    if dtype.hasobject:
        cure = "export the masks as PNG or TIFF" if name.endswith("_seg.npy") else "save a plain array"
        raise InputError(f"{name} holds pickled Python objects, which could run code if loaded; {cure}.")
    return shape, dtype, fortran


def _raw(
    name: str,
    stream: IO[bytes],
    shape: tuple[int, ...],
    dtype: np.dtype,
    fortran: bool,
    path: str | None = None,
    start: int = 0,
) -> np.ndarray:
    """The array that follows in ``stream``; mapped if those same bytes lie in ``path``, from ``start`` on."""
    size = math.prod(shape) * dtype.itemsize
    order: Any = "F" if fortran else "C"
    if path is not None and size:
        try:
            return np.memmap(path, dtype, "r", start + stream.tell(), shape, order)
        except ValueError:
            raise ValueError("it is cut short") from None
    check_unpacked(name, size)
    content = stream.read(size)
    if len(content) < size:
        raise ValueError("it is cut short")
    return np.frombuffer(content, dtype).reshape(shape, order=order)


def _choose(name: str, shapes: Mapping[str, tuple[int, ...]], hints: Hints) -> str:
    """The name of the array that holds the images."""
    for key in shapes:
        if hints.key is not None and key.strip("/") == hints.key.strip("/"):
            return key
    images = [key for key, shape in shapes.items() if len(shape) >= 3]
    images = images or [key for key, shape in shapes.items() if len(shape) == 2]
    if not images:
        raise InputError(f"{name} holds no array with two or more axes; give a file of images.")
    if len(images) == 1 and not hints.key_required:
        return images[0]
    listed = some([f"{key} {shapes[key]}" for key in images], limit=8)
    missing = f"has no array {hints.key!r}, but " if hints.key_required else ""
    raise InputError(f"{name} {missing}holds {listed}; choose with {option('key', images[0])}.")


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
        member = archive.getinfo(_choose(file.name, shapes, hints) + ".npy")
        outer.seek(member.header_offset + 26)  # the lengths of the local header's two variable fields
        start = member.header_offset + 30 + sum(struct.unpack("<HH", outer.read(4)))
        path = _mappable(file) if member.compress_type == zipfile.ZIP_STORED else None
        with archive.open(member) as stream:
            return _raw(file.name, stream, *_npy_header(file.name, stream), path=path, start=start)


def _mrc(file: File) -> np.ndarray:
    mrcfile = require("mrcfile", "formats", f"Reading {file.name}")
    with file.open() as packed, _gunzipped(packed) as stream:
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
        stream.seek(1024 + int(header["nsymbt"]))
        array = _raw(file.name, stream, shape, dtype, False, _mappable(file) if stream is packed else None)
    return array[0] if len(array) == 1 and not file.name.lower().endswith(".mrcs") else array


def _fits(file: File, hints: Hints, resources: ExitStack) -> Any:
    fits = require("astropy.io.fits", "formats", f"Reading {file.name}")
    units = resources.enter_context(fits.open(in_memory(file) if file.archive else file.location))
    names = [unit.name for unit in units]
    images = {
        unit.name if unit.name and names.count(unit.name) == 1 else str(number): unit
        for number, unit in enumerate(units)
        if unit.is_image
    }
    unit = images[_choose(file.name, {key: unit.shape for key, unit in images.items()}, hints)]
    scaled = any(card in unit.header for card in ("BZERO", "BSCALE", "BLANK"))
    if scaled or file.name.lower().endswith(".gz") or isinstance(unit, fits.CompImageHDU):
        check_unpacked(file.name, math.prod(unit.shape) * abs(unit.header["BITPIX"]) // 8)
    return unit.data


def _hdf5(file: File, hints: Hints, resources: ExitStack) -> Any:
    h5py = require("h5py", "formats", f"Reading {file.name}")
    root = resources.enter_context(h5py.File(in_memory(file) if file.archive else file.location, "r"))
    shapes = {}

    def note(key: str, item: Any) -> None:
        if isinstance(item, h5py.Dataset) and item.dtype.kind in "biuf":
            shapes[key] = item.shape or ()

    root.visititems(note)
    return root[_choose(file.name, shapes, hints)]
