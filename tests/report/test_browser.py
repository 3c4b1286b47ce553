"""The report in headless Chromium."""

import shutil
from dataclasses import replace

import numpy as np
import pytest
from analysis.shapes import fitted, shapes

import rotrbm
from rotrbm import analysis
from rotrbm.report import _items, write_report

playwright = pytest.importorskip("playwright.sync_api")
expect = playwright.expect

NAME = '</script><img src=x onerror="document.title=1"><!--.png'
LABEL = "<b>{{ 7 * 7 }}</b>&amp;"
TITLE = "</title><i>é"


@pytest.fixture(scope="module")
def browser():
    path = next(filter(None, map(shutil.which, ["chromium", "chromium-browser", "google-chrome"])), None)
    if path is None:
        pytest.skip("needs Chromium on PATH")
    with playwright.sync_playwright() as driver:
        yield driver.chromium.launch(executable_path=path)


@pytest.fixture(scope="module")
def report(tmp_path_factory):
    path, images = tmp_path_factory.mktemp("report") / "report.html", shapes()
    labels = np.where(images.labels == "ell", LABEL, images.labels)
    images = replace(images, ids=np.array([NAME, *images.ids[1:]]), labels=labels)
    clustering = rotrbm.InvariantClustering(3, encoder=fitted(), random_state=0).fit(images.images)
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(_items, "_SHEET_COLUMNS", 4)  # several sheets
        write_report(path, fitted(), images, clustering=clustering, title=TITLE)
    return path


@pytest.fixture
def visit(browser):
    """Opens a report. The test fails on any error in the console, and on any request."""
    page, trouble = browser.new_page(viewport={"width": 1100, "height": 700}), []
    page.on("console", lambda message: message.type == "error" and trouble.append(message.text))
    page.on("pageerror", lambda error: trouble.append(error))
    page.on("request", lambda request: request.url.startswith("data:") or trouble.append(request.url))

    def open_report(path):
        page.goto(path.as_uri())
        expect(page.locator("#in-view")).to_contain_text("in view", timeout=30_000)
        trouble.remove(path.as_uri())
        return page

    yield open_report
    page.close()
    assert trouble == []


def pixels(canvas):
    """What ``canvas`` shows once pending drawing is done, as grey levels."""
    script = """async (canvas) => {
        await new Promise(requestAnimationFrame);
        const copy = new OffscreenCanvas(32, 32).getContext("2d");
        copy.drawImage(canvas, 0, 0, 32, 32);
        return [...copy.getImageData(0, 0, 32, 32).data].filter((_, k) => k % 4 === 1);
    }"""
    return np.reshape(canvas.evaluate(script), (32, 32))


def test_clicks_lead_to_the_right_images(visit, report):
    page = visit(report)
    for tile in (page.locator("#outliers .tile").last, page.locator(".cluster .tile").last):
        name, label = tile.get_attribute("title").split("\n")
        tile.click()
        expect(page.locator("#name")).to_have_text(name)
        own = shapes().images[0 if name == NAME else shapes().ids.tolist().index(name)]
        assert np.corrcoef(pixels(page.locator("#views canvas").first).ravel(), own.ravel())[0, 1] > 0.97
    neighbours = page.locator("#neighbours .tile").evaluate_all("all => all.map(tile => tile.title)")
    assert [title.split("\n")[1] for title in neighbours] == [label] * 12
    assert not any(title.startswith(name) for title in neighbours)

    def likeness():
        tiles = page.locator(".cluster").last.locator("canvas")
        return np.corrcoef([pixels(tiles.nth(k)).ravel() for k in range(4)]).min()

    before = likeness()
    page.get_by_role("button", name="Aligned").click()
    assert likeness() > 0.7 > before
    page.locator(".cluster .more").last.click()
    expect(page.locator(".cluster.open .tile")).to_have_count(16)
    page.locator(".cluster .locate").last.click()
    expect(page.locator("#focus")).to_contain_text("Cluster 2: 16")


def test_the_map_selects_zooms_and_pans(visit, report):
    page = visit(report)
    canvas, first = page.locator("#map"), page.locator("#name").inner_text()
    whole, box = pixels(canvas), canvas.bounding_box()
    for row, column in np.argwhere(whole > 0)[::7]:
        x, y = box["x"] + (column + 0.5) / 32 * box["width"], box["y"] + (row + 0.5) / 32 * box["height"]
        page.mouse.move(x, y)
        if (name := (canvas.get_attribute("title") or "").partition("\n")[0]) not in ("", first):
            break
    page.mouse.click(x, y)
    expect(page.locator("#name")).to_have_text(name)

    everything = page.locator("#in-view").inner_text()
    page.mouse.wheel(0, -600)
    expect(page.locator("#in-view")).not_to_have_text(everything)
    zoomed = pixels(canvas)
    page.mouse.down()
    page.mouse.move(box["x"] + box["width"] / 2, box["y"] + box["height"] / 2)
    page.mouse.up()
    assert not np.array_equal(pixels(canvas), zoomed)
    expect(page.locator("#name")).to_have_text(name)
    page.click("#zoom-fit")
    expect(page.locator("#in-view")).to_have_text(everything)
    by_cluster = pixels(canvas)
    page.select_option("#colour", "outlier")
    assert not np.array_equal(pixels(canvas), by_cluster)


def test_names_and_labels_stay_text(visit, report):
    page = visit(report)
    page.fill("#find", "onerror")
    page.select_option("#colour", "label")
    expect(page.locator("#name")).to_have_text(NAME)
    for part in ("#facts", "#legend", "#clusters"):
        expect(page.locator(part)).to_contain_text(LABEL)
    assert page.title().startswith(TITLE)
    expect(page.locator("b, i, img[src=x], #sample")).to_have_count(0)
    policy = page.locator("meta[http-equiv]").get_attribute("content")
    assert policy.startswith("default-src 'none'") and "unsafe" not in policy


def test_a_large_set_shows_a_stated_sample_with_its_oddest_image(visit, tmp_path):
    images = np.random.default_rng(0).integers(0, 60, (100_000, 4, 4), np.uint8)
    images[::2, :2] += 100
    images[77_777] = 255
    model = rotrbm.RBM(4, n_iter=0, random_state=0).fit(images[:50])
    analysis.keep_reference(model, images[:100])
    clustering = rotrbm.InvariantClustering(2, encoder=model, max_samples=100, random_state=0).fit(images)
    write_report(tmp_path / "report.html", model, images, clustering=clustering, max_shown=60)
    page = visit(tmp_path / "report.html")
    expect(page.locator("#sample")).to_contain_text("a sample of 60 of the 100,000 images")
    assert page.locator("#outliers .tile").first.get_attribute("title") == "77777"
    expect(page.locator("[data-view], #angles")).to_have_count(0)  # a plain RBM has no angles
