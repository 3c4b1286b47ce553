"""Two real processes on loopback, started by torchrun, against one process."""

import os
import runpy
import socket
import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from samples import blobs

import rotrbm
import rotrbm.distributed
from rotrbm.cli import main
from rotrbm.distributed._training import TorchProcessGroup

pytest.importorskip("torch")
SCRIPT = Path(__file__).with_name("ranks.py")
RANKS = runpy.run_path(str(SCRIPT))


def torchrun(*arguments):
    with socket.socket() as probe:
        probe.bind(("127.0.0.1", 0))
        port = probe.getsockname()[1]
    launcher = [sys.executable, "-m", "torch.distributed.run", "--nproc-per-node=2"]
    loopback = {"GLOO_SOCKET_IFNAME": "lo"} if sys.platform == "linux" else {}
    command = [*launcher, "--master-addr=127.0.0.1", f"--master-port={port}", *map(str, arguments)]
    done = subprocess.run(command, capture_output=True, text=True, timeout=240, env=os.environ | loopback)
    assert done.returncode == 0, done.stderr
    return done.stderr


@pytest.fixture(scope="module")
def folder(tmp_path_factory):
    folder = tmp_path_factory.mktemp("ranks")
    np.save(folder / "images.npy", blobs(50, 8))
    (folder / "messages.txt").write_text(torchrun(SCRIPT, folder))
    return folder


@pytest.mark.slow
@pytest.mark.parametrize("name", RANKS["CASES"])
def test_two_ranks_give_one_ranks_model(folder, name):
    alone = RANKS["CASES"][name].fit(RANKS["IMAGES"])
    first, second = (rotrbm.load(folder / f"{name}-{rank}.rotrbm") for rank in (0, 1))
    assert_array_equal(first.components_, second.components_)
    for attribute in ("components_", "intercept_hidden_", "intercept_visible_", "pixel_scale_"):
        assert_allclose(getattr(first, attribute), getattr(alone, attribute), atol=2e-5)
    assert first.history_[-1]["error"] == pytest.approx(alone.history_[-1]["error"], rel=1e-4)
    assert first.history_[-1].get("orientation_counts") == alone.history_[-1].get("orientation_counts")


@pytest.mark.slow
def test_ranks_agree_on_a_seed_and_refuse_different_data(folder):
    assert_array_equal(*(rotrbm.load(folder / f"unseeded-{rank}.rotrbm").components_ for rank in (0, 1)))
    assert all("ranks differ" in (folder / f"refusal-{rank}.txt").read_text() for rank in (0, 1))


@pytest.mark.slow
def test_the_command_line_under_torchrun(folder, tmp_path):
    with pytest.raises(SystemExit):
        main([*RANKS["COMMAND"], str(folder / "images.npy"), "-o", str(tmp_path / "one.rotrbm")])
    one, two = rotrbm.load(tmp_path / "one.rotrbm"), rotrbm.load(folder / "command" / "two.rotrbm")
    assert_allclose(one.components_, two.components_, atol=1e-5)
    assert (folder / "messages.txt").read_text().count("Wrote ") == 1
    assert [path.name for path in (folder / "command").iterdir()] == ["two.rotrbm"]


@pytest.mark.slow
def test_arrays_travel_on_a_device_that_the_group_serves(monkeypatch):
    import torch.distributed as dist

    carried = []
    answers = {"get_rank": 0, "get_world_size": 2, "get_backend_config": "meta:nccl"}
    for name, answer in answers.items():
        monkeypatch.setattr(dist, name, lambda answer=answer: answer)
    monkeypatch.setattr(dist, "all_reduce", lambda tensor: carried.append(tensor.device.type))
    with pytest.raises(NotImplementedError, match="copy out of meta"):  # which has no values to give back
        TorchProcessGroup().broadcast(3)
    assert carried == ["meta"]


@pytest.mark.slow
def test_refusals(monkeypatch):
    monkeypatch.delenv("WORLD_SIZE", raising=False)
    with pytest.raises(rotrbm.InputError, match="started by torchrun"):
        rotrbm.distributed.fit(rotrbm.RBM(), np.zeros((4, 4)))
    with pytest.raises(rotrbm.InputError, match="single-layer"):
        rotrbm.distributed.fit(rotrbm.InvariantEncoder(), np.zeros((4, 4)))
