"""The forces of t-SNE."""

import numpy as np

from .compiling import kernel
from .vectors import LANES, load_whole, padded, splat, sum_of_lanes

_FAR = 1e6  # where the points that fill up the last vector lie, out of reach


@kernel
def forces(
    places: np.ndarray, starts: np.ndarray, others: np.ndarray, chances: np.ndarray, count: int, first: int
) -> np.ndarray:
    n = places.shape[1]
    everyone = np.empty((2, padded(n)), np.float32)
    for axis in range(2):
        for point in range(padded(n)):
            everyone[axis, point] = places[axis, point] if point < n else _FAR
    out = np.empty((5, min(count, n - first)), np.float32)
    for row in range(out.shape[1]):
        x, y = places[0, first + row], places[1, first + row]
        pull_x = pull_y = np.float32(0)
        for link in range(np.uintp(starts[first + row]), np.uintp(starts[first + row + 1])):
            other = np.uintp(others[link])
            across, down = x - places[0, other], y - places[1, other]
            weight = chances[link] / (np.float32(1) + across * across + down * down)
            pull_x, pull_y = pull_x + weight * across, pull_y + weight * down
        push_x = push_y = total = splat(0)
        for at in range(0, n, LANES):
            dx, dy = x - load_whole(everyone, 0, at), y - load_whole(everyone, 1, at)
            likeness = 1 / (1 + dx * dx + dy * dy)
            total += likeness
            likeness *= likeness
            push_x, push_y = push_x + likeness * dx, push_y + likeness * dy
        out[0, row], out[1, row] = pull_x, pull_y
        out[2, row], out[3, row] = sum_of_lanes(push_x), sum_of_lanes(push_y)
        out[4, row] = sum_of_lanes(total) - 1  # less the point's likeness to itself
    return out
