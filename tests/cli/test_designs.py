"""Experiments whose design would mislead a plain test, from the small inputs in ROTRBM_DATA/faults."""

import re
from pathlib import Path

import pandas as pd
import pytest

pytestmark = pytest.mark.slow

CONTROLS = "--control DMSO --positive reference"


@pytest.fixture
def said(run, real_data, tmp_path):
    def command(name, words):
        folder = real_data("faults") / name
        result = run(
            *(folder / word if (folder / word).exists() and word != "." else word for word in words.split())
        )
        assert result.status == 0, result.err
        return result.out + result.err

    return command


@pytest.fixture
def compared(said):
    return lambda name, words: said(name, f"compare images --find 0 --metadata platemap.csv -o out {words}")


def test_the_planes_of_a_stack_are_no_replicates(said):
    verdict = said("stack-planes", "compare images --find 0 --metadata map.csv --by treatment -o out")
    assert "too few stacks to tell" in verdict and "2 against 2" in verdict
    report = said("stack-planes", "train images --find 0 -o c.rotrbm")
    assert 25 < float(re.search(r"by group: ([\d.]+)%", report)[1]) < 70


def test_two_outlines_of_a_class_show_nothing(said):
    report = said("one-slide", "train slide --tiles 24 --masks slide -o t.rotrbm")
    assert "The images of one outline stay in one fold." in report
    assert "2 outlines of a class cannot show that the classes differ" in report


def test_an_edge_effect_is_no_drug(compared):
    verdict = compared("edge-effect", "--by drug --control DMSO")
    assert "No difference was found between the groups" in verdict and "show an edge effect" in verdict


def test_each_cell_line_has_its_own_controls(compared):
    verdict = compared("two-cell-lines", "--by drug,line --control drug=DMSO")
    for line in ("large", "small"):
        assert f"No difference was found between inert / {line} and DMSO / {line}" in verdict


def test_a_turned_plate_is_named_and_left_out(compared):
    assert "plate3 has failed: its controls are swapped" in compared("turned-plate", f"--by drug {CONTROLS}")
    assert 'role="alert">The plate plate3 has failed' in Path("out/report.html").read_text("utf-8")
    scores = pd.read_csv("out/scores.csv")
    assert scores.loc[scores["plate"] == "plate3", "score"].isna().all()
    assert scores.loc[scores["drug"] == "active", "score"].mean() == pytest.approx(1, abs=0.05)


def test_units_may_stand_under_the_dose_s_own_heading(compared):
    compared("unit-heading", f"--by drug --dose conc {CONTROLS}")
    curve = pd.read_csv("out/curves.csv").set_index("measure").loc["area"]
    assert curve["unit"] == "nM" and curve["ec50"] == pytest.approx(300, rel=0.2)


def test_a_response_that_turns_back_is_active(compared):
    verdict = compared("bell-curve", f"--by drug --dose dose {CONTROLS}")
    assert "active, but not monotone" in verdict and "No trend" not in verdict
    assert pd.read_csv("out/curves.csv").set_index("measure")["ec50"]["score"] == pytest.approx(10, rel=0.2)


def test_crowding_is_no_phenotype(said):
    words = "compare images --find 0 --metadata map.csv --by seeding --control sparse -o out"
    findings = re.findall(r"^  ([^:]+): .* against ", said("density-only", words), re.MULTILINE)
    assert findings == ["cells per field"]
