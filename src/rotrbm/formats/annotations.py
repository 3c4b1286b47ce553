"""Objects and regions that were outlined in a viewer, and which page of an image each lies on."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, replace

import numpy as np

from .._errors import InputError
from .pages import Pages
from .polygons import Outline, bounds, encloses_any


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
    detected: bool = False  # QuPath found it, as a cell or a tile, and nobody drew it


def as_objects(annotations: Sequence[Annotation]) -> list[Annotation]:
    """Leave out the annotations in which QuPath detected objects: those only say where it looked."""
    detections = [one for one in annotations if one.detected]
    if len(detections) in (0, len(annotations)):
        return list(annotations)
    boxes = np.array([bounds(one.outline) for one in detections])
    planes = np.array([(one.z, one.time) for one in detections])

    def is_region(annotation: Annotation) -> bool:
        low, high = bounds(annotation.outline)
        within = np.all((boxes[:, 0] >= low) & (boxes[:, 1] <= high), axis=1)
        within &= np.all(planes == (annotation.z, annotation.time), axis=1)
        return encloses_any(annotation.outline, boxes[within].mean(axis=1))

    return [one for one in annotations if one.detected or not is_region(one)]


def as_regions(annotations: Sequence[Annotation], side: float) -> list[Annotation]:
    """What selects and labels tiles of ``side`` pixels. A cell says nothing of the tile that it lies in."""
    if all(one.detected for one in annotations):
        return list(annotations)

    def labels_a_tile(detection: Annotation) -> bool:
        low, high = bounds(detection.outline)
        return bool(detection.label) and (high - low).min() >= side

    return [one for one in annotations if not one.detected or labels_a_tile(one)]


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
        low, high = bounds(annotation.outline)
        beside = (low >= (series.width, series.height)).any() or (high <= 0).any()
        if beside or not on.any():
            raise InputError(
                f"Object {annotation.number} of {name} lies outside {image.name}, which has {image.count:,} "
                f"page(s) of {series.width:,} × {series.height:,} pixels; give the image it was drawn on."
            )
        for page in np.flatnonzero(on):
            pages[page].append(annotation)
    return list(map(_numbered_apart, pages))


def _numbered_apart(annotations: list[Annotation]) -> list[Annotation]:
    """Each plane may number its objects from 1, and a projection puts them all on one page."""
    highest = max((one.number for one in annotations), default=0)
    numbered: dict[int, Annotation] = {}
    for one in annotations:
        if one.number in numbered:
            highest += 1
            numbered[highest] = replace(one, number=highest)
        else:
            numbered[one.number] = one
    return list(numbered.values())
