"""Choosing and naming channels, and the size of a pixel."""

import json
import pickle

import numpy as np
import pytest
import tifffile
from numpy.testing import assert_allclose, assert_array_equal

from rotrbm import InputError
from rotrbm.formats import Hints, find_files, open_file
from rotrbm.io import ReadingWarning, Settings, open_images, read_images

NAMES = ["DAPI", "GFP", "488"]


@pytest.fixture
def planes():
    return np.random.default_rng(0).integers(0, 256, (3, 12, 12), np.uint8)


def ome(path, planes, names=NAMES, **more):
    tifffile.imwrite(path, planes, ome=True, metadata={"axes": "CYX", "Channel": {"Name": names}, **more})
    return path


def imagej(path, planes, resolution=None, **more):
    tifffile.imwrite(path, planes, imagej=True, resolution=resolution, metadata={"axes": "CYX", **more})
    return path


def size_of(path):
    return open_file(find_files(path)[0], Hints()).pixel_size


@pytest.mark.parametrize("channels", [[2, 0], "2,0", ["488", "dapi"], np.array([2, 0]), " 488 , 0"])
def test_channels_by_number_or_name(tmp_path, planes, channels):
    for path in (ome(tmp_path / "a.tif", planes), imagej(tmp_path / "b.tif", planes, Labels=NAMES)):
        stack = pickle.loads(pickle.dumps(open_images(path, channels=channels)))
        assert_array_equal(stack.original(0).pixels, np.dstack([planes[2], planes[0]]))
        assert stack.settings.channel_labels == ("488", "DAPI")
        assert "read in channels 488, DAPI at" in stack.settings.describe()
        stored = json.loads(json.dumps(stack.settings.to_dict()))
        assert Settings.from_dict(stored) == stack.settings
        assert_array_equal(read_images(path, like=stored).images, stack[:])


def test_unnamed_channels_keep_their_numbers(save, tmp_path, planes):
    path = save("a.png", np.dstack(planes))
    assert read_images(path).settings.channel_labels == ("0", "1", "2")
    assert read_images(path, grey=True).settings.channel_labels == ("0",)
    assert read_images(path, channels=[2, 0]).settings.channel_labels == ("2", "0")
    green = read_images(path, channels=1, channel_names="actin")
    assert green.settings.channel_labels == ("actin",)
    assert_allclose(green.images[0] * 255, planes[1], atol=1e-4)
    counted = imagej(tmp_path / "b.tif", planes, Labels=[f"c:{n}/3 - a.czi" for n in (1, 2, 3)])
    assert read_images(counted).settings.channel_labels == ("0", "1", "2")
    see_through = save("c.png", np.dstack([*planes, np.full((12, 12), 128, np.uint8)]))
    assert_array_equal(open_images(see_through, channels=1).original(0).pixels[0, 0], [planes[1, 0, 0], 128])


@pytest.mark.parametrize(
    ("options", "words"),
    [
        ({"channels": [3]}, r"a\.tif has no channel 3: it has 3"),
        ({"channels": "RFP"}, "no channel 'RFP': its channels are DAPI, GFP, 488"),
        ({"channels": [0, "DAPI"]}, "twice"),
        ({"channels": [-1]}, "numbers from 0"),
        ({"channels": []}, "one or more"),
        ({"channel_names": "a,b"}, "gives 2 names.*3 channels"),
        ({"channel_names": "a,b,a"}, "each once"),
        ({"channels": [0], "like": Settings(12, channels=2)}, "chooses 1.*had 2"),
    ],
)
def test_channels_that_do_not_fit(tmp_path, planes, options, words):
    with pytest.raises(InputError, match=words):
        read_images(ome(tmp_path / "a.tif", planes), **options)


