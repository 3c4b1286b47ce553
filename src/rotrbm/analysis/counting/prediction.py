"""From images to the rows of a table of predictions, and from those to counts."""

import posixpath
from collections import Counter

import numpy as np

from ...estimators import ImagesLike, InvariantClassifier, predictor_of, reference_of
from ...images import Rows, as_image_set
from ..encoding import encode
from ..exploring.outliers import outlier_scores


def classify(
    classifier: InvariantClassifier, images: ImagesLike, rows: Rows = slice(None)
) -> dict[str, np.ndarray]:
    """The table that ``rotrbm predict`` writes, for ``images[rows]``. No row depends on another.

    Returns
    -------
    dict of str to ndarray
        ``id``, ``predicted``, its probability as ``confidence``, ``outlier``, ``p_CLASS`` for each class, and
        for cut-outs their ``field``. ``outlier`` is about 1 for a typical training image, and more for one
        that is unlike all labelled images, or unlike all training images.
    """
    part = as_image_set(images).take(rows)
    predictor = predictor_of(classifier)
    features = encode(classifier.encoder_, part)
    points = predictor.points(features)
    chances = predictor.probabilities(points)
    outlier = predictor.novelty(points)
    if reference_of(classifier.encoder_) is not None:
        outlier = np.maximum(outlier, outlier_scores(classifier.encoder_, features))
    table = {
        "id": part.ids,
        "predicted": classifier.classes_[chances.argmax(axis=1)],
        "confidence": chances.max(axis=1).round(3),
        "outlier": outlier.round(3),
    }
    table |= {f"p_{name}": p.round(4) for name, p in zip(classifier.classes_, chances.T, strict=True)}
    if "field" in part.obs:
        table["field"] = part.obs["field"].to_numpy(str)
    return table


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
        groups = table.get("field", [posixpath.dirname(str(path)) or "." for path in table["id"]])
        self._counts.update(zip(groups, table["predicted"].tolist(), strict=True))

    def table(self) -> dict[str, np.ndarray]:
        """The columns ``group``, ``total``, and ``n_CLASS`` for each class."""
        groups = sorted({group for group, _ in self._counts})
        counts = np.array([[self._counts[group, name] for group in groups] for name in self._classes])
        columns = {f"n_{name}": row for name, row in zip(self._classes, counts, strict=True)}
        return {"group": np.array(groups), "total": counts.sum(axis=0)} | columns
