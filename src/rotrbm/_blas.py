"""SciPy's single-precision BLAS, called so that other threads run meanwhile.

``scipy.linalg.blas`` holds the interpreter's lock, and ``numpy.matmul`` cannot add to its output. These are
the same routines, through the pointers that ``scipy.linalg.cython_blas`` publishes.
"""

import ctypes
import sys
from functools import lru_cache
from typing import Any

import numpy as np
from scipy.linalg import cython_blas

_name_of = ctypes.PYFUNCTYPE(ctypes.c_char_p, ctypes.py_object)(("PyCapsule_GetName", ctypes.pythonapi))
_pointer_of = ctypes.PYFUNCTYPE(ctypes.c_void_p, ctypes.py_object, ctypes.c_char_p)(
    ("PyCapsule_GetPointer", ctypes.pythonapi)
)


def _routine(name: str, n_arguments: int) -> Any:
    capsule = cython_blas.__pyx_capi__[name]
    return ctypes.CFUNCTYPE(None, *[ctypes.c_void_p] * n_arguments)(_pointer_of(capsule, _name_of(capsule)))


_sgemm = _routine("sgemm", 13)
# Where the low half comes first, a wide integer also suits a SciPy built with 64-bit indices.
_Integer = ctypes.c_int64 if sys.byteorder == "little" else ctypes.c_int


@lru_cache(maxsize=256)
def _float(value: float) -> Any:
    return ctypes.byref(ctypes.c_float(value))


@lru_cache(maxsize=256)
def _int(value: int) -> Any:
    return ctypes.byref(_Integer(value))


def _operand(matrix: np.ndarray) -> tuple[np.ndarray, bytes, int]:
    """A dense float32 array that holds ``matrix``, and how column-major BLAS is to read its transpose."""
    if matrix.dtype == np.float32 and matrix.flags.f_contiguous and not matrix.flags.c_contiguous:
        return matrix, b"T", matrix.shape[0]
    return np.ascontiguousarray(matrix, np.float32), b"N", max(1, matrix.shape[1])


def gemm(a: np.ndarray, b: np.ndarray, out: np.ndarray, alpha: float, beta: float) -> None:
    """``out = alpha * a @ b + beta * out``."""
    (m, k), (inner, n) = a.shape, b.shape
    if inner != k or out.shape != (m, n) or out.dtype != np.float32 or not out.flags.carray:
        raise ValueError(f"Cannot write {a.shape} @ {b.shape} into a {out.dtype} array of shape {out.shape}.")
    (first, first_flag, first_step), (second, second_flag, second_step) = _operand(b), _operand(a)
    scale, keep = _float(alpha), _float(beta)
    left, right = (first.ctypes.data, _int(first_step)), (second.ctypes.data, _int(second_step))
    _sgemm(
        first_flag,
        second_flag,
        _int(n),
        _int(m),
        _int(k),
        scale,
        *left,
        *right,
        keep,
        out.ctypes.data,
        _int(max(1, n)),
    )
