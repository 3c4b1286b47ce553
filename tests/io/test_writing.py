import csv
import errno
import os
import subprocess
import sys

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_array_equal

from rotrbm import InputError
from rotrbm._errors import MissingExtraError
from rotrbm.io import TableWriter, open_images, output_paths, write_image


def csv_rows(path):
    with path.open(newline="", encoding="utf-8") as file:
        return list(csv.reader(file))


@pytest.mark.parametrize("suffix", [".csv", ".parquet", ".npy"])
def test_every_float32_comes_back(tmp_path, suffix):
    parquet = pytest.importorskip("pyarrow.parquet") if suffix == ".parquet" else None
    features = np.random.default_rng(0).integers(0, 2**32, (3000, 12), np.uint32).view(np.float32)
    features[np.isnan(features)] = np.nan
    features[0] = [0, -0.0, 1, 0.1, 1e-45, 3.4028235e38, np.inf, -np.inf, np.nan, 1e10, 9.999999e-5, 100]
    ids, angles = [f'é,"{i}"\n.png' for i in range(3000)], np.arange(3000, dtype=np.float32) / 7
    path = tmp_path / f"t{suffix}"
    with TableWriter(path) as table:
        for rows in (np.s_[:0], np.s_[:10], np.s_[10:]):
            table.write({"id": np.array(ids)[rows], "angle": angles[rows]}, features[rows])
    if parquet:
        columns = parquet.read_table(path).to_pydict()
    else:
        header, *rows = csv_rows(table.paths[-1])
        columns = dict(zip(header, zip(*rows, strict=True), strict=True))
    if suffix == ".npy":
        assert table.paths[1].name == "t.ids.csv"
        columns |= {f"f{i}": column for i, column in enumerate(np.load(path).T)}
    assert list(columns) == ["id", "angle", *(f"f{i}" for i in range(12))]
    assert list(columns.pop("id")) == ids
    assert_array_equal(np.array(list(columns.values()), np.float32).T, np.column_stack([angles, features]))


def test_formulas_stay_text_and_ids_join_back(save, tmp_path):
    names = ["'=x.png", "'plain.png", "+a.png", "-b.png", "=1+1.png", "@c.png"]
    labels = ["=1+1", "'=1+1", "-1", "<script>", "a;=1", "'tis"]
    for name in names:
        save(f"in/{name}", np.zeros((8, 8), np.uint8))
    with TableWriter(tmp_path / "t.csv") as table:
        table.write({"id": names, "label": labels, "shift": np.full(6, -2)})
    rows = csv_rows(tmp_path / "t.csv")[1:]
    assert [row[0] for row in rows] == [
        "''=x.png",
        "'plain.png",
        "'+a.png",
        "'-b.png",
        "'=1+1.png",
        "'@c.png",
    ]
    assert rows[0][1:] == ["'=1+1", "-2"]
    assert open_images(tmp_path / "in", labels=tmp_path / "t.csv").labels.tolist() == labels


@pytest.mark.parametrize("name", ["t.csv", "t.npy", "t.parquet"])
def test_an_interrupted_table_leaves_the_old_file(save, tmp_path, name):
    if name.endswith("parquet"):
        pytest.importorskip("pyarrow")
    path = save(name, "old")
    with pytest.raises(KeyboardInterrupt), TableWriter(path) as table:
        table.write({"id": ["a"]}, [[1.0]])
        raise KeyboardInterrupt
    with pytest.raises(InputError, match="began with"), TableWriter(path) as table:
        table.write({"id": ["a"]}, [[1.0]])
        table.write({"id": ["a"]}, [[1.0, 2.0]])
    assert list(tmp_path.iterdir()) == [path]
    assert path.read_text() == "old"


def test_tables_are_refused_before_any_work(tmp_path, monkeypatch):
    with pytest.raises(InputError, match=r"\.csv, \.parquet or \.npy"):
        TableWriter(tmp_path / "t.xlsx")
    monkeypatch.setitem(sys.modules, "pyarrow.parquet", None)
    with pytest.raises(MissingExtraError, match="formats"):
        TableWriter(tmp_path / "t.parquet")


@pytest.mark.parametrize(
    ("dtype", "channels", "alpha", "suffix"),
    [
        *(("bool", (), False, ".png"), ("uint8", (3,), False, ".png"), ("uint16", (), False, ".png")),
        *(("uint8", (2,), True, ".png"), ("uint8", (4,), False, ".tif"), ("uint16", (3,), False, ".tif")),
        *(("uint16", (4,), True, ".tif"), ("int16", (), False, ".tif"), ("float64", (5,), False, ".tif")),
    ],
)
def test_images_keep_their_dtype_and_channels(tmp_path, dtype, channels, alpha, suffix):
    array = np.random.default_rng(0).integers(-999, 999, (9, 11, *channels)).astype(dtype)
    path = write_image(tmp_path / "new/a.b.png", array, alpha=alpha)
    assert path == tmp_path / f"new/a.b{suffix}"
    original = open_images(path).original(0)
    assert_array_equal(original.pixels, array, strict=True)
    assert original.alpha == alpha


def test_output_paths_are_safe_and_distinct():
    ids = ["a/x.jpg", "A/X.png", "a/x-2.gif", "../../up.png", "/abs.png", "C:\\n?.png", "con.png", "s.npy#3"]
    expected = ["a/x", "A/X-2", "a/x-2-2", "_/_/up", "_/abs", "C__n_", "_con", "s_3"]
    assert [path.as_posix() for path in output_paths(ids)] == [f"{name}.png" for name in expected]


