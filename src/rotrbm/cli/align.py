"""``rotrbm align``."""

import math
from collections.abc import Iterator
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

from .._errors import InputError
from ._console import counted, say
from ._options import ClusterCount, Device, Fitting, ModelAndImages, Reading, Seed, output_option, switch

if TYPE_CHECKING:
    import numpy as np

    from ..images import ImageSet

_TABLE = "angles.csv"
_STACK = "aligned.mrcs"


def align(
    *paths: ModelAndImages,
    output: Annotated[Path, output_option("DIR", "For the upright images and angles.csv.")],
    fitting: Fitting = Fitting(),
    reading: Reading = Reading(),
    keep_frame: Annotated[bool, switch("Cut off the corners instead of enlarging the frame.")] = False,
    nearest: Annotated[bool, switch("Do not interpolate, for images whose values are categories.")] = False,
    superimpose: Annotated[
        bool, switch("Centre the objects too, and fit each to its cluster's average.")
    ] = False,
    clusters: ClusterCount = None,
    as_stack: Annotated[
        bool, switch("Write one MRC stack, aligned.mrcs, with the images' pixel size.", name="--stack")
    ] = False,
    seed: Seed = 0,
    device: Device = None,
) -> None:
    """Write the images turned upright, at their own resolution and depth, and a table of angles."""
    import numpy as np

    from .. import analysis
    from ..analysis.table import pose_columns
    from ..estimators import PoseEstimator
    from ..images.write_stack import check_stackable, write_stack
    from ..io import output_paths, write_image
    from ._job import Job
    from ._outputs import check_file, check_outside, write_parts

    job = Job(paths, reading, fitting, seed, device)
    model = job.model
    if not isinstance(model, PoseEstimator):
        raise InputError(f"{type(model).__name__} gives no angles; use the default model, or --model iri.")
    if clusters is not None and not superimpose:
        raise InputError("--clusters says how many averages --superimpose fits to; give both, or neither.")
    check_file(output / _TABLE, job.inputs)
    for source in job.inputs:
        check_outside(output, source)
    job.check_cluster_count(clusters)
    images = job.stack
    targets = [output / target for target in output_paths(images.ids)]
    if as_stack:
        check_stackable(output / _STACK, images)
        planned = [output / _STACK]
    else:  # the format depends on each image's pixels
        planned = [path.with_suffix(suffix) for path in targets for suffix in (".png", ".tif")]
    folder = job.output_folder(output, "align", [*planned, output / _TABLE])

    if superimpose:
        images.reader.keep_originals()  # each image is read several times
        job.fitted()
        found = analysis.superimpose(model, job.images, n_clusters=clusters, random_state=seed, verbose=True)
        poses = dict(found.items())
    else:
        job.fitted().set_params(verbose=True)
        poses = pose_columns(model, model.predict_pose(images))
    side = None
    if superimpose or as_stack:
        side = int(min(images.reader.catalog.sides.max(), images.reader.settings.window or math.inf))
    turned = _turned(images, poses, side, expand=not keep_frame, smooth=not nearest)
    with folder.writing():
        if as_stack:
            write_stack(output / _STACK, (pixels for pixels, _ in turned), images)
            files = [f"{_STACK}#{row}" for row in range(len(images))]
        else:
            files = [
                write_image(target, pixels, alpha=alpha).relative_to(output).as_posix()
                for target, (pixels, alpha) in zip(targets, turned, strict=True)
            ]
        write_parts(output / _TABLE, [{**images.names(), "file": np.array(files), **poses}])
    place = f" in {_STACK}," if as_stack else ""
    say(f"Wrote {counted(len(images), 'image')}{place} and {_TABLE} to {output}")


def _turned(
    images: "ImageSet", poses: "dict[str, np.ndarray]", side: int | None, **options: bool
) -> "Iterator[tuple[np.ndarray, bool]]":
    """Each image as its row of ``poses`` says, and whether its last channel is opacity."""
    from .._parallel import ordered_map
    from .._progress import progress
    from ..analysis import upright

    def turn(row: int) -> "tuple[np.ndarray, bool]":
        original = images.original(row)
        pose = {name: values[row] for name, values in poses.items()}
        shift = pose.get("shift_x", 0), pose.get("shift_y", 0)
        mirrored = pose.get("mirrored", False)
        return upright(original, pose["angle"], mirrored, shift=shift, side=side, **options), original.alpha

    with progress("Aligning", len(images)) as advance:
        for turned in ordered_map(turn, range(len(images))):
            yield turned
            advance()
