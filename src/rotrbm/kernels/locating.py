"""Finding an image's object, and telling it from marks and from the parts that stray from it."""

import math

import numpy as np

from .compiling import check, helper, inlined, kernel
from .vectors import LANES, load, maximum, splat, store


@inlined
def _compare(values: np.ndarray, channels: int, limits: np.ndarray, sign: float, out: np.ndarray) -> None:
    for at in range(np.uintp(len(out))):
        beyond = True
        for channel in range(np.uintp(channels)):
            beyond &= sign * values[at * np.uintp(channels) + channel] >= sign * limits[channel]
        out[at] = beyond


@kernel
def all_beyond(images: np.ndarray, limits: np.ndarray, sign: int) -> np.ndarray:
    n, height, width, channels = images.shape
    check(len(limits) == channels)
    out = np.empty(n * height * width, np.bool_)
    values = images.reshape(-1)
    # LLVM vectorises the loop only if it knows the channels, so grey and colour have their own calls.
    if channels == 1:
        _compare(values, 1, limits, np.float32(sign), out)
    elif channels == 3:
        _compare(values, 3, limits, np.float32(sign), out)
    else:
        _compare(values, channels, limits, np.float32(sign), out)
    return out.reshape(n, height, width)


@kernel
def standing_out(small: np.ndarray, backgrounds: np.ndarray, opposite: np.ndarray) -> np.ndarray:
    n, channels, height, width = small.shape
    check(backgrounds.shape == (n, channels) and len(opposite) == channels)
    out = np.empty((n, height * width), np.float32)
    planes = small.reshape(n * channels, height * width)
    for image in range(n):
        for at in range(0, height * width, LANES):
            total = splat(0)
            for channel in range(channels):
                value = load(planes, image * channels + channel, at) - backgrounds[image, channel]
                total += maximum(value, -opposite[channel] * value)
            store(out, image, at, total / channels)
    return out.reshape(n, height, width)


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
