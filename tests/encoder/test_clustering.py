import tracemalloc

import numpy as np
import pytest
from numpy.testing import assert_array_equal
from samples import quarter_turn
from sklearn.metrics import adjusted_rand_score

import rotrbm
from rotrbm import InputError, InvariantClustering, _neighbours

pytestmark = pytest.mark.slow


@pytest.fixture(scope="module")
def three(digits):
    """Noughts, fours and sevens."""
    return [split[np.isin(split.labels, (0, 4, 7))] for split in (digits.train, digits.test)]


@pytest.fixture(scope="module")
def clustering(three):
    return InvariantClustering(3, random_state=0).fit(three[0].images)


def test_it_finds_the_classes_and_assigns_new_images(clustering, three):
    train, test = three
    assert adjusted_rand_score(train.labels, clustering.labels_) > 0.9
    turned = clustering.predict(quarter_turn(test.images))
    assert adjusted_rand_score(test.labels, turned) > 0.85
    assert_array_equal(turned, clustering.predict(test.images))
    assert_array_equal(clustering.predict(train.images), clustering.labels_)
    assert (np.diff(np.bincount(clustering.labels_)) <= 0).all()


def test_averages_are_aligned_and_so_sharp(clustering, three):
    assert clustering.cluster_images_.shape == (3, 28, 28)
    assert_array_equal(clustering.predict(clustering.cluster_images_), [0, 1, 2])
    for k, average in enumerate(clustering.cluster_images_):
        assert average.var() > 1.1 * three[0].images[clustering.labels_ == k].mean(axis=0).var()


def test_it_suggests_a_number():
    rng = np.random.default_rng(0)
    features = np.repeat(5 * rng.normal(size=(7, 30)), 40, axis=0) + rng.normal(size=(280, 30))
    assert InvariantClustering()._partition(features, 0).max() + 1 == 7


def test_a_sample_stands_in_for_many_images(clustering, three):
    model = InvariantClustering(3, encoder=clustering.encoder_, max_samples=150, random_state=0)
    assert adjusted_rand_score(three[0].labels, model.fit_predict(three[0].images)) > 0.8
    assert (model.encoder_.layers_ is clustering.encoder_.layers_, len(model.reference_labels_)) == (
        True,
        150,
    )


def test_refitting_a_given_encoder_changes_nothing(three):
    X, encoder = three[1].images, rotrbm.RBM(8, n_iter=2, random_state=0).set_output(transform="pandas")
    model = InvariantClustering(3, encoder=encoder).fit(X, features=encoder.fit_transform(X))
    before = model.predict(X)
    encoder.fit(1 - X)
    assert_array_equal(model.predict(X), before)


def test_no_square_matrix_is_built():
    features = np.random.default_rng(0).normal(size=(8_000, 4)).astype(np.float32)
    tracemalloc.start()
    _neighbours.neighbour_graph(features, 10)
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert peak < 8_000**2 * 4 / 2


def test_it_saves_with_its_encoder(clustering, three, tmp_path):
    clustering.save(tmp_path / "c.rotrbm")
    assert_array_equal(
        rotrbm.load(tmp_path / "c.rotrbm").predict(three[1].images), clustering.predict(three[1].images)
    )


def test_another_model_can_encode(three):
    encoder = rotrbm.RotationInvariantRBM(30, n_rotations=8, n_iter=10, random_state=0)
    labels = InvariantClustering(3, encoder=encoder, random_state=0).fit_predict(three[0].images)
    assert adjusted_rand_score(three[0].labels, labels) > 0.3
    with pytest.raises(InputError, match="reflections"):
        InvariantClustering(3, encoder=encoder, reflections=True).fit(three[0].images)
    with pytest.raises(InputError, match="9 clusters"):
        InvariantClustering(9).fit(three[0].images[:5])
