"""One profile for each field or well: the means of its images' measurements and features."""

import itertools
from dataclasses import dataclass

import numpy as np
from scipy import sparse
from sklearn.utils import gen_batches

from ...images.groups import fields_of, is_cut_out
from ..measuring.measurements import measured_names
from .replicates import Replicates

_ROWS_AT_ONCE = 4096


@dataclass(frozen=True, eq=False)
class Profiles:
    """A row for each replicate. ``measures`` are mean measurements, NaN if unknown, and clusters' shares."""

    replicates: Replicates
    counts: np.ndarray
    measures: dict[str, np.ndarray]
    features: np.ndarray

    def table(self) -> dict[str, np.ndarray]:
        """As pycytominer infers them, columns start with ``Metadata_`` or with a compartment."""
        given = self.replicates.columns.items()
        columns = {f"Metadata_{name.removeprefix('Metadata_')}": values for name, values in given}
        for name, values in (
            ("Metadata_Replicate", self.replicates.names),
            ("Metadata_Object_Count", self.counts),
        ):
            names = itertools.chain([name], (f"{name}_{k}" for k in itertools.count(2)))
            columns[next(free for free in names if free not in columns)] = values
        features = {f"f{k}": values for k, values in enumerate(self.features.astype(np.float32).T)}
        return columns | {f"Cells_{name}": values for name, values in (self.measures | features).items()}


def make_profiles(
    replicates: Replicates, measurements: dict[str, np.ndarray], clusters: np.ndarray, features: np.ndarray
) -> Profiles:
    """The last three have a row for each image. ``features`` may be on disk, and are read in parts."""
    kept = np.flatnonzero(replicates.of_image >= 0)
    owners, shape = replicates.of_image[kept], (len(replicates.names), len(features))
    members, counts = sparse.csc_array((np.ones(len(kept)), (owners, kept)), shape), np.bincount(owners)

    def mean(values: np.ndarray) -> np.ndarray:
        known = np.isfinite(values)
        with np.errstate(invalid="ignore"):
            return (members @ np.where(known, values, 0)) / (members @ known)

    measures = {name: mean(measurements[name]) for name in measured_names(measurements)}
    if is_cut_out(str(measurements["id"][0])):
        one_of_each = np.unique(fields_of(measurements["id"][kept]), return_index=True)[1]
        if len(np.unique(owners[one_of_each])) == len(counts):  # unless replicates divide fields
            measures["objects_per_field"] = counts / np.bincount(owners[one_of_each])
    measures |= {f"cluster_{k}": mean(clusters == k) for k in np.unique(clusters[kept]).tolist()}
    sums = np.zeros((len(counts), features.shape[1]))
    for rows in gen_batches(len(features), _ROWS_AT_ONCE):
        sums += members[:, rows] @ features[rows]
    return Profiles(replicates, counts, measures, sums / counts[:, None])
