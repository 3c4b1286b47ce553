"""In words, which measurements tell labels apart."""

import numpy as np
import pandas as pd
from numpy.typing import ArrayLike
from scipy.stats import beta
from sklearn.model_selection import PredefinedSplit
from sklearn.preprocessing import scale
from sklearn.tree import DecisionTreeClassifier

from ..._errors import InputError
from ..measuring.measurements import in_words
from ..measuring.traits import Traits
from .evaluation import Evaluation, one_each, standard_error_of

_DRIVING = 0.75
_FEW_LABELS = 10
_MOST_DESCRIBED = 12


def describe_groups(measurements: pd.DataFrame, groups: ArrayLike) -> pd.DataFrame:
    """What sets each cluster or label apart, as ``rotrbm explore`` says it: ``group``, ``size``, ``traits``.

    ``measurements`` are from `measure`, and ``groups`` has a value for each row, or "" to leave it out.
    """
    traits = Traits(measurements, one_each("groups", groups, len(measurements)))
    return pd.DataFrame({"group": traits.groups, "size": traits.sizes, "traits": traits.phrases()})


def describe_drivers(measurements: pd.DataFrame, labels: ArrayLike, result: Evaluation) -> list[str]:
    """The sentences of ``rotrbm evaluate`` on which measurements set the classes apart.

    ``measurements``, from `measure`, and ``labels`` have a row for each of ``result.rows``.

    A measurement drives the classes if it alone gains three quarters as much as the features do over
    guessing the largest class. Few labels flatter it twice: by chance, and because the features need more
    labels than a threshold does. So it is judged by the lower end of its accuracy's one-sided 95% interval,
    against what the features might reach with more labels. That is 100% with up to 10 labels a class. With
    m labels a class, it is their accuracy with 10 / m of their mistakes put right.
    """
    labels = one_each("labels", labels, len(result.rows))
    if len(measurements) != len(labels):
        raise InputError(f"measurements has {len(measurements)} rows for the {len(labels)} tested images.")
    measurements = measurements.dropna(axis=1, how="all")  # full frames have no shape
    traits = Traits(measurements, labels)
    if len(traits.groups) < 2:
        return []
    best = next(iter(traits.shares()))
    verdict = _verdict(in_words(best), _right_alone(measurements, labels, result._fold_of), result)
    sentences = [*filter(None, [verdict]), traits.summary("classes")]
    if len(traits.groups) <= _MOST_DESCRIBED:
        sentences += [
            f"  {name}: {text}." for name, text in zip(traits.groups, traits.phrases(), strict=True)
        ]
    return sentences


def _right_alone(measurements: pd.DataFrame, labels: np.ndarray, folds: np.ndarray) -> np.ndarray:
    """Which images a few thresholds on one measurement get right.

    Each fold's measurement is chosen without it, since the best of many fits even random labels.
    """
    tree = DecisionTreeClassifier(max_leaf_nodes=2 * len(set(labels)), random_state=0)
    right = np.zeros(len(labels), bool)
    for train, test in PredefinedSplit(folds).split():
        best = next(iter(Traits(measurements.iloc[train], labels[train]).shares()))
        finite = np.ma.masked_invalid(np.array(measurements[best], float)).filled(np.nan)
        values = scale(finite)[:, None]  # the tree works in float32
        right[test] = tree.fit(values[train], labels[train]).predict(values[test]) == labels[test]
    return right


def _verdict(name: str, right: np.ndarray, result: Evaluation) -> str:
    """What the labels show of the measurement ``name``, which gets some images ``right``, or ""."""
    sizes = result.confusion.sum(axis=1)
    guess = sizes.max() / sizes.sum()
    low, high = _interval(right, result._group_of)
    if low <= guess:
        return ""
    labels_a_class = sizes.sum() / np.count_nonzero(sizes)
    reachable = result.accuracy + (1 - result.accuracy) * min(1, _FEW_LABELS / labels_a_class)
    evidence = f"alone it gets {right.mean():.1%} right, and the features {result.accuracy:.1%}"
    if low - guess >= _DRIVING * (reachable - guess):
        return f"The {name} drives the classes: {evidence}."
    if high < result.accuracy:
        return f"The features see more than the {name}: {evidence}."
    return f"It takes more labels to tell whether the features see more than the {name}: {evidence}."


def _interval(right: np.ndarray, groups: np.ndarray) -> tuple[float, float]:
    """Clopper and Pearson's 90% interval of an accuracy, for as many images as the groups are worth."""
    independent = standard_error_of(right, np.arange(len(right)))
    worth = len(right) * min(1, (independent / standard_error_of(right, groups)) ** 2)
    hits, misses = worth * right.mean(), worth * (1 - right.mean())
    low = beta.ppf(0.05, hits, misses + 1) if hits else 0.0
    high = beta.ppf(0.95, hits + 1, misses) if misses else 1.0
    return float(low), float(high)
