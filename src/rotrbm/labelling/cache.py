"""The slow part of a start, kept for the next one."""

import hashlib
import json
import zipfile
from collections.abc import Iterable
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np

from .. import __version__
from .._atomic import atomic_path


class Encoded(NamedTuple):
    features: np.ndarray
    #: What the page is told about the images.
    overview: dict[str, Any]


def fingerprint(files: Iterable[Path], *choices: object) -> str:
    """It changes with any of ``files``, or of the files in them, with ``choices``, and with the release."""
    digest = hashlib.sha256(ascii((__version__, choices)).encode())
    for given in files:
        for path in sorted(filter(Path.is_file, given.rglob("*"))) if given.is_dir() else [given]:
            status = path.stat()
            digest.update(ascii((path.name, status.st_size, status.st_mtime_ns)).encode())
    return digest.hexdigest()


def recall(path: Path, key: str) -> Encoded | None:
    """What was kept under ``key``, unless the file is missing, damaged or of something else."""
    try:
        with path.open("rb") as file, np.load(file) as kept:
            return (
                Encoded(kept["features"], json.loads(kept["overview"].tobytes()))
                if kept["key"] == key
                else None
            )
    except (OSError, EOFError, ValueError, KeyError, zipfile.BadZipFile):
        return None


def keep(path: Path, key: str, encoded: Encoded) -> None:
    overview = np.frombuffer(json.dumps(encoded.overview).encode(), np.uint8)
    with atomic_path(path) as temporary:
        np.savez(temporary, key=key, features=encoded.features, overview=overview)
