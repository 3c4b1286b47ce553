"""What a screen's controls give: plates on one scale, a score for each well, and the assay's Z′."""

from typing import NamedTuple

import numpy as np
import pandas as pd
from scipy.special import expit
from sklearn.utils import gen_batches

from ...images import Sliceable
from .contrasts import Contrast, Profiles
from .curves import Curve, fit_curve
from .replicates import Replicates

ROWS_AT_ONCE = 4096
_MOST_FOLDS = 10
_MOST_CONTROL_IMAGES = 20_000
#: A share of fewer images than this takes too few values to be a score.
_LEAST_IMAGES_FOR_SHARE = 10


def normalise(replicates: Replicates, profiles: Profiles, shares: list[str]) -> Profiles:
    """Bring each plate's controls to the mean of all controls.

    Sizes, intensities and counts are scaled, as a longer exposure or a denser seeding scales them. Features,
    ``shares`` and what can be negative are shifted.
    """
    plates = replicates.plates
    if replicates.control is None or not plates.any():
        return profiles
    is_control = replicates.groups == replicates.control

    def control_means(values: pd.DataFrame) -> tuple[pd.DataFrame, pd.Series]:
        controls = values[is_control]
        return controls.groupby(plates[is_control]).mean().loc[plates].set_axis(values.index), controls.mean()

    measures = profiles.measures
    own, common = control_means(measures)
    is_scaled = (measures.min() >= 0) & (own.min() > 0) & ~measures.columns.isin(["score", *shares])
    result = measures - own + common
    result.loc[:, is_scaled] = (measures / own * common).loc[:, is_scaled]
    own, common = control_means(pd.DataFrame(profiles.features))
    return Profiles(result, profiles.features - own.to_numpy() + common.to_numpy())


class _Discriminant(NamedTuple):
    """An image's log odds of being positive are ``features @ direction - thresholds[plate]``."""

    direction: np.ndarray
    thresholds: np.ndarray
    #: How far apart the two controls' mean log odds are.
    window: float


def scores(
    replicates: Replicates, means: np.ndarray, features: Sliceable, rng: np.random.Generator
) -> np.ndarray:
    """Each well's score: the share of its images that look like the positive control's, scaled by its plate.

    With hundreds of features, any direction that is fitted to a few wells separates them. So the wells are
    dealt into folds, and each is scored by a fit to the control wells of the other folds.

    Parameters
    ----------
    means : ndarray of shape (wells, n_features)
    features : array of shape (images, n_features)
        They may be on disk, and are read in parts.
    """
    counts = replicates.table["images"].to_numpy()
    is_negative = (replicates.groups == replicates.control) & (counts > 0)
    is_positive = (replicates.groups == replicates.positive) & (counts > 0)
    n_folds = min(max(is_negative.sum(), is_positive.sum()), _MOST_FOLDS)
    folds = np.arange(len(counts)) % n_folds
    for is_control in (is_negative, is_positive):
        wells = np.flatnonzero(is_control)
        folds[wells[np.argsort(replicates.plates[wells], kind="stable")]] = np.arange(len(wells)) % n_folds

    owners = replicates.of_image
    rows = np.flatnonzero(np.isin(owners, np.flatnonzero(is_negative | is_positive)))
    rows = np.sort(rng.permutation(rows)[:_MOST_CONTROL_IMAGES])
    residuals = features[rows] - means[owners[rows]].astype(np.float32)
    sampled = np.bincount(owners[rows], minlength=len(counts))
    scatter = residuals.T @ residuals
    fits = []
    for fold in range(n_folds):
        left_out = residuals[folds[owners[rows]] == fold]
        weights = np.where(folds == fold, 0, sampled)
        within = (scatter - left_out.T @ left_out).astype(float)
        fits.append(_fit(means, replicates.plates, is_negative, is_positive, weights, within))

    directions = np.array([fit.direction for fit in fits])
    thresholds = np.array([fit.thresholds for fit in fits])[folds, replicates.plates]
    odds = np.empty(len(owners))
    for part in gen_batches(len(owners), ROWS_AT_ONCE):
        of_each_fold = features[part] @ directions.T
        odds[part] = (
            of_each_fold[np.arange(len(of_each_fold)), folds[owners[part]]] - thresholds[owners[part]]
        )
    if np.median(counts[is_negative | is_positive]) >= _LEAST_IMAGES_FOR_SHARE:
        likeness = expit(odds)
    else:
        likeness = 0.5 + odds / np.array([fit.window for fit in fits])[folds[owners]]
    raw = replicates.mean(pd.DataFrame(likeness))[0]
    return _scaled(raw, replicates.plates, is_negative, is_positive)


