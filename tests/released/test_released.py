"""What users saved with a release opens, and gives what it gave.

v1/ is of 61b521e, v2/ of 12e459f, and v3/ of 2cd7a45. Each has the number of its encoders' recipe.
"""

import contextlib
import csv
import json
import shutil
import signal
import subprocess
import sys
from http.client import HTTPConnection
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from released.cases import (
    PETALS,
    checkpointed,
    encoder_cases,
    single_layer_cases,
    write_answers,
    write_files,
    write_inputs,
)
from released.retuning import retune

import rotrbm
from rotrbm import kernels
from rotrbm.cli import main
from rotrbm.rbm.training import Trainer
from rotrbm.tables import read_table

V1 = Path(__file__).with_name("v1")
V2 = Path(__file__).with_name("v2")
V3 = Path(__file__).with_name("v3")
EXPECTED = {folder: dict(np.load(folder / "expected.npz")) for folder in (V1, V2, V3)}
MODELS = [path for folder in EXPECTED for path in sorted(folder.glob("*.safetensors"))]
ENCODERS = [path for path in MODELS if "encoder" in path.stem]
# Processors differ in the last bit of each layer, and the shape branches' whitening magnifies that.
ROUNDING = 2e-4
# Those of the columns that a table rounds: one step of the last digit, and a little more.
COARSER = {"angle": 0.1, "angle_confidence": 1.5e-3, "confidence": 1.5e-3, "outlier": 1.5e-3}


def name_of(path):
    return f"{path.parent.name}/{path.stem}"


def pinned(path):
    """The images of a model file, and what the release gave for them."""
    prefix = f"{path.stem}."
    everything = EXPECTED[path.parent].items()
    return {name.removeprefix(prefix): value for name, value in everything if name.startswith(prefix)}


def run(command):
    with pytest.raises(SystemExit, match=r"^0$"):
        main(command.split())


def assert_same_table(path, released):
    """Later releases may add columns. ``size`` is measured on the file, and is none of the model's doing."""
    now = list(csv.DictReader(path.read_text("utf-8-sig").splitlines()))
    then = list(csv.DictReader(released.read_text("utf-8-sig").splitlines()))
    assert [column for column in now[0] if column in then[0]] == list(then[0])
    # In predictions, ``outlier`` once had a meaning of its own.
    for column in then[0].keys() - ({"outlier"} if "predicted" in then[0] else {"size"}):
        ours = [row[column] for row in now]
        theirs = [row[column] for row in then]
        if column in ("id", "label", "class", "predicted", "unfamiliar", "field"):
            assert ours == theirs
        else:
            assert_allclose(
                np.double(ours), np.double(theirs), atol=COARSER.get(column, ROUNDING), err_msg=column
            )


@pytest.mark.parametrize("path", MODELS, ids=name_of)
def test_a_released_file_gives_what_it_gave_and_does_so_when_saved_again(path, tmp_path):
    rotrbm.load(path).save(tmp_path / "again")
    expected = pinned(path)
    for model in map(rotrbm.load, (path, tmp_path / "again")):
        assert_allclose(model.transform(expected["images"]), expected["features"], atol=ROUNDING)
        if "angles" in expected:
            assert_allclose(model.predict_angle(expected["images"]), expected["angles"], atol=0.1)
        if "prepared" in expected:
            assert_allclose(model.prepare(expected["images"], 8), expected["prepared"], atol=1e-4)
            assert model.describe_preparation() == expected["words"]


@pytest.mark.parametrize("path", ENCODERS, ids=name_of)
def test_rounding_moves_a_released_encoders_features_by_under_half_the_tolerance(path):
    """A pinned file that magnified rounding errors would pass on this processor, and fail on the next."""
    expected = pinned(path)
    images = expected["images"]
    pixels = np.float32(images / 255 if images.dtype == np.uint8 else images)
    pixels *= 1 + np.random.default_rng(0).choice(np.float32([-1e-7, 0, 1e-7]), pixels.shape)
    with kernels.array_path():
        features = rotrbm.load(path).transform(pixels)
    assert_allclose(features, expected["features"], rtol=0, atol=ROUNDING / 2)


@pytest.mark.parametrize("path", ENCODERS, ids=name_of)
def test_retuning_the_encoder_changes_nothing_that_a_released_one_gives(path, monkeypatch):
    retune(monkeypatch)
    expected = pinned(path)
    model = rotrbm.load(path)
    assert_allclose(model.transform(expected["images"]), expected["features"], atol=ROUNDING)
    if "angles" in expected:
        assert_allclose(model.predict_angle(expected["images"]), expected["angles"], atol=0.1)


