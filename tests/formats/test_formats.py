"""Every container gives the same picture, and says so when it cannot tell what it holds."""

import gzip
import struct
import sys
import zipfile

import numpy as np
import pytest
import tifffile
from numpy.testing import assert_allclose, assert_array_equal
from PIL import Image

from rotrbm import InputError
from rotrbm._errors import MissingExtraError
from rotrbm.formats import Hints, find_files, open_file
from rotrbm.io import open_images, read_images


@pytest.fixture
def stack():
    return np.random.default_rng(0).integers(0, 256, (6, 12, 12), np.uint8)


def test_any_lossless_format_and_depth_gives_the_same_array(save, tmp_path, picture):
    wide, rgb = picture.astype(np.uint16) * 257, np.dstack([picture] * 3)
    for suffix in ("png", "bmp", "gif", "pgm", "tif"):
        save(f"8.{suffix}", picture)
    for suffix in ("png", "pgm", "tif", "npy"):
        save(f"16.{suffix}", wide)
    save("rgb.webp", rgb, lossless=True)
    save("rgba.png", np.dstack([rgb, np.full_like(picture, 255)]))
    save("misnamed.jpg", (tmp_path / "8.png").read_bytes())
    save("float.tif", picture / np.float32(255))
    save("32.npy", picture.astype(np.uint32) * 0x01010101)
    save("64.npy", picture.astype(np.int64))
    save("rgb16.ppm", b"P6 27 20 65535\n" + np.dstack([wide] * 3).astype(">u2").tobytes())
    Image.fromarray(picture).convert("CMYK").save(tmp_path / "cmyk.tif")
    Image.fromarray(picture).convert("P").save(tmp_path / "palette.tif")
    tifffile.imwrite(tmp_path / "inverted.tif", 255 - picture, photometric="miniswhite")
    tifffile.imwrite(tmp_path / "big-endian.tif", wide, byteorder=">", compression="zlib")
    first = read_images(tmp_path / "8.png", 16)
    for path in tmp_path.iterdir():
        assert_array_equal(read_images(path, 16).images, first.images, err_msg=path.name)
        assert_array_equal(read_images(path, like=first.settings).images, first.images, err_msg=path.name)
    assert np.all(read_images(tmp_path, 16).images == first.images)


def write_stack(path, array):
    name = path.name
    if name.endswith("ubyte.gz"):
        path.write_bytes(gzip.compress(struct.pack(">4I", 0x803, *array.shape) + array.tobytes()))
    elif name.endswith("ubyte"):
        path.write_bytes(struct.pack(">4I", 0x803, *array.shape) + array.tobytes())
    elif name.endswith(".npz"):
        (np.savez if "plain" in name else np.savez_compressed)(path, y=np.arange(6), x=array)
    elif name.endswith(".npy"):
        np.save(path, np.asfortranarray(array))
    elif name.endswith(".h5"):
        with pytest.importorskip("h5py").File(path, "w") as file:
            file.create_dataset("group/images", data=array, compression="gzip")
    elif name.endswith(".mrcs"):
        pytest.importorskip("mrcfile").write(path, array.astype(">f4"))
    elif name.endswith(".fits"):  # FITS rows run upwards; unsigned 16 bits are stored with BZERO
        pytest.importorskip("astropy.io.fits").writeto(path, array[:, ::-1].astype(np.uint16))
    elif name.startswith("pillow"):
        first, *rest = map(Image.fromarray, array)
        first.save(path, save_all=True, append_images=rest)
    elif name == "appended.tif":
        for image in array:
            tifffile.imwrite(path, image, append=True)
    else:
        tifffile.imwrite(path, array, compression="zlib" if "packed" in name else None)


