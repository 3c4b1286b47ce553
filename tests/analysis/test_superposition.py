import numpy as np
import pandas as pd
import pytest
from analysis.shapes import degrees_apart, draw, fitted
from matplotlib.figure import Figure
from scipy import ndimage

import rotrbm
from rotrbm import analysis, plot
from rotrbm.io import Original, open_images


def superimposed(originals, found):
    mirrored = found.get("mirrored", np.zeros(len(originals), bool))
    rows = zip(originals, found["angle"], mirrored, found["shift_x"], found["shift_y"], strict=True)
    return np.stack(
        [analysis.upright(one, angle, flip, shift=shift, expand=False) for one, angle, flip, *shift in rows]
    ).astype(float)


def likeness(images):
    """The share of the images' energy that their mean keeps."""
    return np.square(images.mean(axis=0)).sum() / np.square(images).sum(axis=(1, 2)).mean()


def scattered(count=12):
    """Copies of one shape, turned, moved and every other one mirrored."""
    rng, shape = np.random.default_rng(0), np.pad(draw("hook", 0, 22), 5) / 255
    turned = [ndimage.rotate(shape[:, :: 1 - 2 * (k % 2)], 31 * k, reshape=False) for k in range(count)]
    return np.stack([ndimage.shift(image, rng.uniform(-4, 4, 2)) for image in turned]).clip(0, 1)


@pytest.mark.parametrize("name", ["encoder", "iri"])
@pytest.mark.slow
def test_copies_of_a_shape_superimpose_even_across_clusters(name):
    images = scattered()
    found = analysis.superimpose(fitted(name), images, n_clusters=2)
    results = superimposed([Original(image, np.array(0.0), False) for image in images], found)
    assert set(found["cluster"]) == {0, 1} and likeness(results) > 0.98 > 0.6 > likeness(images)
    assert np.abs(np.array([ndimage.center_of_mass(image) for image in results]) - 15.5).max() < 0.7
    assert found["mirrored"][0] != found["mirrored"][1]
    assert degrees_apart(found["angle"][::2] - found["angle"][0], 62 * np.arange(6)).max() < 1.5


@pytest.mark.parametrize("angle", [0, 90, 200, 310])
def test_upright_shifts_before_it_turns(angle):
    image = np.zeros((21, 31))
    image[6, 20] = 1
    moved = analysis.upright(Original(image, np.array(0.0), False), angle, True, shift=(-5, 4), side=15)
    assert moved.shape == (15, 15) and moved[7, 7] == pytest.approx(1)


def test_the_picture_of_a_search_can_be_centred():
    images = scattered(4)
    results = [pd.DataFrame({"row": np.arange(1, 4)})]
    sheet = plot.neighbours(images, images[:1], results, centre=True, ax=Figure().subplots()).images[0]
    tiles = [sheet.get_array()[:, 67 * k : 67 * k + 64, 0] for k in range(4)]
    assert np.abs(np.array([ndimage.center_of_mass(tile) for tile in tiles]) - 31.5).max() < 1.5


@pytest.mark.slow
def test_real_class_averages_give_sharp_means(real_data):
    pytest.importorskip("mrcfile")
    stack = open_images(real_data("cryoem"), 48)
    found = analysis.superimpose(rotrbm.InvariantEncoder(random_state=0).fit(stack), stack, n_clusters=8)
    results = superimposed([stack.original(row) for row in range(len(stack))], found)
    assert np.median([likeness(results[found["cluster"] == k]) for k in range(8)]) > 0.8
