"""A label image as runs of one number along its rows, which take a small share of its memory."""

from typing import NamedTuple

import numpy as np

_BAND = 2**22  # pixels that are looked at together


class Extents(NamedTuple):
    """A row for each object, or each piece of one."""

    numbers: np.ndarray
    areas: np.ndarray
    centres: np.ndarray  # x and y
    boxes: np.ndarray  # top, left, height and width


class Runs:
    """The runs of (h, w) ``labels`` that are not 0, in reading order. Numbers may run to billions."""

    def __init__(self, labels: np.ndarray) -> None:
        self.width = width = labels.shape[1]
        step = max(1, _BAND // width)
        found = []
        for top in range(0, len(labels), step):
            band = labels[top : top + step].ravel()
            is_first = np.append(True, band[1:] != band[:-1])
            is_first[::width] = True
            starts = np.flatnonzero(is_first)
            lengths = np.diff(starts, append=len(band))
            kept = band[starts] != 0
            found.append((starts[kept] + top * width, lengths[kept].astype(np.int32), band[starts[kept]]))
        #: The flat index of each run's first pixel, its length, and its number.
        self.starts, self.lengths, self.numbers = map(np.concatenate, zip(*found, strict=True))

    def extents(self, groups: np.ndarray | None = None) -> Extents:
        """Of each number, in ascending order; or of each value of ``groups``, which has one for each run."""
        _, firsts, owners = np.unique(self.numbers if groups is None else groups, True, True)
        rows, columns = np.divmod(self.starts, self.width)
        areas = np.bincount(owners, self.lengths).astype(np.int64)
        middles = columns + (self.lengths - 1) / 2, rows
        sums = [np.bincount(owners, middle * self.lengths) for middle in middles]
        top = rows[firsts]
        left = columns[firsts]
        bottom = top.copy()
        right = left.copy()
        np.minimum.at(left, owners, columns)
        np.maximum.at(bottom, owners, rows + 1)
        np.maximum.at(right, owners, columns + self.lengths)
        boxes = np.column_stack([top, left, bottom - top, right - left])
        return Extents(
            self.numbers[firsts].astype(np.int64), areas, np.column_stack(sums) / areas[:, None], boxes
        )

    def pieces(self) -> np.ndarray:
        """For each run, the connected piece of one number that it is in, from 0. Corners connect."""
        from scipy.sparse import coo_array
        from scipy.sparse.csgraph import connected_components

        # With a gap after each row, no run touches one at the other side of the field.
        starts = self.starts + self.starts // self.width
        stops = starts + self.lengths
        firsts = np.searchsorted(stops, starts + self.width + 1)
        counts = np.searchsorted(starts, stops + self.width + 1, side="right") - firsts
        above = np.repeat(np.arange(len(starts)), counts)
        below = _ranges(firsts, counts)
        same = self.numbers[above] == self.numbers[below]
        links = coo_array((np.ones(same.sum(), bool), (above[same], below[same])), (len(starts),) * 2)
        return np.asarray(connected_components(links, directed=False)[1])

    def pixels(self, chosen: np.ndarray) -> np.ndarray:
        """The flat indices of the pixels of the ``chosen`` runs."""
        return _ranges(self.starts[chosen], self.lengths[chosen])


def _ranges(starts: np.ndarray, lengths: np.ndarray) -> np.ndarray:
    return np.repeat(starts - np.cumsum(lengths) + lengths, lengths) + np.arange(lengths.sum())
