"""Tell a marker's strokes from tissue: ink is dense, even, of no stain's colour, and runs over the glass."""

import numpy as np
from scipy import ndimage

_DENSE = 0.7  # ink lets through less than this share of the light in some channel
_DENSE_GREY = 0.5  # and this, where no colour speaks for it
_OPAQUE = 0.25
_EVEN = 0.06  # its deviation within a tile, as a share of the glass's level
_LEAST_TILES = 4  # the length of a stroke
_AROUND = np.ones((1, 3, 3), bool)


def like_ink(passed: np.ndarray, is_colour: bool) -> np.ndarray:
    """Which samples have an ink's colour, from the share of light that passes, (n, channels, side, side)."""
    if not is_colour:
        return np.asarray(passed.max(axis=1) < _DENSE_GREY)
    # Haematoxylin and eosin absorb green the most, and DAB absorbs blue.
    red, green, blue = np.moveaxis(-np.log(np.clip(passed, 0.02, 1)), 1, 0)
    is_green_or_blue = (red > 1.25 * green) | ((red > 0.85 * green) & (blue < 0.35 * green))
    is_red = (red < 0.25 * green) & (blue > 0.75 * green) & (blue < 1.2 * green)
    is_black = _is_neutral(passed) & (passed.max(axis=1) < _DENSE_GREY)
    return ((is_green_or_blue | is_red) & (passed.min(axis=1) < _DENSE)) | is_black


def like_dirt(passed: np.ndarray) -> np.ndarray:
    """Which samples of a colour picture are opaque and of no colour."""
    return _is_neutral(passed) & (passed.max(axis=1) < _OPAQUE)


def _is_neutral(passed: np.ndarray) -> np.ndarray:
    return np.ptp(passed, axis=1) < 0.04 + 0.15 * passed.max(axis=1)


def is_even(passed: np.ndarray, ink: np.ndarray, noise: float) -> np.ndarray:
    """For each tile, whether what is like ink in it has an inside, and no texture there."""
    inside = ndimage.binary_erosion(ink, _AROUND, border_value=1)[:, None]
    count = inside.sum(axis=(2, 3), keepdims=True)
    mean = np.sum(passed * inside, axis=(2, 3), keepdims=True) / np.maximum(count, 1)
    variance = np.sum((passed - mean) ** 2 * inside, axis=(2, 3), keepdims=True) / np.maximum(count, 1)
    return (count.ravel() > 0) & (variance.max(axis=1).ravel() < _EVEN**2 + noise**2)


def strokes(ink: np.ndarray, even: np.ndarray, around: np.ndarray, places: np.ndarray) -> np.ndarray:
    """Which tiles' ``ink`` is part of a stroke.

    ``around`` has the rows of each tile's neighbours, (n, 3, 3): -2 for bare glass and -1 for plain tissue.
    ``places`` has each tile's row and column in the grid.
    """
    from scipy.sparse import coo_array
    from scipy.sparse.csgraph import connected_components

    # Tiles are joined where ink runs across their common edge. Cells that merely lie close are not.
    starts = []
    ends = []
    for others, own, facing in (
        (around[:, 1, 2], ink[:, :, -1], ink[:, :, 0]),
        (around[:, 2, 1], ink[:, -1], ink[:, 0]),
    ):
        joined = (others >= 0) & np.any(own & facing[np.maximum(others, 0)], axis=1)
        starts.append(np.flatnonzero(joined))
        ends.append(others[joined])
    links = np.concatenate(starts), np.concatenate(ends)
    graph = coo_array((np.ones(len(links[0])), links), shape=(len(ink), len(ink)))
    count, parts = connected_components(graph, directed=False)

    first = np.full((count, 2), places.max())
    last = np.zeros((count, 2), int)
    np.minimum.at(first, parts, places)
    np.maximum.at(last, parts, places)
    is_long = (last - first).max(axis=1) + 1 >= _LEAST_TILES
    is_smooth = np.bincount(parts, even) > np.bincount(parts) / 2
    on_glass = np.bincount(parts, (around == -2).sum(axis=(1, 2)))
    in_tissue = np.bincount(parts, (around == -1).sum(axis=(1, 2)))
    return (is_long & is_smooth & (on_glass > in_tissue / 2))[parts]
