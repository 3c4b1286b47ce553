"""The assay's Z′ (Zhang, Chung and Oldenburg 1999), with an interval."""

import numpy as np
import pandas as pd

from .replicates import Replicates

_DRAWS = 2_000
_ENDS = (0.025, 0.975)


def z_primes(replicates: Replicates, measures: pd.DataFrame, with_failed: bool = False) -> pd.DataFrame:
    """The ``z_prime`` of each measure, the score's first and then the best, with ``low`` and ``high`` ends.

    It is a property of one plate, so several plates give their median, and a column each. If no plate has
    two wells of each control, all the plates' normalised wells count as one plate. Controls that are equal,
    or that lie the other way round than on the plates that passed, have a Z′ of −∞.

    The 95% interval is a generalised one (Weerahandi 1993): it draws the means and the variances that could
    have given the wells, if those scatter normally.
    """
    table = replicates.table.reset_index(drop=True).assign(block=replicates.blocks)
    is_counted = replicates.is_used | with_failed
    controls = table[(table["role"] != "") & is_counted]
    sizes = pd.crosstab(controls["block"], controls["role"]).reindex(columns=["negative", "positive"])
    complete = sizes.index[sizes.fillna(0).min(axis=1) > 1]
    parts = [controls[controls["block"] == block] for block in complete] or [controls]
    negative, positive = (
        measures[is_own & replicates.is_used].mean()
        for is_own in (replicates.is_negative, replicates.is_positive)
    )
    signs = np.sign(positive - negative)

    rng = np.random.default_rng(0)
    each = {}
    draws = []
    for part in parts:
        sides = [measures.loc[part.index[part["role"] == role]] for role in ("negative", "positive")]
        has_failed = not replicates.is_used[part.index].any()
        name = " / ".join(filter(None, part[["plate", "stratum"]].iloc[0]))
        values = _z_prime(sides, signs.to_numpy() if has_failed else None, rng)
        each[f"z_prime_{name}"] = values[0]
        draws.append(values[1:])
    plates = pd.DataFrame(each, measures.columns)
    quality = pd.DataFrame({"z_prime": plates.median(axis=1)})
    if len(parts) > 1:
        quality = quality.join(plates)
    of_all = pd.DataFrame(np.reshape(draws, (len(parts), -1))).median().to_numpy().reshape(_DRAWS, -1)
    quality["low"], quality["high"] = np.quantile(of_all, _ENDS, axis=0, method="nearest")
    # Wells can agree by luck, so the interval may lie wholly under the estimate, but it should not seem to.
    quality["high"] = quality[["high", "z_prime"]].max(axis=1)
    others = quality.drop("score").sort_values("z_prime", ascending=False, kind="stable").index
    return quality.loc[["score", *others]].rename_axis("measure")


def _z_prime(sides: list[pd.DataFrame], signs: np.ndarray | None, rng: np.random.Generator) -> np.ndarray:
    """A row with each measure's Z′ between two ``sides``, and under it the draws of the interval."""
    means = []
    scatter = 0.0
    for side in sides:
        count = side.count().to_numpy().clip(2)
        ratios = np.sqrt((count - 1) / rng.chisquare(count - 1, (_DRAWS, len(count))))
        deviations = side.std().to_numpy() * np.vstack([np.ones(len(count)), ratios])
        errors = np.vstack([np.zeros(len(count)), rng.normal(size=ratios.shape)]) / np.sqrt(count)
        means.append(side.mean().to_numpy() + errors * deviations)
        scatter = scatter + deviations
    window = means[1] - means[0]
    window = window * (np.sign(window[0]) if signs is None else signs)
    is_apart = window > 1e-12 * np.abs(means[0])
    values = np.where(is_apart, 1 - 3 * scatter / np.where(is_apart, window, 1), -np.inf)
    return np.where(np.isnan(scatter), np.nan, values)