@pytest.mark.parametrize("name", encoder_cases())
def test_an_encoder_of_the_first_release_says_how_it_prepares_images(name):
    words = encoder_cases()[name][2]
    assert words in rotrbm.load(V1 / f"encoder-{name}.safetensors").describe_preparation()


@pytest.mark.slow
@pytest.mark.parametrize("path", ENCODERS, ids=name_of)
def test_a_released_encoder_gives_the_same_through_torch(path):
    torch = pytest.importorskip("torch")
    expected = pinned(path)
    images = expected["images"]
    pixels = torch.tensor(images / 255 if images.dtype == np.uint8 else images).float()
    module = rotrbm.nn.to_module(rotrbm.load(path))
    assert_allclose(module(pixels).detach(), expected["features"], atol=ROUNDING)


@pytest.mark.parametrize("name", single_layer_cases())
def test_a_single_layer_model_is_still_fitted_as_it_was(name):
    expected = pinned(V1 / name)
    features = single_layer_cases()[name].fit_transform(expected["images"])
    assert_allclose(features, expected["features"], atol=1e-3)


def test_a_released_clustering_assigns_as_it_did():
    path = V1 / "clustering.model"
    model = rotrbm.load(path)
    assert_array_equal(model.predict(pinned(path)["images"]), pinned(path)["labels"])
    assert (model.cluster_images_.shape, model.labels_.shape) == ((3, 24, 24), (16,))


@pytest.mark.parametrize("path", [V2 / "classifier.model", V3 / "classifier.model"], ids=name_of)
def test_a_released_classifier_predicts_as_it_did_and_does_so_when_saved_again(path, tmp_path):
    rotrbm.load(path).save(tmp_path / "again")
    expected = pinned(path)
    for model in map(rotrbm.load, (path, tmp_path / "again")):
        assert_array_equal(model.predict(expected["images"]), expected["labels"])
        assert_allclose(model.predict_proba(expected["images"]), expected["probabilities"], atol=ROUNDING)


def test_a_released_checkpoint_resumes_where_it_stopped(tmp_path, monkeypatch):
    epochs, check = [], Trainer._check
    monkeypatch.setattr(
        Trainer, "_check", lambda self, error: (epochs.append(self.epoch), check(self, error))
    )
    expected = pinned(V1 / "checkpoint")
    model = checkpointed(shutil.copy(V1 / "iri.checkpoint", tmp_path)).fit(expected["images"])
    assert epochs[0] == 7
    assert_allclose(model.components_, expected["components"], atol=1e-4)


@pytest.mark.parametrize("name", ["encoder", "iri"])
def test_a_model_of_the_command_line_reads_and_scores_files_as_it_did(name, tmp_path):
    write_files(EXPECTED[V1]["command.files"], tmp_path / "images")
    shutil.copy(V1 / f"command-{name}.model", tmp_path / "model.rotrbm")
    with contextlib.chdir(tmp_path):
        run("features model.rotrbm images -o features.csv")
    assert_same_table(tmp_path / "features.csv", V1 / f"command-{name}.csv")


def predict_cut_outs(name, images, folder):
    write_inputs(EXPECTED[V3], folder)
    shutil.copy(V3 / f"{name}.model", folder / "classifier.rotrbm")
    with contextlib.chdir(folder):
        run(f"predict classifier.rotrbm {images} -o predictions.csv")
    return folder / "predictions.csv", V3 / f"{name}-predictions.csv"


def test_a_released_classifier_of_tiles_cuts_and_predicts_as_it_did(tmp_path):
    assert_same_table(*predict_cut_outs("tiles", "slides --tiles 24", tmp_path))


def test_a_released_classifier_of_nuclei_counts_as_it_did_although_their_outlines_changed(tmp_path):
    now, then = map(pd.read_csv, predict_cut_outs("find", "fields --find 0", tmp_path))
    columns = ["field", "predicted", "unfamiliar"]
    assert now.value_counts(columns).to_dict() == then.value_counts(columns).to_dict()


@pytest.fixture
def release(request, tmp_path, monkeypatch):
    """Work beside the images, and the folders that the release's ``label`` and ``audit`` left."""
    folder = request.param
    write_files(EXPECTED[folder]["label.files"], tmp_path / "images")
    for output in filter(Path.is_dir, folder.iterdir()):
        shutil.copytree(output, tmp_path / output.name)
    for path in (tmp_path / "label").glob("*.model"):
        path.rename(path.with_suffix(".rotrbm"))
    monkeypatch.chdir(tmp_path)
    return folder


