"""Writes that either finish or leave the old files whole.

New files wait under hidden names that start with ``.part-TOKEN``. Their writer locks ``.part-TOKEN.lock``,
and the system frees that lock however the process ends, which is how a killed run is told from a live one.
"""

import os
import re
import secrets
import shutil
from collections.abc import Callable, Iterable, Iterator
from contextlib import ExitStack, contextmanager, suppress
from contextvars import ContextVar
from pathlib import Path

from filelock import FileLock

from ._errors import InputError

_PART = re.compile(r"\.part-[0-9a-f]{12}(?=[-.]|$)")
# What a lock raises if another holds it, or if the file system has no locks.
_NO_LOCK = (OSError, NotImplementedError)


class _Transaction(ExitStack):
    """Files that are put in place together. Leaving it removes those that were not."""

    def __init__(self) -> None:
        super().__init__()
        self.written: list[tuple[Path, Path, str]] = []  # temporary, target, and the user's name for it
        self.discarded: list[Path] = []
        self.afterwards: list[Callable[[], object]] = []
        self._prefix = f".part-{secrets.token_hex(6)}"
        self._folders: list[Path] = []

    def temporary_for(self, target: Path) -> Path:
        """Files of subfolders wait in a folder above that is locked already, to keep the locks few."""
        folder = next(filter(target.is_relative_to, self._folders), target.parent)
        if folder not in self._folders:
            folder.mkdir(parents=True, exist_ok=True)
            with suppress(*_NO_LOCK):
                self.enter_context(_locked(folder / f"{self._prefix}.lock"))
            self._folders.append(folder)
        temporary = folder / f"{self._prefix}-{secrets.token_hex(6)}{target.suffix}"
        self.callback(temporary.unlink, missing_ok=True)
        return temporary

    def commit(self) -> None:
        try:
            self._put_in_place()
        except (KeyboardInterrupt, SystemExit):  # too late to stop: some files are new already
            self._put_in_place()
            raise
        self.close()
        for action in self.afterwards:
            action()

    def _put_in_place(self) -> None:
        # First, because where case is ignored an old file and a new one may have one name in two spellings.
        targets = {target for _, target, _ in self.written}
        while self.discarded:
            if self.discarded[-1].resolve() not in targets:
                self.discarded[-1].unlink(missing_ok=True)
            self.discarded.pop()
        for temporary, target, name in self.written:
            if temporary.exists():  # or it was moved before an interruption
                with _named(name):
                    target.parent.mkdir(parents=True, exist_ok=True)
                    temporary.replace(target)


_OPEN: ContextVar[_Transaction | None] = ContextVar("transaction", default=None)


@contextmanager
def _transaction() -> Iterator[_Transaction]:
    """The one that `together` has opened, or else a new one, which is committed if the block ends well."""
    if transaction := _OPEN.get():
        yield transaction
        return
    with _Transaction() as transaction:
        yield transaction
        transaction.commit()


@contextmanager
def together() -> Iterator[None]:
    """Hold back all that this thread writes through `atomic_path` until the block has ended well."""
    with _transaction() as transaction:
        token = _OPEN.set(transaction)
        try:
            yield
        finally:
            _OPEN.reset(token)


def once_written(action: Callable[[], object]) -> None:
    """Call ``action`` when the files that were written so far are in place."""
    with _transaction() as transaction:
        transaction.afterwards.append(action)


def discard(paths: Iterable[Path]) -> None:
    """Remove an earlier run's outputs when this block of `together` ends well, unless it wrote them anew."""
    with _transaction() as transaction:
        transaction.discarded.extend(paths)


@contextmanager
def atomic_path(path: str | os.PathLike[str]) -> Iterator[Path]:
    """Yield a temporary file's path to write, which replaces ``path`` if the block ends well.

    It keeps the suffix, for writers that choose a format by it. Missing folders are made.
    """
    target = Path(path).resolve()
    if target.is_dir():
        raise InputError(f"{path} is a folder; give the name of a file to write.")
    with _transaction() as transaction, _named(os.fspath(path)):
        temporary = transaction.temporary_for(target)
        yield temporary
        with temporary.open("rb+") as file:
            os.fsync(file.fileno())
        if target.exists():
            shutil.copymode(target, temporary)
        transaction.written.append((temporary, target, os.fspath(path)))


def clear_stale(folder: Path) -> None:
    """Remove what killed runs left in ``folder``. What a live run is writing stays."""
    for path in list(folder.glob(".part-*")):
        if found := _PART.match(path.name):
            with suppress(*_NO_LOCK), _locked(folder / f"{found[0]}.lock"):
                path.unlink(missing_ok=True)


@contextmanager
def _locked(path: Path) -> Iterator[None]:
    lock = FileLock(path)
    lock.acquire(blocking=False)
    try:
        yield
    finally:
        lock.release()
        with suppress(OSError):
            path.unlink()


@contextmanager
def _named(name: str) -> Iterator[None]:
    """The user has never heard of the temporary names."""
    try:
        yield
    except OSError as error:
        if error.errno is not None and (error.filename is None or ".part-" in str(error.filename)):
            error.filename = name
            error.filename2 = None
        raise
