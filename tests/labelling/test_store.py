"""The labels on disk."""

import csv
import io
import os
import random

import numpy as np
import pytest
from PIL import Image

import rotrbm
from rotrbm import InputError
from rotrbm.images.identity import Identity, as_written, identify
from rotrbm.labelling import store as module
from rotrbm.labelling.store import LabelStore

IDS = ["a.png", "b.png", "c.png"]


@pytest.fixture(autouse=True)
def no_waiting(monkeypatch):
    monkeypatch.setattr(module, "_SECONDS_TO_SETTLE", 0)


@pytest.fixture
def open_store(tmp_path):
    """Opens the store for ``images``. An id stands for an image whose content follows from that id."""

    def make(images=IDS, given=None):
        identities = [
            image
            if isinstance(image, Identity)
            else Identity(as_written(image), f"c{image.encode(errors='ignore').hex()}")
            for image in images
        ]
        return LabelStore(tmp_path / "labels.csv", identities, given)

    return make


def labels(store):
    snapshot = store.refresh()
    return [[*snapshot.classes, ""][code] for code in snapshot.codes]


def open_sheet(store):
    return {row["id"]: row for row in csv.DictReader(io.StringIO(store.path.read_text("utf-8")))}


def save_sheet(store, sheet, columns=("id", "label", "content", "version"), encoding="utf-8-sig", **dialect):
    with store.path.open("w", newline="", encoding=encoding) as file:
        writer = csv.DictWriter(file, columns, extrasaction="ignore", **dialect)
        writer.writeheader()
        writer.writerows(sheet.values())


def test_awkward_text_comes_back_both_ways(tmp_path, open_store):
    ids = ["'=b.png", "=a.png", 'c,"d".png', "é.png"]
    given = ["=SUM(A1)", "'@x", 'a;b,"c"', "-1"]
    (folder := tmp_path / "images").mkdir()
    for name in ids:
        Image.fromarray(np.eye(8, dtype=np.uint8) * 255).save(folder / name)
    images = identify(rotrbm.open_images(folder))
    store = open_store(images)
    for row, name in enumerate(given):
        store.add(name, [row])
    assert "\n'=a.png,''@x," in store.path.read_text("utf-8")
    assert labels(open_store(images)) == given
    read = rotrbm.read_images(folder, labels=store.path)
    assert dict(zip(read.ids, read.labels, strict=True)) == dict(zip(ids, given, strict=True))
    store.history.path.unlink()  # the table is enough
    assert labels(open_store(images)) == given


def test_ids_that_are_no_tidy_text_keep_their_labels(open_store):
    ids = ["caf\udce9.png", " a\r\nb.png"]
    store = open_store(ids)
    store.add("x", [0, 1])
    assert labels(open_store(ids)) == ["x", "x"]
    store.path.write_bytes(b"\xef\xbb\xbf" + store.path.read_bytes())
    assert labels(store) == ["x", "x"] and store.n_labels == 2


def test_every_change_is_on_disk_and_can_be_undone_and_redone_after_a_restart(open_store):
    store = open_store()
    states = [(labels(store), store.snapshot.classes)]
    for change, expected, classes in (
        (lambda: store.add("z", [0]), ["z", "", ""], ["z"]),
        (lambda: store.add("y"), ["z", "", ""], ["z", "y"]),
        (lambda: store.label([("y", [0, 1])], overwrite=False), ["z", "y", ""], ["z", "y"]),
        (lambda: store.rename("z", " big  cell "), ["big cell", "y", ""], ["big cell", "y"]),
        (lambda: store.rename("big cell", "y", merge=True), ["y", "y", ""], ["y"]),
        (lambda: store.label([("", [0]), ("y", [2])]), ["", "y", "y"], ["y"]),
        (lambda: store.delete("y"), ["", "", ""], []),
    ):
        change()
        assert (labels(again := open_store()), again.snapshot.classes) == (expected, classes)
        states.append((expected, classes))
    for redo, way in ((False, states[-2::-1]), (True, states[1:])):
        for state in way:
            store = open_store()
            store.undo(store.snapshot.version, redo)
            assert (labels(again := open_store()), again.snapshot.classes) == state
    store.undo(store.snapshot.version)
    store.add("w")
    assert store.snapshot.undone is None


def test_labels_of_absent_images_are_kept_and_renamed(open_store):
    open_store().add("x", [0, 1])
    today = open_store(IDS[1:])
    today.rename("x", "y")
    today.delete("y")
    assert today.n_absent == 1 and list(open_sheet(today)) == ["a.png"]
    assert labels(open_store()) == ["y", "", ""]


