import os
from pathlib import Path

import pytest


def pytest_configure(config):
    """The workers fill the cores, so each gets one thread. Tests of threading ask for their own."""
    if config.getoption("numprocesses", None):
        os.environ.setdefault("OMP_NUM_THREADS", "1")


@pytest.fixture(scope="session")
def real_data():
    """``real_data("mpeg7")`` is that folder of ROTRBM_DATA; the test is skipped without it."""

    def find(name):
        root = os.environ.get("ROTRBM_DATA")
        if not root or not (Path(root) / name).exists():
            pytest.skip(f"needs the folder {name} under ROTRBM_DATA")
        return Path(root) / name

    return find


def has_gpu():
    try:
        import torch
    except ImportError:
        return False
    return torch.cuda.is_available()


@pytest.fixture(params=[None, "cpu", *["cuda"] * has_gpu()], ids=lambda name: name or "numpy")
def device(request):
    """Runs a test with NumPy, with torch on the CPU, and on a GPU if there is one."""
    if request.param:
        pytest.importorskip("torch")
    return request.param


@pytest.fixture(scope="session")
def digits():
    """The embedded set: 1,198 training and 599 test digits at random angles."""
    from rotrbm.datasets import load_digits_rot

    return load_digits_rot(copies=1)
