"""Tests of whether replicates' profiles follow their groups or doses. Each row of an array is a replicate.

A permutation test is exact if the replicates are exchangeable, whatever their distribution. They are not
exchangeable if one group's wells hold fewer cells or scatter more, and then the test errs most of the time.
Welch's test allows for that, but relies on a normal distribution. So each p is the larger of the two.

References
----------
P. Westfall and S. Young, Resampling-Based Multiple Testing, Wiley, 1993.
J. MacKinnon and H. White, "Some heteroskedasticity-consistent covariance matrix estimators with improved
finite sample properties", Journal of Econometrics 29, 1985.
"""

import itertools
import math
from collections.abc import Iterator
from typing import NamedTuple

import numpy as np
import pandas as pd
from scipy.spatial.distance import pdist
from scipy.special import fdtrc

from .regression import LEAST_VARIANCE, Line, centred, residuals_of

_BATCH_VALUES = 2**20
# Rounding must not put a relabelling below its own mirror image.
_TIE = 1e-5
# Wells of a few cells are skewed, which makes Welch's p a little too small. It is enlarged by this factor.
_SKEW_ALLOWANCE = 1.3


class Tested(NamedTuple):
    """The first entry of each array is for the features as a whole, and the others are for the measures."""

    p: np.ndarray
    #: The chance that any of these is under a level, when nothing differs, is at most that level.
    adjusted: np.ndarray
    #: The smallest adjusted p of Welch's tests alone.
    welch: float


def trend_test(
    x: np.ndarray,
    plates: np.ndarray,
    features: np.ndarray,
    measures: np.ndarray,
    most: int,
    rng: np.random.Generator,
    covariates: np.ndarray | None = None,
) -> Tested:
    """Test whether the profiles change with ``x``, within each plate.

    Parameters
    ----------
    x : ndarray of shape (n,)
        0 and 1 for two groups, or the ranks of doses.
    plates : ndarray of int, shape (n,)
        Numbered from 0.
    features, measures : ndarray of shape (n, d) and (n, m)
        NaN where a replicate has none. What too few replicates have is not tested, and its p is NaN.
    most : int
        With more possible relabellings than this, so many are drawn at random.
    covariates : ndarray of shape (n, k), optional
        What they explain is taken out of the profiles and of ``x``, and the residuals are permuted.
    """
    covariates = np.empty((len(x), 0)) if covariates is None else covariates
    features = _principal_axes(features, plates)
    measures = _standardised(measures, plates)
    varies = np.nan_to_num(measures).any(axis=0)
    welch = np.append(
        _welch_features(x, plates, covariates, features), _welch_measures(x, plates, covariates, measures)
    )
    welch = np.minimum(_SKEW_ALLOWANCE * welch, 1)
    welch_adjusted = np.fmin(welch, 1)
    welch_adjusted[1:][varies] = _holm(welch_adjusted[1:][varies])
    # Simes's rule joins the two questions, of the features and of the measures, into one.
    smaller, larger = sorted([welch_adjusted[0], welch_adjusted[1:].min(initial=1)])
    welch_joint = min(2 * smaller, larger)

    # A missing value becomes the mean of its plate, which favours no group.
    features, measures = (residuals_of(values, plates, covariates) for values in (features, measures))
    p, adjusted = _permute(Line(x, plates, covariates), features, measures, most, rng)
    adjusted = np.maximum(adjusted, welch_adjusted).clip(welch_joint)
    return Tested(np.maximum(p, welch), np.where(np.isnan(welch), np.nan, adjusted), welch_joint)


def any_group(
    groups: np.ndarray, plates: np.ndarray, features: np.ndarray, most: int, rng: np.random.Generator
) -> float:
    """The permutation p that any of the ``groups``, numbered from 0, differ: PERMANOVA within plates."""
    features = np.nan_to_num(_principal_axes(features, plates))
    sizes = np.bincount(groups)
    starts = np.cumsum(sizes) - sizes

    def scatter_between(labels: np.ndarray) -> float:
        sums = np.add.reduceat(features[np.argsort(labels)], starts)
        return float(np.square(sums).sum(axis=1) @ (1 / sizes))

    relabellings = itertools.chain.from_iterable(_relabellings(groups, plates, most, rng))
    null = np.array([scatter_between(labels) for labels in relabellings])
    return float(np.mean(null >= scatter_between(groups) * (1 - _TIE)))


