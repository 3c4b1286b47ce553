"""What the papers prove or promise, on trained models."""

import itertools

import numpy as np
import pytest
from numpy.testing import assert_allclose
from samples import blobs, quarter_turn
from scipy.special import logsumexp, softmax

import rotrbm
from rotrbm import RotationInvariantRBM, metrics
from rotrbm.geometry import turn
from rotrbm.rbm.gradients import add_error_gradient, prior_slopes
from rotrbm.rbm.machine import reconstruction_errors
from rotrbm.rbm.parameters import Gradient

INVARIANT = [RotationInvariantRBM, rotrbm.OrientedRBM, rotrbm.TransformationInvariantRBM]


@pytest.mark.parametrize("cls", INVARIANT)
@pytest.mark.parametrize(("S", "side", "channels"), [(4, 8, None), (4, 9, 2), (8, 9, None), (12, 10, 3)])
def test_a_quarter_turn_keeps_the_features_and_adds_90_to_the_angle(cls, S, side, channels):
    model = cls(12, n_rotations=S, n_iter=15, learning_rate=0.05, random_state=0).fit(
        blobs(60, side, channels)
    )
    X = blobs(30, side, channels, seed=1)
    assert model.transform(X).std(axis=0).mean() > 0.02
    assert_allclose(model.transform(quarter_turn(X)), model.transform(X), atol=2e-5)
    assert_allclose(model.predict_angle(quarter_turn(X)), (model.predict_angle(X) + 90) % 360)
    assert_allclose(model.align(quarter_turn(X)), model.align(X), atol=1e-5)
    assert_allclose(metrics.gamma_score(model.transform, X), 1, atol=1e-3)  # Theorem 1


@pytest.mark.slow
@pytest.mark.parametrize("cls", INVARIANT)
@pytest.mark.parametrize("S", [1, 4, 6, 8])
def test_reflections_add_mirror_invariance(cls, S, device):
    X = blobs(40, 9)
    mirrored = X[:, :, ::-1]
    plain = cls(12, n_rotations=S, n_iter=10, random_state=0, device=device).fit(X)
    assert np.abs(plain.transform(mirrored) - plain.transform(X)).max() > 0.01
    model = plain.set_params(reflections=True).fit(X)
    assert_allclose(model.transform(mirrored), model.transform(X), atol=2e-5)
    assert_allclose(model.align(mirrored), model.align(X), atol=1e-4)
    assert (model.predict_pose(mirrored).mirrored != model.predict_pose(X).mirrored).all()


@pytest.mark.slow
def test_no_kind_of_view_is_favoured(digits):
    model = RotationInvariantRBM(40, n_rotations=8, n_iter=15, random_state=0).fit(digits.train.images)
    on_the_grid = np.mean(model.predict_angle(digits.train.images) % 90 == 0)
    assert on_the_grid == pytest.approx(0.5, abs=0.06)


@pytest.mark.slow
@pytest.mark.parametrize("persistent", [False, True])
def test_training_raises_the_exact_likelihood(persistent):
    corner, tee = [[1, 1, 0], [1, 0, 0], [0, 0, 0]], [[1, 1, 1], [0, 1, 0], [0, 1, 0]]
    X = np.array([np.rot90(shape, k) for shape in (corner, tee) for k in range(4)] * 5, float)
    everything = np.array(list(itertools.product([0.0, 1.0], repeat=9))).reshape(-1, 3, 3)

    def log_likelihood(n_iter):
        model = RotationInvariantRBM(
            6, n_iter=n_iter, learning_rate=0.03, persistent=persistent, random_state=0
        )
        model.fit(X)

        def unnormalised(images):
            views = np.stack([quarter_turn(images, k).reshape(-1, 9) for k in range(4)])
            hidden = np.logaddexp(0, views @ model.components_.T + model.intercept_hidden_).sum(axis=2)
            return logsumexp(views @ model.intercept_visible_ + hidden, axis=0)

        return unnormalised(X).mean() - logsumexp(unnormalised(everything))

    untrained, early, late = map(log_likelihood, (0, 8, 150))
    assert untrained < early < late <= -np.log(8)
    assert late > untrained + 2.5


@pytest.fixture(scope="module")
def upright(digits):
    return turn(digits.train.images[:600, :, :, None], -digits.train.angles[:600])[:, ::2, ::2, 0]


def shares(X, **settings):
    model = RotationInvariantRBM(
        30, n_iter=25, batch_size=50, inference="every_step", random_state=0, **settings
    )
    return np.bincount((model.fit(X).predict_angle(X) // 90).astype(int), minlength=4) / len(X)


@pytest.mark.slow
def test_the_kl_term_evens_out_a_skewed_histogram(upright):
    assert shares(upright).max() > 0.6
    assert_allclose(shares(upright, kl_weight=10), 0.25, atol=0.1)


@pytest.mark.slow
def test_the_kl_term_follows_a_given_prior(upright):
    prior = [0.1, 0.1, 0.2, 0.6]
    assert_allclose(shares(upright, kl_weight=10, orientation_prior=prior), prior, atol=0.15)


def test_the_kl_gradient_matches_finite_differences_and_survives_truncation(upright):
    X = upright[:40]
    machine = RotationInvariantRBM(10, n_iter=10, random_state=0).fit(X)._layer().machine
    rows, prior = X.reshape(40, -1), np.float32([0.4, 0.3, 0.2, 0.1])

    def gradient(count):
        search, total = (
            reconstruction_errors(machine, rows),
            Gradient(machine.parameters.layout, machine.backend),
        )
        add_error_gradient(machine, search, prior_slopes(machine, search.errors, prior), count, total)
        return total.flat

    def divergence(shift):
        machine.parameters.flat += shift
        errors = reconstruction_errors(machine, rows).errors.astype(float)
        machine.parameters.flat -= shift
        return np.sum(prior * np.log(prior / softmax(-errors, axis=1).mean(axis=0)))

    exact, truncated = gradient(160), gradient(40)
    length = np.linalg.norm(exact)
    step = 0.003 * exact / length
    assert (divergence(step) - divergence(-step)) / 0.006 == pytest.approx(length, rel=0.02)
    assert truncated @ exact / length / np.linalg.norm(truncated) > 0.9


@pytest.mark.parametrize("cls", [rotrbm.RBM, rotrbm.TransformationInvariantRBM])
def test_score_samples_is_the_pseudo_likelihood(cls, device):
    X = (blobs(20, 4) > 0.5).astype(np.float32)
    model = cls(5, n_iter=20, random_state=0, device=device).fit(X)

    def free_energy(images):
        views = np.stack(
            [quarter_turn(images, k).reshape(20, -1) for k in range(getattr(model, "n_rotations", 1))]
        )
        odds = np.exp(views @ model.components_.T + model.intercept_hidden_).sum(axis=0)
        return -images.reshape(20, -1) @ model.intercept_visible_ - np.log1p(odds).sum(axis=1)

    flips = [np.abs(X - pixel.reshape(4, 4)) for pixel in np.eye(16)]
    expected = sum(-np.logaddexp(0, free_energy(X) - free_energy(flipped)) for flipped in flips)
    assert_allclose(model.score_samples(X), expected, atol=1e-3)
