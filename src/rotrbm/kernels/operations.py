"""An RBM's products and passes, cut into tiles that the threads of a ``Pool`` claim.

With AVX-512, a product goes through ``panels``. Without it, each thread hands its tile to BLAS.
"""

import math
import platform
from collections.abc import Callable
from typing import Any, TypeAlias

import llvmlite.binding
import numpy as np
from llvmlite import ir
from numba import types
from numba.core import cgutils
from numba.extending import get_cython_function_address

from . import pool
from .compiling import check, inlined, intrinsic, kernel, kernel_for
from .panels import LEAST_ROWS, PANEL, add_product, finish_panel, panels_pay
from .pool import CLAIMS, DONE, NUMBER
from .products import GIVEN, RESULT, aligned, aligned_zeros, contiguous
from .vectors import LANES, load, sigmoid, splat, store, sum_of_lanes

#: The pool's count of jobs, this job's counters, and the thread's place: 0 for the leader, and less than 1.
Job: TypeAlias = tuple[np.ndarray, np.ndarray, float]
JOB = types.Tuple((types.int64[::1], types.int64[::1], types.float64))
_X86 = platform.machine().lower() in ("x86_64", "amd64")
# Waking a thread takes as long as a tile, so one spins about half a millisecond before it goes to sleep.
_SPINS = 15_000 if _X86 else 1_000_000
# By name rather than by address, so that the compiled code can be cached.
llvmlite.binding.add_symbol("rotrbm_sgemm", get_cython_function_address("scipy.linalg.cython_blas", "sgemm"))
CONTIGUOUS = contiguous(2)
# Skipping zeros pays if fewer entries than this are anything else.
_SPARSE_BELOW = 0.6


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


@intrinsic
def _pause(typing: Any) -> Any:
    """Leave the core to its other hardware thread for a moment, which a spinning one would slow by half."""

    def generate(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        if _X86:
            kind = ir.FunctionType(ir.VoidType(), [])
            builder.call(cgutils.get_or_insert_function(builder.module, kind, "llvm.x86.sse2.pause"), [])
        return context.get_dummy_value()

    return types.void(), generate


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
        _pause()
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
            for row in range(len(own)):
                for at in range(0, own.shape[1], LANES):
                    store(own, row, at, sigmoid(load(own, row, at) + load(bias, 0, columns.start + at)))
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
def add_rows(rows: np.ndarray, out: np.ndarray, alpha: float) -> None:
    check(out.shape[1] == rows.shape[1])
    sums = aligned_zeros(1, rows.shape[1])
    for row in range(len(rows)):
        for at in range(0, rows.shape[1], LANES):
            store(sums, 0, at, load(sums, 0, at) + load(rows, row, at))
    for row in range(len(out)):
        for at in range(0, rows.shape[1], LANES):
            store(out, row, at, load(out, row, at) + alpha * load(sums, 0, at))


@kernel
def subtract(a: np.ndarray, b: np.ndarray, out: np.ndarray) -> np.ndarray:
    check(a.shape == b.shape == out.shape)
    norms = np.empty(len(out), np.float32)
    for row in range(len(out)):
        squares = splat(0)
        for at in range(0, out.shape[1], LANES):
            difference = load(a, row, at) - load(b, row, at)
            store(out, row, at, difference)
            squares += difference * difference
        norms[row] = sum_of_lanes(squares)
    return norms


@kernel
def bernoulli(state: np.ndarray, chances: np.ndarray, out: np.ndarray) -> None:
    """``Noise.bernoulli`` of flat arrays. Stepping the ``state`` of NumPy's SFC64 here halves the time."""
    a, b, c, counter = state
    words = np.empty(512, np.uint64)
    bits = words.view(np.uint32)
    for start in range(0, len(out), len(bits)):
        own_chances = chances[start : start + len(bits)]
        own = out[start : start + len(bits)]
        for k in range(np.uintp((len(own) + 1) // 2)):
            word = a + b + counter
            counter += np.uint64(1)
            a = b ^ (b >> np.uint64(11))
            b = c + (c << np.uint64(3))
            c = (c << np.uint64(24) | c >> np.uint64(40)) + word
            words[k] = word
        for k in range(np.uintp(len(own))):
            own[k] = np.float32(np.int32(bits[k] >> 8)) * np.float32(2**-24) < own_chances[k]
    state[0], state[1], state[2], state[3] = a, b, c, counter


@kernel
def take_columns(job: Job, x: np.ndarray, indices: np.ndarray, out: np.ndarray) -> None:
    tile = claim(job, -1)
    while tile >= 0:
        rows = share_of(job, tile, len(x), 1)
        for row in range(rows.start, rows.stop):
            for column in range(np.uintp(len(indices))):
                out[row, column] = x[row, np.uintp(indices[column])]
        tile = claim(job, tile)


@kernel_for(JOB, GIVEN, GIVEN, RESULT, types.float64, types.float64, GIVEN)
def panel_product(
    job: Job, a: np.ndarray, b: np.ndarray, out: np.ndarray, alpha: float, beta: float, bias: np.ndarray
) -> None:
    """``blas_product`` without BLAS, with a tile for each panel."""
    panel = aligned_zeros(PANEL, PANEL)
    sums = aligned(len(out), PANEL)
    tile = claim(job, -1)
    while tile >= 0:
        part = share_of(job, tile, out.shape[1], PANEL)
        sums[:] = 0
        add_product(a, b[:, part], panel, sums)
        finish_panel(sums, out[:, part], alpha, beta, bias[:, part])
        tile = claim(job, tile)


@kernel_for(CONTIGUOUS)
def density(matrix: np.ndarray) -> float:
    """The share of the entries that are not 0, in a few rows."""
    rows = range(0, len(matrix), max(1, len(matrix) // 8))
    count = 0
    for row in rows:
        for column in range(np.uintp(matrix.shape[1])):
            count += matrix[row, column] != 0
    return count / (len(rows) * matrix.shape[1])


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
    if enough_panels and panels_pay(len(out)):
        run(panel_product, *arguments, columns=out.shape[1])
    else:
        run(blas_product, *arguments)
    return out


def is_sparse(matrix: np.ndarray) -> bool:
    return matrix.flags.c_contiguous and len(matrix) >= LEAST_ROWS and density(matrix) < _SPARSE_BELOW
