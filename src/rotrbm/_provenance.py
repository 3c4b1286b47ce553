"""How a model or an output folder was made: the command, the versions, the seed and the inputs' digests.

A step is a dictionary of plain JSON values::

    {"command": "rotrbm train cells --labels labels.csv", "seed": 0, "versions": {"rotrbm": "0.3.0", ...},
     "inputs": {"images": {"name": "cells", "n_files": 120, "sha256": ...}, ...},
     "labels": {"count": 40, "sha256": ...}}

It is meant to be shared, so a path is cut down to its last part. It has no date, so that the same run gives
the same bytes.
"""

import hashlib
import json
import os
import platform
import sys
from collections.abc import Callable, Iterable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass, field
from functools import cache, cached_property
from importlib import metadata
from pathlib import Path
from typing import Any

from . import __version__

Step = dict[str, Any]
Digest = dict[str, Any]

#: The libraries whose arithmetic reaches the results.
_LIBRARIES = ("numpy", "scipy", "scikit-learn", "numba", "pandas", "pillow")
_FILES_AT_ONCE = 64


@dataclass
class Command:
    """A command that is running. Its inputs are read for their digests only if it comes to record them."""

    text: str
    seed: int | None
    #: The files and folders that its arguments name, by what they are for.
    named: dict[str, Path]
    #: Every file that its images come from. It is told once they are open, as are their labels.
    files: Callable[[], Iterable[Path]] = tuple
    labels: Callable[[], Digest | None] = lambda: None
    #: The steps that made the model which it was given.
    earlier: list[Step] = field(default_factory=list)

    @cached_property
    def inputs(self) -> dict[str, Digest]:
        read = [path.absolute() for path in self.files()]
        digests = {}
        for role, path in self.named.items():
            if path.is_file():
                digests[role] = digest_of_files([path])
            else:  # only what is read counts, and not an earlier run's results in the same folder
                roots = {path.absolute(), path.resolve()}
                within = [file for file in read if not roots.isdisjoint(file.parents)]
                digests[role] = digest_of_files(within) | {"name": last_part(path)}
        return digests

    def step(self, labels: Digest | None = None) -> Step:
        return new_step(self.text, self.seed, self.inputs, labels or self.labels())


# Not a context variable, since the labelling page saves its classifier from another thread.
_RUNNING: list[Command] = []


@contextmanager
def running(command: Command) -> Iterator[None]:
    _RUNNING.append(command)
    try:
        yield
    finally:
        _RUNNING.remove(command)


def running_command() -> Command | None:
    """None when rotrbm is called from Python."""
    return _RUNNING[-1] if _RUNNING else None


def new_step(command: str, seed: int | None, inputs: dict[str, Digest], labels: Digest | None) -> Step:
    return {"command": command, "seed": seed, "versions": versions(), "inputs": inputs, "labels": labels}


def versions() -> dict[str, str]:
    names = (*_LIBRARIES, "torch") if "torch" in sys.modules else _LIBRARIES
    return {"rotrbm": __version__, "python": platform.python_version()} | {n: _version(n) for n in names}


@cache
def _version(name: str) -> str:
    try:
        return metadata.version(name)
    except metadata.PackageNotFoundError:  # as in a frozen program, which is no reason to lose a fit
        return "unknown"


def last_part(path: str | os.PathLike[str]) -> str:
    """A file's or a folder's own name. That of the home folder is the user's, and is not told."""
    whole = Path(os.path.abspath(os.path.expanduser(path)))  # noqa: PTH100, PTH111 (no link is followed)
    return "~" if whole == Path(os.path.expanduser("~")) else whole.name  # noqa: PTH111


def file_digest(path: Path) -> str:
    """The SHA-256 of a file, as ``sha256sum`` prints it."""
    with path.open("rb") as file:
        return hashlib.file_digest(file, "sha256").hexdigest()


def digest_of_files(files: Iterable[Path]) -> Digest:
    """One file's own SHA-256, or that of the lines which ``sha256sum`` prints for several.

    The lines are in order of name, and the names are relative to the folder that holds all the files.
    """
    from ._spreading import spread

    paths = sorted({path.absolute() for path in files}, key=Path.as_posix)
    if len(paths) == 1:
        return {"name": last_part(paths[0]), "n_files": 1, "sha256": file_digest(paths[0])}
    root = _common_folder(paths)
    batches = [paths[start : start + _FILES_AT_ONCE] for start in range(0, len(paths), _FILES_AT_ONCE)]
    listing = hashlib.sha256()
    for batch, digests in zip(batches, spread("Digesting", _digests, batches, threads=True), strict=True):
        for path, digest in zip(batch, digests, strict=True):
            name = path.relative_to(root).as_posix() if root else path.name
            listing.update(f"{digest}  ".encode() + os.fsencode(name) + b"\n")
    return {"name": last_part(root) if root else "", "n_files": len(paths), "sha256": listing.hexdigest()}


def digest_of_labels(labels: Iterable[tuple[int, object]]) -> Digest | None:
    """Of which image, by its row, has which label. A label of "" is none."""
    pairs = sorted((int(row), str(label)) for row, label in labels if label != "")
    if not pairs:
        return None
    return {"count": len(pairs), "sha256": hashlib.sha256(json.dumps(pairs).encode()).hexdigest()}


def _digests(paths: list[Path]) -> list[str]:
    return list(map(file_digest, paths))


def _common_folder(paths: list[Path]) -> Path | None:
    """None for no files, and for files on several drives."""
    if len({path.anchor for path in paths}) != 1:
        return None
    return Path(os.path.commonpath(paths))
