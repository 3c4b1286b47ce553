"""In words, which measurements tell labels apart."""

import numpy as np
import pandas as pd
from numpy.typing import ArrayLike
from sklearn.model_selection import PredefinedSplit, cross_val_predict
from sklearn.preprocessing import scale
from sklearn.tree import DecisionTreeClassifier

from ..._errors import InputError
from ..measuring.measurements import in_words
from ..measuring.traits import Traits
from .evaluation import Evaluation, one_each


def describe_groups(measurements: pd.DataFrame, groups: ArrayLike) -> pd.DataFrame:
    """What sets each cluster or label apart, as ``rotrbm explore`` says it: ``group``, ``size``, ``traits``.

    ``measurements`` are from `measure`, and ``groups`` has a value for each row, or "" to leave it out.
    """
    traits = Traits(measurements, one_each("groups", groups, len(measurements)))
    return pd.DataFrame({"group": traits.groups, "size": traits.sizes, "traits": traits.phrases()})


def describe_drivers(measurements: pd.DataFrame, labels: ArrayLike, result: Evaluation) -> list[str]:
    """The sentences of ``rotrbm evaluate`` on which measurements set the classes apart.

    ``measurements``, from `measure`, and ``labels`` have a row for each of ``result.rows``.
    """
    labels = one_each("labels", labels, len(result.rows))
    if len(measurements) != len(labels):
        raise InputError(f"measurements has {len(measurements)} rows for the {len(labels)} tested images.")
    traits = Traits(measurements, labels)
    if len(traits.groups) < 2:
        return []
    # A few thresholds on the best measurement are tried in the same folds. The tree works in float32.
    best = next(iter(traits.shares()))
    tree = DecisionTreeClassifier(max_leaf_nodes=2 * len(result.classes), random_state=0)
    values = scale(np.ma.masked_invalid(np.array(measurements[best], float)).filled(np.nan))[:, None]
    alone = np.mean(cross_val_predict(tree, values, labels, cv=PredefinedSplit(result._fold_of)) == labels)
    guess = result.confusion.sum(axis=1).max() / len(labels)

    sentences = [traits.summary("classes")]
    evidence = f"alone it gets {alone:.1%} right, and the features {result.accuracy:.1%}"
    if alone > guess + 2 * result.standard_error:
        if alone - guess >= 0.75 * (result.accuracy - guess):
            sentences.insert(0, f"The {in_words(best)} drives the classes: {evidence}.")
        else:
            sentences.insert(0, f"The features see more than the {in_words(best)}: {evidence}.")
    if len(traits.groups) <= 12:
        sentences += [
            f"  {name}: {text}." for name, text in zip(traits.groups, traits.phrases(), strict=True)
        ]
    return sentences
