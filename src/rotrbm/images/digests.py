"""Digests that tell an image from another of the same name. Saved labels hold them, so they never change."""

import hashlib
import re
from collections import Counter
from pathlib import Path

import numpy as np

from .._progress import progress
from ..formats import File
from .imageset import ImageSet

DIGEST = re.compile(r"c[0-9a-f]{20}")


def content_digests(images: ImageSet, verbose: bool = False) -> list[str]:
    """Of each image's stored pixels. It lasts when the file is saved again without loss."""
    contents = [""] * len(images)
    with progress("Recognising images", len(images), verbose) as advance:
        if images.has_files:
            for rows, batch in images.originals(np.arange(len(images))):
                for row, pixels in zip(rows.tolist(), batch.pixels, strict=True):
                    contents[row] = _of_pixels(pixels)
                advance(len(rows))
        else:
            contents = [_of_pixels(pixels) for pixels in images.images]
    return contents


def file_digest(path: Path) -> str:
    with path.open("rb") as file:
        return hashlib.file_digest(file, "sha256").hexdigest()


def _short(data: bytes) -> str:
    """80 bits after a letter, so that no spreadsheet takes it for a number."""
    return "c" + hashlib.sha256(data).hexdigest()[:20]


def _of_pixels(pixels: np.ndarray) -> str:
    little_endian = pixels.astype(pixels.dtype.newbyteorder("<"), copy=False)
    return _short(f"{pixels.shape} {little_endian.dtype.name}".encode() + little_endian.tobytes())


def origin_digests(images: ImageSet) -> list[str]:
    """Of each image's file and its place there, or "". It lasts when the file is read with other options."""
    if not images.has_files:
        return [""] * len(images)
    catalog = images.reader.catalog
    numbers = catalog.file_numbers(images.catalog_rows(slice(None))).tolist()
    files = {number: _of_file(catalog.entries[number].file) for number in set(numbers)}
    # An object's number is left out, since another run of the segmentation gives it another.
    places = images.obs.reindex(columns=["page", "x", "y"]).astype(float).round().to_numpy().tolist()
    settings = images.reader.settings
    origins = [
        _short(ascii((files[number], place, settings.key, settings.axes)).encode())
        for number, place in zip(numbers, places, strict=True)
    ]
    # Two objects with one centre, such as a ring and what it holds, cannot be told apart in this way.
    counts = Counter(zip(numbers, origins, strict=True))
    return [
        origin if counts[number, origin] == 1 else "" for number, origin in zip(numbers, origins, strict=True)
    ]


def _of_file(file: File) -> list[str]:
    digests: list[str] = []
    for member in file.members:
        if member.archive is None and Path(member.location).is_dir():
            parts = sorted(filter(Path.is_file, Path(member.location).rglob("*")))
            digests += map(file_digest, parts)
        else:
            with member.open() as stream:
                digests.append(hashlib.file_digest(stream, "sha256").hexdigest())  # type: ignore[call-overload]
    return digests
