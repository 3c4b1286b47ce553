"""No ordinary step spoils a classifier or its labels, above all none on a second day."""

import json
import shutil
from pathlib import Path

import numpy as np
import pytest
from analysis.shapes import draw
from labelling import test_folder
from labelling.test_folder import FIRST, KINDS, NAMES, Refused, classes, giving, work, write_shapes

import rotrbm
from rotrbm.io import ReadingWarning, write_image

run = test_folder.run
pytestmark = pytest.mark.slow
ALL = {name: KINDS[k % 3] for k, name in enumerate(NAMES)}


def write_table(path, labels):
    Path(path).write_text("id,label\n" + "".join(f"{name},{label}\n" for name, label in labels.items()))


def train(run, labels=ALL):
    write_table("given.csv", labels)
    run("train model.rotrbm today --labels given.csv -o work/classifier.rotrbm")
    return Path("work/classifier.rotrbm").read_bytes()


def write_dishes():
    Path("tomorrow").mkdir()
    write_shapes("tomorrow/dish-1", 100, NAMES[:3])
    write_shapes("tomorrow/dish-2", 200, NAMES[:3])


def learned(path="work/classifier.rotrbm"):
    """How many labels of each class a classifier holds."""
    classifier = rotrbm.load(path)
    codes = classifier.predictor_["codes"][~classifier.predictor_["is_copy"]]
    return dict(zip(classifier.classes_.tolist(), np.bincount(codes).tolist(), strict=True))


def read_labels(folder, path="work/labels.csv", **options):
    images = rotrbm.open_images(folder, labels=path, **options)
    return {name: label for name, label in zip(images.ids, images.labels, strict=True) if label}


def state(page):
    return page.ask("labels", version=0)


def undo(page):
    page.ask("undo", version=state(page)["version"])


def test_dishes_are_no_classes_to_add_unless_that_is_asked_for(run):
    before = train(run)
    write_dishes()
    with pytest.raises(Refused, match=r"No subfolder of tomorrow \(dish-1, dish-2\).*--labels folders"):
        run("train work/classifier.rotrbm tomorrow -o work/classifier.rotrbm")
    assert work() == {"classifier.rotrbm": before}
    assert run("label work/classifier.rotrbm tomorrow -o work") == {}
    assert learned() == dict.fromkeys(KINDS, 3)

    Path("tomorrow/dish-1").rename("tomorrow/Fork")
    run("train work/classifier.rotrbm tomorrow -o grown.rotrbm")
    assert learned("grown.rotrbm") == {"dish-2": 3, "ell": 3, "fork": 6, "hook": 3}


def test_labels_none_repairs_a_classifier_that_took_dishes_for_classes(run):
    before = train(run)
    write_dishes()
    run("label work/classifier.rotrbm tomorrow -o work --labels folders")
    spoiled = work()["classifier.rotrbm"]
    assert "dish-1" in classes()
    run("label work/classifier.rotrbm tomorrow -o work --labels none")
    assert learned() == dict.fromkeys(KINDS, 3)
    assert work()["earlier.rotrbm"] == before and work()["classifier-1.rotrbm"] == spoiled


@pytest.mark.parametrize(
    "line",
    [
        "train work/classifier.rotrbm today --labels more.csv -o work/classifier.rotrbm",
        "fit today -o work/classifier.rotrbm --model rbm --components 4 --epochs 1",
        "label other.rotrbm today -o work",
    ],
)
def test_a_replaced_classifier_is_kept_whichever_command_replaces_it(run, line):
    write_table("more.csv", {"2.png": "hook", "6.png": "ell"})
    run("train model.rotrbm today --labels more.csv -o other.rotrbm")
    run("label model.rotrbm today -o work", giving(FIRST))
    before = work()["classifier.rotrbm"]
    run(line)
    assert work()["classifier.rotrbm"] != before and work()["classifier-1.rotrbm"] == before


@pytest.mark.parametrize("options", [{}, {"crop": 28}])
def test_each_day_gets_its_own_labels_from_one_table(run, options):
    run("label model.rotrbm today -o work", giving(FIRST | {"8.png": "hook"}))
    write_shapes("tomorrow", 100, NAMES[:6])
    second = {"0.png": "hook", "2.png": "ell"}
    run("label work/classifier.rotrbm tomorrow -o work", giving(second))
    write_shapes("third", 200)
    with pytest.warns(ReadingWarning, match=r"2 of the rows .* are of other images: 0\.png, 2\.png"):
        assert read_labels("today", **options) == FIRST | {"8.png": "hook"}
    with pytest.warns(ReadingWarning, match="1 of the rows"):
        assert read_labels("tomorrow", **options) == second
    assert read_labels("today", "work/labels-1.csv", **options) == FIRST | {"8.png": "hook"}
    with pytest.raises(rotrbm.InputError, match="is of other images than these"):
        read_labels("third", **options)


