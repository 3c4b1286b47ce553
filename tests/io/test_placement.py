"""A mask that is flipped, turned or shifted is refused, and a true one never is."""

import json
import re

import artefacts
import numpy as np
import pytest
import tifffile
from scipy import ndimage
from skimage.draw import disk, ellipse
from skimage.segmentation import expand_labels

from rotrbm import InputError
from rotrbm.formats import Annotation, Pages, outlines, write_geojson
from rotrbm.io import open_images
from rotrbm.objects.registration import fit_of

SIDE = 128


def misplacement(pixels, labels):
    return fit_of(pixels, labels).fault


def nuclei(seed, count=12):
    """A noisy field of ellipses, and its mask."""
    rng = np.random.default_rng(seed)
    mask = np.zeros((SIDE, SIDE), np.uint8)
    while mask.max() < count:
        pixels = ellipse(*rng.uniform(20, SIDE - 20, 2), *rng.uniform(4, 8, 2), rotation=rng.uniform(0, 3))
        if not expand_labels(mask, 2)[pixels].any():
            mask[pixels] = mask.max() + 1
    field = ndimage.gaussian_filter(150.0 * (mask > 0), 1) + rng.normal(30, 4, mask.shape)
    return field.clip(0, 255).astype(np.uint8), mask


def shifted(mask, right, down):
    return ndimage.shift(mask, (down, right), order=0)


MISTAKES = {
    "flipped top to bottom": np.flipud,
    "flipped left to right": np.fliplr,
    "transposed": np.transpose,
    "turned by 90° anticlockwise": np.rot90,
    "turned by 90° clockwise": lambda mask: np.rot90(mask, -1),
    "turned by 180°": lambda mask: np.rot90(mask, 2),
    "flipped top to bottom and shifted": lambda mask: shifted(mask[::-1], 9, -12),
}


def looks(field):
    """The same objects as several microscopes show them."""
    smooth = ndimage.gaussian_filter(field.astype(float), 1)
    noise = np.random.default_rng(0).normal(0, 1, field.shape)
    return {
        "fluorescent": field[..., None],
        "stained": 250 - field[..., None] * np.array([0.5, 0.9, 0.3]),
        "bright field": (200 - ndimage.gaussian_gradient_magnitude(smooth, 0.7) + noise)[..., None],
        "second channel": np.dstack([noise, field]),
    }


@pytest.mark.parametrize("look", ["fluorescent", "stained", "bright field", "second channel"])
def test_each_mistake_is_named(look):
    field, mask = nuclei(0)
    pixels = looks(field)[look]
    assert misplacement(pixels, mask) is None
    assert [misplacement(pixels, mistake(mask)) for mistake in MISTAKES.values()] == list(MISTAKES)
    for shift in ((7, 0), (-40, 25)):
        fault = misplacement(pixels, shifted(mask, *shift))
        found = re.fullmatch(r"shifted by about (.+) px in x and (.+) px in y", fault).groups()
        assert list(map(int, found)) == pytest.approx(shift, abs=1)


def test_a_shift_is_found_in_a_regular_pattern():
    spot = np.pad(ndimage.distance_transform_edt(np.pad([[0]], 5, constant_values=1)) < 5.5, 7)
    mask, _ = ndimage.label(np.tile(spot, (5, 5)))
    assert misplacement(mask[..., None] > 0, mask) is None
    assert "shifted" in misplacement(mask[..., None] > 0, np.roll(mask, 7, axis=1))


@pytest.mark.parametrize("seed", range(3))
def test_true_masks_pass_however_little_the_image_shows_of_them(seed):
    rng = np.random.default_rng(seed)
    field, mask = nuclei(seed)
    cells = expand_labels(mask, 6)
    loose = np.zeros_like(mask)
    for number, box in enumerate(ndimage.find_objects(cells)[:4], start=1):
        loose[box] = number
    background = np.zeros_like(mask)
    background[disk((9, 9), 6)] = 1
    masks = {
        "one object": mask * (mask == 3),
        "cells": cells,
        "cytoplasm": cells * (mask == 0),
        "confluent cells": expand_labels(mask, SIDE),
        "loose boxes": loose,
        "background": background,
        "chromatic shift": shifted(mask, 2, -2),
    }
    images = looks(field) | {
        "relief": np.gradient(field.astype(float))[0][..., None],
        "faint": rng.normal(field, 300)[..., None],
        "noise": rng.normal(size=(SIDE, SIDE, 1)),
        "blank": np.zeros((SIDE, SIDE, 1)),
        "missing": np.where(field > 100, np.nan, field)[..., None],
    }
    cases = [("fluorescent", name) for name in masks] + [("bright field", "loose boxes")]
    assert [case for case in cases if misplacement(images[case[0]], masks[case[1]])] == []
    assert [name for name, pixels in images.items() if misplacement(pixels, mask)] == []


