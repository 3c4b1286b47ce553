import numpy as np
from numpy.testing import assert_allclose, assert_array_equal
from skimage.measure import label, regionprops

from rotrbm.objects import runs


def test_runs_give_the_objects_and_pieces_that_scikit_image_does(monkeypatch):
    monkeypatch.setattr(runs, "_BAND", 100)
    labels = np.random.default_rng(0).choice([0, 0, 3, 5, 900], (31, 23))
    found = runs.Runs(labels)
    for groups, expected in ((None, labels), (found.pieces(), label(labels))):
        _, areas, centres, boxes = found.extents(groups)
        regions = regionprops(expected)
        assert_array_equal(areas, [region.area for region in regions])
        assert_allclose(centres[:, ::-1], [region.centroid for region in regions])
        assert_array_equal(
            boxes + np.pad(boxes[:, :2], ((0, 0), (2, 0))), [region.bbox for region in regions]
        )
    assert_array_equal(found.pixels(found.numbers == 5), np.flatnonzero(labels == 5))
