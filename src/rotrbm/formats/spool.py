"""Decoded pixels in a temporary file, so that several passes over a set decode it once."""

import shutil
import tempfile
import threading
import weakref
from collections.abc import Hashable, Iterator
from contextlib import contextmanager
from contextvars import ContextVar
from typing import IO, Any, NamedTuple

import numpy as np

_MOST_BYTES = 4_000_000_000
_SHARE_OF_FREE_SPACE = 0.1  # the temporary folder may be held in memory
_MOST_ARRAYS = 100_000  # since the index is in memory
_MAPPED_BYTES = 2**19  # a larger array is mapped, so that only the parts that are used are read


class _Place(NamedTuple):
    offset: int
    dtype: np.dtype
    shape: tuple[int, ...]  # with the axes in the order of the memory
    axes: tuple[int, ...]  # which puts them back
    facts: tuple[Any, ...]


class Spool:
    """Keeps the first arrays that it is given, until it is full. Threads may share it. It pickles as None."""

    def __init__(self) -> None:
        self._places: dict[Hashable, _Place] = {}
        self._file: IO[bytes] | None = None
        self._room: float = _MOST_BYTES
        self._lock = threading.Lock()

    def __reduce__(self) -> tuple[Any, ...]:
        return type(None), ()

    def __contains__(self, key: Hashable) -> bool:
        return key in self._places

    def put(self, key: Hashable, array: np.ndarray, *facts: Any) -> None:
        """Keep ``array`` and some ``facts`` about it, if there is room."""
        with self._lock:
            if key in self._places or len(self._places) >= _MOST_ARRAYS:
                return
            try:
                file = self._opened()
                if array.nbytes > self._room:
                    return
                order = np.argsort(np.abs(array.strides), kind="stable")[::-1]
                stored = np.ascontiguousarray(array.transpose(order))
                offset = file.seek(0, 2)
                # With some padding, the next array is aligned too.
                written = file.write(stored.data) + file.write(bytes(-stored.nbytes % 16))
            except OSError:  # no folder can be written to, or the disk is full
                written = 0
            if written < array.nbytes or not written:
                self._room = -1
                return
            self._room -= written
            self._places[key] = _Place(offset, array.dtype, stored.shape, tuple(np.argsort(order)), facts)

    def get(self, key: Hashable) -> tuple[Any, ...]:
        """The array, which may be read-only, and then its facts."""
        offset, dtype, shape, axes, facts = self._places[key]
        file: Any = self._file
        stored = np.empty(shape, dtype)
        with self._lock:
            if stored.nbytes > _MAPPED_BYTES:
                stored = np.asarray(np.memmap(file, dtype, "r", offset, shape))
            else:
                file.seek(offset)
                file.readinto(stored.data)
        return stored.transpose(axes), *facts

    def _opened(self) -> IO[bytes]:
        if self._file is None:
            self._room = min(self._room, _SHARE_OF_FREE_SPACE * shutil.disk_usage(tempfile.gettempdir()).free)
            self._file = tempfile.TemporaryFile(buffering=0)  # noqa: SIM115
            weakref.finalize(self, self._file.close)
        return self._file


_SPOOLING = ContextVar("spooling", default=False)


@contextmanager
def spooling() -> Iterator[None]:
    """Sets that are opened within keep their decoded fields. Their files must not change after that."""
    token = _SPOOLING.set(True)
    try:
        yield
    finally:
        _SPOOLING.reset(token)


def new_spool() -> Spool | None:
    return Spool() if _SPOOLING.get() else None
