"""``rotrbm train``."""

from pathlib import Path
from typing import Annotated

import typer

from ._console import counted, say
from ._options import Device, Fitting, Groups, ModelAndImages, Reading, Seed

_FOLDS = 5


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
    import numpy as np

    from .._errors import InputError
    from ..estimators import Learner, classifier_from
    from ._job import Job
    from ._labelled import Labelled

    job = Job(paths, reading, fitting, seed, device)
    job.will_save_to(output)
    labelled = Labelled.of(job, reading, groups, seed, every_label=True)
    classes, sizes = np.unique(labelled.labels[labelled.labels != ""], return_counts=True)
    if len(classes) < 2:
        raise InputError(
            f"Every label of {job.source} is {classes[0]}; a classifier needs at least 2 classes."
        )
    features = labelled.features()
    result = labelled.evaluate(features, _FOLDS) if sizes.max() > 1 else None
    job.ensure_reference(features if len(features) == len(job.stack) else None)
    learned = Learner(features, job.model, seed).fit(labelled.labels[labelled.rows])
    classifier_from(job.model, learned, labelled.rows).save(output)
    if result is None:
        say("With one label a class, the classifier cannot be tested.")
    else:
        how = "Cross-validated" + " by group" * (labelled.groups is not None)
        accuracy = f"{result.accuracy:.1%} ± {100 * result.standard_error:.1f}"
        say(f"{how}: {accuracy} right. {labelled.caveat()}".rstrip())
    say(f"Wrote {output}: {len(classes)} classes, from {counted(int(sizes.sum()), 'label')}.")
