"""The one thread pool. NumPy and the image codecs let go of the interpreter lock."""

import os
import threading
from collections import deque
from collections.abc import Callable, Generator, Sequence
from concurrent.futures import Future, ThreadPoolExecutor
from contextlib import ExitStack
from functools import cache
from typing import TypeVar

from threadpoolctl import ThreadpoolController

Item = TypeVar("Item")
Result = TypeVar("Result")
_IN_USE = threading.Lock()


@cache
def _blas() -> ThreadpoolController:
    return ThreadpoolController().select(user_api="blas")


def ordered_map(
    function: Callable[[Item], Result], items: Sequence[Item], parallel: bool = True
) -> Generator[Result, None, None]:
    """``map``, on all threads. Small products and element-wise passes scale better so than inside BLAS."""
    # As many as BLAS may use, which honours OMP_NUM_THREADS and the limits of joblib and Dask.
    threads = max((pool["num_threads"] for pool in _blas().info()), default=os.cpu_count() or 1)
    if not parallel or threads == 1 or len(items) < 2:
        yield from map(function, items)
        return
    with ExitStack() as stack:
        # BLAS keeps to one thread. That limit is the whole process's, so one caller at a time sets it.
        if _IN_USE.acquire(blocking=False):
            stack.callback(_IN_USE.release)
            stack.enter_context(_blas().limit(limits=1))
        pool = stack.enter_context(ThreadPoolExecutor(threads))
        running: deque[Future[Result]] = deque()
        for item in items:
            running.append(pool.submit(function, item))
            if len(running) > 2 * threads:
                yield running.popleft().result()
        while running:
            yield running.popleft().result()
