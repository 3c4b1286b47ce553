"""Which slide, field or well each image belongs to."""

import os
from pathlib import Path

import numpy as np
import pandas as pd

from .._errors import InputError
from .._messages import option
from .imageset import ImageSet
from .labels import FROM_PATHS, labels_from_paths, labels_from_table


def find_groups(how: str | None, images: ImageSet, table: str | os.PathLike[str] | None) -> np.ndarray | None:
    """One group for each image. ``table`` is the one that holds the labels, if there is one."""
    obs = images.obs
    if how == "none":
        return None
    if "well" in obs and (how == "well" or (how is None and _is_labelled_by_well(obs))):
        return _wells(obs).to_numpy(str)
    if how is None:
        return obs["field"].to_numpy(str) if "field" in obs and obs["field"].nunique() > 1 else None
    if how == "field":
        if "field" not in obs and "page" not in obs:
            raise InputError(
                f"{option('groups', how)} is for objects that are cut out; give a pattern or a column."
            )
        return obs.get("field", obs["file"]).to_numpy(str)
    if "(" in how or how in FROM_PATHS:
        return labels_from_paths(images, how, "groups")
    if table is None or not os.path.isfile(table):  # noqa: PTH113 (a pattern may be too long for a name)
        raise InputError(
            f"{option('groups', how)} takes field, well, parent, prefix, none, a pattern with the group in "
            f"brackets, or a column of the table that {option('labels')} gives."
        )
    return labels_from_table(images, Path(table), how, "groups")


def _wells(obs: pd.DataFrame) -> pd.Series:
    """B03 of another plate is another well."""
    return obs["plate"] + "/" + obs["well"] if "plate" in obs else obs["well"]


def _is_labelled_by_well(obs: pd.DataFrame) -> bool:
    """If a well has one label, a classifier can get its other fields right by knowing the well alone."""
    if "label" not in obs:
        return False
    labelled = obs[obs["label"] != ""]
    classes = labelled["label"].groupby(_wells(labelled)).nunique()
    return len(classes) > 1 and classes.max() == 1
