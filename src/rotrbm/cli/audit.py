"""``rotrbm audit``."""

from dataclasses import replace
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer

from .._errors import InputError
from .._messages import counted, some
from ._console import printable, say
from ._options import Device, Fitting, ImagesPath, Reading, Seed
from .label import NoBrowser, Port
from .predict import ClassifierPath, classifier_of

if TYPE_CHECKING:
    import numpy as np


def audit(
    classifier: ClassifierPath,
    images: ImagesPath,
    output: Annotated[
        Path, typer.Option("--output", "-o", metavar="DIR", help="For sample.csv and counts.csv.")
    ],
    reading: Reading,
    sample: Annotated[int, typer.Option(metavar="N", min=1, help="How many images to draw and label.")] = 100,
    answers: Annotated[
        Path | None, typer.Option(metavar="CSV", help="A table of id and label, in place of the page.")
    ] = None,
    port: Port = 0,
    no_browser: NoBrowser = False,
    seed: Seed = 0,
    device: Device = None,
) -> None:
    """Label a random sample, and get each class's true count with a 95% interval."""
    import numpy as np

    from .. import analysis
    from .._atomic import discard, together
    from ..images.labels import labels_from_table
    from ._job import Job
    from ._outputs import check_file, write_table

    if reading.labels not in (None, "none"):
        raise InputError("audit takes the true labels from its page, or from --answers; leave out --labels.")
    job = Job(
        [classifier, images], replace(reading, labels="none", label_column=None), Fitting(), seed, device
    )
    model = classifier_of(job)
    sample_path = output / "sample.csv"
    counts_path = output / "counts.csv"
    check_file(sample_path, job.inputs)  # which may be the answers, filled in by hand
    check_file(counts_path, job.inputs if answers is None else [*job.inputs, answers])
    known = (
        None
        if answers is None
        else labels_from_table(job.stack, answers, reading.label_column, "label_column")
    )

    parts = [
        analysis.classify(model, job.stack, rows)
        for rows in job.stack.walk(label="Classifying", verbose=True)
    ]
    predictions = {name: np.concatenate([part[name] for part in parts]) for name in parts[0]}
    rows = analysis.draw_sample(predictions, sample, random_state=seed)
    if known is None:
        from ..labelling.blind import label_blindly

        drawn = job.stack.take(rows)
        classes = model.classes_.astype(str).tolist()
        labels = label_blindly(
            drawn, classes, output, port=port, open_browser=not no_browser, announce=_invite
        )
    else:
        labels = known[rows]

    ids = predictions["id"][rows]
    missing = ids[labels == ""].tolist()
    _keep_other_labels(sample_path, ids, labels)
    with together():
        write_table(sample_path, {"id": ids, "label": labels})
        if missing:
            discard([counts_path])
        else:
            counts = analysis.audit(predictions, rows, labels)
            write_table(counts_path, counts)
    if missing:
        raise InputError(
            f"There are no counts, because {len(missing):,} of the {len(rows):,} drawn images have no label "
            f"({some(missing)}). Label them in the page, or fill in {sample_path} and give it as --answers."
        )
    print(_report(counts, len(rows), len(job.stack)))


def _invite(address: str) -> None:
    say("Label the sample at this address. Each label is saved as you give it, and Ctrl-C stops the server.")
    print(address, flush=True)


def _keep_other_labels(path: Path, ids: "np.ndarray", labels: "np.ndarray") -> None:
    """Someone may have typed into the old sample's table, so it is replaced only if it holds nothing more."""
    from .._atomic import keep_copy
    from ..tables import read_table

    if not path.exists():
        return
    new = dict(zip(ids.tolist(), labels.tolist(), strict=True))
    try:
        old = read_table(path)
        held = list(old) == ["id", "label"] and all(
            label in ("", new.get(name)) for name, label in old.to_numpy()
        )
    except InputError:
        held = False
    if not held:
        say(f"The table that was at {path} is kept as {keep_copy(path)}.")


def _report(counts: "dict[str, np.ndarray]", n_drawn: int, n_images: int) -> str:
    import pandas as pd

    table = pd.DataFrame(counts)
    table["class"] = table["class"].map(printable)
    table.insert(
        3, "95% interval", [f"{low:,} to {high:,}" for low, high in table[["low", "high"]].to_numpy()]
    )
    shown = table.drop(columns=["low", "high"]).rename(columns={"more_labels": "labels to halve it"})
    lines = [
        f"{counted(n_images, 'image')}, of which {n_drawn:,} were drawn and labelled",
        "",
        shown.to_string(index=False, na_rep="-", float_format="{:.0%}".format),
    ]
    if n_drawn < n_images:
        widest = table.loc[(table["high"] - table["low"]).idxmax()]
        more = int(widest["more_labels"])
        lines += [
            "",
            f"About {counted(more, 'more label')} would halve the interval of {widest['class']}, the widest. "
            f"To add them, run this again with --sample {n_drawn + more}.",
        ]
    return "\n".join(lines)
