"""What InvariantEncoder promises of its features and angles."""

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from samples import blobs, quarter_turn
from threadpoolctl import threadpool_limits

import rotrbm
from rotrbm import InputError, InvariantEncoder, metrics
from rotrbm._svm import KernelSVM, natural_gamma
from rotrbm.backend import Backend, TorchBackend
from rotrbm.encoder import orbits
from rotrbm.estimators import network_of
from rotrbm.geometry import Group, turn
from rotrbm.geometry.frame import centred_grid


@pytest.fixture(scope="module")
def encoder(digits):
    return InvariantEncoder(random_state=0).fit(digits.train.images[:500])


def around(degrees):
    return np.abs((degrees + 180) % 360 - 180)


def test_it_beats_pixels_by_far(encoder, digits):
    def accuracy(encode):
        train = encode(digits.train.images[:500])
        svm = KernelSVM(10, natural_gamma(train)).fit(train, digits.train.labels[:500])
        return svm.accuracy(encode(digits.test.images), digits.test.labels)

    assert accuracy(encoder.transform) > max(92, accuracy(lambda x: x.reshape(len(x), -1)) + 15)


def test_features_and_angles_follow_turns_off_the_grid(encoder, digits):
    X = digits.test.images[:120]
    assert np.nanmean(metrics.gamma_score(encoder.transform, X, [0, 37, 163, 298])) > 0.97
    assert np.median(metrics.turn_errors(encoder.predict_angle, X, np.linspace(1, 359, 120))) < 1
    assert len(np.unique(encoder.predict_angle(X))) > 110
    assert np.median(around(encoder.predict_angle(encoder.align(X)))) < 1


def test_like_digits_get_a_like_upright(encoder, digits):
    test = digits.test
    assert metrics.orientation_consistency(test.angles, encoder.predict_angle(test.images), test.labels) > 0.7


@pytest.mark.parametrize(
    ("side", "channels", "reflections"), [(17, None, False), (44, 2, True), (64, None, True)]
)
@pytest.mark.slow
def test_quarter_turns_and_mirrors_are_exact(side, channels, reflections):
    model = InvariantEncoder(reflections=reflections, random_state=0).fit(blobs(40, side, channels))
    X = blobs(8, side, channels, seed=1)
    features, pose = model.transform(X), model.predict_pose(X)
    assert (features.dtype, features.shape[1]) == (np.float32, len(model.get_feature_names_out()))
    assert_allclose(np.linalg.norm(features, axis=1), 1, atol=1e-5)
    assert_allclose(model.transform(quarter_turn(X)), features, atol=1e-3)
    assert around(model.predict_angle(quarter_turn(X)) - pose.angle - 90).max() < 0.05
    mirrored = X[:, :, ::-1]
    assert np.allclose(model.transform(mirrored), features, atol=1e-3) == reflections
    if reflections:
        assert_allclose(model.align(mirrored), model.align(X), atol=5e-3)


def test_the_confidence_is_low_for_symmetric_objects(encoder, digits):
    grid = centred_grid(28) * np.exp(0.4j)
    outlines = [8 + 0 * grid.real, *(7 + 3 * np.cos(k * np.angle(grid)) for k in (2, 3, 5))]
    symmetric = np.clip(np.array(outlines) - np.abs(grid), 0, 1)
    sevens = digits.test.images[digits.test.labels == 7]
    assert encoder.predict_pose(symmetric).confidence.max() < 0.15
    assert np.median(encoder.predict_pose(sevens).confidence) > 0.6


def test_match_finds_the_turn_between_two_images(encoder, digits):
    image, angles = digits.test.images[0], np.array([0, 20, 135, 271.5])
    copies = turn(np.tile(image[None, :, :, None], (4, 1, 1, 1)), angles)[..., 0]
    assert around(encoder.match(copies, image).angle - angles).max() < 1.5


def test_a_row_depends_on_neither_batch_threads_nor_back_end(encoder, digits, device):
    X = digits.test.images[:150]
    with threadpool_limits(2):
        features = encoder.transform(X)
    with threadpool_limits(1):
        assert_allclose(encoder.transform(X[70:71]), features[70:71], atol=1e-4)
    encoder.set_params(device=device)
    try:
        together, pose = encoder.transform_with_pose(X)
        assert_allclose(together, features, atol=1e-4)
    finally:
        encoder.set_params(device=None)
    assert around(pose.angle - encoder.predict_angle(X)).max() < 0.05


