"""Any transformer of images, or a matrix of features, serves wherever a model of rotrbm does."""

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from scipy import sparse
from sklearn.base import clone
from sklearn.decomposition import PCA
from sklearn.frozen import FrozenEstimator
from sklearn.metrics import adjusted_rand_score
from sklearn.model_selection import cross_val_score
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import FunctionTransformer, StandardScaler
from sklearn.random_projection import GaussianRandomProjection

import rotrbm
from rotrbm import InputError, InvariantClassifier, InvariantClustering, analysis, plot
from rotrbm.report import write_report

KINDS = np.arange(40) % 2
NOISE = np.random.default_rng(0).random((40, 12, 10))
IMAGES = (40 + 60 * NOISE + 120 * KINDS[:, None, None]).astype(np.uint8)
FEW = np.where(np.arange(40) < 8, KINDS, -1)


def quantiles(images):
    return np.quantile(images.reshape(len(images), -1), [0.1, 0.3, 0.5, 0.7, 0.9], axis=1).T


MATRIX = quantiles(IMAGES)
TRANSFORMERS = {
    "function": FunctionTransformer(quantiles),
    "unfitted": make_pipeline(FunctionTransformer(quantiles), StandardScaler()),
    "unfitted but for its last step": make_pipeline(PCA(3), FunctionTransformer()),
    "fitted on flat rows": PCA(3).fit(IMAGES.reshape(40, -1)),
    "frozen": FrozenEstimator(PCA(3).fit(IMAGES.reshape(40, -1))),
    "with a model of ours": make_pipeline(rotrbm.RBM(4, n_iter=0), StandardScaler()),
}


@pytest.mark.parametrize("name", TRANSFORMERS)
def test_a_transformer_serves_the_classifier_clustering_and_search(name):
    transformer = TRANSFORMERS[name]
    classifier = clone(InvariantClassifier(transformer, random_state=0)).fit(IMAGES, FEW)
    assert_array_equal(classifier.predict(IMAGES), KINDS)
    clustering = InvariantClustering(2, encoder=transformer, random_state=0).fit(IMAGES)
    assert adjusted_rand_score(KINDS, clustering.predict(IMAGES)) == 1
    (found,) = analysis.search(transformer, IMAGES, IMAGES[3:4], 5)
    assert list(found) == ["row", "id", "distance"]
    assert found["row"][0] == 3 and set(KINDS[found["row"]]) == {1}


@pytest.mark.parametrize(
    "images", [IMAGES, IMAGES.astype(np.uint16) * 200, NOISE[..., None], NOISE[:, :10].reshape(40, -1)]
)
def test_a_transformer_gets_the_images_as_the_user_has_them(images):
    def flat(given):
        assert (given.shape[1:], given.dtype) == (images.shape[1:], images.dtype)
        return given

    table = analysis.tabulate(FunctionTransformer(flat), images)
    assert_allclose(table.features, images.reshape(40, -1), rtol=1e-6)
    assert list(table.columns) == ["id", "size"]


