"""``rotrbm predict``."""

from collections.abc import Iterator
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

from .._errors import InputError
from .._messages import counted, some
from ._console import say
from ._options import Device, Fitting, ImagesPath, Reading, Scheduler, argument, option, output_option

if TYPE_CHECKING:
    import pandas as pd

    from ..analysis import Drift
    from ..estimators import InvariantClassifier
    from ..images import Settings
    from ._job import Job

_NAMED = 8  # wells, slides or subfolders in one sentence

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
    from ..analysis.counting.prediction import classify_parts, is_tempered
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
    settings = job.stack.reader.settings
    for sentence in (*_on_drift(drift, images), *_on_exposure(drift, settings)):
        say(sentence)
    if is_tempered(model):
        for sentence in _on_trust(drift.verdicts(), images, settings):
            say(sentence)


def _on_drift(drift: "Drift", source: Path) -> Iterator[str]:
    outcome = (
        "counts may be wrong: get the true ones with `rotrbm audit`, or add a few labels with "
        "`rotrbm label CLASSIFIER IMAGES`."
    )
    parts = some(drift.parts, _NAMED)
    if drift.found:
        yield f"As a whole, {source} has drifted from the training images, so its {outcome}"
        if 0 < len(drift.parts) < len(drift.verdicts()):
            yield f"It has drifted most in {parts}."
    elif parts:
        yield f"In {parts}, the images have drifted from the training images, so their {outcome}"


def _on_exposure(drift: "Drift", settings: "Settings") -> Iterator[str]:
    found = []
    for part, channel, factor in drift.exposures.to_numpy():
        name = f" in channel {settings.channel_labels[channel]}" if settings.channels > 1 else ""
        found.append(f"{part} (× {factor:.2g}{name})")
    if found:
        yield (
            f"The brightness of {some(found, _NAMED)} has drifted from that of the rest. If the cause is the "
            "exposure or the staining, the counts there may be wrong."
        )


def _on_trust(verdicts: "pd.DataFrame", source: Path, settings: "Settings") -> Iterator[str]:
    def named(chosen: "pd.Series") -> str:
        return str(source) if chosen.all() else some(sorted(verdicts.index[chosen]), _NAMED)

    if (is_uncounted := ~verdicts["is_counted"]).any():
        sentence = (
            f"So much of {named(is_uncounted)} is unfamiliar that the rest of it is taken to be so too."
        )
        if settings.colours is not None and settings.cutouts != "tiles":
            sentence += " If it holds several stains, give each a folder and a run of its own."
        yield sentence
    if (is_doubted := verdicts["is_counted"] & (verdicts["trust"] < 0.95)).any():
        yield f"So much of {named(is_doubted)} is unfamiliar that the confidence in the rest is lowered."


def classifier_of(job: "Job") -> "InvariantClassifier":
    if job.classifier is None:
        raise InputError(
            f"{job.model_file} knows no classes; make a classifier with `rotrbm train` or `rotrbm label`."
        )
    return job.classifier
