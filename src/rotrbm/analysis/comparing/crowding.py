"""How much of a difference may come from crowding alone.

Close neighbours reach into a cell's cut-out and its cytoplasm, so like cells measure differently in a dense
well. Between wells, density goes with the treatment. Within a well it does not, so the cells of one well
show what crowding does.
"""

from typing import NamedTuple

import numpy as np
import pandas as pd
from scipy.spatial import KDTree

from ...images import Sliceable
from .replicates import Profiles, Replicates

COUNT = "objects_per_field"
_NEIGHBOURS = 8
#: The distances over which neighbours count, in units of that between objects that touch.
_REACHES = np.array([1.0, 2.0])
#: Wells differ in density if one has so many times the other's objects in a field.
_DENSER = 1.25
#: Near neighbours are only a part of crowding, which also moves the background. So it is allowed this many
#: times the effect that they predict, and so many standard errors of that prediction.
_ALLOWANCE = 2.0
_ERRORS = 2.0
_LEAST_OBJECTS = 50


class Crowding(NamedTuple):
    """Columns are the profiles' measures and then their features."""

    #: Each replicate's mean closeness of neighbours, at each reach.
    closeness: np.ndarray
    #: What a unit of closeness adds to each column. Its covariance is ``inverse * deviations**2``.
    slopes: np.ndarray
    inverse: np.ndarray
    deviations: np.ndarray
    #: The columns that are the clusters' shares.
    clusters: np.ndarray

    def explained(self, shifts: np.ndarray, closer: np.ndarray) -> np.ndarray:
        """The part of ``shifts`` that may come from being so much ``closer``. It is never more than all."""
        errors = np.sqrt(np.sum(closer @ self.inverse * closer, axis=-1, keepdims=True)) * self.deviations
        most = _ALLOWANCE * np.sign(shifts) * (closer @ self.slopes) + _ERRORS * errors
        explained = np.nan_to_num(np.sign(shifts) * np.minimum(most.clip(0), np.abs(shifts)))
        # If crowding is most of what moves the clusters, they have formed around it and show nothing else.
        moved = np.nan_to_num(shifts[..., self.clusters])
        own = explained[..., self.clusters]
        left = np.square(moved - own).sum(axis=-1, keepdims=True)
        follow_crowding = left < np.square(moved).sum(axis=-1, keepdims=True) / 2
        explained[..., self.clusters] = np.where(follow_crowding, moved, own)
        return explained

    def of_wells(self, replicates: Replicates, profiles: Profiles) -> Profiles:
        """Wells that are denser or sparser than their controls, moved back by what that may explain."""
        values = profiles.matrix()

        def controls(values: np.ndarray) -> np.ndarray:
            own = pd.DataFrame(values[replicates.is_negative]).groupby(
                replicates.blocks[replicates.is_negative]
            )
            return own.median().reindex(replicates.blocks).to_numpy()

        counts = profiles.measures[COUNT].to_numpy()
        rows = differ_in_density(counts, controls(counts)[:, 0]) & ~replicates.is_negative
        closer = np.nan_to_num(self.closeness - controls(self.closeness))
        values[rows] -= self.explained((values - controls(values))[rows], closer[rows])
        return profiles.like(values)


def differ_in_density(counts: np.ndarray, others: np.ndarray) -> np.ndarray:
    return np.maximum(counts, others) > _DENSER * np.minimum(counts, others)


def find_crowding(
    replicates: Replicates,
    obs: pd.DataFrame,
    sample: np.ndarray,
    measures: pd.DataFrame,
    features: Sliceable,
) -> Crowding | None:
    """``measures`` are of the objects in ``sample``. None if too few objects have neighbours."""
    if COUNT not in measures or len(sample) < _LEAST_OBJECTS:
        return None
    distances = np.full((len(obs), _NEIGHBOURS), np.inf, np.float32)
    places = obs[["x", "y"]].to_numpy(float)
    for rows in obs.groupby("field", sort=False).indices.values():
        distances[rows] = KDTree(places[rows]).query(places[rows], _NEIGHBOURS + 1)[0][:, 1:]
    nearest = distances[np.isfinite(distances[:, 0]) & (distances[:, 0] > 0), 0]
    if len(nearest) < _LEAST_OBJECTS:
        return None
    touching = np.quantile(nearest, 0.1)
    closeness = np.column_stack(
        [np.exp(-np.square(distances / (touching * k))).sum(axis=1) for k in _REACHES]
    )

    owners = replicates.of_image[sample]

    def within(values: np.ndarray) -> np.ndarray:
        table = pd.DataFrame(np.where(np.isfinite(values), values, np.nan))
        return np.nan_to_num((table - table.groupby(owners).transform("mean")).to_numpy()[owners >= 0])

    near = within(closeness[sample])
    inverse = np.linalg.pinv(near.T @ near)
    parts = [within(measures.to_numpy(float)), within(features[sample])]
    slopes = np.hstack([(inverse @ near.T).astype(part.dtype) @ part for part in parts])
    deviations = np.hstack([part.std(axis=0) for part in parts])
    of_wells = replicates.mean(pd.DataFrame(closeness)).to_numpy(float)
    clusters = np.flatnonzero(measures.columns.str.startswith("cluster_"))
    return Crowding(of_wells, slopes, inverse, deviations, clusters)
