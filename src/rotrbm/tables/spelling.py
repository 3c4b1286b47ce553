"""The one rule for when two spellings name one class."""

import re
import unicodedata
from collections import Counter, defaultdict
from collections.abc import Collection, Iterable
from decimal import Decimal

import numpy as np
import pandas as pd


def spellings(labels: Iterable[str], classes: Collection[str] = ()) -> dict[str, str]:
    """From each of ``labels`` to the name of its class, which is one of ``classes`` or its commonest form.

    ``Round.`` and ``round`` are always one class. ``g1`` is the known class ``G1``, and ``1`` the known class
    ``01``, unless the labels or the classes have both forms, and so set them apart.
    """
    distinct = [label for label, _ in Counter(labels).most_common()]
    by_look = {_look(name): name for name in reversed([*classes, *distinct])}
    given = _by_meaning(distinct)
    known = _by_meaning(classes)

    names = {}
    for label in distinct:
        meaning = _meaning(label)
        if label in classes:
            names[label] = label
        elif len(given[meaning]) == len(known[meaning]) == 1:
            names[label] = known[meaning][0]
        else:
            names[label] = by_look[_look(label)]
    return names


def respelt(labels: np.ndarray, classes: Collection[str] = ()) -> np.ndarray:
    """Text ``labels`` with the names that `spellings` gives them."""
    column = pd.Series(labels, dtype=object)
    names = spellings(column[column != ""], classes)
    return column.map(names | {"": ""}).to_numpy(str)


def doubtful_pair(labels: Iterable[str]) -> tuple[str, str] | None:
    """Two labels that may be one class or two, as ``URA3`` and ``ura3`` may, or ``1`` and ``01``."""
    return next(((names[0], names[1]) for names in _by_meaning(labels).values() if len(names) > 1), None)


def _by_meaning(labels: Iterable[str]) -> dict[str | Decimal, list[str]]:
    """The labels of each meaning, with one for each look."""
    by_look: dict[str, str] = {}
    for label in labels:
        by_look.setdefault(_look(label), label)
    groups = defaultdict(list)
    for label in by_look.values():
        groups[_meaning(label)].append(label)
    return groups


def _look(label: str) -> str:
    """Labels of one look are surely one class."""
    look = " ".join(unicodedata.normalize("NFKC", label).split())
    if re.fullmatch(r"[^\W\d_]{4}.*", look) and look[1:].islower():  # a word, which may start a sentence
        return look.lower().rstrip(".")
    return look


def _meaning(label: str) -> str | Decimal:
    """Labels of one meaning may be one class."""
    look = _look(label)
    if re.fullmatch(r"[+-]?\d+(\.\d*)?(e[+-]?\d{1,6})?", look, re.IGNORECASE):
        return Decimal(look)
    return look.casefold().rstrip(".")
