"""In words, which measurements set each cluster or label apart. These describe a set, and test nothing."""

from collections.abc import Mapping

import numpy as np
from scipy.stats import rankdata

from .measurements import in_words, measured_names, unit_of

_MOST_TRAITS, _MOST_MEDIANS = 3, 8
_LEAST_EFFECT = 0.35  # Cliff's delta: a member is above a non-member in two pairs of three
_LEAST_DEVIATIONS = 2.5  # from what a random group of that size would show
_LEAST_SHARE = 0.05
_SAME = 0.9  # the rank correlation at which two measurements say one thing
_COMPARATIVES = {
    "area": ("smaller", "larger"),
    "major_axis": ("shorter", "longer"),
    "minor_axis": ("narrower", "wider"),
    "eccentricity": ("rounder", "more elongated"),
    "solidity": ("more irregular", "more convex"),
    "total": ("less signal", "more signal"),
    "mean": ("darker", "brighter"),
}


class Traits:
    """The ``columns`` of ``measure`` beside a group for each row. Rows whose group is "" are left out."""

    def __init__(self, columns: Mapping[str, np.ndarray], groups: np.ndarray) -> None:
        known = groups.astype(str) != ""
        self.groups, self._codes = np.unique(groups[known], return_inverse=True)
        self._names, self._columns = measured_names(columns), columns
        self._values = np.stack([columns[name][known].astype(float) for name in self._names])
        self._at_edge = columns["touches_edge"][known] if "touches_edge" in columns else None
        # Ranks are not swayed by a few wild objects. They are centred, and a missing one is in the middle.
        counts = np.isfinite(self._values).sum(axis=1, keepdims=True)
        ranks = rankdata(self._values, axis=1, nan_policy="omit")
        self._ranks = np.nan_to_num(ranks - (counts + 1) / 2)
        self.sizes = np.bincount(self._codes)
        self._sums = np.array([np.bincount(self._codes, ranks) for ranks in self._ranks])
        self._squares = np.maximum(np.square(self._ranks).sum(axis=1), 1e-12)

    def shares(self) -> dict[str, float]:
        """How much of each measurement's variation in rank lies between the groups, most first."""
        between = np.sum(self._sums**2 / self.sizes, axis=1) / self._squares
        by_chance = (len(self.groups) - 1) / max(len(self._codes) - 1, 1)
        shares = np.maximum(between - by_chance, 0) / max(1 - by_chance, 1e-12)
        return {self._names[k]: float(shares[k]) for k in np.argsort(-shares, kind="stable")}

    def summary(self, noun: str) -> str:
        """A few sentences on what tells the groups apart. ``noun`` is what they are, as in "labels"."""
        (best, share), *rest = self.shares().items()
        if share < _LEAST_SHARE:
            return f"No single measurement sets the {noun} apart."
        text = (
            f"The {noun} differ most in the {in_words(best)}: they account for {share:.0%} of its variation."
        )
        if len(self.groups) <= _MOST_MEDIANS:
            values = self._values[self._names.index(best)]
            medians = [_median(values[self._codes == code]) for code in range(len(self.groups))]
            listed = [f"{self._amount(best, medians[k])} in {self.groups[k]}" for k in np.argsort(medians)]
            text += f" Its median is {_listed(listed)}."
        others = [f"the {in_words(name)} ({share:.0%})" for name, share in rest[:2] if share >= _LEAST_SHARE]
        return text + (f" Next come{'s' * (len(others) == 1)} {_listed(others)}." if others else "")

    def phrases(self, medians: bool = True) -> list[str]:
        """For each of ``groups``, how it differs from the rest, by default with the ``medians`` of both."""
        found = (self._traits(code) for code in range(len(self.groups)))
        return [
            ", ".join(f"{words} ({figures})" if medians else words for words, figures in traits)
            or "no measurement stands out"
            for traits in found
        ]

    def _traits(self, code: int) -> list[tuple[str, str]]:
        n, size, members = len(self._codes), int(self.sizes[code]), self._codes == code
        if size == n:
            return []
        effects = 2 * self._sums[:, code] / (size * (n - size))
        by_chance = 2 * np.sqrt(self._squares / (size * (n - size) * n * (n - 1)))
        clear = np.abs(effects) >= np.maximum(_LEAST_EFFECT, _LEAST_DEVIATIONS * by_chance)
        chosen: list[int] = []
        for k in np.argsort(-np.abs(effects), kind="stable"):
            alike = self._ranks[chosen] @ self._ranks[k] / np.sqrt(self._squares[chosen] * self._squares[k])
            if clear[k] and len(chosen) < _MOST_TRAITS and np.all(np.abs(alike) < _SAME):
                chosen.append(k)
        traits = [self._trait(k, members, bool(effects[k] > 0)) for k in chosen]
        if (edge := self._at_edge) is not None and edge[members].mean() > max(0.5, 2 * edge[~members].mean()):
            traits.insert(0, ("cut by the field's edge", f"{edge[members].mean():.0%} of them"))
        return traits

    def _trait(self, k: int, members: np.ndarray, higher: bool) -> tuple[str, str]:
        name = self._names[k]
        kind, channel = (name, "") if name in _COMPARATIVES else name.split("_", 1)
        own, others = _median(self._values[k, members]), _median(self._values[k, ~members])
        words = _COMPARATIVES[kind][higher]
        if channel:
            several = sum(other.startswith("mean_") for other in self._names) > 1
            words += f" in channel {channel}" if several or not channel.isdecimal() else ""
        return words, f"{kind.replace('_', ' ')} {number(own)} against {self._amount(name, others)}"

    def _amount(self, name: str, value: float) -> str:
        return f"{number(value)} {unit_of(name, self._columns)}".rstrip()


def number(value: float) -> str:
    """Three significant digits, without an exponent unless the number is tiny."""
    return f"{float(f'{value:.3g}'):,.0f}" if abs(value) >= 100 else f"{value:.3g}"


def _median(values: np.ndarray) -> float:
    known = values[np.isfinite(values)]
    return float(np.median(known)) if len(known) else np.nan


def _listed(items: list[str]) -> str:
    return " and ".join(filter(None, [", ".join(items[:-1]), items[-1]]))
