"""A fit that is cut short goes on from its checkpoint, and ends as an unbroken one does."""

import json
import subprocess
import sys

import numpy as np
import pytest
from numpy.testing import assert_array_equal
from samples import blobs
from sklearn.base import clone

import rotrbm
from rotrbm import DivergenceError, InputError, RotationInvariantRBM
from rotrbm.estimators import _checkpoint
from rotrbm.rbm.training import Trainer

X = blobs(30, 6)

# Epoch 11 reuses the orientations of epoch 10 under lazy inference.
STALLING_FIT = """
import sys
import numpy as np
import rotrbm
from rotrbm.estimators import _checkpoint
from rotrbm.rbm.training import Trainer

def step(self, *arguments, step=Trainer.step):
    if self.epoch == 10:
        print("stalled", flush=True)
        sys.stdin.read()
    return step(self, *arguments)

Trainer.step, _checkpoint._WORK_PER_WRITE = step, 0
rotrbm.RotationInvariantRBM(5, n_iter=16, persistent=True, checkpoint=sys.argv[2]).fit(np.load(sys.argv[1]))
"""


@pytest.fixture
def epochs_run(monkeypatch):
    epochs, run = [], Trainer._run_epoch
    monkeypatch.setattr(
        Trainer, "_run_epoch", lambda self, *rest: epochs.append(self.epoch) or run(self, *rest)
    )
    return epochs


@pytest.fixture
def interrupt(monkeypatch):
    def fit(model, after):
        def check(self, error):
            if self.epoch == after:
                raise KeyboardInterrupt

        with monkeypatch.context() as patch, pytest.raises(KeyboardInterrupt):
            patch.setattr(_checkpoint, "_WORK_PER_WRITE", 0)
            patch.setattr(Trainer, "_check", check)
            model.fit(X)
        return model

    return fit


def assert_same(model, other):
    for name in ("components_", "intercept_hidden_", "intercept_visible_", "pixel_scale_"):
        assert_array_equal(getattr(model, name), getattr(other, name))
    assert json.dumps(model.history_) == json.dumps(other.history_)


@pytest.mark.slow
def test_a_killed_process_is_resumed_with_its_own_seed(tmp_path, epochs_run, monkeypatch):
    path = tmp_path / "fit.checkpoint"
    np.save(tmp_path / "images.npy", X)
    command = [sys.executable, "-c", STALLING_FIT, tmp_path / "images.npy", path]
    with subprocess.Popen(command, stdin=subprocess.PIPE, stdout=subprocess.PIPE, text=True) as child:
        assert child.stdout.readline() == "stalled\n"
        child.kill()
    resumed = RotationInvariantRBM(5, n_iter=16, persistent=True, checkpoint=path).fit(X)
    assert (epochs_run, path.exists()) == (list(range(10, 16)), False)
    assert resumed.history_[10]["transitions"] is None
    monkeypatch.setattr("rotrbm.estimators._rbm.draw_seed", lambda state: resumed.seed_)
    assert_same(resumed, clone(resumed).set_params(checkpoint=None).fit(X))


@pytest.mark.slow
@pytest.mark.parametrize(
    "model",
    [
        rotrbm.AugmentedRBM(centred=True, schedule="cosine"),
        rotrbm.DominantRBM(n_temperatures=3),
        rotrbm.TransformationInvariantRBM(visible="gaussian", learn_variance=True, early_stopping=True),
        RotationInvariantRBM(early_stopping=True, n_iter_no_change=4, learning_rate=1.0),
        RotationInvariantRBM(kl_weight=1, orientation_prior=np.arange(1, 5)),
    ],
)
def test_every_option_resumes_exactly(model, device, tmp_path, interrupt, epochs_run):
    model = clone(model).set_params(n_components=5, n_iter=14, random_state=0, device=device)
    whole = clone(model).fit(X)
    n_epochs = len(whole.history_)
    interrupt(model.set_params(checkpoint=tmp_path / "c"), after=n_epochs - 2)
    epochs_run.clear()
    assert_same(model.fit(X), whole)
    assert (epochs_run, list(tmp_path.iterdir())) == ([n_epochs - 2, n_epochs - 1], [])


