"""Pixels and outlines, packed for the page of a comparison, which unpacks them in ``pictures.js``.

A picture is a field, or a sheet of cells. The page cuts a cell out of either by its box, so a field that is
stored at its full size shows all its cells at no further cost.
"""

import base64
import zlib
from dataclasses import dataclass
from typing import Any

import numpy as np
import orjson
from PIL import Image

from ..analysis.exploring import pictures
from ..images import ImageSet
from ..images.fields import channel_values
from .thumbnails import channel_looks, data_uri

_QUALITY = 85
_QUALITY_OF_BLEND = 60
#: With every background under this share of the range, the field is dark.
_DARK = 0.15

Picture = dict[str, Any]


@dataclass(frozen=True)
class Scale:
    """The one range of each channel that all pictures share, as (2, channels), and how channels look."""

    ends: np.ndarray
    colour: bool
    channels: list[dict[str, Any]]
    is_dark: bool

    @property
    def n_planes(self) -> int:
        return 1 if self.colour else len(self.channels)


def shared_scale(images: ImageSet, samples: list[np.ndarray]) -> Scale:
    """The scale that suits the images at ``samples``, each of which holds some rows of one replicate."""
    settings = images.reader.settings if images.has_files else images.settings
    pooled = []
    for rows in samples:
        cutouts = [one[:: 1 + len(one) // 128, :: 1 + len(one) // 128] for one in own_pixels(images, rows)]
        pixels = np.concatenate([one.reshape(-1, one.shape[2]) for one in cutouts])
        pooled.append(_finite(pixels)[None, None])
    everything = np.concatenate(pooled, axis=2)
    colour = pictures.is_colour(everything, settings)
    own = np.array([pictures.display_range(pixels, colour) for pixels in pooled])
    # One speck of bright dirt must not leave all other replicates dark.
    low = np.percentile(own[:, 0], 20, axis=0)
    high = np.percentile(own[:, 1], 80, axis=0)
    high = np.where(high > low, high, low + 1)
    backgrounds = (np.percentile(everything, 25, axis=(0, 1, 2)) - low) / (high - low)
    # A raised background may be just what is wrong with a well, so none is dropped.
    looks = [look | {"floor": 0} for look in channel_looks(backgrounds, settings, colour)]
    return Scale(np.array([low, high], np.float32), colour, looks, bool(backgrounds.max() < _DARK))


def own_pixels(images: ImageSet, rows: np.ndarray) -> list[np.ndarray]:
    """The images at the distinct ``rows`` as (h, w, channels), as their files hold them if there are any."""
    if not images.has_files:
        return list(1 - images.squares(rows) if images.inverted else images.squares(rows))
    settings = images.reader.settings
    found: dict[int, np.ndarray] = {}
    for part, batch in images.originals(rows):
        found.update(zip(part.tolist(), channel_values(batch, settings.channels, settings), strict=True))
    return [found[row] for row in rows.tolist()]


def scaled(pixels: np.ndarray, size: tuple[int, int]) -> np.ndarray:
    """Finite float32 (h, w, channels) of this width and height."""
    pixels = _finite(pixels)
    if pixels.shape[1::-1] == size:
        return pixels
    planes = (Image.fromarray(np.ascontiguousarray(plane)) for plane in np.moveaxis(pixels, 2, 0))
    resized = (plane.resize(size, Image.Resampling.BILINEAR, reducing_gap=2) for plane in planes)
    return np.dstack(list(map(np.asarray, resized)))


def _finite(pixels: np.ndarray) -> np.ndarray:
    values = pixels.astype(np.float32, copy=False)
    if pixels.dtype.kind != "f" or (known := np.isfinite(values)).all():
        return values
    return np.where(known, values, np.median(values[known]) if known.any() else np.float32(0))


def packed(pixels: np.ndarray, scale: Scale, blend: bool, objects: dict[str, Any]) -> Picture:
    """A picture: its ``size``, its ``planes`` with their ``ranges`` in the shared scale, and ``objects``.

    With ``blend``, the channels become one colour picture, which takes far less room.
    """
    low, high = scale.ends
    height, width, _ = pixels.shape
    is_blended = blend and scale.n_planes > 1
    if is_blended:
        tints = np.array([channel["tint"] for channel in scale.channels], np.float32)
        planes = [np.minimum(np.clip((pixels - low) / (high - low), 0, 1) @ tints, 1)]
    elif scale.colour:
        planes = [(pixels - low) / (high - low)]
    else:
        planes = [(pixels[..., k, None] - low[k]) / (high[k] - low[k]) for k in range(len(low))]

    sources = []
    ranges = []
    for plane in planes:
        # Each plane spans its own range, so that a dim one can be brightened without showing steps.
        black, white = plane.min(), plane.max()
        if white > 2:  # dirt, unless much of the picture is that bright
            white = max(1, np.percentile(plane[::4, ::4], 99.9))
        plane -= black
        plane *= 255 / max(white - black, 1e-6)
        levels = np.minimum(plane + 0.5, 255).astype(np.uint8)
        if blend:
            sources.append(data_uri(levels, "webp", quality=_QUALITY_OF_BLEND, method=2))
        else:
            sources.append(data_uri(levels, "jpeg", quality=_QUALITY, optimize=True))
        ranges.append([round(float(black), 4), round(float(white), 4)])
    picture = {"size": [width, height], "planes": sources, "ranges": ranges, "objects": _deflated(objects)}
    return picture | ({"blended": True} if is_blended else {})


def size_of(picture: Picture) -> int:
    """How many bytes it takes in the page."""
    return len(orjson.dumps(picture))


def runs_of(labels: np.ndarray) -> np.ndarray:
    """The label, row, start and end of each run of a label image, as (4, runs), by label and then by row.

    Each is given as its step from the run before, which is small, so that an object takes some 30 bytes.
    """
    width = labels.shape[1]
    is_first = np.ones(labels.shape, bool)
    is_first[:, 1:] = labels[:, 1:] != labels[:, :-1]
    starts = np.flatnonzero(is_first)
    lengths = np.diff(starts, append=labels.size)
    rows, columns = np.divmod(starts, width)
    runs = np.array([labels[rows, columns], rows, columns, columns + lengths], np.int64)
    runs = runs[:, runs[0] != 0]
    return np.ascontiguousarray(np.diff(runs[:, np.argsort(runs[0], kind="stable")], prepend=0))


def _deflated(content: dict[str, Any]) -> str:
    text = orjson.dumps(content, option=orjson.OPT_SERIALIZE_NUMPY)
    return base64.b64encode(zlib.compress(text, 4)).decode()
