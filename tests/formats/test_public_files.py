"""Every file under ROTRBM_DATA/formats, against a decoder other than the one that rotrbm uses for it."""

import numpy as np
import pytest
from numpy.testing import assert_allclose
from PIL import Image, ImageOps, ImageSequence

from rotrbm import InputError
from rotrbm.io import open_images

imagecodecs = pytest.importorskip("imagecodecs")
mrcfile = pytest.importorskip("mrcfile")

DEEP_TIFFS = ("tiff_16bit_RGB.tiff", "tiff_strip_planar_16bit_RGB.tiff", "10ct_32bit_128.tiff")


def reference(path):
    """The pages of a file, by libpng, libtiff, mrcfile or Pillow's high-level calls."""
    if path.parent.name == "mrc":
        return list(mrcfile.read(path))
    if path.name in DEEP_TIFFS:
        pixels = imagecodecs.tiff_decode(path.read_bytes())
        return [np.moveaxis(pixels, 0, 2) if "planar" in path.name else pixels]
    with Image.open(path) as image:
        if path.suffix == ".png" and image.getexif().get(0x0112, 1) == 1:
            return [imagecodecs.png_decode(path.read_bytes())]
        frames = ImageSequence.Iterator(image) if path.suffix != ".spider" else [image]
        pages = [ImageOps.exif_transpose(frame) for frame in frames]
    deep = pages[0].mode[0] in "IF"
    return [np.asarray(p if deep else p.convert("RGB" if p.mode == "LAB" else "RGBA")) for p in pages]


def as_rgba(pixels, white):
    pixels = np.atleast_3d(pixels * np.uint8(255) if pixels.dtype == bool else pixels).astype(float)
    has_alpha = pixels.shape[2] in (2, 4)
    colour = np.broadcast_to(pixels[..., :-1] if has_alpha else pixels, (*pixels.shape[:2], 3))
    return np.dstack([colour, pixels[..., -1] if has_alpha else np.full(pixels.shape[:2], white)])


@pytest.mark.slow
@pytest.mark.parametrize("folder", ["mrc", "pillow", "pngsuite"])
def test_every_file_is_read_to_the_bit(real_data, folder):
    assert {path.name for path in real_data("formats").iterdir()} == {"mrc", "pillow", "pngsuite"}
    for path in sorted((real_data("formats") / folder).iterdir()):
        if path.name == "LICENSE.txt":
            with pytest.raises(InputError, match="not in an image format"):
                open_images(path)
            continue
        stack, pages = open_images(path, 16), reference(path)
        assert len(stack) == len(pages), path.name
        for page in {0, len(pages) // 2, len(pages) - 1}:
            white = 65535 if pages[page].dtype == np.uint16 else 255
            pixels = stack.original(page).pixels
            assert_allclose(as_rgba(pixels, white), as_rgba(pages[page], white), rtol=0, err_msg=path.name)
            image = stack[page]
            assert image.min() >= 0 and image.max() <= 1, path.name
            assert (np.ptp(image) > 0.01) or np.ptp(pixels) == 0, path.name


@pytest.mark.parametrize(
    ("pattern", "tolerance"), [("g4_orientation_*", 0.01), ("hopper_orientation_*", 0.05)]
)
def test_orientation_tags_all_give_one_picture(real_data, pattern, tolerance):
    paths = sorted((real_data("formats") / "pillow").glob(pattern))
    images = np.array([open_images(path, 32, grey=True)[0] for path in paths])
    assert len(images) == 8
    assert np.abs(images - images[0]).max() <= tolerance
