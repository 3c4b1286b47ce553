"""What the report says of the measurements: their values, what they set apart, and each object's field."""

import math
from collections import Counter
from collections.abc import Mapping
from typing import Any

import numpy as np

from .._progress import progress
from ..analysis.exploring.pictures import field_picture
from ..analysis.measuring.measurements import in_words, measured_names, unit_of
from ..analysis.measuring.traits import Traits
from ..images import ImageSet
from ..images.fields import read_fields
from .thumbnails import data_uri

# These keep the file small enough to open.
_MOST_MEASUREMENTS, _MOST_LABELS = 45, 40
_MOST_FIELDS, _FIELD_PIXELS, _LONGEST_FIELD = 1_000, 50e6, 900


def measurements_for_browser(columns: Mapping[str, np.ndarray], rows: np.ndarray) -> list[dict[str, Any]]:
    return [
        {
            "name": name,
            "title": in_words(name),
            "unit": unit_of(name, columns),
            "values": [float(f"{v:.4g}") if math.isfinite(v) else None for v in columns[name][rows].tolist()],
        }
        for name in measured_names(columns)[:_MOST_MEASUREMENTS]
        if np.isfinite(columns[name][rows]).any()
    ]


def label_traits(columns: Mapping[str, np.ndarray], labels: np.ndarray | None) -> dict[str, Any] | None:
    if labels is None or len((traits := Traits(columns, labels)).groups) < 2:
        return None
    few = len(traits.groups) <= _MOST_LABELS
    rows = zip(traits.groups.tolist(), traits.sizes.tolist(), traits.phrases(), strict=True) if few else ()
    return {"summary": traits.summary("labels"), "rows": list(rows)}


def fields_for_browser(images: ImageSet, rows: np.ndarray, verbose: bool) -> dict[str, Any] | None:
    """A picture of each field, and for each of ``rows`` its field's number and its box there."""
    if not images.cutouts:
        return None
    names = images.obs["field"].to_numpy()[rows]
    pictured = [name for name, _ in Counter(names.tolist()).most_common(_MOST_FIELDS)]
    side = min(_LONGEST_FIELD, int(math.sqrt(_FIELD_PIXELS / len(pictured))))
    pictures, places = [], {}
    with progress("Drawing fields", len(pictured), verbose) as advance:
        for number, field in enumerate(read_fields(images, rows[np.isin(names, pictured)])):
            picture = field_picture(field, images.reader.settings, min(side, max(field.shape)))
            pictures.append({"name": field.name, "source": data_uri(picture, "jpeg")})
            for row, box in zip(field.rows.tolist(), field.upright_boxes().round(4).tolist(), strict=True):
                places[row] = [number, *box]
            advance()
    return {"pictures": pictures, "places": [places.get(row) for row in rows.tolist()]}
