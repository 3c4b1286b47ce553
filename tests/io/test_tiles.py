"""Tiles of large images, nuclei that are found, and outlines from viewers."""

import numpy as np
import pytest
import tifffile
from numpy.testing import assert_allclose, assert_array_equal
from samples import blobs

from rotrbm import InputError
from rotrbm.analysis import tile_areas
from rotrbm.analysis.measuring import measurements
from rotrbm.formats import Annotation, Pages, limits, write_geojson
from rotrbm.io import open_images, read_images

TILES = np.rint(255 * blobs(12, 20, 3)).astype(np.uint8)


def mosaic(tiles=TILES):
    return np.vstack([np.hstack(row) for row in tiles.reshape(3, 4, *tiles.shape[1:])])


def write_slide(path, pixels, microns, levels=()):
    with tifffile.TiffWriter(path, ome=True) as file:
        metadata = {"axes": "YXS", "PhysicalSizeX": microns, "PhysicalSizeY": microns}
        file.write(pixels, tile=(32, 32), subifds=len(levels), metadata=metadata, compression="zlib")
        for level in levels:
            file.write(level, tile=(32, 32), subfiletype=1, compression="zlib")
    return path


def rectangle(number, label, left, top, right, bottom):
    ring = np.array([[left, top], [right, top], [right, bottom], [left, bottom], [left, top]])
    return Annotation(number, [[ring]], label)


def test_a_tile_is_read_as_a_file_of_its_own(save, tmp_path):
    for number, tile in enumerate(TILES):
        save(f"tiles/{number:02}.png", tile)
    train = read_images(tmp_path / "tiles", 16)
    slide = save("slide.png", np.pad(mosaic(), ((0, 7), (0, 19), (0, 0))))
    tiles = open_images(slide, tiles=20, like=train)
    assert_array_equal(tiles.images, train.images)
    assert_array_equal(tiles[[7, 2, 3]], train.images[[7, 2, 3]])
    assert_array_equal(tiles.scales, train.scales)
    assert tiles.obs.loc["slide.png#tile7", ["x", "y"]].tolist() == [49.5, 29.5]
    assert len(open_images(slide, like=read_images(slide, tiles=20))) == 12


@pytest.mark.parametrize("level", [240, 3])
def test_empty_glass_and_background_are_skipped(save, level):
    tiles = TILES.copy()
    tiles[[0, 5]] = level
    tiles[6] = (200, 90, 150)  # flat, but stained
    assert open_images(save("a.png", mosaic(tiles)), tiles=20).obs["object"].tolist() == [
        2,
        3,
        4,
        5,
        *range(7, 13),
    ]


def test_noisy_background_is_skipped_and_a_dim_cell_is_not(save):
    means = np.full((96, 192), 100.0)
    means[:48, :48] = 300
    means[60:70, 60:70] += 30
    pixels = np.random.default_rng(0).normal(means, 10).astype(np.uint16)
    pixels[:24, :48] += 50
    assert open_images(save("a.png", pixels), tiles=48).obs["object"].tolist() == [1, 6]


def test_an_image_that_is_too_large_to_measure_whole_is_sent_to_tiles(save, monkeypatch):
    slide = save("a.png", mosaic())
    monkeypatch.setattr(measurements, "_MOST_PIXELS", 80 * 60 - 1)
    with pytest.raises(InputError, match=r"a\.png is 80 × 60 px.*--tiles"):
        measurements.measure(open_images(slide))
    assert len(measurements.measure(open_images(slide, tiles=20))["id"]) == 12
    assert len(measurements.measure(open_images(slide, crop=30))["id"]) == 1


