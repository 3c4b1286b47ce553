"""Apply the settings to decoded pixels. Each image's result depends on that image alone.

Cropping, trimming, padding and resizing all work about the exact centre, so they commute with quarter turns.
"""

from collections.abc import Callable
from functools import lru_cache

import numpy as np

from .._border import border
from .._errors import InputError
from .._messages import counted, option
from ..formats import Batch, opaque
from ..objects.cutouts import colours, excerpt, window_around
from .intensity import range_for, to_unit
from .settings import Settings, same_size

# Takes the kind of trouble, the position of an image in its batch, and the words that follow its id.
Complain = Callable[[str, int, str], None]

NEAR = 0.1  # two levels this close are the same background
_FAR = 0.25  # and two this far apart are surely not
_CHROMA_NOISE = 3.5 / 255  # what JPEG adds to a grey picture

#: A margin is wide if the object's square is at most this share of the image's longer side.
WIDE = 0.6
_ROOM = 1.3  # that square's side, over the object's extent
_LEAST_CONTRAST = 0.04
_STRAY_SHARE = 0.002  # of the object's pixels, at each side: specks of dust must not hold the margin


class MismatchError(InputError):
    """An image that the settings have no place for. The message lacks its subject."""

    def __init__(self, message: str, position: int = 0) -> None:
        super().__init__(message)
        self.position = position  # in its batch


def prepare(
    batch: Batch, settings: Settings, microns: float, complain: Complain
) -> tuple[np.ndarray, np.ndarray]:
    """``(n, *settings.image_shape)`` in [0, 1], from cropped pixels of ``microns`` µm, which may be NaN.

    The second result is each array's scale, in the settings' pixels.
    """
    pixels = _at_pixel_size(flatten(batch, settings, complain), settings, microns)
    shape = settings.image_shape[:2]
    sides = pixels.shape[1:3]
    scale = float(np.max(spanned(np.array(sides), settings) / shape))
    scales = np.full(len(pixels), scale)
    arrays = pixels
    if sides != shape or scale != 1:
        levels = backgrounds(pixels, settings.background)
        arrays = resample(pixels, shape, scale, levels)
        if may_be_trimmed(max(sides), settings):
            for row, image in enumerate(pixels):
                if found := _trimmed(image, levels[row], settings.trim or 0):
                    square, side = found
                    scales[row] = side / settings.size
                    arrays[row] = resample(square[None], shape, scales[row], levels[row, None])[0]
    if settings.invert:
        arrays = 1 - arrays
    return arrays.reshape(-1, *settings.image_shape), scales


def _at_pixel_size(pixels: np.ndarray, settings: Settings, microns: float) -> np.ndarray:
    """The images as the microscope of the training images would have taken them."""
    sides = np.array(pixels.shape[1:3])
    ratio = microns / (settings.pixel_size or np.nan)
    zoom = 1.0 if np.isnan(ratio) or same_size(ratio) else ratio
    if settings.tiles:  # they come from any level of a pyramid, and were cut to span just this
        zoom = settings.tiles / sides.max()
    shape = np.maximum(1, np.rint(sides * zoom))
    if zoom != 1:
        # A cut-out was rounded up to whole pixels of its file, and may have one more to stay centred.
        if settings.has_objects and settings.span and shape.max() <= settings.span + 2 * zoom:
            shape[:] = settings.span
        shape = np.minimum(shape, settings.window or np.inf)
    if settings.frame and not np.isnan(microns) and shape.max() != settings.frame:
        shape[:] = settings.frame
    if zoom == 1 and np.array_equal(shape, sides):
        return pixels
    return resample(pixels, tuple(shape.astype(int)), 1 / zoom, backgrounds(pixels, settings.background))


def spanned(sides: np.ndarray, settings: Settings) -> np.ndarray:
    """How many of the file's pixels an array spans."""
    sides = np.minimum(sides, settings.window or np.inf)
    if settings.has_objects and settings.span:  # a cut-out may have one pixel more, to stay centred
        return np.where(sides == settings.span + 1, settings.span, sides)
    return sides


def may_be_trimmed(sides: np.ndarray | int, settings: Settings) -> np.ndarray:
    return np.asarray((sides > settings.size) & (WIDE * sides >= (settings.trim or np.inf)))