@pytest.mark.slow
def test_anndata_reads_the_table(tmp_path):
    anndata = pytest.importorskip("anndata")
    features = np.random.default_rng(0).normal(size=(5, 3)).astype(np.float32)
    columns = {
        "id": np.array(["=é.png", "01", "b\udcff.png", "c.tif#obj1", "d"]),
        "label": np.array(["01", "01", "", "NA", "NA"]),
        "size": np.array([1.5, np.nan, 3, 4, 5]),
        "mirrored": np.arange(5) > 2,
    }
    with TableWriter(tmp_path / "t.h5ad") as table:
        for rows in (np.s_[:0], np.s_[:2], np.s_[2:]):
            table.write({name: values[rows] for name, values in columns.items()}, features[rows])
    data = anndata.read_h5ad(tmp_path / "t.h5ad")
    assert_array_equal(data.X, features, strict=True)
    assert data.var_names.tolist() == ["f0", "f1", "f2"]
    assert data.obs_names.tolist() == ["=é.png", "01", "b\\udcff.png", "c.tif#obj1", "d"]
    assert list(data.obs) == ["label", "size", "mirrored"]
    for name in data.obs:
        assert_array_equal(data.obs[name].to_numpy(), columns[name])
    assert data[data.obs["label"] == "NA"].shape == (2, 3)
    assert [path.name for path in tmp_path.iterdir()] == ["t.h5ad"]


@pytest.mark.parametrize(
    ("name", "width", "length", "blamed"),
    [
        *(("f.npy", 5_000, 1, "f.npy"), ("f.npy", 500, 1, "f.npy"), ("f.npy", 1, 20_000, "f.ids.csv")),
        *(("f.npy", 1, 2_000, "f.ids.csv"), ("f.h5ad", 5_000, 1, "f.h5ad"), ("f.h5ad", 1, 1, "f.h5ad")),
    ],
)
def test_a_file_that_cannot_be_written_is_named_and_both_old_ones_stay(
    save, tmp_path, name, width, length, blamed
):
    resource = pytest.importorskip("resource")
    pytest.importorskip("anndata" if name == "f.h5ad" else "numpy")
    old, limits = [save(name, "old"), save("f.ids.csv", "old")], resource.getrlimit(resource.RLIMIT_FSIZE)
    resource.setrlimit(resource.RLIMIT_FSIZE, (1_000, limits[1]))
    try:
        with pytest.raises(OSError) as failure, TableWriter(tmp_path / name) as table:
            table.write({"id": ["a" * length]}, np.ones((1, width)))
    finally:
        resource.setrlimit(resource.RLIMIT_FSIZE, limits)
    assert failure.value.filename == str(tmp_path / blamed)
    assert {path: path.read_text() for path in tmp_path.iterdir()} == dict.fromkeys(old, "old")


@pytest.mark.slow
def test_a_full_disk_does_not_crash_hdf5(tmp_path):
    pytest.importorskip("resource"), pytest.importorskip("anndata")
    script = """
import resource, anndata, numpy, rotrbm.io
resource.setrlimit(resource.RLIMIT_FSIZE, (1_000, 1_000))
with rotrbm.io.TableWriter("f.h5ad") as table:
    table.write({"id": ["a"]}, numpy.ones((1, 1)))
"""
    done = subprocess.run([sys.executable, "-B", "-c", script], cwd=tmp_path, capture_output=True, text=True)
    assert (done.returncode, done.stderr.strip().endswith("'f.h5ad'")) == (1, True)


def test_the_ids_wait_until_the_features_are_on_disk(save, tmp_path, monkeypatch):
    old, flushes = [save("f.npy", "old"), save("f.ids.csv", "old")], []

    def fsync(file):
        if flushes:
            raise OSError(errno.EIO, "Input/output error")
        flushes.append(file)

    with pytest.raises(OSError, match=r"f\.npy"), TableWriter(old[0]) as table:
        table.write({"id": ["a"]}, [[1.0]])
        assert write_image(tmp_path / "other.png", np.zeros((2, 2), np.uint8)).exists()
        monkeypatch.setattr(os, "fsync", fsync)
    assert [path.read_text() for path in old] == ["old", "old"]


def test_a_data_frame_goes_to_standard_output(capsys):
    frame = pd.DataFrame(
        {"site": pd.array([1, None]), "drug": ["a;=1", None]}, pd.Index(["a", "b"], name="id")
    )
    with TableWriter(None) as table:
        table.write(frame[:1])
        table.write(frame[1:])
    assert capsys.readouterr().out == 'id,site,drug\na,1,"a;=1"\nb,,\n'


@pytest.mark.slow
def test_anndata_under_pandas_dtype_of_strings(tmp_path):
    anndata = pytest.importorskip("anndata")
    with pd.option_context("future.infer_string", True), TableWriter(tmp_path / "t.h5ad") as table:
        table.write(pd.DataFrame({"id": ["a", "b"], "label": ["p", "q"]}), np.eye(2))
    assert anndata.read_h5ad(tmp_path / "t.h5ad").obs["label"].to_dict() == {"a": "p", "b": "q"}
