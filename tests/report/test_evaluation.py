"""The page of a classifier's mistakes."""

import dataclasses
import json
import re

import numpy as np
import pytest
from report import browsers
from report.browsers import LABEL, NAME, download, expect, in_both_browsers, names, pixels

from rotrbm import ImageSet, InputError, analysis
from rotrbm.io import Settings
from rotrbm.report import _evaluation, write_evaluation

browser, visit = browsers.browser, browsers.visit


def evaluated(kinds, labels):
    """Images whose features say their kind, and whose white bar says their number."""
    rng, n = np.random.default_rng(0), len(kinds)
    squares = np.zeros((n, 32, 32), np.float32)
    squares[np.arange(n), np.arange(n) % 32] = 1
    ids = np.array([NAME if k == 1 else f"{k}.png" for k in range(n)])
    features = np.eye(max(kinds) + 1)[kinds] + rng.normal(0, 0.02, (n, max(kinds) + 1))
    return analysis.evaluate(features, labels), ImageSet(squares, ids, None, np.ones(n), Settings(32))


@pytest.fixture(scope="module")
def mislabelled():
    """Three kinds of 20. Image 0 has no label, 1 and 2 have that of the second kind, and 59 of the first."""
    kinds = np.repeat([0, 1, 2], 20)
    labels = np.array([LABEL, "b", "c"])[kinds]
    labels[[0, 1, 2, 59]] = "", "b", "b", LABEL
    return evaluated(kinds, labels)


@pytest.fixture
def address(mislabelled, tmp_path):
    write_evaluation(tmp_path / "page.html", *mislabelled, title="</title><i>")
    return (tmp_path / "page.html").as_uri()


def bar_in(page):
    return pixels(page.locator("#large-picture canvas")).mean(axis=1).argmax()


@pytest.mark.slow
def test_the_mouse_goes_from_a_cell_to_its_images(visit, address):
    page = visit(address)
    expect(page.locator("#matrix button")).to_have_text(["17", "1", "2", "20", "19"])
    expect(page.locator("#name")).to_have_text(f"b taken for {LABEL}")
    assert set(names(page.locator("#members .tile"))) == {NAME, "2.png"}

    page.get_by_role("button", name=f"{LABEL} taken for c: 1 image").click()
    assert download(page.locator("#cell-save")) == b"id\n59.png\n"
    page.click("#members .tile")
    expect(page.locator("#large-title")).to_have_text("59.png")
    expect(page.locator("#facts")).to_contain_text("All the other labels suggest c")
    assert bar_in(page) == 59 % 32
    assert page.locator("#large-picture").bounding_box()["width"] > 400
    page.click("#large-close")

    assert set(names(page.locator("#doubted .tile"))) == {NAME, "2.png", "59.png"}
    page.click("#doubted .tile[title^='2.png']")
    assert bar_in(page) == 2
    expect(page.locator("b, i, img[src=x]")).to_have_count(0)


@pytest.mark.slow
@in_both_browsers
def test_the_keyboard_goes_from_a_cell_to_its_images_and_back(visit, address):
    page = visit(address)
    press = page.keyboard.press
    for key in ("m", "ArrowDown"):
        press(key)
    expect(page.locator("#name")).to_have_text("c, classified correctly")
    listed = names(page.locator("#members .tile"))
    assert sorted(listed) == [f"{k}.png" for k in range(40, 59)]
    for key in ("Enter", "ArrowRight", "Space", "ArrowRight"):
        press(key)
    expect(page.locator("#large-title")).to_have_text(listed[2])
    assert bar_in(page) == int(listed[2][:2]) % 32
    press("Escape")
    expect(page.locator("#members .tile").nth(2)).to_be_focused()
    for key in ("Escape", "ArrowLeft"):
        press(key)
    expect(page.locator("#name")).to_have_text("b, classified correctly")


@pytest.mark.slow
def test_seventy_classes_fit_a_phone_and_only_some_images_are_pictured(visit, tmp_path, monkeypatch):
    monkeypatch.setattr(_evaluation, "_MOST_PICTURES", 80)
    kinds = np.repeat(np.arange(70), 5)
    labels = np.array([f"a class with the long name {k:02}" for k in kinds])
    labels[-1] = labels[0]
    write_evaluation(tmp_path / "page.html", *evaluated(kinds, labels))
    page = visit((tmp_path / "page.html").as_uri(), width=390)
    assert page.evaluate("data.sheets[0].ranges[0].length") == 80
    page.click("#matrix button[title*='00 taken for'][title*='69:']")
    assert names(page.locator("#members .tile")) == ["349.png"]
    for _ in range(60):
        page.keyboard.press("ArrowDown")
    expect(page.locator("#cell-count")).to_contain_text(
        "5 of the 5 tested images with this label. The page pictures"
    )
    for part in ("#matrix :focus", "#matrix .lead .chosen", "#matrix .head .chosen"):
        assert browsers.is_in_sight(page.locator(part))
    assert page.evaluate("document.documentElement.scrollWidth") == 390
    assert len(download(page.locator("#cell-save")).split()) == 1 + 5


def test_a_test_of_some_labels_still_doubts_them_all(mislabelled, tmp_path):
    result, images = mislabelled
    part = {name: getattr(result, name)[10:30] for name in ("rows", "predicted", "confidence")}
    write_evaluation(tmp_path / "page.html", dataclasses.replace(result, **part), images)
    page = (tmp_path / "page.html").read_text("utf-8")
    data = json.loads(re.search(r'id="data">(.*?)</script>', page)[1])
    assert "20 of the 59 labelled images were tested" in page
    assert {data["ids"][i] for i in data["doubted"]} == {NAME, "2.png", "59.png"}
    with pytest.raises(InputError, match="60 images were evaluated, and the page was given 59"):
        write_evaluation(tmp_path / "page.html", result, images[1:])
