"""Fields that are empty, saturated or out of focus."""

from functools import partial
from typing import NamedTuple

import numpy as np
import pandas as pd

from ..._progress import progress
from ..._spreading import spread
from ...formats import Batch
from ...images import ImageSet
from ...images.catalog import Catalog
from ...objects.cutouts import colours
from .replicates import Replicates

#: A whole image with a shorter side is taken for one cell, and not for a field.
_LEAST_SIDE = 128
_MOST_LINES = 256
#: The share of pixels at the camera's ceiling from which a field is saturated.
_SATURATED = 0.01
#: The sharpness, over that of the plate's usual field, under which a field is out of focus.
_BLURRED = 0.7
#: How much structure a channel needs, over its noise, for its focus to be judged.
_LEAST_CONTRAST = 0.2
_FAR = 8


class Quality(NamedTuple):
    """Of each channel of one field."""

    sharpness: list[float]
    saturation: list[float]


def has_fields(images: ImageSet, replicates: Replicates) -> bool:
    """Whether the images are fields, or objects of fields."""
    if not images.has_files or images.cutouts:
        return images.cutouts in ("masks", "points")
    return replicates.noun == "well" and bool(np.median(images.reader.catalog.sides) >= _LEAST_SIDE)


def flag_fields(
    images: ImageSet, replicates: Replicates, known: dict[str, Quality], verbose: bool
) -> pd.DataFrame:
    """A row for each compared field, with its group, ``objects``, ``sharpness``, ``saturation`` and ``flag``.

    The fields whose quality is not ``known`` yet are read, such as those without objects.
    """
    catalog = images.reader.catalog
    fields = zip(catalog.fields().index, catalog.places(), strict=True)
    places = {name: place for name, place in fields if name in replicates.of_field}
    names = list(places)
    unknown = {name: place for name, place in places.items() if name not in known}
    qualities = dict(known)
    with progress("Checking fields", len(unknown), verbose and bool(unknown)) as advance:
        found = spread("Checking fields", partial(_quality_at, catalog), list(unknown.values()), threads=True)
        for name, quality in zip(unknown, found, strict=True):
            qualities[name] = quality
            advance(1)
    sharpness = [qualities[name].sharpness for name in names]
    saturation = [qualities[name].saturation for name in names]

    owners = replicates.table.iloc[replicates.of_field[names].to_numpy()]
    table = pd.DataFrame({"field": names, "replicate": owners.index, "group": owners["group"].to_numpy()})
    of_channels = pd.DataFrame(sharpness)
    usual = of_channels.groupby(owners["plate"].to_numpy()).transform("median")
    # A treatment may change the texture of one channel, but a loss of focus blurs them all.
    relative = (of_channels / usual).max(axis=1)
    clipped = pd.DataFrame(saturation)
    clipped.loc[:, clipped.median() > 0.5] = 0  # a white background
    if images.cutouts:
        table["objects"] = images.obs["field"].value_counts().reindex(names, fill_value=0).to_numpy()
    table["sharpness"] = relative.round(3)
    table["saturation"] = clipped.max(axis=1).round(4)
    flags = {
        "empty": table["objects"] == 0 if images.cutouts else relative.isna(),
        "saturated": table["saturation"] >= _SATURATED,
        "out of focus": relative < _BLURRED,
    }
    table["flag"] = [", ".join(np.array(list(flags))[row]) for row in np.column_stack(list(flags.values()))]
    return table


def quality_of(field: Batch) -> Quality:
    planes = np.moveaxis(colours(field)[0], -1, 0)
    return Quality([_sharpness(plane) for plane in planes], [_saturation(plane) for plane in planes])


def _quality_at(catalog: Catalog, place: tuple[int, int]) -> Quality:
    return quality_of(catalog.page(*place)[1])


def _sharpness(plane: np.ndarray) -> float:
    """How much of the contrast between distant pixels lies between neighbours, or NaN if there is little.

    Noise adds the same to the mean squared difference at any distance, so that at 1 px is subtracted.
    """
    if min(plane.shape) <= 2 * _FAR:
        return np.nan
    squares = np.zeros(3)
    for lines in (plane, plane.T):
        some = np.nan_to_num(lines[:: 1 + len(lines) // _MOST_LINES].astype(np.float32))
        squares += [np.mean(np.square(some[:, step:] - some[:, :-step])) for step in (1, 2, _FAR)]
    nearest, near, far = squares
    return float((near - nearest) / (far - nearest)) if far > (1 + _LEAST_CONTRAST) * nearest else np.nan


def _saturation(plane: np.ndarray) -> float:
    """The share of pixels at the largest value, if that is the ceiling of a camera of 8 to 16 bits."""
    top = plane.max()
    is_ceiling = float(top) in [2**bits - 1 for bits in range(8, 17, 2)]
    return float(np.mean(plane == top)) if is_ceiling else 0.0
