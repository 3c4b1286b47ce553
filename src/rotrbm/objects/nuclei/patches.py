"""A field's label image as the runs of its windows, from which any rows can be drawn."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from .instances import centroids, doubt_of
from .windows import Window


class Patch(NamedTuple):
    """The nuclei whose centres lie in one window's core."""

    rows: slice
    columns: slice
    #: The window's label image as runs, which take a tenth of its memory.
    values: np.ndarray
    lengths: np.ndarray
    numbers: np.ndarray
    firsts: np.ndarray  # the flat place of each one's first pixel, in the whole field
    doubt: str | None


def patch_of(labels: np.ndarray, window: Window, field_width: int) -> Patch:
    numbers, middle_rows, middle_columns, firsts = centroids(labels)
    own = window.rows.owns(middle_rows) & window.columns.owns(middle_columns)
    rows = window.rows.in_field
    columns = window.columns.in_field
    first_rows, first_columns = np.divmod(firsts[own], labels.shape[1])
    firsts = (first_rows + rows.start) * field_width + first_columns + columns.start
    doubt = doubt_of(labels) if len(numbers) else None
    flat = labels.ravel()
    starts = np.flatnonzero(np.append(True, flat[1:] != flat[:-1]))
    lengths = np.diff(starts, append=len(flat)).astype(np.int32)
    return Patch(rows, columns, flat[starts], lengths, numbers[own], firsts, doubt)


class Patches:
    """The nuclei of all windows, numbered from the top."""

    def __init__(self, patches: Sequence[Patch], shape: tuple[int, ...]) -> None:
        self._patches = patches
        self._order = np.sort(np.concatenate([np.zeros(0, int), *(patch.firsts for patch in patches)]))
        self.shape = shape
        self.count = len(self._order)

    def labels(self, start: int, stop: int) -> np.ndarray:
        """These rows of the label image."""
        labels = np.zeros((min(stop, self.shape[0]) - start, self.shape[1]), np.int32)
        for patch in self._patches:
            top = max(start, patch.rows.start)
            bottom = min(stop, patch.rows.stop)
            if top >= bottom:
                continue
            lookup = np.zeros(patch.values.max() + 1, np.int32)
            lookup[patch.numbers] = np.searchsorted(self._order, patch.firsts) + 1
            part = labels[top - start : bottom - start, patch.columns]
            whole = lookup[patch.values].repeat(patch.lengths).reshape(-1, part.shape[1])
            numbered = whole[top - patch.rows.start : bottom - patch.rows.start]
            np.copyto(part, numbered, where=numbered > 0)
        return labels
