"""Arrays and lists of paths give what the same data give in a folder."""

import pickle

import numpy as np
import pandas as pd
import pytest
import tifffile
from numpy.testing import assert_array_equal
from pandas.testing import assert_frame_equal

import rotrbm
from rotrbm import InputError, analysis, open_images, read_images
from rotrbm.report import write_comparison, write_overlays, write_report


def field(seed, shape=(96, 96)):
    """Two channels of four nuclei, and their mask."""
    rng = np.random.default_rng(seed)
    y, x = np.indices(shape)
    mask = np.zeros(shape, np.int32)
    for number, (row, column) in enumerate([(24, 24), (24, 70), (70, 24), (70, 70)], 1):
        mask[np.hypot(y - row, (x - column) * rng.uniform(0.8, 1.3)) < 9] = number
    pixels = rng.normal(100, 5, (*shape, 2)) + (mask > 0)[..., None] * [900, 200 + 100 * seed]
    return pixels.astype(np.uint16), mask


@pytest.fixture
def data(save):
    fields, masks = zip(field(0), field(1, (96, 120)), field(2), strict=True)
    for number in range(3):
        save(f"in/image{number}.npy", fields[number])
        save(f"masks/image{number}.npy", masks[number])
    return list(fields), list(masks)


@pytest.mark.parametrize("way", ["whole", "masks", "find", "tiles", "points"])
def test_arrays_are_read_as_files_are(data, tmp_path, way):
    fields, masks = data
    points = pd.DataFrame({"image": ["image2", "image1"], "x": [24, 70], "y": [70, 24]})
    points.to_csv(tmp_path / "points.csv", index=False)
    in_memory, on_disk = {
        "whole": ({}, {}),
        "masks": ({"masks": masks}, {"masks": tmp_path / "masks"}),
        "find": ({"find": "DNA"},) * 2,
        "tiles": ({"tiles": 48},) * 2,
        "points": (
            {"points": points.assign(image=[2, 1]), "box": 24},
            {"points": tmp_path / "points.csv", "box": 24},
        ),
    }[way]
    stated = {"channel_names": ["DNA", "actin"], "pixel_size": 0.5}
    held = open_images(fields, **in_memory, **stated)
    saved = read_images(tmp_path / "in", **on_disk, **stated)
    assert_array_equal(pickle.loads(pickle.dumps(held)).images, saved.images)
    assert held.settings == saved.settings
    assert held.ids.tolist() == [name.replace(".npy", "") for name in saved.ids]
    measured = [analysis.measure(one).drop(columns=["id", "field"], errors="ignore") for one in (held, saved)]
    assert_frame_equal(*measured)
    assert held.paths == []
    assert_array_equal(read_images(fields, like=saved, pixel_size=0.5, **in_memory).images, saved.images)


def test_a_pixel_size_gives_lengths_and_a_model_s_scale():
    pixels, mask = field(0)
    cells = read_images(pixels, masks=mask, pixel_size=0.5)
    table = analysis.measure(cells)
    assert table["unit"][0] == "µm"
    assert table["area"].tolist() == [np.sum(mask == number) / 4 for number in (1, 2, 3, 4)]
    finer = [one.repeat(2, 0).repeat(2, 1) for one in (pixels, mask)]
    again = read_images(finer[0], masks=finer[1], pixel_size=0.25, like=cells)
    assert np.abs(again.images - cells.images).mean() < 0.03


def test_stacks_and_lists_may_be_mixed():
    fields, masks = zip(*(field(seed) for seed in range(3)), strict=True)
    fields = [one[..., 1] for one in fields]
    expected = read_images(fields, masks=masks).images
    for source, given in (
        (np.stack(fields), masks),
        (np.stack(fields), np.stack(masks)),
        (fields, np.stack(masks)),
    ):
        assert_array_equal(read_images(source, masks=given).images, expected)
    with pytest.raises(InputError, match=r"3 images.*3 channels"):
        read_images(np.stack(fields))
    channels_first = [np.moveaxis(field(0)[0], 2, 0)]
    assert_array_equal(read_images(channels_first, axes="CYX").images, read_images([field(0)[0]]).images)


