"""The report on a set of images: what its template and its script are told."""

import copy
import math
import os
from typing import Any

import numpy as np
import pandas as pd

from .._atomic import write_file
from .._errors import InputError
from .._messages import counted
from .._neighbours import nearest
from .._parallel import ordered_map
from .._progress import progress
from ..analysis import keep_reference, measure_invariance, tabulate
from ..analysis.exploring import pictures
from ..analysis.exploring.batches import ClusterSources, advice_on, describe_clusters, find_sources
from ..analysis.measuring.measurements import in_words, measured_names, unit_of
from ..analysis.measuring.traits import Traits
from ..analysis.table import measurer_for, outlier_column, pose_of
from ..estimators import (
    Encoder,
    ImagesLike,
    InvariantClustering,
    ModelLike,
    ObjectEncoder,
    Precomputed,
    as_encoder,
    quiet,
    reference_of,
)
from ..images import Features, ImageSet, as_image_set
from ..images.fields import read_fields
from .methods import methods
from .overview import overview
from .rendering import MAP, render
from .thumbnails import Thumbnails, data_uri

_N_OUTLIERS = 36
_N_NEIGHBOURS = 12
_N_TYPICAL = 8
_N_FILTERS = 30
_PETAL = 15  # degrees to a bin of the angle histogram
_SURE = 0.5  # the angle confidence of an image with a clear direction
_TURNED_VALUES = 2**20  # invariance is measured on 40 to 100 images, by their size
# These keep the file small enough to open.
_MOST_CHANNELS = 6
_MOST_IDS = 250_000
_MOST_MEASUREMENTS = 45
_MOST_LABELS = 40
_MOST_FIELDS = 1_000
_FIELD_PIXELS = 50e6
_LONGEST_FIELD = 900


def write_report(
    path: str | os.PathLike[str],
    model: ModelLike,
    images: ImagesLike,
    *,
    table: Features | None = None,
    clustering: InvariantClustering | None = None,
    measurements: pd.DataFrame | None = None,
    title: str = "Images",
    max_shown: int = 4_000,
    random_state: int = 0,
    verbose: bool = False,
) -> None:
    """Write a map of ``images``, their clusters, outliers, neighbours and measurements, and the model.

    Parameters
    ----------
    path : path-like
    model : model, transformer, or the features of ``images``
        What it cannot give, such as angles or filters, is left out.
        If it has no reference (see ``analysis.keep_reference``), ``images`` are compared with each other.
    images : array, or the result of ``read_images`` or ``open_images``
    table : Features, optional
        ``analysis.tabulate(model, images)``, if it is known already.
    clustering : InvariantClustering, optional
        Fitted on ``images``. By default one is fitted, which chooses the number of clusters.
    measurements : DataFrame, optional
        ``analysis.measure(images)``, if it is known already.
    title : str, default="Images"
    max_shown : int, default=4_000
        Of more images, the report shows the oddest, the most typical of each cluster and a random sample,
        and says so. Its counts and its histogram are still of all.
    random_state : int, default=0
    verbose : bool, default=False
    """
    model = quiet(as_encoder(model, images, random_state))
    images = as_image_set(images)
    if min(len(images), max_shown) < 2:
        raise InputError("A report needs at least 2 images to show.")
    if table is None:
        table = tabulate(model, images, verbose=verbose)
    if clustering is None:
        clustering = InvariantClustering(encoder=model, random_state=random_state, verbose=verbose)
        clustering.fit(images, features=table.features)
    if measurements is None:
        measurements = measurer_for(model, images).table(verbose=verbose)
    if not len(images) == len(table) == len(clustering.labels_) == len(measurements):
        raise InputError(
            f"measurements, table and clustering need a row for each of the {len(images)} images."
        )
    table = _with_outliers(model, images, table)

    rows = _shown(table, clustering.labels_, max_shown, random_state)
    thumbnails = Thumbnails(model, images, pose_of(table.columns), _MOST_CHANNELS)
    data = overview(table, clustering, rows, thumbnails, random_state, verbose)
    sources = find_sources(images, clustering.labels_)
    phrases = describe_clusters(measurements, clustering.labels_, sources)
    data |= _groups(images, clustering.labels_, phrases, rows) | _sheets(thumbnails, rows, verbose)
    data["source"] = sources and _source(sources, rows)
    data |= _likenesses(table, rows)
    data["measurements"] = _measurements(measurements, rows)
    data["fields"] = _fields(images, rows, verbose) if images.cutouts else None
    page = render(
        __package__,
        "report",
        [*MAP, "sheets.js", "aligning.js", "field.js", "report.js"],
        title=title,
        data=data,
        total=len(images),
        n_features=table.features.shape[1],
        labels=None if images.labels is None else _label_traits(Traits(measurements, images.labels)),
        petals=_petals(table.obs) if "angle" in table.columns else None,
        sources=sources,
        advice=sources and advice_on(sources, images, clustering.n_clusters_),
        methods=methods(model, images, _analysis(clustering, sources), random_state),
        **_about_model(model, images, random_state, verbose),
    )
    write_file(path, page)


