"""In the page, a key or a button does only what the screen says."""

import subprocess
import sys

import pytest
from analysis.shapes import fitted, shapes
from labelling import test_page
from labelling.test_page import column, find, labelled, name_as, one_of_each, review, write_shapes
from report import browsers
from report.browsers import expect, names, settled

from rotrbm.images.identity import Identity
from rotrbm.labelling.store import LabelStore

browser, visit, serve = browsers.browser, browsers.visit, test_page.serve
pytestmark = pytest.mark.slow


def test_undo_stays_with_the_images_on_screen_and_says_what_it_took_back(visit, serve, tmp_path):
    path = tmp_path / "labels.csv"
    today = LabelStore(path, [Identity(f"{k}.png", f"c{k}") for k in range(4)])
    today.add("ell", [0, 1])
    today.add("fork", [2, 3])
    before = column(path)

    page = visit(serve())
    expect(page.locator("#undo")).to_be_disabled()
    page.keyboard.press("2")
    assert labelled(page) == 1
    for _ in range(3):
        page.keyboard.press("Control+z")
        settled(page)
    expect(page.get_by_text("Undone: label 1 image as fork")).to_be_visible()
    assert labelled(page) == 0 and column(path) == before
    page.click("#redo")
    expect(page.get_by_text("Redone: label 1 image as fork")).to_be_visible()
    page.keyboard.press("1")
    expect(page.locator("#retraced")).to_be_hidden()


def test_confirm_leaves_out_a_tile_whose_caption_has_changed(visit, serve, tmp_path):
    # No hook has a label, so the hooks are taken for other shapes until one is corrected.
    page = visit(serve(given=[label.replace("hook", "") for label in one_of_each()]))
    tiles = page.locator("#review .tile")
    for kind in ("ell", "fork"):
        review(page, kind)
        hooks = [name for name in names(tiles) if name.startswith("hook")]
        if len(hooks) > 1:
            break
    tiles.nth(names(tiles).index(hooks[0])).click()
    name_as(page, "hook")
    captions = dict(zip(names(tiles), tiles.all_text_contents(), strict=True))
    still = {name for name, caption in captions.items() if caption.endswith(f"{kind}?")}
    changed = {name for name, caption in captions.items() if caption.endswith("hook?")}
    assert still and changed

    before = column(tmp_path / "labels.csv")
    page.click("#confirm-all")
    settled(page)
    assert column(tmp_path / "labels.csv") == before | dict.fromkeys(still, kind)


def test_a_typed_name_is_the_class_that_a_sheet_would_take_it_for(visit, serve):
    page = visit(serve(given=one_of_each()))
    find(page, shapes().ids[17])
    name_as(page, "Fork.")
    expect(page.locator(".class .labelled")).to_have_text(["1", "2", "1"], timeout=5_000)


def test_the_number_keys_mean_the_same_in_an_audit(visit, tmp_path):
    def serving(*arguments):
        line = [sys.executable, "-m", "rotrbm", *arguments, "--no-browser"]
        return subprocess.Popen(line, cwd=tmp_path, stdout=subprocess.PIPE, text=True)

    write_shapes(tmp_path / "today", 3, 0)
    fitted().save(tmp_path / "model.rotrbm")
    with serving("label", "model.rotrbm", "today", "-o", "work") as process:
        try:
            page = visit(process.stdout.readline().strip())
            for name in ("hook2", "ell0", "fork1"):
                find(page, name)
                name_as(page, name[:-1])
            keys = page.locator(".class .give").all_text_contents()
        finally:
            process.terminate()
    assert keys == ["1hook", "2ell", "3fork"]

    with serving("audit", "work/classifier.rotrbm", "today", "-o", "audited") as process:
        try:
            page = visit(process.stdout.readline().strip())
            page.keyboard.press("1")
            assert labelled(page) == 1 and page.locator(".give").all_text_contents() == keys
        finally:
            process.terminate()
    assert list(column(tmp_path / "audited/answers.csv").values()) == ["hook"]
