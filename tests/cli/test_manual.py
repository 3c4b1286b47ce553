"""The manual's commands and code, run as the pages print them."""

import csv
import re
import shlex
from pathlib import Path

import matplotlib
import numpy as np
import pandas as pd
import pytest
from PIL import Image

DOCS = Path(__file__).parents[2] / "docs"


@pytest.fixture
def follow(run, capsys):
    def page(name, section=""):
        variables = {}
        printed, text = "", (DOCS / name).read_text("utf-8")
        if section:
            text = text.partition(section)[2].partition("\n## ")[0]
        for kind, code in re.findall(
            r"```(sh|python)\n(.*?)```",
            text,
            re.DOTALL,
        ):
            if kind == "python":
                exec(code, variables)
                printed += capsys.readouterr().out
                continue
            program, *arguments = shlex.split(code)
            result = run(*arguments)
            assert (program, result.status) == ("rotrbm", 0), result.err
            assert "Warning" not in result.err
            printed += result.out
        return printed

    return page


@pytest.mark.slow
@pytest.mark.filterwarnings("error::sklearn.exceptions.ConvergenceWarning")
def test_the_rbm_tutorial(follow):
    matplotlib.use("agg")
    printed = follow("tutorial-rbm.md")
    shares = re.findall(r"(\d+)% of the angles are right", printed)
    assert len(shares) == 2 and min(map(int, shares)) > 50  # one in eight is right by chance

    lines = re.findall(r"(\S+): γ = (\S+) at quarter turns, (\S+) between", printed)
    scores = {name: (float(quarter), float(between)) for name, quarter, between in lines}
    assert scores["RBM"] == pytest.approx((0.19, 0.16), abs=0.08)
    for name in ("ERI-RBM", "IRI-RBM"):
        assert scores[name][0] == 1 and scores[name][1] == pytest.approx(0.61, abs=0.08)
    assert Path("rbms.png").exists()


@pytest.mark.slow
def test_the_folder_tutorial(follow):
    assert "two/0.png,5,two/" in follow("tutorial-folder.md")
    with Path("predictions.csv").open() as table:
        unsorted = [row for row in csv.DictReader(table) if not row["label"]]
    digits = {"two": "2", "four": "4", "seven": "7"}
    assert len(unsorted) == 30
    assert np.mean([row["id"].split("-")[1] == digits[row["predicted"]] for row in unsorted]) > 0.8
    assert len(list(Path("upright").rglob("*.png"))) == 90


@pytest.mark.slow
def test_the_classifying_tutorial(follow):
    printed = follow("tutorial-classify.md")
    assert "not on the set" in printed and "95% interval" in printed
    with Path("counts.csv").open() as table:
        counts = list(csv.DictReader(table))
    assert [(row["group"], row["total"]) for row in counts] == [("dish-1", "105"), ("dish-2", "105")]
    assert all(abs(int(counts[0][f"n_{name}"]) - 35) <= 4 for name in ("two", "four", "seven"))
    with Path("audited/counts.csv").open() as table:
        audited = list(csv.DictReader(table))
    assert len(audited) == 3 and all(55 < int(row["low"]) <= 70 <= int(row["high"]) < 85 for row in audited)


@pytest.mark.slow
def test_the_mask_tutorial(follow):
    assert "```python" not in (DOCS / "tutorial-masks.md").read_text("utf-8")
    printed = follow("tutorial-masks.md")
    assert re.search(r"drug differs from control \(p = 0.00\d; 6 against 6 wells\)", printed)
    with Path("compared/differences.csv").open() as table:
        found = {
            row["measure"]: float(row["effect"])
            for row in csv.DictReader(table)
            if float(row["p_adjusted"]) < 0.05
        }
    assert found["area"] > 0 > found["solidity"] and "mean_0" not in found
    assert "B01_s1.png#obj7,1," in printed
    assert np.asarray(Image.open("upright/B01_s1_obj7.png")).max() > 1000
    painted, mask = (
        np.asarray(Image.open(name)) for name in ("clusters/B01_s1_labels.tif", "plate/masks/B01_s1.png")
    )
    assert np.array_equal(painted > 0, mask > 0)
    assert Path("clusters/B01_s1.png").exists()

    follow("library.md", "## Comparing groups")
    assert Path("profiles.csv").read_text().count("\n") == 13 and Path("comparison.html").exists()


@pytest.mark.slow
def test_the_plate_tutorial(follow):
    printed = follow("tutorial-plate.md")
    assert "inhibitor changes the cells with its dose" in printed and "1 out of focus (F06" in printed
    assert "No trend with the dose of analogue was found" in printed
    curves = pd.read_csv("results/curves.csv", index_col=["group", "measure"])
    assert 20 < curves.at[("inhibitor", "score"), "ec50"] < 45 and curves.loc["analogue", "ec50"].isna().all()
    assert pd.read_csv("results/quality.csv", index_col="measure").at["score", "z_prime"] > 0.6
    assert list(pd.read_csv("results/scores.csv"))[:6] == ["well", "score", "drug", "dose", "unit", "role"]
    assert "dose (nM)" in Path("results/dose-curves.svg").read_text("utf-8")

    assert "The controls are like those that the assay was made from." in printed
    curves = pd.read_csv("next-results/curves.csv", index_col=["group", "measure"])
    assert 20 < curves.at[("inhibitor", "score"), "ec50"] < 45


@pytest.mark.slow
def test_the_library_example(follow, run, folder):
    matplotlib.use("agg")
    Path("images").symlink_to(folder / "ell")
    follow("library.md", "## Analysis and plots")
    result = run("features", "model.rotrbm", "images", "-o", "f.csv")
    assert "outlier" in result.rows("f.csv")[0] and "holds no sample" not in result.err


@pytest.mark.slow
def test_the_slide_tutorial(follow):
    assert "1024 × 768, 2 levels" in follow("tutorial-slide.md")
    with Path("areas.csv").open(encoding="utf-8") as table:
        (row,) = csv.DictReader(table)
    # The simulated section has a third of each tissue, and covers about 65% of the slide.
    third = 0.65 * 1024 * 768 * 0.5**2 / 3
    assert row["area_unit"] == "µm²"
    for tissue in ("tumour", "stroma", "fat"):
        assert float(row[f"area_{tissue}"]) == pytest.approx(third, rel=0.2)
    assert Path("map/d.ome.png").exists() and Path("map/d.ome.geojson").exists()