def can_test(x: np.ndarray, plates: np.ndarray, covariates: np.ndarray | None = None) -> bool:
    """Whether there are enough replicates to estimate the noise on both sides."""
    # A side of one replicate has no degree of freedom, and two pairs give each side a half.
    return len(x) > 0 and bool(Line(x, plates, covariates).dof.min() > 0.4)


def smallest_p(x: np.ndarray, plates: np.ndarray) -> float:
    """What no data can get below. If ``x`` is symmetric, reversing it gives the same statistic."""
    x = centred(x, plates)
    blocks = [np.sort(x[plates == plate]) for plate in np.unique(plates)]
    symmetric = all(np.allclose(block, -block[::-1]) for block in blocks)
    count = math.prod(_count_arrangements(np.unique(block, return_counts=True)[1]) for block in blocks)
    return min((2 if symmetric else 1) / count, 1)


# Effects.


def cohens_d(values: pd.DataFrame, others: pd.DataFrame) -> pd.Series:
    """The difference of each column's means, in pooled standard deviations."""
    scatter = values.count() * values.var(ddof=0) + others.count() * others.var(ddof=0)
    spread = np.sqrt(scatter / (values.count() + others.count() - 2))
    shift = values.mean() - others.mean()
    rounding = 1e-12 * np.maximum(values.abs().max(), others.abs().max())
    return (shift / spread.mask(spread <= rounding, 0)).mask(shift.abs() <= rounding, 0)


def separation(*groups: np.ndarray) -> float:
    """`cohens_d` for whole rows: the distance between two groups' means, less what chance alone adds to it.

    Of more groups, it is the root mean square over all pairs.
    """
    sizes = np.array([len(group) for group in groups])
    if sizes.min() < 2:
        return np.nan
    variances = np.array([group.var(axis=0, ddof=1).sum() for group in groups])
    pairs = np.array(np.triu_indices(len(groups), 1))
    chance = (variances / sizes)[pairs].sum(axis=0)
    squared = pdist([group.mean(axis=0) for group in groups], "sqeuclidean") - chance
    pooled = np.average(variances[pairs], axis=0, weights=sizes[pairs] - 1)
    with np.errstate(divide="ignore"):
        ratios = np.divide(squared, pooled, out=np.zeros_like(squared), where=squared > 0)
    return float(np.sqrt(ratios.mean()))


# Welch's tests.


def _welch_measures(
    x: np.ndarray, plates: np.ndarray, covariates: np.ndarray, measures: np.ndarray
) -> np.ndarray:
    """Welch's p of each measure, among the replicates that have it.

    In a group of three or four, some of many measures have a tiny variance by chance, and Welch's test then
    trusts it too much. The ratio of the sides' variances that is typical of all measures corrects for that.
    """
    p = np.full(measures.shape[1], np.nan)
    patterns, pattern_of = np.unique(np.isfinite(measures), axis=1, return_inverse=True)
    for number, known in enumerate(patterns.T):
        if not can_test(x[known], plates[known], covariates[known]):
            continue
        line = Line(x[known], plates[known], covariates[known])
        columns = pattern_of.ravel() == number
        slopes, residuals = line.fit(measures[known][:, columns])
        variances = line.variances(residuals)
        is_scattered = line.sides @ residuals**2 > LEAST_VARIANCE
        typical = line.sides @ line.weights
        if (both := is_scattered.all(axis=0)).any():
            typical = np.array([1, np.median(variances[1, both] / variances[0, both])])

        dof = np.minimum(line.satterthwaite(variances), line.satterthwaite(typical))
        own = fdtrc(1, dof, slopes**2 / variances.sum(axis=0))
        # Wells of few cells may all lack a rare cluster, which does not show that its share has no noise.
        trust = line.dof[:, None] * (is_scattered | ~is_scattered.any(axis=0))
        pooled = np.average(variances / typical[:, None], axis=0, weights=trust) * typical.sum()
        p[columns] = np.maximum(own, fdtrc(1, line.dof.sum(), slopes**2 / pooled))
    return p


