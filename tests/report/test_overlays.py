import csv

import numpy as np
import pytest
import tifffile
from numpy.testing import assert_array_equal
from PIL import Image

from rotrbm import InputError
from rotrbm.analysis.exploring.pictures import palette
from rotrbm.formats import upright
from rotrbm.images.fields import read_fields
from rotrbm.io import ReadingWarning, TableWriter, open_images, write_image
from rotrbm.report import write_overlays
from rotrbm.report._colouring import colouring_of

MASK = np.zeros((30, 50), np.uint8)
MASK[2:12, 3:15], MASK[15:28, 5:20], MASK[5:25, 30:48] = 2, 5, 9
IDS = [f"a.png#obj{number}" for number in (2, 5, 9)]


@pytest.fixture
def stack(tmp_path):
    write_image(tmp_path / "images/a.png", np.zeros_like(MASK))
    write_image(tmp_path / "masks/a.png", MASK)
    return open_images(tmp_path / "images", masks=tmp_path / "masks")


def painted(folder):
    """The value under each object, by way of the label image and the key."""
    with (folder / "key.csv").open() as file:
        key = {int(row["number"]): row["value"] for row in csv.DictReader(file)}
    labels = tifffile.imread(folder / "a_labels.tif")
    assert not labels[MASK == 0].any()
    return [key.get(np.unique(labels[number == MASK]).item()) for number in (2, 5, 9)]


@pytest.mark.parametrize("name", ["features.csv", "features.parquet", "typed.csv"])
def test_each_object_gets_its_own_value_from_any_table(stack, tmp_path, name):
    if name == "typed.csv":
        (tmp_path / name).write_text("Results\nImage;Object;Score\na;9;10\na;5;-0,5\na;2;2,25\n")
    else:
        pytest.importorskip("pyarrow")
        with TableWriter(tmp_path / name) as table:
            table.write({"id": IDS[::-1], "score": [10, -0.5, 2.25]}, np.eye(3))
    write_overlays(tmp_path / "out", tmp_path / name, stack, "score")
    assert painted(tmp_path / "out") == ["2.25", "-0.5", "10.0"]


def test_the_picture_has_the_reports_colours_and_rows_that_match_nothing_are_named(stack, tmp_path):
    table = {"id": [*IDS[1:], "b.png#obj1"], "cluster": [3, 1, 0]}
    with (
        pytest.warns(ReadingWarning, match=r"1 of the rows .* match no image: b\.png#obj1"),
        pytest.warns(UserWarning, match=r"1 of the 3 objects have no cluster .* a\.png#obj2"),
    ):
        (path,) = write_overlays(tmp_path / "out", table, stack.load(), "cluster")
    assert painted(tmp_path / "out") == [None, "3", "1"]
    picture = np.asarray(Image.open(path).convert("RGB"))[:, :700]  # without the legend
    absent, right, _, left = (np.argwhere((picture == colour).all(axis=2)) for colour in palette(4))
    assert not len(absent) and left[:, 1].max() < right[:, 1].min()


def test_a_point_is_painted_as_a_disc(stack, tmp_path):
    (tmp_path / "p.csv").write_text("x,y\n10,20\n49,0\n")
    points = open_images(tmp_path / "images", points=tmp_path / "p.csv", box=9)
    write_overlays(tmp_path / "out", {"id": points.ids, "kind": [r"$\x$", "_b"]}, points, "kind")
    labels = tifffile.imread(tmp_path / "out/a_labels.tif")
    assert (np.argwhere(labels == 1).mean(axis=0).tolist(), labels[0, 49]) == ([20, 10], 2)


@pytest.mark.parametrize(
    ("table", "folder", "words"),
    [
        ({"id": ["b.png#obj1"], "c": [1]}, "out", "names none of the images.*theirs like 'a.png#obj2'"),
        ({"id": IDS, "d": [1, 2, 3]}, "out", "no column 'c'; its columns are id, d"),
        ({"id": IDS[:1] * 2, "c": [1, 2]}, "out", "'1' on line 1, and '2' on line 2"),
        ({"id": IDS, "c": [np.nan] * 3}, "out", "is empty"),
        ({"id": IDS, "c": ["987", "1,234", "2,500"]}, "out", "decimals or thousands"),
        ({"id": IDS, "c": [1, 2, 3]}, "masks", "is an input"),
    ],
)
def test_bad_input_writes_nothing(stack, tmp_path, table, folder, words):
    with pytest.raises(InputError, match=words):
        write_overlays(tmp_path / folder, table, stack, "c")
    assert not (tmp_path / folder / "key.csv").exists()


@pytest.mark.parametrize(
    ("cells", "kind", "values", "scale"),
    [
        ("10 2 2", "auto", [2, 10], False),
        ("10 2 2", "numbers", [2, 10], True),
        ("900 2 2", "auto", [2, 900], True),
        ("900 2 2", "categories", [2, 900], False),
        ("1_2 1_1 1_1", "auto", ["1_1", "1_2"], False),
    ],
)
def test_values_are_categories_or_lie_on_a_scale(cells, kind, values, scale):
    found = colouring_of(np.array(cells.split()), "c", kind)
    assert (found.values.tolist(), found.numbers.tolist(), bool(found.ends)) == (values, [2, 1, 1], scale)


@pytest.mark.parametrize("orientation", range(1, 9))
def test_an_objects_box_follows_the_turn_that_the_file_asks_for(tmp_path, orientation):
    tifffile.imwrite(tmp_path / "a.tif", MASK, extratags=[(274, "H", 1, orientation)])
    write_image(tmp_path / "mask.png", MASK)
    (field,) = read_fields(open_images(tmp_path / "a.tif", masks=tmp_path / "mask.png"), np.array([1]))
    shown = upright(MASK[None], orientation)[0]
    top, left, height, width = np.rint(field.upright_boxes()[0] * np.tile(shown.shape, 2)).astype(int)
    assert_array_equal(field.upright(field.labels) == 1, shown == 5)
    assert height * width == np.sum(shown[top : top + height, left : left + width] == 5) == 13 * 15
