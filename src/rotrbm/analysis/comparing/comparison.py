"""Whether groups of images differ, and in what: from the images to the tables."""

import tempfile
from dataclasses import dataclass, field, replace
from typing import NamedTuple

import numpy as np
import pandas as pd
from sklearn.utils import gen_batches

from ..._errors import InputError
from ...estimators import (
    Assay,
    Encoder,
    ImagesLike,
    InvariantClassifier,
    InvariantClustering,
    ModelLike,
    Precomputed,
    Remembered,
    as_encoder,
    cluster_labels,
    most_probable,
    opinion_of_network,
    predictor_of,
)
from ...images import ImageSet, as_image_set
from ...tables import TableLike
from ..exploring.pictures import typical_first
from ..measuring.measurements import measured_names, unit_of
from ..measuring.traits import Traits
from . import tables
from .assay import Design, learned_by, make_assay
from .cells import along_own_direction, carriers_of, examples_of, moved_to, noise_of
from .crowding import find_crowding
from .drift import find_drift
from .judging import judge
from .names import Columns
from .reading import FeatureFile, observe
from .replicates import Profiles, Replicates
from .scoring import ROWS_AT_ONCE, score_images
from .verdict import Verdict

_N_TYPICAL = 4
#: Clusters are described, and pictures are picked, from a sample of so many images.
_SAMPLE = 10_000


class Details(NamedTuple):
    """What the page shows beyond the tables. Images are given by their rows."""

    verdict: Verdict
    #: Normalised where there are several plates, and corrected for position.
    profiles: Profiles
    #: For each group that is shown, its most extreme images and random ones, and the same of its reference.
    examples: dict[str, list[tuple[np.ndarray, np.ndarray]]]
    #: The most typical images of each cluster, by the name of its measure.
    typical: dict[str, np.ndarray]
    #: What puts a replicate's images in order: their scores, or else how far they lie in its direction.
    ranking: np.ndarray
    encoder: Encoder
    seed: int


@dataclass(frozen=True, eq=False)
class Comparison:
    """What `compare` returns.

    Attributes
    ----------
    verdict : str
        What was found, in plain words.
    differ : bool or None
        Whether any adjusted p is under 0.05, or None if there are too few replicates to tell.
    differences : DataFrame
        ``measure``, ``group``, ``effect``, ``p`` and ``p_adjusted``, and the two sides' ``mean`` and
        ``reference_mean``. The measure ``features`` is the whole profile. With three groups or more and no
        dose, the first row has no group, and tests all of them at once.
    profiles : DataFrame
        A row for each replicate, with the ``Metadata_`` and ``Cells_`` columns that pycytominer infers.
    images : DataFrame
        Each image's ``id``, ``replicate``, ``group`` and ``cluster``, and with a classifier ``predicted``.
        Nuclei that were found have their ``x`` and ``y``. With a positive control each has a ``score``, whose
        mean is its well's.
    scores : DataFrame or None
        With a control, each ``well``, its ``score`` if there is a positive control, the columns of the
        metadata, its robust ``z``, whether it is a ``hit``, its ``rank``, and its ``q``, which is the lowest
        false discovery rate at which it would be one.
    quality : DataFrame or None
        With a positive control, each ``measure``, its ``z_prime``, and the ``low`` and ``high`` end of its
        95% interval.
    curves : DataFrame or None
        With a dose, each ``group`` and ``measure``, its ``ec50`` and the ``low`` and ``high`` end of its 95%
        interval, and the curve's ``unit``, ``hill``, ``start`` and ``end``. Where the data fix no EC50, those
        are NaN, and ``note`` says why. A response that is not monotone has the dose of its ``peak``, and
        its curve ends there.
    fields : DataFrame or None
        Each ``field`` with its ``sharpness``, ``saturation`` and ``flag``, if the images come from fields.
    carriers : DataFrame or None
        With a score, each ``channel`` and ``compartment``, and the share of the variance of the images'
        scores that its measurements alone ``explains``.
    assay : Assay or None
        What scores a later plate in the same way. It is None for precomputed features.
    """

    verdict: str
    differ: bool | None
    differences: pd.DataFrame = field(repr=False)
    profiles: pd.DataFrame = field(repr=False)
    images: pd.DataFrame = field(repr=False)
    scores: pd.DataFrame | None = field(repr=False)
    quality: pd.DataFrame | None = field(repr=False)
    curves: pd.DataFrame | None = field(repr=False)
    fields: pd.DataFrame | None = field(repr=False)
    carriers: pd.DataFrame | None = field(repr=False)
    assay: Assay | None = field(repr=False)
    details: Details = field(repr=False)


