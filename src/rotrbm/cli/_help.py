"""Which of the shared options each command's help leaves out, because they are refused or of no use there."""

from dataclasses import fields
from typing import Any

from cyclopts.help import DefaultFormatter, HelpPanel

from ._options import Reading

_LABELS = {"labels", "label_column"}
_SET_BY_THE_MODEL = {"size", "crop"}
_RBMS = {"model", "rotations", "epochs", "paper", "checkpoint"}
_OF_FIELDS = {"find", "diameter", "channel_names", "channel_files", "axes", "key", "project", "skip_bad"}
UNLISTED = {
    "segment": {field.name for field in fields(Reading)} - _OF_FIELDS,
    "overlay": _LABELS,
    "features": _SET_BY_THE_MODEL,
    "predict": _SET_BY_THE_MODEL,
    "audit": _SET_BY_THE_MODEL | {"labels"},
    "label": _RBMS,
    "train": _RBMS,
    "compare": _RBMS,
}


class Help(DefaultFormatter):
    """Prints a panel of a command's help, without the options that the command does not list."""

    def __init__(self, command: str) -> None:
        super().__init__()
        self.command = command

    def lists(self, flag: str) -> bool:
        return flag.removeprefix("--").replace("-", "_") not in UNLISTED.get(self.command, ())

    def __call__(self, console: Any, options: Any, panel: HelpPanel) -> None:
        entries = [entry for entry in panel.entries if all(map(self.lists, entry.names))]
        if entries:
            super().__call__(console, options, panel.copy(entries=entries))
