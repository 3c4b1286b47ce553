"""Knowing an image again after it was renamed, moved, renumbered, saved anew or read with other options."""

import hashlib
from collections import Counter, defaultdict
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import NamedTuple

import numpy as np

from .._progress import progress
from ..formats import File
from ..images import ImageSet


class Identity(NamedTuple):
    """An image's id, and two digests, of which either one is enough to know it by."""

    id: str
    #: Of its stored pixels. It lasts when the file is saved again without loss, but not with another crop.
    content: str
    #: Of its file's bytes and its place in them. It lasts when the file is read with other options.
    origin: str = ""
    #: A cut-out's centre in its field, as text for the table of labels.
    x: str = ""
    y: str = ""


def identify(images: ImageSet, verbose: bool = False) -> list[Identity]:
    """The identity of each image. This reads every file."""
    contents = [""] * len(images)
    with progress("Recognising images", len(images), verbose) as advance:
        if images.has_files:
            for rows, batch in images.originals(np.arange(len(images))):
                for row, pixels in zip(rows.tolist(), batch.pixels, strict=True):
                    contents[row] = _of_pixels(pixels)
                advance(len(rows))
        else:
            contents = [_of_pixels(pixels) for pixels in images.images]

    ids = [as_written(str(name)) for name in images.ids.tolist()]
    origins = _origins(images) if images.has_files else [""] * len(images)
    if "field" not in images.obs or "x" not in images.obs:
        return list(map(Identity, ids, contents, origins))
    xs, ys = ([f"{value:.1f}" for value in images.obs[axis]] for axis in "xy")
    return list(map(Identity, ids, contents, origins, xs, ys))


def match(images: Sequence[Identity], known: Mapping[str, Identity]) -> list[str]:
    """A key for each of ``images``: that of the ``known`` image that it is, or else a new one."""
    keys = [""] * len(images)
    free = dict(known)
    # The id only decides among exact copies, and for a row that was typed in before its image was seen.
    for fields in (("id", "content"), ("id", "origin"), ("content",), ("origin",), ("id",)):
        waiting = defaultdict(list)
        for key, image in reversed(free.items()):
            values = tuple(getattr(image, field) for field in fields)
            if all(values) and not (fields == ("id",) and image.content):
                waiting[values].append(key)
        for row, image in enumerate(images if waiting else ()):
            candidates = waiting.get(tuple(getattr(image, field) for field in fields))
            if candidates and not keys[row]:
                keys[row] = candidates.pop()
                del free[keys[row]]

    n_copies: Counter[str] = Counter()
    for row, image in enumerate(images):
        while not keys[row]:
            n_copies[image.content] += 1
            key = f"{image.content}-{n_copies[image.content]}"
            if key not in known:
                keys[row] = key
    return keys


def as_written(text: str) -> str:
    """``text`` as it comes back from a table. A file's name may not be valid Unicode."""
    return text.encode("utf-8", "backslashreplace").decode()


def file_digest(path: Path) -> str:
    with path.open("rb") as file:
        return hashlib.file_digest(file, "sha256").hexdigest()


def _short(data: bytes) -> str:
    """80 bits after a letter, so that no spreadsheet takes it for a number."""
    return "c" + hashlib.sha256(data).hexdigest()[:20]


def _of_pixels(pixels: np.ndarray) -> str:
    little_endian = pixels.astype(pixels.dtype.newbyteorder("<"), copy=False)
    return _short(f"{pixels.shape} {little_endian.dtype.name}".encode() + little_endian.tobytes())


def _origins(images: ImageSet) -> list[str]:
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
