"""``rotrbm features``."""

from pathlib import Path
from typing import Annotated

import typer

from ._console import counted, say
from ._options import Device, Fitting, ImagesPath, ModelPath, Reading


def features(
    model: ModelPath,
    images: ImagesPath,
    output: Annotated[
        Path, typer.Option("--output", "-o", metavar="FILE", help="The table: .csv, .parquet or .npy.")
    ],
    reading: Reading,
    device: Device = None,
) -> None:
    """Write each image's features, angle, size and outlier score."""
    from .._progress import progress
    from ..analysis import chunks, tabulate
    from ..io import TableWriter
    from ._job import Job
    from ._outputs import check_table

    job = Job([model, images], reading, Fitting(), 0, device)
    check_table(output, job.inputs, features=True)
    job.ensure_reference()
    stack = job.stack
    with TableWriter(output) as writer, progress("Encoding", len(stack)) as advance:
        for rows in chunks(stack):
            writer.write(*tabulate(job.model, stack, rows))
            advance(rows.stop - rows.start)
    say(f"Wrote {' and '.join(map(str, writer.paths))}: {counted(writer.rows, 'row')}.")
