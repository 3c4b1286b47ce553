"""The two pages, what they are told about the images, and the pictures that they ask for."""

import threading
from collections import OrderedDict
from typing import Any

import numpy as np
import pandas as pd

from ..analysis.exploring.pictures import field_picture, typical_first
from ..analysis.table import pose_of
from ..estimators import Encoder, InvariantClustering
from ..images import Features, ImageSet
from ..images.fields import read_fields
from ..images.prepare import flatten
from ..report.overview import overview
from ..report.rendering import MAP, render
from ..report.thumbnails import Thumbnails, data_uri

_SHARED = (*MAP, "label.css", "server.js", "viewer.js")
_LABELLING = ("guesses.js", "sight.js", "classes.js", "batches.js", "label.js")
_LONGEST_FIELD = 1_000
_MOST_FIELDS = 64


def describe(
    model: Encoder, images: ImageSet, table: Features, clustering: InvariantClustering, seed: int
) -> dict[str, Any]:
    """Plain JSON values about all ``images``, in their own order."""
    thumbnails = Thumbnails(model, images, pose_of(table.columns))
    data = overview(table, clustering, np.arange(len(images)), thumbnails, seed, verbose=True)
    return data | {"order": typical_first(table.features, clustering.labels_).tolist()}


class Pictures:
    """Draws ``images`` as a page asks for them, for one request at a time.

    ``data`` is what `describe` gave of them with ``model``. The blind page has neither, and is told no name.
    """

    def __init__(self, model: Encoder | None, images: ImageSet, data: dict[str, Any] | None) -> None:
        self.has_fields = images.cutouts is not None
        self._images = images
        self._is_blind = data is None
        pose = None
        if data is not None:
            names = ("angle", "angle_confidence", "mirrored")
            pose = pose_of(pd.DataFrame({name: data[name] for name in names if data[name]}))
        self.thumbnails = Thumbnails(model, images, pose)
        self._fields: OrderedDict[str, str] = OrderedDict()
        self._lock = threading.Lock()

    def sheet(self, rows: list[int], view: str) -> dict[str, Any]:
        with self._lock:
            return self.thumbnails.sheet(rows, view) | {"numbers": rows}

    def closeup(self, row: int) -> dict[str, Any]:
        """A sheet of one image, with every pixel that its file has."""
        images = self._images
        rows = np.array([row])
        with self._lock:
            if not images.has_files:
                return self.thumbnails.closeup(images.squares(rows)[0])
            ((_, batch),) = images.originals(rows)
            pixels = flatten(batch, images.reader.settings)[0]
            return self.thumbnails.closeup(1 - pixels if images.inverted else pixels)

    def field(self, row: int) -> dict[str, Any]:
        """A picture of the field that an image was cut from, and its box there, in shares of the sides."""
        with self._lock:
            (field,) = read_fields(self._images, np.array([row]))
            if field.name not in self._fields:
                side = min(_LONGEST_FIELD, max(field.shape))
                picture = field_picture(field, self._images.reader.settings, side)
                self._fields[field.name] = data_uri(picture, "jpeg")
                if len(self._fields) > _MOST_FIELDS:
                    self._fields.popitem(last=False)
            return {
                "name": None if self._is_blind else field.name,
                "source": self._fields[field.name],
                "box": field.upright_boxes()[0].round(4).tolist(),
            }


def render_page(title: str, pictures: Pictures, data: dict[str, Any]) -> bytes:
    data = data | _at_start(pictures, len(data["ids"]))
    return render(__package__, "label", [*_SHARED, *_LABELLING], online=True, title=title, data=data)


def render_blind_page(pictures: Pictures, n_images: int) -> bytes:
    names = [f"Image {number}" for number in range(1, n_images + 1)]
    data = {"ids": names, "look": pictures.thumbnails.look} | _at_start(pictures, n_images)
    return render(__package__, "blind", [*_SHARED, "blind.js"], online=True, title="Audit", data=data)


def _at_start(pictures: Pictures, n_images: int) -> dict[str, Any]:
    """A page has no labels until it has asked for them."""
    return {"labelNames": [], "label": [-1] * n_images, "hasFields": pictures.has_fields}
