"""``rotrbm explore``."""

import filecmp
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

from .._errors import InputError
from ._console import counted, say
from ._options import ClusterCount, Device, Fitting, ModelAndImages, Reading, Seed, output_option
from .measure import what_is_measured

if TYPE_CHECKING:
    import numpy as np
    import pandas as pd

    from ..images import ImageSet

_NAMES = ("report.html", "features.csv", "measurements.csv", "model.rotrbm")
_MOST_LABELS = 12


def explore(
    *paths: ModelAndImages,
    output: Annotated[Path, output_option("DIR", "For report.html, the tables and model.rotrbm.")],
    fitting: Fitting = Fitting(),
    reading: Reading = Reading(),
    clusters: ClusterCount = None,
    seed: Seed = 0,
    device: Device = None,
) -> None:
    """Fit a model, and write a report: a map, clusters, outliers, look-alikes and measurements."""
    from ..analysis.table import measurer_for, outlier_column, tabulate_and_measure
    from ..io import TableWriter
    from ..report import write_report
    from ._job import Job
    from ._outputs import announce, write_table

    job = Job(paths, reading, fitting, seed, device)
    report, features, measured, model_file = (output / name for name in _NAMES)
    planned = [report, features, measured]
    job.will_write(*planned)
    if job.model_file is None:
        job.will_save_to(model_file)
        planned.append(model_file)
    elif model_file.exists():
        if not filecmp.cmp(model_file, job.model_file, shallow=False):
            raise InputError(
                f"{model_file} is another model than {job.model_file}, and would pass for the new report's; "
                "give another output."
            )
        job.inputs.append(model_file)  # it is the new report's too, and stays
    folder = job.output_folder(output, "explore", planned)
    job.check_cluster_count(clusters)

    job.stack.reader.keep_originals()
    model = job.fitted()
    say(what_is_measured(measurer_for(model, job.images)))
    table, measurements = tabulate_and_measure(model, job.images, verbose=True, remembered=job.remembered)
    if "outlier" not in table.columns:
        job.ensure_reference(table.features)
        table = table.assign(**outlier_column(model, table.features))
    clustering = job.clustering(table.features, clusters)
    _describe(job.images, measurements, clustering.labels_)
    with folder.writing():
        if job.model_file is None:
            model.save(model_file)
            announce(f"Wrote {model_file}")
        with TableWriter(features) as writer:
            writer.write(*table.assign(cluster=clustering.labels_))
        announce(f"Wrote {features}: {counted(writer.rows, 'row')}.")
        write_table(measured, measurements.assign(cluster=clustering.labels_))
        write_report(
            report,
            model,
            job.images,
            table=table,
            clustering=clustering,
            measurements=measurements,
            title=job.source.resolve().name,
            random_state=seed,
            verbose=True,
        )
    say(f"Wrote {report}. Open it in a browser.")


def _describe(images: "ImageSet", measurements: "pd.DataFrame", clusters: "np.ndarray") -> None:
    import numpy as np

    from ..analysis.exploring.batches import advice_on, describe_clusters, find_sources
    from ..analysis.measuring.traits import Traits

    sizes = np.bincount(clusters)
    if len(sizes) > 1:
        if sources := find_sources(images, clusters):
            say(advice_on(sources, images, len(sizes)))
        if sources is None or len(sources.phrases) < len(sizes):
            say("What sets each cluster apart, with its median against that of the rest:")
        for cluster, phrase in enumerate(describe_clusters(measurements, clusters, sources)):
            say(f"  Cluster {cluster}, {counted(sizes[cluster], 'image')}: {phrase}.")
    if "label" in measurements and len((traits := Traits(measurements, measurements["label"])).groups) > 1:
        say(traits.summary("labels"))
        if len(traits.groups) <= _MOST_LABELS:
            for label, phrase in zip(traits.groups, traits.phrases(), strict=True):
                say(f"  {label}: {phrase}.")
