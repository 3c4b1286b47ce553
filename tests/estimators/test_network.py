"""The classifier's network."""

import subprocess
import sys

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from scipy.special import log_softmax, softmax

import rotrbm
from rotrbm import InputError, InvariantClassifier
from rotrbm.classifier.network import Network, Sources, blend, choose_powers, cross_fitted
from rotrbm.cli import main
from rotrbm.io import write_image

pytest.importorskip("torch")


def spots(count, seed, kinds=(0, 1)):
    """Rings of 1, 2 or 3 spots, at any turn."""
    rng = np.random.default_rng(seed)
    labels = np.resize(kinds, count)
    plane = np.add.outer(1j * (np.arange(24) - 11.5), np.arange(24) - 11.5)
    images = rng.normal(0.1, 0.02, (count, 24, 24))
    for image, label in zip(images, labels, strict=True):
        for place in 6 * np.exp(2j * np.pi * (rng.random() + np.arange(label + 1) / (label + 1))):
            image += 0.7 * np.exp(-(np.abs(plane - place) ** 2) / 6)
    return images.clip(0, 1).astype(np.float32), labels


class Blind:
    """An encoder whose features say nothing, so that only the network can tell the classes apart."""

    def fit(self, X, y=None):
        return self

    def transform(self, X):
        return np.sin(1e4 * np.sort(np.reshape(X, (len(X), -1)), axis=1)[:, 100:108].astype(float))


@pytest.fixture(scope="module", autouse=True)
def short_training():
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr("rotrbm.classifier.network.training.steps_for", lambda n_images: 30)
        yield


@pytest.fixture(scope="module")
def trained(short_training):
    classifier = InvariantClassifier(network=True, reflections=True, random_state=0).fit(*spots(60, 0))
    # The kernel alone solves this set, and the tests need a network that counts.
    classifier.network_["powers"] = np.array([0.2, 1.0])
    return classifier


def test_labels_give_the_weight_to_whichever_knows():
    rng = np.random.default_rng(0)
    codes = rng.integers(3, size=400)
    knowing = 4 * np.eye(3)[codes] + 2 * rng.normal(size=(400, 3))
    guessing = 2 * rng.normal(size=(400, 3))
    kernel, network = choose_powers(softmax(guessing, axis=1), log_softmax(knowing, axis=1), codes)
    assert kernel < 0.1 and network == pytest.approx(1, abs=0.25)
    misleading = log_softmax(guessing - np.eye(3)[codes], axis=1)
    powers = choose_powers(softmax(knowing, axis=1), misleading, codes)
    assert powers[1] == 0
    assert_array_equal(
        blend(softmax(knowing, axis=1), misleading, powers).argmax(axis=1), knowing.argmax(axis=1)
    )


def test_no_image_chooses_the_powers_that_it_is_tested_with():
    rng = np.random.default_rng(0)
    chances, scores = softmax(rng.normal(size=(30, 2)), axis=1), log_softmax(rng.normal(size=(30, 2)), axis=1)
    codes = scores.argmax(axis=1)
    changed = np.where(np.arange(30) == 0, 1 - codes, codes)
    before, after = (cross_fitted(chances, scores, one) for one in (codes, changed))
    assert_array_equal(before[0], after[0])
    assert not np.allclose(before[1], after[1])


@pytest.mark.slow
def test_it_learns_what_the_features_miss_and_tells_mirror_images_apart():
    images, labels = spots(120, 0)
    classifier = InvariantClassifier(Blind(), network=True, random_state=0).fit(images, labels)
    assert classifier.network_weight_ > 0.5
    assert classifier.score(*spots(60, 1)) > 0.9
    pixels = np.random.default_rng(0).random((4, 24, 24, 1), np.float32)
    plain, turned, mirrored = (
        Network(classifier.network_).embed(Sources.of(one, None))
        for one in (pixels, np.rot90(pixels, axes=(1, 2)), pixels[:, ::-1])
    )
    assert_allclose(turned, plain, atol=1e-4)
    assert np.abs(mirrored - plain).max() > 1e-2


