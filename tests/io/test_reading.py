"""Sources, ids, geometry, bad files and the lazy stack."""

import pickle
import struct
import subprocess
import sys
import tracemalloc
import zipfile
import zlib

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from PIL import Image

from rotrbm import InputError
from rotrbm.formats import limits as _limits
from rotrbm.io import open_images, read_images


def flat(value, shape=(8, 8)):
    return np.full(shape, value, np.uint8)


def test_folder_and_zip_give_sorted_ids_and_pass_over_strays(save, tmp_path):
    names = ["B/deep/z.TIF", "a/café 1.PNG", "a/x10.bmp", "a/x2.gif", "top.png"]
    for value, name in enumerate(names):
        save(f"set/{name}", flat(50 * value))
    for stray in (
        ".DS_Store",
        "a/._x.png",
        "Thumbs.db",
        "README.md",
        "f.npy",
        "f.ids.csv",
        "__MACOSX/a/y.png",
        ".git/z.png",
    ):
        save(f"set/{stray}", b"junk")
    with zipfile.ZipFile(tmp_path / "set.zip", "w", zipfile.ZIP_DEFLATED) as archive:
        for path in sorted((tmp_path / "set").rglob("*"), reverse=True):
            archive.write(path, path.relative_to(tmp_path / "set"))
    for source in ("set", "set.zip"):
        data = read_images(tmp_path / source)
        assert data.ids.tolist() == names
        assert data.labels.tolist() == ["B", "a", "a", "a", ""]
        assert data.images.dtype == np.float32
        assert_allclose(data.images[:, 3, 3] * 255, [0, 50, 100, 150, 200], atol=1e-4)
        assert_array_equal(pickle.loads(pickle.dumps(open_images(tmp_path / source)))[:], data.images)


def test_a_link_back_up_the_tree_is_not_followed(save, tmp_path):
    save("a/x.png", flat(9))
    (tmp_path / "a/loop").symlink_to(tmp_path)
    assert read_images(tmp_path).ids.tolist() == ["a/x.png"]


@pytest.mark.parametrize("shape", [(20, 27), (21, 21), (9, 30), (1, 5)])
@pytest.mark.parametrize(("size", "crop"), [(16, None), (27, None), (41, None), (8, 8), (7, 12), (12, 25)])
def test_a_quarter_turn_of_the_file_is_a_quarter_turn_of_the_array(save, shape, size, crop):
    pixels = np.random.default_rng(1).integers(0, 256, shape, np.uint8)
    upright = read_images(save("a.png", pixels), size, crop=crop).images[0]
    turned = read_images(save("b.png", np.rot90(pixels)), size, crop=crop).images[0]
    assert_allclose(turned, np.rot90(upright), atol=1e-6)
    assert upright.min() >= 0 and upright.max() <= 1


@pytest.mark.parametrize("size", [7, 20, 33])
def test_resizing_is_an_antialiased_triangle_filter(save, picture, size):
    square = picture[:, :20]
    expected = Image.fromarray(square.astype(np.float32) / 255).resize(
        (size, size), Image.Resampling.BILINEAR
    )
    data = read_images(save("a.png", square), size)
    assert_allclose(data.images[0], np.asarray(expected), atol=1e-6)
    assert data.scales.tolist() == [20 / size]


def test_crop_keeps_the_centre(save, picture):
    data = read_images(save("a.png", picture[:, :26]), crop=10)
    assert_allclose(data.images[0], picture[5:15, 8:18] / 255, atol=1e-7)
    assert data.scales.tolist() == [1]


@pytest.mark.parametrize(
    ("sides", "size"),
    [([28, 28], 28), ([300], 256), ([10, 12], 32), ([40, 50, 60, 64, 90], 64), ([9, 400], 128)],
)
def test_default_size(save, tmp_path, sides, size):
    for i, side in enumerate(sides):
        save(f"{i}.png", flat(0, (side, 8)))
    assert open_images(tmp_path).shape == (len(sides), size, size)


def test_padding_is_the_background_even_where_the_object_covers_the_frame(save, tmp_path):
    for i in range(4):
        save(f"{i}.png", np.pad(flat(255, (4, 12)), 2))
    touching = flat(255, (8, 16))
    touching[0, :2] = 0
    save("touching.png", touching)
    save("white.png", np.pad(flat(0, (4, 12)), 2, constant_values=255))
    data = read_images(tmp_path)
    assert data.settings.background == (0.0,)
    assert_array_equal(data.images[:, 0, 0], [0, 0, 0, 0, 0, 1])
    assert_array_equal(read_images(tmp_path / "touching.png", like=data.settings).images[0], data.images[4])


@pytest.mark.parametrize(
    ("name", "count", "classes", "level"), [("mpeg7", 1400, 70, 0), ("plankton", 2800, 28, 1)]
)
def test_real_sets(real_data, name, count, classes, level):
    stack = open_images(real_data(name), labels="prefix" if name == "mpeg7" else None)
    assert (len(stack), len(set(stack.labels)), stack.ndim) == (count, classes, 3)
    assert stack.settings.background == (level,)


