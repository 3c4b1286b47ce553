"""Each well's robust z against its plate's negative controls, and the hits among them.

A normal distribution would call far too many hits: a few controls give only a rough scale, and wells have
heavy tails. So a well's p averages over all the skewed Student's distributions that the plate allows, by
Bayes's rule. Benjamini and Hochberg's procedure then holds the false discovery rate.
"""

from typing import NamedTuple

import numpy as np
import pandas as pd
from scipy.special import logsumexp, ndtr, softmax, stdtr
from scipy.stats import false_discovery_control, t

from .contrasts import LEVEL
from .position import Position
from .replicates import LEAST_CONTROLS, Profiles, Replicates

#: The standard deviation of a normal distribution whose median absolute deviation is 1.
_MAD = 1.4826
#: How many controls the scatter of all plates counts for, beside a plate's own.
_PRIOR_CONTROLS = 10
#: The distributions of an inert well's z: centres, widths, how much wider the upper half is, and tails.
_CENTRES = np.linspace(-1.5, 1.5, 11)
_WIDTHS = np.geomspace(0.4, 12, 24)
_SKEWS = np.array([1, 1.5, 2.2])
_DEGREES = np.array([2, 3, 5, 10, 40])
#: The shares of active wells that are tried, and the range over which their log z is spread evenly.
_ACTIVE_SHARES = np.array([0, 0.02, 0.1, 0.3, 0.7])
_ACTIVE_RANGE = (2.5, 250)
_STEPS_PER_LOG = 12
#: Distances are skewed. This power of them is less so.
_POWER = 0.5


class Noise(NamedTuple):
    """What the images say beyond the profiles. The more they differ, the noisier is a well of few."""

    #: With a score: each image's, and its log odds.
    scores: np.ndarray | None = None
    odds: np.ndarray | None = None
    #: Without one: the unit of each feature, and the total variance of each well's images in these units.
    spread: np.ndarray | float = 1.0
    variances: np.ndarray | float = 0.0


def call_hits(replicates: Replicates, profiles: Profiles, noise: Noise, position: Position) -> pd.DataFrame:
    """Each well's ``z``, whether it is a ``hit``, its ``rank`` by z, and its ``q``.

    ``q`` is the lowest false discovery rate at which it would be a hit. Controls have no rank and no q.
    ``profiles`` have been corrected for ``position``.
    """
    is_known = (replicates.counts > 0) & replicates.is_used
    is_control = replicates.is_negative & is_known
    is_tested = (replicates.table["role"] == "").to_numpy() & is_known
    table = pd.DataFrame({"z": np.nan, "hit": False, "rank": np.nan, "q": np.nan}, range(len(is_known)))
    blocks = replicates.blocks
    n_controls = np.bincount(blocks, is_control)[blocks]
    if (n_controls - 1).clip(0) @ (is_control / n_controls.clip(1)) < LEAST_CONTROLS - 1 - 1e-9:
        return table.astype({"rank": "Int64"})

    # A control has pulled the fit to the controls towards itself, and any other well bears that fit's error.
    leverage = position.leverage + 1 / n_controls.clip(1)
    inflation = np.where(is_control, 1 - leverage, 1 + leverage)
    inflation = np.where(is_known & (inflation > 1e-6), inflation, np.nan)
    wells = _Wells(replicates, blocks, is_control, np.sqrt(inflation))
    if "score" in profiles.measures:
        scores = np.where(is_known, profiles.measures["score"], np.nan)
        z, comparable, least_p = _by_score(wells, scores, noise, position)
    else:
        z, comparable, least_p = _by_distance(wells, profiles.features, noise)
    table["z"] = z
    is_tested &= np.isfinite(comparable)
    table["rank"] = table["z"].where(is_tested).rank(method="first", ascending=False)
    if is_tested.any() and not replicates.all_failed:
        p = _upper_tails(comparable[is_control & np.isfinite(comparable)], comparable[is_tested])
        table.loc[is_tested, "q"] = false_discovery_control(np.maximum(p, least_p[is_tested]).clip(0, 1))
    return table.assign(hit=table["q"] <= LEVEL).astype({"rank": "Int64"})


class _Wells(NamedTuple):
    replicates: Replicates
    blocks: np.ndarray
    is_control: np.ndarray
    #: How much the fit to the controls widens each well's deviation from them.
    inflation: np.ndarray

    @property
    def usual_count(self) -> float:
        return float(np.median(self.replicates.counts[self.is_control]))

    @property
    def counts(self) -> np.ndarray:
        """A well of more images than the controls have is not taken to be steadier than they are."""
        return self.replicates.counts.clip(1, self.usual_count)

    def deviations(self, values: np.ndarray) -> np.ndarray:
        """The ``values`` of the controls' images, each less its well's mean."""
        owners = self.replicates.of_image
        own = (owners >= 0) & self.is_control[owners]
        return values[own] - pd.Series(values[own]).groupby(owners[own]).transform("mean").to_numpy()

    def z(self, values: np.ndarray, of_images: float = 0.0) -> np.ndarray:
        """``of_images`` is the variance among one well's images, which adds to that of wells with few."""
        centres, scales = _centre_and_scale(values, self.blocks, self.is_control)
        of_wells = (scales**2 - of_images / self.usual_count).clip(0)
        return (values - centres) / np.sqrt(of_wells + of_images / self.counts)


