"""Arrays and lists of paths, as the files that they stand for."""

import os
import uuid
from collections.abc import Iterable, Mapping
from dataclasses import replace
from pathlib import Path
from typing import Any

import numpy as np

from .._errors import InputError
from .files import File, Listing, Source, find_files, printable


def is_array(value: Any) -> bool:
    """An array of any library, but not one of paths or of arrays."""
    if not hasattr(value, "shape") or not hasattr(value, "dtype"):
        return False
    return getattr(value.dtype, "kind", "f") not in "OU"


def as_source(given: Any, noun: str) -> Source:
    """A path as it is, or else a listing. Its arrays are named by ``noun`` and their place, or by key."""
    if isinstance(given, str | os.PathLike):
        return given
    if is_array(given):
        return Listing(f"the {noun} array", (_held(f"{noun}0", given),))
    if not isinstance(given, Iterable) or not (items := list(given)):
        raise InputError(
            f"Give the {noun}s as a path, an array, or a list of paths or arrays; got {given!r:.60}."
        )
    if isinstance(given, Mapping):
        files = [_held(str(name), array) for name, array in given.items()]
    elif all(isinstance(item, str | os.PathLike) for item in items):
        files = _on_disk(items, unpack=noun == "image")
    else:
        files = [_held(f"{noun}{number}", array, number) for number, array in enumerate(items)]
    return Listing(f"the list of {noun}s", tuple(files))


def _held(name: str, array: Any, number: int | None = None) -> File:
    if not is_array(array):
        raise InputError(
            f"{name} is of type {type(array).__name__}; give only arrays of numbers, or only paths."
        )
    if hasattr(array, "detach"):  # a PyTorch tensor
        array = array.detach().cpu().numpy()
    if isinstance(array, np.ndarray):  # the arrays of Dask, Zarr and HDF5 stay lazy
        array = np.asarray(array).view()
        array.flags.writeable = False
    # Files are told apart by their locations, in caches too.
    return File(name, uuid.uuid4().hex, pixels=array, number=number)


def _on_disk(items: list[Any], unpack: bool) -> list[File]:
    """The files in the order given, each named by its path from the folder that holds them all."""
    paths = [Path(os.path.abspath(Path(item).expanduser())) for item in items]  # noqa: PTH100 (links keep their names)
    root = Path(os.path.commonpath([path if _is_folder(path) else path.parent for path in paths]))
    listed = frozenset(str(path.resolve()) for path in paths)
    files: dict[str, File] = {}
    for item, path in zip(items, paths, strict=True):
        if not path.exists():
            raise InputError(f"{item} does not exist; correct it, or leave it out of the list.")
        name = printable(path.relative_to(root).as_posix())
        if unpack and (_is_folder(path) or path.suffix.lower() == ".zip"):
            found = [
                replace(file, name=f"{name}/{file.name}".removeprefix("./")) for file in find_files(path)
            ]
        else:
            found = [File(name, str(path.resolve()), source=str(root), listed=listed)]
        for file in found:
            if files.setdefault(file.name, file) is not file:
                raise InputError(f"{file.name} is in the list twice; give each file once.")
    return list(files.values())


def _is_folder(path: Path) -> bool:
    return path.is_dir() and path.suffix.lower() != ".zarr"
