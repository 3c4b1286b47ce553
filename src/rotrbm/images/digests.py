"""Digests that tell an image from another of the same name. Saved labels hold them, so they never change."""

import hashlib
import math
import re
from collections import Counter
from collections.abc import Sequence
from functools import cache
from pathlib import Path

import numpy as np
from scipy.spatial import KDTree

from .._progress import progress
from .._provenance import file_digest
from ..formats import File
from .protocols import Images

DIGEST = re.compile(r"c[0-9a-f]{20}")
# Outlining an object again moves its centre by less than this share of its width. To split it, or to join it
# to a neighbour, moves it by a half.
_REACH = 0.3
_LEAST_REACH = 2  # pixels


def content_digests(images: Images, verbose: bool = False) -> list[str]:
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


def _short(data: bytes) -> str:
    """80 bits after a letter, so that no spreadsheet takes it for a number."""
    return "c" + hashlib.sha256(data).hexdigest()[:20]


def _of_pixels(pixels: np.ndarray) -> str:
    little_endian = pixels.astype(pixels.dtype.newbyteorder("<"), copy=False)
    return _short(f"{pixels.shape} {little_endian.dtype.name}".encode() + little_endian.tobytes())


def origin_digests(images: Images) -> list[str]:
    """Of each image's file and its place there, or "". It lasts when the file is read with other options."""
    if not images.has_files:
        return [""] * len(images)
    catalog = images.reader.catalog
    numbers = catalog.file_numbers(images.catalog_rows(slice(None))).tolist()
    files = {number: _of_file(catalog.entries[number].file) for number in set(numbers)}
    # An object's number is left out, since another run of the segmentation gives it another.
    places = images.obs.reindex(columns=["page", "x", "y"]).astype(float).round().to_numpy().tolist()
    origins = [_of_place(files[number], place, images) for number, place in zip(numbers, places, strict=True)]
    # Two objects with one centre, such as a ring and what it holds, cannot be told apart in this way.
    counts = Counter(zip(numbers, origins, strict=True))
    return [
        origin if counts[number, origin] == 1 else "" for number, origin in zip(numbers, origins, strict=True)
    ]


def objects_near(images: Images, origins: Sequence[str], centres: np.ndarray) -> list[tuple[float, int, int]]:
    """The objects of masks that are nearly where some with ``origins`` and ``centres`` were, in those files.

    Each is given as its distance, the position in ``origins``, and its row, with the nearest first.
    """
    catalog = images.reader.catalog
    rows = images.catalog_rows(slice(None))
    found = [entry.objects for entry in catalog.entries if entry.objects is not None]
    boxes = np.concatenate([objects.boxes for objects in found if objects.boxes is not None])
    reaches = np.maximum(_REACH * boxes[rows, 2:].min(axis=1), _LEAST_REACH)
    places = images.obs.reindex(columns=["page", "x", "y"]).astype(float).to_numpy()
    numbers = catalog.file_numbers(rows)
    file_of = cache(lambda number: _of_file(catalog.entries[number].file))

    pairs = []
    # The file may have been renamed, so an object of any field will do if its file gives the same origin.
    for row, positions in enumerate(KDTree(centres).query_ball_point(places[:, 1:], reaches)):
        for position in positions:
            # The centre was stored to a tenth of a pixel, so one of 7.5 may have been rounded to 7 or to 8.
            xs, ys = np.abs(centres[position, :, None] + [-0.05, 0.05]).round().tolist()
            page = float(places[row, 0])
            file = file_of(numbers[row])
            if origins[position] in (_of_place(file, [page, x, y], images) for x in xs for y in ys):
                pairs.append((math.dist(places[row, 1:], centres[position]), position, row))
    return sorted(pairs)


def _of_place(file: list[str], place: list[float], images: Images) -> str:
    settings = images.reader.settings
    return _short(ascii((file, place, settings.key, settings.axes)).encode())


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
