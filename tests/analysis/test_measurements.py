import artefacts
import numpy as np
import pytest
import tifffile
from numpy.testing import assert_allclose, assert_array_equal
from PIL import Image
from scipy import ndimage
from skimage.draw import ellipse
from skimage.measure import regionprops, regionprops_table

import rotrbm
from rotrbm import analysis
from rotrbm.analysis.measuring import masked
from rotrbm.analysis.measuring.measurements import measured_names
from rotrbm.analysis.measuring.regions import axes_of, stacked_regions
from rotrbm.analysis.measuring.traits import Traits
from rotrbm.analysis.table import tabulate_and_measure
from rotrbm.images import as_image_set
from rotrbm.images import catalog as _catalog
from rotrbm.images.fields import read_fields
from rotrbm.io import open_images, read_images, write_image

FINE_PATTERNS = ["pen", "stripes", "vignetting of frames"]
THEIRS = {
    "area": "area",
    "major_axis": "axis_major_length",
    "minor_axis": "axis_minor_length",
    "eccentricity": "eccentricity",
    "solidity": "solidity",
    "total_1": None,
    "mean_1": "intensity_mean-1",
}


def oval(shape=(64, 64), centre=(30, 34), radii=(8, 18)):
    inside = np.zeros(shape, bool)
    inside[ellipse(*centre, *radii, shape, rotation=0.5)] = True
    return inside


def write_field(folder, name="a", pixel=None, unit="um"):
    """Two channels, and three objects: two that touch, and one at the edge with a very high number."""
    mask = np.zeros((90, 120), np.uint32)
    for number, centre in ((3, (30, 40)), (7, (42, 52)), (4_000_000_000, (86, 100))):
        mask[oval(mask.shape, centre)] = number
    image = np.random.default_rng(0).integers(100, 200, (2, *mask.shape)) + 2000 * (mask > 0)
    for kind in ("images", "masks"):
        (folder / kind).mkdir(exist_ok=True)
    stated = {} if pixel is None else {"resolution": (1 / pixel[0], 1 / pixel[1])}
    metadata = {"axes": "CYX"} | ({} if pixel is None else {"unit": unit})
    tifffile.imwrite(
        folder / f"images/{name}.tif", image.astype("u2"), imagej=True, metadata=metadata, **stated
    )
    tifffile.imwrite(folder / f"masks/{name}.tif", mask)
    return np.moveaxis(image, 0, 2), np.searchsorted(np.unique(mask), mask)


def fields(folder, **options):
    return open_images(folder / "images", 16, masks=folder / "masks", **options)


@pytest.mark.parametrize("pixel", [None, (0.5, 0.25)])
def test_objects_of_a_mask_are_measured_as_scikit_image_does_in_the_units_of_the_file(tmp_path, pixel):
    image, labels = write_field(tmp_path, pixel=pixel)
    found = analysis.measure(fields(tmp_path, box=10))  # a box that cuts the objects changes nothing
    names = [name.partition("-")[0] for name in THEIRS.values() if name]
    expected = regionprops_table(labels, image, names, spacing=(pixel or (1, 1))[::-1])
    for ours, theirs in THEIRS.items():
        totals = [image[labels == k, 1].sum() for k in (1, 2, 3)]
        assert_allclose(found[ours], expected[theirs] if theirs else totals, rtol=1e-5, err_msg=ours)
    assert set(found["unit"]) == {"µm" if pixel else "px"}
    assert (set(found["field"]), found["object"].tolist()) == ({"a.tif"}, [3, 7, 4_000_000_000])
    assert_allclose(np.c_[found["y"], found["x"]], [r.centroid for r in regionprops(labels)], atol=0.006)
    assert found["touches_edge"].tolist() == [False, False, True]


