"""Thumbnails on sheets, which a browser decodes far faster than many small files.

Each thumbnail is stored in its own range, with that range beside it. A page can then brighten a dim image
without showing the steps of 8 bits, and can still show all images in one range.
"""

import base64
import colorsys
import io
import math
from collections.abc import Callable
from typing import Any

import numpy as np
from PIL import Image

from ..analysis.exploring import pictures
from ..estimators import Encoder, ObjectEncoder, Pose, network_of
from ..images import ImageSet, Settings, resized

_LARGEST_TILE = 96
_COLUMNS = 16
_AT_ONCE = 64
_TINTS = ((0, 1, 0), (1, 0, 1), (0, 0.5, 1), (1, 0.7, 0))
# The channel with the brightest background is transmitted light if that is above this share of its range.
_LIT = 0.2
# If a quarter of the images span less than this share of the range, each is first shown in its own.
_FAINT = 0.2


class Thumbnails:
    """Draws ``images`` for a page. Over ``most_channels`` channels are blended into one colour picture."""

    def __init__(
        self,
        model: Encoder | None,
        images: ImageSet,
        pose: Pose | None,
        most_channels: float = math.inf,
        largest_tile: int = _LARGEST_TILE,
    ) -> None:
        self._model = model
        self.images = images
        self._pose = pose
        # A multiple of 16, so that no block of the JPEG spans two thumbnails.
        self._tile = min(largest_tile, max(48, 16 * math.ceil(images.side / 16)))
        sample = images.squares(images.sample(min(200, images.chunk_size)))
        self._blended = sample.shape[3] > most_channels
        self._colour = self._blended or pictures.is_colour(sample, images.settings)
        self._ends = pictures.display_range(sample, self._colour).astype(np.float32)
        self.views = ["original"] if pose is None else ["original", "aligned"]
        #: What the page needs to know to show any sheet.
        self.look = {"tile": self._tile, "columns": _COLUMNS, "views": self.views, "colour": self._colour}
        unit = self._in_shared_range(sample)
        levels = np.median(unit[:, 0], axis=(0, 1))
        self.look["channels"] = [] if self._blended else channel_looks(levels, images.settings, self._colour)
        self.look["stretch"] = bool(np.percentile(np.ptp(unit, axis=(1, 2)).max(axis=1), 25) < _FAINT)

    def sheets(self, rows: np.ndarray) -> list[np.ndarray]:
        """``rows``, in parts that each fill a sheet."""
        return np.split(rows, range(_COLUMNS**2, len(rows), _COLUMNS**2))

    def sheet(self, rows: np.ndarray | list[int], view: str) -> dict[str, Any]:
        parts = self.images.walk(np.asarray(rows))
        return self.sheet_of(np.concatenate([self._squares(part, view) for part in parts]))

    def sheet_and_windows(self, rows: np.ndarray) -> tuple[dict[str, Any], np.ndarray]:
        """The original view, and the centre and half the side of what the model sees, in shares of a side."""
        tiles = []
        found = np.full((len(rows), 3), 0.5)
        for places in np.array_split(np.arange(len(rows)), math.ceil(len(rows) / _AT_ONCE)):
            squares = self.images.squares(rows[places])
            tiles.append(resized(squares, self._tile))
            if isinstance(self._model, ObjectEncoder):
                windows = network_of(self._model).windows(squares)
                found[places] = np.add(windows, [0.5, 0.5, 0]) / self.images.side
        return self.sheet_of(np.concatenate(tiles)), found

    def sheet_of(self, squares: np.ndarray) -> dict[str, Any]:
        """``planes``, one JPEG of colour or one of each channel, and each thumbnail's ``ranges`` in them."""
        unit = self._in_shared_range(resized(squares.reshape(*squares.shape[:3], -1), self._tile))
        return self._planes(
            unit, lambda tiles: data_uri(pictures.mosaic(tiles, min(_COLUMNS, len(tiles))), "jpeg")
        )

    def closeup(self, pixels: np.ndarray) -> dict[str, Any]:
        """A sheet of one (h, w, channels) image, at its own ``size`` and without loss."""
        sheet = self._planes(self._in_shared_range(pixels[None]), lambda tiles: data_uri(tiles[0]))
        return sheet | {"size": [pixels.shape[1], pixels.shape[0]]}

    def _planes(self, unit: np.ndarray, source_of: Callable[[np.ndarray], str]) -> dict[str, Any]:
        planes = [unit] if self._colour else np.split(unit, unit.shape[3], axis=3)
        sources, ranges = [], []
        for plane in planes:
            low, high = (end(plane, axis=(1, 2, 3), keepdims=True) for end in (np.min, np.max))
            plane -= low
            plane *= 255 / np.maximum(high - low, 1e-6)
            tiles = np.rint(plane, out=plane).astype(np.uint8)
            sources.append(source_of(tiles))
            ranges.append(np.stack([low.ravel(), high.ravel()], axis=1).astype(float).round(4).tolist())
        return {"planes": sources, "ranges": ranges}

    def _squares(self, rows: np.ndarray, view: str) -> np.ndarray:
        if view == "original" or self._pose is None or self._model is None:
            return resized(self.images.squares(rows), self._tile)
        return pictures.aligned(self._model, self.images.squares(rows), self._pose, rows, self._tile)

    def _in_shared_range(self, squares: np.ndarray) -> np.ndarray:
        if self._blended:
            return pictures.to_screen(squares, self._ends, self.images.inverted) / np.float32(255)
        low, high = self._ends[:, 0] if self._colour else self._ends  # one range for all is much faster
        unit = squares - low
        unit /= np.where(high > low, high - low, np.float32(1))
        return 1 - unit if self.images.inverted else unit


def channel_looks(levels: np.ndarray, settings: Settings | None, colour: bool) -> list[dict[str, Any]]:
    """Each channel's name, its tint in the overlay, and the background that the overlay drops.

    ``levels`` are the channels' backgrounds, in shares of the range that is shown.
    """
    if colour:
        return [{"name": name} for name in ("Red", "Green", "Blue")]
    count = len(levels)
    hues = [colorsys.hsv_to_rgb(k / count, 1, min(1, 3 / count)) for k in range(count)]
    tints = iter(_TINTS if count <= len(_TINTS) else hues)
    lit = int(np.argmax(levels)) if max(levels) > _LIT else None
    names = range(count) if settings is None else settings.channel_labels
    return [
        {"name": f"Channel {names[k]}"}
        | ({"tint": (0.8, 0.8, 0.8), "floor": 0} if k == lit else {"tint": next(tints), "floor": level})
        for k, level in enumerate(levels.clip(0, 0.9).tolist())
    ]


def data_uri(picture: np.ndarray, kind: str = "png", **options: Any) -> str:
    """A uint8 (h, w, 1 or 3) ``picture`` as the source of an ``img``. The ``options`` are Pillow's."""
    file = io.BytesIO()
    image = Image.fromarray(picture[..., 0] if picture.shape[2] == 1 else picture)
    image.save(file, kind, **({"quality": 85, "subsampling": 0} if kind == "jpeg" else {}) | options)
    return data_address(file.getvalue(), f"image/{kind}")


def data_address(content: bytes, media_type: str) -> str:
    return f"data:{media_type};base64,{base64.b64encode(content).decode()}"
