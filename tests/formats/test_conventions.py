"""Files that keep to their own format's conventions: several arrays, display tags, and sets of files."""

import errno
import logging
import re
import shutil
import struct
import sys
import zipfile

import numpy as np
import pytest
import tifffile
from numpy.testing import assert_allclose, assert_array_equal
from PIL import ImageFile

from rotrbm import InputError
from rotrbm.cli import main
from rotrbm.formats import Hints, find_files, open_file
from rotrbm.io import ReadingWarning, open_images, read_images


@pytest.fixture
def h5py():
    return pytest.importorskip("h5py")


@pytest.fixture
def frames():
    return np.random.default_rng(0).integers(0, 256, (5, 12, 12), np.uint8)


def stored(source, **options):
    stack = open_images(source, **options)
    return np.array([stack.original(row).pixels for row in range(len(stack))])


def zipped(folder):
    with zipfile.ZipFile(folder.with_suffix(".zip"), "w") as archive:
        for path in folder.iterdir():
            archive.write(path, f"set/{path.name}")
    return folder.with_suffix(".zip")


def test_fits_gives_sci_or_the_primary_array_and_otherwise_asks(tmp_path, frames):
    fits = pytest.importorskip("astropy.io.fits")

    def write(primary, *extensions):
        units = [fits.ImageHDU(data, name=name) for name, data in extensions]
        fits.HDUList([fits.PrimaryHDU(primary), *units]).writeto(tmp_path / "a.fits", overwrite=True)
        return tmp_path / "a.fits"

    jwst = write(None, ("SCI", frames[0]), ("ERR", frames[1]), ("CON", frames[2:3]))
    assert_array_equal(stored(jwst)[0], frames[0, ::-1])
    assert_array_equal(stored(jwst, key="ERR")[0], frames[1, ::-1])
    assert_array_equal(stored(write(frames[3], ("MASK", frames[:1])))[0], frames[3, ::-1])
    for names in (("SCI", "SCI"), ("FLUX", "IVAR")):
        with pytest.raises(InputError, match="--key"):
            read_images(write(None, *zip(names, (frames[0], frames), strict=True)))


@pytest.mark.parametrize("other", [(8, 8, 3), (12, 12, 3), (12, 12, 1), (5, 12, 12), (12, 9)])
def test_a_second_picture_is_asked_about_whatever_its_axes(tmp_path, h5py, frames, other):
    np.savez(tmp_path / "a.npz", image=frames[0], thumbnail=np.ones(other))
    with h5py.File(tmp_path / "a.h5", "w") as file:
        file["image"], file["thumbnail"] = frames[0], np.ones(other)
    for name in ("a.npz", "a.h5"):
        with pytest.raises(InputError, match=r"image \(12, 12\), thumbnail .*--key"):
            read_images(tmp_path / name)


def test_tables_beside_a_stack_are_no_pictures(tmp_path, frames):
    np.savez(tmp_path / "a.npz", x=frames, y=np.ones((5, 1)), one_hot=np.ones((5, 10)), affine=np.eye(3))
    assert_array_equal(stored(tmp_path / "a.npz"), frames)


def test_hdf5_links_count_as_arrays_and_are_read_once(tmp_path, h5py, frames):
    (folder := tmp_path / "set").mkdir()
    with h5py.File(folder / "data.h5", "w") as file:
        file["x"] = frames
    with h5py.File(folder / "master.h5", "w") as file:
        file["entry/data"], file["entry/pixel_mask"] = h5py.ExternalLink("data.h5", "x"), frames[0]
        file["short"], file["entry/up"] = h5py.SoftLink("/entry/data"), h5py.SoftLink("/")
    with pytest.raises(InputError, match=r"holds entry/data \(5, 12, 12\), entry/pixel_mask \(12, 12\);"):
        read_images(folder / "master.h5")
    for source, key in ((folder / "master.h5", "entry/data"), (folder, "entry/data"), (folder, "/short")):
        assert_array_equal(stored(source, key=key), frames)
    with h5py.File(folder / "master.h5", "a") as file:
        file.attrs["default"], file["entry"].attrs["signal"] = "entry", "data"  # NeXus
    assert_array_equal(stored(folder), frames)
    with pytest.raises(InputError, match="unpack the archive"):
        read_images(zipped(folder))
    (folder / "data.h5").unlink()
    with pytest.raises(InputError, match=r"keeps entry/data in data\.h5:x, where it cannot be found"):
        read_images(folder)


