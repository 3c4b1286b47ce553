"""From images to the rows of a feature table."""

from typing import NamedTuple

import numpy as np

from ..estimators import Encoder, ImagesLike, InvariantEncoder, Pose, PoseEstimator, reference_of
from .collection import Collection, Rows, collect, quiet
from .exploring.outliers import outlier_scores
from .measuring.measurements import Columns, Measurer, fills_frames, joined
from .measuring.size import measured_sizes, sizes


class Table(NamedTuple):
    """Rows of a feature table, in the order that ``TableWriter.write(*table)`` takes them.

    Attributes
    ----------
    columns : dict of str to ndarray of shape (n,)
    features : ndarray of shape (n, n_features)
    """

    columns: dict[str, np.ndarray]
    features: np.ndarray


def chunks(images: ImagesLike) -> list[slice]:
    """Slices that cover ``images``, each small enough to hold in memory."""
    collection = collect(images)
    size = collection.chunk_size
    return [slice(start, min(start + size, len(collection))) for start in range(0, len(collection), size)]


def tabulate(model: Encoder, images: ImagesLike, rows: Rows = slice(None), *, verbose: bool = False) -> Table:
    """The features of ``images[rows]``, and what else is known of each image.

    No row depends on another, and the function and its arguments pickle, so any process can work on any
    of the `chunks`.

    Parameters
    ----------
    model : fitted model
    images : images
    rows : slice or array of int, default=all
    verbose : bool, default=False

    Returns
    -------
    Table
        With the columns ``id``; ``label`` if there are labels; ``angle`` and ``angle_confidence`` if the
        model gives angles, and ``mirrored`` if it has reflections; ``size``, the length of the object's
        major axis in the file's pixels, by its mask if it has one, unless the images are full frames;
        and ``outlier`` if the model
        has a reference (see `keep_reference`).

    Examples
    --------
    >>> with TableWriter("features.parquet") as writer:  # doctest: +SKIP
    ...     for rows in chunks(stack):
    ...         writer.write(*tabulate(model, stack, rows))
    """
    return _tabulate(model, collect(images), rows, verbose)


def shows_full_frames(model: Encoder, images: ImagesLike) -> bool:
    """As an encoder has decided it, or as one would."""
    if isinstance(model, InvariantEncoder):
        return bool(model.preparation_["full_frame"])
    return fills_frames(collect(images))


def measurer_for(model: Encoder, images: ImagesLike) -> Measurer:
    return Measurer(images, "frame" if shows_full_frames(model, images) else "object")


def tabulate_and_measure(model: Encoder, images: Collection, verbose: bool) -> tuple[Table, Columns]:
    """`tabulate` and ``measure`` of all images. Each object is outlined once, where that gives the same."""
    measurements = joined(measurer_for(model, images).parts(verbose=verbose))
    return _tabulate(model, images, slice(None), verbose, measured_sizes(images, measurements)), measurements


def _tabulate(
    model: Encoder, images: Collection, rows: Rows, verbose: bool, known_sizes: np.ndarray | None = None
) -> Table:
    model = quiet(model)
    parts = [
        _tabulate_chunk(model, images, part, known_sizes) for part in images.walk(rows, "Encoding", verbose)
    ]
    columns = {name: np.concatenate([part.columns[name] for part in parts]) for name in parts[0].columns}
    return Table(columns, np.concatenate([part.features for part in parts]))


def features_and_pose(model: Encoder, images: ImagesLike) -> tuple[np.ndarray, Pose | None]:
    if isinstance(model, PoseEstimator):
        return model.transform_with_pose(images)
    return np.asarray(model.transform(images)), None


def pose_columns(model: Encoder, pose: Pose | None) -> dict[str, np.ndarray]:
    if pose is None or not isinstance(model, PoseEstimator):
        return {}
    columns = {
        "angle": np.round(pose.angle.astype(float), 2) % 360,
        "angle_confidence": np.round(pose.confidence.astype(float), 3),
    }
    return columns | ({"mirrored": pose.mirrored} if model.reflections else {})


def pose_of(columns: dict[str, np.ndarray]) -> Pose | None:
    """The inverse of `pose_columns`."""
    if "angle" not in columns:
        return None
    mirrored = columns.get("mirrored", np.zeros(len(columns["angle"]), bool))
    return Pose(columns["angle"], columns["angle_confidence"], mirrored)


def outlier_column(model: Encoder, features: np.ndarray) -> dict[str, np.ndarray]:
    if reference_of(model) is None:
        return {}
    return {"outlier": np.round(outlier_scores(model, features).astype(float), 3)}


def _tabulate_chunk(
    model: Encoder, images: Collection, rows: np.ndarray, known_sizes: np.ndarray | None
) -> Table:
    squares = images[rows]
    features, pose = features_and_pose(model, images.for_model(model, rows, squares))
    columns = images.names(rows) | pose_columns(model, pose)
    if not (isinstance(model, InvariantEncoder) and model.preparation_["full_frame"]):
        columns["size"] = np.round(
            sizes(images, rows, squares) if known_sizes is None else known_sizes[rows], 1
        )
    return Table(columns | outlier_column(model, features), features)