def test_the_second_layer_is_the_cores_pooled_rbm(digits):
    X = digits.train.images[:60]
    model = InvariantEncoder(reflections=True, random_state=0).fit(X)
    layers, network = model.layers_, network_of(model)
    visible = 3 * model._codes(X)
    machine = orbits.pooled_machine(
        layers["weights"], layers["bias"], layers["frequencies"], Group(16, True), Backend()
    )
    expected = machine.hidden_from(visible, None).reshape(60, 32, -1).sum(axis=1)
    assert_allclose(orbits.pooled_posterior(network.arrays, visible), expected, rtol=1e-3)


@pytest.mark.slow
def test_contrastive_divergence_moves_the_weights_and_keeps_invariance(digits, device):
    X = digits.train.images[:60]
    start, refined = (InvariantEncoder(cd_epochs=n, random_state=0, device=device).fit(X) for n in (0, 3))
    assert np.abs(start.layers_["weights"] - refined.layers_["weights"]).max() > 1e-5
    assert_allclose(refined.transform(quarter_turn(X)), refined.transform(X), atol=1e-3)


@pytest.mark.slow
def test_a_fit_off_the_host_never_mixes_tensors_with_arrays(monkeypatch):
    """An accelerator's chunks, threads and refusal to become a NumPy array, on the CPU."""
    torch, images, own = pytest.importorskip("torch"), blobs(70, 16), TorchBackend.__init__

    def as_if_remote(backend, device):
        own(backend, device)
        backend.on_host, backend.shares_threads = False, True

    monkeypatch.setattr(TorchBackend, "__init__", as_if_remote)
    monkeypatch.setattr(torch.Tensor, "__array__", lambda *given, **named: pytest.fail("read as an array"))
    images = np.stack([images, images[::-1], 1 - images], axis=3)
    model = InvariantEncoder(reflections=True, random_state=0, device="cpu").fit(images)
    features = model.transform(images)
    assert_allclose(model.transform(quarter_turn(images)), features, atol=2e-3)
    assert_allclose(model.set_params(device=None).transform(images), features, atol=2e-3)


def test_it_saves_and_loads(encoder, digits, tmp_path):
    encoder.save(tmp_path / "m.rotrbm")
    loaded, X = rotrbm.load(tmp_path / "m.rotrbm"), digits.test.images[:20]
    assert_array_equal(loaded.transform(X), encoder.transform(X))
    assert_array_equal(loaded.predict_angle(X), encoder.predict_angle(X))
    assert loaded.describe_preparation() == encoder.describe_preparation()


@pytest.mark.slow
def test_it_converts_to_an_exportable_module(encoder, digits):
    torch = pytest.importorskip("torch")
    module, X = rotrbm.nn.to_module(encoder), torch.tensor(digits.test.images[:9])
    module(X)[:, 0].sum().backward()
    assert module.weights.grad.abs().max() > 0
    exported = torch.export.export(module, (X[:4],), dynamic_shapes=({0: torch.export.Dim.DYNAMIC},)).module()
    for run in (module, exported):
        assert_allclose(run(X).detach(), encoder.transform(X.numpy()), atol=1e-4)
    assert module.to("meta")(X.to("meta")).shape == (
        9,
        len(encoder.get_feature_names_out()),
    )  # reads no value


@pytest.mark.slow
def test_sizes_follow_the_data_and_the_settings():
    X = blobs(40, 16)
    assert InvariantEncoder(random_state=0).fit_transform(X).shape == (40, 3 * 20 + 11)
    assert InvariantEncoder(12, random_state=0).fit_transform(X).shape == (40, 12)
    assert len(InvariantEncoder(max_samples=10, random_state=0).fit(X).layers_["weights"]) == 10


@pytest.mark.parametrize("shape", [(2, 8, 8), (5, 256, 256), (12, 20, 31), (12, 16, 16, 9)])
def test_odd_inputs_give_finite_features(shape):
    X = np.random.default_rng(0).normal(-300, 50, shape)
    model = InvariantEncoder(random_state=0).fit(X)
    blank_too = np.concatenate([X[:2], np.zeros_like(X[:1])])
    assert np.isfinite(model.transform(blank_too)).all()
    assert np.isfinite(model.predict_pose(blank_too).confidence).all()


@pytest.mark.parametrize(
    ("settings", "images", "message"),
    [
        ({}, blobs(1, 16), "at least 2 images"),
        ({}, blobs(9, 4), "at least 8 px"),
        ({}, np.ones((9, 16, 16)), "blank"),
        ({"polarity": "white"}, blobs(9, 16), "polarity"),
        ({"framing": "frame", "centre": True}, blobs(9, 16), "leaves images as they are"),
    ],
)
def test_refusals(settings, images, message):
    with pytest.raises(InputError, match=message):
        InvariantEncoder(**settings).fit(images)
