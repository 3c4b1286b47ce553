"""The arguments and groups of options that commands share."""

import functools
import inspect
from collections import Counter
from collections.abc import Callable
from dataclasses import dataclass, field, fields, is_dataclass
from pathlib import Path
from typing import Annotated, Any

import typer
from typer.core import TyperCommand

from .._errors import InputError

_KEYWORD = inspect.Parameter.KEYWORD_ONLY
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


def output_option(metavar: str, text: str) -> Any:
    return typer.Option("--output", "-o", metavar=metavar, help=text)


def _option(panel: str, flag: str, metavar: str | None, text: str, least: int | None = None) -> Any:
    """A field of a group of options. One that is not given is None."""
    option = typer.Option(flag, metavar=metavar, help=text, min=least, rich_help_panel=panel)
    return field(default=None, metadata={"option": option})


_reading = functools.partial(_option, "Reading images")
_objects = functools.partial(_option, "Cutting out objects")
_fitting = functools.partial(_option, "Fitting a model")
_papers = functools.partial(_option, "The papers' RBMs")


@dataclass(frozen=True)
class Reading:
    """The keywords of ``open_images``."""

    labels: str | None = _reading("--labels", "HOW", "folders, parent, prefix, none, a pattern or a table.")
    label_column: str | None = _reading("--label-column", "NAME", "The table's column of labels.")
    key_column: str | None = _reading("--key-column", "NAME", "A table's column of files, wells or folders.")
    channels: str | None = _reading("--channels", "LIST", "Read only these: numbers from 0, or names.")
    channel_names: str | None = _reading("--channel-names", "LIST", "What to call them, as in DNA,actin.")
    channel_files: str | None = _reading("--channel-files", "LIST", "Join a file a channel, as in w1,w2.")
    grey: bool | None = _reading("--grey/--no-grey", None, "Merge the channels, or keep them.")
    size: int | None = _reading("--size", "N", "Resize to N × N. By default it is chosen.")
    crop: int | None = _reading("--crop", "N", "Keep the central N pixels first.")
    intensity: tuple[float, float] | None = _reading("--intensity", "BLACK WHITE", "What becomes 0 and 1.")
    pixel_size: float | None = _reading("--pixel-size", "SIDE", "In µm, in place of what the files state.")
    axes: str | None = _reading("--axes", "AXES", "For unnamed axes: NYX for pages, CYX for channels.")
    key: str | None = _reading("--key", "NAME", "The array in a .npz, HDF5 or FITS file.")
    project: str | None = _reading("--project", "HOW", "Make one image of a z-stack: max, mean or sharpest.")
    encoding: str | None = _reading("--encoding", "NAME", "That of the tables, such as cp1251 or mac_roman.")
    skip_bad: bool | None = _reading("--skip-bad", None, "Leave out and list unreadable files.")

    masks: Path | None = _objects("--masks", "PATH", "By label masks, or QuPath's or Fiji's outlines.")
    find: str | None = _objects("--find", "CHANNEL", "Find the nuclei in this channel, or in all if stained.")
    diameter: float | None = _objects(
        "--diameter", "D", "Of the nuclei, in pixels. By default it is estimated."
    )
    cell_masks: Path | None = _objects("--cell-masks", "PATH", "Masks of the cells around the nuclei.")
    nuclei: bool | None = _objects("--nuclei/--no-nuclei", None, "Whether to measure a cytoplasm too.")
    tiles: int | None = _objects("--tiles", "N", "Cut large images into tiles of N pixels.")
    points: Path | None = _objects("--points", "TABLE", "Around each x, y.")
    points_unit: str | None = _objects("--points-unit", "UNIT", "Of x, y: px, or µm for a calibrated image.")
    box: int | None = _objects("--box", "N", "The side of each cut-out, in pixels.")
    min_area: float | None = _objects("--min-area", "AREA", "Leave out smaller ones: in µm², or else pixels.")
    max_area: float | None = _objects("--max-area", "AREA", "Leave out larger ones.")
    exclude_edge: bool | None = _objects("--exclude-edge", None, "Leave out those at the field's edge.")

    @property
    def paths(self) -> list[str | Path]:
        """The options that may name a file or folder."""
        return [path for path in (self.masks, self.cell_masks, self.points, self.labels) if path]


@dataclass(frozen=True)
class Fitting:
    """What to fit."""

    components: int | None = _fitting("--components", "N", "The most features to give.", 1)
    reflections: bool | None = _fitting("--reflections", None, "Ignore mirroring too.")
    polarity: str | None = _fitting("--polarity", "KIND", "Whether objects are bright or dark.")
    framing: str | None = _fitting(
        "--framing", "KIND", "object (on a background) or frame (full of content)."
    )
    centre: bool | None = _fitting("--centre/--no-centre", None, "Move objects to the middle.")
    rescale: bool | None = _fitting("--rescale/--no-rescale", None, "Bring objects to one size.")
    measurements: bool | None = _fitting("--measurements/--no-measurements", None, "Use size and brightness.")

    model: str | None = _papers(
        "--model", "NAME", "iri, ti, eri, oriented, dominant, augmented or rbm, in place of encoder."
    )
    rotations: int | None = _papers("--rotations", "S", "How many rotations.", 1)
    epochs: int | None = _papers("--epochs", "N", "Passes over the images.", 1)
    paper: bool | None = _papers("--paper", None, "The journal paper's settings.")
    checkpoint: Path | None = _papers("--checkpoint", "FILE", "Where a killed fit resumes from.")


class Command(TyperCommand):
    """A command that refuses an option which is given twice, where Typer would use only the last."""

    def parse_args(self, ctx: Any, args: list[str]) -> list[str]:
        _, _, given = self.make_parser(ctx).parse_args(list(args))
        for parameter, count in Counter(given).items():
            if count > 1 and not parameter.multiple:
                flags = " or ".join([*parameter.opts, *parameter.secondary_opts])
                raise InputError(f"{flags} is given twice; give it once.")
        return super().parse_args(ctx, args)


def with_groups(command: Callable[..., None]) -> Callable[..., None]:
    """Show Typer the fields of each dataclass parameter as options, and hand the command the dataclass."""
    own = inspect.signature(command).parameters
    groups: dict[str, Any] = {name: p.annotation for name, p in own.items() if is_dataclass(p.annotation)}
    flat = [p for name, p in own.items() if name not in groups]
    for member in (member for group in groups.values() for member in fields(group)):
        annotation = Annotated[member.type, member.metadata["option"]]  # type: ignore[name-defined]
        flat.append(inspect.Parameter(member.name, _KEYWORD, default=None, annotation=annotation))

    @functools.wraps(command)
    def run(**values: Any) -> None:
        for name, group in groups.items():
            values[name] = group(**{member.name: values.pop(member.name) for member in fields(group)})
        command(**values)

    run.__signature__ = inspect.Signature([p.replace(kind=_KEYWORD) for p in flat])  # type: ignore[attr-defined]
    run.__annotations__ = {p.name: p.annotation for p in flat}
    return run
