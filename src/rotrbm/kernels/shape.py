"""The shape branch: its pooled filter responses, and its orbit-pooled layer in the frequency domain."""

import numpy as np
from numba import types

from .compiling import check, helper, kernel, kernel_for
from .products import ROWS, bands_of, filter_columns, filter_rows, multiply, transpose
from .vectors import LANES, absolute, exp, load, maximum, padded, power, splat, store

_BLOCK = 4 * LANES  # pixels
_STACK = types.Array(types.float32, 3, "C", readonly=True)
# The orders along x and y of each derivative, as `jet` lists them.
_ORDERS = ((1, 0), (0, 1), (2, 0), (1, 1), (0, 2), (0, 0))


@kernel_for(_STACK, _STACK, types.intp, types.intp)
def _jets(planes: np.ndarray, filters: np.ndarray, first: int, stop: int) -> np.ndarray:
    """Some of the derivatives of (n, side, side) planes, as (n, derivatives, pixels)."""
    n, side, _ = planes.shape
    out = np.empty((n, stop - first, side, side), np.float32)
    transposed, along = np.empty((side, side), np.float32), np.empty((side, side), np.float32)
    down, across = bands_of(filters[0], ROWS), bands_of(filters[0], LANES)
    for x in range(3):
        transpose(filters[x], transposed)
        for plane in range(n):
            filtered = False
            for k in range(first, stop):
                if _ORDERS[k][0] == x:
                    if not filtered:
                        filter_rows(planes[plane], transposed, across, along)
                        filtered = True
                    filter_columns(filters[_ORDERS[k][1]], down, along, out[plane, k - first])
    return out.reshape(n, stop - first, side * side)


@kernel
def pooled_edges(
    planes: np.ndarray, filters: np.ndarray, steering: np.ndarray, windows: np.ndarray, exponent: float
) -> np.ndarray:
    gradients = _jets(planes, filters, 0, 2)
    check(gradients.shape[2] == len(windows))
    out = np.empty((len(planes), len(steering), windows.shape[1]), np.float32)
    maps = np.empty((len(steering), _BLOCK), np.float32)
    for plane in range(len(planes)):
        gradient = gradients[plane]
        for start in range(0, len(windows), _BLOCK):
            for at in range(0, _BLOCK, LANES):
                x, y = load(gradient, 0, start + at), load(gradient, 1, start + at)
                gain = power(x * x + y * y + 1e-8, (exponent / 3 - 1) / 2)
                x, y = x * gain, y * gain
                for k in range(len(steering)):
                    # The floor is as good as 0, and keeps the cube from being denormal, which is slow.
                    along = maximum(steering[k, 0] * x + steering[k, 1] * y, 1e-7)
                    store(maps, k, at, along * along * along)
            block = windows[start : start + _BLOCK]
            multiply(maps[:, : len(block)], block, out[plane], start > 0)
    return out


@kernel
def pooled_ridges(
    planes: np.ndarray, filters: np.ndarray, steering: np.ndarray, windows: np.ndarray, intensity: float
) -> np.ndarray:
    derivatives = _jets(planes, filters, 2, 6)
    check(derivatives.shape[2] == len(windows))
    out = np.empty((len(planes), len(steering) + 1, windows.shape[1]), np.float32)
    maps = np.empty((len(steering) + 1, _BLOCK), np.float32)
    for plane in range(len(planes)):
        own = derivatives[plane]
        for start in range(0, len(windows), _BLOCK):
            for at in range(0, _BLOCK, LANES):
                xx, xy, yy = load(own, 0, start + at), load(own, 1, start + at), load(own, 2, start + at)
                for k in range(len(steering)):
                    curvature = steering[k, 0] * xx + steering[k, 1] * xy + steering[k, 2] * yy
                    store(maps, k, at, maximum(curvature, 0))
                store(maps, len(steering), at, intensity * absolute(load(own, 3, start + at)))
            block = windows[start : start + _BLOCK]
            multiply(maps[:, : len(block)], block, out[plane], start > 0)
    return out


