"""Permutation tests between groups of replicates. Each row of ``values`` is one replicate."""

import itertools
import math
from collections.abc import Iterator
from typing import NamedTuple

import numpy as np

_BATCH_VALUES = 2**21
_TIE = (
    1e-9  # the statistics lie in [0, 1], and rounding must not put a relabelling below its own mirror image
)


class Tested(NamedTuple):
    """The p of the features as a whole, and each measure's p, alone and adjusted for the other measures."""

    features: float
    p: np.ndarray
    adjusted: np.ndarray


def two_groups(
    features: np.ndarray, measures: np.ndarray, size: int, most: int, rng: np.random.Generator
) -> Tested:
    """Test the first ``size`` rows against the others.

    A measure's statistic is Welch's t², which a small, scattered group does not fool as it does a plain
    difference. That of the features is the same ratio with both its terms summed over them. The adjustment
    is Westfall and Young's step-down max-T, which loses nothing to measures that say the same thing.
    """
    features, measures = _reduced(features), _standardised(measures)
    given = np.arange(len(features)) >= size

    def statistics(labels: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        shifts, errors = _welch(labels, features)
        return _share(shifts.sum(axis=1), errors.sum(axis=1)), _share(*_welch(labels, measures))

    whole, each = (found[0] - _TIE for found in statistics(given[None]))
    order = np.argsort(each, kind="stable")
    total, n_whole, n_each, n_largest = 0, 0, np.zeros(len(each)), np.zeros(len(each))
    for labels in _relabellings(given.astype(int), most, features.shape[1], rng):
        null_whole, null_each = statistics(labels)
        total, n_whole = total + len(labels), n_whole + int(np.sum(null_whole >= whole))
        n_each += np.sum(null_each >= each, axis=0)
        n_largest += np.sum(np.maximum.accumulate(null_each[:, order], axis=1) >= each[order], axis=0)
    adjusted = np.maximum.accumulate(n_largest[::-1])[::-1][np.argsort(order)]
    return Tested(n_whole / total, n_each / total, adjusted / total)


def any_group(features: np.ndarray, groups: np.ndarray, most: int, rng: np.random.Generator) -> float:
    """The p that any of the ``groups``, numbered from 0, differ: PERMANOVA on Euclidean distances."""
    features, sizes = _reduced(features), np.bincount(groups)
    scatter = np.square(features).sum() or 1

    def explained(labels: np.ndarray) -> np.ndarray:
        between = (np.square((labels == k) @ features).sum(axis=1) / size for k, size in enumerate(sizes))
        return np.sum(list(between), axis=0) / scatter

    observed = explained(groups[None])[0] - _TIE
    null = np.concatenate([explained(one) for one in _relabellings(groups, most, features.shape[1], rng)])
    return float(np.mean(null >= observed))


def smallest_p(size: int, other: int) -> float:
    """What no data can get below. With equal sizes, swapping the two groups gives the same statistic."""
    return (1 + (size == other)) / math.comb(size + other, size)


def cohens_d(values: np.ndarray, others: np.ndarray) -> np.ndarray:
    """The difference of each column's means, in pooled standard deviations."""
    shift, spread = values.mean(axis=0) - others.mean(axis=0), np.sqrt(_pooled_variance(values, others))
    rounding = 1e-12 * np.abs(np.concatenate([values, others])).max(axis=0)
    shift, spread = np.where(np.abs(shift) > rounding, shift, 0), np.where(spread > rounding, spread, 0)
    with np.errstate(divide="ignore"):
        return np.divide(shift, spread, out=np.zeros_like(shift), where=shift != 0)


def separation(values: np.ndarray, others: np.ndarray) -> float:
    """`cohens_d` for whole rows: the distance between the means, less what chance alone adds to it."""
    chance = sum(one.var(axis=0, ddof=1).sum() / len(one) for one in (values, others))
    squared = np.square(values.mean(axis=0) - others.mean(axis=0)).sum() - chance
    with np.errstate(divide="ignore"):
        return float(np.sqrt(squared / _pooled_variance(values, others).sum())) if squared > 0 else 0.0


def _pooled_variance(values: np.ndarray, others: np.ndarray) -> np.ndarray:
    scatter = len(values) * values.var(axis=0) + len(others) * others.var(axis=0)
    return scatter / (len(values) + len(others) - 2)


def _welch(labels: np.ndarray, values: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """For each row of ``labels``, the squared difference of the means and its squared standard error."""
    members, powers = labels.astype(float), np.hstack([values, values**2])
    sums, size = members @ powers, members[0].sum()
    means, errors = [], []
    for total, count in ((sums, size), (powers.sum(axis=0) - sums, len(values) - size)):
        mean, square = np.split(total / count, 2, axis=1)
        means.append(mean)
        errors.append((square - mean**2).clip(0) / (count - 1))
    return np.square(means[0] - means[1]), errors[0] + errors[1]


def _share(shift: np.ndarray, error: np.ndarray) -> np.ndarray:
    """t² / (1 + t²), which ranks as t² does, and is finite where neither group varies."""
    return np.divide(shift, shift + error, out=np.zeros_like(shift), where=shift + error > 0)


def _standardised(values: np.ndarray) -> np.ndarray:
    varies = np.ptp(values, axis=0) > 1e-12 * np.abs(values).max(axis=0)
    return (values - values.mean(axis=0)) / np.where(varies, values.std(axis=0), np.inf)


def _reduced(features: np.ndarray) -> np.ndarray:
    """Centred, with the same distances between rows in no more columns than rows."""
    centred = features - features.mean(axis=0)
    return np.asarray(np.linalg.qr(centred.T, "r")).T if len(centred) < centred.shape[1] else centred


def _relabellings(
    labels: np.ndarray, most: int, width: int, rng: np.random.Generator
) -> Iterator[np.ndarray]:
    """Batches of every arrangement of ``labels``, or if those are over ``most``, of it and random ones."""
    sizes, step = np.bincount(labels).tolist(), max(1, _BATCH_VALUES // max(len(labels), width))
    if math.prod(map(math.comb, itertools.accumulate(sizes), sizes)) <= most:
        every = _arrangements(sizes)
        yield from np.split(every, range(step, len(every), step))
        return
    yield labels[None]
    for start in range(1, most, step):
        yield rng.permuted(np.tile(labels, (min(step, most - start), 1)), axis=1)


def _arrangements(sizes: list[int]) -> np.ndarray:
    """Every row that holds each number k ``sizes[k]`` times."""
    rows = np.zeros((1, sizes[0]), np.int16)
    for number, size in enumerate(sizes[1:], 1):
        length = rows.shape[1] + size
        places = list(itertools.combinations(range(length), rows.shape[1]))
        longer = np.full((len(places), len(rows), length), number, np.int16)
        np.put_along_axis(longer, np.array(places)[:, None], rows[None], axis=2)
        rows = longer.reshape(-1, length)
    return rows
