"""Polygons, QuPath's GeoJSON and Fiji's ROIs."""

import gzip
import json
import zipfile

import numpy as np
import pytest
import tifffile
from matplotlib.path import Path as Curve
from numpy.testing import assert_array_equal

from rotrbm import InputError, open_images
from rotrbm.formats import (
    Annotation,
    Hints,
    annotations_on,
    as_objects,
    find_annotations,
    find_files,
    label_image,
    open_file,
    outlines,
    read_annotations,
    write_geojson,
)


def read(path):
    ((_, file),) = find_annotations(path)
    return as_objects(read_annotations(file))


def drawn(annotations, shape):
    return label_image({annotation.number: annotation.outline for annotation in annotations}, shape)


def square(left, top, side):
    return [[left, top], [left + side, top], [left + side, top + side], [left, top + side], [left, top]]


def feature(ring, geometry=(), **properties):
    shape = {"type": "Polygon", "coordinates": [ring], **dict(geometry)}
    return {"type": "Feature", "geometry": shape, "properties": properties}


@pytest.mark.parametrize("seed", range(4))
def test_any_label_image_comes_back_from_geojson(tmp_path, seed):
    """Noise has holes, islands in holes, many parts, and pixels that touch only at a corner."""
    labels = np.random.default_rng(seed).choice([0, 3, 70000], (18, 23), p=[0.25, 0.65, 0.1])
    objects = outlines(labels)
    names = {3: "größer", 70000: ""}
    annotations = [Annotation(number, outline, names[number]) for number, outline in objects.items()]
    write_geojson(tmp_path / "a.geojson", annotations, {"größer": (1, 2, 3)})
    back = read(tmp_path)
    assert_array_equal(drawn(back, labels.shape), labels)
    assert {annotation.number: annotation.label for annotation in back} == names
    assert any(len(part) > 1 for part in objects[3])
    for number, parts in objects.items():
        areas = []
        for position, ring in (pair for part in parts for pair in enumerate(part)):
            assert ring[0].tolist() == ring[-1].tolist()
            assert len(np.unique(ring, axis=0)) == len(ring) - 1  # no ring touches itself
            areas.append((ring[:-1, 0] @ ring[1:, 1] - ring[:-1, 1] @ ring[1:, 0]) / 2)
            assert (areas[-1] > 0) == (position == 0)
        assert sum(areas) == np.sum(labels == number)


def test_geojson_has_the_form_that_qupath_exports(tmp_path):
    (outline,) = outlines(np.array([[0, 0], [0, 1]]), scale=100).values()
    write_geojson(
        tmp_path / "a.geojson", [Annotation(7, outline, "Tumor", z=2)], {"Tumor": (200, 0, 0)}, "annotation"
    )
    written = json.loads((tmp_path / "a.geojson").read_text("utf-8"))
    (ring,) = written["features"][0]["geometry"].pop("coordinates")
    assert sorted(ring[:-1]) == sorted(square(100, 100, 100)[:-1])
    properties = {
        "objectType": "annotation",
        "classification": {"name": "Tumor", "color": [200, 0, 0]},
        "measurements": {"Object number": 7},
    }
    geometry = {"type": "Polygon", "plane": {"c": -1, "z": 2, "t": 0}}
    assert written == {
        "type": "FeatureCollection",
        "generator": "rotrbm",
        "features": [{"type": "Feature", "geometry": geometry, "properties": properties}],
    }


def test_a_pixel_belongs_to_a_polygon_if_its_centre_does():
    rng = np.random.default_rng(0)
    centres = np.dstack(np.meshgrid(np.arange(30), np.arange(20))).reshape(-1, 2) + 0.5
    for ring in rng.uniform(-10, 40, (20, 7, 2)):
        expected = Curve(ring).contains_points(centres).reshape(20, 30)
        assert_array_equal(label_image({1: [[ring]]}, (20, 30)), expected)


