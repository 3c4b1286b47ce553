"""Whether groups of images differ, and in what."""

import tempfile
from dataclasses import dataclass, field
from typing import NamedTuple

import numpy as np
import pandas as pd

from ...estimators import Encoder, ImagesLike, InvariantClustering
from ...images import ImageSet, as_columns, as_image_set
from ...tables import TableLike
from ..encoding import encode
from ..exploring.pictures import typical_first
from ..measuring.measurements import joined, measured_names, unit_of
from ..measuring.traits import Traits
from ..table import measurer_for
from .contrasts import Contrast, Profiles, Verdict, find_contrasts, overall
from .replicates import Replicates, find_replicates

_N_EXTREME = 12
_N_TYPICAL = 4
_MOST_CANDIDATES = 10_000


class Details(NamedTuple):
    """What the page shows beyond the tables. Images are given by their rows."""

    replicates: Replicates
    profiles: Profiles
    verdict: Verdict
    #: For each contrast's group, its most extreme images and random ones, and the same of its reference.
    examples: dict[str, list[tuple[np.ndarray, np.ndarray]]]
    #: The most typical images of each cluster, by the name of its measure.
    typical: dict[str, np.ndarray]


@dataclass(frozen=True, eq=False)
class Comparison:
    """What `compare` returns. Each table is a dict of columns, as ``TableWriter`` and pandas take them.

    Attributes
    ----------
    verdict : str
        What was found, in plain words.
    differ : bool or None
        Whether any adjusted p is under 0.05, or None if there are too few replicates to tell.
    differences : dict of str to ndarray
        ``measure``, ``group``, ``effect``, ``p`` and ``p_adjusted``. The measure ``features`` is the whole
        profile. With three groups or more, the first row has no group, and tests all of them at once.
    profiles : dict of str to ndarray
        A row for each replicate, with the ``Metadata_`` and ``Cells_`` columns that pycytominer infers.
    images : dict of str to ndarray
        Each image's ``id``, ``replicate``, ``group`` and ``cluster``.
    """

    verdict: str
    differ: bool | None
    differences: dict[str, np.ndarray] = field(repr=False)
    profiles: dict[str, np.ndarray] = field(repr=False)
    images: dict[str, np.ndarray] = field(repr=False)
    details: Details = field(repr=False)


def compare(
    model: Encoder,
    images: ImagesLike,
    metadata: TableLike,
    by: str,
    *,
    unit: str | None = None,
    control: str | None = None,
    n_clusters: int | None = None,
    random_state: int = 0,
    verbose: bool = False,
) -> Comparison:
    """Test whether groups of images differ: as a whole, in each measurement, and in each cluster's share.

    Each replicate, a field or a well, gets one profile, and the tests relabel whole replicates. Images are
    read a few at a time, and their features wait in a temporary file.

    Parameters
    ----------
    model : fitted model
    images : images
        The ids of a bare array are its row numbers.
    metadata : path, DataFrame or dict of columns
        A table with a column of file names, wells or folders. A ``ReadingWarning`` names any row that
        matches no image, any image without a row, and any group of one replicate.
    by : str
        The column of groups.
    unit : str, optional
        The column of replicates, or several with commas between. By default they are the fields that
        objects were cut from, or the wells or folders that the table names, or else the images.
    control : str, optional
        The group to set each other against. Without it, the second of two groups is set against the first,
        and each of several against the rest.
    n_clusters : int, optional
        By default it is chosen.
    random_state : int, default=0
    verbose : bool, default=False

    Returns
    -------
    Comparison

    Examples
    --------
    >>> nuclei = open_images("fields/", masks="masks/")  # doctest: +SKIP
    >>> print(compare(model, nuclei, "plate.csv", "treatment", unit="well").verdict)  # doctest: +SKIP
    """
    images = as_image_set(images)
    replicates = find_replicates(images, metadata, by, unit)
    control = None if control is None else replicates.level(str(control))
    return compare_replicates(model, images, replicates, control, n_clusters, random_state, verbose)


