"""What a Dask worker runs. Everything travels as bytes, which the scheduler has no need to understand."""

import pickle
import socket
import threading
import warnings
from collections.abc import Callable, Sequence
from contextlib import ExitStack
from functools import cache, cached_property
from pathlib import Path
from typing import Any

from .. import __version__
from .._allocator import reusing_freed_memory
from .._errors import InputError
from .._messages import naming_options

_FOR_LIFE = ExitStack()
_HEARD: dict[int, list[Warning | str]] = {}  # by each thread that runs a task


class Step:
    """A pickled function. Each worker unpickles it once, and so keeps its files open from task to task."""

    def __init__(self, pickled: bytes, version: str, sources: Sequence[Path]) -> None:
        self._pickled = pickled
        self._version = version
        self._sources = sources

    def __reduce__(self) -> tuple[Any, ...]:
        return Step, (self._pickled, self._version, self._sources)

    @reusing_freed_memory()
    def __call__(self, items: bytes) -> bytes:
        """The result of each of the pickled ``items``, and the warnings that they gave, pickled."""
        _speak_as_the_command()
        heard = _HEARD[threading.get_ident()] = []
        try:
            return pickle.dumps((list(map(self._function, pickle.loads(items))), heard))
        finally:
            del _HEARD[threading.get_ident()]

    @cached_property
    def _function(self) -> Callable[[Any], Any]:
        worker = f"A worker of --scheduler, on {socket.gethostname()},"
        if self._version != __version__:
            raise InputError(f"{worker} has rotrbm {__version__}; install {self._version} there, as here.")
        # Or the files would be blamed, and --skip-bad would leave out this worker's share of them.
        for source in self._sources:
            if not source.exists():
                raise InputError(f"{worker} cannot see {source}; every machine must have it at that path.")
        function: Callable[[Any], Any] = pickle.loads(self._pickled)
        return function


@cache
def _speak_as_the_command() -> None:
    """These settings belong to the process, so one task cannot undo them while another thread needs them."""
    _FOR_LIFE.enter_context(naming_options())
    warnings.simplefilter("always", UserWarning)  # or only a worker's first job would get each one
    show = warnings.showwarning

    def hear(message: Warning | str, *details: Any, **more: Any) -> None:
        # What one library deprecates in another is nothing to the user.
        if threading.get_ident() in _HEARD and not isinstance(message, DeprecationWarning):
            _HEARD[threading.get_ident()].append(message)
        else:
            show(message, *details, **more)

    warnings.showwarning = hear
