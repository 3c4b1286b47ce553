"""Where arrays live: NumPy, or PyTorch on any device.

array-api-compat gives one namespace for both. This module adds what that standard lacks and the
training loop needs: operations that write into existing arrays, sparse products and random numbers.
"""

import importlib
import math
import threading
from collections.abc import Iterator
from contextlib import AbstractContextManager, contextmanager, nullcontext
from functools import cache
from typing import TYPE_CHECKING, Any, TypeAlias

import numpy as np
from array_api_compat import numpy as numpy_namespace
from scipy import sparse
from scipy.linalg import blas, eigh

from ._errors import InputError, require
from ._parallel import own_threads
from .kernels import is_compiled, pool

if TYPE_CHECKING:
    import torch

Array: TypeAlias = Any  # a NumPy array or a torch tensor
Device: TypeAlias = "str | torch.device | None"

_DRAWS_AT_ONCE = 2**14
# Smaller work, in multiplications of a product or entries of a pass, is not worth loading a kernel for.
_LEAST_PRODUCT = 2**21
_LEAST_PASS = 2**15
_DEVICE_TURN = threading.RLock()


class Backend:
    """Float32 NumPy arrays. ``xp`` is the array API namespace; ``lib`` has the ``out=`` functions."""

    xp: Any = numpy_namespace
    lib: Any = np
    device: Any = "cpu"
    #: Whether reading a value costs nothing. If not, a step must keep to shapes known in advance.
    on_host = True
    #: Whether chunks of images may be worked on side by side. Torch on a CPU has threads of its own.
    shares_threads = True
    #: The most precise float that it has.
    widest: Any = np.float64
    #: Held while a thread computes. Threads take turns on a device, whose memory would not serve them all.
    turn: AbstractContextManager[Any] = nullcontext()

    def asarray(self, values: Any) -> Array:
        return np.ascontiguousarray(values, dtype=np.float32)

    def indices(self, values: Any) -> Array:
        return np.ascontiguousarray(values, dtype=np.int64)

    def to_numpy(self, array: Array) -> np.ndarray:
        return np.asarray(array)

    def zeros(self, *shape: int, dtype: Any = None) -> Array:
        return self.xp.zeros(shape, dtype=dtype or self.xp.float32, device=self.device)

    def arange(self, stop: int) -> Array:
        return self.xp.arange(stop, device=self.device)

    def gemm(self, a: Array, b: Array, out: Array, alpha: float = 1.0, beta: float = 0.0) -> Array:
        """``out = alpha * a @ b + beta * out``, in one pass over a C-contiguous ``out``."""
        # BLAS is column-major, so it computes the transpose. Every product of a step comes through
        # here: SciPy and NumPy each bring their own BLAS, and the two thread pools fight if mixed.
        first, flip_first = (b.T, 0) if b.flags.c_contiguous else (b, 1)
        second, flip_second = (a.T, 0) if a.flags.c_contiguous else (a, 1)
        blas.sgemm(alpha, first, second, beta, out.T, flip_first, flip_second, 1)
        return out

    def add_outer(self, left: Array, right: Array, out: Array, alpha: float) -> None:
        """``out += alpha * Σ left ⊗ right``, over the rows."""
        self.gemm(left.T, right, out, alpha, 1.0)

    def add_rows(self, rows: Array, out: Array, alpha: float) -> None:
        """Add ``alpha`` times the sum of the ``rows`` to each row of ``out``."""
        self.gemm(self.zeros(out.shape[0], rows.shape[0]) + 1, rows, out, alpha, 1.0)

    def subtract(self, a: Array, b: Array, out: Array) -> Array:
        """``out = a - b``. Returns the sum of the squares of each of its rows."""
        return self.squared_norms(self.lib.subtract(a, b, out=out))

    def product(
        self, x: Array, matrices: Array, s: Array | None, out: Array, alpha: float = 1, beta: float = 0
    ) -> Array:
        """``gemm`` of each row with its own ``matrices[s]``, or of all rows with the only matrix."""
        if len(matrices) == 1:
            return self.gemm(x, matrices[0], out, alpha, beta)
        out *= beta
        # BLAS rounds a row by its place in a group, so the batch's order must not decide that place.
        order = self.xp.argsort(x.sum(1)) if self.on_host else None
        for k, matrix in enumerate(matrices):
            mine: Array = s == k
            if order is None:
                self.gemm(x * mine[:, None], matrix, out, alpha, 1)
            elif mine.any():
                group = order[mine[order]]
                out[group] = self.gemm(x[group], matrix, out[group], alpha, 1)
        return out

    def rows_of(self, biases: Array, s: Array | None, out: Array) -> Array:
        """``out = biases[s]``, or the only bias in every row."""
        if len(biases) > 1:
            return self.take(biases, s, 0, out)
        out[...] = biases
        return out

    def affine(self, x: Array, matrices: Array, biases: Array, s: Array | None, out: Array) -> Array:
        """``out = x @ matrices[s] + biases[s]``."""
        return self.product(x, matrices, s, self.rows_of(biases, s, out), 1, 1)

    def logistic(self, x: Array, matrices: Array, biases: Array, s: Array | None, out: Array) -> Array:
        """``out = σ(x @ matrices[s] + biases[s])``."""
        negated = self.product(x, matrices, s, self.rows_of(biases, s, out), -1, -1)  # the sign is free here
        return self._sigmoid_of_negated(negated)

    def axpy(self, alpha: float, x: Array, y: Array) -> None:
        """``y += alpha * x`` for contiguous arrays, without a temporary."""
        blas.saxpy(x.reshape(-1), y.reshape(-1), a=alpha)

    def sigmoid(self, x: Array) -> Array:
        """Overwrite ``x`` with σ(x)."""
        return self._sigmoid_of_negated(np.negative(x, out=x))

    def _sigmoid_of_negated(self, x: Array) -> Array:
        with np.errstate(over="ignore"):  # exp overflows to infinity, whose reciprocal is the right 0
            np.exp(x, out=x)
        x += 1
        return np.divide(1, x, out=x)

    def softplus(self, x: Array) -> Array:
        """log(1 + eˣ), without overflow."""
        size = self.xp.abs(x)
        return (x + size) / 2 + self.xp.log(1 + self.xp.exp(-size))

    def softmax(self, x: Array, axis: int = -1) -> Array:
        weights = self.xp.exp(x - self.xp.max(x, axis=axis, keepdims=True))
        return weights / self.xp.sum(weights, axis=axis, keepdims=True)

    def logsumexp(self, x: Array, axis: int = -1) -> Array:
        peak = self.xp.max(x, axis=axis, keepdims=True)
        return self.xp.log(self.xp.sum(self.xp.exp(x - peak), axis=axis)) + self.xp.squeeze(peak, axis=axis)

    def take(self, x: Array, indices: Array, axis: int, out: Array) -> Array:
        return np.take(x, indices, axis=axis, out=out, mode="wrap")  # the default mode buffers `out`

    def squared_norms(self, x: Array) -> Array:
        """The sum of squares over the last axis."""
        return self.lib.linalg.vecdot(x, x)

    def leading_eigenvectors(self, matrix: Array, count: int) -> tuple[Array, Array]:
        """The ``count`` largest eigenvalues of a symmetric matrix, largest first, and their vectors."""
        size = len(matrix)
        few = {"subset_by_index": (size - count, size - 1)} if 8 * count < size else {"driver": "evd"}
        values, vectors = eigh(matrix, **few)
        return values[::-1][:count], np.ascontiguousarray(vectors[:, ::-1][:, :count])

    def sparse(self, matrix: sparse.csr_array) -> Any:
        return matrix

    def apply_sparse(self, matrix: Any, rows: Array, out: Array) -> Array:
        """``out = rows @ matrix.T``."""
        out[...] = (matrix @ rows.T).T
        return out

    def noise(self, *key: int) -> "Noise":
        return Noise(self, key)

    def threads(self) -> AbstractContextManager[None]:
        """A block of many short operations, for which threads may be kept at hand."""
        return nullcontext()


