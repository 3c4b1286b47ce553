"""Threads. NumPy, the kernels and the image codecs let go of the interpreter lock."""

import math
import os
import threading
from collections import deque
from collections.abc import Callable, Generator, Iterator, Sequence
from concurrent.futures import Future, ThreadPoolExecutor
from contextlib import ExitStack, contextmanager
from functools import cache
from typing import TypeVar

from threadpoolctl import ThreadpoolController

Item = TypeVar("Item")
Result = TypeVar("Result")
_SETTING_LIMITS = threading.Lock()


class _Allowance(threading.local):
    #: How many threads this one may use, if it is not BLAS's own limit that says so.
    threads: int | None = None


_ALLOWANCE = _Allowance()


@cache
def _blas() -> ThreadpoolController:
    import scipy.linalg  # noqa: F401 (SciPy has a BLAS of its own, which must be loaded to be found)

    return ThreadpoolController().select(user_api="blas")


def thread_count() -> int:
    """As many as BLAS may use, which honours OMP_NUM_THREADS and the limits of joblib and Dask."""
    if _ALLOWANCE.threads:
        return _ALLOWANCE.threads
    if pools := _blas().info():
        return max(pool["num_threads"] for pool in pools)
    from joblib import cpu_count

    asked = os.environ.get("OMP_NUM_THREADS", "")  # Apple's Accelerate cannot be asked
    return max(1, int(asked)) if asked.isdecimal() else cpu_count()


@contextmanager
def serial_blas() -> Iterator[None]:
    """Keep BLAS to one thread, for the thread that calls this. Each worker must call it for itself.

    MKL and OpenMP builds have a limit for each thread, and other builds one for the whole process. A limit
    that is already 1 may be another thread's to restore, so it is left alone.
    """
    with ExitStack() as stack:
        with _SETTING_LIMITS:
            threaded = [library["filepath"] for library in _blas().info() if library["num_threads"] > 1]
            stack.enter_context(_blas().select(filepath=threaded).limit(limits=1))
        yield


@contextmanager
def own_threads() -> Iterator[int]:
    """Take the threads over from BLAS, and yield their number. ``ordered_map`` still uses them within."""
    before = _ALLOWANCE.threads
    _ALLOWANCE.threads = thread_count()
    try:
        with serial_blas():
            yield thread_count()
    finally:
        _ALLOWANCE.threads = before


def ordered_map(
    function: Callable[[Item], Result],
    items: Sequence[Item],
    parallel: bool = True,
    at_once: int | None = None,
) -> Generator[Result, None, None]:
    """``map``, on all threads. Small products and element-wise passes scale better so than inside BLAS.

    If only so many items may run ``at_once``, each gets its share of the threads for the maps within it.
    """
    available = thread_count() if parallel and len(items) > 1 else 1
    threads = min(available, at_once or available)
    if threads == 1:
        yield from map(function, items)
        return

    def work_alone(item: Item) -> Result:
        _ALLOWANCE.threads = math.ceil(available / threads)
        with serial_blas():
            return function(item)

    with serial_blas(), ThreadPoolExecutor(threads) as pool:
        running: deque[Future[Result]] = deque()
        try:
            for item in items:
                running.append(pool.submit(work_alone, item))
                if len(running) > 2 * threads:
                    yield running.popleft().result()
            while running:
                yield running.popleft().result()
        finally:  # after a failure or Ctrl-C, nobody should wait for what has not begun
            pool.shutdown(cancel_futures=True)
