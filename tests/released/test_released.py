"""The two promises: released programs keep working, and released files give what they gave."""

import contextlib
import csv
import shutil
from pathlib import Path

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from released import surface
from released.cases import as_bytes, checkpointed, encoder_cases, single_layer_cases

import rotrbm
from rotrbm.cli import main
from rotrbm.io import write_image
from rotrbm.rbm.training import Trainer

V1 = Path(__file__).with_name("v1")
with np.load(V1 / "expected.npz") as _archive:
    EXPECTED = dict(_archive)


@pytest.mark.parametrize("part", surface.PARTS, ids=lambda part: part.__name__)
def test_nothing_public_has_gone(part):
    pytest.importorskip("torch")
    text = V1.with_name("surface.txt").read_text("utf-8")
    released = text.split(f"# {part.__name__}\n")[1].split("\n#")[0].splitlines()
    assert released
    assert sorted(set(released) - set(part())) == []


@pytest.mark.parametrize("path", sorted(V1.glob("*.safetensors")), ids=lambda path: path.stem)
def test_a_released_file_gives_what_it_gave_and_does_so_when_saved_again(path, tmp_path):
    rotrbm.load(path).save(tmp_path / "again")
    images = EXPECTED[f"{path.stem}.images"]
    for model in map(rotrbm.load, (path, tmp_path / "again")):
        assert_allclose(model.transform(images), EXPECTED[f"{path.stem}.features"], atol=3e-4)
        if f"{path.stem}.angles" in EXPECTED:
            assert_allclose(model.predict_angle(images), EXPECTED[f"{path.stem}.angles"], atol=0.1)


@pytest.mark.parametrize("name", encoder_cases())
def test_the_first_recipe_is_still_fitted_as_it_was(name):
    """By similarities, since the signs of principal axes are the linear algebra library's choice."""
    images, settings, words = encoder_cases()[name]
    model = rotrbm.InvariantEncoder(version=1, random_state=0, **settings)
    features = model.fit_transform(as_bytes(images))
    assert words in model.describe_preparation()
    assert_allclose(features @ features.T, EXPECTED[f"fit-{name}.similarities"], atol=5e-3)


@pytest.mark.parametrize("name", single_layer_cases())
def test_a_single_layer_model_is_still_fitted_as_it_was(name):
    features = single_layer_cases()[name].fit_transform(EXPECTED[f"{name}.images"])
    assert_allclose(features, EXPECTED[f"{name}.features"], atol=1e-3)


def test_a_released_clustering_assigns_as_it_did():
    model = rotrbm.load(V1 / "clustering.model")
    assert_array_equal(model.predict(EXPECTED["clustering.images"]), EXPECTED["clustering.labels"])
    assert (model.cluster_images_.shape, model.labels_.shape) == ((3, 24, 24), (16,))


def test_a_released_checkpoint_resumes_where_it_stopped(tmp_path, monkeypatch):
    epochs, check = [], Trainer._check
    monkeypatch.setattr(
        Trainer, "_check", lambda self, error: (epochs.append(self.epoch), check(self, error))
    )
    model = checkpointed(shutil.copy(V1 / "iri.checkpoint", tmp_path)).fit(EXPECTED["checkpoint.images"])
    assert epochs[0] == 7
    assert_allclose(model.components_, EXPECTED["checkpoint.components"], atol=1e-4)


@pytest.mark.parametrize("name", ["encoder", "iri"])
def test_a_model_of_the_command_line_reads_and_scores_files_as_it_did(name, tmp_path):
    for n, pixels in enumerate(EXPECTED["command.files"]):
        write_image(tmp_path / f"images/{n}.tif", pixels[n:])
    with contextlib.chdir(tmp_path), pytest.raises(SystemExit, match=r"^0$"):
        main(["features", str(V1 / f"command-{name}.model"), "images", "-o", "f.csv"])
    now, then = (
        list(csv.DictReader(path.read_text("utf-8").splitlines()))
        for path in (tmp_path / "f.csv", V1 / f"command-{name}.csv")
    )
    assert [(list(row), row["id"]) for row in now] == [(list(row), row["id"]) for row in then]
    for column in list(then[0])[1:]:
        tolerance = {"angle": 0.1, "angle_confidence": 5e-3, "outlier": 5e-3}.get(column, 3e-4)
        ours, theirs = ([float(row[column]) for row in table] for table in (now, then))
        assert_allclose(ours, theirs, atol=tolerance, err_msg=column)
