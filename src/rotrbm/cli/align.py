"""``rotrbm align``."""

import math
from collections.abc import Iterator
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer

from .._errors import InputError
from ._console import counted, say
from ._options import ClusterCount, Device, Fitting, ModelAndImages, Reading, Seed

if TYPE_CHECKING:
    import numpy as np

    from ..estimators import PoseEstimator
    from ..images import ImageSet

_TABLE, _STACK = "angles.csv", "aligned.mrcs"


def align(
    paths: ModelAndImages,
    output: Annotated[
        Path, typer.Option("--output", "-o", metavar="DIR", help="For the upright images and angles.csv.")
    ],
    fitting: Fitting,
    reading: Reading,
    keep_frame: Annotated[
        bool, typer.Option("--keep-frame", help="Cut off the corners instead of enlarging the frame.")
    ] = False,
    nearest: Annotated[
        bool, typer.Option("--nearest", help="Do not interpolate, for images whose values are categories.")
    ] = False,
    superimpose: Annotated[
        bool,
        typer.Option("--superimpose", help="Centre the objects too, and fit each to its cluster's average."),
    ] = False,
    clusters: ClusterCount = None,
    as_stack: Annotated[
        bool, typer.Option("--stack", help="Write one MRC stack, aligned.mrcs, with the images' pixel size.")
    ] = False,
    seed: Seed = 0,
    device: Device = None,
) -> None:
    """Write the images turned upright, at their own resolution and depth, and a table of angles."""
    from .. import analysis
    from .._atomic import together
    from ..estimators import PoseEstimator
    from ..images.fields import check_not_read
    from ..images.write_stack import check_stackable, write_stack
    from ..io import TableWriter, output_paths, write_image
    from ._job import Job
    from ._outputs import check_file, check_outside

    job = Job(paths, reading, fitting, seed, device)
    if not isinstance(model := job.model, PoseEstimator):
        raise InputError(
            f"{type(job.model).__name__} gives no angles; use the default model, or --model iri."
        )
    if clusters is not None and not superimpose:
        raise InputError("--clusters says how many averages --superimpose fits to; give both, or neither.")
    check_file(output / _TABLE, job.inputs)
    for source in job.inputs:
        check_outside(output, source)
    job.check_cluster_count(clusters)
    stack = job.stack
    if superimpose:  # it reads each image several times
        stack.reader.keep_originals()
    targets = [output / target for target in output_paths(stack.ids)]
    if as_stack:
        check_stackable(output / _STACK, stack)
        check_not_read([output / _STACK], stack, job.inputs)
    elif output.exists():
        check_not_read(
            (path.with_suffix(end) for path in targets for end in (".png", ".tif")), stack, job.inputs
        )

    job.fitted()
    if superimpose:
        columns = analysis.superimpose(
            model, job.images, n_clusters=clusters, random_state=seed, verbose=True
        )
    else:
        columns = _poses(model, stack)
    side = (
        int(min(stack.reader.catalog.sides.max(), stack.reader.settings.window or math.inf))
        if superimpose or as_stack
        else None
    )
    turned = _turned(stack, columns, side, expand=not keep_frame, smooth=not nearest)
    with together(), TableWriter(output / _TABLE) as writer:
        if as_stack:
            write_stack(output / _STACK, (pixels for pixels, _ in turned), stack)
            files = [f"{_STACK}#{row}" for row in range(len(stack))]
        else:
            files = [
                write_image(target, pixels, alpha=alpha).relative_to(output).as_posix()
                for target, (pixels, alpha) in zip(targets, turned, strict=True)
            ]
        names: dict[str, np.ndarray] = {name: columns[name] for name in ("id", "label") if name in columns}
        writer.write({**names, "file": files, **columns})
    say(f"Wrote {counted(len(stack), 'image')}{f' in {_STACK},' * as_stack} and {_TABLE} to {output}")


def _poses(model: "PoseEstimator", stack: "ImageSet") -> "dict[str, np.ndarray]":
    from ..analysis.measuring.measurements import joined
    from ..analysis.table import pose_columns
    from ..images import as_image_set

    images = as_image_set(stack)
    return joined(
        images.names(rows) | pose_columns(model, model.predict_pose(images.chunk(rows)))
        for rows in images.walk(label="Finding angles", verbose=True)
    )


def _turned(
    stack: "ImageSet", columns: "dict[str, np.ndarray]", side: int | None, **options: bool
) -> "Iterator[tuple[np.ndarray, bool]]":
    """Each image as its row of the table says, and whether its last channel is opacity."""
    from .._progress import progress
    from ..analysis import upright

    with progress("Aligning", len(stack)) as advance:
        for row in range(len(stack)):
            original, own = stack.original(row), {name: values[row] for name, values in columns.items()}
            shift = own.get("shift_x", 0), own.get("shift_y", 0)
            pixels = upright(
                original, own["angle"], own.get("mirrored", False), shift=shift, side=side, **options
            )
            yield pixels, original.alpha
            advance()
