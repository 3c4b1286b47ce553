"""The report's pictures that need no script."""

from typing import Any

import numpy as np

from ..analysis.exploring.pictures import filter_pictures
from ..estimators import Encoder
from .thumbnails import data_uri

_N_FILTERS, _N_PETALS = 30, 24
_SURE = 0.5


def filter_uris(model: Encoder) -> list[str]:
    return [data_uri(picture) for picture in filter_pictures(model, _N_FILTERS)]


def rose(columns: dict[str, np.ndarray]) -> dict[str, Any] | None:
    """The angle histogram as SVG paths in a circle of radius 100. A petal's area is its count."""
    if "angle" not in columns:
        return None
    step = 360 / _N_PETALS
    bins = np.rint(columns["angle"] / step).astype(int) % _N_PETALS
    counts = np.bincount(bins, minlength=_N_PETALS)
    sure = np.bincount(bins[columns["angle_confidence"] >= _SURE], minlength=_N_PETALS)

    def radius(count: float) -> float:
        return round(100 * float(np.sqrt(count / counts.max())), 1)

    def path(number: int, count: int) -> str:
        r, edges = radius(count), np.radians((number + np.array([-0.5, 0.5])) * step)
        (x0, x1), (y0, y1) = -r * np.sin(edges), -r * np.cos(edges)  # from the top, counter-clockwise
        return f"M0 0L{x0:.1f} {y0:.1f}A{r} {r} 0 0 0 {x1:.1f} {y1:.1f}Z"

    petals = [
        {
            "angle": round(k * step),
            "count": int(counts[k]),
            "all": path(k, counts[k]),
            "sure": path(k, sure[k]),
        }
        for k in np.flatnonzero(counts).tolist()
    ]
    return {"petals": petals, "even": radius(counts.mean()), "sure": float(sure.sum() / counts.sum())}
