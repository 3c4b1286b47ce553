"""The two views: one keeps an object's place, size and brightness, and the other takes them out."""

import numpy as np
import pytest
from numpy.testing import assert_allclose
from samples import blobs, flowers
from scipy import ndimage
from sklearn.metrics import pairwise_distances_argmin

import rotrbm
from rotrbm import InvariantEncoder
from rotrbm.estimators import columns_of, network_of
from rotrbm.geometry.frame import centred_grid, disc

pytestmark = pytest.mark.slow


def fitted(images, **settings):
    return InvariantEncoder(random_state=0, **settings).fit(images)


def view(model, images, *branches):
    """Some branches' features alone, at unit length."""
    features = model.transform(images)
    chosen = np.hstack([features[:, columns_of(model)[name]] for name in branches])
    return chosen / np.linalg.norm(chosen, axis=1, keepdims=True)


def nearest_neighbour_accuracy(change, **settings):
    """In the object view."""
    (train, known), (test, truth) = flowers(), flowers(seed=1)
    model = fitted(change(train), **settings)
    nearest = pairwise_distances_argmin(*(view(model, change(x), "shape") for x in (test, train)))
    return np.mean(known[nearest] == truth)


def test_polarity_offset_and_contrast_do_not_matter():
    X, _ = flowers()
    bright, dark = fitted(X), fitted(900 - 2000 * X)
    assert bright.describe_preparation().startswith("bright objects")
    assert dark.describe_preparation() == (
        "dark objects, left in place in one view and centred in the other, "
        "sizes kept in one view and taken out in the other"
    )
    first, second = bright._codes(X), dark._codes(900 - 2000 * X)
    assert_allclose(first @ first.T, second @ second.T, atol=0.02)


def test_centring_and_scaling_pay_and_can_be_turned_off():
    assert nearest_neighbour_accuracy(lambda x: x) == 1
    assert nearest_neighbour_accuracy(lambda x: x, centre=False, rescale=False) < 1


CHANGES = {
    "place": lambda x: np.roll(x, 7, axis=1),
    "size": lambda x: ndimage.zoom(x, (1, 1.5, 1.5), order=1)[:, 12:60, 12:60],
    "brightness": lambda x: 0.6 * x,
}


@pytest.fixture(scope="module")
def varied():
    """An encoder of shapes that differ in all three."""
    return fitted(flowers()[0] * np.linspace(0.3, 1, 60, dtype=np.float32)[:, None, None])


@pytest.mark.parametrize("name", CHANGES)
def test_one_view_keeps_what_the_other_takes_out(varied, name):
    X = 0.8 * flowers(12, seed=1, shift=1, sizes=(6, 7))[0]

    def moved(*branches):
        difference = view(varied, CHANGES[name](X), *branches) - view(varied, X, *branches)
        return np.median(np.linalg.norm(difference, axis=1))

    assert moved("frame_patch", "frame_shape") > 1.5 * moved("shape")
    assert moved("shape") < 0.8  # different shapes are about 1.4 apart


def test_what_the_user_knows_applies_to_both_views():
    X = flowers(24)[0]
    model = fitted(X, centre=True, rescale=True, measurements=False)
    assert model.describe_preparation() == "bright objects, centred on the centroid, scaled to one size"
    centred = flowers(6, seed=1, shift=1)[0]
    assert_allclose(model.transform(CHANGES["place"](centred)), model.transform(centred), atol=0.01)
    assert "not moved, sizes kept" in fitted(X, centre=False, rescale=False).describe_preparation()
    assert_allclose(fitted(X, framing="frame").prepare(X), X, atol=1e-5)


def test_noise_and_changing_backgrounds_are_survived():
    rng = np.random.default_rng(0)

    def spoil(x):
        return x + rng.normal(0, 0.4, x.shape) + rng.uniform(-3, 3, (len(x), 1, 1))

    said = fitted(spoil(flowers()[0])).describe_preparation()
    assert all(words in said for words in ("bright objects", "noise smoothed"))
    assert nearest_neighbour_accuracy(spoil) > 0.85