def test_links_out_of_the_folder_are_pointed_out(save, tmp_path, h5py, frames):
    (folder := tmp_path / "set").mkdir()
    with h5py.File(tmp_path / "data.h5", "w") as file:
        file["x"] = frames
    raw = save("frames.raw", frames.tobytes())
    layout = h5py.VirtualLayout(frames.shape, frames.dtype)
    layout[:] = h5py.VirtualSource("../data.h5", "x", frames.shape)
    with h5py.File(folder / "a.h5", "w") as file:
        file["link"] = h5py.ExternalLink("../data.h5", "x")
        file.create_virtual_dataset("virtual", layout)
        file.create_dataset("raw", frames.shape, frames.dtype, external=[(str(raw), 0, frames.size)])
    for key in ("link", "virtual", "raw"):
        with pytest.warns(ReadingWarning, match=r"lead out of its folder.*(data\.h5|frames\.raw)"):
            assert_array_equal(stored(folder, key=key), frames)
    (tmp_path / "data.h5").unlink()
    with pytest.raises(InputError, match="keeps virtual in"):
        read_images(folder, key="virtual")
    (folder / "a.h5").unlink()
    (folder / "b.png").symlink_to(save("elsewhere.png", frames[0]))
    with pytest.warns(ReadingWarning, match=r"elsewhere\.png"):
        assert len(read_images(folder)) == 1


def write_ome(folder, images, companion=False):
    """``images`` holds, for each image and channel, the name of a file and the plane that goes there."""
    folder.mkdir(exist_ok=True)
    files, body = {}, ""
    for number, planes in enumerate(images):
        body += (
            f'<Image ID="Image:{number}"><Pixels DimensionOrder="XYCZT" Type="uint8" SizeX="12" SizeY="12" '
            f'SizeC="{len(planes)}" SizeZ="1" SizeT="1" PhysicalSizeX="0.5" PhysicalSizeY="0.5">'
        ) + "".join(f'<Channel Name="stain {channel}"/>' for channel in range(len(planes)))
        for channel, (name, plane) in enumerate(planes):
            files.setdefault(name, []).append(plane)
            body += f'<TiffData FirstC="{channel}" IFD="{len(files[name]) - 1}" PlaneCount="1">'
            body += f'<UUID FileName="{name}">urn:{name}</UUID></TiffData>'
        body += "</Pixels></Image>"
    whole = '<OME xmlns="http://www.openmicroscopy.org/Schemas/OME/2016-06" UUID="urn:{}">{}</OME>'.format
    if companion:
        (folder / "set.companion.ome").write_text(whole("set", body))
        body = '<BinaryOnly MetadataFile="set.companion.ome" UUID="urn:set"/>'
    for name, planes in files.items():
        tifffile.imwrite(
            folder / name, planes, description=whole(name, body), metadata=None, photometric="minisblack"
        )
    return folder


@pytest.mark.parametrize("companion", [False, True])
@pytest.mark.parametrize(
    ("files", "ids"),
    [("aabb", ["a", "b"]), ("abcd", ["a", "c"]), ("badc", ["b", "d"]), ("abbc", ["a", "b"]), ("abab", "aa")],
)
def test_an_ome_set_gives_each_image_once(tmp_path, frames, files, ids, companion):
    planes = [(f"{name}.ome.tif", plane) for name, plane in zip(files, frames, strict=False)]
    folder = write_ome(tmp_path / "set", [planes[:2], planes[2:]], companion)
    expected = [np.dstack(frames[:2]), np.dstack(frames[2:4])]
    stack = open_images(folder)
    assert [name[0] for name in stack.ids] == list(ids)
    assert stack.settings.channel_labels == ("stain 0", "stain 1")
    for source in (folder, zipped(folder)):
        assert_array_equal(stored(source), expected)
    assert_array_equal(stored(folder / planes[3][0])[-1], expected[1])


