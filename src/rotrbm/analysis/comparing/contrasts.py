"""Which groups are set against which, what the tests make of each pair, and how to say it."""

import itertools
import math
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np
import pandas as pd

from ...images import as_columns
from ..measuring.measurements import in_words
from . import permutation

LEVEL = 0.05
_RELABELLINGS = 20_000
# With many contrasts, the smallest p must stay well under the level once it is adjusted.
_RELABELLINGS_EACH = 200
_MOST_NAMED = 3
_USUAL_NOUNS = "field well folder stack image slide plate sample animal patient donor"


class Profiles(NamedTuple):
    """Each replicate's group, its measures and its mean features."""

    groups: np.ndarray
    measures: pd.DataFrame
    features: np.ndarray


class Difference(NamedTuple):
    """One row of the table of differences, with the two sides' means. What is unknown is NaN."""

    measure: str
    effect: float = np.nan
    p: float = np.nan
    p_adjusted: float = np.nan
    mean: float = np.nan
    reference_mean: float = np.nan

    @property
    def found(self) -> bool:
        return self.p_adjusted < LEVEL


class Contrast(NamedTuple):
    """A ``group`` against its ``reference``. ``sides`` has the numbers of the replicates of both."""

    group: str
    reference: str
    sides: tuple[np.ndarray, np.ndarray]
    features: Difference
    #: The clearest first.
    measures: list[Difference]
    #: The smallest adjusted p that these numbers of replicates allow, or NaN if one side has too few to test.
    floor: float

    @property
    def found(self) -> list[Difference]:
        return [one for one in self.measures if one.found]


def find_contrasts(profiles: Profiles, control: str | None, seed: int) -> list[Contrast]:
    """Without a control, the second of two groups meets the first, and each of several meets the rest."""
    groups = profiles.groups
    levels = pd.unique(groups)
    testable = _testable(groups)
    pair = levels if len(levels) == 2 else pd.unique(groups[testable])
    if control is None and len(pair) == 2:
        control = pair[0]
    sides = {}
    for level in levels[levels != control]:
        others = groups == control if control else testable & (groups != level)
        sides[level] = np.flatnonzero(groups == level), np.flatnonzero(others)
    count = sum(min(map(len, both)) > 1 for both in sides.values())
    rng = np.random.default_rng(seed)
    reference = control or "the other groups"
    return [
        Contrast(name, reference, both, *_test(profiles, both, count, rng)) for name, both in sides.items()
    ]


def overall(profiles: Profiles, seed: int) -> Difference | None:
    """Whether any of three or more groups differ. The effect is the root mean square of the pairs'."""
    testable = _testable(profiles.groups)
    features = profiles.features[testable]
    numbers, levels = pd.factorize(profiles.groups[testable])
    if len(levels) < 3:
        return None
    p = permutation.any_group(features, numbers, _RELABELLINGS, np.random.default_rng(seed))
    pairs = itertools.combinations([features[numbers == k] for k in range(len(levels))], 2)
    effect = np.sqrt(np.mean([permutation.separation(*pair) ** 2 for pair in pairs]))
    return Difference("features", float(effect), p, p)


def _testable(groups: np.ndarray) -> np.ndarray:
    return pd.Series(groups).duplicated(keep=False).to_numpy()


def _test(
    profiles: Profiles, sides: tuple[np.ndarray, np.ndarray], count: int, rng: np.random.Generator
) -> tuple[Difference, list[Difference], float]:
    """``count`` contrasts are tested in all, and Bonferroni's factor adjusts for that."""
    table = pd.DataFrame(np.nan, profiles.measures.columns, Difference._fields[1:])
    table["mean"], table["reference_mean"] = (profiles.measures.iloc[side].mean() for side in sides)
    whole = Difference("features")
    floor = np.nan
    if min(map(len, sides)) > 1:
        size = len(sides[0])
        features = profiles.features[np.concatenate(sides)]
        measures = profiles.measures.iloc[np.concatenate(sides)]
        # A replicate without a measurement gets the mean of both sides, which favours neither.
        values = measures.fillna(measures.mean()).fillna(0).to_numpy()
        tested = permutation.two_groups(
            features, values, size, max(_RELABELLINGS, _RELABELLINGS_EACH * count), rng
        )
        table["effect"] = permutation.cohens_d(values[:size], values[size:])
        table["p"] = tested.p
        table["p_adjusted"] = np.minimum(count * tested.adjusted, 1)
        distance = permutation.separation(features[:size], features[size:])
        whole = Difference("features", distance, tested.features, min(count * tested.features, 1))
        floor = min(count * permutation.smallest_p(*map(len, sides)), 1)
    table = table.sort_values(["p_adjusted", "effect"], ascending=[True, False], key=abs)
    return whole, [Difference(*row) for row in table.itertuples()], floor


