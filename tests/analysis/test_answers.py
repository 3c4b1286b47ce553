import numpy as np
import pytest
from analysis.shapes import degrees_apart, draw, fitted, shapes

from rotrbm import InputError, analysis
from rotrbm.analysis.exploring.layout import to_cells
from rotrbm.geometry import turn
from rotrbm.images import imageset
from rotrbm.io import Original


@pytest.mark.parametrize("name", ["encoder", "iri"])
@pytest.mark.parametrize("mirror", [False, True])
@pytest.mark.parametrize("quarters", [1, 2])
@pytest.mark.slow
def test_search_gives_the_move_that_lays_an_image_over_the_query(name, mirror, quarters, monkeypatch):
    monkeypatch.setattr(imageset, "_MOST_ROWS", 20)
    query = np.rot90(shapes().images[37], quarters)
    query = query[:, ::-1] if mirror else query
    (found,) = analysis.search(fitted(name), shapes(), query[None], 4)
    assert found["id"][0] == "hook/37.png"
    assert len(found["id"]) == 4 and np.all(np.diff(found["distance"]) >= 0)
    assert degrees_apart(found["angle"][0], 90 * quarters) < 2
    assert found["mirrored"][0] == mirror


def test_upright_undoes_a_pose_as_the_models_do():
    image = draw("hook", 40)
    result = analysis.upright(Original(image, np.uint8(0), False), 40, True, expand=False)
    expected = turn(image[None, :, :, None].astype(float), -40)[0, :, ::-1, 0]
    assert result.dtype == np.uint8
    np.testing.assert_allclose(result, expected, atol=0.51)


def test_upright_is_exact_at_quarter_turns_and_cuts_nothing_off():
    pixels = np.random.default_rng(0).integers(1000, 60000, (9, 20, 2)).astype(np.uint16)
    original = Original(pixels, np.array([7, 8], np.uint16), False)
    np.testing.assert_array_equal(analysis.upright(original, 90), np.rot90(pixels, -1))
    slanted = analysis.upright(original, 45, smooth=False)
    assert slanted[0, 0].tolist() == [7, 8]
    assert set(slanted.ravel()) <= {7, 8, *pixels.ravel()}
    assert np.sum(slanted[..., 0] > 7) == pytest.approx(9 * 20, rel=0.06)


def test_upright_does_not_spread_missing_values():
    pixels = np.ones((21, 21), np.float32)
    pixels[10, 10] = np.nan
    assert np.isnan(analysis.upright(Original(pixels, np.float32(1), False), 30)).sum() == 1


def overlapping(n, classes, seed=0):
    codes = np.arange(n) % classes
    return np.random.default_rng(seed).normal(size=(n, 4)) + 2 * np.eye(4)[codes], codes.astype(str)


@pytest.mark.parametrize("classes", [2, 4])
def test_accuracy_and_confidence_hold_on_new_images(classes):
    result = analysis.evaluate(*overlapping(400, classes))
    features, labels = overlapping(1500, classes, seed=1)
    predicted, confidence = result.predict(features)
    right = predicted == labels
    assert result.accuracy > 0.72
    assert right.mean() == pytest.approx(result.accuracy, abs=0.05)
    assert confidence.mean() == pytest.approx(right.mean(), abs=0.05)
    sure = confidence > np.median(confidence)
    assert right[sure].mean() > right[~sure].mean() + 0.08


def test_no_fold_sees_its_own_labels():
    features = np.random.default_rng(0).normal(size=(200, 50))
    assert analysis.evaluate(features, np.arange(200) % 2).accuracy < 0.62


def test_a_handful_of_labels_is_enough():
    features = np.array([0, 0.1, 5, 5.1, 10, 0.2, 9.9])[:, None]
    result = analysis.evaluate(features, ["a", "a", "b", "b", "c", "", ""])
    assert result.rows.tolist() == [0, 1, 2, 3]
    assert result.confusion.tolist() == [[2, 0, 0], [0, 2, 0], [0, 0, 0]]
    predicted, confidence = result.predict(features[5:])
    assert predicted.tolist() == ["a", "c"]
    assert confidence.max() < 0.95
    with pytest.raises(InputError, match="at least 2 classes"):
        analysis.evaluate(features, ["a"] * 7)


def test_a_sample_of_many_labels_keeps_a_rare_class(monkeypatch):
    monkeypatch.setattr("rotrbm.classifier.folds.MOST_LABELLED", 40)
    labels = np.array(["common"] * 998 + ["rare"] * 2)
    result = analysis.evaluate(np.random.default_rng(0).normal(size=(1000, 2)), labels)
    assert result.confusion.sum(axis=1).tolist() == [38, 2]


@pytest.mark.slow
def test_invariance_tells_quarter_turns_from_all_turns():
    pixels, quarters, encoder = (
        analysis.measure_invariance(model, shapes(), max_samples=24)
        for model in (None, fitted("iri"), fitted())
    )
    assert pixels.gamma_quarter < 0.6 and pixels.recognised < 0.5 and pixels.angle_error is None
    assert quarters.gamma_quarter == pytest.approx(1, abs=1e-3)
    assert quarters.gamma_off_grid < 0.85 < encoder.gamma_off_grid
    assert encoder.recognised > 0.9 and encoder.angle_error < 3 < quarters.angle_error


def test_the_map_keeps_groups_together_and_gives_each_image_a_cell():
    groups = np.arange(300) % 3
    features = np.random.default_rng(0).normal(size=(300, 10)) + 12 * np.eye(10)[groups]
    positions = analysis.embed(features, max_samples=45)
    centres = np.array([positions[groups == k].mean(axis=0) for k in range(3)])
    assert np.array_equal(np.linalg.norm(positions[:, None] - centres, axis=2).argmin(axis=1), groups)
    assert len(np.unique(to_cells(positions, 1.6), axis=0)) == 300
    assert len(np.unique(to_cells(analysis.embed(np.ones((9, 3)))), axis=0)) == 9
