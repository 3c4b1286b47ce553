"""How well features tell labels apart, and labels for the images that have none."""

import warnings
from dataclasses import dataclass, field

import numpy as np
from numpy.typing import ArrayLike
from sklearn.metrics import confusion_matrix
from sklearn.model_selection import PredefinedSplit, StratifiedGroupKFold, StratifiedKFold, cross_val_predict
from sklearn.tree import DecisionTreeClassifier

from ..._checks import check_count
from ..._errors import InputError
from ..._progress import progress
from ...classifier import Learned
from ...estimators import Encoder, ImagesLike, Learner
from ...images import Rows, as_image_set, resized

#: Each fold is a whole fit, so more labelled images are sampled.
MOST_LABELLED = 10_000
_PIXEL_SIDE = 32
_UNTESTED_CONFIDENCE = 0.5


@dataclass(frozen=True, eq=False)
class Evaluation:
    """What `evaluate` returns.

    Attributes
    ----------
    classes : ndarray of shape (k,)
    confusion : ndarray of shape (k, k)
        Entry (i, j) counts the images of class i that were taken for class j.
    rows : ndarray of int
        The images that were tested: the labelled ones, unless their class is in one group or one image.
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
    _classifier: Learned = field(repr=False)
    _calibration: np.ndarray = field(repr=False)  # the most confidence that each class may get
    _fold_of: np.ndarray | None = field(default=None, repr=False)  # for each of the rows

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
        A class that could not be tested gets a chance of at most 0.5.
        """
        if (predictor := self._classifier.predictor) is None:
            raise InputError("There are fewer than 2 classes to choose from.")
        chances = predictor.probabilities(predictor.points(np.asarray(features, np.float32)))
        best = chances.argmax(axis=1)
        return self.classes[best], np.minimum(chances.max(axis=1), self._calibration[best])


def evaluate(
    features: np.ndarray,
    labels: ArrayLike,
    *,
    folds: int = 5,
    groups: ArrayLike | None = None,
    model: Encoder | None = None,
    random_state: int = 0,
    verbose: bool = False,
) -> Evaluation:
    """Cross-validate the classifier of ``InvariantClassifier`` on the labelled images.

    The accuracy holds for images like the labelled ones. If those were chosen for being hard, as ``suggest``
    chooses them, it is lower than the accuracy on the whole set.

    Parameters
    ----------
    features : ndarray of shape (n, n_features)
    labels : array of shape (n,)
        ``""`` for an image without one, which is still learned from. Two images of a class are enough to
        test it. Of more than 10,000 labelled images, a sample that keeps every class is used.
    folds : int, default=5
    groups : array of shape (n,), optional
        Each image's slide, field or well. A group is never on both sides of a fold.
    model : fitted model, optional
        The one that gave ``features``, so that the classifier can weigh its branches.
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

    members = np.arange(len(rows)) if groups is None else _group_numbers(groups, rows, len(labels))
    # A class can be tested only if it is in two groups, so that one of them can be learned from.
    spread = np.bincount(np.unique(np.column_stack([codes, members]), axis=0)[:, 0])
    if not len(tested := np.flatnonzero(spread[codes] > 1)):
        raise InputError("No class has labelled images in two groups, so none can be tested on a new group.")
    folds = min(folds, int(sizes[spread > 1].max()), len(np.unique(members[tested])))
    splitter = (StratifiedKFold if groups is None else StratifiedGroupKFold)(
        folds, shuffle=True, random_state=random_state
    )
    with warnings.catch_warnings(action="ignore"):  # of classes that are too small to be in every fold
        splits = [tested[held_out] for _, held_out in splitter.split(tested, codes[tested], members[tested])]

    learner = Learner(np.asarray(features, np.float32), model, random_state)
    guesses, confidence = np.zeros(len(rows), int), np.full(len(rows), _UNTESTED_CONFIDENCE)
    fold_of = np.zeros(len(rows), int)
    with progress("Cross-validating", folds, verbose) as advance:
        for fold, test in enumerate(filter(len, splits)):
            fold_of[test] = fold
            train = ~np.isin(members, members[test])
            learned = learner.fit_rows(rows[train], codes[train])
            if learned.predictor is None:  # all other classes are in this fold's groups
                guesses[test] = learned.classes[0]
            else:
                chances = learned.predictor.probabilities(learner.points.take(rows[test]))
                guesses[test], confidence[test] = learned.classes[chances.argmax(axis=1)], chances.max(axis=1)
            advance()

    limits, guesses = np.where(spread > 1, 1, _UNTESTED_CONFIDENCE), guesses[tested]
    confusion = confusion_matrix(codes[tested], guesses, labels=np.arange(len(classes)))
    confidence, whole = np.minimum(confidence[tested], limits[guesses]), learner.fit_rows(rows, codes)
    return Evaluation(
        classes, confusion, rows[tested], classes[guesses], confidence, folds, whole, limits, fold_of[tested]
    )


def accuracy_alone(values: np.ndarray, labels: np.ndarray, like: Evaluation) -> float:
    """The accuracy of a few thresholds on one measurement of the rows of ``like``, in the same folds."""
    tree = DecisionTreeClassifier(max_leaf_nodes=2 * len(like.classes), random_state=0)
    known = np.ma.masked_invalid(values)  # the tree takes NaN, and works in float32
    scaled = ((known - known.mean()) / known.std()).filled(np.nan)[:, None]
    return float(
        np.mean(cross_val_predict(tree, scaled, labels, cv=PredefinedSplit(like._fold_of)) == labels)
    )


def _group_numbers(groups: ArrayLike, rows: np.ndarray, n_images: int) -> np.ndarray:
    names = np.asarray(groups).astype(str)
    if names.shape != (n_images,):
        raise InputError(f"groups has shape {names.shape} for {n_images} rows of features.")
    if missing := int(np.sum(names[rows] == "")):
        raise InputError(f"{missing:,} of the labelled images have no group. Give each of them one.")
    return np.unique(names[rows], return_inverse=True)[1]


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
    collection = as_image_set(images)
    side = min(collection.side, _PIXEL_SIDE)
    parts = collection.walk(rows, "Reading pixels", verbose)
    return np.concatenate([resized(collection.squares(part), side).reshape(len(part), -1) for part in parts])
