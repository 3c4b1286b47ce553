"""Cutting a wide empty margin off an image, so that shrinking does not leave its object a few pixels."""

import numpy as np

from .._border import border
from ..objects.cutout import excerpt

#: A margin is wide if the object's square is at most this share of the image's longer side.
WIDE = 0.6
_ROOM = 1.3  # that square's side, over the object's extent
_LEAST_CONTRAST = 0.04
_STRAY_SHARE = 0.002  # of the object's pixels, at each side: specks of dust must not hold the margin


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


def trimmed(image: np.ndarray, level: np.ndarray, least: int) -> tuple[np.ndarray, int] | None:
    """The square around the object and its side, if the margin is wide. It commutes with quarter turns."""
    if (box := object_box(image, level)) is None or (side := max(square_for(box), least)) > WIDE * max(
        image.shape[:2]
    ):
        return None
    # Opposite margins are equal, so a side may come out one pixel longer.
    above, before = (-((axis.stop - axis.start - side) // 2) for axis in box)
    rows, columns = box
    height, width = rows.stop - rows.start + 2 * above, columns.stop - columns.start + 2 * before
    square, inside = excerpt(image, rows.start - above, columns.start - before, height, width)
    square[~inside] = level
    return square, side
