"""IDX, the format of MNIST."""

import struct
from contextlib import ExitStack

import numpy as np

from ..axes import array_field
from ..field import Field, Hints
from ..files import File
from .raw import gunzipped, raw_array

_DTYPES = {0x08: "u1", 0x09: "i1", 0x0B: ">i2", 0x0C: ">i4", 0x0D: ">f4", 0x0E: ">f8"}


def read(file: File, hints: Hints, resources: ExitStack) -> list[Field]:
    array = read_idx(file)
    return [array_field(file.name, array, hints, "NYX" if array.ndim == 3 else None)]


def read_idx(file: File) -> np.ndarray:
    with file.open() as packed, gunzipped(packed) as stream:
        zero, code, ndim = struct.unpack(">HBB", stream.read(4))
        if zero or code not in _DTYPES:
            raise ValueError("not an IDX file")
        shape = struct.unpack(f">{ndim}I", stream.read(4 * ndim))
        return raw_array(file.name, stream, shape, np.dtype(_DTYPES[code]))
