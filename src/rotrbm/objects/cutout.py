"""What cutting by mask and cutting around points have in common."""

import numpy as np

from ..formats import Batch, Pages


def field_of(pages: Pages, page: int) -> Batch:
    """One page as it is stored, kept decoded while its objects are cut out one by one."""
    last = pages.last_field
    if last is None or last[0] != page:
        last = pages.last_field = page, pages.page(page)
    return last[1]


def excerpt(array: np.ndarray, top: int, left: int, height: int, width: int) -> tuple[np.ndarray, np.ndarray]:
    """A copy of a window that may reach past the edge, and which of its pixels lie inside."""
    rows = slice(max(top, 0), min(top + height, array.shape[0]))
    columns = slice(max(left, 0), min(left + width, array.shape[1]))
    target = slice(rows.start - top, rows.stop - top), slice(columns.start - left, columns.stop - left)
    window, inside = np.zeros((height, width, *array.shape[2:]), array.dtype), np.zeros((height, width), bool)
    window[target], inside[target] = array[rows, columns], True
    return window, inside


def typical(pixels: np.ndarray) -> np.ndarray:
    """The median of ``(k, c)`` pixels, in their dtype, leaving NaN aside."""
    finite = pixels[np.isfinite(pixels).all(axis=1)]
    return np.sort(finite, axis=0)[len(finite) // 2] if len(finite) else pixels[0]
