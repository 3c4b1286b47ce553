"""Which labels are tested, and in which folds."""

import warnings
from typing import NamedTuple

import numpy as np
import pandas as pd
from sklearn.model_selection import StratifiedGroupKFold, StratifiedKFold

from .._checks import check_count
from .._errors import InputError
from .._messages import counted

#: Of more labelled images, a sample is cross-validated.
MOST_LABELLED = 10_000
FOLDS = 5


class UntestableError(InputError):
    """Labels on which no accuracy can be measured."""


class Split(NamedTuple):
    """Labelled ``rows`` in folds. The fold -1 is never left out, and only ``tested`` rows are scored."""

    rows: np.ndarray
    labels: np.ndarray
    folds: np.ndarray
    tested: np.ndarray
    groups: np.ndarray

    @classmethod
    def of(
        cls,
        rows: np.ndarray,
        labels: np.ndarray,
        groups: np.ndarray | None,
        originals: np.ndarray | None,
        n_folds: int,
        seed: int,
        noun: str = "group",
    ) -> "Split":
        """``groups`` and ``originals`` have an entry for each image of the set, labelled or not."""
        check_count("folds", n_folds, 2)
        if groups is not None and (missing := np.sum(groups[rows].astype(str) == "")):
            raise InputError(f"{missing:,} of the labelled images have no group. Give each of them one.")
        # A copy belongs where its original does.
        members = rows if originals is None else originals[rows]
        if groups is not None:
            members = groups[members].astype(str)
        members = np.unique(members, return_inverse=True)[1]
        codes = np.unique(labels, return_inverse=True)[1]

        # A class can be tested only if it is in two groups, so that one of them can be learned from.
        n_members = pd.Series(members).groupby(codes).nunique().to_numpy()
        testable = n_members > 1
        if groups is not None and testable.sum() < 2:
            which = "Each class" if not testable.any() else "Each class but one"
            raise UntestableError(
                f"{which} is labelled in one {noun} only, so an accuracy could be that of telling the "
                f"{noun}s apart. Label the classes in two {noun}s or more."
            )
        if not testable.any():
            raise UntestableError("Each class has only one image, or copies of one. Label other images.")
        tested = np.flatnonzero(testable[codes])
        # A fold that left out one class alone would tilt the rest against it, and score below chance.
        n_folds = min(n_folds, int(n_members.max()))
        kind = StratifiedKFold if len(set(members)) == len(rows) else StratifiedGroupKFold
        splitter = kind(n_folds, shuffle=True, random_state=seed)
        fold_of_member = np.full(len(rows), -1)
        with warnings.catch_warnings(action="ignore"):  # of classes that are too small to be in every fold
            for fold, (_, test) in enumerate(splitter.split(tested, codes[tested], members[tested])):
                fold_of_member[members[tested[test]]] = fold
        return cls(rows, labels, fold_of_member[members], testable[codes], members)


def sample_of_labels(labels: np.ndarray, seed: int) -> np.ndarray:
    """Which of ``labels`` are cross-validated, if there are enough."""
    given = pd.Series(labels)
    if given.nunique() < 2 or given.is_unique:
        raise UntestableError(
            "Evaluation needs at least 2 classes, and 2 images of one; there are "
            f"{counted(len(given), 'label')}, of which {given.nunique():,} differ. Label more images."
        )
    # Two images of each class come first, and then the classes keep their shares.
    by_class = given.sample(frac=1, random_state=seed).groupby(given)
    rank = by_class.cumcount()
    urgency = (rank / by_class.transform("size")).where(rank >= 2, 0)
    return np.sort(urgency.nsmallest(MOST_LABELLED).index)
