"""Which image each row of a stored table is of, now that names and numbers may have changed."""

import re
from pathlib import Path

import pandas as pd

from .._errors import InputError
from .._messages import option, some, warn
from ..tables import OBJECT_HEADINGS, Join, headed, positions_in, table_name
from ..tables.history import History
from .digests import DIGEST, content_digests
from .identity import Identity, identify, match
from .protocols import Images

# A table with one of these columns, or an audit's sample, is one that rotrbm wrote.
_RESULTS = {"predicted", "cluster", "outlier", "angle_confidence"}
_SAMPLE = re.compile(r"sample(-\d+)?\.csv")


def with_present_ids(table: pd.DataFrame, images: Images) -> pd.DataFrame:
    """A labelling page's table, as the page would write it for ``images``. Any other table stays as it is.

    The column ``content`` says which image a row is of, and the history beside the table knows its file and
    its place. Rows of other images are left out, and those that were typed in go by their ids.
    """
    if not {"id", "content"} <= set(table):
        return table
    stated = table[table["content"].str.fullmatch(DIGEST)]
    if stated.empty:
        return table
    path = Path(table_name(table)).expanduser()
    history = History(path)
    set_aside = [key for key in history.state["labels"] if not history.state["images"][key][0]]
    # As a rule all rows fit, and the images that have no label need not be read.
    rows = images.obs.index.get_indexer(stated["id"])
    if not set_aside and (rows >= 0).all() and content_digests(images.take(rows)) == list(stated["content"]):
        return table

    if not history.steps:  # labels-1.csv is an older state of labels.csv
        history = History(path.with_stem(re.sub(r"-\d+$", "", path.stem) or path.stem))
    past = [item for step in history.steps for item in step.patch.get("images", {}).items()]
    last_named = {key: Identity(*fields) for key, fields in past if fields[0]}
    recorded = {(fields[0], fields[1]): Identity(*fields) for _, fields in past}
    known = {
        str(line): recorded.get((name, content), Identity(name, content))
        for line, name, content in stated[["id", "content"]].itertuples()
    }
    known |= {key: last_named[key] for key in set_aside if key in last_named}
    ids = dict(zip(match(identify(images), known, images), images.obs.index.astype(str), strict=True))

    table = table.copy()
    present = pd.Series([ids.get(str(line), "") for line in stated.index], stated.index)
    found = stated.index[present != ""]
    table.loc[found, "id"] = present[found]
    table.loc[found, table.columns.intersection(["x", "y"])] = ""  # which no longer need to be checked
    # A copy of another row that was given a new id is as good as typed in.
    is_new = ~pd.MultiIndex.from_frame(stated[["id", "content"]]).isin(list(recorded))
    is_pasted = stated["content"].isin(stated.loc[found, "content"]) & is_new
    others = stated[present.eq("") & ~is_pasted]
    table = table.drop(others.index)

    # A label leaves the table when another image takes its name.
    returned = {ids[key]: history.state["labels"][key] for key in set_aside if key in ids}
    added = pd.DataFrame({"id": list(returned), "label": list(returned.values())})
    added.index += max(stated.index.max(), *table.index, 0) + 1
    added = added[~added["id"].isin(table["id"])].reindex(columns=table.columns, fill_value="")
    added.attrs = table.attrs
    table = pd.concat([table, added])

    if table.empty:
        raise InputError(
            f"By its column content, {path} is of other images than these; give their own table. If they are "
            f"the same images, saved or read in another way, keep it beside its {History(path).path.name}, "
            "or delete that column in a copy of it."
        )
    if len(others):
        warn(f"{len(others):,} of the rows of {path} are of other images: {some(others['id'].tolist())}.")
    return table


def check_numbers_of_nuclei(joined: Join) -> None:
    """Nuclei that are found anew may be numbered anew, which only their positions in a table can show."""
    table = joined.table
    path = Path(table_name(table))
    by_number = table[joined.key].str.contains("#obj").any() or headed(table, OBJECT_HEADINGS)
    if not by_number or not path.is_file() or positions_in(table) is not None:
        return
    doubt = (
        f"{path} names nuclei by their numbers alone, and {option('find')} numbers them otherwise in another "
        "release or with another diameter"
    )
    if _RESULTS & set(table) or _SAMPLE.fullmatch(path.name):
        raise InputError(
            f"{doubt}; make the table again, which gives it the columns x and y, or give the masks that "
            f"segment wrote at the time as {option('masks')}."
        )
    warn(f"{doubt}. With the columns x and y, that would be checked.")
