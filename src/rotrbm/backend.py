"""Where arrays live: NumPy, or PyTorch on any device.

array-api-compat gives one namespace for both. This module adds what that standard lacks and the
training loop needs: operations that write into existing arrays, sparse products and random numbers.
"""

import math
from typing import TYPE_CHECKING, Any, TypeAlias

import numpy as np
from array_api_compat import numpy as numpy_namespace
from scipy import sparse
from scipy.linalg import blas

from ._errors import InputError, require

if TYPE_CHECKING:
    import torch

Array: TypeAlias = Any  # a NumPy array or a torch tensor
Device: TypeAlias = "str | torch.device | None"

# e⁻ᵃ leaves float32's range near |a| = 88. With a smaller bias than this, σ is then within 1e-20 of 0 or 1.
_MODEST_BIAS = 40
_DRAWS_AT_ONCE = 2**14


class Backend:
    """Float32 NumPy arrays. ``xp`` is the array API namespace; ``lib`` has the ``out=`` functions."""

    xp: Any = numpy_namespace
    lib: Any = np
    device: Any = "cpu"
    #: Whether reading a value costs nothing. If not, a step must keep to shapes known in advance.
    on_host = True

    def asarray(self, values: Any) -> Array:
        return np.ascontiguousarray(values, dtype=np.float32)

    def indices(self, values: Any) -> Array:
        return np.ascontiguousarray(values, dtype=np.int64)

    def to_numpy(self, array: Array) -> np.ndarray:
        return np.asarray(array)

    def zeros(self, *shape: int, dtype: Any = None) -> Array:
        return self.xp.zeros(shape, dtype=dtype or self.xp.float32, device=self.device)

    def gemm(self, a: Array, b: Array, out: Array, alpha: float = 1.0, beta: float = 0.0) -> Array:
        """``out = alpha * a @ b + beta * out``, in one pass over a C-contiguous ``out``."""
        # BLAS is column-major, so it computes the transpose. Every product of a step comes through
        # here: SciPy and NumPy each bring their own BLAS, and the two thread pools fight if mixed.
        first, flip_first = (b.T, 0) if b.flags.c_contiguous else (b, 1)
        second, flip_second = (a.T, 0) if a.flags.c_contiguous else (a, 1)
        blas.sgemm(alpha, first, second, beta, out.T, flip_first, flip_second, 1)
        return out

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
            elif len(group := order[mine[order]]):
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
        if len(matrices) > 1 or len(biases) > 1 or not np.abs(biases).max() < _MODEST_BIAS:
            return self.sigmoid_of_negated(self.product(x, matrices, s, self.rows_of(biases, s, out), -1, -1))
        # σ(a + b) = eᵇ / (eᵇ + e⁻ᵃ), which takes no pass for the bias.
        odds = np.exp(biases)
        with np.errstate(over="ignore"):
            np.exp(self.gemm(x, matrices[0], out, -1), out=out)
        out += odds
        return np.divide(odds, out, out=out)

    def axpy(self, alpha: float, x: Array, y: Array) -> None:
        """``y += alpha * x`` for contiguous arrays, without a temporary."""
        blas.saxpy(x.reshape(-1), y.reshape(-1), a=alpha)

    def sigmoid_of_negated(self, x: Array) -> Array:
        """Overwrite ``x`` with σ(−x). The caller folds the sign into its matrix product for free."""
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

    def sparse(self, matrix: sparse.csr_array) -> Any:
        return matrix

    def apply_sparse(self, matrix: Any, rows: Array, out: Array) -> Array:
        """``out = rows @ matrix.T``."""
        out[...] = (matrix @ rows.T).T
        return out

    def noise(self, *key: int) -> "Noise":
        return Noise(self, key)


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

    def asarray(self, values: Any) -> Array:
        return self.lib.from_numpy(np.array(values, dtype=np.float32, order="C")).to(self.device)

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

    def sigmoid_of_negated(self, x: Array) -> Array:
        return x.neg_().sigmoid_()

    def take(self, x: Array, indices: Array, axis: int, out: Array) -> Array:
        return self.lib.index_select(x, axis, indices, out=out)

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
        self._backend = backend
        self._generator: Any = np.random.Generator(np.random.SFC64(key))

    def uniform(self, out: Array) -> Array:
        """Fill a contiguous array from [0, 1)."""
        # What Generator.random gives, in less time: 24 bits of each half of a 64-bit word.
        flat = self._backend.to_numpy(out).reshape(-1)
        for start in range(0, flat.size, _DRAWS_AT_ONCE):
            part = flat[start : start + _DRAWS_AT_ONCE]
            bits = self._generator.bit_generator.random_raw((part.size + 1) // 2).view(np.uint32)
            bits >>= 8
            part[...] = bits.view(np.int32)[: part.size]
        flat *= np.float32(2**-24)
        return out

    def normal(self, out: Array) -> Array:
        self._generator.standard_normal(dtype=np.float32, out=self._backend.to_numpy(out))
        return out


class DeviceNoise(Noise):
    """Random numbers drawn on an accelerator."""

    def __init__(self, backend: Backend, key: tuple[int, ...]) -> None:
        seed = int(np.random.SeedSequence(key).generate_state(1)[0])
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
        if (last := self._last.get(name)) is not None and last.shape == shape:
            return last
        size = math.prod(shape)
        if name not in self._buffers or self._buffers[name].shape[0] < size:
            self._buffers[name] = self._backend.zeros(size, dtype=dtype)
        self._last[name] = self._buffers[name][:size].reshape(shape)
        return self._last[name]


def get_backend(device: Device = None) -> Backend:
    """NumPy for ``None``; PyTorch for any torch device, ``"cpu"`` included."""
    return Backend() if device is None else TorchBackend(device)
