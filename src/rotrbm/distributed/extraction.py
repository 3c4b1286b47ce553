"""Extraction on a Dask cluster, in parts that outlive the run."""

import operator
import pickle
from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import contextmanager
from functools import partial
from importlib import import_module
from itertools import islice
from pathlib import Path
from typing import Any

import numpy as np

from .._allocator import reusing_freed_memory
from .._atomic import atomic_path
from .._errors import InputError, require
from .._progress import progress
from ..images import as_array

Rows = tuple[dict[str, np.ndarray], np.ndarray]  # a table's columns, and its features

_CONNECT_SECONDS = 15
_TASKS_PER_THREAD = 3


class Parts:
    """A folder of finished chunks. Only the client writes there, so workers need no access to it."""

    def __init__(self, folder: Path, key: str) -> None:
        self.folder = folder
        self._key = key

    def has(self, rows: slice) -> bool:
        return self._path(rows).exists()

    def write(self, rows: slice, table: Rows) -> None:
        arrays: dict[str, Any] = {**table[0], "": table[1]}
        with atomic_path(self._path(rows)) as temporary:
            np.savez(temporary, **arrays)

    def read(self, rows: slice) -> Rows:
        with np.load(self._path(rows)) as part:
            return {name: part[name] for name in part.files if name}, part[""]

    def remove(self) -> None:
        """Delete the parts, those of other settings or older inputs too."""
        for path in (*self.folder.glob("*-*-*.npz"), *self.folder.glob(".part-*")):
            path.unlink()
        if not any(self.folder.iterdir()):
            self.folder.rmdir()

    def _path(self, rows: slice) -> Path:
        return self.folder / f"{self._key}-{rows.start}-{rows.stop}.npz"


def extract(
    address: str,
    work: Callable[..., Iterable[Any]],
    arguments: tuple[Any, ...],
    chunks: Sequence[slice],
    parts: Parts,
) -> None:
    """Have the cluster compute ``work(*arguments, rows)`` for each of ``chunks`` that ``parts`` lacks."""
    missing = [rows for rows in chunks if not parts.has(rows)]
    if not missing:
        return
    distributed = require("distributed", "dask", "--scheduler")
    total = sum(rows.stop - rows.start for rows in missing)
    with _connect(distributed, address) as client, progress("Encoding on the cluster", total) as advance:
        # The scheduler unpickles each task, and would spend seconds on importing what ours name. So they
        # name only the standard library, and the workers all start on those imports at once.
        _importing = [
            client.submit(import_module, work.__module__, workers=[one], allow_other_workers=True, pure=False)
            for one in client.nthreads()
        ]
        # A task, where `scatter` would not be, is recomputed if the only worker that holds it dies.
        shared = client.submit(pickle.loads, pickle.dumps(partial(_run, work, arguments)), pure=False)
        running: dict[Any, slice] = {}
        waiting, finished = iter(missing), distributed.as_completed(loop=client.loop)

        def top_up() -> None:
            # Results wait in the workers' memory until they are fetched, so only a few are asked for ahead.
            room = _TASKS_PER_THREAD * max(2, sum(client.nthreads().values())) - len(running)
            for rows in islice(waiting, max(0, room)):
                future = client.submit(operator.call, shared, rows, pure=False)
                running[future] = rows
                finished.add(future)

        top_up()
        for future in finished:
            rows = running.pop(future)
            try:
                parts.write(rows, future.result())
            except distributed.KilledWorker as error:
                raise InputError(
                    f"Workers keep dying on images {rows.start} to {rows.stop}, perhaps for lack of memory. "
                    "Give them more, and rerun: the finished parts are kept."
                ) from error
            advance(rows.stop - rows.start)
            top_up()


@reusing_freed_memory()
def _run(work: Callable[..., Iterable[Any]], arguments: tuple[Any, ...], rows: slice) -> Rows:
    columns, features = work(*arguments, rows)
    return {name: as_array(column) for name, column in columns.items()}, features


@contextmanager
def _connect(distributed: Any, address: str) -> Iterator[Any]:
    try:
        client = distributed.Client(address, timeout=_CONNECT_SECONDS, set_as_default=False)
    except (OSError, ValueError) as error:
        raise InputError(
            f"No Dask scheduler answers at {address}. Start one with `dask scheduler`."
        ) from error
    with client:
        try:
            yield client
        except distributed.client.FutureCancelledError as error:
            raise InputError(
                f"Lost the scheduler at {address}. Rerun: the finished parts are kept."
            ) from error
