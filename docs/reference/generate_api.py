"""The text of api.md, from the docstrings of the public names. generate.py writes it.

Nothing is taken from another library, not even an annotation, so the page is the same with any of their
versions.
"""

import importlib
import inspect
import re
from functools import cached_property
from pathlib import Path

import rotrbm

PAGE = Path(__file__).with_name("api.md")
INTRODUCTION = """\
<!-- Written by generate.py. Edit the docstrings, and run that. -->
# API reference

The names on this page are public, with the methods, arguments and attributes that their entries show. So are
the usual methods of scikit-learn's estimators and torch's modules, [the commands](commands.md), their options
and their tables' columns. A program that uses only these keeps working in later releases. Everything else is
internal, whether or not its name starts with an underscore."""
MODULES = {
    "rotrbm": "Models and readers",
    "rotrbm.analysis": "Analysis",
    "rotrbm.plot": "Plots",
    "rotrbm.report": "Reports",
    "rotrbm.io": "Files",
    "rotrbm.metrics": "Measures",
    "rotrbm.datasets": "Data sets",
    "rotrbm.nn": "PyTorch",
    "rotrbm.distributed": "Distributed training",
}
#: The other members of these classes serve rotrbm's own packages.
ONLY_MEMBERS = {"ImageSet": {"adjusted", "join", "load", "original", "paths", "take"}, "Options": set()}
#: The seven RBMs share most of their text, so the others refer to this one.
MAIN_RBM = rotrbm.RotationInvariantRBM
MAIN_RBM_NAME = "rotrbm.RotationInvariantRBM"
LISTS = ("Parameters", "Attributes", "Returns", "Yields", "Raises")
WIDTH = 100


def link(title):
    anchor = re.sub(r"[^\w -]", "", title).lower().replace(" ", "-")
    return f"[`{title.rpartition('.')[2]}`](#{anchor})"


def markdown(text):
    """The little reStructuredText that docstrings hold, with what Markdown would take for markup escaped."""
    pieces = re.split(r"(`+[^`]+`+)", text)
    pieces[::2] = [re.sub(r"[*<]", r"\\\g<0>", piece).replace("::\n", ":\n") for piece in pieces[::2]]
    return "".join(pieces).replace("``", "`")


def sections(docstring):
    """The text before the first heading, and each heading's text."""
    summary, *rest = re.split(r"^(\w[\w ]*)\n-{3,}\n", inspect.cleandoc(docstring), flags=re.MULTILINE)
    return summary.strip(), dict(zip(rest[::2], map(str.strip, rest[1::2]), strict=True))


def entries(text):
    return re.split(r"\n+(?=\S)", text)


def bullet(entry):
    head, _, description = entry.partition("\n")
    name, _, kind = head.partition(" : ")
    line = f"- `{name}`"
    if kind:
        line += f" ({markdown(kind)})"
    if description:
        line += f": {markdown(' '.join(description.split()))}"
    return line


def described(docstring, known=""):
    """The paragraphs of a docstring. Entries that the docstring ``known`` has too are only named."""
    summary, headed = sections(docstring)
    parts = [markdown(summary)]
    for title, text in headed.items():
        parts.append(f"**{title}**")
        if title in LISTS:
            seen = entries(sections(known)[1].get(title, ""))
            lines = [bullet(entry) for entry in entries(text) if entry not in seen]
            repeated = [f"`{entry.partition(' : ')[0]}`" for entry in entries(text) if entry in seen]
            if repeated:
                lines.append(f"- As in {link(MAIN_RBM_NAME)}: {', '.join(repeated)}.")
            parts.append("\n".join(lines))
        elif title == "Examples":
            parts.append(f"```pycon\n{text}\n```")
        else:
            parts.append(markdown(text))
    return parts


def call(name, function):
    """How ``function`` is called, without its annotations."""
    signature = inspect.signature(function)
    shown = [one for one in signature.parameters.values() if not re.match("self$|_", one.name)]
    return name + str(inspect.Signature([one.replace(annotation=one.empty) for one in shown]))


def code(text):
    lines = [""]
    for piece in re.split(r"(?<=,) ", text):
        if len(lines[-1]) + len(piece) > WIDTH:
            lines.append("    ")
        lines[-1] += piece + " "
    return "\n".join(["```text", *map(str.rstrip, lines), "```"])


def is_ours(thing):
    return (getattr(thing, "__module__", None) or "").startswith("rotrbm")


def members(cls):
    """Each documented method and property that rotrbm gives a class: its heading, and its docstring."""
    found = {}
    for base in filter(is_ours, cls.__mro__):
        for name, member in vars(base).items():
            if name.startswith("_") or name not in ONLY_MEMBERS.get(cls.__name__, {name}):
                continue
            if isinstance(member, property):
                function = member.fget
            elif isinstance(member, cached_property):
                function = member.func
            else:
                function = getattr(base, name)
            if name in found or not (inspect.isroutine(function) and is_ours(function) and function.__doc__):
                continue
            if isinstance(member, property | cached_property):
                found[name] = (name, function.__doc__)
            else:
                found[name] = (call(name, getattr(cls, name)), function.__doc__)
    return dict(sorted(found.items()))


def class_entry(cls):
    parts = []
    if not issubclass(cls, BaseException) and not getattr(cls, "_is_protocol", False):
        parts.append(code(call(cls.__name__, cls)))
    known, inherited = "", {}
    if cls is not MAIN_RBM and cls.__module__ == MAIN_RBM.__module__:
        known, inherited = MAIN_RBM.__doc__, members(MAIN_RBM)
    parts += described(cls.__doc__, known)

    repeated = []
    for name, (heading, docstring) in members(cls).items():
        if inherited.get(name) == (heading, docstring):
            repeated.append(f"`{name}`")
        else:
            parts += [f"#### `{cls.__name__}.{heading}`", *described(docstring)]
    if repeated:
        parts.append(f"These methods are as in {link(MAIN_RBM_NAME)}: {', '.join(repeated)}.")
    return parts


def public(module_name):
    module = importlib.import_module(module_name)
    things = {f"{module_name}.{name}": getattr(module, name) for name in sorted(module.__all__)}
    return {name: thing for name, thing in things.items() if not inspect.ismodule(thing)}


def page():
    parts = [INTRODUCTION]
    first_names = {}
    for module_name, title in MODULES.items():
        things = public(module_name)
        parts += [f"## {title}: `{module_name}`", ", ".join(map(link, things))]
        for name, thing in things.items():
            parts.append(f"### {name}")
            if first_names.setdefault(thing, name) != name:
                parts.append(f"This is another name of {link(first_names[thing])}.")
            elif inspect.isclass(thing):
                parts += class_entry(thing)
            else:
                parts += [code(call(thing.__name__, thing)), *described(thing.__doc__)]
    return "\n\n".join(parts) + "\n"