def test_rows_come_in_the_order_asked_for_and_loaded_images_lead_back_to_their_files(tmp_path):
    write_field(tmp_path, "a"), write_field(tmp_path, "b")
    whole, rows = analysis.measure(fields(tmp_path)), np.array([5, 0, 4, 0, -2])
    for name, values in analysis.measure(fields(tmp_path).load(), rows).items():
        assert_array_equal(values, whole[name].iloc[rows])
    loaded = fields(tmp_path).load()
    assert "field" not in analysis.measure(loaded.images[::-1])


def test_mixed_units_are_converted_or_refused(tmp_path):
    count = np.sum(write_field(tmp_path, "a", (0.5, 0.5))[1] == 1)
    write_field(tmp_path, "b", (500, 500), "nm")
    write_field(tmp_path, "c", (250, 250), "nm")
    found = analysis.measure(fields(tmp_path))
    assert (found["area"][::3].tolist(), set(found["unit"])) == ([count / 4, count / 4, count / 16], {"µm"})
    for name in ("total_0", "nucleus_total_0"):  # as bright as the others, over a quarter of the area
        assert_allclose(found[name][::3] / found[name][0], [1, 1, 1 / 4], rtol=1e-6)
    write_field(tmp_path, "d")
    with pytest.raises(rotrbm.InputError, match=r"d\.tif.* states no pixel size"):
        analysis.measure(fields(tmp_path), [0])


def write_cells(folder, cytoplasm, absorbing=False):
    """Two nuclei at 600 above a background of 100, and a third whose cell is not in the cells' mask."""
    y, x = np.indices((96, 160))
    distances = np.stack([np.hypot(y - 48, x - centre) for centre in (30, 52, 125)])
    numbers = distances.argmin(axis=0) + 1
    nuclei, cells = (numbers * (distances.min(axis=0) < radius) for radius in (10, 22))
    signal = np.where(nuclei > 0, 600 + 60 * (-1) ** (x + y), np.array([0, *cytoplasm])[cells])
    write_image(folder / "images/a.tif", (1000 - signal if absorbing else 100 + signal).astype("u2"))
    write_image(folder / "masks/a.tif", nuclei.astype("u2"))
    write_image(folder / "cells/a.tif", np.array([0, 9, 5, 0], "u2")[cells])
    return nuclei, cells


@pytest.mark.parametrize("sign", [1, -1])
def test_a_ring_gives_the_cytoplasm_without_the_background_or_the_neighbours(tmp_path, sign):
    nuclei, _ = write_cells(tmp_path, (200, 300, 0), absorbing=sign < 0)
    found = analysis.measure(fields(tmp_path))
    assert list(found).index("touches_edge") + 1 == list(found).index("nucleus_mean_0")
    assert_allclose(found["background_0"], 100 if sign > 0 else 1000)
    assert_allclose(found["nucleus_mean_0"], 600, rtol=0.01)
    assert_allclose(found["nucleus_std_0"], 60, rtol=0.01)
    assert_allclose(
        found["nucleus_total_0"], found["nucleus_mean_0"] * np.bincount(nuclei.ravel())[1:], rtol=1e-6
    )
    assert_allclose(found["cytoplasm_median_0"], [200, 300, 0], atol=0.01)
    assert_allclose(found["ratio_0"], [3, 2, np.nan], rtol=0.01)
    alone = analysis.measure(fields(tmp_path), [1])  # its neighbour is still no cytoplasm
    assert alone["cytoplasm_total_0"].item() == found["cytoplasm_total_0"][1]


def test_a_second_mask_gives_the_cytoplasm_by_overlap_and_not_by_number(tmp_path):
    nuclei, cells = write_cells(tmp_path, (200, 300, 400))
    found = analysis.measure(fields(tmp_path, cell_masks=tmp_path / "cells"))
    areas = np.bincount(cells.ravel())[1:3]
    assert_allclose(found["cell_area"], [*areas, np.nan])
    assert_allclose(found["cytoplasm_total_0"], [*([200, 300] * (areas - np.sum(nuclei == 1))), np.nan])
    assert "ratio_0" in measured_names(found) and "background_0" not in measured_names(found)


