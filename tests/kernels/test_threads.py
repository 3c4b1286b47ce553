"""Work that is shared among threads keeps BLAS to one thread in each, however BLAS counts its limit."""

import threading
from types import SimpleNamespace

import pytest
from threadpoolctl import LibController, ThreadpoolController

from rotrbm import _parallel
from rotrbm.backend import CompiledBackend
from rotrbm.kernels import pool


class FakeBlas(LibController):
    user_api = "blas"
    internal_api = prefix = filepath = "fake"
    filename_prefixes = ()

    def __init__(self, limits):
        self._limits = limits

    def info(self, *arguments, **named):
        names = ("user_api", "internal_api", "prefix", "filepath", "num_threads")
        return {name: getattr(self, name) for name in names}

    def get_num_threads(self):
        return getattr(self._limits, "count", 3)

    def set_num_threads(self, count):
        self._limits.count = count

    def get_version(self):
        return "1"


@pytest.fixture(params=[threading.local, SimpleNamespace], ids=["a limit per thread", "one per process"])
def blas(request, monkeypatch):
    library, controller = FakeBlas(request.param()), ThreadpoolController().select(user_api="none")
    controller.lib_controllers = [library]
    monkeypatch.setattr(_parallel, "_blas", lambda: controller)
    return library


def test_the_limit_holds_in_the_workers_of_a_map(blas):
    seen = set(_parallel.ordered_map(lambda _: blas.num_threads, range(8)))
    assert (seen, blas.num_threads) == ({1}, 3)


def test_the_limit_holds_in_the_threads_of_training(blas):
    seen = []
    with CompiledBackend().threads():
        pool.current().run(lambda counters: len(seen) == 3, lambda job: seen.append(blas.num_threads), 3)
    assert (seen, blas.num_threads) == ([1, 1, 1], 3)


def test_callers_that_overlap_are_each_limited_and_leave_no_limit_behind(blas):
    entered, left, seen = threading.Event(), threading.Event(), []

    def second():
        with _parallel.serial_blas():
            seen.append(blas.num_threads)
            entered.set()
            left.wait(10)
        seen.append(blas.num_threads)

    thread = threading.Thread(target=second)
    with _parallel.serial_blas():
        thread.start()
        entered.wait(10)
    left.set()
    thread.join()
    assert (seen, blas.num_threads) == ([1, 3], 3)
