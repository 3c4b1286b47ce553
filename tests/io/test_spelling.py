"""When two spellings name one class."""

import numpy as np
import pytest

from rotrbm import analysis
from rotrbm.images.identity import Identity
from rotrbm.io import open_images
from rotrbm.labelling.store import LabelStore
from rotrbm.tables.history import History
from rotrbm.tables.spelling import respelt


@pytest.mark.parametrize(
    ("labels", "classes", "expected"),
    [
        (["Round", "round.", "round.", ""], [], ["round.", "round.", "round.", ""]),
        (["round", "round", "Round"], ["Round"], ["Round"] * 3),
        (["ROUND", "g1", "1", "new"], ["Round", "G1", "01"], ["Round", "G1", "01", "new"]),
        (["URA3", "ura3"], ["URA3"], ["URA3", "ura3"]),
        (["a", "A"], ["A", "a"], ["a", "A"]),
    ],
)
def test_labels_take_the_spelling_of_their_class(labels, classes, expected):
    assert respelt(np.array(labels), classes).tolist() == expected


def test_folders_of_two_spellings_are_one_class(save, tmp_path):
    for name in ("1/Round/a.png", "2/round/a.png", "2/round/b.png"):
        save(name, np.zeros((8, 8), np.uint8))
    assert open_images(tmp_path, labels="parent").labels.tolist() == ["round"] * 3


def test_an_audit_counts_two_spellings_as_one_class():
    predictions = {"predicted": np.repeat(["Long", "Round", "round"], 10), "confidence": np.ones(30)}
    counts = analysis.audit(predictions, np.arange(30), np.repeat(["long", "round"], [10, 20]))
    assert counts["class"].tolist() == ["Long", "Round"]
    assert counts["predicted"].tolist() == counts["estimate"].tolist() == [10, 20]


def test_labels_that_were_saved_in_two_spellings_open_as_one_class(tmp_path):
    images = [Identity(name, f"c{name}") for name in "abc"]
    keys = LabelStore(tmp_path / "labels.csv", images).keys
    patch = {
        "labels": dict(zip(keys, ["Round", "round", "round"], strict=True)),
        "images": dict(zip(keys, map(list, images), strict=True)),
    }
    History(tmp_path / "labels.csv").add("change", "label 3 images", patch)
    store = LabelStore(tmp_path / "labels.csv", images)
    assert store.snapshot.classes == ["round"] and store.snapshot.codes.tolist() == [0, 0, 0]
    store.rename("round", "Round")
    assert store.snapshot.classes == ["Round"]
