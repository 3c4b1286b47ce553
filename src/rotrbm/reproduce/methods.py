"""Training and measuring one cell."""

from typing import Any

import numpy as np

from .. import metrics
from .._svm import KernelSVM
from ..datasets import Dataset, Split
from ..estimators import MODELS, BaseRBM, PoseEstimator, RotationInvariantRBM
from ..geometry import Group
from .classifiers import poster_scores, svm_scores
from .faults import FaultyRBM
from .study import Cell, Study
from .tipooling import tipooling_accuracy

QUARTER_TURNS = (0, 90, 180, 270)
OFF_GRID = (0, 37, 101, 163, 222, 298)
_MEASURED_IMAGES = 2_000

_VARIANTS: dict[str, tuple[Any, dict[str, Any]]] = {
    "iri-no-kl": (RotationInvariantRBM, {"kl_weight": 0.0}),
    "iri-unshared": (RotationInvariantRBM, {"kl_weight": 0.0, "share_gradients": False}),
    "iri-svm": (RotationInvariantRBM, {}),
    "iri-true": (RotationInvariantRBM, {}),
    "iri-faulty": (FaultyRBM, {}),
}
# Chosen on mnist-rot's validation split and the 8,000 digits that no split holds. IRI-RBM keeps its defaults.
_TUNED: dict[str, dict[str, Any]] = {
    "ti": {
        "n_components": 1000,
        "sparsity": "weights",
        "batch_size": 200,
        "learning_rate": 0.03,
        "schedule": "cosine",
    }
}


def run(study: Study, cell: Cell) -> dict[str, Any]:
    """The cell's figures, and the device that trained it if that was not the default."""
    return _figures(study, cell) | (
        {"device": study.device} if study.device and cell.method != "pixels" else {}
    )


def _figures(study: Study, cell: Cell) -> dict[str, Any]:
    data = study.data(cell.dataset)
    if cell.method == "tipooling":
        epochs = 3 if study.quick else 40 if cell.dataset == "mpeg7" else 8
        accuracy = tipooling_accuracy(
            data.train, data.test, epochs=epochs, seed=cell.seed, device=study.device
        )
        return {"validated": accuracy}
    if cell.method == "pixels":
        return _classify(cell, data, lambda split: split.images.reshape(len(split), -1))

    model = _build(cell, study.quick).set_params(device=study.device)
    if cell.method not in ("iri-svm", "iri-true"):
        model.fit(data.train.images)
        result = _classify(cell, data, lambda split: model.transform(split.images))
        return result | (_measure(model, data.test[:_MEASURED_IMAGES]) if cell.seed == 0 else {})

    angles_of = (
        _orientation_svm(data.train, Group(cell.n_rotations)) if cell.method == "iri-svm" else _true_angles
    )
    model.fit(data.train.images, angles=angles_of(data.train))
    result = _classify(cell, data, lambda split: model.transform(split.images, angles_of(split)))
    sample = data.test[:_MEASURED_IMAGES]
    return result | _orientation_scores(sample, angles_of(sample), cell.n_rotations)


def _build(cell: Cell, quick: bool) -> Any:
    cls, settings = _VARIANTS.get(cell.method) or (MODELS[cell.method], {})
    if cell.protocol == "tuned":
        model = cls(**_TUNED.get(cell.method, {}))
    else:
        model = cls.paper(**settings, **({"batch_size": 50} if cell.dataset == "mpeg7" else {}))
    if cell.protocol == "poster":
        model.set_params(n_components=100)
    if quick:
        model.set_params(n_components=50, n_iter=10, batch_size=20, learning_rate=0.03)
        if model.get_params().get("kl_weight"):
            model.set_params(kl_weight=1.0)  # the paper's would swamp so few images at such a rate
    if "n_rotations" in model.get_params():
        model.set_params(n_rotations=cell.n_rotations)
    return model.set_params(random_state=cell.seed)


def _classify(cell: Cell, data: Dataset, encode: Any) -> dict[str, Any]:
    train, test = ((encode(split), split.labels) for split in (data.train, data.test))
    validation = None if data.validation is None else (encode(data.validation), data.validation.labels)
    gamma = 0.1 if cell.protocol == "poster" else 0.02 if cell.method == "pixels" else 0.002
    scores = svm_scores(train, validation, test, 100 if cell.dataset == "mpeg7" else 10, gamma)
    return scores | (poster_scores(train, test) if cell.protocol == "poster" else {})


def _measure(model: BaseRBM, sample: Split) -> dict[str, Any]:
    result: dict[str, Any] = {
        name: float(np.nanmean(metrics.gamma_score(model.transform, sample.images, angles)))
        for name, angles in (("gamma_quarter", QUARTER_TURNS), ("gamma_off_grid", OFF_GRID))
    }
    if isinstance(model, PoseEstimator) and sample.angles is not None:
        result |= _orientation_scores(
            sample, model.predict_pose(sample.images).angle, model.get_params()["n_rotations"]
        )
    if isinstance(model, RotationInvariantRBM) and model.share_gradients:
        strongest = np.argsort(-np.linalg.norm(model.components_, axis=1))[:5]
        result |= {
            "history": model.history_,
            "filters": model.components_[strongest].astype(float).round(3).tolist(),
        }
    return result


def _orientation_scores(sample: Split, predicted: np.ndarray, n_rotations: int) -> dict[str, float]:
    true = _true_angles(sample)
    return {
        "orientation_accuracy": 100 * metrics.orientation_accuracy(true, predicted, n_rotations),
        "orientation_accuracy_by_class": 100
        * metrics.orientation_accuracy(true, predicted, n_rotations, sample.labels),
        "consistency_by_class": metrics.orientation_consistency(true, predicted, sample.labels),
    }


def _true_angles(split: Split) -> np.ndarray:
    assert split.angles is not None, "Table III leaves out the sets that have no angles"
    return split.angles


def _orientation_svm(train: Split, group: Group) -> Any:
    """Section VI-D's supervised orientation: an SVM on pixels, with C = 1 and γ = 0.02."""
    svm = KernelSVM(1, 0.02).fit(train.images.reshape(len(train), -1), group.nearest(_true_angles(train)))
    return lambda split: group.angles[svm.predict(split.images.reshape(len(split), -1))]
