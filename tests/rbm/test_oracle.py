"""With the same noise, each model ends where a literal transcription of its equations ends."""

import numpy as np
import pytest
from numpy.testing import assert_allclose
from oracle import Literal, LiteralTI, dominant_direction, rotate
from samples import blobs
from sklearn.base import clone

import rotrbm
from rotrbm.backend import Backend, TorchBackend

IMAGES = blobs(26, 6)
FLAT = IMAGES.reshape(26, -1).astype(float)
# Seven epochs cross the change of momentum, and the last batch is short.
SETTINGS = {"n_iter": 7, "batch_size": 10, "learning_rate": 0.05, "sparsity_weight": 0.2, "random_state": 0}


class CopiedNoise:
    """A GPU has random streams of its own. Here it is fed those that the oracle replays."""

    def __init__(self, backend, *key):
        self.backend, self.stream = backend, Backend().noise(*key)

    def uniform(self, out):
        return out.copy_(self.backend.asarray(self.stream.uniform(np.zeros(out.shape, np.float32))))


@pytest.fixture(autouse=True)
def same_noise_on_a_gpu(monkeypatch):
    own = TorchBackend.noise
    monkeypatch.setattr(
        TorchBackend, "noise", lambda self, *key: (own if self.on_host else CopiedNoise)(self, *key)
    )


def start(model):
    return clone(model).set_params(n_iter=0).fit(IMAGES).components_.T.astype(float)


def replay(model, step):
    """Call ``step(rows, uniform, rate, momentum, random orientations)`` as the model's own run went."""
    for epoch in range(model.n_iter):
        rng, noise = np.random.default_rng([model.seed_, epoch, 0]), Backend().noise(model.seed_, epoch, 1)
        order, drawn = rng.permutation(26), rng.integers(getattr(model, "n_rotations", 1), size=26)

        def uniform(*shape, noise=noise):
            return noise.uniform(np.zeros(shape, np.float32))

        for rows in np.split(order, [10, 20]):
            step(rows, uniform, model.learning_rate, 0.5 if epoch < 5 else 0.9, drawn[rows])


def standardised(model):
    return (FLAT - FLAT.mean()) / FLAT.std() if model.visible == "gaussian" else FLAT


def assert_close(ours, theirs):
    assert_allclose(ours, theirs, atol=2e-4)


@pytest.mark.parametrize("S", [1, 2, 4])
@pytest.mark.parametrize(
    ("settings", "options"),
    [
        ({}, {}),
        ({"kl_weight": 2.0}, {"kl": 2.0}),
        ({"cd_steps": 3, "weight_decay": 0.05}, {"k": 3, "decay": 0.05}),
        ({"visible": "gaussian", "learning_rate": 0.005, "kl_weight": 0.5}, {"gaussian": True, "kl": 0.5}),
    ],
)
def test_iri_rbm_is_algorithm_1(S, settings, options, device):
    model = rotrbm.RotationInvariantRBM(5, n_rotations=S, inference="every_step", device=device, **SETTINGS)
    model.set_params(**settings).fit(IMAGES)
    X, oracle = standardised(model), Literal(start(model), S, sparsity=0.2, **options)
    if model.visible == "gaussian":
        oracle.c[...] = np.mean([oracle.R(s, X.mean(axis=0)) for s in range(S)], axis=0)[:, None]
    replay(model, lambda rows, *rest: oracle.step(X[rows], *rest[:3]))
    for s in range(S):  # Lemma 1: every slice of the tensor is the one matrix, turned
        assert_close(oracle.R(s, model.components_.T), oracle.W[:, :, s])
        assert_close(oracle.R(s, model.intercept_visible_), oracle.c[:, s])
    assert_close(model.intercept_hidden_, oracle.b[:, 0])
    assert_close(model.transform(IMAGES), oracle.features(X))
    assert (model.predict_angle(IMAGES) == oracle.errors(X).argmin(axis=1) * 360 / S).all()


def test_a_given_prior_reaches_the_gradient():
    prior = [0.7, 0.1, 0.1, 0.1]
    model = rotrbm.RotationInvariantRBM(
        5, kl_weight=2, orientation_prior=prior, inference="every_step", **SETTINGS
    )
    oracle = Literal(start(model.fit(IMAGES)), 4, sparsity=0.2, kl=2, prior=prior)
    replay(model, lambda rows, *rest: oracle.step(FLAT[rows], *rest[:3]))
    assert_close(model.components_.T, oracle.W[:, :, 0])


def test_without_sharing_each_slice_learns_alone(device):
    model = rotrbm.RotationInvariantRBM(
        5, share_gradients=False, kl_weight=1, inference="every_step", **SETTINGS
    )
    model.set_params(device=device).fit(IMAGES)
    oracle = Literal(start(model)[:, :, 0], 4, share=False, sparsity=0.2, kl=1)
    replay(model, lambda rows, *rest: oracle.step(FLAT[rows], *rest[:3]))
    for s in range(4):
        assert_close(oracle.R(s, model.components_[s].T), oracle.W[:, :, s])
    assert_close(model.transform(IMAGES), oracle.features(FLAT))


