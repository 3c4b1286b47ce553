"""Objects cut out by masks and around points."""

import pickle

import numpy as np
import pytest
import tifffile
from numpy.testing import assert_allclose, assert_array_equal
from PIL import Image

from rotrbm import InputError
from rotrbm.io import ReadingWarning, open_images, read_images


@pytest.fixture
def mask():
    labels = np.zeros((30, 40), np.uint16)
    labels[10:16, 10:14], labels[10:16, 14:17], labels[:4, 36:] = 3, 300, 7
    return labels


@pytest.fixture
def field(mask):
    return np.select([mask == 3, mask == 300, mask == 7], [200, 120, 90], 20).astype(np.uint8)


@pytest.mark.parametrize(
    ("image", "labels", "masks"),
    [
        ("f1.tif", "f1_cp_masks.png", "in"),
        ("f1.tif", "f1_masks.tif", "in"),
        ("f1.tif", "f1_seg.npy", "in"),
        ("f1.tif", "../out/f1.tif", "out"),
        ("f1.tif", "../out/f1PrimaryObjects.tiff", "out"),
        ("f1.tif", "masks/f1.png", "in/masks"),
        ("f1.tif", "anything.png", "in/anything.png"),
    ],
)
def test_each_object_alone_on_its_background(save, tmp_path, field, mask, image, labels, masks):
    save(f"in/{image}", field)
    save(f"in/{labels}", mask)
    stack = pickle.loads(pickle.dumps(open_images(tmp_path / "in", masks=tmp_path / masks)))
    assert stack.ids.tolist() == ["f1.tif#obj3", "f1.tif#obj7", "f1.tif#obj300"]
    assert_array_equal(
        stack.original(0).pixels, np.pad(np.full((6, 4), 200), ((3,), (4,)), constant_values=20)
    )
    assert_array_equal(stack.original(1).pixels, np.pad(np.full((4, 4), 90), 4, constant_values=20))
    assert stack.original(2).background == 20
    assert_allclose(stack[:].max(axis=(1, 2)) * 255, [200, 90, 120], atol=1e-3)
    assert_allclose(stack.scales * 32, [11, 11, 11])


@pytest.mark.parametrize("box", [None, 12])
def test_cutouts_turn_with_the_field(save, field, mask, box):
    upright = read_images(save("a.png", field), 16, masks=save("m.png", mask), box=box)
    turned = read_images(
        save("a.png", np.rot90(field)), masks=save("m.png", np.rot90(mask)), like=upright.settings
    )
    assert_allclose(turned.images, np.rot90(upright.images, axes=(1, 2)), atol=1e-6)


def test_what_cellpose_leaves_beside_the_images(save, tmp_path, field, mask):
    save("a.png", field)
    save("a_cp_outlines.png", field)
    save("a_seg.npy", np.array({"masks": mask}))
    with pytest.raises(InputError, match=r"a_seg\.npy holds pickled.*export the masks"):
        read_images(tmp_path, masks=tmp_path)
    save("a_cp_masks.png", mask)
    data = read_images(tmp_path, masks=tmp_path)
    assert len(data) == 3
    with pytest.warns(ReadingWarning, match="--masks"):
        assert read_images(tmp_path).ids.tolist() == ["a.png"]
    with pytest.raises(InputError, match="cut out by masks"):
        read_images(tmp_path / "a.png", like=data.settings)


