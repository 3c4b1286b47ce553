"""HDF5, whose arrays may lie in other files."""

import os
from collections.abc import Iterator
from contextlib import ExitStack
from pathlib import Path
from typing import Any

from ..._errors import InputError, require
from ..axes import array_field, choose_key
from ..field import Field, Hints
from ..files import File


def read(file: File, hints: Hints, resources: ExitStack) -> list[Field]:
    h5py = require("h5py", "formats", f"Reading {file.name}")
    root = resources.enter_context(h5py.File(file.seekable(), "r"))
    named = dict(_arrays(h5py, file, root, "", {root}))
    asked = (hints.key or "").strip("/")
    signal = _signal(root)
    # Several links to one array are one array, under the name that is asked for.
    keys: dict[Any, str] = {}
    for key in sorted(named, key=lambda key: (key != asked, key != signal)):
        keys.setdefault(named[key], key)
    shapes = {key: None if isinstance(item, str) else item.shape or () for item, key in keys.items()}
    key = choose_key(file.name, shapes, hints, signal)
    array = named[key]
    sources = [array] if isinstance(array, str) else _sources(file, array)
    for source in sources:
        # HDF5 would fill in for a missing source, and cannot look for one in an archive.
        if file.archive or isinstance(array, str) or not Path(source).is_file():
            cure = "unpack the archive" if file.archive else "put it back"
            raise InputError(f"{file.name} keeps {key} in {source}, where it cannot be found; {cure}.")
    linked = frozenset(map(os.path.realpath, sources)) - {os.path.realpath(file.location)}
    return [array_field(file.name, array, hints, linked=linked, tiled=array.chunks is not None)]


def _arrays(h5py: Any, file: File, group: Any, prefix: str, seen: set[Any]) -> Iterator[tuple[str, Any]]:
    """Each array of numbers by its path, or for a broken link the place that it names."""
    for name in group:
        link = group.get(name, getlink=True)
        external = isinstance(link, h5py.ExternalLink)
        item = None if external and file.archive else group.get(name)
        if item is None:
            yield f"{prefix}{name}", f"{link.filename}:{link.path}" if external else link.path
        elif isinstance(item, h5py.Dataset) and item.dtype.kind in "biuf":
            yield f"{prefix}{name}", item
        elif isinstance(item, h5py.Group) and item not in seen:
            yield from _arrays(h5py, file, item, f"{prefix}{name}/", seen | {item})


def _signal(root: Any) -> str | None:
    """NeXus names its main array by a chain of attributes."""
    path: list[str] = []
    group = root
    while group is not None and len(path) < 8:
        step = group.attrs.get("signal", group.attrs.get("default"))
        if not isinstance(step, str | bytes):
            break
        path.append(os.fsdecode(step))
        if "signal" in group.attrs:
            return "/".join(path)
        group = group.get(step)
    return None


def _sources(file: File, array: Any) -> list[str]:
    """The files that hold an array: its own, and those of a virtual data set or of external storage."""
    home = [] if file.archive else [array.file.filename]
    virtual = {source.file_name for source in array.virtual_sources()} if array.is_virtual else set()
    folder = Path(home[0] if home else file.location).parent
    # A name with % is a pattern for as many files as there are.
    parts = [str(folder / name) for name in sorted(virtual) if name != "." and "%" not in name]
    return [*home, *parts, *(name for name, _, _ in array.external or ())]
