"""InvariantClassifier, and the learning from labels behind it."""

import copy
import tracemalloc

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from samples import quarter_turn
from sklearn.base import clone
from sklearn.frozen import FrozenEstimator

import rotrbm
from rotrbm import InputError, InvariantClassifier, InvariantClustering, analysis
from rotrbm._svm import KernelSVM
from rotrbm.classifier import ADDED_STATE, Earlier, SemiSupervised, regression, upgraded
from rotrbm.classifier.regression import Examples, Kernel, LowRankRidge, Points, Ridge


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


def learner_of(features, blocks=(slice(None),), **more):
    return SemiSupervised(features, list(blocks), 0, **more)


def test_a_class_without_a_label_is_suggested_first():
    features, codes = clouds()
    learner, rows = learner_of(features), np.flatnonzero(codes < 5)[:15]
    learned = learner.fit_rows(rows, codes[rows])
    assert 5 in codes[learned.suggest(2)]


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


@pytest.mark.parametrize("left", [[0, 20], [39]])
def test_both_solvers_give_the_scores_of_really_leaving_a_group_out(left):
    features, codes = clouds(40)
    rows = np.arange(40)
    origins = np.where(rows < 30, rows % 20, rows)
    examples = Examples(features, features[:, :1], codes, origins, rows != origins)
    kernel, targets = Kernel(np.full(20, 0.5, np.float32), 0.3), np.eye(6)[codes]
    gram, kept = kernel(examples.points, examples.points), np.delete(rows, left)
    penalised = (gram + np.diag(examples.penalties))[np.ix_(kept, kept)]
    expected = gram[np.ix_(left, kept)] @ np.linalg.solve(penalised, targets[kept])
    assert_allclose(Ridge(gram, targets, examples.penalties).left_out(origins)[left], expected, atol=1e-4)
    low_rank = LowRankRidge(kernel, examples, examples.points, targets)
    assert_allclose(low_rank.left_out(origins)[left], expected, atol=2e-3)


@pytest.mark.slow
def test_a_large_set_never_gets_a_square_matrix(monkeypatch):
    for name in ("learner._MOST_NODES", "regression.MOST_CENTRES", "regression._MOST_TUNED"):
        monkeypatch.setattr(f"rotrbm.classifier.{name}", 300)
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
    by_slide = analysis.evaluate(features, labels, groups=slides)
    assert by_slide.accuracy < 0.75 and by_slide.standard_error > 2 * np.sqrt(0.25 / 360)
    with pytest.raises(InputError, match="one group only"):
        analysis.evaluate(features, labels, groups=slides % 2)


@pytest.mark.slow
def test_a_class_that_could_not_be_tested_gets_no_high_confidence():
    features, codes = clouds(spread=0.1)
    labels = np.where((codes < 5) | (np.arange(600) == 5), codes.astype(str), "")
    predicted, confidence = analysis.evaluate(features, labels).predict(features[:12])
    assert predicted.tolist() == list("012345012345")
    assert confidence[predicted == "5"].max() <= 0.5 < confidence[predicted != "5"].min()
    assert confidence.max() < 1


@pytest.mark.slow
def test_minus_one_is_no_class_among_text_and_is_not_scored(known):
    X, y, labels, encoder, features = known
    names = np.array([-1 if label < 0 else f"digit {label}" for label in labels])
    model = InvariantClassifier(encoder, random_state=0).fit(X, names, features=features)
    assert model.classes_.tolist() == [f"digit {digit}" for digit in range(10)]
    labelled = labels >= 0
    assert model.score(X, names) == model.score(X[labelled], names[labelled]) > 0.9
    assert analysis.evaluate(features[:60], np.where(y[:60] < 3, y[:60], -1)).classes.tolist() == [0, 1, 2]


@pytest.mark.slow
@pytest.mark.parametrize("wrap", [lambda encoder: encoder, FrozenEstimator])
@pytest.mark.parametrize("cls", [InvariantClassifier, InvariantClustering])
def test_a_fitted_or_frozen_encoder_survives_cloning_and_saving(known, cls, wrap, tmp_path):
    X, y, _, encoder, features = known
    model = clone(cls(encoder=wrap(encoder), random_state=0)).fit(X[:24], y[:24])
    model.save(tmp_path / "m")
    assert_allclose(rotrbm.load(tmp_path / "m").encoder_.transform(X[:3]), features[:3], atol=1e-4)


@pytest.mark.slow
def test_it_grows_by_a_class_and_keeps_the_old_ones(known, tmp_path):
    X, y, _, encoder, features = known
    first, second = np.flatnonzero(y < 3), np.flatnonzero(y == 4)
    model = InvariantClassifier(encoder, random_state=0).fit(X[first], y[first], features=features[first])
    model.save(tmp_path / "c")
    grown = rotrbm.load(tmp_path / "c").grow(X[second], np.where(np.arange(len(second)) < 5, 4, -1))
    assert grown.classes_.tolist() == [0, 1, 2, 4]
    assert grown.score(X[first], y[first]) > 0.97 and grown.score(X[second], y[second]) > 0.85


def earlier_of(learned):
    return Earlier(learned.classes, learned.predictor.arrays)


