"""What run.json and a model file record of how they were made, and what `rotrbm info MODEL` prints."""

import hashlib
import json
import shutil
from pathlib import Path

import numpy as np
import pytest

import rotrbm
from rotrbm.estimators import _origin

RELEASED = Path(__file__).parents[1] / "released"


def sha256(path):
    return hashlib.sha256(Path(path).read_bytes()).hexdigest()


def listing_digest(folder):
    """What `sha256sum FILES | sha256sum` prints in ``folder``."""
    names = sorted(path.relative_to(folder).as_posix() for path in folder.rglob("*.png"))
    return hashlib.sha256("".join(f"{sha256(folder / n)}  {n}\n" for n in names).encode()).hexdigest()


def entry(folder, command):
    return json.loads(Path(folder, "run.json").read_text())["runs"][command]


def test_a_classifier_records_each_command_that_it_came_from(run, folder, model, tmp_path):
    table = tmp_path / "my labels.csv"
    names = sorted(path.relative_to(folder) for path in folder.rglob("*.png"))[::2]
    table.write_text("id,label\n" + "".join(f"{name.as_posix()},{name.parent}\n" for name in names))
    assert (
        run("train", model, folder, f"--labels={table}", "-o", tmp_path / "c.rotrbm", "--seed", 3).status == 0
    )

    fitted, trained = rotrbm.load("c.rotrbm").provenance_
    assert fitted["command"] == f"rotrbm fit {folder.name} --size 32"
    assert trained["command"] == f"rotrbm train shapes.rotrbm {folder.name} --labels 'my labels.csv' --seed 3"
    assert (fitted["seed"], trained["seed"]) == (0, 3)
    assert trained["versions"]["rotrbm"] == rotrbm.__version__
    assert trained["versions"]["numpy"] == np.__version__
    digests = {role: one["sha256"] for role, one in trained["inputs"].items()}
    assert digests == {"model": sha256(model), "images": listing_digest(folder), "labels": sha256(table)}
    assert trained["labels"]["count"] == len(names)

    printed = run("info", "c.rotrbm").out
    assert printed.startswith("c.rotrbm: a classifier of 3 classes")
    for text in (fitted["command"], trained["command"], *digests.values(), trained["labels"]["sha256"]):
        assert text in printed
    assert str(tmp_path.parent).encode() not in Path("c.rotrbm").read_bytes()


def test_the_record_changes_with_one_file_and_not_with_the_place(run, folder, model):
    for place in ("here", "there"):
        shutil.copytree(folder, Path(place, "images"))
        assert run("align", model, Path(place, "images").resolve(), "-o", Path(place, "out")).status == 0
    assert Path("here/out/run.json").read_text() == Path("there/out/run.json").read_text()

    before = entry("there/out", "align")
    first, second = sorted(Path("there/images").rglob("*.png"))[:2]
    shutil.copyfile(first, second)
    assert run("align", model, "there/images", "-o", "there/out").status == 0
    after = entry("there/out", "align")
    assert after["inputs"]["images"]["sha256"] != before["inputs"]["images"]["sha256"]
    assert (after["inputs"]["model"], after["labels"]) == (before["inputs"]["model"], before["labels"])


def test_the_home_folder_does_not_give_the_user_away(run, folder, model, monkeypatch):
    home = Path(shutil.copytree(folder, "margaret")).resolve()
    monkeypatch.setenv("HOME", str(home))
    monkeypatch.setenv("USERPROFILE", str(home))
    assert run("align", model, home, "-o", "out").status == 0
    assert "margaret" not in Path("out/run.json").read_text()


def test_an_audit_records_its_answers_and_leaves_its_tables_to_the_user(run, folder, model):
    assert run("train", model, folder, "-o", "c.rotrbm").status == 0
    names = [path.relative_to(folder) for path in folder.rglob("*.png")]
    Path("true.csv").write_text("id,label\n" + "".join(f"{n.as_posix()},{n.parent}\n" for n in names))
    assert run("audit", "c.rotrbm", folder, "-o", "out", "--answers", "true.csv", "--sample", 20).status == 0
    record = entry("out", "audit")
    assert (record["labels"]["count"], record["files"]) == (20, {})
    assert record["inputs"]["classifier"]["sha256"] == sha256("c.rotrbm")

    assert run("align", model, folder, "-o", "out").status == 0
    assert entry("out", "audit") == record


def test_fits_from_python_are_recorded_too(run):
    features = np.random.default_rng(0).random((20, 5), np.float32)
    labels = np.array(["a", "b"] * 10)
    classifier = rotrbm.InvariantClassifier("precomputed", random_state=7).fit(features, labels)
    classifier.grow(features[::-1] + 1, labels).save("c.rotrbm")
    fitted, grown = rotrbm.load("c.rotrbm").provenance_
    assert (fitted["command"], grown["command"]) == ("InvariantClassifier.fit", "InvariantClassifier.grow")
    assert fitted["seed"] == 7
    assert fitted["inputs"] != grown["inputs"]
    assert fitted["labels"] == grown["labels"]
    swapped = rotrbm.InvariantClassifier("precomputed").fit(features, labels[::-1]).provenance_[0]
    assert swapped["inputs"] == fitted["inputs"]
    assert swapped["labels"] != fitted["labels"]
    assert "Then: InvariantClassifier.grow" in run("info", "c.rotrbm").out


def test_many_partial_fits_leave_one_step_and_a_huge_array_is_sampled(monkeypatch):
    monkeypatch.setattr(_origin, "_MOST_VALUES", 160)
    images = np.random.default_rng(0).random((30, 4, 4), np.float32)
    model = rotrbm.RBM(4)
    for _ in range(3):
        model.partial_fit(images)
    (step,) = model.provenance_
    assert (step["inputs"]["images"]["n_images"], step["inputs"]["images"]["n_digested"]) == (30, 10)


@pytest.mark.parametrize(
    "path",
    [*sorted(RELEASED.glob("v*/*.model")), *sorted(RELEASED.glob("v1/*.safetensors"))],
    ids=lambda p: f"{p.parent.name}-{p.stem}",
)
def test_a_released_model_is_described_without_a_record(run, path):
    result = run("info", path)
    assert "Features: " in result.out
    assert "does not say how it was made" in result.out


def test_info_refuses_what_does_not_apply_to_a_model(run, model):
    assert "--tiles 32 is for reading images" in run("info", model, "--tiles", 32).err
    assert "is not a file" in run("info", "missing.rotrbm").err
