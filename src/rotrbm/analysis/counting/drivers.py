"""What tells classes apart: which plain measurements, and which channels."""

import warnings
from collections.abc import Mapping

import numpy as np
from numpy.typing import ArrayLike
from sklearn.base import clone

from ..._errors import InputError
from ..._progress import progress
from ...estimators import BaseRBM, ImagesLike, InvariantEncoder
from ...images import Rows, as_image_set
from ..encoding import encode
from ..measuring.measurements import in_words
from ..measuring.traits import Traits
from .evaluation import Evaluation, accuracy_alone, evaluate

# A measurement drives the classes if it makes this share of the features' gain over guessing the largest.
_DRIVING_SHARE = 0.75
_MOST_CLASSES = 12


def describe_drivers(
    measurements: Mapping[str, np.ndarray], labels: np.ndarray, result: Evaluation
) -> list[str]:
    """Sentences on what sets the classes apart. The first two have a row for each of ``result.rows``."""
    traits = Traits(measurements, labels)
    if len(traits.groups) < 2:
        return []
    best = next(iter(traits.shares()))
    alone, guess = (
        accuracy_alone(measurements[best], labels, result),
        np.max(result.confusion.sum(axis=1)) / len(labels),
    )
    sentences = [traits.summary("classes")]
    if alone > guess + 2 * result.standard_error:
        evidence = f"alone it gets {alone:.1%} right, and the features {result.accuracy:.1%}"
        if alone - guess >= _DRIVING_SHARE * (result.accuracy - guess):
            sentences.insert(0, f"The {in_words(best)} drives the classes: {evidence}.")
        else:
            sentences.insert(0, f"The features see more than the {in_words(best)}: {evidence}.")
    if len(traits.groups) <= _MOST_CLASSES:
        sentences += [
            f"  {name}: {words}." for name, words in zip(traits.groups, traits.phrases(), strict=True)
        ]
    return sentences


def evaluate_channels(
    model: InvariantEncoder | BaseRBM,
    images: ImagesLike,
    labels: ArrayLike,
    rows: Rows = slice(None),
    *,
    folds: int = 5,
    groups: ArrayLike | None = None,
    random_state: int = 0,
    verbose: bool = False,
) -> dict[str, np.ndarray]:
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
    dict of str to ndarray
        ``channel``, ``alone`` and ``without``. An accuracy is NaN where only blank channels would be left.
    """
    collection, labels = as_image_set(images), np.asarray(labels)
    if (count := (*collection.shape, 1)[3]) < 2:
        raise InputError("The images have one channel, so there is none to weigh it against.")
    if labels.shape != (len(collection),):
        raise InputError(f"labels has shape {labels.shape} for {len(collection)} images.")
    members = None if groups is None else np.asarray(groups)[rows]
    blank = np.ptp(collection.squares(collection.sample(collection.chunk_size)), axis=(0, 1, 2)) == 0

    def accuracy(channels: tuple[int, ...]) -> float:
        if blank[list(channels)].all():
            return np.nan
        subset = collection.with_channels(list(channels))
        with warnings.catch_warnings(action="ignore"):  # advice on options, for a model that is thrown away
            fitted = clone(model).set_params(verbose=False).fit(subset)
            features = encode(fitted, subset, rows)
        return evaluate(
            features, labels[rows], folds=folds, groups=members, model=fitted, random_state=random_state
        ).accuracy

    alone = [(k,) for k in range(count)]
    without = [tuple(other for other in range(count) if other != k) for k in range(count)]
    found = dict.fromkeys(alone + without, np.nan)
    with progress("Weighing channels", len(found), verbose) as advance:
        for channels in found:
            found[channels] = accuracy(channels)
            advance()
    names = range(count) if collection.settings is None else collection.settings.channel_labels
    return {
        "channel": np.array(list(map(str, names))),
        "alone": np.array([found[channels] for channels in alone]),
        "without": np.array([found[channels] for channels in without]),
    }
