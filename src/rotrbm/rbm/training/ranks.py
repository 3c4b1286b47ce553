"""Data parallelism: several processes that each take a share of every batch."""

import numpy as np

from ...backend import Array, Backend, Noise


class ProcessGroup:
    """The ranks that train one model. This base class is a single process.

    Row ``i`` of a batch belongs to rank ``i % size``, whatever the batch's length, so a persistent chain
    never changes hands. A rank that gets no row of a short last batch stands in with the first row, at no
    weight, and so takes part in every exchange.
    """

    rank, size = 0, 1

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
        if self.size == 1:
            return order
        batches = np.split(order, range(batch_size, len(order), batch_size))
        return np.concatenate([batch[self.rows(len(batch))] for batch in batches])

    def all_gather(self, own: Array, n: int, backend: Backend) -> Array:
        """The whole batch's rows, from each rank's own."""
        if self.size == 1:
            return own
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


class SharedNoise(Noise):
    """A rank's rows of the noise that one process would draw for the whole batch of ``n``."""

    def __init__(self, noise: Noise, ranks: ProcessGroup, n: int, backend: Backend) -> None:
        self._noise, self._rows, self._n, self._backend = noise, ranks.rows(n), n, backend

    def uniform(self, out: Array) -> Array:
        return self._keep_own(self._noise.uniform(self._whole(out)), out)

    def normal(self, out: Array) -> Array:
        return self._keep_own(self._noise.normal(self._whole(out)), out)

    def _whole(self, out: Array) -> Array:
        return self._backend.zeros(self._n, out.reshape(len(range(self._n)[self._rows]), -1).shape[1])

    def _keep_own(self, whole: Array, out: Array) -> Array:
        out[...] = whole[self._rows].reshape(out.shape)
        return out
