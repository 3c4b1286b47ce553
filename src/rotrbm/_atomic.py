"""Writes that either finish or leave the old files whole.

New files wait under hidden names that start with ``.part-TOKEN``. Their writer locks ``.part-TOKEN.lock``,
and the system frees that lock however the process ends, which is how a killed run is told from a live one.
A network share may have no locks and no permissions, and writing works there too.
"""

import errno
import filecmp
import itertools
import os
import re
import secrets
import shutil
import sys
import tempfile
from collections.abc import Callable, Iterable, Iterator
from contextlib import ExitStack, contextmanager, suppress
from contextvars import ContextVar
from pathlib import Path
from typing import IO

from filelock import FileLock, Timeout

from ._errors import InputError

_PART = re.compile(r"\.part-[0-9a-f]{12}(?=[-.]|$)")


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
            lock = folder / f"{self._prefix}.lock"
            self.callback(_remove_lock, lock)
            with suppress(Timeout):  # `clear_stale` holds it for a moment
                self.enter_context(locked(lock))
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


def waiting() -> list[tuple[Path, Path]]:
    """What this block of `together` has written so far: each temporary file, and the path that it is for."""
    with _transaction() as transaction:
        return [(temporary, Path(name)) for temporary, _, name in transaction.written]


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
            sync(file)
        with suppress(OSError):  # if there is no old file, or the file system has no permissions
            shutil.copymode(target, temporary)
        transaction.written.append((temporary, target, os.fspath(path)))


def write_file(path: str | os.PathLike[str], content: bytes) -> None:
    with atomic_path(path) as temporary:
        temporary.write_bytes(content)


def clear_stale(folder: Path) -> None:
    """Remove what killed runs left in ``folder``. What a live run is writing stays."""
    for path in list(folder.glob(".part-*")):
        if found := _PART.match(path.name):
            lock = folder / f"{found[0]}.lock"
            with suppress(OSError):
                with locked(lock) as held:
                    if held:
                        path.unlink(missing_ok=True)
                _remove_lock(lock)


def keep_copy(path: Path) -> Path:
    """Copy ``NAME.EXT`` to the first free one of ``NAME-1.EXT``, ``NAME-2.EXT``..., unless one equals it."""
    copies = (path.with_stem(f"{path.stem}-{number}") for number in itertools.count(1))
    copy = next(copy for copy in copies if not copy.exists() or filecmp.cmp(path, copy, shallow=False))
    with atomic_path(copy) as temporary:
        shutil.copyfile(path, temporary)
    return copy


def sync(file: IO[bytes]) -> None:
    """Wait until what was written is on the disk, where the file system can tell."""
    try:
        os.fsync(file.fileno())
    except OSError as error:
        if error.errno not in (errno.EINVAL, errno.ENOTSUP, errno.ENOSYS):
            raise


@contextmanager
def locked(path: Path) -> Iterator[bool]:
    """Hold the lock at ``path``, or raise ``filelock.Timeout``. It gives False where there are no locks."""
    with ExitStack() as stack:
        try:
            _try_locking_in(path.parent)
            stack.enter_context(FileLock(path, timeout=0))
            held = True
        except Timeout:
            raise
        except OSError:
            held = False
        yield held


def _try_locking_in(folder: Path) -> None:
    """Raise OSError if there are no locks. Releases of filelock take that for a held lock, or imitate one."""
    if sys.platform != "win32":
        import fcntl

        with tempfile.TemporaryFile(dir=folder) as file:
            fcntl.flock(file, fcntl.LOCK_EX | fcntl.LOCK_NB)


def _remove_lock(path: Path) -> None:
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
