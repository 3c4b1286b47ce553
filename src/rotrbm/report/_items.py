"""What the report's script is told about the images that it shows."""

import copy
import math
from typing import Any

import numpy as np

from .._neighbours import nearest
from .._progress import progress
from ..analysis import Table, embed, keep_reference, pictures
from ..analysis.collection import Collection, resized
from ..analysis.layout import to_cells
from ..analysis.table import outlier_column, pose_of
from ..estimators import Encoder, InvariantClustering, Pose, reference_of
from ._figures import data_uri

_N_OUTLIERS, _N_NEIGHBOURS, _N_TYPICAL = 36, 12, 8
_LARGEST_TILE, _SHEET_COLUMNS = 80, 32
_MAP_ASPECT = 1.6


def items_for_browser(
    model: Encoder,
    images: Collection,
    table: Table,
    clustering: InvariantClustering,
    max_shown: int,
    seed: int,
    verbose: bool,
) -> dict[str, Any]:
    """Plain JSON values. The lists with an entry for each shown image run through each cluster in turn."""
    columns, groups = _with_outliers(model, images, table), clustering.labels_
    order = pictures.typical_first(table.features, groups)
    rows = _shown(order, groups, columns["outlier"], max_shown, seed)
    features = table.features[rows] - table.features[rows].mean(axis=0)
    with progress("Laying out the map", 1, verbose) as advance:
        cells = to_cells(embed(features, random_state=seed), _MAP_ASPECT)
        advance()
    names, codes = (None, None) if images.labels is None else np.unique(images.labels, return_inverse=True)
    data = {
        "ids": columns["id"][rows].astype(str),
        "cells": cells,
        "cluster": groups[rows],
        "clusters": _clusters(clustering, images, codes),
        "labelNames": names,
        "label": None if codes is None else codes[rows],
        "palette": [
            "#{:02x}{:02x}{:02x}".format(*colour)
            for colour in pictures.palette(max(clustering.n_clusters_, 0 if names is None else len(names)))
        ],
        "neighbours": _neighbours(features),
        "outliers": np.argsort(-columns["outlier"][rows], kind="stable")[: _outlier_count(len(rows))],
        "atlas": _atlas(model, images, rows, pose_of(columns), verbose),
    }
    for name in ("outlier", "size", "angle", "angle_confidence", "mirrored"):
        data[name] = columns[name][rows] if name in columns else None
    return {name: value.tolist() if isinstance(value, np.ndarray) else value for name, value in data.items()}


def _with_outliers(model: Encoder, images: Collection, table: Table) -> dict[str, np.ndarray]:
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


def _clusters(
    clustering: InvariantClustering, images: Collection, codes: np.ndarray | None
) -> list[dict[str, Any]]:
    clusters = []
    for number, average in enumerate(pictures.stretched(clustering.cluster_images_, images.inverted)):
        members = clustering.labels_ == number
        counts = np.zeros(0, int) if codes is None else np.bincount(codes[members])
        common = [[int(k), int(counts[k])] for k in np.argsort(-counts, kind="stable")[:3] if counts[k]]
        clusters.append({"size": int(members.sum()), "average": data_uri(average), "labels": common})
    return clusters


def _atlas(
    model: Encoder, images: Collection, rows: np.ndarray, pose: Pose | None, verbose: bool
) -> dict[str, Any]:
    """The thumbnails, on a few large sheets, which a browser decodes far faster than many small files."""
    # A multiple of 16, so that no block of the JPEG spans two thumbnails.
    tile = min(_LARGEST_TILE, max(48, 16 * math.ceil(images.side / 16)))
    ends = pictures.display_range(images[images.sample(min(200, images.chunk_size))])
    views: dict[str, list[np.ndarray]] = {"original": []} | ({} if pose is None else {"aligned": []})
    for part in images.walk(rows, "Drawing thumbnails", verbose):
        squares = images[part]
        views["original"].append(pictures.to_screen(resized(squares, tile), ends, images.inverted))
        if pose is not None:
            turned = pictures.aligned(model, squares, pose, part, tile)
            views["aligned"].append(pictures.to_screen(turned, ends, images.inverted))

    def sheets(parts: list[np.ndarray]) -> list[str]:
        pages = np.split(np.concatenate(parts), range(_SHEET_COLUMNS**2, len(rows), _SHEET_COLUMNS**2))
        return [data_uri(pictures.mosaic(page, _SHEET_COLUMNS), "jpeg") for page in pages]

    return {"tile": tile, "columns": _SHEET_COLUMNS, "views": {name: sheets(v) for name, v in views.items()}}
