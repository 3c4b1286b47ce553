"""The arguments and groups of options that commands share."""

import functools
import inspect
from collections.abc import Callable
from dataclasses import dataclass, is_dataclass
from pathlib import Path
from typing import Annotated, Any

import typer

_IMAGES_HELP = "A folder of images, a zip archive, an image or a stack file."
_MODEL_HELP = "A file that `rotrbm fit` or `rotrbm explore` wrote."


def _check_seed(seed: int) -> int:
    if not 0 <= seed < 2**32:
        raise typer.BadParameter(f"it must be from 0 to {2**32 - 1}.")
    return seed


ImagesPath = Annotated[Path, typer.Argument(metavar="IMAGES", help=_IMAGES_HELP)]
ModelPath = Annotated[Path, typer.Argument(metavar="MODEL", help=_MODEL_HELP)]
ModelAndImages = Annotated[
    list[Path],
    typer.Argument(
        metavar="[MODEL] IMAGES",
        help=f"IMAGES: {_IMAGES_HELP} MODEL: {_MODEL_HELP} Without one, a model is fitted first.",
    ),
]
Device = Annotated[
    str | None,
    typer.Option("--device", metavar="NAME", help="Compute with PyTorch on this device: cuda, mps, cpu."),
]
Seed = Annotated[int, typer.Option("--seed", metavar="N", callback=_check_seed, help="The random seed.")]
TableOrStdout = Annotated[
    Path | None,
    typer.Option("--output", "-o", metavar="FILE", help="The table: .csv or .parquet. By default stdout."),
]
Groups = Annotated[
    str | None,
    typer.Option(
        "--groups",
        metavar="HOW",
        help="Keep each slide or field out of its own folds: field, parent, prefix, none, a pattern, or a "
        "column of the --labels table. Objects cut from several fields are grouped by field by default.",
    ),
]
ClusterCount = Annotated[
    int | None,
    typer.Option("--clusters", "-k", metavar="N", min=1, help="How many clusters. By default it is chosen."),
]


def _reading(flag: str, metavar: str | None, text: str) -> Any:
    return typer.Option(flag, metavar=metavar, help=text, rich_help_panel="Reading images")


def _fitting(flag: str, metavar: str | None, text: str, least: int | None = None) -> Any:
    return typer.Option(flag, metavar=metavar, help=text, min=least, rich_help_panel="Fitting a model")


@dataclass(frozen=True)
class Reading:
    """The keywords of ``open_images``."""

    size: Annotated[int | None, _reading("--size", "N", "Resize to N × N. By default it is chosen.")] = None
    crop: Annotated[int | None, _reading("--crop", "N", "Keep the central N pixels first.")] = None
    labels: Annotated[
        str | None,
        _reading("--labels", "HOW", "folders (the default), parent, prefix, none, a pattern or a CSV file."),
    ] = None
    label_column: Annotated[str | None, _reading("--label-column", "NAME", "The CSV's labels.")] = None
    masks: Annotated[
        Path | None, _reading("--masks", "PATH", "Cut objects out by a label mask, or a folder of them.")
    ] = None
    points: Annotated[Path | None, _reading("--points", "CSV", "Cut objects out around x, y.")] = None
    points_unit: Annotated[
        str | None, _reading("--points-unit", "UNIT", "The unit of x, y: px, or µm for a calibrated image.")
    ] = None
    box: Annotated[int | None, _reading("--box", "N", "The side of each cut-out, in pixels.")] = None
    min_area: Annotated[
        float | None,
        _reading("--min-area", "AREA", "Leave out smaller objects: in the file's unit (µm²), else pixels."),
    ] = None
    max_area: Annotated[float | None, _reading("--max-area", "AREA", "Leave out larger objects.")] = None
    exclude_edge: Annotated[
        bool, _reading("--exclude-edge", None, "Leave out objects that touch the field's edge.")
    ] = False
    channels: Annotated[
        str | None, _reading("--channels", "LIST", "Read only these: numbers from 0 or names, as in 0,2.")
    ] = None
    channel_names: Annotated[
        str | None, _reading("--channel-names", "LIST", "What to call the channels, as in DNA,actin.")
    ] = None
    channel_files: Annotated[
        str | None,
        _reading("--channel-files", "LIST", "Join one file a channel, by words in their names, as in w1,w2."),
    ] = None
    grey: Annotated[bool | None, _reading("--grey/--no-grey", None, "Merge channels, or keep them.")] = None
    intensity: Annotated[
        tuple[float, float] | None,
        _reading("--intensity", "BLACK WHITE", "The stored values that become 0 and 1."),
    ] = None
    axes: Annotated[
        str | None, _reading("--axes", "AXES", "For unnamed axes: NYX for pages, CYX for channels.")
    ] = None
    key: Annotated[str | None, _reading("--key", "NAME", "The array in a .npz, HDF5 or FITS file.")] = None
    skip_bad: Annotated[bool, _reading("--skip-bad", None, "Leave out and list unreadable files.")] = False


