"""From a label image to polygons and back, with no pixel gained or lost.

A polygon's points are (x, y) with the image's top left corner at (0, 0), as in QuPath and Fiji, so the
first pixel's centre is (0.5, 0.5).
"""

from collections.abc import Mapping

import numpy as np

#: The parts of an object. Each is a list of rings of (n, 2), and covers what an odd number of them enclose.
Outline = list[list[np.ndarray]]


def outlines(labels: np.ndarray, scale: float = 1.0) -> dict[int, Outline]:
    """The outline of each object of a label image, along the edges of its pixels, by the object's number.

    ``scale`` is the side of a pixel in the polygons' coordinates, as for a map with a pixel for each tile.
    As GeoJSON asks, a part's outer ring comes first, and pixels that touch only at a corner are two parts.
    """
    from scipy.ndimage import find_objects
    from skimage.measure import label

    parts = label(labels, background=0, connectivity=1)
    found: dict[int, Outline] = {}
    for part, box in enumerate(find_objects(parts), start=1):
        inside = parts[box] == part
        corner = np.array([box[1].start, box[0].start])
        number = int(labels[box][inside][0])
        found.setdefault(number, []).append([(ring + corner) * scale for ring in _rings(inside)])
    return dict(sorted(found.items()))


def _rings(inside: np.ndarray) -> list[np.ndarray]:
    """The closed rings of one connected patch: the outer one, then the holes, which run the other way."""
    from skimage.measure import find_contours

    if inside.all():  # as most patches of a map of tiles are
        height, width = inside.shape
        return [np.array([(0, 0), (width, 0), (width, height), (0, height), (0, 0)], float)]
    rings = []
    for contour in find_contours(np.pad(inside, 1), 0.5, fully_connected="high"):
        # The contour runs through the middles of the pixels' edges, and steps diagonally round a corner.
        middles = contour[:, ::-1] - 0.5
        turns = np.all(middles[1:] != middles[:-1], axis=1)
        before = middles[:-1][turns]
        after = middles[1:][turns]
        corners = np.where(before % 1 == 0, before, after)
        rings.append(np.vstack([corners, corners[:1]]))
    rings.sort(key=lambda ring: -abs(_signed_area(ring)))
    # GeoJSON wants the outer ring to have a positive area.
    return rings if _signed_area(rings[0]) > 0 else [ring[::-1] for ring in rings]


def _signed_area(ring: np.ndarray) -> float:
    x, y = ring.T
    return float(x @ np.roll(y, -1) - y @ np.roll(x, -1)) / 2


def bounds(outline: Outline) -> tuple[np.ndarray, np.ndarray]:
    """The least x and y of an outline, and the greatest."""
    corners = np.vstack([ring for part in outline for ring in part])
    return corners.min(axis=0), corners.max(axis=0)


def encloses_any(outline: Outline, points: np.ndarray) -> bool:
    """Whether one of ``points``, (n, 2), lies in an outline."""
    from skimage.measure import points_in_poly

    # A region may hold a million cells, and the first few usually settle it.
    for start in range(0, len(points), 256):
        for part in outline:
            rings_around = sum(points_in_poly(points[start : start + 256], ring) for ring in part)
            if np.any(rings_around % 2):
                return True
    return False


def label_image(objects: Mapping[int, Outline], shape: tuple[int, int]) -> np.ndarray:
    """The label image of outlines, given by number. A pixel belongs to an object if its centre lies inside.

    Where objects overlap, the one with fewer pixels keeps them.
    """
    labels = np.zeros(shape, np.min_scalar_type(max(objects, default=0)))
    crossings = {number: [_crossings(part, shape) for part in parts] for number, parts in objects.items()}
    areas = {number: sum(_area(*part) for part in parts) for number, parts in crossings.items()}
    for number in sorted(objects, key=lambda number: -areas[number]):
        for rows, columns in crossings[number]:
            if len(rows):
                box, inside = _filled(rows, columns)
                labels[box][inside] = number
    return labels


def _crossings(rings: list[np.ndarray], shape: tuple[int, int]) -> tuple[np.ndarray, np.ndarray]:
    """The rows and columns at which the rings' edges cross the centre lines of an image's rows."""
    starts = np.vstack(rings)
    ends = np.vstack([np.roll(ring, -1, axis=0) for ring in rings])

    def first_pixel_from(position: np.ndarray, axis: int) -> np.ndarray:
        return np.ceil(position - 0.5).clip(0, shape[axis]).astype(np.intp)

    # Each edge crosses the centre lines of a range of rows.
    first = first_pixel_from(np.minimum(starts[:, 1], ends[:, 1]), 0)
    last = first_pixel_from(np.maximum(starts[:, 1], ends[:, 1]), 0)
    counts = last - first
    edges = np.repeat(np.arange(len(counts)), counts)
    rows = first[edges] + np.arange(len(edges)) - np.repeat(np.cumsum(counts) - counts, counts)
    x, y = starts[edges].T
    run, rise = (ends - starts)[edges].T
    columns = first_pixel_from(x + (rows + 0.5 - y) * run / rise, 1)
    return rows, columns


def _area(rows: np.ndarray, columns: np.ndarray) -> int:
    """From left to right, the crossings of a row enter and leave the object by turns."""
    ordered = columns[np.lexsort((columns, rows))]
    return int(np.sum(ordered[1::2] - ordered[::2]))


def _filled(rows: np.ndarray, columns: np.ndarray) -> tuple[tuple[slice, slice], np.ndarray]:
    """A box of the image, and which of its pixels have an odd number of crossings to their left."""
    top = rows.min()
    left = columns.min()
    crossings = np.zeros((rows.max() + 1 - top, columns.max() + 1 - left), bool)
    np.logical_xor.at(crossings, (rows - top, columns - left), True)
    inside = np.logical_xor.accumulate(crossings, axis=1)[:, :-1]
    return (slice(top, rows.max() + 1), slice(left, columns.max())), inside
