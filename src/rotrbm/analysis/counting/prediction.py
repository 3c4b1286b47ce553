"""From images to the rows of a table of predictions, and from those to counts."""

import pickle
import posixpath
import tempfile
from collections import Counter
from collections.abc import Iterable, Iterator
from functools import partial

import numpy as np
import pandas as pd
from sklearn.utils.validation import check_is_fitted

from ..._errors import InputError
from ..._spreading import spread_rows
from ...classifier import Assessment
from ...estimators import (
    ImagesLike,
    InvariantClassifier,
    assess,
    is_thread_safe,
    most_probable,
    predictor_of,
    rows_for,
)
from ...images import ImageSet, Rows
from ...images.fields import calibration_of
from ...objects.tiles import Tiles
from ..table import outlier_column
from .drift import Drift, tempered

_SPOOLED_BYTES = 32_000_000


def classify(
    classifier: InvariantClassifier,
    images: ImagesLike,
    rows: Rows = slice(None),
    *,
    drift: Drift | None = None,
) -> pd.DataFrame:
    """The table that ``rotrbm predict`` writes, for ``images[rows]``.

    An image's class depends on no other image. But when much of a folder is unfamiliar, the confidence of the
    rest falls, and from a half on all of it is marked as unfamiliar. That takes the whole set, so a table of
    only some ``rows`` has what each image shows by itself, as ``predict_proba`` does.

    Parameters
    ----------
    classifier : fitted InvariantClassifier
    images : images
        Their features, if the classifier's encoder is "precomputed".
    rows : slice or array of int, default=all
    drift : Drift, optional
        It takes note of these images.

    Returns
    -------
    DataFrame
        ``id``, ``predicted``, its probability as ``confidence``, ``outlier``, ``p_CLASS`` for each class,
        ``unfamiliar``, for cut-outs their ``field``, and for tiles and found nuclei their ``x`` and ``y``.
        ``outlier`` is the score of `outlier_scores`. An image of one tone is unfamiliar and has no class:
        its ``predicted`` is "" or -1, and its probabilities are 0.
    """
    return pd.concat(classify_parts(classifier, images, rows, drift), ignore_index=True)


def classify_parts(
    classifier: InvariantClassifier,
    images: ImagesLike,
    rows: Rows = slice(None),
    drift: Drift | None = None,
    verbose: bool = False,
) -> Iterator[pd.DataFrame]:
    """`classify`, a chunk of ``rows`` at a time. The first comes when all have been classified."""
    check_is_fitted(classifier)
    whole = rows_for(classifier.encoder_, images)
    chunks = list(whole.walk(rows))
    work = partial(_classify_chunk, classifier, whole)
    overlap = is_thread_safe(classifier.encoder_)
    own = Drift()
    with tempfile.SpooledTemporaryFile(_SPOOLED_BYTES) as spool:
        for table, of_chunk in spread_rows("Classifying", work, chunks, verbose, overlap):
            pickle.dump(table, spool)
            own._include(of_chunk)
        if drift is not None:
            drift._include(own)
        verdicts = own.verdicts()
        is_whole = sum(map(len, chunks)) == len(whole)
        is_doubted = verdicts["trust"].min() < 1 or not verdicts["is_counted"].all()
        is_changed = is_doubted and is_whole and is_tempered(classifier)
        spool.seek(0)
        for part in chunks:
            table = pickle.load(spool)
            yield tempered(table, whole.take(part), verdicts) if is_changed else table


def is_tempered(classifier: InvariantClassifier) -> bool:
    """Whether its confidence follows familiarity. Those of the first two releases give what they gave."""
    return predictor_of(classifier).caution > 0


def _classify_chunk(
    classifier: InvariantClassifier, images: ImageSet, rows: np.ndarray
) -> tuple[pd.DataFrame, Drift]:
    chunk = images.chunk(rows) if images.has_files else images.take(rows)
    features, found = assess(classifier, chunk, np.arange(len(rows)))
    drift = Drift()
    drift.add(found, chunk)
    return table_of(classifier, chunk, features, found), drift


