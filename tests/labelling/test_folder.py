"""``rotrbm label`` loses no work. The command runs whole, and is driven through its own server."""

import _thread
import csv
import errno
import json
import os
import shutil
import urllib.request
import webbrowser
from pathlib import Path

import numpy as np
import pytest
from analysis.shapes import draw, fitted
from PIL import Image
from scipy.ndimage import binary_dilation

import rotrbm
from rotrbm.cli import main

pytestmark = pytest.mark.slow
KINDS = ("ell", "fork", "hook")
NAMES = [f"{k}.png" for k in range(9)]
FIRST = {"0.png": "ell", "1.png": "fork", "3.png": "ell", "4.png": "fork"}


class Page:
    """What the page would do, without a browser."""

    def __init__(self, address):
        self.root, _, self.token = address.partition("?token=")
        with urllib.request.urlopen(address) as response:
            text = response.read().decode().partition('id="data">')[2].partition("</script>")[0]
        self.ids = json.loads(text)["ids"]

    def ask(self, what, **body):
        headers = {"X-Token": self.token, "Content-Type": "application/json"}
        request = urllib.request.Request(f"{self.root}api/{what}", json.dumps(body).encode(), headers)
        with urllib.request.urlopen(request) as response:
            return json.load(response)

    def give(self, labels):
        for name, label in labels.items():
            self.ask("add", name=label, rows=[self.ids.index(name)])
        return self.labels()

    def labels(self):
        answer = self.ask("labels", version=0)
        pairs = zip(self.ids, answer["codes"], strict=True)
        return {name: answer["classes"][code] for name, code in pairs if code >= 0}


class Refused(Exception):
    pass


@pytest.fixture
def run(capsys, tmp_path, monkeypatch):
    """Runs a command. If it opens a page, ``visit`` gets that, and what it returns is the result."""
    monkeypatch.chdir(tmp_path)
    fitted().save("model.rotrbm")
    write_shapes("today", 0)

    def command(line, visit=Page.labels):
        outcome = []

        def browse(address):
            try:
                outcome.append(visit(Page(address)))
            except BaseException as error:
                outcome.append(error)
            _thread.interrupt_main()

        monkeypatch.setattr(webbrowser, "open", browse)
        with pytest.raises(SystemExit) as stop:
            main(line.split())
        command.said = capsys.readouterr().err
        if stop.value.code:
            raise Refused(command.said.splitlines()[-1])
        if outcome and isinstance(outcome[0], BaseException):
            raise outcome[0]
        return outcome[0] if outcome else None

    return command


def write_shapes(folder, seed, names=NAMES):
    Path(folder).mkdir(exist_ok=True)
    for k, name in enumerate(names):
        Image.fromarray(draw(KINDS[k % 3], 37 * (k + seed), seed=seed + k)).save(Path(folder, name))


def giving(labels):
    return lambda page: page.give(labels)


def work(folder="work"):
    """The files that hold work, as opposed to what can be computed again."""
    files = (path for path in Path(folder).iterdir() if path.suffix in (".csv", ".rotrbm", ".jsonl"))
    return {path.name: path.read_bytes() for path in files}


def table(path="work/labels.csv"):
    with Path(path).open(newline="", encoding="utf-8") as file:
        return {row["id"]: row["label"] for row in csv.DictReader(file)}


def classes(path="work/classifier.rotrbm"):
    return rotrbm.load(path).classes_.tolist()


def test_a_trained_classifier_in_the_output_is_never_replaced_unless_it_is_built_on(run):
    Path("given.csv").write_text("id,label\n" + "".join(f"{k},{v}\n" for k, v in FIRST.items()))
    run("train model.rotrbm today --labels given.csv -o work/classifier.rotrbm")
    write_shapes("other", 100)
    before = work()
    with pytest.raises(Refused, match=r"rotrbm label work/classifier\.rotrbm other -o work"):
        run("label model.rotrbm other -o work", giving({"2.png": "hook"}))
    assert work() == before

    grow = "label work/classifier.rotrbm other -o work"
    assert run(grow, giving({"2.png": "hook"})) == {"2.png": "hook"}
    assert classes() == list(KINDS)
    assert work()["earlier.rotrbm"] == before["classifier.rotrbm"]
    # It resumes by either command, and the label is not built into what is inherited.
    assert run(grow) == {"2.png": "hook"} and "Encoding" not in run.said
    run(
        "label other -o work", lambda page: page.ask("undo", version=page.ask("labels", version=0)["version"])
    )
    assert classes() == ["ell", "fork"]
    assert sorted(work()) == ["classifier.rotrbm", "earlier.rotrbm", "labels.csv", "labels.history.jsonl"]


