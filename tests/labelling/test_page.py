"""The labelling page in headless Chromium."""

import csv
import subprocess
import sys
import threading

import numpy as np
import pytest
from analysis.shapes import draw, shapes
from PIL import Image
from report import chromium
from report.chromium import LABEL, NAME, expect, lasso, names, pixels, settled
from werkzeug.serving import make_server

from rotrbm.cli import main

browser, visit = chromium.browser, chromium.visit
pytestmark = pytest.mark.slow
KINDS = ("ell", "fork", "hook")


@pytest.fixture
def serve(application):
    servers = []

    def start(**options):
        servers.append(server := make_server("127.0.0.1", 0, application(**options), threaded=True))
        threading.Thread(target=server.serve_forever, args=(0.01,), daemon=True).start()
        return f"http://127.0.0.1:{server.port}/?token=secret"

    yield start
    for server in servers:
        server.shutdown()


@pytest.fixture
def command():
    """Starts ``rotrbm label``, and gives its process and the address that it prints."""
    processes = []

    def start(*arguments):
        line = [sys.executable, "-m", "rotrbm", "label", "--no-browser", *arguments]
        process = subprocess.Popen(line, stdout=subprocess.PIPE, stderr=subprocess.PIPE, text=True)
        processes.append(process)
        address = process.stdout.readline().strip()
        assert address, process.stderr.read()
        return process, address

    yield start
    for process in processes:
        process.kill()
        process.communicate()


def column(path, name="label"):
    with path.open(newline="", encoding="utf-8") as file:
        return {row["id"]: row[name] for row in csv.DictReader(file)}


def write_shapes(folder, each, seed):
    """Orange shapes in one folder, whose names start with their kind."""
    folder.mkdir()
    for k, angle in enumerate(np.random.default_rng(seed).uniform(0, 360, 3 * each)):
        colour = draw(KINDS[k % 3], angle, seed=seed + k)[..., None] * np.array([1, 0.5, 0])
        Image.fromarray(colour.astype(np.uint8)).save(folder / f"{KINDS[k % 3]}{k}.png")
    return folder


def name_as(page, name):
    page.keyboard.press("l")
    page.keyboard.insert_text(name)
    page.keyboard.press("Enter")
    settled(page)


def find(page, text):
    page.keyboard.press("/")
    page.keyboard.insert_text(text)
    page.keyboard.press("Escape")


def edit(page, name):
    page.get_by_label(f"Rename, merge or delete {name}", exact=True).click()


def test_label_kill_resume_and_predict(visit, command, tmp_path):
    images, out = write_shapes(tmp_path / "today", 10, 0), tmp_path / "out"
    arguments = images, "-o", out, "--reflections", "--clusters", "3"
    process, address = command(*arguments)
    page = visit(address)
    first = page.locator("#suggested .tile canvas").first
    assert pixels(first, 0).max() > 1.5 * pixels(first, 1).max() > 100 > pixels(first, 2).max()
    for k, kind in enumerate(KINDS):
        find(page, f"{kind}{k}.png")
        name_as(page, kind)
    expect(page.locator("#saved")).to_have_text("Saved")
    expect(page.locator(".class .total")).to_have_text(["10"] * 3)
    process.kill()
    process.wait()
    given = {f"{kind}{k}.png": kind for k, kind in enumerate(KINDS)}
    assert column(out / "labels.csv") == given

    find(page, "ell3.png")
    page.keyboard.press("1")
    expect(page.locator("#saved")).to_have_text("Not saved")
    expect(page.locator("#trouble")).to_contain_text("The server has stopped")
    expect(page.locator("#progress")).to_have_text("3 of 30 images labelled")

    process, address = command(*arguments)
    page = visit(address)
    page.locator(".class .total").nth(1).click()
    settled(page).get_by_role("button", name="Confirm 9 as fork").click()
    expect(page.locator("#progress")).to_have_text("12 of 30 images labelled")
    process.terminate()
    assert "Encoding" not in process.communicate()[1]
    assert column(out / "labels.csv") == given | {f"fork{k}.png": "fork" for k in range(1, 30, 3)}

    tomorrow, table = write_shapes(tmp_path / "tomorrow", 3, 100), tmp_path / "predicted.csv"
    with pytest.raises(SystemExit, match=r"^0$"):
        main(["predict", str(out / "classifier.rotrbm"), str(tomorrow), "-o", str(table)])
    assert column(table, "predicted") == {f"{KINDS[k % 3]}{k}.png": KINDS[k % 3] for k in range(9)}