def test_a_tile_that_is_mostly_the_glass_outside_counts_only_its_tissue(save):
    pixels = np.full((48, 80), 240, np.uint8)
    pixels[:, 28:] = np.random.default_rng(0).integers(50, 150, (48, 52))
    pixels[16:32, 20:28] = 100  # three quarters of this tile are tissue
    pixels[17:31, 49:63] = 240  # a fat cell, which is not at the rim
    save("empty.png", np.full_like(pixels, 240))
    tiles = open_images(save("a.png", pixels).parent, tiles=16)
    areas = tile_areas(tiles, tiles.obs.assign(predicted="rim", unfamiliar=tiles.obs["x"] >= 32), ["rim"])
    assert len(tiles) == 12
    assert {name: column.tolist() for name, column in areas.items()} == {
        "group": ["a.png", "empty.png"],
        "area_rim": [64 + 256 + 64, 0],
        "area_unfamiliar": [9 * 256, 0],
        "area_unit": ["px²"] * 2,
    }


def test_a_slide_is_read_at_the_models_pixel_size_from_the_level_that_has_it(tmp_path, monkeypatch):
    train = read_images(write_slide(tmp_path / "train.tif", mosaic(), 2.0), tiles=20)
    fine = mosaic().repeat(2, 0).repeat(2, 1)
    slide = write_slide(tmp_path / "slide.tif", fine.repeat(2, 0).repeat(2, 1), 0.5, [fine, mosaic()])
    levels = set()
    region = Pages.region
    monkeypatch.setattr(Pages, "region", lambda *given: levels.add(given[-1]) or region(*given))
    monkeypatch.setattr(limits, "MAX_PIXELS", 10_000)
    tiles = read_images(slide, like=train)
    assert levels == {2}
    assert_array_equal(tiles.images, train.images)
    assert_allclose(tiles.scales, 4)
    assert tiles.obs.iloc[1][["x", "y", "pixel_size"]].tolist() == [119.5, 39.5, 0.5]
    with pytest.raises(InputError, match=r"--tiles 30\) differs.*--tiles 20"):
        open_images(slide, like=train, tiles=30)


def test_annotations_choose_and_label_tiles(save, tmp_path):
    slide = save("images/a.png", mosaic())
    drawn = [rectangle(1, "tumour", 0, 0, 42, 22), rectangle(2, "stroma", 55, 35, 80, 60)]
    write_geojson(
        tmp_path / "drawn/a.geojson", drawn, {"tumour": (1, 2, 3), "stroma": (4, 5, 6)}, "annotation"
    )
    tiles = open_images(slide.parent, tiles=20, masks=tmp_path / "drawn")
    assert dict(zip(tiles.obs["object"], tiles.labels, strict=True)) == {
        1: "tumour",
        2: "tumour",
        12: "stroma",
    }
    assert open_images(slide, like=tiles, masks=tmp_path / "drawn").ids.tolist() == tiles.ids.tolist()
    objects = open_images(slide, masks=tmp_path / "drawn/a.geojson")
    assert objects.obs[["object", "x", "label"]].values.tolist() == [[1, 20.5, "tumour"], [2, 67, "stroma"]]


def test_options_that_do_not_go_with_tiles_are_refused(save):
    slide = save("a.png", mosaic())
    for options, words in (
        ({"tiles": 70}, r"a\.png is 80 × 60 px, and a tile needs 70"),
        ({"tiles": 20, "crop": 10}, "--crop"),
        ({"tiles": 20, "find": 0}, "in one way"),
        ({"tiles": 20, "masks": save("m.png", np.eye(60, 80, dtype=np.uint8))}, "annotations"),
        ({"project": "max"}, "no file of|No file of"),
        ({"diameter": 9}, "needs find"),
    ):
        with pytest.raises(InputError, match=words):
            open_images(slide, **options)


def test_a_model_remembers_the_projection(tmp_path):
    stack = np.rint(255 * blobs(6, 12)).astype(np.uint8).reshape(2, 3, 12, 12)
    tifffile.imwrite(tmp_path / "a.tif", stack, imagej=True, metadata={"axes": "TZYX"})
    assert open_images(tmp_path).obs[["time", "z"]].values.tolist()[2:4] == [[0, 2], [1, 0]]
    train = read_images(tmp_path, project="max")
    assert_allclose(read_images(tmp_path, like=train).images, stack.max(axis=1) / 255, atol=1e-6)
    assert list(train.obs) == ["file", "page", "time"]