def culture(seed=0, side=320, pitch=36, background=500):
    """A noisy field whose cells have a ratio of 3, and its nuclei. No gap is left in its left half."""
    rng, (y, x) = np.random.default_rng(seed), np.indices((side, side))
    distance = np.hypot(y % pitch - pitch / 2, x % pitch - pitch / 2)
    cell = y // pitch * (side // pitch + 1) + x // pitch
    is_there = (x < 4 * pitch) | (rng.random(cell.max() + 1) < 0.3)[cell]
    nuclei = (cell + 1) * (is_there & (distance < 7))
    cytoplasm = (x < 4 * pitch) | (is_there & (distance < 13))
    grain = ndimage.gaussian_filter(rng.normal(size=y.shape), 3)
    signal = np.where(nuclei > 0, 300, 100 * cytoplasm) * (1 + grain)
    return rng.normal(background + signal, 3).astype("u2"), nuclei


def measured(images, masks, **options):
    return analysis.measure(open_images(images, masks=masks, **options))


@pytest.mark.parametrize("name", sorted(artefacts.ARTEFACTS.keys() - {"blur", *FINE_PATTERNS}))
def test_an_artefact_does_not_move_the_median_ratio(name):
    image, nuclei = culture()
    found = measured([artefacts.ARTEFACTS[name](image, 0)], [nuclei])
    assert found["ratio_0"].median() == pytest.approx(3, rel=0.03)


@pytest.mark.parametrize("name", FINE_PATTERNS)
def test_a_fine_pattern_of_light_does_not_move_the_median_ratio_on_a_dark_background(name):
    image, nuclei = culture(background=20)
    found = measured([artefacts.ARTEFACTS[name](image, 0)], [nuclei])
    assert found["ratio_0"].median() == pytest.approx(3, rel=0.03)


def test_a_dark_stroke_does_not_lower_the_background_beside_it():
    image, nuclei = culture()
    # Cytoplasm, and a stroke with a grain, leave few squares that are even.
    image[:, 200:] += np.random.default_rng(0).integers(0, 200, (40, 15), "u2").repeat(8, 0).repeat(8, 1)
    found = measured([artefacts.pen(image, width=30)], [nuclei])
    assert found["background_0"].median() == pytest.approx(500, abs=5)


def test_fill_of_any_shape_in_one_channel_is_neither_background_nor_cytoplasm():
    (image, nuclei), (y, x) = culture(), np.indices((320, 320))
    found = measured([np.stack([image, image * (y + x < 480)])], [nuclei], axes="CYX")
    assert_allclose(found[["background_0", "background_1"]], 500, atol=2)
    assert_allclose(found["ratio_1"].dropna(), 3, rtol=0.2)
    assert_array_equal(found["ratio_1"].isna()[found["x"] + found["y"] > 495], True)


def test_what_a_file_leaves_out_is_no_cytoplasm(tmp_path):
    image, nuclei = culture(side=128, pitch=40)
    tiles = [
        None if k == 1 else image[y : y + 64, x : x + 64]
        for k, (y, x) in enumerate(64 * np.argwhere(np.ones((2, 2))))
    ]
    tifffile.imwrite(tmp_path / "a.tif", iter(tiles), shape=image.shape, dtype="u2", tile=(64, 64))
    found = measured(tmp_path / "a.tif", nuclei).set_index("object")
    assert np.isnan(found["nucleus_mean_0"][nuclei[20, 100]])
    assert np.isfinite(found["nucleus_mean_0"][nuclei[20, 20]])


@pytest.mark.parametrize("with_cells", [False, True])
def test_a_large_field_is_measured_in_windows_that_cut_nothing(monkeypatch, with_cells):
    image, nuclei = culture(side=400)
    options = {"cell_masks": [ndimage.maximum_filter(nuclei, 9)]} if with_cells else {}
    whole = measured([image], [nuclei], **options)
    monkeypatch.setattr(masked, "_CORE", 200)
    monkeypatch.setattr(masked, "_LEAST_MARGIN", 0)
    parts = measured([image], [nuclei], **options)
    same = ["area", "x", "y", "total_0", "cytoplasm_std_0"]
    assert_array_equal(parts[same], whole[same])
    assert_allclose(parts["background_0"][parts["x"] > 200], 500, atol=2)


