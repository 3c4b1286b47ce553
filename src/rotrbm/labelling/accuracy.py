"""How good the classifier is, from the images that were drawn at random.

Such an image is shown without a guess, and is scored by the guess that the classifier made before the image
had a label. Suggested images would give too low a figure, and confirmed ones too high a figure.
"""

from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np

_Z = 1.96  # for an interval of 95%
_LEAST_CHECKS = 16
_MOST_POINTS = 8
#: A guess counts for the present accuracy if it was made with this share of the labels, or more.
_RECENT = 2 / 3
#: The latest guesses count in any case, up to half of all. With fewer, no interval could lie above 90%.
_ENOUGH_CHECKS = 40
#: Labelling may stop if the whole interval is above this,
_GOOD_ENOUGH = 0.9
#: or if, among at least this many checks, the later ones are no better than those before.
_LEAST_FOR_PLATEAU = 96


class Check(NamedTuple):
    """A random image that has been labelled."""

    #: How many labels there were when the classifier made its guess.
    n_labels: int
    right: bool


def wilson_interval(right: np.ndarray) -> tuple[float, float]:
    """The 95% score interval for the share of true values in ``right`` (Wilson 1927)."""
    n = len(right)
    share = right.mean()
    centre = (share + _Z**2 / (2 * n)) / (1 + _Z**2 / n)
    half_width = _Z * np.sqrt(share * (1 - share) / n + _Z**2 / (4 * n**2)) / (1 + _Z**2 / n)
    return max(0.0, float(centre - half_width)), min(1.0, float(centre + half_width))


def assess(checks: Sequence[Check]) -> dict[str, Any]:
    """Plain JSON values: the present accuracy, the learning curve, and a ``verdict`` on going on.

    The verdict is "unknown", "rising", "unclear", or one of the two reasons to stop, "good" and "flat".
    """
    if len(checks) < _LEAST_CHECKS:
        return {"verdict": "unknown", "needed": _LEAST_CHECKS - len(checks), "curve": []}
    in_order = sorted(checks, key=lambda check: check.n_labels)
    n_labels = np.array([check.n_labels for check in in_order])
    right = np.array([check.right for check in in_order])

    # An early guess is a worse classifier's. Which guesses count does not depend on which were right.
    n_recent = int(np.sum(n_labels >= _RECENT * n_labels[-1]))
    n_recent = max(n_recent, _LEAST_CHECKS, min(_ENOUGH_CHECKS, len(right) // 2))
    present = _point(n_labels[-n_recent:], right[-n_recent:])

    parts = np.array_split(np.arange(len(right)), min(_MOST_POINTS, len(right) // _LEAST_CHECKS))
    curve = [_point(n_labels[part], right[part]) for part in parts]
    return present | {"verdict": _verdict(right, present["low"]), "curve": curve}


def _point(n_labels: np.ndarray, right: np.ndarray) -> dict[str, Any]:
    low, high = wilson_interval(right)
    return {
        "labels": int(np.median(n_labels)),
        "checks": len(right),
        "accuracy": float(right.mean()),
        "low": low,
        "high": high,
    }


def _verdict(right: np.ndarray, low: float) -> str:
    if low >= _GOOD_ENOUGH:
        return "good"
    # The first quarter is left out, or the steep start of every curve would count as a rise for ever.
    earlier = right[len(right) // 4 : len(right) // 2]
    later = right[len(right) // 2 :]
    standard_error = np.sqrt(earlier.var() / len(earlier) + later.var() / len(later))
    if later.mean() - earlier.mean() > standard_error:
        return "rising"
    return "flat" if len(right) >= _LEAST_FOR_PLATEAU else "unclear"