def test_an_ome_set_that_is_not_whole_or_not_in_one_folder(tmp_path, frames):
    folder = write_ome(tmp_path / "set", [[("../a.ome.tif", frames[0]), ("b.ome.tif", frames[1])]])
    with pytest.warns(ReadingWarning, match=r"lead out of its folder.*a\.ome\.tif"):
        assert_array_equal(stored(folder), [np.dstack(frames[:2])])
    (tmp_path / "a.ome.tif").unlink()
    with pytest.raises(InputError, match=r"part of its image in \.\./a\.ome\.tif, which is missing"):
        read_images(folder)
    whole = write_ome(tmp_path / "one", [[("a.ome.tif", frames[0]), ("a.ome.tif", frames[1])]])
    assert_array_equal(stored((whole / "a.ome.tif").rename(whole / "new.tif")), [np.dstack(frames[:2])])
    apart = write_ome(tmp_path / "apart", [[("a.ome.tif", frames[0]), ("b.ome.tif", frames[1])]], True)
    (apart / "set.companion.ome").unlink()
    with pytest.raises(InputError, match=r"described by set\.companion\.ome, which is missing"):
        read_images(apart)
    assert_array_equal(stored(apart, axes="YX"), frames[:2])


def test_renamed_positions_of_a_set_whose_files_do_not_state_their_uuid(tmp_path, frames):
    folder = write_ome(tmp_path / "set", [[(f"Pos{site}.ome.tif", frames[site])] for site in range(3)])
    for path in folder.iterdir():  # as Micro-Manager writes them
        tifffile.tiffcomment(path, re.sub(r' UUID="[^"]*"', "", tifffile.tiffcomment(path)))
    shutil.copy(folder / "Pos1.ome.tif", folder / "treated.ome.tif")
    with pytest.raises(InputError, match=r"treated\.ome\.tif is none of the files"):
        read_images(folder)
    (folder / "Pos1.ome.tif").unlink()
    assert_array_equal(stored(folder), frames[[0, 2, 1]])
    assert open_file(find_files(folder)[2], Hints()).coordinates()["site"].tolist() == [1]
    (folder / "Pos0.ome.tif").rename(folder / "untreated.ome.tif")
    assert_array_equal(stored(folder), frames[[2, 1, 0]])
    assert open_file(find_files(folder)[2], Hints()).coordinates() == {}


def test_channels_are_not_taken_for_images_when_the_ome_xml_is_damaged(tmp_path, frames):
    path = tmp_path / "a.ome.tif"
    tifffile.imwrite(path, frames, metadata={"axes": "CYX"})
    tifffile.tiffcomment(path, tifffile.tiffcomment(path).replace("<Pixels", "<<Pixels"))
    with pytest.raises(InputError, match=r"a\.ome\.tif has damaged OME-XML"):
        read_images(path)
    assert_array_equal(stored(path, axes="CYX"), [np.dstack(frames)])


def test_the_wells_of_an_ome_plate(tmp_path, frames):
    path = write_ome(tmp_path, [[("plate.ome.tif", frame)] for frame in frames[:3]]) / "plate.ome.tif"
    sample = '<WellSample><ImageRef ID="Image:{}"/></WellSample>'.format
    plate = f'<Plate><Well Row="1" Column="2">{sample(0)}{sample(2)}</Well>'
    plate += f'<Well Row="27" Column="0">{sample(1)}</Well></Plate>'
    tifffile.tiffcomment(path, tifffile.tiffcomment(path).replace("<Image ", plate + "<Image ", 1))
    found = open_file(find_files(path)[0], Hints()).coordinates()
    assert {name: values.tolist() for name, values in found.items()} == {
        "site": [0, 0, 1],
        "well": ["B03", "AB01", "B03"],
        "plate": ["plate"] * 3,
    }


@pytest.mark.parametrize("compression", [None, "lzw"])
def test_a_look_up_table_changes_no_value(tmp_path, frames, compression, monkeypatch):
    pytest.importorskip("imagecodecs")
    fire = np.random.default_rng(0).integers(0, 65536, (3, 256), np.uint16)
    kinds = [
        {"imagej": True, "photometric": "miniswhite"},
        {"imagej": True, "colormap": fire},
        {"ome": True, "colormap": fire},
    ]
    for number, options in enumerate(kinds):
        tifffile.imwrite(tmp_path / f"{number}.tif", frames[0], compression=compression, **options)
    assert_array_equal(stored(tmp_path), [frames[0]] * 3)
    monkeypatch.setitem(sys.modules, "imagecodecs", None)
    assert_array_equal(stored(tmp_path), [frames[0]] * 3)
    tifffile.imwrite(tmp_path / "deep.tif", frames[0] * np.uint16(15), **kinds[0])
    assert_array_equal(stored(tmp_path / "deep.tif")[0], frames[0] * np.uint16(15))


