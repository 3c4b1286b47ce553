"""The labelling page in headless Chromium."""

import csv
import logging
import queue
import subprocess
import sys
import threading
from contextlib import suppress

import numpy as np
import pandas as pd
import pytest
from analysis.shapes import draw, fitted, shapes
from PIL import Image
from report import browsers
from report.browsers import LABEL, NAME, expect, lasso, names, pixels, settled
from werkzeug.serving import make_server

import rotrbm
from rotrbm.cli import main
from rotrbm.labelling.blind import label_blindly

browser, visit = browsers.browser, browsers.visit
pytestmark = pytest.mark.slow
KINDS = ("ell", "fork", "hook")


@pytest.fixture
def serve(application):
    servers = []
    logging.getLogger("werkzeug").setLevel(logging.ERROR)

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
    page.keyboard.type(name)
    page.keyboard.press("Enter")
    settled(page)


def find(page, text):
    page.keyboard.press("/")
    page.keyboard.type(text)
    page.keyboard.press("Escape")


def one_of_each(each=16):
    return [kind if k % each == 0 else "" for k, kind in enumerate(shapes(each).labels)]


def key_for(name):
    return str(1 + KINDS.index(name.partition("/")[0]))


def labelled(page):
    return int(settled(page).locator("#progress").text_content().split()[0])


def shown_accuracy(page):
    return int(settled(page).locator("#accuracy").text_content().removesuffix("%"))


def on_screen(tiles):
    """The names of the tiles whose middles are inside the scrolled part of the page."""
    main = tiles.page.locator("main").bounding_box()
    boxes = tiles.locator("canvas").evaluate_all("all => all.map(tile => tile.getBoundingClientRect())")
    inside = [main["y"] < box["y"] + box["height"] / 2 < main["y"] + main["height"] for box in boxes]
    return [name for name, shown in zip(names(tiles), inside, strict=True) if shown]


def review(page, kind):
    page.locator(".class .total").nth(KINDS.index(kind)).click()
    expect(settled(page).locator("#confirm-all")).to_have_attribute("aria-disabled", "false")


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
    random = names(page.locator("#suggested .tile:has(.random)"))  # these have no guess to confirm
    forks = {f"fork{k}.png" for k in range(4, 30, 3)} - set(random)
    page.locator(".class .total").nth(1).click()
    settled(page).get_by_role("button", name=f"Confirm {len(forks)} as fork").click()
    expect(page.locator("#progress")).to_have_text(f"{3 + len(forks)} of 30 images labelled")
    process.terminate()
    assert "Encoding" not in process.communicate()[1]
    assert column(out / "labels.csv") == given | dict.fromkeys(forks, "fork")

    tomorrow, table = write_shapes(tmp_path / "tomorrow", 3, 100), tmp_path / "predicted.csv"
    with pytest.raises(SystemExit, match=r"^0$"):
        main(["predict", str(out / "classifier.rotrbm"), str(tomorrow), "-o", str(table)])
    assert column(table, "predicted") == {f"{KINDS[k % 3]}{k}.png": KINDS[k % 3] for k in range(9)}


def test_suggestions_are_labelled_by_keys_and_undone(visit, serve, tmp_path):
    page = visit(serve(given=one_of_each()))
    tiles, press = page.locator("#suggested .tile"), page.keyboard.press
    expect(tiles.first).to_be_focused()
    batch = names(tiles)
    keys = list(map(key_for, batch))
    press("1" if keys[0] != "1" else "2")
    press("Control+z")
    expect(page.locator("#name")).to_have_text(batch[0])
    assert labelled(page) == 3
    press("Control+Shift+z")
    expect(page.locator("#progress")).to_have_text("4 of 48 images labelled")
    expect(page.locator("#name")).to_have_text(batch[0])
    for key in keys[:-1]:
        press(key)
    assert names(settled(page).locator("#suggested .tile")) == batch
    shown = tiles.last.text_content()  # which may come from the refit with the wrong label
    press("Enter")
    expect(tiles).to_have_count(48 - 3 - 24)
    written = column(tmp_path / "labels.csv")
    assert shown.endswith(f"% {written[batch[-1]]}?")
    assert len(written) == 27
    assert all(name.startswith(label) for name, label in written.items() if name != batch[-1])
    assert not set(names(tiles)) & set(written)


