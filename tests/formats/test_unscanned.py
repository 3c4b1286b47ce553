"""An area or a plane that was never scanned is missing."""

import shutil

import numpy as np
import pytest
import tifffile
from numpy.testing import assert_array_equal

from rotrbm import InputError
from rotrbm.formats import Hints, find_files, open_file
from rotrbm.formats.field import Window
from rotrbm.io import open_images

pytestmark = pytest.mark.slow  # each library takes a second to import

PHILIPS = (
    '<?xml version="1.0"?><DataObject ObjectType="DPUfsImport"><Array>'
    + "".join(
        '<DataObject ObjectType="PixelDataRepresentation"><Attribute Name="DICOM_PIXEL_SPACING">'
        f"&quot;{0.0005 * n}&quot; &quot;{0.00025 * n}&quot;</Attribute></DataObject>"
        for n in (1, 2)
    )
    + "</Array></DataObject>"
)


def opened(path, **hints):
    return open_file(find_files(path)[0], Hints(**hints))


def slide(glass, dtype):
    """Four squares of 64 px. The first holds tissue, and the last is never scanned."""
    pixels = np.full((128, 128, 3), glass, dtype)
    pixels[:64, :64] = np.random.default_rng(0).integers(glass // 3, glass // 2, (64, 64, 3))
    return pixels


def write_czi(path, blocks):
    """Each block is its pixels, its left and top, its indices and its scene."""
    with pytest.importorskip("pylibCZIrw.czi").create_czi(str(path)) as writer:
        for pixels, corner, plane, scene in blocks:
            writer.write(np.ascontiguousarray(np.atleast_3d(pixels)[..., ::-1]), corner, plane, scene=scene)
    return path


def write_zarr(path, pixels, axes, chunks):
    """Zarr stores no chunk that holds only zeros."""
    group = pytest.importorskip("zarr").open_group(path, mode="w", zarr_format=2 + path.stem.endswith("3"))
    group.attrs["multiscales"] = [{"axes": list(axes), "datasets": [{"path": "0"}]}]
    group.create_array("0", shape=pixels.shape, dtype=pixels.dtype, chunks=chunks)[:] = pixels
    return path


def write_with_gap(path, pixels):
    corners = [(0, 0), (64, 0), (0, 64)]
    squares = [pixels[y : y + 64, x : x + 64] for x, y in corners]
    layout = {"shape": pixels.shape, "dtype": pixels.dtype, "tile": (64, 64), "compression": "zlib"}
    holed = pixels.copy()
    holed[64:, 64:] = 0
    if path.suffix == ".czi":
        write_czi(path, [(square, corner, {}, 0) for square, corner in zip(squares, corners, strict=True)])
    elif path.suffix == ".zarr":
        write_zarr(path, holed.transpose(2, 0, 1), "cyx", (1, 64, 64))
    elif path.suffix == ".svs":
        words = "Aperio Image Library v12\n128x128|"
        tifffile.imwrite(path, iter([*squares, None]), description=words, metadata=None, **layout)
    elif path.name == "philips.tiff":
        with tifffile.TiffWriter(path) as writer:
            tags = {"software": "Philips DP v1.0", "metadata": None}
            writer.write(iter([*squares, None]), description=PHILIPS, **tags, **layout)
            writer.write(holed[::2, ::2], tile=(64, 64), subfiletype=1, **tags)
    else:
        planes = [tile for c in range(3) for tile in (*(square[..., c] for square in squares), None)]
        layout["shape"] = (3, 128, 128)
        tifffile.imwrite(path, iter(planes), photometric="minisblack", metadata={"axes": "CYX"}, **layout)
    return path


@pytest.mark.parametrize(
    ("name", "glass", "dtype"),
    [
        ("a.czi", 3900, "u2"),
        ("a.svs", 240, "u1"),
        ("philips.tiff", 240, "u1"),
        ("a.ome.tif", 900, "u2"),
        ("a2.zarr", 240, "u1"),
        ("a3.zarr", 3900, "u2"),
    ],
)
def test_a_gap_is_not_scanned_and_is_read_as_the_background(tmp_path, name, glass, dtype):
    (folder := tmp_path / "set").mkdir()
    pixels = slide(glass, dtype)
    write_with_gap(folder / name, pixels)
    scanned = np.ones((128, 128), bool)
    scanned[64:, 64:] = False
    for source in (folder, shutil.make_archive(folder, "zip", folder)):
        pages = opened(source, regions=True)
        assert_array_equal(pages.page(0).pixels[0], pixels, strict=True)
        assert_array_equal(pages.region(0, 60, 70, 20, 20).pixels[0], pixels[60:80, 70:90])
        assert_array_equal(pages.scanned(0), scanned)
        assert pages.scanned(0, Window(slice(0, 64))) is None
    assert_array_equal(opened(folder, channels=(2,)).page(0).pixels[0], pixels[..., 2:])
    assert open_images(folder, tiles=32).obs["object"].tolist() == [1, 2, 5, 6]


def test_a_philips_slide_states_its_pixel_size_and_its_gaps_hold_at_every_level(tmp_path):
    pixels = slide(240, "u1")
    pages = opened(write_with_gap(tmp_path / "philips.tiff", pixels), regions=True)
    assert pages.pixel_size == (0.25, 0.5, "µm")
    assert_array_equal(pages.region(0, 0, 0, 64, 64, level=1).pixels[0], pixels[::2, ::2])
    assert pages.scanned(0, Window(level=1)).sum() == 3 * 32 * 32


def plane(value, dtype="u2"):
    return np.full((8, 8), value, dtype)


def values(pages):
    return [
        batch.pixels[n, 0, 0].tolist()
        for batch in pages.read(np.arange(pages.count))
        for n in range(len(batch.pixels))
    ]


def test_planes_that_were_never_taken_are_no_pages(tmp_path):
    depths = {0: (0, 1, 2, 3), 1: (0, 1), 2: (0, 3)}
    blocks = [(plane(1000 + 2 * z), (20 * s, 0), {"Z": z}, s) for s, planes in depths.items() for z in planes]
    path = write_czi(tmp_path / "a.czi", blocks)
    obs = open_images(path).obs
    assert obs[["site", "z"]].values.tolist() == [[s, z] for s, planes in depths.items() for z in planes]
    assert values(opened(path))[4:] == [[1000], [1002], [1000], [1006]]
    assert values(opened(path, project="mean")) == [[1003], [1001], [1003]]


def test_a_channel_that_was_taken_in_one_plane_of_a_stack(tmp_path):
    blocks = [(plane(10 * (z + 1)), (0, 0), {"Z": z, "C": 0}, 0) for z in range(3)]
    path = write_czi(tmp_path / "a.czi", [*blocks, (plane(900), (0, 0), {"Z": 1, "C": 1}, 0)])
    assert values(opened(path)) == [[20, 900]]
    assert [name for name, _ in opened(path).left_out] == ["a.czi: 2 of its planes"]
    assert values(opened(path, channels=(0,))) == [[10], [20], [30]]
    assert values(opened(path, project="mean")) == [[20, 900]]
    apart = write_czi(tmp_path / "b.czi", [blocks[0], (plane(900), (0, 0), {"Z": 1, "C": 1}, 0)])
    with pytest.raises(InputError, match=r"b\.czi has no plane in which every channel.*--channels"):
        opened(apart)


def test_czi_indices_need_not_start_at_zero(tmp_path):
    blocks = [(plane(10 * t + c), (0, 0), {"T": t, "C": c, "Z": 5}, 2) for t in (3, 4) for c in (1, 2)]
    assert values(opened(write_czi(tmp_path / "a.czi", blocks))) == [[31, 32], [41, 42]]


def test_czi_channels_may_differ_in_depth_and_colour(tmp_path):
    picture = np.full((8, 8, 3), (1, 2, 3), np.uint8)
    channels = [plane(200, "u1"), plane(3000), picture]
    path = write_czi(tmp_path / "a.czi", [(one, (0, 0), {"C": c}, 0) for c, one in enumerate(channels)])
    assert values(opened(path)) == [[200, 3000, 1, 2, 3]]
    assert values(opened(path, channels=(1,))) == [[3000]]


def test_a_zarr_acquisition_that_was_stopped_has_only_its_time_points(tmp_path):
    movie = np.zeros((4, 2, 8, 8), np.uint16)
    movie[:2, 0] = np.array([100, 101])[:, None, None]
    movie[0, 1] = 7
    path = write_zarr(tmp_path / "a.zarr", movie, "tcyx", (1, 1, 8, 8))
    assert values(opened(path)) == [[100, 7], [101, 0]]
    assert opened(path, indices=True).count == 4
    with pytest.raises(InputError, match="no chunks of pixels"):
        opened(write_zarr(tmp_path / "b.zarr", 0 * movie, "tcyx", (1, 1, 8, 8)))


def test_absent_chunks_are_data_where_the_image_itself_holds_their_value(tmp_path):
    shapes = np.zeros((3, 64, 64), np.uint8)
    shapes[0, :32, 4:32] = 255
    pages = opened(write_zarr(tmp_path / "a.zarr", shapes, "zyx", (1, 32, 32)))
    assert (pages.count, pages.scanned(0)) == (3, None)
    assert_array_equal(pages.page(0).pixels[..., 0], shapes[:1])