@pytest.mark.parametrize(
    ("stamp", "flags", "maximum", "dtype"),
    [(1146047817, 0, 0, "u1"), (1146047817, 1, 255, "i1"), (0, 0, 127, "i1"), (0, 0, 255, "u1")],
)
def test_the_bytes_of_an_mrc_file(tmp_path, stamp, flags, maximum, dtype):
    ramp = np.arange(256, dtype=np.uint8).reshape(16, 16)
    pytest.importorskip("mrcfile").write(tmp_path / "a.mrc", ramp.view(np.int8))
    content = bytearray((tmp_path / "a.mrc").read_bytes())
    struct.pack_into("<2f", content, 76, 0, maximum)
    struct.pack_into("<2i", content, 152, stamp, flags)
    (tmp_path / "a.mrc").write_bytes(content)
    assert_array_equal(stored(tmp_path / "a.mrc")[0], ramp.view(dtype), strict=True)


@pytest.mark.parametrize("dtype", ["<f4", ">f4"])
def test_spider_stacks_and_volumes_and_colour_pfm(save, frames, dtype):
    def header(slices=1, stacked=0):
        words = np.zeros(264, dtype)  # whole rows, of 1,024 bytes or more
        words[[0, 1, 4, 11, 21, 23, 25]] = slices, 12, 3 if slices > 1 else 1, 12, words.nbytes, stacked, 5
        return words.tobytes()

    values = (frames / 255).astype(dtype)
    stack = header(stacked=2) + b"".join(header() + image.tobytes() for image in values)
    assert_array_equal(stored(save("stack.spi", stack)), values)
    assert_array_equal(stored(save("volume.spi", header(5) + values.tobytes())), values)
    with pytest.raises(InputError, match="cut short"):
        read_images(save("short.spi", stack[:-9]))
    colour = np.dstack(values[:3])[:, :9].astype(dtype)
    pfm = f"PF\n9 12\n{-1.0 if dtype[0] == '<' else 1.0}\n".encode() + colour[::-1].tobytes()
    assert_allclose(stored(save("a.pfm", pfm))[0], colour, rtol=0)


@pytest.mark.parametrize("options", [{"metadata": None}, {}, {"imagej": True}, {"ome": True}])
@pytest.mark.parametrize("compression", [None, "zlib"])
def test_a_tiff_that_is_cut_short_is_refused_whatever_the_logging(
    tmp_path, frames, options, compression, monkeypatch
):
    monkeypatch.setattr(logging.getLogger("tifffile"), "disabled", True)  # as dictConfig leaves it
    path, frames = tmp_path / "a.tif", np.tile(frames, (2, 1, 1))
    tifffile.imwrite(path, frames, compression=compression, **options)
    content = path.read_bytes()
    for length in range(20, len(content), 131):
        path.write_bytes(content[:length])
        try:
            found = stored(path)
        except InputError:
            continue
        assert_array_equal(found, frames, err_msg=f"{length} bytes")  # only padding or a remark was lost


def test_a_tiff_whose_description_does_not_fit_its_pages(tmp_path, frames):
    def described(pixels, text):
        tifffile.imwrite(tmp_path / "a.tif", pixels, description=text, metadata=None, compression="zlib")
        return tmp_path / "a.tif"

    for text in ('{"shape": [9, 12, 12]}', "ImageJ=1.54\nimages=9\nslices=9\n"):
        with pytest.raises(InputError, match=r"cut short|not those that it describes"):
            read_images(described(frames, text))
    for text in ('{"shape": [33, 47]}', '{"shape": [24, 24]}'):  # as a program that crops leaves it
        assert_array_equal(stored(described(frames[0], text)), frames[:1])


@pytest.mark.slow
@pytest.mark.parametrize("error", [MemoryError(), OSError(errno.ENOMEM, "Cannot allocate memory")])
def test_a_sound_file_is_not_blamed_when_memory_runs_out(save, tmp_path, frames, error, monkeypatch, capsys):
    def fail(image):
        raise error

    save("in/a.png", frames[0])
    save("in/b.png", frames[1])
    monkeypatch.setattr(ImageFile.ImageFile, "load", fail)
    for flags in ([], ["--skip-bad"]):
        with pytest.raises(SystemExit, match=r"^1$"):
            main(["fit", str(tmp_path / "in"), "-o", str(tmp_path / "m.rotrbm"), *flags])
        assert capsys.readouterr().err.splitlines()[-1].startswith("Error: Out of memory. a.png ")
