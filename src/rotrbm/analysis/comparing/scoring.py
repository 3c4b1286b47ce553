"""How far each image and each well has moved from the negative control towards the positive."""

from dataclasses import dataclass, replace
from typing import NamedTuple

import numpy as np
import pandas as pd
from scipy.linalg import solve
from scipy.special import expit
from sklearn.utils import gen_batches

from ..._errors import InputError
from ..._messages import option
from ...images import Sliceable
from .failures import agreeing_signs, find_failures
from .ratios import WithRatios
from .replicates import Replicates

ROWS_AT_ONCE = 4096
_MOST_FOLDS = 10
_MOST_CONTROL_IMAGES = 20_000
#: A share of fewer images than this takes too few values to be a score.
_LEAST_IMAGES_FOR_SHARE = 10


@dataclass(frozen=True, eq=False)
class Scorer:
    """All that a comparison learns from its controls. With it, a later plate is scored without any fit.

    Attributes
    ----------
    negative, spread : ndarray of shape (n_features,)
        The mean of the negative control's images, and their standard deviation about their plates' means.
        The distance of a profile is measured in units of ``spread``.
    shift : ndarray of shape (n_features + n_ratios,), or None without a positive control
        The positive control's mean less the negative's.
    direction : ndarray of shape (n_features + n_ratios,), or None without a positive control
        Fisher's discriminant, in log odds for a unit of each feature.
    window : float
        The positive control's mean `likeness` less the negative's, which is a score of 1.
    by_share : bool
        Whether wells have enough images for the `likeness` to be a probability. Otherwise it is linear.
    """

    negative: np.ndarray
    spread: np.ndarray
    shift: np.ndarray | None = None
    direction: np.ndarray | None = None
    window: float = 1.0
    by_share: bool = True

    def odds(self, features: np.ndarray, origins: np.ndarray) -> np.ndarray:
        """Each image's log odds of being positive, in units of those between the two controls.

        ``origins`` are the mean features of its own plate's negative controls.
        """
        assert self.shift is not None and self.direction is not None
        return (features @ self.direction - (origins + self.shift / 2) @ self.direction) / self._distance

    def likeness(self, odds: np.ndarray) -> np.ndarray:
        """How much images with these `odds` are like the positive control's."""
        return _likeness(odds, self._distance, self.by_share)

    @property
    def n_ratios(self) -> int:
        return 0 if self.direction is None else len(self.direction) - len(self.negative)

    @property
    def _distance(self) -> float:
        assert self.shift is not None and self.direction is not None
        return max(float(self.shift @ self.direction), 1e-12)


class Scored(NamedTuple):
    """What the controls give. ``replicates`` know which plates have failed."""

    replicates: Replicates
    scorer: Scorer
    #: Each image's score, if there is a discriminant. On a failed plate it is on the other plates' scale.
    scores: np.ndarray | None = None
    #: Each image's log odds, in units of those between the two controls.
    odds: np.ndarray | None = None


def score_images(
    replicates: Replicates,
    means: np.ndarray,
    features: Sliceable,
    rng: np.random.Generator,
    scorer: Scorer | None = None,
    ratios: np.ndarray | None = None,
) -> Scored:
    """Score each image, with a given ``scorer`` or with fits to the controls. A well's score is their mean.

    With hundreds of features, any direction that is fitted to a few wells separates them. So the wells are
    dealt into folds, and each is scored by a fit to the control wells of the other folds.

    Parameters
    ----------
    means : ndarray of shape (wells, n_features)
    features : array of shape (images, n_features)
        They may be on disk, and are read in parts.
    ratios : ndarray of shape (images, n_ratios), optional
        What `log_ratios` gives. Only the discriminant sees them.
    """
    n_features = means.shape[1]
    n_ratios = 0 if ratios is None else ratios.shape[1]
    if scorer is not None:
        _check_suits(scorer, n_features, n_ratios)
        n_ratios = scorer.n_ratios
    if ratios is not None and n_ratios:
        means = np.hstack([means, replicates.mean(pd.DataFrame(ratios))])
        features = WithRatios(features, ratios)
    if scorer is not None:
        return _with_scorer(replicates, means, features, scorer)
    scored = _with_fits(replicates, means, features, rng)
    own = scored.scorer
    return scored._replace(
        scorer=replace(own, negative=own.negative[:n_features], spread=own.spread[:n_features])
    )