def test_lists_of_paths_keep_their_order_and_find_their_masks(data, tmp_path, save):
    whole = read_images(tmp_path / "in", masks=tmp_path / "masks")
    paths = sorted((tmp_path / "in").iterdir(), reverse=True)
    renamed = [save(f"other/{letter}.npy", mask) for letter, mask in zip("abc", data[1], strict=True)]
    for masks in (tmp_path / "masks", sorted((tmp_path / "masks").iterdir()), renamed[::-1], data[1][::-1]):
        cells = read_images(iter(paths), masks=masks)
        assert cells.obs["file"].unique().tolist() == ["image2.npy", "image1.npy", "image0.npy"]
        assert_array_equal(cells.images, whole.images[whole.obs.index.get_indexer(cells.ids)])
    assert open_images([tmp_path / "in"]).ids.tolist() == ["image0.npy", "image1.npy", "image2.npy"]
    assert open_images([tmp_path / "other", renamed[0].parents[1] / "masks/image0.npy"]).labels.tolist() == [
        *["other"] * 3,
        "masks",
    ]


def test_names_and_labels_of_arrays():
    pixels = np.eye(8, dtype=np.uint8)
    named = read_images(
        {"Assay_B02_s1": pixels, "Assay_B03_s1": pixels}, labels={"well": ["B3"], "label": ["p"]}
    )
    assert named.obs[["well", "label"]].to_numpy().tolist() == [["B02", ""], ["B03", "p"]]
    assert read_images([pixels] * 3, labels=["p", None, 7]).labels.tolist() == ["p", "", "7"]
    points = pd.DataFrame({"x": [2, 5], "y": [2, 5], "sort": ["p", "q"]})
    assert read_images(pixels, points=points, box=3, labels=points).labels.tolist() == ["p", "q"]


@pytest.mark.parametrize(
    ("source", "options", "words"),
    [
        ([], {}, r"Give the images as a path.*got \[\]"),
        (None, {}, "got None"),
        ([np.eye(8), "a.png"], {}, "image1 is of type str"),
        (["nowhere.png"], {}, "nowhere.png does not exist"),
        ([__file__, __file__], {}, "in the list twice"),
        ([np.eye(8)] * 2, {"masks": [np.eye(8)]}, "2 images and 1 mask;"),
        ([np.eye(8)], {"masks": [np.eye(9)]}, "mask0 is 9 × 9 and image0 is 8 × 8"),
        ([np.eye(8)], {"masks": [np.zeros((8, 8))]}, "hold no objects"),
        ([np.eye(8)], {"labels": ["p", "q"]}, "one label an image"),
        ([np.eye(8)], {"pixel_size": 0}, "--pixel-size"),
        ([np.eye(8) * 1j], {}, "complex128"),
    ],
)
def test_what_is_no_source(source, options, words):
    with pytest.raises(InputError, match=words):
        read_images(source, **options)


def test_the_files_of_one_ome_image_give_it_once(tmp_path):
    planes = "".join(
        f'<TiffData FirstZ="{z}" PlaneCount="1"><UUID FileName="{z}.ome.tif">urn:uuid:{z}</UUID></TiffData>'
        for z in range(2)
    )
    for z in range(2):
        xml = (
            '<?xml version="1.0"?><OME xmlns="http://www.openmicroscopy.org/Schemas/OME/2016-06" '
            f'UUID="urn:uuid:{z}"><Image ID="Image:0"><Pixels ID="Pixels:0" DimensionOrder="XYZCT" '
            'Type="uint8" SizeX="8" SizeY="8" SizeZ="2" SizeC="1" SizeT="1">'
            f'<Channel ID="Channel:0" SamplesPerPixel="1"/>{planes}</Pixels></Image></OME>'
        )
        tifffile.imwrite(tmp_path / f"{z}.ome.tif", np.eye(8, dtype=np.uint8), description=xml, metadata=None)
    paths = sorted(tmp_path.iterdir())
    assert len(open_images(paths)) == len(open_images(paths[1:])) == 2


@pytest.mark.slow
def test_arrays_are_compared_painted_and_reported(tmp_path):
    fields, masks = zip(*(field(seed) for seed in (0, 0, 1, 1, 6, 6, 7, 7)), strict=True)
    cells = read_images(fields, 24, masks=masks)
    model = rotrbm.RotationInvariantRBM(n_components=4, n_iter=1, random_state=0).fit(cells)
    design = {"image": range(8), "drug": ["DMSO"] * 4 + ["taxol"] * 4}
    assert cells.join(design).obs["drug"].tolist() == ["DMSO"] * 16 + ["taxol"] * 16
    result = analysis.compare(model, cells, design, "drug", control="DMSO", n_clusters=2)
    assert result.differences.set_index("measure").loc["mean_1", "effect"] > 0
    write_comparison(tmp_path / "comparison.html", result, cells, figures=["svg"])
    write_report(tmp_path / "report.html", model, cells)
    assert "image7#obj4" in (tmp_path / "report.html").read_text()
    write_overlays(tmp_path / "out", result.images, cells, "group")
    assert_array_equal(tifffile.imread(tmp_path / "out/image7_labels.tif"), 2 * (masks[7] > 0))
