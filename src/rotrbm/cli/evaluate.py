"""``rotrbm evaluate``."""

import re
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer

from .._errors import InputError
from ._console import counted, printable, say
from ._options import Device, Fitting, Groups, ModelAndImages, Reading, Seed

if TYPE_CHECKING:
    import numpy as np

    from ..analysis import Evaluation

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
    by_channel: Annotated[
        bool,
        typer.Option(
            "--by-channel", help="Say what each channel is worth, by fitting with it alone and without it."
        ),
    ] = False,
    groups: Groups = None,
    seed: Seed = 0,
    device: Device = None,
) -> None:
    """Measure how well the features tell your labels apart, and label the other images."""
    import numpy as np

    from .. import analysis
    from .._atomic import together
    from . import _outputs
    from ._job import Job
    from ._labelled import Labelled

    job = Job(paths, reading, fitting, seed, device)
    as_picture = confusion is not None and confusion.suffix.lower() in _outputs.PICTURE_SUFFIXES
    (_outputs.check_picture if as_picture else _outputs.check_table)(confusion, job.inputs)
    _outputs.check_table(predict, job.inputs)
    if confusion and predict and confusion.resolve() == predict.resolve():
        raise InputError(f"--confusion and --predict cannot both be {predict}.")
    labelled = Labelled.of(job, reading, groups, seed, every_label=False)
    if by_channel and job.stack.reader.settings.channels < 2:
        raise InputError(f"--by-channel needs several channels, and {job.source} is read with one.")
    job.stack.reader.keep_originals()
    labels, rows, features = labelled.labels, labelled.rows, labelled.features()
    result = labelled.evaluate(features, folds)
    baseline = labelled.evaluate(
        analysis.pixel_features(job.images, rows, verbose=True), folds, of_model=False
    )
    if alone := int(np.sum(labels[rows] != "")) - len(result.rows):
        reason = (
            "the only one with its label" if labelled.groups is None else "its class is in one group alone"
        )
        say(f"Not tested, as {reason}: {counted(alone, 'image')}.")
    parts = (_scores(result, baseline, labelled.groups is not None), labelled.caveat(), _by_class(result))
    print(*filter(None, parts), sep="\n\n", flush=True)
    if sentences := labelled.drivers(result):
        print("", *map(printable, sentences), sep="\n", flush=True)
    if by_channel:
        print("", _by_channel(labelled.channel_worth(folds), result), sep="\n")

    with together():
        if confusion is not None and as_picture:
            from .. import plot

            side = 4 + 0.2 * len(result.classes)
            _outputs.write_picture(confusion, (side, side), lambda ax: plot.confusion(result, ax=ax))
        elif confusion is not None:
            counts = dict(zip(result.classes.tolist(), result.confusion.T, strict=True))
            _outputs.write_table(confusion, {"true \\ predicted": result.classes} | counts)
        if predict is not None:
            _outputs.write_table(predict, labelled.predictions(result))


def _scores(result: "Evaluation", baseline: "Evaluation", grouped: bool) -> str:
    sizes = result.confusion.sum(axis=1)
    lines = [
        f"{counted(len(result.rows), 'image')} of {len(sizes)} classes, {result.folds}-fold cross-validation"
        + " by group" * grouped,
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


def _by_channel(worth: "dict[str, np.ndarray]", result: "Evaluation") -> str:
    names = [printable(name) for name in worth["channel"]]
    width = max(map(len, ["channel", *names]))
    lines = [f"{'channel':{width}}{'alone':>9}{'without it':>13}{'points it adds':>17}"]
    for name, alone, without in zip(names, worth["alone"], worth["without"], strict=True):
        line = f"{alone:9.1%}{without:13.1%}{100 * (result.accuracy - without):+17.1f}"
        lines.append(f"{name:{width}}" + re.sub(r"\+?nan%?", "   -", line))
    return "\n".join(lines)
