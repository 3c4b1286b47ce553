"""From predictions and the labels of a random sample to true counts, with intervals.

The estimate rests on how the sample was drawn, and on nothing that the classifier claims. A good classifier
makes the interval narrow, and a poor one only makes it wide.

The strata are the predicted classes, and the least confident third of a large one. Each gets at least one
image. A class's estimate is the sum, over the strata, of the stratum's size times the class's share of its
sample. If every image is labelled, the interval is the exact count.
"""

import numpy as np
import pandas as pd
from numpy.typing import ArrayLike
from scipy.special import ndtri

from ..._checks import check_count
from ..._errors import InputError
from ...tables.spelling import respelt

_Z = ndtri(0.975)
_CONTINUITY = 0.08  # of the images that one label stands for
# A predicted class with this share of the images has a second stratum, for its least confident third.
_LEAST_SPLIT = 0.05
_LEAST_SPLIT_IMAGES = 12


def draw_sample(predictions: pd.DataFrame, size: int, *, random_state: int = 0) -> np.ndarray:
    """The rows of ``predictions`` to label for an `audit`, in a random order.

    The sample is stratified by predicted class, and leans to rare classes and to doubtful predictions. With
    the same ``random_state``, a larger sample holds a smaller one, so no label is wasted.

    Parameters
    ----------
    predictions : DataFrame
        What `classify` gave for the whole set.
    size : int
        A set of fewer images is drawn whole.
    random_state : int, default=0
    """
    check_count("size", size)
    strata = _strata(predictions)
    if size <= strata.max():
        raise InputError(
            f"A sample of {size:,} cannot cover the predicted classes; draw at least {strata.max() + 1:,}."
        )
    rng = np.random.default_rng(random_state)
    shuffled = rng.permutation(len(strata))
    wanted = np.bincount(_allocation(predictions, strata)[:size])
    turn = pd.Series(shuffled).groupby(strata[shuffled]).cumcount().to_numpy()
    # Rare strata come late in the shuffled order, and a labeller must not be able to tell.
    return rng.permutation(shuffled[turn < wanted[strata[shuffled]]])


def audit(predictions: pd.DataFrame, rows: ArrayLike, labels: ArrayLike) -> pd.DataFrame:
    """Each class's true count with a 95% interval, from the labels of the sample that `draw_sample` gave.

    Parameters
    ----------
    predictions : DataFrame
        What `classify` gave for the whole set.
    rows : array of int
        What `draw_sample` gave. Images that were chosen in any other way give no valid interval.
    labels : array, like ``rows``
        The true class of each, which may be one that the classifier does not know. ``round`` is its
        class ``Round``.

    Returns
    -------
    DataFrame
        ``class``; the number of images ``predicted`` as it; the ``estimate`` of the true number, between
        ``low`` and ``high``; the classifier's ``precision`` and ``recall``; and ``more_labels``, about how
        many more would halve the interval.

    Examples
    --------
    >>> truth = np.repeat(["cell", "debris"], [850, 150])
    >>> predictions = pd.DataFrame({"predicted": np.repeat(["cell", "debris"], [950, 50]), "confidence": 1})
    >>> rows = draw_sample(predictions, 100)
    >>> counts = audit(predictions, rows, truth[rows])
    >>> int(counts["predicted"][1]), bool(counts["low"][1] <= 150 <= counts["high"][1])
    (50, True)
    """
    rows = np.asarray(rows)
    answers = np.asarray(labels).astype(str)
    if answers.shape != rows.shape:
        raise InputError(f"labels has shape {answers.shape} for {len(rows)} drawn images.")
    if missing := np.sum(pd.isna(np.asarray(labels, object)) | (answers == "")):
        raise InputError(
            f"{missing:,} of the drawn images have no label. Leaving any out would bias the counts."
        )
    strata = _strata(predictions)
    sizes = np.bincount(strata)
    drawn = np.bincount(strata[rows], minlength=len(sizes))
    if not drawn.all() or len(set(rows.tolist())) < len(rows):
        raise InputError("These rows are not a sample that draw_sample gave for these predictions.")

    predicted = np.asarray(predictions["predicted"]).astype(str)
    named = [name.removeprefix("p_") for name in predictions if name.startswith("p_")]
    known = respelt(np.array(named) if named else np.unique(predicted[predicted != ""]))
    predicted = respelt(predicted, known.tolist())
    answers = respelt(answers, known.tolist())
    classes = np.union1d(known, answers)
    found = np.zeros((len(classes), len(sizes)))
    np.add.at(found, (np.searchsorted(classes, answers), strata[rows]), 1)
    shares = found / drawn
    estimate = shares @ sizes
    low, high = _interval(shares, drawn, sizes)

    is_own = classes[:, None] == predicted[np.unique(strata, return_index=True)[1]]
    right = (shares * is_own) @ sizes
    with np.errstate(invalid="ignore"):  # NaN for a class that is never predicted, or never found
        precision = right / (is_own @ sizes)
        recall = right / estimate
    counts = {
        "class": classes,
        "predicted": is_own @ sizes,
        "estimate": np.rint(estimate).astype(int),
        "low": np.floor(low + 1e-3).astype(int),
        "high": np.ceil(high - 1e-3).astype(int),
        "precision": precision.round(3),
        "recall": recall.round(3),
        "more_labels": _more_labels(shares, drawn, high - low, _allocation(predictions, strata)),
    }
    return pd.DataFrame(counts)