def _with_fits(
    replicates: Replicates, means: np.ndarray, features: Sliceable, rng: np.random.Generator
) -> Scored:
    controls = _Controls(replicates, means, features, rng)
    if replicates.positive is None:
        return Scored(replicates, controls.baseline())

    # A swapped plate would cancel the others' shift, so at first each plate counts the way that agrees.
    signs = agreeing_signs(replicates, means / controls.baseline().spread)
    likeness, odds = controls.held_out(signs)
    replicates = replicates.with_failures(find_failures(replicates, _of_wells(replicates, likeness)))
    if not np.array_equal(signs, replicates.is_used):
        signs = replicates.is_used.astype(int)
        likeness, odds = controls.held_out(signs)
    zeros, windows, window = _scale(replicates, _of_wells(replicates, likeness))
    fit = controls.fit(signs, None)
    scorer = replace(controls.baseline(replicates.is_used), shift=fit.shift, direction=fit.direction)
    scorer = replace(scorer, window=window, by_share=controls.by_share)
    return Scored(replicates, scorer, _scaled(replicates, likeness, zeros, windows), odds)


def _check_suits(scorer: Scorer, n_features: int, n_ratios: int) -> None:
    if len(scorer.negative) != n_features:
        raise InputError(
            f"The scorer was made from {len(scorer.negative):,} features, and the model gives "
            f"{n_features:,}; give the model that it was made with."
        )
    if scorer.n_ratios not in (0, n_ratios):
        raise InputError(
            "The assay scores nuclei with their cytoplasm, and these images have none; give whole fields "
            f"with their nuclei, and {option('nuclei', True)}."
        )


def _with_scorer(replicates: Replicates, means: np.ndarray, features: Sliceable, scorer: Scorer) -> Scored:
    if scorer.direction is None:
        if replicates.positive is not None:
            raise InputError(
                f"The assay was made without a positive control; leave out {option('positive')}."
            )
        return Scored(replicates, scorer)
    blocks = replicates.blocks
    origins = _block_means(means, blocks, replicates.is_negative)
    of_image = blocks[replicates.of_image]
    parts = gen_batches(len(of_image), ROWS_AT_ONCE)
    odds = np.concatenate([scorer.odds(features[part], origins[of_image[part]]) for part in parts])
    likeness = scorer.likeness(odds)
    wells = _of_wells(replicates, likeness)
    replicates = replicates.with_failures(find_failures(replicates, wells, scorer.window))
    zeros, _, _ = _scale(replicates, wells)
    return Scored(
        replicates, scorer, _scaled(replicates, likeness, zeros, np.full(len(zeros), scorer.window)), odds
    )


class _Fit(NamedTuple):
    """An image's log odds of being positive are ``features @ direction - thresholds[block]``."""

    direction: np.ndarray
    thresholds: np.ndarray
    shift: np.ndarray