def table_of(
    classifier: InvariantClassifier, images: ImageSet, features: np.ndarray, found: Assessment
) -> pd.DataFrame:
    classes = classifier.classes_
    table = {
        "id": images.ids,
        "predicted": most_probable(classes, found.chances),
        "confidence": found.chances.max(axis=1).round(3),
        **outlier_column(classifier.encoder_, features),
    }
    table |= {f"p_{name}": p.round(4) for name, p in zip(classes, found.chances.T, strict=True)}
    table["unfamiliar"] = found.unfamiliar
    if "field" in images.obs:
        table["field"] = images.obs["field"].to_numpy(str)
    if images.cutouts == "tiles":
        table |= {axis: images.obs[axis].to_numpy() for axis in ("x", "y")}
    return pd.DataFrame(table | images.centres_of_nuclei())


class Counts:
    """How many images of each class every field or folder has, over any number of `classify`'s tables.

    Parameters
    ----------
    classes : array of shape (k,)
    fields : iterable of str, optional
        The fields that get a row even if they hold no object: ``images.fields.index``.

    Examples
    --------
    >>> counts = Counts(["round", "long"])
    >>> counts.add(pd.DataFrame({"id": ["a/1.png", "a/2.png"], "predicted": ["long", "long"]}))
    >>> counts.table().to_dict("list")
    {'group': ['a'], 'total': [2], 'n_round': [0], 'n_long': [2], 'unfamiliar': [0]}
    """

    def __init__(self, classes: np.ndarray, fields: Iterable[str] = ()) -> None:
        self._classes = np.asarray(classes).tolist()
        self._fields = set(fields)
        self._counts: Counter[tuple[str, object]] = Counter()

    def add(self, table: pd.DataFrame) -> None:
        """Count the rows of a table that `classify` gave."""
        groups = table.get("field", [posixpath.dirname(str(path)) or "." for path in table["id"]])
        self._counts.update(zip(groups, _counted_as(table).tolist(), strict=True))

    def table(self) -> pd.DataFrame:
        """The columns ``group``, ``total``, ``n_CLASS`` for each class, and ``unfamiliar``.

        An unfamiliar image counts in the total, and in no class.
        """
        groups = sorted(self._fields | {group for group, _ in self._counts})
        kinds = {f"n_{name}": name for name in self._classes} | {"unfamiliar": None}
        columns = {
            title: np.array([self._counts[group, kind] for group in groups]) for title, kind in kinds.items()
        }
        return pd.DataFrame({"group": groups, "total": np.sum(list(columns.values()), axis=0)} | columns)


def tile_areas(tiles: ImageSet, predictions: pd.DataFrame, classes: np.ndarray) -> pd.DataFrame:
    """How much of each slide every class covers, as in ``rotrbm predict --tiles --counts``.

    Parameters
    ----------
    tiles : ImageSet
        Opened with ``tiles=``.
    predictions : DataFrame
        ``predicted`` and ``unfamiliar`` of `classify`, for all of ``tiles``.
    classes : array of shape (k,)

    Returns
    -------
    DataFrame
        ``group`` as in `Counts`, ``area_CLASS`` for each class, ``area_unfamiliar`` and ``area_unit``.
    """
    if tiles.cutouts != "tiles" or len(predictions) != len(tiles):
        raise InputError("Areas need images that were opened with tiles=, and a prediction for each.")
    unit, spacing = calibration_of(tiles)
    found = [entry.objects for entry in tiles.reader.catalog.entries if isinstance(entry.objects, Tiles)]
    pixels = np.concatenate([objects.sides.astype(float) ** 2 * objects.cover for objects in found])
    areas = pixels[tiles.catalog_rows(slice(None))] * spacing.prod(axis=1)
    fields = pd.Index(sorted(tiles.fields.index))
    rows = fields.get_indexer(tiles.obs["field"])
    predicted = _counted_as(predictions)
    kinds = {f"area_{name}": name for name in np.asarray(classes).tolist()} | {"area_unfamiliar": None}
    table = {
        title: np.bincount(rows, areas * (predicted == kind), len(fields)).round(3)
        for title, kind in kinds.items()
    }
    return pd.DataFrame({"group": fields, **table, "area_unit": f"{unit}²"})


def _counted_as(table: pd.DataFrame) -> np.ndarray:
    """Each image's class, or None if it is unfamiliar."""
    return np.where(table.get("unfamiliar", False), np.array(None), table["predicted"])
