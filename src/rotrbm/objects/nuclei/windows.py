"""A field at the network's scale, in overlapping windows, so that memory does not grow with the field."""

import itertools
import math
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np
from PIL import Image

from ..lighting import data_of
from .contrast import above_background, optical_density, without_stuck_pixels
from .unet import GRID

#: A window is at most this long without its overlap, in the network's pixels.
_CORE = 1024
#: And in the field's, where large nuclei make that the tighter limit.
_FIELD_CORE = 2048
_OVERLAP = 5 * GRID  # as far as the network sees, and several nuclei


class Span(NamedTuple):
    """A window's extent along one axis. Its core is the part that no other window's core has."""

    start: int  # in the network's pixels, as are the next three
    core_start: int
    core_stop: int
    stop: int
    zoom: float  # the network's pixels to one of the field

    @property
    def in_field(self) -> slice:
        """The field's pixels that lie wholly inside."""
        return slice(math.ceil(self.start / self.zoom - 1e-6), math.floor(self.stop / self.zoom + 1e-6))

    def owns(self, places: np.ndarray) -> np.ndarray:
        """Whether ``places``, in the field's pixels from the start of `in_field`, lie in the core."""
        scaled = (places + self.in_field.start + 0.5) * self.zoom
        return (self.core_start <= scaled) & (scaled < self.core_stop)


@dataclass(frozen=True)
class Window:
    rows: Span
    columns: Span

    def contrast(self, pixels: np.ndarray, white: float | None) -> tuple[np.ndarray, np.ndarray]:
        """How far the field's (h, w, c) ``pixels`` stand out here, and where they have data.

        Both are at the network's scale. ``white`` is the level of bare glass, or None in fluorescence.
        """
        spans = self.rows, self.columns
        top, left = (max(0, span.in_field.start - 1) for span in spans)
        bottom, right = (span.in_field.stop + 1 for span in spans)
        part = pixels[top:bottom, left:right]
        data = data_of(part)
        planes = np.ascontiguousarray(part.transpose(2, 0, 1), np.float32)
        if white is None and len(planes) > 1:
            planes = planes.mean(axis=0, keepdims=True)
        starts = [span.start / span.zoom - origin for span, origin in zip(spans, (top, left), strict=True)]
        stops = [span.stop / span.zoom - origin for span, origin in zip(spans, (top, left), strict=True)]
        shape = [span.stop - span.start for span in spans]

        if data.all():
            planes = _resampled(without_stuck_pixels(planes), shape, starts, stops)
            data = np.ones(shape, bool)
        else:
            # Dividing by the share of data keeps what is missing out of its neighbours.
            known = without_stuck_pixels(data[None])[0]
            planes = without_stuck_pixels(np.where(data, planes, -np.inf))
            known &= np.isfinite(planes).all(axis=0)
            weighted = np.concatenate([np.where(known, planes, 0), known[None]], dtype=np.float32)
            weighted = _resampled(weighted, shape, starts, stops)
            data = weighted[-1] > 0.5
            planes = weighted[:-1] / np.maximum(weighted[-1], 0.5)
        if white is not None:
            planes = optical_density(planes, white)
        return above_background(planes, data), data

    def to_field(self, maps: np.ndarray) -> np.ndarray:
        """The network's (k, h, w) ``maps`` of this window, in the field's own pixels."""
        spans = self.rows, self.columns
        shape = [span.in_field.stop - span.in_field.start for span in spans]
        starts = [span.in_field.start * span.zoom - span.start for span in spans]
        stops = [span.in_field.stop * span.zoom - span.start for span in spans]
        return _resampled(maps, shape, starts, stops)


def windows_of(
    shape: tuple[int, ...], zoom: float, core: int = _CORE, overlap: int = _OVERLAP
) -> list[Window]:
    """Windows that cover a field of ``shape``, with about ``zoom`` of the network's pixels to each of its."""
    spans = [_spans(length, zoom, min(core, _FIELD_CORE * zoom), overlap) for length in shape[:2]]
    return list(itertools.starmap(Window, itertools.product(*spans)))


def _spans(length: int, zoom: float, longest: float, overlap: int) -> list[Span]:
    """The zoom bends a little, so that equal cores on the network's grid fill the length exactly.

    The windows of a turned field are then the same windows, turned.
    """
    count = math.ceil(length * zoom / longest)
    core = GRID * max(1, round(length * zoom / count / GRID))
    total = count * core
    return [
        Span(max(0, start - overlap), start, start + core, min(total, start + core + overlap), total / length)
        for start in range(0, total, core)
    ]


def _resampled(planes: np.ndarray, shape: list[int], starts: list[float], stops: list[float]) -> np.ndarray:
    """The box from ``starts`` to ``stops`` of each plane, at ``shape``."""
    top, left = np.maximum(starts, 0)
    bottom, right = np.minimum(stops, planes.shape[1:])
    size = shape[1], shape[0]
    box = left, top, right, bottom
    if box == (0, 0, *size) and planes.shape[1:] == tuple(shape):
        return planes
    return np.array([Image.fromarray(plane).resize(size, Image.Resampling.BICUBIC, box) for plane in planes])
