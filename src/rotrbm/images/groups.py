"""Which slide, field or well each image belongs to."""

import os
import re

import numpy as np

from .._errors import InputError
from .._messages import option
from ..objects.points import Points
from .imageset import ImageSet
from .labels import find_labels

_OBJECT = re.compile(r"#(obj|pt)\d+$")


def is_cut_out(name: str) -> bool:
    """Whether an id is that of an object in a field."""
    return bool(_OBJECT.search(name))


def fields_of(ids: np.ndarray) -> np.ndarray:
    """The field that each object was cut from, or for a whole image its folder."""
    names = ids.astype(str).tolist()
    return np.array(
        [_OBJECT.sub("", name) if is_cut_out(name) else name.rpartition("/")[0] or "." for name in names]
    )


def find_groups(how: str | None, stack: ImageSet, table: str | os.PathLike[str] | None) -> np.ndarray | None:
    """One group for each image. ``table`` is the one that holds the labels, if there is one."""
    if how == "none" or (how is None and not stack.cutouts):
        return None
    if how in (None, "field"):
        if how and not stack.cutouts and not any("#" in name for name in stack.ids[:1]):
            raise InputError(
                f"{option('groups', how)} is for objects that are cut out; give a pattern or a column."
            )
        groups = np.array(
            [_OBJECT.sub("", name) if stack.cutouts else name.rpartition("#")[0] for name in stack.ids]
        )
        return groups if how or len(set(groups.tolist())) > 1 else None
    source, column = how, None
    if "(" not in str(how) and how not in ("folders", "parent", "prefix"):
        if table is None or not os.path.isfile(table):  # noqa: PTH113 (a pattern may be too long for a name)
            raise InputError(
                f"{option('groups', how)} takes field, parent, prefix, none, a pattern with the group in "
                f"brackets, or a column of the table that {option('labels')} gives."
            )
        source, column = os.fspath(table), how
    try:
        found = find_labels(source, column, stack.reader.catalog, _points(stack))
    except InputError as error:
        raise InputError(
            re.sub(r"label[-_]column|(?<=--)labels|labels(?==)", "groups", str(error))
        ) from error
    return found


def _points(stack: ImageSet) -> Points | None:
    options, files = stack.reader.options, [entry.file for entry in stack.reader.catalog.entries]
    return None if options.points is None else Points(options.points, options.points_unit, files, 1)
