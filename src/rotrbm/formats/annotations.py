"""Objects that were outlined in a viewer: QuPath's GeoJSON, and Fiji's RoiSet.zip and .roi."""

import io
import os
import re
import zipfile
from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import Any

import numpy as np
import orjson

from .._atomic import atomic_path
from .._errors import InputError, require
from .._messages import blame
from .files import File, list_files, without_suffix
from .limits import check_unpacked
from .pages import Pages
from .polygons import Outline

_NUMBER = "Object number"  # a measurement, which QuPath keeps and exports again
_ENDING = re.compile(
    r"([-_. /]?roiset|[-_. ](rois?|annotations?|detections?))?\.(geojson|roi|zip)$", re.IGNORECASE
)
_START = b'{"type":"FeatureCollection","generator":"rotrbm","features":['
_ELLIPSE_POINTS = 360


@dataclass(frozen=True, eq=False)
class Annotation:
    """One object. Where its ``z``, ``time`` and ``plane`` are None, it lies on every page."""

    number: int  # from 1, as in a label mask
    outline: Outline
    label: str = ""
    z: int | None = None
    time: int | None = None
    plane: int | None = None  # in a Fiji stack, where each channel is a plane too
    measurements: Mapping[str, float] = field(default_factory=dict)  # written, but not read


def find_annotations(source: str | os.PathLike[str]) -> list[tuple[str, File]]:
    """The files of annotations in ``source``, each with the name that its image has without a suffix.

    ``a.geojson``, ``a.tif.geojson``, ``a_RoiSet.zip``, ``a_rois.zip`` and ``a/RoiSet.zip`` belong to ``a``.
    """
    path = Path(source).expanduser().resolve()
    whole = File(path.name, str(path), None, str(path))
    files = [whole] if path.is_file() and _holds_annotations(whole) else list_files(source)
    return [(without_suffix(_ENDING.sub("", file.name)), file) for file in files if _holds_annotations(file)]


def _holds_annotations(file: File) -> bool:
    if not file.name.lower().endswith(".zip"):
        return bool(_ENDING.search(file.name))
    try:
        with zipfile.ZipFile(file.seekable()) as archive:
            return any(name.lower().endswith(".roi") for name in archive.namelist())
    except (zipfile.BadZipFile, OSError):  # reading will name the damage, if it was meant as a set of ROIs
        return "roi" in file.name.lower()


def read_annotations(file: File) -> list[Annotation]:
    """The objects of a file, in its order. Points and lines enclose no pixels, and are no objects."""
    with blame(file.name), file.open() as stream:
        read = _from_qupath if file.name.lower().endswith(".geojson") else _from_fiji
        shapes = read(file.name, stream.read())
        for ring in (ring for shape in shapes for part in shape.outline for ring in part):
            if ring.ndim != 2 or ring.shape[1] != 2 or not np.isfinite(ring).all():
                raise ValueError("it holds a polygon whose points are not pairs of numbers")
    areas = [shape for shape in shapes if shape.outline]
    if shapes and not areas:
        raise InputError(f"{file.name} holds only points or lines; draw a closed outline round each object.")
    return areas


def annotations_on(name: str, annotations: Sequence[Annotation], image: Pages) -> list[list[Annotation]]:
    """For each page of an image, the annotations of the file ``name`` that lie on it."""
    if len(image.fields) > 1:
        raise InputError(
            f"{name} does not say which of the {len(image.fields)} series of {image.name} it belongs to; "
            "save that series as a file of its own."
        )
    (series,) = image.fields
    stated = image.coordinates()
    # A viewer calls the pages of a plain stack depth or time, as it sees fit.
    plain = not stated.keys() & {"z", "time"}
    planes_per_page = 1 if "S" in series.axes else series.channels
    numbers = np.arange(image.count)
    pages: list[list[Annotation]] = [[] for _ in numbers]
    for annotation in annotations:
        z = None if series.projected else annotation.z
        on = np.ones(image.count, bool)
        if annotation.plane is not None and image.count > 1 and not series.projected:
            on = numbers == annotation.plane // planes_per_page
        elif plain and (z, annotation.time) != (None, None):
            on = numbers == (z or 0) + (annotation.time or 0)
        else:
            for axis, index in (("z", z), ("time", annotation.time)):
                if index is not None:
                    on &= stated.get(axis, 0) == index
        low, high = _box(annotation.outline)
        beside = (low >= (series.width, series.height)).any() or (high <= 0).any()
        if beside or not on.any():
            raise InputError(
                f"Object {annotation.number} of {name} lies outside {image.name}, which has {image.count:,} "
                f"page(s) of {series.width:,} × {series.height:,} pixels; give the image it was drawn on."
            )
        for page in np.flatnonzero(on):
            pages[page].append(annotation)
    return pages


