"""The page's accuracy against the accuracy on new images, and its advice on stopping."""

import numpy as np
import pytest
from analysis.shapes import fitted, shapes
from scipy.stats import binomtest

from rotrbm import InvariantClassifier
from rotrbm.images.identity import Identity, identify
from rotrbm.labelling.accuracy import interval, random_order
from rotrbm.labelling.learning import Learning
from rotrbm.labelling.store import LabelStore


def blobs(size, apart, seed=0, n_classes=3, width=12):
    """Features and classes. The classes overlap unless they are far ``apart``."""
    rng = np.random.default_rng(seed)
    codes = rng.integers(n_classes, size=size)
    features = apart * np.eye(n_classes, width)[codes] + rng.normal(size=(size, width))
    return features.astype(np.float32), np.char.add("class", codes.astype(str))


class Page:
    """What serves the page for ``features``, with the true labels of the ``first`` rows."""

    def __init__(self, folder, features, truth, first, contents=None):
        self.truth = truth
        contents = contents or [f"{folder.name}-{row}" for row in range(len(truth))]
        images = [Identity(str(row), content) for row, content in enumerate(contents)]
        given = np.where(np.isin(np.arange(len(truth)), first), truth, "")
        folder.mkdir(exist_ok=True)
        self.store = LabelStore(folder / "labels.csv", images, given.tolist())
        self.learning = Learning(None, features, self.store, 0)

    def label(self, rows):
        self.store.label([(str(self.truth[row]), [row]) for row in rows])
        self.learning.predictions()

    def label_batch(self):
        self.label(self.learning.draw(8) + self.learning.suggest(16, []))
        return self.learning.accuracy()

    def accuracy_on(self, features, truth):
        _, learned = self.learning._fitted()
        return np.mean(learned.classes[learned.predictor.assess(features).chances.argmax(axis=1)] == truth)


def one_of_each(truth):
    return np.unique(truth, return_index=True)[1]


@pytest.mark.slow
@pytest.mark.parametrize("first", ["hardest", "easiest"])
def test_the_accuracy_is_that_on_new_images_whichever_were_labelled_first(tmp_path, first):
    errors, held = [], []
    for seed in range(8):
        features, truth = blobs(150, 2.0, seed)
        second, best = np.sort(features[:, :3], axis=1)[:, 1:].T
        by_ease = np.argsort(best - second)
        page = Page(
            tmp_path / str(seed), features, truth, by_ease[:70] if first == "hardest" else by_ease[70:]
        )
        page.label(page.learning.draw(40))
        said = page.learning.accuracy()
        true = page.accuracy_on(*blobs(1_000, 2.0, 100 + seed))
        errors.append(said["accuracy"] - true)
        held.append(said["low"] <= true <= said["high"])
    # The images that were left would be off by 10 points or more. The mean's standard error is 1.5.
    assert abs(np.mean(errors)) < 0.04 and sum(held) >= 7


@pytest.mark.slow
def test_many_classes_with_few_labels_each_are_not_flattered(tmp_path):
    errors = []
    for seed in range(16):
        features, truth = blobs(150, 3.0, seed, n_classes=25, width=25)
        page = Page(tmp_path / str(seed), features, truth, range(150))
        true = page.accuracy_on(*blobs(1_000, 3.0, 100 + seed, n_classes=25, width=25))
        errors.append(page.learning.accuracy()["accuracy"] - true)
    assert abs(np.mean(errors)) < 0.04


def test_a_given_classifier_is_judged_as_if_it_had_not_learned_from_the_images(tmp_path):
    images = shapes()
    noise = np.random.default_rng(0).permutation(images.labels)
    earlier = InvariantClassifier(fitted(), random_state=0).fit(images.images, noise)
    store = LabelStore(tmp_path / "labels.csv", identify(images))
    store.inherit(earlier.classes_.tolist(), "earlier")
    learning = Learning(fitted(), fitted().transform(images), store, 0, earlier)
    said = learning.accuracy()
    assert learning.draw(8) == [], "none of these images can test it"
    assert said["sample"] == 48 and said["low"] < 1 / 3 < said["high"] < 0.65


def test_a_copy_does_not_vouch_for_its_image(tmp_path):
    features, truth = blobs(40, 0.0)
    page = Page(
        tmp_path / "out", np.tile(features, (2, 1)), np.tile(truth, 2), range(80), [*map(str, range(40))] * 2
    )
    assert page.learning.accuracy()["accuracy"] < 0.55


