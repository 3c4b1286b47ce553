"""What lies among a microscope's images and is no further image of the sample."""

import numpy as np
import pytest
from numpy.testing import assert_array_equal

from rotrbm import InputError
from rotrbm.formats import find_files
from rotrbm.io import ReadingWarning, read_images

CODE = "2F0B1C3D-AB12-4CD3-9E4F-0123456789A"
FOLDERS = {
    "MetaXpress": (
        [f"A_D04_s1_w1{CODE}1.tif"],
        [f"A_D04_s1_w1_thumb{CODE}2.tif", f"A_D05_s1_w1_thumb{CODE}3.tif"],
        "thumbnail",
    ),
    "MetaMorph": (["a_w1DAPI_s1.TIF"], ["a_w1DAPI_thumb_s1.TIF"], "thumbnail"),
    "InCell": (
        ["D - 04(fld 1).tif", "D - 05(fld 1).tif"],
        ["thumbs/D - 04(fld 1)_thumb.tif", "thumbs/D - 05(fld 1).jpg"],
        "thumbnail",
    ),
    "Cellomics": (["SCAN_1_D04f00d0.TIF"], ["SCAN_1_D04f00o1.TIF"], "overlay"),
    "Keyence": (["XY01_CH1.tif"], ["XY01_Overlay.tif"], "overlay"),
    "Yokogawa": (
        ["DC_A_D04_T0001F001L01A01Z01C01.tif"],
        ["DC_sCMOS #1_CAM1.tif", "SC_BP525-50_20x_M10_CH01.tif"],
        "dark frame",
    ),
    "Leica": (["a_ch00.tif"], ["MetaData/LeicaLogo.jpg", "MetaData/ach0LUT.png"], "metadata"),
}


@pytest.mark.parametrize(("images", "others", "reason"), FOLDERS.values(), ids=FOLDERS)
def test_byproducts_are_left_out_with_a_reason(save, tmp_path, picture, images, others, reason):
    for name in images + others:
        save(name, picture)
    data = read_images(tmp_path)
    assert (data.ids.tolist(), data.labels) == (images, None)
    left_out = []
    find_files(tmp_path, left_out)
    assert [name for name, _ in left_out] == others
    assert all(reason in why for _, why in left_out)
    assert len(read_images(tmp_path / others[0])) == 1


@pytest.mark.parametrize(
    "names",
    [
        ["SCAN_1_D04f00o1.TIF", "SCAN_1_D05f00o1.TIF"],
        ["fingers/a.png", "thumbs/a.png", "thumbs/left_thumb.png"],
        ["DC_1.tif", "SC_1.tif", "T_1.tif"],
        [f"A_D04_w1_thumb{CODE}1.tif"],
        ["a.tif", "b_overlay.tif"],
    ],
)
def test_a_name_alone_leaves_nothing_out(save, tmp_path, picture, names):
    for name in names:
        save(name, picture)
    assert [file.name for file in find_files(tmp_path)] == names


def test_every_file_that_is_passed_over_is_on_record(save, tmp_path, picture):
    for name in ("f.npy", "f.ids.csv", ".hidden"):
        save(name, b"")
    save("a.png", picture)
    find_files(tmp_path, left_out := [])
    assert left_out == [
        ("f.ids.csv", "its name is not that of an image"),
        ("f.npy", "it is a table of features"),
    ]


def test_an_unsupported_format_is_refused_by_name_or_skipped(save, tmp_path, picture):
    save("a.png", picture)
    save("b.dm3", b"Gatan")
    with pytest.raises(InputError, match=r"b\.dm3 is in a format that rotrbm does not read"):
        read_images(tmp_path)
    data = read_images(tmp_path, skip_bad=True)
    assert (data.ids.tolist(), [name for name, _ in data.skipped]) == (["a.png"], ["b.dm3"])


@pytest.mark.parametrize(
    ("original", "export"),
    [
        ("a.czi", "a.tif"),
        ("x/a1.nd2", "x/a1.ome.tif"),
        ("a.lif", "a.lif - Series001.tif"),
        ("a.czi", "a/a_s01_ORG.tif"),
        ("a.nd2", "axy01.tif"),
        ("a.heic", "a.png"),
        ("dish_s1.czi", "dish_s1.ome.tif"),
    ],
)
def test_an_original_beside_its_export_is_not_read_twice(save, tmp_path, picture, original, export):
    save(original, b"not opened")
    save(export, picture)
    with pytest.warns(ReadingWarning, match=f"exports lie beside them.*{original}"):
        assert_array_equal(read_images(tmp_path).ids, [export])


def test_a_preview_or_a_mask_is_no_export(save, tmp_path):
    names = ["a.png", "a.svs", "a_masks.tif", "masks/a.tif"]
    for name in names:
        save(name, np.zeros((4, 4), np.uint8) if name != "a.svs" else b"")
    assert [file.name for file in find_files(tmp_path)] == names
