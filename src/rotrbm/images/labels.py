"""Labels from folders, file names, arrays or a table."""

import os
import re
from collections.abc import Mapping
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

from .._errors import InputError
from .._messages import blame, option, some, warn
from ..formats import File, read_idx, read_npy, without_suffix
from ..tables import (
    COLUMN_HEADINGS,
    FILE_HEADINGS,
    LABEL_HEADINGS,
    OBJECT_HEADINGS,
    PLATE_HEADINGS,
    REMARK_HEADINGS,
    ROW_HEADINGS,
    Join,
    TableLike,
    columns_called,
    headed,
    heading,
    positions_in,
    read_coordinates,
    table_name,
)
from ..tables.spelling import doubtful_pair, respelt
from .imageset import ImageSet
from .joining import read_and_join

#: The ways to take labels from the paths, apart from a pattern.
FROM_PATHS = ("folders", "parent", "prefix")


def find_labels(images: ImageSet, how: Any, column: str | None) -> np.ndarray | None:
    """One label an image, with "" where there is none; None if no image has one."""
    if how is None and column is not None:
        how = images.reader.options.points
    if isinstance(how, pd.DataFrame | Mapping):
        return labels_from_table(images, how, column, "label_column")
    if not isinstance(how, str | os.PathLike | bool | None):
        return _from_array(option("labels"), np.asarray(how, object), len(images))
    if isinstance(how, str | os.PathLike) and how not in (*FROM_PATHS, "none"):
        path = Path(how).expanduser()
        if os.path.isfile(path):  # noqa: PTH113 (Path.is_file raises on a pattern too long to be a name)
            if path.suffix.lower() == ".npy" or re.search(r"(?i)[-.]idx1?(-\w+)?(\.gz)?$", path.name):
                read = read_npy if path.suffix.lower() == ".npy" else read_idx
                with blame(path):
                    return _from_array(str(path), read(File(str(path), str(path))), len(images))
            return labels_from_table(images, path, column, "label_column")
        if (
            not isinstance(how, str)
            or "(" not in how
            or how.lower().endswith((".csv", ".tsv", ".txt", ".xlsx"))
        ):
            raise InputError(
                f"{option('labels', os.fspath(how))} is not a file; give a table, one of folders, parent, "
                "prefix and none, or a regular expression with the label in brackets."
            )
    if column is not None:
        raise InputError(f"{option('label_column', column)} needs a table; give it as {option('labels')}.")
    if how is False or how == "none":
        return None
    if how is None and not any("/" in entry.file.name for entry in images.reader.catalog.entries):
        return None
    return respelt(labels_from_paths(images, how if isinstance(how, str) else "folders", "labels"))


def shared_prefixes(names: list[str]) -> list[str]:
    """The labels that "prefix" would give, if they look like classes: several, each of several files."""
    prefixes = list(map(_prefix, names))
    classes = sorted(set(prefixes))
    return classes if all(prefixes) and 2 <= len(classes) <= len(names) / 2 else []


def labels_from_paths(images: ImageSet, how: str, given_as: str) -> np.ndarray:
    """``how`` is one of `FROM_PATHS` or a pattern, and ``given_as`` is the option that messages name."""
    numbers, distinct = pd.factorize(images.obs["file"])
    names = list(distinct)
    if how in ("folders", "parent"):
        labels = _folders(names, how)
    elif how == "prefix":
        labels = list(map(_prefix, names))
    else:
        try:
            pattern = re.compile(how)
        except re.error as error:
            raise InputError(
                f"{option(given_as, how)} is no file and no regular expression ({error})."
            ) from error
        found = (pattern.search(name if "/" in how else name.rpartition("/")[2]) for name in names)
        labels = [(match[min(1, pattern.groups)] or "") if match else "" for match in found]
    if not any(labels):
        raise InputError(
            f"{option(given_as, how)} finds nothing in names like {names[0]!r}; "
            "give a pattern that fits them, or a table."
        )
    if not all(labels) and how not in ("folders", "parent"):
        warn(f"{labels.count(''):,} of the file names hold no label, such as {names[labels.index('')]}.")
    return np.array(labels)[numbers]


def _prefix(name: str) -> str:
    stem = without_suffix(name.rpartition("/")[2])
    return stem.rpartition("-" if "-" in stem else "_")[0]


def _folders(names: list[str], how: str) -> list[str]:
    folders = [name.split("/")[:-1] for name in names]
    if how == "parent":
        return [path[-1] if path else "" for path in folders]
    # Folders that wrap the whole set, as in most zip archives, name no class.
    deepest = max(map(len, folders))
    depth = 0
    while depth < deepest - 1 and len({tuple(path[: depth + 1]) for path in folders}) == 1:
        depth += 1
    return [path[depth] if len(path) > depth else "" for path in folders]


