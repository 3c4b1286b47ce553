"""``rotrbm evaluate``."""

from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any

import typer

from .._errors import InputError
from ._console import counted, printable, say
from ._options import Device, Fitting, ModelAndImages, Reading, Seed

if TYPE_CHECKING:
    from ..analysis import Evaluation
    from ._job import Job

_WIDEST_MATRIX = 30


def evaluate(
    paths: ModelAndImages,
    fitting: Fitting,
    reading: Reading,
    folds: Annotated[int, typer.Option(metavar="N", min=2, help="The folds of cross-validation.")] = 5,
    confusion: Annotated[
        Path | None, typer.Option(metavar="FILE", help="Save the confusion matrix: .csv, .png, .pdf or .svg.")
    ] = None,
    predict: Annotated[
        Path | None,
        typer.Option(metavar="FILE", help="Label every image, with a confidence: .csv or .parquet."),
    ] = None,
    seed: Seed = 0,
    device: Device = None,
) -> None:
    """Measure how well the features tell your labels apart, and label the other images."""
    import numpy as np

    from .. import analysis
    from ..analysis.collection import encode
    from ..analysis.evaluation import labelled_rows
    from . import _outputs
    from ._job import Job

    job = Job(paths, reading, fitting, seed, device)
    as_picture = confusion is not None and confusion.suffix.lower() in _outputs.PICTURE_SUFFIXES
    (_outputs.check_picture if as_picture else _outputs.check_table)(confusion, job.inputs)
    _outputs.check_table(predict, job.inputs)
    if confusion and predict and confusion.resolve() == predict.resolve():
        raise InputError(f"--confusion and --predict cannot both be {predict}.")
    labels = _labels(job)
    rows = labelled_rows(labels, seed)
    if len(rows) < (total := int(np.sum(labels != ""))):
        say(f"Using a sample of {len(rows):,} of the {total:,} labelled images.")

    features = encode(job.fitted(), job.images, rows, verbose=True)
    pixels = analysis.pixel_features(job.images, rows, verbose=True)
    result, baseline = (
        analysis.evaluate(table, labels[rows], folds=folds, random_state=seed, verbose=True)
        for table in (features, pixels)
    )
    if alone := len(rows) - len(result.rows):
        say(f"Not tested, as the only one with its label: {counted(alone, 'image')}.")
    print(_scores(result, baseline), _by_class(result), sep="\n\n")

    if confusion is not None and as_picture:
        from .. import plot

        side = 4 + 0.2 * len(result.classes)
        _outputs.write_picture(confusion, (side, side), lambda ax: plot.confusion(result, ax=ax))
    elif confusion is not None:
        counts = dict(zip(result.classes.tolist(), result.confusion.T, strict=True))
        _outputs.write_table(confusion, {"true \\ predicted": result.classes} | counts)
    if predict is not None:
        predicted, confidence = np.empty_like(labels), np.empty(len(labels))
        tested = rows[result.rows]
        predicted[tested], confidence[tested] = result.predicted, result.confidence
        if len(others := np.setdiff1d(np.arange(len(labels)), tested)):
            for part in job.images.walk(others, "Labelling", verbose=True):
                predicted[part], confidence[part] = result.predict(encode(job.model, job.images, part))
        columns = {"predicted": predicted, "confidence": confidence.round(3)}
        _outputs.write_table(predict, job.images.names(slice(None)) | columns)


def _labels(job: "Job") -> Any:
    from ..io.labels import shared_prefixes

    if job.stack.labels is not None:
        return job.stack.labels
    if prefixes := shared_prefixes(job.stack.ids.tolist()):
        raise InputError(
            f"{job.source} has no class subfolders; to take labels such as {prefixes[0]} from the "
            "file names, add --labels prefix."
        )
    raise InputError(
        f"{job.source} has no labels; put each class in a subfolder, or give --labels a CSV or a pattern."
    )


def _scores(result: "Evaluation", baseline: "Evaluation") -> str:
    sizes = result.confusion.sum(axis=1)
    lines = [
        f"{counted(len(result.rows), 'image')} of {len(sizes)} classes, {result.folds}-fold cross-validation",
        "",
        f"{'':15}{'accuracy':>15}{'mean per class':>17}",
    ]
    for name, one in (("Features", result), ("Pixels", baseline)):
        accuracy = f"{one.accuracy:.1%} ± {100 * one.standard_error:.1f}"
        lines.append(f"{name:15}{accuracy:>15}{one.balanced_accuracy:17.1%}")
    lines.append(f"{'Largest class':15}{sizes.max() / sizes.sum():9.1%}{1 / (sizes > 0).sum():23.1%}")
    return "\n".join(lines)


def _by_class(result: "Evaluation") -> str:
    """The confusion matrix, or where that is too wide each class's most frequent mistake."""
    counts, names = result.confusion, [printable(name) for name in result.classes]
    width, cell = max(map(len, ["true class", *names])), len(str(max(counts.max(), len(names)))) + 1
    whole = len(names) <= _WIDEST_MATRIX
    heading = "".join(f"{k + 1:{cell}}" for k in range(len(names))) if whole else "most often taken for"
    lines = [f"{'':4}{'true class':{width}}  right  {heading}"]
    for k, (name, row) in enumerate(zip(names, counts, strict=True)):
        wrong = row.copy()
        wrong[k] = 0
        if whole:
            detail = "".join(f"{count or '.':>{cell}}" for count in row.tolist())
        else:
            detail = f"{names[wrong.argmax()]} ({wrong.max()} of {row.sum()})" if wrong.any() else ""
        share = f"{row[k] / row.sum():.0%}" if row.any() else "-"
        lines.append(f"{k + 1:3} {name:{width}}  {share:>5}  {detail}".rstrip())
    return "\n".join(lines)
