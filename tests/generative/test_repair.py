"""Inpainting, denoising and redrawing."""

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from samples import blobs, quarter_turn

import rotrbm
from rotrbm import InputError, RotationInvariantRBM
from rotrbm.estimators import MODELS
from rotrbm.geometry import turn

every_model = pytest.mark.parametrize("cls", [MODELS[name] for name in MODELS if name != "encoder"])
SHAPES = np.zeros((2, 8, 8), np.float32)
SHAPES[0, 1:7, 2] = SHAPES[0, 6, 2:6] = SHAPES[1, 1, 2:7] = SHAPES[1, 1:6, 5] = SHAPES[1, 3, 3:6] = 1
LETTERS = np.concatenate([quarter_turn(SHAPES, k) for k in range(4)] * 10)


def of_letters(cls, **settings):
    settings = {
        "n_iter": 30,
        "learning_rate": 0.1,
        "momentum": 0.5,
        "sparsity_weight": 0.003,
        "centred": True,
        "random_state": 0,
    } | settings
    return cls(16, **settings).fit(LETTERS)


def error(a, b):
    return np.mean((a - b) ** 2)


@pytest.mark.slow
@every_model
def test_repairs_bring_the_image_back(cls):
    model, rng = of_letters(cls), np.random.default_rng(0)
    mask = rng.random(LETTERS.shape) < 0.3
    assert (
        error(model.inpaint(LETTERS, mask, n_steps=30)[mask], LETTERS[mask])
        < 0.3 * LETTERS.var(axis=0).mean()
    )
    noisy = np.where(rng.random(LETTERS.shape) < 0.1, 1 - LETTERS, LETTERS)
    assert error(model.denoise(noisy), LETTERS) < 0.2 * error(noisy, LETTERS)
    assert_allclose(model.denoise(noisy, 0), noisy, atol=1e-6)


@pytest.mark.slow
def test_gaussian_units_denoise_in_the_images_own_units(device):
    rng = np.random.default_rng(0)
    clean = 100 * LETTERS - 30
    model = RotationInvariantRBM(16, n_iter=30, visible="gaussian", learn_variance=True, random_state=0)
    model.fit(clean + rng.normal(0, 5, clean.shape)).set_params(device=device)
    noisy = clean + rng.normal(0, 25, clean.shape)
    assert error(model.denoise(noisy, 25), clean) < 0.4 * error(noisy, clean)
    assert_allclose(model.denoise(noisy, 0), noisy, atol=1e-3)


@pytest.mark.slow
@every_model
@pytest.mark.parametrize(
    ("images", "settings"),
    [(blobs(12, 8)[:, :5], {}), (9 * blobs(12, 7, 2), {"visible": "gaussian", "n_rotations": 6})],
)
def test_missing_pixels_have_no_influence_and_given_ones_stay(cls, images, settings, device):
    model = cls(5, n_iter=2, random_state=0, device=device)
    model.set_params(**{key: settings[key] for key in settings if key in model.get_params()}).fit(images)
    mask = np.random.default_rng(0).random(images.shape) < 0.4
    mask[0] = True
    result = model.inpaint(images, mask, n_steps=2)
    assert np.isfinite(result).all()
    assert_array_equal(result[~mask], images[~mask])
    for junk in (np.nan, np.inf, -1e9):
        assert_array_equal(model.inpaint(np.where(mask, junk, images), mask, n_steps=2), result)
    assert_array_equal(model.inpaint(np.where(mask, np.nan, images), n_steps=2), result)


@pytest.mark.slow
@pytest.mark.parametrize("cls", [rotrbm.RBM, rotrbm.TransformationInvariantRBM])
def test_inpainting_is_the_exact_conditional_mean(cls, tiny):
    small = tiny(cls)
    hole, states = np.array([[False, True], [True, True]]), small.states
    expected = [
        np.average(states, axis=0, weights=small.probabilities() * (states[:, 0, 0] == on)) for on in (0, 1)
    ]
    assert_allclose(small.model.inpaint(states[[0, -1]], hole, n_steps=1500), expected, atol=0.03)


@pytest.mark.slow
@pytest.mark.parametrize("S", [4, 8])
def test_repairs_turn_with_the_image_and_ignore_its_batch(S):
    model, images = of_letters(RotationInvariantRBM, n_rotations=S, n_iter=10), blobs(6)
    mask = np.random.default_rng(0).random(images.shape) < 0.4
    repaired = model.inpaint(quarter_turn(images[2:]), quarter_turn(mask[2:]), n_steps=10)
    assert_allclose(repaired, quarter_turn(model.inpaint(images, mask, n_steps=10))[2:], atol=1e-3)
    assert_allclose(model.denoise(quarter_turn(images)), quarter_turn(model.denoise(images)), atol=1e-3)


@pytest.mark.slow
def test_masks_of_every_shape_and_uint8_images():
    images = np.rint(255 * blobs(5, 6, 3)).astype(np.uint8)
    model, hole = RotationInvariantRBM(4, n_iter=1, random_state=0).fit(images), np.tri(6, dtype=bool)
    whole = np.broadcast_to(hole[..., None], images.shape)
    expected = model.inpaint(images / 255, whole)
    for mask in (hole, hole.astype(int), whole[0], whole[..., 0]):
        assert_allclose(model.inpaint(images, mask), expected, atol=1e-5)
    assert_allclose(
        model.inpaint(images.reshape(5, -1), whole[0].ravel()), expected.reshape(5, -1), atol=1e-5
    )


@pytest.mark.parametrize("cls", [RotationInvariantRBM, rotrbm.OrientedRBM, rotrbm.TransformationInvariantRBM])
@pytest.mark.parametrize("reflections", [False, True])
def test_redrawing_turns_the_reconstruction(cls, reflections, device):
    images = blobs(20)
    model = cls(8, n_iter=5, reflections=reflections, random_state=0, device=device).fit(images)
    own, rebuilt = model.predict_angle(images), model.reconstruct(images)
    assert_allclose(model.redraw(images, own + 90), quarter_turn(rebuilt), atol=1e-5)
    assert_allclose(model.redraw(images, own + 30), turn(rebuilt[..., None], 30)[..., 0], atol=1e-4)


def test_refusals():
    images = blobs(5)
    model = rotrbm.DominantRBM(2, n_iter=0).fit(images)
    for call, message in (
        (lambda: model.redraw(images, 90), "DominantRBM cannot redraw"),
        (lambda: model.inpaint(images, np.ones((7, 7), bool)), r"mask has shape \(7, 7\).*\(8, 8\)"),
        (lambda: model.inpaint(images, images), "mask must be True or 1"),
        (lambda: model.inpaint(images * np.nan, np.eye(8)), "outside the mask"),
        (lambda: model.denoise(images, 0.5), r"noise must be a number in \[0, 0.5\)"),
    ):
        with pytest.raises(InputError, match=message):
            call()