def test_tiles_that_are_all_alike_are_as_easy_as_new_ones_will_be(tmp_path):
    features, truth = blobs(60, 9.0)
    features[:30], truth[:30] = 0, "empty"
    page = Page(tmp_path / "out", features, truth, range(60), ["empty"] * 30 + [*map(str, range(30))])
    assert page.learning.accuracy()["accuracy"] > 0.95


def test_a_random_image_that_is_passed_over_holds_up_the_sample_and_comes_back(tmp_path):
    features, truth = blobs(100, 2.0)
    page = Page(tmp_path / "out", features, truth, one_of_each(truth))
    skipped, *others = page.learning.draw(40)
    assert not {skipped, *others} & set(page.learning.suggest(100, []))
    page.label(others)
    assert page.learning.accuracy()["needed"] == 1 and page.learning.draw(8)[0] == skipped
    page.label([skipped])
    said = page.learning.accuracy()
    assert said["sample"] >= 40
    again = Page(tmp_path / "out", features, truth, []).learning.accuracy()
    assert again | {"version": 0} == said | {"version": 0}, "a restart changes nothing"


def test_the_order_of_the_images_does_not_depend_on_the_others():
    keys = np.array([f"c{number}-1" for number in range(50)])
    whole = keys[random_order(keys.tolist())].tolist()
    part = keys[::-2][random_order(keys[::-2].tolist())].tolist()
    assert part == [key for key in whole if key in part] != sorted(part)


@pytest.mark.parametrize("n_right", [0, 17, 40])
def test_the_interval_is_the_exact_binomial_one(n_right):
    assert interval(n_right, 40) == pytest.approx(tuple(binomtest(n_right, 40).proportion_ci()))


@pytest.mark.slow
def test_it_says_to_stop_when_the_rest_would_teach_little(tmp_path):
    features, truth = blobs(300, 3.5)
    page = Page(tmp_path / "easy", features, truth, one_of_each(truth))
    while page.label_batch()["verdict"] != "good":
        assert page.store.n_labels <= 150
    new = blobs(2_000, 3.5, 1)
    then = page.accuracy_on(*new)
    page.label(range(300))
    assert page.learning.accuracy()["verdict"] == "complete" and page.accuracy_on(*new) - then < 0.02


@pytest.mark.slow
@pytest.mark.parametrize(("apart", "n_classes", "verdict"), [(1.5, 2, "flat"), (3.0, 30, "rising")])
def test_a_poor_accuracy_is_told_apart_from_one_that_is_still_rising(tmp_path, apart, n_classes, verdict):
    features, truth = blobs(900, apart, n_classes=n_classes, width=2 * n_classes)
    page = Page(tmp_path / "poor", features, truth, one_of_each(truth))
    page.label(page.learning.draw(410))
    said = page.learning.accuracy()
    assert said["verdict"] == verdict and said["high"] < 0.95
    assert [point["labels"] for point in said["curve"]] == [25, 51, 102, 203, 410 + n_classes]


def test_confirming_easy_images_is_no_reason_to_stop(tmp_path):
    features, truth = blobs(200, 2.0)
    second, best = np.sort(features[:, :3], axis=1)[:, 1:].T
    page = Page(tmp_path / "easy", features, truth, np.argsort(second - best)[:90])
    page.label(page.learning.draw(16))
    assert page.learning.accuracy()["verdict"] in ("rising", "unclear")


@pytest.mark.parametrize("size", [2, 3, 7])
def test_a_tiny_folder_is_complete_once_it_is_labelled(tmp_path, size):
    features, _ = blobs(size, 0.0)
    page = Page(tmp_path / "out", features, np.array(["a", "b"] * size)[:size], range(size))
    said = page.learning.accuracy()
    assert said["verdict"] == "complete" and said["sample"] == size


def test_the_curve_has_stages_that_hold_no_image_of_the_sample(tmp_path):
    features, truth = blobs(400, 2.0)
    last = random_order([f"out-{row}-1" for row in range(400)])[-40:]
    page = Page(tmp_path / "out", features, truth, last)
    page.label(page.learning.draw(24))
    assert [point["labels"] for point in page.learning.accuracy()["curve"]] == [16, 32, 64]
