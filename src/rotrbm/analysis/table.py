"""From images to the rows of a feature table."""

import numpy as np
import pandas as pd

from .._spreading import map_rows
from ..estimators import (
    Encoder,
    ImagesLike,
    ModelLike,
    ObjectEncoder,
    Pose,
    PoseEstimator,
    Precomputed,
    Remembered,
    as_encoder,
    is_thread_safe,
    quiet,
    reference_of,
)
from ..images import Features, ImageSet, Rows, as_image_set
from .exploring.outliers import outlier_scores
from .measuring.measurements import Measurer, major_axes
from .measuring.segmentation import framing_of


def chunks(images: ImagesLike) -> list[slice]:
    """Slices that cover ``images``, each small enough to hold in memory."""
    images = as_image_set(images)
    size = images.chunk_size
    return [slice(start, min(start + size, len(images))) for start in range(0, len(images), size)]


def tabulate(
    model: ModelLike, images: ImagesLike, rows: Rows = slice(None), *, verbose: bool = False
) -> Features:
    """The features of ``images[rows]``, and what else is known of each image.

    No row depends on another, and the function and its arguments pickle, so any process can work on any
    of the `chunks`.

    Parameters
    ----------
    model : model, transformer, or the features of ``images``
    images : images
    rows : slice or array of int, default=all
    verbose : bool, default=False

    Returns
    -------
    Features
        With the columns ``id``; ``label`` if there are labels; ``angle`` and ``angle_confidence`` if the
        model gives angles, and ``mirrored`` if it has reflections; ``size``, the length of the object's
        major axis in the file's pixels, by its mask if it has one, unless the images are full frames,
        and NaN where `measure` finds no clear outlines;
        and ``outlier`` if the model has a reference (see `keep_reference`).

    Examples
    --------
    >>> with TableWriter("features.parquet") as writer:  # doctest: +SKIP
    ...     for rows in chunks(stack):
    ...         writer.write(*tabulate(model, stack, rows))
    """
    return tabulated(as_encoder(model, images), as_image_set(images), rows, verbose)


def shows_full_frames(model: Encoder, images: ImagesLike) -> bool:
    return _learned_full_frames(model) or _framing(model, as_image_set(images)) == "frame"


def _learned_full_frames(model: Encoder) -> bool:
    return isinstance(model, ObjectEncoder) and model.preparation_["full_frame"]


def measurer_for(model: Encoder, images: ImagesLike) -> Measurer:
    """One that measures as the user has told ``model`` to frame the images, or else as ``measure`` does."""
    return Measurer(images, _asked_framing(model))


def _asked_framing(model: Encoder) -> str:
    return model.framing if isinstance(model, ObjectEncoder) else "auto"


def _framing(model: Encoder, images: ImageSet) -> str:
    asked = _asked_framing(model)
    return framing_of(images) if asked == "auto" or images.cutouts == "masks" else asked


def tabulate_and_measure(
    model: Encoder, images: ImageSet, verbose: bool, remembered: Remembered | None = None
) -> tuple[Features, pd.DataFrame]:
    """`tabulate` and ``measure`` of all images. Each object is outlined once, where that gives the same."""
    measurements = measurer_for(model, images).table(verbose=verbose)
    same_pixels = images.cutouts == "masks" or np.all(images.scales == 1)
    sizes = None
    if same_pixels and "major_axis" in measurements and measurements["unit"][0] == "px":
        sizes = measurements["major_axis"].to_numpy()
    return tabulated(model, images, slice(None), verbose, remembered, sizes), measurements


def tabulated(
    model: Encoder,
    images: ImageSet,
    rows: Rows,
    verbose: bool,
    remembered: Remembered | None = None,
    sizes: np.ndarray | None = None,
) -> Features:
    """`tabulate`, with what is known already: what the fit has encoded, and the objects' ``sizes``."""
    model = quiet(model)

    def of_chunk(part: np.ndarray) -> tuple[pd.DataFrame, np.ndarray, pd.DataFrame]:
        chunk = images.chunk(part)
        if isinstance(model, Precomputed):
            features, pose = model.matrix[part], None
        elif remembered is not None:
            features, pose = remembered.transform_with_pose(chunk)
        else:
            features, pose = features_and_pose(model, chunk)
        columns = chunk.names() | pose_columns(model, pose)
        if not _learned_full_frames(model):
            if sizes is None and _framing(model, images) == "object":
                columns["size"] = major_axes(chunk).round(1)
            else:
                columns["size"] = np.full(len(part), np.nan) if sizes is None else sizes[part].round(1)
        return pd.DataFrame(columns | outlier_column(model, features)), features, chunk.obs

    parts = map_rows("Encoding", of_chunk, images.walk(rows), verbose, is_thread_safe(model))
    found, matrices, tables = zip(*parts, strict=True)
    return Features(pd.concat(found), np.concatenate(matrices), pd.concat(tables))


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


def pose_of(table: pd.DataFrame) -> Pose | None:
    """The inverse of `pose_columns`."""
    if "angle" not in table:
        return None
    mirrored = np.asarray(table.get("mirrored", np.zeros(len(table), bool)))
    return Pose(table["angle"].to_numpy(), table["angle_confidence"].to_numpy(), mirrored)


def outlier_column(model: Encoder, features: np.ndarray) -> dict[str, np.ndarray]:
    if reference_of(model) is None:
        return {}
    return {"outlier": np.round(outlier_scores(model, features).astype(float), 3)}