def test_exact_copies_keep_their_own_labels(open_store):
    a, b, c = (Identity(name, "csame") for name in IDS)
    store = open_store([b, c])
    store.add("x", [0])
    store.add("y", [1])
    assert labels(open_store([a, b, c])) == ["", "x", "y"]
    assert labels(open_store([c])) == ["y"]


def test_given_labels_are_only_a_start(open_store, tmp_path):
    store = open_store(given=["x", "", "y"])
    assert labels(store) == ["x", "", "y"] and not list(tmp_path.iterdir())
    store.label([("", [0])])
    assert store.snapshot.classes == ["x", "y"]
    assert labels(open_store(given=["x", "x", "x"])) == ["", "", "y"]


def test_a_spreadsheets_edit_is_not_overwritten(open_store):
    store = open_store()
    store.add("x", [0])
    store.path.write_bytes("\ufeffid;label\r\na.png;x\r\nb.png;new\r\n".encode())
    store.label([("x", [2])])
    assert labels(open_store()) == ["x", "new", "x"]


@pytest.mark.parametrize("running", [True, False])
def test_a_stale_sheets_edits_are_taken_in_and_the_newer_labels_stay(open_store, running):
    ids = [f"{k:02}.png" for k in range(60)]
    store = open_store(ids)
    store.add("x", range(5))
    sheet = open_sheet(store)
    store.add("y", range(3, 55))
    store.label([("", [2])])
    before = labels(store)

    sheet["00.png"]["label"] = "allongée"
    del sheet["01.png"], sheet["03.png"]
    sheet["new"] = {"id": "59.png", "label": "typed"}
    sheet["pasted"] = sheet["00.png"] | {"id": "58.png"}
    save_sheet(store, sheet, encoding="cp1252", delimiter=";")
    store = store if running else open_store(ids)
    merged = ["allongée", "", "", *["y"] * 52, "", "", "", "allongée", "typed"]
    assert labels(store) == merged
    assert "Edits taken in: 4" in store.notice and "kept: 52" in store.notice
    assert len(open_sheet(store)) == 55

    store.undo(store.snapshot.version)
    assert labels(store) == before
    store.undo(store.snapshot.version, redo=True)
    # The sheet is still open. It is saved again, with one edit taken back.
    store.label([("y", [59])])
    sheet["00.png"]["label"] = "x"
    save_sheet(store, sheet)
    assert labels(store) == ["x", *merged[1:-1], "y"]


def test_a_fresh_sheet_can_take_back_the_latest_labels(open_store):
    store = open_store()
    store.add("x", [0, 1])
    store.add("y", [1, 2])
    sheet = open_sheet(store)
    sheet["b.png"]["label"] = "x"
    del sheet["c.png"]
    save_sheet(store, sheet)
    assert labels(store) == ["x", "x", ""]


def test_a_stale_sheet_without_its_other_columns_loses_nothing(open_store):
    store = open_store()
    store.add("x", [0, 1])
    sheet = open_sheet(store)
    store.add("y", [1, 2])
    sheet["a.png"]["label"] = "z"
    save_sheet(store, sheet, columns=("id", "label"))
    assert labels(store) == ["z", "y", "y"]


def test_a_stale_sheet_finds_images_that_have_changed_names(open_store):
    store = open_store([Identity("a", "c1"), Identity("b", "c2")])
    store.add("x", [0, 1])
    sheet = open_sheet(store)
    store = open_store([Identity("a", "c2"), Identity("b", "c1")])
    store.refresh()
    sheet["a"]["label"] = "edited"
    save_sheet(store, sheet)
    assert labels(store) == ["x", "edited"]


def test_what_a_spreadsheet_changes_unasked_is_no_edit(open_store):
    store = open_store(given=["01", "true", "NA"])
    store.add("x")
    sheet = open_sheet(store)
    sheet["a.png"]["label"] = "1"
    sheet["b.png"]["label"] = "TRUE"
    save_sheet(store, sheet)
    assert labels(store) == ["01", "true", "NA"]


@pytest.mark.parametrize("seed", range(5))
def test_saving_any_old_sheet_unedited_changes_nothing(open_store, seed):
    rng = random.Random(seed)
    store = open_store()
    sheets = []
    for _ in range(12):
        name = rng.choice("xyz")
        store.add(name, rng.sample(range(3), 2))
        sheets.append(store.path.read_bytes())
        if rng.random() < 0.2:
            store.delete(name)
        elif rng.random() < 0.2:
            store.rename(name, f"n{len(sheets)}")
        before = labels(store)
        store.path.write_bytes(rng.choice(sheets))
        store = open_store() if rng.random() < 0.5 else store
        assert labels(store) == before


