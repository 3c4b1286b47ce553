"""The C library's allocator, which is too quick to return freed arrays to the system."""

import ctypes
import os
import platform
from collections.abc import Iterator
from contextlib import contextmanager

import numpy as np

_M_TRIM_THRESHOLD = -1
_M_MMAP_THRESHOLD = -3
# What glibc's threshold for mapping a block starts at, and what it rises to when left alone.
_FIRST = 2**17
_HIGHEST = 2**25


def keep_freed_memory() -> None:
    """Let one chunk of images reuse the last one's memory. The page faults would add half to its time.

    glibc keeps up to twice as much as the largest block that was ever freed, if that is under ``_HIGHEST``.
    This block is never touched, so it takes no memory itself.
    """
    np.empty(_HIGHEST - _FIRST, np.uint8)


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
