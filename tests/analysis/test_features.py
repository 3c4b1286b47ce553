"""Features as a table of rows, and as AnnData."""

import numpy as np
import pandas as pd
import pytest
import tifffile
from numpy.testing import assert_array_equal

import rotrbm
from rotrbm import analysis
from rotrbm.io import TableWriter


@pytest.fixture(scope="module")
def fitted(tmp_path_factory):
    folder = tmp_path_factory.mktemp("plate")
    for seed, well in enumerate(["B02", "B03", "C02", "C03"]):
        pixels = np.random.default_rng(seed).integers(0, 256, (12, 12), np.uint8)
        tifffile.imwrite(folder / f"Assay_{well}_s1.tif", pixels)
    plate = {"well": ["B2", "B3", "C2", "C3"], "drug": list("ppqq"), "dose (mg/kg)": [0, 1.5, None, 3]}
    images = rotrbm.read_images(folder).join(plate)
    return rotrbm.RotationInvariantRBM(n_components=3, n_iter=1, random_state=0).fit(images), images


def test_features_slice_with_their_table(fitted):
    table = analysis.tabulate(*fitted)
    assert len(table) == 4
    for rows in (slice(2, None), [2, -1], table.obs["drug"] == "q", table.obs["drug"].iloc[::-1] == "q"):
        part = table[rows]
        assert part.obs["well"].tolist() == ["C02", "C03"]
        assert_array_equal(part, table.features[2:])
        assert list(part.columns) == list(table.columns)
    assert table[1].columns["id"].tolist() == ["Assay_B03_s1.tif"]


def test_anndata_keeps_all_of_obs(fitted, tmp_path):
    anndata = pytest.importorskip("anndata")
    table = analysis.tabulate(*fitted)
    table.to_anndata().write_h5ad(tmp_path / "whole.h5ad")
    for name in ("parts.h5ad", "parts.csv"):
        with TableWriter(tmp_path / name) as writer:
            writer.write(*table[:1])
            writer.write(*table[1:])
    for name in ("whole", "parts"):
        found = anndata.read_h5ad(tmp_path / f"{name}.h5ad")
        assert_array_equal(found.X, table.features)
        assert found.obs_names.tolist() == table.obs.index.tolist()
        assert found.obs["drug"].tolist() == list("ppqq")
        assert_array_equal(found.obs["dose (mg_kg)"], [0, 1.5, np.nan, 3])
        assert {"file", "well", "site", "angle"} <= set(found.obs)
    assert list(pd.read_csv(tmp_path / "parts.csv")) == [*table.columns, "f0", "f1", "f2"]


def test_tables_are_data_frames(fitted):
    model, images = fitted
    tables = [
        analysis.measure(images, [3, 1]),
        analysis.tabulate(model, images, [3, 1]).columns,
        analysis.superimpose(model, images.take([3, 1])),
        analysis.search(model, images.take([3, 1]), images.take([3]))[0],
    ]
    for table in tables:
        assert type(table) is pd.DataFrame
        assert table["id"].to_dict() == {0: "Assay_C03_s1.tif", 1: "Assay_B03_s1.tif"}
