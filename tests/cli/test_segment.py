"""``rotrbm segment``."""

from pathlib import Path

import numpy as np
import tifffile
from objects.test_nuclei import fluorescent, nuclei, stained
from PIL import Image

from rotrbm.io import write_image


def test_its_masks_give_the_objects_that_find_gives(run):
    dna = fluorescent(nuclei())
    Path("images").mkdir()
    pages = np.stack([[dna // 2, dna], [0 * dna, 0 * dna + 100], [dna // 2, dna[::-1]]])
    tifffile.imwrite("images/stack.tif", pages, imagej=True, metadata={"axes": "TCYX"})
    tifffile.imwrite("images/one 1.5.tif", pages[0], imagej=True, metadata={"axes": "CYX"})
    names = "--channel-names", "GFP,DNA"
    assert "--find: GFP, DNA" in run("segment", "images", *names, "-o", "out").err
    assert "'DAPI'" in run("segment", "images", *names, "--find", "DAPI", "-o", "out").err
    assert not list(Path().glob("out/*/*"))

    result = run("segment", "images", *names, "--find", "DNA", "-o", "out")
    assert "24 objects in 4 fields" in result.err and "No nucleus was found in 1 field" in result.err
    assert [row["objects"] for row in result.rows("out/fields.csv")] == ["8", "8", "0", "8"]
    assert len(list(Path("out/outlines").iterdir())) == 4
    from_masks = run("measure", "images", *names, "--masks", "out/masks").rows()
    assert len(from_masks) == 24 and from_masks == run("measure", "images", *names, "--find", "DNA").rows()


def test_a_second_run_leaves_nothing_of_the_first_and_other_masks_are_safe(run):
    write_image("first/a.png", stained(nuclei()))
    write_image("second/slide/b.png", stained(nuclei()))
    for folder in ("first", "second"):
        assert run("segment", folder, "-o", "out").status == 0
    written = sorted(path.as_posix() for path in Path("out").rglob("*.*") if path.name != "run.json")
    assert written == ["out/fields.csv", "out/masks/slide/b.tif", "out/outlines/slide/b.png"]
    assert np.all(np.asarray(Image.open(written[2])) == (0, 150, 40), axis=2).sum() > 1000

    corrected = write_image("out/masks/slide/b.tif", nuclei().astype(np.uint16)).read_bytes()
    result = run("segment", "second", "-o", "out")
    assert result.status == 1 and "changed since rotrbm wrote it" in result.err
    assert Path("out/masks/slide/b.tif").read_bytes() == corrected


def test_bright_field_is_sent_to_cellpose(run):
    write_image("images/a.png", stained(nuclei())[..., 1])
    result = run("segment", "images", "-o", "out")
    assert "Cellpose" in result.err and "bright field" in result.rows("out/fields.csv")[0]["doubt"]
    refused = run("measure", "images", "--find", "0")
    assert refused.status == 1 and "Cellpose" in refused.err


def test_explore_leaves_no_other_model_beside_its_report(run, folder, model):
    Path("out").mkdir()
    Path("out/model.rotrbm").write_bytes(b"an earlier model")
    result = run("explore", model, folder, "-o", "out")
    assert result.status == 1 and "another model" in result.err
