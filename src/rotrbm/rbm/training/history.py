"""What is recorded of each epoch."""

import math
from typing import Any

import numpy as np


def transition_matrix(before: np.ndarray, after: np.ndarray, n_orientations: int) -> np.ndarray:
    """Entry (s, t) counts the images that went from orientation s to orientation t."""
    pairs = np.asarray(before) * n_orientations + np.asarray(after)
    return np.bincount(pairs, minlength=n_orientations**2).reshape(n_orientations, n_orientations)


def balance(counts: np.ndarray) -> float:
    """The entropy of a histogram over its maximum: 1 if flat, 0 if one bin has everything."""
    shares = counts[counts > 0] / counts.sum()
    return float(np.sum(shares * np.log(1 / shares)) / math.log(len(counts))) if len(counts) > 1 else 1.0


def orientation_record(before: np.ndarray | None, after: np.ndarray, n_orientations: int) -> dict[str, Any]:
    """Section V-C's measures. ``before`` is ``None`` if there is nothing new to compare."""
    counts = np.bincount(after, minlength=n_orientations)
    return {
        "change_probability": math.nan if before is None else float(np.mean(before != after)),
        "transitions": None if before is None else transition_matrix(before, after, n_orientations).tolist(),
        "orientation_balance": balance(counts),
        "orientation_counts": counts.tolist(),
    }
