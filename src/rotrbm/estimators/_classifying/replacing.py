"""What a classifier's successor may leave out, and the rule that a replaced classifier is kept."""

import copy
from pathlib import Path

import numpy as np
from scipy.optimize import linear_sum_assignment
from scipy.spatial.distance import cdist

from ..._atomic import keep_copy
from ..._errors import InputError
from ..._neighbours import nearest, same_as
from .._base import ImageEstimator
from .._loading import load
from .classifier import InvariantClassifier

# That share is 99% for nuclei that were outlined again, and about 40% for other nuclei of the same kind.
_LEAST_RECOGNISED = 0.75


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


def with_new_features(classifier: InvariantClassifier, features: np.ndarray) -> InvariantClassifier:
    """A copy for a `Learner` to build on, in which images that were cut out anew have their new ``features``.

    A classifier knows its images by their features alone, and would otherwise learn these a second time.
    """
    if not len(features):
        return classifier
    arrays = classifier.predictor_
    examples = np.concatenate([arrays["centre_features"], arrays["other_features"]])
    centred = features - arrays["mean"]
    originals = np.flatnonzero(~arrays["is_copy"])
    distances = cdist(centred, examples[originals])
    ours, theirs = linear_sum_assignment(distances)
    # An image is nearer to its old self than any other is. If these are not, they were never learned.
    to_others = nearest(examples[originals[theirs]], examples[originals], 2)[1][:, 1]
    if np.mean(distances[ours, theirs] <= to_others) < _LEAST_RECOGNISED:
        return classifier
    examples[originals[theirs]] = centred[ours]
    centres, others = np.split(examples, [len(arrays["centre_features"])])
    base = copy.copy(classifier)
    base.predictor_ = arrays | {"centre_features": centres, "other_features": others}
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
        same_network = np.array_equal(*(vars(one).get("network_", {}).get("head", ()) for one in (old, new)))
        return not (same_arrays and same_network and np.array_equal(old.classes_, new.classes_))
    return isinstance(old, InvariantClassifier) or isinstance(new, InvariantClassifier)