def test_the_checkpoint_of_another_fit_is_refused_and_kept(tmp_path, interrupt):
    path = tmp_path / "c"
    model = interrupt(RotationInvariantRBM(3, n_iter=4, random_state=0, checkpoint=path), after=2)
    content, touched = path.read_bytes(), X.copy()
    touched[17, 3, 3] /= 2
    for fit, message in (
        (lambda: model.fit(touched), "other images"),
        (lambda: model.fit(X, angles=np.zeros(30)), "other images or angles"),
        (lambda: clone(model).set_params(n_iter=5).fit(X), r"n_iter=4 \(now 5\)"),
        (lambda: clone(model).set_params(random_state=1).fit(X), "another random_state"),
        (lambda: rotrbm.RBM(3, checkpoint=path).fit(X), "model='RotationInvariantRBM'"),
    ):
        with pytest.raises(InputError, match=f"{message}.*delete the file"):
            fit()
    assert path.read_bytes() == content

    rotrbm.RBM(2, n_iter=0).fit(X).save(tmp_path / "model")
    for other in (content[:-9], content[:-4] + b"\1\2\3\4", (tmp_path / "model").read_bytes(), b"notes"):
        path.write_bytes(other)
        with pytest.raises(InputError, match=r"damaged, or is not a checkpoint.*Delete it"):
            model.fit(X)
        assert path.read_bytes() == other


def test_writes_are_spaced_by_what_they_cost(tmp_path, monkeypatch):
    writes, serialise = [], _checkpoint.serialise
    monkeypatch.setattr(_checkpoint, "serialise", lambda *parts: writes.append(1) or serialise(*parts))
    rotrbm.RBM(2, n_iter=40, batch_size=30, checkpoint=tmp_path / "c").fit(X)
    assert 1 <= len(writes) < 10


def test_a_diverged_fit_leaves_no_checkpoint_in_the_way(tmp_path):
    with pytest.raises(DivergenceError, match=r"epoch [2-9]"):
        rotrbm.RBM(6, visible="gaussian", learning_rate=2, random_state=0, checkpoint=tmp_path / "c").fit(X)
    assert list(tmp_path.iterdir()) == []


@pytest.mark.parametrize(
    ("newer", "model"),
    [
        ("corners", RotationInvariantRBM(5, corners="keep")),
        ("sparsity", rotrbm.TransformationInvariantRBM(5, sparsity="bias")),
    ],
)
def test_a_checkpoint_older_than_a_setting_is_resumed(
    newer, model, tmp_path, interrupt, epochs_run, monkeypatch
):
    model = clone(model).set_params(n_iter=4, random_state=0, checkpoint=tmp_path / "fit.checkpoint")
    create = _checkpoint.Checkpoint.__init__

    def create_without(self, path, settings, data):
        create(self, path, {name: settings[name] for name in settings.keys() - {newer}}, data)

    with monkeypatch.context() as patch:
        patch.setattr(_checkpoint.Checkpoint, "__init__", create_without)
        interrupt(clone(model), after=2)
    epochs_run.clear()
    model.fit(X)
    assert epochs_run == [2, 3]
    assert_same(model, clone(model).fit(X))


@pytest.mark.parametrize("sparsity", ["bias", "weights", "auto"])
def test_a_default_ti_rbm_resumes_with_the_sparsity_term_that_it_began_with(
    sparsity, tmp_path, interrupt, epochs_run
):
    """Released checkpoints have "bias", which was the default."""
    default = rotrbm.TransformationInvariantRBM(5, n_iter=6, random_state=0, checkpoint=tmp_path / "c")
    began = interrupt(clone(default).set_params(sparsity=sparsity), after=2)
    interrupt(default, after=4)
    epochs_run.clear()
    default.fit(X)
    assert epochs_run == [4, 5]
    assert_same(default, began.fit(X))
