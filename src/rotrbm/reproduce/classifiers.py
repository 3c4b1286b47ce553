"""The classifiers that score features, the same for every method."""

import numpy as np
from sklearn.linear_model import LogisticRegression
from sklearn.model_selection import StratifiedKFold
from sklearn.neighbors import KNeighborsClassifier
from sklearn.svm import LinearSVC

from .._svm import KernelSVM, natural_gamma

Labelled = tuple[np.ndarray, np.ndarray]

_GAMMA_FACTORS = (0.25, 0.5, 1, 2, 4)
_TUNING_IMAGES = 3_000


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


def svm_scores(
    train: Labelled, validation: Labelled | None, test: Labelled, C: float, paper_gamma: float
) -> dict[str, float]:
    """Test accuracy with the paper's γ, and with a validated one."""
    gamma = validated_gamma(train, validation, C)
    return {
        "paper_gamma": KernelSVM(C, paper_gamma).fit(*train).accuracy(*test),
        "validated": KernelSVM(C, gamma).fit(*train).accuracy(*test),
        "svm_gamma": gamma,
    }


def poster_scores(train: Labelled, test: Labelled) -> dict[str, float]:
    """Test accuracy with the poster's three other classifiers."""
    classifiers = {
        "linear": LinearSVC(C=0.1),
        "softmax": LogisticRegression(max_iter=1_000),
        "knn": KNeighborsClassifier(3),
    }
    return {name: 100 * float(model.fit(*train).score(*test)) for name, model in classifiers.items()}
