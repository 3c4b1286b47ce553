"""Mini-batches from data that may be larger than memory."""

import copy
from collections.abc import Callable, Iterator
from dataclasses import dataclass

import numpy as np

from ...backend import Array, Backend, Workspace
from ...geometry import Action

_RESIDENT_BYTES = 256_000_000
_RESIDENT_BYTES_ON_DEVICE = 2**31
_BLOCK_BYTES = 2**25
_LOADING_BYTES = 2**21  # small enough for the allocator to reuse, and to stay in the cache


@dataclass(frozen=True)
class TrainingData:
    """``n_rows`` flat images. ``load`` returns those at increasing indices, as float32."""

    n_rows: int
    load: Callable[[np.ndarray], np.ndarray]
    orientations: np.ndarray | None = None

    def subset(self, rows: np.ndarray) -> "TrainingData":
        """The images at increasing indices ``rows``."""
        orientations = None if self.orientations is None else self.orientations[rows]
        return TrainingData(len(rows), lambda wanted: self.load(rows[wanted]), orientations)


class Batches:
    """Keeps small data on the device, and streams large data in blocks. The batches are the same."""

    def __init__(self, data: TrainingData, width: int, batch_size: int, backend: Backend) -> None:
        self._data, self._width, self._batch_size, self._backend = data, width, batch_size, backend
        self._scratch = Workspace(backend)
        self._block_rows = max(1, _BLOCK_BYTES // (4 * width * batch_size)) * batch_size
        self._resident = None
        self._room = (_RESIDENT_BYTES if backend.on_host else _RESIDENT_BYTES_ON_DEVICE) // (4 * data.n_rows)
        if width <= self._room:
            self._resident = backend.zeros(data.n_rows, width)
            at_once = max(batch_size, _LOADING_BYTES // (4 * width))
            for start in range(0, data.n_rows, at_once):
                rows = np.arange(start, min(start + at_once, data.n_rows))
                self._resident[start : start + len(rows)] = backend.asarray(data.load(rows))

    def upright(self, action: Action, orientations: np.ndarray) -> "Batches | None":
        """The same batches with each image turned upright once and for all, if there is room for both."""
        if self._resident is None or self._width + action.n_visible > self._room:
            return None
        turned, elements = copy.copy(self), self._backend.indices(orientations)
        turned._width = action.n_visible
        turned._resident = self._backend.zeros(self._data.n_rows, action.n_visible)
        for start in range(0, self._data.n_rows, self._batch_size):
            rows = slice(start, start + self._batch_size)
            action.view(self._resident[rows], elements[rows], turned._resident[rows])
        return turned

    def in_order(self, order: np.ndarray) -> Iterator[tuple[slice, Array]]:
        """Yield each batch's place in ``order``, and its rows, which are valid until the next batch."""
        backend = self._backend
        for start in range(0, len(order), self._block_rows):
            wanted, block = order[start : start + self._block_rows], self._resident
            if block is None:
                stored, wanted = np.unique(wanted, return_inverse=True)
                block = backend.asarray(self._data.load(stored))
            indices = backend.indices(wanted)
            for offset in range(0, len(wanted), self._batch_size):
                rows = indices[offset : offset + self._batch_size]
                batch = backend.take(block, rows, 0, self._scratch("batch", len(rows), self._width))
                yield slice(start + offset, start + offset + len(rows)), batch
