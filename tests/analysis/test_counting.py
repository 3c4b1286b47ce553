"""Audits, and the search for copies of an image."""

import io

import numpy as np
import pytest
from analysis.shapes import shapes
from PIL import Image
from scipy.ndimage import gaussian_filter
from scipy.stats import binomtest

import rotrbm
from rotrbm import InputError, analysis
from rotrbm.analysis.counting import auditing
from rotrbm.analysis.counting.copies import find_originals
from rotrbm.images import ImageSet


def predictions_of(shares, separation, n=1000):
    """The truth, and the table of a classifier whose classes lie ``separation`` deviations apart."""
    truth = np.repeat(np.arange(len(shares)), np.rint(n * np.array(shares)).astype(int))
    scores = separation * np.eye(len(shares))[truth] + np.random.default_rng(0).normal(size=(n, len(shares)))
    chances = np.exp(2 * scores) / np.exp(2 * scores).sum(axis=1, keepdims=True)
    return truth, {"predicted": scores.argmax(axis=1), "confidence": chances.max(axis=1)}


@pytest.mark.slow
@pytest.mark.parametrize("separation", [0, 2.3])
def test_intervals_hold_the_true_counts_however_poor_the_classifier(separation, monkeypatch):
    monkeypatch.setattr(auditing, "_more_labels", lambda *given: None)  # most of the time goes there
    truth, predictions = predictions_of([0.58, 0.4, 0.02], separation)
    true = np.bincount(truth)
    samples = (analysis.draw_sample(predictions, 100, random_state=seed) for seed in range(120))
    audits = [analysis.audit(predictions, rows, truth[rows]) for rows in samples]
    low, estimate, high = (np.array([one[name] for one in audits]) for name in ("low", "estimate", "high"))
    assert np.mean((low <= true) & (true <= high), axis=0).min() >= 0.92
    assert np.all(np.abs(estimate.mean(axis=0) - true) < 3 * estimate.std(axis=0) / np.sqrt(120) + 0.5)
    if separation:
        simple = binomtest(40, 100).proportion_ci(method="wilson")
        assert (high - low)[:, :2].mean() < 2 / 3 * 1000 * (simple.high - simple.low)


@pytest.mark.parametrize("found", [0, 3, 50])
def test_one_stratum_of_a_large_set_gives_wilsons_interval(found, monkeypatch):
    monkeypatch.setattr(auditing, "_CONTINUITY", 0)
    limits = auditing._interval(np.array([[found / 50]]), np.array([50]), np.array([10**7]))
    assert np.ravel(limits) / 10**7 == pytest.approx(
        binomtest(found, 50).proportion_ci(method="wilson"), abs=1e-4
    )


def test_a_larger_sample_holds_the_smaller_and_the_labels_that_it_asks_for_halve_the_interval():
    truth, predictions = predictions_of([0.5, 0.5], 1, n=4000)
    rows = analysis.draw_sample(predictions, 200)
    first = analysis.audit(predictions, rows, truth[rows])
    more = analysis.draw_sample(predictions, 200 + first["more_labels"][0])
    second = analysis.audit(predictions, more, truth[more])
    assert set(rows) < set(more)
    assert (second["high"] - second["low"])[0] / (first["high"] - first["low"])[0] == pytest.approx(
        0.5, abs=0.1
    )


def test_labelling_every_image_gives_the_exact_counts_precision_and_recall():
    predictions = {"predicted": np.array(["a", "a", "a", "b", ""]), "confidence": np.ones(5)}
    rows = analysis.draw_sample(predictions, 100)
    counts = analysis.audit(predictions, rows, np.array(["a", "a", "b", "b", "c"])[rows])
    assert counts["predicted"].tolist() == [3, 1, 0]
    assert counts["low"].tolist() == counts["estimate"].tolist() == counts["high"].tolist() == [2, 2, 1]
    assert counts["precision"][:2].tolist() == [0.667, 1] and counts["recall"].tolist() == [1, 0.5, 0]
    assert counts["more_labels"].tolist() == [0, 0, 0]


def test_a_rarely_predicted_class_is_seen_and_bad_samples_are_refused():
    truth, predictions = predictions_of([0.99, 0.01], 6)
    rows = analysis.draw_sample(predictions, 100)
    assert truth[rows].sum() >= 3
    with pytest.raises(InputError, match="draw at least 3"):
        analysis.draw_sample(predictions, 2)
    with pytest.raises(InputError, match="1 of the drawn images have no label"):
        analysis.audit(predictions, rows, ["", *truth[rows[1:]]])
    with pytest.raises(InputError, match="not a sample"):
        analysis.audit(predictions, np.arange(50), truth[:50])


def altered(pixels, angle, mirror):
    image = Image.fromarray(pixels).rotate(angle, Image.Resampling.BICUBIC)
    file = io.BytesIO()
    (image.transpose(Image.FLIP_LEFT_RIGHT) if mirror else image).save(file, "jpeg", quality=85)
    return np.asarray(Image.open(file))


def originals_of(images, labels):
    return find_originals(ImageSet(images), np.arange(len(images)), labels)


@pytest.mark.parametrize(
    ("angle", "mirror"), [(0, False), (90, False), (180, True), (33, False), (250, True)]
)
def test_a_turned_mirrored_or_resaved_copy_is_found(angle, mirror):
    textures = gaussian_filter(np.random.default_rng(0).normal(size=(20, 64, 64)), 1.5, axes=(1, 2))
    images = (128 + 200 * textures).clip(0, 255).astype(np.uint8)
    both = np.concatenate([images, [altered(image, angle, mirror) for image in images]])
    assert originals_of(both, np.arange(40) % 2).tolist() == list(range(20)) * 2


def test_like_shapes_are_no_copies_unless_their_pixels_are_the_same():
    assert originals_of(shapes().images, shapes().labels).tolist() == list(range(48))
    rod = np.pad(np.full((8, 30), 255, np.uint8), [(20, 20), (9, 9)])
    rods = [
        np.asarray(Image.fromarray(rod).rotate(angle, Image.Resampling.BICUBIC)) for angle in (7, 20, 33, 41)
    ]
    assert originals_of(np.stack([*rods, np.rot90(rods[1])]), np.zeros(5)).tolist() == [0, 1, 2, 3, 1]


@pytest.mark.slow
@pytest.mark.parametrize("name", ["hep2", "galaxies", "plankton"])
def test_distinct_real_images_are_not_merged(real_data, name):
    images = rotrbm.open_images(real_data(name))
    rows = np.arange(300)
    assert np.array_equal(find_originals(images, rows, np.zeros(300))[rows], rows)


def test_cut_outs_are_copies_only_if_most_of_their_field_is(monkeypatch):
    textures = gaussian_filter(np.random.default_rng(0).normal(size=(11, 48, 48)), 1.5, axes=(1, 2))
    cells = (128 + 200 * textures).clip(0, 255).astype(np.uint8)
    again = [altered(cell, 90, False) for cell in cells]
    images = ImageSet(np.concatenate([cells[:8], again[:4], cells[8:], again[4:5]]))
    images.obs["field"] = np.repeat(list("abcd"), 4)
    monkeypatch.setattr(ImageSet, "cutouts", "masks")
    found = find_originals(images, np.arange(16), np.zeros(16))
    assert found.tolist() == [*range(8), *range(4), *range(12, 16)]