def _with_outliers(model: Encoder, images: ImageSet, table: Features) -> Features:
    if "outlier" in table.columns:
        return table
    if reference_of(model) is None:
        model = copy.copy(model)
        keep_reference(model, images, features=table.features)
    return table.assign(**outlier_column(model, table.features))


def _about_model(model: Encoder, images: ImageSet, seed: int, verbose: bool) -> dict[str, Any]:
    about = {
        "is_encoder": isinstance(model, ObjectEncoder),
        "filters": [data_uri(picture) for picture in pictures.filter_pictures(model, _N_FILTERS)],
    }
    if isinstance(model, Precomputed):
        return about | {"invariance": None}
    count = int(np.clip(_TURNED_VALUES / math.prod(images.shape[1:]), 40, 100))
    invariance = measure_invariance(model, images, max_samples=count, random_state=seed, verbose=verbose)
    baseline = measure_invariance(None, images, max_samples=count, random_state=seed)
    return about | {"invariance": invariance, "baseline": baseline}


def _oddest(scores: np.ndarray, n_shown: int) -> np.ndarray:
    return np.argsort(-scores, kind="stable")[: min(_N_OUTLIERS, math.ceil(n_shown / 8))]


def _shown(table: Features, clusters: np.ndarray, most: int, seed: int) -> np.ndarray:
    """At most ``most`` rows, cluster by cluster: the oddest, each one's most typical, and random others."""
    order = pictures.typical_first(table.features, clusters)
    rank = pd.Series(order).groupby(clusters[order]).cumcount().to_numpy()
    priority = _N_TYPICAL + np.random.default_rng(seed).random(len(order))
    priority[order[rank < _N_TYPICAL]] = rank[rank < _N_TYPICAL]
    priority[_oddest(table.obs["outlier"].to_numpy(), most)] = -1
    return order[np.isin(order, np.argsort(priority, kind="stable")[:most])]


def _likenesses(table: Features, rows: np.ndarray) -> dict[str, Any]:
    """Among ``rows``, each one's neighbours and the oddest."""
    oddest = _oddest(table.obs["outlier"].to_numpy()[rows], len(rows))
    return {"neighbours": _neighbours(table.features[rows]), "outliers": oddest.tolist()}


def _neighbours(features: np.ndarray) -> list[list[int]]:
    count = min(_N_NEIGHBOURS, len(features) - 1)
    centred = features - features.mean(axis=0)  # or float32 distances between near copies would be noise
    found = nearest(centred, centred, count + 1)[0].tolist()
    return [[other for other in others if other != own][:count] for own, others in enumerate(found)]


def _groups(images: ImageSet, clusters: np.ndarray, phrases: list[str], rows: np.ndarray) -> dict[str, Any]:
    """The labels, and of each cluster its commonest, its traits and the ids of the members not shown."""
    labels = np.full(len(images), "") if images.labels is None else images.labels.astype(str)
    codes, names = pd.factorize(pd.Series(labels).mask(labels == ""), sort=True)  # -1 is no label
    table = pd.DataFrame({"id": images.ids.astype(str), "label": codes, "listed": len(images) <= _MOST_IDS})
    table.loc[rows, "listed"] = False
    described = []
    for (_, members), phrase in zip(table.groupby(clusters), phrases, strict=True):
        counts = members["label"][members["label"] >= 0].value_counts()
        cluster = {"size": len(members), "labelled": int(counts.sum()), "traits": phrase}
        unshown = members["id"][members["listed"]].tolist()
        described.append(cluster | {"labels": list(counts.head(3).items()), "unshown": unshown})
    return {
        "clusters": described,
        "labelNames": names.tolist(),
        "label": codes[rows].tolist() if len(names) else None,
    }


