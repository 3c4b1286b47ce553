"""The artefacts that benchmarks and tests lay over images."""

import numpy as np
import pytest
from artefacts import ARTEFACTS
from numpy.testing import assert_array_equal
from samples import blobs


@pytest.mark.parametrize("name", ARTEFACTS)
def test_an_artefact_is_seeded_and_keeps_the_kind_of_image(name):
    picture = blobs(1, 96, 3)[0, :80] + 0.1
    for image in (picture, np.uint8(255 - 200 * picture), np.uint16(3000 * picture[..., 0])):
        before = image.copy()
        spoiled = ARTEFACTS[name](image, 1)
        assert (spoiled.shape, spoiled.dtype) == (image.shape, image.dtype)
        assert (spoiled != image).any()
        assert_array_equal(ARTEFACTS[name](image, 1), spoiled)
        assert_array_equal(image, before)
