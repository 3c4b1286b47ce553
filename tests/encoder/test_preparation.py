"""What is decided about images at fit time, and that it makes place, size and contrast not matter."""

import numpy as np
import pytest
from numpy.testing import assert_allclose
from samples import blobs, flowers
from sklearn.metrics import pairwise_distances_argmin

import rotrbm
from rotrbm import InvariantEncoder
from rotrbm.geometry.frame import centred_grid, disc


def fitted(images, **settings):
    return InvariantEncoder(random_state=0, **settings).fit(images)


def nearest_neighbour_accuracy(change, **settings):
    (train, known), (test, truth) = flowers(), flowers(seed=1)
    model = fitted(change(train), **settings)
    nearest = pairwise_distances_argmin(model.transform(change(test)), model.transform(change(train)))
    return np.mean(known[nearest] == truth)


def test_polarity_offset_and_contrast_do_not_matter():
    X, _ = flowers()
    bright, dark = fitted(X), fitted(900 - 2000 * X)
    assert bright.describe_preparation().startswith("bright objects")
    assert (
        dark.describe_preparation()
        == "dark objects, the background taken off, centred on the centroid, scaled to one size"
    )
    first, second = bright.transform(X), dark.transform(900 - 2000 * X)
    assert_allclose(first @ first.T, second @ second.T, atol=0.02)


def test_centring_and_scaling_pay_and_can_be_turned_off():
    assert nearest_neighbour_accuracy(lambda x: x) == 1
    assert nearest_neighbour_accuracy(lambda x: x, centre=False, rescale=False) < 1


def test_noise_and_changing_backgrounds_are_survived():
    rng = np.random.default_rng(0)

    def spoil(x):
        return x + rng.normal(0, 0.4, x.shape) + rng.uniform(-3, 3, (len(x), 1, 1))

    said = fitted(spoil(flowers()[0])).describe_preparation()
    assert all(words in said for words in ("bright objects", "noise smoothed"))
    assert nearest_neighbour_accuracy(spoil) > 0.9


def test_a_background_that_drifts_after_the_fit_is_still_taken_off():
    X = flowers()[0]
    model = fitted(X)
    assert_allclose(model.transform(X + 0.2), model.transform(X), atol=1e-3)


def test_a_sloping_background_is_taken_off():
    def light(x):
        directions = np.exp(2j * np.pi * np.random.default_rng(0).random((len(x), 1, 1)))
        return 1 - 0.5 * x + (centred_grid(48) * directions).real / 150

    assert fitted(light(flowers()[0])).describe_preparation().startswith("dark objects, a sloping background")
    assert nearest_neighbour_accuracy(light) == 1


def test_one_hot_pixel_does_not_set_the_polarity():
    X = 1 - flowers()[0]
    X[0, 20, 20] = 500
    assert fitted(X).describe_preparation().startswith("dark objects")


def test_neighbours_do_not_pull_centred_objects_away():
    directions = np.exp(2j * np.pi * np.random.default_rng(0).random((60, 1, 1)))
    crowded = flowers(shift=0.5, sizes=(7, 9))[0] + (np.abs(centred_grid(48) - 23 * directions) < 7)
    assert "not moved, sizes kept" in fitted(crowded).describe_preparation()
    assert "not moved, sizes kept" in fitted(flowers()[0], centre=False).describe_preparation()


def test_a_channel_of_noise_does_not_blur_the_others():
    X = flowers()[0]
    noisy = np.stack([X, np.random.default_rng(0).normal(size=X.shape)], axis=3)
    assert fitted(noisy).preparation_["blur"] == 0.6


def test_another_intensity_scale_is_pointed_out():
    X = np.rint(255 * flowers()[0]).astype(np.uint8)
    model = fitted(X)
    for other in (X.astype(np.float32), X / 25_500):
        with pytest.warns(UserWarning, match="another intensity scale"):
            model.transform(other)


def test_a_pale_image_is_not_on_another_intensity_scale(recwarn):
    X = np.rint(255 * flowers()[0]).astype(np.uint8)
    fitted(X).transform(240 + X[:1] // 30)
    assert not any("intensity scale" in str(warning.message) for warning in recwarn)


def test_align_keeps_objects_that_are_off_centre():
    X = flowers(shift=15, sizes=(4, 6))[0]
    assert_allclose(fitted(X).align(X).sum(axis=(1, 2)), X.sum(axis=(1, 2)), rtol=0.05)


def test_each_channel_has_its_own_polarity_and_scale():
    assert nearest_neighbour_accuracy(lambda x: np.stack([x, 5 - 100 * x, 0 * x], axis=3)) == 1


def test_a_set_that_is_already_framed_is_not_moved():
    assert "not moved, sizes kept" in fitted(flowers(shift=1, sizes=(10, 12))[0]).describe_preparation()


def test_prepare_centres_and_scales_in_the_images_own_intensities():
    X = 7 - 2 * flowers()[0]
    framed = fitted(X).prepare(X, 40)
    assert (framed.shape, framed.min(), framed.max()) == ((60, 40, 40), 5, 7)
    ink = (7 - framed) / 2
    assert np.abs((ink * centred_grid(40)).sum(axis=(1, 2)) / ink.sum(axis=(1, 2))).max() < 0.7
    assert ink.sum(axis=(1, 2)).std() < 0.15 * ink.sum(axis=(1, 2)).mean()


def test_textures_and_wafers_are_left_in_place():
    wafers = disc(32) * np.where(np.random.default_rng(0).random((30, 32, 32)) < 0.1, 1, 0.5)
    for images, one_sided in ((blobs(30, 32), False), (wafers, True)):
        preparation = fitted(images).preparation_
        assert (preparation["full_frame"], preparation["centre"], preparation["one_sided"]) == (
            True,
            False,
            one_sided,
        )
    assert not fitted(wafers, framing="object").preparation_["full_frame"]
    assert fitted(flowers()[0], polarity="dark").preparation_["gain"][0] < 0


@pytest.mark.parametrize(
    ("name", "words"),
    [("plankton", "dark objects"), ("mpeg7", "bright objects"), ("wafers", "full-frame")],
)
def test_decisions_on_real_images(real_data, name, words):
    stack = rotrbm.open_images(real_data(name), size=48)
    assert fitted(stack[:: len(stack) // 60]).describe_preparation().startswith(words)
