"""Whether a later plate's controls are still like those that its assay was made from.

Two plates always differ a little, so a change counts only if it is both large and beyond the wells' scatter.
"""

from collections.abc import Iterator
from typing import NamedTuple

import numpy as np
import pandas as pd
from scipy import stats

from ..._messages import some
from ..measuring.measurements import in_words
from .replicates import Profiles, Replicates
from .scoring import Scorer

#: The controls' mean profile may move so many times as far as one control well usually lies from it.
_MOST_SCATTERS = 2.0
#: It may always move by this many standard deviations of the cells, in the root mean square of the features.
_LEAST_DISTANCE = 0.25
#: A measurement may always move by this share of itself, and by so many deviations between wells.
_LEAST_CHANGE = 0.25
_LEAST_DEVIATIONS = 2.5
#: The positive control's score may always be this far from 1.
_LEAST_RESPONSE = 0.25
_LEVEL = 0.01
_MOST_NAMED = 3


class Controls(NamedTuple):
    """The negative control wells of an assay."""

    n_wells: int
    #: The mean square by which a well's features differ from its stratum's, in the cells' deviations.
    scatter: float
    measures: np.ndarray
    units: np.ndarray
    means: np.ndarray
    #: Between the wells of a stratum.
    variances: np.ndarray


def describe_controls(
    replicates: Replicates, raw: Profiles, scorer: Scorer, units: dict[str, str], among: np.ndarray
) -> Controls:
    """Those ``among`` the wells. ``units`` has the measurements, and none of the other measures."""
    wells = among & replicates.is_negative & (replicates.counts > 0)
    strata = replicates.strata[wells]
    freedom = max(wells.sum() - len(set(strata)), 1)

    def variances(values: pd.DataFrame) -> np.ndarray:
        deviations = values - values.groupby(strata).transform("mean")
        return np.square(deviations).sum().to_numpy() / freedom

    measures = raw.measures.loc[wells, list(units)]
    return Controls(
        int(wells.sum()),
        float(variances(pd.DataFrame(raw.features[wells] / scorer.spread)).mean()),
        np.array(list(units), object),
        np.array(list(units.values()), object),
        measures.mean().to_numpy(float),
        variances(measures),
    )


def find_drift(
    replicates: Replicates,
    raw: Profiles,
    scorer: Scorer,
    units: dict[str, str],
    then: Controls,
) -> list[str]:
    """A sentence for each plate whose controls have drifted."""
    sentences = []
    plates = replicates.table["plate"].to_numpy()
    for plate in pd.unique(plates):
        own = plates == plate
        now = describe_controls(replicates, raw, scorer, units, own)
        signs: list[str] = []
        if now.n_wells:
            negatives = raw.features[own & replicates.is_negative & (replicates.counts > 0)]
            moved = (negatives.mean(axis=0) - scorer.negative) / scorer.spread
            signs += _of_negatives(then, now, moved)
        if "score" in raw.measures:
            signs += _of_positives(raw.measures["score"][own & replicates.is_positive].dropna())
        if signs:
            which = f"The controls of plate {plate}" if plate else "The controls"
            sentences.append(f"{which} have drifted from the assay's: {', and '.join(signs)}.")
    return sentences


def _of_negatives(then: Controls, now: Controls, moved: np.ndarray) -> Iterator[str]:
    changes = _changes(then, now)
    scatter = _pooled(then.scatter, now.scatter, then, now)
    # Means of few wells differ by chance, which adds to the square of their distance.
    square = np.mean(np.square(moved)) - scatter * (1 / then.n_wells + 1 / now.n_wells)
    if len(changes):
        named = [f"{in_words(str(name))} by {change:+.0%}" for name, change in changes.items()]
        yield f"in the negative controls, measurements have moved ({some(named, _MOST_NAMED)})"
    elif square > max(_MOST_SCATTERS**2 * scatter, _LEAST_DISTANCE**2):
        yield "the negative controls look different, though no single measurement shows how"


def _changes(then: Controls, now: Controls) -> pd.Series:
    """The relative change of each measurement that has clearly moved, the clearest first."""
    old, new = (
        pd.DataFrame({"unit": side.units, "mean": side.means, "variance": side.variances}, side.measures)
        for side in (then, now)
    )
    new = new.reindex(old.index)
    freedom = then.n_wells + now.n_wells - 2
    if freedom < 1:
        return pd.Series(dtype=float)
    deviation = np.sqrt(_pooled(old["variance"], new["variance"], then, now))
    by_chance = stats.t.isf(_LEVEL / 2, freedom) * np.sqrt(1 / then.n_wells + 1 / now.n_wells)
    shift = new["mean"] - old["mean"]
    change = shift / old["mean"].abs()
    is_clear = shift.abs() > max(by_chance, _LEAST_DEVIATIONS) * deviation
    is_large = (change.abs() > _LEAST_CHANGE) & np.isfinite(change)
    found = is_clear & is_large & (old["unit"] == new["unit"])
    return change[(shift / deviation)[found].abs().sort_values(ascending=False).index]


def _pooled(
    old: float | pd.Series, new: float | pd.Series, then: Controls, now: Controls
) -> float | pd.Series:
    return (old * (then.n_wells - 1) + new * (now.n_wells - 1)) / max(then.n_wells + now.n_wells - 2, 1)


def _of_positives(scores: pd.Series) -> Iterator[str]:
    if len(scores) and abs(scores.mean() - 1) > max(_LEAST_RESPONSE, 3 * np.nan_to_num(scores.sem())):
        yield f"the positive controls score {scores.mean():.2f}, where the assay's scored 1"
