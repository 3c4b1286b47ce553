"""Arrays that lie in a file as plain bytes."""

import gzip
import io
import math
import os
from typing import IO, Any

import numpy as np

from ..limits import check_unpacked


def gunzipped(stream: IO[bytes]) -> Any:
    magic = stream.read(2)
    stream.seek(0)
    return gzip.GzipFile(fileobj=stream) if magic == b"\x1f\x8b" else stream


def read_exactly(stream: IO[bytes], size: int) -> bytes:
    content = stream.read(size)
    if len(content) < size:
        raise ValueError("it is cut short")
    return content


def raw_array(name: str, stream: IO[bytes], shape: tuple[int, ...], dtype: np.dtype, order: Any = "C") -> Any:
    """The array that follows in ``stream``, which is mapped if that is a file on disk."""
    size = math.prod(shape) * dtype.itemsize
    if size and isinstance(stream, io.BufferedReader):
        if stream.tell() + size > os.fstat(stream.fileno()).st_size:
            raise ValueError("it is cut short")
        return np.memmap(stream, dtype, "r", stream.tell(), shape, order)
    check_unpacked(name, size)
    return np.frombuffer(read_exactly(stream, size), dtype).reshape(shape, order=order)
