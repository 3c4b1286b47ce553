"""Sharing the hidden units out among threads changes nothing but rounding."""

import numpy as np
import pytest
from numpy.testing import assert_allclose
from samples import blobs

import rotrbm
from rotrbm import _blas
from rotrbm.core.machine import Machine
from rotrbm.training import batches, threads

X = blobs(45, 6)
COMMON = {"n_components": 7, "n_iter": 8, "batch_size": 10, "learning_rate": 0.03, "random_state": 0}


def use_threads(monkeypatch, count):
    monkeypatch.setattr(threads, "available_threads", lambda: count)
    monkeypatch.setattr(threads, "_LEAST_WORK", 0)
    monkeypatch.setattr(batches, "_BLOCK_BYTES", 4 * 36 * 20)


@pytest.mark.parametrize("count", [2, 3])
@pytest.mark.parametrize(
    "model",
    [
        rotrbm.RBM(persistent=True, cd_steps=2, weight_decay=0.01, **COMMON),
        rotrbm.RotationInvariantRBM(n_rotations=8, kl_weight=2, **COMMON),
        rotrbm.RotationInvariantRBM(
            share_gradients=False, visible="gaussian", **COMMON | {"learning_rate": 0.003}
        ),
        rotrbm.TransformationInvariantRBM(**COMMON),
        rotrbm.DominantRBM(persistent=True, **COMMON),
    ],
    ids=lambda model: type(model).__name__,
)
def test_threads_give_one_threads_model(model, count, monkeypatch):
    alone = dict(vars(model.fit(X)))
    use_threads(monkeypatch, count)
    sums, add_up = [], threads.Shard.add_up
    monkeypatch.setattr(
        threads.Shard, "add_up", lambda shard, out: sums.append(shard.index) or add_up(shard, out)
    )
    model.fit(X)
    assert set(sums) == set(range(count))
    for name in ("components_", "intercept_hidden_", "intercept_visible_"):
        assert_allclose(getattr(model, name), alone[name], atol=2e-5)
    assert model.history_[-1]["error"] == pytest.approx(alone["history_"][-1]["error"], rel=1e-4)
    assert model.history_[-1].get("orientation_counts") == alone["history_"][-1].get("orientation_counts")


@pytest.mark.parametrize(("index", "failure"), [(0, KeyboardInterrupt), (1, MemoryError)])
def test_a_failure_in_one_thread_stops_all(index, failure, monkeypatch):
    use_threads(monkeypatch, 2)
    sample = Machine.sample_hidden

    def failing(machine, *arguments):
        if machine.shard.index == index:
            raise failure
        return sample(machine, *arguments)

    monkeypatch.setattr(Machine, "sample_hidden", failing)
    with pytest.raises(failure):
        rotrbm.RBM(**COMMON).fit(X)


def test_gemm_takes_any_layout():
    rng = np.random.default_rng(0)
    for m, k, n in rng.integers(1, 5, (40, 3)):
        layouts = (
            np.ascontiguousarray,
            np.asfortranarray,
            lambda x: np.repeat(x, 2, axis=1)[:, ::2],
            np.float64,
        )
        a, b = (
            layouts[rng.integers(4)](rng.random(shape, np.float32)).reshape(shape)
            for shape in ((m, k), (k, n))
        )
        out = rng.random((m, n), np.float32)
        expected = 2 * a @ b - 0.5 * out
        _blas.gemm(a, b, out, 2, -0.5)
        assert_allclose(out, expected, atol=1e-5)
    with pytest.raises(ValueError, match="Cannot write"):
        _blas.gemm(np.ones((2, 3)), np.ones((3, 2)), np.ones((2, 4), np.float32)[:, ::2], 1, 0)
