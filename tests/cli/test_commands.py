import re
import shutil
import sys
from pathlib import Path

import numpy as np
import pytest
from analysis.shapes import degrees_apart, draw, fitted, shapes
from PIL import Image

import rotrbm
from rotrbm import ImageSet
from rotrbm.cli import _job
from rotrbm.estimators import MODELS
from rotrbm.images import imageset
from rotrbm.io import write_image

pytestmark = pytest.mark.slow

QUICK = ["--components", "8", "--epochs", "2"]


def test_features_has_a_row_for_each_image_whatever_its_batch(run, model, folder):
    result = run("features", model, folder, "-o", "all.csv")
    rows = result.rows("all.csv")
    assert result.out == ""
    assert [row["id"] for row in rows] == shapes().ids.tolist()
    assert list(rows[0])[:7] == ["id", "label", "angle", "angle_confidence", "size", "outlier", "f0"]
    assert all(40 < float(row["size"]) < 64 for row in rows)  # the files are twice the model's size

    (alone,) = run("features", model, folder / "fork/20.png", "-o", "one.csv").rows("one.csv")
    for name in list(alone)[1:]:
        assert float(alone[name]) == pytest.approx(float(rows[20][name]), abs=0.011)


def test_fit_and_features_read_a_large_set_in_parts(run, folder, monkeypatch):
    monkeypatch.setattr(_job, "_IN_MEMORY_BYTES", 0)
    monkeypatch.setattr(imageset, "_MOST_ROWS", 10)
    monkeypatch.delattr(ImageSet, "load")
    assert run("fit", folder, "-o", "m.rotrbm", "--model", "iri", *QUICK).status == 0
    sizes, read = [], ImageSet._read
    monkeypatch.setattr(ImageSet, "_read", lambda stack, rows: sizes.append(len(rows)) or read(stack, rows))
    assert run("features", "m.rotrbm", folder, "-o", "f.npy").status == 0
    assert sizes == [10, 10, 10, 10, 10, 8]  # one part is the sample that shows how objects are framed
    assert np.load("f.npy").shape == (48, 8)


@pytest.mark.parametrize("name", [name for name in MODELS if name != "encoder"])
def test_single_layer_models_get_small_bright_objects(run, folder, name):
    result = run("fit", folder, "-o", "m.rotrbm", "--model", name, *QUICK)
    assert "40 × 40 px" in result.err and "then inverted" in result.err
    model = rotrbm.load("m.rotrbm")
    assert type(model) is MODELS[name] and model.checkpoint is None
    assert rotrbm.read_images(folder / "ell/00.png", like=model).images[0, 0, 0] == 0
    (row,) = run("features", "m.rotrbm", folder / "ell/00.png", "-o", "f.csv").rows("f.csv")
    assert ("angle" in row) == (name not in ("rbm", "augmented"))
    assert sorted(path.name for path in Path().iterdir()) == ["f.csv", "m.rotrbm"]


def test_options_reach_the_model(run, folder):
    options = "--model iri --paper --rotations 2 --reflections --seed 5 --size 48 --crop 60 --polarity bright"
    run("fit", folder, "-o", "m.rotrbm", *options.split(), *QUICK)
    model = rotrbm.load("m.rotrbm")
    paper = MODELS["iri"].paper(n_components=8, n_iter=2, n_rotations=2, reflections=True, random_state=5)
    assert model.get_params() == paper.get_params()
    assert [model.reading_[name] for name in ("size", "crop", "invert")] == [48, 60, False]

    options = "--no-centre --rescale --polarity bright --components 6 --size 16"
    result = run("fit", folder / "ell", "-o", "m.rotrbm", *options.split())
    assert re.search("bright objects.*not moved, scaled to one size", result.err)
    assert len(rotrbm.load("m.rotrbm").get_feature_names_out()) <= 6


def test_a_model_from_python_gets_its_outlier_scores_from_the_batch(run):
    fitted("iri").save("m.rotrbm")
    np.save("stack.npy", shapes().images)
    result = run("features", "m.rotrbm", "stack.npy", "-o", "f.csv")
    assert "holds no sample of its training images" in result.err
    assert np.median([float(row["outlier"]) for row in result.rows("f.csv")]) == pytest.approx(1, abs=0.01)


