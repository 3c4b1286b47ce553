"""The labels and classes. A change is on disk before anyone is told of it, and can be undone."""

import json
import threading
import unicodedata
from collections import deque
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from pathlib import Path
from typing import NamedTuple

import numpy as np

from .._atomic import atomic_path
from .._errors import InputError
from .labels_file import as_written, read_labels, write_labels

_MOST_UNDONE, _LONGEST_NAME = 200, 100
# What --labels reads as an empty cell.
_NO_LABEL = {"NA", "N/A", "n/a", "#N/A", "NaN", "nan", "NULL", "null", "<NA>"}


class Snapshot(NamedTuple):
    #: It rises with each change.
    version: int
    #: In the order of their number keys.
    classes: list[str]
    #: Each image's place in ``classes``, or -1.
    codes: np.ndarray
    #: What undoing would take back.
    latest: str | None


class _Step(NamedTuple):
    description: str
    #: The labels of the ids that change, with "" for none.
    labels: dict[str, str]
    classes: list[str]


class LabelStore:
    """Keeps ``labels.csv`` and ``classes.json`` in ``folder``.

    If there is no ``labels.csv`` it starts from ``given``, which is written with the first change.
    """

    snapshot: Snapshot

    def __init__(self, folder: Path, ids: Sequence[str], given: Sequence[str] | None = None) -> None:
        self.path, self._classes_path = folder / "labels.csv", folder / "classes.json"
        self._ids = [as_written(name) for name in ids]
        self._lock, self._version = threading.Lock(), 0
        self._history: deque[_Step] = deque(maxlen=_MOST_UNDONE)
        pairs = zip(self._ids, given, strict=True) if given is not None else ()
        self._labels = {name: as_written(label) for name, label in pairs if label}
        self._load()

    @property
    def n_absent(self) -> int:
        """How many labels are of images that are not in the set."""
        return len(self._labels.keys() - set(self._ids))

    def refresh(self) -> Snapshot:
        with self._current():
            return self.snapshot

    def label(self, groups: Sequence[tuple[str, Sequence[int]]], overwrite: bool = True) -> None:
        """Give each group's rows its label, which is a class or "", in one step.

        Predictions are confirmed without ``overwrite``, so that they never replace a label that the caller
        had not yet seen.
        """
        with self._current():
            for label, _ in groups:
                if label:
                    self._check_exists(label)
            labels = {self._ids[row]: label for label, rows in groups for row in rows}
            labels = {name: label for name, label in labels.items() if overwrite or name not in self._labels}
            self._change(_Step(_describe(labels), labels, self._classes))

    def add(self, name: str, rows: Sequence[int] = ()) -> None:
        """Label ``rows`` with a class that may be new."""
        with self._current():
            name = self._checked(name)
            labels = {self._ids[row]: name for row in rows}
            description = _describe(labels) if rows else f"add the class {name}"
            self._change(_Step(description, labels, list(dict.fromkeys([*self._classes, name]))))

    def rename(self, old: str, new: str, merge: bool = False) -> None:
        """Rename a class, or ``merge`` it into another."""
        with self._current():
            self._check_exists(old)
            if (new := self._checked(new)) == old:
                return
            if merge:
                self._check_exists(new)
            elif new in self._classes:
                raise InputError(f"There is a class {new} already; merge into it, or give another name.")
            labels = {name: new for name, label in self._labels.items() if label == old}
            classes = [new if name == old else name for name in self._classes if name != old or not merge]
            self._change(
                _Step(f"merge {old} into {new}" if merge else f"rename {old} to {new}", labels, classes)
            )

    def delete(self, old: str) -> None:
        """Take a class's label off the images. The class stays for as long as absent images have it."""
        with self._current():
            self._check_exists(old)
            labels = {name: "" for name in self._ids if self._labels.get(name) == old}
            stays = any(label == old and name not in labels for name, label in self._labels.items())
            classes = [name for name in self._classes if name != old or stays]
            self._change(_Step(f"delete the class {old}", labels, classes))

    def undo(self, version: int) -> None:
        """Take back the latest change, if it is the one that the caller saw at ``version``."""
        with self._current():
            if version != self._version:
                raise InputError(
                    "The labels were changed elsewhere, so nothing was undone. Look, and undo again."
                )
            if not self._history:
                raise InputError("There is nothing to undo.")
            self._save(self._history[-1])
            self._history.pop()
            self._publish()

    @contextmanager
    def _current(self) -> Iterator[None]:
        """Hold the lock, having taken in any edit that another program made to the file."""
        with self._lock:
            if self._stamp() not in (None, self._seen):
                self._load()
            yield

    def _stamp(self) -> tuple[int, int] | None:
        return ((status := self.path.stat()).st_mtime_ns, status.st_size) if self.path.exists() else None

    def _load(self) -> None:
        if (stamp := self._stamp()) is not None:
            self._labels = read_labels(self.path)
        try:
            listed = [name for name in json.loads(self._classes_path.read_bytes()) if isinstance(name, str)]
        except (FileNotFoundError, ValueError, TypeError):  # only their order and the empty ones are lost
            listed = []
        self._classes = list(dict.fromkeys([*filter(None, listed), *sorted(set(self._labels.values()))]))
        self._seen = stamp
        self._history.clear()
        self._publish()

    def _change(self, step: _Step) -> None:
        before = {
            name: old for name, new in step.labels.items() if (old := self._labels.get(name, "")) != new
        }
        back = _Step(step.description, before, self._classes)
        self._save(step)
        if before or back.classes != step.classes:
            self._history.append(back)
            self._publish()

    def _save(self, step: _Step) -> None:
        """If a write fails, nothing has changed in memory."""
        labels = {name: label for name, label in (self._labels | step.labels).items() if label}
        if step.classes != self._classes or not self._classes_path.exists():
            with atomic_path(self._classes_path) as temporary:
                temporary.write_text(json.dumps(step.classes))
        write_labels(self.path, labels)
        self._labels, self._classes, self._seen = labels, step.classes, self._stamp()

    def _publish(self) -> None:
        places = {name: place for place, name in enumerate(self._classes)}
        codes = np.array([places.get(self._labels.get(name, ""), -1) for name in self._ids])
        self._version += 1
        latest = self._history[-1].description if self._history else None
        self.snapshot = Snapshot(self._version, self._classes, codes, latest)

    def _check_exists(self, name: str) -> None:
        if name not in self._classes:
            raise InputError(f"There is no class {name} now; it was changed elsewhere.")

    def _checked(self, name: str) -> str:
        """``name`` as --labels will read it back."""
        if name in self._classes:
            return name
        name = unicodedata.normalize("NFC", " ".join(name.split()))
        if not name or len(name) > _LONGEST_NAME or not name.isprintable():
            raise InputError(f"A class needs a name of 1 to {_LONGEST_NAME} visible characters.")
        if name in _NO_LABEL:
            raise InputError(f"In a table, {name} means no label; give the class another name.")
        return name


def _describe(labels: dict[str, str]) -> str:
    images, names = f"{len(labels):,} image{'' if len(labels) == 1 else 's'}", set(labels.values())
    if len(names) != 1:
        return f"label {images}"
    return f"label {images} as {name}" if (name := names.pop()) else f"unlabel {images}"
