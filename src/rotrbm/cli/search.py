"""``rotrbm search``."""

from dataclasses import replace
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any

import typer

from .._errors import InputError
from ._options import Device, Fitting, ModelAndImages, Reading, Seed, TableOrStdout

if TYPE_CHECKING:
    from ..images import ImageSet


def search(
    paths: ModelAndImages,
    query: Annotated[
        list[str],
        typer.Option(
            "--query", "-q", metavar="IMAGE", help="The id of one of IMAGES, or a file or folder. Repeatable."
        ),
    ],
    fitting: Fitting,
    reading: Reading,
    count: Annotated[int, typer.Option("--count", "-n", metavar="N", min=1, help="How many for each.")] = 10,
    output: TableOrStdout = None,
    picture: Annotated[
        Path | None,
        typer.Option(
            metavar="FILE", help="Draw the results, centred and turned to match: .png, .pdf or .svg."
        ),
    ] = None,
    seed: Seed = 0,
    device: Device = None,
) -> None:
    """List the images that look most like a query, with the angle that maps each to it."""
    import numpy as np

    from .. import analysis
    from .._atomic import together
    from ..analysis.table import shows_full_frames
    from ..images import ImageSet
    from ._job import Job
    from ._outputs import check_picture, check_table, write_picture, write_table

    job = Job(paths, reading, fitting, seed, device)
    inputs = [*job.inputs, *map(Path, query)]
    check_table(output, inputs)
    check_picture(picture, inputs)
    asked = (one for name in query for one in _queries(name, job.stack))
    names, own_rows, pixels, scales = zip(*asked, strict=True)
    queries = ImageSet(np.stack(pixels), np.array(names), None, np.array(scales), job.stack.settings)
    model = job.fitted()
    images = job.images if job.model_file is None else job.stack

    results = []
    for own, found in zip(
        own_rows, analysis.search(model, images, queries, count + 1, verbose=True), strict=True
    ):
        others = np.flatnonzero(found["row"] != own)[: min(count, len(images) - (max(own_rows) >= 0))]
        results.append({column: values[others] for column, values in found.items()})
    each = len(results[0]["row"])
    if not each:
        raise InputError(f"{job.source} holds no image but the query.")
    columns = {"query": np.repeat(names, each), "rank": np.tile(np.arange(1, each + 1), len(names))}
    columns |= {
        name: np.concatenate([found[name] for found in results]) for name in results[0] if name != "row"
    }
    with together():
        write_table(output, columns)
        if picture is not None:
            from .. import plot

            inches, centre = (0.9 * (each + 1), 0.9 * len(names) + 0.4), not shows_full_frames(model, images)
            write_picture(
                picture, inches, lambda ax: plot.neighbours(images, queries, results, centre=centre, ax=ax)
            )


def _queries(name: str, stack: "ImageSet") -> list[tuple[str, int, Any, float]]:
    """Each image that ``name`` means: its name, its row in ``stack`` or -1, its pixels and scale."""
    from ..io import read_images

    if len(rows := (stack.ids == name).nonzero()[0]):
        return [(name, int(rows[0]), stack[rows[0]], stack.scales_at(rows)[0])]
    if not Path(name).exists():
        raise InputError(f"--query {name} is no file, and no id of the images; ids look like {stack.ids[0]}.")
    found = read_images(name, like=replace(stack.reader.settings, cutouts=None), labels="none")
    return [(str(found.ids[row]), -1, found.images[row], found.scales[row]) for row in range(len(found))]
