"""Poses and shifts that lay images over one another, as class averaging does in cryo-EM."""

from collections.abc import Iterator
from typing import NamedTuple

import numpy as np
from scipy import ndimage

from ..._errors import InputError
from ..._parallel import ordered_map
from ..._progress import progress
from ...estimators import Encoder, ImagesLike, InvariantClustering, InvariantEncoder, Pose, PoseEstimator
from ...images import ImageSet, as_image_set
from ...images.prepare import backgrounds, flatten
from ..encoding import quiet
from ..measuring.segmentation import locate
from ..table import pose_columns, shows_full_frames
from .pictures import typical_first
from .registration import SIDE, Motion, register, undone

_MOST_MEMBERS, _ROUNDS = 60, 3
_REACH = 2.4  # half the side of the square that is compared, in radii of gyration
_BLUR = 0.6  # in pixels of that square
_FEWEST_TO_CLUSTER = 8


class _Cut(NamedTuple):
    """The square about an object's centroid, with that point and the width of a pixel in the file's terms."""

    square: np.ndarray
    centroid: complex  # from the middle of the image, with y upwards
    pixel: float


def superimpose(
    model: Encoder,
    images: ImagesLike,
    *,
    n_clusters: int | None = None,
    random_state: int = 0,
    verbose: bool = False,
) -> dict[str, np.ndarray]:
    """For each image, the shift and the pose that lay it over the others of its cluster.

    Each is centred on its object, and then fitted to its cluster's average, so a row depends on the whole
    set. Full frames are not shifted, and keep the model's pose. Pass the results to `upright`.

    Parameters
    ----------
    model : fitted model that gives angles
    images : images
    n_clusters : int, optional
        By default it is chosen, as `InvariantClustering` does.
    random_state : int, default=0
    verbose : bool, default=False

    Returns
    -------
    dict of str to ndarray of shape (n,)
        ``id``; ``label`` if there are labels; ``angle``, ``angle_confidence`` and, with reflections,
        ``mirrored``; ``shift_x`` and ``shift_y``, the file's pixels to move the image right and down by
        before it is turned; and ``cluster``.
    """
    if not isinstance(model := quiet(model), PoseEstimator):
        raise InputError(f"{type(model).__name__} gives no angles, so it cannot superimpose images.")
    collection = as_image_set(images)
    features, pose = _encode(model, collection, verbose)
    clusters = np.zeros(len(collection), np.int64)
    if n_clusters != 1 and len(collection) >= (n_clusters or _FEWEST_TO_CLUSTER):
        clustering = InvariantClustering(
            n_clusters, encoder=model, random_state=random_state, verbose=verbose
        )
        clusters = clustering.fit(collection, features=features).labels_
    centres = np.zeros(len(collection), complex)
    if not shows_full_frames(model, collection):
        cutter = _Cutter(collection, isinstance(model, InvariantEncoder) and model.preparation_["rescale"])
        averages = _averages(
            cutter, typical_first(features, clusters), clusters, pose, model.reflections, verbose
        )

        def fit(item: tuple[int, _Cut]) -> tuple[int, _Cut, Motion]:
            return *item, register(item[1].square, averages[clusters[item[0]]], model.reflections)

        for part in collection.walk(label="Superimposing", verbose=verbose):
            for row, cut, motion in ordered_map(fit, list(cutter.cuts(part).items())):
                pose.angle[row], pose.mirrored[row] = np.degrees(motion.angle), motion.mirrored
                centres[row] = cut.centroid + cut.pixel * motion.centre
    shifts = {"shift_x": (-centres.real).round(2) + 0, "shift_y": centres.imag.round(2) + 0}
    return collection.names(slice(None)) | pose_columns(model, pose) | shifts | {"cluster": clusters}


def _encode(model: PoseEstimator, images: ImageSet, verbose: bool) -> tuple[np.ndarray, Pose]:
    parts = images.walk(label="Encoding", verbose=verbose)
    features, poses = zip(*(model.transform_with_pose(images.chunk(p)) for p in parts), strict=True)
    columns = zip(*((pose.angle, pose.confidence, pose.mirrored) for pose in poses), strict=True)
    return np.concatenate(features), Pose(*map(np.concatenate, columns))