def _fit(
    means: np.ndarray,
    plates: np.ndarray,
    is_negative: np.ndarray,
    is_positive: np.ndarray,
    weights: np.ndarray,
    within: np.ndarray,
) -> _Discriminant:
    """Fisher's discriminant between the control wells' images, each against its own plate's negatives.

    ``weights`` are the numbers of images that each well gives to this fit, and ``within`` is their scatter
    about their own wells' means.
    """

    def plate_means(values: np.ndarray, wanted: np.ndarray) -> np.ndarray:
        """A plate that has none of the ``wanted`` wells in this fit takes the mean of the others'."""
        wanted = wanted & (weights > 0)
        known = pd.DataFrame(values[wanted]).groupby(plates[wanted]).mean()
        of_plates = known.reindex(range(plates.max() + 1)).to_numpy()
        return np.where(np.isnan(of_plates), known.mean().to_numpy(), of_plates)

    origins = plate_means(means, is_negative)
    centred = means - origins[plates]
    shifts = plate_means(centred, is_positive)
    used = weights > 0
    between = (centred - is_positive[:, None] * shifts[plates])[used]
    covariance = (within + between.T * weights[used] @ between) / weights.sum()
    shift = shifts.mean(axis=0)
    direction = np.linalg.solve(_shrunk(covariance, weights.sum()), shift)
    return _Discriminant(direction, (origins + shifts / 2) @ direction, max(float(shift @ direction), 1e-12))


def _shrunk(covariance: np.ndarray, count: int) -> np.ndarray:
    """The oracle approximating shrinkage of Chen, Wiesel, Eldar and Hero (2010), from ``count`` samples."""
    size = len(covariance)
    variance = np.trace(covariance) / size
    if variance < 1e-12:
        return np.eye(size)
    mean_square = np.mean(covariance**2)
    excess = max(mean_square - variance**2 / size, 1e-12 * variance**2)
    share = min((mean_square + variance**2) / ((count + 1) * excess), 1)
    return (1 - share) * covariance + share * variance * np.eye(size)


def _scaled(
    raw: pd.Series, plates: np.ndarray, is_negative: np.ndarray, is_positive: np.ndarray
) -> np.ndarray:
    """On each plate, the negative control's mean becomes 0 and the positive's 1, if it is the higher."""
    above = raw - raw.where(is_negative).groupby(plates).transform("mean")
    window = above.where(is_positive).groupby(plates).transform("mean").fillna(above[is_positive].mean())
    return (above / window.where(window > 0, 1)).to_numpy()


def z_primes(replicates: Replicates, measures: pd.DataFrame) -> pd.DataFrame:
    """The Z′ of each measure (Zhang, Chung and Oldenburg 1999), the score's first and then the best.

    It is a property of one plate, so several plates give their median, and a column each. If no plate has
    two wells of each control, all the plates' normalised wells count as one plate.
    """
    controls = [measures[replicates.groups == name] for name in (replicates.control, replicates.positive)]

    def z_prime(negative: pd.DataFrame, positive: pd.DataFrame) -> pd.Series:
        return 1 - 3 * (negative.std() + positive.std()) / (positive.mean() - negative.mean()).abs()

    plates = replicates.table["plate"].to_numpy()
    each = pd.DataFrame(
        {
            plate: z_prime(*(side[plates[side.index] == plate] for side in controls))
            for plate in pd.unique(plates)
        }
    )
    table = pd.DataFrame({"z_prime": each.median(axis=1).fillna(z_prime(*controls))})
    if each.shape[1] > 1:
        table = table.join(each.add_prefix("z_prime_"))
    others = table.drop("score").sort_values("z_prime", ascending=False, kind="stable").index
    return table.loc[["score", *others]].rename_axis("measure")


def dose_curves(
    replicates: Replicates, measures: pd.DataFrame, contrasts: list[Contrast]
) -> dict[tuple[str, str], Curve]:
    """The curve of each group and measure, through the group's wells and its plates' negative controls."""
    doses = replicates.table["dose"].to_numpy()
    return {
        (contrast.group, str(name)): fit_curve(doses[contrast.rows], values.to_numpy()[contrast.rows])
        for contrast in contrasts
        if contrast.is_trend
        for name, values in measures.items()
    }
