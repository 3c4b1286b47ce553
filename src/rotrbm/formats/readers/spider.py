"""SPIDER: an image, a volume, or a stack in which each of those has a header of its own."""

from contextlib import ExitStack

import numpy as np

from ..axes import array_field
from ..calibration import stated
from ..field import Field, Hints
from ..files import File
from .raw import raw_array, read_exactly

# Where the header keeps each value, under the documentation's names, counted from 1.
_PLACES = {"nz": 1, "ny": 2, "iform": 5, "nx": 12, "labbyt": 22, "istack": 24, "maxim": 26, "pixsiz": 38}


def read(file: File, hints: Hints, resources: ExitStack) -> list[Field]:
    with file.open() as stream:
        content = read_exactly(stream, 1024)
        for dtype in map(np.dtype, ("<f4", ">f4")):
            words = np.frombuffer(content, dtype)
            header = {name: float(words[place - 1]) for name, place in _PLACES.items()}
            if header["iform"] in (1, 3) and header["istack"] >= 0:
                break
        else:
            raise ValueError("it is not a SPIDER image, volume or plain stack")
        nz, ny, nx, start = (abs(int(header[name])) for name in ("nz", "ny", "nx", "labbyt"))
        count, skip = (int(header["maxim"]), start // 4) if header["istack"] else (1, 0)
        stream.seek(start)
        records = raw_array(file.name, stream, (count, skip + nz * ny * nx), dtype)
    pages = {axis: length for axis, length in (("N", count), ("Z", nz)) if length != 1}
    array = records[:, skip:].reshape(*pages.values(), ny, nx)
    size = stated(header["pixsiz"], header["pixsiz"], "Å")
    return [array_field(file.name, array, hints, "".join(pages) + "YX", pixel_size=size)]
