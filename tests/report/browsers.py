"""Headless Chromium and Firefox, for the tests of every page."""

import functools
import shutil
import time

import numpy as np
import pytest

playwright = pytest.importorskip("playwright.sync_api")
expect = playwright.expect
expect.set_options(timeout=30_000)

NAME = '</script><img src=x onerror="document.title=1"><!--.png'
LABEL = "<b>{{ 7 * 7 }}</b>&amp;"

PROGRAMS = {
    "chromium": ["chromium", "chromium-browser", "google-chrome"],
    "firefox": ["firefox-esr", "firefox"],
}
_PREFERENCES = {
    "network.dns.disabled": True,  # with no proxy either, Firefox cannot call its maker
    "network.proxy.type": 0,
    "browser.download.alwaysOpenPanel": False,
}
# This channel drives a stock Firefox, by WebDriver BiDi.
OPTIONS = {"chromium": {}, "firefox": {"channel": "moz-firefox", "firefox_user_prefs": _PREFERENCES}}
#: Runs a test that uses ``visit`` in each browser. Other tests run in Chromium.
in_both_browsers = pytest.mark.parametrize("visit", list(PROGRAMS), indirect=True)


@pytest.fixture(scope="module")
def browser(tmp_path_factory):
    """``browser("firefox")`` starts that browser once, or skips the test without it."""
    with playwright.sync_playwright() as driver:

        @functools.cache
        def launch(name):
            path = next(filter(None, map(shutil.which, PROGRAMS[name])), None)
            if path is None:
                pytest.skip(f"needs {name} on PATH")
            downloads = tmp_path_factory.mktemp("downloads")
            running = driver[name].launch(executable_path=path, downloads_path=downloads, **OPTIONS[name])
            running.downloads = downloads
            return running

        yield launch


@pytest.fixture
def visit(browser, request):
    """Opens an address. The test fails on any error of a script, and on a request to any other place."""
    running = browser(getattr(request, "param", "chromium"))
    pages, trouble = [], []

    def open_page(address, width=1300, **options):
        page = running.new_page(viewport={"width": width, "height": 760}, **options)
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


def download(button):
    """The bytes that a click on ``button`` saves. Playwright's own event misses some in Firefox."""
    folder = button.page.context.browser.downloads
    before = set(folder.iterdir())
    button.click()
    deadline = time.monotonic() + 30
    while time.monotonic() < deadline:
        new = list(set(folder.iterdir()) - before)
        if len(new) == 1 and new[0].suffix not in (".part", ".crdownload") and new[0].stat().st_size:
            return new[0].read_bytes()
        button.page.wait_for_timeout(50)
    pytest.fail("Nothing was downloaded.")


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


def is_in_sight(part):
    """Whether the middle of ``part`` is in the window, and under nothing else."""
    script = """(part) => {
        const { x, y, width, height } = part.getBoundingClientRect();
        return part.contains(document.elementFromPoint(x + width / 2, y + height / 2));
    }"""
    return part.evaluate(script)
