"""What a program can rely on, as a flat list of facts. A later release must keep every one of them."""

import contextlib
import dataclasses
import importlib
import inspect
import io
import tempfile
from pathlib import Path

import numpy as np
import typer
from analysis.shapes import shapes

import rotrbm
from rotrbm.cli import app, main
from rotrbm.estimators import MODELS
from rotrbm.io import write_image

MODULES = ["", ".analysis", ".datasets", ".distributed", ".io", ".metrics", ".nn", ".plot", ".report"]


def arguments(name, function):
    for place, argument in enumerate(inspect.signature(function).parameters.values()):
        if argument.kind is argument.POSITIONAL_OR_KEYWORD:
            yield f"{name}: argument {place} is {argument.name}"
        default = "" if argument.default is argument.empty else f"={argument.default!r}"
        yield f"{name}({argument.name}{default})"


def members(name, cls):
    own = {key for base in cls.__mro__ if base.__module__.startswith("rotrbm") for key in vars(base)}
    own |= {field.name for field in dataclasses.fields(cls)} if dataclasses.is_dataclass(cls) else set()
    for key in sorted(key for key in own if not key.startswith("_")):
        yield f"{name}.{key}"
        if callable(member := getattr(cls, key, None)) and not key.endswith("_request"):
            yield from arguments(f"{name}.{key}", member)


def names():
    for module in (importlib.import_module(f"rotrbm{suffix}") for suffix in MODULES):
        for key in module.__all__:
            name, value = f"{module.__name__}.{key}", getattr(module, key)
            yield name
            if inspect.isclass(value):
                yield from members(name, value)
            if callable(value) and not (inspect.isclass(value) and issubclass(value, Exception)):
                yield from arguments(name, value)


def fitted_attributes():
    models = [cls(3) if name == "encoder" else cls(3, n_iter=1) for name, cls in MODELS.items()]
    for model in [*models, rotrbm.InvariantClustering(2, encoder=rotrbm.RBM(3, n_iter=1))]:
        for key in vars(model.fit(shapes(4).images)):
            if key.endswith("_") and not key.startswith("_"):
                yield f"a fitted {type(model).__name__} has {key}"


def flags():
    for name, command in typer.main.get_command(app).commands.items():
        for option in command.params:
            if option.param_type_name == "option":
                yield from (f"rotrbm {name} {flag}" for flag in (*option.opts, *option.secondary_opts))


def columns():
    commands = {
        "explore images --reflections -k 3 -o out": "out/features.csv",
        "features out/model.rotrbm images -o f.csv": "f.csv",
        "features out/model.rotrbm images -o f.npy": "f.ids.csv",
        "cluster out/model.rotrbm images -k 3 -o c.csv": "c.csv",
        "search out/model.rotrbm images -q ell/00.png -o s.csv": "s.csv",
        "align out/model.rotrbm images -o upright": "upright/angles.csv",
        "evaluate out/model.rotrbm images --predict p.csv": "p.csv",
        "evaluate out/model.rotrbm images --confusion m.csv": "m.csv",
    }
    with (
        tempfile.TemporaryDirectory() as folder,
        contextlib.chdir(folder),
        contextlib.redirect_stdout(io.StringIO()),
    ):
        for name, image in zip(shapes(6).ids, shapes(6).images, strict=True):
            write_image(f"images/{name}", np.rint(255 * image).astype(np.uint8))
        for command, table in commands.items():
            with contextlib.suppress(SystemExit):
                main(command.split())
            header = Path(table).read_text("utf-8").partition("\n")[0]
            yield f"rotrbm {command} writes {header.partition(',f1,')[0]}"


PARTS = (names, fitted_attributes, flags, columns)
