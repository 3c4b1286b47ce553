"""Checking output paths before the work, and writing to them after it."""

import tempfile
from collections.abc import Callable, Iterable, Mapping
from pathlib import Path
from typing import Any

import numpy as np

from .._atomic import atomic_path, clear_stale, once_written
from .._errors import InputError
from ..formats import without_suffix
from ..io import TableWriter
from ._console import say

PICTURE_SUFFIXES = (".png", ".pdf", ".svg")


def check_file(path: Path, inputs: Iterable[Path]) -> None:
    """Refuse a path that cannot be written, that is an input, or that would be read as one next time.

    What a killed run left beside it is removed.
    """
    if path.is_dir():
        raise InputError(f"{path} is a folder; give the name of a file to write.")
    # The reader knows a .npy table by the ids beside it.
    is_table = path.suffix == ".npy" and (not path.exists() or path.with_suffix(".ids.csv").exists())
    is_image = without_suffix(path.name) != path.name and not is_table
    for source in inputs:
        if path.exists() and source.exists() and path.samefile(source):
            raise InputError(f"{path} is an input, and would be overwritten; give another output.")
        if is_image:
            check_outside(path, source)
    check_folder(path.parent)


def check_outside(path: Path, source: Path) -> None:
    if source.is_dir() and path.resolve().is_relative_to(source.resolve()):
        raise InputError(f"{path} would mix with the input images in {source}; give an output outside it.")


def check_folder(path: Path) -> None:
    """Refuse a folder that cannot be made or written to. Nothing is left behind."""
    nearest = next(folder for folder in (path, *path.absolute().parents) if folder.exists())
    if not nearest.is_dir():
        raise InputError(f"{nearest} is a file, where a folder is needed; give another output.")
    try:
        tempfile.TemporaryFile(dir=nearest).close()
    except OSError as error:
        raise InputError(
            f"{nearest} cannot be written to ({error.strerror}); give another output."
        ) from error
    clear_stale(path)


def check_table(path: Path | None, *, features: bool = False) -> None:
    if path is None:
        return
    if not features:
        _check_suffix(path, (".csv", ".parquet"))
    TableWriter(path)  # refuses other suffixes, and Parquet without its extra


def check_picture(path: Path | None) -> None:
    if path is not None:
        _check_suffix(path, PICTURE_SUFFIXES)


def check_page(path: Path | None) -> None:
    if path is not None:
        _check_suffix(path, (".html", ".htm"))


def write_table(path: Path | None, columns: Mapping[str, np.ndarray]) -> None:
    """Write to ``path``, or without one as CSV to stdout."""
    write_parts(path, [columns])
    if path is not None:
        announce(f"Wrote {path}")


def write_parts(path: Path | None, parts: Iterable[Mapping[str, np.ndarray]]) -> int:
    """`write_table` for rows that come a part at a time. It gives the number of rows."""
    with TableWriter(path) as writer:
        for columns in parts:
            writer.write(columns)
    return writer.rows


def write_picture(path: Path, inches: tuple[float, float], *panels: Callable[[Any], Any]) -> None:
    """Save a figure on which each of ``panels`` has drawn its axes, from top to bottom."""
    from matplotlib.figure import Figure

    figure = Figure(inches, dpi=min(150, 8_000 / max(inches)))
    for draw, ax in zip(panels, figure.subplots(len(panels), squeeze=False)[:, 0], strict=True):
        draw(ax)
    with atomic_path(path) as temporary:
        figure.savefig(temporary, bbox_inches="tight")
    announce(f"Wrote {path}")


def announce(message: str) -> None:
    """Say that something was written, once it is in place."""
    once_written(lambda: say(message))


def _check_suffix(path: Path, suffixes: tuple[str, ...]) -> None:
    if path.suffix.lower() not in suffixes:
        raise InputError(f"{path} must end in {' or '.join(suffixes)}.")
