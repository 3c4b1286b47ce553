"""``rotrbm overlay``."""

from dataclasses import replace
from pathlib import Path
from typing import Annotated

from .._errors import InputError
from ._console import counted, say
from ._options import Fitting, ModelAndImages, Reading, argument, option, output_option


def overlay(
    table: Annotated[
        Path, argument("TABLE", "A CSV or Parquet table with a row for each object, by its id.")
    ],
    /,
    *paths: ModelAndImages,
    column: Annotated[str, option("NAME", "What to paint: cluster, predicted, area...", alias="-c")],
    output: Annotated[Path, output_option("DIR", "For the pictures, label images, GeoJSON and key.csv.")],
    reading: Reading = Reading(),
    kind: Annotated[str, option("KIND", "categories, numbers (on a scale) or auto.")] = "auto",
) -> None:
    """Paint a column of a table onto each field, as a picture, a label image, and outlines for QuPath.

    Give the MODEL that made the table if it decides how the images are cut, as it does for tiles.
    """
    from ..report import write_overlays
    from ._job import Job
    from ._outputs import check_file, check_outside

    job = Job(paths, replace(reading, match_colours=False), Fitting(), 0, None)
    if kind not in ("auto", "categories", "numbers"):
        raise InputError(f"--kind takes one of auto, categories, numbers, not {kind}.")
    if not table.is_file():
        raise InputError(f"{table} is no file; give the TABLE first, and then the IMAGES.")
    if len(paths) == 1 and not (reading.masks or reading.points or reading.find or reading.tiles):
        raise InputError(
            "Give the --masks, --find, --points or --tiles that the table's rows were cut out by."
        )
    check_file(output / "key.csv", [table, *job.inputs])
    for source in job.inputs:
        check_outside(output, source)
    pictures = write_overlays(output, table, job.stack, column, kind=kind, verbose=True)
    say(f"Wrote pictures, label images and GeoJSON of {counted(len(pictures), 'field')} to {output}")
