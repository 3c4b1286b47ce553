"""Headless Chromium, for the tests of both pages."""

import shutil

import numpy as np
import pytest

playwright = pytest.importorskip("playwright.sync_api")
expect = playwright.expect
expect.set_options(timeout=30_000)

NAME = '</script><img src=x onerror="document.title=1"><!--.png'
LABEL = "<b>{{ 7 * 7 }}</b>&amp;"


@pytest.fixture(scope="module")
def browser():
    path = next(filter(None, map(shutil.which, ["chromium", "chromium-browser", "google-chrome"])), None)
    if path is None:
        pytest.skip("needs Chromium on PATH")
    with playwright.sync_playwright() as driver:
        yield driver.chromium.launch(executable_path=path)


@pytest.fixture
def visit(browser):
    """Opens an address. The test fails on any error of a script, and on a request to any other place."""
    pages, trouble = [], []

    def open_page(address, width=1300, **options):
        page = browser.new_page(viewport={"width": width, "height": 760}, **options)
        own = ("data:", "blob:", address.partition("?")[0])
        pages.append(page)
        page.on(
            "console",
            lambda note: note.type != "error" or "Failed to load" in note.text or trouble.append(note.text),
        )
        page.on("pageerror", lambda error: trouble.append(error))
        page.on("request", lambda request: request.url.startswith(own) or trouble.append(request.url))
        page.goto(address)
        return settled(page)

    yield open_page
    for page in pages:
        page.close()
    assert trouble == []


def settled(page):
    """``page``, once it has loaded and drawn all that it shows."""
    page.evaluate("async () => { await new Promise(requestAnimationFrame); }")
    busy = "[aria-busy=true]:visible, .waiting:visible, [data-learning=yes], #saved:has-text('Saving')"
    expect(page.locator(busy)).to_have_count(0)
    return page


def pixels(canvas, channel=1):
    """What ``canvas`` shows in red (0), green (1) or blue (2)."""
    script = """(canvas) => {
        const copy = new OffscreenCanvas(32, 32).getContext("2d");
        copy.drawImage(canvas, 0, 0, 32, 32);
        return [...copy.getImageData(0, 0, 32, 32).data];
    }"""
    settled(canvas.page)
    return np.reshape(canvas.evaluate(script), (32, 32, 4))[..., channel]


def names(tiles):
    return tiles.evaluate_all("all => all.map(tile => tile.title.split('\\n')[0])")


def lasso(page, left, right):
    """Shift-drag round the part of the map between two shares of its width."""
    box = settled(page).locator("#map").bounding_box()
    x0, x1 = (box["x"] + 2 + share * (box["width"] - 4) for share in (left, right))
    y0, y1 = box["y"] + 2, box["y"] + box["height"] - 2
    page.keyboard.down("Shift")
    page.mouse.move(x0, y0)
    page.mouse.down()
    for corner in ((x1, y0), (x1, y1), (x0, y1)):
        page.mouse.move(*corner)
    page.mouse.up()
    page.keyboard.up("Shift")