def flatten(batch: Batch, settings: Settings, complain: Complain | None = None) -> np.ndarray:
    """``(n, h, w, channels)`` in [0, 1], with nothing missing and nothing transparent.

    Only with ``complain`` is anything said of values or colours that are lost.
    """
    stored = colours(batch)
    ends = range_for(stored.dtype, settings.intensity)
    pixels = to_unit(stored, ends)
    if not (pixels.min() >= 0 and pixels.max() <= 1):  # NaN comes here too
        outside = np.mean(np.abs(pixels - 0.5) > 0.6, axis=(1, 2, 3))
        if complain and outside.max() > 0.5:
            raise MismatchError(
                f"has most of its values well outside {ends[0]:.6g} to {ends[1]:.6g}; "
                f"read it apart, or set the range with {option('intensity')}.",
                int(outside.argmax()),
            )
        if complain and outside.max() > 0.01:
            complain(
                "clipped",
                int(outside.argmax()),
                f"has values well outside {ends[0]:.6g} to {ends[1]:.6g}, which were clipped; "
                f"set the range with {option('intensity')}.",
            )
        np.clip(pixels, 0, 1, out=pixels)
        for i in np.flatnonzero(np.isnan(pixels).any(axis=(1, 2, 3))):
            _fill_missing(pixels[i])
    opacity = opacity_of(batch)
    pixels = _with_channels(pixels, opacity, settings, complain)
    return pixels if opacity is None else _composite(pixels, opacity, settings.background)


def opacity_of(batch: Batch) -> np.ndarray | None:
    """``(n, h, w, 1)`` in [0, 1], or None if nothing is transparent."""
    if not batch.alpha:
        return None
    opacity = np.clip(np.nan_to_num(to_unit(batch.pixels[..., -1:], (0, opaque(batch.pixels.dtype)))), 0, 1)
    return None if opacity.min() == 1 else opacity


def is_coloured(pixels: np.ndarray, opacity: np.ndarray | None) -> np.ndarray:
    """For each three-channel image in [0, 1], whether its visible channels differ."""
    red, green, blue = (pixels[..., channel] for channel in range(3))
    chroma = np.maximum(np.abs(red - green), np.abs(blue - green))
    if opacity is not None:
        chroma *= opacity[..., 0]
    # A dim 16-bit image can be all colour within what is noise at 8 bits.
    return chroma.max(axis=(1, 2)) > _CHROMA_NOISE * np.minimum(1, 4 * pixels.max(axis=(1, 2, 3)))


def backgrounds(pixels: np.ndarray, shared: tuple[float, ...] | None) -> np.ndarray:
    """The background ``(n, c)`` of each image: the median of its border.

    An object can cover most of its own frame. So where that median is far from the background that the
    set shares, and the border shows that background too, the shared one wins.
    """
    edge = border(pixels)
    own = np.median(edge, axis=1)
    if shared is None:
        return own
    level = np.array(shared, np.float32)
    covered = np.abs(own - level).max(axis=1) > _FAR
    visible = (np.abs(edge - level).max(axis=2) <= NEAR).any(axis=1)
    return np.where((covered & visible)[:, None], level, own)


def _with_channels(
    pixels: np.ndarray, opacity: np.ndarray | None, settings: Settings, complain: Complain | None
) -> np.ndarray:
    have = pixels.shape[3]
    want = settings.channels
    if have == want:
        return pixels
    if (have, want) == (1, 3):
        return np.repeat(pixels, 3, axis=3)
    if (have, want) == (3, 1):
        if complain and not settings.grey and (coloured := is_coloured(pixels, opacity)).any():
            complain(
                "colour",
                int(coloured.argmax()),
                "is in colour, and was made grey like the images that decided the settings; "
                f"accept that with {option('grey', True)}, or fit with {option('grey', False)}.",
            )
        red, green, blue = (pixels[..., channel, None] for channel in range(3))
        # Rec. 601 luma, in a form that leaves grey exactly as it is.
        return np.clip(green + 0.299 * (red - green) + 0.114 * (blue - green), 0, 1)
    check_channels(have, settings)
    return pixels.mean(axis=3, keepdims=True)


def check_channels(have: int, settings: Settings) -> None:
    want = settings.channels
    if have == want or {have, want} == {1, 3} or (want == 1 and settings.grey):
        return
    cure = f"merge them with {option('grey', True)}" if want == 1 else "give images with the same channels"
    raise MismatchError(f"has {counted(have, 'channel')}, and the settings are for {want}; {cure}.")


def _fill_missing(image: np.ndarray) -> None:
    """Replace scattered NaN by their neighbours, and areas of it by the median of the outermost values."""
    for plane in image.transpose(2, 0, 1):
        _fill_scattered(plane)
        known = ~np.isnan(plane)
        if known.all():
            continue
        rim = np.zeros_like(known)
        for marks, seen in ((rim, known), (rim.T, known.T)):
            lines = np.arange(len(seen))
            marks[lines, seen.argmax(axis=1)] = marks[lines, -1 - seen[:, ::-1].argmax(axis=1)] = True
        plane[~known] = np.median(plane[rim & known]) if known.any() else 0


