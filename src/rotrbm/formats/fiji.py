"""Read the ROIs of ImageJ and Fiji."""

import math
import re
from typing import Any

import numpy as np

from .._errors import require
from .annotations import Annotation

# ImageJ names a new ROI by its place: [slice-]y-x, as in 0123-0456. Older versions add -1 to a repeated name.
_AUTOMATIC_NAME = re.compile(r"((?P<slice>\d{4,6})-)?\d{4,6}-\d{4,6}(-\d{1,3})?")
_QUARTER_POINTS = 90
_CURVE_POINTS = 32
# The steps of a composite ROI's path, as Java numbers them. A line or a curve, 1 to 3, has that many points.
_MOVE = 0
_CLOSE = 4


def read_rois(name: str, entries: list[tuple[str, bytes]]) -> list[Annotation]:
    """The ROIs of the file ``name``, from the stem and the bytes of each. A line has an empty outline."""
    roifile = require("roifile", "microscopy", f"Reading {name}")
    stems = {stem for stem, _ in entries}
    shapes = []
    for number, (stem, content) in enumerate(entries, start=1):
        roi = roifile.ImagejRoi.frombytes(content)
        label = roi.name or _unnumbered(stem, stems)
        position = roi.position
        automatic = _AUTOMATIC_NAME.fullmatch(label)
        if automatic:
            label = ""
            if not (position or roi.z_position or roi.t_position):  # ImageJ then goes by the name too
                position = int(automatic["slice"] or 0)
        z, time, plane = (
            place - 1 if place > 0 else None for place in (roi.z_position, roi.t_position, position)
        )
        rings = _rings(roifile, roi)
        shapes.append(Annotation(number, [rings] if rings else [], label, z, time, plane))
    return shapes


def _unnumbered(stem: str, stems: set[str]) -> str:
    """The name of a ROI that stores none. ImageJ tells the entries of equal names apart with -1, -2..."""
    base = re.sub(r"-[1-9]\d*$", "", stem)
    return base if base in stems else stem


def _rings(roifile: Any, roi: Any) -> list[np.ndarray]:
    kinds = roifile.ROI_TYPE
    if roi.subtype in (roifile.ROI_SUBTYPE.TEXT, roifile.ROI_SUBTYPE.IMAGE):  # both are stored as rectangles
        return []
    if roi.multi_coordinates is not None:
        return _path_rings(roi.multi_coordinates.astype(float))
    if roi.roitype == kinds.OVAL:
        return [_rounded_rectangle(roi, math.inf)]
    if roi.roitype == kinds.RECT and roi.rounded_rect_arc_size > 0:
        return [_rounded_rectangle(roi, roi.rounded_rect_arc_size)]
    if roi.roitype not in (kinds.POLYGON, kinds.RECT, kinds.FREEHAND, kinds.TRACED):
        return []
    ring = np.asarray(roi.coordinates(), float)
    if roi.options & roifile.ROI_OPTIONS.SPLINE_FIT:
        return [_spline(ring)]
    return [ring]


def _rounded_rectangle(roi: Any, diameter: float) -> np.ndarray:
    """The ROI's box, with corners of ``diameter``. Corners that are larger than the box make an ellipse."""
    low = np.array([roi.left, roi.top])
    high = np.array([roi.right, roi.bottom])
    radii = np.minimum(diameter, high - low) / 2
    arcs = []
    for quarter, towards in enumerate([(1, 1), (-1, 1), (-1, -1), (1, -1)]):
        centre = (low + high) / 2 + towards * ((high - low) / 2 - radii)
        angles = np.linspace(quarter, quarter + 1, _QUARTER_POINTS) * np.pi / 2
        arcs.append(centre + radii * np.column_stack([np.cos(angles), np.sin(angles)]))
    return np.vstack(arcs)


def _path_rings(path: np.ndarray) -> list[np.ndarray]:
    """The rings of a composite ROI, in no order: a hole often comes before the ring around it."""
    rings: list[list[np.ndarray]] = []
    start = 0
    while start < len(path):
        step = int(path[start])
        if not _MOVE <= step <= _CLOSE or (step != _MOVE and not rings):
            raise ValueError("the path of a composite ROI is damaged")
        count = {_MOVE: 1, _CLOSE: 0}.get(step, step)
        points = path[start + 1 : start + 1 + 2 * count].reshape(count, 2)
        start += 1 + 2 * count
        if step == _MOVE:
            rings.append([points])
        elif count == 1:
            rings[-1].append(points)
        elif count > 1:
            rings[-1].append(_bezier(np.vstack([rings[-1][-1][-1], points])))
    return [np.vstack(ring) for ring in rings]


def _bezier(controls: np.ndarray) -> np.ndarray:
    degree = len(controls) - 1
    along = np.linspace(0, 1, _CURVE_POINTS)
    weights = [math.comb(degree, k) * along**k * (1 - along) ** (degree - k) for k in range(degree + 1)]
    return np.column_stack(weights) @ controls


def _spline(knots: np.ndarray) -> np.ndarray:
    """Of an outline that Fiji has smoothed, the file holds only the points that it passes through."""
    from scipy.interpolate import CubicSpline

    knots = knots[np.any(knots != np.roll(knots, 1, axis=0), axis=1)]
    closed = np.vstack([knots, knots[:1]])
    steps = np.sqrt(np.linalg.norm(np.diff(closed, axis=0), axis=1))
    positions = np.concatenate([[0], np.cumsum(steps)])
    return CubicSpline(positions, closed, bc_type="periodic")(np.linspace(0, positions[-1], 20 * len(knots)))