def test_a_classifier_grows_from_folder_to_folder_and_its_classes_can_be_renamed(run):
    run("label model.rotrbm today -o work", giving(FIRST))
    first = work()
    write_shapes("other", 100)

    def visit(page):
        guesses = page.ask("predictions")
        page.ask("rename", name="ell", to="corner")
        page.give({"2.png": "hook"})
        return [guesses["classes"][code] for code in guesses["predicted"][:2]]

    assert run("label work/classifier.rotrbm other -o second", visit) == ["ell", "fork"]
    assert work() == first
    assert classes("second/classifier.rotrbm") == ["corner", "fork", "hook"]

    write_shapes("third", 200)
    assert run("label second/classifier.rotrbm third -o second") == {}
    run("predict second/classifier.rotrbm today -o predicted.csv")
    with Path("predicted.csv").open() as file:
        assert [row["predicted"] for row in csv.DictReader(file)] == ["corner", "fork", "hook"] * 3


def test_new_files_of_the_same_names_do_not_get_the_labels(run):
    run("label model.rotrbm today -o work", giving(FIRST))
    write_shapes("other", 100)
    before = work()
    with pytest.raises(Refused, match="No image of other is one that was labelled in work"):
        run("label model.rotrbm other -o work")
    assert work() == before

    # One file is overwritten in place, and keeps its time.
    shutil.copy2("today/0.png", "was.png")
    shutil.copyfile("other/0.png", "today/0.png")
    shutil.copystat("was.png", "today/0.png")
    rest = {name: label for name, label in FIRST.items() if name != "0.png"}
    assert run("label model.rotrbm today -o work") == rest == table()
    assert work()["labels-1.csv"] == before["labels.csv"]
    assert work()["classifier-1.rotrbm"] == before["classifier.rotrbm"]

    shutil.move("was.png", "today/back.png")
    assert run("label model.rotrbm today -o work") == rest | {"back.png": "ell"} == table()


def test_a_classifier_of_folders_that_were_classes_is_kept_too(run):
    for kind, seed in (("a", 0), ("b", 50)):
        Path("sorted").mkdir(exist_ok=True)
        write_shapes(f"sorted/{kind}", 300 + seed, NAMES[:3])
    run("label model.rotrbm sorted -o work")
    before = work()
    assert list(before) == ["classifier.rotrbm"]
    with pytest.raises(Refused, match="No image of today"):
        run("label model.rotrbm today -o work", giving({"0.png": "x"}))
    run("label model.rotrbm sorted -o work --labels none", giving({"a/0.png": "x"}))
    assert work()["classifier-1.rotrbm"] == before["classifier.rotrbm"]


def test_a_label_follows_its_image(run):
    run("label model.rotrbm today -o work", giving(FIRST))
    Path("today/deeper").mkdir()
    Path("today/0.png").rename("today/deeper/moved.png")
    Image.open("today/1.png").save("today/1.tif")
    Path("today/1.png").unlink()
    for old, new in (("3", "spare"), ("4", "3"), ("spare", "4")):
        Path(f"today/{old}.png").rename(f"today/{new}.png")
    Path("today").rename("archive")
    now = {"deeper/moved.png": "ell", "1.tif": "fork", "4.png": "ell", "3.png": "fork"}
    assert run("label model.rotrbm archive -o work") == now == table()
    assert run("label archive -o work --crop 28") == now
    read = rotrbm.open_images("archive", labels="work/labels.csv")
    assert {name: label for name, label in zip(read.ids, read.labels, strict=True) if label} == now
    assert "classifier-1.rotrbm" not in work()


