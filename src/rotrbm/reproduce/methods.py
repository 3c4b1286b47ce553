"""Training one cell's method, and measuring it with the classifiers that all methods share."""

import math
from collections.abc import Iterator
from typing import Any, Self

import numpy as np
from numpy.typing import ArrayLike
from sklearn.linear_model import LogisticRegression
from sklearn.model_selection import StratifiedKFold
from sklearn.neighbors import KNeighborsClassifier
from sklearn.svm import LinearSVC

from .. import metrics
from .._errors import require
from .._svm import KernelSVM, natural_gamma
from ..backend import Array
from ..datasets import Dataset, Split
from ..estimators import MODELS, BaseRBM, ImagesLike, PoseEstimator, RotationInvariantRBM, fit_with
from ..geometry import Group
from ..rbm.machine import Search
from ..rbm.training import Trainer, TrainingData
from .study import Cell, Study

QUARTER_TURNS = (0, 90, 180, 270)
OFF_GRID = (0, 37, 101, 163, 222, 298)
_MEASURED_IMAGES = 2_000

_ABLATIONS: dict[str, dict[str, Any]] = {
    "iri-no-kl": {"kl_weight": 0.0},
    "iri-unshared": {"kl_weight": 0.0, "share_gradients": False},
}
# Chosen on mnist-rot's validation split and the 8,000 digits that no split holds. IRI-RBM keeps its defaults.
_TUNED_TI = {"sparsity": "weights", "batch_size": 200, "learning_rate": 0.03, "schedule": "cosine"}
Labelled = tuple[np.ndarray, np.ndarray]

_GAMMA_FACTORS = (0.25, 0.5, 1, 2, 4)
_TUNING_IMAGES = 3_000
_FAULTY_SHARE = 0.5
_TIPOOLING_BATCH = 64


def run(study: Study, cell: Cell) -> dict[str, Any]:
    """The cell's figures, and the device that trained it if that was not the default."""
    data = study.data(cell.dataset)
    if cell.method == "pixels":
        return _classify(cell, data, lambda split: split.images.reshape(len(split), -1))
    if cell.method == "tipooling":
        epochs = 40 if cell.dataset == "mpeg7" else 8
        epochs = 3 if study.quick else epochs
        result = {"validated": tipooling_accuracy(data.train, data.test, epochs, cell.seed, study.device)}
    else:
        result = _rbm_figures(study, cell, data)
    return result | {"device": study.device} if study.device else result


def _rbm_figures(study: Study, cell: Cell, data: Dataset) -> dict[str, Any]:
    model = _build(cell, study.quick).set_params(device=study.device)
    sample = data.test[:_MEASURED_IMAGES]
    if cell.method not in ("iri-svm", "iri-true"):
        model.fit(data.train.images)
        result = _classify(cell, data, lambda split: model.transform(split.images))
        return result | (_measure(model, sample) if cell.seed == 0 else {})

    angles_of = _true_angles
    if cell.method == "iri-svm":
        angles_of = _orientation_svm(data.train, Group(cell.n_rotations))
    model.fit(data.train.images, angles=angles_of(data.train))
    result = _classify(cell, data, lambda split: model.transform(split.images, angles_of(split)))
    return result | _orientation_scores(sample, angles_of(sample), cell.n_rotations)


def _build(cell: Cell, quick: bool) -> Any:
    cls: Any = FaultyRBM if cell.method == "iri-faulty" else MODELS[cell.method.partition("-")[0]]
    if cell.protocol == "tuned":
        model = cls(1000, **_TUNED_TI) if cell.method == "ti" else cls()
    else:
        model = cls.paper(**_ABLATIONS.get(cell.method, {}))
    if cell.dataset == "mpeg7":
        model.set_params(batch_size=50)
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
    C = 100 if cell.dataset == "mpeg7" else 10
    paper_gamma = 0.02 if cell.method == "pixels" else 0.002
    others = {}
    if cell.protocol == "poster":
        paper_gamma = 0.1
        others["linear"] = LinearSVC(C=0.1)
        others["softmax"] = LogisticRegression(max_iter=1_000)
        others["knn"] = KNeighborsClassifier(3)
    gamma = validated_gamma(train, validation, C)
    return {
        "paper_gamma": KernelSVM(C, paper_gamma).fit(*train).accuracy(*test),
        "validated": KernelSVM(C, gamma).fit(*train).accuracy(*test),
        "svm_gamma": gamma,
        **{name: 100 * float(other.fit(*train).score(*test)) for name, other in others.items()},
    }


def _measure(model: BaseRBM, sample: Split) -> dict[str, Any]:
    result: dict[str, Any] = {
        name: float(np.nanmean(metrics.gamma_score(model.transform, sample.images, angles)))
        for name, angles in (("gamma_quarter", QUARTER_TURNS), ("gamma_off_grid", OFF_GRID))
    }
    if isinstance(model, PoseEstimator) and sample.angles is not None:
        angles = model.predict_pose(sample.images).angle
        result |= _orientation_scores(sample, angles, model.get_params()["n_rotations"])
    if isinstance(model, RotationInvariantRBM) and model.share_gradients:
        strongest = np.argsort(-np.linalg.norm(model.components_, axis=1))[:5]
        result["history"] = model.history_
        result["filters"] = model.components_[strongest].astype(float).round(3).tolist()
    return result


