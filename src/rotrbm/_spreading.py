"""The long steps of a job, which run in this process unless a cluster has been put in use.

A step is a function and the items to call it on. Both must pickle, and whatever the caller needs must be in
the results, since a worker changes only its own copy. What holds for a whole set is decided from the whole
set, never from an item.
"""

from collections.abc import Callable, Generator, Iterable, Iterator, Sequence
from contextlib import closing, contextmanager
from contextvars import ContextVar
from pathlib import Path
from typing import Protocol

import numpy as np

from ._parallel import Item, Result, ordered_map
from ._progress import progress


class Workers(Protocol):
    def map(
        self, label: str, function: Callable[[Item], Result], items: Sequence[Item]
    ) -> Generator[Result, None, None]:
        """The results in order. Those that an interrupted run has kept are not computed again."""

    def depend_on(self, files: Iterable[Path]) -> None:
        """Use no kept result of a later step if one of ``files`` has changed since."""


_WORKERS: ContextVar[Workers | None] = ContextVar("workers", default=None)


@contextmanager
def using(workers: Workers) -> Iterator[None]:
    token = _WORKERS.set(workers)
    try:
        yield
    finally:
        _WORKERS.reset(token)


def is_on_cluster() -> bool:
    return _WORKERS.get() is not None


def depend_on(files: Iterable[Path]) -> None:
    """Name the files that the next steps read. Without a cluster, ``files`` is not even iterated over."""
    if workers := _WORKERS.get():
        workers.depend_on(files)


def spread(
    label: str, function: Callable[[Item], Result], items: Sequence[Item], threads: bool = False
) -> Generator[Result, None, None]:
    """``map``, on the cluster if there is one. Otherwise ``threads`` runs the items side by side."""
    if workers := _WORKERS.get():
        return workers.map(label, function, items)
    return ordered_map(function, items, threads)


def spread_rows(
    label: str,
    function: Callable[[np.ndarray], Result],
    chunks: Iterable[np.ndarray],
    verbose: bool,
    overlap: bool = False,
) -> Iterator[Result]:
    """`spread` over chunks of row numbers, showing the progress. ``overlap`` is as for `map_rows`."""
    chunks = list(chunks)
    if workers := _WORKERS.get():
        return _shown(label, chunks, workers.map(label, function, chunks), verbose)
    return map_rows(label, function, chunks, verbose, overlap)


def map_rows(
    label: str,
    function: Callable[[np.ndarray], Result],
    chunks: Iterable[np.ndarray],
    verbose: bool,
    overlap: bool,
) -> Iterator[Result]:
    """The same, in this process. With ``overlap``, two chunks run at once, on half of the threads each.

    One is then read, measured or classified, which keeps few threads busy, while the other is encoded.
    """
    chunks = list(chunks)
    return _shown(label, chunks, ordered_map(function, chunks, overlap, at_once=2), verbose)


def _shown(
    label: str, chunks: list[np.ndarray], results: Generator[Result, None, None], verbose: bool
) -> Iterator[Result]:
    with progress(label, sum(map(len, chunks)), verbose) as advance, closing(results):
        for rows, result in zip(chunks, results, strict=True):
            yield result
            advance(len(rows))
