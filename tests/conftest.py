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
