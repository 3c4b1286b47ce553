"""An RBM's products and passes, cut into tiles that the threads of a ``Pool`` claim.

A product takes one of three routes. A matrix with many zeros, such as a hidden sample or images on black,
is listed entry by entry. With AVX-512, the other matrix is copied a panel at a time to where the
first-level cache holds it. Everything else goes to BLAS.
"""

import math
import threading
from collections.abc import Callable
from typing import Any, TypeAlias

import llvmlite.binding
import numpy as np
from llvmlite import ir
from numba import types
from numba.core import cgutils
from numba.extending import get_cython_function_address

from . import pool
from .compiling import inlined, intrinsic, kernel, kernel_for
from .pool import CLAIMS, DONE, NUMBER
from .products import GIVEN, RESULT, multiply, transpose
from .vectors import LANES, WIDE, exp, load, load_whole, padded, splat, store

#: The pool's count of jobs, this job's counters, and the thread's place: 0 for the leader, and less than 1.
Job: TypeAlias = tuple[np.ndarray, np.ndarray, float]
JOB = types.Tuple((types.int64[::1], types.int64[::1], types.float64))
# Waking a thread takes as long as a tile, so one spins about half a millisecond before it goes to sleep.
_SPINS = 1_000_000
# By name rather than by address, so that the compiled code can be cached.
llvmlite.binding.add_symbol("rotrbm_sgemm", get_cython_function_address("scipy.linalg.cython_blas", "sgemm"))
#: A panel's columns and rows.
PANEL = 4 * LANES
DEPTH = 100
#: For each block of ``DEPTH`` columns and each row: the entries' values, their columns and their number.
Entries = tuple[np.ndarray, np.ndarray, np.ndarray]
_ENTRIES = types.Tuple((types.float32[:, :, ::1], types.uint8[:, :, ::1], types.uint8[:, ::1]))
_SCRATCH = threading.local()
# Skipping zeros pays if fewer entries than this are anything else, and enough rows share the cost of a panel.
_SPARSE_BELOW = 0.6
_LEAST_ROWS = 16
# With AVX-512, panels are quicker than BLAS, until so many rows share the cost of its packing.
_MOST_ROWS = 1024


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
    for _ in range(_SPINS):  # the leader waits for this job to end, and the others for the next one
        if _fetch(counters, DONE) >= tiles if place == 0 else _fetch(started, 0) > counters[NUMBER]:
            break
    return -1


