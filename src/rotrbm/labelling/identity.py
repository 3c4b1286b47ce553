"""Knowing an image again after it was renamed, moved, renumbered, saved anew or read with other options."""

from collections import Counter, defaultdict
from collections.abc import Mapping, Sequence
from typing import NamedTuple

from ..images import ImageSet
from ..images.digests import content_digests, origin_digests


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
    contents = content_digests(images, verbose)
    ids = [as_written(str(name)) for name in images.ids.tolist()]
    origins = origin_digests(images)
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
