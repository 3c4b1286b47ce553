import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from scipy.spatial.distance import cdist

from rotrbm._neighbours import nearest


@pytest.mark.parametrize("apart", [0, 3000])
def test_neighbours_are_exact_even_in_tight_groups_that_lie_far_apart(apart):
    rng = np.random.default_rng(0)
    points = (rng.normal(size=(700, 20)) + apart * rng.integers(2, size=(700, 1))).astype(np.float32)
    queries, reference = points[:300], points[300:]
    expected = cdist(queries, reference)
    found, distances = nearest(queries, reference, 7)
    assert_array_equal(found, expected.argsort(axis=1)[:, :7])
    assert_allclose(distances, np.sort(expected, axis=1)[:, :7], rtol=1e-5)


def test_a_query_gets_the_same_neighbours_alone_as_among_others():
    points = np.random.default_rng(0).normal(size=(500, 300)).astype(np.float32)
    found, distances = nearest(points, points, 5)
    assert not distances[:, 0].any()
    for alone, together in zip(nearest(points[77:78], points, 5), (found, distances), strict=True):
        assert_array_equal(alone[0], together[77])
