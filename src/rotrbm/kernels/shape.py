"""The shape branch's filters, pooled under its windows. A vector's lanes are 16 neighbouring pixels."""

import numpy as np

from .compiling import check, helper, inlined, kernel
from .products import ROWS, aligned, aligned_zeros, bands_of, filter_columns, filter_rows, multiply, transpose
from .vectors import LANES, Vector, absolute, load, maximum, padded, power, reverse, store

_BLOCK = 4 * LANES  # pixels


@helper
def _jet(
    plane: np.ndarray,
    filters: np.ndarray,
    transposed: np.ndarray,
    down: np.ndarray,
    across: np.ndarray,
    along: np.ndarray,
    out: np.ndarray,
) -> None:
    """d/dx and d/dy if ``out`` has two planes, or else d²/dx², d²/dxdy, d²/dy² and the smoothed plane."""
    order = len(out) // 2
    for y in range(order + 1):
        filter_rows(plane, transposed[order - y], across, along)
        filter_columns(filters[y], down, along, out[y])
    if order == 2:
        filter_columns(filters[0], down, along, out[3])


@helper
def _folded_windows(windows: np.ndarray, n_angles: int) -> np.ndarray:
    """(2, half of the pixels, half of the windows): half of opposite windows' sum, and difference."""
    pixels, count = windows.shape
    half = n_angles // 2
    folded = aligned_zeros(2 * ((pixels + 1) // 2), padded(count // 2)).reshape(2, (pixels + 1) // 2, -1)
    even, odd = folded[0], folded[1]
    for pixel in range(len(even)):
        share = 0.25 if 2 * pixel + 1 == pixels else 0.5  # the middle pixel is its own opposite
        for ring in range(count // n_angles):
            for angle in range(0, half, LANES):  # each ring overwrites the lanes that the last had to spare
                near = load(windows, pixel, ring * n_angles + angle)
                far = load(windows, pixel, ring * n_angles + half + angle)
                store(even, pixel, ring * half + angle, share * (near + far))
                store(odd, pixel, ring * half + angle, share * (near - far))
    return folded


@inlined
def _opposite(planes: np.ndarray, row: int, at: int) -> tuple[Vector, Vector]:
    """The pixels from ``at``, and those that half a turn brings there."""
    return load(planes, row, at), reverse(load(planes, row, planes.shape[1] - LANES - at))


@inlined
def _fold(even: np.ndarray, odd: np.ndarray, row: int, at: int, near: Vector, far: Vector) -> None:
    store(even, row, at, near + far)
    store(odd, row, at, near - far)


@inlined
def _sharpened(x: Vector, y: Vector, exponent: float) -> tuple[Vector, Vector]:
    gain = power(x * x + y * y + 1e-8, (exponent / 3 - 1) / 2)
    return x * gain, y * gain


@inlined
def _cubed(along: Vector) -> Vector:
    along = maximum(along, 1e-7)  # as good as 0, and keeps the cube from being denormal, which is slow
    return along * along * along


@inlined
def _edges(
    jet: np.ndarray, steering: np.ndarray, exponent: float, pixel: int, even: np.ndarray, odd: np.ndarray
) -> None:
    near_x, far_x = _opposite(jet, 0, pixel)
    near_y, far_y = _opposite(jet, 1, pixel)
    near_x, near_y = _sharpened(near_x, near_y, exponent)
    far_x, far_y = _sharpened(far_x, far_y, exponent)
    for k in range(np.uintp(len(steering))):
        near = _cubed(steering[k, 0] * near_x + steering[k, 1] * near_y)
        far = _cubed(steering[k, 0] * far_x + steering[k, 1] * far_y)
        _fold(even, odd, k, pixel % _BLOCK, near, far)


@inlined
def _ridges(
    jet: np.ndarray, steering: np.ndarray, intensity: float, pixel: int, even: np.ndarray, odd: np.ndarray
) -> None:
    near_xx, far_xx = _opposite(jet, 0, pixel)
    near_xy, far_xy = _opposite(jet, 1, pixel)
    near_yy, far_yy = _opposite(jet, 2, pixel)
    for k in range(np.uintp(len(steering))):
        near = steering[k, 0] * near_xx + steering[k, 1] * near_xy + steering[k, 2] * near_yy
        far = steering[k, 0] * far_xx + steering[k, 1] * far_xy + steering[k, 2] * far_yy
        _fold(even, odd, k, pixel % _BLOCK, maximum(near, 0), maximum(far, 0))
    near, far = _opposite(jet, 3, pixel)
    _fold(even, odd, len(steering), pixel % _BLOCK, intensity * absolute(near), intensity * absolute(far))


@helper
def _unfold(even: np.ndarray, odd: np.ndarray, n_angles: int, out: np.ndarray) -> None:
    """Each window's sum, from those under ``_folded_windows``. Rounding must not make one negative."""
    half = n_angles // 2
    for row in range(len(out)):
        for ring in range(out.shape[1] // n_angles):
            for side in range(2):  # each overwrites the lanes that the last had to spare
                for angle in range(0, half, LANES):
                    at = ring * half + angle
                    total = load(even, row, at) + (1 - 2 * side) * load(odd, row, at)
                    store(out, row, ring * n_angles + side * half + angle, maximum(total, 0))


@kernel
def _pooled(
    planes: np.ndarray,
    filters: np.ndarray,
    edge_steering: np.ndarray,
    ridge_steering: np.ndarray,
    windows: np.ndarray,
    exponents: np.ndarray,
    intensity: float,
) -> np.ndarray:
    """``pooled_responses``, with the ridges' ``filters`` after the edges'.

    Half a turn takes each window to the opposite one on its ring. So the sums and the differences of opposite
    pixels, pooled under those of opposite windows, give all windows for half of the work.
    """
    n, side, _ = planes.shape
    n_angles, n_edges = len(edge_steering), len(exponents)
    check(filters.shape == (n_edges + 1, 3, side, side) and len(windows) == side * side >= 2 * LANES)
    check(n_angles % 2 == 0 and windows.shape[1] % n_angles == 0)
    n_maps = n_edges * n_angles + len(ridge_steering) + 1
    out = np.empty((n, n_maps, windows.shape[1]), np.float32)
    folded = _folded_windows(windows, n_angles)
    transposed = aligned(len(filters) * 3 * side, side).reshape(filters.shape)
    down, across = [], []
    for scale in range(len(filters)):
        down.append(bands_of(filters[scale, 0], ROWS))
        across.append(bands_of(filters[scale, 0], LANES))
        for order in range(3):
            transpose(filters[scale, order], transposed[scale, order])
    along = aligned(side, side)
    derivatives = aligned(2 * n_edges + 4, side * side)
    squares = derivatives.reshape(-1, side, side)
    even, odd = aligned(n_maps, _BLOCK), aligned(n_maps, _BLOCK)
    even_sums, odd_sums = aligned(n_maps, folded.shape[2]), aligned(n_maps, folded.shape[2])
    for plane in range(n):
        for scale in range(len(filters)):
            own = squares[2 * scale : 2 * scale + (2 if scale < n_edges else 4)]
            _jet(planes[plane], filters[scale], transposed[scale], down[scale], across[scale], along, own)
        for start in range(0, folded.shape[1], _BLOCK):
            stop = min(start + _BLOCK, folded.shape[1])
            for scale in range(len(filters)):
                jet = derivatives[2 * scale :]
                own_even, own_odd = even[scale * n_angles :], odd[scale * n_angles :]
                for pixel in range(start, stop, LANES):
                    if scale < n_edges:
                        _edges(jet, edge_steering, exponents[scale], pixel, own_even, own_odd)
                    else:
                        _ridges(jet, ridge_steering, intensity, pixel, own_even, own_odd)
            multiply(even[:, : stop - start], folded[0, start:stop], even_sums, start > 0)
            multiply(odd[:, : stop - start], folded[1, start:stop], odd_sums, start > 0)
        _unfold(even_sums, odd_sums, n_angles, out[plane])
    return out


def pooled_responses(
    planes: np.ndarray,
    edge_filters: np.ndarray,
    ridge_filters: np.ndarray,
    edge_steering: np.ndarray,
    ridge_steering: np.ndarray,
    windows: np.ndarray,
    powers: list[float],
    intensity: float,
) -> np.ndarray:
    filters = np.concatenate([edge_filters, ridge_filters[None]])
    return _pooled(
        planes, filters, edge_steering, ridge_steering, windows, np.array(powers, float), intensity
    )
