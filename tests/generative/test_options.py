"""Each training option does what it says."""

import tracemalloc
from unittest.mock import Mock

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from oracle import rotate
from samples import blobs

import rotrbm
from rotrbm import InputError, RotationInvariantRBM
from rotrbm.backend import TorchBackend
from rotrbm.rbm.batches import TrainingData, hold_out
from rotrbm.rbm.gradients import (
    add_centred_gradient,
    add_variance_gradient,
    follow_offsets,
    negative_phase_from_data,
    positive_phase,
)
from rotrbm.rbm.parameters import Gradient, Momentum
from rotrbm.rbm.training import Trainer

X = blobs(20, 4)


def one_batch(model, images):
    machine = model._layer().machine
    backend, elements = machine.backend, model._layer().variant.elements
    s = None if elements == [None] else backend.indices(np.resize(elements, len(images)))
    data = machine.upright(backend.asarray(model._layer().to_rows(images)), s)
    gradient = Gradient(machine.parameters.layout, backend)
    phases = positive_phase(machine, data, s)
    negative_phase_from_data(machine, phases, backend.noise(0), 1)
    return machine, phases, gradient


@pytest.mark.parametrize(
    "cls", [rotrbm.RBM, rotrbm.DominantRBM, rotrbm.ExplicitRotationRBM, rotrbm.TransformationInvariantRBM]
)
def test_centring_is_a_plain_step_in_the_centred_parameters(cls, device):
    machine, phases, gradient = one_batch(cls(3, n_iter=2, random_state=0, device=device).fit(X), X)
    offsets = machine.backend.zeros(machine.n_visible + machine.n_hidden + 1)
    follow_offsets(machine, phases, offsets)
    add_centred_gradient(machine, phases, offsets, gradient)

    host, turns = machine.backend.to_numpy, [90 * k for k in range(machine.n_pooled)]
    hidden = np.abs(host(phases.hidden)).reshape(2, 20, len(turns), 3)
    visible = np.stack([host(phases.data), host(phases.fantasy)])
    mu = np.mean([rotate(x, -turn) for x in visible[0] for turn in turns], axis=0)
    lam = hidden[0].mean(axis=(0, 1))
    dW, db, dc = (
        np.zeros(part.shape) for part in (gradient.weights, gradient.hidden_bias, gradient.visible_bias)
    )
    for phase, sign in enumerate((1, -1)):
        for i, x in enumerate(visible[phase]):
            dc[i % len(dc)] += sign * x
            for h, turn in zip(hidden[phase, i], turns, strict=True):
                dW[i % len(dW)] += sign * np.outer(h - lam, rotate(x, -turn) - mu)
                db[i % len(db)] += sign * h
    assert_allclose(host(gradient.weights), dW, atol=1e-4)
    assert_allclose(host(gradient.hidden_bias), db - dW @ mu, atol=1e-4)
    assert_allclose(
        host(gradient.visible_bias), dc - sum(rotate((lam @ dW).T, turn).T for turn in turns), atol=1e-4
    )


@pytest.mark.parametrize("centred", [False, True])
def test_only_centred_training_is_indifferent_to_swapping_black_and_white(centred):
    model, negative = (rotrbm.RBM(4, n_iter=0, centred=centred, random_state=0).fit(X) for _ in range(2))
    negative.components_, negative.intercept_hidden_ = -model.components_, model.components_.sum(axis=1)
    for _ in range(3):
        model.partial_fit(X)
        negative.partial_fit(1 - X)
    assert np.allclose(negative.components_, -model.components_, atol=1e-5) == centred


@pytest.mark.slow
@pytest.mark.parametrize("cls", [RotationInvariantRBM, rotrbm.DominantRBM, rotrbm.TransformationInvariantRBM])
def test_tempered_training_learns_and_swaps(cls):
    images = np.repeat(blobs(3, 4) > 0.5, 10, axis=0)
    model = cls(6, n_iter=0, n_temperatures=4, learning_rate=0.1, momentum=0.5, random_state=0)
    untrained = model.fit(images).log_likelihood(images).mean
    assert model.set_params(n_iter=40).fit(images).log_likelihood(images).mean > untrained + 4
    assert 0.1 < model.history_[-1]["swap_rate"] < model.history_[0]["swap_rate"] < 1


@pytest.mark.parametrize("cls", [rotrbm.RBM, rotrbm.TransformationInvariantRBM])
def test_the_variance_gradient_is_the_likelihoods(cls, device):
    images = 2 * blobs(20, 4, 2)
    model = cls(3, n_iter=5, visible="gaussian", learn_variance=True, random_state=0, device=device).fit(
        images
    )
    machine, phases, gradient = one_batch(model, images)
    add_variance_gradient(machine, phases, gradient)
    scale = model.pixel_scale_

    def total(log_gain):
        model.pixel_scale_ = np.float32(scale * np.exp(-log_gain))
        return model.log_likelihood(images).values.sum()

    slopes = [(total(step) - total(-step)) / 0.02 / 16 for step in 0.01 * np.eye(2)]
    assert_allclose(machine.backend.to_numpy(gradient.log_gain)[0], slopes, atol=0.02)


