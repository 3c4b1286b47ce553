"""``rotrbm label``."""

import json
from dataclasses import asdict, replace
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer

from ._console import counted, say
from ._options import ClusterCount, Device, Fitting, ModelAndImages, Reading, Seed

if TYPE_CHECKING:
    from ..labelling.cache import Encoded
    from ._job import Job

_LABELS = "labels.csv"
_CLASSIFIER = "classifier.rotrbm"
_ENCODER = "encoder.rotrbm"
_ENCODER_OPTIONS = "encoder.json"
_CACHE = "cache.npz"


def label(
    paths: ModelAndImages,
    output: Annotated[
        Path, typer.Option("--output", "-o", metavar="DIR", help="For labels.csv and classifier.rotrbm.")
    ],
    fitting: Fitting,
    reading: Reading,
    port: Annotated[
        int,
        typer.Option(
            "--port", metavar="N", min=0, max=65_535, help="By default a free one.", show_default=False
        ),
    ] = 0,
    no_browser: Annotated[bool, typer.Option("--no-browser", help="Only print the page's address.")] = False,
    clusters: ClusterCount = None,
    seed: Seed = 0,
    device: Device = None,
) -> None:
    """Label images in a browser, while a classifier learns from them. The same command resumes."""
    import secrets
    import threading
    import webbrowser

    from ..labelling.learning import Learning
    from ..labelling.page import render_page, thumbnails_for
    from ..labelling.server import HOST, claimed, create_app, serve
    from ..labelling.store import LabelStore
    from ._job import Job
    from ._outputs import check_file

    if (output / _LABELS).exists():
        if reading.labels not in (None, "none"):
            say(f"{output / _LABELS} exists, so it is used in place of --labels.")
        reading = replace(reading, labels="none", label_column=None)
    job = Job(paths, reading, fitting, seed, device)
    for name in (_LABELS, _CLASSIFIER, _CACHE):
        check_file(output / name, job.inputs)
    options = json.dumps(
        [asdict(fitting), asdict(replace(reading, labels=None, label_column=None)), seed], default=str
    )
    if job.model_file is None and _fitted_with(output, options):
        job = Job([output / _ENCODER, *paths], reading, Fitting(), seed, device)
    elif job.model_file is None:
        job.will_save_to(output / _ENCODER)
    job.check_cluster_count(clusters)
    ids, given = job.stack.ids.tolist(), job.stack.labels

    with claimed(output, port) as listener:
        store = LabelStore(output, ids, None if given is None else given.tolist())
        if given is not None:
            say("Starting from those labels. To start without them, give --labels none.")
        if store.n_absent:
            say(f"Keeping {counted(store.n_absent, 'label')} of images that are not here.")
        features, overview = _encoded(job, output, options, reading, clusters, seed)
        say("Preparing the classifier.")
        learning, token = Learning(job.model, features, store, seed), secrets.token_urlsafe(24)
        page = render_page(job.source.resolve().name, overview)
        app = create_app(page, store, learning, thumbnails_for(job.model, job.images, overview), token)
        address = f"http://{HOST}:{listener.getsockname()[1]}/?token={token}"
        with learning.saving_to(output / _CLASSIFIER):
            say("Label at this address. Each label is saved as you give it, and Ctrl-C stops the server.")
            print(address, flush=True)
            if not no_browser:  # some browsers do not return until they are closed
                threading.Thread(target=webbrowser.open, args=(address,), daemon=True).start()
            serve(app, listener)
    if store.path.exists():
        say(
            f"{store.path} holds {counted(int((store.snapshot.codes >= 0).sum()) + store.n_absent, 'label')}."
        )
    if (output / _CLASSIFIER).exists():
        say(f"Apply the classifier with: rotrbm predict {output / _CLASSIFIER} IMAGES -o predictions.csv")


def _fitted_with(output: Path, options: str) -> bool:
    """Whether an earlier run left an encoder with these options. Releases differ in those left unset."""
    if not (output / _ENCODER).exists() or not (output / _ENCODER_OPTIONS).exists():
        return False
    defaults = {"exclude_edge": False, "skip_bad": False}  # as released; any other unset option is None
    then, now = (
        (
            seed,
            {
                name: value
                for name, value in (fitting | reading).items()
                if value not in (None, defaults.get(name))
            },
        )
        for fitting, reading, seed in map(json.loads, ((output / _ENCODER_OPTIONS).read_bytes(), options))
    )
    return then == now


def _encoded(
    job: "Job", output: Path, options: str, reading: Reading, clusters: int | None, seed: int
) -> "Encoded":
    """The features, clusters and map, from the cache unless the model, an image or an option has changed."""
    from .._atomic import atomic_path
    from .._errors import InputError
    from ..analysis import tabulate
    from ..analysis.table import outlier_column
    from ..labelling import cache
    from ..labelling.page import describe

    def key() -> str:
        files = [job.model_file or output / _ENCODER, *job.stack.paths, reading.masks, reading.points]
        sources = (Path(file).expanduser() for file in files if file)
        return cache.fingerprint(sources, job.stack.ids.tolist(), job.stack.settings, clusters, seed)

    if job.model_file is not None and (encoded := cache.recall(output / _CACHE, key())):
        job.ensure_reference(encoded[0])
        return encoded
    model = job.fitted()
    if len(job.stack) < 2:
        raise InputError(f"{job.source} holds one image, and labelling needs more.")
    table = tabulate(model, job.images, verbose=True)
    if "outlier" not in table.columns:
        job.ensure_reference(table.features)
        table = table.assign(**outlier_column(model, table.features))
    if job.model_file is None:
        (output / _ENCODER_OPTIONS).unlink(missing_ok=True)
        model.save(output / _ENCODER)
        with atomic_path(output / _ENCODER_OPTIONS) as temporary:
            temporary.write_text(options, "utf-8")
    clustering = job.clustering(table.features, clusters)
    encoded = table.features, describe(model, job.images, table, clustering, seed)
    cache.keep(output / _CACHE, key(), *encoded)
    return encoded
