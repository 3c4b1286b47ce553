"""Some of the channels of images that are open already."""

from dataclasses import replace
from functools import cached_property
from typing import Any

import numpy as np

from .._progress import Advance
from .imageset import Images, ImageStack
from .settings import Settings


def with_channels(source: Images | ImageStack, channels: list[int]) -> Images | ImageStack:
    """``source`` without its other channels, to fit and encode. A stack stays lazy."""
    if isinstance(source, ImageStack):
        return _Subset(source, channels)
    return replace(
        source, images=only(source.images, channels), settings=_narrowed(source.settings, channels)
    )


def only(images: np.ndarray, channels: list[int]) -> np.ndarray:
    return images[..., channels if len(channels) > 1 else channels[0]]


def _narrowed(settings: Settings, channels: list[int]) -> Settings:
    levels = settings.background and tuple(settings.background[k] for k in channels)
    names = tuple(settings.channel_labels[k] for k in channels)
    return replace(settings, channels=len(channels), background=levels, channel_names=names, chosen=None)


class _Subset(ImageStack):
    def __init__(self, whole: ImageStack, channels: list[int]) -> None:
        super().__init__(whole._catalog, _narrowed(whole.settings, channels), whole.labels, whole.skipped)
        self._whole, self._channels = whole, channels

    def __reduce__(self) -> tuple[Any, ...]:
        return _Subset, (self._whole, self._channels)

    @cached_property
    def _scales(self) -> np.ndarray:
        return self._whole._scales

    def _read(self, rows: np.ndarray, advance: Advance | None = None) -> np.ndarray:
        return only(self._whole._read(rows, advance), self._channels)
