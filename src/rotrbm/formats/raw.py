"""Arrays that lie in a file as plain bytes."""

import gzip
import io
import math
from typing import IO, Any, cast

import numpy as np

from .files import File
from .limits import check_unpacked


def in_memory(file: File) -> io.BytesIO:
    """A member of an archive, for decoders that jump about in a file."""
    with file.open() as stream:
        return io.BytesIO(stream.read())


def mappable(file: File) -> str | None:
    return None if file.archive else file.location


def gunzipped(stream: IO[bytes]) -> IO[bytes]:
    magic = stream.read(2)
    stream.seek(0)
    return cast(IO[bytes], gzip.GzipFile(fileobj=stream)) if magic == b"\x1f\x8b" else stream


def raw_array(
    name: str,
    stream: IO[bytes],
    shape: tuple[int, ...],
    dtype: np.dtype,
    fortran: bool = False,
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
