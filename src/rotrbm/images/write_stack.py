"""Write an MRC stack an image at a time."""

from collections.abc import Iterable
from pathlib import Path

import numpy as np

from .._atomic import atomic_path
from .._errors import InputError, require
from ..formats import METRES
from .imageset import ImageSet

_MRC_DTYPES = ("int8", "uint8", "int16", "uint16", "float16", "float32")


def check_stackable(path: Path, stack: ImageSet) -> None:
    """Refuse, before any work is done, images that one MRC file cannot hold."""
    require("mrcfile", "formats", f"Writing {path}")
    _check(path, stack.original(0).pixels, None)
    if len({part.pixel_size for part in stack.reader.catalog.entries}) > 1:
        raise InputError(f"{path} can state one pixel size, and these files have several; align them apart.")


def write_stack(path: Path, planes: Iterable[np.ndarray], like: ImageSet) -> None:
    """``planes`` share a shape and a dtype, and the pixel size of the images ``like``."""
    mrcfile = require("mrcfile", "formats", f"Writing {path}")
    size = like.reader.catalog.entries[0].pixel_size
    first = None
    summaries = []
    with atomic_path(path) as temporary:
        for plane in planes:
            _check(path, plane, first)
            if first is None:
                with mrcfile.new(temporary, (first := plane)[None]) as file:
                    stored = file.data.dtype  # MRC has no unsigned bytes, and widens them
            else:  # not through a memory map, where a full disk would kill the process
                with temporary.open("ab") as stream:
                    stream.write(plane.astype(stored).tobytes())
            summaries.append((plane.min(), plane.max(), plane.mean(dtype=float), plane.var(dtype=float)))
        low, high, means, variances = np.array(summaries, float).T
        with temporary.open("r+b") as stream:
            header = np.fromfile(stream, mrcfile.dtypes.HEADER_DTYPE, 1).view(np.recarray)
            header.nz, header.mz, header.ispg = len(summaries), 1, 0
            header.dmin, header.dmax, header.dmean = low.min(), high.max(), means.mean()
            header.rms = np.sqrt(variances.mean() + means.var())
            if size is not None:
                x, y = (length * METRES[size.unit] / METRES["Å"] for length in (size.x, size.y))
                header.cella = (x * header.mx[0], y * header.my[0], x)
            stream.seek(0)
            stream.write(header.tobytes())


def _check(path: Path, plane: np.ndarray, first: np.ndarray | None) -> None:
    if plane.ndim != 2 or plane.dtype.name not in _MRC_DTYPES:
        kind = f"{plane.shape[2]} channels" if plane.ndim == 3 else plane.dtype.name
        raise InputError(f"{path} cannot hold images of {kind}; leave out --stack.")
    if first is not None and plane.dtype.name != first.dtype.name:
        raise InputError(
            f"{path} cannot hold both {first.dtype.name} and {plane.dtype.name}; leave out --stack."
        )
