"""What the tests make of each contrast, once position and crowding are allowed for."""

from typing import NamedTuple

import numpy as np
import pandas as pd
from scipy.special import expit

from .contrasts import LEVEL, Contrast, Difference, pairs
from .crowding import COUNT, Crowding, differ_in_density
from .position import Position, Term
from .replicates import Profiles, Replicates
from .statistics import permutation
from .statistics.curves import find_peak
from .statistics.regression import centred, residuals_of, slopes_of

_RELABELLINGS = 20_000
# With many contrasts, the smallest p must stay well under the level once it is adjusted.
_RELABELLINGS_EACH = 200
_RELABELLINGS_OF_ALL = 2_000
#: The share of a dose series' level that is kept for responses which no straight trend fits.
_SHAPES_SHARE = 0.1
_RELABELLINGS_OF_SHAPES = 100_000
_RELABELLINGS_EACH_SHAPE = 50
#: The widths of the bumps that are tried, in steps of the dose.
_BUMPS = (0.8, 2.0)
_MOST_ECHOES = 3


class Nuisances(NamedTuple):
    """What makes wells differ beside their treatment."""

    position: Position
    crowding: Crowding | None = None


def find_contrasts(
    replicates: Replicates, raw: Profiles, normalised: Profiles, seed: int, nuisances: Nuisances | None = None
) -> list[Contrast]:
    """Test each contrast. Bonferroni's factor adjusts for their number.

    Effects and means come from the ``normalised`` profiles. The tests take the ``raw`` ones and compare
    within each plate, since normalising makes a plate's controls look more alike than they are. For the same
    reason, position enters them as covariates.
    """
    contrasts = list(pairs(replicates))
    blocks = replicates.blocks
    testable = [permutation.can_test(one.x, pd.factorize(blocks[one.rows])[0]) for one in contrasts]
    nuisances = nuisances or Nuisances(Position(replicates, raw))
    tester = _Tester(replicates, raw, nuisances, sum(testable), np.random.default_rng(seed))
    results = []
    for contrast, is_testable in zip(contrasts, testable, strict=True):
        p: np.ndarray | float = np.nan
        adjusted: np.ndarray | float = np.nan
        if is_testable:
            contrast, p, adjusted = tester.test(contrast)
        table = _effects(contrast, normalised).assign(p=p, p_adjusted=adjusted)
        clearest = table.iloc[1:].sort_values(["p_adjusted", "effect"], ascending=[True, False], key=abs)
        whole = Difference("features", *table.iloc[0])
        results.append(
            contrast._replace(features=whole, measures=tuple(map(Difference._make, clearest.itertuples())))
        )
    return results


