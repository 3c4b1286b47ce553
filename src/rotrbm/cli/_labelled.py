"""What the commands that learn from labels share."""

from dataclasses import dataclass

import numpy as np

from .. import analysis
from .._errors import InputError
from ..analysis.counting.drivers import describe_drivers, evaluate_channels
from ..analysis.counting.evaluation import labelled_rows
from ..analysis.encoding import encode
from ..analysis.measuring.measurements import joined
from ..analysis.table import measurer_for
from ..images.groups import find_groups
from ..images.labels import shared_prefixes
from ._console import counted, say
from ._job import Job
from ._options import Reading

_MOST_UNLABELLED = 20_000


@dataclass(frozen=True)
class Labelled:
    """A job's labels and groups. ``rows`` are the labelled images and a sample of the others."""

    job: Job
    labels: np.ndarray
    groups: np.ndarray | None
    rows: np.ndarray
    seed: int

    @classmethod
    def of(cls, job: Job, reading: Reading, how: str | None, seed: int, every_label: bool) -> "Labelled":
        labels = _labels(job)
        groups = find_groups(how, job.stack, reading.labels or reading.points)
        if how is None and groups is not None:
            if _spans_groups(labels, groups):
                say("Objects of one field stay in one fold; to mix them, add --groups none.")
            else:
                say("No class is labelled in two fields, so the folds mix fields, and flatter.")
                groups = None
        total = np.flatnonzero(labels != "")
        rows = total if every_label else labelled_rows(labels, seed)
        if len(rows) < len(total):
            say(f"Using a sample of {len(rows):,} of the {len(total):,} labelled images.")
        others = np.random.default_rng(seed).permutation(np.flatnonzero(labels == ""))[:_MOST_UNLABELLED]
        return cls(job, labels, groups, np.union1d(rows, others), seed)

    def features(self) -> np.ndarray:
        return encode(self.job.fitted(), self.job.images, self.rows, verbose=True)

    def evaluate(self, features: np.ndarray, folds: int, of_model: bool = True) -> analysis.Evaluation:
        return analysis.evaluate(
            features,
            self.labels[self.rows],
            folds=folds,
            groups=None if self.groups is None else self.groups[self.rows],
            model=self.job.model if of_model else None,
            random_state=self.seed,
            verbose=True,
        )

    def predictions(self, result: analysis.Evaluation) -> dict[str, np.ndarray]:
        """A table of all images. A tested one's label comes from the folds that did not see it."""
        images, tested = self.job.images, self.rows[result.rows]
        predicted, confidence = np.empty_like(self.labels), np.empty(len(images))
        predicted[tested], confidence[tested] = result.predicted, result.confidence
        if len(others := np.setdiff1d(np.arange(len(images)), tested)):
            for part in images.walk(others, "Labelling", verbose=True):
                predicted[part], confidence[part] = result.predict(encode(self.job.model, images, part))
        return images.names(slice(None)) | {"predicted": predicted, "confidence": confidence.round(3)}

    def drivers(self, result: analysis.Evaluation) -> list[str]:
        """In words, which plain measurements set the classes of the tested images apart."""
        tested = self.rows[result.rows]
        measurements = joined(measurer_for(self.job.model, self.job.images).parts(tested, verbose=True))
        return describe_drivers(measurements, self.labels[tested], result)

    def channel_worth(self, folds: int) -> dict[str, np.ndarray]:
        return evaluate_channels(
            self.job.model,
            self.job.images,
            self.labels,
            self.rows,
            folds=folds,
            groups=self.groups,
            random_state=self.seed,
            verbose=True,
        )

    def caveat(self) -> str:
        """What a cross-validated accuracy does not say."""
        if not (others := int(np.sum(self.labels == ""))):
            return ""
        return (
            f"That is the accuracy on the labelled images, not on the set with its "
            f"{counted(others, 'other')}. "
            "Suggested images are the hard ones, so on labels of those it comes out too low."
        )


def _spans_groups(labels: np.ndarray, groups: np.ndarray) -> bool:
    pairs = {pair for pair in zip(labels.tolist(), groups.tolist(), strict=True) if pair[0]}
    return len(pairs) > len({label for label, _ in pairs})


def _labels(job: Job) -> np.ndarray:
    if job.stack.labels is not None:
        return job.stack.labels
    if prefixes := shared_prefixes(job.stack.ids.tolist()):
        cure = f"has no class subfolders; to take labels such as {prefixes[0]} from the file names, "
        cure += "add --labels prefix."
    else:
        cure = "has no labels; put each class in a subfolder, give --labels a CSV or a pattern, "
        cure += "or use `rotrbm label`."
    raise InputError(f"{job.source} {cure} To apply a classifier to them, use `rotrbm predict`.")
