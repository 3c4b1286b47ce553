"""The errors that rotrbm raises on purpose. Each message names the cause, and the cure if there is one."""

import importlib
from types import ModuleType


class InputError(ValueError):
    """Images, files or settings that rotrbm cannot use."""


class ModelFileError(InputError):
    """A model file that is truncated, foreign or newer than this release."""


class DivergenceError(InputError):
    """Training whose parameters ran away."""


class MissingExtraError(ImportError):
    """An optional dependency is needed and not installed."""


def require(module: str, extra: str, purpose: str) -> ModuleType:
    """Import an optional dependency, or say which extra brings it."""
    try:
        return importlib.import_module(module)
    except ImportError as error:
        raise MissingExtraError(
            f"{purpose} needs {module.partition('.')[0]}, which is not installed. "
            f'In a clone of rotrbm, run: pip install ".[{extra}]"'
        ) from error
