"""Four-parameter dose curves, with an interval for the dose of half the effect."""

from typing import NamedTuple

import numpy as np
from scipy.special import expit, fdtrc, stdtrit
from sklearn.isotonic import isotonic_regression

_CONFIDENCE = 0.95
_N_PARAMETERS = 4
# A plate has dozens of measures, so a curve must beat a flat line by more than the usual level.
FLAT_LEVEL = 0.001
_HILL_RANGE = (0.3, 10.0)
#: How far beyond the tested doses an EC50 is looked for, as a factor.
_BEYOND = 10.0
_GRID = (61, 21)
_ZOOMS = 2
#: How many degrees of freedom the noise of all wells counts for, beside that of the wells near the EC50.
_PRIOR_DOF = 2.0
#: A response turns back if both its rise and its fall are this share of its range.
_LEAST_TURN = 0.25
FLAT = "no clear change with the dose"


class Curve(NamedTuple):
    """``start + (end - start) / (1 + (ec50 / dose) ** hill)``. If the data fix none, ``note`` says why.

    A response that turns back has its ``peak`` at that dose, and the curve is of the doses up to there.
    """

    ec50: float = np.nan
    low: float = np.nan
    high: float = np.nan
    hill: float = np.nan
    start: float = np.nan
    end: float = np.nan
    note: str = ""
    peak: float = np.nan

    def at(self, doses: np.ndarray) -> np.ndarray:
        return self.start + (self.end - self.start) * _fraction(_logs(doses), np.log(self.ec50), self.hill)


def fit_curve(doses: np.ndarray, values: np.ndarray, level: float = FLAT_LEVEL) -> Curve:
    """The least-squares curve through each well's value. A dose may be 0, and a value NaN.

    The interval is a profile interval: it holds each EC50 with which some curve fits nearly as well as the
    best. Unlike a standard error, that stays right where the curve is steep or lacks a plateau. A curve
    must beat a flat line with a p under ``level``.
    """
    known = np.isfinite(values)
    doses = doses[known]
    values = values[known]
    peak = find_peak(doses, values, level)
    if np.isnan(peak):
        return _sigmoid(_logs(doses), values, level)
    logs = _logs(doses[doses <= peak])
    values = values[doses <= peak]
    curve = _sigmoid(logs, values, level)
    if curve.note:  # the fall has cut the plateau short, so the peak stands for it
        curve = _sigmoid(np.where(logs == logs.max(), np.inf, logs), values, level, logs.max())
    return curve._replace(peak=peak, note="too few doses on the rise" if curve.note else "")


def find_peak(doses: np.ndarray, values: np.ndarray, level: float = FLAT_LEVEL) -> float:
    """The dose at which a response turns back, up or down, or NaN if a monotone one fits about as well."""
    levels, numbers, sizes = np.unique(doses, return_inverse=True, return_counts=True)
    if len(levels) < _N_PARAMETERS:
        return np.nan
    means = np.bincount(numbers, values) / sizes
    turns = [min(side.max() - side[0], side.max() - side[-1]) for side in (means, -means)]
    if max(turns) <= _LEAST_TURN * np.ptp(means) + 1e-12 * np.abs(means).max():
        return np.nan
    signed = means if turns[0] > turns[1] else -means
    top = int(signed.argmax())

    def misfit(part: slice, increasing: bool) -> tuple[float, int]:
        fit = isotonic_regression(signed[part], sample_weight=sizes[part], increasing=increasing)
        return sizes[part] @ np.square(signed[part] - fit), len(set(fit))

    monotone = min(misfit(slice(None), increasing)[0] for increasing in (True, False))
    turning, n_fitted = np.add(misfit(slice(top + 1), True), misfit(slice(top + 1, None), False))
    squares = np.bincount(numbers, np.square(values - means[numbers]))
    dof = len(values) - n_fitted
    if dof < 2:
        return np.nan
    # Wells at a toxic dose scatter more than the others, and those are the ones that fall.
    noise = max(
        (squares.sum() + turning) / dof, squares[top:].sum() / max((sizes[top:] - 1).sum(), 1), 1e-300
    )
    is_clear = fdtrc(2, dof, max(monotone - turning, 0) / 2 / noise) < level
    return float(levels[top]) if is_clear else np.nan