@dataclass(frozen=True)
class Verdict:
    """``noun`` is the word for a replicate, ``units`` are the measures', and ``clusters`` describes each."""

    noun: str
    units: dict[str, str]
    clusters: dict[str, str]
    contrasts: list[Contrast]
    overall: Difference | None

    @property
    def nouns(self) -> str:
        """The noun may be any heading of the user's, so only the usual ones are trusted to take an s."""
        return f"{self.noun.lower()}s" if self.noun.lower() in _USUAL_NOUNS.split() else "replicates"

    @property
    def differ(self) -> bool | None:
        """None if there are too few replicates to tell."""
        if np.any(self.table()["p_adjusted"] < LEVEL):
            return True
        return False if any(one.floor < LEVEL for one in self.contrasts) else None

    def table(self) -> dict[str, np.ndarray]:
        rows = [] if self.overall is None else [("", *self.overall)]
        rows += [(pair.group, *one) for pair in self.contrasts for one in (pair.features, *pair.measures)]
        table = pd.DataFrame(rows, columns=["group", *Difference._fields]).round({"effect": 4})
        return as_columns(table[["measure", "group", "effect", "p", "p_adjusted"]])

    def headline(self) -> str:
        if len(self.contrasts) == 1:
            return self.sentence(self.contrasts[0])
        test = "" if self.overall is None else f" (all groups at once: {p_is(self.overall.p)})"
        if self.differ is None:
            return f"There are too few {self.nouns} to tell whether the groups differ{test}."
        if not self.differ:
            return f"No difference was found between the groups{test}."
        if self.overall is None or self.overall.found:
            return f"The groups differ{test}."
        return f"Some groups differ, though not clearly as a whole{test}."

    def sentence(self, contrast: Contrast) -> str:
        claim = f"{contrast.group} differs from {contrast.reference}"
        sizes = f"{len(contrast.sides[0]):,} against {len(contrast.sides[1]):,}"
        evidence = f"({p_is(contrast.features.p_adjusted)}; {sizes} {self.nouns})"
        if not contrast.floor < LEVEL:
            count = max(1, sum(not math.isnan(one.floor) for one in self.contrasts))
            needed = next(n for n in itertools.count(2) if count * permutation.smallest_p(n, n) < LEVEL)
            reason = "allow no test" if math.isnan(contrast.floor) else f"cannot give a p under {LEVEL}"
            return (
                f"There are too few {self.nouns} to tell whether {claim}: {sizes} {reason}. "
                f"It takes at least {needed} in each group."
            )
        if contrast.features.found:
            return f"{claim} {evidence}."
        if contrast.found:
            share = f"{len(contrast.found)} of {len(contrast.measures)} measures"
            return f"{claim} in {share}, though not clearly as a whole {evidence}."
        return f"No difference was found between {contrast.group} and {contrast.reference} {evidence}."

    def text(self) -> str:
        """The verdict, and under each group its clearest measurements and clusters."""
        lines = [self.headline()] if len(self.contrasts) > 1 else []
        for contrast in self.contrasts:
            lines += ["", self.sentence(contrast), *(f"  {line}" for line in self.details(contrast))]
        if self.differ is False:
            lines += ["", self.caveat()]
        return "\n".join(lines).strip()

    def details(self, contrast: Contrast) -> list[str]:
        shares = [one for one in contrast.found if one.measure in self.clusters]
        plain = [one for one in contrast.found if one.measure not in self.clusters]
        lines = [self._detail(one) for one in plain[:_MOST_NAMED] + shares[:_MOST_NAMED]]
        if len(contrast.found) > len(lines):
            lines.append(f"and {len(contrast.found) - len(lines)} more")
        if contrast.features.found and not lines:
            lines.append("No single measure is clear, once p is adjusted for their number. The nearest are:")
            lines += map(self._detail, contrast.measures[:_MOST_NAMED])
        return lines

    def caveat(self) -> str:
        return f"That does not show them to be alike: a small difference takes more {self.nouns} to find."

    def name(self, measure: str) -> str:
        return f"share in {in_words(measure)}" if measure in self.clusters else in_words(measure)

    def amount(self, measure: str, value: float) -> str:
        if math.isnan(value):
            return "–"
        if measure in self.clusters:
            return f"{value:.1%}"
        digits = f"{value:,.0f}" if abs(value) >= 100 else f"{value:#.3g}".rstrip(".")
        return f"{digits} {self.units.get(measure, '')}".rstrip()

    def change(self, one: Difference) -> str:
        """The group's mean beside the reference's: in points for a share, and otherwise in percent."""
        shift = one.mean - one.reference_mean
        if math.isnan(shift):
            return "–"
        if one.measure in self.clusters:
            return f"{100 * shift:+.1f} points"
        if one.reference_mean <= 0 or one.mean < 0:  # a ratio would mean nothing
            return f"{shift:+.3g}"
        ratio = shift / one.reference_mean
        return f"{ratio:+,.0%}" if abs(ratio) >= 0.1 else f"{ratio:+.1%}"

    def _detail(self, one: Difference) -> str:
        amounts = " against ".join(self.amount(one.measure, mean) for mean in (one.mean, one.reference_mean))
        members = f"; its images: {self.clusters[one.measure]}" if one.measure in self.clusters else ""
        return f"{self.name(one.measure)}: {amounts} ({self.change(one)}, {p_is(one.p_adjusted)}){members}"


def p_text(p: float) -> str:
    if math.isnan(p):
        return "–"
    if p < 0.001:
        return "< 0.001"
    return f"{p:.3f}" if p < 0.1 else f"{p:.2f}"


def p_is(p: float) -> str:
    return f"p {p_text(p)}" if p < 0.001 else f"p = {p_text(p)}"
