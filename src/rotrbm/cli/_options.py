"""The arguments and options that commands share. Those of reading are in `rotrbm._reading`."""

from dataclasses import dataclass, fields
from pathlib import Path
from typing import Annotated, Any

from cyclopts import Group, Parameter, validators
from cyclopts.help import DefaultFormatter, HelpPanel

from .._reading import Reading as Reading
from .._reading import takes, whole

_IMAGES_HELP = "A folder of images, a zip archive, an image or a stack file."
_MODEL_HELP = "A file that `rotrbm fit` or `rotrbm explore` wrote."


def argument(name: str, text: str, **more: Any) -> Parameter:
    # An option's value may start with a hyphen. Here that would take a mistyped option for a path.
    return Parameter(name=name, help=text, allow_leading_hyphen=False, **more)


def option(metavar: str, text: str, **more: Any) -> Parameter:
    return Parameter(metavar=metavar, help=text, **more)


def switch(text: str, **more: Any) -> Parameter:
    return Parameter(help=text, show_default=False, **more)


def number(text: str, least: int = 1, most: int | None = None, metavar: str = "N", **more: Any) -> Parameter:
    return takes(metavar, whole, help=text, validator=validators.Number(gte=least, lte=most), **more)


def output_option(metavar: str, text: str) -> Parameter:
    return option(metavar, text, alias="-o")


ImagesPath = Annotated[Path, argument("IMAGES", _IMAGES_HELP)]
ModelPath = Annotated[Path, argument("MODEL", _MODEL_HELP)]
ModelAndImages = Annotated[
    Path,
    argument(
        "[MODEL] IMAGES",
        f"IMAGES: {_IMAGES_HELP} MODEL: {_MODEL_HELP} Without one, a model is fitted first.",
        required=True,
    ),
]
Device = Annotated[str | None, option("NAME", "Compute with PyTorch on this device: cuda, mps, cpu.")]
Scheduler = Annotated[str | None, option("ADDRESS", "Compute on this Dask cluster; a rerun resumes.")]
Seed = Annotated[int, number("The random seed.", 0, 2**32 - 1)]
TableOrStdout = Annotated[
    Path | None, output_option("FILE", "The table: .csv or .parquet. By default stdout.")
]
Groups = Annotated[
    str | None,
    option(
        "HOW",
        "What stays in one fold: well, stack, field, outline, parent, prefix, none, a pattern, or a column "
        "of the --labels table. By default the largest of the first four that applies.",
    ),
]
ClusterCount = Annotated[int | None, number("How many clusters. By default it is chosen.", alias="-k")]

# Its fields become options, as those of `Fitting` do.
Parameter(name="*", group=Group("Reading images", sort_key=1))(Reading)

_RBMS = Group("The papers' RBMs", sort_key=4)
_MODELS = "iri, ti, eri, oriented, dominant, augmented or rbm, in place of the encoder."


@Parameter(name="*", group=Group("Fitting a model", sort_key=3))
@dataclass(frozen=True)
class Fitting:
    """What to fit. An option that is given sets the model's parameter of its name."""

    components: Annotated[int | None, number("The most features to give.")] = None
    reflections: Annotated[bool | None, switch("Treat mirror images as alike.")] = None
    polarity: Annotated[str | None, option("KIND", "Whether objects are bright or dark.")] = None
    framing: Annotated[str | None, option("KIND", "object (on a background) or frame (a full one).")] = None
    centre: Annotated[bool | None, switch("Move objects to the middle.", negative="--no-centre")] = None
    rescale: Annotated[bool | None, switch("Bring objects to one size.", negative="--no-rescale")] = None
    measurements: Annotated[bool | None, switch("Use size and tone.", negative="--no-measurements")] = None
    pretrained: Annotated[str | None, option("NAME", "Add the features of a hub model or folder.")] = None

    model: Annotated[str | None, option("NAME", _MODELS, group=_RBMS)] = None
    rotations: Annotated[int | None, number("How many; 4 by default.", metavar="S", group=_RBMS)] = None
    epochs: Annotated[int | None, number("Passes over the images; 100 by default.", group=_RBMS)] = None
    paper: Annotated[bool | None, switch("Start from the journal paper's settings.", group=_RBMS)] = None
    checkpoint: Annotated[Path | None, option("FILE", "Where a killed fit resumes from.", group=_RBMS)] = None


# The shared options that each command's help leaves out, because they are refused or of no use there.
_OF_LABELS = {"labels", "label_column"}
_SET_BY_THE_MODEL = {"size", "crop"}
_OF_RBMS = {"model", "rotations", "epochs", "paper", "checkpoint"}
_OF_FIELDS = {"find", "diameter", "channel_names", "channel_files", "axes", "key", "project", "skip_bad"}
UNLISTED: dict[str, set[str]] = {
    "segment": {field.name for field in fields(Reading)} - _OF_FIELDS,
    "overlay": _OF_LABELS | {"match_colours"},
    "measure": {"match_colours"},
    "features": _SET_BY_THE_MODEL,
    "predict": _SET_BY_THE_MODEL,
    "audit": _SET_BY_THE_MODEL | {"labels"},
    "label": _OF_RBMS,
    "train": _OF_RBMS,
    "compare": _OF_RBMS,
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
