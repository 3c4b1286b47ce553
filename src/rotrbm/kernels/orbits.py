"""The shape branch's orbit-pooled layer, in the frequency domain."""

import numpy as np

from .compiling import check, helper, kernel
from .products import aligned, aligned_zeros, multiply, transpose
from .vectors import LANES, exp, load, maximum, padded, splat, store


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
    side_by_side = aligned_zeros(codes.shape[1], LANES)
    spectrum = aligned(waves.shape[1], LANES * (1 + mirrors))
    inputs = aligned(len(waves), spectrum.shape[1])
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
