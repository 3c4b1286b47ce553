import os
import shutil
import signal
import subprocess
import sys
import time
from pathlib import Path

import numpy as np
import pytest

import rotrbm
from rotrbm import analysis
from rotrbm.cli import COMMANDS, _image_job
from rotrbm.estimators import MODELS
from rotrbm.images import imageset
from rotrbm.io import write_image


def files():
    return {path: path.read_bytes() for path in Path().rglob("*") if path.is_file()}


@pytest.fixture
def here(run, folder, model):
    shutil.copytree(folder / "ell", "in")
    shutil.copy(model, "m.rotrbm")
    Path("labels.csv").write_text("file,label\n00.png,a\n")
    Path("labels.ids.csv").write_text("file,label\n00.png,a\n")


@pytest.mark.parametrize(
    ("command", "words"),
    [
        ("fit in -o x --epochs 3", "--epochs does not apply to --model encoder"),
        ("fit in -o x --paper", "--paper does not apply"),
        ("fit in -o x --checkpoint c", "--checkpoint does not apply"),
        ("fit in -o x --model iri --no-centre", "--no-centre does not apply to --model iri, only to encoder"),
        ("fit in -o x --model rbm --rotations 4", "--rotations does not apply"),
        ("fit in -o x --model dominant --reflections", "--reflections does not apply"),
        ("fit in -o x --model iri --polarity up", "--polarity takes one of"),
        ("fit in -o x --model iri --checkpoint x", "cannot both be x"),
        ("cluster in --model m.rotrbm", "a model file goes before IMAGES"),
        ("cluster m.rotrbm in --reflections", "--reflections is for fitting"),
        ("cluster in/00.png in/01.png in/02.png", "give the folder"),
        ("features in m.rotrbm -o f.csv", "give MODEL, then IMAGES"),
        ("features labels.csv in -o f.csv", "not a rotrbm model"),
        ("align in -o up --model rbm", "gives no angles"),
        ("fit in -o in", "is a folder"),
        ("fit in -o labels.csv/x", "labels.csv is a file"),
        ("features m.rotrbm in -o f.xlsx", "end the name in"),
        ("cluster in -o f.npy", "must end in .csv or .parquet"),
        ("cluster in --picture f.doc", "must end in .png"),
        ("fit in -o in/00.png", "would mix with the input images"),
        ("fit in/00.png -o in/00.png", "would be overwritten"),
        ("features m.rotrbm in --labels labels.csv -o labels.csv", "would be overwritten"),
        ("features m.rotrbm in --labels labels.ids.csv -o labels.npy", "would be overwritten"),
        ("search m.rotrbm in/01.png -q in/00.png --picture in/00.png", "would be overwritten"),
        ("align m.rotrbm in -o in/up", "would mix with the input images"),
        ("measure in --masks a --masks b", "--masks is given twice"),
        ("measure in --masks a --min-area=9 --min-area 1", "--min-area is given twice"),
        ("fit in -o x --output y", "--output is given twice"),
        ("fit in -o x --grey --no-grey", "--no-grey is given twice"),
        ("align m.rotrbm in -o up -k 2", "give both, or neither"),
        ("measure in --framing whole", "--framing takes one of"),
        ("measure in --masks in --framing frame", "leave it out"),
        ("measure in --labels labels.csv -o labels.csv", "would be overwritten"),
        ("overlay labels.csv in -c label -o out", "Give the --masks, --find, --points or --tiles"),
        ("overlay in labels.csv -c label -o out --masks in", "give the TABLE first"),
        ("overlay labels.csv in -c label -o in --masks in", "would mix with the input images"),
    ],
)
def test_bad_options_are_refused_before_any_image_is_read(run, here, monkeypatch, command, words):
    monkeypatch.delattr(_image_job, "open_images")
    before, result = files(), run(*command.split())
    assert (result.status, result.out, len(result.err.splitlines())) == (1, "", 1)
    assert words in result.err
    assert files() == before


@pytest.mark.parametrize(
    ("command", "words"),
    [
        ("fit nowhere -o x", "nowhere does not exist"),
        ("explore in/00.png -o x", "give --masks or --points"),
        ("features m.rotrbm in --size 20 -o f.csv", "differs from the training images"),
        ("cluster in -k 17", "more than the 16 images"),
        ("search in -q missing.png", "ids look like 00.png"),
        ("evaluate in", "has no labels"),
        ("evaluate in --labels labels.csv", "Label more images"),
        ("align m.rotrbm in/00.png -o in", "would be overwritten"),
    ],
)
def test_bad_input_is_refused_before_fitting(run, here, command, words):
    before, result = files(), run(*command.split())
    assert result.status == 1 and words in result.err.splitlines()[-1]
    assert "Learning" not in result.err
    assert files() == before


def test_a_broken_file_is_named_or_skipped_on_one_line(run, here):
    Path("in/bad\n\x1b[2J.png").write_bytes(b"not a picture")
    result = run("features", "m.rotrbm", "in", "-o", "f.csv")
    assert result.status == 1 and not Path("f.csv").exists()
    assert result.err.splitlines()[-1].startswith(r"Error: bad\n\x1b[2J.png")
    result = run("features", "m.rotrbm", "in", "-o", "f.csv", "--skip-bad")
    assert len(result.rows("f.csv")) == 16
    assert r"Skipped bad\n\x1b[2J.png: " in result.err