@pytest.mark.slow
def test_the_learned_variance_is_the_noises_in_each_channel():
    rng = np.random.default_rng(0)
    patterns = rng.choice([-1, 1], (4, 4, 2)) * rng.choice([-1, 1], (200, 1, 1, 1))
    images = 10 * patterns + rng.normal(0, [3, 6], patterns.shape)
    settings = {
        "n_iter": 30,
        "learning_rate": 0.01,
        "schedule": "linear",
        "visible": "gaussian",
        "random_state": 0,
    }
    fixed, learned = (rotrbm.RBM(4, learn_variance=flag, **settings).fit(images) for flag in (False, True))
    assert_allclose(learned.pixel_scale_, [3, 6], rtol=0.15)
    assert learned.log_likelihood(images).mean > fixed.log_likelihood(images).mean + 10
    assert_allclose(learned.partial_fit(images).pixel_scale_, [3, 6], rtol=0.15)
    assert_allclose(learned.pixel_scale_, fixed.pixel_scale_ * np.sqrt(learned.variance_), rtol=1e-5)


def test_the_variance_of_a_constant_channel_stops_at_a_floor():
    images = np.stack([X, 0 * X], axis=-1)
    model = rotrbm.RBM(
        2, n_iter=60, learning_rate=0.01, visible="gaussian", learn_variance=True, random_state=0
    )
    assert model.fit(images).variance_[1] == pytest.approx(0.05**2, rel=1e-3)


@pytest.mark.parametrize(
    ("schedule", "shares"),
    [("constant", [1, 1, 1, 1]), ("linear", [1, 0.75, 0.5, 0.25]), ("cosine", [1, 0.854, 0.5, 0.146])],
)
def test_the_schedule_reaches_the_optimiser(schedule, shares, monkeypatch):
    rates, begin = [], Momentum.begin
    monkeypatch.setattr(
        Momentum, "begin", lambda self, rate, *rest: rates.append(rate) or begin(self, rate, *rest)
    )
    rotrbm.RBM(2, n_iter=4, batch_size=20, learning_rate=0.1, schedule=schedule).fit(X)
    assert_allclose(rates, 0.1 * np.array(shares), atol=1e-4)


@pytest.mark.parametrize(
    "cls", [rotrbm.RBM, rotrbm.OrientedRBM, RotationInvariantRBM, rotrbm.TransformationInvariantRBM]
)
def test_early_stopping_keeps_the_best_epoch_of_a_fit_to_the_other_images(cls, device):
    settings = {"learning_rate": 0.2, "batch_size": 5, "random_state": 0, "device": device}
    model = cls(
        20, n_iter=300, early_stopping=True, validation_fraction=0.5, n_iter_no_change=3, **settings
    ).fit(X)
    errors = [record["validation_error"] for record in model.history_]
    assert np.argmin(errors) + 1 == len(errors) - 3

    trained, held = (
        part.load(np.arange(10)) for part in hold_out(TrainingData(20, X.__getitem__), 0.5, model.seed_)
    )
    assert len(np.unique(np.concatenate([trained, held]), axis=0)) == 20
    assert min(errors) == pytest.approx(np.mean((model.reconstruct(held) - held) ** 2), rel=1e-4)
    assert_array_equal(
        model.components_, cls(20, n_iter=len(errors) - 3, **settings).fit(trained).components_
    )


@pytest.mark.slow
@pytest.mark.parametrize("cls", [RotationInvariantRBM, rotrbm.TransformationInvariantRBM])
def test_no_option_makes_a_step_allocate_an_array_of_the_batchs_size(cls):
    images = blobs(100, 20)
    options = {"centred": True, "n_temperatures": 3, "visible": "gaussian", "learn_variance": True}
    model = cls(400, n_iter=0, batch_size=100, **options).fit(images)
    machine = model._layer().machine
    trainer = Trainer(machine, model._hyperparameters(machine, 100))
    step = (images.reshape(100, -1), None, trainer.backend.noise(0), cls is RotationInvariantRBM)
    trainer.step(*step)
    tracemalloc.start()
    trainer.step(*step)
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert peak < 100 * 400 * 4


@pytest.mark.slow
@pytest.mark.parametrize("cls", [rotrbm.DominantRBM, rotrbm.TransformationInvariantRBM])
def test_no_option_makes_a_step_read_a_value(cls, monkeypatch):
    """Tensors on the "meta" device have shapes and no values."""
    pytest.importorskip("torch")
    noise = Mock(uniform=lambda x: x, normal=lambda x: x, bernoulli=lambda chances, out: out)
    monkeypatch.setattr(TorchBackend, "noise", lambda self, *key: noise)
    options = {"centred": True, "n_temperatures": 3, "visible": "gaussian", "learn_variance": True}
    model = cls(3, n_iter=0, batch_size=20, **options).fit(X).set_params(device="meta")
    machine = model._layer().machine
    trainer, backend = Trainer(machine, model._hyperparameters(machine, 20)), machine.backend
    _, error = trainer.step(
        backend.zeros(20, 16), machine.repeated(model._layer().variant.elements[0], 20), backend.noise()
    )
    assert error.is_meta


@pytest.mark.parametrize(
    "setting",
    [
        {"n_temperatures": 0},
        {"learn_variance": True},
        {"centred": True, "share_gradients": False},
        {"validation_fraction": 0, "early_stopping": True},
        {"checkpoint": True},
    ],
)
def test_bad_options_are_named(setting):
    with pytest.raises(InputError, match=next(iter(setting))):
        RotationInvariantRBM(2, **setting).fit(X)
