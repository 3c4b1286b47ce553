"""``rotrbm train``."""

from pathlib import Path
from typing import Annotated

from .._errors import InputError
from .._messages import counted, some
from ._console import say
from ._options import Device, Fitting, Groups, ModelAndImages, Reading, Seed, option, output_option


def train(
    *paths: ModelAndImages,
    output: Annotated[Path, output_option("CLASSIFIER", "The file to write.")],
    fitting: Fitting = Fitting(),
    reading: Reading = Reading(),
    report: Annotated[
        Path | None,
        option("FILE", "Write a page with the confusion matrix, its images and the labels in doubt: .html."),
    ] = None,
    groups: Groups = None,
    seed: Seed = 0,
    device: Device = None,
) -> None:
    """Learn a classifier from a few labels or many. Given a classifier as MODEL, add to what it knows."""
    from ..analysis.counting.evaluation import FOLDS, UntestableError, cross_validate
    from ..estimators import classifier_from, save_keeping
    from ._job import Job
    from ._labelled import Labelled
    from ._outputs import check_page

    job = Job(paths, reading, fitting, seed, device)
    earlier = job.classifier
    if earlier is not None and output.exists() and output.samefile(paths[0]):  # it grows in place
        job.inputs.remove(paths[0])
    job.will_save_to(output)
    check_page(report)
    job.will_write(report)
    labelled = Labelled(job, reading, groups, seed, every_label=True, earlier=earlier)
    given = labelled.labels[labelled.labels != ""]
    if earlier is None and len(set(given)) < 2:
        raise InputError(f"Every label of {job.source} is {given[0]}; a classifier needs at least 2 classes.")

    try:
        split = labelled.split(FOLDS)
    except UntestableError as reason:
        if report is not None:
            raise InputError(f"--report needs a test of the classifier. {reason}") from reason
        say(f"The classifier cannot be tested. {reason}")
        split = None
    learner = labelled.learner()
    learned = None
    if split is not None:
        result = cross_validate(learner, split, verbose=True)
        how = "Cross-validated" if labelled.groups is None else "Cross-validated by group"
        say(f"{how}: {result.accuracy:.1%} ± {100 * result.standard_error:.1f} right. {labelled.caveat()}")
        learned = result.learned
    if learned is None or len(learned.rows) < len(given):  # of very many labels, only a sample was tested
        learned = learner.fit(labelled.labels)

    classifier = classifier_from(job.model, learned, labelled.rows, labelled.order)
    if kept := save_keeping(classifier, output):
        say(f"The file that was at {output} is kept as {kept}.")
    source = counted(len(given), "label")
    if earlier is not None:
        source = f"{counted(len(learned.known.features), 'label')}, of which {len(given):,} are new"
        if added := sorted(set(given) - set(earlier.classes_.astype(str))):
            say(f"Classes that {paths[0]} did not have: {some(added, 10)}.")
    say(f"Wrote {output}: {len(learned.classes)} classes, from {source}.")
    if report is not None:
        from ..report import write_evaluation

        write_evaluation(report, result, labelled.images, model=job.model, title=output.stem, verbose=True)
        say(f"Wrote {report}. Open it in a browser.")
