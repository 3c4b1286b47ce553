"""What both pages are told about the images: their names, measurements, clusters and places on the map."""

import math
from typing import Any

import numpy as np

from .._progress import progress
from ..analysis.exploring import pictures
from ..analysis.exploring.layout import shared_cells
from ..estimators import InvariantClustering, cluster_averages
from ..images import Features
from .thumbnails import Thumbnails

_MAP_ASPECT = 1.6
_MOST_CELLS = 5_000
_N_COLOURS = 30


def overview(
    table: Features,
    clustering: InvariantClustering,
    rows: np.ndarray,
    thumbnails: Thumbnails,
    seed: int,
    verbose: bool,
) -> dict[str, Any]:
    """Plain JSON values. Most are lists with an entry for each of ``rows``."""
    features = table.features[rows].astype(np.float32, copy=False)
    features -= features.mean(axis=0)
    with progress("Laying out the map", 1, verbose) as advance:
        cells = shared_cells(features, _MOST_CELLS, _MAP_ASPECT, seed)
        advance()
    sizes = np.bincount(clustering.labels_, minlength=clustering.n_clusters_).tolist()
    data = {
        "ids": table.obs.index[rows].astype(str).tolist(),
        "cells": cells.T.tolist(),
        "sharedCells": len(rows) > _MOST_CELLS,
        "cluster": clustering.labels_[rows].tolist(),
        "clusters": [{"size": size} for size in sizes],
        "averages": thumbnails.sheet_of(cluster_averages(clustering, thumbnails.images)),
        "palette": ["#{:02x}{:02x}{:02x}".format(*colour) for colour in pictures.palette(_N_COLOURS)],
        "look": thumbnails.look,
    }
    for name in ("outlier", "size", "angle", "angle_confidence", "mirrored"):
        values = table.obs[name].iloc[rows].tolist() if name in table.columns else []
        known = [None if math.isnan(value) else value for value in values]
        data[name] = None if known.count(None) == len(known) else known
    return data