def test_groups_are_labelled_and_classes_edited(visit, serve, tmp_path):
    page, path = visit(serve(first_id=NAME)), tmp_path / "labels.csv"
    page.click("[data-tab=cluster]")
    page.locator(".cluster:has([title^=hook]) .select").click()
    name_as(settled(page), LABEL)
    assert column(path) == dict.fromkeys(shapes().ids[32:], LABEL)
    expect(page.locator(".cluster:has([title^=hook]) .share")).to_have_text(f"Of 16 labelled: 100% {LABEL}")

    find(page, "onerror")
    expect(page.locator("#name")).to_have_text(NAME)
    page.keyboard.press("s")
    expect(page.locator("#selected")).to_have_text("25 selected")
    alike = names(page.locator("#gathered .tile"))
    assert set(alike[:15]) == set(shapes().ids[1:16]) and not set(alike) & set(column(path))
    page.locator("#gathered .tile").first.click()
    name_as(settled(page), "b")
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

    settled(one).click("#doubted .tile")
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


def test_only_what_has_been_on_screen_is_confirmed(visit, serve, tmp_path):
    page = visit(serve(given=one_of_each(90), each=90))
    tiles = page.locator("#review .tile")
    review(page, "fork")
    first = on_screen(tiles)
    assert 0 < len(first) < 40
    expect(page.locator("#confirm-all")).to_have_text(f"Confirm {len(first)} as fork")

    # The second click comes when the next screen is up, as it does with a fast server or a slow finger.
    page.locator("#confirm-all").hover()
    for clicks in (1, 2):
        page.mouse.down(click_count=clicks)
        page.mouse.up(click_count=clicks)
        expect(page.locator("#progress")).to_have_text(f"{3 + len(first)} of 270 images labelled")
        expect(settled(page).locator("#confirm-all")).to_have_attribute("aria-disabled", "false")
    assert labelled(page) == 3 + len(first) and set(first) < set(column(tmp_path / "labels.csv"))

    tiles.first.hover()
    page.mouse.wheel(0, 400)
    expect(page.locator("#confirm-all")).to_have_text("Confirm 40 as fork")
    assert names(tiles)[0] not in on_screen(tiles)
    page.locator("#confirm-all").focus()
    page.keyboard.down("Enter")
    expect(page.locator("#progress")).to_have_text(f"{43 + len(first)} of 270 images labelled")
    expect(settled(page).locator("#confirm-all")).to_have_attribute("aria-disabled", "false")
    page.keyboard.down("Enter")  # it is still held
    page.keyboard.up("Enter")
    assert labelled(page) == 43 + len(first)


def test_a_new_screen_starts_at_the_top(visit, serve):
    page = visit(serve(given=one_of_each(90), each=90))
    tiles = page.locator("#review .tile")
    review(page, "ell")
    for button in ("#confirm-all", "#review-next"):
        before = names(tiles)
        tiles.first.hover()
        page.mouse.wheel(0, 400)
        expect(page.locator("#confirm-all")).to_have_text("Confirm 40 as ell")
        assert page.locator("main").evaluate("main => main.scrollTop") > 0
        page.click(button)
        assert names(settled(page).locator("#review .tile")) != before
        assert page.locator("main").evaluate("main => main.scrollTop") == 0


