"""The labels and classes. A change is on disk before anyone is told of it, and can be undone.

The history is the record, and the table of labels is a view of it that a spreadsheet may edit. A label
belongs to a key, which stands for an image's content. These are the tables of the history's state:

- ``images``: each key's `Identity`, as a list. Its id is "" while another image has taken that name.
- ``labels``: each key's class.
- ``kept``: the label that the user kept when it was doubted.
- ``inherited``: the present name of each class of the classifier that is built on, or "" if it was deleted.
- ``folder``: under ``classes``, the classes in the order of their number keys.
"""

import json
import threading
import time
import unicodedata
from collections import Counter, defaultdict
from collections.abc import Collection, Iterator, Mapping, Sequence
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import NamedTuple

import numpy as np
import pandas as pd

from .._atomic import keep_copy, write_file
from .._errors import InputError
from .._messages import counted
from ..images import ImageSet
from ..images.identity import Identity, as_written, match
from ..tables.history import History, Step, Tables
from ..tables.spelling import spellings
from ..tables.text import clean
from .sheet import Row, edits_in, news_in, read_sheet, sheet_bytes

_LONGEST_NAME = 100
# The tables whose values are names of classes.
_NAMING = ("labels", "kept", "inherited")
# A program may save a file in several writes, so it is read when it has stayed the same for this long.
_SECONDS_TO_SETTLE = 0.05


class Snapshot(NamedTuple):
    """The labels of the images that are present, at one moment."""

    #: It rises with each change.
    version: int
    #: In the order of their number keys.
    classes: list[str]
    #: Each image's place in ``classes``, or -1.
    codes: np.ndarray
    #: The rows whose labels were doubted and kept.
    kept: list[int]
    #: The rows whose labels were taken off, which a classifier that is built on must forget.
    taken_off: list[int]
    #: From each inherited class to its present name, or to "".
    renamed: dict[str, str]
    #: What undoing would take back, and what redoing would do.
    latest: str | None
    undone: str | None

    @property
    def labels(self) -> np.ndarray:
        """Each image's class, or ""."""
        return np.array([*self.classes, ""])[self.codes]


