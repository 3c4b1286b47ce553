"""What the commands say on stderr, and how they end."""

import signal
import sys
import threading
import warnings
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any, NoReturn

from cyclopts import CycloptsError, RepeatArgumentError

from .._errors import InputError, MissingExtraError
from .._messages import counted as counted


def printable(text: object) -> str:
    """``text`` on one line. A file's name may hold line breaks, or codes that a terminal would obey."""
    return "".join(char if char.isprintable() else repr(char)[1:-1] for char in str(text))


def say(message: object) -> None:
    print(printable(message), file=sys.stderr, flush=True)


@contextmanager
def one_line_failures() -> Iterator[None]:
    """Give bad input and each warning one line, and let SIGTERM unwind, which removes partial files."""
    in_charge = threading.current_thread() is threading.main_thread()
    previous = signal.signal(signal.SIGTERM, _terminate) if in_charge else None
    try:
        with warnings.catch_warnings():
            warnings.showwarning = _show_warning
            yield
    except RepeatArgumentError as error:
        fail(f"{error.token.keyword} is given twice; give it once.")
    except CycloptsError as error:
        fail(f"{str(error).rstrip()} See --help.", status=2)
    except (InputError, MissingExtraError) as error:
        fail(error)
    except OSError as error:
        fail(f"{error.filename}: {error.strerror}." if error.filename and error.strerror else error)
    except MemoryError as error:
        advice = getattr(error, "__notes__", ["Use fewer images, or fit with a smaller --size."])
        fail(f"Out of memory. {advice[0]}")
    except KeyboardInterrupt:
        sys.exit(128 + signal.SIGINT)
    finally:
        if previous is not None:
            signal.signal(signal.SIGTERM, previous)


def fail(cause: object, status: int = 1) -> NoReturn:
    say(f"Error: {cause}")
    sys.exit(status)


def _terminate(number: int, frame: Any) -> NoReturn:
    sys.exit(128 + number)


def _show_warning(message: Warning | str, *details: Any, **more: Any) -> None:
    say(f"Warning: {message}")
