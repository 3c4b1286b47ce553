"""The labelling page, and what it is told about the images."""

from typing import Any

import numpy as np

from ..analysis.exploring.pictures import typical_first
from ..analysis.table import pose_of
from ..estimators import Encoder, InvariantClustering
from ..images import Features, ImageSet
from ..report.overview import overview
from ..report.rendering import render
from ..report.thumbnails import Thumbnails

_ASSETS = ("label.css", "server.js", "classes.js", "batches.js", "label.js")


def describe(
    model: Encoder, images: ImageSet, table: Features, clustering: InvariantClustering, seed: int
) -> dict[str, Any]:
    """Plain JSON values about all ``images``, in their own order."""
    thumbnails = Thumbnails(model, images, pose_of(table.columns))
    data = overview(table, clustering, np.arange(len(images)), thumbnails, seed, verbose=True)
    return data | {"order": typical_first(table.features, clustering.labels_).tolist()}


def thumbnails_for(model: Encoder, images: ImageSet, data: dict[str, Any]) -> Thumbnails:
    names = ("angle", "angle_confidence", "mirrored")
    return Thumbnails(model, images, pose_of({name: np.array(data[name]) for name in names if data[name]}))


def render_page(title: str, data: dict[str, Any]) -> bytes:
    unlabelled = {"labelNames": [], "label": [-1] * len(data["ids"])}  # the page asks for the labels
    return render(__package__, "label", _ASSETS, online=True, title=title, data=data | unlabelled)
