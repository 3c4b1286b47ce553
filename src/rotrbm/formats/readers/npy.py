"""NumPy's .npy and .npz. Nothing is ever unpickled."""

import io
import struct
import zipfile
from contextlib import ExitStack
from typing import IO

import numpy as np

from ..._errors import InputError
from ..axes import array_field, choose_key
from ..field import Field, Hints
from ..files import File
from .raw import raw_array


def read(file: File, hints: Hints, resources: ExitStack) -> list[Field]:
    array = _read_npz(file, hints) if file.name.lower().endswith(".npz") else read_npy(file)
    return [array_field(file.name, array, hints)]


def read_npy(file: File) -> np.ndarray:
    with file.open() as stream:
        return _array(file.name, stream)


def _header(stream: IO[bytes]) -> tuple[tuple[int, ...], bool, np.dtype]:
    if np.lib.format.read_magic(stream) == (1, 0):
        return np.lib.format.read_array_header_1_0(stream)
    return np.lib.format.read_array_header_2_0(stream)


def _array(name: str, stream: IO[bytes]) -> np.ndarray:
    shape, fortran, dtype = _header(stream)
    if dtype.hasobject:
        cure = "export the masks as PNG or TIFF" if name.endswith("_seg.npy") else "save a plain array"
        raise InputError(f"{name} holds pickled Python objects, which could run code if loaded; {cure}.")
    return raw_array(name, stream, shape, dtype, "F" if fortran else "C")


def _read_npz(file: File, hints: Hints) -> np.ndarray:
    with io.BytesIO(file.open().read()) if file.archive else file.open() as outer:
        archive = zipfile.ZipFile(outer)
        headers = {
            name[:-4]: _header(archive.open(name)) for name in archive.namelist() if name.endswith(".npy")
        }
        shapes = {key: shape for key, (shape, _, dtype) in headers.items() if not dtype.hasobject}
        pickled = [key for key in headers if key not in shapes]
        # Pickled metadata beside the images does no harm, unread. Without images, it is the cause to name.
        only_pickled = pickled and all(len(shape) < 2 for shape in shapes.values())
        key = pickled[0] if only_pickled else choose_key(file.name, shapes, hints)
        member = archive.getinfo(key + ".npy")
        if member.compress_type != zipfile.ZIP_STORED:
            return _array(file.name, archive.open(member))
        # To map the array, step over the member's local header, which ends in two fields of any length.
        outer.seek(member.header_offset + 26)
        outer.seek(sum(struct.unpack("<HH", outer.read(4))), io.SEEK_CUR)
        return _array(file.name, outer)