@helper
def _inputs_of_views(
    codes: np.ndarray,
    weights: np.ndarray,
    stops: np.ndarray,
    waves: np.ndarray,
    spectrum: np.ndarray,
    out: np.ndarray,
) -> None:
    """One unit's input from every view of 16 codes, which lie side by side in ``codes``.

    A turn multiplies all coefficients of one frequency by one phase. So each frequency is summed once, and a
    short Fourier series gives the inputs. ``out`` has a row for each turn, with its mirror image alongside.
    """
    start = 0
    for m in range(len(stops)):
        rr = ii = ir = ri = splat(0)
        for k in range(np.uintp(start), np.uintp(stops[m]), 2):
            real, imaginary = load(codes, k, 0), load(codes, k + 1, 0)
            rr += weights[k] * real
            ir += weights[k] * imaginary
            ri += weights[np.uintp(k + 1)] * real
            ii += weights[np.uintp(k + 1)] * imaginary
        store(spectrum, 2 * m, 0, rr + ii)
        store(spectrum, 2 * m + 1, 0, ri - ir)
        if spectrum.shape[1] > LANES:
            store(spectrum, 2 * m, LANES, rr - ii)
            store(spectrum, 2 * m + 1, LANES, 0 - ri - ir)
        start = stops[m]
    multiply(waves, spectrum, out, False)


@kernel
def over_views(
    codes: np.ndarray, weights: np.ndarray, stops: np.ndarray, waves: np.ndarray, mirrors: bool, largest: bool
) -> np.ndarray:
    """(units, codes): the sum over all views of e to the unit's input, or else the ``largest`` input.

    The code's entries up to each of ``stops`` share a frequency, whose cosine and sine at each turn are a
    pair of columns of ``waves``.
    """
    check(codes.shape[1] == weights.shape[1] == stops[-1] and waves.shape[1] == 2 * len(stops))
    out = np.empty((len(weights), padded(len(codes))), np.float32)
    side_by_side = np.zeros((codes.shape[1], LANES), np.float32)
    spectrum = np.empty((waves.shape[1], LANES * (1 + mirrors)), np.float32)
    inputs = np.empty((len(waves), spectrum.shape[1]), np.float32)
    for start in range(0, len(codes), LANES):
        some = codes[start : start + LANES]
        transpose(some, side_by_side[:, : len(some)])
        for unit in range(len(weights)):
            _inputs_of_views(side_by_side, weights[unit], stops, waves, spectrum, inputs)
            result = splat(-np.inf if largest else 0.0)
            for turn in range(len(inputs)):
                for at in range(0, inputs.shape[1], LANES):
                    value = load(inputs, turn, at)
                    result = maximum(result, value) if largest else result + exp(value)
            store(out, unit, start, result)
    return out


def summed_odds(
    visible: np.ndarray, weights: np.ndarray, own: np.ndarray, partner: np.ndarray, swap: np.ndarray
) -> np.ndarray:
    return _over_tables(visible, weights, own, partner, False)


def best_inputs(
    visible: np.ndarray, weights: np.ndarray, own: np.ndarray, partner: np.ndarray, swap: np.ndarray
) -> np.ndarray:
    return _over_tables(visible, weights, own, partner, True)


def _over_tables(
    visible: np.ndarray, weights: np.ndarray, own: np.ndarray, partner: np.ndarray, largest: bool
) -> np.ndarray:
    """``over_views``, for the group that ``view_tables`` describes. Mirrored views are its second half."""
    mirrors = bool(own[len(own) // 2, 0] * own[len(own) // 2, 1] < 0)
    turns = slice(len(own) // 2 if mirrors else None)
    waves = np.stack([own[turns, ::2], -partner[turns, ::2]], axis=2)
    ends = np.flatnonzero(np.append((waves[:, 1:] != waves[:, :-1]).any(axis=(0, 2)), True))
    waves = np.ascontiguousarray(waves[:, ends]).reshape(len(waves), -1)
    return over_views(visible, weights, 2 * (ends + 1), waves, mirrors, largest)[:, : len(visible)].T
