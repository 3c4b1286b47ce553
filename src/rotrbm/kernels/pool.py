"""Threads that share operations as short as a tenth of a millisecond.

BLAS gives each thread a fixed part and waits for them all, so a core that another process keeps busy holds
up every product. Here threads claim tiles from a counter. One that comes late finds none, and nobody waits
for it.
"""

import threading
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from queue import SimpleQueue
from typing import Any

import numpy as np

from .._parallel import serial_blas

#: The places of a job's counters: its number, how many tiles are done, and from there the claims on each.
NUMBER, DONE, CLAIMS = range(3)


class Pool:
    """``size`` threads, of which the caller is one. The others start with the first job that needs them."""

    def __init__(self, size: int) -> None:
        self.size = size
        self._started = np.zeros(1, np.int64)
        self._queues: list[SimpleQueue[Any]] = []
        self._threads: list[threading.Thread] = []

    def run(
        self, finished: Callable[..., bool], function: Callable[..., None], tiles: int, *arguments: Any
    ) -> None:
        """Call the kernel ``function(job, *arguments)``, which works on what ``claim`` gives it."""
        counters = np.zeros(CLAIMS + tiles, np.int64)
        counters[NUMBER] = self._started[0] + 1
        helpers = min(self.size, tiles) - 1
        while len(self._queues) < helpers:
            self._queues.append(SimpleQueue())
            self._threads.append(threading.Thread(target=_follow, args=self._queues[-1:], daemon=True))
            self._threads[-1].start()
        for number, queue in enumerate(self._queues[:helpers], 1):
            queue.put((function, (self._started, counters, number / (helpers + 1)), arguments))
        function((self._started, counters, 0.0), *arguments)
        while not finished(counters):  # a thread has lost its core, and may have this one
            time.sleep(1e-4)

    def close(self) -> None:
        for queue in self._queues:
            queue.put(None)
        for thread in self._threads:
            thread.join()


def _follow(queue: SimpleQueue[Any]) -> None:
    with serial_blas():
        for function, job, arguments in iter(queue.get, None):
            function(job, *arguments)


_CURRENT = threading.local()


def current() -> Pool:
    """This thread's pool. Outside ``of`` it has no other thread, and BLAS may use its own."""
    return vars(_CURRENT).get("pool") or Pool(1)


@contextmanager
def of(size: int) -> Iterator[None]:
    before = vars(_CURRENT).get("pool")
    _CURRENT.pool = Pool(size)
    try:
        yield
    finally:
        _CURRENT.pool.close()
        _CURRENT.pool = before