def _orientation_scores(sample: Split, predicted: np.ndarray, n_rotations: int) -> dict[str, float]:
    true = _true_angles(sample)
    by_class = metrics.orientation_accuracy(true, predicted, n_rotations, sample.labels)
    return {
        "orientation_accuracy": 100 * metrics.orientation_accuracy(true, predicted, n_rotations),
        "orientation_accuracy_by_class": 100 * by_class,
        "consistency_by_class": metrics.orientation_consistency(true, predicted, sample.labels),
    }


def _true_angles(split: Split) -> np.ndarray:
    assert split.angles is not None, "Table III leaves out the sets that have no angles"
    return split.angles


def _orientation_svm(train: Split, group: Group) -> Any:
    """Section VI-D's supervised orientation: an SVM on pixels, with C = 1 and γ = 0.02."""
    svm = KernelSVM(1, 0.02).fit(train.images.reshape(len(train), -1), group.nearest(_true_angles(train)))
    return lambda split: group.angles[svm.predict(split.images.reshape(len(split), -1))]


def validated_gamma(train: Labelled, validation: Labelled | None, C: float) -> float:
    """The best of a few multiples of 1 / variance: on ``validation``, or else by cross-validation."""
    features, labels = train
    if validation is None:
        folds = StratifiedKFold(5).split(features, labels)
        trials = [((features[a], labels[a]), (features[b], labels[b])) for a, b in folds]
    else:
        trials = [((features[:_TUNING_IMAGES], labels[:_TUNING_IMAGES]), validation)]
    candidates = [factor * natural_gamma(features) for factor in _GAMMA_FACTORS]
    return max(candidates, key=lambda gamma: sum(KernelSVM(C, gamma).fit(*a).accuracy(*b) for a, b in trials))


def faulty_epochs(n_epochs: int) -> range:
    """From a fifth to two fifths of the way through."""
    return range(max(1, n_epochs // 5), max(2, 2 * n_epochs // 5))


class _FaultyTrainer(Trainer):
    def epochs(self, data: TrainingData, count: int) -> Iterator[dict[str, Any]]:
        self._rng = np.random.default_rng(self.settings.seed)
        return super().epochs(data, count)

    def choose_orientations(self, search: Search) -> Array:
        s = super().choose_orientations(search)
        if self.epoch not in faulty_epochs(self.settings.n_epochs):
            return s
        n, n_views = search.errors.shape
        shifts = self._rng.integers(1, n_views, n) * (self._rng.random(n) < _FAULTY_SHARE)
        return (s + self.backend.indices(shifts)) % n_views


class FaultyRBM(RotationInvariantRBM):
    """Half of the images get a wrong orientation, drawn anew at each visit, during ``faulty_epochs``."""

    def fit(self, X: ImagesLike, y: object = None, angles: ArrayLike | None = None) -> Self:
        fit_with(self, X, angles, trainer=_FaultyTrainer)
        return self


def build_network(n_classes: int) -> Any:
    """TI-POOLING (Laptev et al. 2016): shared convolutions, the maximum over turns, and a classifier."""
    torch = require("torch", "torch", "TI-POOLING")
    nn = torch.nn

    class TIPooling(nn.Module):  # type: ignore[name-defined]
        def __init__(self) -> None:
            super().__init__()
            layers = []
            for before, after in ((1, 40), (40, 80), (80, 160)):
                # Pooling commutes with the ReLU, and is cheaper first.
                layers += [nn.Conv2d(before, after, 3, padding=1), nn.MaxPool2d(2), nn.ReLU()]
            self.branch = nn.Sequential(*layers, nn.Flatten(), nn.Linear(160 * 4 * 4, 500), nn.ReLU())
            self.head = nn.Sequential(nn.Dropout(0.5), nn.Linear(500, n_classes))

        def forward(self, images: Array) -> Array:
            padded = nn.functional.pad(images[:, None], (2, 2, 2, 2))
            views = torch.cat([torch.rot90(padded, k, (2, 3)) for k in range(4)])
            return self.head(self.branch(views).unflatten(0, (4, -1)).amax(dim=0))

    return TIPooling().to(memory_format=torch.channels_last)


def tipooling_accuracy(train: Split, test: Split, epochs: int, seed: int, device: Any = None) -> float:
    """Train on 28 × 28 images with Adam on a one-cycle schedule; return the test accuracy in percent."""
    torch = require("torch", "torch", "TI-POOLING")
    torch.manual_seed(seed)
    classes, targets = np.unique(train.labels, return_inverse=True)
    images = torch.tensor(train.images, device=device)
    labels = torch.tensor(targets, device=device)
    network = build_network(len(classes)).to(device)
    optimiser = torch.optim.Adam(network.parameters())
    steps = epochs * math.ceil(len(images) / _TIPOOLING_BATCH)
    schedule = torch.optim.lr_scheduler.OneCycleLR(optimiser, max_lr=3e-3, total_steps=steps)
    for _ in range(epochs):
        for rows in torch.randperm(len(images)).split(_TIPOOLING_BATCH):
            optimiser.zero_grad()
            torch.nn.functional.cross_entropy(network(images[rows]), labels[rows]).backward()
            optimiser.step()
            schedule.step()
    network.eval()
    with torch.no_grad():
        batches = torch.tensor(test.images, device=device).split(_TIPOOLING_BATCH)
        predicted = torch.cat([network(x).argmax(dim=1) for x in batches]).cpu()
    return 100 * float(np.mean(classes[predicted.numpy()] == test.labels))
