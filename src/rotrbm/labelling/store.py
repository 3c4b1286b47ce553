"""The labels and classes. A change is on disk before anyone is told of it, and can be undone."""

import json
import threading
import unicodedata
from collections import deque
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import NamedTuple

import numpy as np
import pandas as pd

from .._atomic import atomic_path, together
from .._errors import InputError
from ..tables.text import clean, escape, unescape

_MOST_UNDONE = 200
_LONGEST_NAME = 100


class Snapshot(NamedTuple):
    version: int  # rises with each change
    classes: list[str]  # in the order of their number keys
    codes: np.ndarray  # each image's place in ``classes``, or -1
    latest: str | None  # what undoing would take back


class LabelStore:
    """Keeps ``labels.csv`` and ``classes.json`` in ``folder``.

    If there is no ``labels.csv`` it starts from ``given``, which is written with the first change.
    """

    def __init__(self, folder: Path, ids: Sequence[str], given: Sequence[str] | None = None) -> None:
        self.path = folder / "labels.csv"
        self.snapshot = Snapshot(0, [], np.full(len(ids), -1), None)
        self._ids = [_as_written(name) for name in ids]
        pairs = zip(self._ids, given or (), strict=False)
        self._labels = {name: _as_written(label) for name, label in pairs if label}
        self._lock = threading.Lock()
        # Each change's description, and the labels and classes that take it back.
        self._history: deque[tuple[str, dict[str, str], list[str]]] = deque(maxlen=_MOST_UNDONE)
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

        Guesses are confirmed without ``overwrite``, so that they never replace a label given meanwhile.
        """
        with self._current(*(label for label, _ in groups if label)):
            labels = {self._ids[row]: label for label, rows in groups for row in rows}
            labels = {name: label for name, label in labels.items() if overwrite or name not in self._labels}
            self._change(_describe(labels), labels, self._classes)

    def add(self, name: str, rows: Sequence[int] = ()) -> None:
        """Label ``rows`` with a class that may be new."""
        with self._current():
            name = self._checked(name)
            labels = {self._ids[row]: name for row in rows}
            description = _describe(labels) if rows else f"add the class {name}"
            self._change(description, labels, list(dict.fromkeys([*self._classes, name])))

    def rename(self, old: str, new: str, merge: bool = False) -> None:
        """Rename a class, or ``merge`` it into another."""
        with self._current(old, new if merge else old):
            new = self._checked(new)
            if new != old and new in self._classes and not merge:
                raise InputError(f"There is a class {new} already; merge into it, or give another name.")
            labels = {name: new for name, label in self._labels.items() if label == old}
            classes = [new if name == old else name for name in self._classes if name != old or not merge]
            self._change(f"merge {old} into {new}" if merge else f"rename {old} to {new}", labels, classes)

    def delete(self, old: str) -> None:
        """Take a class's label off the images. The class stays for as long as absent images have it."""
        with self._current(old):
            labels = {name: "" for name in self._ids if self._labels.get(name) == old}
            stays = old in (self._labels | labels).values()
            classes = [name for name in self._classes if name != old or stays]
            self._change(f"delete the class {old}", labels, classes)

    def undo(self, version: int) -> None:
        """Take back the latest change, if it is the one that the caller saw at ``version``."""
        with self._current():
            if version != self.snapshot.version:
                raise InputError("The labels were changed elsewhere, so nothing was undone. Look again.")
            if not self._history:
                raise InputError("There is nothing to undo.")
            _, labels, classes = self._history[-1]
            self._save(labels, classes)
            self._history.pop()
            self._publish()

    @contextmanager
    def _current(self, *classes: str) -> Iterator[None]:
        """Hold the lock, having taken in any edit of the file, and checked that ``classes`` still exist."""
        with self._lock:
            if self._stamp() not in (None, self._seen):
                self._load()
            if missing := set(classes) - set(self._classes):
                raise InputError(f"There is no class {min(missing)} now; it was changed elsewhere.")
            yield

    def _stamp(self) -> tuple[int, int] | None:
        return (self.path.stat().st_mtime_ns, self.path.stat().st_size) if self.path.exists() else None

    def _load(self) -> None:
        stamp = self._stamp()
        if stamp is not None:
            self._labels = read_labels(self.path)
        listed = []
        with suppress(FileNotFoundError, ValueError, TypeError):  # only their order and empty ones are lost
            listed = json.loads(self.path.with_name("classes.json").read_bytes())
            listed = [name for name in listed if name and isinstance(name, str)]
        self._classes = list(dict.fromkeys([*listed, *sorted(set(self._labels.values()))]))
        self._seen = stamp
        self._history.clear()
        self._publish()

    def _change(self, description: str, labels: dict[str, str], classes: list[str]) -> None:
        back = (description, {name: self._labels.get(name, "") for name in labels}, self._classes)
        self._save(labels, classes)
        if back != (description, labels, classes):
            self._history.append(back)
            self._publish()

    def _save(self, changed: dict[str, str], classes: list[str]) -> None:
        """If a write fails, nothing has changed in memory."""
        labels = {name: label for name, label in (self._labels | changed).items() if label}
        with together(), atomic_path(self.path.with_name("classes.json")) as temporary:
            temporary.write_text(json.dumps(classes))
            write_labels(self.path, labels)
        self._labels = labels
        self._classes = classes
        self._seen = self._stamp()

    def _publish(self) -> None:
        codes = pd.Index(self._classes).get_indexer([self._labels.get(name, "") for name in self._ids])
        latest = self._history[-1][0] if self._history else None
        self.snapshot = Snapshot(self.snapshot.version + 1, self._classes, codes, latest)

    def _checked(self, name: str) -> str:
        """``name`` as --labels will read it back."""
        if name in self._classes:
            return name
        name = unicodedata.normalize("NFC", " ".join(name.split()))
        if not name or len(name) > _LONGEST_NAME or not name.isprintable():
            raise InputError(f"A class needs a name of 1 to {_LONGEST_NAME} visible characters.")
        if not clean(name):
            raise InputError(f"In a table, {name} means no label; give the class another name.")
        return name