def test_what_qupath_exports(save):
    cells = [
        feature(square(2, 2, 3), objectType="cell", classification={"names": ["Tumor", "Positive"]}),
        feature(square(3, 3, 6), objectType="detection", classification={"name": "Stroma"}, name="x"),
    ]
    point = {"type": "Feature", "geometry": {"type": "Point", "coordinates": [1, 1]}, "properties": {}}
    region = feature(square(0, 0, 10), objectType="annotation", childObjects=cells)
    found = read(save("a.geojson", json.dumps([region, point, feature(square(11, 0, 2), name="debris")])))
    assert [(one.number, one.label) for one in found] == [
        (2, "Tumor: Positive"),
        (3, "Stroma"),
        (5, "debris"),
    ]
    assert np.bincount(drawn(found, (10, 14)).ravel())[[2, 3, 5]].tolist() == [9, 32, 4]
    kept = feature(square(0, 0, 2), measurements={"Object number": 9.0})
    edited = [feature(square(4, 4, 2)), kept, kept]
    assert [one.number for one in read(save("a.geojson", json.dumps(edited)))] == [10, 9, 11]
    for content, words in (
        (json.dumps(point), "only points or lines"),
        ("{", "cannot be read"),
        ('{"a": 1}', "no GeoJSON features"),
        (json.dumps(feature([[1, None], [2, 2], [3, 1]])), "not pairs of numbers"),
    ):
        with pytest.raises(InputError, match=rf"a\.geojson.*{words}"):
            read(save("a.geojson", content))


def test_what_fiji_saves(tmp_path):
    roifile = pytest.importorskip("roifile")
    kinds = roifile.ROI_TYPE

    def roi(name, kind, left, top, side, **more):
        return roifile.ImagejRoi(
            name=name, roitype=kind, left=left, top=top, right=left + side, bottom=top + side, **more
        )

    def path(ring):
        return [0, *ring[0], *(value for point in ring[1:-1] for value in (1, *point)), 4]

    frame = np.array(path(square(10, 0, 6)) + path(square(12, 2, 2)), np.float32)
    smoothed = roifile.ImagejRoi.frompoints([[40, 30], [30, 40], [20, 30], [30, 20]], name="round")
    smoothed.options |= roifile.ROI_OPTIONS.SPLINE_FIT
    rois = [
        roi("0002-0003", kinds.RECT, 1, 2, 3),
        roi("mitotic", kinds.OVAL, 0, 10, 10),
        roi("mitotic", kinds.RECT, 10, 0, 6, multi_coordinates=frame, shape_roi_size=len(frame)),
        roi("scale bar", kinds.LINE, 0, 0, 5),
        smoothed,
    ]
    roifile.roiwrite(tmp_path / "RoiSet.zip", rois, name=list("abcde"))
    found = read(tmp_path / "RoiSet.zip")
    assert [one.label for one in found] == ["", "mitotic", "mitotic", "round"]
    labels = drawn(found, (45, 45))
    assert np.bincount(labels.ravel())[1:4].tolist() == [9, 80, 32]
    assert np.sum(labels == 5) == pytest.approx(np.pi * 100, rel=0.05)
    assert_array_equal(labels[2:5, 1:4], 1)
    rois[1].tofile(tmp_path / "one.roi")
    assert drawn(read(tmp_path / "one.roi"), (45, 45)).sum() == 80


def test_annotations_are_named_after_their_images(save, tmp_path):
    for name in (
        "a.geojson",
        "b.tif.geojson",
        "c_RoiSet.zip",
        "d/RoiSet.zip",
        "e_rois.zip",
        "f.png",
        "g.zip",
    ):
        save(name, b"")
    assert [stem for stem, _ in find_annotations(tmp_path)] == list("abcde")


