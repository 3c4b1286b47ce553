"""Shapes, types, histories and refusals of the single-layer models."""

import tracemalloc
import warnings

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from samples import blobs, quarter_turn
from sklearn.exceptions import ConvergenceWarning, NotFittedError

import rotrbm
from rotrbm import DivergenceError, InputError, RotationInvariantRBM
from rotrbm.estimators import MODELS, layer_of
from rotrbm.rbm import batches
from rotrbm.rbm.training import Trainer

X = blobs()
every_model = pytest.mark.parametrize("cls", [MODELS[name] for name in MODELS if name != "encoder"])


def small(cls=RotationInvariantRBM, **settings):
    return cls(6, **{"n_iter": 3, "random_state": 0} | settings)


@every_model
@pytest.mark.parametrize("shape", [(8, 8), (64,), (8, 8, 3), (7, 10), (6, 4, 2)])
def test_results_keep_the_shape_of_the_input(cls, shape):
    images = np.random.default_rng(0).random((12, *shape))
    model = small(cls).fit(images)
    assert (model.transform(images).shape, model.transform(images).dtype) == ((12, 6), np.float32)
    assert_array_equal(model.transform(images.reshape(12, -1)), model.transform(images))
    assert model.reconstruct(images).shape == model.gibbs(images).shape == images.shape
    assert np.isfinite(model.score_samples(images)).all()


@every_model
def test_a_rows_result_does_not_depend_on_its_batch_or_back_end(cls):
    model = small(cls, **({} if cls is rotrbm.RBM else {"n_rotations": 6})).fit(X)
    features = model.transform(X)
    assert_allclose(
        np.concatenate([model.transform(image[None]) for image in X[:5]]), features[:5], atol=2e-5
    )
    pytest.importorskip("torch")
    assert_allclose(model.set_params(device="cpu").fit(X).transform(X), features, atol=1e-4)


@pytest.mark.parametrize("name", ["iri", "ti", "eri", "oriented", "dominant"])
def test_one_search_gives_the_features_and_the_pose(name, device):
    model = small(MODELS[name], n_rotations=6, device=device).fit(X)
    features, pose = model.transform_with_pose(X)
    assert_array_equal(features, model.transform(X))
    for field in ("angle", "confidence", "mirrored"):
        assert_array_equal(getattr(pose, field), getattr(model.predict_pose(X), field))


@pytest.mark.parametrize("seed", range(4))
def test_separate_slices_give_the_same_bits_in_any_order(seed):
    model = rotrbm.DominantRBM(1, n_iter=2, random_state=seed).fit(X[:20])
    order = np.random.default_rng(seed).permutation(20)
    assert_array_equal(model.transform(X[order]), model.transform(X[:20])[order])


def test_uint8_is_scaled():
    as_bytes = np.rint(X * 255).astype(np.uint8)
    assert_allclose(small().fit_transform(as_bytes), small().fit_transform(as_bytes / 255), atol=1e-5)


def test_non_square_images_stay_invariant():
    images = blobs(30, 9)[:, :6]
    model = small().fit(images)
    assert_allclose(model.transform(quarter_turn(images)), model.transform(images), atol=1e-5)


def test_gaussian_units_ignore_offset_and_scale():
    model, signed = small(visible="gaussian"), 4000 * X - 900
    assert_allclose(model.fit_transform(X), model.fit_transform(signed), atol=1e-4)
    assert model.reconstruct(signed).mean() == pytest.approx(signed.mean(), abs=150)


@pytest.mark.slow
@pytest.mark.parametrize("S", [4, 8])
def test_reconstructions_keep_the_images_orientation(S, digits):
    images = digits.train.images[:300]
    model = RotationInvariantRBM(60, n_rotations=S, n_iter=20, random_state=0).fit(images)
    assert np.mean((model.reconstruct(images) - images) ** 2) < 0.6 * images.var(axis=0).mean()
    assert set(np.unique(model.gibbs(images))) == {0, 1}
    assert not np.array_equal(model.gibbs(images), model.gibbs(images))
    proba = model.predict_orientation_proba(images)
    assert_allclose(proba.sum(axis=1), 1, atol=1e-5)
    assert np.mean(model.predict_angle(model.align(images)) == 0) > 0.9


@pytest.mark.slow
@every_model
@pytest.mark.parametrize("persistent", [False, True])
def test_partial_fits_add_up_to_a_fit(cls, persistent):
    settings = {"persistent": persistent} | (
        {"inference": "every_step"} if cls is RotationInvariantRBM else {}
    )
    stepwise = small(cls, n_iter=7, **settings)
    for _ in range(7):
        stepwise.partial_fit(X)
    assert_array_equal(stepwise.components_, small(cls, n_iter=7, **settings).fit(X).components_)


def test_the_history_records_each_epoch(capsys):
    history = small(n_iter=30, inference="every_step", verbose=True).fit(X).history_
    assert [record["epoch"] for record in history] == list(range(1, 31))
    assert history[-1]["error"] < history[0]["error"]
    assert np.isnan(history[0]["change_probability"])
    for record in history[1:]:
        assert record["change_probability"] == pytest.approx(1 - np.trace(record["transitions"]) / len(X))
        assert np.sum(record["transitions"], axis=0).tolist() == record["orientation_counts"]
        assert 0.5 < record["orientation_balance"] <= 1
    printed = capsys.readouterr()
    assert (printed.out, "30/30" in printed.err) == ("", True)