@dataclass(frozen=True)
class Fitting:
    """What to fit. An option that was not given is None."""

    model: Annotated[
        str | None,
        _fitting(
            "--model", "NAME", "encoder (the default), iri, ti, eri, oriented, dominant, augmented, rbm."
        ),
    ] = None
    components: Annotated[int | None, _fitting("--components", "N", "The most features to give.", 1)] = None
    reflections: Annotated[bool | None, _fitting("--reflections", None, "Ignore mirroring too.")] = None
    polarity: Annotated[
        str | None, _fitting("--polarity", "KIND", "Whether objects are bright or dark. By default auto.")
    ] = None
    framing: Annotated[
        str | None,
        _fitting("--framing", "KIND", "Encoder: object (on a background), frame (full of content) or auto."),
    ] = None
    centre: Annotated[
        bool | None, _fitting("--centre/--no-centre", None, "Encoder: move objects to the middle.")
    ] = None
    rescale: Annotated[
        bool | None, _fitting("--rescale/--no-rescale", None, "Encoder: bring objects to one size.")
    ] = None
    measurements: Annotated[
        bool | None,
        _fitting(
            "--measurements/--no-measurements", None, "Encoder: let size and brightness reach the features."
        ),
    ] = None
    recipe: Annotated[int | None, _fitting("--recipe", "N", "Encoder: 1 fits the first release's.", 1)] = None
    rotations: Annotated[int | None, _fitting("--rotations", "S", "RBMs: how many rotations.", 1)] = None
    epochs: Annotated[int | None, _fitting("--epochs", "N", "RBMs: passes over the images.", 1)] = None
    paper: Annotated[bool | None, _fitting("--paper", None, "RBMs: the journal paper's settings.")] = None
    checkpoint: Annotated[
        Path | None,
        _fitting(
            "--checkpoint", "FILE", "RBMs: where a killed fit resumes from. By default beside the model."
        ),
    ] = None


def with_groups(command: Callable[..., None]) -> Callable[..., None]:
    """Show Typer the fields of each dataclass parameter as options, and hand the command the dataclass."""
    own = inspect.signature(command).parameters
    groups: dict[str, Any] = {name: p.annotation for name, p in own.items() if is_dataclass(p.annotation)}
    members = {name: inspect.signature(group).parameters for name, group in groups.items()}
    flat = [p for name, p in own.items() if name not in groups]
    flat += [p for parameters in members.values() for p in parameters.values()]

    @functools.wraps(command)
    def run(**values: Any) -> None:
        for name, group in groups.items():
            values[name] = group(**{field: values.pop(field) for field in members[name]})
        command(**values)

    run.__signature__ = inspect.Signature([p.replace(kind=p.KEYWORD_ONLY) for p in flat])  # type: ignore[attr-defined]
    run.__annotations__ = {p.name: p.annotation for p in flat}
    return run