def _sigmoid(logs: np.ndarray, values: np.ndarray, level: float, highest: float | None = None) -> Curve:
    """``highest`` is the true log dose of the wells that are put on the last plateau, at infinity."""
    dof = len(values) - _N_PARAMETERS
    if len(np.unique(logs)) < _N_PARAMETERS or dof < 2:
        return Curve(note="too few doses or wells for a curve")
    if np.ptp(values) <= 1e-12 * np.abs(values).max():
        return Curve(note=FLAT)

    tested = np.append(logs[np.isfinite(logs)], [] if highest is None else highest)
    searched = np.array([tested.min() - np.log(_BEYOND), tested.max() + np.log(_BEYOND)])
    total = len(values) * values.var()
    ends = searched
    hill_ends = np.array(_HILL_RANGE)
    # The plateaus enter linearly, so only the EC50 and the slope need a search, on ever finer grids.
    for _ in range(1 + _ZOOMS):
        middles = np.linspace(ends[0], ends[1], _GRID[0])
        hills = np.geomspace(hill_ends[0], hill_ends[1], _GRID[1])
        errors = _squared_errors(logs, values, middles, hills)
        row, column = np.unravel_index(errors.argmin(), errors.shape)
        least = max(errors[row, column], 1e-12 * total)
        explained = (total - least) / (_N_PARAMETERS - 1)
        if fdtrc(_N_PARAMETERS - 1, dof, max(explained, 0) / (least / dof)) > level:
            return Curve(note=FLAT)
        curve, margin = _solved(logs, values, middles[row], hills[column])
        plausible = errors <= least + margin
        ends = _widened(middles, plausible.any(axis=1))
        hill_ends = _widened(hills, plausible.any(axis=0))

    if ends[1] > tested.max():
        return Curve(note="the response does not level off at the highest dose")
    # The dose 0 fixes the first plateau, so with it the interval may reach below the lowest dose.
    lowest = searched[0] if np.isneginf(logs).any() else tested.min()
    if ends[0] <= lowest or middles[row] < tested.min():
        return Curve(note="the lowest dose already has much of the effect")
    low, high = np.exp(ends + np.array([0.5, -0.5]) * (middles[1] - middles[0]))
    return curve._replace(low=float(low), high=float(high))


def _squared_errors(
    logs: np.ndarray, values: np.ndarray, middles: np.ndarray, hills: np.ndarray
) -> np.ndarray:
    """What the best plateaus leave unexplained, for each log EC50 in ``middles`` and each slope."""
    distinct, numbers, sizes = np.unique(logs, return_inverse=True, return_counts=True)
    centred = values - values.mean()
    fractions = _fraction(distinct, middles[:, None, None], hills[:, None])
    fractions -= fractions @ sizes[:, None] / len(values)
    explained = (fractions @ np.bincount(numbers, centred)) ** 2 / (fractions**2 @ sizes).clip(1e-300)
    return centred @ centred - explained


def _solved(logs: np.ndarray, values: np.ndarray, middle: float, hill: float) -> tuple[Curve, float]:
    """The curve with this log EC50 and slope, and how much more squared error is still plausible."""
    fraction = _fraction(logs, middle, hill)
    basis = np.column_stack([1 - fraction, fraction])
    plateaus = np.linalg.lstsq(basis, values)[0]
    residuals = values - basis @ plateaus
    dof = len(values) - _N_PARAMETERS

    # Wells on the slope of a curve often scatter more than those on its plateaus, and they set the EC50.
    # So each well's noise counts by its influence on the EC50, as in a sandwich estimate. Few wells
    # have much influence, so they may widen the interval, but not narrow it.
    steepness = fraction * (1 - fraction)
    jacobian = np.column_stack(
        [steepness, steepness * np.nan_to_num(logs - middle, posinf=0, neginf=0), basis]
    )
    inverse = np.linalg.pinv(jacobian, 1e-6)
    freedom = (1 - np.sum(jacobian * inverse.T, axis=1)).clip(0)
    influence = inverse[0] ** 2 / max(np.square(inverse[0]).sum(), 1e-300)
    weights = influence / max(influence @ influence, 1e-300)  # they sum to the effective number of wells
    near_dof = weights @ freedom
    of_all = residuals @ residuals / dof
    of_near = (weights @ residuals**2 + _PRIOR_DOF * of_all) / (near_dof + _PRIOR_DOF)
    t_all, t_near = stdtrit([dof, min(near_dof + _PRIOR_DOF, dof)], (1 + _CONFIDENCE) / 2)
    curve = Curve(float(np.exp(middle)), hill=float(hill), start=float(plateaus[0]), end=float(plateaus[1]))
    return curve, float(max(t_all**2 * of_all, t_near**2 * of_near))


def _widened(grid: np.ndarray, inside: np.ndarray) -> np.ndarray:
    """The points of ``grid`` just outside the first and the last that are ``inside``."""
    first, last = np.flatnonzero(inside)[[0, -1]]
    return grid[[max(first - 1, 0), min(last + 1, len(grid) - 1)]]


def _fraction(logs: np.ndarray, middle: np.ndarray | float, hill: np.ndarray | float) -> np.ndarray:
    """The share of the full effect at each log dose."""
    return expit(hill * (logs - middle))


def _logs(doses: np.ndarray) -> np.ndarray:
    with np.errstate(divide="ignore"):
        return np.log(doses)
