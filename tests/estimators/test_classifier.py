"""InvariantClassifier, and the learning from labels behind it."""

import copy
import tracemalloc

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from samples import quarter_turn

import rotrbm
from rotrbm import InputError, InvariantClassifier, analysis
from rotrbm.classifier import SemiSupervised
from rotrbm.classifier import learner as ridge
from rotrbm.classifier.predictor import Kernel, Points


@pytest.fixture(scope="module")
def known(digits):
    X, y = digits.train.images[:300], digits.train.labels[:300]
    encoder = rotrbm.InvariantEncoder(random_state=0).fit(X)
    few = np.concatenate([np.flatnonzero(y == digit)[:2] for digit in range(10)])
    labels = np.where(np.isin(np.arange(300), few), y, -1)
    return X, y, labels, encoder, encoder.transform(X)


@pytest.fixture(scope="module")
def classifier(known):
    return InvariantClassifier(known[3], random_state=0).fit(known[0], known[2], features=known[4])


@pytest.mark.slow
def test_two_labels_a_class_classify_new_images_whichever_way_they_point(classifier, digits):
    X, y = digits.test.images[:150], digits.test.labels[:150]
    chances = classifier.predict_proba(X)
    assert_allclose(chances.sum(axis=1), 1, atol=1e-6)
    assert np.mean(classifier.classes_[chances.argmax(axis=1)] == y) > 0.75
    assert_allclose(classifier.predict_proba(quarter_turn(X[:20])), chances[:20], atol=1e-3)


@pytest.mark.slow
def test_it_saves_whole_with_its_encoder(classifier, known, tmp_path):
    classifier.save(tmp_path / "c")
    loaded = rotrbm.load(tmp_path / "c")
    assert_array_equal(loaded.predict_proba(known[0][:20]), classifier.predict_proba(known[0][:20]))
    assert_array_equal(loaded.suggest(20), classifier.suggest(20))


@pytest.mark.slow
@pytest.mark.parametrize("gap", ["", None, np.nan, -1])
def test_text_labels_may_have_any_usual_gap(known, classifier, gap):
    X, _, labels, encoder, features = known
    names = [gap if label < 0 else f"digit {label}" for label in labels]
    model = InvariantClassifier(encoder, random_state=0).fit(X, names, features=features)
    assert model.predict(X[:9]).tolist() == [f"digit {label}" for label in classifier.predict(X[:9])]


@pytest.mark.slow
@pytest.mark.parametrize(
    ("y", "words"),
    [([1] * 300, "at least 2 classes"), ([-1] * 300, "0 classes"), ([0, 1], "2 labels for 300")],
)
def test_labels_that_cannot_teach_are_refused(known, y, words):
    with pytest.raises(InputError, match=words):
        InvariantClassifier(known[3]).fit(known[0], y, features=known[4])


@pytest.mark.slow
def test_suggestions_are_unlabelled_distinct_and_in_a_fixed_order(classifier, known):
    rows = classifier.suggest(1000)
    assert sorted(rows.tolist()) == np.flatnonzero(known[2] < 0).tolist()
    assert_array_equal(classifier.suggest(7), rows[:7])


def clouds(n=600, count=6, spread=0.35, seed=0):
    rng, codes = np.random.default_rng(seed), np.arange(n) % count
    return (np.eye(count, 20)[codes] + rng.normal(0, spread / 2, (n, 20))).astype(np.float32), codes


def learner_of(features, branches=(slice(None),)):
    return SemiSupervised(features, list(branches), 0)


def test_a_class_without_a_label_is_suggested_first_and_scores_as_an_outlier():
    features, codes = clouds()
    learner, rows = learner_of(features), np.flatnonzero(codes < 5)[:15]
    learned = learner.fit_rows(rows, codes[rows])
    assert 5 in codes[learned.suggest(2)]
    novelty = learned.predictor.novelty(learner.points)
    assert np.quantile(novelty[codes == 5], 0.1) > np.quantile(novelty[codes < 5], 0.9)


