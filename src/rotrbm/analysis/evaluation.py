"""How well features tell labels apart, and labels for the images that have none."""

import warnings
from dataclasses import dataclass, field

import numpy as np
from numpy.typing import ArrayLike
from sklearn.linear_model import LogisticRegression
from sklearn.metrics import confusion_matrix
from sklearn.model_selection import StratifiedKFold

from .._checks import check_count
from .._errors import InputError
from .._progress import progress
from .._svm import KernelSVM
from ..estimators import ImagesLike
from .collection import Rows, collect, resized

#: The kernel grows with the square of this, so more labelled images are sampled.
MOST_LABELLED = 10_000
_PIXEL_SIDE = 32


@dataclass(frozen=True, eq=False)
class Evaluation:
    """What `evaluate` returns.

    Attributes
    ----------
    classes : ndarray of shape (k,)
    confusion : ndarray of shape (k, k)
        Entry (i, j) counts the images of class i that were taken for class j.
    rows : ndarray of int
        The images that were tested: the labelled ones, unless they are alone in their class.
    predicted, confidence : ndarray, like ``rows``
        Their labels according to the folds that did not see them, and the chance that each is right.
    folds : int
    """

    classes: np.ndarray
    confusion: np.ndarray
    rows: np.ndarray
    predicted: np.ndarray
    confidence: np.ndarray
    folds: int
    _classifier: KernelSVM = field(repr=False)
    _calibration: LogisticRegression = field(repr=False)

    @property
    def accuracy(self) -> float:
        """The share of the tested images that were labelled correctly."""
        return float(np.trace(self.confusion) / len(self.rows))

    @property
    def standard_error(self) -> float:
        """The binomial standard error of ``accuracy``."""
        return float(np.sqrt(self.accuracy * (1 - self.accuracy) / len(self.rows)))

    @property
    def balanced_accuracy(self) -> float:
        """The mean of the tested classes' accuracies."""
        sizes = self.confusion.sum(axis=1)
        return float(np.mean(np.diag(self.confusion)[sizes > 0] / sizes[sizes > 0]))

    def predict(self, features: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """Labels for other images, from all the labelled ones, and the chance that each is right.

        The chance holds for images like the labelled ones. One of a new kind still gets a known label.
        """
        codes, margins = self._classifier.predict_with_margin(np.asarray(features, np.float32))
        return self.classes[codes], self._calibration.predict_proba(margins[:, None])[:, 1]


def evaluate(
    features: np.ndarray, labels: ArrayLike, *, folds: int = 5, random_state: int = 0, verbose: bool = False
) -> Evaluation:
    """Cross-validate an RBF SVM (C = 10, γ = 1 / the total variance) on the labelled images.

    Parameters
    ----------
    features : ndarray of shape (n, n_features)
    labels : array of shape (n,)
        ``""`` for an image without one. Two images of a class are enough to test it. Of more than 10,000
        labelled images, a sample that keeps every class is used.
    folds : int, default=5
    random_state : int, default=0
    verbose : bool, default=False

    Examples
    --------
    >>> features = np.array([[0.0], [0.1], [0.2], [5.0], [5.1], [5.2]])
    >>> result = evaluate(features, ["a", "a", "", "b", "b", ""])
    >>> result.accuracy, result.predict(features[[2, 5]])[0].tolist()
    (1.0, ['a', 'b'])
    """
    check_count("folds", folds, 2)
    labels = np.asarray(labels)
    if labels.shape != (len(features),):
        raise InputError(f"labels has shape {labels.shape} for {len(features)} rows of features.")
    rows = labelled_rows(labels, random_state)
    classes, codes, sizes = np.unique(labels[rows], return_inverse=True, return_counts=True)

    points, tested = np.asarray(features, np.float32)[rows], np.flatnonzero(sizes[codes] > 1)
    folds = min(folds, int(sizes.max()))
    with warnings.catch_warnings(action="ignore"):  # of classes that are too small to be in every fold
        splitter = StratifiedKFold(folds, shuffle=True, random_state=random_state)
        splits = list(splitter.split(tested, codes[tested]))
    guesses, margins = np.zeros(len(rows), int), np.zeros(len(rows))
    with progress("Cross-validating", folds, verbose) as advance:
        for test in (tested[held_out] for _, held_out in splits):
            svm = KernelSVM().fit(np.delete(points, test, axis=0), np.delete(codes, test))
            guesses[test], margins[test] = svm.predict_with_margin(points[test])
            advance()

    confusion = confusion_matrix(codes[tested], guesses[tested], labels=np.arange(len(classes)))
    calibration = _calibrate(margins[tested], guesses[tested] == codes[tested])
    confidence = calibration.predict_proba(margins[tested, None])[:, 1]
    predicted = classes[guesses[tested]]
    classifier = KernelSVM().fit(points, codes)
    return Evaluation(classes, confusion, rows[tested], predicted, confidence, folds, classifier, calibration)


def labelled_rows(labels: np.ndarray, seed: int) -> np.ndarray:
    """The rows that `evaluate` uses, if there are enough."""
    rows = np.flatnonzero(labels.astype(str) != "")
    classes, codes, sizes = np.unique(labels[rows], return_inverse=True, return_counts=True)
    if len(classes) < 2 or sizes.max() < 2:
        raise InputError(
            f"Evaluation needs at least 2 classes, and 2 images of one; there are {len(rows):,} labelled "
            f"images in {len(classes):,} class{'' if len(classes) == 1 else 'es'}. Label more images."
        )
    if len(rows) <= MOST_LABELLED:
        return rows
    shuffled = np.lexsort((np.random.default_rng(seed).random(len(rows)), codes))
    rank = np.arange(len(rows)) - np.repeat(np.cumsum(sizes) - sizes, sizes)
    urgency = np.where(rank < 2, 0, rank / sizes[codes[shuffled]])
    return np.sort(rows[shuffled[np.argsort(urgency, kind="stable")[:MOST_LABELLED]]])


def pixel_features(images: ImagesLike, rows: Rows = slice(None), *, verbose: bool = False) -> np.ndarray:
    """The baseline that features have to beat: each image's pixels, at 32 × 32 or fewer, as one row."""
    collection = collect(images)
    side = min(collection.side, _PIXEL_SIDE)
    parts = collection.walk(rows, "Reading pixels", verbose)
    return np.concatenate([resized(collection[part], side).reshape(len(part), -1) for part in parts])


def _calibrate(margins: np.ndarray, right: np.ndarray) -> LogisticRegression:
    """Platt's scaling. Its soft targets keep a handful of right answers from promising certainty."""
    hits, misses = right.sum(), (~right).sum()
    target = np.where(right, (hits + 1) / (hits + 2), 1 / (misses + 2))
    # A dead heat is a toss-up, which gives the curve a slope even if no answer was wrong.
    margins, target = np.append(margins, 0), np.append(target, 0.5)
    return LogisticRegression(C=100).fit(
        np.tile(margins, 2)[:, None], np.repeat([1, 0], len(margins)), np.concatenate([target, 1 - target])
    )
