"""The tests between groups, against SciPy and against their definitions."""

import itertools

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose
from scipy import stats

from rotrbm.analysis.comparing.statistics import permutation
from rotrbm.analysis.comparing.statistics.regression import Line


def welch(a, b, axis=0):
    return stats.ttest_ind(a, b, axis=axis, equal_var=False).statistic ** 2


def sample(n, size, seed=0):
    values = np.random.default_rng(seed).normal(size=(n, 4))
    values[:size] += [3, 1.5, 0, 0.5]
    return values


def design(n, size):
    """The first ``size`` of ``n`` wells against the others, on one plate."""
    return 1.0 * (np.arange(n) < size), np.zeros(n, int)


def run(values, size, most=20_000):
    return permutation.trend_test(*design(len(values), size), values, values, most, np.random.default_rng(0))


def permuted(values, size, most=20_000):
    """The permutations' part alone, with the first measure as the features."""
    x, plates = design(len(values), size)
    scaled = permutation._standardised(values, plates)
    return permutation._permute(Line(x, plates), scaled[:, :1], scaled, most, np.random.default_rng(0))


@pytest.mark.parametrize(("n", "size"), [(8, 4), (9, 3)])
def test_few_replicates_get_the_exact_p(n, size):
    values = sample(n, size) * [1, 1e-6, 1e6, 1] + [0, 0, 1e9, 0]
    exact = stats.permutation_test((values[:size], values[size:]), welch, alternative="greater")
    p, adjusted = permuted(values, size)
    assert_allclose(p, exact.pvalue[[0, 0, 1, 2, 3]])

    # Westfall and Young: each measure against the largest of itself and the weaker ones.
    order, floor, expected = np.argsort(-exact.statistic), 0, np.zeros(4)
    for rank, k in enumerate(order):
        largest = exact.null_distribution[:, order[rank:]].max(axis=1)
        expected[k] = floor = max(floor, np.mean(largest >= exact.statistic[k] * (1 - 1e-9)))
    assert_allclose(adjusted[1:], expected.clip(adjusted.min()))


@pytest.mark.parametrize("column", range(4))
def test_one_measure_gets_the_larger_of_the_exact_p_and_welch_s(column):
    values = sample(11, 4)[:, [column]]
    values[:4] *= 4
    exact = stats.permutation_test((values[:4], values[4:]), welch, alternative="greater").pvalue
    normal = stats.ttest_ind(values[:4], values[4:], equal_var=False).pvalue
    assert_allclose(run(values, 4).p[1], max(exact, np.minimum(1.3 * normal, 1)), rtol=1e-6)


def test_random_relabellings_come_near_the_exact_p_and_never_give_0():
    values = sample(16, 8)
    assert_allclose(permuted(values, 8, 6_000)[0], permuted(values, 8)[0], atol=0.02)
    assert run(sample(60, 30), 30, 500).p[1] == 1 / 500


def test_measures_that_never_vary_or_divide_the_groups_wholly():
    values = np.column_stack([np.full(8, 0.1), np.repeat([0.3, 0.7], 4)])
    assert_allclose(run(values, 4).p[1:], [1, 2 / 70])
    assert permutation.smallest_p(*design(8, 4)) == 2 / 70
    assert permutation.cohens_d(pd.DataFrame(values[:4]), pd.DataFrame(values[4:])).tolist() == [0, -np.inf]


def test_wells_are_relabelled_within_their_plates():
    x, plates = np.tile([0.0, 1], 6), np.repeat(np.arange(6), 2)
    values = np.random.default_rng(0).normal(size=(12, 1)) + 100 * plates[:, None] + 20 * x[:, None]
    assert permutation.smallest_p(x, plates) == 2 / 64
    assert_allclose(permutation.trend_test(x, plates, values, values, 1_000, None).p, 2 / 64)
    line = Line(x, plates)
    slope, residuals = line.fit(values)
    assert_allclose(slope / np.linalg.norm(residuals), stats.ttest_rel(values[1::2], values[::2]).statistic)


def test_what_one_side_lacks_is_not_tested():
    values = sample(10, 5)
    values[1:5, 1] = np.nan
    tested = permutation.trend_test(*design(10, 5), values[:, 1:2], values, 1_000, None)
    assert np.isnan(tested.p).tolist() == np.isnan(tested.adjusted).tolist() == [1, 0, 1, 0, 0]


def test_several_groups_get_the_exact_p_of_anova():
    values, groups = sample(7, 2)[:, 1:2], np.array([0, 0, 1, 1, 2, 2, 2])
    every = np.array(list(set(itertools.permutations(groups.tolist()))))
    ratios = stats.f_oneway(
        *(np.array([values[one == k, 0] for one in (groups, *every)]).T for k in range(3))
    )[0]
    expected = np.mean(ratios[1:] >= ratios[0] * (1 - 1e-9))
    assert permutation.any_group(groups, 0 * groups, values, 1_000, None) == pytest.approx(expected)


def test_effects_are_in_standard_deviations():
    rng = np.random.default_rng(0)
    a, b = rng.normal(0, 2, (2, 6, 2_000))
    assert permutation.separation(a, b) < 0.15  # the plain distance between the means is 0.58
    assert permutation.separation(a + 3, b) == pytest.approx(1.5, abs=0.05)
    effects = permutation.cohens_d(pd.DataFrame(a), pd.DataFrame(b))
    assert_allclose(effects, stats.ttest_ind(a, b).statistic / np.sqrt(3))


@pytest.mark.slow
@pytest.mark.parametrize(
    ("sizes", "spreads", "shift", "least", "most"),
    [
        ((5, 5), (1, 1), 0, 0.005, 0.07),
        ((10, 4), (43**-0.5, 5**-0.5), 0, 0, 0.07),  # wells of 43 cells against wells of 5
        ((12, 3), (1, 2), 0, 0, 0.07),
        ((5, 5), (1, 1), 2.5, 0.8, 1),
        ((10, 4), (43**-0.5, 5**-0.5), 1.5, 0.8, 1),
    ],
)
def test_the_verdict_errs_one_time_in_twenty_at_most_and_finds_a_shift(sizes, spreads, shift, least, most):
    rng, found = np.random.default_rng(0), []
    x, plates = design(sum(sizes), sizes[0])
    for _ in range(50 if shift else 200):
        values = rng.normal(size=(len(x), 30)) * np.repeat(spreads, sizes)[:, None]
        values[: sizes[0], :8] += shift
        found.append(
            permutation.trend_test(x, plates, values[:, :20], values[:, 20:], 300, rng).adjusted.min()
        )
    assert least <= np.mean(np.array(found) < 0.05) <= most
