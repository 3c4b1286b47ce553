"""The compiled side of ``pool``: claiming tiles, and waiting for the other threads."""

from typing import Any, TypeAlias

import numpy as np
from numba import types

from .compiling import inlined, intrinsic, kernel, kernel_for
from .pool import CLAIMS, DONE, NUMBER

#: The pool's count of jobs, this job's counters, and the thread's place: 0 for the leader, and less than 1.
Job: TypeAlias = tuple[np.ndarray, np.ndarray, float]
JOB = types.Tuple((types.int64[::1], types.int64[::1], types.float64))
# Waking a thread takes as long as a tile, so one spins about half a millisecond before it goes to sleep.
_SPINS = 1_000_000


@intrinsic
def _fetch_add(typing: Any, counters: Any, index: Any, amount: Any) -> Any:
    def generate(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        data = context.make_array(counters)(context, builder, values[0]).data
        return builder.atomic_rmw("add", builder.gep(data, [values[1]]), values[2], "seq_cst")

    return types.int64(counters, types.intp, types.int64), generate


@intrinsic
def _fetch(typing: Any, counters: Any, index: Any) -> Any:
    def generate(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        data = context.make_array(counters)(context, builder, values[0]).data
        return builder.load_atomic(builder.gep(data, [values[1]]), "acquire", 8)

    return types.int64(counters, types.intp), generate


@kernel_for(JOB, types.intp)
def claim(job: Job, last: int) -> int:
    """Mark tile ``last`` as done, unless it is -1. Return the next one, or -1 when none is left.

    Each thread starts at its own place among the tiles, so it meets the weights that its cache already holds.
    """
    started, counters, place = job
    tiles = len(counters) - CLAIMS
    if last >= 0:
        _fetch_add(counters, DONE, 1)
    elif place == 0:  # the leader has let go of the interpreter lock, so the others can now fetch this job
        _fetch_add(started, 0, 1)
    for step in range(tiles):
        tile = (int(place * tiles) + step) % tiles
        if not _fetch(counters, CLAIMS + tile) and not _fetch_add(counters, CLAIMS + tile, 1):
            return tile
    watched, index, least = (counters, DONE, tiles) if place == 0 else (started, 0, counters[NUMBER] + 1)
    for _ in range(_SPINS):
        if _fetch(watched, index) >= least:
            break
    return -1


@inlined
def share_of(job: Job, tile: int, total: int, unit: int) -> slice:
    """A tile's part of ``total`` items, cut at multiples of ``unit``."""
    tiles, units = len(job[1]) - CLAIMS, -(-total // unit)
    return slice(min(units * tile // tiles * unit, total), min(units * (tile + 1) // tiles * unit, total))


@kernel
def finished(counters: np.ndarray) -> bool:
    return _fetch(counters, DONE) == len(counters) - CLAIMS