def compare_replicates(
    model: Encoder,
    images: ImageSet,
    replicates: Replicates,
    control: str | None,
    n_clusters: int | None,
    seed: int,
    verbose: bool,
) -> Comparison:
    """`compare`, once the metadata are joined, which a command does before it spends time on a model."""
    rng = np.random.default_rng(seed)
    measured = joined(measurer_for(model, images).parts(verbose=verbose))
    with tempfile.TemporaryFile() as file:
        for rows in images.walk(label="Encoding", verbose=verbose):
            file.write(encode(model, images, rows).astype(np.float32).tobytes())
        file.flush()
        features = np.memmap(file, np.float32, "r").reshape(len(images), -1)
        clustering = InvariantClustering(n_clusters, encoder=model, random_state=seed, verbose=verbose)
        clusters = clustering.fit(images, features=features).labels_
        measures = _measures(replicates, images.obs, measured, clusters)
        profiles = Profiles(replicates.groups.to_numpy(), measures, replicates.mean_features(features))
        contrasts = find_contrasts(profiles, control, seed)
        examples = {
            one.group: _examples(one, profiles, replicates.of_image, features, rng) for one in contrasts
        }
        typical = {f"cluster_{k}": _typical(clusters == k, features, rng) for k in np.unique(clusters)}

    # The clusters' medians would be mistaken for those of the groups.
    descriptions = dict(zip(typical, Traits(measured, clusters).phrases(medians=False), strict=True))
    units = {name: unit_of(name, measured) for name in measures}
    verdict = Verdict(replicates.noun, units, descriptions, contrasts, overall(profiles, seed))
    owners = replicates.groups.rename("group").rename_axis("replicate").reset_index()
    listed = as_columns(owners.reindex(replicates.of_image, fill_value="").assign(cluster=clusters))
    tables = verdict.table(), _profile_table(replicates, profiles), {"id": images.ids, **listed}
    details = Details(replicates, profiles, verdict, examples, typical)
    return Comparison(verdict.text(), verdict.differ, *tables, details)


def _measures(
    replicates: Replicates, obs: pd.DataFrame, measured: dict[str, np.ndarray], clusters: np.ndarray
) -> pd.DataFrame:
    """Each replicate's mean measurements, NaN if unknown, and its share of each cluster."""
    means = replicates.mean(pd.DataFrame({name: measured[name] for name in measured_names(measured)}))
    if "field" in obs:
        fields = obs.assign(replicate=replicates.of_image).query("replicate >= 0")
        if fields.groupby("field")["replicate"].nunique().max() == 1:  # unless replicates divide fields
            means["objects_per_field"] = replicates.counts / fields.groupby("replicate")["field"].nunique()
    return means.join(replicates.mean(pd.get_dummies(clusters, prefix="cluster")))


def _profile_table(replicates: Replicates, profiles: Profiles) -> dict[str, np.ndarray]:
    """As pycytominer infers them, columns start with ``Metadata_`` or with a compartment."""
    table = replicates.metadata.rename(columns=lambda name: f"Metadata_{name.removeprefix('Metadata_')}")
    for name, values in (("Replicate", replicates.groups.index), ("Object_Count", replicates.counts)):
        table[f"Metadata_{name}_2" if f"Metadata_{name}" in table else f"Metadata_{name}"] = values
    features = pd.DataFrame(profiles.features, dtype=np.float32).add_prefix("f")
    return as_columns(table.join(profiles.measures.join(features).add_prefix("Cells_")))


def _examples(
    contrast: Contrast, profiles: Profiles, owners: np.ndarray, features: np.ndarray, rng: np.random.Generator
) -> list[tuple[np.ndarray, np.ndarray]]:
    """Of each side, the images furthest along the line from the other side's mean, and random ones."""
    if not all(map(len, contrast.sides)):
        return []
    own, other = (profiles.features[side].mean(axis=0) for side in contrast.sides)
    chosen = []
    for side, direction in zip(contrast.sides, (own - other, other - own), strict=True):
        rows = _sample(np.isin(owners, side), rng)
        rows = rows[np.argsort(features[rows] @ -direction.astype(np.float32), kind="stable")]
        # Replicates take turns, so that one odd field cannot fill the row.
        turns = pd.Series(rows).groupby(owners[rows]).cumcount().to_numpy()
        extremes = rows[np.argsort(turns, kind="stable")[:_N_EXTREME]]
        chosen.append((extremes, rng.permutation(rows)[: _N_EXTREME // 2]))
    return chosen


def _typical(is_member: np.ndarray, features: np.ndarray, rng: np.random.Generator) -> np.ndarray:
    rows = _sample(is_member, rng)
    return rows[typical_first(features[rows], np.zeros(len(rows), int))[:_N_TYPICAL]]


def _sample(wanted: np.ndarray, rng: np.random.Generator) -> np.ndarray:
    return np.sort(rng.permutation(np.flatnonzero(wanted))[:_MOST_CANDIDATES])
