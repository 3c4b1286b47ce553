"""What the numbers of a label image stand for, and whether each is one object."""

from collections.abc import Iterator

import numpy as np

from .._border import border
from .._errors import InputError
from .._messages import some
from .runs import Runs

_FRAGMENT = 0.25  # a patch with less than this share of the largest is a splinter, and no other object
_SPECK = 20  # pixels: a patch that is larger than this, and far from the rest of its number, is an object
_STRAY = 0.2  # a speck that is further than this share of its object's length from it is no part of it
_MOST_CLASSES = 32
_BACKGROUND_EDGE = 0.6  # the share of a field's edge that only a background covers
_NEIGHBOURS = np.ones((3, 3))


def numbered(name: str, labels: np.ndarray) -> np.ndarray:
    """0 for the background and a number for each object. With two values, each patch is an object."""
    from scipy.ndimage import label

    if labels.min() < 0:
        if np.ptp(labels[labels < 0]):
            raise InputError(
                f"{name} holds several negative numbers, as when they overflow; save it in more bits."
            )
        labels = np.maximum(labels, 0)
    low = labels.min()
    high = labels.max()
    if not high or np.count_nonzero(labels == low) + np.count_nonzero(labels == high) < labels.size:
        return labels
    patches, count = label(labels == high, _NEIGHBOURS)
    if low in (0, high):
        is_binary = count > 1 or high in (1, 255, 65535)
        return patches if is_binary else labels  # a lone object keeps its number

    # Neither value is 0, as in ilastik's export. A background lies along the edge, and is the less broken up.
    others, other_count = label(labels == low, _NEIGHBOURS)
    along_edge = np.mean(border(labels[None, :, :, None]) == low)
    if along_edge > 0.75 and other_count <= count:
        return np.asarray(patches)
    if along_edge < 0.25 and count <= other_count:
        return np.asarray(others)
    raise InputError(
        f"{name} holds only {low} and {high}, and does not show which is the background; make that 0."
    )


class Pieces:
    """The connected pieces of a mask's objects. Most objects are one piece."""

    def __init__(self, labels: np.ndarray) -> None:
        self._labels = labels
        self._runs = Runs(labels)
        self._of_runs = self._runs.pieces()
        # These have a row for each piece, from 0.
        numbers, self._sizes, _, boxes = self._runs.extents(self._of_runs)
        self._numbers, self._owners = np.unique(numbers, return_inverse=True)
        self._boxes = np.hstack([boxes[:, :2], boxes[:, :2] + boxes[:, 2:]])

    def check(self, name: str) -> None:
        """Refuse the mask ``name`` if a number in it does not stand for one object."""
        numbers = self._numbers
        classes = (
            f"The values of {name} are classes, not objects ({{}}); give each object its own number and the "
            "background 0, or save one class alone as a mask of two values."
        )
        if self._labels.all():
            lining, counts = np.unique(border(self._labels[None, :, :, None]), return_counts=True)
            if counts.max() > _BACKGROUND_EDGE * counts.sum():
                raise InputError(
                    classes.format(f"no pixel is 0, and {lining[counts.argmax()]} lines the edge")
                )
        in_pieces = []
        far_apart = []
        for number, pieces in self._split_objects():
            sizeable = self._sizes[pieces] >= _FRAGMENT * self._sizes[pieces[0]]
            if sizeable.sum() > 1:
                in_pieces.append(number)
            # Pieces that lie close together are one object, which another has cut in two.
            if self._distances(pieces[~self._are_specks(pieces)], pieces[:1]).max() > 1:
                far_apart.append(number)
        if far_apart and numbers[-1] in (255, 65535) and len(numbers) > _MOST_CLASSES:
            raise InputError(
                f"{name} has more objects than its {int(numbers[-1]).bit_length()} bits can number, so "
                f"distant ones share numbers ({some(far_apart)}); save it in more bits."
            )
        if len(numbers) <= _MOST_CLASSES and 2 * len(in_pieces) > len(numbers) > 1:
            raise InputError(classes.format(f"separate objects share {some(in_pieces)}"))
        if far_apart:
            raise InputError(
                f"In {name}, distant objects share the numbers {some(far_apart)}, as if they "
                "were classes; give each object its own number."
            )

    def strays(self) -> np.ndarray:
        """The flat indices of the specks that lie away from their objects, as a slip of the brush does."""
        is_stray = np.zeros(len(self._sizes), bool)
        for _, pieces in self._split_objects():
            are_specks = self._are_specks(pieces)
            specks = pieces[are_specks]
            is_stray[specks] = self._distances(specks, pieces[~are_specks]) > _STRAY
        return self._runs.pixels(is_stray[self._of_runs])

    def _split_objects(self) -> Iterator[tuple[int, np.ndarray]]:
        """The number of each object that has several pieces, and those, largest first."""
        order = np.lexsort((-self._sizes, self._owners))
        counts = np.bincount(self._owners)
        ends = np.cumsum(counts)
        for rank in np.flatnonzero(counts > 1):
            yield int(self._numbers[rank]), order[ends[rank] - counts[rank] : ends[rank]]

    def _are_specks(self, pieces: np.ndarray) -> np.ndarray:
        sizes = self._sizes[pieces]
        return np.asarray((sizes <= _SPECK) & (sizes < _FRAGMENT * sizes[0]))

    def _distances(self, pieces: np.ndarray, body: np.ndarray) -> np.ndarray:
        """The gap from each piece's box to the box round the pieces of ``body``, in lengths of that box."""
        low = self._boxes[body, :2].min(axis=0)
        high = self._boxes[body, 2:].max(axis=0)
        gaps = np.maximum(self._boxes[pieces, :2] - high, low - self._boxes[pieces, 2:]).max(axis=1)
        return np.asarray(gaps / (high - low).max())