def test_without_labels_the_suggestions_cover_every_group():
    features, codes = clouds()
    assert set(codes[learner_of(features).fit(np.full(600, "")).suggest(6)]) == set(range(6))


@pytest.mark.slow
def test_the_unlabelled_images_help(known):
    _, y, _, _, features = known
    learner, scores = learner_of(features), []
    without = copy.copy(learner)
    without.points = Points(learner.points.features, 0 * learner.points.places)
    for draw in range(8):
        rows = np.array([np.flatnonzero(y == digit)[draw] for digit in range(10)])
        scores.append(
            [np.mean(one.fit_rows(rows, y[rows]).probabilities.argmax(1) == y) for one in (learner, without)]
        )
    assert np.mean(scores, axis=0)[0] > np.mean(scores, axis=0)[1] + 0.02


@pytest.mark.slow
def test_with_many_labels_it_finds_the_branch_that_matters_and_is_calibrated():
    features, codes = clouds(1500, 3, 0.9)
    noise = np.random.default_rng(1).normal(0, 1, (1500, 40)).astype(np.float32)
    learned = learner_of(np.hstack([features[:, :3], noise]), [slice(3), slice(3, None)]).fit_rows(
        np.arange(600), codes[:600]
    )
    gammas, chances = learned.predictor.arrays["gammas"], learned.probabilities[600:]
    assert gammas[0] > 8 * gammas[-1]
    assert chances.max(axis=1).mean() == pytest.approx(
        np.mean(chances.argmax(axis=1) == codes[600:]), abs=0.04
    )


def test_a_wrong_label_is_doubted():
    features, codes = clouds()
    assert learner_of(features).fit_rows(np.arange(60), np.r_[3, codes[1:60]]).doubted(5).tolist() == [0]


def test_both_solvers_give_the_scores_of_really_leaving_each_label_out():
    features, codes = clouds(40)
    points, targets = Points(features, features[:, :1]), np.eye(6)[codes]
    kernel = Kernel(np.full(20, 0.5, np.float32), 0.3)
    gram = kernel(points, points)
    without_first = gram[0, 1:] @ ridge.solve(gram[1:, 1:], targets[1:])[0]
    assert_allclose(ridge.solve(gram, targets)[1][0], without_first, atol=1e-5)
    assert_allclose(ridge.solve_many(kernel, points, points, targets)[1][0], without_first, atol=1e-3)


@pytest.mark.slow
def test_a_large_set_never_gets_a_square_matrix(monkeypatch):
    for name in ("_MOST_NODES", "_MOST_CENTRES", "_MOST_TUNED"):
        monkeypatch.setattr(ridge, name, 300)
    features, codes = clouds(12_000)
    tracemalloc.start()
    chances = learner_of(features).fit_rows(np.arange(11_000), codes[:11_000]).probabilities
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert peak < 11_000**2 * 4 / 5
    assert np.mean(chances.argmax(axis=1)[11_000:] == codes[11_000:]) > 0.98


@pytest.mark.slow
def test_groups_stay_out_of_their_own_folds():
    """Each slide has its own look and one class, so only a leak can give that class away."""
    features, slides = clouds(360, 12)
    labels = np.array(["a", "b"])[slides % 2]
    assert analysis.evaluate(features, labels).accuracy > 0.95
    assert analysis.evaluate(features, labels, groups=slides).accuracy < 0.75
    with pytest.raises(InputError, match="two groups"):
        analysis.evaluate(features, labels, groups=slides % 2)


@pytest.mark.slow
def test_a_class_that_could_not_be_tested_gets_no_high_confidence():
    features, codes = clouds(spread=0.1)
    labels = np.where((codes < 5) | (np.arange(600) == 5), codes.astype(str), "")
    predicted, confidence = analysis.evaluate(features, labels).predict(features[:12])
    assert predicted.tolist() == list("012345012345")
    assert confidence[predicted == "5"].max() <= 0.5 < confidence[predicted != "5"].min()
    assert confidence.max() < 1
