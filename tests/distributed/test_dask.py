"""A real scheduler and two worker processes on loopback."""

import os
import platform
import signal
import sys

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose
from samples import blobs

import rotrbm
from rotrbm.cli import main
from rotrbm.distributed import extraction
from rotrbm.images import imageset
from rotrbm.io import write_image

pytestmark = pytest.mark.slow

dask_array = pytest.importorskip("dask.array")
distributed = pytest.importorskip("distributed")
IMAGES = blobs(120, 12)


@pytest.fixture(scope="module")
def client():
    options = {"n_workers": 2, "threads_per_worker": 1, "host": "127.0.0.1", "dashboard_address": None}
    with (
        distributed.LocalCluster(**options) as cluster,
        distributed.Client(cluster, set_as_default=False) as client,
    ):
        yield client


def run(*arguments):
    with pytest.raises(SystemExit) as stop:
        main([str(argument) for argument in arguments])
    return stop.value.code


@pytest.fixture
def job(tmp_path, monkeypatch, client):
    """A job of twelve parts: a function that runs it on the cluster, and the table that one process gives."""
    monkeypatch.setattr(imageset.ImageSet, "chunk_size", 10)
    monkeypatch.chdir(tmp_path)  # the workers are elsewhere, so relative paths must not reach them
    np.save("images.npy", IMAGES)
    assert run("fit", "images.npy", "--model", "iri", "--components", 5, "--epochs", 2, "-o", "m.rotrbm") == 0
    assert run("features", "m.rotrbm", "images.npy", "-o", "alone.csv") == 0
    return lambda: run(
        "features", "m.rotrbm", "images.npy", "-o", "f.csv", "--scheduler", client.scheduler.address
    )


def assert_as_one_process(folder):
    ours, alone = (
        np.loadtxt(folder / name, str, delimiter=",", comments=None) for name in ("f.csv", "alone.csv")
    )
    assert (ours[0].tolist(), ours[:, 0].tolist()) == (alone[0].tolist(), alone[:, 0].tolist())
    assert_allclose(ours[1:, 1:].astype(float), alone[1:, 1:].astype(float), atol=2e-3)
    assert not (folder / "f.csv.parts").exists()


def after_each_part(monkeypatch, action):
    written, write = [], extraction.Parts.write

    def write_then_act(parts, rows, table):
        write(parts, rows, table)
        written.append(rows.start)
        action(len(written))

    monkeypatch.setattr(extraction.Parts, "write", write_then_act)
    return written


@pytest.mark.parametrize(
    "model", [rotrbm.RotationInvariantRBM(5, n_iter=1), rotrbm.InvariantEncoder(10)], ids=type
)
def test_transform_of_a_dask_array_is_lazy_and_equal(model, client):
    expected = model.fit_transform(IMAGES[:30])
    lazy = model.transform(dask_array.from_array(IMAGES[:30], chunks=(8, 6, 12)))
    assert (type(lazy), lazy.chunks) == (dask_array.Array, ((8, 8, 8, 6), (expected.shape[1],)))
    model.fit(IMAGES[30:60])  # too late to matter
    assert_allclose(client.compute(lazy).result(), expected, atol=1e-4)
    with pytest.raises(rotrbm.InputError, match="shape"):
        model.transform(dask_array.zeros((4, 9, 9)))


def test_a_rerun_skips_the_finished_parts_unless_the_input_changed(job, tmp_path, monkeypatch):
    def interrupt(count):
        if count in (4, 16):
            raise KeyboardInterrupt

    written = after_each_part(monkeypatch, interrupt)
    assert (job() != 0, (tmp_path / "f.csv").exists()) == (True, False)
    assert job() == 0
    assert sorted(written) == list(range(0, 120, 10))
    assert_as_one_process(tmp_path)

    assert job() != 0
    np.save("images.npy", IMAGES)
    assert job() == 0
    assert len(written) == 16 + 12


@pytest.mark.parametrize("output", ["f.csv", "images/f.csv"])
def test_a_rerun_notices_a_mask_that_was_edited(tmp_path, monkeypatch, client, output):
    def write_mask(height):
        mask = np.zeros((40, 40), np.uint8)
        mask[4 : 4 + height, 4:10] = 1
        mask[22 : 22 + height, 24:30] = 2
        np.save("masks/a.npy", mask)
        os.utime("masks/a.npy", (0, 0))  # as `cp -p` would leave it

    def interrupt(count):
        if count == 1:
            raise KeyboardInterrupt

    monkeypatch.setattr(imageset.ImageSet, "chunk_size", 1)
    monkeypatch.chdir(tmp_path)
    write_image("images/a.png", np.random.default_rng(0).integers(0, 255, (40, 40), np.uint8))
    (tmp_path / "masks").mkdir()
    write_mask(8)
    source = "images", "--masks", "masks"
    assert run("fit", *source, "--model", "rbm", "--components", 5, "--epochs", 1, "-o", "m.rotrbm") == 0
    command = "features", "m.rotrbm", *source, "-o", output, "--scheduler", client.scheduler.address
    written = after_each_part(monkeypatch, interrupt)
    assert run(*command) == 130
    write_mask(12)
    assert run(*command) == 0 and len(written) == 3
    assert run("features", "m.rotrbm", *source, "-o", "alone.csv") == 0
    assert pd.read_csv(output)["size"].tolist() == pd.read_csv("alone.csv")["size"].tolist()


def test_a_killed_worker_is_survived(job, client, tmp_path, monkeypatch):
    before = set(client.run(os.getpid).values())
    after_each_part(
        monkeypatch, lambda count: count == 2 and [os.kill(pid, signal.SIGKILL) for pid in before]
    )
    assert job() == 0
    assert_as_one_process(tmp_path)
    assert not before & set(client.run(os.getpid).values())


def test_the_scheduler_has_nothing_of_ours_to_import(job, client):
    tasks = []

    class Recorder(distributed.SchedulerPlugin):
        def update_graph(self, scheduler, *, keys, **rest):
            tasks.extend(scheduler.tasks[key].run_spec for key in keys)

    client.cluster.scheduler.add_plugin(Recorder(), name="recorder")
    try:
        assert job() == 0
    finally:
        client.cluster.scheduler.remove_plugin("recorder")
    assert len(tasks) > 12
    assert {task.func.__module__.lstrip("_") for task in tasks} <= sys.stdlib_module_names


@pytest.mark.skipif(platform.libc_ver()[0] != "glibc", reason="only glibc has these thresholds")
def test_a_workers_arrays_are_reused_within_a_task_and_only_there(client):
    def page_faults():
        import resource

        from rotrbm._allocator import reusing_freed_memory

        def count():
            before = resource.getrusage(resource.RUSAGE_THREAD).ru_minflt
            for _ in range(50):
                np.ones(2**17)
            return resource.getrusage(resource.RUSAGE_THREAD).ru_minflt - before

        return reusing_freed_memory()(count)(), count()

    within, afterwards = client.submit(page_faults, pure=False).result()
    assert 10 * within < afterwards
