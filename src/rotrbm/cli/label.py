"""``rotrbm label``."""

import json
from collections.abc import Iterator
from dataclasses import asdict, replace
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any, NamedTuple

from .._errors import InputError
from ._console import counted, say
from ._options import (
    ClusterCount,
    Device,
    Fitting,
    ModelAndImages,
    Reading,
    Seed,
    number,
    output_option,
    switch,
)

if TYPE_CHECKING:
    from .._provenance import Digest
    from ..estimators import Encoder, InvariantClassifier
    from ..images import ImageSet
    from ..images.identity import Identity
    from ..labelling.folder import Cached, Folder
    from ..labelling.store import LabelStore
    from ._job import Job

Port = Annotated[int, number("By default a free one.", 0, 65_535, show_default=False)]
NoBrowser = Annotated[bool, switch("Only print the page's address.")]


class _Options(NamedTuple):
    """What an encoder was fitted with. Other options fit it again."""

    fitting: dict[str, Any]
    reading: dict[str, Any]
    seed: int

    def as_json(self) -> str:
        return json.dumps(self, default=str)

    def are_in(self, path: Path) -> bool:
        try:
            stored = _Options(*json.loads(path.read_bytes()))
            return stored.given() == _Options(*json.loads(self.as_json())).given()
        except (FileNotFoundError, ValueError, TypeError):
            return False

    def given(self) -> dict[str, Any]:
        """The options without those that were left out, which differ from release to release."""
        unset = {"exclude_edge": False, "skip_bad": False}  # as rotrbm 0.1 stored them
        pairs = (self.fitting | self.reading | {"seed": self.seed}).items()
        return {name: value for name, value in pairs if value not in (None, unset.get(name))}


def label(
    *paths: ModelAndImages,
    output: Annotated[Path, output_option("DIR", "For labels.csv and classifier.rotrbm.")],
    fitting: Fitting = Fitting(),
    reading: Reading = Reading(),
    port: Port = 0,
    no_browser: NoBrowser = False,
    clusters: ClusterCount = None,
    seed: Seed = 0,
    device: Device = None,
) -> None:
    """Label images in a browser, while a classifier learns from them. The same command resumes.

    If MODEL is a classifier, it keeps all that it has learned, and adds the new labels.
    """
    from .._runs import OutputFolder
    from ..labelling.folder import Folder
    from ..labelling.learning import Learning
    from ..labelling.page import Pictures, render_page
    from ..labelling.server import App, claimed

    folder = Folder(output)
    if folder.has_labels:
        if reading.labels not in (None, "none"):
            say(f"{output} has labels already, so they are used in place of --labels.")
        reading = replace(reading, labels="none", label_column=None)
    unlabelled = replace(reading, labels=None, label_column=None, key_column=None)
    options = _Options(asdict(fitting), asdict(unlabelled), seed)
    job = _job(folder, paths, reading, fitting, options, device)
    job.check_cluster_count(clusters)
    record = OutputFolder(output, "label", [])

    with claimed(output, port) as listener:
        identities = _identities(job, folder, reading)
        store, earlier = _store(job, folder, reading, identities)
        features, overview = _encoded(job, folder, identities, options, clusters)
        record.note(_digest(store))
        say("Preparing the classifier.")
        learning = Learning(job.model, features, store, seed, earlier, job.images)
        pictures = Pictures(job.model, job.images, overview)
        app = App(render_page(job.source.resolve().name, pictures, overview), store, pictures, learning)
        with learning.saving_to(folder):
            app.serve(listener, _announce, open_browser=not no_browser)
        record.note(_digest(store))
    if store.trouble:
        raise InputError(f"{store.trouble} Then run this command again.")
    if folder.labels.exists():
        say(f"{folder.labels} holds {counted(store.n_listed, 'label')}.")
    if folder.classifier.exists():
        say(f"Apply the classifier with: rotrbm predict {folder.classifier} IMAGES -o predictions.csv")


def _digest(store: "LabelStore") -> "Digest | None":
    from .._provenance import digest_of_labels

    now = store.snapshot
    return digest_of_labels(enumerate("" if code < 0 else now.classes[code] for code in now.codes))


def _announce(address: str) -> None:
    say("Label at this address. Each label is saved as you give it, and Ctrl-C stops the server.")
    print(address, flush=True)


def _job(
    folder: "Folder",
    paths: tuple[Path, ...],
    reading: Reading,
    fitting: Fitting,
    options: _Options,
    device: str | None,
) -> "Job":
    """The model is the one given, or the one that an earlier run left in ``folder``, or a new one."""
    from ._job import Job
    from ._outputs import check_file

    job = Job(paths, reading, fitting, options.seed, device)
    for path in (folder.labels, folder.classifier, folder.cache):
        if not (path == folder.classifier and folder.is_classifier(job.model_file)):
            check_file(path, job.inputs)
    if job.model_file is not None:
        if job.classifier is None and folder.earlier.exists():
            raise InputError(
                f"The labels in {folder.path} add to a classifier, which has its own encoder; "
                f"leave out {job.model_file}, or give another output."
            )
        return job
    if folder.earlier.exists():
        return Job([folder.earlier, *paths], reading, fitting, options.seed, device)
    if folder.encoder.exists() and options.are_in(folder.encoder_options):
        return Job([folder.encoder, *paths], reading, Fitting(), options.seed, device)
    job.will_save_to(folder.encoder)
    return job