def test_suggestions_are_labelled_by_keys_and_undone(visit, serve, tmp_path):
    page = visit(serve(given=[kind if k % 16 == 0 else "" for k, kind in enumerate(shapes().labels)]))
    tiles, press = page.locator("#suggested .tile"), page.keyboard.press
    expect(tiles.first).to_be_focused()
    batch = names(tiles)
    keys = [str(1 + KINDS.index(name.partition("/")[0])) for name in batch]
    press("1" if keys[0] != "1" else "2")
    press("Control+z")
    expect(page.locator("#name")).to_have_text(batch[0])
    for key in keys[:-1]:
        press(key)
    assert names(settled(page).locator("#suggested .tile")) == batch
    press("Enter")
    expect(tiles).to_have_count(48 - 3 - 24)
    written = column(tmp_path / "labels.csv")
    assert len(written) == 27 and all(name.startswith(label) for name, label in written.items())
    assert not set(names(tiles)) & set(written)


def test_groups_are_labelled_and_classes_edited(visit, serve, tmp_path):
    page, path = visit(serve(first_id=NAME)), tmp_path / "labels.csv"
    page.click("[data-tab=cluster]")
    page.locator(".cluster:has([title^=hook]) .select").click()
    name_as(page, LABEL)
    assert column(path) == dict.fromkeys(shapes().ids[32:], LABEL)
    expect(page.locator(".cluster:has([title^=hook]) .share")).to_have_text(f"Of 16 labelled: 100% {LABEL}")

    find(page, "onerror")
    expect(page.locator("#name")).to_have_text(NAME)
    page.keyboard.press("s")
    expect(page.locator("#selected")).to_have_text("25 selected")
    alike = names(page.locator("#gathered .tile"))
    assert set(alike[:15]) == set(shapes().ids[1:16]) and not set(alike) & set(column(path))
    page.locator("#gathered .tile").first.click()
    name_as(page, "b")
    assert {name for name, label in column(path).items() if label == "b"} == set(alike[1:])

    edit(page, "b")
    page.fill("#new-name", "c")
    page.keyboard.press("Enter")
    edit(page, "c")
    page.get_by_role("button", name="Merge into", exact=True).click()
    expect(page.locator(".class .name")).to_have_text([LABEL])
    assert list(column(path).values()) == [LABEL] * 40
    expect(page.locator("b, img[src=x]")).to_have_count(0)
    page.click("#undo")
    expect(page.locator(".class .name")).to_have_text([LABEL, "c"])
    page.click("#focus")
    lasso(page, 0, 1)
    page.keyboard.press("Delete")
    settled(page)
    assert column(path) == {}


def test_a_wrong_label_is_doubted_and_two_tabs_agree(visit, serve, tmp_path):
    address = serve(given=["hook", *shapes().labels[1:46], "", ""])
    one, two = visit(address), visit(address)
    one.click("[data-tab=doubted]")
    expect(one.locator("#doubted .tile")).to_have_text(["hooklooks like ell"])
    two.locator(".class .total").nth(2).click()
    expect(two.locator("#confirm-all")).to_have_text("Confirm 2 as hook")
    two.route("**/api/labels", lambda route: route.fulfill(json={"version": 0}))  # it hears nothing

    one.click("#doubted .tile")
    one.keyboard.press("1")
    expect(one.locator("#doubted-section .empty")).to_be_visible()
    find(one, "hook/47")
    name_as(one, "odd")
    two.click("#confirm-all")
    expect(one.locator("#progress")).to_have_text("48 of 48 images labelled")
    assert list(column(tmp_path / "labels.csv").values()) == [*shapes().labels[:47], "odd"]


def test_forty_classes_on_a_phone(visit, serve, tmp_path):
    page = visit(serve(given=[f"kind {k:02}" if k < 40 else "" for k in range(48)]), 390, has_touch=True)
    expect(page.locator(".class")).to_have_count(40)
    tile = page.locator("#suggested .tile").first
    tile.tap()
    page.get_by_title("Label the selection as kind 37").tap()
    expect(tile).to_have_text("kind 37")
    assert column(tmp_path / "labels.csv")[names(tile)[0]] == "kind 37"
    assert page.evaluate("document.documentElement.scrollWidth") == 390
