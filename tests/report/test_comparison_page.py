"""The page of a comparison: from a well to its cells, by mouse and by keyboard, and what the page weighs."""

import io
import itertools
import json
import re
import shutil

import numpy as np
import pandas as pd
import pytest
import tifffile
from PIL import Image
from report.browsers import LABEL, browser, download, expect, in_both_browsers, pixels, settled, visit  # noqa: F401

import rotrbm
from rotrbm import analysis
from rotrbm.report import _comparison_pictures, write_comparison

pytestmark = pytest.mark.slow

N_CELLS = 12
#: The dose of each column, and how many cells respond to it. Columns 1 and 8 are the controls.
DOSES = {1: (0, 0), 2: (0.1, 0), 3: (0.3, 0), 4: (1, 1), 5: (3, 3), 6: (10, 8), 7: (100, 12), 8: (0, 12)}
Y, X = np.mgrid[:72, :96]


def field(n_responding, rng, stain=160):
    """GFP and DNA, and the mask. The GFP is in the nucleus of a cell that responds, or else around it."""
    image = rng.normal(12, 2, (2, *Y.shape))
    mask = np.zeros(Y.shape, np.uint8)
    for number in range(N_CELLS):
        distance = np.hypot(Y - 12 - 24 * (number // 4), X - 12 - 24 * (number % 4))
        mask[distance < 5] = number + 1
        image[0, (distance < 10) & ((distance < 5) == (number < n_responding))] += rng.normal(150, 4)
        image[1, distance < 5] += rng.normal(stain, 4)
    return image.clip(0, 255).astype(np.uint8), mask


def features_of(images):
    middle = images.side // 2
    levels = images.images[:, middle, middle, :1]
    return np.hstack([levels, np.zeros((len(images), 2))]) + np.random.default_rng(0).normal(
        0, 0.02, (len(images), 3)
    )


@pytest.fixture(scope="module")
def plate(tmp_path_factory):
    """A folder and its map. In H06 one cell responds where eight should, and the DNA is half as bright."""
    folder = tmp_path_factory.mktemp("plate")
    rng = np.random.default_rng(0)
    rows = []
    for row, (column, (dose, n_responding)) in itertools.product("EFGH", DOSES.items()):
        well = f"{row}0{column}"
        image, mask = field(1, rng, 80) if well == "H06" else field(n_responding, rng)
        for kind, array, axes in (("images", image, "CYX"), ("masks", mask * (well != "E02"), "YX")):
            (folder / kind).mkdir(exist_ok=True)
            tifffile.imwrite(folder / kind / f"{well}.tif", array, metadata={"axes": axes})
        rows.append((well, {1: "DMSO", 8: "reference"}.get(column, LABEL), dose, "nM"))
    return folder, pd.DataFrame(rows, columns=["well", "drug", "dose", "unit"])


@pytest.fixture(scope="module")
def compared(plate):
    folder, table = plate
    cells = rotrbm.open_images(folder / "images", masks=folder / "masks", channel_names=["GFP", "DNA"])
    design = {"control": "DMSO", "positive": "reference", "dose": "dose", "n_clusters": 2}
    return analysis.compare(features_of(cells), cells, table, "drug", **design), cells


@pytest.fixture(scope="module")
def mailed(compared, tmp_path_factory):
    """The address of the page, alone in a folder, and the folder that it was written to."""
    written, alone = tmp_path_factory.mktemp("written"), tmp_path_factory.mktemp("alone")
    write_comparison(written / "report.html", *compared, figures=["svg", "png", "csv"])
    return shutil.copyfile(written / "report.html", alone / "report.html").as_uri(), written


def well(page, name):
    return page.locator(f"#plate [aria-label^='{name} ']")


def scores(strip):
    settled(strip.page)
    return [float(text.replace("−", "-")) for text in strip.locator(".cell .caption").all_text_contents()]


def data_in(path):
    return json.loads(re.search(r'id="data">(.*?)</script>', path.read_text("utf-8"))[1])


def check_h06(page, result):
    """Its treatment, count and score, its outlines, and its cells beside the others'."""
    score = result.scores.set_index("well").at["H06", "score"]
    expect(page.locator("#name")).to_have_text("H06")
    expect(page.locator("#facts-line")).to_contain_text(f"{LABEL} 10 nM · 12 cells · score {score:.2f}")
    strips = settled(page).locator(".strip")
    expect(strips.locator("h3")).to_have_text(
        ["This well", "Its replicates", "Negative control", "Positive control"]
    )
    own, peers, negative, positive = (scores(strip) for strip in strips.all())
    assert own == sorted(own) and sum(np.array(own) > 0.5) <= 1 and 4 <= sum(np.array(peers) > 0.5) <= 6
    assert max(negative) < 0.1 and min(positive) > 0.9
    outlines = page.locator("#field .outline")
    boxes = outlines.evaluate_all(
        "all => all.map(one => one.getBBox()).map(b => [b.x, b.y, b.width, b.height])"
    )
    assert boxes == [[8 + 24 * (k % 4), 8 + 24 * (k // 4), 9, 9] for k in range(N_CELLS)]


@in_both_browsers
def test_the_mouse_goes_from_h06_to_its_cells_and_outlines(mailed, compared, visit):  # noqa: F811
    page = visit(mailed[0])
    well(page, "F01").click()
    expect(page.locator("#name")).to_have_text("F01")
    well(page, "H06").hover()
    expect(page.locator("#tip")).to_contain_text("H06")
    well(page, "H06").click()
    check_h06(page, compared[0])

    page.click("#strips button:has-text('Show all 12')")
    own = page.locator(".strip").first
    listed = compared[0].images.query("replicate == 'H06'").sort_values("score")
    assert scores(own) == pytest.approx(listed["score"].tolist(), abs=0.006)
    own.locator(".cell").last.click()
    expect(page.locator("#cell-title")).to_contain_text("H06.tif#obj1 · score")
    assert pixels(page.locator("#cell-channels canvas").first)[16, 16] > 200  # the GFP is in the nucleus
    page.click("#cell-previous")
    assert pixels(page.locator("#cell-channels canvas").first)[16, 16] < 80
    page.click("#cell-close")

    page.click("#field")
    shown = page.locator("#frames .view")
    expect(shown.locator(".outline")).to_have_count(2 * N_CELLS)  # a replicate's field stands beside it
    size = shown.first.bounding_box()
    assert size["width"] > 2 * page.locator("#field").bounding_box()["width"]
    shown.first.click(position={"x": size["width"] * 36 / 96, "y": size["height"] * 60 / 72})
    expect(page.locator("#cell-title")).to_contain_text("H06.tif#obj10 ")
    assert page.locator("b").count() == 0


@in_both_browsers
def test_the_keys_go_from_h06_to_its_cells_and_outlines(mailed, compared, visit):  # noqa: F811
    page = visit(mailed[0])

    def tab_to(selector):
        for _ in range(20):
            page.keyboard.press("Tab")
            if page.locator(f"{selector}:focus").count():
                return
        pytest.fail(f"Tab does not reach {selector}.")

    tab_to(".well")
    page.keyboard.press("Home")
    expect(page.locator("#name")).to_have_text("E01")
    for key in ["ArrowRight"] * 5 + ["ArrowDown"] * 3 + ["Enter"]:
        page.keyboard.press(key)
    check_h06(page, compared[0])

    tab_to("#field")
    page.keyboard.press("Enter")
    shown = page.locator("#frames .view")
    expect(shown).to_have_count(2)
    width = shown.first.bounding_box()["width"]
    page.keyboard.press("+")
    assert shown.first.bounding_box()["width"] == pytest.approx(2 * width, abs=2)
    page.keyboard.press("Escape")
    tab_to(".cell")
    page.keyboard.press("End")
    page.keyboard.press("Enter")
    expect(page.locator("#cell-title")).to_contain_text("H06.tif#obj1 ")
    expect(page.locator("#cell-large .outline")).to_have_count(1)
    page.keyboard.press("Escape")
    page.keyboard.press("Escape")
    expect(well(page, "H06")).to_be_focused()


def test_pictures_share_a_scale_and_have_a_key(mailed, visit):  # noqa: F811
    page = visit(mailed[0])

    def nucleus(name):
        well(page, name).click()
        return int(pixels(settled(page).locator("#field canvas")).max())

    expect(page.locator("#well .key .chip")).to_have_text(["GFP", "DNA"])
    page.click("#well .key .chip:has-text('DNA')")
    page.dblclick("#contrast")
    assert nucleus("H06") / nucleus("G06") == pytest.approx(0.5, abs=0.08)
    well(page, "H06").click()
    dna = page.locator("#numbers tr:has(.part) ~ tr:has-text('DNA') td").all_text_contents()
    assert float(dna[0].replace(",", "")) / float(dna[1].replace(",", "")) == pytest.approx(0.5, abs=0.05)
    page.check("#stretch")
    assert nucleus("H06") / nucleus("G06") == pytest.approx(1, abs=0.08)
    page.select_option("#well .key select", "none")
    expect(page.locator("#field svg")).to_be_hidden()

    assert nucleus("E02") > 200
    expect(page.locator("#warnings")).to_have_text("E02.tif is empty.")


def test_curves_hits_and_names_lead_to_their_wells(mailed, compared, visit):  # noqa: F811
    page = visit(mailed[0], width=380)
    assert (
        page.evaluate("[document.documentElement.scrollWidth, document.querySelector('main').scrollWidth]")
        == [380] * 2
    )
    expect(page.locator("#well")).to_be_hidden()
    page.fill("#find", "h6")
    page.keyboard.press("Enter")
    expect(page.locator("#name")).to_have_text("H06")
    page.click("#close")

    # The ring lies on the dot that Matplotlib drew, which a click then finds.
    ring = page.locator("#dose-curves .ring").first
    ring.scroll_into_view_if_needed()
    box, whole = ring.bounding_box(), page.locator("#dose-curves img").bounding_box()
    x, y = box["x"] + box["width"] / 2, box["y"] + box["height"] / 2
    figure = np.asarray(Image.open(mailed[1] / "dose-curves.png").convert("L"))
    place = np.multiply([(y - whole["y"]) / whole["height"], (x - whole["x"]) / whole["width"]], figure.shape)
    assert figure[tuple(place.astype(int))] < 200
    page.mouse.click(x + 2, y)
    expect(page.locator("#name")).to_have_text("H06")
    page.keyboard.press("ArrowLeft")
    expect(page.locator("#name")).to_have_text(re.compile("[EFG]06"))

    hits = compared[0].scores.query("hit").sort_values("rank")["well"].tolist()
    expect(page.locator("#hits button")).to_have_text(hits)
    page.locator("#hits button").nth(2).click()
    expect(page.locator("#name")).to_have_text(hits[2])
    expect(page.locator("#carriers tr").nth(1)).to_contain_text("GFP")


def test_the_page_alone_has_its_figures_to_download(mailed, visit):  # noqa: F811
    page = visit(mailed[0])
    assert page.locator("a[download]").count() == 9
    for name in ("heatmap.svg", "dose-curves.png", "dots.csv"):
        assert download(page.locator(f"a[download='{name}']")) == (mailed[1] / name).read_bytes()
    assert Image.open(io.BytesIO((mailed[1] / "heatmap.png").read_bytes())).info["dpi"] == pytest.approx(
        (300, 300), abs=0.1
    )


@pytest.mark.parametrize("way", ["points", "tiles", "whole", "arrays"])
def test_without_plates_scores_or_outlines_a_dot_still_leads_to_its_pixels(plate, way, tmp_path, visit):  # noqa: F811
    wells = [f"{row}0{column}" for column in (1, 7) for row in "EFGH"]
    for number, name in enumerate(wells):
        shutil.copyfile(plate[0] / "images" / f"{name}.tif", tmp_path / f"dish{number}.tif")
    files = [f"dish{number}.tif" for number in range(len(wells))]
    centres = [(name, 12 + 24 * (k % 4), 12 + 24 * (k // 4)) for name in files for k in range(N_CELLS)]
    pd.DataFrame(centres, columns=["file", "x", "y"]).to_csv(tmp_path / "points.csv", index=False)
    options = {"points": {"points": tmp_path / "points.csv", "box": 24}, "tiles": {"tiles": 24}}.get(way, {})
    images = rotrbm.open_images(tmp_path, **options)
    table = {"file": files, "dish": files, "drug": ["none"] * 4 + ["drug"] * 4}
    features = features_of(images)
    if way == "arrays":
        images, table["file"] = images.images, range(len(files))
    write_comparison(
        tmp_path / "page.html", analysis.compare(features, images, table, "drug", n_clusters=2), images
    )

    page = visit((tmp_path / "page.html").as_uri())
    page.locator("#dots .panel").first.press("End")
    expect(page.locator("#facts-line")).to_contain_text("none · ")
    expect(page.locator(".strip h3")).to_have_text(["This dish", "Its replicates", "The other groups"])
    own = settled(page).locator(".strip").first.locator("canvas")
    assert own.count() == (8 if options else 1) and page.locator("#field .outline").count() == (
        12 if options else 0
    )
    # Only the drug's nuclei have both stains, and so are white.
    white = [
        np.minimum(pixels(one, 0), pixels(one, 1)).max()
        for one in (own.first, page.locator(".strip canvas").last)
    ]
    assert white[0] < 180 < white[1]


@pytest.mark.parametrize("each", [7_000, 1_000])
def test_with_less_room_there_are_fewer_and_smaller_pictures(compared, each, tmp_path, monkeypatch, visit):  # noqa: F811
    monkeypatch.setattr(_comparison_pictures, "_BUDGET", (32 * each, 32 * each))
    write_comparison(tmp_path / "page.html", *compared)
    data = data_in(tmp_path / "page.html")
    assert 0.3 * 32 * each < len(json.dumps(data["pictures"], separators=",:")) < 32 * each + 40_000

    page = visit((tmp_path / "page.html").as_uri())
    well(page, "H06").click()
    own = scores(page.locator(".strip").first)
    assert len(own) >= 3 and own == sorted(own) and page.locator(".strip .outline").count() > len(own)
    page.locator(".extremes").first.scroll_into_view_if_needed()
    expect(page.locator(".extremes").first.locator("canvas")).to_have_count(12)
