"""A real scheduler and two worker processes on loopback."""

import os
import platform
import shutil
import signal
import subprocess
import sys
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose
from samples import blobs

import rotrbm
from rotrbm.cli import main
from rotrbm.datasets import fields, slides
from rotrbm.distributed import _parts, cluster
from rotrbm.estimators import assess
from rotrbm.images import catalog, imageset
from rotrbm.io import write_image

pytestmark = pytest.mark.slow

dask_array = pytest.importorskip("dask.array")
distributed = pytest.importorskip("distributed")
IMAGES = blobs(120, 12)


@pytest.fixture(scope="module")
def client():
    options = {"n_workers": 2, "threads_per_worker": 1, "host": "127.0.0.1", "dashboard_address": None}
    with (
        distributed.LocalCluster(**options) as local,
        distributed.Client(local, set_as_default=False) as client,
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
    written, write = [], _parts.Parts.write

    def write_then_act(parts, name, pickled):
        write(parts, name, pickled)
        written.append(name)
        action(len(written))

    monkeypatch.setattr(_parts.Parts, "write", write_then_act)
    return written


def interrupt_at(*counts):
    def interrupt(count):
        if count in counts:
            raise KeyboardInterrupt

    return interrupt


@pytest.fixture(scope="module")
def samples(tmp_path_factory):
    """Six fields with masks, two slides, and a classifier for each of the two kinds."""
    root = tmp_path_factory.mktemp("samples")
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(fields, "_WELLS", {f"{row}0{k}": row for row in "AB" for k in "123"})
        patch.setattr(fields, "_SITES", 1)
        patch.setattr(fields, "_LOBED", {"A": 0.05, "B": 0.7})
        fields.write_sample_fields(root)
        patch.setattr(slides, "_SLIDES", ("slides/a", "slides/b"))
        patch.setattr(slides, "_SHAPE", (256, 512))
        slides.write_sample_slides(root)
    for name, source, options in [
        ("nuclei", "images", {"masks": root / "masks"}),
        ("tiles", "slides", {"tiles": 32}),
    ]:
        images = rotrbm.read_images(root / source, 16, **options)
        encoder = rotrbm.RotationInvariantRBM(5, n_iter=1, random_state=0).fit(images)
        labels = np.resize(["odd", "even"], len(images))
        rotrbm.InvariantClassifier(encoder, random_state=0).fit(images, labels).save(root / f"{name}.rotrbm")
    return root


@pytest.fixture
def there(samples, tmp_path, monkeypatch, client):
    """Runs a command on the cluster, in a copy of the samples."""
    shutil.copytree(samples, tmp_path, dirs_exist_ok=True)
    monkeypatch.chdir(tmp_path)
    monkeypatch.setattr(imageset.ImageSet, "chunk_size", 30)
    return lambda command: run(*command.split(), "--scheduler", client.scheduler.address)


def assert_same_files(ours, alone):
    names = sorted(path.relative_to(alone) for path in Path(alone).rglob("*") if path.is_file())
    assert names and names == sorted(
        path.relative_to(ours) for path in Path(ours).rglob("*") if path.is_file()
    )
    for name in names:
        if name.suffix == ".csv":  # the workers have one thread each, which may round otherwise
            pd.testing.assert_frame_equal(pd.read_csv(ours / name), pd.read_csv(alone / name), atol=2e-3)
        elif name.parent.name in ("masks", "outlines"):
            assert (ours / name).read_bytes() == (alone / name).read_bytes()


def said(capsys):
    """The lines that are neither progress nor the outputs' names."""
    lines = capsys.readouterr().err.splitlines()
    return [
        line
        for line in lines
        if line.startswith(("Left out", "Warning", "Error", "Skipped", "As a", "Found"))
    ]


@pytest.mark.parametrize(
    "command",
    [
        "measure images --find 0 --min-area 250 --exclude-edge -o {}/m.csv",
        "predict nuclei.rotrbm images --masks masks --counts {0}/counts.csv -o {0}/p.csv",
        "predict tiles.rotrbm slides --counts {0}/counts.csv -o {0}/p.csv",
        "segment images -o {}",
        "compare nuclei.rotrbm images --masks masks --metadata metadata.csv --by treatment -k 2 -o {}",
    ],
)
def test_the_workers_do_the_work_and_give_what_one_process_does(there, command, monkeypatch, capsys):
    assert run(*command.format("alone").split()) == 0
    expected = said(capsys)
    for heavy in [
        "objects.nuclei.find_nuclei",
        "objects.tissue.tissue_cover",
        "analysis.counting.prediction.assess",
        "analysis.measuring.measurements.compartments",
        "analysis.comparing.reading.blank_rows",
        "analysis.comparing.flags._sharpness",
    ]:
        monkeypatch.setattr(f"rotrbm.{heavy}", lambda *_, heavy=heavy: pytest.fail(f"{heavy} ran here"))
    assert there(command.format("ours")) == 0
    assert said(capsys) == expected
    assert_same_files(Path("ours"), Path("alone"))


def test_drift_is_judged_of_the_whole_set(there, monkeypatch):
    judged = []
    monkeypatch.setattr(rotrbm.analysis.Drift, "found", property(judged.append))
    assert there("predict nuclei.rotrbm images --masks masks --intensity 0 3000 -o p.csv") == 0
    classifier = rotrbm.load("nuclei.rotrbm")
    images = rotrbm.read_images("images", masks="masks", like=classifier, intensity=(0, 3000))
    whole = rotrbm.analysis.Drift()
    whole.add(assess(classifier, images, np.arange(len(images)))[1])
    assert len(images) > images.chunk_size and whole.agreement > 0
    assert judged[0].agreement == pytest.approx(whole.agreement, abs=1e-4)


def test_an_archive_and_its_masks_are_read_and_opened_once(there, monkeypatch):
    for name in ("images", "masks"):
        shutil.make_archive(name, "zip", name)
    scanned = []
    with_windows = catalog.Catalog.with_windows
    monkeypatch.setattr(
        catalog.Catalog, "with_windows", lambda self, *more: scanned.append(self) or with_windows(self, *more)
    )
    assert there("measure images.zip --masks masks.zip -o ours/m.csv") == 0
    assert len({entry.file.archive for entry in scanned[0].entries}) == 1
    assert run("measure", "images", "--masks", "masks", "-o", "alone/m.csv") == 0
    assert_same_files(Path("ours"), Path("alone"))


def test_a_workers_error_is_the_line_of_one_process(there, capsys):
    for path in sorted(Path("masks").iterdir())[2:]:
        path.unlink()
    command = "measure images --masks masks -o m.csv"
    assert run(*command.split()) == 1
    (expected,) = said(capsys)
    assert there(command) == 1
    assert said(capsys) == [expected] and expected.endswith(" with --skip-bad.")
    assert not Path("m.csv").exists()
    assert there(f"{command} --skip-bad") == 0
    assert sum(line.startswith("Skipped") for line in said(capsys)) == 4


def test_a_workers_warning_is_given_once_in_each_run(job, capsys):
    flawed = np.stack([IMAGES] * 3, axis=3)
    flawed[::10, ..., 0] = 0  # in colour, for a model of grey images
    np.save("images.npy", flawed)
    for _ in range(2):
        capsys.readouterr()
        assert job() == 0
        assert sum("and perhaps others" in line for line in said(capsys)) == 1


@pytest.mark.parametrize("fault", ["cannot see", "has rotrbm"])
def test_a_worker_that_is_set_up_otherwise_is_named(there, fault, monkeypatch, capsys):
    step = cluster.Step
    if fault == "cannot see":
        monkeypatch.setattr(cluster, "Step", lambda *given: step(*given[:2], [Path("absent").resolve()]))
    else:
        monkeypatch.setattr(cluster, "__version__", "0.0")
    assert there("measure images --masks masks --skip-bad") == 1
    (line,) = said(capsys)
    assert line.startswith("Error: A worker of --scheduler") and fault in line


def test_a_scan_resumes_in_another_process(there, client, monkeypatch):
    command = "predict nuclei.rotrbm images --masks masks -o p.csv"
    monkeypatch.setattr(imageset.ImageSet, "chunk_size", 1024)  # as it is in that process
    after_each_part(monkeypatch, interrupt_at(7))
    assert there(command) == 130 and not Path("p.csv").exists()
    words = [sys.executable, "-m", "rotrbm", *command.split(), "--scheduler", client.scheduler.address]
    lines = subprocess.run(words, capture_output=True, text=True, check=True).stderr
    assert "Checking files: resuming, with 6 of 6 parts done." in lines
    assert "Classifying: resuming, with 1 of 1 part done." in lines
    assert len(pd.read_csv("p.csv")) > 50 and not Path("p.csv.parts").exists()


@pytest.mark.parametrize("change", ["nothing", "image", "option"])
def test_segment_resumes_unless_something_changed(there, change, monkeypatch):
    written = after_each_part(monkeypatch, interrupt_at(2))
    for path in sorted(Path("images").iterdir())[3:]:
        path.unlink()
    assert there("segment images -o ours") == 130
    assert {path.parent.name for path in Path("ours").rglob("*") if path.is_file()} == {"segment.parts"}
    if change == "image":
        max(Path("images").iterdir()).touch()
    assert there("segment images -o ours" + " --diameter 20" * (change == "option")) == 0
    assert len(written) == (4 if change == "nothing" else 6)  # the last has the inputs' digests
    assert sorted(path.name for path in Path("ours").iterdir()) == [
        "fields.csv",
        "masks",
        "outlines",
        "run.json",
    ]


def test_a_scan_is_redone_if_a_linked_file_has_changed(there, monkeypatch, capsys):
    h5py = pytest.importorskip("h5py")
    with h5py.File("pixels.h5", "w") as file:
        file["data"] = np.ones((16, 16), np.uint8)
    with h5py.File("link.h5", "w") as file:
        file["data"] = h5py.ExternalLink("pixels.h5", "data")
    written = after_each_part(monkeypatch, interrupt_at(1, 2))
    assert there("measure link.h5 --skip-bad -o m.csv") == 130
    os.utime("pixels.h5")
    assert there("measure link.h5 --skip-bad -o m.csv") == 130
    assert "Checking files: resuming" not in capsys.readouterr().err and len(set(written)) == 2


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
    written = after_each_part(monkeypatch, interrupt_at(4, 16))
    assert (job() != 0, (tmp_path / "f.csv").exists()) == (True, False)
    assert job() == 0
    assert len(written) == len(set(written)) == 12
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

    monkeypatch.setattr(imageset.ImageSet, "chunk_size", 1)
    monkeypatch.chdir(tmp_path)
    write_image("images/a.png", np.random.default_rng(0).integers(0, 255, (40, 40), np.uint8))
    (tmp_path / "masks").mkdir()
    write_mask(8)
    source = "images", "--masks", "masks"
    assert run("fit", *source, "--model", "rbm", "--components", 5, "--epochs", 1, "-o", "m.rotrbm") == 0
    command = "features", "m.rotrbm", *source, "-o", output, "--scheduler", client.scheduler.address
    written = after_each_part(monkeypatch, interrupt_at(2))  # the scan's, and one of two rows
    assert run(*command) == 130
    write_mask(12)
    assert run(*command) == 0 and len(written) == 5
    assert run("features", "m.rotrbm", *source, "-o", "alone.csv") == 0
    assert pd.read_csv(output)["size"].tolist() == pd.read_csv("alone.csv")["size"].tolist()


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


# Last, since a worker that is started anew takes seconds to import.
def test_a_worker_that_is_killed_while_nuclei_are_found_is_survived(there, client, monkeypatch):
    victim = min(client.run(os.getpid).values())
    after_each_part(monkeypatch, lambda count: count == 1 and os.kill(victim, signal.SIGKILL))
    assert there("measure images --find 0 -o ours/m.csv") == 0
    assert victim not in client.run(os.getpid).values()
    assert run("measure", "images", "--find", "0", "-o", "alone/m.csv") == 0
    assert_same_files(Path("ours"), Path("alone"))