def test_binary_palette_and_stacked_masks(save, tmp_path, field, mask):
    image = save("a.png", field)
    assert open_images(image, masks=save("m.png", mask > 0)).ids.tolist() == ["a.png#obj1", "a.png#obj2"]
    indexed = Image.fromarray(mask.astype(np.uint8))
    indexed.putpalette(np.random.default_rng(0).integers(0, 256, 768, np.uint8).tobytes())
    indexed.save(tmp_path / "m.png")
    assert open_images(image, masks=tmp_path / "m.png").ids[-1] == "a.png#obj44"
    tifffile.imwrite(tmp_path / "t.tif", np.stack([field, field // 2]), imagej=True, metadata={"axes": "TYX"})
    movie = open_images(tmp_path / "t.tif", masks=save("m.npy", np.stack([mask == 3, mask == 7])))
    assert movie.ids.tolist() == ["t.tif#0#obj1", "t.tif#1#obj1"]
    assert [movie.original(i).pixels.max() for i in (0, 1)] == [200, 45]


def test_masks_and_points_of_a_fits_file_index_the_stored_array(save, tmp_path, field, mask):
    pytest.importorskip("astropy.io.fits").writeto(tmp_path / "a.fits", field)
    assert open_images(tmp_path / "a.fits", masks=save("m.png", mask)).original(1).pixels.max() == 90
    stack = open_images(tmp_path / "a.fits", points=save("p.csv", "X_IMAGE,Y_IMAGE\n11,11\n"), box=3)
    assert_array_equal(stack.original(0).pixels, field[9:12, 9:12][::-1])


def test_masks_that_do_not_fit(save, tmp_path, field, mask):
    image = save("in/f1.png", field)
    for labels, words in ((mask.T, "30 × 40"), (mask * 0, "no objects"), (mask / 7, "fractions")):
        with pytest.raises(InputError, match=words):
            read_images(image, masks=save("m.npy", labels))
    with pytest.raises(InputError, match="colour picture"):
        read_images(image, masks=save("m.png", np.dstack([field, field, field // 2])))
    save("in/f10.png", field)
    save("out/f10_Nuclei.png", mask)
    with pytest.raises(InputError, match=r"f1\.png has no mask"):
        read_images(tmp_path / "in", masks=tmp_path / "out")
    data = read_images(tmp_path / "in", masks=tmp_path / "out", skip_bad=True)
    assert (data.ids[0], data.skipped[0].id) == ("f10.png#obj3", "f1.png")
    save("out/f10_Cells.png", mask)
    with pytest.raises(InputError, match="several masks"):
        read_images(tmp_path / "in/f10.png", masks=tmp_path / "out")


@pytest.mark.parametrize(
    "table",
    [
        "image,x,y,class\nb.png,12,8,p\na.png,5.2,9.9,q\n",
        "\ufeffSpots;;;\r\n\r\nClass;Y (px);X (px);File name\r\np;8;12;b.png\r\n;;;\r\nq;9,9;5,2;a\r\n",
        "image\tx\ty\tclass\n-\tpx\tpx\t-\nb.png\t１２\t8\tp\na.png\t5.2\t9.9\tq\nTotal\t17.2\t17.9\n",
        ",centroid-0,centroid-1,class,source\n0,8,12,p,C:\\data\\b.png\n1,9.9,5.2,q,C:\\data\\a.png\n",
    ],
)
def test_points(save, tmp_path, picture, table):
    save("in/a.png", picture)
    save("in/b.png", 255 - picture)
    save("in/no points.png", picture)
    path = save("points.csv", table)
    data = read_images(tmp_path / "in", points=path, box=5, labels=path)
    assert data.ids.tolist() == ["a.png#pt2", "b.png#pt1"]
    assert data.labels.tolist() == ["q", "p"]
    assert_allclose(data.images * 255, [picture[8:13, 3:8], 255 - picture[6:11, 10:15]], atol=1e-4)


def test_a_box_past_the_edge_is_filled_with_background(save, field):
    stack = open_images(save("a.png", field), points=save("p.csv", "x,y\n38,2\n"), box=12)
    assert_array_equal(stack.original(0).pixels, np.pad(np.full((4, 4), 90), 4, constant_values=20))


@pytest.mark.parametrize(
    ("table", "words"),
    [
        ("1,2\n3,4\n", "no columns named x and y"),
        ("x,y\n3,4\n5,n/a\n", "line 3: y is a missing value"),
        ("x,y\n3,25\n", "line 2.*outside a.png"),
        ("x;y\n1,234;5\n", "decimals or thousands"),
        ("x,y\n1,5,2,5\n", "more cells than the header"),
        ("X (µm),Y (µm)\n3,4\n", "unit of length"),
        ("image,x,y\nother.png,3,4\n", "names none of the images"),
    ],
)
def test_coordinate_tables_that_cannot_be_trusted(save, picture, table, words):
    with pytest.raises(InputError, match=words):
        read_images(save("a.png", picture), points=save("p.csv", table), box=4)


def test_objects_are_left_out_by_area_and_at_the_edge(save, tmp_path, field, mask, capsys):
    image, masks = save("in/a.png", field), save("out/a.png", mask)  # of 24, 16 and 18 pixels

    def kept(source=image, masks=masks, **limits):
        return [int(name.rpartition("obj")[2]) for name in open_images(source, masks=masks, **limits).ids]

    assert (kept(min_area=18), kept(max_area=18), kept(exclude_edge=True)) == ([3, 300], [7, 300], [3, 300])
    assert kept(max_area=20, exclude_edge=True, verbose=True) == [300]
    assert "Left out 2 of 3 objects: 1 at the edge, 1 over 20 px." in capsys.readouterr().err
    tifffile.imwrite(tmp_path / "in/b.tif", field, imagej=True, resolution=(10, 10), metadata={"unit": "um"})
    assert kept(tmp_path / "in/b.tif", min_area=0.18, max_area=0.18) == [300]
    with pytest.raises(InputError, match="3 of 3 objects: 3 under 18 µm²"):
        kept(tmp_path / "in/b.tif", min_area=18)
    with pytest.raises(InputError, match=r"in px in a\.png and in µm² in b\.tif"):
        kept(tmp_path / "in", save("out/b.png", mask).parent, min_area=1)
    with pytest.raises(InputError, match=r"--min-area 5.*needs masks"):
        open_images(image, min_area=5)
    with pytest.raises(InputError, match="is above"):
        kept(min_area=5, max_area=4)
