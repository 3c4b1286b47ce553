"""The microscopes' own files: CZI, ND2, LIF, OME-Zarr and slides."""

import json
import shutil
import struct
import sys
import types

import numpy as np
import pytest
import tifffile
from numpy.testing import assert_allclose, assert_array_equal

from rotrbm import InputError
from rotrbm._errors import MissingExtraError
from rotrbm.formats import Hints, find_files, open_file
from rotrbm.io import open_images

pytestmark = pytest.mark.slow  # each library takes a second to import


def opened(path, **hints):
    return open_file(find_files(path)[0], Hints(**hints))


def coordinates(pages):
    return {name: values.tolist() for name, values in pages.coordinates().items()}


@pytest.fixture
def movie():
    """Position, time, channel, rows, columns."""
    return np.random.default_rng(0).integers(0, 4096, (2, 3, 2, 20, 24), np.uint16)


def assert_is_movie(pages, movie):
    assert (pages.channel_names, pages.pixel_size) == (("DAPI", "GFP"), (0.5, 0.5, "µm"))
    assert coordinates(pages)["time"] == [0, 1, 2] * 2
    expected = movie.transpose(0, 1, 3, 4, 2).reshape(6, 20, 24, 2)
    order = np.array([5, 0, 1, 3])
    assert_array_equal(
        np.concatenate([batch.pixels for batch in pages.read(order)]), expected[order], strict=True
    )
    assert_array_equal(pages.region(4, 3, 5, 7, 99).pixels[0], expected[4, 3:10, 5:])


@pytest.fixture
def vendor(real_data):
    for module in ("pylibCZIrw", "nd2", "liffile", "zarr", "imagecodecs"):
        pytest.importorskip(module)
    return real_data("vendor")


def test_every_public_sample_gives_its_stated_contents(vendor):
    contents = json.loads((vendor / "contents.json").read_text("utf-8"))["files"]
    assert {file.name for file in find_files(vendor)} == contents.keys()
    for name, entry in contents.items():
        pages = opened(vendor / name, regions=True)
        for field, start, scene in zip(pages.fields, pages.starts[:-1], entry["scenes"], strict=True):
            assert (field.axes, list(field.pixels.shape)) == (scene["axes"], scene["shape"]), name
            assert list(field.channel_names or ()) == (scene["channel_names"] or []), name
            assert scene["name"] in (None, field.name)
            if name == "boxes.tiff":  # a drawing, at a screen's 72 dots an inch
                assert field.pixel_size is None
            else:
                assert field.pixel_size.unit == "µm"
                assert_allclose(field.pixel_size[:2], [scene["pixel_size_um"][axis] for axis in "XY"], 1e-6)
            levels = [list(level) for level in pages.levels(start)]
            assert levels == scene.get("levels_yx", [[field.height, field.width]]), name
            pixels = pages.page(start).pixels[0]
            sums = scene.get("first_plane_sum_rgb", [scene["first_plane_sum"]])
            assert pixels.dtype == scene["dtype"]
            assert_allclose(pixels.sum(axis=(0, 1))[: len(sums)], sums, 1e-12, err_msg=name)
            assert_array_equal(pages.region(start, 9, 7, 300, 500).pixels[0], pixels[9:309, 7:507])