class _Tester:
    """The tests of one experiment's ``count`` contrasts."""

    def __init__(
        self,
        replicates: Replicates,
        raw: Profiles,
        nuisances: Nuisances,
        count: int,
        rng: np.random.Generator,
    ) -> None:
        self.replicates = replicates
        self.blocks = replicates.blocks
        self.raw = raw
        self.values = raw.matrix()
        self.names = np.array(["features", *raw.measures.columns])
        self.width = raw.measures.shape[1]
        self.position, self.crowding = nuisances
        self.count = count
        self.rng = rng

    def test(self, contrast: Contrast) -> tuple[Contrast, np.ndarray, np.ndarray]:
        """The contrast with what its test has shown, and each p, alone and adjusted."""
        shapes = _shapes(contrast)
        factor = self.count / (1 - _SHAPES_SHARE) if len(shapes) else self.count
        most = max(_RELABELLINGS, _RELABELLINGS_EACH * self.count)
        floor = factor * permutation.smallest_p(contrast.x, pd.factorize(self.blocks[contrast.rows])[0])
        contrast, tested = self._guarded(contrast._replace(floor=floor), contrast.x, factor, most)
        if not len(shapes):
            return contrast, tested.p, tested.adjusted

        shape, clearest = self._best_shape(contrast.rows, shapes)
        # The shape was chosen from the data, which Bonferroni's factor allows for.
        factor = self.count * len(shapes) / _SHAPES_SHARE
        values = self.values[contrast.rows]
        is_open = not (tested.adjusted < LEVEL).any()
        if is_open and self._test(contrast.rows, shape, values, [], factor, 1).welch < LEVEL:
            most = max(_RELABELLINGS_OF_SHAPES, round(_RELABELLINGS_EACH_SHAPE * factor))
            contrast, other = self._guarded(contrast, shape, factor, most)
            p = np.fmin(tested.p, len(shapes) * other.p)
            tested = tested._replace(p=p, adjusted=np.fmin(tested.adjusted, other.adjusted))
        doses = self.replicates.table["dose"].to_numpy()[contrast.rows]
        if (tested.adjusted < LEVEL).any() and np.isfinite(peak := find_peak(doses, clearest)):
            contrast = contrast._replace(peak=peak, peak_x=contrast.x[doses == peak][0])
        return contrast, tested.p, tested.adjusted

    def _guarded(
        self, contrast: Contrast, x: np.ndarray, factor: float, most: int
    ) -> tuple[Contrast, permutation.Tested]:
        """The test of ``x``. A finding is tested again, without what position or crowding may explain."""
        rows = contrast.rows
        values = self.values[rows]
        terms: list[Term] = []
        tested = self._test(rows, x, values, terms, factor, most)
        while tested.welch < LEVEL and len(terms) < _MOST_ECHOES:
            echo = self.position.echo(rows, x, self._finding(rows, x, terms, tested), terms)
            if echo is None:
                break
            terms.append(echo)
            tested = self._no_clearer(tested, self._test(rows, x, values, terms, factor, most))

        was_found = (tested.adjusted < LEVEL) & (self.names != COUNT)
        if self.crowding is not None and was_found.any():
            counts = self._slopes(rows, x, terms, self.raw.measures[[COUNT]].to_numpy(float)[rows])
            ends = self.raw.measures[COUNT].iloc[rows].mean() + counts * (
                np.array([x.min(), x.max()]) - x.mean()
            )
            if differ_in_density(*ends):
                closer = self._slopes(rows, x, terms, self.crowding.closeness[rows])
                explained = self.crowding.explained(self._slopes(rows, x, terms, values), closer)
                again = self._test(rows, x, values - np.outer(x, explained), terms, factor, most)
                tested = self._no_clearer(tested, again)
        return contrast._replace(
            welch=np.fmin(contrast.welch, tested.welch),
            position=tuple(dict.fromkeys([*contrast.position, *(term.kind for term in terms)])),
            crowded=(*contrast.crowded, *self.names[was_found & ~(tested.adjusted < LEVEL)].tolist()),
        ), tested

    def _test(
        self, rows: np.ndarray, x: np.ndarray, values: np.ndarray, terms: list[Term], factor: float, most: int
    ) -> permutation.Tested:
        measures, features = np.hsplit(values, [self.width])
        if self.replicates.is_positive[rows].any():  # the score was fitted to tell these two apart
            measures = np.where(self.names[1:] == "score", np.nan, measures)
        blocks = pd.factorize(self.blocks[rows])[0]
        covariates = self.position.covariates(terms)[rows]
        p, adjusted, welch = permutation.trend_test(x, blocks, features, measures, most, self.rng, covariates)
        return permutation.Tested(p, np.minimum(factor * adjusted, 1), factor * welch)

    @staticmethod
    def _no_clearer(first: permutation.Tested, second: permutation.Tested) -> permutation.Tested:
        """A second test is a second hurdle, and never a second chance."""
        p = np.maximum(first.p, second.p)
        adjusted = np.maximum(first.adjusted, second.adjusted)
        return permutation.Tested(p, adjusted, np.maximum(first.welch, second.welch))

    def _slopes(self, rows: np.ndarray, x: np.ndarray, terms: list[Term], values: np.ndarray) -> np.ndarray:
        return slopes_of(x, self.blocks[rows], values, self.position.covariates(terms)[rows])

    def _finding(
        self, rows: np.ndarray, x: np.ndarray, terms: list[Term], tested: permutation.Tested
    ) -> np.ndarray:
        """One value for each well of the experiment, which sums up what ``tested`` has found."""
        slopes = self._slopes(rows, x, terms, self.values[rows])
        along = self.values[:, self.width :] @ slopes[self.width :]
        rising = np.column_stack([along, self.values[:, : self.width] * np.sign(slopes[: self.width])])
        found = centred(rising[:, _leads(tested)], self.blocks)
        return np.nan_to_num(found / np.nanstd(found[rows], axis=0)).sum(axis=1)

    def _best_shape(self, rows: np.ndarray, shapes: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """The shape that fits some measure or the features' main component best, and those values."""
        covariates = self.position.covariates([])[rows]
        values = residuals_of(self.values[rows], self.blocks[rows], covariates)
        main = np.linalg.svd(values[:, self.width :], full_matrices=False)[0][:, :1]
        values = np.hstack([values[:, : self.width], main])
        left = residuals_of(shapes.T, self.blocks[rows], covariates)
        lengths = np.outer(np.linalg.norm(left, axis=0), np.linalg.norm(values, axis=0))
        fits = np.abs(left.T @ values) / lengths.clip(1e-300)
        shape, column = np.unravel_index(fits.argmax(), fits.shape)
        return shapes[shape], values[:, column]


def _leads(tested: permutation.Tested) -> np.ndarray:
    """What was found. Where the wells are too few for that, what Welch's test would lend to `overall`."""
    is_found = tested.adjusted < LEVEL
    return is_found if is_found.any() else tested.p == np.fmin.reduce(tested.p)


def _shapes(contrast: Contrast) -> np.ndarray:
    """A row for each step and each bump over the doses. Under four doses, a trend is all that can be seen."""
    steps = np.unique(contrast.x, return_inverse=True)[1]
    if not contrast.is_trend or steps.max() < 3:
        return np.empty((0, len(steps)))
    offsets = steps - np.arange(1, steps.max())[:, None]
    return np.vstack([expit(2 * offsets), *(np.exp(-np.square(offsets / width) / 2) for width in _BUMPS)])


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
