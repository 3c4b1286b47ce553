"""``rotrbm predict``."""

from pathlib import Path
from typing import Annotated

import typer

from .._errors import InputError
from ._console import counted, say
from ._options import Device, Fitting, ImagesPath, Reading


def predict(
    classifier: Annotated[
        Path, typer.Argument(metavar="CLASSIFIER", help="A file that `rotrbm train` or `rotrbm label` wrote.")
    ],
    images: ImagesPath,
    output: Annotated[
        Path, typer.Option("--output", "-o", metavar="FILE", help="The table: .csv or .parquet.")
    ],
    reading: Reading,
    counts: Annotated[
        Path | None, typer.Option(metavar="FILE", help="Also count each class in every field or folder.")
    ] = None,
    device: Device = None,
) -> None:
    """Give each image a class, the probability of every class, and an outlier score."""
    from .._progress import progress
    from ..analysis import Counts, chunks, classify
    from ..io import TableWriter
    from ._job import Job
    from ._outputs import check_table, write_table

    job = Job([classifier, images], reading, Fitting(), 0, device)
    if (model := job.classifier) is None:
        raise InputError(
            f"{classifier} knows no classes; make a classifier with `rotrbm train` or `rotrbm label`."
        )
    check_table(output, job.inputs)
    check_table(counts, job.inputs)
    if counts is not None and counts.resolve() == output.resolve():
        raise InputError(f"--output and --counts cannot both be {output}.")
    stack, tally = job.stack, Counts(model.classes_)
    with TableWriter(output) as writer, progress("Classifying", len(stack)) as advance:
        for rows in chunks(stack):
            writer.write(table := classify(model, stack, rows))
            tally.add(table)
            advance(rows.stop - rows.start)
    say(f"Wrote {output}: {counted(writer.rows, 'row')}.")
    if counts is not None:
        write_table(counts, tally.table())
