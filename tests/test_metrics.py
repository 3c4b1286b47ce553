import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from samples import blobs

from rotrbm import InputError, metrics
from rotrbm.geometry.frame import centred_grid


def test_gamma_is_one_for_invariants_a_quarter_for_noise_and_nan_for_constants():
    X = np.random.default_rng(0).random((4000, 4, 4))
    scores = metrics.gamma_score(
        lambda x: np.stack([x.sum(axis=(1, 2)), x[:, 0, 1], np.full(len(x), 0.3)], 1), X
    )
    assert_allclose(scores, [1, 0.25, np.nan], atol=0.02)


def test_gamma_off_the_grid_sees_what_quarter_turns_miss():
    grid = centred_grid(24)
    cross = np.cos(4 * np.angle(grid)) * (np.abs(grid) < 11)

    def fourfold(x):
        return x.reshape(len(x), -1) @ cross.reshape(-1, 1)

    X = np.rint(blobs(200, 24) * 255).astype(np.uint8).reshape(200, -1)
    assert metrics.gamma_score(fourfold, X) == pytest.approx(1)
    assert metrics.gamma_score(fourfold, X, [0, 45]) < 0.01


def test_gamma_does_not_cut_oblong_images():
    X = np.pad(np.random.default_rng(0).random((50, 2, 8)), ((0, 0), (1, 1), (1, 1)))
    assert metrics.gamma_score(lambda x: x.sum(axis=(1, 2)), X) == pytest.approx(1)


def test_gamma_refuses_what_it_cannot_turn():
    with pytest.raises(InputError, match="Reshape"):
        metrics.gamma_score(lambda x: x, np.zeros((5, 7)))


def test_changes_and_transitions():
    before, after = [0, 90, 90, 270], [0, 90, 180, 0]
    assert metrics.change_probability(before, after) == 0.5
    assert_array_equal(
        metrics.transition_matrix(before, after, 4), [[1, 0, 0, 0], [0, 1, 1, 0], [0] * 4, [1, 0, 0, 0]]
    )


def test_orientation_scores_forgive_the_models_own_upright():
    rng = np.random.default_rng(0)
    true, groups = rng.uniform(0, 360, 4000), np.arange(4000) % 2
    stepped = np.rint((true + 123) / 90) * 90 % 360
    assert metrics.orientation_accuracy(true, stepped, 4) == 1
    assert metrics.orientation_accuracy(true, stepped + 180 * groups, 4) == pytest.approx(0.5, abs=0.02)
    assert metrics.orientation_accuracy(true, stepped + 180 * groups, 4, groups) == 1
    assert metrics.orientation_accuracy(true, rng.permutation(stepped), 4) == pytest.approx(0.25, abs=0.03)
    assert metrics.orientation_consistency(true, true + 50) == pytest.approx(1)
    assert metrics.orientation_consistency(true, true + 180 * groups) == pytest.approx(0, abs=1e-9)


def test_turn_errors():
    grid = centred_grid(21)
    spot = np.exp(-(np.abs(grid - 5) ** 2) / 4)[None]

    def centroid_angle(x):
        return np.degrees(np.angle((x * grid).sum(axis=(1, 2))))

    assert metrics.turn_errors(centroid_angle, spot, 200) < 0.1
    assert metrics.turn_errors(lambda x: np.zeros(1), spot, 200) == 160


@pytest.mark.parametrize("groups", [[0, np.nan, 1], [0, 1]])
def test_an_angle_without_a_group_is_refused(groups):
    with pytest.raises(InputError, match="groups must name a group for each of the 3 angles"):
        metrics.orientation_accuracy([0, 90, 180], [0, 90, 180], 4, groups)
