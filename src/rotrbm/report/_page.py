"""Putting the report together."""

import os
from collections.abc import Mapping

import numpy as np

from .. import __version__
from .._atomic import atomic_path
from .._errors import InputError
from ..analysis import invariance_beside_pixels, tabulate
from ..analysis.encoding import quiet
from ..analysis.measuring.measurements import joined
from ..analysis.table import measurer_for
from ..estimators import Encoder, ImagesLike, InvariantClustering, InvariantEncoder, PoseEstimator
from ..images import Features, ImageSet, as_image_set
from ._figures import filter_uris, rose
from ._items import items_for_browser
from ._measured import label_traits
from .rendering import render


def write_report(
    path: str | os.PathLike[str],
    model: Encoder,
    images: ImagesLike,
    *,
    table: Features | None = None,
    clustering: InvariantClustering | None = None,
    measurements: Mapping[str, np.ndarray] | None = None,
    title: str = "Images",
    max_shown: int = 4_000,
    random_state: int = 0,
    verbose: bool = False,
) -> None:
    """Write a map of ``images``, their clusters, outliers, neighbours and measurements, and the model.

    Parameters
    ----------
    path : path-like
    model : fitted model
        If it has no reference (see ``analysis.keep_reference``), ``images`` are compared with each other.
    images : array, or the result of ``read_images`` or ``open_images``
    table : Features, optional
        ``analysis.tabulate(model, images)``, if it is known already.
    clustering : InvariantClustering, optional
        Fitted on ``images``. By default one is fitted, which chooses the number of clusters.
    measurements : dict, optional
        ``analysis.measure(images)``, if it is known already.
    title : str, default="Images"
    max_shown : int, default=4_000
        Of more images, the report shows the oddest, the most typical of each cluster and a random sample,
        and says so. Its counts and its histogram are still of all.
    random_state : int, default=0
    verbose : bool, default=False
    """
    model, collection = quiet(model), as_image_set(images)
    if min(len(collection), max_shown) < 2:
        raise InputError("A report needs at least 2 images to show.")
    table = tabulate(model, collection, verbose=verbose) if table is None else table
    if clustering is None:
        clustering = InvariantClustering(encoder=model, random_state=random_state, verbose=verbose)
        clustering.fit(collection, features=table.features)
    if measurements is None:
        measurements = joined(measurer_for(model, collection).parts(verbose=verbose))
    if not len(collection) == len(table.features) == len(clustering.labels_) == len(measurements["id"]):
        raise InputError(
            f"measurements, table and clustering need one row for each of the {len(collection)} images."
        )

    data = items_for_browser(
        model, collection, table, measurements, clustering, max_shown, random_state, verbose
    )
    invariance, baseline = invariance_beside_pixels(model, collection, random_state, verbose)
    page = render(
        __package__,
        "report",
        ["aligning.js", "field.js", "report.js"],
        title=title,
        data=data,
        total=len(collection),
        shown=len(data["ids"]),
        n_features=table.features.shape[1],
        is_encoder=isinstance(model, InvariantEncoder),
        labels=label_traits(measurements, collection.labels),
        filters=filter_uris(model),
        rose=rose(table.columns),
        invariance=invariance,
        baseline=baseline,
        methods=_methods(model, collection),
    )
    with atomic_path(path) as temporary:
        temporary.write_bytes(page)


def _methods(model: Encoder, images: ImageSet) -> list[str]:
    sentences = [] if images.settings is None else [images.settings.describe()]
    if isinstance(model, InvariantEncoder):
        sentences.append(f"Preparation: {model.describe_preparation()}.")
    mirrors = "as alike" if isinstance(model, PoseEstimator) and model.reflections else "as different"
    return [
        *sentences,
        f"Model: {type(model).__name__} of rotrbm {__version__}; mirror images count {mirrors}.",
    ]
