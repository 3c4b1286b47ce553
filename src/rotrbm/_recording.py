"""A command line as it is recorded in run.json and in model files."""

import inspect
import os
import shlex
from collections.abc import Iterator
from dataclasses import fields, is_dataclass
from pathlib import Path
from typing import Any

from ._provenance import Command, last_part

#: These say where results go and where they are computed, and do not change them.
_LEFT_OUT = {"output", "report", "counts", "checkpoint", "scheduler", "port", "no_browser"}
#: These take a word or a path.
_MAY_BE_PATHS = {"labels", "pretrained"}


def as_recorded(name: str, bound: inspect.BoundArguments) -> Command:
    """The command ``name`` with its parsed arguments, whichever way they were spelt."""
    words = ["rotrbm", name]
    named = {}
    for role, flag, value in _given(bound):
        if role in _LEFT_OUT:
            continue
        if isinstance(value, bool):
            words.append(flag if value else flag.replace("--", "--no-", 1))
            continue
        if _is_path(role, value):
            path = Path(os.path.expanduser(value))  # noqa: PTH111 (Path's own refuses an unknown ~name)
            value = last_part(path)
            if role != "pretrained":  # whose weights' digest the model holds
                named[role] = path
        values = value if isinstance(value, tuple) else (value,)
        words += [*filter(None, [flag]), *map(str, values)]
    parameter = bound.signature.parameters.get("seed")
    seed = None if parameter is None else bound.arguments.get("seed", parameter.default)
    return Command(shlex.join(words), seed, named)


def _given(bound: inspect.BoundArguments) -> Iterator[tuple[str, str, Any]]:
    """The name, the flag and the value of each argument that is not its default. A positional has no flag."""
    for name, value in bound.arguments.items():
        parameter = bound.signature.parameters[name]
        if name == "paths":
            roles = ("model", "images")[-len(value) :]
            yield from ((role, "", path) for role, path in zip(roles, value, strict=False))
        elif parameter.kind is parameter.VAR_POSITIONAL:
            yield from ((name, "", one) for one in value)
        elif parameter.kind is not parameter.KEYWORD_ONLY:
            yield name, "", value
        elif is_dataclass(value):
            for field in fields(value):
                if (own := getattr(value, field.name)) != field.default:
                    yield field.name, _flag(field.name), own
        elif value != parameter.default:
            yield name, _flag(name), value


def _is_path(role: str, value: object) -> bool:
    if role in _MAY_BE_PATHS and isinstance(value, str):
        # Unlike Path, os.path takes a pattern that is no possible name.
        is_there = os.path.isfile if role == "labels" else os.path.isdir
        return is_there(os.path.expanduser(value))  # noqa: PTH111
    return isinstance(value, Path)


def _flag(name: str) -> str:
    return "--" + name.replace("_", "-")
