"""``rotrbm align``."""

import os
from pathlib import Path
from typing import Annotated

import typer

from .._errors import InputError
from ._console import counted, say
from ._options import Device, Fitting, ModelAndImages, Reading, Seed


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
    seed: Seed = 0,
    device: Device = None,
) -> None:
    """Write the images turned upright, at their own resolution and depth, and a table of angles."""
    from ..analysis import upright
    from ..analysis.collection import collect
    from ..analysis.table import pose_columns
    from ..estimators import PoseEstimator
    from ..io import TableWriter, output_paths, write_image
    from ._job import Job
    from ._outputs import check_file, check_outside

    job = Job(paths, reading, fitting, seed, device)
    if not isinstance(model := job.model, PoseEstimator):
        raise InputError(
            f"{type(job.model).__name__} gives no angles; use the default model, or --model iri."
        )
    check_file(output / "angles.csv", job.inputs)
    for source in job.inputs:
        check_outside(output, source)
    stack = job.stack
    targets = output_paths(stack.ids)
    if output.exists():
        _check_targets([output / target for target in targets], stack.paths, job.inputs)

    job.fitted()
    images = collect(stack)
    with TableWriter(output / "angles.csv") as writer:
        for rows in images.walk(label="Aligning", verbose=True):
            pose, files = model.predict_pose(images.for_model(model, rows)), []
            for row, angle, mirrored in zip(rows, pose.angle, pose.mirrored, strict=True):
                original = stack.original(row)
                pixels = upright(original, angle, mirrored, expand=not keep_frame, smooth=not nearest)
                written = write_image(output / targets[row], pixels, alpha=original.alpha)
                files.append(written.relative_to(output).as_posix())
            writer.write({**images.names(rows), "file": files, **pose_columns(model, pose)})
    say(f"Wrote {counted(len(stack), 'image')} and angles.csv to {output}")


def _check_targets(targets: list[Path], sources: list[str], inputs: list[Path]) -> None:
    """Refuse to replace an input, which may lie in the output folder or be linked from it."""
    taken = {os.path.realpath(path) for path in (*sources, *map(str, inputs))}
    folders = [path.resolve() for path in inputs if path.is_dir()]
    for target in (path.with_suffix(suffix) for path in targets for suffix in (".png", ".tif")):
        if target.exists() and (
            str(real := target.resolve()) in taken or any(map(real.is_relative_to, folders))
        ):
            raise InputError(f"{target} is an input, and would be overwritten; give another output.")
