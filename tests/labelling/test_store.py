"""The labels on disk."""

import numpy as np
import pytest
from PIL import Image

import rotrbm
from rotrbm import InputError
from rotrbm.labelling import store as module
from rotrbm.labelling.store import LabelStore

IDS = ["a.png", "b.png", "c.png"]


def labels(store):
    snapshot = store.refresh()
    return [[*snapshot.classes, ""][code] for code in snapshot.codes]


def test_awkward_text_comes_back_both_ways(tmp_path):
    ids, given = ["'=b.png", "=a.png", 'c,"d".png', "é.png"], ["=SUM(A1)", "'@x", 'a;b,"c"', "-1"]
    (folder := tmp_path / "images").mkdir()
    for name in ids:
        Image.fromarray(np.eye(8, dtype=np.uint8) * 255).save(folder / name)
    store = LabelStore(tmp_path, ids)
    for row, name in enumerate(given):
        store.add(name, [row])
    assert "\n'=a.png,''@x\n" in store.path.read_text("utf-8")
    assert labels(LabelStore(tmp_path, ids)) == given
    read = rotrbm.read_images(folder, labels=store.path)
    assert dict(zip(read.ids, read.labels, strict=True)) == dict(zip(ids, given, strict=True))


def test_ids_that_are_no_tidy_text_keep_their_labels(tmp_path):
    ids = ["caf\udce9.png", " a\r\nb.png"]
    LabelStore(tmp_path, ids).add("x", [0, 1])
    assert labels(LabelStore(tmp_path, ids)) == ["x", "x"]


def test_every_change_is_on_disk_and_can_be_undone(tmp_path):
    store, states = LabelStore(tmp_path, IDS), []
    for change, expected, classes in (
        (lambda: store.add("z", [0]), ["z", "", ""], ["z"]),
        (lambda: store.add("y"), ["z", "", ""], ["z", "y"]),
        (lambda: store.label([("y", [0, 1])], overwrite=False), ["z", "y", ""], ["z", "y"]),
        (lambda: store.rename("z", " big  cell "), ["big cell", "y", ""], ["big cell", "y"]),
        (lambda: store.rename("big cell", "y", merge=True), ["y", "y", ""], ["y"]),
        (lambda: store.label([("", [0]), ("y", [2])]), ["", "y", "y"], ["y"]),
        (lambda: store.delete("y"), ["", "", ""], []),
    ):
        states.append((labels(store), store.snapshot.classes))
        change()
        assert (labels(again := LabelStore(tmp_path, IDS)), again.snapshot.classes) == (expected, classes)
    for state in reversed(states):
        store.undo(store.snapshot.version)
        assert (labels(again := LabelStore(tmp_path, IDS)), again.snapshot.classes) == state


def test_labels_of_absent_images_are_kept_and_renamed(tmp_path):
    LabelStore(tmp_path, IDS).add("x", [0, 1])
    today = LabelStore(tmp_path, IDS[1:])
    today.rename("x", "y")
    today.delete("y")
    assert today.n_absent == 1 and labels(LabelStore(tmp_path, IDS)) == ["y", "", ""]


def test_given_labels_are_only_a_start(tmp_path):
    store = LabelStore(tmp_path, IDS, ["x", "", "y"])
    assert not store.path.exists()
    store.label([("", [0])])
    assert labels(LabelStore(tmp_path, IDS, ["x", "x", "x"])) == ["", "", "y"]


def test_a_spreadsheets_edit_is_not_overwritten(tmp_path):
    store = LabelStore(tmp_path, IDS)
    store.add("x", [0])
    store.path.write_bytes("\ufeffid;label\r\na.png;x\r\nb.png;new\r\n".encode())
    store.label([("x", [2])])
    assert labels(LabelStore(tmp_path, IDS)) == ["x", "new", "x"]


def test_a_failed_write_changes_nothing(tmp_path, monkeypatch):
    def full(path, labels):
        raise OSError(28, "No space left on device")

    store = LabelStore(tmp_path, IDS)
    store.add("x", [0])
    with monkeypatch.context() as patch, pytest.raises(OSError, match="No space"):
        patch.setattr(module, "write_labels", full)
        store.label([("x", [1])])
    store.label([("x", [2])])
    assert labels(store) == ["x", "", "x"]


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
    ],
)
def test_bad_changes_are_refused(tmp_path, change, words):
    with pytest.raises(InputError, match=words):
        change(LabelStore(tmp_path, IDS, ["x", "y", ""]))


@pytest.mark.parametrize(
    "content",
    [b"id,label,note\na.png,x,odd\n", b"id,label\na.png,x\na.png,y\n", b"id,label\na.png,\xe9\n", b""],
)
def test_a_file_that_would_lose_something_is_refused(tmp_path, content):
    (tmp_path / "labels.csv").write_bytes(content)
    with pytest.raises(InputError, match=r"labels\.csv"):
        LabelStore(tmp_path, IDS)
