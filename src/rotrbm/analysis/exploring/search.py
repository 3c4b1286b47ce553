"""The images that look most like a query."""

import numpy as np
import pandas as pd

from ..._checks import check_count
from ..._errors import InputError
from ..._neighbours import nearest
from ...estimators import (
    ImagesLike,
    ModelLike,
    ObjectEncoder,
    Pose,
    PoseEstimator,
    Precomputed,
    as_encoder,
    as_matrix,
    quiet,
    rows_for,
)
from ...images import as_image_set
from ..encoding import encode
from ..table import pose_columns


def search(
    model: ModelLike,
    images: ImagesLike,
    queries: ImagesLike,
    count: int = 10,
    *,
    features: np.ndarray | None = None,
    verbose: bool = False,
) -> list[pd.DataFrame]:
    """For each query, the nearest of ``images``, whichever way they point.

    Parameters
    ----------
    model : model, transformer, the features of ``images``, or "precomputed"
        With "precomputed", ``images`` and ``queries`` are both matrices of features.
    images : images
        They are encoded a chunk at a time, once for all queries.
    queries : images
        If ``model`` is a matrix, their features.
    count : int, default=10
    features : ndarray of shape (n, n_features), optional
        The features of all ``images``, if they are known already.
    verbose : bool, default=False

    Returns
    -------
    list of DataFrame
        For each query, the columns ``row``, ``id``, ``label`` if there are labels, and ``distance``,
        nearest first. If the model gives angles, ``angle``, ``angle_confidence`` and, with reflections,
        ``mirrored`` follow: turning the image counter-clockwise by ``angle``, then mirroring it left to
        right if ``mirrored``, lays it over the query.
    """
    check_count("count", count)
    if isinstance(model, str) and model == "precomputed":
        stand_in = Precomputed().fit(images if features is None else features)
        images = rows_for(stand_in, images) if features is None else as_image_set(images)
        stand_in.matrix = stand_in.transform(images if features is None else features)
        model = stand_in
    encoder = quiet(as_encoder(model, images))
    images = as_image_set(images)
    if features is not None:
        features = as_matrix(features, "The features")
        if len(features) != len(images):
            raise InputError(f"features has {len(features)} rows for {len(images)} images.")
    asked = rows_for(encoder, queries)
    wanted = asked.images if isinstance(encoder, Precomputed) else encode(encoder, asked)
    rows = np.empty((len(wanted), 0), int)
    distances = np.empty((len(wanted), 0), np.float32)
    for part in images.walk(label="Searching", verbose=verbose):
        block = encode(encoder, images, part) if features is None else features[part]
        found, close = nearest(wanted, block, min(count, len(part)))
        distances = np.hstack([distances, close])
        best = np.argsort(distances, axis=1, kind="stable")[:, :count]
        rows = np.take_along_axis(np.hstack([rows, part[found]]), best, axis=1)
        distances = np.take_along_axis(distances, best, axis=1)

    results = []
    for number, (hits, apart) in enumerate(zip(rows, distances, strict=True)):
        columns = {"row": hits, **images.names(hits), "distance": np.round(apart.astype(float), 4)}
        if isinstance(encoder, PoseEstimator):
            turns = _turns(encoder, images.chunk(hits), asked.squares(slice(number, number + 1)))
            columns |= pose_columns(encoder, turns)
        results.append(pd.DataFrame(columns))
    return results


def _turns(model: PoseEstimator, squares: ImagesLike, query: np.ndarray) -> Pose:
    """What to do to each of ``squares`` to lay it over ``query``: a turn, then perhaps a mirroring."""
    if isinstance(model, ObjectEncoder):
        pose = model.match(squares, query[0])
        return Pose(-pose.angle % 360, pose.confidence, pose.mirrored)
    own, target = model.predict_pose(squares), model.predict_pose(query)
    mirrored = own.mirrored != target.mirrored
    # A turn that is made before a mirroring goes the other way after it.
    angle = np.where(mirrored, -target.angle, target.angle) - own.angle
    return Pose(angle % 360, np.minimum(own.confidence, target.confidence), mirrored)
