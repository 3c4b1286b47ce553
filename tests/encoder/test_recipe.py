"""A recipe is data: a later one needs only other values, and a saved model holds all of its own."""

from dataclasses import dataclass

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from released.retuning import retune
from samples import blobs, flowers, quarter_turn

import rotrbm
from rotrbm.encoder.branches import Measurements, Patch, Shape
from rotrbm.encoder.recipe import Recipe
from rotrbm.estimators import columns_of

pytestmark = pytest.mark.slow

X = flowers(24)[0] * (0.4 + 0.6 * blobs(24, 48))


@dataclass(frozen=True)
class Fourth(Recipe):
    """The measurements come first and see the other view, and two patch branches share a view."""

    version: int = 4
    object_side: int = 40
    branches: tuple = (
        Measurements(view="object", weight=0.2, n_features=3),
        Patch(prefix="fine_", view="frame", scales=((1.0, 20, 1),), n_units=3, n_features=4, order=3),
        Patch(prefix="wide_", view="frame", scales=((6.0, 8, 1), (9.0, 6, 1)), n_units=5, n_features=5),
        Shape(edges=((1.5, 1.0),), ring_radii=(0.3, 0.7), n_units=10, n_features=6, n_harmonics=20),
    )


def test_a_recipe_that_differs_only_in_its_values_is_fitted_saved_and_run_by_torch(monkeypatch, tmp_path):
    monkeypatch.setattr("rotrbm.estimators._encoder.Recipe", Fourth)
    model = rotrbm.InvariantEncoder(reflections=True, random_state=0).fit(X)
    widths = {name: columns.stop - columns.start for name, columns in columns_of(model).items()}
    assert widths == {"measurements": 3, "fine_patch": 4, "wide_patch": 5, "shape": 6}
    assert [len(model.layers_[f"{name}_patch_0_weights"]) for name in ("fine", "wide")] == [3, 5]
    assert model.layers_["shares"][0] == pytest.approx(0.2)
    assert model.layers_["shares"].sum() == pytest.approx(1)

    features = model.transform(X)
    assert_allclose(model.transform(quarter_turn(X)[:, ::-1]), features, atol=1e-3)
    model.save(tmp_path / "fourth")
    loaded = rotrbm.load(tmp_path / "fourth")
    assert_array_equal(loaded.transform(X), features)
    torch = pytest.importorskip("torch")
    assert_allclose(rotrbm.nn.to_module(loaded)(torch.tensor(X)).detach(), features, atol=1e-3)


def test_retuning_changes_new_encoders_and_not_a_saved_one(monkeypatch, tmp_path):
    model = rotrbm.InvariantEncoder(20, random_state=0).fit(X)
    model.save(tmp_path / "model")
    features = model.transform(X)
    angles = model.predict_angle(X)

    retune(monkeypatch)
    loaded = rotrbm.load(tmp_path / "model")
    assert_array_equal(loaded.transform(X), features)
    assert_array_equal(loaded.predict_angle(X), angles)
    assert np.abs(rotrbm.InvariantEncoder(20, random_state=0).fit_transform(X) - features).max() > 0.1
