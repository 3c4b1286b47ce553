"""``rotrbm compare``."""

from pathlib import Path
from typing import Annotated

import typer

from ._console import counted, printable, say
from ._options import ClusterCount, Device, Fitting, ModelAndImages, Reading, Seed

_TABLES = ("profiles.csv", "differences.csv", "images.csv")


def compare(
    paths: ModelAndImages,
    metadata: Annotated[
        Path, typer.Option(metavar="CSV", help="A table with a row for each image file, well or folder.")
    ],
    by: Annotated[str, typer.Option(metavar="COLUMN", help="The table's column of groups.")],
    output: Annotated[
        Path, typer.Option("--output", "-o", metavar="DIR", help=f"For report.html, {', '.join(_TABLES)}.")
    ],
    fitting: Fitting,
    reading: Reading,
    unit: Annotated[
        str | None,
        typer.Option(
            metavar="COLUMN", help="Its column of replicates, such as wells. By default the fields."
        ),
    ] = None,
    control: Annotated[
        str | None, typer.Option(metavar="GROUP", help="The group to set each of the others against.")
    ] = None,
    clusters: ClusterCount = None,
    seed: Seed = 0,
    device: Device = None,
) -> None:
    """Test whether groups of fields or wells differ, in what, and by how much."""
    from .._atomic import together
    from ..analysis.comparing.comparison import compare_replicates
    from ..analysis.comparing.replicates import find_replicates
    from ..report.comparison import write_comparison
    from ._job import Job
    from ._outputs import check_file, write_parts

    job = Job(paths, reading, fitting, seed, device)
    report, tables = output / "report.html", [output / name for name in _TABLES]
    for path in (report, *tables):
        check_file(path, [*job.inputs, metadata])
    replicates = find_replicates(job.stack, metadata, by, unit)
    control = None if control is None else replicates.level(control)
    job.check_cluster_count(clusters)
    say(f"Comparing {counted(len(replicates.levels), 'group')}, with one profile for each {replicates.noun}.")

    job.stack.reader.keep_originals()
    result = compare_replicates(job.fitted(), job.images, replicates, control, clusters, seed, verbose=True)
    with together():
        for path, table in zip(tables, (result.profiles, result.differences, result.images), strict=True):
            write_parts(path, [table])
        write_comparison(report, result, job.images, title=job.source.resolve().name)
    print(*map(printable, result.verdict.split("\n")), sep="\n", flush=True)
    say(f"Wrote {', '.join(map(str, tables))} and {report}. Open that in a browser.")