def of_releases(*folders):
    return pytest.mark.parametrize("release", folders, indirect=True, ids=lambda folder: folder.name)


@contextlib.contextmanager
def served(command):
    """Run a command that serves a page, and give a function that sends the page's requests."""
    words = [sys.executable, "-m", "rotrbm", *command.split(), "--no-browser"]
    with subprocess.Popen(words, stdout=subprocess.PIPE, stderr=subprocess.PIPE, text=True) as server:
        address = server.stdout.readline().strip()
        assert address.startswith("http://127.0.0.1:"), server.stderr.read()
        host, token = address.removeprefix("http://").split("/?token=")

        def post(action, **body):
            with contextlib.closing(HTTPConnection(host, timeout=60)) as connection:
                connection.request("POST", f"/api/{action}", json.dumps(body), {"X-Token": token})
                answer = connection.getresponse()
                assert answer.status == 200, answer.read()
                return json.load(answer)

        try:
            yield post
        finally:
            server.send_signal(signal.SIGINT)
            said = server.communicate(timeout=60)[1]
    assert "Error" not in said


needs_sigint = pytest.mark.skipif(sys.platform == "win32", reason="stops the server with SIGINT")


def labels_in(path):
    return read_table(path)[["id", "label"]].to_numpy().tolist()


@of_releases(V2, V3)
def test_the_models_of_a_released_label_folder_give_what_they_gave(release):
    run("features label/encoder.rotrbm images -o features.csv")
    assert_same_table(Path("features.csv"), release / "label-features.csv")
    run("predict label/classifier.rotrbm images -o predictions.csv")
    assert_same_table(Path("predictions.csv"), release / "label-predictions.csv")
    scores = [np.double(read_table(Path(name))["outlier"]) for name in ("predictions.csv", "features.csv")]
    assert_allclose(*scores, atol=COARSER["outlier"])


@pytest.mark.slow
@needs_sigint
@of_releases(V2, V3)
def test_a_released_label_folder_resumes_with_its_labels_and_its_encoder(release):
    options = {V2: "--size 24", V3: "--size 24 --components 20"}
    with served(f"label images -o label {options[release]}") as post:
        state = post("labels", version=-1)
    assert state["classes"] == [*PETALS, "unused"]
    assert sum(code >= 0 for code in state["codes"]) == 8
    assert Path("label/encoder.rotrbm").read_bytes() == (release / "label/encoder.model").read_bytes()
    assert labels_in(Path("label/labels.csv")) == labels_in(release / "label/labels.csv")
    assert rotrbm.load("label/classifier.rotrbm").classes_.tolist() == sorted(PETALS)


@pytest.mark.slow
@needs_sigint
@of_releases(V3)
def test_a_released_label_folder_can_still_undo_and_redo(release):
    with served("label images -o label --size 24 --components 20") as post:
        state = post("labels", version=-1)
        state = post("redo", version=state["version"])
        assert sum(code >= 0 for code in state["codes"]) == 9
        for _ in range(2):
            state = post("undo", version=state["version"])
    assert state["classes"][0] == "stick"
    assert ["0.tif", "stick"] in labels_in(Path("label/labels.csv"))


@pytest.mark.slow
@needs_sigint
@of_releases(V3)
def test_a_half_finished_audit_resumes_and_gives_the_counts_that_it_would_have_given(release):
    drawn = read_table(release / "audit/sample.csv")["id"]
    truth = [PETALS[int(Path(name).stem) % 4] for name in drawn]
    with served("audit label/classifier.rotrbm images -o audit --sample 10") as post:
        state = post("labels", version=-1)
        shown = [[*state["classes"], ""][code] for code in state["codes"]]
        assert shown == truth[:5] + [""] * 5
        post("label", groups=[[truth[row], [row]] for row in range(5, 10)])
    assert_same_table(Path("audit/counts.csv"), release / "audit-counts.csv")


@of_releases(V3)
def test_a_half_finished_audit_can_be_finished_with_a_table(release):
    write_answers(Path("all.csv"))
    run("audit label/classifier.rotrbm images -o audit --sample 10 --answers all.csv")
    assert_same_table(Path("audit/counts.csv"), release / "audit-counts.csv")