def save_mask(kind, mask, path):
    path.parent.mkdir(exist_ok=True)
    if kind == "labels":
        tifffile.imwrite(path.with_suffix(".tif"), mask)
    elif kind == "geojson":
        drawn = [Annotation(number, outline) for number, outline in outlines(mask).items()]
        write_geojson(path.with_suffix(".geojson"), drawn, {})
    else:
        roifile = pytest.importorskip("roifile")
        rois = [roifile.ImagejRoi.frompoints(outline[0][0]) for outline in outlines(mask).values()]
        roifile.roiwrite(path.with_suffix(".zip"), rois, mode="w")


@pytest.mark.parametrize("kind", ["labels", "geojson", "rois"])
def test_one_wrong_mask_among_right_ones_is_refused(save, tmp_path, kind):
    for seed in range(3):
        field, mask = nuclei(seed)
        save(f"images/f{seed}.png", field)
        save_mask(kind, mask, tmp_path / f"masks/f{seed}")
    images, masks = tmp_path / "images", tmp_path / "masks"
    assert len(open_images(images, masks=masks)) == 36
    save_mask(kind, mask.T, masks / "f2")
    for options in ({"masks": masks}, {"find": 0, "cell_masks": masks}):
        with pytest.raises(
            InputError, match=r"mask f2\.\w+ does not fit the image f2\.png: it is transposed"
        ):
            open_images(images, **options)


def test_masks_of_other_images_of_the_set_are_refused():
    fields, masks = map(list, zip(*map(nuclei, range(5)), strict=True))
    swapped = [masks[k] for k in (0, 3, 2, 1, 4)]
    for options in ({"masks": swapped}, {"masks": masks, "cell_masks": swapped}):
        with pytest.raises(InputError, match="mask of image3 does not fit it, but fits image1"):
            open_images(fields, **options)
    with pytest.raises(InputError, match="mask of image0#1 does not fit it, but fits image0#0"):
        open_images(np.stack(fields), masks=np.roll(masks, 1, axis=0))
    # Frames of a movie in which the label has bleached still have the objects of the others.
    noise = np.random.default_rng(0).integers(0, 60, (2, SIDE, SIDE), np.uint8)
    assert len(open_images([fields[0]] * 3 + list(noise), masks=[masks[0]] * 5)) == 60


def test_each_page_of_a_stack_is_checked(save):
    fields, masks = map(np.array, zip(*map(nuclei, range(5)), strict=True))
    masks[3] = masks[3, ::-1]
    with pytest.raises(InputError, match=r"a\.npy#3: it is flipped top to bottom"):
        open_images(save("a.npy", fields), masks=save("m.npy", masks))


def test_outlines_for_a_whole_movie_need_fit_only_one_frame(save, tmp_path):
    field, mask = nuclei(0)
    movie = save("a.npy", np.array([np.roll(field, step, axis=1) for step in (-16, -8, 0, 8, 16)]))
    pytest.importorskip("roifile")
    save_mask("rois", mask, tmp_path / "m")
    assert len(open_images(movie, masks=tmp_path / "m.zip")) == 60
    save_mask("rois", mask[::-1], tmp_path / "m")
    with pytest.raises(InputError, match="does not fit"):
        open_images(movie, masks=tmp_path / "m.zip")