def test_pixel_sizes(tmp_path, planes):
    path = tmp_path / "a.tif"
    assert size_of(ome(path, planes, PhysicalSizeX=0.65, PhysicalSizeY=0.5)) == (0.65, 0.5, "µm")
    mixed = {"PhysicalSizeX": 80, "PhysicalSizeXUnit": "nm", "PhysicalSizeY": 0.08}
    assert size_of(ome(path, planes, **mixed)) == (80, 80, "nm")
    for unit in ("micron", "um", "\\u00B5m"):
        assert size_of(imagej(path, planes, (1 / 0.325, 2), unit=unit)) == (0.325, 0.5, "µm")
    tifffile.imwrite(path, planes[0], resolution=(20000, 20000), resolutionunit="centimeter")
    assert size_of(path) == (0.5, 0.5, "µm")
    pytest.importorskip("mrcfile").write(tmp_path / "a.mrc", planes.astype("f4"), voxel_size=1.35)
    assert size_of(tmp_path / "a.mrc") == (1.35, 1.35, "Å")


@pytest.mark.parametrize(
    ("unit", "resolution", "size"),
    [
        ("um", 20000, (0.5, 0.5, "µm")),
        ("um", 500, (20, 20, "µm")),
        ("micron", 20000, (0.5, 0.5, "µm")),
        ("cm", 20, (0.05, 0.05, "cm")),
    ],
)
def test_an_imagej_resolution_in_centimetres(tmp_path, planes, unit, resolution, size):
    options = {"resolution": (resolution,) * 2, "resolutionunit": "centimeter", "metadata": None}
    tifffile.imwrite(tmp_path / "a.tif", planes[0], description=f"ImageJ=1.54f\nunit={unit}\n", **options)
    assert size_of(tmp_path / "a.tif") == size


def test_series_that_hold_their_channels_in_another_order_are_put_in_one(tmp_path, planes):
    with tifffile.TiffWriter(tmp_path / "a.ome.tif") as writer:
        for order, size in ((slice(None), 0.5), (slice(None, None, -1), 0.25)):
            facts = {
                "axes": "CYX",
                "Channel": {"Name": NAMES[order]},
                "PhysicalSizeX": size,
                "PhysicalSizeY": size,
            }
            writer.write(planes[order], photometric="minisblack", metadata=facts)
    pages = open_file(find_files(tmp_path)[0], Hints())
    assert pages.channel_names == tuple(NAMES)
    assert_array_equal(pages.page(1).pixels[0], np.dstack(planes))
    assert (pages.pixel_size, pages.pixel_sizes().tolist()) == (None, [0.5, 0.25])


def test_a_placeholder_or_a_printers_resolution_is_no_pixel_size(tmp_path, planes):
    path = tmp_path / "a.tif"
    assert size_of(ome(path, planes)) is None
    assert size_of(ome(path, planes, PhysicalSizeX=1.0, PhysicalSizeY=1.0)) is None
    for unit, resolution in (("inch", 300), ("cm", 72 / 2.54), ("pixel", 2)):
        assert size_of(imagej(path, planes, (resolution,) * 2, unit=unit)) is None
    for unit, resolution in (("inch", 300), ("centimeter", 118.11)):
        tifffile.imwrite(path, planes[0], resolution=(resolution,) * 2, resolutionunit=unit)
        assert size_of(path) is None
    for size in (0, 1):
        pytest.importorskip("mrcfile").write(tmp_path / f"{size}.mrc", planes.astype("f4"), voxel_size=size)
        assert size_of(tmp_path / f"{size}.mrc") is None


CODE = "2F0B1C3D-AB12-4CD3-9E4F-0123456789A"