def test_known_angles_replace_inference(device):
    angles = np.random.default_rng(0).uniform(-360, 360, 26)
    chosen = np.rint(angles / 90).astype(int) % 4
    model = rotrbm.RotationInvariantRBM(5, device=device, **SETTINGS)
    features = model.fit_transform(IMAGES, angles=angles)
    oracle = Literal(start(model), 4, sparsity=0.2)
    replay(model, lambda rows, *rest: oracle.step(FLAT[rows], *rest[:3], chosen[rows]))
    assert_close(features, oracle.features(FLAT, chosen))


def test_plain_rbm(device):
    model = rotrbm.RBM(5, device=device, **SETTINGS).fit(IMAGES)
    oracle = Literal(start(model), 1, sparsity=0.2)
    replay(model, lambda rows, *rest: oracle.step(FLAT[rows], *rest[:3]))
    assert_close(model.transform(IMAGES), oracle.features(FLAT))
    assert_close(model.reconstruct(FLAT), oracle.v(oracle.h(FLAT, 0), 0))


def test_augmented_rbm_is_a_plain_one_on_turned_images(device):
    model = rotrbm.AugmentedRBM(5, device=device, **SETTINGS).fit(IMAGES)
    oracle = Literal(start(model), 1, sparsity=0.2)

    def step(rows, uniform, rate, momentum, drawn):
        turned = np.array([rotate(x, -90 * k) for x, k in zip(FLAT[rows], drawn, strict=True)])
        oracle.step(turned, uniform, rate, momentum)

    replay(model, step)
    assert_close(model.transform(IMAGES), oracle.features(FLAT))


@pytest.mark.parametrize("S", [2, 4])
def test_oriented_rbm_is_a_plain_one_on_aligned_images(S, device):
    model = rotrbm.OrientedRBM(5, n_rotations=S, device=device, **SETTINGS).fit(IMAGES)
    aligned = np.array([rotate(x.ravel(), -dominant_direction(x, S) * 360 / S) for x in IMAGES], float)
    oracle = Literal(start(model), 1, sparsity=0.2)
    replay(model, lambda rows, *rest: oracle.step(aligned[rows], *rest[:3]))
    assert_close(model.transform(IMAGES), oracle.features(aligned))


@pytest.mark.slow
@pytest.mark.parametrize(
    ("cls", "S", "options"),
    [
        (rotrbm.ExplicitRotationRBM, 2, {"own_b": True}),
        (rotrbm.ExplicitRotationRBM, 4, {"own_b": True}),
        (rotrbm.DominantRBM, 4, {"own_b": True, "own_c": True, "share": False}),
        (rotrbm.DominantRBM, 9, {"own_b": True, "own_c": True, "share": False}),
    ],
)
def test_the_posters_models(cls, S, options, device):
    model = cls(5, n_rotations=S, device=device, **SETTINGS).fit(IMAGES)
    chosen = np.array([dominant_direction(image, S) for image in IMAGES])
    oracle = Literal(start(model), S, sparsity=0.2, **options)
    replay(model, lambda rows, *rest: oracle.step(FLAT[rows], *rest[:3], chosen[rows]))
    assert_close(model.intercept_hidden_.T, oracle.b)
    assert_close(model.transform(IMAGES), oracle.features(FLAT, chosen))


@pytest.mark.slow
@pytest.mark.parametrize("S", [1, 2, 4])
@pytest.mark.parametrize(("visible", "rate"), [("bernoulli", 0.05), ("gaussian", 0.005)])
@pytest.mark.parametrize("sparsity", ["bias", "weights"])
def test_ti_rbm(S, visible, rate, sparsity, device):
    model = rotrbm.TransformationInvariantRBM(5, n_rotations=S, visible=visible, device=device, **SETTINGS)
    model.set_params(learning_rate=rate, sparsity=sparsity).fit(IMAGES)
    X, gaussian = standardised(model), visible == "gaussian"
    oracle = LiteralTI(start(model), S, sparsity=0.2, gaussian=gaussian, moves_weights=sparsity == "weights")
    oracle.c[...] = X.mean(axis=0) * (visible == "gaussian")
    replay(model, lambda rows, *rest: oracle.step(X[rows], *rest[:3]))
    assert_close(model.intercept_visible_, oracle.c)
    assert_close(model.transform(IMAGES), oracle.features(X))


def test_ti_rbm_has_its_authors_sparsity_by_default_and_the_journals_in_the_papers_settings():
    cls = rotrbm.TransformationInvariantRBM
    default, explicit = (cls(5, **SETTINGS, **given).fit(IMAGES) for given in ({}, {"sparsity": "weights"}))
    assert_allclose(default.components_, explicit.components_)
    assert (cls.paper().sparsity, cls.paper().sparsity_weight) == ("bias", 0.003)
