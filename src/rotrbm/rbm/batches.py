"""Mini-batches of data that may be larger than memory, and their division among processes."""

import copy
from collections.abc import Callable, Iterator
from dataclasses import dataclass

import numpy as np

from .._errors import InputError
from ..backend import Array, Backend, Noise, Workspace
from ..geometry import Action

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


def hold_out(data: TrainingData, fraction: float, seed: int) -> tuple[TrainingData, TrainingData]:
    """Split the images at random into those to train on and those to validate with."""
    if data.n_rows < 2:
        raise InputError("early_stopping needs at least two images, to hold one out. Turn it off.")
    count = min(max(1, round(fraction * data.n_rows)), data.n_rows - 1)
    order = np.random.default_rng([seed, 0, 3]).permutation(data.n_rows)
    return data.subset(np.sort(order[count:])), data.subset(np.sort(order[:count]))


class Batches:
    """Keeps small data on the device, and streams large data in blocks. The batches are the same."""

    def __init__(self, data: TrainingData, width: int, batch_size: int, backend: Backend) -> None:
        self._data = data
        self._width = width
        self._batch_size = batch_size
        self._backend = backend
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
        elements = self._backend.indices(orientations)
        turned = copy.copy(self)
        turned._width = action.n_visible
        turned._resident = self._backend.zeros(self._data.n_rows, action.n_visible)
        for start in range(0, self._data.n_rows, self._batch_size):
            rows = slice(start, start + self._batch_size)
            action.view(self._resident[rows], elements[rows], turned._resident[rows])
        return turned

    def in_order(self, order: np.ndarray) -> Iterator[tuple[slice, Array]]:
        """Yield each batch's place in ``order``, and its rows, which are valid until the next batch."""
        for start in range(0, len(order), self._block_rows):
            wanted = order[start : start + self._block_rows]
            block = self._resident
            if block is None:
                stored, wanted = np.unique(wanted, return_inverse=True)
                block = self._backend.asarray(self._data.load(stored))
            indices = self._backend.indices(wanted)
            for offset in range(0, len(wanted), self._batch_size):
                rows = indices[offset : offset + self._batch_size]
                batch = self._backend.take(block, rows, 0, self._scratch("batch", len(rows), self._width))
                yield slice(start + offset, start + offset + len(rows)), batch


class ProcessGroup:
    """The ranks that train one model, each on a share of every batch. This base class is one process.

    Row ``i`` of a batch belongs to rank ``i % size``, whatever the batch's length, so a persistent chain
    never changes hands. A rank that gets no row of a short last batch stands in with the first row, at no
    weight, and so takes part in every exchange.
    """

    rank = 0
    size = 1

    def all_reduce(self, array: Array) -> None:
        """Replace ``array``, in place, by its sum over the ranks."""

    def rows(self, n: int) -> slice:
        """This rank's rows of a batch of ``n``."""
        return slice(self.rank, n, self.size) if self.rank < n else slice(0, 1)

    def weight(self, n: int) -> int:
        """What this rank's sums over a batch of ``n`` count for, in an average over the ranks."""
        return self.size if self.rank < n else 0

    def share(self, order: np.ndarray, batch_size: int) -> np.ndarray:
        """This rank's part of an epoch's order."""
        batches = np.split(order, range(batch_size, len(order), batch_size))
        return np.concatenate([batch[self.rows(len(batch))] for batch in batches])

    def all_gather(self, own: Array, n: int, backend: Backend) -> Array:
        """The whole batch's rows, from each rank's own."""
        whole = backend.zeros(n, *own.shape[1:])
        if self.rank < n:
            whole[self.rows(n)] = own
        self.all_reduce(whole)
        return whole

    def broadcast(self, value: int) -> int:
        """Rank 0's ``value``."""
        total = np.array([value if self.rank == 0 else 0])
        self.all_reduce(total)
        return int(total[0])

    def agrees(self, values: list[int]) -> bool:
        """Whether every rank has the same ``values``. All ranks get the same answer."""
        dissent = np.array([values != [self.broadcast(value) for value in values]], np.int64)
        self.all_reduce(dissent)
        return not dissent[0]

    def average(self, array: Array) -> None:
        if self.size > 1:
            self.all_reduce(array)
            array /= self.size


@dataclass
class NoiseOfOneRank(Noise):
    """A rank's ``rows`` of the noise that one process would draw for the whole batch of ``n``."""

    backend: Backend
    source: Noise
    rows: slice
    n: int

    def uniform(self, out: Array) -> Array:
        return self._own_part(self.source.uniform, out)

    def normal(self, out: Array) -> Array:
        return self._own_part(self.source.normal, out)

    def _own_part(self, draw: Callable[[Array], Array], out: Array) -> Array:
        by_image = out.reshape(len(range(self.n)[self.rows]), -1)
        by_image[...] = draw(self.backend.zeros(self.n, by_image.shape[1]))[self.rows]
        return out
