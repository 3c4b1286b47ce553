"""From labels to a classifier, and from that to counts."""

import shutil
from pathlib import Path

import numpy as np
import pytest
from analysis.shapes import shapes

from rotrbm.io import write_image

pytestmark = pytest.mark.slow


def test_one_label_a_class_gives_predictions_and_counts_for_another_folder(run, folder, model):
    Path("labels.csv").write_text("id,label\nell/00.png,=ell\nfork/16.png,fork\nhook/32.png,hook\n")
    trained = run("train", model, folder, "--labels", "labels.csv", "-o", "c.rotrbm")
    assert "cannot be tested" in trained.err and "3 classes, from 3 labels" in trained.err
    shutil.copytree(folder, "new")
    write_image("new/junk/noise.png", np.random.default_rng(0).integers(0, 256, (64, 64), np.uint8))
    result = run("predict", "c.rotrbm", "new", "-o", "p.csv", "--counts", "n.csv")
    *rows, junk = result.rows("p.csv")
    assert list(junk) == ["id", "predicted", "confidence", "outlier", "p_=ell", "p_fork", "p_hook"]
    assert [row["predicted"] for row in rows] == ["'=ell"] * 16 + ["fork"] * 16 + ["hook"] * 16
    assert float(junk["outlier"]) > max(float(row["outlier"]) for row in rows)
    assert result.rows("n.csv")[1] == {
        "group": "fork",
        "total": "16",
        "n_=ell": "0",
        "n_fork": "16",
        "n_hook": "0",
    }
    assert len(run("features", "c.rotrbm", "new", "-o", "f.csv").rows("f.csv")) == 49


def test_the_wrong_command_for_the_job_points_to_the_right_one(run, folder, model):
    assert "rotrbm train" in run("predict", model, folder, "-o", "p.csv").err
    assert "rotrbm predict" in run("evaluate", model, folder, "--labels", "none").err


def test_groups_come_from_a_column_or_a_pattern_and_a_partly_labelled_set_gets_a_caveat(run, folder, model):
    lines = [f"{name},{name.split('/')[0]},{n % 2}" for n, name in enumerate(shapes().ids[::3])]
    Path("labels.csv").write_text("\n".join(["id,label,slide", *lines]))
    common = ("evaluate", model, folder, "--labels", "labels.csv", "--groups")
    by_column = run(*common, "slide").out
    assert (
        "2-fold cross-validation by group" in by_column and "not on the set with its 32 others" in by_column
    )
    assert "by group" in run(*common, r"(\d)\.png").out
    assert "no single column 'well'" in run(*common, "well").err


def test_objects_are_grouped_and_counted_by_field(run):
    for field in range(3):
        tiles = np.rint(255 * shapes().images[field::4]).astype(np.uint8)
        write_image(f"fields/f{field}.png", np.hstack(tiles))
        write_image(
            f"fields/f{field}_masks.png",
            np.hstack((tiles > 0) * np.arange(1, 13, dtype=np.uint8)[:, None, None]),
        )
    lines = [f"f{field}.png#obj{n + 1},{'abc'[n // 4]}" for field in range(3) for n in range(12)]
    Path("labels.csv").write_text("\n".join(["id,label", *lines]))
    trained = run("train", "fields", "--masks", "fields", "--labels", "labels.csv", "-o", "c.rotrbm")
    assert "Cross-validated by group" in trained.err
    result = run("predict", "c.rotrbm", "fields", "--masks", "fields", "-o", "p.csv", "--counts", "n.csv")
    assert [list(row.values()) for row in result.rows("n.csv")] == [
        [f"f{n}.png", "12", "4", "4", "4"] for n in range(3)
    ]
