"""Coordinate tables as programs write them: their units, their extra rows and their headers."""

import numpy as np
import pytest
import tifffile

from rotrbm import InputError
from rotrbm.images.groups import find_groups
from rotrbm.io import ReadingWarning, open_images

SPOTS = [(100, 80), (60, 40)]
MICRONS = " ,Area,X,Y\n1,5.2,32.663,26.163\n2,5.2,19.663,13.162\n"


@pytest.fixture
def centres(tmp_path, save):
    """The x and y on which each cut-out is centred, in an image whose values count its pixels."""
    field = np.arange(128 * 128, dtype=np.uint16).reshape(128, 128)
    tifffile.imwrite(tmp_path / "plain.tif", field)
    scale = {"imagej": True, "resolution": (1 / 0.325,) * 2, "metadata": {"unit": "micron"}}
    tifffile.imwrite(tmp_path / "calibrated.tif", field, **scale)

    def read(table, image="plain.tif", **options):
        stack = open_images(tmp_path / image, points=save("p.csv", table), box=3, **options)
        return [divmod(int(stack.original(row).pixels[1, 1]), 128)[::-1] for row in range(len(stack))]

    return read


@pytest.mark.parametrize(
    "table",
    [
        " ,Label,Area,X,Y\n1,,49,100.5,80.5\n2,,49,60.5,40.5\n"
        "3,Mean,49,80.5,60.5\n4,SD,0,28.284,28.284\n5,Min,49,60.5,40.5\n6,Max,49,100.5,80.5\n",
        "n,class,x,y\n1,max,100,80\n2,min,60,40\n",
        " \tLabel\tX\tY\tSlice\n1\tplain.tif:0080-0100\t100\t80\t1\n2\tplain.tif:0040-0060\t60\t40\t1\n",
        "#   1 NUMBER  Running number\n#   2 FLUX_APER  Flux, in apertures  [count]\n"
        "#   4 X_IMAGE  Position along x  [pixel]\n#   5 Y_IMAGE  Position along y  [pixel]\n"
        "         1  5.1  7.2   101.0000     81.0000\n         2  5.1  7.2    61.0000     41.0000\n",
        "# id x y flux\n1 100 80 7\n2 60 40 9\n",
        "#,x,y\n1,100,80\n2,60,40\n",
        "X (µm),Y (µm),X (px),Y (px)\n1.1,2.2,100,80\n3.3,4.4,60,40\n",
        "ImageNumber,ObjectNumber,Location_Center_X,Location_Center_Y\n7,1,100.2,80.1\n7,2,60.3,39.9\n",
    ],
)
def test_tables_in_pixels(centres, table):
    assert centres(table) == centres(table.replace("plain", "calibrated"), "calibrated.tif") == SPOTS


@pytest.mark.parametrize(
    "table",
    [
        "Centroid X µm\tCentroid Y µm\n32.66\t26.16\n19.66\t13.16\n",
        "x [nm],y [nm]\n32663,26163\n19663,13162\n",
        "ID,POSITION_X,POSITION_Y\nSpot ID,X,Y\nSpot ID,X,Y\n,(micron),(micron)\n1,32.6,26.1\n2,19.6,13.1\n",
        "Position X,Position Y,Unit\n32.663,26.163,um\n19.663,13.162,um\n",
    ],
)
def test_tables_that_state_a_length(centres, table):
    assert centres(table, "calibrated.tif") == SPOTS
    with pytest.raises(InputError, match=r"unit of length.*plain\.tif states no pixel size"):
        centres(table)


def test_fijis_table_of_a_calibrated_image_does_not_state_its_unit(centres):
    with pytest.raises(InputError, match=r"pixels of 0\.325 µm.*--points-unit µm.*--points-unit px"):
        centres(MICRONS, "calibrated.tif")
    assert centres(MICRONS, "calibrated.tif", points_unit="um") == SPOTS
    assert centres(MICRONS, "calibrated.tif", points_unit="px") == centres(MICRONS) == [(33, 26), (20, 13)]
    assert centres("X,Y\n100.1,80.1\n60,40\n", "calibrated.tif") == SPOTS  # as µm, it would lie outside
    with pytest.raises(InputError, match="furlong"):
        centres(MICRONS, points_unit="furlong")


@pytest.mark.parametrize(
    ("table", "words"),
    [
        ("ImageNumber,Location_Center_X,Location_Center_Y\n1,9,8\n2,2,2\n3,3,9\n", "is of 3 images"),
        ("X,Y,Slice\n9,8,1\n2,2,2\n", r"2 images \(Slice is 1, 2\)"),
        (" ,Label,X,Y\n1,b.tif:roi,9,8\n2,c.tif:roi,2,2\n", r"Label is b\.tif, c\.tif"),
        ("x (deg),y (deg)\n9,8\n", "in deg"),
        ("x (px),y\npx,µm\n9,8\n", "px and µm"),
        ('"x" "y"\n"1" 9.5 8.5\n', "more cells than the header"),
    ],
)
def test_tables_that_are_refused(centres, table, words):
    with pytest.raises(InputError, match=words):
        centres(table)


