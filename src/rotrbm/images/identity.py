"""Knowing an image again after it was renamed, renumbered, outlined or saved anew, or read otherwise."""

from collections import Counter, defaultdict
from collections.abc import Mapping, Sequence
from typing import NamedTuple

import numpy as np

from .digests import content_digests, objects_near, origin_digests
from .protocols import Images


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


def identify(images: Images, verbose: bool = False) -> list[Identity]:
    """The identity of each image. This reads every file."""
    contents = content_digests(images, verbose)
    ids = [as_written(str(name)) for name in images.obs.index]
    origins = origin_digests(images)
    if "field" not in images.obs or "x" not in images.obs:
        return list(map(Identity, ids, contents, origins))
    xs, ys = ([f"{value:.1f}" for value in images.obs[axis]] for axis in "xy")
    return list(map(Identity, ids, contents, origins, xs, ys))


def match(
    images: Sequence[Identity], known: Mapping[str, Identity], source: Images | None = None
) -> list[str]:
    """A key for each of ``images``: that of the ``known`` image that it is, or else a new one.

    With the ``source`` that they were identified in, an object is also known when it has another outline.
    """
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

    if source is not None and source.has_files and source.reader.settings.cutouts == "masks":
        for row, key in _outlined_anew(source, free):
            if not keys[row]:
                keys[row] = key

    n_copies: Counter[str] = Counter()
    for row, image in enumerate(images):
        while not keys[row]:
            n_copies[image.content] += 1
            key = f"{image.content}-{n_copies[image.content]}"
            if key not in known:
                keys[row] = key
    return keys


def _outlined_anew(images: Images, known: Mapping[str, Identity]) -> list[tuple[int, str]]:
    """The row and the key of each ``known`` object that has just one of ``images`` at its place."""
    keys = [key for key, image in known.items() if image.origin and image.x and "#tile" not in image.id]
    if not keys:
        return []
    centres = np.array([(known[key].x, known[key].y) for key in keys], float)
    pairs = objects_near(images, [known[key].origin for key in keys], centres)
    n_near = Counter(position for _, position, _ in pairs)
    return [(row, keys[position]) for _, position, row in pairs if n_near[position] == 1]


def as_written(text: str) -> str:
    """``text`` as it comes back from a table. A file's name may not be valid Unicode."""
    return text.encode("utf-8", "backslashreplace").decode()
