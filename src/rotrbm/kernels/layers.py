"""An RBM's products and passes, in tiles for the threads of a ``Pool``."""

from typing import Any

import llvmlite.binding
import numpy as np
from llvmlite import ir
from numba import types
from numba.core import cgutils
from numba.extending import get_cython_function_address

from .compiling import inlined, intrinsic, kernel, kernel_for
from .products import GIVEN, RESULT
from .tiles import JOB, Job, claim, share_of
from .vectors import LANES, exp, load, store

# By name rather than by address, so that the compiled code can be cached.
llvmlite.binding.add_symbol("rotrbm_sgemm", get_cython_function_address("scipy.linalg.cython_blas", "sgemm"))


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
def _blas_product(a: np.ndarray, b: np.ndarray, out: np.ndarray, alpha: float, beta: float) -> None:
    """``out = alpha * a @ b + beta * out``. BLAS is column-major, so it computes the transpose."""
    (flip_a, lda), (flip_b, ldb), ldc = _layout(a), _layout(b), _layout(out)[1]
    m, n, k = np.int32(out.shape[1]), np.int32(len(out)), np.int32(len(b))
    _sgemm(flip_b, flip_a, m, n, k, np.float32(alpha), b, ldb, a, lda, np.float32(beta), out, ldc)


@kernel_for(GIVEN, GIVEN, RESULT)
def add_sigmoid(inputs: np.ndarray, bias: np.ndarray, out: np.ndarray) -> None:
    for row in range(len(out)):
        for at in range(0, out.shape[1], LANES):
            store(out, row, at, 1 / (1 + exp(0 - load(inputs, row, at) - load(bias, 0, at))))


@kernel_for(JOB, GIVEN, GIVEN, RESULT, types.float64, types.float64, GIVEN)
def dense_product(
    job: Job, a: np.ndarray, b: np.ndarray, out: np.ndarray, alpha: float, beta: float, bias: np.ndarray
) -> None:
    """``out = alpha * a @ b + beta * out``; and if ``bias`` has a row, the sigmoid of that plus it."""
    tile = claim(job, -1)
    while tile >= 0:
        rows, columns = slice(0, len(out)), slice(0, out.shape[1])
        if a.strides[1] != 4:
            rows = share_of(job, tile, len(out), 4)
        else:
            columns = share_of(job, tile, out.shape[1], 8)
        own = out[rows, columns]
        if own.size:
            _blas_product(a[rows], b[:, columns], own, alpha, beta)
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