@pytest.mark.parametrize(
    ("first", "second", "words", "joined"),
    [
        ("{}_w1.tif", "{}_w2.tif", "w1,w2", "{}.tif"),
        ("{}_ch1_z3.png", "{}_CH2_z3.png", "ch1,CH2", "{}_z3.png"),
        ("{}_c1.tif", "{}_c10.tif", "c1,c10", "{}.tif"),
        ("{} DAPI.tif", "{} GFP.png", "DAPI,GFP", "{}.tif"),
        ("Channel1-{}.png", "Channel2-{}.png", "Channel1,Channel2", "{}.png"),
        ("C1-{}.tif", "C2-{}.tif", "C1,C2", "{}.tif"),
        ("{}_w1DAPI_s1.TIF", "{}_w2FITC 40x_s1.TIF", "w1,w2", "{}_s1.TIF"),
        ("{}_s1_w1" + CODE + "1.tif", "{}_s1_w2" + CODE + "2.tif", "w1,w2", "{}_s1.tif"),
        ("{}-ch1sk1fk1.tiff", "{}-ch2sk1fk1.tiff", "ch1,ch2", "{}-sk1fk1.tiff"),
        ("{}/DAPI.tif", "{}/GFP.tif", "DAPI,GFP", "{}.tif"),
    ],
)
def test_channels_that_come_as_one_file_each(save, tmp_path, planes, first, second, words, joined):
    for name, pixels in (("new1", planes[:2]), ("x", planes[1:])):
        save(first.format(name), pixels[0])
        save(second.format(name), pixels[1])
    with pytest.raises(InputError, match=f"look like single channels.*--channel-files {words}"):
        read_images(tmp_path)
    assert len(read_images(tmp_path, channel_files="none")) == 4
    stack = pickle.loads(pickle.dumps(open_images(tmp_path, channel_files=words)))
    assert stack.ids.tolist() == [joined.format("new1"), joined.format("x")]
    assert stack.settings.channel_labels == tuple(words.split(","))
    assert_allclose(stack[:] * 255, [np.dstack(planes[:2]), np.dstack(planes[1:])], atol=1e-4)
    assert_array_equal(read_images(tmp_path, like=stack.settings).images, stack[:])
    assert_array_equal(read_images(tmp_path / second.format("x"), like=stack.settings).images[0], stack[1])
    merged = save("merged.npy", np.dstack(planes[:2]))
    assert_array_equal(read_images(merged, like=stack.settings).images[0], stack[0])


@pytest.mark.parametrize(
    ("mask", "folder"),
    [("in/a_w1_cp_masks.png", "in"), ("in/a_masks.png", "in"), ("out/a.png", "out"), ("out/a_w2.png", "out")],
)
def test_joined_channels_with_masks_points_and_labels(save, tmp_path, planes, mask, folder):
    save("in/a_w1.png", np.dstack([0 * planes[0], 0 * planes[0], planes[0]]))  # exported in blue
    save("in/a_w2.png", planes[1])
    save(f"in/a_w1_thumb{CODE}1.png", planes[1, :4])
    save(mask, np.pad(np.ones((4, 4), np.uint8), 4))
    options = {"channel_files": ["w1", "w2"], "box": 4, "labels": save("l.csv", "file,label\na_w2.png,x\n")}
    for how in ({"masks": tmp_path / folder}, {"points": save("p.csv", "image,x,y\na_w1.png,5.5,5.5\n")}):
        stack = open_images(tmp_path / "in", **options, **how)
        assert (stack.ids[0].partition("#")[0], stack.labels.tolist()) == ("a.png", ["x"])
        assert_array_equal(stack.original(0).pixels, np.dstack(planes[:2])[4:8, 4:8])


def test_channel_files_that_do_not_make_an_image(save, tmp_path, planes):
    for name in ("DNA/a.png", "actin/a.png", "DNA/b.png"):
        save(name, planes[0])
    with pytest.raises(InputError, match=r"DNA/b\.png has no partner for actin"):
        read_images(tmp_path, channel_files="DNA,actin")
    data = read_images(tmp_path, channel_files="DNA,actin", channels="actin", skip_bad=True)
    assert (data.ids.tolist(), data.skipped) == (["a.png"], [("DNA/b.png", "has no partner for actin")])
    with pytest.warns(ReadingWarning, match=r"hold none of DNA: actin/a\.png"):
        assert len(read_images(tmp_path, channel_files="DNA")) == 2
    with pytest.raises(InputError, match="fits no file"):
        read_images(tmp_path, channel_files="w1,w2")
    for content, words in (
        (planes[0, :8], r"actin/b\.png has 12 × 8 pixels of uint8 and DNA/b\.png has 12 × 12"),
        (planes[0].astype(np.uint16), "of uint16"),
        (np.dstack(planes), "several channels itself"),
        (b"\x89PNG", r"actin/b\.png cannot be read"),
    ):
        save("actin/b.png", content)
        with pytest.raises(InputError, match=words):
            read_images(tmp_path, channel_files="DNA,actin")
