"""The slow part of a start, kept for the next one."""

import hashlib
import json
import zipfile
from collections.abc import Iterable
from contextlib import suppress
from pathlib import Path
from typing import Any

import numpy as np

from .. import __version__
from .._atomic import atomic_path

#: The features, and what the page is told about the images.
Encoded = tuple[np.ndarray, dict[str, Any]]


def fingerprint(files: Iterable[Path], *choices: object) -> str:
    """It changes with any of ``files``, or of the files in them, with ``choices``, and with the release."""
    paths = [path for given in files for path in (given, *sorted(given.rglob("*"))) if path.is_file()]
    stamps = [(path.name, path.stat().st_size, path.stat().st_mtime_ns) for path in paths]
    return hashlib.sha256(ascii((__version__, choices, stamps)).encode()).hexdigest()


def recall(path: Path, key: str) -> Encoded | None:
    """What was kept under ``key``, unless the file is missing, damaged or of something else."""
    with suppress(OSError, EOFError, ValueError, KeyError, zipfile.BadZipFile), np.load(path) as kept:
        if kept["key"] == key:
            return kept["features"], json.loads(kept["overview"].tobytes())
    return None


def keep(path: Path, key: str, features: np.ndarray, overview: dict[str, Any]) -> None:
    with atomic_path(path) as temporary:
        np.savez(temporary, key=key, features=features, overview=json.dumps(overview).encode())
