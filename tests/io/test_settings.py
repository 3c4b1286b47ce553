"""What is decided at fit time, and how it is applied to new images."""

import json
from types import SimpleNamespace

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal

from rotrbm import InputError
from rotrbm.io import ReadingWarning, Settings, read_images


@pytest.fixture
def ramp():
    return np.linspace(0, 1, 5 * 64).reshape(5, 8, 8)


@pytest.mark.parametrize(
    ("dtype", "low", "high", "expected"),
    [
        ("uint16", 100, 3000, (0, 4095)),
        ("uint16", 0, 40000, (0, 65535)),
        ("uint8", 0, 1, (0, 1)),
        ("uint8", 0, 90, (0, 255)),
        ("int16", -1000, 3000, (-1000, 3000)),
        ("int32", 0, 10**6, (0, 2**20 - 1)),
        ("float32", 0.25, 0.5, (0, 1)),
        ("float64", -3, 5, (-3, 5)),
        ("float64", 1e-9, 2e-9, (1e-9, 2e-9)),
        ("float64", 1e9 + 0.5, 1e9 + 2, (1e9 + 0.5, 1e9 + 2)),
    ],
)
def test_intensity_range(save, ramp, dtype, low, high, expected):
    array = (low + ramp * (high - low)).astype(dtype)
    data = read_images(save("a.npy", array))
    assert data.settings.intensity[dtype] == pytest.approx(expected, rel=1e-12)
    assert_allclose(data.images, (array.astype(float) - expected[0]) / (expected[1] - expected[0]), atol=1e-6)


def test_one_wild_value_does_not_flatten_float_data(save):
    array = np.random.default_rng(0).normal(size=(50, 16, 16)).astype(np.float32)
    array[3, 4, 5] = 1e20
    assert read_images(save("a.npy", array)).images.std() > 0.05


def test_nan_borders_take_the_background(save):
    image = np.pad(np.pad(np.full((2, 2), 7.5), 2, constant_values=-2.5), 2, constant_values=np.nan)
    image[0, 0] = np.inf
    assert_array_equal(read_images(save("a.npy", image)).images[0], image == 7.5)


def test_colour_stays_unless_grey_is_asked_for(save, tmp_path, picture):
    grey = picture[:, :20]
    colour = np.dstack([grey, grey.T, 255 - grey])
    save("colour.png", colour)
    save("grey.png", grey)
    assert_allclose(read_images(tmp_path).images * 255, [colour, np.dstack([grey] * 3)], atol=1e-4)
    assert_allclose(
        read_images(tmp_path, grey=True).images * 255, [colour @ [0.299, 0.587, 0.114], grey], atol=1e-4
    )
    save("two.npy", np.dstack([picture] * 2))
    with pytest.raises(InputError, match=r"has 3 channels and .* has 1.*--grey"):
        read_images(tmp_path)


def test_like_reads_an_image_as_in_training_whatever_comes_with_it(save, tmp_path, picture):
    save("train/bright.png", picture.astype(np.uint16) * 16)
    dim = save("train/dim.png", picture[:15].astype(np.uint16) * 2)
    train = read_images(tmp_path / "train", 12, crop=24)
    stored = json.loads(json.dumps(train.settings.to_dict()))
    assert stored == train.settings.to_dict()
    assert Settings.from_dict(stored) == train.settings
    for like in (train.settings, SimpleNamespace(reading_=stored)):
        assert_array_equal(read_images(dim, like=like).images[0], train.images[1])
    as_floats = save("dim.tif", picture[:15] * np.float32(2))
    assert_array_equal(read_images(as_floats, like=train.settings).images[0], train.images[1])
    with pytest.raises(InputError, match="differs from the training images' size, 12"):
        read_images(dim, 20, like=train.settings)


@pytest.mark.parametrize("shape", [(10, 10), (20, 27)])
def test_like_a_model_fitted_on_arrays(save, picture, shape):
    data = read_images(save("a.png", picture), like=SimpleNamespace(image_shape_=shape))
    assert data.images.shape == (1, *shape)
    with pytest.raises(InputError, match="fit the model first"):
        read_images(save("a.png", picture), like=SimpleNamespace())


def test_images_unlike_the_training_images_are_never_misread_in_silence(save, picture):
    twelve = Settings(8, intensity={"uint16": (0, 4095)})
    wide = picture.astype(np.uint16)
    with pytest.raises(InputError, match=r"a\.png.*0 to 65535.*expect 0 to 4095.*--intensity"):
        read_images(save("a.png", wide * 257), like=twelve)
    assert read_images(save("a.png", wide * 257), like=twelve, intensity=(0, 65535)).images.max() < 1
    with pytest.warns(ReadingWarning, match="clipped"):
        read_images(save("a.png", wide * 24), like=twelve)
    bright = read_images(save("a.png", wide * 16 + 3))
    assert read_images(save("a.png", wide * 4), like=bright).images.max() < 0.3
    for pixels, words in ((wide, "0 to 255, and the settings expect 0 to 4095"), (picture, "deeper")):
        with pytest.raises(InputError, match=words):
            read_images(save("a.png", pixels), like=bright)
    with pytest.warns(ReadingWarning, match="in colour"):
        read_images(save("a.png", np.dstack([picture, 255 - picture, picture])), like=Settings(8))
    with pytest.raises(InputError, match="is grey"):
        read_images(save("a.png", picture), like=Settings(8, channels=3))
    with pytest.raises(InputError, match=r"a\.png has 1 channel, and the settings are for 2"):
        read_images(save("a.png", picture), like=Settings(8, channels=2))


def test_describe_and_foreign_settings():
    settings = Settings(64, crop=100, intensity={"uint16": (0, 4095)}, background=(1.0,))
    assert settings.describe() == (
        "Images are cropped to the central 100 px, read in grey at 64 × 64 px, "
        "with values 0 to 4095 scaled to [0, 1], on a white background."
    )
    with pytest.raises(InputError, match="upgrade"):
        Settings.from_dict(settings.to_dict() | {"gamma": 2})
    with pytest.raises(InputError, match="damaged"):
        Settings.from_dict({"crop": 3})
