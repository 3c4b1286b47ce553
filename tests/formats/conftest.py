import warnings

import numpy as np
import pytest
from PIL import Image

from rotrbm.io import ReadingWarning


@pytest.fixture
def picture():
    """An oblong 8-bit picture with no symmetry, which spans the whole range."""
    pixels = np.random.default_rng(0).integers(0, 256, (20, 27), np.uint8)
    pixels[0, :2] = 0, 255
    return pixels


@pytest.fixture
def save(tmp_path):
    """``save("a/b.png", pixels)`` writes a file under ``tmp_path`` and returns its path."""

    def write(name, content, **options):
        path = tmp_path / name
        path.parent.mkdir(parents=True, exist_ok=True)
        if isinstance(content, str | bytes):
            path.write_bytes(content.encode() if isinstance(content, str) else content)
        elif path.suffix == ".npy":
            np.save(path, content)
        else:
            Image.fromarray(content).save(path, **options)
        return path

    return write


@pytest.fixture(autouse=True)
def unexpected_warnings_fail():
    with warnings.catch_warnings():
        warnings.simplefilter("error", ReadingWarning)
        warnings.simplefilter("error", RuntimeWarning)
        yield