@pytest.mark.filterwarnings("ignore:File may have been truncated")
@pytest.mark.parametrize(
    "name",
    [
        *("a-idx3-ubyte", "a-idx3-ubyte.gz", "a.npy", "plain.npz", "packed.npz", "a.h5", "a.mrcs", "a.fits"),
        *("plain.tif", "packed.tif", "appended.tif", "pillow.tif", "pillow.gif", "pillow.png"),
    ],
)
def test_stacks_alone_in_a_zip_and_cut_short(tmp_path, stack, name):
    path = tmp_path / name
    write_stack(path, stack)
    with zipfile.ZipFile(tmp_path / "a.zip", "w", zipfile.ZIP_DEFLATED) as archive:
        archive.write(path, name)
    for source in (path, tmp_path / "a.zip"):
        opened = open_images(source)
        assert opened.ids.tolist() == [f"{name}#{page}" for page in range(6)]
        assert_array_equal(opened[[4, 0, 1, 4]], stack[[4, 0, 1, 4]] / np.float32(255))
    short = tmp_path / f"short-{name}"
    short.write_bytes(path.read_bytes()[: path.stat().st_size * 6 // 10])
    with pytest.raises(InputError, match=f"short-{name} cannot be read"):
        read_images(short)


@pytest.mark.parametrize("name", ["a.npy", "pillow.tif", "shaped.tif"])
def test_channels_or_pages(save, tmp_path, stack, name):
    path = tmp_path / name
    write_stack(path, stack[:2])
    with pytest.raises(InputError, match=r"axes='NYX' \(--axes NYX\).*axes='CYX' \(--axes CYX\)"):
        read_images(path)
    assert_allclose(read_images(path, axes="nyx").images * 255, stack[:2], atol=1e-4)
    data = read_images(path, axes="CYX")
    assert_allclose(data.images[0] * 255, stack[:2].transpose(1, 2, 0), atol=1e-4)
    assert_array_equal(read_images(path, like=data.settings).images, data.images)
    with pytest.raises(InputError, match="fits the shape of no file"):
        read_images(save("other.npy", stack), axes="NCYX")


@pytest.mark.parametrize("options", [{"imagej": True}, {"ome": True, "compression": "zlib"}])
def test_named_tiff_axes_need_no_help(tmp_path, stack, options):
    movie = stack.reshape(3, 2, 12, 12)
    tifffile.imwrite(tmp_path / "a.tif", movie, metadata={"axes": "TCYX"}, **options)
    assert_allclose(read_images(tmp_path / "a.tif").images * 255, movie.transpose(0, 2, 3, 1), atol=1e-4)


def test_a_fourth_channel_that_tifffile_tagged_as_alpha(tmp_path, stack):
    channels = stack[:4].transpose(1, 2, 0)
    tifffile.imwrite(tmp_path / "a.tif", channels)
    with pytest.raises(InputError, match="--axes YXC"):
        read_images(tmp_path / "a.tif")
    assert_allclose(read_images(tmp_path / "a.tif", axes="YXC").images[0] * 255, channels, atol=1e-4)
    assert read_images(tmp_path / "a.tif", axes="YXS").images.shape == (1, 12, 12, 3)


def test_flat_rows_and_several_arrays(save, tmp_path, stack):
    path = save("flat.npy", stack.reshape(6, 144))
    with pytest.raises(InputError, match="--axes NF"):
        read_images(path)
    assert_allclose(read_images(path, axes="NF").images * 255, stack, atol=1e-4)
    np.savez(tmp_path / "two.npz", train=stack, test=stack[:5])
    with pytest.raises(InputError, match=r"train \(6, 12, 12\), test \(5, 12, 12\).*--key"):
        read_images(tmp_path / "two.npz")
    assert len(read_images(tmp_path / "two.npz", key="test")) == 5
    with pytest.raises(InputError, match="has no array 'tset'"):
        read_images(tmp_path / "two.npz", key="tset")


@pytest.mark.parametrize(
    ("array", "words"),
    [(np.array({"a": 1}), "pickled"), (np.zeros(9), "no images"), (np.zeros((0, 8, 8)), "no images"),
     (np.zeros((5, 8, 8), complex), "complex"), (np.full((5, 8, 8), np.nan), "only NaN")],
)  # fmt: skip
def test_arrays_that_are_not_images(save, array, words):
    with pytest.raises(InputError, match=rf"a\.npy.*{words}"):
        read_images(save("a.npy", array))


@pytest.mark.parametrize("ink", [0, 255])
def test_a_shape_that_lives_only_in_alpha(save, ink):
    shape = np.pad(np.ones((4, 6), np.uint8), ((3, 3), (2, 2)))
    path = save("a.png", np.dstack([np.full((10, 10, 3), ink, np.uint8), shape * 255]))
    assert_array_equal(read_images(path).images[0], shape if ink else 1 - shape)
    on_black = read_images(save("b.png", shape * 255)).settings
    assert_array_equal(read_images(path, like=on_black).images[0], shape if ink else 1 - shape)


def test_without_imagecodecs_pillow_steps_in_only_where_it_is_lossless(real_data, monkeypatch):
    folder = real_data("formats") / "pillow"
    names = [
        "hopper_lzw.tif",
        "hopper_g4.tif",
        "g4_orientation_6.tif",
        "12bit.cropped.tif",
        "hopper_gray_4bpp.tif",
    ]
    expected = [open_images(folder / name).original(0).pixels for name in names]
    monkeypatch.setitem(sys.modules, "imagecodecs", None)
    for name, pixels in zip(names, expected, strict=True):
        assert_array_equal(open_images(folder / name).original(0).pixels, pixels, strict=True)
    with pytest.raises(MissingExtraError, match=r"planar_16bit_RGB.*formats"):
        read_images(folder / "tiff_strip_planar_16bit_RGB.tiff")


def test_each_page_has_its_time_depth_and_site(save, tmp_path, stack):
    def coordinates(path):
        found = open_file(find_files(path)[0], Hints()).coordinates()
        return {name: values.tolist() for name, values in found.items()}

    assert coordinates(save("a.npy", stack)) == coordinates(save("a.png", stack[0])) == {}
    with tifffile.TiffWriter(tmp_path / "a.ome.tif") as writer:
        writer.write(stack.reshape(2, 3, 12, 12), photometric="minisblack", metadata={"axes": "TZYX"})
        writer.write(stack[0])
    assert coordinates(tmp_path / "a.ome.tif") == {
        "time": [0, 0, 0, 1, 1, 1, 0],
        "z": [0, 1, 2, 0, 1, 2, 0],
        "site": [0, 0, 0, 0, 0, 0, 1],
    }
    assert_array_equal(open_images(tmp_path / "a.ome.tif")[[6, 4]], stack[[0, 4]] / np.float32(255))
    for name, expected in (("volume.mrc", {"z": list(range(6))}), ("particles.mrcs", {})):
        pytest.importorskip("mrcfile").write(tmp_path / name, stack.astype("f4"))
        assert coordinates(tmp_path / name) == expected
