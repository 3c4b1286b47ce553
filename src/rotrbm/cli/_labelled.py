"""What the commands that learn from labels share."""

import numpy as np
import pandas as pd

from .. import analysis
from .._errors import InputError
from ..analysis.counting.evaluation import FOLDS, labelled_rows
from ..estimators import Encoder, with_unlabelled
from ..images.groups import find_groups
from ..images.labels import shared_prefixes
from ._console import counted, say
from ._job import Job
from ._options import Reading


class Labelled:
    """A job's labels and groups. ``rows`` are the labelled images and a sample of the others."""

    def __init__(self, job: Job, reading: Reading, how: str | None, seed: int, every_label: bool) -> None:
        self.seed = seed
        self.labels = _labels(job)
        self.groups = find_groups(how, job.stack, reading.labels or reading.points)
        given = np.flatnonzero(self.labels != "")
        if how is None and self.groups is not None:
            if pd.Series(self.groups[given]).groupby(self.labels[given]).nunique().max() > 1:
                say("Objects of one field stay in one fold; to mix them, add --groups none.")
            else:
                say("No class is labelled in two fields, so the folds mix fields, and flatter.")
                self.groups = None
        used = given if every_label else labelled_rows(self.labels, seed)
        if len(used) < len(given):
            say(f"Using a sample of {len(used):,} of the {len(given):,} labelled images.")
        self.rows = with_unlabelled(used, np.flatnonzero(self.labels == ""), seed)

    def evaluate(
        self, features: np.ndarray, model: Encoder | None, folds: int = FOLDS
    ) -> analysis.Evaluation:
        labels = self.labels[self.rows]
        groups = None if self.groups is None else self.groups[self.rows]
        return analysis.evaluate(
            features, labels, folds=folds, groups=groups, model=model, random_state=self.seed, verbose=True
        )

    def caveat(self) -> str:
        """What a cross-validated accuracy does not say."""
        if not (others := int(np.sum(self.labels == ""))):
            return ""
        return (
            f"That is the accuracy on the labelled images, not on the set with its {counted(others, 'other')}"
            ". Suggested images are the hard ones, so on labels of those it comes out too low."
        )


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
