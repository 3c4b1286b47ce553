"""From labels to a classifier, and from that to counts."""

import json
import re
import shutil
from pathlib import Path

import numpy as np
import pytest
from analysis.shapes import draw, shapes
from PIL import Image
from scipy.ndimage import gaussian_filter

import rotrbm
from rotrbm.io import write_image

pytestmark = pytest.mark.slow


def test_train_reports_a_wrong_label_among_unlabelled_images(run, folder, model):
    labels = dict(zip(shapes().ids[1::2], shapes().labels[1::2], strict=True)) | {"hook/41.png": "ell"}
    Path("labels.csv").write_text("id,label\n" + "".join(f"{name},{labels[name]}\n" for name in labels))
    command = ("train", model, folder, "--labels", "labels.csv", "-o", "c.rotrbm", "--report")
    assert "must end in .html" in run(*command, "page.csv").err
    assert "Wrote page.html" in run(*command, "page.html").err
    data = json.loads(re.search(r'id="data">(.*?)</script>', Path("page.html").read_text("utf-8"))[1])
    assert dict(zip(data["ids"], np.take(data["labelNames"], data["label"]), strict=True)) == labels
    assert data["ids"][data["doubted"][0]] == "hook/41.png"

    Path("labels.csv").write_text("id,label\nell/00.png,ell\nfork/16.png,fork\n")
    assert "--report needs a test" in run(*command, "none.html").err


def test_one_label_a_class_gives_predictions_and_counts_for_another_folder(run, folder, model):
    Path("labels.csv").write_text("id,label\nell/00.png,=ell\nfork/16.png,fork\nhook/32.png,hook\n")
    trained = run("train", model, folder, "--labels", "labels.csv", "-o", "c.rotrbm")
    assert "cannot be tested" in trained.err and "3 classes, from 3 labels" in trained.err
    shutil.copytree(folder, "new")
    write_image("new/junk/noise.png", np.random.default_rng(0).integers(0, 256, (64, 64), np.uint8))
    result = run("predict", "c.rotrbm", "new", "-o", "p.csv", "--counts", "n.csv")
    *rows, junk = result.rows("p.csv")
    assert list(junk) == [
        "id",
        "predicted",
        "confidence",
        "outlier",
        "p_=ell",
        "p_fork",
        "p_hook",
        "unfamiliar",
    ]
    assert [row["predicted"] for row in rows] == ["'=ell"] * 16 + ["fork"] * 16 + ["hook"] * 16
    assert float(junk["outlier"]) > max(float(row["outlier"]) for row in rows)
    assert result.rows("n.csv")[1] == {
        "group": "fork",
        "total": "16",
        "n_=ell": "0",
        "n_fork": "16",
        "n_hook": "0",
        "unfamiliar": "0",
    }
    assert len(run("features", "c.rotrbm", "new", "-o", "f.csv").rows("f.csv")) == 49


def test_the_wrong_command_for_the_job_points_to_the_right_one(run, folder, model):
    assert "rotrbm train" in run("predict", model, folder, "-o", "p.csv").err
    assert "rotrbm predict" in run("evaluate", model, folder, "--labels", "none").err


def test_groups_come_from_a_column_or_a_pattern_and_a_partly_labelled_set_gets_a_caveat(run, folder, model):
    lines = [f"{name},{name.split('/')[0]},{n % 2}" for n, name in enumerate(shapes().ids[::3])]
    Path("labels.csv").write_text("\n".join(["id,label,slide", *lines]))
    common = ("evaluate", model, folder, "--labels", "labels.csv", "--groups")
    result = run(*common, "slide")
    assert result.status == 0, result.err
    by_column = result.out
    assert (
        "2-fold cross-validation by group" in by_column and "not on the set with its 32 others" in by_column
    )
    assert "by group" in run(*common, r"(\d)\.png").out
    assert "no single column 'well'" in run(*common, "well").err


def write_fields(count):
    """Fields of twelve objects, four of each shape, each with its mask."""
    for field in range(count):
        tiles = np.rint(255 * shapes().images[field::4]).astype(np.uint8)
        numbers = np.arange(1, 13, dtype=np.uint8)[:, None, None]
        write_image(f"fields/f{field}.png", np.hstack(tiles))
        write_image(f"fields/f{field}_masks.png", np.hstack((tiles > 0) * numbers))


