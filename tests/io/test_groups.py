"""Which images belong together, in tests and in folds."""

import json

import numpy as np
import pytest
import tifffile
from analysis.plates import named

from rotrbm.analysis.comparing.replicates import find_replicates
from rotrbm.images.groups import default_groups, levels
from rotrbm.io import open_images

STACKS = ["a1", "a2", "b1", "b2"]


@pytest.mark.parametrize("axes", ["ZYX", "TYX", "files"])
@pytest.mark.parametrize("tiles", [None, 8])
def test_planes_and_frames_count_as_one_and_share_a_fold(tmp_path, axes, tiles):
    pixels = np.random.default_rng(0).integers(0, 255, (3, 16, 16), np.uint8)
    for name in STACKS:
        if axes == "files":
            for z, plane in enumerate(pixels):
                tifffile.imwrite(tmp_path / f"{name}_z0{z}.tif", plane)
        else:
            tifffile.imwrite(tmp_path / f"{name}.tif", pixels, imagej=True, metadata={"axes": axes})
    images = open_images(tmp_path, tiles=tiles)
    files = images.obs["file"].unique()
    found = find_replicates(images, {"file": files, "drug": [name[0] for name in files]}, "drug")
    assert (found.noun, found.table.index.tolist()) == ("stack", [f"{name}.tif" for name in STACKS])
    groups = default_groups(images.obs, images.obs["file"].str[0].to_numpy(str))
    assert groups.noun == "stack" and groups.names.tolist() == found.table.index[found.of_image].tolist()


def test_the_positions_of_one_file_are_stacks_of_their_own():
    obs = named([f"a.nd2#{page}" for page in range(4)]).obs.assign(site=[0, 0, 1, 1], z=[0, 1, 0, 1])
    assert levels(obs)["stack"].tolist() == ["a.nd2#0"] * 2 + ["a.nd2#1"] * 2
    assert "stack" not in levels(named(["t1.tif", "t2.tif", "a_t1.tif", "cat2.tif", "cat3.tif"]).obs)


def test_an_object_that_returns_in_each_frame_of_one_film_stays_in_one_fold():
    obs = named([f"a.tif#{page}" for page in range(5)], 4).obs
    drift = np.random.default_rng(0).normal(0, 2, len(obs))
    obs = obs.assign(time=obs["page"], x=50 * obs["object"] + drift, y=drift)
    names = default_groups(obs, np.tile(list("aabb"), 5)).names.reshape(5, 4)
    assert (names == names[0]).all() and len(set(names[0])) == 4


def test_the_tiles_of_an_outline_count_as_one_and_share_a_fold(save, tmp_path):
    save("in/a.png", np.random.default_rng(0).integers(0, 255, (32, 128), np.uint8))
    outlines = [
        {
            "type": "Feature",
            "geometry": {"type": "Polygon", "coordinates": [[[x, 0], [x + 32, 0], [x + 32, 32], [x, 32]]]},
            "properties": {"objectType": "annotation", "classification": {"name": name}},
        }
        for x, name in zip(range(0, 128, 32), "ABAB", strict=True)
    ]
    save("in/a.geojson", json.dumps({"type": "FeatureCollection", "features": outlines}))
    tiles = open_images(tmp_path / "in", masks=tmp_path / "in", tiles=16)
    groups = default_groups(tiles.obs, tiles.labels)
    assert groups.noun == "outline"
    assert groups.names.tolist() == [f"a.png#outline{int(x) // 32 + 1}" for x in tiles.obs["x"]]
    found = find_replicates(tiles, {"id": tiles.ids, "kind": tiles.labels}, "kind")
    assert (found.noun, found.table["images"].tolist()) == ("outline", [4] * 4)
