"""The classifier, which follows the labels in memory and on disk."""

import threading
from collections.abc import Hashable, Iterator, Sequence
from contextlib import contextmanager
from typing import Any

import numpy as np
import pandas as pd

from .._errors import InputError
from ..classifier import Learned
from ..estimators import Encoder, InvariantClassifier, Learner, classifier_from, earlier_of, with_new_features
from ..images import ImageSet
from .accuracy import MOST_JUDGED, Stage, assess, random_order, stage_sizes, still_needed
from .folder import Folder
from .store import LabelStore, Snapshot

_MOST_DOUBTED = 120
_MOST_EXAMPLES = 64
_MOST_PASSED = 200
_SECONDS_BETWEEN_SAVES = 3.0
# Pixels that recur more often, as an empty tile's do, will recur among new images too.
_MOST_COPIES = 8


class Learning:
    """Answers from the labels that ``store`` holds, and refits when they have changed.

    With an ``earlier`` classifier, the labels are added to those that it has learned from. If that has a
    network, the saved classifier keeps it, which takes the ``images``. The page's guesses are the kernel's.
    """

    def __init__(
        self,
        model: Encoder,
        features: np.ndarray,
        store: LabelStore,
        seed: int,
        earlier: InvariantClassifier | None = None,
        images: ImageSet | None = None,
    ) -> None:
        #: Why the classifier on disk is out of date, if it is.
        self.trouble = ""
        self._model = model
        self._store = store
        self._features = features
        self._squared_lengths = np.einsum("ij,ij->i", features, features)
        if earlier is not None:
            earlier = with_new_features(earlier, features[store.cut_anew()])
        originals = _originals(store.contents)
        self._learner = Learner(features, model, seed, earlier_of(earlier), images, originals, disturbs=False)
        self._lock = threading.Lock()
        self._fit: tuple[Snapshot, Learned] | None = None
        self._saved: Learned | None = None
        # A classifier that was there is only removed for want of classes once the labels have been changed.
        self._first = store.snapshot
        self._order = random_order(store.keys)
        #: The rows that were drawn at random. The page shows no guess for them.
        self._drawn: frozenset[int] = frozenset()
        self._drawing = threading.Lock()
        self._stages: dict[Hashable, Stage] = {}
        self._assessing = threading.Lock()

    def predictions(self) -> dict[str, Any]:
        """Each image's likeliest class and its percentage, and the doubted rows with what they look like."""
        snapshot, learned = self._fitted()
        classes = learned.classes.astype(str)
        answer = {"version": snapshot.version, "classes": classes.tolist(), "drawn": self._pending()}
        if len(learned.classes) < 2:
            return answer | {"predicted": None, "confidence": None, "doubted": []}
        doubted = learned.doubted(_MOST_DOUBTED + len(snapshot.kept))
        rivals = classes[learned.left_out[np.searchsorted(learned.rows, doubted)].argmax(axis=1)]
        return answer | {
            "predicted": learned.probabilities.argmax(axis=1).tolist(),
            "confidence": (100 * learned.probabilities.max(axis=1).astype(float)).round(2).tolist(),
            "doubted": list(zip(doubted.tolist(), rivals.tolist(), strict=True)),
        }

    def accuracy(self) -> dict[str, Any]:
        """What `assess` gives, or the verdict "unknown" with the number of random images that it needs."""
        snapshot, learned = self._fitted()
        judged = self._order[:MOST_JUDGED]
        answer = {"version": snapshot.version, "needed": still_needed(learned, judged)}
        if answer["needed"] or len(learned.classes) < 2:
            return answer | {"verdict": "unknown", "curve": []}
        with self._assessing:
            return answer | assess(learned, judged, self._earlier_stages(snapshot, judged))

    def suggest(self, count: int, skipped: Sequence[int]) -> list[int]:
        """From the latest finished fit if it has any to offer, so as not to wait for a slow one."""
        skipped = [*skipped, *self._pending()]
        found = [] if self._fit is None else self._unlabelled(self._fit[1], count, skipped)
        return found or self._unlabelled(self._fitted()[1], count, skipped)

    def draw(self, count: int) -> list[int]:
        """The next unlabelled rows of the random order, or none before the classifier can guess.

        So one that is passed over comes back. If the user could leave out the hard ones, the accuracy would
        seem higher than it is.
        """
        _, learned = self._fit or self._fitted()
        if len(learned.classes) < 2:
            return []
        is_free = (self._store.snapshot.codes < 0) & (learned.taught < 0)
        rows = self._order[is_free[self._order]][:count].tolist()
        with self._drawing:
            self._drawn |= set(rows)
        return rows

    def nearest(self, rows: Sequence[int], count: int, without: Sequence[int], unlabelled: bool) -> list[int]:
        """The other images that are closest to any of ``rows``, the closest first."""
        examples = np.random.default_rng(0).permutation(rows)[:_MOST_EXAMPLES]
        to_each = self._squared_lengths[examples] - 2 * (self._features @ self._features[examples].T)
        distances = self._squared_lengths + to_each.min(axis=1)
        allowed = self._store.snapshot.codes < 0 if unlabelled else np.ones(len(distances), bool)
        allowed[[*rows, *without, *self._pending()]] = False
        candidates = np.flatnonzero(allowed)
        return candidates[np.argsort(distances[candidates], kind="stable")[:count]].tolist()

    @contextmanager
    def saving_to(self, folder: Folder) -> Iterator[None]:
        """Keep the classifier in ``folder`` up to date from a thread, and once more at the end."""
        stop = threading.Event()

        def keep() -> None:
            while not stop.wait(_SECONDS_BETWEEN_SAVES):
                try:
                    self._save(folder)
                    self.trouble = ""
                except InputError as error:
                    self.trouble = str(error)
                except OSError as error:
                    self.trouble = f"{folder.classifier} cannot be written ({error.strerror})."

        thread = threading.Thread(target=keep, daemon=True)
        thread.start()
        try:
            yield
        finally:
            stop.set()
            thread.join()
            self._save(folder)

    def _pending(self) -> list[int]:
        """The rows that were drawn and have no label."""
        codes = self._store.snapshot.codes
        return [row for row in self._drawn if codes[row] < 0]

    def _earlier_stages(self, snapshot: Snapshot, judged: np.ndarray) -> list[Stage]:
        """The fits to the first labels that were given. They are kept for as long as those labels stay."""
        # A sheet gives many labels in one step, and may be sorted by class.
        shuffled = self._order[snapshot.codes[self._order] >= 0]
        as_given = shuffled[np.argsort(self._store.label_times()[shuffled], kind="stable")]
        stages: dict[Hashable, Stage] = {}
        for size in stage_sizes(len(as_given)):
            labels = snapshot.labels
            labels[as_given[size:]] = ""
            key = (labels.tobytes(), tuple(snapshot.renamed.items()), tuple(snapshot.taken_off))
            if key in self._stages:
                stages[key] = self._stages[key]
            elif len((learned := self._learn(snapshot, labels)).classes) >= 2:
                stages[key] = Stage.of(learned, judged)
        self._stages = stages
        return list(stages.values())

    def _learn(self, snapshot: Snapshot, labels: np.ndarray) -> Learned:
        return self._learner.without(snapshot.taken_off).fit(labels, renamed=snapshot.renamed)

    def _unlabelled(self, learned: Learned, count: int, skipped: Sequence[int]) -> list[int]:
        codes = self._store.snapshot.codes
        since = np.clip(np.sum(codes >= 0) - len(learned.rows), 0, _MOST_PASSED)
        found = learned.suggest(count + len(skipped) + int(since))
        return found[(codes[found] < 0) & ~np.isin(found, skipped)][:count].tolist()

    def _save(self, folder: Folder) -> None:
        snapshot, learned = self._fitted()
        if learned is self._saved:
            return
        keys = [self._store.keys[row] for row in learned.rows]
        if len(learned.classes) >= 2:
            folder.write_classifier(classifier_from(self._model, learned, order=snapshot.classes), keys)
        elif not _same_labels(snapshot, self._first) or self._saved is not None:
            folder.write_classifier(None, keys)
        self._saved = learned

    def _fitted(self) -> tuple[Snapshot, Learned]:
        with self._lock:
            snapshot = self._store.snapshot
            if self._fit is not None and _same_labels(snapshot, self._fit[0]):
                learned = self._fit[1]
            else:
                learned = self._learn(snapshot, snapshot.labels)
            self._fit = snapshot, learned
            return self._fit


def _originals(contents: list[str]) -> np.ndarray:
    """For each image, the first row with its pixels. A copy must not vouch for its image."""
    rows = pd.Series(np.arange(len(contents)))
    copies = rows.groupby(contents)
    return copies.transform("first").where(copies.transform("size") <= _MOST_COPIES, rows).to_numpy()


def _same_labels(one: Snapshot, other: Snapshot) -> bool:
    same_classes = one.classes == other.classes and one.renamed == other.renamed
    return same_classes and one.taken_off == other.taken_off and np.array_equal(one.codes, other.codes)
