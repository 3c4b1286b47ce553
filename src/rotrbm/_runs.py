"""Whether a file is ours to replace: the list that an output folder keeps in ``run.json``.

The file has an entry for each command that has written to the folder, so that several can share one::

    {"format": "rotrbm run 1", "runs": {"segment": {"command": ..., "files": {"masks/a.tif": SHA256}}}}

The rest of an entry says how the files were made, and `_provenance` describes it.
Names are relative to the folder, so it can be moved, and it tells nothing of the machine or its user.
"""

import hashlib
import json
import os
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from functools import cached_property
from pathlib import Path
from typing import Any

from . import __version__
from ._atomic import discard, together, waiting, write_file
from ._errors import InputError
from ._messages import some
from ._provenance import Digest, Step, digest_of_files, file_digest, new_step, running_command

RECORD = "run.json"
_FORMAT = "rotrbm run 1"


class Inputs:
    """The files that a run reads. They are looked at only when an output exists already."""

    def __init__(self, paths: Iterable[Path]) -> None:
        self._paths = paths

    @cached_property
    def paths(self) -> list[Path]:
        return [path for path in self._paths if path.exists()]

    @cached_property
    def _identities(self) -> set[tuple[int, ...]]:
        return {_identity(path) for path in self.paths}

    def __contains__(self, path: Path) -> bool:
        return path.exists() and _identity(path) in self._identities

    def protect(self, outputs: Iterable[Path]) -> None:
        """Refuse an output that is an input, under any name or link."""
        for path in outputs:
            if path in self:
                raise InputError(f"{path} is an input, and would be overwritten; give another output.")


class OutputFolder:
    """The folder of one run. Making this refuses the run if it could destroy a file that is not ours.

    A file is ours if ``run.json`` lists it and it has not changed since. The run may replace those, and it
    removes the ones that the same ``command`` wrote before and does not write again, unless it reads them.
    ``planned`` are all the paths that it may write.
    """

    def __init__(
        self, folder: Path, command: str, planned: Iterable[Path], inputs: Iterable[Path] = ()
    ) -> None:
        self.path = folder
        self._command = command
        self._inputs = Inputs(inputs)
        self._check(self._read(), list(planned))

    @contextmanager
    def writing(self) -> Iterator[None]:
        """Put what the block writes in place together, with its list."""
        with together():
            start = len(waiting())
            yield
            written = waiting()[start:]
            files = {self._name(target): file_digest(temporary) for temporary, target in written}

            # Once more, since a file may have been edited, or another command run, during the work.
            runs = self._read()
            self._check(runs, [target for _, target in written])
            discard(self._earlier(runs))
            for command, run in list(runs.items()):
                left = {name: value for name, value in run["files"].items() if name not in files}
                if run["files"] and not left:
                    del runs[command]
                run["files"] = left
            for name, value in _files(runs, self._command).items():
                if self.path / name in self._inputs:
                    files[name] = value
            self._write(runs, self._step() | {"files": dict(sorted(files.items()))})

    def note(self, labels: Digest | None = None) -> None:
        """Record a run whose files are the user's to edit, and so are on no list."""
        self._write(self._read(), self._step(labels) | {"files": {}})

    def _step(self, labels: Digest | None = None) -> Step:
        if command := running_command():
            return command.step(labels)
        inputs = {"files": digest_of_files(self._inputs.paths)} if self._inputs.paths else {}
        return new_step(f"{self._command}, from Python", None, inputs, labels)

    def _write(self, runs: dict[str, Any], own: dict[str, Any]) -> None:
        record = json.dumps({"format": _FORMAT, "runs": runs | {self._command: own}}, indent=1) + "\n"
        write_file(self.path / RECORD, record.encode())

    def _check(self, runs: dict[str, Any], planned: list[Path]) -> None:
        self._inputs.protect(planned)
        # Where a file system ignores case, one file has several spellings.
        listed = {(name.casefold(), value) for run in runs.values() for name, value in run["files"].items()}
        names = {name for name, _ in listed}
        changed = []
        unlisted = []
        for path in filter(os.path.lexists, dict.fromkeys([*planned, *self._earlier(runs)])):
            name = self._name(path).casefold()
            if name not in names:
                unlisted.append(path)
            elif path.is_symlink() or not path.is_file() or (name, file_digest(path)) not in listed:
                changed.append(path)
        if changed:
            raise InputError(
                f"This run would destroy what was changed since rotrbm wrote it: {some(changed)}. "
                "Give another output, or move that away."
            )
        if unlisted and runs:
            raise InputError(
                f"This run would replace what rotrbm has no record of writing: {some(unlisted)}. "
                "Give another output, or move that away."
            )
        if unlisted:
            raise InputError(
                f"This run would replace {some(unlisted)}, and no {RECORD} says that rotrbm wrote that. "
                "Give another output. If these are results of an earlier release, which kept no such list, "
                f"move or delete them once, and later runs into {self.path} will replace their own."
            )

    def _earlier(self, runs: dict[str, Any]) -> list[Path]:
        """What this command wrote here before, which would pass for the new run's."""
        paths = (self.path / name for name in _files(runs, self._command))
        return [path for path in paths if path not in self._inputs]

    def _name(self, path: Path) -> str:
        return path.relative_to(self.path).as_posix()

    def _read(self) -> dict[str, Any]:
        path = self.path / RECORD
        if not path.exists():
            return {}
        try:
            record = json.loads(path.read_bytes())
            runs: dict[str, Any] = record["runs"]
            names = [Path(name) for run in runs.values() for name, _ in run["files"].items()]
            leaves_folder = any(name.anchor or ".." in name.parts for name in names)
            if record["format"] == _FORMAT and not leaves_folder:
                return runs
        except (ValueError, TypeError, KeyError, AttributeError):
            pass
        raise InputError(
            f"{path} is not a list of outputs that this rotrbm can read; move it, or give another output."
        )


def fingerprint(files: Iterable[Path], *choices: object) -> str:
    """It changes with any of ``files`` or the files in them, with ``choices``, and with the release."""
    stamps = []
    for given in files:
        for path in filter(Path.is_file, sorted(given.rglob("*")) if given.is_dir() else [given]):
            status = path.stat()
            # A copy can keep the size and the time of modification, but not that of the last change.
            stamps.append((str(path), status.st_size, status.st_mtime_ns, status.st_ctime_ns))
    return hashlib.sha256(ascii((__version__, choices, stamps)).encode()).hexdigest()


def _files(runs: dict[str, Any], command: str) -> dict[str, str]:
    return dict(runs[command]["files"]) if command in runs else {}


def _identity(path: Path) -> tuple[int, ...]:
    """Equal for all names of one file. Some network drives give every file the same inode."""
    status = path.stat()
    return status.st_dev, status.st_ino, status.st_size, status.st_mtime_ns
