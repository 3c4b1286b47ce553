"""How often the classifier would be right on new images like the folder's, and whether to go on labelling.

Images that were labelled for being hard would give too low a figure, and those that are left too high a
figure. So all the images have a place in one random order, which no label changes. The sample is the start of
that order, up to the first image without a label. It does not matter how its images came by their labels, and
each is judged as if it had none.
"""

import hashlib
from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np
from scipy.special import betaincinv

from ..classifier import Learned

#: So many images at the start of the order are judged. More would hardly narrow the interval.
MOST_JUDGED = 2_000
_LEAST_SAMPLE = 24
_FIRST_STAGE = 16
_MOST_STAGES = 4
#: Labelling may stop if the mistakes that are left to correct are at most this share of the folder, because
#: labels that only confirm a guess teach little. To label all the rest gained about half of that share.
_FEW_MISTAKES = 0.015
#: It may also stop if the later half of the labels has gained at most this much,
_LITTLE_GAIN = 0.02
#: unless that half has fewer images of the sample than this. It may then be mere confirmations.
_LEAST_LATER_SAMPLE = 48


class Stage(NamedTuple):
    """A fit to the labels up to some time, and its `Learned.guesses` for the images that are judged."""

    learned: Learned
    chances: np.ndarray

    @classmethod
    def of(cls, learned: Learned, judged: np.ndarray) -> "Stage":
        return cls(learned, learned.guesses(judged))

    def on_sample(self, sample: np.ndarray) -> np.ndarray:
        """The probabilities of ``sample``, which is the start of the judged rows, as if they were new."""
        chances = self.chances[: len(sample)].copy()
        is_taught = self.learned.taught[sample] >= 0
        if is_taught.any():
            chances[is_taught] = self.learned.held_out(sample[is_taught])
        return chances

    def named(self, chances: np.ndarray) -> np.ndarray:
        return self.learned.classes[chances.argmax(axis=1)]


def random_order(keys: Sequence[str]) -> np.ndarray:
    """The rows by a digest of their ``keys``, so the order outlasts a restart and a change of the folder."""
    digests = [hashlib.sha256(key.encode("utf-8", "backslashreplace")).digest() for key in keys]
    return np.argsort(digests, kind="stable")


def stage_sizes(n_labels: int) -> list[int]:
    """About a half of ``n_labels``, a quarter and so on, the smallest first.

    They lie on a fixed grid, so that a stage's fit serves while more labels come.
    """
    if n_labels < 2 * _FIRST_STAGE:
        return []
    thirds = int(3 * np.log2(n_labels / 2 / _FIRST_STAGE))
    sizes = [round(_FIRST_STAGE * 2 ** (step / 3)) for step in range(thirds % 3, thirds + 1, 3)]
    return sizes[-_MOST_STAGES:]


def still_needed(learned: Learned, judged: np.ndarray) -> int:
    """How many random images must be labelled before there is a figure."""
    return int(np.sum(learned.taught[judged[:_LEAST_SAMPLE]] < 0))


def assess(learned: Learned, judged: np.ndarray, stages: Sequence[Stage]) -> dict[str, Any]:
    """Plain JSON values: the accuracy with its interval, the learning curve, and a ``verdict`` on going on.

    ``judged`` is the start of the random order, and ``stages`` are of the `stage_sizes`. The verdict is
    "rising" or "unclear", or one of the reasons to stop: "complete", "good" and "flat".
    """
    first_without_label = np.argmin(np.append(learned.taught[judged] >= 0, False))
    sample = judged[:first_without_label]
    truth = learned.classes[learned.taught[sample]]
    now = Stage.of(learned, judged)
    chances = now.on_sample(sample)
    right = now.named(chances) == truth
    present = _point(learned, right)
    curve = [_point(stage.learned, stage.named(stage.on_sample(sample)) == truth) for stage in stages]

    is_left = learned.taught < 0
    mistakes_left = np.sum(1 - learned.probabilities[is_left].max(axis=1))
    mistakes_left *= _overconfidence(right, chances.max(axis=1))
    if not is_left.any():
        verdict = "complete"
    elif mistakes_left <= _FEW_MISTAKES * len(is_left):
        verdict = "good"
    elif not stages:
        verdict = "unclear"
    elif _gain(stages[-1], now, judged) > _LITTLE_GAIN:
        verdict = "rising"
    elif np.sum(stages[-1].learned.taught[sample] < 0) >= _LEAST_LATER_SAMPLE:
        verdict = "flat"
    else:
        verdict = "unclear"
    return present | {"verdict": verdict, "curve": [*curve, present]}


def interval(n_right: int, n_images: int) -> tuple[float, float]:
    """The 95% interval of Clopper and Pearson (1934). Narrower ones miss too often when mistakes are few."""
    n_wrong = n_images - n_right
    low = betaincinv(n_right, n_wrong + 1, 0.025) if n_right else 0.0
    high = betaincinv(n_right + 1, n_wrong, 0.975) if n_wrong else 1.0
    return float(low), float(high)


def _gain(then: Stage, now: Stage, judged: np.ndarray) -> float:
    """By how much the accuracy has risen, if images without a label are what they now seem to be.

    The sample alone is too small to tell 2 points from none.
    """
    classes = now.learned.classes
    taught = now.learned.taught[judged]
    beliefs = np.where(taught[:, None] >= 0, np.eye(len(classes))[taught], now.chances)
    before, after = (
        np.sum(beliefs, where=stage.named(stage.chances)[:, None] == classes) for stage in (then, now)
    )
    return float(after - before) / len(judged)


def _overconfidence(right: np.ndarray, confidence: np.ndarray) -> float:
    """By what factor the sample has more mistakes than the classifier expects, and at least 1.

    One that has learned from easy images, or from another day's, is too sure of itself.
    """
    # Two more on each side keep a single mistake from deciding.
    return max(1.0, float((np.sum(~right) + 2) / (np.sum(1 - confidence) + 2)))


def _point(learned: Learned, right: np.ndarray) -> dict[str, Any]:
    low, high = interval(int(right.sum()), len(right))
    return {
        "labels": len(learned.rows),
        "sample": len(right),
        "accuracy": float(right.mean()),
        "low": low,
        "high": high,
    }