def test_each_annotation_lies_on_its_own_page(tmp_path):
    tifffile.imwrite(tmp_path / "a.tif", np.zeros((2, 3, 2, 8, 8), np.uint8), imagej=True)
    outline = [[np.array(square(1, 1, 2), float)]]

    def pages_of(outline=outline, project=None, **place):
        image = open_file(find_files(tmp_path)[0], Hints(project=project))
        found = annotations_on("a.roi", [Annotation(1, outline, **place)], image)
        return [page for page, annotations in enumerate(found) if annotations]

    assert pages_of() == list(range(6))
    assert pages_of(z=1, time=1) == pages_of(plane=9) == [4]
    assert pages_of(time=0) == [0, 1, 2]
    assert pages_of(z=2, time=1, project="max") == [1]
    for wrong in ({"z": 3}, {"outline": [[outline[0][0] + 7]]}):
        with pytest.raises(InputError, match=r"Object 1 of a\.roi lies outside a\.tif"):
            pages_of(**wrong)


def rois(tmp_path, entries):
    """A set of ROIs, from each entry's name and the fields in which its ROI differs from a square."""
    roifile = pytest.importorskip("roifile")
    with zipfile.ZipFile(tmp_path / "a_RoiSet.zip", "w") as archive:
        for stem, fields in entries.items():
            fields = {"roitype": roifile.ROI_TYPE.RECT, "right": 20, "bottom": 20, **fields}
            if "path" in fields:
                path = np.array(fields.pop("path"), np.float32)
                fields |= {"multi_coordinates": path, "shape_roi_size": len(path)}
            archive.writestr(f"{stem}.roi", roifile.ImagejRoi(**fields).tobytes())
    return read(tmp_path / "a_RoiSet.zip")


def areas(annotations, side=80):
    return np.bincount(drawn(annotations, (side, side)).ravel())[1:].tolist()


def test_a_composite_whose_hole_comes_first_hides_nothing(tmp_path):
    hole = [0, 50, 50, 1, 50, 54, 1, 54, 54, 1, 54, 50, 4]
    outer = [0, 0, 0, 1, 0, 60, 1, 60, 60, 1, 60, 0, 4]
    found = rois(tmp_path, {"stroma": {"path": hole + outer}, "tumour": {}})
    assert areas(found) == [3600 - 16 - 400, 400]


def test_a_composite_whose_first_part_is_off_the_image_is_still_on_it(tmp_path, save):
    parts = [0, -9, 0, 1, -5, 0, 1, -5, 4, 4, 0, 2, 2, 1, 8, 2, 1, 8, 8, 1, 2, 8, 4]
    rois(tmp_path, {"a": {"path": parts}})
    assert len(open_images(save("a.png", np.zeros((12, 12), np.uint8)), masks=tmp_path)) == 1


def test_the_curves_of_a_composite(tmp_path):
    """Under a parabola lies 2/3 of its box, and under this cubic arch 3/5 of the box of its controls."""
    parabola = [0, 0, 0, 2, 30, 120, 60, 0, 4]
    arch = [0, 0, 0, 3, 0, 80, 60, 80, 60, 0, 4]
    assert areas(rois(tmp_path, {"a": {"path": parabola}})) == [pytest.approx(2400, abs=8)]
    assert areas(rois(tmp_path, {"a": {"path": arch}})) == [pytest.approx(2880, abs=8)]
    with pytest.raises(InputError, match=r"RoiSet\.zip.*damaged"):
        rois(tmp_path, {"a": {"path": [0, 0, 0, 7, 1, 1]}})


@pytest.mark.parametrize(("width", "corner", "area"), [(20, 20, 316), (20, 99, 316), (50, 20, 916)])
def test_a_rounded_rectangle_has_imagejs_area(tmp_path, width, corner, area):
    assert areas(rois(tmp_path, {"a": {"right": width, "rounded_rect_arc_size": corner}})) == [area]


def test_a_caption_is_no_object(tmp_path):
    roifile = pytest.importorskip("roifile")
    caption = {"subtype": roifile.ROI_SUBTYPE.TEXT, "text": "10 µm", "text_name": "Arial", "version": 228}
    assert [one.label for one in rois(tmp_path, {"bar": caption, "cell": {}})] == ["cell"]


