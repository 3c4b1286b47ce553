"""Eq. 13's weight sharing as a convolution: each filter is used at every quarter turn.

A layer's maps are (n, filters × orientations, h, w), with the orientations of one filter side by side.
Turning the picture turns each map, and moves it on to the next orientation of its filter.
"""

from functools import cache

import numpy as np
from array_api_compat import array_namespace

from ..backend import Array
from ..geometry import Group

#: The only turns that map a square grid onto itself.
QUARTER_TURNS = 4


def turned_filters(weight: Array, group: Group) -> Array:
    """The filters of the plain convolution that uses ``weight`` at every orientation.

    ``weight`` is (filters, inputs, orientations, k, k), or (filters, inputs, 1, k, k) if the inputs are a
    picture's channels. The result is (filters × orientations, input maps, k, k).
    """
    xp = array_namespace(weight)
    filters, _, orientations, side, _ = weight.shape
    copies = []
    for element in range(len(group)):
        copy = _acted_on(weight, element)
        if orientations > 1:
            copy = copy[:, :, _seen_from(group)[element]]
        copies.append(copy)
    return xp.reshape(xp.stack(copies, axis=1), (filters * len(group), -1, side, side))


def to_quadrants(maps: Array) -> Array:
    """Plain maps of twice the size: (n, filters × 4, h, w) to (n, filters, 2h, 2w).

    A quarter turn moves each quadrant of a pixel on to the next, just as it moves the orientations. So the
    orientations can stand for the quadrants, and the finer map costs no further convolution.
    """
    xp = array_namespace(maps)
    n, count, height, width = maps.shape
    finer = xp.empty((n, count // QUARTER_TURNS, 2 * height, 2 * width), dtype=maps.dtype, device=maps.device)
    for turn, (row, column) in enumerate([(0, 0), (1, 0), (1, 1), (0, 1)]):
        finer[:, :, row::2, column::2] = maps[:, turn::QUARTER_TURNS]
    return finer


def _acted_on(pictures: Array, element: int) -> Array:
    """The last two axes, mirrored left to right and then turned as the group's ``element`` says."""
    xp = array_namespace(pictures)
    if element >= QUARTER_TURNS:
        pictures = xp.flip(pictures, axis=-1)
    for _ in range(element % QUARTER_TURNS):
        pictures = xp.matrix_transpose(xp.flip(pictures, axis=-1))
    return pictures


@cache
def _seen_from(group: Group) -> list[list[int]]:
    """The table of g⁻¹h: what the input's orientation h is, to a filter at the orientation g."""
    mark = np.arange(4).reshape(2, 2)
    elements = range(len(group))
    number = {_acted_on(mark, h).tobytes(): h for h in elements}
    products = [[number[_acted_on(_acted_on(mark, h), g).tobytes()] for h in elements] for g in elements]
    return np.argsort(products, axis=1).tolist()