def test_a_warning_is_one_line(run, here):
    next(Path("in").rglob("*.png")).with_suffix(".heic").touch()  # an original beside its export
    lines = run("features", "m.rotrbm", "in", "-o", "f.csv").err.splitlines()
    assert lines[0].startswith("Warning: Left out") and lines[1].startswith("Checking files")


def test_reader_options_reach_the_reader(run):
    pixels = np.random.default_rng(0).integers(0, 900, (2, 40, 40)).astype(np.uint16)
    np.savez("field.npz", signal=pixels, other=pixels)
    Path("spots.csv").write_text("x,y,kind,note\n10,10,a,p\n20,25,b,q\n")
    options = (
        "--key signal --axes CYX --grey --points spots.csv --box 12 --intensity 0 1000 --label-column kind"
    )
    result = run("fit", "field.npz", "-o", "m.rotrbm", "--model", "rbm", "--epochs", 1, *options.split())
    assert "Found 2 images in field.npz, with 2 different labels" in result.err
    assert "12 px boxes, read in grey at 12 × 12 px, with values 0 to 1000" in result.err


def test_a_missing_extra_and_a_full_disk_get_one_line(run, here, monkeypatch):
    monkeypatch.setitem(sys.modules, "pyarrow.parquet", None)
    assert "[formats]" in run("features", "m.rotrbm", "in", "-o", "f.parquet").err

    def full(descriptor):
        raise OSError(28, "No space left on device")

    monkeypatch.setattr(os, "fsync", full)
    result = run("features", "m.rotrbm", "in", "-o", "f.csv")
    assert (result.status, result.err.splitlines()[-1]) == (1, "Error: f.csv: No space left on device.")


@pytest.mark.parametrize("number", [signal.SIGINT, signal.SIGTERM])
def test_an_interrupt_leaves_the_old_file_whole(run, here, monkeypatch, number):
    tabulate = analysis.tabulate

    def interrupted(model, stack, rows):
        if rows[0]:
            assert list(Path().glob(".part-*"))
            signal.raise_signal(number)
        return tabulate(model, stack, rows)

    monkeypatch.setattr(imageset, "_MOST_ROWS", 8)
    monkeypatch.setattr(analysis, "tabulate", interrupted)
    Path("f.csv").write_text("old")
    before = files()
    # A test run in the background starts with Ctrl-C ignored.
    previous = signal.signal(signal.SIGINT, signal.default_int_handler)
    try:
        assert run("features", "m.rotrbm", "in", "-o", "f.csv").status == 128 + number
    finally:
        signal.signal(signal.SIGINT, previous)
    assert files() == before


@pytest.mark.slow
def test_a_killed_fit_resumes(run):
    for n, image in enumerate(np.random.default_rng(0).integers(0, 255, (30, 8, 8), np.uint8)):
        write_image(f"in/{n}.png", image)
    command = ["fit", "in", "--model", "iri", "--components", "8", "--epochs", "400", "-o"]
    checkpoint = Path("m.rotrbm.checkpoint")
    with subprocess.Popen(
        [sys.executable, "-m", "rotrbm", *command, "m.rotrbm"], stderr=subprocess.PIPE
    ) as fit:
        while not checkpoint.exists() and fit.poll() is None:
            time.sleep(0.005)
        fit.kill()
    assert checkpoint.exists() and not Path("m.rotrbm").exists()

    err = run(*command, "m.rotrbm").err
    assert "Resuming from" in err and "Training: 400/400" not in err
    assert not checkpoint.exists()
    run(*command, "unbroken.rotrbm")
    resumed, unbroken = (rotrbm.load(name).components_ for name in ("m.rotrbm", "unbroken.rotrbm"))
    np.testing.assert_allclose(resumed, unbroken, atol=1e-5)


def test_help_loads_no_heavy_library():
    script = """
import contextlib, sys
from rotrbm.cli import COMMANDS, main
for command in [[], *([each.__name__] for group in COMMANDS.values() for each in group)]:
    with contextlib.suppress(SystemExit):
        main([*command, "--help"])
print("loaded:", sorted({"sklearn", "torch", "matplotlib", "scipy", "numba", "pandas"} & set(sys.modules)))
"""
    out = subprocess.run([sys.executable, "-X", "utf8", "-c", script], capture_output=True, check=True).stdout
    assert out.count(b"Usage:") == 1 + sum(map(len, COMMANDS.values()))
    assert (
        out.index(b"Everyday commands") < out.index(b"Features and models") < out.index(b"The papers' RBMs")
    )
    assert all(name.encode() in out for name in MODELS)
    assert out.strip().endswith(b"loaded: []")


@pytest.mark.parametrize(
    ("command", "step"), [("explore", "report.write_report"), ("align", "analysis.upright")]
)
def test_an_interrupted_command_changes_none_of_its_outputs(run, here, monkeypatch, command, step):
    def interrupt_once_something_is_written(*arguments, real=analysis.upright, **options):
        if command == "explore" or len(list(Path("out").glob(".part-*.png"))) == 3:
            raise KeyboardInterrupt
        return real(*arguments, **options)

    options = "-o", "out", "--model", "iri", "--epochs", 1, "--components", 4
    assert run(command, "in", *options, "--seed", 1).status == 0
    before = files()
    Path("out/.part-0123456789ab.csv").write_text("what a killed run left")
    monkeypatch.setattr(f"rotrbm.{step}", interrupt_once_something_is_written)
    result = run(command, "in", *options)
    assert (result.status, "Wrote" in result.err) == (130, False)
    assert files() == before
