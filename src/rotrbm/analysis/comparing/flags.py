"""Fields that are empty, saturated or out of focus."""

from functools import partial

import numpy as np
import pandas as pd

from ..._progress import progress
from ..._spreading import spread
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


def flag_fields(images: ImageSet, replicates: Replicates, verbose: bool) -> pd.DataFrame | None:
    """A row for each compared field, or None if the images are not fields or objects of fields.

    A row has the field's group, its ``objects``, ``sharpness`` and ``saturation``, and its ``flag``.
    """
    if not images.has_files or images.cutouts == "tiles":
        return None
    if not images.cutouts and (
        replicates.noun != "well" or np.median(images.reader.catalog.sides) < _LEAST_SIDE
    ):
        return None
    catalog = images.reader.catalog
    fields = zip(catalog.fields().index, catalog.places(), strict=True)
    places = {name: place for name, place in fields if name in replicates.of_field}
    names = list(places)
    sharpness = []
    saturation = []
    with progress("Checking fields", len(names), verbose) as advance:
        for sharp, saturated in spread("Checking fields", partial(_quality, catalog), list(places.values())):
            sharpness.append(sharp)
            saturation.append(saturated)
            advance(1)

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


def _quality(catalog: Catalog, place: tuple[int, int]) -> tuple[list[float], list[float]]:
    """The sharpness and the saturation of each channel of one field."""
    _, field = catalog.page(*place)
    planes = np.moveaxis(colours(field)[0], -1, 0)
    return [_sharpness(plane) for plane in planes], [_saturation(plane) for plane in planes]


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
