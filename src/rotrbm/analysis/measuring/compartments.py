"""Intensities in each nucleus and in the cytoplasm around it, against the background there."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
import pandas as pd
from scipy import ndimage

from ...objects.lighting import data_of
from .background import backgrounds

RING_WIDTH = 0.2  # of the nucleus's diameter
_NARROWEST_RING = 2  # pixels


class Part(NamedTuple):
    """A window of a field, which holds some objects whole, with their cytoplasm."""

    values: np.ndarray  # (h, w, channels)
    nuclei: np.ndarray
    cells: np.ndarray | None
    scanned: np.ndarray | None  # where the file has data, if it lacks some
    core: tuple[slice, slice]  # where the background is judged, whichever objects were asked for
    transmitted: bool


def compartments(
    part: Part, numbers: np.ndarray, centres: np.ndarray, channels: Sequence[str]
) -> pd.DataFrame:
    """A row for each of the nuclei that have these ``numbers``, and ``centres`` in rows and columns.

    The cytoplasm is what is no nucleus of the cell that holds it, or without cells of a ring. In transmitted
    light, an intensity is how much darker than the background a compartment is.
    """
    nuclei = part.nuclei
    if part.cells is None:
        cytoplasm = _rings(nuclei)
        owners = numbers
    else:
        cytoplasm = np.where(nuclei == 0, part.cells, 0)
        owners = _cells_of(nuclei, part.cells).reindex(numbers, fill_value=0).to_numpy()
    is_free = (nuclei == 0) & (cytoplasm == 0)
    sign = -1 if part.transmitted else 1
    planes = [_with_gaps(plane, part.scanned, is_free) for plane in np.moveaxis(part.values, 2, 0)]
    places = centres - [axis.start for axis in part.core]
    levels = np.column_stack(
        [
            backgrounds(sign * plane[part.core], (is_free & ~np.isnan(plane))[part.core], places)
            for plane in planes
        ]
    )
    found = {
        "nucleus": _statistics(planes, sign, nuclei, numbers, levels),
        "cytoplasm": _statistics(planes, sign, cytoplasm, owners, levels),
    }
    tables = {f"{place}_{name}": table for place in found for name, table in found[place].items()}
    inside, around = found["nucleus"]["mean"], found["cytoplasm"]["mean"]
    tables["ratio"] = np.divide(inside, around, out=np.full_like(inside, np.nan), where=around > 0)
    tables["background"] = sign * levels + 0
    columns = {
        f"{kind}_{name}": table[:, k] for kind, table in tables.items() for k, name in enumerate(channels)
    }
    if part.cells is not None:
        areas = pd.Series(part.cells[part.cells > 0]).value_counts()
        columns["cell_area"] = areas.reindex(owners).to_numpy(float)
    return pd.DataFrame(columns)


def _with_gaps(plane: np.ndarray, scanned: np.ndarray | None, is_free: np.ndarray) -> np.ndarray:
    """A channel in floats, with NaN where it has no data. Aligning pads each channel differently."""
    data = data_of(plane[..., None])
    if not np.any(data & is_free):  # what looked like padding is all the background that there is
        data = np.isfinite(plane)
    if scanned is not None:
        data &= scanned
    floats = plane.astype(np.result_type(plane.dtype, np.float32))
    floats[~data] = np.nan
    return floats


def _rings(nuclei: np.ndarray) -> np.ndarray:
    """Each nucleus's number on the pixels that it is nearest to, as far out as its own size allows."""
    outside = nuclei == 0
    rows, columns = ndimage.distance_transform_edt(outside, return_distances=False, return_indices=True)
    numbers, areas = np.unique(nuclei[~outside], return_counts=True)
    squared_widths = np.maximum(RING_WIDTH**2 * 4 * areas / np.pi, _NARROWEST_RING**2)
    # Few pixels are in any ring, so those within a square's reach are picked before any distance is taken.
    reach = int(np.sqrt(squared_widths.max()))
    down = np.abs(rows - np.arange(len(rows), dtype=rows.dtype)[:, None])
    across = np.abs(columns - np.arange(rows.shape[1], dtype=rows.dtype))
    near = np.flatnonzero(outside & (down <= reach) & (across <= reach))
    squares = np.square(down.take(near), dtype=np.int64) + np.square(across.take(near), dtype=np.int64)
    nearest = nuclei[rows.take(near), columns.take(near)]
    rings = np.zeros(nuclei.shape, nuclei.dtype)
    rings.put(near, nearest * (squares <= squared_widths[np.searchsorted(numbers, nearest)]))
    return rings


def _cells_of(nuclei: np.ndarray, cells: np.ndarray) -> pd.Series:
    """For each nucleus's number, that of the cell that covers most of it, or 0."""
    inside = nuclei > 0
    pixels = pd.DataFrame({"nucleus": nuclei[inside], "cell": cells[inside]})
    return pixels.value_counts().reset_index().groupby("nucleus")["cell"].first()


def _statistics(
    planes: list[np.ndarray], sign: int, labels: np.ndarray, numbers: np.ndarray, levels: np.ndarray
) -> dict[str, np.ndarray]:
    """Each statistic of ``sign`` times the ``planes``, less ``levels``, as (len(numbers), channels).

    It is NaN for a region without pixels.
    """
    occupied = labels != 0
    values = np.column_stack([plane[occupied] for plane in planes]) * np.float64(sign)
    groups = pd.DataFrame(values).groupby(labels[occupied].astype(np.int64))
    count, mean, median, std = (
        groups.agg(how).reindex(numbers).to_numpy() for how in ("count", "mean", "median", "std")
    )
    # Nothing lets more light through than bare glass, whereas noise may well lie under a dark background.
    least = 0 if sign < 0 else -np.inf
    mean = np.maximum(mean - levels, least)
    return {"mean": mean, "median": np.maximum(median - levels, least), "std": std, "total": mean * count}
