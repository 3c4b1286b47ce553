"""All that follows from the replicates' profiles."""

import numpy as np
import pandas as pd

from .contrasts import LEVEL, Contrast
from .crowding import COUNT, Crowding
from .hits import Noise, call_hits
from .position import Position
from .quality import z_primes
from .replicates import Profiles, Replicates
from .statistics.curves import FLAT, FLAT_LEVEL, Curve, fit_curve
from .testing import Nuisances, find_contrasts, overall
from .verdict import Verdict

_SHARES = ("cluster_", "class_")
#: Position is not suspected of so much of the positive control's effect, or of this factor in a measurement.
_LARGE_SCORE = 0.5
_LARGE_FACTOR = 2.0


def judge(
    replicates: Replicates,
    raw: Profiles,
    seed: int = 0,
    noise: Noise | None = None,
    crowding: Crowding | None = None,
) -> tuple[Verdict, Profiles]:
    """The verdict, and the profiles once they are normalised and corrected for position."""
    shares = [name for name in raw.measures if name.startswith(_SHARES)]
    normalised = normalise(replicates, raw, shares)
    position = Position(replicates, normalised)
    profiles = position.corrected(normalised)
    contrasts = find_contrasts(replicates, raw, profiles, seed, Nuisances(position, crowding))
    whole = overall(replicates, position.corrected(raw), profiles, contrasts, seed)
    curves = dose_curves(replicates, profiles.measures, contrasts)

    quality = with_failed = hits = None
    if replicates.positive is not None:  # a fit to the controls' positions would flatter their Z′
        quality = z_primes(replicates, normalised.measures)
        if not replicates.is_used.all():
            with_failed = z_primes(replicates, normalised.measures, with_failed=True)
    is_hit = np.zeros(len(replicates.table), bool)
    if replicates.control is not None:
        uncrowded = profiles if crowding is None else crowding.of_wells(replicates, profiles)
        hits = call_hits(replicates, uncrowded, noise or Noise(), position)
        is_hit = hits["hit"].to_numpy()
    confounded = tuple(one.group for one in contrasts if _is_confounded(one, position, profiles, is_hit))
    verdict = Verdict(
        replicates, contrasts, whole, curves, quality, with_failed, hits, position.kinds, confounded
    )
    return verdict, profiles


def _is_confounded(contrast: Contrast, position: Position, profiles: Profiles, is_hit: np.ndarray) -> bool:
    """Whether a group has a finding that its place on the plate could give as well."""
    replicates = position.replicates
    own, reference = contrast.sides
    has_finding = contrast.p < LEVEL if contrast.floor < LEVEL else is_hit[own].any()
    if not has_finding or replicates.is_positive[own].any() or _is_beyond_position(contrast):
        return False
    if contrast.found or "score" in profiles.measures:
        values = profiles.measures[contrast.found[0].measure if contrast.found else "score"].to_numpy()
    else:
        own_mean, reference_mean = (np.nanmean(profiles.features[side], axis=0) for side in contrast.sides)
        values = profiles.features @ (own_mean - reference_mean)
    # Another cell line has a level of its own.
    zeros = pd.Series(values).where(replicates.is_negative).groupby(replicates.strata).transform("mean")
    values = values - zeros.fillna(0).to_numpy()
    values = values - np.nanmean(values[reference])
    return position.is_confounded(own, reference, values / (np.nanmean(values[own]) or np.nan))


def _is_beyond_position(contrast: Contrast) -> bool:
    """Whether the cells have changed by more than evaporation or uneven heat and light change them."""
    for one in contrast.measures:
        if one.measure == "score":
            if one.mean - one.reference_mean > _LARGE_SCORE:
                return True
        elif one.found and not one.measure.startswith((*_SHARES, COUNT)):
            smaller, larger = sorted([one.mean, one.reference_mean])
            if 0 < _LARGE_FACTOR * smaller < larger:
                return True
    return False


def normalise(replicates: Replicates, profiles: Profiles, shares: list[str]) -> Profiles:
    """Bring each plate's controls to the mean of all controls of their stratum.

    Sizes, intensities and counts are scaled, as a longer exposure or a denser seeding scales them. Features,
    ``shares`` and what can be negative are shifted.
    """
    if replicates.control is None or not replicates.plates.any():
        return profiles
    is_control = replicates.is_negative

    def control_means(values: pd.DataFrame) -> tuple[pd.DataFrame, pd.DataFrame]:
        """For each replicate, the mean of its own controls, and that of its stratum's."""
        own = values[is_control].groupby(replicates.blocks[is_control]).mean().reindex(replicates.blocks)
        usable = is_control & replicates.is_used
        common = values[usable].groupby(replicates.strata[usable]).mean().reindex(replicates.strata)
        own = own.set_axis(values.index)
        return own, common.set_axis(values.index).fillna(own)

    measures = profiles.measures
    own, common = control_means(measures)
    is_scaled = (measures.min() >= 0) & (own.min() > 0) & ~measures.columns.isin(["score", *shares])
    result = measures - own + common
    result.loc[:, is_scaled] = (measures / own * common).loc[:, is_scaled]
    own, common = control_means(pd.DataFrame(profiles.features))
    return Profiles(result, profiles.features - own.to_numpy() + common.to_numpy())


def dose_curves(
    replicates: Replicates, measures: pd.DataFrame, contrasts: list[Contrast]
) -> dict[tuple[str, str], Curve]:
    """The curve of each group and measure, through the group's wells and its plates' negative controls.

    Where the tests have found no effect, a curve must be clear even among all measures and groups. Where
    they have put a finding down to position or crowding, there is none.
    """
    doses = replicates.table["dose"].to_numpy()
    series = [contrast for contrast in contrasts if contrast.is_trend]
    curves = {}
    for contrast in series:
        is_denied = contrast.floor < LEVEL <= contrast.p
        level = FLAT_LEVEL / (len(series) * measures.shape[1]) if is_denied else FLAT_LEVEL
        for name, values in measures.items():
            if name in contrast.crowded:
                curve = Curve(note="crowding may explain the change")
            elif is_denied and contrast.position:
                curve = Curve(note=FLAT)
            else:
                curve = fit_curve(doses[contrast.rows], values.to_numpy()[contrast.rows], level)
            curves[contrast.group, str(name)] = curve
    return curves
