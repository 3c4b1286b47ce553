"""Which groups are set against which, and what the tests make of each pair."""

import itertools
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from . import permutation as _permutation
from .profiles import Profiles

LEVEL = 0.05
_RELABELLINGS = 20_000
# With many contrasts, the smallest p must stay well under the level once it is adjusted.
_RELABELLINGS_EACH = 200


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


@dataclass(frozen=True, eq=False)
class Contrast:
    """A ``group`` against its ``reference``, which is None for all the other groups together."""

    group: str
    reference: str | None
    #: The numbers of the group's replicates, and of the reference's.
    sides: tuple[np.ndarray, np.ndarray]
    features: Difference
    #: The clearest first.
    measures: list[Difference]
    #: The smallest adjusted p that these numbers of replicates allow, or NaN if one side has too few to test.
    floor: float

    @property
    def can_tell(self) -> bool:
        return self.floor < LEVEL

    @property
    def found(self) -> list[Difference]:
        return [one for one in self.measures if one.found]


def find_contrasts(profiles: Profiles, control: str | None, seed: int) -> list[Contrast]:
    """Without a control, the second of two groups meets the first, and each of several meets the rest."""
    groups, levels = profiles.replicates.groups, _testable(profiles)
    every = profiles.replicates.levels
    if control is None and len(pair := every if len(every) == 2 else levels) == 2:
        control = pair[0]
    sides = {
        level: (
            np.flatnonzero(groups == level),
            np.flatnonzero(groups == control if control else np.isin(groups, levels) & (groups != level)),
        )
        for level in every
        if level != control
    }
    count = sum(min(map(len, pair)) > 1 for pair in sides.values())
    rng = np.random.default_rng(seed)
    return [_contrast(profiles, level, control, pair, count, rng) for level, pair in sides.items()]


def overall(profiles: Profiles, seed: int) -> Difference | None:
    """Whether any of three or more groups differ. The effect is the root mean square of the pairs'."""
    groups, levels = profiles.replicates.groups, _testable(profiles)
    if len(levels) < 3:
        return None
    kept = np.isin(groups, levels)
    numbers = np.unique(groups[kept], return_inverse=True)[1]
    p = _permutation.any_group(profiles.features[kept], numbers, _RELABELLINGS, np.random.default_rng(seed))
    pairs = itertools.combinations([profiles.features[groups == level] for level in levels], 2)
    effect = np.sqrt(np.mean([_permutation.separation(*pair) ** 2 for pair in pairs]))
    return Difference("features", float(effect), p, p)


def replicates_needed(count: int) -> int:
    """How many in each of two groups let a difference show, when ``count`` contrasts are made."""
    return next(n for n in itertools.count(2) if count * _permutation.smallest_p(n, n) < LEVEL)


def _testable(profiles: Profiles) -> list[str]:
    replicates = profiles.replicates
    return [level for level in replicates.levels if np.sum(replicates.groups == level) > 1]


def _contrast(
    profiles: Profiles,
    group: str,
    reference: str | None,
    sides: tuple[np.ndarray, np.ndarray],
    count: int,
    rng: np.random.Generator,
) -> Contrast:
    """``count`` contrasts are tested in all, and Bonferroni's factor adjusts for that."""
    rows, size, names = np.concatenate(sides), len(sides[0]), list(profiles.measures)
    values = np.ma.masked_invalid(np.column_stack(list(profiles.measures.values()))[rows])
    means = [side.mean(axis=0).filled(np.nan).tolist() for side in (values[:size], values[size:])]
    if min(map(len, sides)) < 2:
        untested = [
            Difference(name, mean=a, reference_mean=b) for name, a, b in zip(names, *means, strict=True)
        ]
        return Contrast(group, reference, sides, Difference("features"), untested, np.nan)

    # A replicate without a measurement gets the mean of both sides, which favours neither.
    known = np.where(np.ma.getmaskarray(values), values.mean(axis=0).filled(0), values.data)
    features, most = profiles.features[rows], max(_RELABELLINGS, _RELABELLINGS_EACH * count)
    tested = _permutation.two_groups(features, known, size, most, rng)
    effects, adjusted = (
        _permutation.cohens_d(known[:size], known[size:]),
        np.minimum(count * tested.adjusted, 1),
    )
    columns = names, effects.tolist(), tested.p.tolist(), adjusted.tolist(), *means
    measures = [Difference(*row) for row in zip(*columns, strict=True)]
    measures.sort(key=lambda one: (one.p_adjusted, -abs(one.effect)))
    distance = _permutation.separation(features[:size], features[size:])
    whole = Difference("features", distance, tested.features, min(count * tested.features, 1))
    floor = min(count * _permutation.smallest_p(*map(len, sides)), 1)
    return Contrast(group, reference, sides, whole, measures, floor)