def section(seed, gaps=False):
    """Grey tissue with dark nuclei. With bright ``gaps`` it looks like fluorescence, seen alone."""
    rng, (y, x) = np.random.default_rng(seed), np.indices((128, 128))
    nuclei = (1 + y // 32 * 4 + x // 32) * (np.hypot(y % 32 - 16, x % 32 - 16) < 6)
    lumens = gaps * (np.hypot((y + 16) % 32 - 16, (x + 16) % 32 - 16) < 4)
    return rng.normal(120 - (2 if gaps else 70) * (nuclei > 0) + 120 * lumens, 2).astype("u1"), nuclei


def test_polarity_is_decided_once_for_a_set_and_for_any_part_of_it():
    images, masks = map(list, zip(*(section(k, gaps=k == 3) for k in range(4)), strict=True))
    assert measured(images[3:], masks[3:])["nucleus_mean_0"].max() < 0
    stack = open_images(images, masks=masks)
    found = analysis.measure(stack)
    assert_allclose(found["nucleus_mean_0"], np.repeat([70, 70, 70, 2], 16), atol=1.5)
    alone = analysis.measure(stack[stack.obs["file"] == "image3"])
    assert_array_equal(alone["nucleus_mean_0"], found["nucleus_mean_0"][48:])


def test_stained_pictures_have_colours_for_names_and_leave_fluorescence_beside_them_as_it_is(tmp_path):
    for k in range(3):
        grey, nuclei = section(k)
        write_image(tmp_path / f"images/{k}.png", np.dstack([grey + 90, grey, grey + 70]))
        write_image(tmp_path / f"masks/{k}.png", nuclei.astype("u1"))
    write_image(tmp_path / "images/3.png", 200 - grey)
    write_image(tmp_path / "masks/3.png", nuclei.astype("u1"))
    found = analysis.measure(fields(tmp_path))
    assert_allclose(found[["nucleus_mean_red", "nucleus_mean_green", "nucleus_mean_blue"]], 70, atol=1.5)
    assert found[:48].filter(regex="_(mean|median|total)_").min().min() >= 0
    green = open_images(tmp_path / "images/0.png", masks=tmp_path / "masks/0.png", channels="green")
    assert_array_equal(analysis.measure(green)["mean_green"], found["mean_green"][:16])


def test_three_fluorescent_channels_above_an_offset_are_no_stain():
    image, nuclei = culture()
    found = measured([np.dstack([image, image // 2 + 100, 500 + 400 * (nuclei > 0)]).astype("u2")], [nuclei])
    assert found["ratio_0"].median() == pytest.approx(3, rel=0.03)


def test_worms_have_no_nucleus_unless_the_user_says_so():
    y, x = np.indices((120, 120))
    worms = (1 + y // 30) * (np.abs(y % 30 - 15 - 4 * np.sin(x / 9)) < 3) * (np.abs(x - 60) < 45)
    image = (200 - 120 * (worms > 0)).astype("u1")
    found = measured([image], [worms])
    assert list(found)[-2:] == ["touches_edge", "background_0"] and set(found["background_0"]) == {200}
    assert "ratio_0" in measured([image], [worms], nuclei=True)
    assert "ratio_0" not in measured(*([part] for part in culture()), nuclei=False)


def test_tiles_are_frames_that_lie_where_they_were_cut(tmp_path):
    tissue = np.random.default_rng(0).integers(0, 200, (64, 96), np.uint8)
    write_image(tmp_path / "slide.png", tissue)
    found = analysis.measure(open_images(tmp_path, tiles=32))
    assert found["total_0"].tolist() == tissue.reshape(2, 32, 3, 32).sum(axis=(1, 3)).ravel().tolist()
    assert found["x"].tolist() == [15.5, 47.5, 79.5] * 2 and "solidity" not in found


def test_cells_among_neighbours_get_no_outline_that_could_mean_two_things():
    y, x = np.indices((64, 64))
    neighbours = np.hypot(np.minimum(y, 63 - y), x - 30) < 14
    neighbours |= np.hypot(y - 30, np.minimum(x, 63 - x)) < 14
    nucleus, cell = (np.hypot(y - 32, x - 32) < radius for radius in (7, 15))
    images = np.stack([np.max([nucleus, level * cell, 0.35 * neighbours], axis=0) for level in (0.2, 0.7)])
    images += np.random.default_rng(0).normal(0, 0.01, images.shape)
    rough = analysis.measure(images, framing="object")["area"]
    assert_allclose(rough, [nucleus.sum(), cell.sum()], rtol=0.2)
    found = analysis.measure(images)
    assert np.isnan([found[name] for name in ("area", "major_axis", "solidity")]).all()
    assert_allclose(found["mean_0"], images.mean(axis=(1, 2)), rtol=1e-6)
    model = rotrbm.RBM(2, n_iter=0, visible="gaussian").fit(images)
    assert np.isnan(analysis.tabulate(model, images).columns["size"]).all()


def test_a_field_of_many_objects_is_not_measured_as_one():
    y, x = np.indices((100, 100))
    field = 1.0 * (np.hypot(y % 20 - 10, x % 20 - 10) < 5)
    assert "major_axis" not in analysis.measure(np.stack([field, field]))


def test_a_stack_of_regions_is_measured_as_scikit_image_does():
    rng = np.random.default_rng(0)
    smooth = ndimage.gaussian_filter(rng.normal(size=(60, 17, 23)), (0, 1.5, 1.5))
    masks, values = smooth > rng.uniform(0, 0.7, (60, 1, 1)), rng.random((60, 17, 23, 2))
    ours = stacked_regions(masks, values)
    assert 0 < np.sum(ours.area == 0) < 30
    for k in np.flatnonzero(ours.area):
        (theirs,) = regionprops(masks[k].astype(int), values[k])
        assert (ours.area[k], ours.solidity[k]) == (theirs.area, theirs.solidity)
        assert_allclose(axes_of(ours.covariance)[k, 1], theirs.axis_major_length, atol=1e-6)
        assert_allclose([*ours.centroid[k], *ours.mean[k]], [*theirs.centroid, *theirs.intensity_mean])


def scenes():
    rng, (y, x) = np.random.default_rng(0), np.indices((64, 64))
    noise, body = rng.normal(size=(64, 64)), oval()
    around = (np.hypot(y, x - 30) < 12) | (np.hypot(y - 63, x) < 20) | (np.hypot(y - 52, x - 50) < 7)
    return {
        "clean": 1.0 * body,
        "dark on light": 0.9 - 0.5 * body + 0.01 * noise,
        "in heavy noise": body + 0.7 * noise,
        "in a dark halo, with blank corners": (np.hypot(y - 31.5, x - 31.5) < 30) * (1.3 * body - 0.3),
        "among faint neighbours": body + 0.3 * around + 0.01 * noise,
        "in colour": np.dstack([0.8 - 0.3 * body, 0.5 + 0.3 * body, 0.5 + 0 * body])
        + 0.01 * noise[..., None],
    }


@pytest.mark.parametrize("name", scenes())
def test_the_object_is_found_without_a_mask(name):
    image, (expected,) = scenes()[name], regionprops(oval().astype(int))
    found = analysis.measure(np.stack([image, np.rot90(image), 0 * image]), framing="object")
    assert_allclose(found["area"], [expected.area, expected.area, 0], rtol=0.1)
    assert_allclose(found["major_axis"][:2], expected.axis_major_length, rtol=0.07)
    assert found["area"][0] == found["area"][1] and np.isnan(found["mean_0"][2])


def test_whole_images_are_measured_at_their_own_resolution_and_depth(tmp_path):
    bodies = [oval((200, 300), (90, 160), (30, 70)), oval()]
    for k, body in enumerate(bodies):
        image = np.where(body, 3000, 10).astype("f4")
        image[tuple(np.argwhere(body).mean(axis=0).astype(int))] = np.nan if k else 3000
        write_image(tmp_path / f"{k}.tif", image)
    found = analysis.measure(read_images(tmp_path, 20))
    assert found["area"].tolist() == [body.sum() for body in bodies]
    assert found["total_0"].tolist() == (3000 * (found["area"] - [0, 1])).tolist()


def test_full_frames_have_intensities_and_no_shape():
    tissue = ndimage.gaussian_filter(np.random.default_rng(0).random((30, 32, 32)), (0, 1, 1))
    found = analysis.measure(tissue)
    assert list(found) == ["id", "area", "total_0", "mean_0", "unit"]
    assert_allclose(found["total_0"], tissue.sum(axis=(1, 2)))


def test_the_object_at_a_point_is_placed_in_its_field(tmp_path):
    bodies = [oval((100, 140), centre) for centre in ((40, 50), (95, 110))]
    write_image(tmp_path / "f.png", (200 * sum(bodies)).astype("u1"))
    (tmp_path / "p.csv").write_text("x,y\n53,38\n110,92\n")
    found = analysis.measure(open_images(tmp_path / "f.png", points=tmp_path / "p.csv", box=48))
    assert found["area"].tolist() == [body.sum() for body in bodies]
    assert_allclose(np.c_[found["y"], found["x"]], [np.argwhere(b).mean(axis=0) for b in bodies], atol=0.006)
    assert (found["object"].tolist(), found["touches_edge"].tolist()) == ([1, 2], [False, True])


def test_measuring_beside_the_table_decodes_nothing_again_and_gives_the_same_sizes(tmp_path, monkeypatch):
    for k in range(3):
        write_image(tmp_path / f"{k}.png", (200 * oval(radii=(6, 10 + 4 * k))).astype("u1"))
    stack = open_images(tmp_path)
    stack.reader.keep_originals()
    images, expected = as_image_set(stack), open_images(tmp_path)[[2, 0, 1, 0]]
    stack[1]
    assert_array_equal(stack[[2, 0, 1, 0]], expected)
    model = rotrbm.RBM(2, n_iter=0).fit(images)
    monkeypatch.delattr(_catalog.Catalog, "_read")
    table, found = tabulate_and_measure(model, images, False)
    assert_array_equal(table.columns["size"], analysis.tabulate(model, images).columns["size"])
    assert_allclose(found["major_axis"], [20, 28, 36], rtol=0.03)
    assert_array_equal(table.columns["size"], found["major_axis"].round(1))


def test_size_is_that_of_the_mask_where_the_image_shows_more(tmp_path):
    body = oval()
    write_image(tmp_path / "images/a.png", (200 * ndimage.binary_dilation(body, iterations=4)).astype("u1"))
    write_image(tmp_path / "masks/a.png", body.astype("u1"))
    model = rotrbm.RBM(2, n_iter=0).fit(np.zeros((2, 16, 16)))
    for images in (fields(tmp_path), fields(tmp_path).load()):
        size = analysis.tabulate(model, images).columns["size"]
        assert size.tolist() == [round(regionprops(body.astype(int))[0].axis_major_length, 1)]


def test_traits_name_what_was_planted_and_nothing_else():
    rng, groups = np.random.default_rng(0), np.repeat(["a", "b", "c", ""], 60)
    columns = {name: rng.normal(10, 1, 240) for name in ("area", "solidity", "mean_DNA", "mean_actin")}
    columns["area"][groups == "a"], columns["area"][groups == ""] = 50 + rng.random(60) / 100, 1e9
    columns["mean_DNA"][groups == "b"] -= 1.2
    columns["solidity"][::7] = np.nan
    columns |= {"major_axis": np.sqrt(columns["area"]), "unit": np.full(240, "µm")}
    traits = Traits(columns | {"touches_edge": groups == "c"}, groups)
    a, b, c = traits.phrases()
    assert a == "larger (area 50 against 10.1 µm²)"  # and not longer, which says the same
    assert "darker in channel DNA" in b and c.startswith("cut by the field's edge (100% of them)")
    # One of three equal groups apart from the rest is 2/3 of the ranks' variance, less 1% for chance.
    assert traits.summary("labels").startswith("The labels differ most in the area: they account for 66%")
    shuffled = Traits(columns, rng.permutation(groups))
    assert shuffled.phrases() == ["no measurement stands out"] * 3
    assert shuffled.summary("labels") == "No single measurement sets the labels apart."


@pytest.mark.slow
def test_the_areas_of_real_nuclei_are_their_masks_own(real_data):
    stack = fields(root := real_data("nuclei"))
    assert len(stack) == 877
    stack = stack[stack.obs["file"].str.endswith("-19.png")]  # a field of each cell line
    found, expected = analysis.measure(stack), {}
    for path in (root / "masks").glob("*-19.png"):
        counts = np.bincount(np.asarray(Image.open(path)).ravel())
        expected |= {f"{path.name}#obj{k}": counts[k] for k in np.flatnonzero(counts)[1:]}
    assert len(expected) == 79 and dict(zip(found["id"], found["area"], strict=True)) == expected
    model = rotrbm.RBM(2, n_iter=0).fit(np.zeros((2, 16, 16)))
    table = analysis.tabulate(model, stack, stack.ids == "ic100_dna-19.png#obj10")
    assert table.columns["size"].tolist() == [118.2]


@pytest.mark.slow
def test_the_size_of_a_real_particle_leaves_out_its_halo(real_data):
    pytest.importorskip("mrcfile")
    stack = open_images(real_data("cryoem"))
    sizes = analysis.tabulate(rotrbm.RBM(2, n_iter=0).fit(stack), stack).columns["size"]
    assert sizes[26] == pytest.approx(47, abs=2) and np.median(sizes) < 60


@pytest.mark.slow
def test_the_total_of_dna_sets_the_phases_of_real_cells_apart(real_data):
    found = analysis.measure(
        open_images(real_data("jurkat"), channel_names="bright,DNA,dark"), slice(0, None, 4)
    )
    assert "differ most in the total of channel DNA" in Traits(found, found["label"]).summary("labels")


def test_tiles_of_a_smaller_level_are_measured_in_the_units_of_the_slide(tmp_path):
    tissue = np.random.default_rng(0).integers(0, 200, (32, 64), np.uint8)
    for name, zoom in (("coarse", 1), ("fine", 4)):
        with tifffile.TiffWriter(tmp_path / f"{name}.ome.tif", ome=True) as file:
            metadata = {"axes": "YX", "PhysicalSizeX": 2 / zoom, "PhysicalSizeY": 2 / zoom}
            file.write(tissue.repeat(zoom, 0).repeat(zoom, 1), subifds=1, metadata=metadata)
            file.write(tissue if zoom > 1 else tissue[::2, ::2], subfiletype=1)
    tiles = open_images(tmp_path / "fine.ome.tif", like=read_images(tmp_path / "coarse.ome.tif", tiles=32))
    assert next(read_fields(tiles, np.arange(2))).downsample == 4
    found = analysis.measure(tiles)
    assert (found["area"].tolist(), found["x"].tolist()) == ([64**2] * 2, [63.5, 191.5])
    assert found["total_0"].tolist() == (16 * tissue.reshape(32, 2, 32).sum(axis=(0, 2))).tolist()


def test_a_set_of_even_images_has_their_means():
    images = np.uint8([50, 100, 150])[:, None, None] * np.ones((24, 24), np.uint8)
    means = analysis.measure(images)["mean_0"]
    assert_allclose(means / means[0], [1, 2, 3], rtol=1e-5)
