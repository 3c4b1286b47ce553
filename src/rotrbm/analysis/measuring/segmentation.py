"""Images that have no mask, a few at a time and at their own resolution, and where their objects lie."""

from collections.abc import Iterator
from typing import NamedTuple
from weakref import WeakKeyDictionary

import numpy as np

from ...formats import Batch
from ...images import ImageSet
from ...images.fields import channel_values
from ...images.prepare import backgrounds, flatten
from ...objects.outlining import framing, outline
from .regions import moments

_BLOCK_PIXELS = 2**17
_SAMPLE = 64
# A table is made a chunk at a time, and each chunk asks about the whole set.
_FRAMINGS: WeakKeyDictionary[ImageSet, str] = WeakKeyDictionary()


class Block(NamedTuple):
    """A few images of one shape, at their own resolution."""

    images: ImageSet
    rows: np.ndarray
    values: np.ndarray  # (n, h, w, channels), as stored
    batch: Batch | None  # if they come from files

    def prepared(self) -> tuple[np.ndarray, np.ndarray]:
        """The arguments of `outline`."""
        if self.batch is None:
            unit = np.nan_to_num(self.values.astype(np.float32), posinf=0, neginf=0)
            return unit, self.images.backgrounds(unit)[:, 0, 0]
        settings = self.images.reader.settings
        unit = flatten(self.batch, settings)
        return unit, backgrounds(unit, settings.background)


def blocks_of(images: ImageSet, rows: np.ndarray) -> Iterator[Block]:
    """The images at ``rows``, in any order."""
    if images.has_files:
        for at, batch in images.originals(rows):
            yield from stored_blocks(images, at, batch)
        return
    values = np.asarray(images[rows])
    values = values.reshape(*values.shape[:3], -1)
    yield from (Block(images, rows[part], values[part], None) for part in blocks(values))


def stored_blocks(images: ImageSet, rows: np.ndarray, batch: Batch) -> Iterator[Block]:
    settings = images.reader.settings
    for part in blocks(batch.pixels):
        few = batch._replace(pixels=batch.pixels[part])
        yield Block(images, rows[part], channel_values(few, settings.channels, settings), few)


def blocks(pixels: np.ndarray) -> list[slice]:
    """Parts of a stack that stay in the processor's cache."""
    step = max(1, _BLOCK_PIXELS // (pixels.shape[1] * pixels.shape[2]))
    return [slice(start, start + step) for start in range(0, len(pixels), step)]


def framing_of(images: ImageSet) -> str:
    """The `framing` of a sample. The whole set gets one answer, or a column would leave out faint objects."""
    if images.cutouts == "masks":
        return "object"
    if images.cutouts == "tiles":
        return "frame"
    if images not in _FRAMINGS:
        sample = images.squares(images.sample(min(_SAMPLE, images.chunk_size)))
        sample = np.nan_to_num(sample, posinf=0, neginf=0)
        _FRAMINGS[images] = framing(sample, images.backgrounds(sample)[:, 0, 0])
    return _FRAMINGS[images]


def locate(images: np.ndarray, levels: np.ndarray) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """Each image as one plane with a bright object on 0, and that one's centroid and radius of gyration."""
    masks, planes = outline(images, levels)
    _, centroid, covariance = moments(masks)
    return planes, centroid, np.sqrt(np.maximum(np.trace(covariance, axis1=1, axis2=2), 0))
