"""A run replaces only what ``run.json`` lists and nobody has changed, and never one of its inputs."""

import hashlib
import json
import shutil
from pathlib import Path

import numpy as np
import pytest
import tifffile
from objects.test_nuclei import fluorescent, nuclei

from rotrbm import InputError, open_images
from rotrbm._atomic import atomic_path
from rotrbm._runs import OutputFolder
from rotrbm.cli import _job
from rotrbm.images.fields import files_read
from rotrbm.io import write_image

QUICK = "--masks masks --model iri --epochs 1 --components 4"
OVERLAY = "overlay kinds.csv images --masks masks --column kind"
#: Each command, and one of its outputs.
COMMANDS = [
    ("segment images", "masks/a.tif"),
    (OVERLAY, "a.png"),
    (f"align images {QUICK}", "angles.csv"),
    pytest.param(f"explore images {QUICK}", "features.csv", marks=pytest.mark.slow),
    pytest.param(
        f"compare images {QUICK} --metadata map.csv --by drug",
        "images.csv",
        marks=pytest.mark.slow,
    ),
    pytest.param("demo --fields", "masks/B01_s1.png", marks=pytest.mark.slow),
]


def files(folder=""):
    return {path: path.read_bytes() for path in Path(folder).rglob("*") if path.is_file()}


def listed(folder):
    runs = json.loads(Path(folder, "run.json").read_text())["runs"]
    return {name: digest for run in runs.values() for name, digest in run["files"].items()}


def assert_refused(run, command, words):
    before = files()
    result = run(*command.split())
    assert result.status == 1 and words in result.err.splitlines()[-1]
    assert files() == before
    return result.err


@pytest.fixture
def here(run):
    for number, name in enumerate("abcd"):
        write_image(f"images/{name}.tif", np.rot90(fluorescent(nuclei()), number).astype(np.uint16))
        write_image(f"masks/{name}.png", np.rot90(nuclei(), number).astype(np.uint8))
    rows = [f"{name}.tif#obj{number},k{number % 2}\n" for name in "abcd" for number in range(1, 9)]
    Path("kinds.csv").write_text("id,kind\n" + "".join(rows))
    Path("map.csv").write_text("file,drug\na.tif,x\nb.tif,x\nc.tif,y\nd.tif,y\n")


@pytest.mark.parametrize(("command", "output"), COMMANDS)
def test_only_what_a_run_wrote_is_replaced(run, here, tmp_path, monkeypatch, command, output):
    assert run(*command.split(), "-o", tmp_path / "first").status == 0
    Path("first").rename("out")
    written = {path.relative_to("out").as_posix(): data for path, data in files("out").items()}
    assert tmp_path.name.encode() not in written.pop("run.json")
    assert listed("out") == {name: hashlib.sha256(data).hexdigest() for name, data in written.items()}

    mine = [write_image(f"out/{folder}/figure.png", np.eye(3, dtype=bool)) for folder in (".", "outlines")]
    assert run(*command.split(), "-o", "out").status == 0
    assert all(map(Path.exists, mine)) and set(listed("out")) == set(written)

    # Each refusal comes before the work.
    monkeypatch.delattr(_job.Job, "fitted")
    monkeypatch.delattr(OutputFolder, "writing")
    path = Path("out", output)
    path.write_bytes(path.read_bytes() + b"\0")
    assert_refused(run, f"{command} -o out", f"changed since rotrbm wrote it: {path}.")
    Path("out/run.json").unlink()
    assert_refused(run, f"{command} -o out", "results of an earlier release")


def test_a_folder_of_the_release_serves_once_the_message_is_followed(run, here):
    run(*OVERLAY.split(), "-o", "out")
    Path("out/run.json").unlink()
    assert_refused(run, f"{OVERLAY} -o out", "move or delete them once")
    for path in files("out"):
        path.unlink()
    Path("out/notes.txt").write_text("mine")
    assert [run(*OVERLAY.split(), "-o", "out").status for _ in range(2)] == [0, 0]
    assert Path("out/notes.txt").read_text() == "mine"


