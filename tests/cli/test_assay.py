"""An assay scores a later plate without a fit, and says when the controls have drifted."""

import json
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from scipy import ndimage

import rotrbm
from rotrbm import analysis
from rotrbm.io import write_image

pytestmark = pytest.mark.slow

DOSES = (1, 3, 10, 30, 100, 300)
EC50 = 20
DESIGN = {"by": "drug", "dose": "dose", "control": "role=negative", "positive": "role=positive"}
OPTIONS = [word for name, value in DESIGN.items() for word in (f"--{name}", value)]


def write_plate(folder, seed, gain=1.0, response=1.0, positives=True):
    """A drug gives nuclei a bright core. Each field also has a speck, which ``min_area`` leaves out."""
    rng = np.random.default_rng(seed)
    wells = [("DMSO", 0, "negative")] * 6 + [("drug", dose, "sample") for dose in DOSES] * 2
    wells += [("reference", 1000, "positive")] * 4 * positives
    names = [f"{row}{column:02}" for row in "BCDE" for column in range(2, 8)]
    table = pd.DataFrame(wells, columns=["drug", "dose", "role"])
    table.insert(0, "well", rng.permutation(names)[: len(table)])
    y, x = np.mgrid[:66, :80]
    for well, _, dose, _ in table.itertuples(index=False):
        mask = np.zeros(y.shape, np.uint8)
        image = np.zeros(y.shape)
        for number in range(12):
            distance = np.hypot(y - 10 - 20 * (number // 4), x - 10 - 20 * (number % 4))
            inside = distance < rng.uniform(5, 6.5)
            mask[inside] = number + 1
            effect = response * dose / (dose + EC50) + rng.normal(0, 0.15)
            image += rng.normal(90, 6) * inside + 100 * effect * (distance < 2.5)
        mask[63:65, 40:42] = 13
        image = gain * ndimage.gaussian_filter(image, 0.6) + rng.normal(15, 2, y.shape)
        write_image(folder / "images" / f"{well}.png", image.clip(0, 255).astype(np.uint8))
        write_image(folder / "masks" / f"{well}.png", mask)
    table.to_csv(folder / "map.csv", index=False)
    return folder


def later(assay, plate, **design):
    images = rotrbm.read_images(plate / "images", masks=plate / "masks", like=assay)
    return analysis.compare(assay, images, plate / "map.csv", **design)


def ec50_of(result):
    return result.curves.set_index(["group", "measure"]).loc[("drug", "score"), "ec50"]


@pytest.fixture(scope="module")
def first(tmp_path_factory):
    plate = write_plate(tmp_path_factory.mktemp("first"), seed=0)
    images = rotrbm.read_images(plate / "images", masks=plate / "masks", min_area=10)
    model = rotrbm.InvariantEncoder(48, random_state=0)
    result = analysis.compare(model, images, plate / "map.csv", **DESIGN, n_clusters=2)
    result.assay.save(plate / "assay.rotrbm")
    return plate, result


@pytest.fixture
def assay(first):
    return rotrbm.load(first[0] / "assay.rotrbm")


def test_a_later_plate_is_read_and_scored_alike_without_a_fit(first, assay, tmp_path, monkeypatch):
    monkeypatch.delattr("rotrbm.analysis.comparing.scoring._Controls")
    monkeypatch.delattr("rotrbm.analysis.comparing.comparison.InvariantClustering")
    monkeypatch.setattr(rotrbm.InvariantEncoder, "fit", None)
    plate = write_plate(tmp_path, seed=1)
    result = later(assay, plate)
    assert len(result.images) == 22 * 12
    assert ec50_of(result) == pytest.approx(ec50_of(first[1]), rel=0.3)
    scores = result.scores.groupby("role")["score"].mean()
    assert scores["negative"] == pytest.approx(0, abs=1e-6)
    assert scores["positive"] == pytest.approx(1, abs=0.1)
    assert "The controls are like those" in result.verdict and "drift" not in result.verdict
    pd.testing.assert_frame_equal(result.scores, later(first[1].assay, plate).scores)


def test_an_assay_does_not_match_colours_unasked(assay):
    assert rotrbm.io.Settings.from_dict(assay.reading_).match_colours is False


def test_a_well_s_score_does_not_depend_on_the_positive_controls(assay, tmp_path):
    plate = write_plate(tmp_path, seed=1)
    whole = later(assay, plate).scores.set_index("well")["score"]
    table = pd.read_csv(plate / "map.csv")
    for well in table.loc[table["role"] == "positive", "well"]:
        for kind in ("images", "masks"):
            (plate / kind / f"{well}.png").unlink()
    table[table["role"] != "positive"].to_csv(plate / "map.csv", index=False)
    with pytest.raises(rotrbm.InputError, match=r"The assay gave .*role=positive.*--by"):
        later(assay, plate)
    rest = later(assay, plate, by="drug", dose="dose").scores.set_index("well")["score"]
    np.testing.assert_allclose(rest, whole[rest.index], atol=1e-3)


@pytest.mark.filterwarnings("ignore:Most of these images are unlike")
@pytest.mark.parametrize(
    ("change", "sign"),
    [({"gain": 0.5}, "in the negative controls"), ({"response": 0.5}, "the positive controls score 0.")],
)
def test_controls_that_have_drifted_are_named_first(assay, tmp_path, change, sign):
    verdict = later(assay, write_plate(tmp_path, seed=2, **change)).verdict
    line = next(line for line in verdict.split("\n\n")[:2] if "have drifted" in line)
    assert sign in line


def test_failed_controls_leave_no_discriminant(assay, tmp_path):
    plate = write_plate(tmp_path, seed=3, response=0)
    images = rotrbm.read_images(plate / "images", masks=plate / "masks", like=assay)
    assert not analysis.compare(assay.model_, images, plate / "map.csv", **DESIGN, n_clusters=2).assay.scores


def test_the_command_saves_an_assay_and_takes_it(first, run):
    plate, _ = first
    first[1].assay.model_.save("model.rotrbm")
    inputs = plate / "images", "--masks", plate / "masks", "--metadata", plate / "map.csv"
    assert "--by" in run("compare", "model.rotrbm", *inputs, "-o", "out").err
    made = run("compare", "model.rotrbm", *inputs, *OPTIONS, "--min-area", 10, "-k", 2, "-o", "out")
    assert made.status == 0, made.err
    described = run("info", "out/assay.rotrbm").out
    assert "scores from the control role=negative" in described and "rotrbm compare" in described
    assert str(plate) not in described

    write_plate(Path("next"), seed=1)
    inputs = "next/images", "--masks", "next/masks", "--metadata", "next/map.csv"
    assert "makes no clusters" in run("compare", "out/assay.rotrbm", *inputs, "-k", 2, "-o", "out").err
    kept = Path("out/assay.rotrbm").read_bytes()
    scored = run("compare", "out/assay.rotrbm", *inputs, "-o", "out")
    assert scored.status == 0 and "As in the assay: --by drug" in scored.err, scored.err
    assert Path("out/assay.rotrbm").read_bytes() == kept
    assert "assay.rotrbm" in json.loads(Path("out/run.json").read_text())["runs"]["compare"]["files"]
    assert pd.read_csv("out/images.csv")["score"].notna().sum() == 22 * 12
    page = Path("out/report.html").read_text("utf-8")
    assert "fixed by an earlier run" in page and f"rotrbm {rotrbm.__version__}" in page
