"""In words, which measurements set each cluster or label apart. These describe a set, and test nothing."""

from collections.abc import Mapping

import numpy as np
import pandas as pd

from .measurements import in_words, kind_and_channel, measured_names, unit_of

_MOST_TRAITS = 3
_MOST_MEDIANS = 8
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
    "cell_area": ("smaller cells", "larger cells"),
    "nucleus_mean": ("darker nuclei", "brighter nuclei"),
    "nucleus_std": ("more even nuclei", "more uneven nuclei"),
    "cytoplasm_mean": ("darker cytoplasm", "brighter cytoplasm"),
    "ratio": ("more cytoplasmic", "more nuclear"),
}


class Traits:
    """The ``columns`` of ``measure`` beside a group for each row. Rows whose group is "" are left out."""

    def __init__(self, columns: Mapping[str, np.ndarray] | pd.DataFrame, groups: np.ndarray) -> None:
        grouped = np.asarray(groups).astype(str) != ""
        self._table = pd.DataFrame(columns)[grouped]
        self._values = self._table[measured_names(columns)].astype(float)
        self.groups, self._codes, self.sizes = np.unique(
            np.asarray(groups)[grouped], return_inverse=True, return_counts=True
        )
        # Ranks are not swayed by a few wild objects. They are centred, and a missing one is in the middle.
        ranks = self._values.rank()
        self._ranks = (ranks - ranks.mean()).fillna(0)
        self._sums = self._ranks.groupby(self._codes).sum()
        self._squares = (self._ranks**2).sum().clip(lower=1e-12)

    def shares(self) -> dict[str, float]:
        """How much of each measurement's variation in rank lies between the groups, most first."""
        between = (self._sums**2).div(self.sizes, axis=0).sum() / self._squares
        by_chance = (len(self.groups) - 1) / max(len(self._codes) - 1, 1)
        shares = (between - by_chance).clip(lower=0) / max(1 - by_chance, 1e-12)
        return shares.sort_values(ascending=False, kind="stable").to_dict()

    def summary(self, noun: str) -> str:
        """A few sentences on what tells the groups apart. ``noun`` is what they are, as in "labels"."""
        (best, share), *rest = self.shares().items()
        if share < _LEAST_SHARE:
            return f"No single measurement sets the {noun} apart."
        text = f"The {noun} differ most in the {in_words(best)}: "
        text += f"they account for {share:.0%} of its variation."
        if len(self.groups) <= _MOST_MEDIANS:
            medians = self._values[best].groupby(self._codes).median().sort_values()
            listed = [f"{self._amount(best, median)} in {self.groups[k]}" for k, median in medians.items()]
            text += f" Its median is {_listed(listed)}."
        others = [f"the {in_words(name)} ({share:.0%})" for name, share in rest[:2] if share >= _LEAST_SHARE]
        if others:
            text += f" Next {'comes' if len(others) == 1 else 'come'} {_listed(others)}."
        return text

    def phrases(self, medians: bool = True) -> list[str]:
        """For each of ``groups``, how it differs from the rest, by default with the ``medians`` of both."""
        phrases = []
        for code in range(len(self.groups)):
            traits = self._traits(code) if len(self.groups) > 1 else []
            parts = [f"{words} ({figures})" if medians else words for words, figures in traits]
            phrases.append(", ".join(parts) or "no measurement stands out")
        return phrases

    def _traits(self, code: int) -> list[tuple[str, str]]:
        members = self._codes == code
        n = len(members)
        pairs = float(members.sum() * (~members).sum())
        effects = 2 * self._sums.loc[code] / pairs
        by_chance = 2 * np.sqrt(self._squares / (pairs * n * (n - 1)))
        clear = effects.abs() >= np.maximum(_LEAST_EFFECT, _LEAST_DEVIATIONS * by_chance)
        chosen: list[str] = []
        for name in effects[clear].abs().sort_values(ascending=False, kind="stable").index:
            correlations = (self._ranks[name].corr(self._ranks[other]) for other in chosen)
            if len(chosen) < _MOST_TRAITS and all(abs(r) < _SAME for r in correlations):
                chosen.append(name)
        traits = [self._trait(name, members, effects[name] > 0) for name in chosen]
        at_edge = self._table.get("touches_edge")
        if at_edge is not None and at_edge[members].mean() > max(0.5, 2 * at_edge[~members].mean()):
            traits.insert(0, ("cut by the field's edge", f"{at_edge[members].mean():.0%} of them"))
        return traits

    def _trait(self, name: str, members: np.ndarray, is_higher: bool) -> tuple[str, str]:
        kind, channel = kind_and_channel(name)
        lower, higher = _COMPARATIVES[kind]
        words = higher if is_higher else lower
        n_channels = self._values.columns.str.startswith("mean_").sum()
        if channel and (n_channels > 1 or not channel.isdecimal()):
            words += f" in channel {channel}"
        own = number(self._values[name][members].median())
        rest = self._amount(name, self._values[name][~members].median())
        return words, f"{kind.replace('_', ' ')} {own} against {rest}"

    def _amount(self, name: str, value: float) -> str:
        return f"{number(value)} {unit_of(name, self._table)}".rstrip()


def number(value: float) -> str:
    """Three significant digits, without an exponent unless the number is tiny."""
    return f"{float(f'{value:.3g}'):,.0f}" if abs(value) >= 100 else f"{value:.3g}"


def _listed(items: list[str]) -> str:
    return " and ".join(filter(None, [", ".join(items[:-1]), items[-1]]))
