"""``rotrbm audit``."""

from dataclasses import replace
from functools import partial
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

from .._errors import InputError
from .._messages import counted, some
from ._console import printable, say
from ._options import Device, Fitting, ImagesPath, Reading, Seed, number, option, output_option
from .label import NoBrowser, Port
from .predict import ClassifierPath, classifier_of

if TYPE_CHECKING:
    import pandas as pd


def audit(
    classifier: ClassifierPath,
    images: ImagesPath,
    /,
    *,
    output: Annotated[Path, output_option("DIR", "For sample.csv and counts.csv.")],
    reading: Reading = Reading(),
    sample: Annotated[int, number("How many images to draw and label.")] = 100,
    answers: Annotated[Path | None, option("CSV", "A table of id and label, in place of the page.")] = None,
    port: Port = 0,
    no_browser: NoBrowser = False,
    seed: Seed = 0,
    device: Device = None,
) -> None:
    """Label a random sample, and get each class's true count with a 95% interval."""
    import pandas as pd

    from .. import analysis
    from .._atomic import together
    from .._provenance import digest_of_labels
    from .._runs import OutputFolder
    from ..analysis.counting.prediction import classify_parts
    from ..estimators import class_order
    from ..images.labels import labels_from_table
    from ..tables.spelling import respelt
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
    record = OutputFolder(output, "audit", [])
    known = None
    if answers is not None:
        known = labels_from_table(job.stack, answers, reading.label_column, "label_column")

    predictions = pd.concat(classify_parts(model, job.stack, verbose=True), ignore_index=True)
    rows = analysis.draw_sample(predictions, sample, random_state=seed)
    classes = class_order(model)
    drawn = job.stack.take(rows)
    names = pd.DataFrame({"id": drawn.ids} | drawn.centres_of_nuclei())
    if known is None:
        from ..labelling.blind import label_blindly

        _say_if_drawn_anew(sample_path, names)
        count = partial(analysis.audit, predictions, rows)
        labels = label_blindly(
            drawn, classes, output, port=port, open_browser=not no_browser, announce=_invite, count=count
        )
    else:
        labels = respelt(known, classes)[rows]

    table = names.assign(label=labels)[["id", "label", *names.columns[1:]]]
    missing = drawn.ids[labels == ""].tolist()
    with together():
        if not _is_continued(sample_path, table):
            _set_aside(sample_path, counts_path)
        write_table(sample_path, table)
        record.note(digest_of_labels(zip(rows, labels, strict=True)))
        if not missing:
            counts = analysis.audit(predictions, rows, labels)
            write_table(counts_path, counts)
    if missing:
        raise _unfinished(missing, len(rows), sample_path, counts_path)
    print(_report(counts, len(rows), len(job.stack)))


def _unfinished(missing: list[str], n_drawn: int, sample: Path, counts: Path) -> InputError:
    outcome = "There are no counts"
    if counts.exists():
        outcome = f"{counts} still has the counts of the earlier sample"
    return InputError(
        f"{outcome}, because {len(missing):,} of the {n_drawn:,} drawn images have no label "
        f"({some(missing)}). Label them in the page, or fill in {sample} and give it as --answers."
    )


def _invite(address: str) -> None:
    say("Label the sample at this address. Each label is saved as you give it, and Ctrl-C stops the server.")
    print(address, flush=True)


def _say_if_drawn_anew(path: Path, new: "pd.DataFrame") -> None:
    """To keep the earlier sample would leave out of the draw whatever has come since, and bias the counts."""
    if path.exists() and not _is_continued(path, new):
        say(
            f"This sample is not the one in {path}, since the images, their outlines or an option have "
            "changed. The earlier answers are kept, and count for the images that are drawn again."
        )


def _set_aside(sample: Path, counts: Path) -> None:
    from .._atomic import discard, keep_copy

    for path in filter(Path.exists, (sample, counts)):
        say(f"The table that was at {path} is kept as {keep_copy(path)}.")
    discard([counts])


def _is_continued(path: Path, new: "pd.DataFrame") -> bool:
    """Whether the ``new`` sample holds all of the old one at ``path``, whose counts are then still true."""
    from ..tables import read_table
    from ..tables.spelling import respelt

    try:
        old = read_table(path)
    except InputError:
        return False
    if set(old) != {*new, "label"}:  # someone has typed into it, or its nuclei have no positions
        return False
    places = [name for name in new if name != "label"]
    both = old.merge(new.astype(str), on=places, suffixes=("_old", ""))
    if len(both) < len(old):
        return False
    if "label" not in new:
        return True
    old_labels = respelt(both["label_old"].to_numpy(), sorted(set(new["label"]) - {""}))
    return bool(((old_labels == "") | (old_labels == both["label"])).all())


def _report(counts: "pd.DataFrame", n_drawn: int, n_images: int) -> str:
    table = counts.copy()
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