def test_cluster_finds_the_classes(run, model, folder):
    rows = run("cluster", model, folder, "-k", 3).rows()
    assert len({(row["label"], row["cluster"]) for row in rows}) == len({row["cluster"] for row in rows}) == 3


def test_search_takes_ids_and_files(run, model, folder):
    Image.open(folder / "hook/40.png").rotate(90).save("turned.png")
    rows = run("search", model, folder, "-q", "ell/03.png", "-q", "turned.png", "-n", 3).rows()
    assert [(row["query"], row["label"]) for row in rows] == 3 * [("ell/03.png", "ell")] + 3 * [
        ("turned.png", "hook")
    ]
    assert "ell/03.png" not in [row["id"] for row in rows]
    assert rows[3]["id"] == "hook/40.png" and degrees_apart(float(rows[3]["angle"]), 90) < 1


def test_align_keeps_resolution_and_depth(run, model):
    for angle in (20, 135):
        write_image(f"deep/{angle}.png", 65535 - 257 * draw("hook", angle, 90).astype(np.uint16))
    rows = run("align", model, "deep", "-o", "up", "--keep-frame").rows("up/angles.csv")
    assert degrees_apart(float(rows[0]["angle"]) - float(rows[1]["angle"]), 115) < 3
    first, second = (np.asarray(Image.open(Path("up", row["file"]))) for row in rows)
    assert first.shape == (90, 90) and first.dtype == np.uint16
    assert np.corrcoef(first.ravel(), second.ravel())[0, 1] > 0.97


def test_evaluate_labels_the_rest_from_a_few(run, model, folder):
    known = [f"{name},={name[:3]}" for name in shapes().ids[::4]]
    Path("few.csv").write_text("\n".join(["file,class", *known]))
    result = run(
        "evaluate", model, folder, "--labels", "few.csv", "--predict", "p.csv", "--confusion", "c.csv"
    )
    assert "12 images of 3 classes" in result.out
    features, pixels = (
        float(re.search(rf"{name} +([\d.]+)%", result.out)[1]) for name in ("Features", "Pixels")
    )
    assert features > max(70, pixels)
    rows = result.rows("p.csv")
    assert np.mean([row["predicted"] == f"'={row['id'][:3]}" for row in rows if not row["label"]]) > 0.75
    counts = np.array([list(row.values())[1:] for row in result.rows("c.csv")], int)
    assert counts.sum(axis=1).tolist() == [4, 4, 4]
    assert np.trace(counts) == sum(row["predicted"] == row["label"] for row in rows)


def test_evaluate_says_how_to_get_labels_from_names(run, model, folder):
    Path("flat").mkdir()
    for name in shapes().ids[::4]:
        shutil.copy(folder / name, Path("flat", name.replace("/", "-")))
    assert "add --labels prefix" in run("evaluate", model, "flat").err
    assert "12 images of 3 classes" in run("evaluate", model, "flat", "--labels", "prefix").out


@pytest.mark.parametrize("name", ["rbm", "iri"])
def test_explore_works_on_two_colour_images(run, name):
    for n, kind in enumerate(["ell", "hook"]):
        write_image(f"two/{n}.png", draw(kind)[:, :, None] * np.array([1, n, 0], np.uint8))
    rows = run("explore", "two", "-o", "out", "--model", name, *QUICK).rows("out/features.csv")
    assert [row["cluster"] for row in rows] == ["0", "1"]
    assert sorted(path.name for path in Path("out").iterdir()) == [
        "features.csv",
        "measurements.csv",
        "model.rotrbm",
        "report.html",
        "run.json",
    ]


def test_demo(run, digits, monkeypatch):
    few = type(digits)(digits.name, digits.train[:150], None, digits.test[:40])
    monkeypatch.setattr(rotrbm.datasets, "load_digits_rot", lambda **options: few)
    monkeypatch.setattr(sys.modules["rotrbm.cli.demo"], "_EPOCHS", 2)
    result = run("demo")
    found = re.findall(r"^(\S+).*? ([\d.]+)% +([\d.]+) +([\d.]+)$", result.out, re.MULTILINE)
    scores = {name: list(map(float, numbers)) for name, *numbers in found}
    assert list(scores) == ["Pixels", "Plain", "IRI-RBM,", "InvariantEncoder"]
    assert all(np.greater(scores["InvariantEncoder"], scores["Pixels"]))
    assert {path.name for path in Path("rotrbm-demo").iterdir()} == {
        "filters.png",
        "aligned.png",
        "report.html",
        "run.json",
    }


