"""``rotrbm demo``."""

from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any

from ._console import fail, say
from ._options import Device, Seed, output_option, switch

if TYPE_CHECKING:
    from .._runs import OutputFolder
    from ..datasets import Dataset
    from ..estimators import OwnModel

_HIDDEN_UNITS = 200
_EPOCHS = 40
_ROTATIONS = 16


def demo(
    *,
    output: Annotated[Path, output_option("DIR", "For the pictures and the report.")] = Path("rotrbm-demo"),
    fields: Annotated[
        bool, switch("Only write simulated fields, masks and metadata.csv, to try commands on.")
    ] = False,
    plate: Annotated[bool, switch("Only write a simulated screening plate and its platemap.csv.")] = False,
    slides: Annotated[bool, switch("Only write simulated slides of tissue, some with annotations.")] = False,
    seed: Seed = 0,
    device: Device = None,
) -> None:
    """Train on built-in rotated digits, compare the models, and write a report. Needs no network."""
    if fields and plate:
        fail("--fields and --plate both write images/; give one.", status=2)
    if fields or plate or slides:
        _write_samples(output, seed, fields, plate, slides)
        return
    import numpy as np

    from .. import datasets, plot
    from ..backend import get_backend
    from ..estimators import MODELS, RBM, RotationInvariantRBM
    from ..images import ImageSet
    from ..report import write_report
    from ._outputs import write_picture

    planned = [output / name for name in ("filters.png", "aligned.png", "report.html")]
    folder = _folder(output, "demo", planned)
    get_backend(device)
    data = datasets.load_digits_rot(copies=1, random_state=seed)
    test = data.test
    say(f"Learning from {len(data.train):,} turned digits, without labels; testing on {len(test):,} others.")

    common: dict[str, Any] = {"random_state": seed, "device": device}
    iri = RotationInvariantRBM(_HIDDEN_UNITS, n_iter=_EPOCHS, n_rotations=_ROTATIONS, **common)
    encoder = MODELS["encoder"](**common)
    models = {
        "Pixels": None,
        "Plain RBM": RBM(_HIDDEN_UNITS, n_iter=_EPOCHS, **common),
        f"IRI-RBM, {_ROTATIONS} rotations": iri,
        "InvariantEncoder": encoder,
    }
    lines = [_measure(name, model, data) for name, model in models.items()]
    print(
        f"\n{'Features':24}{'SVM accuracy':>13}{'γ, quarter turns':>19}{'γ, off-grid':>14}", *lines, sep="\n"
    )
    print("\nThe γ-score is 1 for features that do not change when an image is turned.\n", flush=True)

    rows = np.concatenate([np.flatnonzero(test.labels == digit)[:4] for digit in (2, 3, 4, 7)])
    ids = [f"digit {row}" for row in range(len(test))]
    images = ImageSet(test.images, ids, test.labels.astype(str))
    with folder.writing():
        write_picture(
            output / "filters.png",
            (8, 9),
            lambda ax: plot.filters(iri, ax=ax).set_title("IRI-RBM: filters that all rotations share"),
            lambda ax: plot.filters(encoder, ax=ax).set_title("InvariantEncoder: what its units respond to"),
        )
        write_picture(
            output / "aligned.png", (12, 2), lambda ax: plot.alignment(encoder, images[rows], 16, ax=ax)
        )
        report = output / "report.html"
        write_report(report, encoder, images, title="Rotated digits", random_state=seed, verbose=True)
    say(f"Wrote {output / 'report.html'}. Open it in a browser, then try: rotrbm explore YOUR_FOLDER -o out")


def _folder(output: Path, command: str, planned: list[Path]) -> "OutputFolder":
    from .._runs import OutputFolder
    from ._outputs import check_folder

    check_folder(output)
    return OutputFolder(output, command, planned)


def _write_samples(output: Path, seed: int, fields: bool, plate: bool, slides: bool) -> None:
    from ..datasets.fields import plate_paths, sample_paths, write_sample_fields, write_sample_plate
    from ..datasets.slides import sample_paths as slide_paths
    from ..datasets.slides import write_sample_slides

    if plate:
        with _folder(output, "demo --plate", plate_paths(output)).writing():
            write_sample_plate(output, seed)
        say(f"Wrote a simulated plate to {output}: images and platemap.csv.")
    if fields:
        with _folder(output, "demo --fields", sample_paths(output)).writing():
            write_sample_fields(output, seed)
        say(f"Wrote simulated fields of nuclei to {output}: images, masks and metadata.csv.")
    if slides:
        with _folder(output, "demo --slides", slide_paths(output)).writing():
            write_sample_slides(output, seed)
        say(f"Wrote simulated slides to {output}: three in annotated, with their outlines, and one in new.")


def _measure(name: str, model: "OwnModel | None", data: "Dataset") -> str:
    """Fit ``model``, and give its row of the table."""
    from .._svm import KernelSVM
    from ..analysis import measure_invariance, pixel_features

    say(f"{name}...")
    if model is not None:
        model.set_params(verbose=True).fit(data.train.images).set_params(verbose=False)
    transform = pixel_features if model is None else model.transform
    svm = KernelSVM().fit(transform(data.train.images), data.train.labels)
    accuracy = svm.accuracy(transform(data.test.images), data.test.labels)
    found = measure_invariance(model, data.test.images, max_samples=200)
    return f"{name:24}{accuracy:12.1f}%{found.gamma_quarter:19.2f}{found.gamma_off_grid:14.2f}"