@pytest.mark.parametrize("damage", ["cut", "empty", "text"])
def test_a_broken_file_is_named_or_skipped(save, tmp_path, picture, damage):
    whole = save("a.png", picture).read_bytes()
    save("b.png", {"cut": whole[:300], "empty": b"", "text": b"<html>404</html>"}[damage])
    save("c.png", 255 - picture)
    with pytest.raises(InputError, match=r"^b\.png cannot be read .*--skip-bad"):
        read_images(tmp_path)
    stack = open_images(tmp_path, skip_bad=True)
    assert stack.ids.tolist() == ["a.png", "c.png"]
    assert [entry.id for entry in stack.skipped] == ["b.png"]
    assert_allclose(stack[0] + stack[1], 1, atol=1e-6)
    with pytest.raises(InputError, match=r"No image .* could be read; b\.png"):
        read_images(tmp_path / "b.png", skip_bad=True)


def test_missing_and_empty_sources(save, tmp_path):
    with pytest.raises(InputError, match="does not exist"):
        read_images(tmp_path / "nowhere")
    save("notes.txt", b"x")
    with pytest.raises(InputError, match=r"holds no images, only notes\.txt"):
        read_images(tmp_path)
    with pytest.raises(InputError, match="not a whole zip"):
        read_images(save("a.zip", b"PK\x03\x04"))


@pytest.mark.parametrize(
    "options",
    [
        {"size": 0},
        {"size": 2.5},
        {"size": 10**6},
        {"crop": -1},
        {"box": 8},
        {"axes": "AB"},
        {"intensity": (3, 3)},
    ],
)
def test_bad_options_are_named(save, options):
    with pytest.raises(InputError, match=f"--{next(iter(options))}"):
        read_images(save("a.png", flat(0)), **options)


def test_limits_are_checked_from_headers(save, tmp_path, monkeypatch):
    content = save("a.png", flat(0)).read_bytes()
    header = b"IHDR" + struct.pack(">II", 60_000, 60_000) + content[24:29]
    with pytest.raises(InputError, match="over the limit of 250,000,000 pixels"):
        read_images(
            save("huge.png", content[:12] + header + struct.pack(">I", zlib.crc32(header)) + content[33:])
        )
    with zipfile.ZipFile(tmp_path / "a.zip", "w") as archive:
        archive.writestr("a.png", content)
    for limit in ("MAX_UNPACKED_BYTES", "MAX_ARCHIVE_BYTES"):
        monkeypatch.setattr(_limits, limit, 10)
        with pytest.raises(InputError, match="over the limit"):
            read_images(tmp_path / "a.zip")


def test_lazy_indexing_is_that_of_an_array(save):
    array = np.random.default_rng(0).integers(0, 256, (12, 9, 9), np.uint8)
    stack = open_images(save("a.npy", array))
    assert (stack.lazy, stack.shape, stack.ndim, stack.dtype) == (True, (12, 9, 9), 3, np.float32)
    assert stack.ids[[2, 10]].tolist() == ["a.npy#2", "a.npy#10"]
    expected = array / np.float32(255)
    for index in (
        3,
        -1,
        np.s_[2:9:3],
        np.s_[::-1],
        np.s_[5:5],
        [7, 0, 7],
        np.arange(12) > 8,
        np.s_[:2, 1],
        (1, 2),
    ):
        assert_array_equal(stack[index], expected[index], strict=True)
    with pytest.raises(IndexError):
        stack[12]


def test_a_million_images_open_in_little_memory(tmp_path):
    np.lib.format.open_memmap(tmp_path / "big.npy", "w+", np.uint8, (10**6, 28, 28))[-1] = (
        255  # a sparse file
    )
    tracemalloc.start()
    stack = open_images(tmp_path / "big.npy")
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert peak < 60e6
    assert len(pickle.dumps(stack)) < 5000
    assert pickle.loads(pickle.dumps(stack))[-2:].mean(axis=(1, 2)).tolist() == [0, 1]


def test_original_keeps_resolution_dtype_and_background(save):
    pixels = np.pad(np.full((4, 10), 3000, np.uint16), 3, constant_values=200)
    original = open_images(save("a.png", pixels), 8, crop=14).original(0)
    assert_array_equal(original.pixels, pixels[:, 1:-1], strict=True)
    assert (original.background, original.background.dtype, original.alpha) == (200, np.uint16, False)


def test_importing_stays_light():
    heavy = "{'sklearn', 'torch', 'matplotlib', 'numba', 'h5py', 'astropy'}"
    subprocess.run(
        [sys.executable, "-c", f"import sys, rotrbm.io; assert not {heavy} & set(sys.modules)"], check=True
    )
