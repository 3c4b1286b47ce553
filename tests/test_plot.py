import io

import numpy as np
import pytest
from analysis.shapes import fitted, shapes
from matplotlib.figure import Figure

import rotrbm
from rotrbm import analysis, plot


@pytest.fixture
def ax():
    return Figure().add_subplot()


def tiles(ax, step=67, side=64):
    """The thumbnails that were drawn, as (row, column, y, x)."""
    sheet = np.pad(np.asarray(ax.images[0].get_array())[..., 0], (0, step - side)).astype(float)
    return sheet.reshape(len(sheet) // step, step, -1, step).swapaxes(1, 2)[:, :, :side, :side]


def test_turned_copies_are_aligned_alike(ax):
    copies = np.stack([np.rot90(shapes().images[40], k) for k in range(3)])
    inputs, aligned = tiles(plot.alignment(fitted(), copies, ax=ax))
    assert np.abs(aligned - aligned[0]).mean() < 1 < 10 < np.abs(inputs - inputs[0]).mean()
    with pytest.raises(rotrbm.InputError, match="no angles"):
        plot.alignment(rotrbm.RBM(), copies, ax=ax)


def test_neighbours_are_turned_to_match_the_query(ax):
    queries = np.rot90(shapes().images[[40]], axes=(1, 2))[:, :, ::-1]
    results = analysis.search(fitted("iri"), shapes(), queries, 2)
    ((query, first, _),) = tiles(plot.neighbours(shapes(), queries, results, ax=ax))
    assert np.abs(query - first).mean() < 1


def test_the_strongest_filter_comes_first(ax):
    model = fitted("iri")
    strongest = model.components_[np.linalg.norm(model.components_, axis=1).argmax()]
    drawn = tiles(plot.filters(model, 8, ax=ax), 33, 32)
    assert drawn.shape[:2] == (2, 4)
    assert np.corrcoef(drawn[0, 0].ravel(), strongest)[0, 1] > 0.99


def test_outliers_come_highest_first(ax):
    images = np.linspace(0, 1, 5)[:, None, None] * np.ones((5, 8, 8))
    drawn = tiles(plot.outliers(images, np.array([2, 1, 1, 1, 3.0]), 2, ax=ax))
    assert drawn.mean(axis=(2, 3)).tolist() == [[255, 0]]
    assert [label.get_text() for label in ax.get_xticklabels()] == ["3.00", "2.00"]


def test_each_cluster_has_a_row(ax):
    clustering = rotrbm.InvariantClustering(3, encoder=fitted("iri"), random_state=0).fit(shapes().images)
    assert tiles(plot.clusters(clustering, shapes(), 4, ax=ax)).shape[:2] == (3, 5)


def test_the_histogram_wraps_round(ax):
    plot.angle_histogram(np.array([359, 1, 90]), bins=4, ax=ax)
    assert [bar.get_height() for bar in ax.patches] == [2, 1, 0, 0]


def test_invariance_has_three_bars_a_model(ax):
    plot.invariance({"model": analysis.Invariance(1.0, 0.5, 0.25, None, 9)}, ax=ax)
    assert [bar.get_height() for bar in ax.patches] == [1, 0.5, 0.25]


def test_labels_are_not_read_as_tex():
    figure = Figure()
    left, right = figure.subplots(1, 2)
    labels = np.repeat([r"$\bad{$", "_b"], 3)
    positions = np.repeat([[0, 0], [1, 1]], 3, axis=0)
    plot.confusion(analysis.evaluate(positions, labels), ax=left)
    plot.image_map(np.random.default_rng(0).random((6, 8, 8, 5)), positions, labels, ax=right)
    figure.savefig(io.BytesIO(), dpi=30)
    assert [text.get_text() for text in left.texts] == ["3", "3"]
    assert len(right.get_legend().texts) == 2