def _from_array(name: str, values: np.ndarray, count: int) -> np.ndarray:
    if values.shape not in ((count,), (count, 1)):
        raise InputError(f"{name} has shape {values.shape}, for {count:,} images; give one label an image.")
    which, kinds = pd.factorize(values.ravel().astype(values.dtype.newbyteorder("=")))  # -1 is a missing one
    return np.array([*kinds.astype(str).tolist(), ""])[which]


def labels_from_table(images: ImageSet, source: TableLike, column: str | None, given_as: str) -> np.ndarray:
    """``column`` is the user's choice if there is one, and ``given_as`` is the option that makes it."""
    options = images.reader.options
    if _is_same(source, options.points):
        table = read_coordinates(source, options.points_unit, options.encoding, options.key_column).table
        keys = [table.attrs["key"]] if "key" in table.attrs else headed(table, FILE_HEADINGS)
        name = _label_column(table, keys + headed(table, ["page"]), column, given_as)
        labels = table[name].iloc[images.obs["object"] - 1]
    else:
        joined = read_and_join(images, source, [] if column is None else [str(column)])
        table = joined.table
        labels = _joined_labels(joined, images, column, given_as)
    if labels.eq("").all():
        raise InputError(f"{table_name(table)} gives no image a label; fill in its column {labels.name}.")
    return _spelt_alike(table, labels)


def _is_same(table: TableLike, other: TableLike | None) -> bool:
    if isinstance(table, str | os.PathLike) and isinstance(other, str | os.PathLike):
        return Path(table).expanduser().samefile(Path(other).expanduser())
    return table is other


def _joined_labels(joined: Join, images: ImageSet, column: str | None, given_as: str) -> pd.Series:
    _check_objects_are_named(joined, images)
    places = ["page", *OBJECT_HEADINGS]
    if joined.by == "well":
        places += (*PLATE_HEADINGS, *ROW_HEADINGS, *COLUMN_HEADINGS)
    taken = [joined.key, *headed(joined.table, places)]
    name = _label_column(joined.rows, taken, column, given_as)
    labels = joined.column(name)
    joined.warn_of(joined.strangers[joined.strangers[name] != ""])
    return labels


def _label_column(table: pd.DataFrame, taken: list[str], asked: str | None, given_as: str) -> str:
    others = table.drop(columns=taken)
    filled = others.loc[:, others.ne("").any()]
    choices = some(list(filled), limit=8)
    if asked is not None:
        found = columns_called(table, str(asked))
        found = found or [name for place, name in enumerate(table, 1) if str(place) == str(asked)]
        if len(found) != 1:
            raise InputError(
                f"{table_name(table)} has no single column {asked!r}; {option(given_as)} can be {choices}."
            )
        return found[0]

    titled = (headed(others, headings) for headings in LABEL_HEADINGS)
    # pandas and R write a running count under an empty heading.
    has_header = any(map(heading, table))
    counts = headed(filled, ("", "unnamed0", "index", "row")) if has_header else []
    aside = headed(filled, REMARK_HEADINGS) + [name for name in counts if table[name].str.isdecimal().all()]
    found = next(filter(None, titled), [name for name in filled if name not in aside])
    if not found:
        raise InputError(f"{table_name(table)} names images but gives no labels; add a column named label.")
    if len(found) > 1:
        raise InputError(
            f"{table_name(table)} has several columns that could be labels ({choices}); "
            f"choose with {option(given_as)}."
        )
    return found[0]


def _spelt_alike(table: pd.DataFrame, labels: pd.Series) -> np.ndarray:
    """Give each class its commonest spelling, and refuse labels that may be one class or two."""
    if pair := doubtful_pair(labels[labels != ""].unique()):
        raise InputError(
            f"{table_name(table)} has the labels {pair[0]!r} and {pair[1]!r}; spell them alike if they are "
            "one class, and give them names that differ more if they are two."
        )
    return respelt(labels.to_numpy())


def _check_objects_are_named(joined: Join, images: ImageSet) -> None:
    """A row for a file labels all its objects, which is not what a table of clicked positions means."""
    rows = joined.rows
    if "object" not in images.obs or joined.by != "file" or joined.members["target"].is_unique:
        return
    positions = positions_in(rows)
    if positions is None:
        return
    points = pd.DataFrame(positions, columns=["x", "y"]).assign(file=rows[joined.key].to_numpy())
    if points.drop_duplicates()["file"].duplicated().any():
        raise InputError(
            f"{table_name(rows)} gives positions but not the numbers of objects, so each label would go to a "
            f"whole field; add a column named object, or give the table as {option('points')}."
        )