def test_renumbered_masks_leave_each_label_on_its_cell(run):
    field = np.hstack([draw(KINDS[k % 3], 50 * k, seed=k) for k in range(6)])
    numbers = (field > 60) * (1 + np.arange(field.shape[1]) // 32)
    Image.fromarray(field).save("field.png")
    Image.fromarray(numbers.astype(np.uint8)).save("mask.png")
    line = "label model.rotrbm field.png --masks mask.png -o work"
    run(line, giving({"field.png#obj1": "ell", "field.png#obj2": "fork"}))
    Image.fromarray(np.where(numbers, 7 - numbers, 0).astype(np.uint8)).save("mask.png")
    moved = {"field.png#obj6": "ell", "field.png#obj5": "fork"}
    read = rotrbm.open_images("field.png", masks="mask.png", labels="work/labels.csv")
    assert read.labels.tolist() == ["", "", "", "", "fork", "ell"]
    assert run(line) == moved == table()
    assert run(line + " --box 40") == moved

    corrected = np.where(numbers, 7 - numbers, 0).astype(np.uint8)
    corrected[:, :32] = 6 * binary_dilation(
        corrected[:, :32], [[0, 0, 0], [0, 1, 1], [0, 0, 0]], iterations=3
    )
    Image.fromarray(corrected).save("mask.png")
    Path("field.png").rename("renamed.png")
    renamed = {name.replace("field", "renamed"): label for name, label in moved.items()}
    assert run(line.replace("field", "renamed")) == renamed


@pytest.mark.parametrize("running", [True, False])
def test_a_stale_spreadsheet_loses_no_label(run, running):
    path = Path("work/labels.csv")
    since = {"2.png": "hook", "5.png": "hook", "4.png": "hook"}
    merged = FIRST | since | {"0.png": "edited"}
    sheets = []

    def save_sheet():
        path.write_text(sheets[0].replace("0.png,ell", "0.png,edited"))

    def label(page):
        page.give(FIRST)
        sheets.append(path.read_text())
        page.give(since)
        if running:
            save_sheet()
            assert page.labels() == merged

    def undo(page):
        assert page.labels() == merged == table()
        page.ask("undo", version=page.ask("labels", version=0)["version"])

    run("label model.rotrbm today -o work", label)
    if not running:
        save_sheet()
    run("label model.rotrbm today -o work", undo)
    assert table() == FIRST | since


@pytest.mark.parametrize("number", [errno.ENOLCK, errno.ENOSYS])
def test_labelling_works_on_a_share_without_locks_or_permissions(run, monkeypatch, number):
    def refusing(code):
        def refuse(*arguments, **options):
            raise OSError(code, os.strerror(code))

        return refuse

    monkeypatch.setattr(pytest.importorskip("fcntl"), "flock", refusing(number))
    for name in ("chmod", "fchmod"):
        monkeypatch.setattr(os, name, refusing(errno.EPERM))
    run("label model.rotrbm today -o work", giving(FIRST))
    assert "Warning" not in run.said
    assert run("label model.rotrbm today -o work", giving({"2.png": "hook"})) == FIRST | {"2.png": "hook"}
    assert classes() == list(KINDS) and not list(Path("work").glob(".part*"))


def test_a_classifier_that_arrives_while_labelling_is_not_overwritten(run):
    def visit(page):
        Path("work/classifier.rotrbm").write_bytes(b"trained meanwhile")
        page.give(FIRST)

    with pytest.raises(Refused, match="Another program has written"):
        run("label model.rotrbm today -o work", visit)
    assert work()["classifier.rotrbm"] == b"trained meanwhile" and table() == FIRST


@pytest.fixture
def released(run):
    """The images, and the folder as the release without digests left it."""
    from released.test_released import EXPECTED, V2, write_files

    write_files(EXPECTED[V2]["label.files"], Path("images"))
    shutil.copytree(V2 / "label", "work")
    for path in Path("work").glob("*.model"):
        path.rename(path.with_suffix(".rotrbm"))
    read = rotrbm.open_images("images", labels="work/labels.csv")
    return {name: label for name, label in zip(read.ids, read.labels, strict=True) if label}


def test_a_released_folder_learns_what_its_images_hold(run, released):
    before = work()
    order = json.loads(Path("work/classes.json").read_bytes())
    shown, classes = run(
        "label images -o work --size 24", lambda page: (page.labels(), page.ask("labels", version=0))
    )
    assert shown == released and classes["classes"] == order and classes["latest"] is None
    assert work()["encoder.rotrbm"] == before["encoder.rotrbm"]
    assert before["classifier.rotrbm"] in work().values()

    name = min(released)
    Path("images", name).rename("images/renamed.png")
    released["renamed.png"] = released.pop(name)
    assert run("label images -o work --size 24") == released


def test_a_released_folder_gives_no_label_to_a_new_file_of_an_old_name(run, released):
    before = work()
    shutil.copytree("images", "other")
    for name in released:
        Image.fromarray(np.roll(Image.open(Path("other", name)), 5, axis=0) // 2).save(Path("other", name))
    with pytest.raises(Refused, match="No image of other"):
        run("label other -o work --size 24")
    assert work() == before

    name = min(released)
    shutil.copy(Path("other", name), Path("images", name))
    del released[name]
    assert run("label images -o work --size 24") == released
    assert work()["labels-1.csv"] == before["labels.csv"]
