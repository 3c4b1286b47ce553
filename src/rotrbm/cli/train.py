"""``rotrbm train``."""

from pathlib import Path
from typing import Annotated

import typer

from .._errors import InputError
from ._console import counted, say
from ._options import Device, Fitting, Groups, ModelAndImages, Reading, Seed


def train(
    paths: ModelAndImages,
    output: Annotated[Path, typer.Option("--output", "-o", metavar="CLASSIFIER", help="The file to write.")],
    fitting: Fitting,
    reading: Reading,
    groups: Groups = None,
    seed: Seed = 0,
    device: Device = None,
) -> None:
    """Learn a classifier from a few labels or many, and from the unlabelled images too."""
    from ..analysis.encoding import encode
    from ..estimators import Learner, classifier_from
    from ._job import Job
    from ._labelled import Labelled

    job = Job(paths, reading, fitting, seed, device)
    job.will_save_to(output)
    labelled = Labelled(job, reading, groups, seed, every_label=True)
    given = labelled.labels[labelled.labels != ""]
    if len(set(given)) < 2:
        raise InputError(f"Every label of {job.source} is {given[0]}; a classifier needs at least 2 classes.")
    features = encode(job.fitted(), job.images, labelled.rows, verbose=True)
    job.ensure_reference(features if len(features) == len(job.stack) else None)
    if len(set(given)) == len(given):
        say("With one label a class, the classifier cannot be tested.")
    else:
        result = labelled.evaluate(features, job.model)
        how = "Cross-validated" if labelled.groups is None else "Cross-validated by group"
        accuracy = f"{result.accuracy:.1%} ± {100 * result.standard_error:.1f}"
        say(f"{how}: {accuracy} right. {labelled.caveat()}".rstrip())
    learned = Learner(features, job.model, seed).fit(labelled.labels[labelled.rows])
    classifier_from(job.model, learned, labelled.rows).save(output)
    say(f"Wrote {output}: {len(learned.classes)} classes, from {counted(len(given), 'label')}.")
