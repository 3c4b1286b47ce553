"""Arrays for people to look at, which the report and ``rotrbm.plot`` share."""

import colorsys
import math

import numpy as np
from PIL import Image

from ...estimators import BaseRBM, Encoder, ObjectEncoder, Pose, layer_of, network_of, quiet
from ...images import ImageSet, Settings, resized
from ...images.fields import FieldObjects, channel_values

# The least correlation between the channels of a colour picture.
_TOGETHER = 0.6
_DARK_FIELD = 40  # of 255
_COLOURS = (
    "3f7fbf f08a24 3f9e4d d9484a 8e63b8 22b3b8 e3b924 e06fb0 96664a 7d8791 "
    "93bfe8 f8bf86 9ad48c f5a09a c4abdf 1d4a7a a3a82c 8f2043 1c6b5a 54398c "
    "8adbd3 b85a12 f2b8d8 c9a88c 5b6b1f 5b63e0 b9c0c7 b53fa8 d3d978 414a52"
)


def aligned(
    model: Encoder, squares: np.ndarray, pose: Pose, rows: slice | np.ndarray, side: int
) -> np.ndarray:
    """``squares``, prepared as the model sees them and turned upright by ``pose`` at ``rows``."""
    prepared = quiet(model).prepare(squares, side) if isinstance(model, ObjectEncoder) else None
    return pose.undo(rows, resized(squares, side) if prepared is None else prepared)


def display_range(squares: np.ndarray, colour: bool = True) -> np.ndarray:
    """The values to show as black and white, (2, channels). Colour channels share theirs, to keep hues."""
    thinned = squares[:: max(1, len(squares) // 200)]
    ends = np.percentile(thinned, [0.02, 99.98], axis=(0, 1, 2))
    ends = np.where(ends[1] > ends[0], ends, [thinned.min(axis=(0, 1, 2)), thinned.max(axis=(0, 1, 2))])
    shared = colour and squares.shape[3] == 3
    return np.repeat([[ends.min()], [ends.max()]], 3, axis=1) if shared else ends


def is_colour(squares: np.ndarray, settings: Settings | None) -> bool:
    """Whether the channels are red, green and blue, and not three measurements such as stains.

    They are in arrays and in 8-bit files. In deeper files they are if they vary together. Channels that were
    chosen or named are not.
    """
    if squares.shape[3] != 3 or (settings is not None and (settings.chosen or settings.channel_names)):
        return False
    if settings is None or set(settings.intensity) <= {"uint8"}:
        return True
    covariance = np.cov(squares.reshape(-1, 3).T)
    return bool(np.all(covariance > _TOGETHER * np.sqrt(np.outer(*[np.diag(covariance)] * 2))))


def to_screen(squares: np.ndarray, ends: np.ndarray, inverted: bool = False) -> np.ndarray:
    """uint8 (n, h, w, 1 or 3). Two channels are green and magenta, and more than three get a hue each."""
    low, high = ends.astype(np.float32)
    unit = np.clip((squares - low) / np.where(high > low, high - low, np.float32(1)), 0, 1)
    unit = 1 - unit if inverted else unit
    if (channels := squares.shape[3]) not in (1, 3):
        hues = np.array([colorsys.hsv_to_rgb((1 / 3 + k / channels) % 1, 1, 1) for k in range(channels)])
        unit = unit @ (hues / hues.sum(axis=0)).astype(np.float32)
    return np.rint(255 * unit).astype(np.uint8)


def stretched(squares: np.ndarray, inverted: bool = False) -> np.ndarray:
    """`to_screen` with each picture's own range, for averages, which are faint."""
    squares = squares.reshape(*squares.shape[:3], -1)
    return np.concatenate([to_screen(one, display_range(one), inverted) for one in squares[:, None]])


def field_picture(field: FieldObjects, settings: Settings, side: int) -> np.ndarray:
    """A whole field as `to_screen` gives it, upright and ``side`` pixels long, in its own range."""
    pixels = field.upright(channel_values(field.image, settings.channels)[0]).astype(np.float32)
    if not (known := np.isfinite(pixels)).all():
        pixels[~known] = np.median(pixels[known]) if known.any() else 0
    height, width = (max(1, round(n * side / max(field.shape))) for n in pixels.shape[:2])
    planes = (Image.fromarray(np.ascontiguousarray(plane)) for plane in pixels.transpose(2, 0, 1))
    scaled = [np.asarray(plane.resize((width, height), Image.Resampling.BILINEAR)) for plane in planes]
    small = np.dstack(scaled)[None]
    sample = small[:, ::2, ::2]
    picture = to_screen(small, display_range(sample, is_colour(sample, settings)))[0]
    if np.median(picture) < _DARK_FIELD:  # or a few bright objects would leave the others unseen
        picture = np.rint(255 * np.linspace(0, 1, 256) ** 0.6).astype(np.uint8)[picture]
    return picture


def filter_pictures(model: Encoder, count: int) -> np.ndarray:
    """What the model's ``count`` strongest learned units respond to, as `to_screen` gives pictures.

    There are none of a model whose units cannot be drawn.
    """
    if isinstance(model, ObjectEncoder):
        return stretched(network_of(model).arrays["pictures"][:count])
    if not isinstance(model, BaseRBM):
        return np.empty((0, 1, 1, 1), np.uint8)
    shape = layer_of(model).shape
    weights = model.components_.reshape(-1, *shape)
    weights = weights[np.argsort(-np.square(weights).sum(axis=(1, 2, 3)))[:count]]
    peaks = np.abs(weights).max(axis=(1, 2, 3), keepdims=True)
    return to_screen(weights / np.where(peaks > 0, peaks, 1), np.array([-1, 1]))


def mosaic(tiles: np.ndarray, columns: int, gap: int = 0) -> np.ndarray:
    """uint8 ``tiles`` row by row on white, as (height, width, 1 or 3)."""
    n, side, _, channels = tiles.shape
    rows = math.ceil(n / columns)
    step = side + gap
    sheet = np.full((rows * columns, step, step, channels), 255, np.uint8)
    sheet[:n, :side, :side] = tiles
    sheet = sheet.reshape(rows, columns, step, step, channels).swapaxes(1, 2)
    return sheet.reshape(rows * step, columns * step, channels)[: rows * step - gap, : columns * step - gap]


def thumbnails(images: ImageSet, rows: np.ndarray, side: int) -> np.ndarray:
    """The images at ``rows`` as `to_screen` gives them, in one range."""
    squares = np.concatenate([resized(images.squares(part), side) for part in images.walk(rows)])
    return to_screen(squares, display_range(squares), images.inverted)


def typical_first(features: np.ndarray, groups: np.ndarray) -> np.ndarray:
    """Row numbers by group, and within each group from its centre outwards."""
    distances = np.empty(len(features))
    for group in np.unique(groups):
        members = features[groups == group]
        distances[groups == group] = np.square(members - members.mean(axis=0)).sum(axis=1)
    return np.lexsort((distances, groups))


def palette(count: int) -> np.ndarray:
    """uint8 colours, (count, 3). They repeat after 30."""
    colours = np.frombuffer(bytes.fromhex(_COLOURS), np.uint8).reshape(-1, 3)
    return colours[np.arange(count) % len(colours)]