def _welch_features(x: np.ndarray, plates: np.ndarray, covariates: np.ndarray, features: np.ndarray) -> float:
    """The p of Welch's t² with both its terms summed over the features, by Box's approximation to F."""
    known = np.isfinite(features[:, 0])
    if not can_test(x[known], plates[known], covariates[known]):
        return np.nan
    line = Line(x[known], plates[known], covariates[known])
    slopes, residuals = line.fit(features[known])
    shift = slopes @ slopes
    if shift < LEAST_VARIANCE:
        return 1.0
    variances = line.variances(residuals).sum(axis=1)
    dof = float(line.satterthwaite(variances))
    dimensions = _dimensions(residuals, dof)
    whole = fdtrc(dimensions, dimensions * dof, shift / variances.sum())
    # A small group may scatter in one direction only, which its few replicates need not reveal. So the
    # shift must also stand out along its own direction, with the smaller side's degrees of freedom.
    along = line.variances(residuals @ slopes[:, None] / np.sqrt(shift)).sum()
    return float(max(whole, fdtrc(1, line.dof.min(), shift / along)))


def _dimensions(residuals: np.ndarray, dof: float) -> float:
    """In how many directions the rows scatter, with Huynh and Feldt's correction for having seen few."""
    scatter = residuals.T @ residuals
    if np.trace(scatter) < LEAST_VARIANCE:
        return 1.0
    seen = np.trace(scatter) ** 2 / np.square(scatter).sum()
    return float(max(((dof + 1) * seen - 2) / max(dof - seen, 0.3), 1))


def _holm(p: np.ndarray) -> np.ndarray:
    order = np.argsort(p, kind="stable")
    adjusted = np.maximum.accumulate(p[order] * np.arange(len(p), 0, -1))
    return adjusted.clip(max=1)[np.argsort(order)]


# Permutations.