def compare(
    model: ModelLike | InvariantClassifier | Assay,
    images: ImagesLike,
    metadata: TableLike,
    by: Columns | None = None,
    *,
    unit: Columns | None = None,
    control: str | None = None,
    positive: str | None = None,
    dose: str | None = None,
    key_column: str | None = None,
    n_clusters: int | None = None,
    random_state: int = 0,
    verbose: bool = False,
) -> Comparison:
    """Test whether groups of images differ: as a whole, in each measurement, and in each cluster's share.

    Each replicate, such as a well, gets one profile, and the tests compare the replicates of each plate.
    Images are read a few at a time, and their features wait in a temporary file.

    Parameters
    ----------
    model : model, transformer, Assay, or the features of ``images``
        With an ``InvariantClassifier``, the shares of its classes are compared too. With an earlier
        comparison's ``assay``, nothing is fitted, and the verdict says whether the controls have drifted.
    images : images
        The ids of a bare array are its row numbers.
    metadata : path, DataFrame or dict of columns
        A table with a column of file names, wells or folders, or a plate map. A ``ReadingWarning`` names any
        row that matches no image, any image without a row, and any group of one replicate.
    by : str or sequence of str
        The column of groups, or several. One string may have commas between them. An assay needs none, and
        then also gives its own ``unit``, ``positive`` and ``dose``. It always gives its ``control``.
    unit : str or sequence of str, optional
        The column of replicates, or several. By default they are the wells, if the table or the files' names
        give them, and otherwise the animals, slides or folders, the fields, or the images.
    control : str, optional
        What each group is set against: a group, or the wells with some value, as in ``"role=negative"``.
        Without it, the second of two groups is set against the first, and each of several against the rest.
    positive : str, optional
        The positive control, named in the same way. With it, each well gets a score, and each measure a Z′.
    dose : str, optional
        The column of doses. Each group is then tested for a trend, and gets a curve for each measure.
    key_column : str, optional
        The column of file names, wells or folders, if the table does not make that plain.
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
    >>> print(compare(model, nuclei, "plate.csv", "treatment", control="DMSO").verdict)  # doctest: +SKIP
    """
    whole = as_image_set(images)
    design = Design(by, unit, control, positive, dose)
    replicates = design.replicates(model if isinstance(model, Assay) else None, whole, metadata, key_column)
    if not isinstance(model, InvariantClassifier | Assay):
        model = as_encoder(model, images, random_state)
    elif isinstance(model.encoder_, Precomputed):
        raise InputError("This classifier cannot encode images. Pass their features as the model instead.")
    return compare_replicates(model, whole, design, replicates, n_clusters, random_state, verbose)


