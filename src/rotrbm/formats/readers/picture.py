"""PNG, JPEG, GIF, BMP, WebP, Netpbm and TIFF. They go by their first bytes, as names are often wrong."""

import re
from contextlib import ExitStack
from typing import Any

import numpy as np
from PIL.BmpImagePlugin import BmpImageFile
from PIL.GifImagePlugin import GifImageFile
from PIL.JpegImagePlugin import JpegImageFile
from PIL.PngImagePlugin import PngImageFile
from PIL.PpmImagePlugin import PpmImageFile
from PIL.WebPImagePlugin import WebPImageFile

from ..axes import array_field
from ..field import Field, Hints
from ..files import File
from . import tiff
from .pillow import Frames
from .raw import raw_array

_TIFF = re.compile(rb"II[*+]\x00|MM\x00[*+]")
_COLOUR_PFM = re.compile(rb"PF\s+(\d+)\s+(\d+)\s+(\S+)\s")
_PLUGINS: dict[re.Pattern[bytes], Any] = {
    re.compile(rb"\x89PNG"): PngImageFile,
    re.compile(rb"\xff\xd8\xff"): JpegImageFile,
    re.compile(rb"GIF8"): GifImageFile,
    re.compile(rb"BM"): BmpImageFile,
    re.compile(rb"RIFF....WEBP", re.DOTALL): WebPImageFile,
    re.compile(rb"P[1-6f]\s"): PpmImageFile,
}


def read(file: File, hints: Hints, resources: ExitStack) -> list[Field]:
    stream = resources.enter_context(file.open())
    start = stream.read(256)
    for magic, plugin in _PLUGINS.items():
        if magic.match(start):
            frames = Frames(file, stream, plugin, hints.indices)
            return [Field(frames, "NYXS", encoding=frames.encoding, decode=frames.decode)]
    if _TIFF.match(start):
        return tiff.read(file, hints, resources)
    header = _COLOUR_PFM.match(start)  # Pillow reads only the grey kind
    if header is None:
        raise ValueError("it is not in an image format that rotrbm knows" if start else "it is empty")
    width, height, scale = header.groups()
    dtype = np.dtype("<f4" if float(scale) < 0 else ">f4")
    stream.seek(header.end())
    bottom_up = raw_array(file.name, stream, (int(height), int(width), 3), dtype)
    return [array_field(file.name, bottom_up[::-1], hints, "YXC")]