@pytest.mark.slow
def test_quarter_turns_and_with_reflections_mirrors_change_nothing(trained):
    images = (spots(12, 1)[0] + spots(12, 2, (1, 0))[0]) / 2  # doubtful ones, whose probabilities move easily
    expected = trained.predict_proba(images)
    for changed in (np.rot90(images, axes=(1, 2)), images[:, ::-1]):
        assert_allclose(trained.predict_proba(changed), expected, atol=2e-3)


@pytest.mark.slow
def test_a_saved_one_predicts_the_same_without_torch(trained, tmp_path):
    images = spots(12, 1)[0]
    trained.save(tmp_path / "c.rotrbm")
    np.save(tmp_path / "x.npy", images)
    code = (
        "import sys, numpy, rotrbm; model = rotrbm.load('c.rotrbm'); "
        "numpy.save('p.npy', model.predict_proba(numpy.load('x.npy'))); assert 'torch' not in sys.modules"
    )
    subprocess.run([sys.executable, "-c", code], cwd=tmp_path, check=True)
    assert_allclose(np.load(tmp_path / "p.npy"), trained.predict_proba(images), atol=1e-5)


@pytest.mark.slow
def test_growing_keeps_the_filters_and_the_old_classes(trained, tmp_path):
    trained.save(tmp_path / "c.rotrbm")
    grown = rotrbm.load(tmp_path / "c.rotrbm").grow(*spots(20, 2, kinds=(2,)))
    for name, weights in trained.network_["filters"].items():
        assert_array_equal(grown.network_["filters"][name], weights)
    assert len(grown.network_["embeddings"]) == 80 and grown.network_weight_ == trained.network_weight_
    assert grown.score(*spots(45, 3, kinds=(0, 1, 2))) > 0.9


@pytest.mark.slow
def test_groups_are_held_out_whole(monkeypatch):
    seen = []
    monkeypatch.setattr("rotrbm.classifier.network.training.steps_for", lambda n_images: 4)
    from rotrbm.classifier.network.training import Trainer

    first_stage = Trainer.first_stage
    monkeypatch.setattr(
        Trainer,
        "first_stage",
        lambda self, rows, advance: seen.append(rows) or first_stage(self, rows, advance),
    )
    images, labels = spots(60, 0)
    groups = np.arange(60) // 12
    InvariantClassifier(Blind(), network=True, random_state=0).fit(
        np.stack([images] * 5, 3), labels, groups=groups
    )
    assert sorted(np.bincount(groups[seen[0]], minlength=5)) == [0, 12, 12, 12, 12]


@pytest.mark.parametrize(
    ("settings", "count", "message"),
    [
        ({}, 20, "at least 50 labels, and there are 20"),
        ({"encoder": "precomputed"}, 60, "learns from pixels"),
        ({"device": "nowhere"}, 60, "Device 'nowhere' is not available"),
    ],
)
def test_what_cannot_be_trained_is_refused(settings, count, message):
    with pytest.raises(InputError, match=message):
        InvariantClassifier(network=True, **settings).fit(*spots(count, 0))


@pytest.mark.slow
def test_the_commands_train_it_keep_it_and_describe_it(tmp_path, monkeypatch, capsys):
    def run(words):
        with pytest.raises(SystemExit) as stop:
            main(words.split())
        return stop.value.code, "".join(capsys.readouterr())

    monkeypatch.chdir(tmp_path)
    for seed, folder in enumerate(["today", "tomorrow"]):
        for number, (image, label) in enumerate(zip(*spots(60, seed), strict=True)):
            write_image(
                tmp_path / f"{folder}/kind{label}/{number}.png", np.rint(255 * image).astype(np.uint8)
            )
    status, said = run("train today --network -o c.rotrbm --report page.html")
    assert status == 0 and "With it, on the 12 images of one fold" in said
    assert "rotation-equivariant convolutional network" in (tmp_path / "page.html").read_text("utf-8")
    assert "Network: it has" in run("info c.rotrbm")[1]

    status, said = run("train c.rotrbm tomorrow --network -o d.rotrbm")
    assert status != 0 and "60 labels of this classifier came from others" in said
    status, said = run("train c.rotrbm tomorrow -o d.rotrbm")
    assert status == 0 and "The network keeps its filters" in said
    assert len(rotrbm.load("d.rotrbm").network_["embeddings"]) == 120
