"""``rotrbm explore``."""

from pathlib import Path
from typing import Annotated

import typer

from ._console import counted, say
from ._options import ClusterCount, Device, Fitting, ModelAndImages, Reading, Seed


def explore(
    paths: ModelAndImages,
    output: Annotated[
        Path,
        typer.Option("--output", "-o", metavar="DIR", help="For report.html, features.csv and model.rotrbm."),
    ],
    fitting: Fitting,
    reading: Reading,
    clusters: ClusterCount = None,
    seed: Seed = 0,
    device: Device = None,
) -> None:
    """Fit a model, and write a report: a map, clusters, outliers and look-alikes."""
    from ..analysis import tabulate
    from ..analysis.table import outlier_column
    from ..io import TableWriter
    from ..report import write_report
    from ._job import Job
    from ._outputs import check_file

    job = Job(paths, reading, fitting, seed, device)
    report, features, model_file = (output / name for name in ("report.html", "features.csv", "model.rotrbm"))
    check_file(report, job.inputs)
    check_file(features, job.inputs)
    if job.model_file is None:
        job.will_save_to(model_file)
    job.check_cluster_count(clusters)

    model = job.fitted()
    table = tabulate(model, job.images, verbose=True)
    if "outlier" not in table.columns:
        job.ensure_reference(table.features)
        table.columns.update(outlier_column(model, table.features))
    if job.model_file is None:
        model.save(model_file)
        say(f"Wrote {model_file}")
    clustering = job.clustering(table.features, clusters)
    with TableWriter(features) as writer:
        writer.write(table.columns | {"cluster": clustering.labels_}, table.features)
    say(f"Wrote {features}: {counted(writer.rows, 'row')}.")
    title = job.source.resolve().name
    write_report(
        report,
        model,
        job.images,
        table=table,
        clustering=clustering,
        title=title,
        random_state=seed,
        verbose=True,
    )
    say(f"Wrote {report}. Open it in a browser.")