def test_rois_keep_the_names_that_they_store(tmp_path):
    named = {name: {"name": name} for name in ("type-1", "type-2", "MCF-7", "1", "0012-0345", "0012-0345-1")}
    repeated = {"cell-1": {"name": "cell"}, "cell": {"name": "cell"}}
    unnamed = {"old-1": {}, "old": {}, "HT-29": {}}
    labels = [one.label for one in rois(tmp_path, named | repeated | unnamed)]
    assert labels == ["type-1", "type-2", "MCF-7", "1", "", "", "cell", "cell", "old", "old", "HT-29"]


def test_an_automatic_name_gives_the_slice_where_nothing_else_does(tmp_path):
    found = rois(tmp_path, {"0003-0010-0010": {}, "0003-0010-0011": {"position": 2}, "0003-0010": {}})
    assert [one.plane for one in found] == [2, 1, None]


def test_a_region_is_an_annotation_with_a_detection_inside_it_on_its_own_plane(save):
    cell = feature(square(12, 12, 4), objectType="detection")
    above = feature(square(10, 10, 8), {"plane": {"c": -1, "z": 1, "t": 0}}, objectType="annotation")
    beside = feature([[0, 0], [20, 0], [20, 5], [5, 5], [5, 20], [0, 20]], objectType="annotation")
    around = feature(square(10, 10, 8), objectType="annotation")
    found = read(save("a.geojson", json.dumps([cell, above, beside, around])))
    assert [one.number for one in found] == [1, 2, 3]


def test_objects_of_one_number_on_two_planes_both_stay_in_a_projection(save, tmp_path):
    tifffile.imwrite(
        tmp_path / "a.tif", np.ones((2, 40, 40), np.uint8), imagej=True, metadata={"axes": "ZYX"}
    )
    numbered = {"measurements": {"Object number": 1}}
    cells = [feature(square(4 + 20 * z, 4, 8), {"plane": {"z": z}}, **numbered) for z in (0, 1)]
    masks = save("a.geojson", json.dumps(cells))
    assert open_images(tmp_path / "a.tif", masks=masks).obs["object"].tolist() == [1, 1]
    projected = open_images(tmp_path / "a.tif", masks=masks, project="max")
    assert projected.obs[["object", "x"]].to_numpy().tolist() == [[1, 7.5], [2, 27.5]]


def test_cells_take_no_tiles_from_the_annotation_around_them(save):
    image = save("a.png", np.random.default_rng(0).integers(0, 255, (48, 64), np.uint8))
    features = [
        feature(square(0, 0, 48), objectType="annotation", classification={"name": "tumour"}),
        feature(square(4, 4, 8), objectType="cell", classification={"name": "positive"}),
        feature(square(16, 16, 16), objectType="detection"),
        feature(square(32, 32, 16), objectType="tile", classification={"name": "necrosis"}),
    ]
    tiles = open_images(image, tiles=16, masks=save("a.geojson", json.dumps(features)))
    assert tiles.obs["label"].tolist() == ["tumour"] * 8 + ["necrosis"]


def test_a_measurement_that_qupath_could_not_make(save):
    cell = feature(square(1, 1, 3), measurements={"OD": np.nan, "Ratio": np.inf, "Object number": np.nan})
    assert areas(read(save("a.geojson", "\ufeff" + json.dumps(cell)))) == [9]


@pytest.mark.parametrize("name", ["a.geojson.gz", "a.png.geojson.zip", "a.zip"])
def test_qupaths_compressed_exports(save, tmp_path, name):
    image = save("images/a.png", np.zeros((8, 8), np.uint8))
    content = json.dumps(feature(square(1, 1, 3), name="Tumor")).encode()
    export = save(f"masks/{name}", gzip.compress(content))
    if name.endswith(".zip"):
        with zipfile.ZipFile(export, "w") as archive:
            archive.writestr("a.geojson", content)
    for masks in (export.parent, export):
        assert open_images(image, masks=masks).obs["label"].tolist() == ["Tumor"]
    export.write_bytes(export.read_bytes()[:30])
    with pytest.raises(InputError, match=name):
        open_images(image, masks=export)
