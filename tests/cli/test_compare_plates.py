"""``rotrbm compare`` on plates of fields: empty wells, several plates, classes, flags and figures."""

import re
from pathlib import Path
from xml.etree import ElementTree

import numpy as np
import pandas as pd
import pytest
from PIL import Image
from report.browsers import browser, expect, visit  # noqa: F401
from scipy import ndimage

from rotrbm.io import write_image

pytestmark = pytest.mark.slow

QUICK = "--model", "rbm", "--components", 8, "--epochs", 1, "-k", 2


def write_field(name, count=6, radius=5, blur=0.5, gain=1):
    """A field of round nuclei and its mask."""
    rng = np.random.default_rng(list(name.encode()))
    y, x = np.mgrid[:48, :72]
    mask = np.zeros(y.shape, np.uint8)
    for number in range(count):
        row, column = divmod(number, 3)
        mask[np.hypot(y - 12 - 24 * row, x - 12 - 24 * column) < radius + rng.uniform(-1, 1)] = number + 1
    image = gain * ndimage.gaussian_filter(150.0 * (mask > 0), blur) + rng.normal(20, 2, y.shape)
    write_image(f"images/{name}.png", image.clip(0, 255).astype(np.uint8))
    write_image(f"masks/{name}.png", mask)


def write_map(columns, drug="drug"):
    rows = [f"{row}0{k},{name}" for row, name in (("B", "control"), ("C", drug)) for k in columns]
    Path("plate.csv").write_text("\n".join(["well,treatment", *rows]), "utf-8")


@pytest.fixture
def compare(run):
    def command(*options, model=None):
        paths = ("images", *QUICK) if model is None else (model, "images", "-k", 2)
        table = "--metadata", "plate.csv", "--by", "treatment", "--control", "control"
        result = run("compare", *paths, "--masks", "masks", *table, "-o", "out", *options)
        others = result.err.replace("Warning: After only", "")  # the quick model rightly says that it is one
        assert result.status == 0 and "Warning" not in others, result.err
        return result.out

    return command


@pytest.mark.parametrize("survivors", [6, 0])
def test_empty_fields_and_wells_count_as_zero(compare, survivors):
    write_map(range(2, 7))
    for well in pd.read_csv("plate.csv")["well"]:
        for site, count in enumerate([6, 6, 6] if well < "C" else [survivors, 0, 0], 1):
            write_field(f"{well}_s{site}", count)
    printed = compare()
    assert printed.startswith("drug differs from control") and "5 against 5 wells" in printed
    assert (
        pd.read_csv("out/profiles.csv")["Cells_objects_per_field"].tolist() == [6] * 5 + [survivors / 3] * 5
    )
    assert pd.read_csv("out/differences.csv", index_col=0).at["objects_per_field", "p"] == pytest.approx(
        2 / 252
    )
    assert (pd.read_csv("out/fields.csv")["flag"] == "empty").sum() == (10 if survivors else 15)


def test_one_map_serves_two_plates_whose_wells_stay_apart(compare, visit):  # noqa: F811
    write_map(range(2, 5))
    for plate, gain in (("plate1", 1), ("plate2", 0.6)):
        for well in pd.read_csv("plate.csv")["well"]:
            write_field(f"{plate}/{well}", radius=5 if well < "C" else 8, gain=gain)
    assert re.match(r"drug differs from control \(p = 0.005; 6 against 6 wells\)", compare())
    assert pd.read_csv("out/heatmap.csv")["plate"].value_counts().to_dict() == {"plate1": 6, "plate2": 6}
    page = visit(Path("out/report.html").resolve().as_uri())
    for plate in ("plate2", "plate1"):
        page.click(f"#sheet .caption:has-text('{plate}')")
        page.locator("#plate .well").last.click()
        expect(page.locator("#field-note")).to_have_text(f"{plate}/C04.png")


def test_the_fields_of_three_like_wells_against_three_show_nothing(compare):
    rows = ["image,well,treatment"]
    for k in range(36):
        write_field(f"field{k}", gain=0.6 + 0.1 * (k // 6))
        rows.append(f"field{k}.png,{'BC'[k // 18]}0{k // 6 + 1},{('control', 'drug')[k // 18]}")
    Path("plate.csv").write_text("\n".join(rows))
    assert compare().startswith("There are too few wells")


def test_flags_figures_and_what_an_earlier_run_left(compare, visit):  # noqa: F811
    name = "$5 of 薬 <b>" + "with a very long name " * 6
    write_map(range(2, 8), drug=name)
    faults = {"B03": {"blur": 3}, "C04": {"gain": 2}, "C05": {"count": 0}}
    for well in pd.read_csv("plate.csv")["well"]:
        write_field(f"{well}_s1", radius=5 if well < "C" else 8, **faults.get(well, {}))
    assert "1 out of focus (B03_s1.png)" in compare("--positive", name)
    flags = pd.read_csv("out/fields.csv", index_col="replicate")["flag"].dropna()
    assert flags.to_dict() == {"B03": "out of focus", "C04": "saturated", "C05": "empty"}
    assert list(pd.read_csv("out/scores.csv")) == ["well", "score", "treatment", "z", "hit", "rank", "q"]
    assert list(pd.read_csv("out/quality.csv")) == ["measure", "z_prime", "low", "high"]

    assert "px²" in compare()
    assert not Path("out/quality.csv").exists()
    for figure, words in (("heatmap", {"C", "7"}), ("dots", {"B02", "C07"})):
        assert words <= {text.strip() for text in ElementTree.parse(f"out/{figure}.svg").getroot().itertext()}
        assert Image.open(f"out/{figure}.png").width > 1000 and len(pd.read_csv(f"out/{figure}.csv")) == 12
    page = visit(Path("out/report.html").resolve().as_uri(), width=380)
    assert page.evaluate("document.documentElement.scrollWidth") == 380 and page.locator("b").count() == 0
    assert page.locator("#dots img").evaluate("one => one.naturalWidth") > 0
    expect(page.locator("#plate .flagged")).to_have_count(3)
    expect(page.locator("#flags td")).to_have_count(3)


def test_a_classifier_s_classes_are_compared(compare, run):
    write_map(range(2, 7))
    wells = pd.read_csv("plate.csv")["well"]
    for well in wells:
        write_field(f"{well}_s1", radius=5 if well < "C" else 8)
    labels = [f"{well}_s1.png,{'small' if well < 'C' else 'very_large'}" for well in wells]
    Path("labels.csv").write_text("\n".join(["image,label", *labels]))
    assert run("train", "images", "--masks", "masks", "--labels", "labels.csv", "-o", "c.rotrbm").status == 0
    assert "share in class very_large: 100.0% against 0.0%" in compare(model="c.rotrbm")
    assert pd.read_csv("out/profiles.csv")["Cells_class_small"].tolist() == [1] * 5 + [0] * 5
    assert set(pd.read_csv("out/images.csv")["predicted"]) == {"small", "very_large"}
