import os
from pathlib import Path

import pytest


@pytest.fixture(scope="session")
def real_data():
    """``real_data("mpeg7")`` is that folder of ROTRBM_DATA; the test is skipped without it."""

    def find(name):
        root = os.environ.get("ROTRBM_DATA")
        if not root or not (Path(root) / name).exists():
            pytest.skip(f"needs the folder {name} under ROTRBM_DATA")
        return Path(root) / name

    return find


@pytest.fixture(params=[None, "cpu"], ids=["numpy", "torch"])
def device(request):
    """Runs a test on each back end."""
    if request.param:
        pytest.importorskip("torch")
    return request.param


@pytest.fixture(scope="session")
def digits():
    """The embedded set: 1,198 training and 599 test digits at random angles."""
    from rotrbm.datasets import load_digits_rot

    return load_digits_rot(copies=1)
