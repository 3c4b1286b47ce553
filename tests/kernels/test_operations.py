"""The compiled back end against the plain one, on any number of threads."""

import threading
from contextlib import contextmanager

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from samples import blobs
from scipy.special import expit

import rotrbm
from rotrbm import _parallel, backend
from rotrbm.backend import Backend, CompiledBackend
from rotrbm.kernels import array_path, pool

SHAPES = [(2, 2, 2), (16, 65, 7), (33, 101, 130), (100, 230, 64)]


@pytest.fixture(autouse=True)
def even_small_work(monkeypatch):
    monkeypatch.setattr(backend, "_LEAST_PRODUCT", 0)
    monkeypatch.setattr(backend, "_LEAST_PASS", 0)


def from_the_last_tile(self, finished, function, tiles, *arguments):
    """One thread that starts at the narrow last tile and wraps around, as a pool's other threads may."""
    counters = np.zeros(pool.CLAIMS + tiles, np.int64)
    function((np.ones(1, np.int64), counters, 0.999), *arguments)


@pytest.fixture(params=[1, 2, 5, "wrapping"])
def threads(request, monkeypatch):
    if request.param == "wrapping":
        monkeypatch.setattr(pool.Pool, "run", from_the_last_tile)
    with pool.of(3 if request.param == "wrapping" else request.param):
        yield


def matrix(rows, columns, density=1.0, order="C", seed=0):
    rng = np.random.default_rng([seed, rows, columns])
    values = rng.normal(size=(rows, columns)) * (rng.random((rows, columns)) < density)
    return np.array(values, np.float32, order=order)


@pytest.mark.parametrize(("m", "k", "n"), SHAPES)
@pytest.mark.parametrize("orders", ["CC", "CF", "FC", "FF"])
@pytest.mark.parametrize("panels", [False, True])
def test_products(m, k, n, orders, panels, threads, monkeypatch):
    monkeypatch.setattr("rotrbm.kernels.panels.WIDE", panels)
    for density in (0, 0.2, 1):
        a, b, out = matrix(m, k, density, orders[0]), matrix(k, n, order=orders[1]), matrix(m, n)
        expected = 0.5 * a @ b + 2 * out
        assert_allclose(CompiledBackend().gemm(a, b, out, 0.5, 2), expected, atol=1e-4)
        bias, out[...] = 30 * matrix(1, n), np.nan
        expected = expit(a.astype(float) @ b + bias)
        assert_allclose(CompiledBackend().logistic(a, b[None], bias, None, out), expected, 1e-4, 1e-20)


@pytest.mark.parametrize(("m", "k", "n"), SHAPES)
@pytest.mark.parametrize("density", [0.2, 1])
@pytest.mark.parametrize("panels", [False, True])
def test_the_gradient(m, k, n, density, panels, threads, monkeypatch):
    monkeypatch.setattr("rotrbm.kernels.panels.WIDE", panels)
    monkeypatch.setattr("rotrbm.kernels.sparse.WIDE", panels)
    hidden, rows, out = matrix(k, m), matrix(k, n, density), matrix(m, n)
    expected = out + 0.1 * hidden.T @ rows
    CompiledBackend().add_outer(hidden, rows, out, 0.1)
    assert_allclose(out, expected, atol=1e-4)


@pytest.mark.parametrize("width", [1, 16, 333])
def test_passes(width, threads):
    x, y, compiled = matrix(3, width), matrix(3, width, seed=1), CompiledBackend()
    expected = y - 0.25 * x
    compiled.axpy(-0.25, x, y)
    assert_allclose(y, expected, atol=1e-6)
    indices = np.random.default_rng(0).integers(width, size=40)
    assert_array_equal(compiled.take(x, indices, 1, np.empty((3, 40), np.float32)), x[:, indices])
    expected = y + 0.5 * x.sum(axis=0)
    compiled.add_rows(x, y, 0.5)
    assert_allclose(y, expected, atol=1e-5)
    expected = x - y
    assert_allclose(compiled.subtract(x, y, y), np.sum(expected**2, axis=1), rtol=1e-5)
    assert_array_equal(y, expected)


@pytest.mark.parametrize("width", [1, 16, 333, 1_025])
def test_the_compiled_stream_of_noise_is_numpys(width):
    chances = expit(matrix(3, width))
    compiled, plain = CompiledBackend().noise(1, 2), Backend().noise(1, 2)
    for _ in range(2):
        assert_array_equal(*(one.bernoulli(chances, np.empty_like(chances)) for one in (compiled, plain)))
        assert_array_equal(*(one.normal(np.empty(3, np.float32)) for one in (compiled, plain)))


@contextmanager
def allowed(count):
    _parallel._ALLOWANCE.threads = count
    try:
        yield
    finally:
        _parallel._ALLOWANCE.threads = None


@pytest.mark.parametrize(
    "model",
    [
        rotrbm.RBM(cd_steps=2, weight_decay=0.01),
        rotrbm.RotationInvariantRBM(kl_weight=1, inference="every_step"),
        rotrbm.RotationInvariantRBM(n_rotations=6, persistent=True, visible="gaussian"),
        rotrbm.TransformationInvariantRBM(),
        rotrbm.DominantRBM(),
    ],
)
def test_training_ends_where_the_array_path_does(model):
    images, before = np.maximum(2 * blobs(70, 11) - 1, 0), threading.active_count()
    model.set_params(n_components=9, n_iter=3, batch_size=32, learning_rate=0.01, random_state=0)
    with array_path():
        expected = model.fit(images).components_
    for count in (1, 3):
        with allowed(count):
            assert_allclose(model.fit(images).components_, expected, atol=1e-5)
    assert threading.active_count() <= before


def test_a_thread_that_never_comes_is_not_waited_for(monkeypatch):
    monkeypatch.setattr(pool, "_follow", lambda queue: None)
    a, b = matrix(40, 30), matrix(30, 70)
    with pool.of(3):
        assert_allclose(CompiledBackend().gemm(a, b, np.empty((40, 70), np.float32)), a @ b, atol=1e-4)


@pytest.mark.parametrize(("asked", "expected"), [("", 6), ("3", 3), ("1", 1)])
def test_without_a_blas_to_ask_every_core_works(asked, expected, monkeypatch):
    nothing = _parallel.ThreadpoolController().select(user_api="none")
    monkeypatch.setattr(_parallel, "_blas", lambda: nothing)
    monkeypatch.setattr("joblib.cpu_count", lambda: 6)
    monkeypatch.setenv("OMP_NUM_THREADS", asked)
    together = threading.Barrier(expected)

    def work(_):
        together.wait(10)
        return threading.get_ident(), _parallel.thread_count()

    threads, nested = zip(*_parallel.ordered_map(work, range(6)), strict=True)
    assert (len(set(threads)), set(nested)) == (expected, {1})