@pytest.mark.parametrize("seed", range(25))
def test_any_dialect_gives_the_same_points(centres, seed):
    rng = np.random.default_rng(seed)

    def either(*choices):
        return choices[rng.integers(len(choices))]

    points = rng.integers(1, 127, (rng.integers(1, 7), 2))
    separator, (unit, factor) = either(*",;\t|"), either(("", 1), (" (px)", 1), (" (µm)", 0.325))
    mark, quote = "." if separator == "," else either(*".,"), either("{}", '"{}"', " {} ").format
    values = (points + rng.uniform(-0.3, 0.3, points.shape) + (factor != 1) / 2) * factor
    form = either("{}", "centroid_{}", "Location_Center_{}") + unit
    rows = [[form.format("x"), form.format("y"), either("File", "image"), "area"]]
    rows += [[*(f"{v:.4f}".replace(".", mark) for v in xy), "calibrated.tif", "7"] for xy in values]
    order = rng.permutation(4)
    lines = [separator.join([either("", "n") if row is rows[0] else "1", *(quote(row[c]) for c in order)])
             for row in rows]  # fmt: skip
    summary = [
        separator.join([word, *"1234"]) for word in either((), ("Total",), ("Mean", "SD", "Min", "Max"))
    ]
    text = either("\n", "\r\n").join([*either([], ["Spots of Monday", ""]), *lines, *summary, ""])
    table = text.encode(either("utf-8", "utf-8-sig", "utf-16"))
    assert centres(table, "calibrated.tif") == list(map(tuple, points))


def test_blank_cutouts_of_a_crowded_field_with_an_uneven_background(save):
    field = 20 + 8 * np.sin(np.indices((128, 128)).prod(axis=0) / 90)
    field[60:, 60:][np.indices((68, 68)).sum(axis=0) % 20 < 10] = 200
    with pytest.warns(ReadingWarning, match="Most cut-outs are blank"):
        open_images(save("a.npy", field), points=save("p.csv", MICRONS), box=24)


@pytest.mark.parametrize("dirt", [np.s_[3, 3], np.s_[:14, :14], np.s_[:, :12]])
def test_stuck_pixels_dirt_and_fill_do_not_make_cutouts_blank(save, dirt):
    field = np.random.default_rng(0).normal(100, 3, (128, 128)).astype(np.uint16)
    field[25:55, 45:75] += 200
    field[dirt] = 65535
    assert len(open_images(save("a.npy", field), points=save("p.csv", "x,y\n60,40\n"), box=24)) == 1


@pytest.mark.parametrize("noise", [0, 10])
def test_points_that_miss_their_objects_are_noticed(save, noise):
    field = np.random.default_rng(0).normal(100, noise, (128, 128)) + noise * np.linspace(0, 2, 128)
    field[76:85, 96:105] += 150
    field[36:45, 56:65] += 30  # dim, but there
    image = save("a.npy", field)
    assert len(open_images(image, points=save("p.csv", "x,y\n60,40\n"), box=24)) == 1
    with pytest.warns(ReadingWarning, match=r"Most cut-outs are blank \(2 of the 2"):
        open_images(image, points=save("p.csv", MICRONS), box=24)


def test_points_carry_labels_and_groups_and_an_image_without_any_is_an_empty_field(save, tmp_path, picture):
    for name in "abc":
        save(f"in/{name}.png", picture)
    table = save("p.csv", "image,x,y,kind,slide\nc.png,5,6,p,s1\na.png,7,8,q,s2\nc.png,9,9,r,s1\n")
    spots = open_images(tmp_path / "in", points=table, box=5, labels=table)
    assert spots.ids.tolist() == ["a.png#pt2", "c.png#pt1", "c.png#pt3"]
    assert spots.labels.tolist() == ["q", "p", "r"]
    two = spots.take([2, 0])
    assert find_groups("slide", two, table, two.labels).names.tolist() == ["s1", "s2"]
    assert spots.fields.index.tolist() == ["a.png", "b.png", "c.png"]


def test_a_misspelt_name_does_not_leave_its_image_empty(save, tmp_path, picture):
    save("in/a.png", picture), save("in/b.png", picture)
    table = save("p.csv", "image,x,y\na.png,5,6\nbb.png,7,8\n")
    with pytest.raises(InputError, match=r"points for bb\.png.*none for b\.png"):
        open_images(tmp_path / "in", points=table, box=5)
    with pytest.warns(ReadingWarning, match=r"match no image: bb\.png"):
        assert len(open_images(tmp_path / "in/a.png", points=table, box=5)) == 1


def test_a_point_s_row_and_column_are_no_well(save, picture):
    table = save("p.csv", "row,col,sort\n5,6,p\n7,8,q\n")
    spots = open_images(save("a.png", picture), points=table, box=5, labels=table)
    assert spots.labels.tolist() == ["p", "q"]


def test_the_names_of_images_are_no_labels(save, picture):
    table = save("p.csv", "image,x,y\na.png,5,6\n")
    with pytest.raises(InputError, match="gives no labels"):
        open_images(save("a.png", picture), points=table, box=5, labels=table)
