"""Which images belong together. Tests count such images as one, and folds keep them on one side."""

import os
import re
from pathlib import Path
from typing import NamedTuple

import numpy as np
import pandas as pd

from .._errors import InputError
from .._messages import option
from .imageset import ImageSet
from .labels import FROM_PATHS, labels_from_paths, labels_from_table

# A plane or a frame that has a file of its own: cell_z03.tif, film-t0012.png or s1_t01z02.tif.
_PLANE_OR_FRAME = re.compile(
    r"(?<=[^\W_])[-_ .]+(?:(?:z|t|plane|slice|frame)[-_]?\d+)+(?=c\d|ch\d|[-_ .])", re.IGNORECASE
)
_PARTS_OF_A_STACK = 20


class Groups(NamedTuple):
    """The name of each image's group, and the word for one group, such as "well"."""

    names: np.ndarray
    noun: str


def levels(obs: pd.DataFrame) -> dict[str, pd.Series]:
    """What images share, from coarse to fine: each image's plate, well, stack, field and outline.

    Only the levels that apply are given. A name is that of one thing in the whole set, so B03 of another
    plate is another well. An image that lies in no well or plate has "".
    """
    found = {name: obs[name].astype(object).fillna("") for name in ("plate", "well") if name in obs}
    if len(found) == 2:
        found["well"] = (found["plate"] + "/" + found["well"]).where(found["well"] != "", "")
    if (stacks := _stacks(obs)) is not None:
        found["stack"] = stacks
    if "field" in obs:
        found["field"] = obs["field"]
    if "outline" in obs:
        found["outline"] = obs["field"] + "#outline" + obs["outline"].astype(str)
    return found


def _stacks(obs: pd.DataFrame) -> pd.Series | None:
    """The stack or film of each image, or None if no image is known to be a plane or a frame.

    The positions of one file are stacks of their own. Pages that do not say what they are may be unrelated.
    """
    if "file" not in obs:
        return None
    files = obs["file"].unique()
    stems = pd.Series([_PLANE_OR_FRAME.sub("", name) for name in files], files)
    is_stated = obs.filter(["time", "z"]).notna().any(axis=1)
    in_series = obs["file"].isin(files[stems.duplicated(keep=False).to_numpy()])
    if not (is_stated | in_series).any():
        return None
    names = obs["file"].map(stems)
    for _, place in obs.filter(["well", "site"]).items():
        if place.groupby(names).nunique().max() > 1:
            names = names + "#" + place.astype("string").fillna("").astype(object)
    return names.where(is_stated | in_series, obs.get("field", obs.index.to_series().astype(str)))


def default_groups(obs: pd.DataFrame, labels: np.ndarray) -> Groups | None:
    """The largest things that the labelled images share, of which there is more than one.

    If all labels lie in one field, its look cannot give a class away, but that of an outline in it can.
    """
    is_labelled = labels != ""
    shared = levels(obs)
    shared.pop("plate", None)
    if "well" in shared and not _is_labelled_by_well(shared["well"][is_labelled], labels[is_labelled]):
        del shared["well"]
    if "field" in shared and "stack" not in shared and "page" in obs:
        # Such pages are as likely planes as fields. Their files are the groups, if that leaves a test.
        files = obs["file"][is_labelled].groupby(labels[is_labelled]).nunique()
        if (files > 1).sum() > 1:
            return Groups(obs["file"].to_numpy(str), "stack")
    for noun, names in shared.items():
        if names[is_labelled].nunique() > 1:
            return Groups(names.to_numpy(str), noun)
        if noun == "stack":
            return _parts_of_stack(obs, is_labelled)
    return None


def _is_labelled_by_well(wells: pd.Series, labels: np.ndarray) -> bool:
    """If a well has one label, a classifier can get its other fields right by knowing the well alone."""
    return pd.Series(labels).groupby(wells.to_numpy()).nunique().max() == 1


def _parts_of_stack(obs: pd.DataFrame, is_labelled: np.ndarray) -> Groups | None:
    """In one stack or film, the same object returns in each page, at about the same place."""
    from sklearn.cluster import KMeans

    if "field" not in obs:
        return None
    places = obs[["x", "y"]].to_numpy(float)
    in_one_page = int(obs["field"][is_labelled].value_counts().max())
    if obs["field"][is_labelled].nunique() == 1 or in_one_page == 1:
        finer = levels(obs).get("outline")
        return None if finer is None else Groups(finer.to_numpy(str), "outline")
    parts = KMeans(min(in_one_page, _PARTS_OF_A_STACK), n_init=1, random_state=0).fit(places[is_labelled])
    return Groups(parts.predict(places).astype(str), "region")


def find_groups(
    how: str | None, images: ImageSet, table: str | os.PathLike[str] | None, labels: np.ndarray
) -> Groups | None:
    """The groups that ``--groups`` asks for. ``table`` is the one that holds the labels, if there is one."""
    obs = images.obs
    if how is None:
        return default_groups(obs, labels)
    if how == "none":
        return None
    if how in (shared := levels(obs)) and how != "plate":
        return Groups(shared[how].to_numpy(str), how)
    if how in ("field", "stack") and "page" in obs:
        return Groups(obs["file"].to_numpy(str), "stack")
    if how == "field":
        raise InputError(
            f"{option('groups', how)} is for objects that are cut out; give a pattern or a column."
        )
    if "(" in how or how in FROM_PATHS:
        return Groups(labels_from_paths(images, how, "groups"), "group")
    if table is None or not os.path.isfile(table):  # noqa: PTH113 (a pattern may be too long for a name)
        raise InputError(
            f"{option('groups', how)} takes well, stack, field, outline, parent, prefix, none, a pattern "
            f"with the group in brackets, or a column of the table that {option('labels')} gives."
        )
    return Groups(labels_from_table(images, Path(table), how, "groups"), "group")