def test_objects_are_grouped_and_counted_by_field_and_an_empty_field_counts_as_zero(run):
    write_fields(3)
    lines = [f"f{field}.png#obj{n + 1},{'abc'[n // 4]}" for field in range(3) for n in range(12)]
    Path("labels.csv").write_text("\n".join(["id,label", *lines]))
    trained = run("train", "fields", "--masks", "fields", "--labels", "labels.csv", "-o", "c.rotrbm")
    assert "Cross-validated by group" in trained.err
    for name in ("f3.png", "f3_masks.png"):
        write_image(f"fields/{name}", np.zeros((32, 384), np.uint8))
    result = run("predict", "c.rotrbm", "fields", "--masks", "fields", "-o", "p.csv", "--counts", "n.csv")
    assert [list(row.values()) for row in result.rows("n.csv")] == [
        *([f"f{n}.png", "12", "4", "4", "4", "0"] for n in range(3)),
        ["f3.png", "0", "0", "0", "0", "0"],
    ]


def test_classes_that_each_lie_in_one_field_get_no_accuracy(run):
    write_fields(2)
    lines = [f"f{field}.png#obj{n + 1},{'ab'[field]}" for field in range(2) for n in range(12)]
    Path("labels.csv").write_text("\n".join(["id,label", *lines]))
    common = ("fields", "--masks", "fields", "--labels", "labels.csv")
    result = run("evaluate", *common)
    assert (result.status, result.out) == (1, "") and "Each class is labelled in one field only" in result.err
    trained = run("train", *common, "-o", "c.rotrbm")
    assert trained.status == 0 and "in one field only" in trained.err and "Cross-validated" not in trained.err


def test_copies_share_a_fold_so_random_labels_score_as_chance(run):
    rng, lines = np.random.default_rng(0), ["id,label"]
    Path("images").mkdir()
    for n in range(24):
        texture = gaussian_filter(rng.normal(size=(32, 32)), 1.2)
        image = Image.fromarray((128 + 150 * texture).clip(0, 255).astype(np.uint8))
        copies = {"a.png": image, "b.png": image.rotate(90), "c.jpg": image.transpose(Image.FLIP_LEFT_RIGHT)}
        for name, copy in copies.items():
            copy.save(f"images/{n}{name}", quality=85)
            lines.append(f"{n}{name},{n % 2}")
    Path("labels.csv").write_text("\n".join(lines))
    common = ("images", "--labels", "labels.csv", "--reflections")
    trained, evaluated = run("train", *common, "-o", "c.rotrbm"), run("evaluate", *common)
    assert "48 duplicates" in trained.err and "48 duplicates" in evaluated.err
    assert float(re.search(r"Cross-validated: ([\d.]+)%", trained.err)[1]) < 75
    assert float(re.search(r"Features +([\d.]+)%", evaluated.out)[1]) < 75


@pytest.fixture(scope="module")
def classifier(folder, model, tmp_path_factory):
    path = tmp_path_factory.mktemp("classifier") / "c.rotrbm"
    encoder = rotrbm.load(model)
    rotrbm.InvariantClassifier(encoder, random_state=0).fit(rotrbm.read_images(folder, like=encoder)).save(
        path
    )
    return path


def write_shapes(folder, kind, count, first_seed=100):
    for seed in range(first_seed, first_seed + count):
        write_image(
            f"{folder}/{kind}{seed}.png", 255 - draw(kind, 37 * seed, seed=seed).repeat(2, 0).repeat(2, 1)
        )


def test_blank_and_saturated_images_are_counted_in_no_class(run, classifier):
    write_shapes("new", "fork", 4)
    for name, level, side in (("black", 0, 64), ("grey", 90, 64), ("white", 255, 64)):
        write_image(f"new/{name}.png", np.full((side, side), level, np.uint8))
    result = run("predict", classifier, "new", "-o", "p.csv", "--counts", "n.csv")
    blank = [row for row in result.rows("p.csv") if "fork" not in row["id"]]
    assert [(row["predicted"], float(row["confidence"]), row["unfamiliar"].lower()) for row in blank] == [
        ("", 0, "true")
    ] * 3
    assert list(result.rows("n.csv")[0].values()) == [".", "7", "0", "4", "0", "3"]


def test_a_folder_of_strangers_is_said_to_have_drifted_and_an_ordinary_one_is_not(run, classifier):
    for kind in ("ell", "fork", "hook"):
        write_shapes("same", kind, 8)
    for n in range(8):
        write_image(f"other/{n}.png", np.random.default_rng(n).integers(0, 256, (64, 64), np.uint8))
    assert "drifted" not in run("predict", classifier, "same", "-o", "p.csv").err
    result = run("predict", classifier, "other", "-o", "p.csv", "--counts", "n.csv")
    assert "has drifted" in result.err and "rotrbm audit" in result.err
    assert result.rows("n.csv")[0]["unfamiliar"] == "8"


