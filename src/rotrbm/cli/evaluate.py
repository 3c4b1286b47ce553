"""``rotrbm evaluate``."""

from pathlib import Path
from typing import TYPE_CHECKING, Annotated

from .._errors import InputError
from ._console import counted, printable
from ._options import Device, Fitting, Groups, ModelAndImages, Reading, Seed, number, option, switch

if TYPE_CHECKING:
    import pandas as pd

    from ..analysis import Evaluation


def evaluate(
    *paths: ModelAndImages,
    fitting: Fitting = Fitting(),
    reading: Reading = Reading(),
    folds: Annotated[int, number("The folds of cross-validation.", 2)] = 5,
    confusion: Annotated[
        Path | None, option("FILE", "Save the confusion matrix: .csv, .png, .pdf or .svg.")
    ] = None,
    predict: Annotated[
        Path | None, option("FILE", "Label every image, with a confidence: .csv or .parquet.")
    ] = None,
    by_channel: Annotated[
        bool, switch("Say what each channel is worth, by fitting with it alone and without it.")
    ] = False,
    groups: Groups = None,
    seed: Seed = 0,
    device: Device = None,
) -> None:
    """Measure how well the features tell your labels apart, and label the other images."""
    from .. import analysis
    from .._atomic import together
    from ..analysis.counting.evaluation import cross_validate
    from ..analysis.table import measurer_for
    from ..estimators import Learner
    from . import _outputs
    from ._job import Job
    from ._labelled import Labelled

    job = Job(paths, reading, fitting, seed, device)
    as_picture = confusion is not None and confusion.suffix.lower() in _outputs.PICTURE_SUFFIXES
    check = _outputs.check_picture if as_picture else _outputs.check_table
    check(confusion)
    _outputs.check_table(predict)
    job.will_write(confusion, predict)
    labelled = Labelled(job, reading, groups, seed, every_label=False)
    if by_channel and job.stack.reader.settings.channels < 2:
        raise InputError(f"--by-channel needs several channels, and {job.source} is read with one.")
    job.stack.reader.keep_originals()

    split = labelled.split(folds)
    result = cross_validate(labelled.learner(), split, verbose=True)
    pixels = analysis.pixel_features(labelled.images, verbose=True)
    baseline = cross_validate(Learner(pixels, None, seed, originals=labelled.originals), split, verbose=True)
    model = job.model
    tested = labelled.rows[result.rows]
    grouped = labelled.groups is not None
    parts = [_scores(result, baseline, grouped), labelled.caveat(), _by_class(result)]
    print(*filter(None, parts), sep="\n\n", flush=True)
    measurements = measurer_for(model, job.images).table(tested, verbose=True)
    if sentences := analysis.describe_drivers(measurements, labelled.labels[result.rows], result):
        print("", *map(printable, sentences), sep="\n", flush=True)
    if by_channel:
        worth = analysis.evaluate_channels(
            model,
            labelled.images,
            labelled.labels,
            folds=folds,
            groups=labelled.groups,
            random_state=seed,
            verbose=True,
        )
        print("", _by_channel(worth, result.accuracy), sep="\n")

    with together():
        if confusion is not None and as_picture:
            from .. import plot

            side = 4 + 0.2 * len(result.classes)
            _outputs.write_picture(confusion, (side, side), lambda ax: plot.confusion(result, ax=ax))
        elif confusion is not None:
            counts = dict(zip(result.classes.tolist(), result.confusion.T, strict=True))
            _outputs.write_table(confusion, {"true \\ predicted": result.classes} | counts)
        if predict is not None:
            _outputs.write_table(predict, result.classify(model, job.images, labelled.rows, verbose=True))


def _scores(result: "Evaluation", baseline: "Evaluation", grouped: bool) -> str:
    sizes = result.confusion.sum(axis=1)
    title = (
        f"{counted(len(result.rows), 'image')} of {len(sizes)} classes, {result.folds}-fold cross-validation"
    )
    lines = [f"{title} by group" if grouped else title, "", f"{'':15}{'accuracy':>15}{'mean per class':>17}"]
    for name, one in (("Features", result), ("Pixels", baseline)):
        accuracy = f"{one.accuracy:.1%} ± {100 * one.standard_error:.1f}"
        lines.append(f"{name:15}{accuracy:>15}{one.balanced_accuracy:17.1%}")
    lines.append(f"{'Largest class':15}{sizes.max() / sizes.sum():9.1%}{1 / (sizes > 0).sum():23.1%}")
    return "\n".join(lines)


def _by_channel(worth: "pd.DataFrame", accuracy: float) -> str:
    table = worth.rename(columns={"without": "without it"}).assign(channel=worth["channel"].map(printable))
    table["points it adds"] = 100 * (accuracy - worth["without"])
    formats = {"points it adds": "{:+.1f}".format}
    return table.to_string(index=False, na_rep="-", float_format="{:.1%}".format, formatters=formats)


def _by_class(result: "Evaluation") -> str:
    """The confusion matrix, or where that is too wide each class's most frequent mistake."""
    names = [printable(name) for name in result.classes]
    width = max(map(len, ["true class", *names]))
    cell = len(str(max(result.confusion.max(), len(names)))) + 1
    whole = len(names) <= 30
    heading = "".join(f"{k + 1:{cell}}" for k in range(len(names))) if whole else "most often taken for"
    lines = [f"{'':4}{'true class':{width}}  right  {heading}"]
    for k, (name, row) in enumerate(zip(names, result.confusion, strict=True)):
        wrong = row.copy()
        wrong[k] = 0
        if whole:
            detail = "".join(f"{count or '.':>{cell}}" for count in row.tolist())
        else:
            detail = f"{names[wrong.argmax()]} ({wrong.max()} of {row.sum()})" if wrong.any() else ""
        share = f"{row[k] / row.sum():.0%}" if row.any() else "-"
        lines.append(f"{k + 1:3} {name:{width}}  {share:>5}  {detail}".rstrip())
    return "\n".join(lines)