def test_the_users_transformer_is_left_alone_and_can_be_fitted_again():
    unfitted = make_pipeline(GaussianRandomProjection(3))
    parts = [analysis.tabulate(unfitted, IMAGES, rows).features for rows in (slice(20), slice(None))]
    assert_allclose(parts[0], parts[1][:20], rtol=1e-5)
    assert "components_" not in vars(unfitted[0])
    pipeline = make_pipeline(FunctionTransformer(quantiles), StandardScaler()).fit(IMAGES)
    classifier = InvariantClassifier(pipeline, random_state=0).fit(IMAGES, FEW)
    before = classifier.predict_proba(IMAGES)
    pipeline.fit(IMAGES[:4] // 3)
    assert_array_equal(classifier.predict_proba(IMAGES), before)


@pytest.mark.parametrize("wrap", [sparse.csr_array, pd.DataFrame, np.ndarray.tolist, np.atleast_3d])
def test_features_may_come_in_any_container(wrap):
    transformer = FunctionTransformer(lambda images: wrap(quantiles(images)))
    assert_allclose(analysis.tabulate(transformer, IMAGES).features, MATRIX, rtol=1e-6)


@pytest.mark.parametrize(
    ("model", "words"),
    [
        (FunctionTransformer(lambda images: quantiles(images)[1:]), "39 rows for 40 images"),
        (FunctionTransformer(lambda images: quantiles(images) * np.nan), "NaN or infinity"),
        (FunctionTransformer(lambda images: ["cell"] * len(images)), "must be numbers"),
        (FunctionTransformer(lambda images: None), "a row for each image"),
        (quantiles, "FunctionTransformer"),
        (PCA, r"PCA\(\)"),
        ("cells.rotrbm", "cells.rotrbm"),
    ],
)
def test_a_bad_model_gets_a_clear_error(model, words):
    with pytest.raises(InputError, match=words):
        analysis.tabulate(model, IMAGES)
    with pytest.raises(InputError, match=words):
        InvariantClassifier(model).fit(IMAGES, FEW)


def test_a_model_with_a_transformer_says_that_it_cannot_be_saved(tmp_path):
    for model in (InvariantClassifier(PCA(3)), InvariantClustering(2, encoder=PCA(3))):
        with pytest.raises(InputError, match=r"its encoder is a PCA.*nothing is pickled"):
            model.fit(IMAGES, FEW).save(tmp_path / "model")
    assert not any(tmp_path.iterdir())


@pytest.mark.parametrize("wrap", [np.asarray, sparse.csr_array, pd.DataFrame])
def test_precomputed_features_give_what_their_transformer_gives_and_can_be_saved(wrap, tmp_path):
    expected = InvariantClassifier(TRANSFORMERS["function"], random_state=0).fit(IMAGES, FEW)
    InvariantClassifier("precomputed", random_state=0).fit(wrap(MATRIX), FEW).save(tmp_path / "model")
    classifier = rotrbm.load(tmp_path / "model")
    assert_allclose(classifier.predict_proba(wrap(MATRIX)), expected.predict_proba(IMAGES), atol=1e-6)
    pd.testing.assert_frame_equal(
        analysis.classify(classifier, wrap(MATRIX)), analysis.classify(expected, IMAGES)
    )
    with pytest.raises(InputError, match="no encoder of images"):
        classifier.predict(IMAGES)
    with pytest.raises(InputError, match="Expected 5 features"):
        classifier.predict(MATRIX[:, :4])


def test_precomputed_features_serve_cross_validation_clustering_and_search():
    assert cross_val_score(InvariantClassifier("precomputed"), MATRIX, KINDS, cv=2).min() == 1
    clustering = InvariantClustering(2, encoder="precomputed", random_state=0).fit(MATRIX)
    assert adjusted_rand_score(KINDS, clustering.predict(MATRIX)) == 1
    assert plot.clusters(clustering, IMAGES).images
    (expected,) = analysis.search(TRANSFORMERS["function"], IMAGES, IMAGES[3:4])
    for model, searched in (("precomputed", MATRIX), (MATRIX, IMAGES)):
        pd.testing.assert_frame_equal(analysis.search(model, searched, MATRIX[3:4])[0], expected)


def test_named_features_find_their_images_by_id():
    images = rotrbm.ImageSet(IMAGES, [f"{row}.png" for row in range(40)], np.array(["a", "b"])[KINDS])
    backwards = analysis.tabulate(MATRIX, images)[::-1]
    assert_allclose(analysis.tabulate(backwards, images).features, MATRIX, rtol=1e-6)
    assert InvariantClassifier("precomputed").fit(backwards).score(backwards) == 1
    with pytest.raises(InputError, match="do not name each image"):
        analysis.tabulate(backwards[1:], images)
    with pytest.raises(InputError, match="39 rows for 40 images"):
        analysis.tabulate(MATRIX[1:], images)


@pytest.mark.slow
@pytest.mark.parametrize("model", [TRANSFORMERS["unfitted"], MATRIX], ids=["transformer", "matrix"])
def test_compare_and_the_report_leave_out_what_a_model_cannot_give(model, tmp_path):
    metadata = {"id": np.arange(40), "drug": np.array(["none", "some"])[KINDS]}
    assert analysis.compare(model, IMAGES, metadata, "drug").differ
    write_report(tmp_path / "report.html", model, IMAGES)
    page = (tmp_path / "report.html").read_text("utf-8")
    assert 'id="outliers"' in page and 'id="filters"' not in page and 'id="angles"' not in page
    assert ('id="invariance"' in page) == (model is not MATRIX)


def test_a_blank_image_gets_no_class_from_the_estimator_either():
    new = np.stack([IMAGES[1], np.zeros_like(IMAGES[0])])
    for labels, expected in ((KINDS, [1, -1]), (np.array(["a", "b"])[KINDS], ["b", ""])):
        classifier = InvariantClassifier(TRANSFORMERS["function"]).fit(IMAGES, labels)
        assert classifier.predict(new).tolist() == expected
        assert analysis.classify(classifier, new)["predicted"].tolist() == expected
        assert classifier.predict_proba(new).sum(axis=1).round(4).tolist() == [1, 0]


def test_outlier_means_one_thing_and_a_classifier_stores_one_sample(tmp_path):
    encoder = rotrbm.RBM(8, n_iter=0, random_state=0).fit(IMAGES)
    analysis.keep_reference(encoder, IMAGES)
    InvariantClassifier(encoder).fit(IMAGES, FEW).save(tmp_path / "classifier")
    classifier = rotrbm.load(tmp_path / "classifier")
    assert "reference_" not in vars(classifier.encoder_)
    classifier.encoder_.save(tmp_path / "encoder")
    scores = analysis.classify(classifier, NOISE)["outlier"]
    for model in (encoder, classifier.encoder_, rotrbm.load(tmp_path / "encoder")):
        assert_allclose(analysis.tabulate(model, NOISE).obs["outlier"], scores, rtol=2e-3)


def test_an_evaluation_classifies_all_images_as_predict_does():
    images = np.concatenate([IMAGES, np.zeros_like(IMAGES[:1]), 255 * (NOISE[:1] > 0.5).astype(np.uint8)])
    result = analysis.evaluate(MATRIX, FEW)
    table = result.classify(TRANSFORMERS["function"], images, slice(40))
    assert list(table) == ["id", "predicted", "confidence", "outlier", "unfamiliar"]
    assert table["predicted"][:41].tolist() == [*KINDS, -1]
    assert table["unfamiliar"].tolist() == [False] * 40 + [True] * 2
    assert_allclose(table["confidence"][result.rows], result.confidence, atol=1e-3)