def test_an_overlay_spares_raw_images_and_its_own_inputs(run, here):
    write_image("other_channel/a.png", np.eye(3, dtype=bool))
    assert_refused(run, f"{OVERLAY} -o other_channel", "would replace other_channel/a.png")
    assert run(*OVERLAY.split(), "-o", "map").status == 0
    again = "overlay kinds.csv images/a.tif --masks map/a.geojson --column kind -o map"
    assert_refused(run, again, "map/a.geojson is an input")


def test_commands_share_a_folder_and_its_list_is_no_input(run, here):
    assert run("segment", "images", "-o", "out").status == 0
    for name in "bcd":
        Path(f"out/masks/{name}.tif").unlink()
    assert run(*OVERLAY.split(), "-o", "out").status == 0
    assert run("segment", "images/b.tif", "-o", "out").status == 0
    assert {"a.png", "masks/b.tif"} <= set(listed("out")) and not Path("out/masks/a.tif").exists()
    assert run(*OVERLAY.split(), "-o", "map").status == 0
    assert len(run("measure", "images", "--masks", "map").rows()) == 32


@pytest.mark.slow
def test_a_model_that_is_read_from_the_folder_stays_on_its_list(run, here):
    assert run("explore", "images", *QUICK.split(), "-o", "out").status == 0
    digest = listed("out")["model.rotrbm"]
    shutil.copy("out/model.rotrbm", "copy.rotrbm")
    assert run("explore", "copy.rotrbm", "images", "--masks", "masks", "-o", "out").status == 0
    assert hashlib.sha256(Path("out/model.rotrbm").read_bytes()).hexdigest() == digest
    assert listed("out")["model.rotrbm"] == digest


def test_no_output_file_is_one_of_the_files_in_an_input_folder(run, here):
    run(*OVERLAY.split(), "-o", "map")
    assert_refused(run, "fit images --masks map -o map/a.geojson", "is an input")
    write_image("linked.png", np.eye(30, dtype=bool))
    Path("images/e.png").symlink_to("../linked.png")
    assert_refused(run, "cluster images --picture linked.png", "linked.png is an input")
    assert [run("measure", "masks", "-o", "masks/m.csv").status for _ in range(2)] == [0, 0]


@pytest.mark.filterwarnings("ignore:Most cut-outs are blank")
def test_every_kind_of_input_is_known(run):
    for name in ("in/a_w1.tif", "in/a_w2.tif", "nuclei/a.tif", "cells/a.tif"):
        Path(name).parent.mkdir(exist_ok=True)
        tifffile.imwrite(name, nuclei().astype(np.uint8))
    Path("labels.csv").write_text("file,label\na.tif,x\n")
    Path("points.csv").write_text("x,y\n20,20\n")
    common = {"channel_files": "w1,w2", "labels": "labels.csv"}
    masked = open_images("in/a_w1.tif", masks="nuclei", cell_masks="cells", **common)
    pointed = open_images("in", points="points.csv", box=8, **common)
    found = {path.resolve() for images in (masked, pointed) for path in files_read(images)}
    assert found == {path.resolve() for path in files()}


def write(folder, text, meanwhile=lambda: None):
    with OutputFolder(folder, "test", [folder / "a"]).writing():
        with atomic_path(folder / "a") as temporary:
            temporary.write_text(text)
        meanwhile()


def test_an_edit_during_the_work_is_kept(tmp_path):
    write(tmp_path, "first")
    with pytest.raises(InputError, match="was changed"):
        write(tmp_path, "second", lambda: (tmp_path / "a").write_text("corrected"))
    assert (tmp_path / "a").read_text() == "corrected"


@pytest.mark.parametrize(
    "text",
    [
        "",
        "[1]",
        '{"runs": {}}',
        '{"format": "rotrbm run 1", "runs": {"test": {"files": {"../b": ""}}}}',
    ],
)
def test_another_programs_run_json_is_kept(tmp_path, text):
    (tmp_path / "run.json").write_text(text)
    with pytest.raises(InputError, match="not a list of outputs"):
        write(tmp_path, "first")
    assert [path.read_text() for path in tmp_path.iterdir()] == [text]
