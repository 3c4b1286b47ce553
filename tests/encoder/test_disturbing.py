"""Disturbed copies, and what the encoder learns from them."""

from dataclasses import replace

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from samples import blobs

from rotrbm.backend import Backend
from rotrbm.encoder.disturbing import disturbed
from rotrbm.encoder.fitting import damp_changes
from rotrbm.encoder.recipe import Recipe

SIZES = {
    "zoom_deviation": 0.12,
    "exposure_deviation": 0.15,
    "balance_deviation": 0.08,
    "stain_deviation": 0.25,
    "stain_mixing": 0.1,
    "most_defocus": 0.05,
    "most_noise": 0.1,
}


def copies(images, *settings):
    return disturbed(images, np.random.default_rng(0), *settings)


@pytest.mark.parametrize("channels", [1, 3, 5])
def test_copies_keep_the_shape_and_the_range_and_follow_the_seed(channels):
    X = blobs(20, 24, channels)
    changed = copies(X)
    assert (changed.shape, changed.dtype) == (X.shape, np.float32)
    assert 0 <= changed.min() < changed.max() <= 1
    assert_array_equal(copies(X), changed)
    assert np.abs(copies(X, 0.2) - X).mean() < 0.5 * np.abs(changed - X).mean()
    assert_allclose(copies(X, 1.0, 0.0), X, atol=1e-5)


@pytest.mark.parametrize("name", SIZES)
def test_each_disturbance_acts_by_itself(name):
    X = blobs(12, 24, 2)
    none = replace(Recipe(), **dict.fromkeys(SIZES, 0.0))
    assert_allclose(copies(X, 1.0, 1.0, none), X, atol=1e-5)
    assert np.abs(copies(X, 1.0, 1.0, replace(none, **{name: SIZES[name]})) - X).max() > 0.01


def test_blank_and_signed_images_give_finite_copies():
    X = np.concatenate([900 - 2000 * blobs(4, 16, 3), np.zeros((1, 16, 16, 3), np.float32)])
    assert np.isfinite(copies(X)).all()


def test_a_direction_is_damped_only_where_disturbances_outweigh_the_images_own_differences():
    rng = np.random.default_rng(0)
    features = np.float32(rng.normal(size=(500, 2)) * [10, 0.1])
    changes = np.float32(rng.normal(size=(500, 2)))
    kept = np.diag(damp_changes(np.eye(2, dtype=np.float32), features, changes, 1.0, Backend()))
    assert kept[0] > 0.95
    assert kept[1] < 0.02
