"""What a classifier's successor may leave out, and the rule that a replaced classifier is kept."""

import copy
from pathlib import Path

import numpy as np

from .._atomic import keep_copy
from .._errors import InputError
from .._neighbours import same_as
from ._base import ImageEstimator
from ._classifier import InvariantClassifier
from ._loading import load


def without_images(classifier: InvariantClassifier, features: np.ndarray) -> InvariantClassifier:
    """A copy that is only for a `Learner` to build on, in which the images of ``features`` have no label."""
    arrays = classifier.predictor_
    examples = np.concatenate([arrays["centre_features"], arrays["other_features"]]) + arrays["mean"]
    if features.shape[1] != examples.shape[1]:  # they are another encoder's
        return classifier
    is_gone = (same_as(examples, features) >= 0) & ~arrays["is_copy"]
    with_copies = np.isin(arrays["origins"], arrays["origins"][is_gone])
    base = copy.copy(classifier)
    base.classes_ = np.append(classifier.classes_.astype(str), "")
    base.predictor_ = arrays | {"codes": np.where(with_copies, len(classifier.classes_), arrays["codes"])}
    return base


def save_keeping(model: ImageEstimator, path: Path) -> Path | None:
    """Save ``model``, and give the path of the copy that was made of the old file, if one was.

    A classifier holds labels that may exist nowhere else, so it is always kept, as is whatever it replaces.
    """
    kept = keep_copy(path) if path.exists() and _must_be_kept(path, model) else None
    model.save(path)
    return kept


def _must_be_kept(path: Path, new: ImageEstimator) -> bool:
    try:
        old = load(path)
    except InputError:
        old = None
    if isinstance(old, InvariantClassifier) and isinstance(new, InvariantClassifier):
        # When a command is run twice, the file is this very classifier.
        same_arrays = all(
            np.array_equal(old.predictor_[name], new.predictor_[name]) for name in new.predictor_
        )
        return not (same_arrays and np.array_equal(old.classes_, new.classes_))
    return isinstance(old, InvariantClassifier) or isinstance(new, InvariantClassifier)