def _permute(
    line: Line,
    features: np.ndarray,
    measures: np.ndarray,
    most: int,
    rng: np.random.Generator,
) -> tuple[np.ndarray, np.ndarray]:
    """The permutation p of the features and of each measure, alone and adjusted.

    Measures are adjusted for each other by Westfall and Young's step-down max-T. No adjusted p is under that
    of the joint test, whose statistic is the stronger of the features' and the best measure's.
    """
    x, plates = line.x, line.plates
    values = np.hstack([features, measures])
    squares = values**2
    width = features.shape[1]
    # These three only put the two statistics on one scale. They do not depend on the labels.
    dof = line.satterthwaite(line.sides @ line.weights)
    dimensions = _dimensions(features, len(x) - 1)
    n_measures = max(measures.any(axis=0).sum(), 1)

    def statistics(rows: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """The t² of the features and of each measure, and the joint statistic, if ``x`` were ``x[rows]``."""
        slopes = line.coefficients[rows] @ values
        variances = line.weights[rows] @ squares - 2 * slopes * ((line.weights * line.x)[rows] @ values)
        variances = (variances + slopes**2 * (line.weights @ line.x**2)).clip(LEAST_VARIANCE)
        whole = np.square(slopes[:, :width]).sum(axis=1) / variances[:, :width].sum(axis=1)
        each = slopes[:, width:] ** 2 / variances[:, width:]
        best = n_measures * fdtrc(1, dof, each.max(axis=1, initial=0))
        return np.column_stack([whole, each]), np.minimum(fdtrc(dimensions, dimensions * dof, whole), best)

    (observed,), (joint,) = statistics(np.arange(len(x))[None])
    observed = observed * (1 - _TIE) - LEAST_VARIANCE
    order = 1 + np.argsort(observed[1:], kind="stable")
    # Replicates of one plate and one x are alike to the line, so the first of them stands for all.
    alike = np.column_stack([plates, x, line.weights / line.weights.max()]).round(9)
    _, first, labels = np.unique(alike, axis=0, return_index=True, return_inverse=True)
    total = 0
    n_joint = 0
    n_each = np.zeros(len(observed))
    n_largest = np.zeros(len(order))
    for batch in _relabellings(labels.ravel(), plates, most, rng, values.shape[1]):
        null, null_joint = statistics(first[batch])
        total += len(batch)
        n_joint += np.sum(null_joint <= joint * (1 + _TIE))
        n_each += np.sum(null >= observed, axis=0)
        n_largest += np.sum(np.maximum.accumulate(null[:, order], axis=1) >= observed[order], axis=0)
    n_adjusted = n_each.copy()
    n_adjusted[order] = np.maximum.accumulate(n_largest[::-1])[::-1]
    return n_each / total, n_adjusted.clip(n_joint) / total


def _relabellings(
    labels: np.ndarray, plates: np.ndarray, most: int, rng: np.random.Generator, width: int = 1
) -> Iterator[np.ndarray]:
    """Batches of each arrangement of ``labels`` within plates, or if too many, of this and random ones."""
    blocks = [np.flatnonzero(plates == plate) for plate in np.unique(plates)]
    back = np.argsort(np.concatenate(blocks))
    contents = [np.unique(labels[block], return_counts=True) for block in blocks]
    counts = [_count_arrangements(sizes) for _, sizes in contents]
    step = max(1, _BATCH_VALUES // max(len(labels), width))
    if (total := math.prod(counts)) <= most:
        every = [distinct[_arrangements(sizes)] for distinct, sizes in contents]
        for start in range(0, total, step):
            numbers = np.arange(start, min(start + step, total))
            parts = [part[numbers // math.prod(counts[:k]) % len(part)] for k, part in enumerate(every)]
            yield np.hstack(parts)[:, back]
        return
    yield labels[None]
    for start in range(1, most, step):
        parts = [
            rng.permuted(np.tile(labels[block], (min(step, most - start), 1)), axis=1) for block in blocks
        ]
        yield np.hstack(parts)[:, back]


def _count_arrangements(sizes: np.ndarray) -> int:
    return math.prod(map(math.comb, np.cumsum(sizes).tolist(), sizes.tolist()))


def _arrangements(sizes: np.ndarray) -> np.ndarray:
    """Every row that holds each number k ``sizes[k]`` times."""
    rows = np.zeros((1, sizes[0]), np.int16)
    for number, size in enumerate(sizes[1:], 1):
        length = rows.shape[1] + size
        places = list(itertools.combinations(range(length), rows.shape[1]))
        longer = np.full((len(places), len(rows), length), number, np.int16)
        np.put_along_axis(longer, np.array(places)[:, None], rows[None], axis=2)
        rows = longer.reshape(-1, length)
    return rows


# Preparing the values.


def _standardised(measures: np.ndarray, plates: np.ndarray) -> np.ndarray:
    """Centred, with a variance of 1, or all 0 if a measure varies only by rounding."""
    deviations = centred(measures, plates)
    spread = np.sqrt(np.mean(np.nan_to_num(deviations) ** 2, axis=0))
    varies = spread > 1e-12 * np.abs(np.nan_to_num(measures)).max(axis=0)
    return deviations / np.where(varies, spread, np.inf)


def _principal_axes(features: np.ndarray, plates: np.ndarray) -> np.ndarray:
    """Centred, with a total variance of 1 and the same relative distances, in no more columns than rows."""
    deviations = np.nan_to_num(centred(features, plates))
    if len(deviations) < deviations.shape[1]:
        deviations = np.asarray(np.linalg.qr(deviations.T, "r")).T
    spread = np.sqrt(np.square(deviations).sum(axis=1).mean())
    varies = spread > 1e-6 * np.abs(np.nan_to_num(features)).max()  # features are float32
    return np.where(np.isfinite(features[:, :1]), deviations / spread if varies else 0 * deviations, np.nan)