def test_a_held_key_or_a_double_click_labels_one_image(visit, serve):
    page = visit(serve(given=one_of_each()))
    for _ in range(15):
        page.keyboard.down("2")
    page.keyboard.up("2")
    assert labelled(page) == 4
    page.get_by_title("Label the selection as hook").dblclick()
    assert labelled(page) == 5
    page.locator("#suggested .tile").nth(10).click()
    for _ in range(5):
        page.keyboard.down("Enter")
    page.keyboard.up("Enter")
    assert labelled(page) == 6
    page.dblclick("#accept")
    assert labelled(page) == 7


def test_a_selection_that_is_hidden_in_another_cluster_is_not_labelled(visit, serve, tmp_path):
    page = visit(serve(given=one_of_each()))
    page.click("[data-tab=cluster]")
    ells, hooks = (page.locator(f".cluster:has([title^={kind}])") for kind in ("ell", "hook"))
    ells.locator(".more").click()
    settled(page)
    ells.locator(".tile").last.click()
    ells.locator(".more").click()
    hook = hooks.locator(".tile:not(:has(.given))").first
    (name,) = names(hook)
    hook.locator(".tick").click()
    expect(page.locator("#selected")).to_have_text("2 selected")
    settled(page).keyboard.press("3")
    expect(page.locator("#unseen-title")).to_have_text("1 of the 2 selected images is out of sight")
    assert labelled(page) == 3
    page.get_by_role("button", name="Label the 1 in sight").click()
    assert labelled(page) == 4 and column(tmp_path / "labels.csv")[name] == "hook"


def test_a_large_selection_is_labelled_once_it_was_seen_or_on_request(visit, serve):
    page = visit(serve(given=one_of_each(90), each=90))
    page.click("[data-tab=cluster]")
    page.locator(".cluster:has([title^=hook]) .select").first.click()
    settled(page).keyboard.press("3")
    page.keyboard.press("Enter")  # "Show them", which labels nothing
    assert labelled(page) == 3
    page.keyboard.press("3")
    page.click("#unseen-all")
    assert labelled(page) > 80


def test_the_class_under_review_stays_when_it_is_renamed_or_merged(visit, serve, tmp_path):
    page = visit(serve(given=one_of_each()))
    review(page, "hook")
    shown = names(page.locator("#review .tile"))
    edit(page, "hook")
    page.fill("#new-name", "zigzag")
    page.keyboard.press("Enter")
    expect(page.locator("#confirm-all")).to_have_text(f"Confirm {len(shown)} as zigzag")
    assert names(settled(page).locator("#review .tile")) == shown
    edit(page, "zigzag")
    page.select_option("#merge-into", "fork")
    page.get_by_role("button", name="Merge into", exact=True).click()
    expect(page.locator("#confirm-all")).to_have_text(f"Confirm {len(shown)} as fork")


def test_a_doubted_label_that_was_kept_is_not_doubted_again(visit, serve):
    given = ["hook", *shapes().labels[1:]]
    page = visit(serve(given=given))
    page.click("[data-tab=doubted]")
    settled(page).click("#doubted .tile")
    page.keyboard.press("Enter")
    expect(page.locator("#doubted-section .empty")).to_be_visible()

    page = visit(serve())  # another server, on the same folder
    page.click("[data-tab=doubted]")
    expect(page.locator("#doubted-section .empty")).to_be_visible()
    page.click("#undo")
    expect(page.locator("#doubted .tile")).to_have_text(["hooklooks like ell"])


