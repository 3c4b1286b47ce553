"""What crowding may explain of the clusters' shares."""

import numpy as np
import pytest
from numpy.testing import assert_allclose

from rotrbm.analysis.comparing.crowding import Crowding


@pytest.mark.parametrize(
    ("shifts", "left"),
    [([5, 0.2, -0.1, -0.1], [5, 0, 0, 0]), ([5, 0.2, -0.5, 0.3], [5, 0, -0.5, 0.3])],
    ids=["crowding alone", "with a phenotype"],
)
def test_clusters_that_mostly_follow_crowding_show_nothing_else(shifts, left):
    slopes = np.array([[0, 0.1, 0, 0]])
    crowding = Crowding(np.zeros((2, 1)), slopes, np.zeros((1, 1)), np.ones(4), np.arange(1, 4))
    assert_allclose(shifts - crowding.explained(np.array(shifts), np.ones(1)), left, atol=1e-12)