def _fill_scattered(plane: np.ndarray) -> None:
    """Dead pixels and lines, which are thinner than 3 pixels, get the mean of their known neighbours."""
    from scipy import ndimage

    missing = np.isnan(plane)
    scattered = missing & ~ndimage.binary_opening(missing, np.ones((3, 3)))
    weights = np.array([[1, 4, 1], [4, 0, 4], [1, 4, 1]], np.float32)
    sums = ndimage.correlate(np.nan_to_num(plane), weights, mode="constant")
    counts = ndimage.correlate((~missing).astype(np.float32), weights, mode="constant")
    np.divide(sums, counts, out=plane, where=scattered & (counts > 0))


def _composite(pixels: np.ndarray, opacity: np.ndarray, shared: tuple[float, ...] | None) -> np.ndarray:
    """Lay images on the shared background, or on its opposite where they would vanish on it."""
    level = np.array(shared or (0.0,), np.float32)
    contrast = (np.abs(pixels - level) * opacity).max(axis=(1, 2, 3), keepdims=True)
    vanishes = contrast < NEAR * opacity.max(axis=(1, 2, 3), keepdims=True)
    matte = np.where(vanishes, np.float32(level.mean() < 0.5), level)
    return np.clip(pixels * opacity + matte * (1 - opacity), 0, 1)


def central(pixels: np.ndarray, side: int | None) -> np.ndarray:
    """The central ``side`` pixels of ``(n, h, w, c)``, or one more where they would be off centre."""
    if side is None:
        return pixels
    height, width = pixels.shape[1:3]
    top = max(0, (height - side) // 2)
    left = max(0, (width - side) // 2)
    return pixels[:, top : height - top, left : width - left]


@lru_cache(maxsize=256)
def _weights(length: int, size: int, scale: float) -> np.ndarray:
    """The ``(size, length)`` matrix of a triangle filter; what its rows lack of 1 falls on padding.

    No weight is negative, so nothing overshoots.
    """
    half_frame = size * scale / 2
    padding = max(0, int(np.ceil(half_frame - length / 2)))
    sources = np.arange(-padding, length + padding) - (length - 1) / 2
    targets = (np.arange(size) - (size - 1) / 2) * scale
    weights = np.maximum(0, 1 - np.abs(targets[:, None] - sources) / max(scale, 1))
    weights[:, np.abs(sources) > half_frame + 1e-6] = 0
    weights /= weights.sum(axis=1, keepdims=True)
    return weights[:, padding : padding + length].astype(np.float32)


def resample(pixels: np.ndarray, shape: tuple[int, ...], scale: float, background: np.ndarray) -> np.ndarray:
    """Centre ``(n, h, w, c)`` on ``background`` ``(n, c)``, with ``scale`` pixels to each new one."""
    level = background[:, :, None, None]
    planes = np.subtract(pixels.transpose(0, 3, 1, 2), level, order="C")
    rows = _weights(pixels.shape[1], shape[0], scale)
    columns = _weights(pixels.shape[2], shape[1], scale)
    return np.clip(rows @ planes @ columns.T + level, 0, 1).transpose(0, 2, 3, 1)


def resized(squares: np.ndarray, side: int) -> np.ndarray:
    """Square ``squares`` of any range at another ``side``, antialiased."""
    if squares.shape[1] == side:
        return squares
    low = squares.min()
    span = np.ptp(squares) or 1
    unit = (squares - low) / span
    return resample(unit, (side, side), squares.shape[1] / side, unit[:, 0, 0]) * span + low


def object_box(image: np.ndarray, level: np.ndarray) -> tuple[slice, slice] | None:
    """The rows and columns of an (h, w, c) image that stand out from ``level`` and from the noise."""
    difference = np.abs(image - level).max(axis=2)
    noise = float(np.median(border(difference[None, :, :, None])))
    present = difference > max(_LEAST_CONTRAST * float(difference.max()), 6 * noise)
    if not present.any():
        return None

    def extent(counts: np.ndarray) -> slice:
        stray = _STRAY_SHARE * counts.sum()
        return slice(int(np.sum(counts.cumsum() <= stray)), int(np.sum(counts[::-1].cumsum() > stray)))

    return extent(present.sum(axis=1)), extent(present.sum(axis=0))


def square_for(box: tuple[slice, slice]) -> int:
    return int(np.ceil(_ROOM * max(axis.stop - axis.start for axis in box)))


def _trimmed(image: np.ndarray, level: np.ndarray, least: int) -> tuple[np.ndarray, int] | None:
    """The square around the object and its side, if shrinking the whole would leave the object tiny."""
    box = object_box(image, level)
    if box is None:
        return None
    side = max(square_for(box), least)
    if side > WIDE * max(image.shape[:2]):
        return None
    square, inside = excerpt(image, *window_around(*box, side))
    square[~inside] = level
    return square, side
