"""What the commands that learn from labels share."""

from functools import cached_property
from pathlib import Path

import numpy as np
import pandas as pd

from .._errors import InputError
from .._messages import counted, some
from ..analysis.counting.copies import find_originals
from ..classifier import Split, sample_of_labels
from ..estimators import (
    InvariantClassifier,
    Learner,
    class_order,
    earlier_of,
    with_new_features,
    with_unlabelled,
)
from ..images import ImageSet
from ..images.groups import find_groups
from ..images.labels import shared_prefixes
from ..tables.history import history_path
from ..tables.spelling import respelt
from ._console import say
from ._job import Job
from ._options import Reading

# Three groups against three lie apart by chance one time in ten, and four against four one time in 35.
_LEAST_GROUPS = 4


class Labelled:
    """A job's labelled images and a sample of the others, which are its ``rows``, with labels and groups.

    With an ``earlier`` classifier, the labels are added to those that it has learned.
    """

    def __init__(
        self,
        job: Job,
        reading: Reading,
        how: str | None,
        seed: int,
        every_label: bool,
        earlier: InvariantClassifier | None = None,
    ) -> None:
        self.job = job
        self.seed = seed
        labels = _labels(job)
        if earlier is not None:
            if doubt := doubt_about_subfolders(job, reading):
                raise InputError(
                    f"{doubt} Give the labels as --labels, or --labels folders if these are new classes."
                )
            labels = respelt(labels, class_order(earlier))
        #: The classes in the order of their number keys.
        self.order = [] if earlier is None else class_order(earlier)
        self._earlier = earlier
        self._taken_off = np.empty(0, int)
        self._cut_anew: list[int] = []
        table = Path(reading.labels or "").expanduser()
        if table.suffix == ".csv" and not reading.label_column and history_path(table).exists():
            self._follow_page(table)
        given = np.flatnonzero(labels != "")
        used = given if every_label else given[sample_of_labels(labels[given], seed)]
        if len(used) < len(given):
            say(f"Using a sample of {len(used):,} of the {len(given):,} labelled images.")
        used = np.union1d(used, self._taken_off)
        self.rows = with_unlabelled(used, np.flatnonzero(labels == ""), seed)
        self.labels = labels[self.rows]
        self._n_unlabelled = len(labels) - len(given)

        groups = find_groups(how, job.stack, reading.labels or reading.points, labels)
        self._noun = "group" if groups is None else groups.noun
        self.groups = None if groups is None else groups.names[self.rows]
        self.originals = np.arange(len(self.rows))

    @cached_property
    def images(self) -> ImageSet:
        whole = self.job.images
        return whole if len(self.rows) == len(whole) else whole.take(self.rows)

    def split(self, folds: int) -> Split:
        """Folds that part no group, and no image from its copies."""
        given = np.flatnonzero(self.labels != "")
        given = given[sample_of_labels(self.labels[given], self.seed)]
        self.originals = find_originals(self.images, given, self.labels[given], verbose=True)
        if n_copies := int(np.sum(self.originals != np.arange(len(self.originals)))):
            say(f"Found {counted(n_copies, 'duplicate')} among the labels; each shares its original's fold.")
        split = Split.of(given, self.labels[given], self.groups, self.originals, folds, self.seed, self._noun)
        if self.groups is not None:
            say(f"The images of one {self._noun} stay in one fold.")
        if untested := int(np.sum(~split.tested)):
            reason = "the only one with its label"
            if self.groups is not None:
                reason = f"its class is in one {self._noun} alone"
            say(f"Not tested, as {reason}: {counted(untested, 'image')}.")
        return split

    @cached_property
    def features(self) -> np.ndarray:
        return self.job.encode(self.images)

    def learner(self) -> Learner:
        model = self.job.model
        earlier = self._earlier
        if earlier is not None:
            earlier = with_new_features(earlier, self.features[np.isin(self.rows, self._cut_anew)])
        learner = Learner(self.features, model, self.seed, earlier_of(earlier), self.images, self.originals)
        return learner.without(np.searchsorted(self.rows, self._taken_off).tolist())

    def caveat(self) -> str:
        """What a cross-validated accuracy does not say."""
        if 0 < (count := self._most_groups_of_a_class()) < _LEAST_GROUPS:
            return (
                f"But {count} {self._noun}s of a class cannot show that the classes differ, since so few may "
                f"differ by chance. Label at least {_LEAST_GROUPS} of each."
            )
        if not self._n_unlabelled:
            return "That holds for images like these. On another slide or day, `rotrbm audit` measures it."
        others = counted(self._n_unlabelled, "other")
        return (
            f"That is the accuracy on the labelled images, not on the set with its {others}, "
            "which `rotrbm audit` measures."
        )

    def _most_groups_of_a_class(self) -> int:
        """0 unless there are groups, and each holds one class."""
        if self.groups is None:
            return 0
        pairs = pd.DataFrame({"group": self.groups, "label": self.labels})[
            self.labels != ""
        ].drop_duplicates()
        return int(pairs["label"].value_counts().max()) if pairs["group"].is_unique else 0

    def _follow_page(self, table: Path) -> None:
        """A labelling page's table also tells the order of the classes, and which labels were taken off."""
        from ..images.identity import identify
        from ..labelling.folder import Folder
        from ..labelling.store import LabelStore

        # Only an earlier classifier has labels to forget, which takes knowing the images.
        if self._earlier is None:
            store = LabelStore(table, [], read_only=True)
        else:
            stack = self.job.stack
            store = LabelStore(table, identify(stack, verbose=True), read_only=True, source=stack)
        names = respelt(np.array(store.snapshot.classes, str), self.order).tolist()
        self.order = list(dict.fromkeys([*names, *self.order]))
        if self._earlier is not None and self.job.model_file is not None:
            folder = Folder(table.parent)
            self._cut_anew = store.cut_anew(folder.learned_by(self.job.model_file))
            self._taken_off = np.array(store.snapshot.taken_off, int)
            self._earlier = folder.without_taken_off(self._earlier, store)


def doubt_about_subfolders(job: Job, reading: Reading) -> str:
    """Why the subfolders are no classes to add to the job's classifier, or "".

    Unasked, they count as classes only if the classifier knows one of them. Otherwise they are more likely
    dishes or days.
    """
    labels = job.stack.labels
    if job.classifier is None or labels is None or reading.labels or reading.label_column:
        return ""
    if job.stack.reader.catalog.annotated_labels() is not None:
        return ""
    classes = class_order(job.classifier)
    names = sorted(set(respelt(labels, classes).tolist()) - {""})
    if not set(names).isdisjoint(classes):
        return ""
    return f"No subfolder of {job.source} ({some(names)}) is a class of {job.model_file} ({some(classes)})."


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
