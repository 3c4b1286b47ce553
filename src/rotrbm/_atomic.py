"""Writes that either finish or leave the old files whole.

New files wait under hidden names that start with ``.part-TOKEN``. Their writer locks ``.part-TOKEN.lock``,
and the system frees that lock however the process ends, which is how a killed run is told from a live one.
"""

import itertools
import os
import re
import secrets
import shutil
from collections import deque
from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager, suppress
from contextvars import ContextVar
from pathlib import Path

from filelock import FileLock

from ._errors import InputError

_PART = re.compile(r"\.part-[0-9a-f]{12}(?=[-.]|$)")
# What a lock raises if another holds it, or if the file system has no locks.
_NO_LOCK = (OSError, NotImplementedError)


class _Transaction:
    def __init__(self) -> None:
        self.cleanup = ExitStack()
        self.written: deque[tuple[Path, Path, str]] = deque()  # temporary, target, and the user's name for it
        self.afterwards: list[Callable[[], object]] = []
        self._prefix, self._count = f".part-{secrets.token_hex(6)}", itertools.count()
        self._locked: list[Path] = []

    def temporary_for(self, target: Path) -> Path:
        """Files of subfolders wait in a folder above that is locked already, to keep the locks few."""
        folder = next(filter(target.is_relative_to, self._locked), target.parent)
        if folder not in self._locked:
            folder.mkdir(parents=True, exist_ok=True)
            with suppress(*_NO_LOCK):
                self.cleanup.enter_context(_locked(folder / self._prefix))
            self._locked.append(folder)
        temporary = folder / f"{self._prefix}-{next(self._count)}{target.suffix}"
        self.cleanup.callback(temporary.unlink, missing_ok=True)
        return temporary

    def put_in_place(self) -> None:
        while self.written:
            temporary, target, name = self.written[0]
            if temporary.exists():  # or it was moved just before an interruption
                with _named(name):
                    target.parent.mkdir(parents=True, exist_ok=True)
                    temporary.replace(target)
            self.written.popleft()


_OPEN: ContextVar[_Transaction | None] = ContextVar("transaction", default=None)


@contextmanager
def together() -> Iterator[None]:
    """Hold back all that this thread writes through `atomic_path` until the block has ended well."""
    if _OPEN.get() is not None:
        yield
        return
    with _own_transaction() as transaction:
        token = _OPEN.set(transaction)
        try:
            yield
        finally:
            _OPEN.reset(token)


def once_written(action: Callable[[], object]) -> None:
    """Call ``action`` when the files that were written so far are in place."""
    if (transaction := _OPEN.get()) is None:
        action()
    else:
        transaction.afterwards.append(action)


@contextmanager
def atomic_path(path: str | os.PathLike[str]) -> Iterator[Path]:
    """Yield a temporary file's path to write, which replaces ``path`` if the block ends well.

    It keeps the suffix, for writers that choose a format by it. Missing folders are made.
    """
    target = Path(path).resolve()
    if target.is_dir():
        raise InputError(f"{path} is a folder; give the name of a file to write.")
    with ExitStack() as stack:
        transaction = _OPEN.get() or stack.enter_context(_own_transaction())
        with _named(os.fspath(path)):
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
            with suppress(*_NO_LOCK), _locked(folder / found[0]):
                path.unlink(missing_ok=True)


@contextmanager
def _own_transaction() -> Iterator[_Transaction]:
    transaction = _Transaction()
    with transaction.cleanup:
        yield transaction
        try:
            transaction.put_in_place()
        except (KeyboardInterrupt, SystemExit):  # too late to stop: some files are new already
            transaction.put_in_place()
            raise
    for action in transaction.afterwards:
        action()


@contextmanager
def _locked(prefix: Path) -> Iterator[None]:
    lock = FileLock(path := prefix.with_name(prefix.name + ".lock"))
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
            error.filename, error.filename2 = name, None
        raise