def _source(sources: ClusterSources, rows: np.ndarray) -> dict[str, Any]:
    """The field, or whatever else the clusters follow, as a colouring of the map."""
    codes, names = pd.factorize(sources.names[rows], sort=True)
    return {"noun": sources.noun, "codes": codes.tolist(), "names": names.tolist()}


def _sheets(thumbnails: Thumbnails, rows: np.ndarray, verbose: bool) -> dict[str, Any]:
    """Only the original view is stored. The page makes the aligned one from it and the windows."""
    sheets = []
    windows = []
    with progress("Drawing thumbnails", len(rows), verbose) as advance:
        for sheet, found in ordered_map(thumbnails.sheet_and_windows, thumbnails.sheets(rows)):
            sheets.append(sheet)
            windows += found.round(4).tolist()
            advance(len(found))
    return {"sheets": sheets, "windows": windows}


def _measurements(columns: pd.DataFrame, rows: np.ndarray) -> list[dict[str, Any]]:
    found = []
    for name in measured_names(columns)[:_MOST_MEASUREMENTS]:
        shown = columns[name].iloc[rows]
        if np.isfinite(shown).any():
            values = [float(f"{v:.4g}") if math.isfinite(v) else None for v in shown]
            found.append(
                {"name": name, "title": in_words(name), "unit": unit_of(name, columns), "values": values}
            )
    return found


def _label_traits(traits: Traits) -> dict[str, Any] | None:
    if len(traits.groups) < 2:
        return None
    rows = (
        zip(traits.groups, traits.sizes, traits.phrases(), strict=True)
        if len(traits.groups) <= _MOST_LABELS
        else ()
    )
    return {"summary": traits.summary("labels"), "rows": list(rows)}


def _fields(images: ImageSet, rows: np.ndarray, verbose: bool) -> dict[str, Any]:
    """A picture of each field, and for each of ``rows`` its field's number and its box there."""
    names = images.obs["field"].iloc[rows]
    pictured = names.value_counts().index[:_MOST_FIELDS]
    side = min(_LONGEST_FIELD, int(math.sqrt(_FIELD_PIXELS / len(pictured))))
    drawn = []
    places = {}
    with progress("Drawing fields", len(pictured), verbose) as advance:
        for number, field in enumerate(read_fields(images, rows[names.isin(pictured)])):
            picture = pictures.field_picture(field, images.reader.settings, min(side, max(field.shape)))
            drawn.append({"name": field.name, "source": data_uri(picture, "jpeg")})
            for row, box in zip(field.rows.tolist(), field.upright_boxes().round(4).tolist(), strict=True):
                places[row] = [number, *box]
            advance()
    return {"pictures": drawn, "places": [places.get(row) for row in rows.tolist()]}


def _petals(obs: pd.DataFrame) -> pd.DataFrame:
    """For each bin of angles, the ``size`` of its group, and the ``sum`` with a clear direction."""
    bins = (obs["angle"] / _PETAL).round().astype(int) * _PETAL % 360
    return (obs["angle_confidence"] >= _SURE).groupby(bins.to_numpy()).agg(["size", "sum"])


def _analysis(clustering: InvariantClustering, sources: ClusterSources | None) -> str:
    """The report's own part of the methods."""
    chosen = "set beforehand" if clustering.n_clusters else "chosen by modularity"
    sentences = [
        f"Spectral clustering of a graph of {clustering.n_neighbors} nearest neighbours sorted the images "
        f"into {counted(clustering.n_clusters_, 'cluster')}, a number that was {chosen}.",
        "An image's outlier score was its mean distance to the nearest training images, over that of a "
        "typical training image.",
        "The map was made by t-SNE and moved onto a grid, so its axes and gaps have no meaning.",
    ]
    if sources is not None:
        sentences.insert(1, f"Of the clusters, {len(sources.phrases)} followed the {sources.noun}.")
    return " ".join(sentences)
