"""Whether clusters follow the plate, well, slide or field, and so may be no kinds of objects."""

from typing import NamedTuple

import numpy as np
import pandas as pd
from scipy.stats import binom

from ..._messages import counted, option, some
from ...images import ImageSet
from ...images.groups import levels
from ..measuring.traits import Traits

_CLEAR_GAP = 0.75
_SLIGHT_GAP = 0.35
_NEARLY_ALL = 0.95
_FALSE_ALARMS = 0.01
# A plate's effect shows in its wells too, so a finer level must explain clearly more to be named.
_NEARLY_AS_MANY = 0.8


class ClusterSources(NamedTuple):
    """The clusters that follow a ``noun``, such as "field", each with where its members come from."""

    noun: str
    names: np.ndarray  # of each image's
    phrases: dict[int, str]


def find_sources(images: ImageSet, clusters: np.ndarray) -> ClusterSources | None:
    """The clusters that follow the things which ``images`` share, or None if there are none.

    A cluster follows the field if the fields that are rich in it hold a share of its members that is 75
    points above their share of the other images (Youden's J). A gap of 35 points is enough if they hold 95%
    of its members, as when each of two fields has several clusters. It is also enough once most images are
    in such clusters, since the others cannot then be set against the rest either. What a label explains is
    not counted, if that label is found in several fields.
    """
    shared = levels(images.obs)
    shared.pop("outline", None)  # these are drawn round kinds of tissue
    labels = np.full(len(images), "") if images.labels is None else images.labels.astype(str)
    sizes = np.bincount(clusters)
    found = {level: _following(names.to_numpy(str), clusters, labels) for level, names in shared.items()}
    covered = {level: sizes[following].sum() for level, following in found.items() if following}
    if not covered:
        return None
    level = next(level for level in covered if covered[level] >= _NEARLY_AS_MANY * max(covered.values()))
    noun = "slide" if level == "field" and images.cutouts == "tiles" else level
    names = shared[level].to_numpy(str)
    return ClusterSources(noun, names, {k: _phrase(names, clusters == k, noun) for k in found[level]})


def _following(names: np.ndarray, clusters: np.ndarray, labels: np.ndarray) -> list[int]:
    """The clusters that follow the groups with these ``names``."""
    known = names != ""
    groups = pd.factorize(names[known])[0]
    sizes = np.bincount(groups)
    if not 1 < len(sizes) <= len(groups) / 2:  # groups of one image explain anything
        return []
    # A label that lies in one group cannot be told from that group.
    spread = pd.Series(groups).groupby(labels[known]).transform("nunique").to_numpy()
    strata = pd.factorize(np.where(spread > 1, labels[known], ""))[0]
    in_stratum = np.bincount(strata)
    distinct = np.unique(clusters[known])
    alpha = _FALSE_ALARMS / (len(distinct) * len(sizes))

    own, rest = np.zeros((2, clusters.max() + 1))
    for cluster in distinct:
        members = clusters[known] == cluster
        expected = (np.bincount(strata, members) / in_stratum)[strata]
        own[cluster], rest[cluster] = _shares_in_rich_groups(members, expected, groups, alpha)
    is_slight = own - rest >= _SLIGHT_GAP
    is_clear = (own - rest >= _CLEAR_GAP) | (is_slight & (own >= _NEARLY_ALL))
    most_follow = np.mean(is_clear[clusters]) > 0.5
    return np.flatnonzero(is_slight if most_follow else is_clear).tolist()


def _shares_in_rich_groups(
    members: np.ndarray, expected: np.ndarray, groups: np.ndarray, alpha: float
) -> tuple[float, float]:
    """The share of the ``members`` that lie in groups rich in members, and that of the other images.

    ``expected`` is each image's chance of being a member, by its label. Shares that chance explains are 0.
    """
    # An image does not vouch for its own group, or small groups would seem rich in whatever they hold.
    surplus = members - expected
    is_rich = np.bincount(groups, surplus)[groups] - surplus > 1e-9
    # The others are weighed so that they have the members' labels.
    odds = np.divide(expected, 1 - expected, out=np.zeros(len(members)), where=~members)
    if not odds.any():
        return 0, 0
    rest = np.average(is_rich, weights=odds)
    by_chance = np.average(is_rich, weights=expected)
    if binom.sf(is_rich[members].sum() - 1, members.sum(), by_chance) >= alpha:
        return 0, 0
    return float(is_rich[members].mean()), float(rest)


def _phrase(names: np.ndarray, members: np.ndarray, noun: str) -> str:
    """How many of the ``members`` come from the groups that have more than their share of them."""
    by_group = pd.Series(members).groupby(names).agg(["mean", "sum"]).drop(index="", errors="ignore")
    rich = by_group[by_group["mean"] > members[names != ""].mean()]
    rich = rich.sort_values("sum", ascending=False, kind="stable").index.tolist()
    is_there = np.isin(names, rich)
    where = f"{len(rich):,} of the {counted(len(by_group), noun)} ({some(rich, 2)})"
    where = some(rich) if len(rich) == 1 else where
    shares = f"{is_there[members].mean():.0%} of it, against {is_there[~members].mean():.0%} of the rest,"
    return f"follows the {noun}: {shares} is from {where}"


def describe_clusters(
    measurements: pd.DataFrame, clusters: np.ndarray, sources: ClusterSources | None
) -> list[str]:
    """What sets each cluster apart. For one that follows the field, that is where it comes from."""
    if not clusters.any():
        return [""]
    traits = Traits(measurements, clusters)
    given = {} if sources is None else sources.phrases
    return [given.get(k, phrase) for k, phrase in zip(traits.groups.tolist(), traits.phrases(), strict=True)]


def advice_on(sources: ClusterSources, images: ImageSet, n_clusters: int) -> str:
    """What it means that clusters follow the field, and what to do."""
    noun, following = sources.noun, list(sources.phrases)
    if len(following) == 1:
        which = f"Cluster {following[0]} follows the {noun}. It may show"
    elif len(following) == n_clusters:
        which = f"The clusters follow the {noun}. They may show"
    else:
        which = f"Clusters {some(following, 10)} follow the {noun}. They may show"
    sentences = [
        f"{which} how the {noun}s differ in staining, focus or exposure, and not kinds of objects.",
        f"To find kinds, explore one {noun} at a time, or label a few of each kind in several {noun}s with "
        "`rotrbm label`.",
    ]
    settings = images.settings
    if noun in ("field", "slide") and settings and settings.stained and not settings.match_colours:
        sentences.append(f"A new fit with {option('match_colours', True)} may also help.")
    sentences.append(f"If the {noun}s were treated differently, `rotrbm compare` tests the treatments.")
    return " ".join(sentences)
