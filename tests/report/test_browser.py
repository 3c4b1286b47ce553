"""The report in a headless browser."""

import csv
import io
import time

import numpy as np
import pytest
from analysis.shapes import fitted, shapes
from matplotlib import colormaps
from PIL import Image
from report import browsers
from report.browsers import LABEL, NAME, expect, in_both_browsers, lasso, names, pixels, settled
from threadpoolctl import threadpool_limits

import rotrbm
from rotrbm import ImageSet, analysis
from rotrbm.io import Settings, open_images, write_image
from rotrbm.report import thumbnails, write_report

browser, visit = browsers.browser, browsers.visit
pytestmark = pytest.mark.slow
TITLE = "</title><i>é"


@pytest.fixture(scope="module", autouse=True)
def one_thread():
    """On so few images, threads only wait for one another."""
    with threadpool_limits(1):
        yield


@pytest.fixture(scope="module")
def report(tmp_path_factory):
    """Three clusters of 16, in each of which the last four have no label."""
    path, images = tmp_path_factory.mktemp("report") / "report.html", shapes()
    labels = np.where(np.arange(48) % 16 >= 12, "", np.where(images.labels == "ell", LABEL, images.labels))
    ids = np.array([NAME, "a/128344.jpg", "b/44.jpg", "=1,2.png", *images.ids[4:]])
    clustering = rotrbm.InvariantClustering(3, encoder=fitted(), random_state=0).fit(images.images)
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(thumbnails, "_COLUMNS", 4)  # several sheets
        write_report(
            path,
            fitted(),
            ImageSet(images.images, ids, labels, settings=images.settings),
            clustering=clustering,
            title=TITLE,
        )
    return path.as_uri()


def quick_report(folder, squares, labels=None, kind="uint8"):
    """The report of an untrained model on ``squares``, as if read from files of dtype ``kind``."""
    n, side, _, channels = squares.shape
    settings = Settings(side, channels=channels, intensity={kind: (0, 255)})
    squares = squares.astype(np.float32).reshape(n, *settings.image_shape)
    images = ImageSet(squares, np.array([f"{k}.tif" for k in range(n)]), labels, np.ones(n), settings)
    model = rotrbm.RBM(4, n_iter=0, random_state=0).fit(squares)
    clustering = rotrbm.InvariantClustering(2, encoder=model, random_state=0).fit(squares)
    write_report(folder / "report.html", model, images, clustering=clustering)
    return (folder / "report.html").as_uri()


def downloaded(button):
    return [row["id"] for row in csv.DictReader(io.StringIO(browsers.download(button).decode(), newline=""))]


def type_in_find(page, text):
    page.click("#find")
    page.keyboard.press("Control+a")
    page.keyboard.type(text)


def find(page, name):
    type_in_find(page, name)
    expect(page.locator("#name")).to_have_text(name)
    return page.locator("#views canvas").first


def test_clicks_lead_to_the_right_images(visit, report):
    page = visit(report)
    for name in ("ell/05.png", "hook/47.png"):
        own = shapes().images[shapes().ids.tolist().index(name)]
        assert np.corrcoef(pixels(find(page, name)).ravel(), own.ravel())[0, 1] > 0.97
    neighbours = names(page.locator("#neighbours .tile"))
    assert [other[:4] for other in neighbours] == ["hook"] * 12 and name not in neighbours
    for tile in (page.locator("#outliers .tile").last, page.locator(".cluster .tile").last):
        tile.click()
        expect(page.locator("#name")).to_have_text(names(tile)[0])
        np.testing.assert_array_equal(
            pixels(tile.locator("canvas")), pixels(page.locator("#views canvas").first)
        )

    def likeness():
        tiles = page.locator(".cluster").last.locator(".tile canvas")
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
    type_in_find(page, "onerror")
    page.select_option("#colour", "label")
    expect(page.locator("#name")).to_have_text(NAME)
    for part in ("#facts", "#legend", "#clusters"):
        expect(page.locator(part)).to_contain_text(LABEL)
    assert page.title().startswith(TITLE)
    expect(page.locator("b, i, img[src=x], #sample")).to_have_count(0)
    policy = page.locator("meta[http-equiv]").get_attribute("content")
    assert policy.startswith("default-src 'none'") and "unsafe" not in policy