def test_lazy_inference_searches_less_as_training_goes_on():
    searched = [record["transitions"] is not None for record in small(n_iter=100).fit(X[:10]).history_]
    assert all(searched[1:4])
    assert 1 <= sum(searched[50:]) < sum(searched[:20]) < 20


def test_a_streamed_memory_map_gives_the_same_model(tmp_path, monkeypatch):
    np.save(tmp_path / "stack.npy", X)
    resident = small().fit(X)
    monkeypatch.setattr(batches, "_RESIDENT_BYTES", 0)
    monkeypatch.setattr(batches, "_BLOCK_BYTES", 4 * 64 * 25)
    assert_array_equal(
        small().fit(np.load(tmp_path / "stack.npy", mmap_mode="r")).components_, resident.components_
    )


@pytest.mark.slow
def test_a_step_allocates_no_array_of_the_batchs_size():
    images = blobs(300, 28)
    model = RotationInvariantRBM(400, n_iter=0, batch_size=300, kl_weight=1).fit(images)
    machine = layer_of(model).machine
    trainer = Trainer(machine, model._hyperparameters(machine, 300))
    rows, noise = images.reshape(300, -1), trainer.backend.noise(0)
    trainer.step(rows, None, noise, infer=True)
    tracemalloc.start()
    trainer.step(rows, None, noise, infer=True)
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert peak < 300 * 400 * 4


@pytest.mark.parametrize(
    ("images", "message"),
    [
        (np.where(X > 0.99, np.nan, X), "NaN.*nan_to_num"),
        (X * 255, r"\[0, 1\].*uint8.*gaussian"),
        (X - 0.5, r"\[0, 1\]"),
        (X.reshape(60, -1)[:, :60], "not square.*Reshape"),
        (X[:0], "one or more images"),
        (X[:, None], "channels-first"),
        (X[..., None, None], r"\(n, h, w\)"),
        ([X[0], X[1, :4]], "differ in shape"),
        ("cells/", "read_images"),
    ],
)
def test_bad_images_are_refused_with_the_cause(images, message):
    with pytest.raises(InputError, match=message):
        small().fit(images)


def test_other_shapes_than_in_training_are_refused():
    model = small().fit(X)
    for images, message in (
        (blobs(3, 9), r"\(8, 8\).*\(9, 9\)"),
        (X.reshape(60, 4, 16), "shape"),
        (X[0], "single"),
    ):
        with pytest.raises(InputError, match=message):
            model.transform(images)
    with pytest.raises(InputError, match="one per image"):
        model.transform(X, angles=[0, 90])


@pytest.mark.parametrize(
    "setting",
    [
        {"n_rotations": 0},
        {"n_rotations": 2.5},
        {"batch_size": "big"},
        {"learning_rate": -1},
        {"momentum": 1},
        {"visible": "poisson"},
        {"reflections": "no"},
        {"orientation_prior": [1, 1], "kl_weight": 1},
        {"orientation_prior": [1, 1, 1, 2]},
    ],
)
def test_bad_settings_are_named(setting):
    with pytest.raises(InputError, match=next(iter(setting))):
        small(**setting).fit(X)


@pytest.mark.parametrize("setting", [{"n_rotations": 2}, {"reflections": True}, {"visible": "gaussian"}])
def test_a_structure_changed_after_the_fit_is_refused(setting):
    with pytest.raises(InputError, match=f"{next(iter(setting))} has changed"):
        small().fit(X).set_params(**setting).transform(X)


def test_partial_fit_keeps_the_first_automatic_rate():
    automatic = small(n_iter=500, batch_size=10).partial_fit(X)
    fixed = small(n_iter=500, batch_size=10, learning_rate=automatic.auto_learning_rate_).partial_fit(X)
    assert_array_equal(automatic.partial_fit(X[:10]).components_, fixed.partial_fit(X[:10]).components_)


@pytest.mark.slow
def test_gaussian_models_waste_no_hidden_unit_on_the_mean_image(digits):
    features = rotrbm.RBM(32, visible="gaussian", random_state=0).fit_transform(digits.train.images[:300])
    assert features.std(axis=0).min() > 0.01


def test_a_missing_device_is_named():
    pytest.importorskip("torch")
    with pytest.raises(InputError, match="'cuda:99' is not available"):
        small(device="cuda:99").fit(X)


def test_a_fit_with_too_few_updates_says_so():
    with pytest.warns(ConvergenceWarning, match="only 5 updates"):
        RotationInvariantRBM.paper(n_components=6, n_iter=5).fit(X)
    with warnings.catch_warnings(action="error"):
        small(n_iter=100).fit(X)
        small().partial_fit(X)


@pytest.mark.parametrize(("visible", "rate"), [("gaussian", 5), ("bernoulli", 1e5)])
def test_divergence_is_reported_and_leaves_the_model_as_it_was(visible, rate):
    model = small(visible=visible, learning_rate=rate)
    with pytest.raises(DivergenceError, match="Lower learning_rate"):
        model.fit(X)
    with pytest.raises(NotFittedError):
        model.transform(X)
    features = model.set_params(learning_rate="auto").fit_transform(X)
    with pytest.raises(DivergenceError):
        model.set_params(learning_rate=rate).fit(X)
    assert_array_equal(model.transform(X), features)