def _centre_and_scale(
    values: np.ndarray, blocks: np.ndarray, is_control: np.ndarray
) -> tuple[np.ndarray, np.ndarray]:
    """For each well, its block's controls' median, and their scatter by the median absolute deviation.

    A few controls may agree by luck, so no block is taken to scatter less than all do together.
    """
    controls = pd.Series(values).where(is_control)
    centres = controls.groupby(blocks).transform("median")
    sizes = controls.groupby(blocks).transform("count")
    # Croux and Rousseeuw's factor for small samples.
    deviations = (_MAD * (controls - centres).abs() * sizes / (sizes - 0.8)).where(sizes > 1)
    pooled = deviations.median() or deviations.mean()
    own = deviations.groupby(blocks).transform("median").fillna(pooled)
    variances = (sizes * own**2 + _PRIOR_CONTROLS * pooled**2) / (sizes + _PRIOR_CONTROLS)
    return centres.to_numpy(), np.sqrt(variances.to_numpy()).clip(max(pooled, 1e-9))


def _by_score(
    wells: _Wells, scores: np.ndarray, noise: Noise, position: Position
) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """Each well's z, a z whose tails can be learned, and a lower limit of its p.

    A share cannot fall far under the controls', so the wells below them say nothing of how far an inert well
    may rise. Their mean log odds can fall, and do say so.
    """
    if noise.scores is None or noise.odds is None or wells.usual_count < 2:
        z = wells.z(scores)
        return z, z / wells.inflation, np.zeros(len(z))
    odds = position.flattened(wells.replicates.mean(pd.DataFrame(noise.odds))[0].to_numpy())
    comparable = wells.z(odds, float(np.mean(wells.deviations(noise.odds) ** 2))) / wells.inflation
    # The next image may look positive, even if none of the controls' did.
    deviations = np.append(wells.deviations(noise.scores), 1.0)
    variance = float(np.mean(deviations**2))
    z = wells.z(scores, variance)

    # Chernoff's bound knows that one odd image in five is no rare event, as a z does not.
    tilts = np.geomspace(0.01, 10, 40) / np.sqrt(variance)
    sizes, edges = np.histogram(deviations, 1000)
    cumulants = logsumexp(np.outer(tilts, edges[:-1] + edges[1:]) / 2, b=sizes / sizes.sum(), axis=1)
    above = scores - _centre_and_scale(scores, wells.blocks, wells.is_control)[0]
    exponents = (cumulants - np.outer(above, tilts)).min(axis=1).clip(max=0)
    return z, comparable, np.maximum(np.exp(wells.replicates.counts * exponents), ndtr(-z / wells.inflation))


def _by_distance(
    wells: _Wells, features: np.ndarray, noise: Noise
) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """As `_by_score`, for each distance over that of an inert well with as many and as varied images."""
    blocks, is_control = wells.blocks, wells.is_control
    centres = pd.DataFrame(features[is_control]).groupby(blocks[is_control]).mean().reindex(blocks)
    distances = np.linalg.norm((features - centres.to_numpy()) / noise.spread, axis=1) / wells.inflation
    variances = np.broadcast_to(noise.variances, len(blocks))
    of_images = np.median(variances[is_control])
    of_wells = max(np.nanmedian(distances[is_control]) ** 2 - of_images / wells.usual_count, 0)
    ratios = distances / np.sqrt((of_wells + np.fmax(variances, of_images) / wells.counts).clip(1e-300))
    if wells.usual_count > 2:  # a lone image may be any piece of dirt
        ratios[wells.replicates.counts == 1] = np.nan
    return wells.z(ratios), wells.z(ratios**_POWER), np.zeros(len(blocks))


def _upper_tails(controls: np.ndarray, others: np.ndarray) -> np.ndarray:
    """For each of the ``others``, the chance that an inert well has a z as high.

    The controls are inert. So is an unknown share of the others, whose bulk shows the scatter and the tails
    of inert wells far better than a few controls do.
    """
    grid = np.meshgrid(_CENTRES, _WIDTHS, _SKEWS, _DEGREES, indexing="ij")
    centre, width, skew, degrees = (values.reshape(-1, 1) for values in grid)

    def densities(z: np.ndarray) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
        """``z`` on a grid, how often each value occurs, and its density under each distribution."""
        steps = np.round(_STEPS_PER_LOG * np.arcsinh(z.clip(-_ACTIVE_RANGE[1], _ACTIVE_RANGE[1])))
        steps, sizes = np.unique(steps, return_counts=True)
        z = np.sinh(steps / _STEPS_PER_LOG)
        standard = (z - centre) / np.where(z > centre, width * skew, width)
        heights = t.pdf(0, degrees) * 2 / (width * (1 + skew))
        return z, sizes, heights * (1 + standard**2 / degrees) ** (-(degrees + 1) / 2)

    _, sizes, inert = densities(controls)
    fits = np.log(inert) @ sizes
    z, sizes, inert = densities(others)
    low, high = _ACTIVE_RANGE
    active = (z > low) / (z.clip(low) * np.log(high / low))
    mixed = [np.log((1 - share) * inert + share * active) @ sizes for share in _ACTIVE_SHARES]
    weights = softmax(fits + logsumexp(mixed, axis=0))

    likely = np.argsort(-weights)[: np.searchsorted(np.cumsum(np.sort(weights)[::-1]), 1 - 1e-4) + 1]
    centre, width, skew, degrees = centre[likely], width[likely], skew[likely], degrees[likely]
    # The tail is smooth, so a few points of it serve any number of wells.
    points = np.linspace(0, np.arcsinh(max(others.max(), 1)), 40)
    standard = (np.sinh(points) - centre).clip(0) / (width * skew)
    tails = weights[likely] @ (stdtr(degrees, -standard) * 2 * skew / (1 + skew))
    p = np.exp(np.interp(np.arcsinh(others), points, np.log(tails.clip(1e-300))))
    return np.where(others > 0, p, 1.0)
