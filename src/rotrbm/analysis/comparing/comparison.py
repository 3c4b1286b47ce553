"""Whether groups of images differ, and in what."""

import tempfile
from dataclasses import dataclass, field
from typing import IO

import numpy as np

from ...estimators import Encoder, ImagesLike, InvariantClustering
from ...images import ImageSet, as_image_set
from ..encoding import encode
from ..measuring.measurements import joined, unit_of
from ..measuring.traits import Traits
from ..table import measurer_for
from .contrasts import Difference, find_contrasts, overall
from .examples import most_telling, most_typical
from .profiles import Profiles, make_profiles
from .replicates import MetadataLike, Replicates, find_replicates
from .verdict import Wording


@dataclass(frozen=True, eq=False)
class Details:
    """What the page shows beyond the tables. Images are given by their rows."""

    profiles: Profiles
    wording: Wording
    #: For each contrast's group, its most telling images and its reference's.
    telling: dict[str, tuple[np.ndarray, ...]]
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
    _details: Details = field(repr=False)


def compare(
    model: Encoder,
    images: ImagesLike,
    metadata: MetadataLike,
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
    collection = as_image_set(images)
    replicates = find_replicates(
        collection.ids, metadata, by, unit, collection if collection.has_files else None
    )
    control = None if control is None else replicates.level(str(control))
    return compare_replicates(model, collection, replicates, control, n_clusters, random_state, verbose)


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
    measurements = joined(measurer_for(model, images).parts(verbose=verbose))
    with tempfile.TemporaryFile() as file:
        features = _spooled(model, images, file, verbose)
        clustering = InvariantClustering(n_clusters, encoder=model, random_state=seed, verbose=verbose)
        clusters = clustering.fit(images, features=features).labels_
        profiles = make_profiles(replicates, measurements, clusters, features)
        contrasts, rng = find_contrasts(profiles, control, seed), np.random.default_rng(seed)
        telling = {one.group: most_telling(one, profiles, features, rng) for one in contrasts}
        typical = most_typical(clusters, features, rng)
    units = {name: unit_of(name, measurements) for name in profiles.measures}
    traits = Traits(measurements, clusters)
    # The clusters' medians would be mistaken for those of the groups.
    phrases = traits.phrases(medians=False)
    described = {f"cluster_{k}": phrase for k, phrase in zip(traits.groups, phrases, strict=True)}
    wording = Wording(replicates.noun, units, described, contrasts, overall(profiles, seed))
    kept, owners = replicates.of_image >= 0, replicates.of_image
    columns = {
        "id": images.ids,
        "replicate": np.where(kept, replicates.names[owners], ""),
        "group": np.where(kept, replicates.groups[owners], ""),
        "cluster": clusters,
    }
    details = Details(profiles, wording, telling, typical)
    return Comparison(
        wording.text(), wording.differ, _differences(wording), profiles.table(), columns, details
    )


def details_of(comparison: Comparison) -> Details:
    return comparison._details


def _spooled(model: Encoder, images: ImageSet, file: IO[bytes], verbose: bool) -> np.ndarray:
    """The features of all ``images``, as a map of ``file``."""
    for rows in images.walk(label="Encoding", verbose=verbose):
        file.write(encode(model, images, rows).astype(np.float32).tobytes())
    file.flush()
    return np.memmap(file, np.float32, "r").reshape(len(images), -1)


def _differences(wording: Wording) -> dict[str, np.ndarray]:
    rows: list[tuple[str, Difference]] = [] if wording.overall is None else [("", wording.overall)]
    rows += [(pair.group, one) for pair in wording.contrasts for one in (pair.features, *pair.measures)]
    return {
        "measure": np.array([one.measure for _, one in rows]),
        "group": np.array([group for group, _ in rows]),
        "effect": np.round([one.effect for _, one in rows], 4),
        "p": np.array([one.p for _, one in rows]),
        "p_adjusted": np.array([one.p_adjusted for _, one in rows]),
    }
