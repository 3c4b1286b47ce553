"""What makes training faster must not change what it learns."""

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from oracle import Literal
from samples import blobs, quarter_turn
from scipy.special import expit

import rotrbm
from rotrbm import RotationInvariantRBM
from rotrbm.backend import Backend
from rotrbm.geometry import Group, pixel_action
from rotrbm.geometry.frame import disc
from rotrbm.rbm import batches
from rotrbm.rbm.batches import Batches, TrainingData
from rotrbm.rbm.parameters import Layout, Momentum, Parameters

INSIDE = disc(8).ravel()
FULL = blobs(40, 8) / 2 + 0.2
ROUND = FULL * disc(8)


def small(cls=RotationInvariantRBM, **settings):
    return cls(5, **{"n_iter": 8, "batch_size": 15, "learning_rate": 0.05, "random_state": 0} | settings)


@pytest.mark.parametrize("size", [1, 7, 40_001])
def test_uniform_noise_is_numpys(size):
    expected = np.random.Generator(np.random.SFC64((1, 2))).random(size, np.float32)
    assert_array_equal(Backend().noise(1, 2).uniform(np.zeros(size, np.float32)), expected)


@pytest.mark.parametrize("momentum", [0, 0.5, 0.99])
def test_the_shrinking_unit_is_plain_momentum(momentum):
    parameters = Parameters(Layout((1, 1, 3), (1, 1), (1, 3)), Backend())
    optimiser, weights, velocity = Momentum(parameters, 0.1), np.zeros(3), np.zeros(3)
    for row in np.random.default_rng(0).normal(size=(1_500, 1, 3)).astype(np.float32):
        optimiser.begin(0.01, momentum, 1).add_to_weights(np.ones((1, 1), np.float32), row, None)
        optimiser.apply()
        velocity = momentum * velocity + 0.01 * (row[0] - 0.1 * weights)
        weights += velocity
    assert_allclose(parameters.weights.ravel(), weights, atol=1e-4)
    assert_allclose(optimiser.velocity().weights.ravel(), velocity, atol=1e-5)


@pytest.mark.parametrize("cls", [RotationInvariantRBM, rotrbm.ExplicitRotationRBM])
@pytest.mark.parametrize("settings", [{}, {"n_rotations": 6, "visible": "gaussian", "learn_variance": True}])
def test_kept_views_are_those_made_at_each_step(cls, settings, device, monkeypatch):
    model = small(cls, learning_rate=0.005, n_iter=12, device=device, **settings)
    kept = model.fit(blobs(40, 8, 2)).components_
    monkeypatch.setattr(Batches, "upright", lambda *arguments: None)
    assert_allclose(model.fit(blobs(40, 8, 2)).components_, kept, atol=1e-5)


def test_without_corners_a_step_is_that_of_a_machine_that_never_lights_them():
    options = {"batch_size": 40, "inference": "every_step", "sparsity_weight": 0}
    start = small(n_iter=0, **options).fit(ROUND)
    oracle = Literal(start.components_.T.astype(float), 4)
    oracle.c[~INSIDE] = -np.inf
    order = np.random.default_rng([start.seed_, 0, 0]).permutation(40)
    noise = Backend().noise(start.seed_, 0, 1)
    oracle.step(
        ROUND.reshape(40, -1)[order], lambda *shape: noise.uniform(np.zeros(shape, np.float32)), 0.05, 0.5
    )
    model = small(n_iter=1, **options).fit(ROUND)
    assert_allclose(model.components_.T, oracle.W[:, :, 0], atol=1e-5)
    assert_allclose(model.intercept_visible_[INSIDE], oracle.c[INSIDE, 0], atol=1e-5)


@pytest.mark.parametrize(
    "settings", [{}, {"reflections": True, "persistent": True, "early_stopping": True, "centred": True}]
)
def test_blank_corners_get_no_weights_and_stay_blank(settings, device):
    images = np.stack([ROUND, ROUND**2], axis=3)
    model = small(device=device, **settings).fit(images)
    assert_array_equal(model.components_.any(axis=0), INSIDE.repeat(2))
    assert expit(model.intercept_visible_[~INSIDE.repeat(2)]).max() < 0.002
    assert_allclose(model.transform(quarter_turn(images)), model.transform(images), atol=1e-5)


@pytest.mark.parametrize(
    ("model", "images"),
    [
        (small(), FULL),
        (small(), np.concatenate([ROUND, FULL[:1]])),
        (small(corners="keep"), ROUND),
        (small(visible="gaussian", learning_rate=0.005), ROUND),
        (RotationInvariantRBM.paper(n_components=5, n_iter=2), ROUND),
    ],
)
def test_otherwise_the_corners_are_learned(model, images):
    assert model.fit(images).components_.all()


def test_partial_fit_takes_the_corners_up_once_they_are_lit_and_never_drops_them():
    model = small(inference="every_step")
    for _ in range(3):
        model.partial_fit(ROUND)
    whole = small(inference="every_step", n_iter=3, learning_rate=0.05).fit(ROUND)
    assert_allclose(model.components_, whole.components_, atol=1e-6)
    assert model.partial_fit(FULL).components_.all()
    assert model.partial_fit(ROUND).components_.all()


@pytest.mark.parametrize("largest_bias", [0.1, 39, 41, 200])
def test_the_sigmoid_is_right_whatever_the_sizes_of_input_and_bias(largest_bias):
    inputs = np.linspace(-250, 250, 1001, dtype=np.float32)[:, None]
    bias = np.linspace(-largest_bias, largest_bias, 9, dtype=np.float32)[None]
    out = Backend().logistic(inputs, np.ones_like(bias)[None], bias, None, np.zeros((1001, 9), np.float32))
    assert_allclose(out, expit(inputs.astype(float) + bias), rtol=1e-5, atol=1e-20)


@pytest.mark.parametrize(("room", "copies"), [(0.9, 0), (1.9, 1), (2, 2)])
def test_the_images_and_their_upright_copies_share_one_budget(room, copies, monkeypatch):
    monkeypatch.setattr(batches, "_RESIDENT_BYTES", int(room * FULL.nbytes))
    rows, action = FULL.reshape(40, -1), pixel_action(Group(4), (8, 8, 1), Backend())
    kept = Batches(TrainingData(40, rows.__getitem__), 64, 10, Backend())
    held = [
        one for one in (kept, kept.upright(action, np.zeros(40, int))) if one and one._resident is not None
    ]
    assert len(held) == copies
