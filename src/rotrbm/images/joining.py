"""Tables joined to an ImageSet: all their columns, or one."""

from collections.abc import Sequence

import pandas as pd

from .._errors import InputError
from .._messages import some, warn
from ..tables import (
    Join,
    Names,
    aliases_in,
    heading,
    join,
    read_table,
    table_name,
    to_numbers,
    well_name,
)
from ..tables import TableLike as TableLike
from .catalog import COLUMNS
from .protocols import Images
from .recognising import check_numbers_of_nuclei, with_present_ids


def aliases_of(images: Images) -> dict[str, str]:
    return aliases_in(entry.file for entry in images.reader.catalog.entries) if images.has_files else {}


def read_and_join(
    images: Images,
    source: TableLike,
    expected: Sequence[str] = (),
    key_column: str | None = None,
    encoding: str | None = None,
) -> Join:
    """Read a table and match it to the images. ``expected`` are the headings of columns of values."""
    return join_to(images, read_for(images, source, expected, key_column, encoding))


def read_for(
    images: Images,
    source: TableLike,
    expected: Sequence[str] = (),
    key_column: str | None = None,
    encoding: str | None = None,
) -> pd.DataFrame:
    """The first half of `read_and_join`."""
    if images.has_files:
        key_column = key_column or images.reader.options.key_column
        encoding = encoding or images.reader.options.encoding
    names = Names(images.obs["file"], aliases_of(images))

    def names_image(cell: str) -> bool:
        # A table whose key is given by its place may have no header, and may number a stack's pages.
        return cell in names or (cell.isdecimal() and str(key_column).isdecimal())

    table = read_table(source, expected, key_column=key_column, encoding=encoding, names_image=names_image)
    return with_present_ids(table, images)


def join_to(images: Images, table: pd.DataFrame) -> Join:
    complete = images.has_files and len(images.obs) == len(images.reader.catalog) and not images.left_out
    joined = join(table, images.obs, aliases=aliases_of(images), complete=complete)
    if images.has_files and images.reader.settings.find is not None:
        check_numbers_of_nuclei(joined)
    return joined


def joined_obs(
    images: Images, source: TableLike, key_column: str | None, encoding: str | None
) -> pd.DataFrame:
    """``images.obs`` with the columns of a table. Those that the files gave stay as they are."""
    joined = read_and_join(images, source, (), key_column, encoding)
    obs = images.obs.copy()
    for name in filter(heading, joined.table):
        is_known = name == "id" or (name in COLUMNS and name in obs)
        if not is_known and (name != joined.key or joined.by == "folder"):
            obs[name] = _typed(joined.column(name)).array
    if joined.by == "well" and "well" not in obs:
        obs["well"] = [well_name(well) or well for well in joined.column(joined.key)]
    joined.warn_of(joined.strangers)
    if len(missing := obs.loc[~joined.matched, "file"].unique()):
        warn(f"{table_name(joined.table)} has no row for images of {some(list(missing))}.")
    return obs


def _typed(values: pd.Series) -> pd.Series:
    """Numbers if a column holds nothing else. Labels, and codes such as ``01``, stay text."""
    distinct = pd.DataFrame({"value": values[values != ""].unique()}, dtype=object)
    if values.name == "label" or distinct.empty or distinct["value"].str.match(r"0\d").any():
        return values
    try:
        numbers = to_numbers(distinct, ["value"])[:, 0]
    except InputError:
        return values
    if distinct["value"].str.fullmatch(r"-?\d+").all():
        numbers = numbers.astype(int)
    return values.map(dict(zip(distinct["value"], numbers, strict=True)))
