import csv
import json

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


def test_objects_come_back_from_the_geojson(tmp_path):
    """Both pages have an object 2, another file has none, and one object has a hole."""
    masks = np.stack([MASK, MASK[::-1], 0 * MASK, MASK, MASK])
    masks[0, 10:14, 35:40] = 0
    for folder, pages in (("images", masks * 3), ("masks", masks)):
        (tmp_path / folder).mkdir()
        tifffile.imwrite(tmp_path / folder / "a.tif", pages)
        write_image(tmp_path / folder / "b.png", 0 * MASK)
    objects = open_images(tmp_path / "images", masks=tmp_path / "masks")
    kinds = ["round", "long", "round"] * 4
    write_overlays(tmp_path / "out", {"id": objects.ids, "kind": kinds}, objects, "kind")
    back = open_images(tmp_path / "images", masks=tmp_path / "out")
    assert (back.ids.tolist(), back.labels.tolist()) == (objects.ids.tolist(), kinds)
    for field in read_fields(back, np.arange(len(back))):
        assert_array_equal(field.mask, masks[field.page])
    feature = json.loads((tmp_path / "out/a.geojson").read_text("utf-8"))["features"][0]
    assert feature["properties"]["classification"] == {"name": "round", "color": palette(2)[1].tolist()}


def test_a_scale_goes_out_as_a_measurement_and_each_position_to_its_own_file(tmp_path):
    with tifffile.TiffWriter(tmp_path / "a.ome.tif") as writer:
        for _ in range(2):
            writer.write(MASK)
    (tmp_path / "p.csv").write_text("page,x,y\n0,10,20\n1,30,9\n")
    points = open_images(tmp_path / "a.ome.tif", points=tmp_path / "p.csv", box=9)
    write_overlays(tmp_path / "out", {"id": points.ids, "score": [0.5, 2.25]}, points, "score")
    for site, score in enumerate([0.5, 2.25]):
        (feature,) = json.loads((tmp_path / f"out/a.ome_{site}.geojson").read_text("utf-8"))["features"]
        assert feature["properties"]["measurements"]["score"] == score and "plane" not in feature["geometry"]


@pytest.fixture
def slide(tmp_path):
    """Three rows of four tiles, of which the first is glass, and strips that belong to none."""
    pixels = np.random.default_rng(0).integers(0, 200, (70, 95), np.uint8)
    pixels[:20, :20] = 240
    return write_image(tmp_path / "slide.png", pixels)


def test_tiles_are_painted_as_regions_and_come_back_from_the_geojson(slide, tmp_path):
    tiles = open_images(slide, tiles=20)
    kinds = np.where(tiles.obs["x"] < 40, "left", "right").tolist()
    (path,) = write_overlays(tmp_path / "out", {"id": tiles.ids, "kind": kinds}, tiles, "kind")
    assert tifffile.imread(tmp_path / "out/slide_labels.tif").tolist() == [
        [0, 1, 2, 2],
        [1, 1, 2, 2],
        [1, 1, 2, 2],
    ]
    picture = np.asarray(Image.open(path).convert("RGB")).astype(int)[:, :700]
    tinted = np.ptp(picture, axis=2) > 20
    rows, columns = np.nonzero(tinted)
    scale = 700 / 95
    assert (np.ptp(rows), np.ptp(columns)) == pytest.approx((60 * scale, 80 * scale), abs=4)
    assert tinted.sum() == pytest.approx(11 * (20 * scale) ** 2, rel=0.02)
    features = json.loads((tmp_path / "out/slide.geojson").read_text("utf-8"))["features"]
    assert [feature["properties"]["objectType"] for feature in features] == ["annotation"] * 2
    back = open_images(slide, tiles=20, masks=tmp_path / "out")
    assert (back.ids.tolist(), back.labels.tolist()) == (tiles.ids.tolist(), kinds)


@pytest.mark.parametrize(("side", "columns"), [(30, ["x", "y"]), (10, [])])
def test_the_values_of_another_grid_are_refused(slide, tmp_path, side, columns):
    table = open_images(slide, tiles=side).obs[columns].assign(kind="a").reset_index()
    with pytest.raises(InputError, match="If a model cut the table's tiles"):
        write_overlays(tmp_path / "out", table, open_images(slide, tiles=20), "kind")


def test_an_unfamiliar_image_is_painted_in_no_class(stack, tmp_path):
    table = {"id": IDS, "predicted": ["a", "b", "b"], "unfamiliar": [False, True, False]}
    write_overlays(tmp_path / "out", table, stack, "predicted")
    assert painted(tmp_path / "out") == ["a", None, "b"]


def test_a_second_overlay_removes_the_first_and_nothing_of_the_users(stack, slide, tmp_path):
    out = tmp_path / "out"
    for folder in (out, out / "kept"):
        write_overlays(folder, {"id": IDS, "c": [1, 2, 3]}, stack, "c")
    own = [write_image(out / name, MASK) for name in ("mine.png", "mine_labels.tif")]
    (out / "mine.geojson").write_text("[]")
    tiles = open_images(slide, tiles=20)
    table = {"id": tiles.ids, "c": np.arange(11) / 3}
    write_overlays(out, table, tiles, "c")
    new = {"key.csv", "slide.png", "slide_labels.tif", "slide.geojson", "run.json"}
    assert {path.name for path in out.iterdir()} == {
        *new,
        "kept",
        "mine.geojson",
        *(path.name for path in own),
    }
    assert len(list((out / "kept").iterdir())) == 5
    (out / "slide.geojson").write_text('{"type":"FeatureCollection","features":[]}')
    with pytest.raises(InputError, match=r"changed since rotrbm wrote it: .*slide\.geojson"):
        write_overlays(out, table, tiles, "c")
