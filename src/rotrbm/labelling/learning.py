"""The classifier, which follows the labels in memory and on disk."""

import threading
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from typing import Any

import numpy as np

from .._errors import InputError
from ..classifier import Learned
from ..estimators import BaseRBM, InvariantClassifier, InvariantEncoder, Learner, classifier_from
from .folder import Folder
from .store import Guess, LabelStore, Snapshot

_MOST_DOUBTED = 120
_MOST_EXAMPLES = 64
_MOST_PASSED = 200
_SECONDS_BETWEEN_SAVES = 3.0


class Learning:
    """Answers from the labels that ``store`` holds, and refits when they have changed.

    With an ``earlier`` classifier, the labels are added to those that it has learned from.
    """

    def __init__(
        self,
        model: InvariantEncoder | BaseRBM,
        features: np.ndarray,
        store: LabelStore,
        seed: int,
        earlier: InvariantClassifier | None = None,
    ) -> None:
        #: Why the classifier on disk is out of date, if it is.
        self.trouble = ""
        self._model = model
        self._store = store
        self._features = features
        self._squared_lengths = np.einsum("ij,ij->i", features, features)
        self._learner = Learner(features, model, seed, earlier=earlier)
        self._lock = threading.Lock()
        self._fit: tuple[Snapshot, Learned] | None = None
        self._saved: Learned | None = None
        # A classifier that was there is only removed for want of classes once the labels have been changed.
        self._first = store.snapshot
        #: The rows that were drawn at random, each with the latest guess that was made without its label.
        self._drawn: dict[int, Guess] = {}
        self._drawing = threading.Lock()
        self._rng = np.random.default_rng([seed, store.n_labels])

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

    def suggest(self, count: int, skipped: Sequence[int]) -> list[int]:
        """From the latest finished fit if it has any to offer, so as not to wait for a slow one."""
        skipped = [*skipped, *self._pending()]
        found = [] if self._fit is None else self._unlabelled(self._fit[1], count, skipped)
        return found or self._unlabelled(self._fitted()[1], count, skipped)

    def draw(self, count: int) -> list[int]:
        """Unlabelled rows at random, to test the classifier on, or none before it can guess.

        Those of an earlier draw that have no label yet come first. If the user could pass over the hard
        ones, the accuracy would seem higher than it is.
        """
        snapshot, learned = self._fit or self._fitted()
        if len(learned.classes) < 2:
            return []
        pending = self._pending()
        with self._drawing:
            is_free = (self._store.snapshot.codes < 0) & (snapshot.codes < 0)
            is_free[pending] = False
            new = self._rng.permutation(np.flatnonzero(is_free))[: max(0, count - len(pending))].tolist()
            self._guess(new, learned)
        return [*pending, *new][:count]

    def guesses(self) -> dict[int, Guess]:
        """For each row that was drawn at random, what it was taken for before it had a label."""
        classes = self._store.snapshot.classes
        with self._drawing:
            return {row: guess for row, guess in self._drawn.items() if guess.label in classes}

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
        with self._drawing:
            return [row for row in self._drawn if codes[row] < 0]

    def _guess(self, rows: list[int], learned: Learned) -> None:
        for row in rows:
            label = learned.classes[learned.probabilities[row].argmax()]
            self._drawn[row] = Guess(str(label), len(learned.rows))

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
                labels = np.array([*snapshot.classes, ""])[snapshot.codes]
                learned = self._learner.without(snapshot.taken_off).fit(labels, renamed=snapshot.renamed)
                if len(learned.classes) >= 2:
                    with self._drawing:
                        self._guess([row for row in self._drawn if snapshot.codes[row] < 0], learned)
            self._fit = snapshot, learned
            return self._fit


def _same_labels(one: Snapshot, other: Snapshot) -> bool:
    same_classes = one.classes == other.classes and one.renamed == other.renamed
    return same_classes and one.taken_off == other.taken_off and np.array_equal(one.codes, other.codes)
