"""From the network's maps to a label image, and whether that looks like nuclei."""

import numpy as np
from scipy import ndimage, special

_SEED_DEPTH = 0.4  # each patch that is deeper than this is the middle of one nucleus
_LEAST_DEPTH = 0.55  # a nucleus whose middle the network is less sure of is more often wrong than right
_LEAST_AREA = 0.09  # in diameters squared
_INSIDE = -0.2  # the logit at which outlines enclose as much as true ones do

# Outlines beyond these are not to be trusted.
_MOST_CONTACT = 0.4  # the share of all outlines that runs between two objects; dense tissue has 0.25
_LEAST_FILL = 0.9  # of the ellipse with its second moments, or an object is ragged
_MOST_RAGGED = 0.35  # of all objects' area


def separate(inside: np.ndarray, depth: np.ndarray, diameter: float) -> np.ndarray:
    """The nuclei in two maps of logits. Their numbers may have gaps."""
    mask = inside > _INSIDE
    seeds, count = ndimage.label(mask & (depth > special.logit(_SEED_DEPTH)))
    is_sure = np.bincount(seeds[depth > special.logit(_LEAST_DEPTH)], minlength=count + 1) > 0
    clumps, n_clumps = ndimage.label(mask)
    clump_of = np.zeros(count + 1, np.int32)
    clump_of[seeds[seeds > 0]] = clumps[seeds > 0]

    # Most nuclei lie alone, and only the others need the watershed.
    only_seed = np.zeros(n_clumps + 1, np.int32)
    only_seed[clump_of] = np.arange(count + 1)
    labels = only_seed.take(clumps)
    shared = (np.bincount(clump_of, minlength=n_clumps + 1) > 1).take(clumps)
    if shared.any():
        from skimage.segmentation import watershed

        labels[shared] = watershed(-depth, seeds, mask=shared)[shared]
    is_large = np.bincount(labels[mask], minlength=count + 1) >= _LEAST_AREA * diameter**2
    return labels * (is_sure & is_large).take(labels)


def centroids(labels: np.ndarray) -> tuple[np.ndarray, np.ndarray, np.ndarray, np.ndarray]:
    """The numbers that ``labels`` holds, their mean rows and columns, and their first pixels' flat places."""
    places, numbers, owners, areas = _pixels_of(labels)
    firsts = np.full(len(numbers), labels.size)
    np.minimum.at(firsts, owners, places)
    rows, columns = (np.bincount(owners, lines) / areas for lines in np.divmod(places, labels.shape[1]))
    return numbers, rows, columns, firsts


def _pixels_of(labels: np.ndarray) -> tuple[np.ndarray, np.ndarray, np.ndarray, np.ndarray]:
    """The flat places of the nuclei's pixels, the numbers, each pixel's rank among those, and their areas."""
    places = np.flatnonzero(labels != 0)
    values = labels.ravel()[places]
    areas = np.bincount(values)
    numbers = np.flatnonzero(areas)
    return places, numbers, (np.cumsum(areas > 0) - 1)[values], areas[numbers]


def doubt_of(labels: np.ndarray) -> str | None:
    """Nuclei are roughly elliptical, and most of their outline borders on background."""
    sides = shared = 0
    for one, other in ((labels[1:], labels[:-1]), (labels[:, 1:], labels[:, :-1])):
        differ = one != other
        sides += int(np.count_nonzero(differ & (one > 0)) + np.count_nonzero(differ & (other > 0)))
        shared += 2 * int(np.count_nonzero(differ & (one > 0) & (other > 0)))
    if shared > _MOST_CONTACT * sides:
        return "is crowded with objects that touch"
    places, _, owners, areas = _pixels_of(labels)
    rows, columns = np.divmod(places, labels.shape[1])
    y, x = (places - (np.bincount(owners, places) / areas)[owners] for places in (rows, columns))
    yy, xx, xy = (np.bincount(owners, product) / areas for product in (y * y, x * x, y * x))
    ellipses = 4 * np.pi * np.sqrt((yy + 1 / 12) * (xx + 1 / 12) - xy**2)  # 1/12 is a pixel's own variance
    if np.average(areas < _LEAST_FILL * ellipses, weights=areas) > _MOST_RAGGED:
        return "has objects that are too ragged to be nuclei"
    return None
