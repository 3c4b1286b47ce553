"""``rotrbm compare``."""

import re
from pathlib import Path
from typing import Annotated

from .._atomic import write_file
from ._console import counted, printable, say
from ._options import (
    ClusterCount,
    Device,
    Fitting,
    ModelAndImages,
    Reading,
    Scheduler,
    Seed,
    option,
    output_option,
)

#: The tables of a `Comparison`, each of which is written as NAME.csv.
_TABLES = ("profiles", "differences", "images", "scores", "quality", "curves", "fields", "carriers")
_FIGURE = re.compile(r"(heatmap|dose-curves|dots)(-\d+)?\.(svg|png|csv)")


def compare(
    *paths: ModelAndImages,
    metadata: Annotated[
        Path, option("TABLE", "A plate map, or a table with a row for each file, well or folder.")
    ],
    by: Annotated[
        str | None, option("COLUMNS", "The table's column of groups, or several. An assay has its own.")
    ] = None,
    output: Annotated[Path, output_option("DIR", "For report.html, its tables and figures, and the assay.")],
    fitting: Fitting = Fitting(),
    reading: Reading = Reading(),
    control: Annotated[
        str | None, option("GROUP", "What each group is set against: a group, or COLUMN=VALUE.")
    ] = None,
    positive: Annotated[
        str | None, option("GROUP", "The positive control, for each well's score and Z′.")
    ] = None,
    dose: Annotated[
        str | None, option("COLUMN", "The column of doses, for trends, curves and EC50s.")
    ] = None,
    unit: Annotated[str | None, option("COLUMNS", "The column of replicates. By default the wells.")] = None,
    clusters: ClusterCount = None,
    seed: Seed = 0,
    device: Device = None,
    scheduler: Scheduler = None,
) -> None:
    """Test whether groups of wells differ and in what, score a screen, and fit dose curves.

    MODEL may be the assay.rotrbm of an earlier run, which scores a later plate without fitting anything.
    """
    from ..analysis.comparing.assay import Design, learned_by
    from ..analysis.comparing.comparison import compare_replicates
    from ..report.comparison import render_comparison, save_figures
    from ._job import Job
    from ._outputs import write_parts

    job = Job(paths, reading, fitting, seed, device)
    job.judges_colours = False  # slides are replicates here, and their colour may be what a treatment did
    report = output / "report.html"
    tables = {name: output / f"{name}.csv" for name in _TABLES}
    design = Design(by, unit, control, positive, dose)
    if taken := design.taken(job.assay):
        say(f"As in the assay: {taken}")
    scorer, _ = learned_by(job.assay, clusters)
    assay = output / "assay.rotrbm" if scorer is None else None
    files = [report, *tables.values(), *filter(None, [assay])]
    job.inputs.append(metadata)
    job.will_write(*files)
    formats, figures = _figures(output, job.reads_from(output))
    with job.running_on(scheduler, output / "compare"):
        folder = job.output_folder(output, "compare", [*files, *figures])
        replicates = design.replicates(job.assay, job.stack, metadata)
        job.check_cluster_count(clusters)
        groups = counted(len(replicates.levels), "group")
        say(f"Comparing {groups}, with one profile for each {replicates.noun}.")

        job.stack.reader.keep_originals()
        model = job.assay or job.classifier or job.fitted()
        result = compare_replicates(
            model, job.images, design, replicates, clusters, seed, True, remembered=job.remembered
        )
        written = {
            path: table for name, path in tables.items() if (table := getattr(result, name)) is not None
        }
        page, drawn = render_comparison(result, job.images, job.source.resolve().name, verbose=True)
        with folder.writing():
            for path, table in written.items():
                write_parts(path, [table])
            save_figures(output, drawn, formats)
            write_file(report, page)
            if assay is not None and result.assay is not None:
                result.assay.save(assay)
    print(*map(printable, result.verdict.split("\n")), sep="\n", flush=True)
    kinds = "SVG and PNG" if "png" in formats else "SVG, since the folder lies among the images"
    say(f"Wrote {', '.join(path.name for path in written)} to {output}, with the figures as {kinds}.")
    if assay is not None and result.assay is not None and result.assay.scores:
        say(f"To score a later plate in the same way, give {assay} before its images.")
    say(f"Open {report} in a browser.")


def _figures(output: Path, is_among_images: bool) -> tuple[list[str], list[Path]]:
    """The formats to draw in, and the figures' files that are there. A PNG would be read as an image."""
    formats = ["svg", "csv"] if is_among_images else ["svg", "png", "csv"]
    named = [path for path in output.glob("*") if _FIGURE.fullmatch(path.name)]
    return formats, [path for path in named if path.suffix[1:] in formats]