def _from_qupath(name: str, content: bytes) -> list[Annotation]:
    features = list(_features(orjson.loads(content.removeprefix(b"\xef\xbb\xbf"))))
    shapes = []
    kinds = []
    numbers = []
    for position, feature in enumerate(features, start=1):
        properties = feature.get("properties") or {}
        geometry = feature.get("geometry") or {}
        plane = geometry.get("plane", {})  # QuPath leaves out the first
        shapes.append(
            Annotation(position, _parts(geometry), _label(properties), plane.get("z", 0), plane.get("t", 0))
        )
        kinds.append(str(properties.get("objectType") or properties.get("object_type") or feature.get("id")))
        measurements = properties.get("measurements")
        numbers.append(measurements.get(_NUMBER) if isinstance(measurements, dict) else None)
    shapes = _with_numbers(shapes, numbers)
    detected = [bool(re.search("detection|cell|tile", kind, re.IGNORECASE)) for kind in kinds]
    return _without_regions(shapes, detected)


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


def _without_regions(shapes: list[Annotation], detected: list[bool]) -> list[Annotation]:
    """Leave out the annotations in which QuPath detected objects: those are regions, and not objects."""
    detections = [shape for shape, found in zip(shapes, detected, strict=True) if found and shape.outline]
    if not detections:
        return shapes
    boxes = np.array([_box(shape.outline) for shape in detections])

    def is_region(shape: Annotation) -> bool:
        low, high = _box(shape.outline)
        return bool(np.all((boxes[:, 0] >= low) & (boxes[:, 1] <= high), axis=1).any())

    pairs = zip(shapes, detected, strict=True)
    return [shape for shape, found in pairs if found or not (shape.outline and is_region(shape))]


def _box(outline: Outline) -> tuple[np.ndarray, np.ndarray]:
    corners = np.vstack([part[0] for part in outline])
    return corners.min(axis=0), corners.max(axis=0)


def _from_fiji(name: str, content: bytes) -> list[Annotation]:
    roifile = require("roifile", "microscopy", f"Reading {name}")
    members = [("", content)]
    if name.lower().endswith(".zip"):
        archive = zipfile.ZipFile(io.BytesIO(content))
        check_unpacked(name, sum(member.file_size for member in archive.infolist()))
        entries = [entry for entry in archive.namelist() if entry.lower().endswith(".roi")]
        members = [(Path(entry).stem, archive.read(entry)) for entry in entries if "__MACOSX" not in entry]
    shapes = []
    for number, (stem, encoded) in enumerate(members, start=1):
        roi = roifile.ImagejRoi.frombytes(encoded)
        # Fiji names a new ROI by its position, as in 0123-0456, and tells equal names apart with -1, -2...
        label = re.sub(r"^[\d-]+$|-\d+$", "", roi.name or stem)
        z, time, plane = (
            place - 1 if place > 0 else None for place in (roi.z_position, roi.t_position, roi.position)
        )
        rings = _roi_rings(roifile, roi)
        shapes.append(Annotation(number, [rings] if rings else [], label, z, time, plane))
    return shapes


def _roi_rings(roifile: Any, roi: Any) -> list[np.ndarray]:
    kinds = roifile.ROI_TYPE
    if roi.roitype == kinds.OVAL:
        angles = np.linspace(0, 2 * np.pi, _ELLIPSE_POINTS)
        size = np.array([roi.right - roi.left, roi.bottom - roi.top])
        return [
            np.array([roi.left, roi.top]) + size * (np.column_stack([np.cos(angles), np.sin(angles)]) + 1) / 2
        ]
    if roi.roitype not in (kinds.POLYGON, kinds.RECT, kinds.FREEHAND, kinds.TRACED):
        return []
    rings = [np.asarray(ring, float) for ring in roi.coordinates(multi=True)]
    return [_spline(rings[0])] if roi.options & roifile.ROI_OPTIONS.SPLINE_FIT else rings


def _spline(knots: np.ndarray) -> np.ndarray:
    """Of an outline that Fiji has smoothed, the file holds only the points that it passes through."""
    from scipy.interpolate import CubicSpline

    knots = knots[np.any(knots != np.roll(knots, 1, axis=0), axis=1)]
    closed = np.vstack([knots, knots[:1]])
    steps = np.sqrt(np.linalg.norm(np.diff(closed, axis=0), axis=1))
    positions = np.concatenate([[0], np.cumsum(steps)])
    return CubicSpline(positions, closed, bc_type="periodic")(np.linspace(0, positions[-1], 20 * len(knots)))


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


def is_own_geojson(path: Path) -> bool:
    """Whether a file is as `write_geojson` left it. One that QuPath saved may hold a user's work."""
    with path.open("rb") as stream:
        return stream.read(len(_START)) == _START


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
