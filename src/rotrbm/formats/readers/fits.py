"""FITS, through astropy."""

import math
from contextlib import ExitStack

from ..._errors import require
from ..axes import array_field, choose_key
from ..field import Field, Hints
from ..files import File
from ..limits import check_unpacked

_BOTTOM_UP = 4  # as an orientation


def read(file: File, hints: Hints, resources: ExitStack) -> list[Field]:
    fits = require("astropy.io.fits", "formats", f"Reading {file.name}")
    units = resources.enter_context(fits.open(file.seekable()))
    names = [unit.name for unit in units]
    keys = [name if name and names.count(name) == 1 else str(number) for number, name in enumerate(names)]
    images = {key: unit for key, unit in zip(keys, units, strict=True) if unit.is_image}
    # Observatories call the picture SCI, and without one the standard's primary array is it.
    default = "SCI" if "SCI" in names else keys[0]
    unit = images[choose_key(file.name, {key: unit.shape for key, unit in images.items()}, hints, default)]
    scaled = any(card in unit.header for card in ("BZERO", "BSCALE", "BLANK"))
    if scaled or file.name.lower().endswith(".gz") or isinstance(unit, fits.CompImageHDU):
        check_unpacked(file.name, math.prod(unit.shape) * abs(unit.header["BITPIX"]) // 8)
    axes = "YX" if len(unit.shape) == 2 else None
    return [array_field(file.name, unit.data, hints, axes, orientation=_BOTTOM_UP)]
