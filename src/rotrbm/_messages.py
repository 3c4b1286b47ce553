"""How reading tells the user that something is wrong."""

import re
import warnings
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from pathlib import Path
from typing import NamedTuple

from ._errors import InputError, MissingExtraError

#: What follows the first image's name, in a warning that is given once for all images with one flaw.
AND_OTHERS = "(and perhaps others)"
_NO_MEMORY = re.compile("out of memory|cannot allocate memory", re.IGNORECASE)


class ReadingWarning(UserWarning):
    """The images were read, but perhaps not as the user meant."""


class Skipped(NamedTuple):
    """A file that ``skip_bad`` left out, and why."""

    id: str
    reason: str


class UnreadableError(InputError):
    """A file that its decoder failed on."""

    def __init__(self, name: str | Path, cause: str) -> None:
        super().__init__(name, cause)
        #: What follows the file's name in a list of skipped files.
        self.reason = f"cannot be read ({cause})"

    def __str__(self) -> str:
        return f"{self.args[0]} {self.reason}; replace the file, or pass {option('skip_bad', True)}."


def warn(message: str) -> None:
    warnings.warn(message, ReadingWarning, stacklevel=2)


_only_flags = False  # no context variable, since the threads that read files word errors too


@contextmanager
def naming_options() -> Iterator[None]:
    """Within this, messages are for the command line, and `option` leaves out Python's spelling."""
    global _only_flags
    _only_flags = True
    try:
        yield
    finally:
        _only_flags = False


def option(name: str, value: object = ...) -> str:
    """An option in both spellings: ``axes='CYX' (--axes CYX)``."""
    flag = "--" + name.replace("_", "-")
    if value is False:
        flag = flag.replace("--", "--no-")
    elif value is not True and value is not ...:
        flag += f" {value}"
    if _only_flags:
        return flag
    if value is ...:
        return f"{name}=... ({flag} ...)"
    return f"{name}={value!r} ({flag})"


def counted(count: int, noun: str) -> str:
    return f"{count:,} {noun}" if count == 1 else f"{count:,} {noun}s"


def some(names: Sequence[object], limit: int = 3) -> str:
    """The first few of a list, for a one-line message."""
    shown = ", ".join(" ".join(str(name).split())[:120] for name in names[:limit])
    return shown if len(names) <= limit else f"{shown} and {len(names) - limit:,} more"


@contextmanager
def blame(name: str | Path) -> Iterator[None]:
    """Turn whatever a decoder raises into one line that names the file."""
    try:
        yield
    except (InputError, MissingExtraError):
        raise
    except Exception as error:  # on damaged bytes, decoders raise nearly every type there is
        if isinstance(error, MemoryError) or _NO_MEMORY.search(str(error)):  # which is not the file's fault
            shortage = MemoryError(str(error))
            shortage.add_note(f"{name} needs more than is free; free some, or split it into tiles.")
            raise shortage from error
        cause = " ".join(str(getattr(error, "strerror", None) or error).split())[:200] or type(error).__name__
        raise UnreadableError(name, cause) from error