def test_growing_relabels_an_image_that_it_holds_and_renames_or_drops_classes():
    features, codes = clouds(60, 3)
    labels = np.array(["a", "b", "c"])[codes]
    source = learner_of(features[:6], earlier=earlier_of(learner_of(features).fit(labels)))
    grown = source.fit(np.array(["b", "", "", "", "", ""]))
    assert np.bincount(grown.predictor.arrays["codes"]).tolist() == [19, 21, 20]
    assert len(source.nodes) == 60 and grown.probabilities.shape == (6, 3)
    renamed = source.fit(np.full(6, ""), renamed={"a": "z", "c": ""})
    assert renamed.classes[renamed.predictor.arrays["codes"]].tolist() == ["z", "b"] * 20


def test_growing_keeps_the_labels_that_carry_no_weight_of_their_own(monkeypatch):
    monkeypatch.setattr(regression, "MOST_CENTRES", 20)
    features, codes = clouds(90, 3)
    first = learner_of(features[:60]).fit_rows(np.arange(60), codes[:60])
    grown = learner_of(features[60:], earlier=earlier_of(first)).fit_rows(np.arange(30), codes[60:])
    assert np.bincount(grown.predictor.arrays["codes"]).tolist() == [30, 30, 30]


def test_the_labels_of_an_older_file_are_read_back_from_its_weights_even_the_wrong_ones():
    features, codes = clouds(60, 3, 1.5)
    labels = np.random.default_rng(0).permutation(codes)
    arrays = learner_of(features).fit_rows(np.arange(60), labels).predictor.arrays
    old = {name: array for name, array in arrays.items() if name not in ADDED_STATE}
    assert_array_equal(upgraded(old, [slice(None)])["codes"], labels)


def test_a_class_between_two_others_is_found_from_ten_labels_as_well_as_by_an_svm():
    rng, codes = np.random.default_rng(0), np.arange(300) % 3
    features = np.column_stack([codes + rng.normal(0, 0.15, 300), rng.normal(0, 0.12, (300, 200))])
    learned = learner_of(features.astype(np.float32)).fit_rows(np.arange(30), codes[:30])
    svm = KernelSVM().fit(features[:30], codes[:30]).accuracy(features[30:], codes[30:])
    assert 100 * np.mean(learned.probabilities[30:].argmax(axis=1) == codes[30:]) > svm - 1


@pytest.mark.parametrize("copies", [1, 4])
def test_strange_images_are_unfamiliar_and_doubted_and_new_ordinary_ones_are_not(copies):
    features, codes = clouds(120, 3)
    features, codes = np.tile(features, (copies, 1)), np.tile(codes, copies)
    predictor = learner_of(features, [slice(17), slice(17, 20)]).fit_rows(np.arange(30), codes[:30]).predictor
    new = clouds(300, 3, seed=1)[0]
    ordinary, strange = predictor.assess(new), predictor.assess(new + np.eye(20)[19] * 1.6)
    assert ordinary.unfamiliar.mean() <= 0.02 and strange.unfamiliar.mean() > 0.95
    assert strange.chances.max(axis=1).mean() < ordinary.chances.max(axis=1).mean() - 0.25
    assert not predictor.assess(features).unfamiliar.any()


def test_a_common_shift_is_drift_and_another_mix_of_classes_is_not():
    features, codes = clouds(300, 3)
    predictor = learner_of(features).fit_rows(np.arange(30), codes[:30]).predictor
    new, kinds = clouds(300, 3, seed=1)
    found = []
    for folder in (new, new[kinds == 0], new + np.eye(20)[19] * 0.35):
        drift, assessed = analysis.Drift(), predictor.assess(folder)
        drift.add(assessed)
        found.append(drift.found)
        assert assessed.unfamiliar.mean() < 0.1
    assert found == [False, False, True]


@pytest.mark.parametrize("column", [0, 19])
def test_copies_are_learned_from_unless_they_change_what_the_classes_differ_in(column):
    features, codes = clouds(100, 2)
    features[:, 1] = 0
    rng = np.random.default_rng(0)

    def disturb(rows):
        return features[rows] + np.eye(20)[column] * rng.normal(0, 1.5, (len(rows), 1))

    learned = learner_of(features, disturb=disturb).fit_rows(np.arange(60), codes[:60])
    assert learned.predictor.arrays["is_copy"].sum() == (180 if column else 0)


@pytest.mark.slow
def test_one_fit_for_all_folds_keeps_random_labels_and_leaky_groups_at_chance():
    features, slides = clouds(720, 18)
    rng = np.random.default_rng(0)
    assert analysis.evaluate(features, rng.integers(0, 2, 720)).accuracy < 0.56
    assert analysis.evaluate(features, slides % 2, groups=slides).accuracy < 0.7


@pytest.mark.parametrize(("blur", "kept"), [(0.3, True), (1.5, False)])
def test_copies_are_judged_once_the_blocks_are_weighed(blur, kept):
    """Until then, the noise of the large block hides what the copies do to the small one."""
    rng = np.random.default_rng(0)
    labels = np.arange(300) % 3
    brightness = labels + rng.normal(0, 0.15, 300)
    features = np.column_stack([rng.normal(0, 1, (300, 60)), brightness]).astype(np.float32)

    def disturb(rows):
        copies = features[rows]
        copies[:, -1] += rng.normal(0, blur, len(rows))
        return copies

    learner = SemiSupervised(features, [slice(0, 60), slice(60, 61)], 0, disturb=disturb)
    learned = learner.fit(labels.astype(str))
    assert learned.predictor.arrays["is_copy"].any() == kept
    assert np.mean(learned.left_out.argmax(axis=1) == labels) > 0.98
