"""``rotrbm overlay``."""

from pathlib import Path
from typing import Annotated

import typer

from .._errors import InputError
from ._console import counted, say
from ._options import Fitting, ImagesPath, Reading, output_option


def overlay(
    table: Annotated[
        Path,
        typer.Argument(metavar="TABLE", help="A CSV or Parquet table with a row for each object, by its id."),
    ],
    images: ImagesPath,
    column: Annotated[
        str, typer.Option("--column", "-c", metavar="NAME", help="What to paint: cluster, predicted, area...")
    ],
    output: Annotated[Path, output_option("DIR", "For the pictures, label images and key.csv.")],
    reading: Reading,
    kind: Annotated[
        str, typer.Option("--kind", metavar="KIND", help="categories, numbers (on a scale) or auto.")
    ] = "auto",
) -> None:
    """Paint a column of a table onto each field, as a picture and as a label image for Fiji or napari."""
    from ..report import write_overlays
    from ._job import Job
    from ._outputs import check_file, check_outside

    job = Job([images], reading, Fitting(), 0, None)
    if not table.is_file():
        raise InputError(f"{table} is no file; give the TABLE first, and then the IMAGES.")
    if reading.masks is None and reading.points is None:
        raise InputError("Give the --masks or the --points that the table's objects were cut out by.")
    check_file(output / "key.csv", [table, *job.inputs])
    for source in job.inputs:
        check_outside(output, source)
    pictures = write_overlays(output, table, job.stack, column, kind=kind, verbose=True)
    say(f"Wrote a picture and a label image of {counted(len(pictures), 'field')}, and key.csv, to {output}")
