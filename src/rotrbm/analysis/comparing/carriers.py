"""Which channels and compartments carry the score."""

from collections import defaultdict

import numpy as np
import pandas as pd

from ..measuring.measurements import kind_and_channel, measured_names

_COMPARTMENTS = {
    "": "shape",
    "total": "object",
    "mean": "object",
    "nucleus": "nucleus",
    "cytoplasm": "cytoplasm",
    "ratio": "nucleus to cytoplasm",
}
_LEAST_IMAGES = 20


def find_carriers(measured: pd.DataFrame, scores: np.ndarray) -> pd.DataFrame:
    """How much of the variance of the images' ``scores`` each ``channel`` and ``compartment`` ``explains``.

    That is the adjusted R² of a regression on the ranks of that compartment's measurements alone. Related
    compartments explain the same variance, so the shares need not add up to 1. The highest comes first.
    """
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
