import pickle

import numpy as np
import pytest
from analysis.shapes import draw, fitted, shapes

import rotrbm
from rotrbm import InputError, analysis
from rotrbm.images import imageset
from rotrbm.io import open_images, write_image


def test_chunks_on_other_processes_give_the_whole_table(tmp_path, monkeypatch):
    np.save(tmp_path / "stack.npy", shapes().images)
    model, stack = fitted("iri"), open_images(tmp_path / "stack.npy")
    analysis.keep_reference(model, stack)
    whole = analysis.tabulate(model, stack)
    assert list(whole.columns) == ["id", "angle", "angle_confidence", "mirrored", "size", "outlier"]
    np.testing.assert_allclose(whole.features, model.transform(shapes().images), atol=1e-5)

    monkeypatch.setattr(imageset, "_MOST_ROWS", 20)
    function, *arguments = pickle.loads(pickle.dumps((analysis.tabulate, model, stack)))
    parts = [function(*arguments, rows) for rows in analysis.chunks(stack)]
    assert [len(part.features) for part in parts] == [20, 20, 8]
    assert np.concatenate([part.columns["id"] for part in parts]).tolist() == stack.ids.tolist()
    for name in ("angle", "size", "outlier"):
        joined = np.concatenate([part.columns[name] for part in parts])
        np.testing.assert_allclose(joined, whole.columns[name], atol=2e-3)


def test_a_model_without_angles_has_no_such_columns():
    model = rotrbm.RBM(4, n_iter=1).fit(shapes().images)
    assert list(analysis.tabulate(model, shapes()).columns) == ["id", "label", "size"]


@pytest.mark.parametrize("invert", [False, True])
def test_size_is_in_the_pixels_of_the_file(tmp_path, invert):
    for name, side, (long, short) in [("a", 200, (120, 40)), ("b", 64, (40, 40)), ("c", 64, (0, 0))]:
        y, x = np.indices((side, side)) - (side - 1) / 2
        inside = (x + y) ** 2 / 2 * short**2 + (x - y) ** 2 / 2 * long**2 < (long * short / 2) ** 2
        write_image(tmp_path / f"{name}.png", np.where(inside, 40, 250).astype(np.uint8))
    stack = open_images(tmp_path, 64).adjusted(invert=invert)
    assert (stack[0][0, 0] < 0.5) == invert
    sizes = analysis.tabulate(rotrbm.RBM(2, n_iter=0).fit(stack), stack).columns["size"]
    np.testing.assert_allclose(sizes, [120, 40, 0], rtol=0.05)


def test_an_odd_image_scores_highest_and_the_model_file_keeps_the_reference(tmp_path):
    model = fitted()
    analysis.keep_reference(model, shapes())
    model.save(tmp_path / "m.rotrbm")
    ring = (np.abs(np.hypot(*(np.indices((32, 32)) - 15.5)) - 9) < 2).astype(np.float32)
    new = np.stack([ring, *(draw("ell", 30 * n, seed=100 + n) / 255 for n in range(5))])
    scores = analysis.outlier_scores(rotrbm.load(tmp_path / "m.rotrbm"), model.transform(new))
    assert scores[0] > 1.05 * scores[1:].max()


def test_a_training_image_is_not_its_own_neighbour():
    model, features = fitted("iri"), np.random.default_rng(0).normal(size=(48, 5)).astype(np.float32)
    analysis.keep_reference(model, shapes(), features=features)
    distances = np.sort(np.linalg.norm(features[:, None] - features, axis=2), axis=1)[:, 1:6].mean(axis=1)
    expected = distances / np.median(distances)
    np.testing.assert_allclose(analysis.outlier_scores(model, features), expected, rtol=5e-3)


def test_scores_need_a_reference():
    with pytest.raises(InputError, match="keep_reference"):
        analysis.outlier_scores(fitted("iri"), np.zeros((1, 24)))
