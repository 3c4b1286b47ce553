"""The classifier, which follows the labels in memory and on disk."""

import threading
import warnings
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from pathlib import Path
from typing import Any

import numpy as np

from ..classifier import Learned
from ..estimators import BaseRBM, InvariantEncoder, Learner, classifier_from
from .store import LabelStore, Snapshot

_MOST_DOUBTED = 120
_MOST_EXAMPLES = 64
_MOST_PASSED = 200
_SECONDS_BETWEEN_SAVES = 3.0


class Learning:
    """Answers from the labels that ``store`` holds, and refits when they have changed."""

    def __init__(
        self, model: InvariantEncoder | BaseRBM, features: np.ndarray, store: LabelStore, seed: int
    ) -> None:
        self._model = model
        self._store = store
        self._features = features
        self._squared_lengths = np.einsum("ij,ij->i", features, features)
        self._learner = Learner(features, model, seed)
        self._lock = threading.Lock()
        self._fit: tuple[Snapshot, Learned] | None = None
        # A classifier that was there is only removed for want of classes once the labels have been changed.
        self._first_version = store.snapshot.version
        self._saved_version = 0

    def predictions(self) -> dict[str, Any]:
        """Each image's likeliest class and its percentage, and the doubted rows with what they look like."""
        snapshot, learned = self._fitted()
        answer = {"version": snapshot.version, "classes": snapshot.classes, "doubted": []}
        if len(learned.classes) < 2:
            return answer | {"predicted": None, "confidence": None}
        places = np.array([snapshot.classes.index(name) for name in learned.classes])
        doubted = learned.doubted(_MOST_DOUBTED)
        rivals = learned.classes[learned.left_out[np.searchsorted(learned.rows, doubted)].argmax(axis=1)]
        return answer | {
            "predicted": places[learned.probabilities.argmax(axis=1)].tolist(),
            "confidence": (100 * learned.probabilities.max(axis=1).astype(float)).round(2).tolist(),
            "doubted": list(zip(doubted.tolist(), rivals.tolist(), strict=True)),
        }

    def suggest(self, count: int, skipped: Sequence[int]) -> list[int]:
        """From the latest finished fit if it has any to offer, so as not to wait for a slow one."""
        found = [] if self._fit is None else self._unlabelled(self._fit[1], count, skipped)
        return found or self._unlabelled(self._fitted()[1], count, skipped)

    def nearest(self, rows: Sequence[int], count: int, without: Sequence[int], unlabelled: bool) -> list[int]:
        """The other images that are closest to any of ``rows``, the closest first."""
        examples = np.random.default_rng(0).permutation(rows)[:_MOST_EXAMPLES]
        to_each = self._squared_lengths[examples] - 2 * (self._features @ self._features[examples].T)
        distances = self._squared_lengths + to_each.min(axis=1)
        allowed = self._store.snapshot.codes < 0 if unlabelled else np.ones(len(distances), bool)
        allowed[[*rows, *without]] = False
        candidates = np.flatnonzero(allowed)
        return candidates[np.argsort(distances[candidates], kind="stable")[:count]].tolist()

    @contextmanager
    def saving_to(self, path: Path) -> Iterator[None]:
        """Keep the classifier at ``path`` up to date from a thread, and once more at the end."""
        stop = threading.Event()

        def keep() -> None:
            while not stop.wait(_SECONDS_BETWEEN_SAVES):
                try:
                    self._save(path)
                except OSError as error:
                    warnings.warn(f"{path} could not be written ({error.strerror}).", stacklevel=1)

        thread = threading.Thread(target=keep, daemon=True)
        thread.start()
        try:
            yield
        finally:
            stop.set()
            thread.join()
            self._save(path)

    def _unlabelled(self, learned: Learned, count: int, skipped: Sequence[int]) -> list[int]:
        codes = self._store.snapshot.codes
        since = np.clip(np.sum(codes >= 0) - len(learned.rows), 0, _MOST_PASSED)
        found = learned.suggest(count + len(skipped) + int(since))
        return found[(codes[found] < 0) & ~np.isin(found, skipped)][:count].tolist()

    def _save(self, path: Path) -> None:
        snapshot, learned = self._fitted()
        if snapshot.version == self._saved_version:
            return
        if len(learned.classes) >= 2:
            classifier_from(self._model, learned).save(path)
        elif snapshot.version != self._first_version:
            path.unlink(missing_ok=True)
        self._saved_version = snapshot.version

    def _fitted(self) -> tuple[Snapshot, Learned]:
        with self._lock:
            snapshot = self._store.snapshot
            if self._fit is None or self._fit[0] is not snapshot:
                self._fit = snapshot, self._learner.fit(np.array([*snapshot.classes, ""])[snapshot.codes])
            return self._fit
