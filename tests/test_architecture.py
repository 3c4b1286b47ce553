"""The rules of docs/architecture.md that import-linter cannot state."""

import ast
import graphlib
import inspect
import re
import runpy
from collections import Counter
from pathlib import Path

import pytest

import rotrbm
from rotrbm.estimators import MODELS

ROOT = Path(rotrbm.__file__).parent
TREES = {path.relative_to(ROOT): ast.parse(path.read_text("utf-8")) for path in ROOT.rglob("*.py")}
ESTIMATORS = [
    *MODELS.values(),
    rotrbm.InvariantClustering,
    rotrbm.InvariantClassifier,
    rotrbm.PretrainedEncoder,
]


def nodes(kind):
    return [(path, node) for path, tree in TREES.items() for node in ast.walk(tree) if isinstance(node, kind)]


def imports():
    """Each file, and the dotted path within rotrbm of each thing that it imports."""
    for path, node in nodes(ast.ImportFrom):
        if node.level:
            start = path.parts[: len(path.parts) - node.level]
            yield from (
                (path, (*start, *filter(None, (node.module or "").split(".")), a.name)) for a in node.names
            )


def private(name):
    return name.startswith("_") and not name.endswith("__")


def test_no_package_imports_what_is_private_to_another():
    """A name with an underscore belongs to the package that holds it, and to that package's subpackages."""
    trespasses = [
        (path, target)
        for path, target in imports()
        for depth, name in enumerate(target)
        if private(name) and target[:depth] != path.parts[:depth] and target[: depth - 1] != path.parts[:-1]
    ]
    assert trespasses == []


def test_only_the_estimators_touch_a_private_attribute_of_a_model():
    touched = {
        (str(path), ast.unparse(node))
        for path, node in nodes(ast.Attribute)
        if private(node.attr)
        and path.parts[0] != "estimators"
        and re.search("model|encoder", ast.unparse(node.value))
    }
    assert touched == set()


def test_functions_are_short_and_folders_small():
    long = [(str(path), f.name) for path, f in nodes(ast.FunctionDef) if f.end_lineno - f.lineno >= 80]
    assert long == []
    assert max(Counter(path.parent for path in TREES).values()) <= 25


def test_no_model_is_probed():
    calls = (ast.unparse(node) for _, node in nodes(ast.Call))
    assert [
        call for call in calls if re.match(r"(has|get)attr\((\w+\.)?(model|encoder|like|cls)", call)
    ] == []


def test_no_module_above_the_estimators_asks_for_the_encoder_by_its_class():
    """They ask for a protocol, so that any model will do. A command makes its model from ``MODELS``."""
    names = [(path, node.id) for path, node in nodes(ast.Name)]
    names += [(path, node.attr) for path, node in nodes(ast.Attribute)]
    names += [(path, target[-1]) for path, target in imports()]
    askers = {path for path, name in names if name == "InvariantEncoder"}
    assert {path for path in askers if path.parts[0] != "estimators"} == set()


def test_imports_run_in_no_circle():
    modules = {path.with_suffix("").parts for path in TREES}
    graph = {}
    for path, target in imports():
        found = next(
            (one for one in (target, target[:-1], (*target[:-1], "__init__")) if one in modules), None
        )
        graph.setdefault(path.with_suffix("").parts, set()).add(found)
    graphlib.TopologicalSorter(graph).prepare()


def test_models_and_images_have_real_types():
    untyped = [
        (str(path), node.lineno)
        for path, node in nodes(ast.arg)
        if node.arg in ("model", "X", "images") and node.annotation and "Any" in ast.unparse(node.annotation)
    ]
    assert untyped == []


@pytest.mark.parametrize("cls", ESTIMATORS)
def test_an_estimator_has_few_ancestors_and_a_whole_docstring(cls):
    assert sum(base.__module__.startswith("rotrbm") for base in cls.__mro__[1:]) <= 3
    text = inspect.getdoc(cls)
    assert re.findall(r"^(\w+)\n-+$", text, re.MULTILINE) == [
        "Parameters",
        "Attributes",
        "References",
        "Examples",
    ]
    listed = re.findall(r"^([\w, ]+) : ", text.partition("\nAttributes\n")[0], re.MULTILINE)
    assert sorted(", ".join(listed).split(", ")) == sorted(cls().get_params())


def test_the_reference_is_current_and_lists_exactly_what_is_public():
    pytest.importorskip("torch")
    generator = runpy.run_path(str(Path(__file__).parents[1] / "docs/reference/generate_api.py"))
    page = generator["PAGE"].read_text("utf-8")
    assert page == generator["page"](), "Run python docs/reference/generate.py"

    exported = [getattr(rotrbm, name) for name in dir(rotrbm) if not private(name)]
    modules = [rotrbm, *filter(inspect.ismodule, exported)]
    public = {
        f"{module.__name__}.{name}"
        for module in modules
        for name in module.__all__
        if not inspect.ismodule(getattr(module, name))
    }
    assert set(re.findall(r"^### (\S+)$", page, re.MULTILINE)) == public
