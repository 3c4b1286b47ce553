"""Regression within plates. Each row of an array is a replicate."""

import numpy as np

#: Of values that are scaled to a variance of 1, a smaller variance is only rounding.
LEAST_VARIANCE = 1e-12


class Line:
    """The regression on ``x`` within plates, with a standard error that lets each replicate's noise differ.

    The error is MacKinnon and White's HC2. For two groups on one plate, the slope is the difference of the
    means and the error is Welch's. The two sides are the replicates below and above their plate's mean ``x``.
    """

    def __init__(self, x: np.ndarray, plates: np.ndarray, covariates: np.ndarray | None = None) -> None:
        self.plates = plates
        self.covariates = np.empty((len(x), 0)) if covariates is None else covariates
        self.x = residuals_of(x, plates, self.covariates)
        #: The slope is ``coefficients @ values``, and its variance is ``weights @ residuals**2``.
        self.coefficients = self.x / max(self.x @ self.x, LEAST_VARIANCE)
        leverage = 1 / np.bincount(plates)[plates] + np.square(basis_of(self.covariates, plates)).sum(axis=1)
        freedom = (1 - leverage - self.coefficients * self.x).clip(LEAST_VARIANCE)
        self.weights = self.coefficients**2 / freedom
        side = centred(x, plates)
        side = np.where(np.abs(side) > 1e-9, side, self.x)
        self.sides = np.array([side < -1e-9, side > 1e-9], float)
        squares = (self.sides @ self.weights**2).clip(np.finfo(float).tiny)
        #: Each side's degrees of freedom, which for two groups are their sizes less one.
        self.dof = (self.sides @ self.weights) * (self.sides @ (self.weights * freedom)) / squares

    def fit(self, values: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """Each column's slope, and residuals whose squares sum to the slope's variance."""
        values = residuals_of(values, self.plates, self.covariates)
        slopes = self.coefficients @ values
        return slopes, (values - np.outer(self.x, slopes)) * np.sqrt(self.weights)[:, None]

    def variances(self, residuals: np.ndarray) -> np.ndarray:
        """What each side adds to the variance of each column's slope, of shape (2, columns)."""
        return self.sides @ residuals**2 + LEAST_VARIANCE * (self.sides @ self.weights)[:, None]

    def satterthwaite(self, variances: np.ndarray) -> np.ndarray:
        """The degrees of freedom of the sum of both sides' ``variances``."""
        return variances.sum(axis=0) ** 2 / ((1 / self.dof) @ variances**2)


def slopes_of(x: np.ndarray, plates: np.ndarray, values: np.ndarray, covariates: np.ndarray) -> np.ndarray:
    """What a unit of ``x`` adds to each column, within plates."""
    line = Line(x, plates, covariates)
    return line.coefficients @ residuals_of(values, plates, covariates)


def centred(values: np.ndarray, plates: np.ndarray) -> np.ndarray:
    """``values`` less the mean of those of their plate that are known."""
    deviations = np.array(values, float)
    for plate in np.unique(plates):
        block = deviations[plates == plate]
        deviations[plates == plate] -= np.nansum(block, axis=0) / np.isfinite(block).sum(axis=0).clip(1)
    return deviations


def residuals_of(values: np.ndarray, plates: np.ndarray, covariates: np.ndarray) -> np.ndarray:
    """What the plates and the ``covariates`` leave of ``values``. A missing value is its plate's mean."""
    values = np.nan_to_num(centred(values, plates))
    basis = basis_of(covariates, plates)
    return values - basis @ (basis.T @ values)


def basis_of(covariates: np.ndarray, plates: np.ndarray) -> np.ndarray:
    """Orthonormal columns that span the ``covariates`` within plates."""
    if not covariates.size:
        return covariates[:, :0]
    left, sizes, _ = np.linalg.svd(centred(covariates, plates), full_matrices=False)
    return left[:, sizes > 1e-8]
