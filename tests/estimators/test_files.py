import json
import pickle
from pathlib import Path

import numpy as np
import pytest
from numpy.testing import assert_array_equal
from safetensors import safe_open
from safetensors.numpy import load_file, save_file
from samples import blobs

import rotrbm
from rotrbm import ModelFileError
from rotrbm.estimators import MODELS, _files

X = blobs(30, 16, 2)


@pytest.fixture
def saved(tmp_path):
    path = tmp_path / "model.rotrbm"
    rotrbm.RotationInvariantRBM(4, n_iter=1, random_state=0).fit(X).save(path)
    return path


@pytest.mark.parametrize("cls", [MODELS[name] for name in MODELS if name != "encoder"])
def test_a_model_comes_back_whole(cls, tmp_path):
    model = cls(4, n_iter=2, visible="gaussian", random_state=3).fit(X)
    model.reading_ = {"size": 16, "range": [0, 4095]}
    model.save(tmp_path / "new" / "model.rotrbm")
    loaded = rotrbm.load(tmp_path / "new" / "model.rotrbm")
    assert (type(loaded), loaded.get_params(), loaded.reading_) == (cls, model.get_params(), model.reading_)
    assert json.dumps(loaded.history_) == json.dumps(model.history_)
    assert_array_equal(loaded.transform(X), model.transform(X))
    assert len(loaded.partial_fit(X).history_) == 3


def test_numpy_settings_can_be_saved(tmp_path):
    settings = {
        "kl_weight": np.float32(1),
        "orientation_prior": np.ones(4),
        "random_state": np.random.default_rng(0),
    }
    rotrbm.RotationInvariantRBM(np.int64(3), n_iter=1, **settings).fit(X).save(tmp_path / "m")
    assert rotrbm.load(tmp_path / "m").orientation_prior.tolist() == [1, 1, 1, 1]


def test_every_truncation_is_refused(saved):
    whole = saved.read_bytes()
    for length in (0, 5, 100, len(whole) // 2, len(whole) - 1):
        saved.write_bytes(whole[:length])
        with pytest.raises(ModelFileError, match=r"model\.rotrbm is truncated"):
            rotrbm.load(saved)


def test_a_changed_byte_is_noticed(saved):
    saved.write_bytes(saved.read_bytes()[:-4] + b"\x01\x02\x03\x04")
    with pytest.raises(ModelFileError, match="checksum"):
        rotrbm.load(saved)


def test_foreign_missing_and_newer_files_are_told_apart(saved):
    tensors = load_file(saved)
    with safe_open(saved, "numpy") as file:
        metadata = file.metadata()
    save_file(tensors, saved, metadata | {"format_version": "99"})
    with pytest.raises(ModelFileError, match=r"version 99.*Upgrade"):
        rotrbm.load(saved)
    save_file(tensors, saved)
    with pytest.raises(ModelFileError, match="safetensors file, but not a rotrbm"):
        rotrbm.load(saved)
    saved.write_bytes(pickle.dumps(tensors))
    with pytest.raises(ModelFileError, match="not a rotrbm model"):
        rotrbm.load(saved)
    with pytest.raises(ModelFileError, match="not a file"):
        rotrbm.load(saved.parent)


@pytest.mark.parametrize("failure", [KeyboardInterrupt, OSError])
def test_a_failed_write_leaves_the_old_file_whole(saved, monkeypatch, failure):
    before, model, write = saved.read_bytes(), rotrbm.RBM(2, n_iter=1).fit(X), Path.write_bytes

    def write_half(path, content):
        write(path, content[:50])
        raise failure

    monkeypatch.setattr(Path, "write_bytes", write_half)
    with pytest.raises(failure):
        model.save(saved)
    assert (saved.read_bytes(), list(saved.parent.iterdir())) == (before, [saved])


@pytest.fixture(scope="module")
def encoder():
    return rotrbm.InvariantEncoder(5, random_state=0).fit(X)


@pytest.mark.parametrize(
    ("damage", "words"),
    [
        (lambda fitted: fitted["recipe_"].update(version=99), "recipe has version 99"),
        (lambda fitted: fitted["recipe_"].update(novelty=1), "novelty is unknown"),
        (lambda fitted: fitted["recipe_"]["branches"][0].update(kind="novel"), "novel"),
        (lambda fitted: fitted["recipe_"]["branches"][1].update(window="wide"), "window has the wrong type"),
        (lambda fitted: fitted["recipe_"]["branches"][0].pop("scales"), "scales is missing"),
        (lambda fitted: fitted["recipe_"].pop("reach"), "reach is missing"),
        (lambda fitted: fitted["preparation_"].update(novelty=1), "novelty"),
        (lambda fitted: fitted["layers_"].pop("weights"), "weights is missing"),
        (lambda fitted: fitted["layers_"].update(bias=np.zeros(2)), "bias has the wrong type or shape"),
        (lambda fitted: fitted.pop("image_shape_"), "image_shape_ is missing"),
    ],
)
def test_a_file_that_breaks_the_schema_is_refused_on_loading(encoder, damage, words, tmp_path):
    encoder.save(tmp_path / "m")
    record = _files.read(tmp_path / "m")[0]
    damage(record.fitted)
    _files.write(tmp_path / "m", record)
    with pytest.raises(ModelFileError, match=words):
        rotrbm.load(tmp_path / "m")


@pytest.mark.parametrize("cls", [*MODELS.values(), rotrbm.InvariantClustering])
def test_the_schema_declares_all_that_is_fitted_and_a_users_own_attributes_are_kept(cls, tmp_path):
    model = cls(3).fit(X)
    model.note_ = {"plate": np.arange(3)}
    model.save(tmp_path / "m")
    assert list(_files.read(tmp_path / "m")[0].extra) == ["note_"]
    assert rotrbm.load(tmp_path / "m").note_["plate"].tolist() == [0, 1, 2]


@pytest.mark.parametrize("cls", [rotrbm.RBM, rotrbm.InvariantEncoder, rotrbm.InvariantClustering])
@pytest.mark.parametrize("read", [rotrbm.read_images, rotrbm.open_images])
@pytest.mark.slow
def test_a_model_takes_what_the_readers_give_and_remembers_how_it_was_read(cls, read, tmp_path):
    np.save(tmp_path / "deep.npy", np.rint(4000 * X).astype(np.uint16))
    np.save(tmp_path / "dim.npy", np.rint(1000 * X).astype(np.uint16))
    data = read(tmp_path / "deep.npy", crop=12)
    cls(3).fit(data).save(tmp_path / "m")
    model = rotrbm.load(tmp_path / "m")
    use = model.predict if cls is rotrbm.InvariantClustering else model.transform
    assert read(tmp_path / "dim.npy", like=model).settings == data.settings
    assert len(use(data)) == 30
    with pytest.raises(rotrbm.InputError, match=r"another intensity.*like=model"):
        use(read(tmp_path / "dim.npy", crop=12))
    assert "reading_" not in vars(model.fit(X))