def test_public_samples_open_as_images_and_are_refused_when_cut_short(vendor, tmp_path):
    for name, count in (
        ("cluster.nd2", 30),
        ("RGB-8bit.czi", 1),
        ("LeicaLASX_wavelength-sweep_example.lif", 255),
    ):
        assert len(open_images(vendor / name, 16)[:]) == count
    for path in vendor.iterdir():
        if path.suffix in (".czi", ".nd2", ".lif", ".svs"):
            content = path.read_bytes()
            for length in (0, 100, len(content) // 2):
                (tmp_path / path.name).write_bytes(content[:length])
                with pytest.raises(InputError, match=rf"^{path.name} cannot be read \(.+\); [^\n]+$"):
                    open_images(tmp_path / path.name, 16)[:]


@pytest.mark.parametrize(
    ("name", "module"),
    [("a.czi", "pylibCZIrw.czi"), ("a.nd2", "nd2"), ("a.lif", "liffile"), ("a.zarr/0", "zarr")],
)
def test_a_missing_library_is_named_with_its_extra(save, tmp_path, monkeypatch, name, module):
    save(name, b"")
    monkeypatch.setitem(sys.modules, module, None)
    with pytest.raises(MissingExtraError, match=rf"Reading {name[:5]}.*pip install.*\[microscopy\]"):
        open_images(tmp_path)


def test_czi_scenes_time_points_and_mosaics(tmp_path, movie):
    czi = pytest.importorskip("pylibCZIrw.czi")
    (folder := tmp_path / "set").mkdir()
    with czi.create_czi(str(folder / "a.czi")) as writer:
        for scene, time, channel in np.ndindex(movie.shape[:3]):
            for left in (0, 12):
                tile = np.ascontiguousarray(movie[scene, time, channel, :, left : left + 12, None])
                writer.write(tile, (100 * scene + left - 7, -3), {"T": time, "C": channel}, scene=scene)
        writer.write_metadata(channel_names={0: "DAPI", 1: "GFP"}, scale_x=5e-7, scale_y=5e-7)
    for source in (folder, shutil.make_archive(folder, "zip", folder)):
        assert_is_movie(opened(source), movie)
        assert coordinates(opened(source))["site"] == [0, 0, 0, 1, 1, 1]


def test_czi_colour_gaps_levels_and_wells(tmp_path, monkeypatch):
    czi = pytest.importorskip("pylibCZIrw.czi")
    blocks = np.random.default_rng(0).integers(0, 200, (5, 6, 3), np.uint8)
    with czi.create_czi(str(tmp_path / "a.czi")) as writer:
        for left in (0, 36):
            writer.write(np.ascontiguousarray(blocks.repeat(3, 0).repeat(3, 1)[..., ::-1]), (left, 0))
    scenes = '<Scene Index="0" Name="P1"><Shape Name="B3"><RowIndex>2</RowIndex></Shape></Scene>'
    for tag in ("Scenes", "S", "Dimensions", "Image", "Information", "Metadata", "ImageDocument"):
        scenes = f"<{tag}>{scenes}</{tag}>"
    # The library writes neither pyramids nor plates, though it scales what it reads.
    monkeypatch.setattr(czi.CziReader, "raw_metadata", scenes)
    monkeypatch.setattr("rotrbm.formats.readers.czi._Document.pyramid_factors", lambda document: [3])
    pages = opened(tmp_path, regions=True)
    expected = np.hstack([blocks, blocks, blocks])
    expected[:, 6:12] = np.sort(blocks.reshape(-1, 3), axis=0)[15]  # the gap gets the median
    assert_array_equal(pages.page(0).pixels[0, ::3, ::3], expected)
    assert_array_equal(pages.region(0, 1, 2, 9, 15, level=1).pixels[0], expected[1:, 2:17])
    assert (pages.pixel_size, coordinates(pages)) == (None, {"site": [0], "well": ["B03"]})


def test_nd2_positions_wells_and_an_acquisition_that_was_stopped(save, movie, monkeypatch):
    """No library writes ND2, so this stands in for the reader. The public samples test the real one."""
    frames = movie.swapaxes(0, 1).reshape(6, 2, 20, 24)
    thing = types.SimpleNamespace

    class Reader:
        sizes = types.MappingProxyType({"T": 5, "P": 2, "C": 2, "Y": 20, "X": 24})
        attributes = thing(sequenceCount=7)
        dtype = movie.dtype
        metadata = thing(channels=[thing(channel=thing(name=name)) for name in ("DAPI", "GFP")])
        experiment = (
            thing(type="XYPosLoop", parameters=thing(points=[thing(name="B3"), thing(name="C11#2")])),
        )
        read_frame = staticmethod(frames.__getitem__)

        def voxel_size(self):
            return 0.5, 0.5, 1.0

        def __enter__(self):
            return self

        def __exit__(self, *error):
            pass

    monkeypatch.setitem(sys.modules, "nd2", thing(ND2File=lambda path: Reader()))
    pages = opened(save("a.nd2", b""))
    assert_is_movie(pages, movie)
    assert coordinates(pages)["well"] == ["B03"] * 3 + ["C11"] * 3
    assert pages.left_out[0].id == "a.nd2: the last 4 frames"
    blue_first = np.dstack(movie[0, :, 0])
    Reader.sizes = {"Y": 20, "X": 24, "S": 3}
    Reader.is_legacy = False
    Reader.read_frame = lambda self, number: blue_first
    assert_array_equal(opened(save("b.nd2", b"")).page(0).pixels[0], blue_first[..., ::-1])


def write_lif(path, series):
    """``series`` holds for each name an array, its axes, and a description of each channel."""
    elements, blocks = "", b""
    for name, (array, axes, channels) in series.items():
        strides = dict(zip(axes, array.strides, strict=True))
        described = "".join(
            f'<ChannelDescription DataType="0" ChannelTag="{tag}" Resolution="{8 * array.itemsize}" '
            f'Min="0" Max="1" NameOfMeasuredQuantity="" Unit="" LUTName="" IsLUTInverted="0" BitInc="0" '
            f'BytesInc="{number * strides.get("C", 1)}"><ChannelProperty><Key>DyeName</Key>'
            f"<Value>{dye}</Value></ChannelProperty></ChannelDescription>"
            for number, (tag, dye) in enumerate(channels)
        )
        dimensions = "".join(
            f'<DimensionDescription DimID="{"_XYZT_____M".index(axis)}" NumberOfElements="{length}" '
            f'Origin="0" Length="{(length - 1) * 5e-7}" Unit="m" BitInc="0" BytesInc="{strides[axis]}"/>'
            for axis, length in zip(axes, array.shape, strict=True)
            if axis not in "CS"
        )
        elements += (
            f'<Element Name="{name}"><Data><Image><ImageDescription><Channels>{described}</Channels>'
            f"<Dimensions>{dimensions}</Dimensions></ImageDescription></Image></Data>"
            f'<Memory Size="{array.nbytes}" MemoryBlockID="{name}"/></Element>'
        )
        blocks += struct.pack("<IIBQBI", 0x70, 14 + 2 * len(name), 0x2A, array.nbytes, 0x2A, len(name))
        blocks += name.encode("utf-16-le") + array.tobytes()
    xml = f'<Element Name="all"><Children>{elements}</Children></Element>'
    xml = f'<LMSDataContainerHeader Version="2">{xml}</LMSDataContainerHeader>'
    path.write_bytes(
        struct.pack("<IIBI", 0x70, 5 + 2 * len(xml), 0x2A, len(xml)) + xml.encode("utf-16-le") + blocks
    )
    return path


def test_lif_tile_scans_colour_and_side_views(tmp_path, movie):
    pytest.importorskip("liffile")
    scan = movie, "MTCYX", [(0, "Leica/DAPI"), (0, "Leica/GFP")]
    side_view = movie[0, 0, 0], "ZX", [(0, "")]
    pages = opened(write_lif(tmp_path / "a.lif", {"Scan": scan, "Side": side_view}))
    assert_is_movie(pages, movie)
    assert coordinates(pages)["site"] == [0, 0, 0, 1, 1, 1]
    assert [name for name, _ in pages.left_out] == ["a.lif: Side"]
    colour = np.random.default_rng(0).integers(0, 256, (8, 12, 3), np.uint8)
    blue_first = colour[..., ::-1].copy(), "YXS", [(3, ""), (2, ""), (1, "")]
    assert_array_equal(
        opened(write_lif(tmp_path / "b.lif", {"Colour": blue_first})).page(0).pixels[0], colour
    )


@pytest.mark.parametrize("version", [2, 3])
def test_an_ome_zarr_plate_in_a_folder_or_a_zip(tmp_path, movie, version):
    zarr = pytest.importorskip("zarr")

    def describe(group, **metadata):
        group.attrs.update({"ome": metadata} if version == 3 else metadata)

    path = tmp_path / "set" / "day1.ome.zarr"
    plate = zarr.open_group(path, mode="w", zarr_format=version)
    describe(plate, plate={"wells": [{"path": "B/3"}, {"path": "AA/10"}]})
    axes = [{"name": "t", "type": "time"}, {"name": "c"}, *({"name": n, "unit": "micrometer"} for n in "yx")]
    scale = [{"type": "scale", "scale": [1, 1, 0.25, 0.25]}]
    pyramid = {
        "axes": axes,
        "datasets": [{"path": "full", "coordinateTransformations": scale}, {"path": "half"}],
        "coordinateTransformations": [{"type": "scale", "scale": [1, 1, 2, 2]}],
    }
    for name, pixels in zip(("B/3", "AA/10"), movie, strict=True):
        describe(plate.create_group(name), well={"images": [{"path": "0"}]})
        image = plate.create_group(f"{name}/0")
        describe(image, multiscales=[pyramid], omero={"channels": [{"label": "DAPI"}, {"label": "GFP"}]})
        for key, level in (("full", pixels), ("half", pixels[..., ::2, ::2])):
            image.create_array(key, shape=level.shape, dtype=level.dtype)[:] = level
    archives = [shutil.make_archive(folder, "zip", folder) for folder in (path.parent, path)]
    for source in (path, path.parent, *archives):
        pages = opened(source, regions=True)
        assert_is_movie(pages, movie)
        assert coordinates(pages)["well"] == ["B03"] * 3 + ["AA10"] * 3
        assert set(coordinates(pages)["plate"]) == {"day1"}
        assert_array_equal(pages.region(3, 0, 0, 99, 99, 1).pixels[0], np.dstack(movie[1, 0, :, ::2, ::2]))
    assert open_images(path.parent).ids[0] == "day1.ome.zarr#0"
    assert opened(path / "B" / "3").count == opened(path / "B" / "3" / "0").count == 3
    shutil.rmtree(path / "AA")
    with pytest.raises(InputError, match=r"day1\.ome\.zarr cannot be read \(its part AA/10 is missing"):
        opened(path)


@pytest.mark.parametrize("axes", [{}, {"axes": list("tczyx")}])
def test_the_series_of_bioformats2raw_in_early_versions_of_ome_zarr(tmp_path, movie, axes):
    root = pytest.importorskip("zarr").open_group(tmp_path / "a.zarr", mode="w", zarr_format=2)
    root.attrs["bioformats2raw.layout"] = 3
    root.create_group("OME")
    for name, pixels in zip(("2", "10"), movie[:, :, :, None], strict=True):
        series = root.create_group(name, attributes={"multiscales": [{"datasets": [{"path": "0"}], **axes}]})
        series.create_array("0", shape=pixels.shape, dtype=pixels.dtype)[:] = pixels
    pages = opened(tmp_path)
    assert (pages.pixel_size, coordinates(pages)) == (
        None,
        {"site": [0, 0, 0, 1, 1, 1], "time": [0, 1, 2] * 2},
    )
    assert_array_equal(pages.page(4).pixels[0], np.dstack(movie[1, 1]))


def write_zarr_image(group, pixels, name="", axes="yx", scale=None):
    level = {"path": "0", "coordinateTransformations": [{"type": "scale", "scale": scale}] if scale else []}
    axes = [{"name": axis, "unit": "micrometer"} for axis in axes]
    group.attrs["multiscales"] = [{"name": name, "axes": axes, "datasets": [level]}]
    group.create_array("0", shape=pixels.shape, dtype=pixels.dtype)[:] = pixels


def write_series(path, names):
    """A small image for each name, whose value is its number from 1."""
    series = {name: np.full((8, 8), number + 1, np.uint8) for number, name in enumerate(names)}
    if path.suffix == ".lif":
        pytest.importorskip("liffile")
        write_lif(path, {name: (pixels, "YX", [(0, "")]) for name, pixels in series.items()})
    elif path.suffix == ".zarr":
        root = pytest.importorskip("zarr").open_group(path, mode="w", zarr_format=2)
        for number, (name, pixels) in enumerate(series.items()):
            write_zarr_image(root.create_group(str(number)), pixels, name)
    else:
        with tifffile.TiffWriter(path) as writer:
            for name, pixels in series.items():
                writer.write(pixels, metadata={"Name": name})
    return path


@pytest.mark.parametrize("name", ["a.lif", "a.ome.zarr", "a.ome.tif"])
@pytest.mark.parametrize(
    ("names", "kept", "places"),
    [
        (["slide", "label image", "a.czi [macro image]"], [1], {}),
        (["Scan/R1", "Scan/R1_Merged", "Scan/R2_Merged"], [1, 3], {"site": [0, 1]}),
        (["Scan_001_Merging001", "Scan_001"], [2], {}),
        (
            ["Scan 2/B/2/R1", "Scan 2/B/2/R1_Merged", "Scan 2/B/2/R2", "Scan 2/P/11/R1"],
            [1, 3, 4],
            {"site": [0, 1, 0], "well": ["B02", "B02", "P11"], "plate": ["a"] * 3},
        ),
        (["macro image"], [1], {}),
    ],
)
def test_the_names_of_series_tell_photographs_merged_copies_and_wells(tmp_path, name, names, kept, places):
    pages = opened(write_series(tmp_path / name, names))
    assert [pages.page(page).pixels.max() for page in range(pages.count)] == kept
    assert len(pages.left_out) == len(names) - len(kept)
    assert coordinates(pages) == places


def test_ome_zarr_axes_are_read_by_their_names(tmp_path, movie):
    root = pytest.importorskip("zarr").open_group(tmp_path / "a.zarr", mode="w")
    stack = movie[0, :, 0]
    write_zarr_image(root, stack.T, axes="xyz", scale=[0.25, 0.5, 3])
    pages = opened(tmp_path)
    assert (pages.pixel_size, coordinates(pages)) == ((0.25, 0.5, "µm"), {"z": [0, 1, 2]})
    assert_array_equal(pages.page(2).pixels[0, ..., 0], stack[2])


@pytest.mark.parametrize("indices", [{"rowIndex": 1, "columnIndex": 2}, {}])
def test_a_plate_with_numbered_rows_that_was_imaged_twice(tmp_path, movie, indices):
    plate = pytest.importorskip("zarr").open_group(tmp_path / "a.zarr", mode="w", zarr_format=2)
    names = [{"name": name} for name in "123"]
    plate.attrs["plate"] = {"rows": names, "columns": names, "wells": [{"path": "2/3", **indices}]}
    well = plate.create_group("2/3")
    well.attrs["well"] = {"images": [{"path": str(n), "acquisition": 5 + n // 2} for n in range(4)]}
    for number in range(4):
        write_zarr_image(well.create_group(str(number)), movie[0, :2, 0], axes="tyx")
    found = coordinates(opened(tmp_path))
    assert set(found["well"]) == {"B03"}
    assert (found["site"], found["time"]) == ([0, 0, 1, 1] * 2, [0, 1, 0, 1, 2, 3, 2, 3])


def test_an_ome_tiff_plate_that_was_imaged_twice_by_a_computer_with_a_decimal_comma(tmp_path):
    path = write_series(tmp_path / "a.ome.tif", ["first", "second"])
    samples = "".join(f'<WellSample ID="S{n}"><ImageRef ID="Image:{n}"/></WellSample>' for n in (0, 1))
    visits = "".join(f'<PlateAcquisition><WellSampleRef ID="S{n}"/></PlateAcquisition>' for n in (0, 1))
    plate = f'<Plate ID="P"><Well Row="1" Column="2">{samples}</Well>{visits}</Plate>'
    xml = tifffile.tiffcomment(path).replace("<Image ", plate + "<Image ", 1)
    tifffile.tiffcomment(path, xml.replace("<Pixels ", '<Pixels PhysicalSizeX="0,5" PhysicalSizeY="0,5" '))
    pages = opened(path)
    assert coordinates(pages) == {"site": [0, 0], "time": [0, 1], "well": ["B03"] * 2}
    assert pages.pixel_size == (0.5, 0.5, "µm")


@pytest.mark.parametrize("size", ["0,2500", "0.2500", "2.5E-01"])
def test_a_slides_pixel_size_is_read_however_it_is_written(tmp_path, size):
    words = f"Aperio Image Library v12\n32x32|AppMag = 40|MPP = {size}|Left = 1,5"
    pixels = np.zeros((32, 32, 3), np.uint8)
    tifffile.imwrite(tmp_path / "a.svs", pixels, tile=(16, 16), description=words, metadata=None)
    assert opened(tmp_path).pixel_size == (0.25, 0.25, "µm")
