"""In the report, whatever is looked for comes into sight, and the way back stays open."""

import numpy as np
import pytest
from report import browsers
from report.browsers import download, expect, names, pixels, settled

import rotrbm
from rotrbm import ImageSet
from rotrbm.io import Settings
from rotrbm.report import write_report

browser, visit = browsers.browser, browsers.visit
pytestmark = pytest.mark.slow


@pytest.fixture(scope="module")
def report(tmp_path_factory):
    """240 images, which are too many for a narrow map to show at once. The last 30 are odd."""
    squares = np.random.default_rng(0).uniform(0, 0.2, (240, 8, 8)).astype(np.float32)
    squares[::2, :4] += 0.3
    squares[210:] += np.random.default_rng(1).uniform(0, 0.5, (30, 8, 8)) ** 2 * 2
    ids = np.array(
        ["day 1/7.png", "day 2/7.png", "b.tif#obj1", "b.tif#obj2", *map("{}.tif".format, range(4, 240))]
    )
    images = ImageSet(squares, ids, None, np.ones(240), Settings(8))
    features = squares.reshape(240, -1)
    clustering = rotrbm.InvariantClustering(2, encoder="precomputed", random_state=0).fit(features)
    path = tmp_path_factory.mktemp("report") / "report.html"
    write_report(path, features, images, clustering=clustering)
    return path.as_uri()


def name_at(page, x, y):
    page.mouse.move(x, y)
    return names(page.locator("#map"))[0]


def names_on_map(page):
    """The map's tooltips, wherever it is in sight. A real mouse would be slow to read them all."""
    script = """(map) => {
        const found = new Set();
        for (let clientX = 0; clientX < innerWidth; clientX += 12) {
            for (let clientY = 0; clientY < innerHeight; clientY += 12) {
                if (document.elementFromPoint(clientX, clientY) !== map) continue;
                map.dispatchEvent(new PointerEvent("pointermove", { clientX, clientY }));
                found.add(map.title);
            }
        }
        return [...found];
    }"""
    return set(settled(page).locator("#map").evaluate(script))


def paste(page, text):
    page.click("#find")
    page.keyboard.press("Control+a")
    page.keyboard.insert_text(text)


def test_escape_ends_a_find(visit, report):
    page = visit(report)
    whole = pixels(page.locator("#map")).mean()
    for text, presses in (("nothing", 1), ("7.png", 2)):
        paste(page, text)
        for _ in range(presses):
            page.keyboard.press("Escape")
        expect(page.locator("#find")).to_have_value("")
        assert pixels(page.locator("#map")).mean() == pytest.approx(whole, rel=0.05)


def test_find_takes_a_pasted_path(visit, report):
    page = visit(report)
    for path, name, found in (
        ("/home/me/cells/day 2/7.png", "day 2/7.png", "1 of 1"),
        (r'"C:\Users\me\cells\day 1\7.png"', "day 1/7.png", "1 of 1"),
        ("file:///home/me/cells/day%202/7.png", "day 2/7.png", "1 of 1"),
        (r"./cells/day\ 1/7.png ", "day 1/7.png", "1 of 1"),
        ("/home/me/cells/b.tif", "b.tif#obj", "1 of 2"),
        ("/home/me/cells/day 2/", "day 2/7.png", "1 of 1"),
        ("/home/me/cells/day 3/7.png", "No image", "No match"),
    ):
        paste(page, path)
        assert page.inner_text("#found") == found
        assert page.inner_text("#name").startswith(name)


def test_the_plus_button_stays_where_the_map_is(visit, report):
    page = visit(report)
    box = page.locator("#map").bounding_box()
    centre = box["x"] + box["width"] / 2 + 1, box["y"] + box["height"] / 2 + 1
    page.mouse.click(box["x"] + 0.2 * box["width"], centre[1])
    page.mouse.move(box["x"] + 0.75 * box["width"], centre[1])
    page.mouse.wheel(0, -300)
    expect(page.locator("#in-view")).not_to_contain_text("240 of")
    before = name_at(settled(page), *centre)
    page.click("#zoom-in")
    assert name_at(settled(page), *centre) == before != ""


def test_the_back_arrow_outlasts_a_link_to_a_section(visit, report):
    page = visit(report)
    tiles = page.locator("#outliers .tile")
    first = page.inner_text("#name")
    tiles.nth(0).click()
    page.get_by_role("link", name="Outliers").click()
    tiles.nth(1).click()
    page.get_by_role("link", name="Model").click()
    for name in (names(tiles)[0], first):
        page.click("#back")
        expect(page.locator("#name")).to_have_text(name, timeout=10_000)
    expect(page.locator("#back")).to_be_disabled()


def test_outliers_are_saved_and_all_seen_on_the_map(visit, report):
    page = visit(report, width=390)
    outliers = names(page.locator("#outliers .tile"))
    page.select_option("#colour", "outlier")
    assert 30 < len(names_on_map(page)) < 120
    assert names_on_map(page) >= set(outliers)

    page.select_option("#colour", "cluster")
    assert download(page.locator("#outliers .save")).decode().split() == ["id", *outliers]
    page.click("#outliers .locate")
    expect(page.locator("#name")).to_have_text(outliers[0])
    assert names_on_map(page) >= set(outliers)


@pytest.mark.parametrize("way", ["find", "cluster"])
def test_the_panel_of_a_narrow_window_hides_no_part_of_the_map(visit, report, way):
    page = visit(report, width=700)
    if way == "find":
        paste(page, "239.tif")
    else:
        page.locator(".cluster .locate").last.click()
    box, panel = (settled(page).locator(part).bounding_box() for part in ("#map", "#detail"))
    assert box["height"] > 200 and box["y"] + box["height"] <= panel["y"] + 1
    assert browsers.is_in_sight(page.locator("#find"))
