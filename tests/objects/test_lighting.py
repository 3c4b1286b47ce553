import numpy as np
import pytest
from numpy.testing import assert_array_equal
from scipy import ndimage

from rotrbm.objects.lighting import Lighting, fill_of, is_transmitted

Y, X = np.indices((160, 200))
SPOTS = ndimage.gaussian_filter(1.0 * (np.hypot(Y % 40 - 20, X % 40 - 20) < 8), 1.5)
SHAPES = {
    "a margin": (Y < 12) | (X > 185),
    "all but a corner": (Y < 130) | (X < 150),
    "a missing frame": (Y < 80) & (X < 100),
    "turned corners": np.abs(Y - 80) + np.abs(X - 100) > 140,
}


def field(background, contrast, noise=0.5):
    values = np.random.default_rng(0).normal(background + contrast * SPOTS, noise)
    return np.clip(np.rint(values), 0, 255).astype("u1")[..., None]


@pytest.mark.parametrize("shape", SHAPES)
@pytest.mark.parametrize(("background", "contrast", "value"), [(3, 90, 0), (3, 90, 255), (248, -150, 255)])
def test_fill_is_found_however_near_the_background_it_lies(shape, background, contrast, value):
    pixels = field(background, contrast)
    pixels[SHAPES[shape]] = value
    assert_array_equal(fill_of(pixels), SHAPES[shape])


@pytest.mark.parametrize(
    ("background", "contrast", "noise"),
    [(-3, 90, 0.5), (0, 90, 2), (1, 90, 0.2), (260, -150, 1), (50, 90, 0)],
)
def test_a_clipped_or_even_background_is_no_fill(background, contrast, noise):
    assert fill_of(field(background, contrast, noise)) is None


def test_objects_and_not_levels_tell_the_light_and_a_black_field_is_never_outvoted():
    shining, stained, blank = field(150, 60, 2), field(150, -60, 2), field(150, 0, 2)
    assert [is_transmitted(pixels) for pixels in (shining, stained, blank)] == [False, True, None]
    lighting = Lighting([stained, stained, shining, blank])
    assert lighting.is_transmitted(shining) and not lighting.is_transmitted(field(3, 90))