def write_labels(path: Path, labels: Mapping[str, str]) -> None:
    table = pd.DataFrame(sorted(labels.items()), columns=["id", "label"])
    with atomic_path(path) as temporary:
        table.map(escape).to_csv(temporary, index=False, lineterminator="\n")


def read_labels(path: Path) -> dict[str, str]:
    """From each id to its label. A file that could not be written back without loss is refused."""
    separator = ";" if b";" in path.read_bytes()[:8] else ","  # as some spreadsheets save it
    try:
        table = pd.read_csv(path, sep=separator, dtype=str, na_filter=False).map(unescape)
    except ValueError as error:
        raise InputError(f'{path} cannot be read ({error}); save it as "CSV UTF-8".') from error
    if table.columns.tolist() != ["id", "label"] or not isinstance(table.index, pd.RangeIndex):
        raise InputError(f"{path} must have just the columns id and label; give it as --labels instead.")
    table["label"] = table["label"].str.strip()
    table = table[table["label"] != ""].drop_duplicates()
    if not table["id"].is_unique:
        raise InputError(f"{path} gives {table['id'].mode()[0]} two labels; keep one.")
    return dict(zip(table["id"], table["label"], strict=True))


def _as_written(text: str) -> str:
    """``text`` as it comes back from the file. A file's name may not be valid Unicode."""
    return text.encode("utf-8", "backslashreplace").decode()


def _describe(labels: dict[str, str]) -> str:
    images = "1 image" if len(labels) == 1 else f"{len(labels):,} images"
    names = list(set(labels.values()))
    if len(names) != 1:
        return f"label {images}"
    return f"label {images} as {names[0]}" if names[0] else f"unlabel {images}"
