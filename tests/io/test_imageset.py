"""Images and their table stay in step."""

import pickle

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_array_equal
from samples import blobs
from sklearn.linear_model import LogisticRegression
from sklearn.model_selection import cross_val_score
from sklearn.pipeline import make_pipeline

import rotrbm
from rotrbm import ImageSet, analysis


@pytest.fixture
def plate(save, tmp_path):
    """Two wells of two sites. Site 2 of B03 is empty, and the others hold two squares."""
    mask = np.zeros((20, 30), np.uint8)
    mask[2:6, 3:7] = 4
    mask[10:16, 20:26] = 9
    for level, name in enumerate(["B03_s1", "B03_s2", "C04_s1", "C04_s2"], 1):
        own = mask * (name != "B03_s2")
        save(f"images/{name}.png", (own > 0).astype(np.uint8) * 50 * level)
        save(f"masks/{name}.png", own)
    return rotrbm.open_images(tmp_path / "images", masks=tmp_path / "masks")


def test_obs_says_where_each_object_is(plate):
    assert plate.obs.index.name == "id"
    assert list(plate.obs) == ["file", "field", "object", "x", "y", "well", "site"]
    assert plate.obs.loc["C04_s2.png#obj9"].tolist() == ["C04_s2.png", "C04_s2.png", 9, 22.5, 12.5, "C04", 2]
    assert plate.fields.index.tolist() == ["B03_s1.png", "B03_s2.png", "C04_s1.png", "C04_s2.png"]


@pytest.mark.parametrize("held", [False, True])
def test_a_selection_keeps_pixels_table_and_files_in_step(plate, held):
    cells = plate.load() if held else plate
    well = cells[cells.obs.well == "C04"]
    large = pickle.loads(pickle.dumps(well[well.obs.object == 9]))
    assert isinstance(large, ImageSet) and large.lazy != held
    assert large.ids.tolist() == ["C04_s1.png#obj9", "C04_s2.png#obj9"]
    assert_array_equal(large.images, plate[[3, 5]])
    assert large.original(1).pixels.max() == 200
    assert analysis.measure(large)["total_0"].tolist() == [36 * 150, 36 * 200]
    assert well.fields.index.tolist() == ["C04_s1.png", "C04_s2.png"]
    assert cells[cells.obs.well == "B03"].fields.index.tolist() == ["B03_s1.png", "B03_s2.png"]


def test_features_carry_the_joined_table(plate):
    cells = plate.join(pd.DataFrame({"Well": ["B3", "C4"], "dose": [0, 10]}))
    table = analysis.tabulate(rotrbm.RBM(2, n_iter=1).fit(cells), cells, slice(1, 4))
    assert "dose" not in plate.obs and "dose" not in table.columns
    assert table.obs["dose"].tolist() == [0, 10, 10]
    assert table.obs.index.tolist() == table.columns["id"].tolist() == cells.ids[1:4].tolist()


@pytest.mark.parametrize("reader", [rotrbm.read_images, rotrbm.open_images])
def test_scikit_learn_can_fold_a_set(save, reader):
    pixels = blobs(20)
    pixels[10:] /= 8
    images = reader(save("a.npy", pixels))
    pipeline = make_pipeline(rotrbm.RBM(8, n_iter=1, random_state=0), LogisticRegression(C=1e4))
    scores = cross_val_score(pipeline, images, np.arange(20) // 10, cv=2, error_score="raise")
    assert scores.min() > 0.8
    assert isinstance(images[np.array([3, 1]), ...], ImageSet)


@pytest.mark.slow
def test_the_real_nuclei(real_data):
    cells = rotrbm.open_images(real_data("nuclei") / "images", masks=real_data("nuclei") / "masks")
    assert cells.obs.shape == (877, 5)
    assert list(cells.obs) == ["file", "field", "object", "x", "y"]


def test_selections_of_every_kind(plate):
    shuffled = plate.obs.sort_values("x", ascending=False)
    assert plate[shuffled.x > 10].obs["object"].tolist() == [9, 9, 9]
    assert plate[plate.obs.site == 1].fields.index.tolist() == ["B03_s1.png", "C04_s1.png"]
    assert len(plate[plate.obs.object == 4].fields) == 4
    assert analysis.measure(plate.take([1, 0, 1, 2]))["area"].tolist() == [36, 16, 36, 16]
    assert_array_equal(plate[..., 3], plate.images[..., 3])
