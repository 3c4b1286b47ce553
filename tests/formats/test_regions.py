"""Regions, pyramids, thumbnails and projections."""

from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest
import tifffile
from numpy.testing import assert_allclose, assert_array_equal
from scipy.ndimage import gaussian_filter

from rotrbm import InputError
from rotrbm.formats import ChannelFiles, Hints, find_files, limits, open_file
from rotrbm.formats import pages as paging

WINDOWS = [(0, 0, 1, 1), (5, 9, 40, 50), (16, 32, 16, 32), (60, 80, 99, 99)]


def opened(path, **hints):
    return open_file(find_files(path)[0], Hints(**{"regions": True, **hints}))


@pytest.fixture
def slide():
    return np.random.default_rng(0).integers(0, 256, (70, 90, 3), np.uint8)


def write(path, slide):
    tiles = {"tile": (16, 32), "compression": "zlib"}
    channels = slide.transpose(2, 0, 1)
    match path.name:
        case "tiled.tif":
            tifffile.imwrite(path, slide, **tiles)
        case "strips.tif":
            tifffile.imwrite(path, slide, rowsperstrip=8, compression="zlib", predictor=True)
        case "planar.tif":
            tifffile.imwrite(path, channels, photometric="rgb", planarconfig="separate", **tiles)
        case "channels.ome.tif":
            tifffile.imwrite(path, channels, photometric="minisblack", metadata={"axes": "CYX"}, **tiles)
        case "shaped.tif":
            tifffile.imwrite(path, slide[None, None], photometric="rgb", **tiles)
        case "mapped.tif":
            tifffile.imwrite(path, slide)
        case "a.h5":
            with pytest.importorskip("h5py").File(path, "w") as file:
                file.create_dataset("x", data=slide, chunks=(16, 16, 3))


@pytest.mark.parametrize(
    "name",
    [
        "tiled.tif",
        "strips.tif",
        "planar.tif",
        "channels.ome.tif",
        "shaped.tif",
        "mapped.tif",
        "a.h5",
        "a.npy",
        "a.png",
    ],
)
def test_a_region_is_that_part_of_the_page(save, tmp_path, slide, name):
    path = save(name, slide) if name in ("a.npy", "a.png") else tmp_path / name
    write(path, slide)
    pages = opened(path, channels=(2, 0))
    with ThreadPoolExecutor(2) as pool:
        regions = list(pool.map(lambda window: pages.region(0, *window).pixels, WINDOWS))
    for (top, left, height, width), region in zip(WINDOWS, regions, strict=True):
        assert_array_equal(region[0], slide[top : top + height, left : left + width, [2, 0]], strict=True)
    assert pages.levels(0) == [(70, 90)]
    with pytest.raises(IndexError):
        pages.region(0, 70, 0, 5, 5)


def test_a_region_of_joined_channels(save, tmp_path, slide):
    for word, channel in (("w1", 0), ("w2", 1)):
        save(f"a_{word}.tif", slide[..., channel])
    (file,), _ = ChannelFiles(["w1", "w2"]).join(find_files(tmp_path), False)
    assert_array_equal(
        open_file(file, Hints(regions=True)).region(0, 3, 4, 5, 6).pixels[0], slide[3:8, 4:10, :2]
    )
    save("a_w2.tif", slide[:60, :, 1])
    with pytest.raises(InputError, match=r"a_w2\.tif has levels of \[\(60, 90\)\]"):
        open_file(file, Hints(regions=True))


def test_only_the_tiles_of_a_region_are_decoded(tmp_path, slide):
    write(path := tmp_path / "tiled.tif", slide)
    with tifffile.TiffFile(path) as tiff:
        last = tiff.pages[0].dataoffsets[-1]
    content = bytearray(path.read_bytes())
    content[last : last + 8] = bytes(8)
    path.write_bytes(content)
    assert_array_equal(opened(path).region(0, 0, 0, 64, 90).pixels[0], slide[:64])
    with pytest.raises(InputError, match=r"tiled\.tif cannot be read"):
        opened(path).region(0, 64, 64, 5, 5)


def test_the_limit_on_pixels_holds_for_each_read_of_a_slide(save, tmp_path, slide, monkeypatch):
    write(path := tmp_path / "tiled.tif", slide)
    monkeypatch.setattr(limits, "MAX_PIXELS", 2000)
    monkeypatch.setattr(paging, "_BLOCK_SIDE", 30)
    pages = opened(path)
    assert_array_equal(pages.thumbnail(0, 90).pixels[0], slide)
    too_large = [
        lambda: opened(path, regions=False),
        lambda: opened(save("a.png", slide)),
        lambda: pages.page(0),
        lambda: pages.region(0, 0, 0, 50, 50),
    ]
    for read in too_large:
        with pytest.raises(InputError, match=r"over the limit of 2,000 pixels.*--tiles"):
            read()


