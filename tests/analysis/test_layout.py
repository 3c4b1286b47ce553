"""The map."""

import numpy as np
import pytest
from sklearn.datasets import load_digits
from sklearn.manifold import trustworthiness

from rotrbm.analysis import embed
from rotrbm.analysis.exploring.layout import affinities


@pytest.mark.slow
def test_neighbours_on_the_map_are_neighbours():
    digits = load_digits().data[:700]
    assert trustworthiness(digits, embed(digits)) > 0.985  # a PCA gets 0.83


def test_affinities_have_the_perplexity_that_is_asked_for():
    circle = (
        np.exp(2j * np.pi * np.arange(90) / 90).view(float).reshape(-1, 2)
    )  # every point is like any other
    rows = 90 * affinities(circle, 7).toarray()
    assert not rows.diagonal().any()
    assert np.exp(-np.sum(rows * np.log(rows + 1e-30), axis=1)) == pytest.approx(7, rel=1e-3)


def test_copies_lie_together():
    places = embed(np.repeat(np.eye(4), 30, axis=0)).reshape(4, 30, 2)
    centres = places.mean(axis=1)
    nearest = np.linalg.norm(places[:, :, None] - centres, axis=3).argmin(axis=2)
    assert (nearest == np.arange(4)[:, None]).all()
