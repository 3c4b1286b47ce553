"""Apply the settings to decoded pixels. Each image's result depends on that image alone."""

from collections.abc import Callable

import numpy as np

from .._border import border
from .._errors import InputError
from .._messages import option
from ..formats import Batch, opaque
from .geometry import resample
from .intensity import range_for, to_unit
from .margins import WIDE, trimmed
from .settings import Settings

# Takes the kind of trouble, the position of an image in its batch, and the words that follow its id.
Complain = Callable[[str, int, str], None]

NEAR = 0.1  # two levels this close are the same background
_FAR = 0.25
_CHROMA_NOISE = 3.5 / 255  # what JPEG adds to a grey picture


class ChannelError(InputError):
    """An image whose channels the settings have no place for. The message lacks its subject."""


def window(settings: Settings) -> int | None:
    """The side of the central square that is kept, in the file's pixels."""
    return min(filter(None, (settings.crop, settings.box)), default=None)


def spanned(sides: np.ndarray | int, settings: Settings) -> np.ndarray:
    """How many of the file's pixels an array spans. A cut-out may have one more, to stay centred."""
    sides = np.minimum(sides, window(settings) or np.inf)
    return np.where(sides - 1 == (settings.cutouts and settings.span), sides - 1, sides)


def prepare(batch: Batch, settings: Settings, complain: Complain) -> tuple[np.ndarray, np.ndarray]:
    """``(n, *settings.image_shape)`` in [0, 1], from pixels that are already cropped, and their scales."""
    pixels = flatten(batch, settings, complain)
    shape, sides = settings.image_shape[:2], pixels.shape[1:3]
    scale = max(float(spanned(side, settings)) / size for side, size in zip(sides, shape, strict=True))
    scales = np.full(len(pixels), scale)
    if sides != shape or scale != 1:
        levels = backgrounds(pixels, settings.background)
        whole, pixels = pixels, resample(pixels, shape, scale, levels)
        for row in range(len(whole)) if may_be_trimmed(max(sides), settings) else ():
            if found := trimmed(whole[row], levels[row], settings.trim or 0):
                scales[row] = found[1] / settings.size
                pixels[row] = resample(found[0][None], shape, scales[row], levels[row, None])[0]
    return (1 - pixels if settings.invert else pixels).reshape(-1, *settings.image_shape), scales


def may_be_trimmed(sides: np.ndarray | int, settings: Settings) -> np.ndarray:
    return np.asarray((sides > settings.size) & (WIDE * sides >= (settings.trim or np.inf)))


def flatten(batch: Batch, settings: Settings, complain: Complain = lambda *_: None) -> np.ndarray:
    """``(n, h, w, channels)`` in [0, 1], with nothing missing and nothing transparent."""
    stored = batch.pixels[..., :-1] if batch.alpha else batch.pixels
    ends = range_for(stored.dtype, settings.intensity)
    pixels = to_unit(stored, ends)
    if not (pixels.min() >= 0 and pixels.max() <= 1):  # NaN comes here too
        outside = np.mean(np.abs(pixels - 0.5) > 0.6, axis=(1, 2, 3))
        if outside.max() > 0.01:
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
    glimpsed = (np.abs(edge - level).max(axis=2) <= NEAR).any(axis=1)
    return np.where((covered & glimpsed)[:, None], level, own)


def _with_channels(
    pixels: np.ndarray, opacity: np.ndarray | None, settings: Settings, complain: Complain
) -> np.ndarray:
    have, want = pixels.shape[3], settings.channels
    if have == want:
        return pixels
    if (have, want) == (1, 3):
        return np.repeat(pixels, 3, axis=3)
    if (have, want) == (3, 1):
        if not settings.grey and (coloured := is_coloured(pixels, opacity)).any():
            complain(
                "colour",
                int(coloured.argmax()),
                "is in colour, and was made grey like the images that decided the settings; "
                f"accept that with {option('grey', True)}, or fit with grey=False (--no-grey).",
            )
        red, green, blue = (pixels[..., channel, None] for channel in range(3))
        # Rec. 601 luma, in a form that leaves grey exactly as it is.
        return np.clip(green + 0.299 * (red - green) + 0.114 * (blue - green), 0, 1)
    if want == 1 and settings.grey:
        return pixels.mean(axis=3, keepdims=True)
    cure = f"merge them with {option('grey', True)}" if want == 1 else "give images with the same channels"
    raise ChannelError(f"has {have} channel{'s' * (have > 1)}, and the settings are for {want}; {cure}.")


def _fill_missing(image: np.ndarray) -> None:
    """Replace NaN by the median of the outermost values that are there."""
    for plane in image.transpose(2, 0, 1):
        known = ~np.isnan(plane)
        rim = np.zeros_like(known)
        for marks, seen in ((rim, known), (rim.T, known.T)):
            lines = np.arange(len(seen))
            marks[lines, seen.argmax(axis=1)] = marks[lines, -1 - seen[:, ::-1].argmax(axis=1)] = True
        plane[~known] = np.median(plane[rim & known]) if known.any() else 0


def _composite(pixels: np.ndarray, opacity: np.ndarray, shared: tuple[float, ...] | None) -> np.ndarray:
    """Lay images on the shared background, or on its opposite where they would vanish on it."""
    level = np.array(shared or (0.0,), np.float32)
    contrast = (np.abs(pixels - level) * opacity).max(axis=(1, 2, 3), keepdims=True)
    vanishes = contrast < NEAR * opacity.max(axis=(1, 2, 3), keepdims=True)
    matte = np.where(vanishes, np.float32(level.mean() < 0.5), level)
    return np.clip(pixels * opacity + matte * (1 - opacity), 0, 1)