@pytest.mark.parametrize("name", ["tiled.tif", "strips.tif"])
def test_a_thumbnail_is_the_mean_of_squares_however_it_is_read(tmp_path, slide, name, monkeypatch):
    write(tmp_path / name, slide)
    monkeypatch.setattr(paging, "_BLOCK_SIDE", 23)
    expected = slide.reshape(14, 5, 18, 5, 3).mean(axis=(1, 3))
    assert_allclose(opened(tmp_path / name).thumbnail(0, 20).pixels[0], expected, atol=0.5)


@pytest.mark.parametrize("name", ["a.ome.tif", "a.tif", "a.svs"])
def test_a_pyramid_is_one_image_with_levels(tmp_path, name):
    rng = np.random.default_rng(0)
    levels = [rng.integers(0, 256, (128 >> n, 192 >> n, 3), np.uint8) for n in range(3)]
    tiles = {"tile": (32, 32), "compression": "zlib"}
    with tifffile.TiffWriter(tmp_path / name) as writer:
        if name == "a.ome.tif":
            writer.write(
                levels[0], subifds=2, metadata={"PhysicalSizeX": 0.25, "PhysicalSizeY": 0.25}, **tiles
            )
            tiles["subfiletype"] = 1
        elif name == "a.svs":
            tiles |= {
                "description": "Aperio Image Library v12\n192x128|AppMag = 40|MPP = 0.25",
                "metadata": None,
            }
            writer.write(levels[0], **tiles)
            writer.write(levels[2][:20, :30], description=tiles["description"], metadata=None)
        else:
            tiles["metadata"] = None
            writer.write(levels[0], resolution=(40000, 40000), resolutionunit="centimeter", **tiles)
        for level in levels[1:]:
            writer.write(level, **tiles)
        if name == "a.ome.tif":
            writer.write(levels[2][:20, :30], metadata={"Name": "label image"})
    pages = opened(tmp_path / name)
    assert (pages.count, pages.pixel_size) == (1, (0.25, 0.25, "µm"))
    assert len(pages.left_out) == (name != "a.tif")
    assert pages.coordinates() == {}
    assert pages.levels(0) == [level.shape[:2] for level in levels]
    for number, level in enumerate(levels):
        assert_array_equal(pages.region(0, 3, 5, 40, 40, number).pixels[0], level[3:43, 5:45])
    assert_array_equal(pages.thumbnail(0, 96).pixels[0], levels[1])
    assert_array_equal(opened(tmp_path / name, regions=False).page(0).pixels[0], levels[0])


def test_pages_of_halving_sizes_are_no_pyramid(tmp_path, slide):
    with tifffile.TiffWriter(tmp_path / "a.tif") as writer:
        for side in (64, 32):
            writer.write(slide[:side, :side], metadata=None)
    assert opened(tmp_path / "a.tif").sides.tolist() == [64, 32]


@pytest.mark.parametrize("compression", [None, "zlib"])
def test_each_z_stack_becomes_one_image(tmp_path, compression):
    movie = np.random.default_rng(0).integers(0, 65536, (2, 4, 2, 12, 14), np.uint16)
    tifffile.imwrite(tmp_path / "a.ome.tif", movie, metadata={"axes": "TZCYX"}, compression=compression)
    for how, expected in (
        ("max", movie.max(axis=1)),
        ("mean", np.rint(movie.mean(axis=1)).astype(np.uint16)),
    ):
        pages = opened(tmp_path, project=how)
        assert pages.projected
        assert {name: values.tolist() for name, values in pages.coordinates().items()} == {"time": [0, 1]}
        assert_array_equal(pages.page(1).pixels[0], np.dstack(expected[1]), strict=True)
        assert_array_equal(pages.region(0, 2, 3, 4, 5).pixels[0], np.dstack(expected[0])[2:6, 3:8])


def test_the_sharpest_plane_is_found_through_noise_in_the_chosen_channels(tmp_path):
    rng = np.random.default_rng(0)
    spots = 3000.0 * (gaussian_filter(rng.random((64, 64)), 2) > 0.53)
    stack = np.array([[gaussian_filter(spots, 1 + abs(z - focus)) for focus in (1, 3)] for z in range(5)])
    noise = np.array([250, 100, 100, 100, 250])[:, None, None, None]  # the noisiest planes are not in focus
    stack = rng.normal(stack, noise).astype(np.float32)
    tifffile.imwrite(tmp_path / "a.tif", stack, imagej=True, metadata={"axes": "ZCYX"})
    for channel, focus in ((0, 1), (1, 3)):
        pages = opened(tmp_path, project="sharpest", channels=(channel,))
        assert not pages.stacked
        assert_array_equal(pages.page(0).pixels[0, ..., 0], stack[focus, channel])


def test_pages_are_projected_only_if_they_are_known_to_be_depth(save, slide):
    path = save("a.npy", np.tile(slide[:, :, 0], (6, 1, 1)))
    with pytest.raises(InputError, match=r"6 pages are a z-stack.*--axes ZYX.*--axes NYX"):
        opened(path, project="max")
    assert opened(path, project="max", axes="ZYX").count == 1
    assert opened(path, project="max", axes="NYX").count == 6
    assert not opened(save("a.png", slide), project="max").projected
    with pytest.raises(InputError, match="max, mean, sharpest"):
        opened(path, project="median")
