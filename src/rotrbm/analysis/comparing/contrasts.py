"""Which groups are set against which."""

from collections.abc import Iterator
from typing import NamedTuple

import numpy as np
import pandas as pd
from scipy.stats import rankdata

from .replicates import Replicates

LEVEL = 0.05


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
    #: The dose at which a response turns back, and its ``x``. They are NaN if it does not.
    peak: float = np.nan
    peak_x: float = np.nan
    #: The effects of position that this test allowed for, beyond those of the whole plate.
    position: tuple[str, ...] = ()
    #: The measures, or "features", that differ by no more than crowding can explain.
    crowded: tuple[str, ...] = ()

    @property
    def sides(self) -> tuple[np.ndarray, np.ndarray]:
        """The replicates of the group and of the reference, or of the highest or peak dose and the lowest."""
        if not self.is_trend:
            return self.rows[self.x == 1], self.rows[self.x == 0]
        top = self.x.max() if np.isnan(self.peak_x) else self.peak_x
        return self.rows[self.x == top], self.rows[self.x == self.x.min()]

    @property
    def found(self) -> list[Difference]:
        return [one for one in self.measures if one.found]

    @property
    def p(self) -> float:
        """The smallest adjusted p, of the features or of a measure."""
        return float(np.fmin.reduce([one.p_adjusted for one in (self.features, *self.measures)]))


def pairs(replicates: Replicates) -> Iterator[Contrast]:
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