def _strata(predictions: pd.DataFrame) -> np.ndarray:
    """Each image's stratum, from 0. Most mistakes are among the least confident predictions of a class."""
    codes = np.unique(np.asarray(predictions["predicted"]).astype(str), return_inverse=True)[1]
    rank = pd.Series(predictions["confidence"]).groupby(codes).rank(method="first", pct=True).to_numpy()
    is_large = np.bincount(codes)[codes] >= max(_LEAST_SPLIT * len(codes), _LEAST_SPLIT_IMAGES)
    return np.unique(2 * codes + (is_large & (rank <= 1 / 3)), return_inverse=True)[1]


def _allocation(predictions: pd.DataFrame, strata: np.ndarray) -> np.ndarray:
    """The stratum that gets the first label, the second, and so on, as Neyman's allocation grows."""
    table = pd.DataFrame({"class": predictions["predicted"], "doubt": 1 - predictions["confidence"]})
    by_stratum = table.groupby(strata)["doubt"]
    # Equal shares would suit the rare classes best, and proportional ones the common. This lies between.
    weight = by_stratum.transform("size") * table.groupby("class")["doubt"].transform("size") ** -0.3
    weight *= (by_stratum.transform("mean") + 0.05) ** 0.25
    taken = by_stratum.cumcount()
    cost = np.sqrt(taken * (taken + 1)) / weight
    return strata[np.argsort(cost.to_numpy(), kind="stable")]


def _interval(shares: np.ndarray, drawn: np.ndarray, sizes: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Wilson's score interval, carried over to a total of strata. ``shares`` is (classes, strata).

    A total is in the interval if the estimate is within 1.96 standard errors of it. That error is the one of
    the likeliest shares with that total, so a stratum with no mistake in its sample is still uncertain.
    ``drawn`` is (strata,), or (plans, 1, strata) for several samples at once.
    """
    # The variance of a stratum's count is its size × its leverage × share × (1 − share).
    leverage = (sizes - drawn) / drawn * sizes / np.maximum(sizes - 1, 1)

    def lower_limit(observed: np.ndarray) -> np.ndarray:
        """By bisection on the logarithm of the Lagrange multiplier that holds the total down."""
        power = np.zeros(1)
        for step in 10 / 2 ** np.arange(18):
            pull = np.exp(power) * leverage
            likeliest = 2 * observed / (1 + pull + np.sqrt((1 - pull) ** 2 + 4 * pull * (1 - observed)))
            gap = (observed - likeliest) @ sizes
            variance = (leverage * likeliest * (1 - likeliest)) @ sizes
            # A count of few mistakes moves in jumps, and without some allowance it would miss too often.
            too_far = gap - _CONTINUITY * (sizes.sum() / drawn.sum(axis=-1) - 1) > _Z * np.sqrt(variance)
            power = power + np.where(too_far, -step, step)[..., None]
        return np.maximum(
            likeliest @ sizes, np.sum(observed * drawn, axis=-1)
        )  # the labelled images are certain

    return lower_limit(shares), sizes.sum() - lower_limit(1 - shares)


def _more_labels(
    shares: np.ndarray, drawn: np.ndarray, widths: np.ndarray, allocation: np.ndarray
) -> np.ndarray:
    """How many more labels would halve each width, if the shares stayed as they are."""
    sizes = np.bincount(allocation)
    totals = np.geomspace(drawn.sum(), len(allocation), 40).round().astype(int)
    plans = np.maximum([np.bincount(allocation[:total], minlength=len(sizes)) for total in totals], drawn)
    low, high = _interval(shares, plans[:, None], sizes)
    # The last plan labels every image, and leaves no width.
    return totals[np.argmax(high - low <= widths / 2 + 1e-6, axis=0)] - drawn.sum()
