"""Intensities in each nucleus and in the cytoplasm around it, above the field's background."""

from collections.abc import Sequence

import numpy as np
import pandas as pd
from scipy import ndimage

_RING_WIDTH = 0.2  # of the nucleus's diameter
_NARROWEST_RING = 2  # pixels
_PATCH = 8  # the side of the squares whose means show the background, free of noise
_EMPTIEST = 0.05  # the quantile of those means; cytoplasm may cover all the rest of a field
_STATISTICS = {"mean": "mean", "median": "median", "std": "std", "total": "sum"}


def compartments(
    values: np.ndarray,
    nuclei: np.ndarray,
    cells: np.ndarray | None,
    numbers: np.ndarray,
    channels: Sequence[str],
) -> pd.DataFrame:
    """A row for each of the ``nuclei`` that have these ``numbers``, over (h, w, channels) ``values``.

    The cytoplasm is what is no nucleus of the one of ``cells`` that holds it, or without them of a ring.
    """
    if cells is None:
        cytoplasm = _rings(nuclei)
        owners = numbers
    else:
        cytoplasm = np.where(nuclei == 0, cells, 0)
        owners = _cells_of(nuclei, cells).reindex(numbers, fill_value=0).to_numpy()
    background, sign = _background(values, nuclei > 0, (nuclei == 0) & (cytoplasm == 0))
    found = {
        "nucleus": _statistics(values, nuclei, numbers, background),
        "cytoplasm": _statistics(values, cytoplasm, owners, background),
    }
    columns: dict[str, np.ndarray] = {}
    for compartment, statistics in found.items():
        for name, table in statistics.items():
            columns |= {f"{compartment}_{name}_{channel}": table[:, k] for k, channel in enumerate(channels)}
    inside, around = found["nucleus"]["mean"], found["cytoplasm"]["mean"]
    ratios = np.divide(inside, around, out=np.full_like(inside, np.nan), where=sign * around > 0)
    columns |= {f"ratio_{channel}": ratios[:, k] for k, channel in enumerate(channels)}
    columns |= {f"background_{channel}": background[k] for k, channel in enumerate(channels)}
    if cells is not None:
        columns["cell_area"] = pd.Series(cells[cells > 0]).value_counts().reindex(owners).to_numpy(float)
    return pd.DataFrame(columns)


def _rings(nuclei: np.ndarray) -> np.ndarray:
    """Each nucleus's number on the pixels that it is nearest to, as far out as its own size allows."""
    distances, (rows, columns) = ndimage.distance_transform_edt(nuclei == 0, return_indices=True)
    nearest = nuclei[rows, columns]
    numbers, areas = np.unique(nuclei[nuclei > 0], return_counts=True)
    widths = np.maximum(_RING_WIDTH * np.sqrt(4 * areas / np.pi), _NARROWEST_RING)
    return np.where((distances > 0) & (distances <= widths[np.searchsorted(numbers, nearest)]), nearest, 0)


def _cells_of(nuclei: np.ndarray, cells: np.ndarray) -> pd.Series:
    """For each nucleus's number, that of the cell that covers most of it, or 0."""
    inside = nuclei > 0
    pixels = pd.DataFrame({"nucleus": nuclei[inside], "cell": cells[inside]})
    return pixels.value_counts().reset_index().groupby("nucleus")["cell"].first()


def _background(values: np.ndarray, in_nucleus: np.ndarray, is_free: np.ndarray) -> tuple[np.ndarray, int]:
    """Each channel's level where the field is emptiest, and 1 if objects emit light, or else -1."""
    rows, columns = (side // _PATCH for side in is_free.shape)
    whole = np.s_[: rows * _PATCH, : columns * _PATCH]
    patches = values[whole].reshape(rows, _PATCH, columns, _PATCH, values.shape[2]).mean(axis=1).mean(axis=2)
    free = patches[is_free[whole].reshape(rows, _PATCH, columns, _PATCH).all(axis=(1, 3))]
    levels = pd.DataFrame(_finite(free if len(free) else values[is_free]))
    darkest = levels.quantile(_EMPTIEST).to_numpy()
    if np.all(pd.DataFrame(_finite(values[in_nucleus])).mean() < darkest):
        return levels.quantile(1 - _EMPTIEST).to_numpy(), -1
    return darkest, 1


def _statistics(
    values: np.ndarray, labels: np.ndarray, numbers: np.ndarray, background: np.ndarray
) -> dict[str, np.ndarray]:
    """Each statistic, as (len(numbers), channels). It is NaN for a region without pixels."""
    asked = np.isin(labels, numbers[numbers > 0])
    groups = pd.DataFrame(_finite(values[asked]) - background).groupby(labels[asked].astype(np.int64))
    known = groups.count() > 0
    return {
        name: groups.agg(how).where(known).reindex(numbers).to_numpy() for name, how in _STATISTICS.items()
    }


def _finite(values: np.ndarray) -> np.ndarray:
    return np.where(np.isfinite(values), values.astype(np.float64), np.nan)
