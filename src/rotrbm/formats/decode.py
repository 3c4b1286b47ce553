"""Open a file with the decoder that suits it."""

import importlib
import re

from .._messages import blame
from .arrays import open_array
from .channel_files import JoinedChannels
from .channels import ChosenChannels
from .files import File
from .pages import Hints, Pages
from .pillow import PillowPages
from .tiff import TiffPages

# Pictures go by their first bytes, since a JPEG named .png is an everyday thing.
_TIFF = rb"II[*+]\x00|MM\x00[*+]"
_PILLOW = {
    "Png": rb"\x89PNG",
    "Jpeg": rb"\xff\xd8\xff",
    "Gif": rb"GIF8",
    "Bmp": rb"BM",
    "WebP": rb"RIFF....WEBP",
    "Ppm": rb"P[1-6f]\s",
}


def open_file(file: File, hints: Hints) -> Pages:
    """Read the header, and check it against the limits."""
    opened = []
    for member in file.members:
        with blame(member.name):
            opened.append(_open(member, hints))
    pages = JoinedChannels(file, opened) if file.channels else opened[0]
    return pages if hints.channels is None else ChosenChannels(file.name, pages, hints.channels)


def _open(file: File, hints: Hints) -> Pages:
    if file.format != "picture":
        return open_array(file, hints)
    with file.open() as stream:
        start = stream.read(12)
    if re.match(_TIFF, start):
        return TiffPages(file, hints)
    if re.match(rb"PF\s", start):
        return open_array(file, hints)
    for plugin, magic in _PILLOW.items():
        if re.match(magic, start, re.DOTALL):
            module = importlib.import_module(f"PIL.{plugin}ImagePlugin")
            return PillowPages(file, getattr(module, f"{plugin}ImageFile"), hints)
    raise ValueError("it is not in an image format that rotrbm knows" if start else "it is empty")