def test_a_joined_table_and_a_comparison_go_by_content_as_the_labels_do(run):
    run("label model.rotrbm today -o work", giving(FIRST))
    write_shapes("tomorrow", 100)
    with pytest.raises(rotrbm.InputError, match="is of other images than these"):
        rotrbm.open_images("tomorrow").join("work/labels.csv")
    with pytest.raises(Refused, match="is of other images than these"):
        run("compare model.rotrbm tomorrow --metadata work/labels.csv --by label -o compared")

    Path("today/0.png").rename("today/renamed.png")
    with pytest.warns(ReadingWarning, match="has no row for"):
        obs = rotrbm.open_images("today").join("work/labels.csv").obs
    assert obs.loc[["renamed.png", "1.png", "2.png"], "label"].tolist() == ["ell", "fork", ""]


def test_cut_outs_of_two_days_share_a_table(run):
    for day, count in (("first", 6), ("second", 4)):
        field = np.hstack([draw(KINDS[k % 3], 50 * k + count, seed=k + count) for k in range(count)])
        numbers = (field > 60) * (1 + np.arange(field.shape[1]) // 32)
        write_image(f"{day}/f.png", field)
        write_image(f"{day}/f_masks.png", numbers.astype(np.uint8))
    first, second = {"f.png#obj1": "ell", "f.png#obj6": "hook"}, {"f.png#obj2": "hook"}
    run("label model.rotrbm first --masks first -o work", giving(first))
    run("label work/classifier.rotrbm second --masks second -o work", giving(second))
    for day, labels in (("first", first), ("second", second)):
        with pytest.warns(ReadingWarning, match="1 of the rows"):
            assert read_labels(day, masks=day, box=40) == labels
    run("overlay work/labels.csv first --masks first --column label -o painted")
    outlines = json.loads(Path("painted/f.geojson").read_text())["features"]
    assert sum("classification" in outline["properties"] for outline in outlines) == len(first)


def test_a_table_without_its_history_goes_by_content_and_takes_typed_rows(run):
    run("label model.rotrbm today -o work", giving(FIRST))
    rows = Path("work/labels.csv").read_text()
    pasted = rows.splitlines()[1].replace("0.png", "6.png")
    Path("copy.csv").write_text(f"{rows}2.png,hook,,\n{pasted}\n")
    assert read_labels("today", "copy.csv") == FIRST | {"2.png": "hook", "6.png": "ell"}

    for old, new in (("3", "spare"), ("4", "3"), ("spare", "4")):
        Path(f"today/{old}.png").rename(f"today/{new}.png")
    swapped = {"3.png": "fork", "4.png": "ell"}
    assert read_labels("today", "copy.csv") == FIRST | {"2.png": "hook", "6.png": "ell"} | swapped


def test_undo_and_redo_leave_the_other_day_alone(run):
    def today(page):
        page.give(FIRST | {"2.png": "hook"})
        page.ask("rename", name="ell", to="corner")
        page.give({"5.png": "hook"})
        undo(page)

    def tomorrow(page):
        assert state(page)["latest"] is state(page)["undone"] is None
        page.give({"0.png": "corner"})
        undo(page)
        with pytest.raises(OSError, match="409"):
            undo(page)

    run("label model.rotrbm today -o work", today)
    write_shapes("tomorrow", 100)
    run("label work/classifier.rotrbm tomorrow -o work", tomorrow)
    assert learned() == {"corner": 2, "fork": 2, "hook": 1}


def test_two_spellings_are_one_class_in_growing_in_a_sheet_and_in_an_audit(run):
    spelt = {name: label.title() for name, label in ALL.items()}
    train(run, spelt)
    write_shapes("tomorrow", 100)
    write_table("lower.csv", ALL)
    run("train work/classifier.rotrbm tomorrow --labels lower.csv -o grown.rotrbm")
    assert learned("grown.rotrbm") == {"Ell": 6, "Fork": 6, "Hook": 6}
    classifier = rotrbm.load("work/classifier.rotrbm")
    images = rotrbm.read_images("tomorrow", like=classifier)
    assert classifier.grow(images, list(ALL.values())).classes_.tolist() == ["Ell", "Fork", "Hook"]

    run("audit work/classifier.rotrbm tomorrow --answers lower.csv -o audited")
    rows = [line.split(",") for line in Path("audited/counts.csv").read_text().splitlines()[1:]]
    assert [(row[0], row[2]) for row in rows] == [("Ell", "3"), ("Fork", "3"), ("Hook", "3")]

    def visit(page):
        page.give({"3.png": "ELL"})
        with Path("work/labels.csv").open("a") as sheet:
            sheet.write("4.png,fork,,\n")
        return page.labels()

    write_table("few.csv", {"2.png": "hook"})
    shown = run("label work/classifier.rotrbm tomorrow --labels few.csv -o work", visit)
    assert shown == {"2.png": "Hook", "3.png": "Ell", "4.png": "Fork"}
    assert learned() == {"Ell": 4, "Fork": 4, "Hook": 4}


@pytest.mark.parametrize("days", [["today"], ["tomorrow"], ["tomorrow", "third"]])
@pytest.mark.parametrize("command", ["label", "train"])
def test_a_label_that_is_taken_off_in_the_sheet_leaves_the_classifier(run, command, days):
    run("label model.rotrbm today -o work", giving(FIRST | {"2.png": "hook"}))
    *between, last = days
    for day in between:
        write_shapes(day, 100, ["a.png", "b.png", "c.png"])
        run(f"label work/classifier.rotrbm {day} -o work")
    if last != "today":
        write_shapes(last, 200, ["x.png", "y.png", "z.png"])
    lines = Path("work/labels.csv").read_text().splitlines(keepends=True)
    typed = "6.png" if last == "today" else "x.png"
    Path("work/labels.csv").write_text("".join(line for line in lines if "hook" not in line) + f"{typed},ell")
    options = {"label": "-o work", "train": "--labels work/labels.csv -o work/classifier.rotrbm"}
    run(f"{command} work/classifier.rotrbm {last} {options[command]}")
    assert learned() == {"ell": 3, "fork": 2}


def test_a_label_that_is_taken_off_leaves_a_classifier_that_has_grown_since(run):
    run("label model.rotrbm today -o work", giving(FIRST | {"2.png": "hook"}))
    write_shapes("tomorrow", 100)
    run("label work/classifier.rotrbm tomorrow -o work", giving({"0.png": "ell"}))
    run("label work/classifier.rotrbm today -o work", lambda page: page.ask("label", groups=[["", [2]]]))
    assert learned() == {"ell": 3, "fork": 2}
    run("label today -o work", undo)
    assert learned() == {"ell": 3, "fork": 2, "hook": 1}


def test_a_label_that_is_given_and_undone_leaves_the_inherited_one(run):
    def visit(page):
        page.give({"0.png": "hook"})
        undo(page)

    train(run)
    run("label work/classifier.rotrbm today -o work", visit)
    assert learned() == dict.fromkeys(KINDS, 3)


def test_the_number_keys_last_through_training_and_growing(run):
    order = ["hook", "fork", "ell"]
    run("label model.rotrbm today -o work", giving({"2.png": "hook", "1.png": "fork", "0.png": "ell"}))
    run("train model.rotrbm today --labels work/labels.csv -o trained.rotrbm")
    write_shapes("tomorrow", 100)
    write_table("more.csv", {"0.png": "corner"})
    run("train trained.rotrbm tomorrow --labels more.csv -o trained.rotrbm")
    assert run("label trained.rotrbm tomorrow -o second", state)["classes"] == [*order, "corner"]


def test_a_stopped_audit_keeps_the_finished_counts(run):
    def answer(page):
        page.ask("label", groups=[["ell", list(range(len(page.ids)))]])

    train(run)
    line = "audit work/classifier.rotrbm today -o audited --sample"
    run(f"{line} 5", answer)
    counts = Path("audited/counts.csv").read_bytes()
    for _ in range(2):
        with pytest.raises(Refused, match="still has the counts of the earlier sample"):
            run(f"{line} 8")
        assert Path("audited/counts.csv").read_bytes() == counts

    # They must not pass for the counts of other images.
    shutil.rmtree("today")
    write_shapes("today", 100)
    with pytest.raises(Refused, match="There are no counts"):
        run(f"{line} 8")
    assert not Path("audited/counts.csv").exists() and Path("audited/counts-1.csv").read_bytes() == counts
