"""What the report's script is told about the images that it shows."""

import copy
import math
from collections.abc import Mapping
from typing import Any

import numpy as np

from .._neighbours import nearest
from .._parallel import ordered_map
from .._progress import progress
from ..analysis import keep_reference
from ..analysis.exploring import pictures
from ..analysis.measuring.traits import Traits
from ..analysis.table import outlier_column, pose_of
from ..estimators import Encoder, InvariantClustering, reference_of
from ..images import Features, ImageSet
from ._measured import fields_for_browser, measurements_for_browser
from .overview import overview
from .thumbnails import Thumbnails

_N_OUTLIERS, _N_NEIGHBOURS, _N_TYPICAL = 36, 12, 8
# These keep the file small enough to open.
_MOST_CHANNELS, _MOST_IDS = 6, 250_000


def items_for_browser(
    model: Encoder,
    images: ImageSet,
    table: Features,
    measurements: Mapping[str, np.ndarray],
    clustering: InvariantClustering,
    max_shown: int,
    seed: int,
    verbose: bool,
) -> dict[str, Any]:
    """Plain JSON values. The lists with an entry for each shown image run through each cluster in turn."""
    columns, groups = _with_outliers(model, images, table), clustering.labels_
    order = pictures.typical_first(table.features, groups)
    rows = _shown(order, groups, columns["outlier"], max_shown, seed)
    thumbnails = Thumbnails(model, images, pose_of(columns), _MOST_CHANNELS)
    data = overview(table.assign(**columns), clustering, rows, thumbnails, seed, verbose)
    labels = np.full(len(images), "") if images.labels is None else images.labels.astype(str)
    names, codes = np.unique(np.append(labels, ""), return_inverse=True)
    codes, rest = codes[:-1] - 1, ~np.isin(np.arange(len(images)), rows)  # -1 is no label
    traits = Traits(measurements, groups).phrases() if len(data["clusters"]) > 1 else [""]
    for number, (cluster, phrase) in enumerate(zip(data["clusters"], traits, strict=True)):
        cluster.update(_cluster_details(images, groups == number, rest, codes), traits=phrase)
    return data | {
        "labelNames": names[1:].tolist(),
        "label": codes[rows].tolist() if len(names) > 1 else None,
        "neighbours": _neighbours(table.features[rows] - table.features[rows].mean(axis=0)),
        "outliers": np.argsort(-columns["outlier"][rows], kind="stable")[
            : _outlier_count(len(rows))
        ].tolist(),
        "measurements": measurements_for_browser(measurements, rows),
        "fields": fields_for_browser(images, rows, verbose),
        **_sheets(thumbnails, rows, verbose),
    }


def _with_outliers(model: Encoder, images: ImageSet, table: Features) -> dict[str, np.ndarray]:
    if "outlier" in table.columns:
        return table.columns
    if reference_of(model) is None:
        keep_reference(model := copy.copy(model), images, features=table.features)
    return table.columns | outlier_column(model, table.features)


def _outlier_count(n_shown: int) -> int:
    return min(_N_OUTLIERS, math.ceil(n_shown / 8))


def _shown(order: np.ndarray, groups: np.ndarray, scores: np.ndarray, most: int, seed: int) -> np.ndarray:
    """At most ``most`` rows of ``order``: the oddest, each cluster's most typical, and random others."""
    urgency = _N_TYPICAL + np.random.default_rng(seed).random(len(order))
    rank = np.arange(len(order)) - np.searchsorted(groups[order], groups[order])
    urgency[order[rank < _N_TYPICAL]] = rank[rank < _N_TYPICAL]
    urgency[np.argsort(-scores, kind="stable")[: _outlier_count(most)]] = -1
    return order[np.isin(order, np.argsort(urgency, kind="stable")[:most])]


def _neighbours(features: np.ndarray) -> list[list[int]]:
    count = min(_N_NEIGHBOURS, len(features) - 1)
    found = nearest(features, features, count + 1)[0].tolist()
    return [[other for other in others if other != own][:count] for own, others in enumerate(found)]


def _cluster_details(
    images: ImageSet, members: np.ndarray, rest: np.ndarray, codes: np.ndarray
) -> dict[str, Any]:
    """A cluster's commonest labels, and the ids of the members that are not shown."""
    counts = np.bincount(codes[members & (codes >= 0)])
    common = [[int(k), int(counts[k])] for k in np.argsort(-counts, kind="stable")[:3] if counts[k]]
    unshown = images.ids[members & rest].astype(str).tolist() if len(images) <= _MOST_IDS else []
    return {"labelled": int(counts.sum()), "labels": common, "unshown": unshown}


def _sheets(thumbnails: Thumbnails, rows: np.ndarray, verbose: bool) -> dict[str, Any]:
    """Only the original view is stored. The page makes the aligned one from it and the windows."""
    sheets, windows, parts = [], [], thumbnails.sheets(rows)
    with progress("Drawing thumbnails", len(rows), verbose) as advance:
        for sheet, found in ordered_map(thumbnails.sheet_and_windows, parts):
            sheets.append(sheet)
            windows += found.round(4).tolist()
            advance(len(found))
    return {"sheets": sheets, "windows": windows}
