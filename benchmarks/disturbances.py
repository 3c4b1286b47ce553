"""Ways in which images really differ from those that a model was fitted on. Each maps a PIL image to one."""

import io

import numpy as np
from PIL import Image, ImageDraw, ImageOps


def exposure(factor):
    def change(image, rng):
        return Image.fromarray(
            np.clip(np.rint(np.asarray(image) * np.array(factor)), 0, 255).astype(np.uint8)
        )

    return change


def shift(image, rng):
    """By a tenth of the side, in a random direction. What comes into view is the mirrored edge."""
    step, angle = round(image.width / 10), rng.uniform(0, 2 * np.pi)
    top, left = (step + round(step * f(angle)) for f in (np.sin, np.cos))
    padded = np.pad(np.asarray(image), [(step, step), (step, step), (0, 0)], "reflect")
    return Image.fromarray(padded[top : top + image.height, left : left + image.width])


def jpeg(image, rng):
    file = io.BytesIO()
    image.save(file, "jpeg", quality=50)
    return Image.open(file)


def scale_bar(image, rng):
    """A black bar of a quarter of the longer side, in the lower right corner."""
    image, length = image.copy(), min(max(image.size) // 4, image.width - 4)
    right, bottom = image.width - 3, image.height - 3
    ImageDraw.Draw(image).rectangle((right - length, bottom - max(1, length // 10), right, bottom), 0)
    return image


def footer(image, rng):
    """A black strip with white text, added below."""
    image = ImageOps.expand(image, (0, 0, 0, height := max(10, image.height // 8)), 0)
    ImageDraw.Draw(image).text((2, image.height - height), "ISIIS 2 mm", 255, font_size=height - 2)
    return image


def caption(image, rng):
    """A white strip with black text, added below."""
    image = ImageOps.expand(image, (0, 0, 0, height := max(12, image.height // 7)), 255)
    ImageDraw.Draw(image).text((2, image.height - height + 2), "2 mm  #417", 0, font_size=height - 4)
    return image


def black_corners(image, rng):
    return image.rotate(rng.uniform(10, 80), Image.Resampling.BICUBIC, expand=True, fillcolor=0)


def second_object(image, rng):
    """A half-size copy, a third of it outside the frame, in a corner."""
    other, canvas = image.reduce(2), Image.new("L", image.size, 255)
    canvas.paste(other, (-other.width // 3, -other.height // 3))
    return Image.fromarray(np.minimum(np.asarray(image), np.asarray(canvas)))


def triple_margin(image, rng):
    return ImageOps.expand(image, image.size, 255)


DISTURBANCES = {
    "pbc": {
        "12% more light": exposure(1.12),
        "12% less light": exposure(0.88),
        "Another white balance": exposure([0.9, 1.0, 1.1]),
        "A shift by 10%": shift,
        "JPEG quality 50": jpeg,
    },
    "kather": {"12% less light": exposure(0.88), "Another white balance": exposure([0.9, 1.0, 1.1])},
    "plankton": {
        "A scale bar": scale_bar,
        "A black footer": footer,
        "A line of text": caption,
        "Black corners": black_corners,
        "A second object at the edge": second_object,
        "A triple margin": triple_margin,
    },
}
