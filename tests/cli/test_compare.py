"""``rotrbm compare``, its page, and what ``evaluate`` says of measurements and channels."""

import re
from pathlib import Path

import numpy as np
import pytest
from analysis.shapes import draw, shapes
from numpy.testing import assert_allclose, assert_array_equal
from report.browsers import LABEL, browser, expect, visit  # noqa: F401

from rotrbm.io import open_images, write_image


@pytest.fixture
def compare(run, model, folder):
    """Three kinds of shape in five wells each, two with names that a page or a spreadsheet might run."""
    kinds = {"ell": LABEL, "fork": "=1+1", "hook": "plain"}
    rows = [f"{name},{k // 16}{k % 16 % 5},{kinds[name[:-7]]}" for k, name in enumerate(shapes().ids)]
    Path("plate.csv").write_text("\n".join(["file,Metadata_Well,kind", *rows]))

    def command(*options):
        given = {"--metadata": "plate.csv", "--by": "kind", "--unit": "well", "-k": 3, "-o": "out"}
        given.update(zip(options[::2], options[1::2], strict=True))
        return run("compare", model, folder, *(word for pair in given.items() for word in pair))

    return command


@pytest.mark.slow
def test_the_tables_and_the_page(compare, visit):  # noqa: F811
    result = compare("--control", "plain")
    assert result.out.startswith("The groups differ") and "=1+1 differs from plain (p = 0.016" in result.out
    rows = result.rows("out/differences.csv")
    assert list(rows[0]) == ["measure", "group", "effect", "p", "p_adjusted", "mean", "reference_mean"]
    assert [row["group"] for row in rows if row["measure"] == "features"] == ["", LABEL, "'=1+1"]
    assert [row["Metadata_Well"] for row in result.rows("out/profiles.csv")][:2] == ["00", "01"]

    page = visit(Path("out/report.html").resolve().as_uri(), width=380)
    expect(page.locator(".contrast h2")).to_have_text([f"{LABEL} against plain", "=1+1 against plain"])
    assert page.locator("b").count() == 0 and page.locator("#profiles circle").count() == 15
    assert page.evaluate("document.documentElement.scrollWidth") == 380
    extremes = page.locator(".extremes").first
    extremes.scroll_into_view_if_needed()
    expect(extremes.locator("[title^='ell/'] canvas")).to_have_count(12)
    extremes.locator("button").first.click()
    page.click("#cell-facts button")
    expect(page.locator("#facts-line")).to_contain_text(LABEL)


@pytest.mark.slow
def test_pycytominer_reads_the_profiles(compare):
    pycytominer = pytest.importorskip("pycytominer")
    header = list(compare().rows("out/profiles.csv")[0])
    scaled = pycytominer.normalize(
        "out/profiles.csv", samples="Metadata_kind == 'plain'", method="standardize"
    )
    assert pycytominer.cyto_utils.infer_cp_features(scaled, metadata=True) == header[:4]
    assert pycytominer.cyto_utils.infer_cp_features(scaled) == header[4:]
    controls = scaled[scaled["Metadata_kind"] == "plain"][["Cells_area", "Cells_f0"]]
    assert_allclose([controls.mean(), controls.std(ddof=0)], [[0, 0], [1, 1]], atol=1e-6)
    assert len(pycytominer.consensus(scaled, replicate_columns=["Metadata_kind"])) == 3


@pytest.mark.slow
def test_mistakes_are_refused_before_the_work_and_nothing_is_half_replaced(compare, monkeypatch):
    for options, message in [
        (("--control", "none"), "is no group; they are"),
        (("--by", "dose"), "has no column 'dose'"),
        (("--metadata", "lost.csv"), "lost.csv cannot be read"),
    ]:
        result = compare(*options)
        assert result.status == 1 and message in result.err.splitlines()[-1] and "Encoding" not in result.err
    Path("out").mkdir()
    Path("out/profiles.csv").write_text("old")
    assert "is an input" in compare("--metadata", "out/profiles.csv").err
    monkeypatch.setattr("rotrbm.report.comparison.render", lambda *_, **__: Path("nowhere").read_bytes())
    assert compare().status == 1
    assert [path.read_text() for path in Path("out").iterdir()] == ["old"]


@pytest.mark.slow
def test_features_come_as_anndata(run, model, folder):
    anndata = pytest.importorskip("anndata")
    rows = run("features", model, folder, "-o", "f.csv").rows("f.csv")
    assert run("features", model, folder, "-o", "f.h5ad").status == 0
    data = anndata.read_h5ad("f.h5ad")
    assert ["id", *data.obs.columns.drop("file"), *data.var_names] == list(rows[0])
    assert data.obs["label"].to_dict() == {row["id"]: row["label"] for row in rows}
    assert_array_equal(data[:, "f3"].X.ravel(), np.float32([row["f3"] for row in rows]))


@pytest.mark.slow
def test_evaluate_finds_the_channel_that_tells_the_classes_apart(run, model, folder):
    rng = np.random.default_rng(0)
    for k in range(24):
        shape = draw("hook", rng.uniform(0, 360), 24, k) / 255
        levels = rng.uniform(100, 250), rng.uniform(60, 80) * (1, 3)[k % 2], 0
        write_image(f"cells/{('dim', 'lit')[k % 2]}/{k}.png", (shape[..., None] * levels).astype(np.uint8))
    out = run("evaluate", "cells", "--channel-names", "actin,DNA,none", "--by-channel", "--folds", 3).out
    assert re.search(r"The (total|mean) of channel DNA drives the classes: alone it gets 100.0%", out)
    table = {name: rest for name, *rest in map(str.split, out.splitlines()[-3:])}
    assert table["none"][0] == "-"
    alone, without = (float(value.rstrip("%")) for value in table["DNA"][:2])
    assert alone > 90 and without < 75
    assert "needs several channels" in run("evaluate", model, folder, "--by-channel").err

    stack = open_images("cells")
    for source in (stack, stack.load()):
        subset = source.with_channels([1])
        assert_array_equal(subset[:] if source is stack else subset.images, stack[:][..., 1])
        assert subset.settings.channel_labels == ("1",)
