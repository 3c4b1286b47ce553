"""Running chunks of NumPy work on all cores."""

from collections import deque
from collections.abc import Callable, Generator, Sequence
from concurrent.futures import Future, ThreadPoolExecutor
from functools import cache
from typing import TypeVar

from threadpoolctl import ThreadpoolController

Item, Result = TypeVar("Item"), TypeVar("Result")


@cache
def _blas() -> ThreadpoolController:
    return ThreadpoolController().select(user_api="blas")


def ordered_map(
    function: Callable[[Item], Result], items: Sequence[Item], parallel: bool
) -> Generator[Result, None, None]:
    """``map``, on as many threads as BLAS may use, each with a single-threaded BLAS.

    Small products and element-wise passes scale far better this way than inside BLAS. Taking the number
    from BLAS honours ``OMP_NUM_THREADS``, and the limits that joblib and Dask set on their workers.
    """
    threads = max((pool["num_threads"] for pool in _blas().info()), default=1) if parallel else 1
    if threads == 1 or len(items) < 2:
        yield from map(function, items)
        return
    with _blas().limit(limits=1), ThreadPoolExecutor(threads) as pool:
        running: deque[Future[Result]] = deque()
        for item in items:
            running.append(pool.submit(function, item))
            if len(running) > 2 * threads:
                yield running.popleft().result()
        while running:
            yield running.popleft().result()
