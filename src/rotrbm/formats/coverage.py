"""Where a mosaic or a slide was scanned, and what stands in for the rest.

The scanned part of a page is an array of boxes, (k, 4): top, left, bottom and right in full-size pixels.
"""

from collections.abc import Callable

import numpy as np

_PATCHES = 16
_PATCH_SIDE = 32


def boxes_of_grid(stored: np.ndarray, tall: int, wide: int) -> np.ndarray | None:
    """A box for each run of ``stored`` tiles along a row of their grid, or None if no tile is absent."""
    if stored.all():
        return None
    steps = np.diff(np.pad(stored.astype(np.int8), ((0, 0), (1, 1))), axis=1)
    rows, starts = np.nonzero(steps == 1)
    _, stops = np.nonzero(steps == -1)
    return np.stack([rows * tall, starts * wide, (rows + 1) * tall, stops * wide], axis=1)


def covered(boxes: np.ndarray, rows: range, columns: range) -> np.ndarray:
    """Which pixels of a window lie in a box."""
    boxes = boxes - (rows.start, columns.start) * 2
    boxes = np.clip(boxes, 0, (len(rows), len(columns)) * 2)
    inside = np.zeros((len(rows), len(columns)), bool)
    for top, left, bottom, right in boxes[np.all(boxes[:, 2:] > boxes[:, :2], axis=1)].tolist():
        inside[top:bottom, left:right] = True
    return inside


def background_level(boxes: np.ndarray, read: Callable[[slice, slice], np.ndarray]) -> np.ndarray:
    """The level of a page's glass or background in each channel. ``read`` gives a window as (h, w, c).

    It is taken from the flattest of a few patches in the boxes' corners, which is where the gaps begin.
    """
    patches = []
    for number in range(_PATCHES):
        top, left, bottom, right = boxes[number * len(boxes) // _PATCHES].tolist()
        if number & 1:
            left = max(left, right - _PATCH_SIDE)
        if number & 2:
            top = max(top, bottom - _PATCH_SIDE)
        patch = read(slice(top, min(top + _PATCH_SIDE, bottom)), slice(left, min(left + _PATCH_SIDE, right)))
        patches.append(patch.reshape(-1, patch.shape[2]))
    patches.sort(key=lambda patch: np.nan_to_num(patch).std(axis=0, dtype=float).sum())
    flattest = np.concatenate(patches[: _PATCHES // 4])
    return np.sort(flattest, axis=0)[len(flattest) // 2]
