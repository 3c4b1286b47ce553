"""The C library's allocator inside a Dask worker."""

import ctypes
import os
import platform
from collections.abc import Iterator
from contextlib import contextmanager

_M_TRIM_THRESHOLD = -1
_M_MMAP_THRESHOLD = -3
# What glibc's threshold for mapping a block starts at, and what it rises to when left alone.
_FIRST = 2**17
_HIGHEST = 2**25


@contextmanager
def reusing_freed_memory() -> Iterator[None]:
    """Dask has glibc return each freed array to the system. The page faults would double a task's time."""
    trim = os.environ.get("MALLOC_TRIM_THRESHOLD_", "")
    if not trim.isdecimal() or platform.libc_ver()[0] != "glibc":
        yield
        return
    _set_thresholds(2 * _HIGHEST, _HIGHEST)
    try:
        yield
    finally:
        _set_thresholds(int(trim), _FIRST)


def _set_thresholds(trim: int, mapping: int) -> None:
    libc = ctypes.CDLL(None)
    libc.mallopt(_M_TRIM_THRESHOLD, trim)
    libc.mallopt(_M_MMAP_THRESHOLD, mapping)