def test_a_deleted_table_comes_back(open_store):
    store = open_store()
    store.add("x", [0])
    store.path.unlink()
    assert labels(open_store()) == ["x", "", ""] and list(open_sheet(store)) == ["a.png"]


def test_labelling_goes_on_while_a_spreadsheet_holds_the_table(open_store, monkeypatch):
    def held(*arguments):
        raise PermissionError(13, "Permission denied")

    store = open_store()
    store.add("x", [0])
    with monkeypatch.context() as patch:
        patch.setattr(type(store.path), "replace", held)
        store.label([("x", [1])])
        assert "close it" in store.trouble and labels(open_store()) == ["x", "x", ""]
    store.refresh()
    assert not store.trouble and list(open_sheet(store)) == IDS[:2]


def test_a_sheet_with_notes_is_left_alone_while_labelling_goes_on(open_store):
    store = open_store()
    store.add("x", [0])
    sheet = open_sheet(store)
    sheet["a.png"] |= {"label": "y", "note": "odd"}
    save_sheet(store, sheet, columns=list(sheet["a.png"]))
    store.label([("x", [1])])
    assert "(note)" in store.trouble and "odd" in store.path.read_text("utf-8")
    save_sheet(store, sheet)
    assert labels(store) == ["y", "x", ""] and not store.trouble


def test_a_failed_write_changes_nothing(open_store, monkeypatch):
    def full(descriptor):
        raise OSError(28, "No space left on device")

    store = open_store()
    store.add("x", [0])
    with monkeypatch.context() as patch, pytest.raises(OSError, match=r"No space.*history"):
        patch.setattr(os, "fsync", full)
        store.label([("x", [1])])
    store.label([("x", [2])])
    assert labels(store) == labels(open_store()) == ["x", "", "x"]


def test_a_history_that_was_cut_short_opens_and_a_damaged_one_is_refused(open_store):
    store = open_store()
    store.add("x", [0])
    path = store.history.path
    path.write_bytes(path.read_bytes() + b'{"version": "v2')
    open_store().add("x", [1])
    assert labels(open_store()) == ["x", "x", ""]
    path.write_bytes(b"[]\n" + path.read_bytes())
    with pytest.raises(InputError, match="damaged at line 1"):
        open_store()


def test_without_locks_a_second_server_overwrites_no_label(open_store):
    one, two = open_store(), open_store()
    one.add("x", [0])
    with pytest.raises(InputError, match="Another rotrbm label"):
        two.add("y", [1])
    one.add("x", [2])
    assert labels(open_store()) == ["x", "", "x"]


def test_kept_labels_are_remembered_through_a_renaming(open_store):
    store = open_store(given=["x", "", ""])
    store.label([("x", [0])], overwrite=False)
    store.add("y", [2])
    store.rename("x", "z")
    again = open_store()
    assert again.snapshot.kept == [0]
    again.label([("y", [0])])
    assert again.snapshot.kept == []


@pytest.mark.parametrize(
    ("change", "words"),
    [
        (lambda store: store.add("NA"), "means no label"),
        (lambda store: store.add(" "), "needs a name"),
        (lambda store: store.add("a\0"), "needs a name"),
        (lambda store: store.rename("x", "y"), "merge into it"),
        (lambda store: store.label([("gone", [0])]), "no class gone"),
        (lambda store: store.undo(store.snapshot.version - 1), "changed elsewhere"),
        (lambda store: store.undo(store.snapshot.version), "nothing to undo"),
        (lambda store: store.undo(store.snapshot.version, redo=True), "nothing to redo"),
    ],
)
def test_bad_changes_are_refused(open_store, change, words):
    with pytest.raises(InputError, match=words):
        change(open_store(given=["x", "y", ""]))


@pytest.mark.parametrize(
    "content",
    [b"id,label,note\na.png,x,odd\n", b"id,label\na.png,x\na.png,y\n", b"file,class\na.png,x\n", b""],
)
def test_a_file_that_would_lose_something_is_refused(tmp_path, open_store, content):
    (tmp_path / "labels.csv").write_bytes(content)
    with pytest.raises(InputError, match=r"labels\.csv"):
        open_store()
