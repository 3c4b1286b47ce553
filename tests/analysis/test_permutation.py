"""The tests between groups, against SciPy and against their definitions."""

import itertools

import numpy as np
import pytest
from numpy.testing import assert_allclose
from scipy import stats

from rotrbm.analysis.comparing import permutation as _permutation


def welch(a, b, axis=0):
    return stats.ttest_ind(a, b, axis=axis, equal_var=False).statistic ** 2


def sample(n, size, seed=0):
    values = np.random.default_rng(seed).normal(size=(n, 4))
    values[:size] += [3, 1.5, 0, 0.5]
    return values


def run(values, size, most=20_000, features=None):
    features = values if features is None else features
    return _permutation.two_groups(features, values, size, most, np.random.default_rng(0))


@pytest.mark.parametrize(("n", "size"), [(8, 4), (9, 3)])
def test_few_replicates_get_the_exact_p(n, size):
    values = sample(n, size) * [1, 1e-6, 1e6, 1] + [0, 0, 1e9, 0]
    exact = stats.permutation_test((values[:size], values[size:]), welch, alternative="greater")
    assert_allclose(run(values, size).p, exact.pvalue)
    assert run(values, size, features=values[:, :1]).features == pytest.approx(exact.pvalue[0])

    # Westfall and Young: each measure against the largest of itself and the weaker ones.
    order, floor, expected = np.argsort(-exact.statistic), 0, np.zeros(4)
    for rank, k in enumerate(order):
        largest = exact.null_distribution[:, order[rank:]].max(axis=1)
        expected[k] = floor = max(floor, np.mean(largest >= exact.statistic[k] * (1 - 1e-9)))
    assert_allclose(run(values, size).adjusted, expected)


def test_random_relabellings_come_near_the_exact_p_and_never_give_0():
    values = sample(16, 8)
    assert_allclose(run(values, 8, 6_000).p, run(values, 8).p, atol=0.02)
    assert run(sample(60, 30), 30, 500).p[0] == 1 / 500


def test_measures_that_never_vary_or_divide_the_groups_wholly():
    values = np.column_stack([np.full(8, 0.1), np.repeat([0.3, 0.7], 4)])
    assert_allclose(run(values, 4).p, [1, _permutation.smallest_p(4, 4)])
    assert _permutation.cohens_d(values[:4], values[4:]).tolist() == [0, -np.inf]


def test_several_groups_get_the_exact_p_of_anova():
    values, groups = sample(7, 2)[:, 1:2], np.array([0, 0, 1, 1, 2, 2, 2])
    every = np.array(list(set(itertools.permutations(groups.tolist()))))
    ratios = [stats.f_oneway(*(values[one == k, 0] for k in range(3))).statistic for one in (groups, *every)]
    expected = np.mean(ratios[1:] >= ratios[0] * (1 - 1e-9))
    assert _permutation.any_group(values, groups, 1_000, None) == pytest.approx(expected)


def test_effects_are_in_standard_deviations():
    rng = np.random.default_rng(0)
    a, b = rng.normal(0, 2, (2, 6, 2_000))
    assert _permutation.separation(a, b) < 0.15  # the plain distance between the means is 0.58
    assert _permutation.separation(a + 3, b) == pytest.approx(1.5, abs=0.05)
    assert_allclose(_permutation.cohens_d(a, b), stats.ttest_ind(a, b).statistic / np.sqrt(3))


def test_like_groups_differ_one_time_in_twenty():
    rng, found = np.random.default_rng(0), []
    for _ in range(400):
        values = rng.lognormal(size=(10, 3)) @ rng.normal(size=(3, 20))
        tested = run(values, 5)
        found.append([tested.features < 0.05, tested.adjusted.min() < 0.05, tested.p.min() < 0.05])
    whole, adjusted, unadjusted = np.mean(found, axis=0)
    assert 0.02 < whole < 0.08 and 0.02 < adjusted < 0.08 and unadjusted > 0.15