def test_measure_explore_and_overlay_agree_on_the_objects_of_fields(run):
    assert run("demo", "--fields", "-o", ".").status == 0
    for path in [*Path().glob("*/?0[234]_*"), *Path().glob("*/*_s2.png")]:
        path.unlink(missing_ok=True)
    reading = ["images", "--masks", "masks", "--labels", "prefix", "--channel-names", "DNA"]
    measured = run("measure", *reading).rows()
    result = run("explore", *reading, "-o", "out", "--model", "rbm", "-k", 2, *QUICK)
    explored, features = result.rows("out/measurements.csv"), result.rows("out/features.csv")
    assert [row.pop("cluster") for row in explored] == [row["cluster"] for row in features]
    assert explored == measured and "total_DNA" in measured[0]
    assert re.search(r"\n  Cluster 1, \d+ images?: .*\nThe labels differ most in the", result.err)

    assert run("overlay", "out/measurements.csv", *reading, "--column", "area", "-o", "areas").status == 0
    areas = [0, *(int(row["value"]) for row in result.rows("areas/key.csv"))]
    mask, labels = (np.asarray(Image.open(name)) for name in ("masks/B01_s1.png", "areas/B01_s1_labels.tif"))
    assert np.array_equal(np.take(areas, labels), (mask > 0) * np.bincount(mask.ravel())[mask])


def test_a_stack_comes_back_superimposed_with_its_voxel_size(run, model):
    mrcfile = pytest.importorskip("mrcfile")
    moved = [np.roll(np.pad(draw("hook", 70 * k, 44), 10), (3 * k - 4, 5), (0, 1)) for k in range(4)]
    mrcfile.write("in.mrcs", 255 - np.array(moved, "f4"), voxel_size=1.35)
    options = ["--intensity", 0, 255, "--superimpose", "--stack"]
    rows = run("align", model, "in.mrcs", "-o", "up", *options).rows("up/angles.csv")
    assert list(rows[3]) == ["id", "file", "angle", "angle_confidence", "shift_x", "shift_y", "cluster"]
    assert rows[3]["file"] == "aligned.mrcs#3" and mrcfile.validate("up/aligned.mrcs")
    with mrcfile.open("up/aligned.mrcs") as stack:
        assert (stack.data.shape, stack.data.dtype, stack.is_image_stack()) == ((4, 64, 64), "f4", True)
        assert stack.voxel_size.tolist() == pytest.approx((1.35,) * 3)
        assert np.corrcoef(stack.data.reshape(4, -1)).min() > 0.98


def test_a_second_alignment_leaves_no_image_of_the_first(run, folder, model):
    assert run("align", model, folder, "-o", "up").status == 0
    Path("up/mine.png").write_text("not the command's")
    rows = run("align", model, folder / "ell", "-o", "up").rows("up/angles.csv")
    left = {path.relative_to("up").as_posix() for path in Path("up").rglob("*.png")}
    assert left == {"mine.png", *(row["file"] for row in rows)}


def test_clusters_of_fields_are_not_described_as_kinds(run):
    mask = np.kron(np.arange(1, 17).reshape(4, 4), np.pad(np.ones((10, 10), int), 5)).astype(np.uint8)
    for name, level in (("dim", 60), ("lit", 220)):
        noise = np.random.default_rng(level).integers(0, 20, mask.shape)
        write_image(f"fields/{name}.png", (level * (mask > 0) + noise).astype(np.uint8))
        write_image(f"masks/{name}.png", mask)
    said = run("explore", "fields", "--masks", "masks", "--clusters", 2, "-o", "out").err
    for text in (said, Path("out/report.html").read_text("utf-8")):
        assert "The clusters follow the field" in text and "explore one field at a time" in text
        assert "100% of it, against 0% of the rest, is from lit.png" in text and "brighter (" not in text
    again = run("cluster", "out/model.rotrbm", "fields", "--masks", "masks", "--clusters", 2)
    assert "The clusters follow the field" in again.err
