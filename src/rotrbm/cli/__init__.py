"""The ``rotrbm`` command. Its modules import the library only once they run, so that help is quick."""

import atexit
import gc
import io
import sys
from collections.abc import Callable, Sequence
from inspect import BoundArguments
from typing import Any

from cyclopts import App, Group, Parameter

from .. import __version__
from .._messages import naming_options
from ._console import one_line_failures, say
from ._options import Help
from .align import align
from .audit import audit
from .cluster import cluster
from .compare import compare
from .demo import demo
from .evaluate import evaluate
from .explore import explore
from .features import features
from .fit import fit
from .info import info
from .label import label
from .measure import measure
from .overlay import overlay
from .predict import predict
from .reproduce import reproduce
from .search import search
from .segment import segment
from .train import train

__all__ = ["COMMANDS", "app", "main"]

_ROUNDS_BETWEEN_FULL_COLLECTIONS = 100

COMMANDS: dict[str, list[Any]] = {
    "Everyday commands": [
        info,
        explore,
        label,
        train,
        predict,
        audit,
        segment,
        measure,
        compare,
        overlay,
        demo,
    ],
    "Features and models": [fit, features, evaluate, cluster, search, align],
    "The papers": [reproduce],
}
app = App(
    name="rotrbm",
    help="Learn image features that do not change when an image is turned. No labels are needed.\n\n"
    "Start with `rotrbm demo`, then `rotrbm explore YOUR_FOLDER -o out`.",
    version=f"rotrbm {__version__}",
    group_arguments=Group("Arguments", sort_key=-1),
    group_parameters=Group("Options", sort_key=0),
    group_commands=Group("Options", sort_key=len(COMMANDS)),  # --help and --version count as commands
    default_parameter=Parameter(negative=(), allow_leading_hyphen=True, json_list=False),
)
for _rank, (_title, _commands) in enumerate(COMMANDS.items()):
    _group = Group(_title, sort_key=_rank)
    for _place, _command in enumerate(_commands):
        _help = Help(_command.__name__)
        app.command(_command, group=_group, sort_key=_place, help_formatter=_help, version_flags=())


def main(arguments: Sequence[str] | None = None) -> None:
    """Run the command line, and exit with its status."""
    if isinstance(sys.stdout, io.TextIOWrapper):
        sys.stdout.reconfigure(encoding="utf-8")  # as in files; a redirected one on Windows has no "γ"
    # Once a block this large is freed, glibc keeps each chunk's temporaries instead of returning them to the
    # system and faulting them in again (see mallopt's manual). Encoding is a quarter faster for it.
    bytes(31 * 2**20)
    # The libraries' own objects are never garbage. Searching all of them again and again while they are
    # imported, and then at the exit, would take a third of a short command's time.
    gc.set_threshold(*gc.get_threshold()[:2], _ROUNDS_BETWEEN_FULL_COLLECTIONS)
    atexit.register(gc.freeze)
    words = sys.argv[1:] if arguments is None else arguments
    with naming_options(), one_line_failures():
        command, bound, _ = app.parse_args(words, exit_on_error=False, print_error=False)
        if any(command in commands for commands in COMMANDS.values()):
            _run(command, bound)
        else:  # the help
            command(*bound.args, **bound.kwargs)
    sys.exit(0 if words else 2)


def _run(command: Callable[..., None], bound: BoundArguments) -> None:
    from .._provenance import running
    from .._recording import as_recorded
    from ..kernels import before_compiling

    before_compiling[:] = [lambda: say("Compiling for this processor. Later runs will not need to.")]
    with running(as_recorded(command.__name__, bound)):
        command(*bound.args, **bound.kwargs)
