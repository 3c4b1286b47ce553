"""The back end's operations: each picks its kernels, and runs them on the thread's pool."""

from collections.abc import Callable
from typing import Any

import numpy as np

from . import layers, panels, pool, sparse
from .tiles import finished
from .vectors import WIDE

# Skipping zeros pays if fewer entries than this are anything else, and enough rows share the cost of a panel.
_SPARSE_BELOW, _LEAST_ROWS = 0.6, 16
# With AVX-512, panels are quicker than BLAS, until so many rows share the cost of its packing.
_MOST_ROWS = 1024


def gemm(a: np.ndarray, b: np.ndarray, out: np.ndarray, alpha: float, beta: float) -> np.ndarray:
    _dense_product(a, b, out, float(alpha), float(beta), out[:0])
    return out


def logistic(x: np.ndarray, matrix: np.ndarray, bias: np.ndarray, out: np.ndarray) -> np.ndarray:
    if _is_sparse(x):
        _run(sparse.sparse_logistic, _entries(x), matrix, out, bias, tiles=_panels(out.shape[1]))
    else:
        _dense_product(x, matrix, out, 1.0, 0.0, bias)
    return out


def add_outer(left: np.ndarray, right: np.ndarray, out: np.ndarray, alpha: float) -> None:
    """Training stacks its images on their reconstructions, so only the first half can have zeros to skip."""
    half = len(right) // 2
    if _is_sparse(right[:half]):
        entries, tiles = _entries(right[:half].T), _panels(len(out))
        _run(sparse.add_transposed, entries, left[:half], out, float(alpha), tiles=tiles)
        left, right = left[half:], right[half:]
    gemm(left.T, right, out, alpha, 1)


def axpy(alpha: float, x: np.ndarray, y: np.ndarray) -> None:
    _run(layers.axpy, float(alpha), x.reshape(1, -1), y.reshape(1, -1))


def take_columns(x: np.ndarray, indices: np.ndarray, out: np.ndarray) -> np.ndarray:
    _run(layers.take_columns, x, indices, out)
    return out


def _dense_product(a: np.ndarray, b: np.ndarray, out: np.ndarray, *rest: Any) -> None:
    tiles = _panels(out.shape[1])
    if WIDE and _LEAST_ROWS <= len(out) <= _MOST_ROWS and tiles >= pool.current().size:
        _run(panels.panel_product, a, b, out, *rest, tiles=tiles)
    else:
        _run(layers.dense_product, a, b, out, *rest)


def _panels(columns: int) -> int:
    return -(-columns // panels.PANEL)


def _is_sparse(matrix: np.ndarray) -> bool:
    return len(matrix) >= _LEAST_ROWS and sparse.density(matrix) < _SPARSE_BELOW


def _entries(matrix: np.ndarray) -> sparse.Entries:
    entries = sparse.room_for(matrix.shape)
    _run(sparse.list_entries, matrix, entries)
    return entries


def _run(kernel: Callable[..., None], *arguments: Any, tiles: int = 0) -> None:
    threads = pool.current()
    threads.run(finished, kernel, tiles or threads.size, *arguments)
