"""Telling an image's main object from the parts that stray from it."""

import math

import numpy as np

from .compiling import check, helper, kernel


@helper
def _parts(core: np.ndarray, waiting: np.ndarray, pixels: np.ndarray, starts: np.ndarray) -> int:
    """List the ``pixels`` of each connected part in turn, and where it ``starts``. Return their number."""
    side, count, parts = len(core), 0, 0
    for row in range(side):
        for column in range(side):
            waiting[row * side + column] = core[row, column]
    for seed in range(side * side):
        if not waiting[seed]:
            continue
        waiting[seed], pixels[count], starts[parts], visited = False, seed, count, count
        count, parts = count + 1, parts + 1
        while visited < count:
            at = pixels[visited]
            visited += 1
            column = at % side
            for other in (at - side, at + side, at - (column > 0), at + (column < side - 1)):
                if 0 <= other < side * side and waiting[other]:
                    waiting[other], pixels[count] = False, other
                    count += 1
    starts[parts] = count
    return parts


@kernel
def strays(
    mass: np.ndarray,
    cores: np.ndarray,
    distance: np.ndarray,
    centrality: np.ndarray,
    beyond: float,
    radii: float,
) -> np.ndarray:
    side = len(distance)
    check(mass.shape == cores.shape and mass.shape[1:] == distance.shape == centrality.shape == (side, side))
    dropped, pixels = np.zeros((len(mass), side * side), np.bool_), np.empty(side * side, np.intp)
    waiting, starts = np.empty(side * side, np.bool_), np.empty(side * side + 1, np.intp)
    far, central = distance.reshape(-1), centrality.reshape(-1)
    for image in range(len(mass)):
        parts, weights = _parts(cores[image], waiting, pixels, starts), mass[image].reshape(-1)
        if parts < 2:
            continue
        main, best = 0, -1.0
        for part in range(parts):
            score = 0.0
            for at in pixels[starts[part] : starts[part + 1]]:
                score += weights[at] * central[at]
            if score > best:
                main, best = part, score
        total = y = x = squares = 0.0
        for at in pixels[starts[main] : starts[main + 1]]:
            row, column = divmod(at, side)
            total, y, x = total + weights[at], y + weights[at] * row, x + weights[at] * column
            squares += weights[at] * (row * row + column * column)
        y, x = y / total, x / total
        radius = math.sqrt(max(squares / total - y * y - x * x, 0.0))
        for part in range(parts):
            own = pixels[starts[part] : starts[part + 1] if part != main else 0]
            total, apart, outside = 0.0, 0.0, False
            for at in own:
                row, column = divmod(at, side)
                total += weights[at]
                apart += weights[at] * math.sqrt((row - y) ** 2 + (column - x) ** 2)
                outside |= far[at] > np.float32(beyond)
            for at in own:
                dropped[image, at] = outside or apart > radii * radius * total
    return dropped.reshape(mass.shape)
