"""The cache of compiled kernels never changes a result, and never stops a run."""

import errno
import importlib
import shutil
import sys
from pathlib import Path

import pytest

import rotrbm.kernels

pytestmark = pytest.mark.slow

KERNEL = """
from .amount import amount
from .compiling import kernel

@kernel
def add(x):
    return x + amount()
"""
AMOUNT = """
from .compiling import inlined

@inlined
def amount():
    return {}
"""


@pytest.fixture
def package(tmp_path, monkeypatch):
    """A package that compiles as rotrbm's does, with one kernel that calls a function of another file."""
    folder = tmp_path / "trial_kernels"
    folder.mkdir()
    for name in ("__init__.py", "compiling.py"):
        shutil.copy(Path(rotrbm.kernels.__file__).with_name(name), folder)
    (folder / "adding.py").write_text(KERNEL)
    (folder / "amount.py").write_text(AMOUNT.format(123456789))
    monkeypatch.syspath_prepend(tmp_path)
    monkeypatch.setattr("numba.config.CACHE_DIR", "")
    monkeypatch.setattr(sys, "dont_write_bytecode", True)
    return folder


def run():
    """What the kernel gives when it is imported anew, and whether it came from the cache."""
    for name in [name for name in sys.modules if name.startswith("trial_kernels")]:
        del sys.modules[name]
    add = importlib.import_module("trial_kernels.adding").add
    return add(0), bool(add.stats.cache_hits)


def test_a_change_to_a_function_in_another_file_is_compiled(package):
    assert [run(), run()] == [(123456789, False), (123456789, True)]
    (package / "amount.py").write_text(AMOUNT.format(7))
    assert [run(), run()] == [(7, False), (7, True)]


@pytest.mark.parametrize(
    ("suffix", "damage"),
    [
        ("nbi", lambda data: b""),
        ("nbi", lambda data: data[:-20]),
        ("nbc", lambda data: data[:100]),
        ("nbc", lambda data: bytes(len(data))),
        ("nbc", lambda data: data.replace((123456789).to_bytes(4, "little"), bytes(4))),
    ],
    ids=["empty index", "short index", "short code", "zeroed code", "altered code"],
)
def test_a_damaged_cache_is_replaced(package, suffix, damage):
    run()
    (path,) = package.rglob(f"*.{suffix}")
    if damage(path.read_bytes()) == path.read_bytes():
        pytest.skip("this processor's code does not hold the number in one piece")
    path.write_bytes(damage(path.read_bytes()))
    assert [run(), run()] == [(123456789, False), (123456789, True)]


@pytest.mark.parametrize("damaged", [False, True])
def test_a_cache_that_cannot_be_written_is_done_without(package, damaged, monkeypatch):
    def full(*arguments):
        raise OSError(errno.ENOSPC, "No space left on device")

    if damaged:
        run()
        next(package.rglob("*.nbi")).write_bytes(b"")
    monkeypatch.setattr("os.replace", full)
    assert [run(), run()] == [(123456789, False)] * 2
