"""``rotrbm train``."""

from pathlib import Path
from typing import TYPE_CHECKING, Annotated

from .._errors import InputError
from .._messages import counted, some
from ._console import say
from ._options import Device, Fitting, Groups, ModelAndImages, Reading, Seed, option, output_option, switch

if TYPE_CHECKING:
    from ..analysis import Evaluation
    from ..classifier import Split
    from ..estimators import Learner
    from ._labelled import Labelled

# From so many labels on, and with so many mistakes, a network is worth a mention.
_LABELS_FOR_NETWORK = 300
_MISTAKES_FOR_NETWORK = 0.1


def train(
    *paths: ModelAndImages,
    output: Annotated[Path, output_option("CLASSIFIER", "The file to write.")],
    fitting: Fitting = Fitting(),
    reading: Reading = Reading(),
    network: Annotated[
        bool, switch("Also train a small network on the labelled images. It needs the torch extra.")
    ] = False,
    report: Annotated[
        Path | None,
        option("FILE", "Write a page with the confusion matrix, its images and the labels in doubt: .html."),
    ] = None,
    groups: Groups = None,
    seed: Seed = 0,
    device: Device = None,
) -> None:
    """Learn a classifier from a few labels or many. Given a classifier as MODEL, add to what it knows."""
    from ..classifier import FOLDS, UntestableError
    from ..estimators import check_trainable, classifier_from, save_keeping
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
    if network:
        check_trainable(len(given), device)

    try:
        split = labelled.split(FOLDS)
    except UntestableError as reason:
        if network or report is not None:
            asked = "--network" if network else "--report"
            raise InputError(f"{asked} needs a test of the classifier. {reason}") from reason
        say(f"The classifier cannot be tested. {reason}")
        split = None
    learner = labelled.learner()
    learned = None
    if split is not None:
        result = (
            _with_network(labelled, learner, split, device) if network else _tested(labelled, learner, split)
        )
        learned = result.learned
    if learned is None or len(learned.rows) < len(given):  # of very many labels, only a sample was tested
        learned = learner.fit(labelled.labels)

    classifier = classifier_from(job.model, learned, labelled.rows, labelled.order)
    if classifier.network:
        how = "has" if network else "keeps its filters, and"
        say(f"The network {how} {classifier.network_weight_:.0%} of the weight.")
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


def _tested(labelled: "Labelled", learner: "Learner", split: "Split") -> "Evaluation":
    from ..analysis.counting.evaluation import cross_validate

    result = cross_validate(learner, split, verbose=True)
    without = ", without the network" if learner.has_network else ""
    say(f"{_how(labelled)}{without}: {_right(result)}. {labelled.caveat()}")
    is_worthwhile = len(split.rows) >= _LABELS_FOR_NETWORK and result.accuracy < 1 - _MISTAKES_FOR_NETWORK
    if is_worthwhile and not learner.has_network and not learner.n_elsewhere(split):
        say("With this many labels, --network may mend some of the mistakes. It takes a few minutes at most.")
    return result


def _with_network(
    labelled: "Labelled", learner: "Learner", split: "Split", device: str | None
) -> "Evaluation":
    from ..analysis.counting.evaluation import evaluation_of

    reflections = bool(vars(labelled.job.model).get("reflections"))
    learned, chances, trained = learner.train_network(split, reflections, device, verbose=True)
    whole = evaluation_of(learned, split, chances[split.tested])
    say(f"{_how(labelled)}, without the network: {_right(whole)}.")
    held_out = split._replace(tested=trained.is_held_out)
    alone = evaluation_of(learned, held_out, chances[held_out.tested])
    result = evaluation_of(learned, held_out, trained.chances, has_network=True)
    say(
        f"With it, on the {len(result.rows):,} images of one fold: {_right(result)}, against "
        f"{alone.accuracy:.1%} without it. {labelled.caveat()}"
    )
    return result


def _how(labelled: "Labelled") -> str:
    return "Cross-validated" if labelled.groups is None else "Cross-validated by group"


def _right(result: "Evaluation") -> str:
    return f"{result.accuracy:.1%} ± {100 * result.standard_error:.1f} right"
