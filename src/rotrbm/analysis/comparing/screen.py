"""What a screen's controls give: plates on one scale, and dose curves that start at the controls."""

import pandas as pd

from .contrasts import Contrast, Profiles
from .curves import Curve, fit_curve
from .replicates import Replicates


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
    """The curve of each group and measure, through the group's wells and its plates' negative controls."""
    doses = replicates.table["dose"].to_numpy()
    return {
        (contrast.group, str(name)): fit_curve(doses[contrast.rows], values.to_numpy()[contrast.rows])
        for contrast in contrasts
        if contrast.is_trend
        for name, values in measures.items()
    }
