"""Add a table's columns to a set's ``obs``."""

import os
from collections.abc import Mapping
from typing import TYPE_CHECKING, Any, TypeAlias

import pandas as pd

if TYPE_CHECKING:
    from .imageset import ImageSet

TableLike: TypeAlias = str | os.PathLike[str] | Mapping[str, Any] | pd.DataFrame


def joined_obs(images: "ImageSet", table: TableLike, encoding: str | None) -> pd.DataFrame:
    """By id."""
    columns = pd.read_csv(table, encoding=encoding) if isinstance(table, str | os.PathLike) else table
    return images.obs.join(pd.DataFrame(columns).set_index("id"))
