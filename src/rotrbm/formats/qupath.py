"""Read and write the GeoJSON of QuPath."""

import json
import os
import re
from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import replace
from pathlib import Path
from typing import Any

import numpy as np
import orjson

from .._atomic import atomic_path
from .annotations import Annotation
from .polygons import Outline

_NUMBER = "Object number"  # a measurement, which QuPath keeps and exports again
_START = b'{"type":"FeatureCollection","generator":"rotrbm","features":['
_DETECTION = re.compile("detection|cell|tile", re.IGNORECASE)


def read_geojson(content: bytes) -> list[Annotation]:
    """Every feature of a file, in its order. One that is no area has an empty outline."""
    # Up to version 0.4.4, QuPath writes a measurement that it could not make as NaN, which orjson refuses.
    features = _features(json.loads(content))
    shapes = []
    numbers = []
    for position, feature in enumerate(features, start=1):
        properties = feature.get("properties") or {}
        geometry = feature.get("geometry") or {}
        plane = geometry.get("plane", {})  # QuPath leaves out the first
        kind = properties.get("objectType") or properties.get("object_type") or feature.get("id")
        shapes.append(
            Annotation(
                position,
                _parts(geometry),
                _label(properties),
                plane.get("z", 0),
                plane.get("t", 0),
                detected=bool(_DETECTION.search(str(kind))),
            )
        )
        measurements = properties.get("measurements")
        numbers.append(measurements.get(_NUMBER) if isinstance(measurements, dict) else None)
    return _with_numbers(shapes, numbers)


def _with_numbers(shapes: list[Annotation], stated: list[Any]) -> list[Annotation]:
    """Objects that rotrbm wrote keep their numbers. What was added or copied since is numbered after them."""
    numbers = [int(n) if isinstance(n, int | float) and 1 <= n < 2**32 else 0 for n in stated]
    highest = max(numbers, default=0)
    if not highest:
        return shapes
    seen = set()
    numbered = []
    for shape, number in zip(shapes, numbers, strict=True):
        if not number or (shape.z, shape.time, number) in seen:
            highest += 1
            number = highest
        seen.add((shape.z, shape.time, number))
        numbered.append(replace(shape, number=number))
    return numbered


def _features(node: Any) -> Iterator[dict[str, Any]]:
    """QuPath exports a FeatureCollection, a list of features or one feature, and may nest them."""
    if isinstance(node, list):
        for item in node:
            yield from _features(item)
    elif isinstance(node, dict) and node.get("type") == "FeatureCollection":
        yield from _features(node["features"])
    elif isinstance(node, dict) and node.get("type") == "Feature":
        yield node
        yield from _features((node.get("properties") or {}).get("childObjects", []))
    else:
        raise ValueError("it holds no GeoJSON features")


def _parts(geometry: dict[str, Any]) -> Outline:
    match geometry.get("type"):
        case "Polygon":
            polygons = [geometry["coordinates"]]
        case "MultiPolygon":
            polygons = geometry["coordinates"]
        case "GeometryCollection":
            return [part for member in geometry["geometries"] for part in _parts(member)]
        case _:
            return []
    return [[np.array(ring, float)[..., :2] for ring in polygon] for polygon in polygons if polygon]


def _label(properties: dict[str, Any]) -> str:
    """An object's class, or else its name. A derived class such as "Tumor: Positive" is a list of names."""
    kind = properties.get("classification") or {}
    if isinstance(kind, dict):
        kind = kind.get("name") or kind.get("names")
    return ": ".join(kind) if isinstance(kind, list) else str(kind or properties.get("name") or "")


def write_geojson(
    path: str | os.PathLike[str],
    annotations: Iterable[Annotation],
    colours: Mapping[str, Sequence[int]],
    kind: str = "detection",
) -> None:
    """Write objects as the FeatureCollection that QuPath imports, atomically.

    ``colours`` gives red, green and blue from 0 to 255 for each label. ``kind`` is ``"detection"`` for many
    small objects, or ``"annotation"`` for regions that can be edited.
    """
    with atomic_path(Path(path)) as temporary, temporary.open("wb") as stream:
        stream.write(_START)
        for position, annotation in enumerate(annotations):
            stream.write(b",\n" if position else b"\n")
            stream.write(orjson.dumps(_feature(annotation, colours, kind)))
        stream.write(b"\n]}\n")


def _feature(annotation: Annotation, colours: Mapping[str, Sequence[int]], kind: str) -> dict[str, Any]:
    parts = [[ring.tolist() for ring in part] for part in annotation.outline]
    geometry: dict[str, Any] = {"type": "MultiPolygon", "coordinates": parts}
    if len(parts) == 1:
        geometry = {"type": "Polygon", "coordinates": parts[0]}
    if annotation.z or annotation.time:
        geometry["plane"] = {"c": -1, "z": int(annotation.z or 0), "t": int(annotation.time or 0)}
    measurements = {**annotation.measurements, _NUMBER: int(annotation.number)}
    properties: dict[str, Any] = {"objectType": kind, "measurements": measurements}
    if annotation.label:
        colour = [int(value) for value in colours[annotation.label]]
        properties["classification"] = {"name": str(annotation.label), "color": colour}
    return {"type": "Feature", "geometry": geometry, "properties": properties}
