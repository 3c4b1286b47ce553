"""How kernels are compiled."""

from collections.abc import Callable
from typing import Any

import numba
from numba import extending
from numba.core import event

from . import before_compiling

# Numba's own annotations know neither all of its options nor how an intrinsic is called.
_njit: Any = numba.njit
intrinsic: Any = extending.intrinsic
_OPTIONS = {"nogil": True, "error_model": "numpy", "no_cfunc_wrapper": True}


class _Announcer(event.Listener):
    def on_start(self, event: Any) -> None:
        while before_compiling:
            before_compiling.pop()()

    def on_end(self, event: Any) -> None:
        pass


event.register("numba:compile", _Announcer())


def kernel(function: Callable[..., Any]) -> Any:
    """Compile a function that Python calls, and keep the result on disk for later processes."""
    try:
        return _njit(cache=True, **_OPTIONS)(function)
    except RuntimeError:  # no folder can be written to, as in a read-only container
        return _njit(**_OPTIONS)(function)


def kernel_for(*arguments: Any) -> Callable[[Callable[..., Any]], Any]:
    """A kernel with one version for all layouts of its arrays, which keeps the time to compile short."""

    def decorate(function: Callable[..., Any]) -> Any:
        dispatcher = kernel(function)
        dispatcher.compile(arguments)
        dispatcher.disable_compile()
        return dispatcher

    return decorate


#: For functions that only kernels call. They are cached as part of their callers.
helper = _njit(no_cpython_wrapper=True, **_OPTIONS)
inlined = _njit(no_cpython_wrapper=True, forceinline=True, **_OPTIONS)


@inlined
def check(fits: bool) -> None:
    """Compiled code checks no index, so kernels check their arrays' shapes first."""
    if not fits:
        raise ValueError("The shapes of a kernel's arrays do not fit each other.")
