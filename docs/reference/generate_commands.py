"""The text of commands.md, from the command line's own declarations. generate.py writes it."""

import inspect
import re
from collections import defaultdict
from pathlib import Path

from rotrbm.cli import COMMANDS, app

PAGE = Path(__file__).with_name("commands.md")
INTRODUCTION = """\
<!-- Written by generate.py. Edit the code, and run that. -->
# Commands and options

This is what `rotrbm COMMAND --help` prints. [The command line](../cli.md) describes the files that the
commands write."""


def spelling(argument):
    """An argument as it is typed, such as ``--output, -o DIR``."""
    if argument.is_positional_only():
        return argument.name
    return f"{', '.join(argument.names)} {argument.parameter.metavar or ''}".strip()


def table(arguments):
    rows = ["| Option | Meaning |", "|---|---|"]
    for argument in arguments:
        text = " ".join(argument.parameter.help.replace("``", "`").split())
        default = argument.field_info.default
        if not argument.required and isinstance(default, int | str | Path) and argument.show_default:
            text += f" Default: `{default}`."
        rows.append(f"| `{spelling(argument)}` | {text} |")
    return "\n".join(rows)


def link(title):
    anchor = title.lower().replace(" ", "-").replace("'", "")
    return f"[{title}](#{anchor})"


def section(command, shared):
    """A command's own options, and links to the groups that it shares, which are added to ``shared``."""
    name = command.__name__
    own = []
    groups = defaultdict(list)
    declared = app[name].assemble_argument_collection(
        default_parameter=app.default_parameter, parse_docstring=True
    )
    for argument in declared:
        if argument.keys:  # a field of a dataclass
            groups[argument.parameter.group[0].name].append(argument)
        elif not argument.children:
            own.append(argument)
    shared.update(groups)

    takes = []
    for title, arguments in groups.items():
        flags = {f"`{one.name}`": app[name].help_formatter.lists(one.name) for one in arguments}
        listed = [flag for flag in flags if flags[flag]]
        unlisted = [flag for flag in flags if not flags[flag]]
        if not unlisted:
            takes.append(link(title))
        elif len(unlisted) < len(listed) - 2:
            takes.append(f"{link(title)} (but not {', '.join(unlisted)})")
        elif listed:
            takes.append(f"{link(title)} (only {', '.join(listed)})")
    usage = [
        re.sub(r"^--[\w-]+, ", "", spelling(one)) for one in own if one.required or one.is_positional_only()
    ]
    parts = [
        f"### {name}",
        f"```text\nrotrbm {' '.join([name, *usage])}\n```",
        inspect.getdoc(command),
        table(own),
    ]
    if takes:
        parts.append(f"It also takes these groups of options: {', '.join(takes)}.")
    return parts


def page():
    shared = {}
    parts = [INTRODUCTION]
    for title, commands in COMMANDS.items():
        parts.append(f"## {title}")
        for command in commands:
            parts += section(command, shared)
    parts.append("## Shared options")
    for title, arguments in shared.items():
        parts += [f"### {title}", table(arguments)]
    # Outside of code, a page would draw an option's two hyphens as a dash.
    pieces = re.split(r"(`+[^`]*`+)", "\n\n".join(parts))
    pieces[::2] = [re.sub(r"(?<= )--\w[\w-]*", r"`\g<0>`", piece) for piece in pieces[::2]]
    return "".join(pieces) + "\n"