def _identities(job: "Job", folder: "Folder", reading: Reading) -> "list[Identity]":
    """What each image holds, from the cache unless a file or an option has changed."""
    import numpy as np

    from .._runs import fingerprint
    from ..images.identity import Identity, identify
    from ..labelling.folder import keep, recall

    files = [Path(file).expanduser() for file in (*job.stack.paths, reading.masks, reading.points) if file]
    # Another release may find other nuclei under the same ids.
    places = job.stack.obs.filter(["x", "y"]).to_numpy().tobytes()
    key = fingerprint(
        files, job.stack.ids.tolist(), places, job.stack.settings, replace(reading, labels=None)
    )
    if cached := recall(folder.identities, key):
        return [Identity(*fields) for fields in cached[1]]
    identities = identify(job.stack, verbose=True)
    keep(folder.identities, key, np.empty(0), identities)
    return identities


def _store(
    job: "Job", folder: "Folder", reading: Reading, identities: "list[Identity]"
) -> "tuple[LabelStore, InvariantClassifier | None]":
    """The labels, and the classifier that they add to. If work would be lost, it refuses."""
    from .._provenance import file_digest
    from ..estimators import InvariantClassifier, class_order, load
    from ..labelling.sheet import read_sheet
    from ..labelling.store import LabelStore

    replaced: set[str] = set()
    if folder.is_of_earlier_release:
        labelled = {row.id for row in read_sheet(folder.labels)} & set(job.stack.ids.tolist())
        replaced = folder.replaced_images(_earlier_readings(job, folder, reading), labelled)
    given = _given_labels(job, reading)
    store = LabelStore(folder.labels, identities, given, replaced, source=job.stack)
    for copy in folder.take_over(store, job.source, None if job.classifier is None else job.model_file):
        say(f"Kept the classifier that was here as {copy}, since it has learned from other labels.")
    earlier = None
    if folder.earlier.exists():
        earlier = load(folder.earlier)
        assert isinstance(earlier, InvariantClassifier)
        store.inherit(class_order(earlier), file_digest(folder.earlier)[:16])
        say(f"Adding to a classifier that knows {len(earlier.classes_)} classes.")
        earlier = folder.without_taken_off(earlier, store)
    store.refresh()

    if given is not None:
        say("Starting from those labels. To start without them, give --labels none.")
    if store.n_absent:
        say(f"Keeping {counted(store.n_absent, 'label')} of images that are not here.")
    if store.n_set_aside:
        say(
            f"Other images now have the names of {store.n_set_aside:,} of those, so their rows have left "
            f"{folder.labels}. They come back with their own images."
        )
    if store.notice:
        say(f"{store.notice} Undo in the page takes the edits back.")
    return store, earlier


def _given_labels(job: "Job", reading: Reading) -> list[str] | None:
    """The labels to start from, spelt as a classifier that they add to spells its classes."""
    from ..estimators import class_order
    from ..tables.spelling import respelt
    from ._labelled import doubt_about_subfolders

    if job.stack.labels is None:
        return None
    if doubt := doubt_about_subfolders(job, reading):
        say(f"{doubt} So they give no labels. If they are new classes, give --labels folders.")
        return None
    classes = [] if job.classifier is None else class_order(job.classifier)
    return respelt(job.stack.labels, classes).tolist()


def _earlier_readings(job: "Job", folder: "Folder", reading: Reading) -> "Iterator[tuple[Encoder, ImageSet]]":
    """Each model that an earlier release may have labelled with here, and the images as it reads them."""
    from ._job import Job

    if job.model_file is not None:
        yield job.model, job.stack
    cutting = {name: getattr(reading, name) for name in ("masks", "points", "points_unit", "skip_bad")}
    for path in filter(Path.exists, (folder.encoder, folder.classifier)):
        if path != job.model_file:
            other = Job([path, job.source], Reading(labels="none", **cutting), Fitting(), 0, None)
            yield other.model, other.stack


def _encoded(
    job: "Job", folder: "Folder", identities: "list[Identity]", options: _Options, clusters: int | None
) -> "Cached":
    """The features, clusters and map, from the cache unless the model, an image or an option has changed."""
    from .._atomic import atomic_path, keep_copy, together
    from .._provenance import file_digest
    from .._runs import fingerprint
    from ..analysis.table import outlier_column, tabulated
    from ..labelling.folder import keep, recall
    from ..labelling.page import describe

    seed = options.seed

    def key() -> str:
        # A classifier that grows in place changes with each label, and its encoder does not.
        model_file = folder.earlier if folder.earlier.exists() else job.model_file or folder.encoder
        return fingerprint([], file_digest(model_file), identities, job.stack.settings, clusters, seed)

    if job.model_file is not None and (cached := recall(folder.cache, key())):
        job.ensure_reference(cached[0])
        return cached
    model = job.fitted()
    if len(job.stack) < 2:
        raise InputError(f"{job.source} holds one image, and labelling needs more.")
    table = tabulated(model, job.images, slice(None), verbose=True, remembered=job.remembered)
    if "outlier" not in table.columns:
        job.ensure_reference(table.features)
        table = table.assign(**outlier_column(model, table.features))
    if job.model_file is None:
        if folder.encoder.exists():
            say(f"Kept the encoder that was here as {keep_copy(folder.encoder)}.")
        with together(), atomic_path(folder.encoder_options) as temporary:
            temporary.write_text(options.as_json(), "utf-8")
            model.save(folder.encoder)
    overview = describe(model, job.images, table, job.clustering(table.features, clusters), seed)
    keep(folder.cache, key(), table.features, overview)
    return table.features, overview
