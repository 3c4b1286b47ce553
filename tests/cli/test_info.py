"""``rotrbm info``."""

import re
from pathlib import Path

import numpy as np
import pytest
import tifffile

from rotrbm.formats import Field
from rotrbm.io import take_inventory, write_image

PIXELS = np.random.default_rng(0).integers(0, 4096, (3, 2, 20, 30), np.uint16)


def cells(line):
    return re.split(r"\s{2,}", line)


def test_info_describes_a_plate_without_decoding_it(run, monkeypatch):
    Path("plate").mkdir()
    metadata = {
        "axes": "ZCYX",
        "Channel": {"Name": ["DAPI", "GFP"]},
        "PhysicalSizeX": 0.5,
        "PhysicalSizeY": 0.5,
    }
    for name in ("A01_s1", "A01_s2", "B03_s1"):
        tifffile.imwrite(f"plate/{name}.ome.tif", PIXELS, metadata=metadata)
    write_image("plate/A01_s1_masks.png", PIXELS[0, 0])
    for name in ("notes.txt", "C05_s1.png", "C06_s1.dm3"):
        Path("plate", name).touch()
    monkeypatch.setattr(Field, "read", lambda *given: pytest.fail("A file was decoded."))
    result = run("info", "plate")
    lines = result.out.splitlines()
    assert (result.status, lines[0]) == (0, "plate: 9 images in 3 files")
    assert dict(zip(cells(lines[2]), cells(lines[3]), strict=True)) == {
        "files": "3",
        "images": "9",
        "format": "tif",
        "size": "30 × 20",
        "pages": "3 z",
        "channels": "DAPI, GFP",
        "depth": "uint16",
        "pixel size": "0.5 µm",
        "example": "A01_s1.ome.tif",
    }
    for words in (
        "Wells: 2 (A01 to B03), on 1 plate.",
        "Because its name is not that of an image: notes.txt",
        "beside it: A01_s1_masks.png",
        "C05_s1.png cannot be read (it is empty)",
        "C06_s1.dm3 is in a format that rotrbm does not read",
    ):
        assert words in result.out
    assert run("info", "plate", "--project", "max").out.startswith("plate: 3 images in 3 files")


def test_info_says_what_to_pass_and_what_the_options_give(run):
    for channel in (1, 2):
        write_image(f"in/a_w{channel}.png", PIXELS[0, channel - 1])
    asked = run("info", "in")
    assert asked.status == 0 and re.search(r"would stop at:\n.*--channel-files w1,w2", asked.out)
    joined = run("info", "in", "--channel-files", "w1,w2", "--tiles", "10").out
    assert "w1, w2" in joined and "These options give 6 images." in joined and "would stop" not in joined


def test_long_lists_are_cut_short_unless_all_is_asked_for(run):
    Path("in").mkdir()
    for number in range(15):
        Path(f"in/broken-{number:02}.png").touch()
    assert "and 3 more, which --all shows" in run("info", "in").out
    assert "broken-14.png" in run("info", "in", "--all").out


def test_the_library_takes_the_same_inventory(folder):
    kinds = take_inventory(folder).kinds()
    assert kinds[["files", "format", "size"]].to_numpy().tolist() == [[48, "png", "64 × 64"]]
