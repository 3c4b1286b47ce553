"""``rotrbm predict``."""

from pathlib import Path
from typing import TYPE_CHECKING, Annotated

from .._errors import InputError
from .._messages import counted
from ._console import say
from ._options import Device, Fitting, ImagesPath, Reading, Scheduler, argument, option, output_option

if TYPE_CHECKING:
    from ..estimators import InvariantClassifier
    from ._job import Job

ClassifierPath = Annotated[
    Path, argument("CLASSIFIER", "A file that `rotrbm train` or `rotrbm label` wrote.")
]


def predict(
    classifier: ClassifierPath,
    images: ImagesPath,
    /,
    *,
    output: Annotated[Path, output_option("FILE", "The table: .csv or .parquet.")],
    reading: Reading = Reading(),
    counts: Annotated[Path | None, option("FILE", "Also count each class in every field or folder.")] = None,
    device: Device = None,
    scheduler: Scheduler = None,
) -> None:
    """Give each image a class with its probability, and mark those that are unlike the training images."""
    import pandas as pd

    from .._atomic import together
    from ..analysis import Counts, Drift, tile_areas
    from ..analysis.counting.prediction import classify_parts
    from ..io import TableWriter
    from ._job import Job
    from ._outputs import announce, check_table, write_table

    job = Job([classifier, images], reading, Fitting(), 0, device)
    model = classifier_of(job)
    check_table(output)
    check_table(counts)
    job.will_write(output, counts)
    drift = Drift()
    kinds = []
    with job.running_on(scheduler, output), together():
        tally = Counts(model.classes_, job.stack.fields.index if job.stack.cutouts else ())
        tiled = job.stack.cutouts == "tiles"
        with TableWriter(output) as writer:
            for table in classify_parts(model, job.stack, drift=drift, verbose=True):
                writer.write(table)
                tally.add(table)
                if tiled:
                    kinds.append(table[["predicted", "unfamiliar"]])
        announce(f"Wrote {output}: {counted(writer.rows, 'row')}.")
        if counts is not None:
            totals = tally.table()
            if tiled:
                totals = totals.merge(tile_areas(job.stack, pd.concat(kinds), model.classes_), on="group")
            write_table(counts, totals)
    if n_unfamiliar := int(tally.table()["unfamiliar"].sum()):
        say(f"Unfamiliar, and so counted in no class: {counted(n_unfamiliar, 'image')}.")
    if drift.found:
        say(
            f"As a whole, {images} has drifted from the training images, so its counts may be wrong: get "
            "the true ones with `rotrbm audit`, or add a few labels with `rotrbm label CLASSIFIER IMAGES`."
        )


def classifier_of(job: "Job") -> "InvariantClassifier":
    if job.classifier is None:
        raise InputError(
            f"{job.model_file} knows no classes; make a classifier with `rotrbm train` or `rotrbm label`."
        )
    return job.classifier
