"""The images that look most like a query."""

from typing import Any

import numpy as np

from .._errors import InputError
from ..encoding.clusters import nearest
from ..estimators import InvariantEncoder, Pose
from ..estimators._checks import check_count
from ._collection import collect, encode, quiet
from ._table import pose_columns


def search(
    model: Any,
    images: Any,
    queries: Any,
    count: int = 10,
    *,
    features: np.ndarray | None = None,
    verbose: bool = False,
) -> list[dict[str, np.ndarray]]:
    """For each query, the nearest of ``images``, whichever way they point.

    Parameters
    ----------
    model : fitted model
    images : images
        They are encoded a chunk at a time, once for all queries.
    queries : images
    count : int, default=10
    features : ndarray of shape (n, n_features), optional
        The features of all ``images``, if they are known already.
    verbose : bool, default=False

    Returns
    -------
    list of dict
        For each query, the columns ``row``, ``id``, ``label`` if there are labels, and ``distance``,
        nearest first. If the model gives angles, ``angle``, ``angle_confidence`` and, with reflections,
        ``mirrored`` follow: turning the image counter-clockwise by ``angle``, then mirroring it left to
        right if ``mirrored``, lays it over the query.
    """
    check_count("count", count)
    model, images, queries = quiet(model), collect(images), collect(queries)
    if features is not None and len(features) != len(images):
        raise InputError(f"features has {len(features)} rows for {len(images)} images.")
    wanted = encode(model, queries)
    centre = wanted.mean(axis=0)  # centring keeps float32 distances accurate
    rows, squares = np.empty((len(wanted), 0), int), np.empty((len(wanted), 0), np.float32)
    for part in images.walk(label="Searching", verbose=verbose):
        block = encode(model, images, part) if features is None else features[part]
        found, close = nearest(wanted - centre, block - centre, min(count, len(part)))
        rows, squares = np.hstack([rows, part[found]]), np.hstack([squares, close])
        best = np.argsort(squares, axis=1, kind="stable")[:, :count]
        rows, squares = np.take_along_axis(rows, best, 1), np.take_along_axis(squares, best, 1)

    results = []
    for number, (hits, square) in enumerate(zip(rows, squares, strict=True)):
        columns = {"row": hits, **images.names(hits), "distance": np.round(np.sqrt(square, dtype=float), 4)}
        if hasattr(model, "predict_pose"):
            turns = _turns(model, images.frames(hits), queries.frames(slice(number, number + 1)))
            columns |= pose_columns(model, turns)
        results.append(columns)
    return results


def _turns(model: Any, frames: np.ndarray, query: np.ndarray) -> Pose:
    """What to do to each of ``frames`` to lay it over ``query``: a turn, then perhaps a mirroring."""
    if isinstance(model, InvariantEncoder):
        pose = model.match(frames, query[0])
        return Pose(-pose.angle % 360, pose.confidence, pose.mirrored)
    own, target = model.predict_pose(frames), model.predict_pose(query)
    mirrored = own.mirrored != target.mirrored
    # A turn that is made before a mirroring goes the other way after it.
    angle = np.where(mirrored, -target.angle, target.angle) - own.angle
    return Pose(angle % 360, np.minimum(own.confidence, target.confidence), mirrored)
