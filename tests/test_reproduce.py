import os

import numpy as np
import pytest
from numpy.testing import assert_array_equal
from sklearn.svm import SVC

from rotrbm import InputError
from rotrbm._svm import KernelSVM
from rotrbm.cli import main
from rotrbm.cli.reproduce import _NAMES
from rotrbm.datasets import Dataset
from rotrbm.reproduce import experiments, methods, running
from rotrbm.reproduce.methods import FaultyRBM
from rotrbm.reproduce.study import Cell, Results, Study
from rotrbm.reproduce.tables import claims


@pytest.fixture
def tiny_data(digits, monkeypatch):
    """Three classes of the embedded digits stand in for every data set."""
    few = digits.train[digits.train.labels < 3]
    monkeypatch.setattr(Study, "_load", lambda self, name: Dataset(name, few[:40], few[40:60], few[60:90]))


def reproduce(*arguments):
    with pytest.raises(SystemExit) as stop:
        main(["reproduce", "--quick", *map(str, arguments)])
    return stop.value.code


@pytest.mark.parametrize("n_classes", [2, 3, 10])
def test_the_fast_svm_predicts_what_libsvm_does(digits, n_classes):
    train = digits.train[digits.train.labels < n_classes][:300]
    X, test, labels = (
        train.images.reshape(len(train), -1),
        digits.test.images.reshape(599, -1),
        train.labels.astype(str),
    )
    assert_array_equal(
        KernelSVM(10, 0.02).fit(X, labels).predict(test), SVC(C=10, gamma=0.02).fit(X, labels).predict(test)
    )


def test_the_solver_converges_on_near_copies():
    """Rounding that differs between K[i, j] and K[j, i] can make libsvm cycle for ever on them."""
    rng = np.random.default_rng(0)
    points = (rng.normal(size=(5, 50)).repeat(30, 0) + rng.normal(0, 1e-3, (150, 50))).astype(np.float32)
    svm = KernelSVM(100, 0.1).fit(points, rng.integers(3, size=150))
    assert svm._svm.n_iter_.max() < 10_000


@pytest.mark.slow
def test_everything_runs_and_lands_on_the_page(tiny_data, tmp_path, capsys):
    pytest.importorskip("torch")
    assert reproduce("-o", tmp_path) == 0
    page = (tmp_path / "quick-results.md").read_text(encoding="utf-8")
    assert "not run" not in page
    assert all(f"## {experiment.title}" in page for experiment in experiments.EXPERIMENTS.values())
    assert all((tmp_path / f"quick-figure{n}.png").stat().st_size > 5_000 for n in (2, 3, 4))
    assert "92.12 (91.81 ± 0.30)" in capsys.readouterr().out


@pytest.mark.slow
def test_a_stopped_run_resumes(tiny_data, tmp_path, monkeypatch):
    computed, run = [], methods.run

    def stopping_at_the_fourth(study, cell):
        computed.append(cell)
        if len(computed) == 4:
            raise KeyboardInterrupt
        return run(study, cell)

    monkeypatch.setattr(methods, "run", stopping_at_the_fourth)
    assert reproduce("table2", "-o", tmp_path) != 0
    assert reproduce("table2", "-o", tmp_path) == 0
    assert (len(computed), len(set(computed))) == (13, 12)
    assert "12 of the" in (tmp_path / "quick-results.md").read_text(encoding="utf-8")


@pytest.mark.slow
def test_two_jobs_give_the_cells_of_one(tiny_data, tmp_path):
    cells = [Cell("mnist-rot", method) for method in ("rbm", "eri")]
    alone, together = (Study(tmp_path / name, quick=True) for name in "ab")
    running.run(alone, cells)
    running.run(together, cells, jobs=2)
    for cell in cells:
        assert together[cell] == pytest.approx(alone[cell], rel=1e-3)


@pytest.mark.slow
def test_a_killed_worker_ends_the_run_with_advice(tiny_data, tmp_path):
    class Fatal:
        def __reduce__(self):
            return os._exit, (9,)

    study = Study(tmp_path, quick=True)
    study._loaded["read by a worker, which dies of it"] = Fatal()
    with pytest.raises(InputError, match="fewer jobs"):
        running.run(study, [Cell("mnist-rot", method) for method in ("rbm", "eri")], jobs=2)


def test_claims_follow_the_cells(tmp_path):
    study = Study(tmp_path)
    for name, with_kl in (("mnist-rot", 91.0), ("mpeg7", 80.0), ("fashion-rot", 90.1)):
        study[Cell(name, "iri")], study[Cell(name, "iri-no-kl")] = {"validated": with_kl}, {"validated": 90.0}
    verdicts = {row[0]: row[1] for row in claims(Results(study)).rows}
    assert (verdicts["The KL term helps"], verdicts["Sharing gradients matters"]) == (
        "Only on mnist-rot",
        "not run",
    )
    assert Results(study).summary("mpeg7", "iri") == "80.00 [1 of 5 seeds]"


@pytest.mark.slow
def test_errors_are_injected_only_in_their_epochs(digits):
    history = (
        FaultyRBM(20, n_iter=20, inference="every_step", random_state=0)
        .fit(digits.train.images[:300])
        .history_
    )
    changes = np.array([record["change_probability"] for record in history])
    assert changes[5:8].min() > 0.5 > 0.2 > changes[12:].max()


@pytest.mark.slow
def test_ti_pooling_is_invariant_to_quarter_turns(digits):
    torch = pytest.importorskip("torch")
    from rotrbm.reproduce.methods import build_network

    network, images = build_network(10).eval(), torch.tensor(digits.test.images[:3])
    assert torch.allclose(network(images), network(images.rot90(1, (1, 2))), atol=1e-5)
    assert not torch.allclose(network(images), network(images.flip(2)), atol=1e-5)


def test_names(tmp_path):
    assert _NAMES.split(", ") == list(experiments.EXPERIMENTS)
    with pytest.raises(InputError, match="no experiment 'table9'"):
        experiments.cells_of(Study(tmp_path), ["table9"])
