"""The comparison page's plots, as coordinates for SVG. A dot is a replicate."""

from typing import Any

import numpy as np
from sklearn.decomposition import PCA

_STRIP_WIDTH, _STRIP_MARGIN, _STRIP_LINES = 200, 5, (9, 25)
_MAP_REACH = np.array([200, 105])
_MOST_IN_STRIP, _MOST_ON_MAP = 100, 2_000


def strip(sides: list[np.ndarray]) -> list[dict[str, str]]:
    """For each side, a path of its ``dots`` and one of its ``mean``, on one axis."""
    sides = [np.sort(side[np.isfinite(side)]) for side in sides]
    if not len(both := np.concatenate(sides)):
        return []
    low, span = both.min(), np.ptp(both)
    paths = []
    for side, line in zip(sides, _STRIP_LINES, strict=True):
        shares = (side - low) / span if span else np.full(len(side), 0.5)
        places = _STRIP_MARGIN + shares * (_STRIP_WIDTH - 2 * _STRIP_MARGIN)
        # Neighbours go on different levels, so that equal values do not hide each other.
        dots = (
            f"M{x:.0f} {line + 2 * (0, 1, -1)[k % 3]}h0"
            for k, x in enumerate(_thinned(places, _MOST_IN_STRIP))
        )
        paths.append(
            {"dots": "".join(dots), "mean": f"M{places.mean():.1f} {line - 7}v14" if len(side) else ""}
        )
    return paths


def profile_map(features: np.ndarray) -> dict[str, Any] | None:
    """Two principal components on one scale: each dot's replicate, x and y, and their ``shares``."""
    if min(features.shape) < 3 or not np.ptp(features, axis=0).any():
        return None
    pca = PCA(2, random_state=0)
    places = pca.fit_transform(features)
    places -= (places.min(axis=0) + places.max(axis=0)) / 2
    places /= np.max(np.abs(places) / _MAP_REACH)
    rows = _thinned(np.arange(len(places)), _MOST_ON_MAP)
    dots = zip(rows.tolist(), *places[rows].round(1).T.tolist(), strict=True)
    return {"dots": list(dots), "shares": pca.explained_variance_ratio_.tolist()}


def _thinned(values: np.ndarray, most: int) -> np.ndarray:
    return values[np.linspace(0, len(values) - 1, min(most, len(values))).round().astype(int)]