class _Controls:
    """A sample of the control wells' images, in folds."""

    def __init__(
        self, replicates: Replicates, means: np.ndarray, features: Sliceable, rng: np.random.Generator
    ) -> None:
        self.replicates = replicates
        self.blocks = replicates.blocks
        self.means = means
        self.features = features
        counts = replicates.counts
        self.is_negative = replicates.is_negative & (counts > 0)
        self.is_positive = replicates.is_positive & (counts > 0)
        is_control = self.is_negative | self.is_positive
        self.by_share = bool(np.median(counts[is_control]) >= _LEAST_IMAGES_FOR_SHARE)
        self.n_folds = min(max(self.is_negative.sum(), self.is_positive.sum()), _MOST_FOLDS)
        self.folds = np.arange(len(counts)) % self.n_folds
        for is_own in (self.is_negative, self.is_positive):
            wells = np.flatnonzero(is_own)
            self.folds[wells[np.argsort(self.blocks[wells], kind="stable")]] = (
                np.arange(len(wells)) % self.n_folds
            )

        rows = np.flatnonzero(np.isin(replicates.of_image, np.flatnonzero(is_control)))
        rows = np.sort(rng.permutation(rows)[:_MOST_CONTROL_IMAGES])
        self.owners = replicates.of_image[rows]
        self.residuals = features[rows] - means[self.owners].astype(np.float32)
        self.sampled = np.bincount(self.owners, minlength=len(counts))
        self.scatter = self.residuals.T @ self.residuals if replicates.positive is not None else None

    def baseline(self, is_used: np.ndarray | bool = True) -> Scorer:
        """What the negative controls alone give."""
        is_negative = self.is_negative & is_used
        origins = _block_means(self.means, self.blocks, is_negative)
        own = is_negative[self.owners]
        of_wells = (self.means - origins[self.blocks]).astype(np.float32)
        deviations = self.residuals[own] + of_wells[self.owners[own]]
        spread = np.sqrt(np.mean(np.square(deviations), axis=0, dtype=float))
        # A feature that the controls lack, as a rare part's is, must not outweigh all others.
        least = spread.mean() / 10 or 1.0
        return Scorer(self.means[is_negative].mean(axis=0), np.maximum(spread, least))

    def fit(self, signs: np.ndarray, fold: int | None) -> _Fit:
        """Fisher's discriminant between the controls' images, each against its own block's negatives.

        A well with the sign -1 counts as the other control. One with 0, or in the ``fold``, is left out.
        """
        assert self.scatter is not None
        is_negative = np.where(signs < 0, self.is_positive, self.is_negative)
        is_positive = np.where(signs < 0, self.is_negative, self.is_positive)
        weights = np.where((self.folds == fold) | (signs == 0), 0, self.sampled)
        if not ((weights * is_negative).any() and (weights * is_positive).any()):
            weights = np.where(self.folds == fold, 0, self.sampled)  # the failed plates are all that is left
        used = weights > 0
        left_out = self.residuals[~used[self.owners]]
        within = (self.scatter - left_out.T @ left_out).astype(float)

        # A block with no other negative than the fold's still knows its own level best.
        has_others = np.isin(self.blocks, self.blocks[is_negative & used])
        origins = _block_means(self.means, self.blocks, is_negative & (used | ~has_others))
        centred = self.means - origins[self.blocks]
        shifts = _block_means(centred, self.blocks, is_positive & used)
        between = (centred - is_positive[:, None] * shifts[self.blocks])[used]
        covariance = (within + between.T * weights[used] @ between) / weights.sum()
        shift = shifts.mean(axis=0)
        direction = solve(_shrunk(covariance, weights.sum()), shift, assume_a="sym")
        return _Fit(direction, (origins + shifts / 2) @ direction, shift)

    def held_out(self, signs: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """Each image's likeness to the positive control and its odds, by a fit that left its well out."""
        fits = [self.fit(signs, fold) for fold in range(self.n_folds)]
        directions = np.array([fit.direction for fit in fits])
        owners = self.replicates.of_image
        folds = self.folds[owners]
        odds = -np.array([fit.thresholds for fit in fits])[folds, self.blocks[owners]]
        for part in gen_batches(len(owners), ROWS_AT_ONCE):
            of_each_fold = self.features[part] @ directions.T
            odds[part] += of_each_fold[np.arange(len(of_each_fold)), folds[part]]
        distances = np.array([max(fit.shift @ fit.direction, 1e-12) for fit in fits])[folds]
        return _likeness(odds / distances, distances, self.by_share), odds / distances


def _likeness(odds: np.ndarray, distance: np.ndarray | float, by_share: bool) -> np.ndarray:
    """``distance`` is how far apart the two controls' mean log odds are."""
    return expit(odds * distance) if by_share else 0.5 + odds


def _block_means(values: np.ndarray, blocks: np.ndarray, wanted: np.ndarray) -> np.ndarray:
    """A block that has none of the ``wanted`` wells takes the mean of the others'."""
    known = pd.DataFrame(values[wanted]).groupby(blocks[wanted]).mean()
    of_blocks = known.reindex(range(blocks.max() + 1)).to_numpy()
    return np.where(np.isnan(of_blocks), known.mean().to_numpy(), of_blocks)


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


def _of_wells(replicates: Replicates, values: np.ndarray) -> np.ndarray:
    return replicates.mean(pd.DataFrame(values))[0].to_numpy()


def _scale(replicates: Replicates, wells: np.ndarray) -> tuple[np.ndarray, np.ndarray, float]:
    """Each well's likeness at a score of 0, the likeness that a score of 1 adds, and the usual such window.

    A block takes the usual window if its positive controls are missing, have failed, or hardly respond, as
    those of a resistant cell line do. Controls that are not apart at all leave the likeness as it is.
    """
    blocks = replicates.blocks
    zeros = _block_means(wells, blocks, replicates.is_negative)[blocks, 0]
    above = pd.Series(wells - zeros).where(replicates.is_positive & replicates.is_used)
    usual = float(above.mean()) if above.mean() > 0 else 1.0
    windows = above.groupby(blocks).transform("mean").to_numpy()
    return zeros, np.where(windows > usual / 4, windows, usual), usual


def _scaled(
    replicates: Replicates, likeness: np.ndarray, zeros: np.ndarray, windows: np.ndarray
) -> np.ndarray:
    owners = replicates.of_image
    return np.where(owners >= 0, (likeness - zeros[owners]) / windows[owners], np.nan)
