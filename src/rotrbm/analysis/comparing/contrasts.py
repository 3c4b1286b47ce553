"""Which groups are set against which, and what the tests make of each pair."""

from collections.abc import Iterator
from typing import NamedTuple

import numpy as np
import pandas as pd
from scipy.stats import rankdata

from . import permutation
from .replicates import Replicates

LEVEL = 0.05
_RELABELLINGS = 20_000
# With many contrasts, the smallest p must stay well under the level once it is adjusted.
_RELABELLINGS_EACH = 200
_RELABELLINGS_OF_ALL = 2_000


class Profiles(NamedTuple):
    """Each replicate's measures and mean features. What a replicate without objects lacks is NaN."""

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
    """A ``group`` against its ``reference``, or over its doses."""

    group: str
    reference: str
    #: The replicates that are tested. Their ``x`` is 1 in the group and else 0, or the rank of the dose.
    rows: np.ndarray
    x: np.ndarray
    is_trend: bool
    features: Difference = Difference("features")
    #: The clearest first.
    measures: tuple[Difference, ...] = ()
    #: The smallest adjusted p that these numbers of replicates allow, or NaN if there are too few to test.
    floor: float = np.nan
    #: The smallest adjusted p of Welch's tests, which have no floor.
    welch: float = np.nan

    @property
    def sides(self) -> tuple[np.ndarray, np.ndarray]:
        """The replicates of the group and of the reference, or those of the highest and the lowest dose."""
        if not self.is_trend:
            return self.rows[self.x == 1], self.rows[self.x == 0]
        return self.rows[self.x == self.x.max()], self.rows[self.x == self.x.min()]

    @property
    def found(self) -> list[Difference]:
        return [one for one in self.measures if one.found]

    @property
    def p(self) -> float:
        """The smallest adjusted p, of the features or of a measure."""
        return float(np.fmin.reduce([one.p_adjusted for one in (self.features, *self.measures)]))


def find_contrasts(replicates: Replicates, raw: Profiles, normalised: Profiles, seed: int) -> list[Contrast]:
    """Test each contrast. Bonferroni's factor adjusts for their number.

    Effects and means come from the ``normalised`` profiles. The tests take the ``raw`` ones and compare
    within each plate, since normalising makes a plate's controls look more alike than they are.
    """
    contrasts = list(_pairs(replicates))
    plates = [pd.factorize(replicates.blocks[one.rows])[0] for one in contrasts]
    testable = [permutation.can_test(one.x, own) for one, own in zip(contrasts, plates, strict=True)]
    count = sum(testable)
    most = max(_RELABELLINGS, _RELABELLINGS_EACH * count)
    rng = np.random.default_rng(seed)
    results = []
    for contrast, own, is_testable in zip(contrasts, plates, testable, strict=True):
        table = _effects(contrast, normalised)
        if is_testable:
            measures = raw.measures.iloc[contrast.rows]
            if replicates.is_positive[contrast.rows].any():  # the score was fitted to tell these two apart
                measures = measures.assign(score=np.nan)
            features = raw.features[contrast.rows]
            tested = permutation.trend_test(contrast.x, own, features, measures.to_numpy(float), most, rng)
            table["p"] = tested.p
            table["p_adjusted"] = np.minimum(count * tested.adjusted, 1)
            floor = count * permutation.smallest_p(contrast.x, own)
            contrast = contrast._replace(floor=floor, welch=count * tested.welch)
        clearest = table.iloc[1:].sort_values(["p_adjusted", "effect"], ascending=[True, False], key=abs)
        whole = Difference("features", *table.iloc[0])
        results.append(
            contrast._replace(features=whole, measures=tuple(map(Difference._make, clearest.itertuples())))
        )
    return results


def overall(
    replicates: Replicates, raw: Profiles, normalised: Profiles, contrasts: list[Contrast], seed: int
) -> Difference | None:
    """Whether any of three or more groups differ in their features.

    This test decides the verdict only if the groups are too small for any contrast to, as triplicates are.
    Otherwise it would be a second chance of a false alarm, and so its adjusted p is at least the contrasts'.
    """
    kept = (replicates.counts > 0) & replicates.is_used
    kept[kept] = pd.Series(replicates.groups[kept]).duplicated(keep=False)
    numbers, levels = pd.factorize(replicates.groups[kept])
    tested = [one for one in contrasts if np.isfinite(one.floor)]
    if len(levels) < 3 or not tested or replicates.dose is not None:
        return None
    rng = np.random.default_rng(seed)
    p = permutation.any_group(numbers, replicates.blocks[kept], raw.features[kept], _RELABELLINGS_OF_ALL, rng)
    # Like any permutation test, that one is fooled by a small group that scatters more.
    p = min(max(p, min(one.welch for one in tested)), 1)
    deciding = [one.p for one in tested if one.floor < LEVEL]
    features = normalised.features[kept]
    effect = permutation.separation(*(features[numbers == k] for k in range(len(levels))))
    return Difference("features", effect, p, max(p, min(deciding, default=0)))


def _pairs(replicates: Replicates) -> Iterator[Contrast]:
    """Without a control, the second of two groups meets the first, and each of several meets the rest."""
    groups = replicates.groups
    blocks = replicates.blocks
    strata = replicates.strata
    is_used = replicates.is_used
    doses = replicates.table["dose"].to_numpy()
    has_company = pd.Series(groups).duplicated(keep=False).to_numpy()
    is_control = replicates.is_negative
    pair = replicates.levels if len(replicates.levels) == 2 else pd.unique(groups[has_company]).tolist()
    if replicates.control is None and replicates.dose is None and len(pair) == 2:
        is_control = groups == pair[0]
    for level in pd.unique(groups[is_used & ~is_control]):
        is_own = (groups == level) & is_used
        own_controls = is_control & is_used & np.isin(strata, strata[is_own])
        if len(set(doses[is_own & np.isfinite(doses)])) > 1:
            rows = np.flatnonzero(is_own | (own_controls & np.isin(blocks, blocks[is_own])))
            reference = "the lowest dose" if doses[rows].min() else "no dose"
            yield Contrast(level, reference, rows, rankdata(doses[rows]), is_trend=True)
            continue
        is_other = own_controls if is_control.any() else has_company & ~is_own
        reference = groups[is_other][0] if is_control.any() else "the other groups"
        # A plate that lacks one side says nothing of the difference.
        is_shared = np.isin(blocks, blocks[is_own]) & np.isin(blocks, blocks[is_other])
        rows = np.flatnonzero((is_own | is_other) & is_shared if is_shared.any() else is_own)
        yield Contrast(level, reference, rows, is_own[rows].astype(float), is_trend=False)


def _effects(contrast: Contrast, profiles: Profiles) -> pd.DataFrame:
    """A row for the features and one for each measure, with the fields of `Difference` but no p."""
    own, other = (profiles.measures.iloc[side] for side in contrast.sides)
    table = pd.DataFrame(np.nan, ["features", *own.columns], Difference._fields[1:])
    table["mean"] = own.mean()
    table["reference_mean"] = other.mean()
    table["effect"] = permutation.cohens_d(own, other)
    features = [profiles.features[side] for side in contrast.sides]
    table.loc["features", "effect"] = permutation.separation(
        *(side[np.isfinite(side[:, 0])] for side in features)
    )
    return table
