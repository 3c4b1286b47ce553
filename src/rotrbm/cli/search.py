"""``rotrbm search``."""

from dataclasses import replace
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

from .._errors import InputError
from ._options import Device, Fitting, ModelAndImages, Reading, Seed, TableOrStdout, number, option

if TYPE_CHECKING:
    from ..images import ImageSet


def search(
    *paths: ModelAndImages,
    query: Annotated[
        list[str], option("IMAGE", "The id of one of IMAGES, or a file or folder. Repeatable.", alias="-q")
    ],
    fitting: Fitting = Fitting(),
    reading: Reading = Reading(),
    count: Annotated[int, number("How many for each.", alias="-n")] = 10,
    output: TableOrStdout = None,
    picture: Annotated[
        Path | None, option("FILE", "Draw the results, centred and turned to match: .png, .pdf or .svg.")
    ] = None,
    seed: Seed = 0,
    device: Device = None,
) -> None:
    """List the images that look most like a query, with the angle that maps each to it."""
    import numpy as np
    import pandas as pd

    from .. import analysis
    from .._atomic import together
    from ..analysis.table import shows_full_frames
    from ..images import ImageSet
    from ._job import Job
    from ._outputs import check_picture, check_table, write_picture, write_table

    job = Job(paths, reading, fitting, seed, device)
    job.inputs += [Path(name) for name in query if Path(name).exists()]
    check_table(output)
    check_picture(picture)
    job.will_write(output, picture)
    found = [_queries(name, job.stack) for name in query]
    own_rows = np.concatenate([rows for _, rows in found])
    pixels = np.concatenate([one.images for one, _ in found])
    ids = np.concatenate([one.ids for one, _ in found])
    scales = np.concatenate([one.model_scales(slice(None)) for one, _ in found])
    queries = ImageSet(pixels, ids, scales=scales, settings=job.stack.settings)
    model = job.fitted()
    images = job.images if job.model_file is None else job.stack

    # A query is left out of its own results, and all queries get equally many.
    count = min(count, len(images) - 1 if own_rows.max() >= 0 else len(images))
    if not count:
        raise InputError(f"{job.source} holds no image but the query.")
    results = []
    for own, hits in zip(
        own_rows, analysis.search(model, images, queries, count + 1, verbose=True), strict=True
    ):
        results.append(hits[hits["row"] != own].head(count))
    table = pd.concat(results).drop(columns="row")
    table.insert(0, "query", np.repeat(queries.ids, count))
    table.insert(1, "rank", np.tile(np.arange(1, count + 1), len(queries)))
    with together():
        write_table(output, table)
        if picture is not None:
            from .. import plot

            inches = (0.9 * (count + 1), 0.9 * len(queries) + 0.4)
            centre = not shows_full_frames(model, images)
            write_picture(
                picture, inches, lambda ax: plot.neighbours(images, queries, results, centre=centre, ax=ax)
            )


def _queries(name: str, images: "ImageSet") -> "tuple[ImageSet, list[int]]":
    """The images that ``name`` means, and their rows in ``images``, or -1 for those from elsewhere."""
    from ..images.colours.batches import match_strays
    from ..io import read_images

    if len(rows := (images.ids == name).nonzero()[0]):
        return images.take(rows).load(), rows.tolist()
    if not Path(name).exists():
        raise InputError(f"--query {name} is no file and no id; ids look like {images.ids[0]}.")
    whole = replace(images.reader.settings, cutouts=None, find=None, tiles=None)
    found = read_images(name, like=whole, labels="none", match_colours=False)
    match_strays(found, images)
    return found, [-1] * len(found)