def test_predictions_and_counts_are_put_in_place_together(run, classifier, folder, monkeypatch):
    def interrupt(self):
        raise KeyboardInterrupt

    for name in ("p.csv", "n.csv"):
        Path(name).write_text("old")
    monkeypatch.setattr("rotrbm.analysis.Counts.table", interrupt)
    assert run("predict", classifier, folder, "-o", "p.csv", "--counts", "n.csv").status == 130
    assert Path("p.csv").read_text() == Path("n.csv").read_text() == "old"


def test_a_classifier_grows_in_place_and_one_that_is_not_built_on_is_kept(run, classifier, model, folder):
    shutil.copy(classifier, "c.rotrbm")
    for n in range(4):
        disc = np.hypot(*np.mgrid[-32:32, -32:32]) > 14 + n
        write_image(f"more/disc/{n}.png", (255 * disc).astype(np.uint8))
    grown = run("train", "c.rotrbm", "more", "--labels", "folders", "-o", "c.rotrbm")
    assert "4 classes, from 52 labels, of which 4 are new" in grown.err
    rows = run("predict", "c.rotrbm", folder, "-o", "p.csv").rows("p.csv")
    assert [row["predicted"] for row in rows] == shapes().labels.tolist()

    before = Path("c.rotrbm").read_bytes()
    assert "is kept as c-2.rotrbm" in run("train", model, folder, "-o", "c.rotrbm").err
    assert Path("c-2.rotrbm").read_bytes() == before
    assert "is kept" not in run("train", model, folder, "-o", "c.rotrbm").err


def test_an_audit_corrects_the_counts_and_finds_a_class_that_the_classifier_lacks(run, classifier, folder):
    truth = {
        name: "fork" if n < 8 else name.split("/")[0].replace("hook", "ring")
        for n, name in enumerate(shapes().ids)
    }
    Path("answers.csv").write_text("\n".join(["id,label", *map(",".join, truth.items())]))
    result = run("audit", classifier, folder, "-o", "out", "--sample", "24", "--answers", "answers.csv")
    sample = result.rows("out/sample.csv")
    assert len(sample) == 24 and all(row == {"id": row["id"], "label": truth[row["id"]]} for row in sample)
    counts = result.rows("out/counts.csv")
    assert list(counts[0])[:5] == ["class", "predicted", "estimate", "low", "high"]
    assert [(row["class"], row["predicted"]) for row in counts] == [
        ("ell", "16"),
        ("fork", "16"),
        ("hook", "16"),
        ("ring", "0"),
    ]
    assert all(
        int(row["low"]) <= true <= int(row["high"]) for row, true in zip(counts, (8, 24, 0, 16), strict=True)
    )
    assert "would halve the interval" in result.out


def test_an_audit_gives_no_counts_until_every_drawn_image_has_a_label_and_loses_none(run, classifier, folder):
    Path("few.csv").write_text("id,label\nell/00.png,ell\n")
    Path("out").mkdir()
    Path("out/counts.csv").write_text("old")
    common = ("audit", classifier, folder, "-o", "out", "--sample", "12", "--answers")
    result = run(*common, "few.csv")
    assert result.status == 1 and "have no label" in result.err and not Path("out/counts.csv").exists()

    ids = [line.split(",")[0] for line in Path("out/sample.csv").read_text().splitlines()[1:]]
    typed = "\n".join(["id,label", *(f"{name},{name.split('/')[0]}" for name in ids)])
    Path("out/sample.csv").write_text(typed)
    assert [row["estimate"] for row in run(*common, "out/sample.csv").rows("out/counts.csv")] == ["16"] * 3
    assert "is kept as" in run(*common, "few.csv").err
    assert Path("out/sample-1.csv").read_text().split() == typed.split()


def test_an_audit_without_answers_shows_the_sample_in_the_blind_page(run, classifier, folder, monkeypatch):
    def answer(images, classes, place, **options):
        assert images.labels is None and classes == ["ell", "fork", "hook"] and not options["open_browser"]
        return np.array([name.split("/")[0] for name in images.ids])

    monkeypatch.setattr("rotrbm.labelling.blind.label_blindly", answer)
    result = run("audit", classifier, folder, "-o", "out", "--no-browser")
    assert [(row["low"], row["high"]) for row in result.rows("out/counts.csv")] == [("16", "16")] * 3