class LabelStore:
    """Keeps the labels of ``images`` in the table at ``path``, and their history beside it.

    Nothing is written before `refresh` or a change is called.

    Parameters
    ----------
    path : Path
    images : sequence of Identity
    given : sequence of str, optional
        The labels to start from if none are saved. They are written with the first change.
    replaced : collection of str
        For a table that does not say what its images held, the ids that now name other images.
    read_only : bool, default=False
        The caller only wants the first snapshot, so the table may have columns of the user's own.
    source : ImageSet, optional
        What ``images`` were identified in. With it, a label follows an object that was outlined again.
    """

    def __init__(
        self,
        path: Path,
        images: Sequence[Identity],
        given: Sequence[str] | None = None,
        replaced: Collection[str] = (),
        read_only: bool = False,
        source: ImageSet | None = None,
    ) -> None:
        self.path = path
        #: What the latest edit by another program did, and why the table is out of date if it is.
        self.notice = ""
        self.trouble = ""
        #: How many labels have lost their row in the table since the start, as other images took their ids.
        self.n_set_aside = 0
        self.history = History(path)
        self._of_earlier_runs = {step.version for step in self.history.steps}
        self._state = self.history.state
        self._images = list(images)
        self._inherited: dict[str, str] = {}
        self._lock = threading.Lock()
        self._version = 0
        self._copy_first = False
        self._saved = path.exists() or bool(self.history.steps)
        #: The table's bytes when it was last read or written, and the number of steps that it then showed.
        self._seen: bytes | None = None
        self._n_shown = 0
        self._unreadable = False

        self._find_images(source)
        self._start(None if self._saved else given)
        if path.exists():
            self._seen = path.read_bytes()
            if self._seen != self._table():
                self._take_in(read_sheet(path, read_only), replaced, defer=True)
        self._unite_spellings()
        self._publish()

    @property
    def n_labels(self) -> int:
        """Of all images, present or not."""
        return len(self._state["labels"])

    @property
    def n_listed(self) -> int:
        """How many labels have a row in the table."""
        return sum(Identity(*self._state["images"][key]).id != "" for key in self._state["labels"])

    @property
    def n_absent(self) -> int:
        """How many labels are of images that are not in the set."""
        return len(self._state["labels"].keys() - self._rows.keys())

    @property
    def contents(self) -> list[str]:
        """The digest of each image's pixels."""
        return [image.content for image in self._images]

    def label_times(self) -> np.ndarray:
        """For each image, the number of the step that last changed its label, or -1."""
        steps = enumerate(self.history.steps)
        times = {key: number for number, step in steps for key in step.patch.get("labels", ())}
        return np.array([times.get(key, -1) for key in self.keys])

    def cut_anew(self, learned: Collection[str] = ()) -> list[int]:
        """The rows that a classifier which is built on may have learned, if any had other pixels then.

        Those are the ones that had labels when it was inherited, and those with keys in ``learned``.
        """
        keys = self.history.inherited_labels.union(learned) & self._rows.keys()
        past = [item for step in self.history.steps for item in step.patch.get("images", {}).items()]
        seen = {(self._rows[key], Identity(*fields).content) for key, fields in past if key in keys}
        if all(content == self._images[row].content for row, content in seen):
            return []
        return sorted(self._rows[key] for key in keys)

    def inherit(self, classes: Sequence[str], source: str) -> None:
        """Offer the ``classes`` of the classifier that ``source`` stands for, as they were renamed here."""
        self._inherited = {f"{source}/{name}": name for name in classes}
        new = {key: name for key, name in self._inherited.items() if key not in self._state["inherited"]}
        names = spellings(new.values(), self._state["folder"].get("classes", []) or self._labelled_classes())
        new = {key: names[name] for key, name in new.items()}
        self.history.add("note", "inherit classes", {"inherited": new}, defer=True)
        self._publish()

    def refresh(self) -> Snapshot:
        """Take in any edit of the table, and bring the files up to date."""
        with self._current():
            if self._saved:
                self.history.flush()
        return self.snapshot

    def label(self, groups: Sequence[tuple[str, Sequence[int]]], overwrite: bool = True) -> None:
        """Give each group's rows its label, which is a class or "", in one step.

        Guesses are confirmed without ``overwrite``, so that they never replace a label given meanwhile, and
        to confirm an image's own label is to keep it.
        """
        with self._current(*(label for label, _ in groups if label)):
            labels = {row: label for label, rows in groups for row in rows}
            kept = {}
            if not overwrite:
                held = {row: self._state["labels"].get(self.keys[row]) for row in labels}
                kept = {self.keys[row]: label for row, label in labels.items() if held[row] == label}
                labels = {row: label for row, label in labels.items() if held[row] is None}
            description = _describe(labels) if labels else f"keep {counted(len(kept), 'label')}"
            self._change(description, self._labelling(labels) | {"kept": kept})

    def add(self, name: str, rows: Sequence[int] = ()) -> None:
        """Label ``rows`` with a class that may be new."""
        with self._current():
            name = self._checked(name, self._classes())
            labels = dict.fromkeys(rows, name)
            description = _describe(labels) if rows else f"add the class {name}"
            self._change(description, self._labelling(labels), [*self._classes(), name])

    def rename(self, old: str, new: str, merge: bool = False) -> None:
        """Rename a class, or ``merge`` it into another."""
        with self._current(old, new if merge else old):
            new = self._checked(new, [name for name in self._classes() if name != old])
            if new == old:
                return
            if merge:
                description = f"merge {old} into {new}"
                classes = [name for name in self._classes() if name != old]
            elif new in self._classes():
                raise InputError(f"There is a class {new} already; merge into it, or give another name.")
            else:
                description = f"rename {old} to {new}"
                classes = [new if name == old else name for name in self._classes()]
            self._change(description, self._renaming(old, new), classes)

    def delete(self, old: str) -> None:
        """Take a class's label off the images. The class stays for as long as absent images have it."""
        with self._current(old):
            patch: Tables = {
                "labels": {key: None for key in self._keys_with("labels", old) if key in self._rows},
                "inherited": dict.fromkeys(self._keys_with("inherited", old), ""),
            }
            self._change(f"delete the class {old}", patch, [name for name in self._classes() if name != old])

    def undo(self, version: int, redo: bool = False) -> None:
        """Take back the latest change, or ``redo`` it. ``version`` is the one that the caller saw."""
        with self._current():
            kind = "redo" if redo else "undo"
            steps = self.history.redoing if redo else self.history.undoing
            if version != self._version:
                raise InputError(f"The labels were changed elsewhere. Look at them, and {kind} again.")
            if self._next(steps) is None:
                raise InputError(f"There is nothing to {kind} for these images.")
            self.history.add("redo" if redo else "undo", steps[-1].description, steps[-1].patch)
            self.notice = ""
            self._publish()

    # Which label is which image's

    def _find_images(self, source: ImageSet | None) -> None:
        """Give each image its key, and note the known images that have changed their names or lost them."""
        known = {key: Identity(*fields) for key, fields in self._state["images"].items()}
        #: The key of each image that is present.
        self.keys = match(self._images, known, source)
        self._rows = {key: row for row, key in enumerate(self.keys)}
        self._rows_by_id = {image.id: row for row, image in enumerate(self._images)}
        now = {}
        for key, image in known.items():
            if key in self._rows:
                now[key] = list(self._images[self._rows[key]])
            elif image.id in self._rows_by_id:
                now[key] = list(image._replace(id=""))
                self._set_aside(key in self._state["labels"])
        self.history.add("note", "find the images again", {"images": now}, defer=True)

    def _set_aside(self, labelled: bool) -> None:
        """A label leaves the table when its id names another image, because --labels goes by the id."""
        if labelled:
            self.n_set_aside += 1
            self._copy_first = True

    def _start(self, given: Sequence[str] | None) -> None:
        pairs = enumerate(() if given is None else given)
        patch = self._labelling({row: as_written(label) for row, label in pairs if label})
        if not self.history.steps:
            with suppress(OSError, ValueError, TypeError):  # earlier releases kept the order in this file
                listed = json.loads(self.path.with_name("classes.json").read_bytes())
                patch["folder"] = {"classes": [name for name in listed if name and isinstance(name, str)]}
        self.history.add("note", "start", patch, defer=True)

    def _unite_spellings(self) -> None:
        """Labels that were saved as both ``round`` and ``Round`` are one class."""
        classes = self._classes()
        used = [*self._state["labels"].values(), *classes]
        for old, new in spellings(used).items():
            if old != new:
                classes.remove(old)
                patch = self._renaming(old, new) | {"folder": {"classes": list(classes)}}
                self.history.add("note", f"spell {old} as {new}", patch, defer=True)

    def _labelling(self, labels: Mapping[int, str]) -> Tables:
        """The patch that gives rows their ``labels``."""
        patch: Tables = defaultdict(dict)
        for row, label in labels.items():
            key = self.keys[row]
            patch["labels"][key] = label or None
            if label:
                patch["images"][key] = list(self._images[row])
        return patch

    # The table, which other programs may edit

    @contextmanager
    def _current(self, *classes: str) -> Iterator[None]:
        """Hold the lock, between reading the table's edits and writing it anew. ``classes`` must exist."""
        with self._lock:
            self._read_table()
            if missing := set(classes) - set(self.snapshot.classes):
                raise InputError(f"There is no class {min(missing)} now; it was changed elsewhere.")
            yield
            if self._saved and not self._unreadable and self._n_shown != len(self.history.steps):
                self._write_table()

    def _read_table(self) -> None:
        content = self._table_on_disk()
        if content == self._seen:
            return
        earlier = None
        while content != earlier:
            time.sleep(_SECONDS_TO_SETTLE)
            earlier = content
            content = self._table_on_disk()
        try:
            if content is not None:
                self._take_in(read_sheet(self.path))
                self._saved = True
        except InputError as error:
            self._unreadable = True
            self.trouble = f"{error} Your labels are safe, but that file is not updated until then."
        else:
            self._unreadable = False
            self._publish()
        self._seen = content
        self._n_shown = 0

    def _table_on_disk(self) -> bytes | None:
        try:
            return self.path.read_bytes()
        except FileNotFoundError:
            return None
        except PermissionError:  # on Windows, a spreadsheet may hold it
            return self._seen

    def _write_table(self) -> None:
        """The labels are safe in the history by now, so a failure stops nothing, and is tried again."""
        self.history.flush()
        content = self._table()
        try:
            if self._copy_first and self.path.exists():
                keep_copy(self.path)
            self._copy_first = False
            if content != self._seen:
                write_file(self.path, content)
        except OSError as error:
            self.trouble = (
                f"{self.path} cannot be written ({error.strerror}); close it if a spreadsheet has it open. "
                f"Your labels are safe in {self.history.path.name}."
            )
            return
        self._seen = content
        self._n_shown = len(self.history.steps)
        self.trouble = ""

    def _table(self) -> bytes:
        images = self._state["images"]
        labelled = [(Identity(*images[key]), label) for key, label in self._state["labels"].items()]
        version = self.history.steps[-1].version if self.history.steps else ""
        return sheet_bytes([(image, label) for image, label in labelled if image.id], version)

    def _take_in(self, rows: list[Row], replaced: Collection[str] = (), defer: bool = False) -> None:
        """Merge a saved table with the labels. Its edits are what differs from the version that it names."""
        named = {row.version for row in rows}
        opened_at = next(
            (step.version for step in reversed(self.history.steps) if step.version in named), None
        )
        labels, images = self._keyed(rows, replaced)
        if opened_at is None:
            edits = news_in(labels, self.history.steps)
        else:
            edits = edits_in(labels, self.history.as_opened(opened_at), self._state["labels"])

        names = spellings(filter(None, edits.values()), self._classes())
        edits = {key: label and names[label] for key, label in edits.items()}

        current = self._state["labels"]
        since = [key for key, label in current.items() if key not in edits and labels.get(key) != label]
        n_since = sum(bool(self._state["images"][key][0]) for key in since)
        n_edits = sum(current.get(key) != label for key, label in edits.items())
        patch: Tables = {
            "labels": edits,
            "images": {key: list(images[key]) for key, label in edits.items() if label},
        }
        if not self._state["images"]:  # the first labels are a start, which is not to be undone
            self.history.add("note", f"read {self.path.name}", patch, defer=defer)
            return
        description = f"take in {counted(n_edits, 'edit')} of {self.path.name}"
        self.history.add("change", description, patch, opened_at, defer)
        if n_edits or n_since:
            self.notice = f"{self.path.name} was saved by another program. Edits taken in: {n_edits:,}."
            if n_since:
                self.notice += f" Newer labels, which it lacked and which were kept: {n_since:,}."
            if n_absent := len(edits.keys() - self._rows.keys()):
                self.notice += (
                    f" Edits of other images, which the classifier learns when you open those: {n_absent:,}."
                )

    def _keyed(
        self, rows: list[Row], replaced: Collection[str]
    ) -> tuple[dict[str, str], dict[str, Identity]]:
        """The label that ``rows`` give each key, and the image that each key stands for."""
        images = {key: Identity(*fields) for key, fields in self._state["images"].items()}
        images.update(zip(self.keys, self._images, strict=True))
        by_id = {image.id: key for key, image in images.items()}
        # A row may come from a time when its image had another name, or was read with other options.
        past = [item for step in self.history.steps for item in step.patch.get("images", {}).items()]
        by_both = {(name, content): key for key, (name, content, *_) in [*past, *images.items()]}
        by_content = {content: key for (_, content), key in by_both.items()}

        labels: dict[str, str] = {}
        n_rows_with = Counter(row.content for row in rows)
        for row in rows:
            content = row.content
            if not content and row.id in replaced:
                content = "replaced"  # which no image has
            if content and (row.id, content) in by_both:
                key = by_both[row.id, content]
            elif content and n_rows_with[content] <= 1:
                key = by_content.get(content, "")
            else:  # typed in, or a copy of another row with a new id
                key = by_id.get(row.id, "")
            if not key:
                key = f"{content}/{row.id}"
                taken = row.id in self._rows_by_id
                images[key] = Identity("" if taken else row.id, content, "", "", "")
                self._set_aside(taken and row.label != "")
            if row.label and labels.get(key, "") not in ("", row.label):
                raise InputError(
                    f"{self.path} labels {row.id} both {labels[key]!r} and {row.label!r}; keep one."
                )
            labels[key] = row.label or labels.get(key, "")
        return labels, images

    # Changes

    def _change(self, description: str, patch: Tables, classes: list[str] | None = None) -> None:
        # The order is stored with each change, or a class would lose its number key with its last label.
        order = list(dict.fromkeys(self._classes() if classes is None else classes))
        if self.history.changes(patch) or order != self._classes():
            self.history.add("change", description, patch | {"folder": {"classes": order}})
            self._saved = True
            self.notice = ""
            self._publish()

    def _classes(self) -> list[str]:
        """An inherited class keeps its number key, unless this folder has given the keys otherwise."""
        stored = self._state["folder"].get("classes", [])
        names = [*stored, *self._renamed().values(), *self._labelled_classes()]
        return list(dict.fromkeys(filter(None, names)))

    def _labelled_classes(self) -> list[str]:
        return sorted(set(self._state["labels"].values()))

    def _renaming(self, old: str, new: str) -> Tables:
        return {table: dict.fromkeys(self._keys_with(table, old), new) for table in _NAMING}

    def _next(self, steps: list[Step]) -> str | None:
        """The description of the last of ``steps``, unless an earlier run took it with other images."""
        if not steps:
            return None
        step = steps[-1]
        if step.version in self._of_earlier_runs:
            keys = {*step.patch.get("labels", ()), *step.patch.get("kept", ())}
            # A step that only changes the classes is of all the images that have labels.
            if not self._rows.keys() >= (keys or self._state["labels"].keys()):
                return None
        return step.description

    def _renamed(self) -> dict[str, str]:
        return {name: self._state["inherited"][key] for key, name in self._inherited.items()}

    def _keys_with(self, table: str, name: str) -> list[str]:
        return [key for key, value in self._state[table].items() if value == name]

    def _publish(self) -> None:
        labels = self._state["labels"]
        classes = self._classes()
        kept = [key for key, label in self._state["kept"].items() if labels.get(key) == label]
        self._version += 1
        self.snapshot = Snapshot(
            version=self._version,
            classes=classes,
            codes=pd.Index(classes, dtype=object).get_indexer([labels.get(key) for key in self.keys]),
            kept=[self._rows[key] for key in kept if key in self._rows],
            taken_off=sorted(self._rows[key] for key in self.history.taken_off() if key in self._rows),
            renamed=self._renamed(),
            latest=self._next(self.history.undoing),
            undone=self._next(self.history.redoing),
        )

    def _checked(self, name: str, classes: list[str]) -> str:
        """``name`` as --labels will read it back, or the one of ``classes`` that it is a spelling of."""
        if name in self._classes():
            return name
        name = unicodedata.normalize("NFC", " ".join(name.split()))
        if not name or len(name) > _LONGEST_NAME or not name.isprintable():
            raise InputError(f"A class needs a name of 1 to {_LONGEST_NAME} visible characters.")
        if not clean(name):
            raise InputError(f"In a table, {name} means no label; give the class another name.")
        return spellings([name], classes)[name]


def _describe(labels: Mapping[int, str]) -> str:
    images = counted(len(labels), "image")
    names = list(set(labels.values()))
    if len(names) != 1:
        return f"label {images}"
    return f"label {images} as {names[0]}" if names[0] else f"unlabel {images}"