class _Cutter:
    """Cuts squares of one size in the file's pixels or, if ``rescale``, of each object's own size."""

    def __init__(self, images: ImageSet, rescale: bool) -> None:
        self._images, self._radius = images, None
        if not rescale:
            radii = [locate(*image)[2][0] for _, *image in self._read(images.sample(_MOST_MEMBERS))]
            self._radius = float(np.percentile(radii, 80))

    def cuts(self, rows: np.ndarray) -> dict[int, _Cut]:
        return {row: self._cut(image, level) for row, image, level in self._read(rows)}

    def _read(self, rows: np.ndarray) -> Iterator[tuple[int, np.ndarray, np.ndarray]]:
        """Each row, its image at its own resolution as a batch of one, and its background."""
        if not self._images.has_files:
            squares = self._images.squares(rows)
            yield from zip(
                rows.tolist(), squares[:, None], self._images.backgrounds(squares)[:, 0], strict=True
            )
            return
        settings = self._images.reader.settings
        for at, batch in self._images.originals(rows):
            unit = flatten(batch, settings)
            levels = backgrounds(unit, settings.background)
            yield from zip(at.tolist(), unit[:, None], levels[:, None], strict=True)

    def _cut(self, image: np.ndarray, level: np.ndarray) -> _Cut:
        (plane,), (centroid,), (radius,) = locate(image, level)
        pixel = 2 * _REACH * max(self._radius or radius, 1) / SIDE
        smooth = ndimage.gaussian_filter(plane, _BLUR * pixel, mode="constant")
        corner = centroid - pixel * (SIDE - 1) / 2
        square = ndimage.affine_transform(smooth, np.eye(2) * pixel, corner, (SIDE, SIDE), order=1)
        down, across = centroid - (np.array(plane.shape) - 1) / 2
        return _Cut(square, complex(across, -down), pixel)


def _averages(
    cutter: _Cutter, order: np.ndarray, clusters: np.ndarray, pose: Pose, mirrors: bool, verbose: bool
) -> list[np.ndarray]:
    """Each cluster's average, turned to agree with the likest of the larger clusters' averages."""
    averages: list[np.ndarray] = []
    with progress("Fitting averages", int(clusters.max()) + 1, verbose) as advance:
        for cluster in range(clusters.max() + 1):
            rows = order[clusters[order] == cluster][:_MOST_MEMBERS]
            cuts = cutter.cuts(rows)
            start = Motion(float(np.radians(pose.angle[rows[0]])), bool(pose.mirrored[rows[0]]), 0)
            average = _average([cuts[row].square for row in rows.tolist()], start, mirrors)
            if averages:
                turns = [register(average, other, mirrors)._replace(centre=0) for other in averages]
                turned = [undone(average, turn) for turn in turns]
                average = turned[np.argmax([np.vdot(*pair) for pair in zip(turned, averages, strict=True)])]
            averages.append(average)
            advance()
    return averages


def _average(squares: list[np.ndarray], start: Motion, mirrors: bool) -> np.ndarray:
    """It begins as the first square, undone by ``start``. Each square in turn is fitted to all the others."""
    moved = np.zeros((len(squares), SIDE, SIDE), np.float32)
    moved[0], offsets = undone(squares[0], start), np.zeros(len(squares), complex)
    for k in np.arange(1, _ROUNDS * len(squares) if len(squares) > 1 else 0) % len(squares):
        motion = register(squares[k], moved.sum(axis=0) - moved[k], mirrors)
        offset = -motion.centre * np.exp(-1j * motion.angle)  # of its centroid, in the average
        moved[k], offsets[k] = undone(squares[k], motion), -offset.conjugate() if motion.mirrored else offset
    return undone(moved.sum(axis=0), Motion(0, False, offsets.mean()))
