"""Which images to show for a comparison's groups and clusters."""

import numpy as np

from ..exploring.pictures import typical_first
from .contrasts import Contrast
from .profiles import Profiles

_N_TELLING, _N_TYPICAL = 12, 4
_MOST_CANDIDATES = 10_000


def most_telling(
    contrast: Contrast, profiles: Profiles, features: np.ndarray, rng: np.random.Generator
) -> tuple[np.ndarray, ...]:
    """Of each side, the images furthest along the line from the other side's mean to its own.

    Replicates take turns, so that one odd field cannot fill the row.
    """
    if not all(map(len, contrast.sides)):
        return ()
    own, other = (profiles.features[side].mean(axis=0) for side in contrast.sides)
    owners, chosen = profiles.replicates.of_image, []
    for side, direction in zip(contrast.sides, (own - other, other - own), strict=True):
        rows = _sample(np.flatnonzero(np.isin(owners, side)), rng)
        rows = rows[np.argsort(features[rows] @ -direction.astype(np.float32), kind="stable")]
        by_owner = np.argsort(owners[rows], kind="stable")
        turns = np.arange(len(rows)) - np.searchsorted(owners[rows][by_owner], owners[rows][by_owner])
        chosen.append(rows[by_owner[np.lexsort((by_owner, turns))[:_N_TELLING]]])
    return tuple(chosen)


def most_typical(
    clusters: np.ndarray, features: np.ndarray, rng: np.random.Generator
) -> dict[str, np.ndarray]:
    members = {k: _sample(np.flatnonzero(clusters == k), rng) for k in np.unique(clusters).tolist()}
    return {
        f"cluster_{k}": rows[typical_first(features[rows], clusters[rows])[:_N_TYPICAL]]
        for k, rows in members.items()
    }


def _sample(rows: np.ndarray, rng: np.random.Generator) -> np.ndarray:
    return np.sort(rng.permutation(rows)[:_MOST_CANDIDATES])