def slide(dark=False):
    """Tissue that lies to the right of the middle, and below it."""
    rng = np.random.default_rng(0)
    pixels = rng.normal(240, 1, (256, 384, 3))
    tissue = ellipse(170, 260, 70, 110)
    pixels[tissue] = rng.normal([170, 90, 160], 25, (len(tissue[0]), 3))
    return np.abs(245 * dark - pixels.clip(0, 255)).astype(np.uint8)


def boxes(save, **classes):
    features = []
    for name, box in classes.items():
        left, top, right, bottom = box
        ring = [[left, top], [right, top], [right, bottom], [left, bottom], [left, top]]
        geometry = {"type": "Polygon", "coordinates": [ring]}
        features.append({"type": "Feature", "geometry": geometry, "properties": {"name": name}})
    return save("a.geojson", json.dumps(features))


@pytest.mark.parametrize("dark", [False, True])
@pytest.mark.parametrize("options", [{"tiles": 16}, {}])
def test_regions_that_miss_the_tissue_are_refused(save, dark, options):
    image = save("a.png", slide(dark))
    assert len(
        open_images(image, masks=boxes(save, a=(190, 140, 250, 200), b=(270, 130, 330, 210)), **options)
    )
    with pytest.raises(InputError, match=r"a\.geojson miss the tissue of a\.png: \d+% .* is bare glass"):
        open_images(image, masks=boxes(save, a=(40, 40, 100, 100), b=(120, 30, 180, 110)), **options)


@pytest.mark.parametrize("name", ["vignetting", "gradient", "zero fill", "white fill", "stripes"])
def test_untidy_glass_is_still_glass(save, name):
    image = save("a.png", artefacts.ARTEFACTS[name](slide()))
    assert len(open_images(image, tiles=16, masks=boxes(save, a=(190, 140, 250, 200))))
    with pytest.raises(InputError, match="bare glass"):
        open_images(image, tiles=16, masks=boxes(save, a=(50, 50, 110, 110)))


def test_a_lumen_may_be_outlined_in_a_picture_from_within_a_section(save):
    pixels = np.tile(slide()[130:210, 200:320], (3, 3, 1))
    pixels[40:140, 40:160] = slide()[:100, :120]
    assert len(open_images(save("a.png", pixels), tiles=16, masks=boxes(save, duct=(50, 50, 150, 130))))


def test_a_speck_of_dust_is_no_biopsy(save):
    pixels = slide()
    for y, x in [(68, 68), (84, 84), *np.mgrid[4:250:32, 132:380:32].reshape(2, -1).T]:
        pixels[y - 1 : y + 2, x - 1 : x + 2] = 170, 90, 160
    with pytest.raises(InputError, match="bare glass"):
        open_images(save("a.png", pixels), tiles=16, masks=boxes(save, a=(40, 40, 112, 112)))


@pytest.mark.parametrize(
    "classes",
    [
        {"biopsy": (100, 40, 380, 250)},
        {"tumour": (220, 150, 270, 190), "nothing": (10, 10, 100, 100)},
        {"Background": (10, 10, 80, 80)},
        {"left": (0, 0, 192, 256), "right": (192, 0, 384, 256)},
    ],
)
def test_regions_may_hold_glass_on_purpose(save, classes):
    tiles = open_images(save("a.png", slide()), tiles=16, masks=boxes(save, **classes))
    assert set(tiles.obs["label"]) == set(classes)


@pytest.mark.parametrize("tile", [None, (32, 32)])
def test_a_large_slide_without_a_pyramid_is_only_sampled(save, tmp_path, monkeypatch, tile):
    for name, value in {"_MOST_PIXELS": 10_000, "_SAMPLE_STEP": 48, "_SAMPLE_SIDE": 4}.items():
        monkeypatch.setattr(f"rotrbm.objects.placement.{name}", value)
    tifffile.imwrite(tmp_path / "a.tif", slide(), tile=tile)
    read = []
    region = Pages.region

    def counted(pages, page, top, left, height, width, level=0):
        read.append(height * width)
        return region(pages, page, top, left, height, width, level)

    monkeypatch.setattr(Pages, "region", counted)
    with pytest.raises(InputError, match="bare glass"):
        open_images(tmp_path / "a.tif", tiles=16, masks=boxes(save, tumour=(40, 40, 140, 110)))
    assert 0 < sum(read) < 256 * 384 / 10
