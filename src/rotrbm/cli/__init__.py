"""The ``rotrbm`` command. Its modules import the library only once they run, so that help is quick."""

import io
import sys
from collections.abc import Sequence
from typing import Annotated, Any

import typer

from .. import __version__
from ._console import one_line_failures, say
from ._options import Command, with_groups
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

__all__ = ["app", "main"]

app = typer.Typer(
    add_completion=False,
    no_args_is_help=True,
    pretty_exceptions_enable=False,
    context_settings={"help_option_names": ["-h", "--help"]},
)
_PANELS: dict[str, list[Any]] = {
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
for _panel, _commands in _PANELS.items():
    for _command in _commands:
        app.command(cls=Command, rich_help_panel=_panel)(with_groups(_command))


def _show_version(asked: bool) -> None:
    if asked:
        print(f"rotrbm {__version__}")
        raise typer.Exit


@app.callback()
def _root(
    version: Annotated[
        bool, typer.Option("--version", callback=_show_version, is_eager=True, help="Show the version.")
    ] = False,
) -> None:
    """Learn image features that do not change when an image is turned. No labels are needed.

    Start with `rotrbm demo`, then `rotrbm explore YOUR_FOLDER -o out`.
    """
    from ..kernels import before_compiling

    before_compiling[:] = [lambda: say("Compiling for this processor. Later runs will not need to.")]


def main(arguments: Sequence[str] | None = None) -> None:
    """Run the command line, and exit with its status."""
    if isinstance(sys.stdout, io.TextIOWrapper):
        sys.stdout.reconfigure(encoding="utf-8")  # as in files; a redirected one on Windows has no "γ"
    # Once a block this large is freed, glibc keeps each chunk's temporaries instead of returning them to the
    # system and faulting them in again (see mallopt's manual). Encoding is a quarter faster for it.
    bytes(31 * 2**20)
    with one_line_failures():
        app(arguments, prog_name="rotrbm")