def compare_replicates(
    model: Encoder | InvariantClassifier | Assay,
    images: ImageSet,
    design: Design,
    replicates: Replicates,
    n_clusters: int | None,
    seed: int,
    verbose: bool,
    remembered: Remembered | None = None,
) -> Comparison:
    """`compare`, once the metadata are joined, which a command does before it spends time on a model."""
    assay = model if isinstance(model, Assay) else None
    scorer, controls = learned_by(assay, n_clusters)
    model = model.model_ if isinstance(model, Assay) else model
    encoder = model.encoder_ if isinstance(model, InvariantClassifier) else model
    rng = np.random.default_rng(seed)
    sample = images.sample(_SAMPLE, seed)
    listed = tables.image_table(replicates, images.ids)

    with tempfile.TemporaryFile() as file:
        features, measures, sampled, fields, ratios = observe(
            encoder, images, replicates, sample, file, remembered, verbose
        )
        descriptions: dict[str, str] = {}
        typical: dict[str, np.ndarray] = {}
        if scorer is None:
            clustering = InvariantClustering(n_clusters, encoder=encoder, random_state=seed, verbose=verbose)
            listed["cluster"] = clusters = cluster_labels(clustering, images, features)
            descriptions, typical = _describe_clusters(clusters, sample, sampled, features)
        shares = pd.get_dummies(listed["cluster"], prefix="cluster") if scorer is None else listed[[]]
        if isinstance(model, InvariantClassifier):
            listed["predicted"] = _predicted(model, images, features)
            classes = pd.Categorical(listed["predicted"]).set_categories(model.classes_)
            shares = shares.join(pd.get_dummies(classes, prefix="class"))
        listed = listed.assign(**images.centres_of_nuclei())
        raw = Profiles(measures.join(replicates.mean(shares)), _mean_features(replicates, features))
        profile_table = tables.profile_table(replicates, raw)

        scores = noise = carriers = None
        if replicates.control is not None:
            scored = score_images(replicates, raw.features, features, rng, scorer, ratios)
            replicates, scorer, scores, _ = scored
            noise = noise_of(scored, raw.features, features)
        each = sampled[measured_names(sampled)].set_axis(sample).join(shares)
        if scores is not None:
            each["score"] = scores[sample]
            raw.measures["score"] = replicates.mean(pd.DataFrame(scores))[0]
            carriers = carriers_of(replicates, sample, sampled, scores)
        units = {name: unit_of(name, sampled) for name in measured_names(sampled)}
        descriptions = dict.fromkeys(shares, "") | descriptions
        each = each.reindex(columns=raw.measures.columns)
        crowding = find_crowding(replicates, images.obs, sample, each, features)
        verdict, profiles = judge(replicates, raw, seed, noise, crowding)
        verdict = replace(verdict, units=units, shares=descriptions, fields=fields, carriers=carriers)
        verdict = replace(verdict, scores_ratios=scorer is not None and scorer.n_ratios > 0)
        if scorer is not None and controls is not None:
            verdict = replace(verdict, drift=find_drift(replicates, raw, scorer, units, controls))
        else:
            assay = make_assay(model, images, design.completed(assay), verdict, raw, scorer, seed)
        examples = {one.group: examples_of(one, profiles, replicates, features, rng) for one in verdict.shown}
        if scores is None:
            ranking = along_own_direction(replicates, raw.features, features)
        else:
            ranking = moved_to(scores, profiles.measures["score"].to_numpy(), replicates)
            listed["score"] = np.where(replicates.is_used[replicates.of_image], ranking, np.nan).round(4)

    return Comparison(
        verdict.text(),
        verdict.differ,
        tables.difference_table(verdict),
        profile_table,
        listed,
        tables.score_table(verdict, profiles),
        tables.quality_table(verdict),
        None if replicates.dose is None else tables.curve_table(verdict),
        None if fields is None else fields.reset_index(drop=True),
        carriers,
        assay,
        Details(verdict, profiles, examples, typical, ranking.astype(np.float32), encoder, seed),
    )


# From the images to the profiles.


def _mean_features(replicates: Replicates, features: FeatureFile) -> np.ndarray:
    counts = replicates.table["images"].replace(0, np.nan).to_numpy()
    sums = np.zeros((len(counts) + 1, features.shape[1]))  # the last row takes the images that are left out
    for rows in gen_batches(len(features), ROWS_AT_ONCE):
        part = pd.DataFrame(features[rows], dtype=float).groupby(replicates.of_image[rows]).sum()
        sums[part.index] += part.to_numpy()
    return sums[:-1] / counts[:, None]


def _predicted(classifier: InvariantClassifier, images: ImageSet, features: FeatureFile) -> np.ndarray:
    predictor = predictor_of(classifier)
    parts = [
        predictor.assess(features[rows], opinion_of_network(classifier, images.take(rows))).chances
        for rows in gen_batches(len(features), ROWS_AT_ONCE)
    ]
    chances = np.concatenate(parts)
    chances[features.is_blank] = 0
    return most_probable(classifier.classes_, chances)


def _describe_clusters(
    clusters: np.ndarray, sample: np.ndarray, sampled: pd.DataFrame, features: FeatureFile
) -> tuple[dict[str, str], dict[str, np.ndarray]]:
    """What each cluster's images are like, and its most typical ones, by the name of its measure."""
    traits = Traits(sampled, clusters[sample])
    # The clusters' medians would be mistaken for those of the groups.
    phrases = zip(traits.groups, traits.phrases(medians=False), strict=True)
    order = sample[typical_first(features[sample], clusters[sample])]
    typical = {f"cluster_{k}": order[clusters[order] == k][:_N_TYPICAL] for k in traits.groups}
    return {f"cluster_{k}": phrase for k, phrase in phrases}, typical
