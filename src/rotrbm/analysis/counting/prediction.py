"""From images to the rows of a table of predictions, and from those to counts."""

from collections import Counter

import numpy as np

from ...estimators import ImagesLike, InvariantClassifier, predictor_of, reference_of
from ...images import Rows, as_image_set
from ...images.groups import fields_of
from ..encoding import encode
from ..exploring.outliers import outlier_scores


def classify(
    classifier: InvariantClassifier, images: ImagesLike, rows: Rows = slice(None)
) -> dict[str, np.ndarray]:
    """The table that ``rotrbm predict`` writes, for ``images[rows]``. No row depends on another.

    Returns
    -------
    dict of str to ndarray
        ``id``, ``predicted``, its probability as ``confidence``, ``outlier``, and ``p_CLASS`` for each class.
        ``outlier`` is about 1 for a typical training image, and more for one that is unlike all labelled
        images, or unlike all training images.
    """
    collection, predictor, encoder = as_image_set(images), predictor_of(classifier), classifier.encoder_
    features = encode(encoder, collection, rows)
    points = predictor.points(features)
    chances, outlier = predictor.probabilities(points), predictor.novelty(points)
    if reference_of(encoder) is not None:
        outlier = np.maximum(outlier, outlier_scores(encoder, features))
    return {
        "id": collection.names(rows)["id"],
        "predicted": classifier.classes_[chances.argmax(axis=1)],
        "confidence": chances.max(axis=1).astype(float).round(3),
        "outlier": outlier.astype(float).round(3),
    } | {
        f"p_{name}": p.astype(float).round(4) for name, p in zip(classifier.classes_, chances.T, strict=True)
    }


class Counts:
    """How many images of each class every field or folder has, over any number of `classify`'s tables.

    Examples
    --------
    >>> counts = Counts(["round", "long"])
    >>> counts.add({"id": np.array(["a/1.png", "a/2.png"]), "predicted": np.array(["long", "long"])})
    >>> {name: column.tolist() for name, column in counts.table().items()}
    {'group': ['a'], 'total': [2], 'n_round': [0], 'n_long': [2]}
    """

    def __init__(self, classes: np.ndarray) -> None:
        self._classes = np.asarray(classes).tolist()
        self._counts: Counter[tuple[str, object]] = Counter()

    def add(self, table: dict[str, np.ndarray]) -> None:
        """Count the rows of a table that `classify` gave."""
        self._counts.update(zip(fields_of(table["id"]).tolist(), table["predicted"].tolist(), strict=True))

    def table(self) -> dict[str, np.ndarray]:
        """The columns ``group``, ``total``, and ``n_CLASS`` for each class."""
        groups = sorted({group for group, _ in self._counts})
        counts = {
            f"n_{name}": np.array([self._counts[group, name] for group in groups]) for name in self._classes
        }
        return {"group": np.array(groups), "total": np.sum(list(counts.values()), axis=0)} | counts
