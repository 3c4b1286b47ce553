"""How well features tell labels apart, and which channels do it."""

import warnings
from dataclasses import dataclass, field

import numpy as np
import pandas as pd
from numpy.typing import ArrayLike
from sklearn.base import clone
from sklearn.metrics import confusion_matrix

from ..._errors import InputError
from ..._progress import progress
from ...classifier import FOLDS, Learned, Split, sample_of_labels
from ...estimators import (
    Encoder,
    ImagesLike,
    Learner,
    as_encoder,
    as_matrix,
    assess,
    classifier_from,
    labelled_part,
    quiet,
)
from ...images import Rows, as_image_set, resized
from ..encoding import encode
from .copies import find_originals
from .prediction import table_of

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
    standard_error : float
        That of ``accuracy``: the binomial one, or that between groups if it is larger.
    """

    classes: np.ndarray
    confusion: np.ndarray
    rows: np.ndarray
    predicted: np.ndarray
    confidence: np.ndarray
    folds: int
    learned: Learned = field(repr=False)
    _calibration: np.ndarray = field(repr=False)  # the most confidence that each class may get
    _fold_of: np.ndarray = field(repr=False)  # for each of the rows
    _group_of: np.ndarray = field(repr=False)
    standard_error: float = field(repr=False)
    _has_network: bool = field(repr=False)

    @property
    def accuracy(self) -> float:
        """The share of the tested images that were labelled correctly."""
        return float(np.trace(self.confusion) / len(self.rows))

    @property
    def balanced_accuracy(self) -> float:
        """The mean of the tested classes' accuracies."""
        sizes = self.confusion.sum(axis=1)
        return float(np.mean(np.diag(self.confusion)[sizes > 0] / sizes[sizes > 0]))

    @property
    def n_groups(self) -> int:
        """How many groups the tested images are in. Without groups, each image is one with its copies."""
        return len(np.unique(self._group_of))

    def predict(self, features: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """Labels for other images, from all the labelled ones, and the chance that each is right.

        An image of a new kind still gets a known label, with a chance that falls as it gets less familiar.
        A class that could not be tested gets a chance of at most 0.5.
        """
        if (predictor := self.learned.predictor) is None:
            raise InputError("There are fewer than 2 classes to choose from.")
        chances = predictor.assess(np.asarray(features, np.float32)).chances
        best = chances.argmax(axis=1)
        return self.classes[best], np.minimum(chances.max(axis=1), self._calibration[best])

    def classify(
        self, model: Encoder, images: ImagesLike, rows: Rows = slice(None), *, verbose: bool = False
    ) -> pd.DataFrame:
        """The table of ``evaluate --predict``, for all ``images``, of which ``rows`` were evaluated.

        It has ``id``, ``label`` if there are labels, and the ``predicted``, ``confidence``, ``outlier`` and
        ``unfamiliar`` of `classify`. A tested image's class comes from the folds that did not see its label.
        ``model`` is the fitted one that gave the features.
        """
        classifier = classifier_from(as_encoder(model, images), self.learned)
        whole = as_image_set(images)
        evaluated = np.arange(len(whole))[rows]
        source = self.learned.source
        if len(evaluated) != len(source.points.features):
            raise InputError(f"{len(source.points.features)} images were evaluated, not {len(evaluated)}.")
        parts = []
        for part in whole.walk(label="Labelling", verbose=verbose):
            places = pd.Index(evaluated).get_indexer(part)
            features = source.points.features[places] + source.mean
            if np.any(places < 0):
                features[places < 0] = encode(classifier.encoder_, whole, part[places < 0])
            parts.append(table_of(classifier, whole.take(part), *assess(classifier, whole, part, features)))
        table = pd.concat(parts, ignore_index=True)

        has_class = table["confidence"].to_numpy() > 0
        most = table["predicted"].map(dict(zip(self.classes, self._calibration, strict=True)))
        table["confidence"] = np.fmin(table["confidence"], most)
        held_out = has_class[evaluated[self.rows]]
        tested = evaluated[self.rows[held_out]]
        table.loc[tested, "predicted"] = self.predicted[held_out]
        table.loc[tested, "confidence"] = self.confidence[held_out].round(3)
        return pd.DataFrame(whole.names()).join(table[["predicted", "confidence", "outlier", "unfamiliar"]])


def evaluate(
    features: np.ndarray,
    labels: ArrayLike,
    *,
    folds: int = FOLDS,
    groups: ArrayLike | None = None,
    model: Encoder | None = None,
    images: ImagesLike | None = None,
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
        ``""`` or -1 for an image without one, which is still learned from. Two images of a class are enough
        to test it. Of more than 10,000 labelled images, a sample that keeps every class is used.
    folds : int, default=5
    groups : array of shape (n,), optional
        Each image's slide, field or well. A group is never on both sides of a fold.
    model : fitted model, optional
        The one that gave ``features``, so that the classifier can weigh its blocks.
    images : images, optional
        Those that gave ``features``. Copies of one image are then found from their pixels and kept in one
        fold. With ``model`` too, the classifier learns from disturbed copies, as `InvariantClassifier` does.
    random_state : int, default=0
    verbose : bool, default=False

    Examples
    --------
    >>> features = np.array([[0.0], [0.1], [0.2], [5.0], [5.1], [5.2]])
    >>> result = evaluate(features, ["a", "a", "", "b", "b", ""])
    >>> result.accuracy, result.predict(features[[2, 5]])[0].tolist()
    (1.0, ['a', 'b'])
    """
    features = as_matrix(features, "The features")
    rows, given = labelled_part(one_each("labels", labels, len(features)), len(features))
    chosen = sample_of_labels(given, random_state)
    rows = rows[chosen]
    originals = None
    if images is not None:
        images = as_image_set(images)
        originals = find_originals(images, rows, given[chosen], verbose)
    if groups is not None:
        groups = one_each("groups", groups, len(features))
    split = Split.of(rows, given[chosen], groups, originals, folds, random_state)
    learner = Learner(features, model, random_state, None, images, originals)
    return cross_validate(learner, split, verbose)


def cross_validate(learner: Learner, split: Split, verbose: bool = False) -> Evaluation:
    with progress("Cross-validating", 1, verbose) as advance:
        learned, chances = learner.cross_validate(split.rows, split.labels, split.folds)
        advance()
    return evaluation_of(learned, split, chances[split.tested])


def evaluation_of(
    learned: Learned, split: Split, chances: np.ndarray, has_network: bool = False
) -> Evaluation:
    """``chances`` are those of the tested rows, from fits that did not see them."""
    classes = learned.classes
    truth = learned.codes[split.tested]
    limits = np.where(np.isin(np.arange(len(classes)), truth), 1, _UNTESTED_CONFIDENCE)
    guesses = chances.argmax(axis=1)
    confidence = np.minimum(chances.max(axis=1), limits[guesses])
    confusion = confusion_matrix(truth, guesses, labels=np.arange(len(classes)))
    fold_of = split.folds[split.tested]
    rows = split.rows[split.tested]
    error = standard_error_of(guesses == truth, split.groups[split.tested])
    return Evaluation(
        classes,
        confusion,
        rows,
        classes[guesses],
        confidence,
        len(set(fold_of)),
        learned,
        limits,
        fold_of,
        split.groups[split.tested],
        error,
        has_network,
    )


def standard_error_of(right: np.ndarray, groups: np.ndarray) -> float:
    # One more hit and one more miss, because a few images that are all right do not make it certain.
    share = (right.sum() + 1) / (len(right) + 2)
    binomial = share * (1 - share) / len(right)
    # The images of one slide tend to be right or wrong together.
    deviations = pd.Series(right - right.mean()).groupby(groups).sum()
    between = len(deviations) * deviations.var() / len(right) ** 2
    return float(np.sqrt(np.fmax(binomial, between)))


def one_each(name: str, values: ArrayLike, n_images: int) -> np.ndarray:
    if np.shape(values) != (n_images,):
        raise InputError(f"{name} has shape {np.shape(values)} for {n_images} images.")
    return np.asarray(values)


def pixel_features(images: ImagesLike, rows: Rows = slice(None), *, verbose: bool = False) -> np.ndarray:
    """The baseline that features have to beat: each image's pixels, at 32 × 32 or fewer, as one row."""
    whole = as_image_set(images)
    parts = (whole.squares(part) for part in whole.walk(rows, "Reading pixels", verbose))
    return np.concatenate([resized(part, min(whole.side, 32)).reshape(len(part), -1) for part in parts])


def evaluate_channels(
    model: Encoder,
    images: ImagesLike,
    labels: ArrayLike,
    rows: Rows = slice(None),
    *,
    folds: int = FOLDS,
    groups: ArrayLike | None = None,
    random_state: int = 0,
    verbose: bool = False,
) -> pd.DataFrame:
    """What each channel is worth: the accuracy of `evaluate` with it alone, and with all the others.

    Each figure takes a fit of its own, since a model that has seen a channel is misled if that is blanked.

    Parameters
    ----------
    model : model
        Only its settings are used.
    images : images with several channels
    labels : array of shape (n,)
    rows : slice or array of int, default=all
        The images to evaluate on. The models are fitted on all.
    folds, groups, random_state, verbose
        As for `evaluate`. ``groups`` has shape (n,).

    Returns
    -------
    DataFrame
        ``channel``, ``alone`` and ``without``. An accuracy is NaN where only blank channels would be left.
    """
    whole = as_image_set(images)
    known = one_each("labels", labels, len(whole))[rows]
    members = None if groups is None else np.asarray(groups)[rows]
    varies = np.ptp(whole.squares(whole.sample(whole.chunk_size)), axis=(0, 1, 2)) > 0
    channels = range(len(varies))
    if len(channels) < 2:
        raise InputError("The images have one channel, so there is none to weigh it against.")

    alone = [(k,) for k in channels]
    without = [tuple(other for other in channels if other != k) for k in channels]
    found = dict.fromkeys(alone + without, np.nan)
    useful = [chosen for chosen in found if varies[list(chosen)].any()]
    with progress("Weighing channels", len(useful), verbose) as advance:
        for chosen in useful:
            subset = whole.with_channels(list(chosen))
            with warnings.catch_warnings(action="ignore"):  # advice on a model that is thrown away
                fitted = as_encoder(clone(quiet(model)), subset, random_state)
                features = encode(fitted, subset, rows)
            result = evaluate(
                features,
                known,
                folds=folds,
                groups=members,
                model=fitted,
                images=subset.take(rows),
                random_state=random_state,
            )
            found[chosen] = result.accuracy
            advance()
    table = {
        "channel": np.array(channels if whole.settings is None else whole.settings.channel_labels, str),
        "alone": np.array([found[chosen] for chosen in alone]),
        "without": np.array([found[chosen] for chosen in without]),
    }
    return pd.DataFrame(table)
