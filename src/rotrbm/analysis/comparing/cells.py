"""What a comparison takes from the single images: their noise, their order, and what carries their score."""

from collections import defaultdict

import numpy as np
import pandas as pd
from sklearn.utils import gen_batches

from ...images import Sliceable
from ..measuring.measurements import kind_and_channel, measured_names
from .contrasts import Contrast
from .hits import Noise
from .replicates import Profiles, Replicates
from .scoring import ROWS_AT_ONCE, Scored

_N_EXTREME = 12
#: Examples are picked from at most so many of a side's images.
_MOST_RANKED = 10_000
_COMPARTMENTS = {
    "": "shape",
    "total": "object",
    "mean": "object",
    "nucleus": "nucleus",
    "cytoplasm": "cytoplasm",
    "ratio": "nucleus to cytoplasm",
}
_LEAST_IMAGES = 20


def noise_of(scored: Scored, means: np.ndarray, features: Sliceable) -> Noise:
    replicates, scorer, scores, odds = scored
    if scores is not None:
        return Noise(scores, odds)
    owners = replicates.of_image
    squares = np.concatenate(
        [
            np.square((features[rows] - means[owners[rows]]) / scorer.spread).sum(axis=1)
            for rows in gen_batches(len(owners), ROWS_AT_ONCE)
        ]
    )
    counts = replicates.counts
    variances = replicates.mean(pd.DataFrame(squares))[0].to_numpy() * counts / (counts - 1).clip(1)
    return Noise(spread=scorer.spread, variances=variances)


def moved_to(scores: np.ndarray, of_wells: np.ndarray, replicates: Replicates) -> np.ndarray:
    """The images' scores, with the correction that their wells' have had."""
    corrections = of_wells - replicates.mean(pd.DataFrame(scores))[0].to_numpy()
    return scores + corrections[replicates.of_image]


def along_own_direction(replicates: Replicates, means: np.ndarray, features: Sliceable) -> np.ndarray:
    """How far each image lies towards its group's mean from the reference. Controls face all the others."""
    wells = pd.DataFrame(means)
    is_reference = replicates.is_negative | (replicates.control is None)
    directions = wells.groupby(replicates.groups).transform("mean") - wells[is_reference].mean()
    directions.loc[replicates.is_negative] = (wells.mean() - wells[is_reference].mean()).to_numpy()
    towards = directions.to_numpy(np.float32)
    parts = gen_batches(len(features), ROWS_AT_ONCE)
    return np.concatenate(
        [np.sum(features[rows] * towards[replicates.of_image[rows]], axis=1) for rows in parts]
    )


def examples_of(
    contrast: Contrast,
    profiles: Profiles,
    replicates: Replicates,
    features: Sliceable,
    rng: np.random.Generator,
) -> list[tuple[np.ndarray, np.ndarray]]:
    """Of each side, the images furthest along the line from the other side's mean, and random ones."""
    owners = replicates.of_image
    members = [np.flatnonzero(np.isin(owners, side)) for side in contrast.sides]
    if not all(map(len, members)):
        return []
    own, other = (np.nanmean(profiles.features[side], axis=0).astype(np.float32) for side in contrast.sides)
    chosen = []
    for rows, direction in zip(members, (own - other, other - own), strict=True):
        rows = rng.permutation(rows)[:_MOST_RANKED]
        ranked = rows[np.argsort(features[rows] @ -direction, kind="stable")]
        # Replicates take turns, so that one odd field cannot fill the row.
        turns = pd.Series(ranked).groupby(owners[ranked]).cumcount().to_numpy()
        chosen.append((ranked[np.argsort(turns, kind="stable")[:_N_EXTREME]], rows[: _N_EXTREME // 2]))
    return chosen


def carriers_of(
    replicates: Replicates, sample: np.ndarray, measured: pd.DataFrame, scores: np.ndarray
) -> pd.DataFrame:
    """How much of the variance of the images' ``scores`` each ``channel`` and ``compartment`` ``explains``.

    That is the adjusted R² of a regression on the ranks of that compartment's measurements alone. Related
    compartments explain the same variance, so the shares need not add up to 1. The highest comes first.
    ``measured`` is of the images in ``sample``.
    """
    # Only the controls count, since other drugs may change other things along with the score.
    wells = replicates.is_used & (replicates.is_negative | replicates.is_positive | (not replicates.positive))
    scores = np.where(wells[replicates.of_image], scores, np.nan)[sample]
    parts = defaultdict(list)
    for name in measured_names(measured):
        kind, channel = kind_and_channel(name)
        parts[channel, _COMPARTMENTS[kind.partition("_")[0] if channel else ""]].append(name)
    rows = []
    for (channel, compartment), names in parts.items():
        if compartment == "object" and (channel, "nucleus") in parts:  # the object is the nucleus
            continue
        values = measured[names].astype(float).dropna(axis="columns", how="all")
        known = np.isfinite(values).all(axis=1).to_numpy() & np.isfinite(scores)
        if known.sum() >= _LEAST_IMAGES and values.shape[1] and np.ptp(scores[known]):
            rows.append((channel, compartment, _explained(values[known], scores[known])))
    table = pd.DataFrame(rows, columns=["channel", "compartment", "explains"])
    return table.sort_values("explains", ascending=False, kind="stable", ignore_index=True)


def _explained(values: pd.DataFrame, scores: np.ndarray) -> float:
    # Cubics in the ranks follow the step that a score makes, and no outlier can tilt them.
    ranks = values.rank(pct=True).to_numpy() - 0.5
    basis = np.hstack([np.ones((len(ranks), 1)), ranks, ranks**2, ranks**3])
    weights, _, rank, _ = np.linalg.lstsq(basis, scores)
    left = np.sum(np.square(scores - basis @ weights)) / (len(scores) - rank)
    return round(max(1 - left / scores.var(ddof=1), 0), 4)