def test_a_large_set_shows_a_stated_sample_with_its_oddest_image(visit, tmp_path):
    images = np.random.default_rng(0).integers(0, 60, (20_000, 4, 4), np.uint8)
    images[::2, :2] += 100
    images[17_777] = 255
    model = rotrbm.RBM(4, n_iter=0, random_state=0).fit(images[:50])
    analysis.keep_reference(model, images[:100])
    clustering = rotrbm.InvariantClustering(2, encoder=model, max_samples=100, random_state=0).fit(images)
    write_report(tmp_path / "report.html", model, images, clustering=clustering, max_shown=60)
    page = visit((tmp_path / "report.html").as_uri())
    expect(page.locator("#sample")).to_contain_text("a sample of 60 of the 20,000 images")
    assert page.locator("#outliers .tile").first.get_attribute("title") == "17777"
    expect(page.locator("[data-view], #angles")).to_have_count(0)  # a plain RBM has no angles
    expect(page.locator("#colour option[value=label]")).to_have_count(0)
    hidden = min(set(map(str, range(10_000, 20_000))) - set(page.evaluate("data.ids")))
    type_in_find(page, hidden)
    cluster = clustering.labels_[int(hidden)]
    expect(page.locator("#found")).to_have_text(
        f"1 of 1: {hidden} is in cluster {cluster}, but not in this sample"
    )
    page.keyboard.type("x")
    expect(page.locator("#found")).to_have_text("No match")
    members = downloaded(page.locator(".cluster .save").last)
    assert sorted(map(int, members)) == np.flatnonzero(clustering.labels_ == 1).tolist()


@in_both_browsers
def test_selections_and_their_ids(visit, report):
    page = visit(report)
    card = page.locator(".cluster", has_text=LABEL)
    expect(card.locator(".share")).to_have_text(f"Of 12 labelled: 100% {LABEL}")
    tiles, download = card.locator(".tile"), page.locator("#download")
    tiles.nth(1).click()
    tiles.nth(4).click(modifiers=["Shift"])
    tiles.nth(2).click(modifiers=["Control"])
    tiles.nth(7).locator(".tick").click()
    assert names(card.locator(".tile[aria-pressed=true]")) == [names(tiles)[k] for k in (1, 3, 4, 7)]

    card.locator(".select").click()
    members = {NAME, "a/128344.jpg", "b/44.jpg", "'=1,2.png", *shapes().ids[4:16]}
    assert set(downloaded(card.locator(".save"))) == members
    page.locator("#gathered .tile[title^='b/44']").click()
    assert set(downloaded(download)) == members - {"b/44.jpg"}

    page.click("#clear")
    find(page, "hook/40.png")
    page.click("#like")
    assert [name[:4] for name in downloaded(download)] == ["hook"] * 13
    page.click("#focus")
    lasso(page, 0, 0.47)
    left = downloaded(download)
    lasso(page, 0.47, 1)
    assert 0 < len(left) < 48 and len({*left, *downloaded(download)}) == 48


def test_find_prefers_a_whole_name_and_steps_through_the_rest(visit, report):
    page = visit(report)
    name = page.locator("#name")
    type_in_find(page, "44.jpg")
    expect(name).to_have_text("b/44.jpg")
    page.press("#find", "Enter")
    expect(name).to_have_text("a/128344.jpg")
    expect(page.locator("#found")).to_have_text("2 of 2")
    type_in_find(page, "nothing")
    expect(name).to_have_text("No image is selected")
    expect(page.locator("#about")).to_be_hidden()
    page.keyboard.press("Backspace")
    expect(page.locator("#find")).to_have_value("nothin")
    page.keyboard.press("Tab")
    expect(page.locator("#find-previous")).to_be_focused()


def test_a_lasso_takes_what_it_is_drawn_round_and_no_click_loses_it(visit, report):
    page = visit(report)
    selected = page.locator("#selected")
    page.locator("#legend .chip").first.click()
    lasso(page, 0, 1)
    expect(selected).to_have_text("48 selected")
    tile = page.locator("#outliers .tile").first
    tile.click()
    expect(page.locator("#name")).to_have_text(names(tile)[0])
    page.keyboard.press("ArrowRight")
    page.click("#map")
    expect(selected).to_have_text("48 selected")
    for replace in (page.locator("#clear"), page.locator(".cluster .select").first):
        replace.click()
        expect(selected).not_to_have_text("48 selected")
        page.get_by_role("button", name="Restore 48").click()
        expect(selected).to_have_text("48 selected")