class CompiledBackend(Backend):
    """NumPy, with the larger operations fused and shared among threads."""

    @contextmanager
    def threads(self) -> Iterator[None]:
        with own_threads() as count, pool.of(count):
            yield

    def gemm(self, a: Array, b: Array, out: Array, alpha: float = 1.0, beta: float = 0.0) -> Array:
        if not _is_large(a, b, out):
            return super().gemm(a, b, out, alpha, beta)
        return _kernels().dense_product(a, b, out, alpha, beta)

    def add_outer(self, left: Array, right: Array, out: Array, alpha: float) -> None:
        # Training stacks its images on their reconstructions, so only the first half can have zeros to skip.
        if not (_is_large(left.T, right, out) and _kernels().is_sparse(right[: len(right) // 2])):
            return super().add_outer(left, right, out, alpha)
        _kernels("sparse").add_outer(left, right, out, alpha)

    def add_rows(self, rows: Array, out: Array, alpha: float) -> None:
        if not _is_large_pass(rows, out):
            return super().add_rows(rows, out, alpha)
        _kernels().add_rows(rows, out, float(alpha))

    def subtract(self, a: Array, b: Array, out: Array) -> Array:
        if not _is_large_pass(a, b, out):
            return super().subtract(a, b, out)
        return _kernels().subtract(a, b, out)

    def logistic(self, x: Array, matrices: Array, biases: Array, s: Array | None, out: Array) -> Array:
        if len(matrices) > 1 or biases.shape != (1, out.shape[1]) or not _is_large(x, matrices[0], out):
            return super().logistic(x, matrices, biases, s, out)
        if _kernels().is_sparse(x):
            return _kernels("sparse").logistic(x, matrices[0], biases, out)
        return _kernels().dense_product(x, matrices[0], out, 1, 0, biases)

    def axpy(self, alpha: float, x: Array, y: Array) -> None:
        if not _LEAST_PASS <= x.size == y.size:
            return super().axpy(alpha, x, y)
        _kernels().run(_kernels().axpy, float(alpha), x.reshape(1, -1), y.reshape(1, -1))

    def take(self, x: Array, indices: Array, axis: int, out: Array) -> Array:
        if axis != 1 or out.size < _LEAST_PASS or out.shape != (len(x), len(indices)):
            return super().take(x, indices, axis, out)
        _kernels().run(_kernels().take_columns, x, indices, out)
        return out

    def noise(self, *key: int) -> "Noise":
        return CompiledNoise(self, key)


@cache
def _kernels(module: str = "operations") -> Any:
    """A module of kernels. Importing one compiles it, or loads it from the cache."""
    return importlib.import_module(f".kernels.{module}", __package__)


def _is_large(a: Array, b: Array, out: Array) -> bool:
    """Whether ``out = a @ b`` is worth a kernel, and is laid out as the kernels need."""
    return (
        a.size * b.shape[1] >= _LEAST_PRODUCT
        and (a.shape, b.shape[1]) == ((len(out), len(b)), out.shape[1])
        and min(*out.shape, len(b)) > 1
        and a.flags.forc
        and b.flags.forc
        and out.flags.c_contiguous
    )


def _is_large_pass(*matrices: Array) -> bool:
    """The same for a pass over the first of some matrices."""
    return matrices[0].size >= _LEAST_PASS and all(matrix.flags.c_contiguous for matrix in matrices)


class TorchBackend(Backend):
    """Float32 tensors on one torch device."""

    def __init__(self, device: Any) -> None:
        self.lib = torch = require("torch", "torch", f"device={str(device)!r}")
        from array_api_compat import torch as torch_namespace

        try:
            self.device = torch.device(device)
            torch.zeros(1, device=self.device)
        except (RuntimeError, AssertionError, ImportError, TypeError) as error:
            reason = str(error).strip().splitlines()[0].split(". ")[0]
            raise InputError(
                f"Device {str(device)!r} is not available ({reason}). Leave the device out to use the CPU."
            ) from error
        self.xp = torch_namespace
        self.on_host = self.device.type == "cpu"
        self.shares_threads = not self.on_host
        self.widest = torch.float32 if self.device.type == "mps" else torch.float64
        self.turn = _DEVICE_TURN

    def asarray(self, values: Any) -> Array:
        array = np.require(values, np.float32, ["C", "W"])
        if self.on_host or min(array.strides, default=0) < 0:  # the tensor must not share the caller's memory
            array = array.copy()
        return self.lib.from_numpy(array).to(self.device)

    def indices(self, values: Any) -> Array:
        return self.lib.from_numpy(np.array(values, dtype=np.int64, order="C")).to(self.device)

    def to_numpy(self, array: Array) -> np.ndarray:
        return array.detach().cpu().numpy()

    def gemm(self, a: Array, b: Array, out: Array, alpha: float = 1.0, beta: float = 0.0) -> Array:
        return out.addmm_(a, b, alpha=alpha, beta=beta)

    def logistic(self, x: Array, matrices: Array, biases: Array, s: Array | None, out: Array) -> Array:
        return self.affine(x, matrices, biases, s, out).sigmoid_()

    def axpy(self, alpha: float, x: Array, y: Array) -> None:
        y.add_(x, alpha=alpha)

    def sigmoid(self, x: Array) -> Array:
        return x.sigmoid_()

    def take(self, x: Array, indices: Array, axis: int, out: Array) -> Array:
        return self.lib.index_select(x, axis, indices, out=out)

    def leading_eigenvectors(self, matrix: Array, count: int) -> tuple[Array, Array]:
        # CUDA's single-precision solver loses the small eigenvalues. Apple's GPUs have no solver.
        given = matrix.cpu() if self.device.type == "mps" else matrix
        values, vectors = self.lib.linalg.eigh(given.double())
        return values.flip(0)[:count].to(matrix), vectors.flip(1)[:, :count].to(matrix)

    def sparse(self, matrix: sparse.csr_array) -> Any:
        entries = matrix.tocoo()
        where = self.lib.from_numpy(np.stack(entries.coords).astype(np.int64))
        values = self.lib.from_numpy(entries.data.copy())
        with self.lib.sparse.check_sparse_tensor_invariants():  # some versions warn unless told either way
            return self.lib.sparse_coo_tensor(where, values, matrix.shape).coalesce().to(self.device)

    def apply_sparse(self, matrix: Any, rows: Array, out: Array) -> Array:
        return out.copy_(self.lib.mm(matrix, rows.T.contiguous()).T)

    def noise(self, *key: int) -> "Noise":
        return Noise(self, key) if self.on_host else DeviceNoise(self, key)


class Noise:
    """A stream of random numbers named by integers. NumPy and torch draw the same ones on a CPU."""

    def __init__(self, backend: Backend, key: tuple[int, ...]) -> None:
        self.backend = backend
        self._generator: Any = np.random.Generator(np.random.SFC64(key))

    def uniform(self, out: Array) -> Array:
        """Fill a contiguous array from [0, 1)."""
        # What Generator.random gives, in less time: 24 bits of each half of a 64-bit word.
        flat = self.backend.to_numpy(out).reshape(-1)
        for start in range(0, flat.size, _DRAWS_AT_ONCE):  # in runs that fit the cache
            part = flat[start : start + _DRAWS_AT_ONCE]
            bits = self._generator.bit_generator.random_raw((len(part) + 1) // 2).view(np.uint32)
            bits >>= 8
            part[:] = bits.view(np.int32)[: len(part)]
        flat *= np.float32(2**-24)
        return out

    def normal(self, out: Array) -> Array:
        self._generator.standard_normal(dtype=np.float32, out=self.backend.to_numpy(out))
        return out

    def bernoulli(self, chances: Array, out: Array) -> Array:
        """Fill a contiguous array, which is not ``chances``, with 1 at those chances and otherwise 0."""
        return self.backend.lib.less(self.uniform(out), chances, out=out)


class CompiledNoise(Noise):
    def bernoulli(self, chances: Array, out: Array) -> Array:
        if out.size < _LEAST_PASS or chances.shape != out.shape:
            return super().bernoulli(chances, out)
        state = self._generator.bit_generator.state
        _kernels().bernoulli(state["state"]["state"], chances.reshape(-1), out.reshape(-1))
        self._generator.bit_generator.state = state
        return out


class DeviceNoise(Noise):
    """Random numbers drawn on an accelerator."""

    def __init__(self, backend: Backend, key: tuple[int, ...]) -> None:
        seed = int(np.random.SeedSequence(key).generate_state(1)[0])
        self.backend = backend
        self._generator = backend.lib.Generator(backend.device).manual_seed(seed)

    def uniform(self, out: Array) -> Array:
        return out.uniform_(generator=self._generator)

    def normal(self, out: Array) -> Array:
        return out.normal_(generator=self._generator)


class Workspace:
    """Named scratch arrays, allocated once. An array is valid until its name is asked for again."""

    def __init__(self, backend: Backend) -> None:
        self._backend = backend
        self._buffers: dict[str, Array] = {}
        self._last: dict[str, Array] = {}

    def __call__(self, name: str, *shape: int, dtype: Any = None) -> Array:
        if name in self._last and self._last[name].shape == shape:
            return self._last[name]
        size = math.prod(shape)
        if name not in self._buffers or self._buffers[name].shape[0] < size:
            self._buffers[name] = self._backend.zeros(size, dtype=dtype)
        self._last[name] = self._buffers[name][:size].reshape(shape)
        return self._last[name]


def get_backend(device: Device = None) -> Backend:
    """NumPy for ``None``; PyTorch for any torch device, ``"cpu"`` included."""
    if device is not None:
        return TorchBackend(device)
    return CompiledBackend() if is_compiled() else Backend()
