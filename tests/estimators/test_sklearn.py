"""scikit-learn's own checks, on subclasses that relax only the hook for shape and range."""

import math

import numpy as np
import pytest
from sklearn.model_selection import GridSearchCV
from sklearn.pipeline import make_pipeline
from sklearn.svm import SVC
from sklearn.utils import estimator_checks

import rotrbm


class AnyTable:
    """Tiles rows of any width into a square, and squashes any finite values into [0, 1]."""

    def _conform(self, images, *, reset=False):
        rows = images.reshape(len(images), -1).astype(np.float64)
        side = max(self.least_side, math.isqrt(rows.shape[1] - 1) + 1)
        squashed = np.where(np.isfinite(rows), 0.5 + np.arctan(rows) / np.pi, rows)
        return super()._conform(squashed[:, np.arange(side * side) % rows.shape[1]], reset=reset)

    least_side = 8


def relaxed(cls):
    name = f"Relaxed{cls.__name__}"
    globals()[name] = type(name, (AnyTable, cls), {"__module__": __name__})  # where pickle looks for it
    return globals()[name]


SINGLE_LAYER = [
    rotrbm.RBM,
    rotrbm.AugmentedRBM,
    rotrbm.DominantRBM,
    rotrbm.OrientedRBM,
    rotrbm.ExplicitRotationRBM,
    rotrbm.TransformationInvariantRBM,
    rotrbm.RotationInvariantRBM,
]
ESTIMATORS = [relaxed(cls)(4, n_iter=2, random_state=0) for cls in SINGLE_LAYER]
ESTIMATORS += [relaxed(rotrbm.InvariantEncoder)(4, max_samples=6, random_state=0)]
CLUSTERING = relaxed(rotrbm.InvariantClustering)(
    2, encoder=rotrbm.RBM(4, n_iter=1, random_state=0), random_state=0
)
CLASSIFIER = relaxed(rotrbm.InvariantClassifier)(rotrbm.RBM(4, n_iter=1, random_state=0), random_state=0)
# scikit-learn excuses its own semi-supervised classifiers from this one too.
EXCUSED = {"check_classifiers_classes": "-1 means that there is no label"}


@pytest.mark.slow
@estimator_checks.parametrize_with_checks(
    [*ESTIMATORS, CLUSTERING, CLASSIFIER],
    expected_failed_checks=lambda one: EXCUSED if one is CLASSIFIER else {},
)
def test_estimator_checks(estimator, check):
    check(estimator)


@pytest.mark.slow
@pytest.mark.filterwarnings("ignore:X (has|does not have valid) feature names")
@pytest.mark.parametrize("estimator", ESTIMATORS, ids=lambda estimator: type(estimator).__name__)
@pytest.mark.parametrize(
    "check",
    [
        "check_set_output_transform",
        "check_set_output_transform_pandas",
        "check_global_output_transform_pandas",
        "check_transformer_get_feature_names_out",
        "check_transformer_get_feature_names_out_pandas",
        "check_get_feature_names_out_error",
        "check_dataframe_column_names_consistency",
    ],
)
def test_checks_that_must_be_called_by_name(estimator, check):
    getattr(estimator_checks, check)(type(estimator).__name__, estimator)


@pytest.mark.slow
def test_grid_search_over_a_pipeline_finds_that_rotations_help(digits):
    pipeline = make_pipeline(rotrbm.RotationInvariantRBM(40, n_iter=10, random_state=0), SVC(C=10))
    search = GridSearchCV(pipeline, {"rotationinvariantrbm__n_rotations": [1, 8]}, cv=2)
    search.fit(digits.train.images[:600], digits.train.labels[:600])
    assert search.best_params_ == {"rotationinvariantrbm__n_rotations": 8}
    assert search.score(digits.test.images, digits.test.labels) > 0.7
