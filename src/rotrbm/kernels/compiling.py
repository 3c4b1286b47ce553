"""How kernels are compiled, and kept on disk for later processes."""

import hashlib
import pickle
from collections.abc import Callable
from contextlib import suppress
from importlib import resources
from typing import Any

import numba
from numba import extending
from numba.core import caching, event, serialize
from numba.core.runtime import rtsys

from . import before_compiling

# Numba's own annotations know neither all of its options nor how an intrinsic is called.
_njit: Any = numba.njit
intrinsic: Any = extending.intrinsic
_OPTIONS = {"nogil": True, "error_model": "numpy", "no_cfunc_wrapper": True}
_MODULES = [file for file in resources.files(__package__).iterdir() if file.name.endswith(".py")]
_SOURCES = b"".join(sorted(file.read_bytes() for file in _MODULES))


class _Announcer(event.Listener):
    def on_start(self, event: Any) -> None:
        while before_compiling:
            before_compiling.pop()()

    def on_end(self, event: Any) -> None:
        pass


event.register("numba:compile", _Announcer())


class _SignedCode(caching.CompileResultCacheImpl):
    """Stores compiled code with a digest of itself and of every module of this package.

    Numba watches only a kernel's own file, although the code holds what it calls from other files. Nor
    does Numba check the bytes that it loads.
    """

    def reduce(self, result: Any) -> tuple[bytes, bytes]:
        code = serialize.dumps(super().reduce(result))
        return code, hashlib.sha256(_SOURCES + code).digest()

    def rebuild(self, context: Any, payload: tuple[bytes, bytes]) -> Any:
        code, digest = payload
        if digest != hashlib.sha256(_SOURCES + code).digest():
            return None  # the kernel is then compiled anew, and saved in this one's place
        return super().rebuild(context, pickle.loads(code))


class _Cache(caching.FunctionCache):
    """A cache whose failures cost only the time to compile."""

    _impl_class = _SignedCode

    def load_overload(self, signature: Any, context: Any) -> Any:
        try:
            # Numba's own method first imports all that compiling needs, which takes longer than the loading.
            rtsys.initialize(context)
            return self._load_overload(signature, context)
        except Exception:  # unpickling a damaged file can raise anything
            with suppress(OSError):
                self.flush()
            return None

    def save_overload(self, signature: Any, result: Any) -> None:
        with suppress(Exception):  # a full disk, or a damaged index that cannot be replaced
            super().save_overload(signature, result)


def kernel(function: Callable[..., Any]) -> Any:
    """Compile a function that Python calls, and keep the result on disk."""
    dispatcher = _njit(**_OPTIONS)(function)
    with suppress(RuntimeError):  # no folder can be written to, as in a read-only container
        dispatcher._cache = _Cache(function)
    return dispatcher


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
