"""Compiled twins of the array functions that take most of the time.

The array functions are the reference, and serve torch. Numba is imported only when a twin is first called.
"""

import functools
import importlib
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from typing import Any, ParamSpec, TypeVar

import numpy as np

Arguments = ParamSpec("Arguments")
Result = TypeVar("Result")

#: Each is called once, when a kernel is first not found in the cache. Compiling them all takes a while.
before_compiling: list[Callable[[], None]] = []
_compiled = True


def is_compiled() -> bool:
    return _compiled


@contextmanager
def array_path() -> Iterator[None]:
    """Compute with the array functions alone, in the whole process, so that the two can be compared."""
    global _compiled
    before = _compiled
    _compiled = False
    try:
        yield
    finally:
        _compiled = before


def fused(module: str) -> Callable[[Callable[Arguments, Result]], Callable[Arguments, Result]]:
    """Hand float32 NumPy arrays to the function of the same name in ``kernels.<module>``.

    The function must be pure, and take an array first. Its twin gets contiguous arrays that are marked
    read-only, since Numba would compile it anew for each mix of layouts and flags.
    """

    def decorate(reference: Callable[Arguments, Result]) -> Callable[Arguments, Result]:
        @functools.wraps(reference)
        def choose(*arguments: Arguments.args, **named: Arguments.kwargs) -> Result:
            if not (isinstance(arguments[0], np.ndarray) and _compiled and all(map(_suits, arguments))):
                return reference(*arguments, **named)
            twin = getattr(importlib.import_module(f"{__name__}.{module}"), reference.__name__.lstrip("_"))
            return twin(*map(read_only, arguments), **named)

        return choose

    return decorate


def read_only(value: Any) -> Any:
    if not isinstance(value, np.ndarray):
        return value
    view = np.ascontiguousarray(value).view()
    view.flags.writeable = False
    return view


def _suits(value: object) -> bool:
    return not isinstance(value, np.ndarray) or value.dtype.kind != "f" or value.dtype == np.float32
