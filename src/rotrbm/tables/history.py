"""Every change to a folder's labels, as one line of JSON each. The present state is their sum.

The state is a few tables, each a dict from a key to a value. A step holds new values for some keys, with
None for a key that goes. Lines are only ever added, so any earlier state can be had again.
"""

import json
import os
import secrets
from collections import defaultdict
from pathlib import Path
from typing import Any, Literal, NamedTuple

from .._atomic import sync
from .._errors import InputError

Tables = dict[str, dict[str, Any]]
Kind = Literal["change", "undo", "redo", "note"]


class Step(NamedTuple):
    #: A name for the state after this step, which no other folder's history has.
    version: str
    #: A note cannot be undone. It records a fact, such as an image's new name.
    kind: Kind
    description: str
    patch: Tables
    #: For the edits of a spreadsheet, the version at which the spreadsheet was opened.
    opened_at: str | None


def history_path(table: Path) -> Path:
    return table.with_suffix(".history.jsonl")


class History:
    """The steps in the file beside ``table``, the ``state`` that they add up to, and the ways to undo."""

    def __init__(self, table: Path) -> None:
        self.path = path = history_path(table)
        self.steps: list[Step] = []
        self.state: Tables = defaultdict(dict)
        #: The steps that would undo the latest changes, and those that would redo them. The next is last.
        self.undoing: list[Step] = []
        self.redoing: list[Step] = []
        #: The keys that had labels when a classifier was taken to build on, which it may have learned.
        self.inherited_labels: set[str] = set()

        # A last line without its end was being written when the process was killed. Nobody was told of it.
        *lines, _ = path.read_bytes().split(b"\n") if path.exists() else [b""]
        for number, line in enumerate(lines, 1):
            try:
                self._apply(Step(**json.loads(line)))
            except (ValueError, TypeError, AttributeError, IndexError) as error:
                raise InputError(
                    f"{path} is damaged at line {number}; move it away, and the labels are read from the "
                    "table beside it."
                ) from error
        self._n_written = len(lines)
        self._size = sum(len(line) + 1 for line in lines)

    def changes(self, patch: Tables) -> Tables:
        """The part of ``patch`` that differs from the state."""
        changes: Tables = {}
        for table, values in patch.items():
            for key, value in values.items():
                if self.state[table].get(key) != value:
                    changes.setdefault(table, {})[key] = value
        return changes

    def add(
        self, kind: Kind, description: str, patch: Tables, opened_at: str | None = None, defer: bool = False
    ) -> None:
        """Take a step, if it changes anything. If it cannot be written, the state stays as it was.

        With ``defer`` it is only written with the next step, or by `flush`.
        """
        patch = self.changes(patch)
        if not patch and kind in ("change", "note"):
            return
        step = Step(f"v{len(self.steps) + 1}-{secrets.token_hex(3)}", kind, description, patch, opened_at)
        if not defer:
            self._write([*self.steps, step])
        self._apply(step)

    def flush(self) -> None:
        if self._n_written < len(self.steps):
            self._write(self.steps)

    def as_opened(self, version: str) -> Tables:
        """What a spreadsheet holds that was opened at ``version``, with the edits that it has saved since."""
        last = [step.version for step in self.steps].index(version)
        state: Tables = defaultdict(dict)
        for number, step in enumerate(self.steps):
            if number <= last or step.opened_at == version:
                _patch(state, step.patch)
        return state

    def taken_off(self) -> set[str]:
        """The keys that have lost a label which a classifier may have learned.

        A label that was given and undone is none of them, unless a classifier was inherited in between.
        """
        replaced = (step.patch.get("labels", {}).items() for step in self.undoing)
        keys = {key for pairs in replaced for key, label in pairs if label}
        return (keys | self.inherited_labels) - self.state["labels"].keys()

    def _apply(self, step: Step) -> None:
        reverse = step._replace(patch=_patch(self.state, step.patch))
        reverse.patch.pop("images", None)  # which image a key stands for stays true
        if step.kind == "change":
            self.undoing.append(reverse)
            self.redoing.clear()
        elif step.kind == "undo":
            self.undoing.pop()
            self.redoing.append(reverse)
        elif step.kind == "redo":
            self.redoing.pop()
            self.undoing.append(reverse)
        elif "inherited" in step.patch:
            self.inherited_labels |= self.state["labels"].keys()
        self.steps.append(step)

    def _write(self, steps: list[Step]) -> None:
        """Add to the file those of ``steps`` that it lacks."""
        with self.path.open("ab+", buffering=0) as file:
            if file.seek(0, os.SEEK_END) < self._size:  # it was deleted
                self._n_written = 0
                self._size = 0
            # Where the file system has no locks, nothing else keeps a second server out.
            file.seek(self._size)
            if b"\n" in file.read():
                raise InputError(
                    f"Another rotrbm label has changed the labels in {self.path.parent}, so this one saves "
                    "no more; stop it, and use the other's page."
                )
            lines = "".join(json.dumps(step._asdict()) + "\n" for step in steps[self._n_written :]).encode()
            try:
                file.truncate(self._size)
                rest = memoryview(lines)
                while rest:
                    rest = rest[file.write(rest) :]
                sync(file)
            except OSError as error:
                file.truncate(self._size)
                error.filename = str(self.path)
                raise
        self._n_written = len(steps)
        self._size += len(lines)


def _patch(state: Tables, patch: Tables) -> Tables:
    """Change ``state`` in place, and give the patch that would change it back."""
    reverse = {}
    for table, values in patch.items():
        reverse[table] = {key: state[table].get(key) for key in values}
        for key, value in values.items():
            if value is None:
                state[table].pop(key, None)
            else:
                state[table][key] = value
    return reverse
