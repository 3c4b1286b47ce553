"""A mask gives the same objects however it is stored, and says when its numbers cannot be trusted."""

import struct
import sys
import zlib

import numpy as np
import pytest
import tifffile
from numpy.testing import assert_array_equal
from pandas.testing import assert_frame_equal
from PIL import Image

from rotrbm import InputError
from rotrbm.analysis import measure
from rotrbm.io import ReadingWarning, open_images, read_images


def scattered(seed, numbers, side=24):
    """Rectangles with these numbers, one to a cell of a grid, and a field in which each has its own grey."""
    rng = np.random.default_rng(seed)
    mask, field = np.zeros((side, side + 8), np.int64), np.full((side, side + 8), 9, np.uint8)
    cells = rng.permutation(np.argwhere(np.ones((side // 8, side // 8 + 1))))
    for order, (number, cell) in enumerate(zip(numbers, cells, strict=False)):
        (top, left), (height, width) = 8 * cell + rng.integers(1, 3, 2), rng.integers(3, 6, 2)
        mask[top : top + height, left : left + width] = number
        field[top : top + height, left : left + width] = 150 + order % 100
    return field, mask


def objects(image, masks, **options):
    """Each object's number, and its grey and area in its cut-out."""
    stack = open_images(image, masks=masks, **options)
    cutouts = (stack.original(row).pixels for row in range(len(stack)))
    return {
        int(name.rpartition("obj")[2]): (pixels.max(), np.sum(pixels > 9))
        for name, pixels in zip(stack.ids, cutouts, strict=True)
    }


def expected(field, mask):
    return {number: (field[mask == number].max(), np.sum(mask == number)) for number in np.unique(mask)[1:]}


def four_bit_png(mask):
    def chunk(body):
        return struct.pack(">I", len(body) - 4) + body + struct.pack(">I", zlib.crc32(body))

    rows = np.pad((mask[:, ::2] << 4 | mask[:, 1::2]).astype(np.uint8), ((0, 0), (1, 0)))
    header = b"IHDR" + struct.pack(">2I5B", *mask.shape[::-1], 4, 0, 0, 0, 0)
    return b"\x89PNG\r\n\x1a\n" + b"".join(map(chunk, (header, b"IDAT" + zlib.compress(rows), b"IEND")))


@pytest.mark.parametrize("seed", range(4))
def test_a_mask_keeps_its_numbers_in_every_format(save, tmp_path, seed, monkeypatch):
    pytest.importorskip("imagecodecs")
    rng = np.random.default_rng(seed)
    field, mask = scattered(seed, rng.choice(np.arange(1, 16), rng.integers(2, 9), replace=False))
    small, head = mask.astype(np.uint8), f"32 24 {rng.integers(15, 255)}\n"
    for suffix in ("png", "gif", "bmp", "pgm", "tif"):
        save(f"m/8.{suffix}", small)
    save("m/4.png", four_bit_png(mask))
    save("m/rgb.png", np.dstack([small] * 3))
    save("m/maxval.pgm", f"P5 {head}".encode() + small.tobytes())
    save("m/plain.pgm", f"P2 {head}" + " ".join(map(str, mask.flat)))
    save("m/deep.pgm", f"P5 32 24 {rng.integers(256, 65535)}\n".encode() + mask.astype(">u2").tobytes())
    save("m/float.npy", mask.astype(float))
    save("m/minus.npy", np.where(mask, mask, -1))
    colours = rng.integers(0, 65536, (3, 256), np.uint16)
    for number, options in enumerate([{}, {"photometric": "miniswhite"}, {"colormap": colours}]):
        tifffile.imwrite(tmp_path / f"m/lzw{number}.tif", small, compression="lzw", **options)
    image = save("a.png", field)
    for path in (tmp_path / "m").iterdir():
        assert objects(image, path) == expected(field, mask), path.name
    monkeypatch.setitem(sys.modules, "imagecodecs", None)
    for path in (tmp_path / "m").glob("lzw*"):
        assert objects(image, path) == expected(field, mask), path.name


@pytest.mark.parametrize("seed", range(10))
def test_any_two_values_are_split_into_objects(save, seed):
    rng = np.random.default_rng(seed)
    field, mask = scattered(seed, range(1, rng.integers(3, 12)))
    values = rng.choice([1, 2, 3, 128, 255, 4000], 2, replace=False) * [seed % 2, 1]
    found = objects(save("a.png", field), save("m.png", values.astype(np.uint16)[np.sign(mask)]))
    assert sorted(found) == list(range(1, mask.max() + 1))
    assert sorted(found.values()) == sorted(expected(field, mask).values())


@pytest.mark.parametrize(
    ("background", "numbers", "words"),
    [
        (1, [2, 2, 2, 3, 3, 3], r"values of m\.png are classes.*1 lines the edge"),
        (0, [2, 2, 2, 3, 3, 3], r"values of m\.png are classes.*share 2, 3"),
        (0, [1, 2, 3, 4, 5, 1], r"In m\.png, distant objects share the numbers 1,"),
    ],
)
def test_a_mask_that_merges_objects_is_refused(save, background, numbers, words):
    mask = np.hstack([np.pad(np.full((4, 4), n, np.uint8), 3, constant_values=background) for n in numbers])
    with pytest.raises(InputError, match=words):
        open_images(save("a.png", mask), masks=save("m.png", mask))


def test_an_object_that_another_cuts_in_two_stays_one(save):
    mask = np.pad(np.repeat([[1] * 5 + [2] * 2 + [1] * 5 + [0, 3, 3]], 6, axis=0), 2).astype(np.uint8)
    assert open_images(save("a.png", mask), masks=save("m.png", mask)).obs["object"].tolist() == [1, 2, 3]


def test_cellposes_training_pairs(save, tmp_path):
    mask = np.pad(np.repeat([[1, 1, 1, 0, 2, 2, 2]], 3, axis=0), 2).astype(np.uint8)
    for dish in ("dish1", "dish2"):
        save(f"{dish}_img.tif", 100 * mask)
        save(f"{dish}_masks.tif", mask)
    with pytest.warns(ReadingWarning, match="as masks"):
        assert open_images(tmp_path).ids.tolist() == ["dish1_img.tif", "dish2_img.tif"]
    assert open_images(tmp_path, masks=tmp_path).obs["file"].value_counts().tolist() == [2, 2]


def test_a_second_mask_widens_the_cutout_to_the_cell(save):
    nucleus = np.pad(np.full((4, 4), 7, np.uint8), 18)
    cell = np.pad(np.full((20, 20), 3, np.uint8), 10)
    image = save("a.png", 20 * (nucleus + cell))
    cells = open_images(image, masks=save("n.png", nucleus), cell_masks=save("c.png", cell))
    assert_array_equal(cells.original(0).pixels, 20 * (nucleus + cell)[8:-8, 8:-8])


def test_numbers_that_cannot_be_trusted(save):
    field, mask = scattered(0, range(1, 301), side=144)
    image = save("a.png", field)
    with pytest.raises(InputError, match=r"m\.png has more objects than its 8 bits.*1, 2, 3 and 41"):
        open_images(image, masks=save("m.png", mask.astype(np.uint8)))
    with pytest.raises(InputError, match="negative numbers"):
        open_images(image, masks=save("m.npy", mask.astype(np.int8)))
    with pytest.raises(InputError, match="no pixel is 0"):
        open_images(image, masks=save("m.npy", np.ones_like(mask)))
    with pytest.raises(InputError, match="only 1 and 2, and does not show which is the background"):
        open_images(image, masks=save("m.npy", 1 + (np.indices(mask.shape)[0] < 72)))
    mask[0, 0] = 7  # a splinter is no second object
    assert len(open_images(image, masks=save("m.npy", mask))) == 300
    assert list(objects(image, save("m.npy", mask * (mask == 200)))) == [200]


@pytest.mark.parametrize("orientation", range(1, 9))
@pytest.mark.parametrize("name", ["a.png", "a.tif", "lzw.tif"])
def test_an_orientation_tag_parts_no_image_from_its_mask_or_points(save, name, orientation, monkeypatch):
    monkeypatch.setitem(sys.modules, "imagecodecs", None)
    field, mask = scattered(orientation, [3, 5, 6])
    (exif := Image.Exif())[0x0112] = orientation
    image = save(name, field, exif=exif, **({"compression": "tiff_lzw"} if "lzw" in name else {}))
    for options in ({}, {"exif": exif}):
        assert objects(image, save("m.png", mask.astype(np.uint8), **options)) == expected(field, mask)
    y, x = np.argwhere(mask == 5)[0]
    cutout = open_images(image, points=save("p.csv", f"x,y\n{x},{y}\n"), box=3).original(0).pixels
    upright = open_images(save("corner.png", field[y - 1 : y + 2, x - 1 : x + 2], exif=exif)).original(0)
    assert_array_equal(cutout, upright.pixels)
    if orientation > 4:  # a mask that has the shape of the picture as it is shown
        shown = open_images(save("m.png", mask.astype(np.uint8), exif=exif)).original(0).pixels
        assert objects(image, save("m.png", shown)) == expected(field, mask)


@pytest.mark.parametrize("folders", [False, True])
def test_what_cellpose_writes_is_neither_image_nor_mask(save, tmp_path, folders):
    field, mask = scattered(0, [1, 2])
    save("a.tif", field)
    for kind in ("outlines_cp_masks.png", "flows_cp_masks.tif", "dP_cp_masks.tif", "cp_output.png"):
        save(f"{'others/' * folders}a_{kind}", np.dstack([field, field, 255 - field]))
    with pytest.warns(ReadingWarning, match="what Cellpose wrote"):
        assert read_images(tmp_path).ids.tolist() == ["a.tif"]
    save(f"{'masks/' * folders}a_cp_masks.png", mask.astype(np.uint16))
    assert objects(tmp_path, tmp_path) == expected(field, mask)


@pytest.mark.parametrize("column", [30, 80])
def test_a_stray_speck_is_no_part_of_its_object(save, column):
    mask = np.zeros((40, 90), np.uint8)
    mask[5:20, 5:20] = 1
    mask[25:35, 40:50] = 2
    image = save("a.png", 100 * np.sign(mask))
    mask[30, 51] = 2  # a splinter at an object's side is kept
    clean = measure(open_images(image, masks=save("clean.png", mask)))
    assert clean["area"].tolist() == [225, 101]
    mask[10, column : column + 2] = 1
    assert_frame_equal(measure(open_images(image, masks=save("m.png", mask))), clean)


def test_a_mask_that_belongs_elsewhere_is_noticed(save):
    field, mask = scattered(0, [1, 2, 3], side=96)
    noisy = save("a.png", field + np.random.default_rng(0).integers(0, 30, field.shape, np.uint8))
    assert len(open_images(noisy, masks=save("m.npy", mask))) == 3
    with pytest.warns(ReadingWarning, match="Most cut-outs are blank.*masks belong"):
        open_images(noisy, masks=save("m.npy", scattered(1, [1, 2, 3], side=96)[1]))