def test_random_images_show_no_guess_and_give_the_accuracy(visit, serve):
    page = visit(serve(given=[kind if k % 16 < 4 else "" for k, kind in enumerate(shapes().labels)]))
    tiles = page.locator("#suggested .tile")
    expect(tiles.locator(".random")).to_have_count(8)
    expect(tiles.locator(".guess")).to_have_count(16)
    expect(page.locator("#accuracy")).to_have_text("not known yet")
    expect(page.locator("#neighbours")).to_be_hidden()
    assert "Predicted" not in page.locator("#facts").text_content()
    assert sum(map(int, page.locator(".class .total").all_text_contents())) == 48
    page.keyboard.press("Enter")
    assert labelled(page) == 12

    for name in names(tiles)[:8]:
        page.keyboard.press(key_for(name))
    settled(page).click("#check")
    expect(settled(page).locator("#suggested .random")).to_have_count(24)
    # The classifier is right on these shapes, so the last four labels count as errors, and may mislead it.
    keys = [key_for(name) for name in names(tiles)]
    for key in keys[:20] + [str(int(key) % 3 + 1) for key in keys[20:]]:
        page.keyboard.press(key)
    assert labelled(page) == 44
    expect(page.locator("#curve circle")).to_have_count(2)
    sample = int(page.locator("#interval").text_content().split()[-1])
    assert 32 < sample <= 44, "images that had labels before count too"
    assert 70 < shown_accuracy(page) <= round(100 * (sample - 4) / sample)


def test_a_folder_that_is_all_labelled_has_an_accuracy_and_is_told_to_stop(visit, serve):
    given = shapes().labels.tolist()
    given[:6] = ["fork", "hook", "fork", "hook", "", ""]
    page = visit(serve(given=given))
    for _ in range(2):
        settled(page).keyboard.press("1")
    assert labelled(page) == 48
    assert 75 < shown_accuracy(page) <= 92, "four labels are wrong"
    expect(page.locator("#interval")).to_contain_text("from a random sample of 48")
    expect(page.locator("#verdict")).to_contain_text("You can stop")
    expect(page.locator("#check")).to_be_hidden()
    page.keyboard.press("Control+z")
    expect(page.locator("#verdict")).not_to_contain_text("every image")


def write_cells(folder, tiles=False):
    """Twelve shapes of 120 px in a field, cut out by a mask or as tiles."""
    cells = [draw(KINDS[k % 3], 50 * k, side=120, seed=k) for k in range(12)]
    field = np.block([cells[:4], cells[4:8], cells[8:]])
    numbers = 1 + np.arange(12).reshape(3, 4).repeat(120, 0).repeat(120, 1)
    Image.fromarray(field).save(folder / "field.png")
    Image.fromarray((numbers * (field > 0)).astype(np.uint8)).save(folder / "mask.png")
    cutting = {"tiles": 120} if tiles else {"masks": folder / "mask.png"}
    return rotrbm.open_images(folder / "field.png", size=32, **cutting)


@pytest.mark.parametrize("tiles", [False, True])
def test_the_large_view_has_every_pixel_and_shows_the_place_in_the_field(visit, serve, tmp_path, tiles):
    cells = write_cells(tmp_path, tiles)
    page = visit(serve(given=[*KINDS, *[""] * 9], images=cells))
    batch = names(page.locator("#suggested .tile"))
    expect(page.locator("#panel-field")).to_have_text("in field.png")
    page.keyboard.press("v")
    row = cells.ids.tolist().index(batch[0])
    canvas = settled(page).locator("#large-stage canvas")
    shown = np.array(
        canvas.evaluate("c => [...c.getContext('2d').getImageData(0, 0, c.width, c.height).data]")
    )
    original = cells.original(row).pixels
    assert min(original.shape) > 64
    assert np.abs(shown[::4].reshape(original.shape) - original).max() <= 3

    field, frame = (page.locator(f"#large-field {part}").bounding_box() for part in ("img", ".frame"))
    across = (frame["x"] + frame["width"] / 2 - field["x"]) / field["width"]
    down = (frame["y"] + frame["height"] / 2 - field["y"]) / field["height"]
    assert (int(3 * down), int(4 * across)) == divmod(row, 4)

    page.keyboard.press("2")
    expect(page.locator("#large-title")).to_have_text(batch[1])
    assert labelled(page) == 4 and column(tmp_path / "labels.csv")[batch[0]] == "fork"
    page.keyboard.press("ArrowLeft")
    expect(page.locator("#large-caption")).to_have_text("fork")


