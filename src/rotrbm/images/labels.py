"""Labels from folders, file names, arrays or a table."""

import os
import re
from pathlib import Path

import numpy as np

from .._errors import InputError
from .._messages import blame, option, warn
from ..formats import File, read_idx, read_npy, without_suffix
from ..objects.points import Points
from .catalog import Catalog
from .label_table import labels_from_points, labels_from_table


def find_labels(
    how: str | os.PathLike[str] | bool | None, column: str | None, catalog: Catalog, points: Points | None
) -> np.ndarray | None:
    """One label a row, with "" where there is none; None if no row has one."""
    if not isinstance(how, str | os.PathLike | bool | None):
        raise InputError(f"{option('labels')} takes a word, a pattern or a path, not {type(how).__name__}.")
    if how is None and column is not None and points is not None:
        how = Path(points.path)
    if isinstance(how, str | os.PathLike) and how not in ("folders", "parent", "prefix", "none"):
        path = Path(how).expanduser()
        if os.path.isfile(path):  # noqa: PTH113 (Path.is_file raises on a pattern too long to be a name)
            return _from_file(path, column, catalog, points)
        if not isinstance(how, str) or "(" not in how or how.lower().endswith((".csv", ".tsv", ".txt")):
            raise InputError(
                f"{option('labels', os.fspath(how))} is not a file; give a CSV file, one of folders, parent, "
                "prefix and none, or a regular expression with the label in brackets."
            )
    if column is not None:
        raise InputError(f"{option('label_column', column)} needs a table; give it as {option('labels')}.")
    if how is False or how == "none":
        return None
    labels = _from_names(
        "folders" if how is None or how is True else str(how), [p.file.name for p in catalog.entries]
    )
    if any(labels):
        return np.repeat(labels, [part.count for part in catalog.entries])
    if how is None:
        return None
    raise InputError(
        f"{option('labels', how)} finds no label in names like {catalog.entries[0].file.name!r}; "
        "give a pattern that fits them, or a CSV file."
    )


def shared_prefixes(names: list[str]) -> list[str]:
    """The labels that "prefix" would give, if they look like classes: several, each of several files."""
    prefixes = list(map(_prefix, names))
    classes = sorted(set(prefixes))
    return classes if all(prefixes) and 2 <= len(classes) <= len(names) / 2 else []


def _prefix(name: str) -> str:
    stem = without_suffix(name.rpartition("/")[2])
    return stem.rpartition("-" if "-" in stem else "_")[0]


def _from_names(how: str, names: list[str]) -> list[str]:
    folders = [name.split("/")[:-1] for name in names]
    if how == "parent":
        return [path[-1] if path else "" for path in folders]
    if how == "folders":
        # Folders that wrap the whole set, as in most zip archives, name no class.
        depth, deepest = 0, max(map(len, folders))
        while depth < deepest - 1 and len({tuple(path[: depth + 1]) for path in folders}) == 1:
            depth += 1
        return [path[depth] if len(path) > depth else "" for path in folders]
    bases = [name.rpartition("/")[2] for name in names]
    if how == "prefix":
        labels = list(map(_prefix, names))
    else:
        try:
            pattern = re.compile(how)
        except re.error as error:
            raise InputError(
                f"{option('labels', how)} is no file and no regular expression ({error})."
            ) from error
        found = map(pattern.search, names if "/" in how else bases)
        labels = [(match[min(1, pattern.groups)] or "") if match else "" for match in found]
    if any(labels) and not all(labels):
        warn(f"{labels.count(''):,} of the file names hold no label, such as {names[labels.index('')]}.")
    return labels


def _from_file(path: Path, column: str | None, catalog: Catalog, points: Points | None) -> np.ndarray:
    if points is not None and path.samefile(points.path):
        return labels_from_points(points, column, catalog)
    is_npy = path.suffix.lower() == ".npy"
    if not is_npy and not re.search(r"[-.]idx1?(-\w+)?(\.gz)?$", path.name, re.IGNORECASE):
        return labels_from_table(path, column, catalog)
    with blame(path):
        values = (read_npy if is_npy else read_idx)(File(str(path), str(path)))
    if values.shape not in ((len(catalog),), (len(catalog), 1)):
        raise InputError(
            f"{path} has shape {values.shape}, for {len(catalog):,} images; give one label an image."
        )
    kinds, which = np.unique(values.ravel(), return_inverse=True)
    names = np.array(kinds.astype(str).tolist())
    return np.where(kinds != kinds, "", names)[which]  # NaN is no label