def test_a_background_that_drifts_after_the_fit_is_still_taken_off(varied):
    X = 0.7 * flowers(12, seed=1)[0]
    assert_allclose(varied.transform(X + 0.1), varied.transform(X), atol=1e-3)


def test_objects_are_found_on_a_sloping_background():
    def light(x):
        directions = np.exp(2j * np.pi * np.random.default_rng(0).random((len(x), 1, 1)))
        return 1 - 0.5 * x + (centred_grid(48) * directions).real / 150

    assert fitted(light(flowers()[0])).describe_preparation().startswith("dark objects")
    assert nearest_neighbour_accuracy(light) > 0.9


def test_one_hot_pixel_does_not_set_the_polarity():
    X = 1 - flowers()[0]
    X[0, 20, 20] = 500
    assert fitted(X).describe_preparation().startswith("dark objects")


def test_neighbours_do_not_pull_centred_objects_away():
    directions = np.exp(2j * np.pi * np.random.default_rng(0).random((60, 1, 1)))
    crowded = flowers(shift=0.5, sizes=(7, 9))[0] + (np.abs(centred_grid(48) - 23 * directions) < 7)
    windows = network_of(fitted(crowded)).windows(np.float32(crowded)[..., None])
    assert np.abs(windows[:, :2] - 23.5).max() < 1.5


def test_a_channel_of_noise_does_not_blur_the_others():
    X = flowers()[0]
    noisy = np.stack([X, np.random.default_rng(0).normal(size=X.shape)], axis=3)
    assert fitted(noisy).preparation_["blur"] == 0.6


@pytest.mark.filterwarnings("ignore:.*unlike")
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


def test_prepare_centres_and_scales_in_the_images_own_intensities():
    X = 7 - 2 * flowers()[0]
    framed = fitted(X).prepare(X, 40)
    assert (framed.shape, framed.min(), framed.max()) == ((60, 40, 40), 5, 7)
    ink = (7 - framed) / 2
    assert np.abs((ink * centred_grid(40)).sum(axis=(1, 2)) / ink.sum(axis=(1, 2))).max() < 0.7
    assert ink.sum(axis=(1, 2)).std() < 0.15 * ink.sum(axis=(1, 2)).mean()


def test_textures_and_wafers_have_no_object_to_report():
    wafers = disc(32) * np.where(np.random.default_rng(0).random((30, 32, 32)) < 0.1, 1, 0.5)
    for images in (blobs(30, 32), wafers):
        assert fitted(images).preparation_["full_frame"]
    assert not fitted(wafers, framing="object").preparation_["full_frame"]
    assert fitted(flowers(20)[0], polarity="dark").preparation_["gain"][0] < 0


def test_many_scattered_things_are_not_dropped_as_strays():
    spots = sum(np.abs(centred_grid(48) - 15 * 1j**k) < 2 for k in range(4)) + (np.abs(centred_grid(48)) < 2)
    X = np.float32(spots * (0.5 + blobs(12, 48) / 4))
    model = fitted(X, centre=False, rescale=False)
    assert_allclose(model.prepare(X), X, atol=1e-4)


@pytest.mark.parametrize(
    ("name", "words", "full_frame"),
    [("plankton", "dark objects", False), ("mpeg7", "bright objects", False), ("kather", "", True)],
)
def test_what_is_said_of_real_images(real_data, name, words, full_frame):
    stack = rotrbm.open_images(real_data(name), size=48)
    model = fitted(stack[:: len(stack) // 60])
    assert model.describe_preparation().startswith(words)
    assert model.preparation_["full_frame"] == full_frame


def test_separate_dyes_give_the_measurements_more_weight_than_one_stain():
    X = flowers()[0]
    noise = np.random.default_rng(0).normal(0, 0.01, X.shape)
    stain = fitted(np.stack([X, 0.5 * X, noise], axis=3))
    dyes = fitted(np.stack([X, blobs(len(X), X.shape[1]), blobs(len(X), X.shape[1])[::-1]], axis=3))
    assert stain.layers_["shares"][-1] < 0.15 and dyes.layers_["shares"][-1] > 0.3