def test_long_labels_hide_no_share_and_the_scale_is_the_overlays(visit, tmp_path):
    squares = np.random.default_rng(0).uniform(0, 1, (24, 8, 8, 1))
    labels = np.array([f"{'a very long name of a class, ' * 5}{k % 3}" for k in range(24)])
    page = visit(quick_report(tmp_path, squares, labels))
    caption = page.locator(".cluster .share").first
    box, shares = caption.bounding_box(), caption.locator("span").all()
    assert len(shares) == 3
    for share in (one.bounding_box() for one in shares):
        assert share["x"] + share["width"] <= box["x"] + box["width"]
        assert share["y"] + share["height"] <= box["y"] + box["height"] + 1

    page.locator("#colour").press("o")
    ramp = np.asarray(Image.open(io.BytesIO(page.locator(".ramp").screenshot())))
    for share in (0.1, 0.9):
        shown = ramp[len(ramp) // 2, int(share * ramp.shape[1]), :3]
        np.testing.assert_allclose(shown, colormaps["viridis"](share, bytes=True)[:3], atol=20)


@in_both_browsers
def test_the_keyboard_alone_and_the_way_back(visit, report):
    page = visit(report)
    name, press = page.locator("#name"), page.keyboard.press
    press("m")
    seen = set()
    for key in ("Left", "Left", "Up", "Right", "Right", "Down"):
        press(f"Arrow{key}")
        seen.add(name.inner_text())
    assert len(seen) >= 3
    first = name.inner_text()
    press("n")
    press("End")
    neighbour = names(page.locator("#neighbours .tile"))[-1]
    page.locator("#detail").evaluate("panel => panel.scrollTop = 500")
    press("Enter")
    expect(name).to_have_text(neighbour)
    expect(page.locator("#neighbours .tile").first).to_be_visible()
    expect(page.locator("#neighbours :focus")).to_have_count(1)
    assert page.locator("#detail").evaluate("panel => panel.scrollTop") == 0
    page.go_back()
    expect(name).to_have_text(first)
    assert page.locator(".tile[tabindex='0']").count() == 5  # three clusters, outliers and neighbours

    for _ in range(6):
        press("+")
    box = settled(page).locator("#map").bounding_box()
    page.mouse.move(box["x"] + box["width"] / 2, box["y"] + box["height"] / 2)
    assert names(page.locator("#map")) == [first]
    page.locator("#legend .chip").nth(1).press("Enter")
    expect(page.locator("#legend [aria-pressed=true]")).to_be_focused()


def test_a_phone_pinches_and_keeps_the_map_beside_the_panel(visit, report):
    page = visit(report, width=390, has_touch=True, is_mobile=True)
    canvas, panel, everything = page.locator("#map"), page.locator("#detail"), page.text_content("#in-view")
    expect(panel).to_be_hidden()
    page.locator("#outliers .tile").first.tap()
    canvas.tap()
    expect(panel).to_be_visible()
    box = canvas.bounding_box()
    assert box["y"] >= 0 and box["y"] + box["height"] <= panel.bounding_box()["y"] + 1
    assert page.evaluate("document.documentElement.scrollWidth") == 390

    touch, y = page.context.new_cdp_session(page), box["y"] + box["height"] / 2
    for kind, reach in (("touchStart", 20), ("touchMove", 60), ("touchMove", 120), ("touchEnd", 0)):
        fingers = [{"x": 195 + side * reach, "y": y, "id": side + 1} for side in (-1, 1) if reach]
        touch.send("Input.dispatchTouchEvent", {"type": kind, "touchPoints": fingers})
    expect(page.locator("#in-view")).not_to_have_text(everything)
    page.tap("#close")
    expect(panel).to_be_hidden()


def test_a_flick_on_the_map_does_not_cost_the_next_tap(visit, report):
    page = visit(report, width=390, has_touch=True, is_mobile=True)
    canvas, panel = page.locator("#map"), page.locator("#detail")
    page.locator("#outliers .tile").first.tap()
    canvas.tap()
    expect(panel).to_be_visible()

    box, touch, now = canvas.bounding_box(), page.context.new_cdp_session(page), time.time()
    flick = (("touchStart", 100), ("touchMove", 160), ("touchMove", 240), ("touchEnd", 0))
    for frame, (kind, x) in enumerate(flick):
        fingers = [{"x": x, "y": box["y"] + box["height"] / 2}] if x else []
        # Stated times give the flick the same speed on a busy machine.
        event = {"type": kind, "touchPoints": fingers, "timestamp": now + frame / 60}
        touch.send("Input.dispatchTouchEvent", event)
    page.tap("#close")
    expect(panel).to_be_hidden()


def test_colour_with_forty_classes(visit, tmp_path):
    squares = np.random.default_rng(0).uniform(0, 0.1, (120, 8, 8, 3))
    squares[:, :4] += [0.9, 0.4, 0]
    page = visit(quick_report(tmp_path, squares, np.array([f"class number {k % 40}" for k in range(120)])))
    picture = find(page, "7.tif")
    top = [pixels(picture, channel)[:12].mean() for channel in range(3)]
    np.testing.assert_allclose(top, [242, 115, 13], atol=12)
    page.select_option("#channel", label="Green")
    np.testing.assert_allclose([pixels(picture, channel)[:12].mean() for channel in range(3)], top[1], atol=1)

    page.select_option("#colour", "label")
    expect(page.locator("#legend .chip")).to_have_count(40)
    assert page.locator("#legend").evaluate(
        "e => e.scrollHeight <= e.clientHeight && e.scrollWidth <= e.clientWidth"
    )
    page.select_option("#colour", "outlier")
    expect(page.locator("#legend")).to_contain_text("Clipped")


def test_three_stains_are_not_drawn_as_red_green_and_blue(visit, tmp_path):
    squares = np.random.default_rng(0).uniform(0, 0.002, (20, 8, 8, 3))
    squares[:, 2:4, :, 0] += 0.9
    squares[:, 6:, :, 2] += 0.05
    page = visit(quick_report(tmp_path, squares, kind="uint16"))
    expect(page.locator("#channel option")).to_have_text(["Overlay", "Channel 0", "Channel 1", "Channel 2"])
    picture = find(page, "3.tif")
    page.select_option("#channel", label="Channel 2")
    shown = pixels(picture)
    assert shown[:18].max() < 30 and shown[28:].min() > 200


@pytest.mark.parametrize("n_dim", [1, 10])
def test_dim_images_can_be_seen(visit, tmp_path, n_dim):
    squares = np.random.default_rng(0).uniform(0, 0.05, (20, 8, 8, 1))
    squares[:, :4] += 0.9
    squares[:n_dim] *= 0.03
    page = visit(quick_report(tmp_path, squares))
    picture = find(page, "0.tif")
    assert page.is_checked("#stretch") == (n_dim == 10)
    page.check("#stretch")
    assert pixels(picture)[:12].mean() > 200
    page.uncheck("#stretch")
    assert 4 < pixels(picture)[:12].mean() < 12
    page.fill("#contrast", "2")
    assert pixels(picture)[:12].mean() > 90


def test_measurements_colour_the_map_and_an_object_is_shown_in_its_field(visit, tmp_path):
    mask = np.zeros((100, 400), np.uint8)
    for k in range(12):
        mask[10 + 50 * (k % 2) :, 30 * k + 5 :][: 10 + 20 * (k % 2), : 10 + k] = k + 1
    write_image(tmp_path / "images/a.png", 200 * (mask > 0).astype(np.uint8))
    write_image(tmp_path / "masks/a.png", mask)
    stack = open_images(tmp_path / "images", masks=tmp_path / "masks", channel_names=["<i>DNA"])
    stack.obs["label"] = [LABEL, "tall"] * 6
    write_report(tmp_path / "report.html", rotrbm.RBM(4, n_iter=0, random_state=0).fit(stack), stack)

    page = visit((tmp_path / "report.html").as_uri())
    expect(page.locator("#label-traits dt").first).to_have_text(f"{LABEL} (6)")
    expect(page.locator("#label-traits dd").last).to_contain_text("larger (area 480 against 150 px²)")
    page.select_option("#colour", label="total of channel <i>DNA")
    expect(page.locator("#legend")).to_have_text("20,000126,000")
    find(page, "a.png#obj8")
    expect(page.locator("#measurements dd").first).to_have_text("510 px²")
    page.click("#field")
    field, frame = (page.locator(f"#field-large {part}").bounding_box() for part in ("img", ".frame"))
    box = [frame["x"] - field["x"], frame["y"] - field["y"], frame["width"], frame["height"]]
    np.testing.assert_allclose(box, [215, 60, 17, 30], atol=0.5)