@inlined
def share_of(job: Job, tile: int, total: int, unit: int) -> slice:
    """A tile's part of ``total`` items, cut at multiples of ``unit``."""
    tiles = len(job[1]) - CLAIMS
    units = -(-total // unit)
    return slice(min(units * tile // tiles * unit, total), min(units * (tile + 1) // tiles * unit, total))


@kernel
def finished(counters: np.ndarray) -> bool:
    return _fetch(counters, DONE) == len(counters) - CLAIMS


@intrinsic
def _sgemm(typing: Any, *arguments: Any) -> Any:
    """Call BLAS as Fortran does, with a pointer to each number and to the first entry of each array."""

    def generate(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        pointers = [
            context.make_array(kind)(context, builder, value).data
            if isinstance(kind, types.Array)
            else cgutils.alloca_once_value(builder, value)
            for kind, value in zip(arguments, cgutils.unpack_tuple(builder, values[0]), strict=True)
        ]
        kind = ir.FunctionType(ir.VoidType(), [cgutils.voidptr_t] * len(pointers))
        function = cgutils.get_or_insert_function(builder.module, kind, "rotrbm_sgemm")
        builder.call(function, [builder.bitcast(pointer, cgutils.voidptr_t) for pointer in pointers])
        return context.get_dummy_value()

    return types.void(types.StarArgTuple.from_types(arguments)), generate


@inlined
def _layout(matrix: np.ndarray) -> tuple[np.uint8, np.int32]:
    """Whether BLAS is to transpose a matrix, as "N" or "T", and its leading dimension."""
    return np.uint8(78 if matrix.strides[1] == 4 else 84), np.int32(max(matrix.strides) // 4)


@inlined
def _call_blas(a: np.ndarray, b: np.ndarray, out: np.ndarray, alpha: float, beta: float) -> None:
    """``out = alpha * a @ b + beta * out``. BLAS is column-major, so it computes the transpose."""
    flip_a, lda = _layout(a)
    flip_b, ldb = _layout(b)
    _, ldc = _layout(out)
    m, n, k = np.int32(out.shape[1]), np.int32(len(out)), np.int32(len(b))
    _sgemm(flip_b, flip_a, m, n, k, np.float32(alpha), b, ldb, a, lda, np.float32(beta), out, ldc)


@kernel_for(GIVEN, GIVEN, RESULT)
def add_sigmoid(inputs: np.ndarray, bias: np.ndarray, out: np.ndarray) -> None:
    for row in range(len(out)):
        for at in range(0, out.shape[1], LANES):
            store(out, row, at, 1 / (1 + exp(0 - load(inputs, row, at) - load(bias, 0, at))))


@kernel_for(JOB, GIVEN, GIVEN, RESULT, types.float64, types.float64, GIVEN)
def blas_product(
    job: Job, a: np.ndarray, b: np.ndarray, out: np.ndarray, alpha: float, beta: float, bias: np.ndarray
) -> None:
    """``dense_product``, whose ``bias`` has no row if there is none, with a tile for each thread."""
    tile = claim(job, -1)
    while tile >= 0:
        rows, columns = slice(0, len(out)), slice(0, out.shape[1])
        if a.strides[1] != 4:
            rows = share_of(job, tile, len(out), 4)
        else:
            columns = share_of(job, tile, out.shape[1], 8)
        own = out[rows, columns]
        if own.size:
            _call_blas(a[rows], b[:, columns], own, alpha, beta)
        if len(bias):
            add_sigmoid(own, bias[:, columns], own)
        tile = claim(job, tile)


@kernel
def axpy(job: Job, alpha: float, x: np.ndarray, y: np.ndarray) -> None:
    """``y += alpha * x`` for matrices of one row."""
    tile = claim(job, -1)
    while tile >= 0:
        part = share_of(job, tile, x.shape[1], LANES)
        for at in range(part.start, part.stop, LANES):
            store(y, 0, at, load(y, 0, at) + alpha * load(x, 0, at))
        tile = claim(job, tile)


@kernel
def bernoulli(bits: np.ndarray, chances: np.ndarray, out: np.ndarray) -> None:
    """1 where the top 24 of 32 random bits, as a fraction, are below the chance, and otherwise 0."""
    for at in range(np.uintp(len(out))):
        out[at] = np.float32(np.int32(bits[at] >> 8)) * np.float32(2**-24) < chances[at]


@kernel
def take_columns(job: Job, x: np.ndarray, indices: np.ndarray, out: np.ndarray) -> None:
    tile = claim(job, -1)
    while tile >= 0:
        rows = share_of(job, tile, len(x), 1)
        for row in range(rows.start, rows.stop):
            for column in range(np.uintp(len(indices))):
                out[row, column] = x[row, np.uintp(indices[column])]
        tile = claim(job, tile)


@kernel_for(types.intp, types.intp)
def aligned(rows: int, columns: int) -> np.ndarray:
    """Zeros that start on a cache line. A vector that straddles two lines takes twice as long to load."""
    flat = np.zeros(rows * columns + LANES, np.float32)
    start = np.intp(-np.intp(flat.ctypes.data) // 4 % LANES)
    return flat[start : start + rows * columns].reshape(rows, columns)


@kernel_for(GIVEN, types.float32[:, ::1])
def pack(block: np.ndarray, panel: np.ndarray) -> None:
    """Copy a block, whose rows or whose columns are contiguous, to the panel's corner."""
    if block.strides[1] == 4:
        for k in range(len(block)):
            for at in range(0, PANEL, LANES):
                store(panel, k, at, load(block, k, at))
    else:
        transpose(block.T, panel[: len(block), : block.shape[1]])


@kernel_for(JOB, GIVEN, GIVEN, RESULT, types.float64, types.float64, GIVEN)
def panel_product(
    job: Job, a: np.ndarray, b: np.ndarray, out: np.ndarray, alpha: float, beta: float, bias: np.ndarray
) -> None:
    """``blas_product`` without BLAS, with a tile for each panel."""
    panel, sums = aligned(DEPTH, PANEL), aligned(len(out), PANEL)
    tile = claim(job, -1)
    while tile >= 0:
        part = share_of(job, tile, out.shape[1], PANEL)
        own = out[:, part]
        width = padded(own.shape[1])
        for start in range(0, len(b), DEPTH):
            block = b[start : start + DEPTH, part]
            pack(block, panel)
            multiply(a[:, start : start + DEPTH], panel[: len(block), :width], sums[:, :width], start > 0)
        for row in range(len(own)):
            for at in range(0, width, LANES):
                value = alpha * load_whole(sums, row, at)
                store(own, row, at, value + beta * load(own, row, at) if beta else value)
        if len(bias):
            add_sigmoid(own, bias[:, part], own)
        tile = claim(job, tile)


@kernel
def density(matrix: np.ndarray) -> float:
    """The share of the entries that are not 0, in a few rows."""
    rows = range(0, len(matrix), max(1, len(matrix) // 8))
    count = 0
    for row in rows:
        for column in range(np.uintp(matrix.shape[1])):
            count += matrix[row, column] != 0
    return count / (len(rows) * matrix.shape[1])


@kernel_for(JOB, GIVEN, _ENTRIES)
def list_entries(job: Job, matrix: np.ndarray, entries: Entries) -> None:
    values, columns, counts = entries
    tile = claim(job, -1)
    while tile >= 0:
        rows = share_of(job, tile, len(matrix), 1)
        for row in range(np.uintp(rows.start), np.uintp(rows.stop)):
            for block in range(len(counts)):
                count, start = np.uintp(0), np.uintp(block * DEPTH)
                for column in range(np.uintp(min(DEPTH, matrix.shape[1] - block * DEPTH))):
                    value = matrix[row, start + column]
                    values[block, row, count], columns[block, row, count] = value, column
                    count += np.uintp(value != 0)
                counts[block, row] = count
        tile = claim(job, tile)


@kernel_for(_ENTRIES, GIVEN, types.float32[:, ::1], types.float32[:, ::1])
def _panel_product(entries: Entries, dense: np.ndarray, panel: np.ndarray, out: np.ndarray) -> None:
    """``out = entries @ dense``, which has at most ``PANEL`` columns."""
    values, columns, counts = entries
    for block in range(len(counts)):
        pack(dense[block * DEPTH : (block + 1) * DEPTH], panel)
        for row in range(len(out)):
            s0 = s1 = s2 = s3 = splat(0)
            if block:
                s0, s1 = load_whole(out, row, 0), load_whole(out, row, LANES)
                s2, s3 = load_whole(out, row, 2 * LANES), load_whole(out, row, 3 * LANES)
            for entry in range(np.uintp(counts[block, row])):
                k, value = columns[block, row, entry], values[block, row, entry]
                s0 += value * load_whole(panel, k, 0)
                s1 += value * load_whole(panel, k, LANES)
                s2 += value * load_whole(panel, k, 2 * LANES)
                s3 += value * load_whole(panel, k, 3 * LANES)
            store(out, row, 0, s0)
            store(out, row, LANES, s1)
            store(out, row, 2 * LANES, s2)
            store(out, row, 3 * LANES, s3)


@kernel_for(JOB, _ENTRIES, GIVEN, RESULT, GIVEN)
def sparse_logistic(job: Job, entries: Entries, dense: np.ndarray, out: np.ndarray, bias: np.ndarray) -> None:
    """``out = σ(entries @ dense + bias)``, with a tile for each panel."""
    panel, sums = aligned(DEPTH, PANEL), aligned(len(out), PANEL)
    tile = claim(job, -1)
    while tile >= 0:
        part = share_of(job, tile, out.shape[1], PANEL)
        _panel_product(entries, dense[:, part], panel, sums)
        add_sigmoid(sums, bias[:, part], out[:, part])
        tile = claim(job, tile)


@kernel_for(JOB, _ENTRIES, GIVEN, RESULT, types.float64)
def add_transposed(job: Job, entries: Entries, dense: np.ndarray, out: np.ndarray, alpha: float) -> None:
    """``out += alpha * (entries @ dense).T``, with a tile for each panel."""
    panel, sums = aligned(DEPTH, PANEL), aligned(out.shape[1], PANEL)
    strip = aligned(LANES, out.shape[1])
    tile = claim(job, -1)
    while tile >= 0:
        part = share_of(job, tile, len(out), PANEL)
        _panel_product(entries, dense[:, part], panel, sums)
        for start in range(0, part.stop - part.start, LANES):
            transpose(sums[:, start : start + LANES], strip)
            for k in range(min(LANES, part.stop - part.start - start)):
                row = part.start + start + k
                for at in range(0, out.shape[1], LANES):
                    store(out, row, at, load(out, row, at) + alpha * load(strip, k, at))
        tile = claim(job, tile)


def run(function: Callable[..., None], *arguments: Any, columns: int = 0) -> None:
    """Run a kernel on the pool, with a tile for each panel of ``columns``, or else for each thread."""
    threads = pool.current()
    threads.run(finished, function, math.ceil(columns / PANEL) or threads.size, *arguments)


def dense_product(
    a: np.ndarray, b: np.ndarray, out: np.ndarray, alpha: float, beta: float, bias: np.ndarray | None = None
) -> np.ndarray:
    """``out = alpha * a @ b + beta * out``; or with a ``bias``, the sigmoid of that plus it."""
    arguments = (a, b, out, float(alpha), float(beta), out[:0] if bias is None else bias)
    enough_panels = math.ceil(out.shape[1] / PANEL) >= pool.current().size
    if WIDE and enough_panels and _LEAST_ROWS <= len(out) <= _MOST_ROWS:
        run(panel_product, *arguments, columns=out.shape[1])
    else:
        run(blas_product, *arguments)
    return out


def logistic(x: np.ndarray, matrix: np.ndarray, bias: np.ndarray, out: np.ndarray) -> np.ndarray:
    if not _is_sparse(x):
        return dense_product(x, matrix, out, 1, 0, bias)
    run(sparse_logistic, _entries(x), matrix, out, bias, columns=out.shape[1])
    return out


def add_outer(left: np.ndarray, right: np.ndarray, out: np.ndarray, alpha: float) -> None:
    """Training stacks its images on their reconstructions, so only the first half can have zeros to skip."""
    done = len(right) // 2
    if _is_sparse(right[:done]):
        run(add_transposed, _entries(right[:done].T), left[:done], out, float(alpha), columns=len(out))
    else:
        done = 0
    dense_product(left[done:].T, right[done:], out, alpha, 1)


def _is_sparse(matrix: np.ndarray) -> bool:
    return len(matrix) >= _LEAST_ROWS and density(matrix) < _SPARSE_BELOW


def _entries(matrix: np.ndarray) -> Entries:
    """A matrix's entries, in memory that is this thread's until it asks again."""
    shape = (math.ceil(matrix.shape[1] / DEPTH), len(matrix), DEPTH)
    count = math.prod(shape)
    if len(vars(_SCRATCH).get("values", ())) < count:
        _SCRATCH.values = np.empty(count, np.float32)
        _SCRATCH.columns = np.empty(count, np.uint8)
    counts = np.empty(shape[:2], np.uint8)
    entries = (_SCRATCH.values[:count].reshape(shape), _SCRATCH.columns[:count].reshape(shape), counts)
    run(list_entries, matrix, entries)
    return entries