def test_a_spreadsheets_edit_is_told_in_the_page(visit, serve, tmp_path):
    page = visit(serve(given=one_of_each()))
    path = tmp_path / "labels.csv"
    page.keyboard.press("1")
    settled(page)
    sheet = path.read_text()
    page.keyboard.press("1")
    assert labelled(page) == 5
    path.write_text(sheet.replace("hook/32.png,hook", "hook/32.png,fork"))
    expect(page.locator("#notice")).to_contain_text("Edits taken in: 1")
    page.click("#undo")
    assert labelled(page) == 5 and column(path)["hook/32.png"] == "hook"


def test_the_audit_page_ends_with_the_counts_that_the_command_writes(visit, tmp_path, monkeypatch):
    images = write_shapes(tmp_path / "images", 10, 0)
    classifier = tmp_path / "classifier.rotrbm"
    rotrbm.InvariantClassifier(fitted()).fit(shapes().images, shapes().labels).save(classifier)
    addresses = queue.Queue()
    monkeypatch.setattr(sys.modules["rotrbm.cli.audit"], "_invite", addresses.put)
    line = ["audit", classifier, images, "-o", tmp_path / "audit", "--sample", "8", "--no-browser"]

    def run():
        with suppress(SystemExit):
            main(list(map(str, line)))

    command = threading.Thread(target=run, daemon=True)
    command.start()
    page = visit(addresses.get(timeout=60))
    for key in "1231231":
        settled(page).keyboard.press(key)
    name_as(settled(page), LABEL)
    page.click("#done")
    expect(page.locator("#finished")).to_be_visible()
    page.keyboard.press("Escape")
    expect(page.locator("#counts tr")).to_have_count(4)
    expect(page.locator("#counts")).to_be_visible()
    command.join(60)
    with (tmp_path / "audit/counts.csv").open(newline="", encoding="utf-8") as file:
        written = [
            [row["class"], row["predicted"], row["estimate"], f"{row['low']} to {row['high']}"]
            for row in csv.DictReader(file)
        ]
    assert [row.locator("th, td").all_text_contents() for row in page.locator("#counts tr").all()] == written


def test_the_blind_page_gives_nothing_away_and_resumes(visit, tmp_path):
    cells = write_cells(tmp_path)
    addresses, results = queue.Queue(), queue.Queue()

    def start(rows):
        def count(answers):
            predictions = {"predicted": np.array(KINDS)[np.array(rows) % 3], "confidence": np.ones(len(rows))}
            return rotrbm.analysis.audit(pd.DataFrame(predictions), np.arange(len(rows)), answers)

        def ask():
            options = {"open_browser": False, "announce": addresses.put, "count": count}
            results.put(label_blindly(cells.take(rows), KINDS, tmp_path / "audit", **options).tolist())

        threading.Thread(target=ask, daemon=True).start()
        return visit(addresses.get(timeout=60))

    page = start([4, 0, 2])
    expect(page.locator("#stage-field")).to_have_text("in its field")
    assert "field.png" not in page.content() and "#obj" not in page.content()
    for _ in range(5):
        page.keyboard.down("1")
    page.keyboard.up("1")
    assert labelled(page) == 1 and column(tmp_path / "audit/answers.csv") == {"field.png#obj5": "ell"}
    page.keyboard.press("Control+z")
    expect(page.locator("#position")).to_have_text("Image 1")
    for key in "21":
        settled(page).keyboard.press(key)
    expect(page.locator("#done")).to_be_disabled()
    name_as(settled(page), "debris")
    page.click("#done")
    expect(page.locator("#finished")).to_be_visible()
    assert results.get(timeout=60) == ["fork", "ell", "debris"]

    page = start([2, 5, 4, 0])
    expect(page.locator("#position")).to_have_text("Image 2")
    page.get_by_role("button", name="3 hook").click()
    page.click("#done")
    assert results.get(timeout=60) == ["debris", "hook", "fork", "ell"]
